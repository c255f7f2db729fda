"""The quick way to the prediction for one row of single values."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from leastwise.errors import LeastwiseError
from leastwise.model.absent import Absent
from leastwise.model.outlook import LastResiduals
from leastwise.training_rows import TrainingRows

if TYPE_CHECKING:
    from leastwise.export.one_row import OneRow

# Making a program of a larger model would take longer than many predictions.
_MOST_COEFFICIENTS = 100_000
_DIGITS = 13


@dataclass(frozen=True)
class OneRowPredictions:
    rows: TrainingRows
    made: dict[tuple[str, str], "OneRow | None"] = field(default_factory=dict)

    def __call__(self, data: Any, scale: str | None, unseen: str) -> dict[str, Any] | None:
        """Return the columns of `predict`, or None if it takes the usual way to find them."""
        key = self.rows.model.description.scale_for(scale), unseen
        if not (type(data) is dict and type(key[0]) is str and type(unseen) is str):
            return None
        if any(hasattr(one, "__len__") and type(one) is not str for one in data.values()):
            return None
        if key not in self.made:
            self.made[key] = self._made(*key)
        return None if (one_row := self.made[key]) is None else one_row(data)

    def _made(self, scale: str, unseen: str) -> "OneRow | None":
        """Some models need more of a row than a program gives: its leverage, past or types."""
        rows, estimate = self.rows, self.rows.model.estimate
        in_time = estimate.recipe.lags or isinstance(estimate.outlook, LastResiduals)
        has_leverages = not isinstance(estimate.basis, Absent)
        if in_time or has_leverages or estimate.recipe.single:
            return None
        if not estimate.predictor.always_determined:
            return None
        from leastwise.export.one_row import OneRow
        from leastwise.export.program import Program, digits_kept
        from leastwise.inference.terms.additive import AdditiveForm

        if len(estimate.recipe.names) > _MOST_COEFFICIENTS or digits_kept(estimate) < _DIGITS:
            return None
        task = rows.prediction_task(None, 0.95, scale, unseen)
        form = AdditiveForm.of(task.predictor)
        try:
            program = Program.of(estimate, task.predictor, form, scale, lambda: rows.smearing)
        except LeastwiseError:  # what cannot be exported can still be predicted
            return None
        return OneRow.of(program, task.training_range, task.rescaling.holds_in)
