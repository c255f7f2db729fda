"""The region that the training rows cover."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.layout import subject
from leastwise.design.levels import Levels
from leastwise.design.recipe import Recipe
from leastwise.design.rows import Rows
from leastwise.estimators.model import Model
from leastwise.formula.syntax import Name
from leastwise.inference.leverage import Whitening
from leastwise.passes.scan import Scan
from leastwise.tables.source import Kind


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    mean: float


@dataclass(frozen=True)
class TrainingRange:
    ranges: Mapping[str, Range]
    """For each numeric column that a prediction needs."""
    leverage: float
    """The largest, at weight 1, among rows that the fit need not pass through."""
    rows: int

    def __add__(self, other: "TrainingRange") -> "TrainingRange":
        rows = self.rows + other.rows
        ranges = {
            name: Range(
                min(a.low, b.low),
                max(a.high, b.high),
                a.mean + (b.mean - a.mean) * other.rows / rows,
            )
            for (name, a), b in zip(self.ranges.items(), other.ranges.values(), strict=True)
        }
        return TrainingRange(ranges, max(self.leverage, other.leverage), rows)

    def excludes(self, rows: Rows, leverages: Floats) -> Mask:
        outside = leverages > self.leverage * (1 + 1e-9)
        for name, known in self.ranges.items():
            values = rows.numbers(name)
            outside |= (values < known.low) | (values > known.high)
        return outside


def learn_training_range(model: Model, scan: Scan) -> TrainingRange:
    categorical = factor_columns(model.recipe)
    names = [
        name
        for name in model.recipe.formula.predictors
        if name not in categorical and model.recipe.kinds[name] in (Kind.NUMBER, Kind.DATE)
    ]
    region: TrainingRange = scan.reduce(partial(_region, Whitening.of(model), names))
    return region


def factor_columns(recipe: Recipe) -> dict[str, Levels]:
    """Return the columns that the formula takes directly as levels."""
    return {
        source.name: state
        for node, state in recipe.states.items()
        if isinstance(state, Levels) and isinstance(source := subject(node), Name)
    }


def _region(whitening: Whitening, names: list[str], rows: Rows) -> TrainingRange:
    leverages = whitening.measures(rows).leverages
    unweighted = leverages if rows.weights is None else leverages / rows.weights
    ranges = {}
    for name in names:
        values = rows.numbers(name)
        ranges[name] = Range(float(values.min()), float(values.max()), float(values.mean()))
    return TrainingRange(
        ranges, float(np.max(unweighted, where=leverages < 1, initial=0.0)), len(rows)
    )
