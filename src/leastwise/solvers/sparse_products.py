"""Cross-products of columns that are mostly zero, without forming the columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Group
from leastwise.solvers.compiled import kernel

# Below so many multiplications, BLAS on the zeros too is done before Numba could be imported.
_FEW_PRODUCTS = 2**30
_FEW_CELLS = 2**22
# In the time of one product of the kernel, BLAS makes so many; filling one cell takes so many.
_BLAS_SPEED, _FILLING = 8, 30
# So many rows of one group stay in the nearest cache while the other groups pass by.
_RUN = 1024


@dataclass(frozen=True)
class SparseColumns:
    """Groups side by side. Row i has `values[g][i]` in column `edges[g] + codes[g][i]`."""

    codes: Sequence[Indices]
    values: Sequence[Floats]
    edges: Sequence[int]

    @classmethod
    def of(cls, groups: Sequence[Group]) -> "SparseColumns":
        ones = np.ones(len(groups[0].codes))
        values = [ones if g.values is None else dd.rounded(g.values) for g in groups]
        edges = np.cumsum([0, *(group.cells for group in groups)]).tolist()
        return cls([group.codes for group in groups], values, edges)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes[0]), self.edges[-1]

    def take(self, rows: Indices | slice) -> "SparseColumns":
        codes, values = [c[rows] for c in self.codes], [v[rows] for v in self.values]
        return SparseColumns(codes, values, self.edges)

    def weighted(self, weights: Floats | None) -> "SparseColumns":
        if weights is None:
            return self
        return SparseColumns(self.codes, [values * weights for values in self.values], self.edges)

    def totals(self, values: Floats) -> Floats:
        """Return the columns' products with one dense column."""
        each = zip(self.codes, self.values, np.diff(self.edges), strict=True)
        return np.concatenate([np.bincount(c, v * values, cells) for c, v, cells in each])

    def times(self, coefficients: Floats) -> Floats:
        total = np.zeros(self.shape[0])
        for codes, values, start in zip(self.codes, self.values, self.edges, strict=False):
            total += coefficients[start:].take(codes) * values
        return total

    def dense(self) -> Floats:
        matrix, rows = np.zeros(self.shape, order="F"), np.arange(self.shape[0])
        for codes, values, start in zip(self.codes, self.values, self.edges, strict=False):
            matrix[rows, codes + start] = values
        return matrix


def cross_products(left: SparseColumns, right: SparseColumns, symmetric: bool = False) -> Floats:
    """Return left' right. `symmetric` promises that its top square is so, which halves the work."""
    (rows, height), width = left.shape, right.shape[1]
    products, pairs = np.zeros((height, width)), len(left.codes) * len(right.codes)
    few = rows * height * width <= _FEW_PRODUCTS and rows * max(height, width) <= _FEW_CELLS
    if few or height * width + _FILLING * (height + width) <= _BLAS_SPEED * pairs:
        for start in range(0, rows, run := _FEW_CELLS // max(height, width)):
            some = slice(start, start + run)
            products += np.dot(left.take(some).dense().T, right.take(some).dense())
        return products
    codes, values, starts = np.array(right.codes), np.array(right.values), np.array(right.edges)
    for group, (its_codes, its_values) in enumerate(zip(left.codes, left.values, strict=True)):
        mirrored = symmetric and group < len(codes)
        first, stop = group * mirrored, left.edges[group + 1]
        block = products[left.edges[group] : stop]
        own = np.array(its_codes, np.intp), np.array(its_values)
        _add_products(block, *own, codes[first:], values[first:], starts[first:])
        if mirrored:
            products[stop:width, left.edges[group] : stop] = block[:, stop:].T
    return products


@kernel
def _add_products(
    out: Floats, rows: Indices, factors: Floats, codes: Indices, values: Floats, starts: Indices
) -> None:
    """Add one group's products with each of several, whose columns begin at `starts`."""
    flat, width = out.reshape(-1), out.shape[1]
    for first in range(0, len(rows), _RUN):
        last = min(first + _RUN, len(rows))
        my_rows, my_factors = rows[first:last], factors[first:last]
        for group in range(len(codes)):
            columns, others = codes[group, first:last], values[group, first:last]
            target = flat[starts[group] :]
            for i in range(last - first):
                # An unsigned index spares the test for counting from the end.
                target[np.uintp(my_rows[i] * width + columns[i])] += my_factors[i] * others[i]
