"""The one pass of a mixed model: each level's small cross-products, which merge by addition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from leastwise.arrays import Floats, Indices, as_divisors, spans_of
from leastwise.caching import cached_property
from leastwise.design.builder import GroupColumns
from leastwise.design.layout import TermLayout
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError
from leastwise.estimators.smooth.products import Division, SmoothSums
from leastwise.frame.rows import Rows
from leastwise.moments.columns import Group
from leastwise.moments.sums import PLAIN
from leastwise.passes.levels import ColumnsByLevel, LevelSums, PairSums
from leastwise.passes.scan import LARGEST, SMALLEST
from leastwise.solvers.mixed.levels import FEW_COLUMNS, LevelProducts, Shape

MOST_CROSSED = 8_000
# Pairs of levels are counted in a full table if they are no more than twice so many.
_FEW_PAIRS = 2**17
_CONSTANT = 1e-12  # of a column, what is left where the sample shows it to repeat others


@dataclass(frozen=True)
class Grouping:
    """The random terms that share their levels."""

    terms: Sequence[TermLayout]
    from_solver: Floats
    """The terms' own columns, times this, are the nearly orthogonal ones that are summed.

    So a slope's far origin costs no digits. It also turns the solver's effects into the terms' own.
    """

    @classmethod
    def each_in(cls, recipe: Recipe, sample: Mapping[str, GroupColumns]) -> list["Grouping"]:
        """The sample of rows is needed only if there are slopes."""
        sharing: dict[str, list[TermLayout]] = {}
        for term in recipe.shrunk_factors:
            sharing.setdefault(term.group_label, []).append(term)
        if not sample:
            return [cls(terms, np.eye(len(terms))) for terms in sharing.values()]
        return [
            cls(terms, _orthogonalising(np.vstack([sample[term.label].values for term in terms])))
            for terms in sharing.values()
        ]

    @cached_property
    def shape(self) -> Shape:
        return Shape(len(self.from_solver), self.terms[0].group_count)

    def columns(self, by_term: Mapping[str, GroupColumns]) -> GroupColumns:
        codes = by_term[self.terms[0].label].codes
        if codes.min() < 0:
            raise LeastwiseError("the data changed while they were being read. Fit again.")
        values = np.vstack([by_term[term.label].values for term in self.terms])
        return GroupColumns(codes, self.from_solver.T @ values)


class MixedSums(NamedTuple):
    fixed: SmoothSums
    across: tuple[ColumnsByLevel, ...]
    """For each effect of each grouping, with the fixed raw columns."""
    within: tuple[LevelSums, ...]
    """For each grouping, its effects' products with each other."""
    between: dict[tuple[int, int], PairSums]
    """For each pair of effects of different groupings."""
    meetings: dict[tuple[int, int], PairSums]
    """For each pair of groupings, the rows in each pair of their levels."""

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        division: Division,
        groupings: Sequence[Grouping],
        precision: int,
        rows: Rows,
    ) -> "MixedSums":
        by_term = recipe.group_columns(rows)
        fixed = division.recipe.columns(rows, precision > PLAIN)
        columns = [grouping.columns(by_term) for grouping in groupings]
        factors = [
            Group(own.codes, grouping.shape.levels, None, place)
            for place, (grouping, own) in enumerate(zip(groupings, columns, strict=True))
        ]
        owned = [
            (factor, x) for factor, own in zip(factors, columns, strict=True) for x in own.values
        ]
        weights = 1.0 if rows.weights is None else rows.weights
        plain = [Group(f.codes, f.cells, x, f.family) for f, x in owned]
        weighted = [Group(f.codes, f.cells, x * weights, f.family) for f, x in owned]
        with np.errstate(over="ignore", invalid="ignore"):
            return cls(
                division.sums_of(fixed, precision, rows),
                ColumnsByLevel.each_of(fixed, weighted, _FEW_PAIRS),
                tuple(
                    LevelSums.of_products(own.codes, factor.cells, rows.weighted(own.values))
                    for factor, own in zip(factors, columns, strict=True)
                ),
                {
                    (i, j): PairSums.of(weighted[i], plain[j], _FEW_PAIRS)
                    for i, j in combinations(range(len(plain)), 2)
                    if plain[i].family != plain[j].family
                },
                {
                    (a.family, b.family): PairSums.of(a, b, _FEW_PAIRS)
                    for a, b in combinations(factors, 2)
                },
            )

    def arranged(
        self, groupings: Sequence[Grouping]
    ) -> tuple[list[Grouping], LevelProducts, Floats]:
        """Return the groupings in the order of their elimination, Z'WZ, and Z'W times the rest."""
        order, eliminated = self._order(groupings)
        spans = spans_of([grouping.shape.effects for grouping in groupings])
        effects = [range(span.start, span.stop) for span in spans]
        starts, width = {}, 0
        for place in order:
            for effect in effects[place]:
                starts[effect], width = width, width + groupings[place].shape.levels
        entries: list[tuple[Indices, Indices, Floats]] = []
        for grouping, own, sums in zip(groupings, effects, self.within, strict=True):
            levels, totals = np.arange(grouping.shape.levels), _in_range(grouping, sums.total())
            for i, j in product(range(len(own)), repeat=2):
                packed = max(i, j) * (max(i, j) + 1) // 2 + min(i, j)
                entries.append(
                    (starts[own[i]] + levels, starts[own[j]] + levels, totals[:, packed])
                )
        for (i, j), pairs in self.between.items():
            first, second, values = _filled(pairs.total())
            first, second = starts[i] + first, starts[j] + second
            entries += [(first, second, values), (second, first, values)]
        first, second, values = map(np.concatenate, zip(*entries, strict=True))
        matrix = sparse.coo_array((values, (first, second)), (width, width))
        shapes = [groupings[place].shape for place in order]
        products = LevelProducts(
            matrix.tocsr() if eliminated else matrix.toarray(), shapes, eliminated
        )
        across = np.vstack([self.across[effect].total() for effect in starts])
        return [groupings[place] for place in order], products, across

    def _order(self, groupings: Sequence[Grouping]) -> tuple[list[int], int]:
        """Eliminate the widest, then the widest in which that is nested, and so on."""
        widths = [grouping.shape.effects * grouping.shape.levels for grouping in groupings]
        left, chain = sorted(range(len(widths)), key=lambda place: -widths[place]), list[int]()
        while (crossed := sum(widths[place] for place in left)) > FEW_COLUMNS:
            parents = (one for one in left if not chain or self._is_nested(chain[-1], one))
            if (parent := next(parents, None)) is None:
                break
            chain.append(parent)
            left.remove(parent)
        if crossed > MOST_CROSSED:
            names = " and ".join(
                repr(groupings[one].terms[0].group_label) for one in (chain[0], left[0])
            )
            raise LeastwiseError(
                f"{names} are crossed, which leaves {crossed:,} effects to be solved for together; "
                f"the limit is {MOST_CROSSED:,}. Merge levels, or absorb both: y ~ x | a + b."
            )
        return [*chain, *left], len(chain)

    def _is_nested(self, inner: int, outer: int) -> bool:
        met = _filled(self.meetings[min(inner, outer), max(inner, outer)].total())
        return bool(np.bincount(met[0] if inner < outer else met[1]).max() == 1)


