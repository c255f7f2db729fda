"""The columns of one batch, before any coding: a constant, dense columns, then groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Indices, Mask
from leastwise.moments import double_double as dd
from leastwise.moments.double_double import DoubleDouble, Real

# A block stays in the processor's cache between being written and being multiplied.
_BLOCK_ENTRIES = 2**19
_PRECISE_BLOCK_ENTRIES = 2**18
MAX_PRECISE_ROWS = 2**13
_FEW_GROUPS, _FEW_COMBINATIONS = 2, 24


@dataclass(frozen=True)
class Group:
    """`cells` columns, of which each row fills only one: with its value, or else with 1."""

    codes: Indices
    cells: int
    values: Real | None
    family: int
    """Groups of one family have the same codes."""
    blends: Floats | None = None
    """For codes past the last cell, each cell's share. Such rows cannot be summed."""

    def take(self, rows: slice | Indices) -> "Group":
        values = None if self.values is None else self.values[rows]
        return Group(self.codes[rows], self.cells, values, self.family, self.blends)

    def times(self, coefficients: Floats) -> Floats:
        if self.blends is not None:
            coefficients = np.append(coefficients, self.blends @ coefficients)
        picked = coefficients.take(self.codes)
        return picked if self.values is None else picked * dd.rounded(self.values)


@dataclass(frozen=True)
class Combinations:
    """Linear combinations of the shifted raw columns."""

    coefficients: Real
    """A row for each raw column and a column for each combination."""
    scaling: Floats
    """Powers of two near the raw columns' sizes, which a precise product needs."""

    @property
    def precise(self) -> bool:
        return isinstance(self.coefficients, DoubleDouble)


