"""Kernels that move a least-squares fit from one set of terms to another by orthogonal steps.

`table[j]` is column j of [X y], of unit length, in rotated coordinates: the first `rank` span the
model and the rest hold the residual on it. The columns `pivots[:rank]` form a triangle R there.
`duals[j]` is pivot j's row of R⁻¹: the direction that the model loses with that column. Duals only
ever rank the moves, so their larger rounding errors never reach a reported number.
"""

import math
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Indices, Mask
from leastwise.solvers.compiled import ZERO, kernel_beyond, subroutine
from leastwise.solvers.vectors import dot, move_up, rotate, subtract

_SMALL = 18**2


class Terms(NamedTuple):
    """How columns form terms, and what the terms ask of each other."""

    starts: Indices  # term t has the columns starts[t]:starts[t + 1]
    owners: Indices  # the term of each column
    tolerance: Floats  # the residual norm up to which each column is aliased
    needs: Indices  # a row (term, needed term) for each dependence
    keep: Mask


@kernel_beyond(_SMALL)
def move(
    table: Floats, terms: Terms, duals: Floats, pivots: Indices, rank: int, members: Mask
) -> tuple[int, float]:
    """Make the model that of `members`, and return its rank and residual sum of squares."""
    placed = np.zeros(len(table), np.bool_)
    for row in range(rank - 1, -1, -1):
        if members[terms.owners[pivots[row]]]:
            placed[pivots[row]] = True
        else:
            _leave(table, duals, pivots, rank, row)
            rank -= 1
    for column in range(len(terms.owners)):
        if members[terms.owners[column]] and not placed[column]:
            rank += _enter(table, duals, pivots, rank, column, terms.tolerance)
    return rank, dot(table[-1, rank:], table[-1, rank:])


@kernel_beyond(_SMALL)
def regress(table: Floats, pivots: Indices, rank: int, column: int) -> Floats:
    """Return the coefficients of a column on the pivots, by back substitution."""
    coefficients = table[column, :rank].copy()
    for row in range(rank - 1, -1, -1):
        coefficients[row] /= table[pivots[row], row]
        subtract(coefficients[:row], coefficients[row], table[pivots[row]])
    return coefficients


@subroutine
def _enter(
    table: Floats, duals: Floats, pivots: Indices, rank: int, column: int, tolerance: Floats
) -> int:
    """Make a column the next pivot and return 1; or, if aliased, make it exactly so."""
    residual = table[column, rank:]
    norm = math.sqrt(dot(residual, residual))
    if norm <= tolerance[column]:
        residual[:] = 0.0
        return 0
    coefficients = regress(table, pivots, rank, column)
    for row in range(rank):
        # That pivot would be within its own tolerance of the rest: order must not decide rank.
        if norm <= abs(coefficients[row]) * tolerance[pivots[row]]:
            residual[:] = 0.0
            return 0
    _reflect(table, rank, column, norm)
    for row in range(rank):
        duals[pivots[row], rank] = -coefficients[row] / residual[0]
        duals[column, row] = 0.0
    duals[column, rank] = 1.0 / residual[0]
    pivots[rank] = column
    return 1


@subroutine
def _reflect(table: Floats, rank: int, column: int, norm: float) -> None:
    """Turn a column's residual onto its first coordinate, by Householder's reflection."""
    end = table.shape[1]
    while table[column, end - 1] == 0.0:
        end -= 1
    if end == rank + 1:
        return
    normal = table[column, rank:end]
    pivot = -math.copysign(norm, normal[0])
    normal[0] -= pivot
    for other in range(len(table)):
        if other != column:
            target = table[other, rank:end]
            subtract(target, -dot(normal, target) / (pivot * normal[0]), normal)
    normal[:] = 0.0
    normal[0] = pivot


@subroutine
def _leave(table: Floats, duals: Floats, pivots: Indices, rank: int, first: int) -> None:
    """Remove the pivot of row `first`, and restore the triangle by Givens rotations."""
    rotations = np.empty((rank, 2))
    done = np.zeros(len(table), np.bool_)
    for row in range(first, rank - 1):
        pivots[row] = pivots[row + 1]
        move_up(table[pivots[row]], rotations, first, row)
    for row in range(rank - 1):
        done[pivots[row]] = True
        rotate(duals[pivots[row]], rotations, first, rank - 1)
    for column in range(len(table)):
        if not done[column]:
            rotate(table[column], rotations, first, rank - 1)


@kernel_beyond(_SMALL)
def additions(table: Floats, terms: Terms, rank: int, members: Mask) -> tuple[Floats, Indices]:
    """Return the RSS with each term added, and the rank that it adds: 0 if it may not enter."""
    rss, added = np.empty(len(members)), np.zeros(len(members), np.intp)
    response, before = len(table) - 1, table[-1, rank:]
    total = dot(before, before)
    for term in range(len(members)):
        first, last = terms.starts[term], terms.starts[term + 1]
        if members[term]:
            continue
        if last == first + 1:
            square = product = 0.0
            for i in range(np.uintp(rank), np.uintp(table.shape[1])):
                square += table[first, i] * table[first, i]
                product += table[first, i] * table[response, i]
            if square <= terms.tolerance[first] ** 2:
                continue
            rss[term], added[term] = total - product * product / square, 1
        # That difference will do, unless it cancelled.
        if last != first + 1 or rss[term] < total / 100:
            residual = before.copy()
            added[term] = _project(table[first:last], rank, terms.tolerance[first:], residual)
            rss[term] = dot(residual, residual)
    # A needed term that adds no rank never enters by itself, so it must not bar the way.
    barring = added.copy()
    for pair in range(len(terms.needs)):
        if barring[terms.needs[pair, 1]]:
            added[terms.needs[pair, 0]] = 0
    return rss, added


@kernel_beyond(_SMALL)
def removals(
    table: Floats, terms: Terms, duals: Floats, pivots: Indices, rank: int
) -> tuple[Floats, Indices]:
    """Return the RSS and the rank lost with each term, if no aliased column takes its place."""
    loss, lost = np.zeros(len(terms.keep)), np.zeros(len(terms.keep), np.intp)
    threshold = np.empty(len(duals))
    threshold[:] = np.inf
    for row in range(rank):
        threshold[pivots[row]] = 0.0
        lost[terms.owners[pivots[row]]] += 1
    for term in range(len(lost)):
        if lost[term]:
            first, last = terms.starts[term], terms.starts[term + 1]
            fit = table[-1, :rank].copy()
            _project(duals[first:last], ZERO, threshold[first:], fit)
            subtract(fit, 1.0, table[-1])
            loss[term] = dot(fit, fit)
    return loss, lost


@subroutine
def _project(vectors: Floats, offset: int, tolerance: Floats, target: Floats) -> int:
    """Clear `target` of the span of `vectors[:, offset:]` by Gram-Schmidt; return that rank."""
    basis = np.empty((len(vectors), len(target)))
    rank = 0
    for j in range(len(vectors)):
        vector, source = basis[rank], vectors[j, offset:]
        for i in range(len(vector)):
            vector[i] = source[i]
        for i in range(rank):
            subtract(vector, dot(vector, basis[i]) / dot(basis[i], basis[i]), basis[i])
        square = dot(vector, vector)
        if square > tolerance[j] ** 2:
            subtract(target, dot(vector, target) / square, vector)
            rank += 1
    return rank
