"""The region that the training rows cover."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError
from leastwise.frame.ranges import Range
from leastwise.frame.rows import Rows, as_numbers
from leastwise.model.estimate import Estimate
from leastwise.model.shared_values import SharedValues
from leastwise.model.whitening import Whitening
from leastwise.passes.merging import merge
from leastwise.passes.scan import Scan

_ROUNDING = 1 + 1e-9


@dataclass(frozen=True)
class TrainingRange:
    ranges: Mapping[str, Range]
    """For each numeric column that a prediction needs."""
    leverage: float
    """The largest, at weight 1, among rows that the fit need not pass through."""
    level_counts: Mapping[str, Floats] | None = None
    """For each plain factor. A model saved in format 1 has none."""
    find_leverage: Callable[[], float] | None = None
    """If `leverage` is only that of some rows: the way to that of them all."""
    shared: Mapping[str, SharedValues] = field(default_factory=dict)
    """For each column of groups in a mixed model."""

    def __add__(self, other: "TrainingRange") -> "TrainingRange":
        leverage, counts = max(self.leverage, other.leverage), self.level_counts
        ranges = merge(self.ranges, other.ranges)
        counts, shared = merge(counts, other.level_counts), merge(self.shared, other.shared)
        return TrainingRange(ranges, leverage, counts, shared=shared)

    def require_counts(self) -> Mapping[str, Floats]:
        if self.level_counts is None:
            raise LeastwiseError(
                "unseen='average' needs counts that a model saved by Leastwise 0.1 does not hold. "
                "Fit and save it again."
            )
        return self.level_counts

    def outside(self, rows: Rows) -> dict[str, Mask]:
        """For each column, mark the rows that lie outside its range."""
        marks = {}
        for name in filter(self.ranges.__contains__, rows.batch.frame.columns):
            known, values = self.ranges[name], as_numbers(rows.series(name))
            marks[name] = (values < known.low) | (values > known.high)
        return marks

    def excludes(self, rows: Rows, leverages: Floats) -> Mask:
        outside = np.zeros(len(rows), np.bool_)
        for marked in self.outside(rows).values():
            outside |= marked
        largest = self.leverage
        if self.find_leverage is not None and (leverages[~outside] > largest * _ROUNDING).any():
            largest = self.find_leverage()
        return outside | (leverages > largest * _ROUNDING)


def learn_training_range(estimate: Estimate, scan: Scan) -> TrainingRange:
    task = partial(
        _range_of_rows,
        estimate.recipe,
        Whitening.of(estimate.coefficients),
        estimate.random is not None,
    )
    training_range: TrainingRange = scan.total(task)
    return training_range


def _range_of_rows(
    recipe: Recipe, whitening: Whitening, is_mixed: bool, rows: Rows
) -> TrainingRange:
    leverages = whitening.measures(rows).leverages if whitening.rank else np.zeros(len(rows))
    unweighted = leverages if rows.weights is None else leverages / rows.weights
    ranges = {name: Range.of(as_numbers(rows.series(name))) for name in recipe.ranged_columns}
    leverage = float(np.max(unweighted, where=leverages < 1, initial=0.0))
    shared = SharedValues.by_grouping(recipe, rows) if is_mixed else {}
    return TrainingRange(ranges, leverage, recipe.level_counts(rows), shared=shared)
