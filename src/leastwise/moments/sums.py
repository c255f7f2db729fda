"""Moments: the cross-products of a batch's columns, which merge by addition."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations_with_replacement, pairwise, product
from operator import add
from typing import Any, cast

import numpy as np

from leastwise.arrays import Floats, Indices, summing_matrix
from leastwise.caching import cached_property
from leastwise.moments import double_double as dd
from leastwise.moments.blas import RUN, products_of_long_rows, products_with_itself
from leastwise.moments.columns import Columns, Group
from leastwise.moments.double_double import DoubleDouble, Real

PLAIN, FULL = 0, 3
"""Precision is counted in the slices of each column that are multiplied without error."""
ROUNDING = (6e-16, 1e-20, 1e-26, 5e-32)
"""At each precision, the error of a cross-product relative to its two columns' norms."""

# Products of two 20-bit slices, summed over 8,192 rows, fit 53 bits: BLAS makes no rounding error.
_PRODUCT_BITS = 20
_SUM_BITS = 39
# BLAS adds about 256 products in a row; if they are all equal, their roundings add up to this.
_REPEATED_ROUNDING = 1e-14
# Products of whole numbers below this are summed over a block without rounding.
_SMALL_WHOLE = 2**19
_REPAYS_SPARSE = 2**14  # rows
_PROBE = (np.arange(32) // 8 / 4, np.arange(32) % 8)


class Imprecise(Exception):
    """These moments cannot settle the answer: sum them again at `precision`."""

    def __init__(self, precision: int) -> None:
        super().__init__(precision)
        self.precision = precision


@dataclass(frozen=True)
class Moments:
    """Weighted cross-products of the constant, the shifted dense columns and the groups."""

    dense: Real
    crossed: Sequence[Real]
    """For each group, the dense columns by its cells."""
    paired: Sequence[Real]
    """For each pair of groups, cells by cells; only the diagonal, within a family."""
    n: int
    log_weights: float
    precision: int
    rounding: float

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.dense + other.dense,
            list(map(add, self.crossed, other.crossed)),
            list(map(add, self.paired, other.paired)),
            self.n + other.n,
            self.log_weights + other.log_weights,
            self.precision,
            max(self.rounding, other.rounding),
        )

    def take(self, dense: Sequence[int], groups: Sequence[int]) -> "Moments":
        """Return the moments of some dense columns, the constant being 0, and some groups."""
        pairs = combinations_with_replacement(range(len(self.crossed)), 2)
        paired = dict(zip(pairs, self.paired, strict=True))
        return replace(
            self,
            dense=self.dense[np.ix_(dense, dense)],
            crossed=[self.crossed[group][list(dense)] for group in groups],
            paired=[paired[pair] for pair in combinations_with_replacement(groups, 2)],
        )

    @property
    def weight(self) -> float:
        return float(dd.rounded(self.dense)[0, 0])

    @cached_property
    def squares(self) -> Floats:
        """Each raw column's sum of squares."""
        pairs = combinations_with_replacement(range(len(self.crossed)), 2)
        own = [dd.rounded(sums) for (a, b), sums in zip(pairs, self.paired, strict=True) if a == b]
        return np.concatenate([dd.rounded(self.dense).diagonal(), *own])

    @cached_property
    def scaling(self) -> Floats:
        """Powers of two near the raw columns' norms."""
        return dd.power_of_two_above(np.sqrt(np.abs(self.squares)))

    def inner(self, left: Real, right: Real) -> Floats:
        """Return the inner products between two sets of combinations of the raw columns."""
        scaling = self.scaling[:, None]
        unit = dd.rescaled(self.matrix(), 1 / (scaling * scaling.T))
        half = dd.matmul(unit, dd.rescaled(right, scaling))
        return dd.rounded(dd.matmul(dd.rescaled(left, scaling).T, half))

    def matrix(self) -> Real:
        """Lay all the cross-products out as one symmetric matrix."""
        if not self.crossed:
            return self.dense
        width = len(self.dense)
        edges = np.cumsum([width, *(sums.shape[1] for sums in self.crossed)])
        spans = [np.arange(start, stop) for start, stop in pairwise(edges)]
        whole = dd.zeros((edges[-1], edges[-1]), self.precision > PLAIN)
        blocks = [(np.arange(width), np.arange(width), self.dense)]
        blocks += [(np.arange(width), *pair) for pair in zip(spans, self.crossed, strict=True)]
        pairs = zip(combinations_with_replacement(spans, 2), self.paired, strict=True)
        for rows, columns, sums in blocks + [(a, b, sums) for (a, b), sums in pairs]:
            rows = rows if len(sums.shape) == 1 else rows[:, None]
            whole[rows, columns] = whole[columns, rows] = sums
        return cast(Real, whole)