@dataclass(frozen=True)
class Columns:
    dense: Sequence[Real]
    """At least one. The constant is implied."""
    shift: Floats
    """A typical value of each dense column, subtracted so that offsets cost no digits."""
    groups: Sequence[Group] = ()
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.dense[0])

    def take(self, rows: slice | Indices) -> "Columns":
        return Columns(
            [x[rows] for x in self.dense] if isinstance(rows, slice) else self._gathered(rows),
            self.shift,
            [group.take(rows) for group in self.groups],
            None if self.weights is None else self.weights[rows],
        )

    def blocks(self, precise: bool, results: int = 0) -> Iterator[tuple[slice, Real]]:
        """Yield runs of rows, each as a matrix with a row for the constant and each dense column.

        The matrix is shifted but not weighted. Its memory is used again for the next run.
        `results` is how many more values the caller will hold for each row.
        """
        width = len(self.dense) + 1
        if precise:
            most = min(MAX_PRECISE_ROWS, max(2**10, _PRECISE_BLOCK_ENTRIES // (width + results)))
        else:
            most = min(2**15, max(2**12, _BLOCK_ENTRIES // (width + results)))
        runs = -(-len(self) // most)
        edges = [len(self) * run // (runs or 1) for run in range(runs + 1)]
        buffer = np.empty(width * min(most, len(self)))
        for rows in map(slice, edges, edges[1:]):
            block = buffer[: width * (rows.stop - rows.start)].reshape(width, -1)
            block[0] = 1.0
            yield rows, self._fill_precisely(block, rows) if precise else self.fill(block, rows)

    def products(self, combinations: Combinations) -> Iterator[tuple[slice, Floats]]:
        """Yield runs of rows, with a row of values for each combination of the shifted columns."""
        coefficients = combinations.coefficients
        precise = isinstance(coefficients, DoubleDouble)
        width = len(self.dense) + 1
        on_dense, scaling = coefficients[:width].T, combinations.scaling[:width]
        if precise:
            on_dense = dd.rescaled(on_dense, scaling)
        tables, start = [], width
        for group in self.groups:
            table = coefficients[start : (start := start + group.cells)].T
            if group.blends is not None:
                table = dd.joined(table, dd.rounded(table) @ group.blends.T)
            tables.append(table if precise else np.ascontiguousarray(table))
        if len(tables) > _FEW_GROUPS and len(on_dense) > _FEW_COMBINATIONS and not precise:
            on_cells = dd.rounded(dd.joined(*tables)).T.copy()
            yield from self._many_products(dd.rounded(on_dense), on_cells)
            return
        for rows, block in self.blocks(precise, coefficients.shape[1]):
            if precise:
                block = dd.rescaled(block, 1 / scaling[:, None])
            total = dd.matmul(on_dense, block)
            for group, table in zip(self.groups, tables, strict=True):
                codes = group.codes[rows]
                picked = table.take(codes, 1) if isinstance(table, np.ndarray) else table[:, codes]
                total += picked if group.values is None else picked * group.values[rows]
            yield rows, dd.rounded(total)

    def times(self, combinations: Combinations) -> Floats:
        result = np.empty((combinations.coefficients.shape[1], len(self)))
        for rows, values in self.products(combinations):
            result[:, rows] = values
        return result

    def fills(self, indicators: Indices, width: int) -> Mask:
        """Mark the rows that fill any of some raw indicators, out of `width` raw columns."""
        marks = np.zeros((width, 1))
        marks[indicators] = 1.0
        return np.asarray(self.times(Combinations(marks, np.ones(width)))[0] > 0)

    def magnitudes(self) -> "Columns":
        """Return the absolute values of the shifted columns."""
        dense = [np.abs(dd.rounded(x) - by) for x, by in zip(self.dense, self.shift, strict=True)]
        groups = [
            group if group.values is None else replace(group, values=abs(dd.rounded(group.values)))
            for group in self.groups
        ]
        return Columns(dense, np.zeros_like(self.shift), groups, self.weights)

    def _many_products(self, on_dense: Floats, on_cells: Floats) -> Iterator[tuple[slice, Floats]]:
        """A sparse product takes one sweep, where gathering takes three for each group."""
        from scipy import sparse

        sizes = [g.cells + (0 if g.blends is None else len(g.blends)) for g in self.groups]
        firsts = np.cumsum([0, *sizes[:-1]])
        for rows, block in self.blocks(False, len(on_dense)):
            groups, count = [group.take(rows) for group in self.groups], block.shape[1]
            cells = np.column_stack([g.codes % size for g, size in zip(groups, sizes, strict=True)])
            values = np.column_stack(
                [np.ones(count) if g.values is None else dd.rounded(g.values) for g in groups]
            )
            entries = values.ravel(), (cells + firsts).ravel(), np.arange(count + 1) * len(groups)
            total = sparse.csr_array(entries, (count, len(on_cells))) @ on_cells
            total += dd.rounded(block).T @ on_dense.T
            yield rows, total.T

    def _gathered(self, rows: Indices) -> list[Real]:
        # Touching one large array for the first time costs far less than touching many small ones.
        room = np.empty((len(self.dense), len(rows)))
        return [
            x[rows] if isinstance(x, DoubleDouble) else x.take(rows, out=out, mode="clip")
            for x, out in zip(self.dense, room, strict=True)
        ]

    def fill(self, block: Floats, rows: slice) -> Floats:
        """Write some rows' shifted dense columns below the first row of a matrix."""
        # Where columns outnumber rows, a call for each would cost more than a second sweep.
        if block.shape[1] < len(block):
            np.concatenate([dd.rounded(x)[rows] for x in self.dense], out=block[1:].reshape(-1))
            block[1:] -= self.shift[:, None]
            return block
        for column, shift, out in zip(self.dense, self.shift, block[1:], strict=True):
            np.subtract(dd.rounded(column)[rows], shift, out)
        return block

    def _fill_precisely(self, block: Floats, rows: slice) -> DoubleDouble:
        for column, out in zip(self.dense, block[1:], strict=True):
            out[:] = dd.rounded(column)[rows]
        shifted = dd.exact_sum(block, -np.append(0.0, self.shift)[:, None])
        for index, column in enumerate(self.dense, start=1):
            if isinstance(column, DoubleDouble):
                shifted[index] = shifted[index] + column.low[rows]
        return shifted
