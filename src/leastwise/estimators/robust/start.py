"""What the robust losses share: a start from least squares, and the way back to an estimate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from leastwise.arrays import Floats
from leastwise.estimators import notes
from leastwise.estimators.coefficients import Basis
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.estimate import Estimate, require
from leastwise.estimators.least_squares import TOO_FEW_ROWS, LeastSquares
from leastwise.estimators.robust.whitened_rows import WhitenedRows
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
        self,
        title: str,
        effects: Floats,
        figures: Mapping[str, float],
        covariance: Covariance | str,
        remarks: tuple[str, ...] = (),
    ) -> Estimate:
        """Return the estimate at other effects. In place of a covariance, say why there is none."""
        start, df = self.estimate, self.rows.moments.n - self.basis.rank
        residual = -dd.matmul(self.basis.whitener, effects[:, None])
        residual[-1] = 1.0
        errors = TOO_FEW_ROWS if not df else covariance
        if isinstance(errors, str):
            remarks = (*remarks, f"There are no standard errors: {errors}") * bool(len(effects))
            errors = notes.no_errors(errors)
        return Estimate(
            title,
            replace(start.coefficients, residual=residual),
            {"df_residual": df, **figures},
            (*notes.on_aliasing(start.recipe, start.coefficients.aliased, df), *remarks),
            errors,
            notes.not_least_squares(title),
            replace(self.basis, effects=effects),
            start.moments,
        )