def sum_moments(
    columns: Columns, precision: int, watch: Callable[[Real], None] | None = None
) -> Moments:
    """Sum the cross-products of some columns. Gaps and infinities show as non-finite sums.

    `watch` is shown each block while that is in the cache.
    """
    if not len(columns):
        nothing = dd.zeros((len(columns.dense) + 1, 0), precision > PLAIN)
        return _sum_block(columns, slice(0, 0), nothing, precision)
    total = None
    with np.errstate(invalid="ignore", over="ignore"):
        for rows, block in columns.blocks(precision > PLAIN):
            if watch is not None:
                watch(block)
            summed = _sum_block(columns, rows, block, precision)
            total = summed if total is None else total + summed
    return cast(Moments, total)


def plain_rounding(block: Floats) -> float:
    """Return the rounding of BLAS's products of these rows, relative to their norms."""
    return ROUNDING[PLAIN] + _REPEATED_ROUNDING * _repetition(block) ** 2


def in_runs(rounding: float, run: float) -> float:
    """Return what the rounding of plain products becomes where `run` terms are added in a row."""
    longer = max(1.0, run / RUN)
    # Random roundings mostly cancel; those of repeated terms do not.
    return ROUNDING[PLAIN] * math.sqrt(longer) + max(0.0, rounding - ROUNDING[PLAIN]) * longer


def totals_by(columns: Columns, by: Group, precision: int) -> Real:
    """Return the shifted raw columns times a group's: a row for each column, a column per cell."""
    return reduce(
        add,
        (
            _totals_of_block(columns, by, *block, precision)
            for block in columns.blocks(precision > PLAIN)
        ),
    )


def _totals_of_block(columns: Columns, by: Group, rows: slice, block: Real, precision: int) -> Real:
    by, *groups = _taken([by, *columns.groups], rows, precision)
    adder = Adder(by.codes, by.cells, precision)
    dense = adder.sums(block if by.values is None else block * by.values)
    return dd.joined(dense.T, *(_paired(by, group, adder) for group in groups)).T


def _taken(groups: Sequence[Group], rows: slice, precision: int) -> list[Group]:
    taken = [group.take(rows) for group in groups]
    if precision == PLAIN:
        return taken
    return [g if g.values is None else replace(g, values=dd.extended(g.values)) for g in taken]


def _sum_block(columns: Columns, rows: slice, block: Real, precision: int) -> Moments:
    groups = _taken(columns.groups, rows, precision)
    log_weights = 0.0
    if columns.weights is not None:
        weights = columns.weights[rows]
        root = dd.square_root(weights) if precision > PLAIN else np.sqrt(weights)
        block *= root
        groups = [replace(group, values=_product(group.values, root)) for group in groups]
        log_weights = float(np.log(weights, where=weights > 0, out=np.zeros(len(weights))).sum())

    adders = [Adder(group.codes, group.cells, precision) for group in groups]
    by_row = block
    if len(groups) > 1 and block.shape[1] > _REPAYS_SPARSE and isinstance(block, np.ndarray):
        by_row = np.asfortranarray(block)  # as each sparse product would make it
    crossed = [
        adder.sums(by_row if group.values is None else by_row * group.values)
        for group, adder in zip(groups, adders, strict=True)
    ]
    pairs = combinations_with_replacement(range(len(groups)), 2)
    paired = [_paired(groups[a], groups[b], adders[a]) for a, b in pairs]
    rounding = ROUNDING[precision]
    if isinstance(block, DoubleDouble):
        dense: Real = _precise_products(block, precision)
    else:
        dense = products_with_itself(block)
        run = max([adder.longest_run for adder in adders], default=0)
        rounding = in_runs(plain_rounding(block), run)
    return Moments(dense, crossed, paired, block.shape[1], log_weights, precision, rounding)


