"""What a reader is told of a validation: its scores, and a glimpse of its held-out rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from leastwise.design.rows import Rows
from leastwise.estimators.model import Model
from leastwise.inference.plot_sample import PlotSample
from leastwise.inference.response import Transform
from leastwise.passes.folds import FoldMaker
from leastwise.passes.scan import Scan
from leastwise.validation import cross_validation
from leastwise.validation.cross_validation import Outcome, Plan
from leastwise.validation.scores import Scores
from leastwise.validation.scoring import Scorer

# Past this many rows, more folds cost passes and change no digit that is shown.
_LARGE_TABLE = 100_000


@dataclass(frozen=True)
class HeldOutSummary:
    plan: Plan
    outcome: Outcome

    @property
    def scores(self) -> Scores:
        return cross_validation.pooled(self.plan, self.outcome)

    def plot_sample(self) -> PlotSample:
        """Return `row, actual, fitted, residual` for held-out rows of the first repeat."""
        task = partial(_plot_sample, replace(self.outcome.scorer, keep_rows=True))
        return cast(PlotSample, self.plan.scan.reduce(task, placed=True))


def summarise_held_out(model: Model, scan: Scan) -> HeldOutSummary:
    """Validate a model's way of fitting, which must not include a choice of terms."""
    plan = cross_validation.plan_for(
        scan, model.options, folds_for(model, scan), 1, own_scale(model)
    )
    return HeldOutSummary(plan, cross_validation.cross(plan))


def folds_for(model: Model, scan: Scan) -> int:
    fold_maker = FoldMaker(scan.table, scan.runner, model.options.grouping)
    return min(fold_maker.usual_count(), fold_count(model.solution.n))


def fold_count(rows: int) -> int:
    return max(2, min(rows, 5 if rows > _LARGE_TABLE else 10))


def own_scale(model: Model) -> str:
    """Return the scale on which errors are in the response's own units, if there is a way back."""
    transform = Transform.of(model.recipe.formula.response)
    return "model" if transform is None or transform.function == "I" else "original"


def _plot_sample(scorer: Scorer, rows: Rows) -> PlotSample:
    table = scorer(rows)[-1][0].rename({"prediction": "fitted"}).drop_nulls("residual")
    measures = ("actual", "fitted", "residual")
    return PlotSample.of(table.select("row", *measures), measures)
