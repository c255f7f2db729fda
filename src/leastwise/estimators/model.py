"""A fitted model, without its rows."""

from dataclasses import dataclass, replace

from leastwise.caching import cached_property
from leastwise.design.recipe import Recipe
from leastwise.design.rows import RowFilter
from leastwise.errors import LeastwiseError
from leastwise.estimators import notes
from leastwise.estimators.estimate import Absent, Estimate, Estimator, require
from leastwise.estimators.options import Options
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
        scan = replace(scan, row_filter=estimate.row_filter or scan.row_filter)
        if fingerprint is None and isinstance(estimate.moments, Absent):
            fingerprint = Fingerprint.of_rows(scan.after(rows.counts), estimate.coefficients.scale)
        n = fingerprint.n if fingerprint else require(estimate.moments, "counting the rows").n
        told = tuple(notes.on_data(scan, rows.counts))
        return cls(
            text, options, estimator, estimate, scan.row_filter, n, rows.counts, told, fingerprint
        )

    @property
    def recipe(self) -> Recipe:
        return self.estimate.recipe

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.data_notes, *self.estimate.notes)

    @property
    def rows_read(self) -> int:
        return self.n + self.counts.incomplete + self.counts.weightless

    @cached_property
    def fingerprint(self) -> Fingerprint:
        if self.stated_fingerprint is not None:
            return self.stated_fingerprint
        return Fingerprint.of_moments(
            self.recipe, require(self.estimate.moments, "a check of rows")
        )

    def own_rows(self, offered: Scan) -> Scan:
        """Return the rows and columns that it used, of those that its estimator was offered."""
        return replace(offered.through(self.recipe), row_filter=self.row_filter)

    def unchanged(self, offered: Scan) -> Scan:
        """Return the rows on offer ready for another pass, or refuse if they have changed."""
        offered = replace(offered, runner=offered.runner.still_open())
        if offered.table.verify():
            return offered
        if (moments := self.estimate.offered) is not None:
            same = Fingerprint.of_moments(offered.recipe, moments).matches(offered)
        else:
            same = self.fingerprint.matches(self.own_rows(offered))
        if not same:
            raise LeastwiseError("the data have changed since the model was fitted. Fit it again.")
        return offered

    def training_rows(self, source: Source) -> Scan:
        """Return a scan of data that the user says are the training rows, once they prove to be."""
        names = dict.fromkeys([*self.row_filter.required, *self.recipe.formula.predictors])
        scan = Scan(self.recipe.read(source, names), self.recipe, self.row_filter, Runner())
        if not self.fingerprint.matches(scan):
            raise LeastwiseError(
                f"the rows of {source.name} are not those that the model was fitted on. "
                "For other rows, use predict or score."
            )
        return scan