def _precise_products(block: DoubleDouble, precision: int) -> DoubleDouble:
    width, rows = block.shape
    slices = np.empty((precision + 1, width, rows))
    dd.cut(block, _PRODUCT_BITS, 1, slices)
    stacked, rest = slices[:-1].reshape(precision * width, rows), slices[-1]
    exact = products_with_itself(stacked).reshape(precision, width, precision, width)
    # The slices are spent, so the first one's memory is free.
    middle = np.multiply(rest, -0.5, out=slices[0])
    middle += block.high
    small = products_of_long_rows(middle, rest)
    # Products of one order are multiples of the same unit, and add exactly.
    orders: list[Any] = [0.0] * (2 * precision - 1)
    for i, j in product(range(precision), repeat=2):
        orders[i + j] = orders[i + j] + exact[i, :, j]
    # The later orders are as small as the products of the rest, so may be rounded like those.
    high, low = orders[0], sum(reversed(orders[precision:]), small + small.T)
    for order in orders[1:precision]:
        total = dd.exact_sum(high, order)
        high, low = total.high, low + total.low
    return dd.exact_sum(high, low)


def _repetition(block: Floats) -> float:
    """Return the largest share of repeats among a sample of each column's values that round.

    Roundings in a long sum mostly cancel, unless its terms are the same few numbers.
    """
    rows = block.shape[1]
    if rows == 0:
        return 0.0
    sample = np.sort(block[:, ((_PROBE[0] * rows).astype(np.intp) + _PROBE[1]) % rows])
    repeats = sample[:, 1:] == sample[:, :-1]
    repeated = sample[:, 1:][repeats]
    rounds = (repeated != np.rint(repeated)) | (np.abs(repeated) >= _SMALL_WHOLE)
    if not rounds.any():  # as is usual, and this runs for every block
        return 0.0
    repeats[repeats] = rounds
    # A shifted column is zero at its typical value, and zeros do not interrupt a run of repeats.
    return float((repeats.sum(axis=1) / np.maximum(1, (sample != 0).sum(axis=1))).max())


def _product(a: Real | None, b: Real | None) -> Real | None:
    return b if a is None else a if b is None else a * b


def _paired(a: Group, b: Group, by_a: "Adder") -> Real:
    values = _product(a.values, b.values)
    if a.family == b.family:
        return by_a.totals(values)
    both = Adder(a.codes * b.cells + b.codes, a.cells * b.cells, by_a.precision)
    return both.totals(values).reshape(a.cells, b.cells)


class Adder:
    """Adds values up by cell."""

    def __init__(self, codes: Indices, cells: int, precision: int) -> None:
        self.cells, self.precision = cells, precision
        # Dealing a cell's rows to several lanes keeps each running sum, and its error, short.
        spare = len(codes) // (32 * cells) if precision == PLAIN else 0
        self.lanes = 1 << max(0, spare.bit_length() - 1)
        self.bins = codes
        if self.lanes > 1:
            self.bins = codes * self.lanes + (np.arange(len(codes)) & (self.lanes - 1))
        self.counts = np.bincount(self.bins, minlength=cells * self.lanes)

    @property
    def longest_run(self) -> int:
        return int(self.counts.max())

    def totals(self, values: Real | None) -> Real:
        if values is not None:
            return self.sums(values[None, :])[0]
        counts: Floats = self.counts.reshape(self.cells, self.lanes).sum(axis=1, dtype=np.float64)
        return dd.extended(counts) if self.precision > PLAIN else counts

    def sums(self, rows: Real) -> Real:
        """Add up each row of a matrix."""
        if self.precision == PLAIN:
            return self._plain_sums(dd.rounded(rows))
        slices = np.empty((3 if self.precision == FULL else 2, *rows.shape))
        dd.cut(rows, _SUM_BITS, 1, slices)
        smallest, *others = (self._plain_sums(piece) for piece in slices[::-1])
        return reduce(add, others, dd.extended(smallest))

    def _plain_sums(self, rows: Floats) -> Floats:
        bins = len(self.counts)
        if len(rows) > 2 and len(self.bins) > _REPAYS_SPARSE:
            # The same sums; but unlike `bincount`, this lets other threads run.
            sums = (summing_matrix(self.bins, bins, np.ones(len(self.bins))) @ rows.T).T
        else:
            sums = np.array([np.bincount(self.bins, row, bins) for row in rows], np.float64)
        sums = np.ascontiguousarray(sums)
        return sums.reshape(len(rows), self.cells, -1).sum(axis=2) if self.lanes > 1 else sums
