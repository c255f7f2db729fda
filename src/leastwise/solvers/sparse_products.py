"""Cross-products of columns that are mostly zero, without forming the columns."""

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.moments.packed import Packed
from leastwise.solvers.compiled import kernel

# Below so many multiplications, BLAS on the zeros too is done before Numba could be imported.
_FEW_PRODUCTS = 2**30
_FEW_ENTRIES = 2**22
# In the time of one product of the kernel, BLAS makes so many; filling one cell takes so many.
_BLAS_SPEED, _FILLING = 8, 30
# So many rows of one group stay in the nearest cache while the other groups pass by.
_RUN = 1024


def cross_products(left: Packed, right: Packed, symmetric: bool = False) -> Floats:
    """Return left' right, of groups alone. A top square that is `symmetric` halves the work."""
    rows, height, width = len(left), left.width, right.width
    products, pairs = np.zeros((height, width)), len(left.codes) * len(right.codes)
    few = rows * height * width <= _FEW_PRODUCTS and rows * max(height, width) <= _FEW_ENTRIES
    if few or height * width + _FILLING * (height + width) <= _BLAS_SPEED * pairs:
        for start in range(0, rows, run := _FEW_ENTRIES // max(height, width)):
            some = slice(start, start + run)
            products += np.dot(left.take(some).as_dense(), right.take(some).as_dense().T)
        return products
    codes, values, starts = np.array(right.codes), np.array(right.values), np.array(right.edges)
    for group, (its_codes, its_values) in enumerate(zip(left.codes, left.values, strict=True)):
        mirrored = symmetric and group < len(codes)
        first, stop = group if mirrored else 0, left.edges[group + 1]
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
