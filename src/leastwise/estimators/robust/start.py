"""What the robust losses share: a start from least squares, and the way back to an estimate."""

from dataclasses import dataclass, replace

from leastwise.arrays import Floats
from leastwise.estimators.least_squares import TOO_FEW_ROWS, LeastSquares
from leastwise.estimators.robust.whitened_rows import WhitenedRows
from leastwise.model import notes
from leastwise.model.absent import require
from leastwise.model.coefficients import Basis
from leastwise.model.covariance import Covariance
from leastwise.model.estimate import Description, Estimate
from leastwise.moments import double_double as dd
from leastwise.passes.training import TrainingSet


@dataclass(frozen=True)
class Start:
    """Least squares settles which columns are aliased, and gives the coordinates."""

    rows: TrainingSet
    estimate: Estimate

    @classmethod
    def of(cls, rows: TrainingSet) -> "Start":
        rows = rows.spooled()
        return cls(rows, LeastSquares().fit(rows))

    @property
    def basis(self) -> Basis:
        return require(self.estimate.basis, "a robust fit")

    def whitened(self, power: float, seed: int | None) -> WhitenedRows:
        scan = self.rows.scan.after(self.rows.counts)
        return WhitenedRows(scan, self.rows.moments, self.basis, power, seed)

    def moved(
        self, coordinates: Floats, description: Description, errors: Covariance | str
    ) -> Estimate:
        """Return the estimate at other coordinates. Text for `errors` says why there are none."""
        start, df = self.estimate, self.rows.moments.n - self.basis.rank
        residual_weights = -dd.matmul(self.basis.whitener, coordinates[:, None])
        residual_weights[-1] = 1.0
        aliasing = notes.on_aliasing(start.recipe, start.coefficients.aliased, df)
        figures = {"df_residual": df, **description.figures}
        estimate = Estimate(
            replace(
                start.coefficients,
                residual_weights=residual_weights,
                basis=replace(self.basis, coordinates=coordinates),
            ),
            replace(description, figures=figures, notes=(*aliasing, *description.notes)),
            errors if df and isinstance(errors, Covariance) else TOO_FEW_ROWS,
            notes.not_least_squares(description.title),
            start.cross_products,
        )
        return estimate.without_errors(errors) if df and isinstance(errors, str) else estimate
