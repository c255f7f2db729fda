"""What a reader is told of a validation: its scores, and a glimpse of its held-out rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from leastwise.design.rows import Rows
from leastwise.fitting.model import Model
from leastwise.inference.glimpse import Glimpse
from leastwise.inference.response import Transform
from leastwise.passes.scan import Scan
from leastwise.validation import crossing
from leastwise.validation.crossing import Outcome, Plan
from leastwise.validation.folds import Dealer
from leastwise.validation.scores import Scores
from leastwise.validation.scoring import Scorer

# Past this many rows, more folds cost passes and change no digit that is shown.
_LARGE_TABLE = 100_000


@dataclass(frozen=True)
class Outlook:
    plan: Plan
    outcome: Outcome

    @property
    def scores(self) -> Scores:
        return crossing.pooled(self.plan, self.outcome)

    def glimpse(self) -> Glimpse:
        """Return `row, actual, fitted, residual` for held-out rows of the first repeat."""
        task = partial(_glimpse, replace(self.outcome.scorer, keep_rows=True))
        return cast(Glimpse, self.plan.scan.reduce(task, placed=True))


def outlook_of(model: Model, scan: Scan) -> Outlook:
    """Validate a model's way of fitting, which must not include a choice of terms."""
    plan = crossing.plan_for(scan, model.options, folds_for(model, scan), 1, own_scale(model))
    return Outlook(plan, crossing.cross(plan))


def folds_for(model: Model, scan: Scan) -> int:
    dealer = Dealer(scan.table, scan.runner, model.options.grouping)
    return min(dealer.usual_count(), fold_count(model.solution.n))


def fold_count(rows: int) -> int:
    return max(2, min(rows, 5 if rows > _LARGE_TABLE else 10))


def own_scale(model: Model) -> str:
    """Return the scale on which errors are in the response's own units, if there is a way back."""
    transform = Transform.of(model.recipe.formula.response)
    return "model" if transform is None or transform.function == "I" else "original"


def _glimpse(scorer: Scorer, rows: Rows) -> Glimpse:
    table = scorer(rows)[-1][0].rename({"prediction": "fitted"}).drop_nulls("residual")
    measures = ("actual", "fitted", "residual")
    return Glimpse.of(table.select("row", *measures), measures)
