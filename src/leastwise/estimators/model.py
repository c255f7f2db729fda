"""A fitted model, without its rows."""

from dataclasses import dataclass, replace
from functools import partial

from leastwise.caching import cached_property
from leastwise.design.absorbed import AbsorbedRecipe
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError
from leastwise.estimators import notes
from leastwise.estimators.coefficients import Predictor
from leastwise.estimators.estimate import Absent, Estimate, Estimator, require
from leastwise.estimators.options import Options
from leastwise.frame.levels import UnseenLevel
from leastwise.frame.rows import RowFilter, Rows
from leastwise.passes.fingerprint import Fingerprint
from leastwise.passes.runner import Runner
from leastwise.passes.scan import RowCounts, Scan
from leastwise.passes.training import TrainingSet
from leastwise.tables.source import Source


@dataclass(frozen=True)
class Model:
    text: str
    options: Options
    estimator: Estimator | Absent
    estimate: Estimate
    row_filter: RowFilter
    n: int
    counts: RowCounts
    data_notes: tuple[str, ...]
    stated_fingerprint: Fingerprint | None
    """None where the moments give one."""

    @classmethod
    def of(
        cls,
        text: str,
        options: Options,
        estimator: Estimator,
        estimate: Estimate,
        rows: TrainingSet,
    ) -> "Model":
        scan, fingerprint = rows.whole.through(estimate.recipe), estimate.fingerprint
        if rows.whole.recipe.formula.absorbed and estimate.within is None:
            raise LeastwiseError(
                "absorbed factors are for a plain fit or its validation. Write them as terms, as "
                "+ C(firm)."
            )
        if (imputed := scan.recipe.repairs.imputed) and not isinstance(estimate.covariance, Absent):
            reason = notes.on_imputed(imputed)
            estimate = replace(
                estimate,
                covariance=notes.no_errors(reason),
                notes=(*estimate.notes, f"There are no standard errors: {reason}"),
            )
        counts = estimate.counts or rows.counts
        if fingerprint is None and isinstance(estimate.moments, Absent):
            fingerprint = Fingerprint.of_rows(scan.after(counts), estimate.coefficients.scale)
        n = fingerprint.n if fingerprint else require(estimate.moments, "counting the rows").n
        told = tuple(notes.on_data(scan, counts))
        return cls(
            text, options, estimator, estimate, scan.row_filter, n, counts, told, fingerprint
        )

    @property
    def recipe(self) -> Recipe:
        return self.estimate.recipe

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.data_notes, *self.estimate.notes)

    @property
    def rows_read(self) -> int:
        return self.n + self.counts.incomplete + self.counts.weightless + self.counts.singletons

    @cached_property
    def fingerprint(self) -> Fingerprint:
        if self.stated_fingerprint is not None:
            return self.stated_fingerprint
        return Fingerprint.of_moments(
            self.recipe, require(self.estimate.moments, "a check of rows")
        )

    def own_rows(self, offered: Scan) -> Scan:
        """Return the rows and columns that it used, of those that its estimator was offered."""
        row_filter = self.row_filter
        if isinstance(self.recipe, AbsorbedRecipe):
            row_filter = self.recipe.without_singletons(row_filter)
        return replace(offered.through(self.recipe), row_filter=row_filter)

    def unchanged(self, offered: Scan) -> Scan:
        """Return the rows on offer ready for another pass, or refuse if they have changed."""
        offered = replace(offered, runner=offered.runner.still_open())
        if offered.table.verify():
            return offered
        if (moments := self.estimate.offered) is not None:
            same = Fingerprint.of_moments(offered.recipe, moments).matches(offered)
        else:
            same = self._matches(offered)
        if not same:
            raise LeastwiseError("the data have changed since the model was fitted. Fit it again.")
        return offered

    def training_rows(self, source: Source) -> Scan:
        """Return a scan of data that the user says are the training rows, once they prove to be."""
        names = dict.fromkeys([*self.row_filter.required, *self.recipe.formula.predictors])
        offered = self.estimate.recipe.plain
        if absorbed := self.recipe.formula.absorbed:
            offered = replace(offered, formula=replace(offered.formula, absorbed=absorbed))
        scan = Scan(self.recipe.read(source, names), offered, self.row_filter, Runner())
        if not self._matches(scan):
            raise LeastwiseError(
                f"the rows of {source.name} are not those that the model was fitted on. "
                "For other rows, use predict or score."
            )
        return scan

    def _matches(self, offered: Scan) -> bool:
        scan, coefficients = self.own_rows(offered), self.estimate.coefficients
        same = self.fingerprint.matches(scan.through(coefficients.recipe.plain))
        if not same or self.estimate.within is None:
            return same
        # A fingerprint leaves out the absorbed levels, whose change shows in the residuals.
        try:
            rss = scan.reduce(partial(_squared_residuals, coefficients.predictor))
        except UnseenLevel:
            return False
        expected, norm = self.estimate.figures["rss"] or 0.0, self.estimate.within.gram.norms()[-1]
        return bool(abs(rss**0.5 - expected**0.5) <= 1e-9 * expected**0.5 + 1e-12 * norm)


def _squared_residuals(predictor: Predictor, rows: Rows) -> float:
    squares = predictor.columns(rows).times(predictor.residual)[0] ** 2
    return float(squares.sum() if rows.weights is None else squares @ rows.weights)
