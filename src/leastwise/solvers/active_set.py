"""The kernel of the lasso and the elastic net: an active-set method on the correlations.

It minimises b'Gb/2 - c'b + Σ l1ⱼ|bⱼ| + Σ l2ⱼbⱼ²/2. While the signs of the non-zero estimates stay
fixed that is a quadratic, so one Newton step solves it however correlated the columns are. A step
stops where an estimate reaches zero, and that column leaves; after a whole step, the column that
most violates the optimality conditions enters. The objective falls at every step.
"""

import math
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.solvers.compiled import ZERO, kernel, subroutine
from leastwise.solvers.vectors import dot, move_up, subtract

# The optimality conditions must hold to this share of the terms that they are summed from.
_TOLERANCE = 1e-14
# A column in the span of the active ones gets this for its squared pivot. The step is then a long
# one that leaves the fit alone, and ends where the newcomer has replaced an active column.
_LEAST_PIVOT = 1e-15
# That serves for one such column at a time. A fading ridge term can leave many at once.
_SAFE_PIVOT = 1e-12


class State(NamedTuple):
    """The solution at one strength, from which the next starts."""

    estimates: Floats
    signs: Floats  # 0 for the columns that are not active
    gradient: Floats  # c - Gb
    active: Indices
    lower: Floats  # the Cholesky factor of G + diag(l2) on the active columns


def start(correlations: Floats) -> State:
    """Return the state with no column active."""
    p = len(correlations)
    return State(
        np.zeros(p), np.zeros(p), correlations.copy(), np.zeros(p, np.intp), np.empty((p, p))
    )


@kernel
def follow(
    gram: Floats, c: Floats, l1: Floats, l2: Floats, ridged: bool, state: State, path: Floats
) -> bool:
    """Solve for each row of `l1` and `l2` in turn, into `path`. Say whether all converged."""
    size, scale = ZERO, 0.0
    for j in range(len(c)):
        size += state.signs[j] != 0
        scale = max(scale, abs(c[j]))
    for point in range(len(path)):
        if ridged:  # The diagonal has changed with the strength.
            size = _refactor(gram, c, l2[point], state, size)
        size = _solve(gram, c, l1[point], l2[point], state, size, scale)
        if size < 0:
            return False
        for j in range(len(c)):
            path[point, j] = state.estimates[j]
    return True


@subroutine
def _refactor(gram: Floats, c: Floats, l2: Floats, state: State, size: int) -> int:
    """Factorise afresh and return `size`; or start from nothing, if the factor is singular."""
    for row in range(size):
        _extend(gram, l2, state, row)
        if state.lower[row, row] ** 2 < _SAFE_PIVOT:
            for j in range(len(c)):
                state.estimates[j], state.signs[j], state.gradient[j] = 0.0, 0.0, c[j]
            return 0
    return size


@subroutine
def _solve(
    gram: Floats, c: Floats, l1: Floats, l2: Floats, state: State, size: int, scale: float
) -> int:
    """Reach the optimum and return the number of active columns; or -1, on failing to."""
    estimates, signs, gradient, active, _ = state
    step = np.empty(len(c))
    solved = size == 0
    for _attempt in range(1000 + 50 * len(c)):
        tolerance, worst = _TOLERANCE * scale, 0.0
        for row in range(size):
            j = active[row]
            step[row] = gradient[j] - l1[j] * signs[j] - l2[j] * estimates[j]
            worst = max(worst, abs(step[row]))
            tolerance += _TOLERANCE * abs(estimates[j])
        if solved and worst <= tolerance:
            j = _worst_inactive(gradient, signs, l1, tolerance)
            if j < 0:
                return size if math.isfinite(tolerance) else -1
            active[size], signs[j] = j, math.copysign(1.0, gradient[j])
            step[size] = gradient[j] - l1[j] * signs[j]
            _extend(gram, l2, state, size)
            size += 1
        leaving = _advance(state, size, step)
        solved = leaving < 0
        if not solved:
            _remove(state, size, leaving)
            size -= 1
        for j in range(len(c)):
            gradient[j] = c[j]
        for row in range(size):
            subtract(gradient, estimates[active[row]], gram[active[row]])
    return -1


@subroutine
def _worst_inactive(gradient: Floats, signs: Floats, l1: Floats, tolerance: float) -> int:
    """Return the column that most wants to enter, the first of equals; or -1, if none does."""
    worst, bar = -1, tolerance
    for j in range(len(gradient)):
        violation = abs(gradient[j]) - l1[j]
        if violation > bar and signs[j] == 0:
            worst, bar = j, violation + tolerance
    return worst


@subroutine
def _advance(state: State, size: int, step: Floats) -> int:
    """Take Newton's step for the residuals in `step`. Return the row that cut it short, or -1."""
    estimates, signs, _, active, lower = state
    _forward_substitute(lower, step[:size])
    for row in range(size - 1, -1, -1):
        step[row] /= lower[row, row]
        subtract(step[:row], step[row], lower[row])
    length, leaving = 1.0, -1
    for row in range(size):
        j = active[row]
        if signs[j] * (estimates[j] + length * step[row]) < 0:
            length, leaving = -estimates[j] / step[row], row
    for row in range(size):
        j = active[row]
        estimates[j] = signs[j] * max(signs[j] * (estimates[j] + length * step[row]), 0.0)
    return leaving


@subroutine
def _forward_substitute(lower: Floats, vector: Floats) -> None:
    for row in range(len(vector)):
        vector[row] = (vector[row] - dot(vector[:row], lower[row])) / lower[row, row]


@subroutine
def _extend(gram: Floats, l2: Floats, state: State, row: int) -> None:
    """Compute a row of the Cholesky factor from those above it."""
    j, entries = state.active[row], state.lower[row, :row]
    for i in range(row):
        entries[i] = gram[j, state.active[i]]
    _forward_substitute(state.lower, entries)
    square = gram[j, j] + l2[j] - dot(entries, entries)
    state.lower[row, row] = math.sqrt(max(square, _LEAST_PIVOT))


@subroutine
def _remove(state: State, size: int, first: int) -> None:
    """Make the column of row `first` inactive, and restore the triangle by Givens rotations."""
    estimates, signs, _, active, lower = state
    estimates[active[first]] = signs[active[first]] = 0.0
    rotations = np.empty((size, 2))
    for row in range(first, size - 1):
        active[row] = active[row + 1]
        for i in range(row + 2):
            lower[row, i] = lower[row + 1, i]
        move_up(lower[row], rotations, first, row)
