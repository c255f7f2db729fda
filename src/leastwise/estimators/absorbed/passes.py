"""The passes of a fit with absorbed factors. None holds more than the levels and their pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.recipe import Drift, Recipe
from leastwise.errors import LeastwiseError
from leastwise.frame.level_index import LevelCounts, LevelIndex
from leastwise.frame.rows import Rows
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns, Group
from leastwise.moments.double_double import Real
from leastwise.moments.sums import PLAIN, Moments, sum_moments
from leastwise.passes.levels import ColumnsByLevel, LevelSums, PairSums, dense_runs
from leastwise.passes.merging import merge
from leastwise.passes.scan import in_range


def sum_codes(indices: Sequence[LevelIndex], rows: Rows) -> tuple[LevelSums, ...]:
    """For each factor, sum the rows' codes in all the factors."""
    codes = _codes(indices, rows)
    values = np.column_stack(codes).astype(np.float64)
    return _by_level(indices, codes, values, None)


class RawSums(NamedTuple):
    """Of a recipe's raw columns."""

    moments: Moments
    by_level: tuple[ColumnsByLevel, ...]
    """For each factor."""
    pairs: dict[tuple[int, int], PairSums]
    """For each earlier and later factor, the weights of their pairs of levels."""
    drift: Drift

    @classmethod
    def of(cls, recipe: Recipe, indices: Sequence[LevelIndex], n: int, rows: Rows) -> "RawSums":
        """`n` counts the rows of the whole table."""
        columns, codes = recipe.columns(rows, precise=False), _codes(indices, rows)
        moments = in_range(recipe, sum_moments(columns, PLAIN))
        factors = [
            Group(own, len(i), rows.weights, -1) for i, own in zip(indices, codes, strict=True)
        ]
        return cls(
            moments,
            ColumnsByLevel.each_of(columns, factors, n),
            {
                (i, j): PairSums.of(wide, replace(narrow, values=None), n)
                for (i, wide), (j, narrow) in combinations(enumerate(factors), 2)
            },
            recipe.drift(rows, precise=False),
        )


def sum_within(
    recipe: Recipe,
    indices: Sequence[LevelIndex],
    effects: Sequence[Real],
    precision: int,
    rows: Rows,
) -> tuple[Moments, tuple[LevelSums, ...], Drift]:
    """Return the moments and sums by level of the coded columns less some levels' effects."""
    columns, codes = recipe.columns(rows, precision > PLAIN), _codes(indices, rows)
    coding, values = recipe.layout.coding, np.empty((len(rows), len(recipe.names)))
    parts = []
    for run, block in dense_runs(columns, precision > PLAIN):
        within = coding.encode(block)[1:]
        for table, own in zip(effects, codes, strict=True):
            within -= dd.taken(table.T, own[run])
        weights = None if rows.weights is None else rows.weights[run]
        dense = [within[index] for index in range(len(within))]
        parts.append(sum_moments(Columns(dense, np.zeros(len(dense)), (), weights), precision))
        values[run] = dd.rounded(within).T
    sums = _by_level(indices, codes, values, rows.weights)
    return reduce(merge, parts), sums, recipe.drift(rows, precision > PLAIN)


@dataclass(frozen=True)
class ClustersOfLevels:
    """The clusters in which a factor's levels were seen, for as long as each has only one."""

    seen: LevelCounts | None

    @classmethod
    def of(cls, index: LevelIndex, cluster: str, rows: Rows) -> "ClustersOfLevels":
        return cls._if_nested(LevelCounts.of([pl.Series(index.codes(rows)), rows.series(cluster)]))

    def __add__(self, other: "ClustersOfLevels") -> "ClustersOfLevels":
        if self.seen is None or other.seen is None:
            return ClustersOfLevels(None)
        return self._if_nested(self.seen + other.seen)

    @classmethod
    def _if_nested(cls, seen: LevelCounts) -> "ClustersOfLevels":
        table = seen.merged()
        return cls(LevelCounts([table]) if table.to_series().n_unique() == table.height else None)


def _codes(indices: Sequence[LevelIndex], rows: Rows) -> list[Indices]:
    codes = [index.codes(rows) for index in indices]
    if min(own.min() for own in codes) < 0:
        raise LeastwiseError("the data changed while they were being read. Fit again.")
    return codes


def _by_level(
    indices: Sequence[LevelIndex], codes: Sequence[Indices], values: Floats, weights: Floats | None
) -> tuple[LevelSums, ...]:
    pairs = zip(indices, codes, strict=True)
    return tuple(LevelSums.of(own, len(index), values, weights) for index, own in pairs)
