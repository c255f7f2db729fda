"""Scoring on held-out rows: `split` and `cross_validate`."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from leastwise.api.result import Result
from leastwise.design.request import bind
from leastwise.display import validations
from leastwise.display.panels import Panel
from leastwise.display.progress import watching
from leastwise.errors import LeastwiseError, one_of
from leastwise.estimators.options import Options
from leastwise.passes import splits
from leastwise.passes.recipes import with_scan
from leastwise.passes.runner import Progress, Runner
from leastwise.passes.scan import Scan
from leastwise.passes.splits import Part
from leastwise.plots.plot_data import Namer
from leastwise.tables.opening import open_source
from leastwise.tables.source import Source
from leastwise.validation import cross_validation, outcomes
from leastwise.validation.cross_validation import Outcome, Plan
from leastwise.validation.held_out_summary import HeldOutSummary
from leastwise.validation.scores import Scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.plots.sketches import Sketch


class Validation(Result):
    """The error of a way of fitting, on rows that it never saw."""

    formula: str
    _plan: Plan
    _outcome: Outcome
    _source: Source
    _PLOTS: tuple[str, ...] = ("predicted", "curve")

    @cached_property
    def scores(self) -> Scores:
        """`mse, rmse, mae, r_squared`, pooled over the held-out rows, each with a `_std_error`."""
        return cross_validation.pooled(self._plan, self._outcome)

    @cached_property
    def training(self) -> Scores:
        """The same scores for the fit to all the rows, on those rows."""
        return self._outcome.training.scores()

    @property
    def by_fold(self) -> pl.DataFrame:
        """Each fold's scores, beside the error on its training rows."""
        return outcomes.fold_table(self._plan, self._outcome)

    @property
    def by_repeat(self) -> pl.DataFrame:
        """Each repeat's pooled scores: the spread that is due to the luck of the folds."""
        table = pl.DataFrame([vars(scores) for scores in self._repeats])
        return table.select("mse", "rmse", "mae", "r_squared").with_row_index("repeat")

    @property
    def predictions(self) -> pl.DataFrame:
        """`row, fold, actual, prediction, residual` for each row used; null if unpredictable."""
        return outcomes.predictions(self._plan, self._outcome)

    @property
    def worst(self) -> pl.DataFrame:
        """The ten held-out rows with the largest errors, in the first repeat."""
        return self._outcome.worst.clone()

    @property
    def notes(self) -> tuple[str, ...]:
        return outcomes.notes_on(self._plan, self._outcome)

    def learning_curve(self) -> pl.DataFrame:
        """Return `rows, training_mse, validation_mse, std_error` for growing training sets."""
        return outcomes.learning_curve(self._plan.revisited(self._outcome))

    def plot(
        self, kind: str = "predicted", ax: Any = None, *, label: str | None = None
    ) -> "Figure":
        """Return a Matplotlib figure: held-out rows "predicted", or the learning "curve".

        An assessment also has "frequencies". `ax` and `label` are those of `Fit.plot`.
        """
        from leastwise.plots import sketches

        one_of("kind", kind, self._PLOTS)
        return sketches.drawn([self._sketch(kind, label)], ax)

    def _sketch(self, kind: str, label: str | None) -> "Sketch":
        from leastwise.plots import sketches

        if kind == "curve":
            return sketches.by_rows(self.learning_curve())
        return sketches.held_out(
            self._held_out_summary, Namer(self._plan.scan, self._source, label)
        )

    @property
    def _held_out_summary(self) -> HeldOutSummary:
        return HeldOutSummary(self._plan.revisited(self._outcome), self._outcome)

    @cached_property
    def _repeats(self) -> list[Scores]:
        repeats = range(max(1, len(self._plan.outers)))
        return [cross_validation.pooled(self._plan, self._outcome, repeat) for repeat in repeats]

    def _panel(self) -> Panel:
        shown: list[str | pl.DataFrame] = [
            validations.scheme(self._plan, self.scores),
            validations.score_table(self.scores, {"training": self.training}),
            *validations.spread_over(self._repeats),
            *validations.worst_rows(self.worst),
        ]
        return Panel(self.formula, shown, self.notes)


def cross_validate(
    formula: str,
    data: Any,
    *,
    folds: int | str = 10,
    repeats: int = 1,
    scale: str = "model",
    executor: Any = None,
    progress: bool | Progress | None = None,
    **options: Any,
) -> Validation:
    """Score a way of fitting on held-out rows. A tuned penalty is tuned again inside each fold.

    Args:
        folds: how many; "loo" to leave out each row (or each group); or a column of fold labels.
        repeats: how many times to shuffle the folds.
        scale: "original" scores a logged response in its own units.
        options: those of `fit`, such as `weights`, `groups`, `loss`, `penalty` and `seed`.
    """
    settled, source = Options.of(**options), open_source(data)
    if settled.errors is not None:
        raise LeastwiseError("errors changes no prediction, so it does not apply; leave it out.")
    request = bind(formula, source, settled.weights, settled.labels(folds))

    def job(scan: Scan) -> Validation:
        plan = cross_validation.plan_for(scan, settled, folds, repeats, scale)
        return Validation(
            formula=formula, _plan=plan, _outcome=cross_validation.cross(plan), _source=source
        )

    with watching(progress) as callback:
        return with_scan(request, source.read(request.wanted), Runner(executor, callback), job)


def split(
    data: Any, shares: Sequence[float] = (0.8, 0.2), *, seed: int = 0, groups: str | None = None
) -> tuple[Part, ...]:
    """Divide rows at random into two or three parts, each usable as `data`. No file is copied.

    With `groups`, whole groups are dealt in those shares. `part.collect()` gives a part's rows.
    """
    return splits.split(open_source(data), shares, seed, groups)
