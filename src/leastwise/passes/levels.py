"""Sums over the levels of factors, which merge at a cost that follows the rows, not the levels."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from leastwise.arrays import Floats, Indices, as_dense, summing_matrix
from leastwise.frame.level_index import LevelCounts
from leastwise.frame.rows import Rows
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns, Group
from leastwise.moments.double_double import Real
from leastwise.moments.packed import Packed
from leastwise.moments.sums import PLAIN, Adder


def count_levels(factors: Sequence[Sequence[str]], rows: Rows) -> tuple[LevelCounts, ...]:
    return tuple(LevelCounts.of([rows.series(name) for name in names]) for names in factors)


@dataclass(frozen=True)
class LevelSums:
    """Sums of some columns in each level. A batch that meets few of the levels holds only those."""

    levels: int
    parts: list[tuple[Any, Floats]]
    """A slice of the levels, or their codes; and a row to add to each."""
    longest_run: float
    """The most terms in one running sum, which bounds its rounding; infinite if not known."""

    @classmethod
    def of(
        cls, codes: Indices, levels: int, values: Floats, weights: Floats | None = None
    ) -> "LevelSums":
        """`values` has a row for each code."""

        def summed(bins: Indices, cells: int) -> Floats:
            if values.shape[1] == 1:
                column = values[:, 0] if weights is None else values[:, 0] * weights
                return np.bincount(bins, column, cells)[:, None].astype(np.float64, copy=False)
            each = np.ones(len(bins)) if weights is None else weights
            return np.asarray(summing_matrix(bins, cells, each) @ values)

        return cls._of(
            codes, levels, summed, lambda: values if weights is None else values * weights[:, None]
        )

    @classmethod
    def of_products(cls, codes: Indices, levels: int, values: Floats) -> "LevelSums":
        """Sum the products of the rows of `values`, in the order of `np.tril_indices`."""

        def summed(bins: Indices, cells: int) -> Floats:
            # This format multiplies and adds in one sweep, at twice the speed of the others.
            places = bins.astype(np.int32), np.arange(len(bins), dtype=np.int32)
            matrix = sparse.coo_array((values[0], places), (cells, len(bins)))
            sums = np.empty((len(first), cells))
            for out, i, j in zip(sums, first, second, strict=True):
                matrix.data = values[i]
                out[:] = matrix @ values[j]
            return sums.T

        first, second = np.tril_indices(len(values))
        return cls._of(codes, levels, summed, lambda: (values[first] * values[second]).T)

    @classmethod
    def _of(
        cls,
        codes: Indices,
        levels: int,
        summed: Callable[[Indices, int], Floats],
        unsummed: Callable[[], Floats],
    ) -> "LevelSums":
        low, high = int(codes.min()), int(codes.max()) + 1
        if high - low > 2 * len(codes):
            short = codes.astype(np.int32) if levels < 2**31 else codes
            return cls(levels, [(short, unsummed())], math.inf)
        adder = Adder(codes - low if low else codes, high - low, PLAIN)
        sums = summed(adder.bins, len(adder.counts))
        if adder.lanes > 1:
            sums = np.ones(adder.lanes) @ sums.reshape(high - low, adder.lanes, -1)
        return cls(levels, [(slice(low, high), sums)], adder.longest_run)

    def __add__(self, other: "LevelSums") -> "LevelSums":
        run = max(self.longest_run, other.longest_run)
        both = LevelSums(self.levels, self.parts + other.parts, run)
        (span, first), (other_span, second), *others = both.parts
        if not others and type(span) is type(other_span) is slice and span == other_span:
            return LevelSums(self.levels, [(span, first + second)], run)
        if 2 * sum(len(values) for _, values in both.parts) < 3 * self.levels:
            return both
        return LevelSums(self.levels, [(slice(0, self.levels), both.total())], run)

    def total(self) -> Floats:
        first = self.parts[0][1]
        total = np.zeros((self.levels, first.shape[1]), order="F" if np.isfortran(first) else "C")
        scattered = [part for part in self.parts if not isinstance(part[0], slice)]
        if total.shape[1] == 1:  # pairs of levels, which are too many to copy
            for codes, values in scattered:
                np.add.at(total[:, 0], codes, values[:, 0])
        elif scattered:
            codes, values = map(np.concatenate, zip(*scattered, strict=True))
            total = summing_matrix(codes, self.levels, np.ones(len(codes))) @ values
        for span, values in self.parts:
            if isinstance(span, slice):
                total[span] += values
        return total


@dataclass(frozen=True)
class PairSums:
    """The cross-products of two groups of columns."""

    shape: tuple[int, int]
    sums: Any
    """`LevelSums` of all the pairs, or a sparse array of those that occur."""

    @classmethod
    def of(cls, first: Group, second: Group, rows: int) -> "PairSums":
        """`rows` counts those of the whole table."""
        shape, cells = (first.cells, second.cells), first.cells * second.cells
        stated = [dd.rounded(group.values) for group in (first, second) if group.values is not None]
        values = reduce(np.multiply, stated) if stated else np.broadcast_to(1.0, len(first.codes))
        if cells > 2 * rows:
            places = first.codes.astype(np.int32), second.codes.astype(np.int32)
            return cls(shape, sparse.csr_array((values, places), shape))
        pairs = first.codes * second.cells + second.codes
        return cls(shape, LevelSums.of(pairs, cells, values[:, None]))

    def __add__(self, other: "PairSums") -> "PairSums":
        return PairSums(self.shape, self.sums + other.sums)

    def total(self) -> Any:
        return self.sums if sparse.issparse(self.sums) else self.sums.total().reshape(self.shape)


class ColumnsByLevel(NamedTuple):
    """The products of one group of columns with all of a recipe's raw columns."""

    dense: LevelSums
    grouped: tuple[PairSums, ...]

    @classmethod
    def each_of(
        cls, columns: Columns, factors: Sequence[Group], rows: int
    ) -> tuple["ColumnsByLevel", ...]:
        """The factors' values hold any weights. `rows` is that of `PairSums`."""
        values = np.empty((len(columns), len(columns.dense) + 1))
        for run, block in columns.blocks(precise=False):
            values[run] = dd.rounded(block).T
        return tuple(
            cls(
                LevelSums.of(
                    one.codes,
                    one.cells,
                    values,
                    None if one.values is None else dd.rounded(one.values),
                ),
                tuple(PairSums.of(one, group, rows) for group in columns.groups),
            )
            for one in factors
        )

    def total(self) -> Floats:
        grouped = [as_dense(sums.total()) for sums in self.grouped]
        return np.hstack([self.dense.total(), *grouped]) if grouped else self.dense.total()


def dense_runs(columns: Columns, precise: bool) -> Iterator[tuple[slice, Real]]:
    """Yield runs of rows as `Columns.blocks` does, with a row for each of the groups' cells too."""
    for run, block in columns.blocks(precise, sum(group.cells for group in columns.groups)):
        cells = []
        for group in (group.take(run) for group in columns.groups):
            marks = (group.codes == np.arange(group.cells)[:, None]).astype(np.float64)
            cells.append(marks if group.values is None else dd.rescaled(group.values, marks))
        yield run, dd.joined(block.T, *(one.T for one in cells)).T if cells else block


def sparse_totals(columns: Columns, codes: Indices, cells: int, multipliers: Floats) -> Any:
    """Return a sparse matrix of the raw columns by the cells, summing rows times multipliers."""
    return (summing_matrix(codes, cells, multipliers) @ Packed.of(columns).as_sparse()).T
