"""The kinds of array that the layers hand to each other, and a few steps on them."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def scrambled(positions: Indices) -> NDArray[np.uint64]:
    """Return random bits that depend on each position alone: its SplitMix64 hash."""
    bits = (positions + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(multiplier)
    bits ^= bits >> np.uint64(31)
    return bits


def median(values: Floats) -> float:
    """On a few hundred values, NumPy's own takes four times as long. There must be no NaN."""
    lower, upper = (len(values) - 1) // 2, len(values) // 2
    parted = np.partition(values, (lower, upper))
    return float(parted[lower] + parted[upper]) / 2


def summing_matrix(codes: Indices, cells: int, multipliers: Floats) -> Any:
    """Return the matrix that sums rows, each times its multiplier, by their codes."""
    from scipy import sparse

    starts = np.arange(len(codes) + 1)
    return sparse.csc_array((multipliers, codes, starts), (cells, len(codes)))


def as_divisors(lengths: Floats) -> Floats:
    """Put 1 in place of 0, so that a column with no length is left as it is."""
    return np.where(lengths > 0, lengths, 1.0)


def unit_diagonal(products: Floats, lengths: Floats) -> Floats:
    """Return the cross-products of columns of these lengths, as if each were of length 1."""
    divisors = as_divisors(lengths)
    return products / np.outer(divisors, divisors)


def spans_of(sizes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def run_starts(codes: NDArray[Any]) -> Indices:
    """Return where each run of equal codes starts. No code is negative."""
    return np.flatnonzero(np.diff(codes, prepend=-1))


def as_dense(matrix: Any) -> Floats:
    """Return a matrix, which may be sparse, as an array."""
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


def squares_of_rows(pieces: Iterable[Any]) -> Floats:
    """Sum the squares in each row of a matrix that is given as runs of columns, dense or sparse."""
    return np.asarray(sum((piece * piece).sum(axis=1) for piece in pieces))
