"""All the draws of a least-squares fit at once.

With z a row's orthonormal coordinates, r its residual and m the times that it is drawn, a draw
moves the fit by (Σ m zz')⁻¹ Σ m zr. The products are the same in every draw, so the sums of many
draws are one product of matrices.
"""

from functools import partial

import numpy as np

from leastwise.arrays import Floats, Mask, summing_matrix
from leastwise.bootstrap.scheme import Scheme
from leastwise.bootstrap.units import PAGE, ROUND, Drawing
from leastwise.frame.rows import Rows
from leastwise.model.absent import require
from leastwise.model.coefficients import Coefficients
from leastwise.model.whitening import Whitening

MOST_COLUMNS = 100
"""Past this, the products of pairs cost more memory than fitting again costs time."""
_SUMS_AT_ONCE = 2**23
# The sums are near the identity. A draw whose inverse is larger than this has lost digits.
_LARGEST_INVERSE = 1e3


def solve_draws(coefficients: Coefficients, scheme: Scheme, draws: int) -> tuple[Floats, Mask]:
    """Return a row of estimates for each draw, and mark those that must be fitted on their own."""
    whitening, basis = Whitening.of(coefficients), require(coefficients.basis, "the bootstrap")
    pairs, rounds = (basis.rank + 1) * (basis.rank + 2) // 2, range(-(-draws // ROUND))
    step, solved = max(1, _SUMS_AT_ONCE // (ROUND * pairs)), []
    for first in rounds[::step]:
        task = partial(_sums, whitening, scheme.drawing, rounds[first : first + step])
        solved.append(_moves(scheme.scan.reduce(task, pairs, placed=True), basis.rank))
    moves, doubtful = (np.concatenate(one)[:draws] for one in zip(*solved, strict=True))
    return coefficients.estimates + moves @ basis.loadings.T, doubtful


def _sums(whitening: Whitening, drawing: Drawing, rounds: range, rows: Rows) -> Floats:
    values = whitening.values(rows)
    left, right = np.triu_indices(len(values))
    products = (values[left] * values[right]).T
    if drawing.counts is not None:
        products *= drawing.counts[rows.positions, None]
    units = np.array([way.of(rows) for way in drawing.ways])
    if drawing.ways[0].labels is not None:  # rows that are always drawn together are summed first
        sizes = [way.count for way in drawing.ways]
        cells, codes = np.unique(np.ravel_multi_index(tuple(units), sizes), return_inverse=True)
        products = summing_matrix(codes, len(cells), np.ones(len(codes))) @ products
        units = np.array(np.unravel_index(cells, sizes))
    sums = np.zeros((len(rounds), ROUND, len(left)))
    edges = np.flatnonzero(np.diff(units[0] // PAGE)) + 1
    for some, own in zip(np.hsplit(units, edges), np.vsplit(products, edges), strict=True):
        for total, turn in zip(sums, rounds, strict=True):
            total += drawing.times_drawn(turn, list(some)).astype(np.float64) @ own
    return sums.reshape(-1, len(left))


def _moves(sums: Floats, rank: int) -> tuple[Floats, Mask]:
    matrices, (left, right) = np.empty((len(sums), rank + 1, rank + 1)), np.triu_indices(rank + 1)
    matrices[:, left, right] = matrices[:, right, left] = sums
    # So slight a ridge moves no digit that is kept, and lets a singular draw be inverted too.
    inverses = np.linalg.inv(matrices[:, 1:, 1:] + 1e-14 * np.eye(rank))
    doubtful = np.abs(inverses).max(axis=(1, 2)) > _LARGEST_INVERSE
    return (inverses @ matrices[:, 1:, :1])[:, :, 0], doubtful