def _orthogonalising(values: Floats) -> Floats:
    """Return the unit triangle that takes from each row of values its fit on those above it."""
    sizes = as_divisors(np.abs(values).max(axis=1))
    left, triangle = values / sizes[:, None], np.eye(len(values))
    for place, row in enumerate(left):
        if np.abs(row).max() > _CONSTANT:
            shares = left[place + 1 :] @ row / (row @ row)
            left[place + 1 :] -= np.outer(shares, row)
            triangle[:, place + 1 :] -= np.outer(triangle[:, place], shares)
    return np.asarray(triangle * sizes / sizes[:, None])


def _filled(table: Any) -> tuple[Indices, Indices, Floats]:
    """Return the row, the column and the value of each cell that is not zero."""
    if sparse.issparse(table):
        table = table.tocoo()
        return table.row, table.col, table.data
    rows, columns = table.nonzero()
    return rows, columns, table[rows, columns]


def _in_range(grouping: Grouping, totals: Floats) -> Floats:
    sizes = np.abs(totals).max(axis=0)
    if not ((sizes <= LARGEST**2) & ((sizes >= SMALLEST**2) | (sizes == 0))).all():
        raise LeastwiseError(
            f"the slopes in {grouping.terms[-1].label} are beyond {LARGEST:g} or below "
            f"{SMALLEST:g} in size. Change the units."
        )
    return totals
