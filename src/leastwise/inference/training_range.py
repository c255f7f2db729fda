"""The region that the training rows cover."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Mask
from leastwise.design.absorbed import AbsorbedRecipe
from leastwise.design.layout import subject
from leastwise.design.recipe import Recipe
from leastwise.design.smooths import Smooth
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.formula.functions import margins_of
from leastwise.formula.syntax import Name
from leastwise.frame.levels import Levels
from leastwise.frame.rows import Rows, as_numbers
from leastwise.inference.leverage import Whitening
from leastwise.passes.merging import merge
from leastwise.passes.scan import Scan
from leastwise.tables.source import Kind

_FEW_VALUES = 10


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    mean: float
    deviation: float
    values: tuple[float, ...] = ()
    """All of them, if they are few."""
    count: int = 0

    @classmethod
    def of(cls, numbers: Floats) -> "Range":
        if np.isnan(mean := numbers.mean()):  # some terms take gaps
            known = numbers[~np.isnan(numbers)]
            return cls.of(known) if len(known) else cls(0.0, 0.0, 0.0, 0.0)
        distinct = set(numbers[: 3 * _FEW_VALUES].tolist())
        values = pl.Series(numbers).unique().to_list() if len(distinct) <= _FEW_VALUES else distinct
        few, centred = tuple(sorted(values)) * (len(values) <= _FEW_VALUES), numbers - mean
        deviation = float(centred @ centred / len(numbers)) ** 0.5
        return cls(
            float(numbers.min()), float(numbers.max()), float(mean), deviation, few, len(numbers)
        )

    def __add__(self, other: "Range") -> "Range":
        count = self.count + other.count
        if not self.count or not other.count:
            return self if self.count else other
        share, gap = other.count / count, other.mean - self.mean
        variance = (1 - share) * (self.deviation**2 + share * gap**2) + share * other.deviation**2
        values = sorted({*self.values, *other.values}) if self.values and other.values else []
        low, high = min(self.low, other.low), max(self.high, other.high)
        few = tuple(values) * (len(values) <= _FEW_VALUES)
        return Range(low, high, self.mean + share * gap, variance**0.5, few, count)


@dataclass(frozen=True)
class TrainingRange:
    ranges: Mapping[str, Range]
    """For each numeric column that a prediction needs."""
    leverage: float
    """The largest, at weight 1, among rows that the fit need not pass through."""
    level_counts: Mapping[str, Floats] | None = None
    """For each plain factor. A model saved in format 1 has none."""

    def __add__(self, other: "TrainingRange") -> "TrainingRange":
        leverage, counts = max(self.leverage, other.leverage), self.level_counts
        ranges = merge(self.ranges, other.ranges)
        return TrainingRange(ranges, leverage, merge(counts, other.level_counts))

    def require_counts(self) -> Mapping[str, Floats]:
        if self.level_counts is None:
            raise LeastwiseError(
                "unseen='average' needs counts that a model saved by Leastwise 0.1 does not hold. "
                "Fit and save it again."
            )
        return self.level_counts

    def excludes(self, rows: Rows, leverages: Floats) -> Mask:
        outside = leverages > self.leverage * (1 + 1e-9)
        for name in self.ranges.keys() & rows.batch.frame.columns:
            known, values = self.ranges[name], as_numbers(rows.series(name))
            outside |= (values < known.low) | (values > known.high)
        return outside


def learn_training_range(estimate: Estimate, scan: Scan) -> TrainingRange:
    task = partial(
        _range_of_rows, estimate.recipe, Whitening.of(estimate), ranged_columns(estimate.recipe)
    )
    training_range: TrainingRange = scan.reduce(task)
    return training_range


def has_new_level(recipe: Recipe, rows: Rows) -> Mask:
    """Mark the rows that a recipe takes although it never saw one of their levels."""
    new = np.zeros(len(rows), np.bool_)
    if recipe.repairs.shares or recipe.formula.smooths:
        for name, levels in factor_columns(recipe).items():
            new |= levels.codes_of(rows.series(name)) < 0
    if isinstance(recipe, AbsorbedRecipe) and recipe.repairs.unseen == "average":
        new |= np.any([factor.index.codes(rows) < 0 for factor in recipe.factors], axis=0)
    return new


def ranged_columns(recipe: Recipe) -> list[str]:
    """Return the columns of numbers or dates that are not taken as levels."""
    levels, used = factor_columns(recipe), replace(recipe.formula, absorbed=()).predictors
    names = (name for name in used if name not in levels)
    return [name for name in names if recipe.kinds[name] in (Kind.NUMBER, Kind.DATE)]


def factor_columns(recipe: Recipe) -> dict[str, Levels]:
    """Return the columns that the formula takes directly as levels, in a smooth or not."""
    sides = [
        side
        for node, state in recipe.states.items()
        if isinstance(state, Smooth)
        for side in zip(margins_of(node), state.margins, strict=True)
    ]
    return {
        source.name: state
        for node, state in (*sides, *recipe.states.items())
        if isinstance(state, Levels) and isinstance(source := subject(node), Name)
    }


def _range_of_rows(
    recipe: Recipe, whitening: Whitening, names: list[str], rows: Rows
) -> TrainingRange:
    leverages = whitening.measures(rows).leverages if whitening.rank else np.zeros(len(rows))
    unweighted = leverages if rows.weights is None else leverages / rows.weights
    ranges = {name: Range.of(as_numbers(rows.series(name))) for name in names}
    leverage = float(np.max(unweighted, where=leverages < 1, initial=0.0))
    return TrainingRange(ranges, leverage, recipe.level_counts(rows))
