"""A fitted model, without its rows."""

from dataclasses import dataclass, replace
from functools import partial

from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError
from leastwise.frame.rows import RowFilter
from leastwise.model import notes
from leastwise.model.absent import Absent, require
from leastwise.model.estimate import Description, Estimate, Estimator
from leastwise.model.options import Options
from leastwise.passes.fingerprint import Fingerprint
from leastwise.passes.outline import Outline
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
    offered: Fingerprint | None = None
    """The fingerprint of all the columns on offer, if it took only some. It is not saved."""

    @classmethod
    def of(
        cls,
        text: str,
        options: Options,
        estimator: Estimator,
        estimate: Estimate,
        rows: TrainingSet,
    ) -> "Model":
        offered, recipe, counts = rows.whole, estimate.recipe, rows.counts
        if len(offered.recipe.formula.absorbed) != len(recipe.absorbed):
            raise LeastwiseError(
                "absorbed factors are for a plain fit or its validation. Write them as terms, as "
                "+ C(firm)."
            )
        if recipe.repairs.imputed and not isinstance(estimate.covariance, Absent):
            estimate = estimate.without_errors(notes.on_imputed(recipe.repairs.imputed))
        if estimate.fingerprint is None and isinstance(estimate.moments, Absent):
            scan = offered.through(recipe).after(counts)
            fingerprint = Fingerprint.of_scan(scan, estimate.coefficients.scaling)
            estimate = replace(estimate, fingerprint=fingerprint)
        n = (estimate.fingerprint or require(estimate.moments, "counting the rows")).n
        if recipe.absorbed and not rows.is_refit:
            counts = replace(counts, singletons=counts.used - n)
        outline = counts.outline
        if outline and (counts.singletons or set(recipe.ranged_columns) - set(outline.names)):
            own = replace(offered.through(recipe), row_filter=recipe.own_filter(offered.row_filter))
            counts = replace(counts, outline=own.reduce(partial(Outline.of, recipe)))
        of_offered = None
        if recipe is not offered.recipe and rows.shared.moments is not None:
            of_offered = Fingerprint.of_moments(offered.recipe, rows.shared.moments)
        told = tuple(notes.on_data(offered.table, recipe, counts))
        if options.time is not None and (timeline := estimate.timeline) is not None:
            told = tuple(dict.fromkeys([*told, *notes.on_time(timeline)]))
        return cls(
            text, options, estimator, estimate, offered.row_filter, n, counts, told, of_offered
        )

    @property
    def description(self) -> Description:
        return self.estimate.description

    @property
    def fingerprint(self) -> Fingerprint | None:
        return self.estimate.fingerprint

    @property
    def recipe(self) -> Recipe:
        return self.estimate.recipe

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.data_notes, *self.estimate.description.notes)

    @property
    def rows_read(self) -> int:
        return self.n + self.counts.incomplete + self.counts.weightless + self.counts.singletons

    def own_rows(self, offered: Scan) -> Scan:
        """Return the rows and columns that it used, of those that its estimator was offered."""
        row_filter = self.recipe.own_filter(self.row_filter)
        return replace(offered, recipe=self.recipe, row_filter=row_filter, guessed=None)

    def unchanged(self, offered: Scan) -> Scan:
        """Return the rows on offer ready for another pass, or refuse if they have changed."""
        offered = replace(offered, runner=offered.runner.still_open())
        if offered.table.verify():
            return offered
        if not (self.offered.matches(offered) if self.offered else self._matches(offered)):
            raise LeastwiseError("the data have changed since the model was fitted. Fit it again.")
        return offered

    def training_rows(self, source: Source) -> Scan:
        """Return a scan of data that the user says are the training rows, once they prove to be."""
        names = dict.fromkeys([*self.row_filter.required, *self.recipe.offered.formula.predictors])
        scan = Scan(self.recipe.read(source, names), self.recipe.offered, self.row_filter, Runner())
        if not self._matches(scan):
            raise LeastwiseError(
                f"the rows of {source.name} are not those that the model was fitted on. "
                "For other rows, use predict or score."
            )
        return scan

    def _matches(self, offered: Scan) -> bool:
        scan, estimate = self.own_rows(offered), self.estimate
        fingerprint = estimate.fingerprint or Fingerprint.of_moments(
            self.recipe, require(estimate.moments, "a check of rows")
        )
        if not fingerprint.matches(scan.through(self.recipe.plain)):
            return False
        return isinstance(estimate.row_model, Absent) or estimate.row_model.confirms(scan)
