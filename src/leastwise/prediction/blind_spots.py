"""What a model does not know of a row: the effect of a new level, or the value behind a gap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Indices, Mask
from leastwise.design.recipe import Recipe
from leastwise.design.repairs import gaps_in
from leastwise.frame.rows import Rows

PROBITS = np.linspace(-4.5, 4.5, 73)
"""A distribution's shape is its quantiles at these places on the normal scale."""


class Cause(StrEnum):
    GAP = "gap"
    LEVEL = "level"
    ABSORBED_LEVEL = "absorbed level"
    OUTSIDE = "outside"
    """Of the training range. Such a row is novel, but no blind spot can be measured for it."""


Key = tuple[str, Cause]
"""A column, and what is amiss in it."""
Marks = Mapping[Key, Mask]
"""The rows that have each."""


@dataclass(frozen=True)
class BlindSpot:
    column: str
    cause: Cause
    size: float
    """The root mean square by which a prediction misses, for want of this."""
    share: float
    """Of new rows that are like the training rows, the share that will have it."""


class Unknown(NamedTuple):
    """What some rows' predictions lack."""

    variances: Floats
    leading: Indices
    """Each row's largest blind spot, as a place among `sizes` and `shapes`, or -1."""
    sizes: Floats
    shapes: Floats


@dataclass(frozen=True)
class BlindSpots:
    spots: Sequence[BlindSpot]
    """The largest first."""
    shapes: Floats
    """For the first few, the quantiles of the miss at `PROBITS`, over its size."""
    correlations: Floats
    """Among those same few. Columns that move together hide more if they are blank together."""

    @property
    def shares(self) -> dict[Key, float]:
        return {(spot.column, spot.cause): spot.share for spot in self.spots}

    def unknown(self, marks: Marks, count: int) -> Unknown:
        """Add up the blind spots of so many rows."""
        few, variances, leading = len(self.shapes), np.zeros(count), np.full(count, -1)
        sizes = np.array([spot.size for spot in self.spots[:few]])
        places, parts = [], []
        for place, spot in enumerate(self.spots):
            if (marked := marks.get((spot.column, spot.cause))) is None:
                continue
            if place < few:
                leading[marked & (leading < 0)] = place
                places.append(place)
                parts.append(spot.size * marked)
            else:
                variances += spot.size**2 * marked
        if places:
            each = np.array(parts)
            variances += (each * (self.correlations[np.ix_(places, places)] @ each)).sum(axis=0)
        return Unknown(np.maximum(variances, 0.0), leading, sizes, self.shapes)


NO_BLIND_SPOTS = BlindSpots((), np.empty((0, len(PROBITS))), np.empty((0, 0)))


def marks_of(recipe: Recipe, rows: Rows) -> Marks:
    marks: dict[Key, Mask] = {}
    for name in recipe.optional.intersection(recipe.formula.predictors):
        marks[name, Cause.GAP] = gaps_in(rows, name)
    for factor, new in recipe.new_levels(rows).items():
        if new.any():
            marks[factor, Cause.LEVEL] = new & ~gaps_in(rows, recipe.column_factors[factor][0])
    for index in recipe.absorbed if recipe.repairs.unseen == "average" else ():
        marks[":".join(index.names), Cause.ABSORBED_LEVEL] = index.codes(rows) < 0
    return {key: marked for key, marked in marks.items() if marked.any()}
