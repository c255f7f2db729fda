"""The kernel of the lasso and the elastic net: an active-set method on the correlations.

It minimises b'Gb/2 - c'b + Σ l1ⱼ|bⱼ| + Σ l2ⱼbⱼ²/2. While the signs of the non-zero estimates stay
fixed that is a quadratic, so one Newton step solves it however correlated the columns are. A step
stops where an estimate reaches zero, and that column leaves; after a whole step, the columns that
most violate the optimality conditions enter. The objective never rises, and falls between entries.
"""

import math
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.errors import LeastwiseError
from leastwise.solvers.compiled import ZERO, kernel_beyond, subroutine
from leastwise.solvers.vectors import (
    back_substitute,
    dot,
    forward_substitute,
    move_up,
    rotate,
    subtract_rows,
)

# The optimality conditions must hold to this share of the terms that they are summed from.
TOLERANCE = 1e-14
# A column in the span of the active ones gets this for its squared pivot. The step is then a long
# one that leaves the fit alone, and ends where the newcomer has replaced an active column.
_LEAST_PIVOT = 1e-15
# That serves for one such column at a time. A fading ridge term can leave many at once.
_SAFE_PIVOT = 1e-12
# Columns enter together while each has this much that is new. Otherwise most would leave again.
_DISTINCT_PIVOT = 0.1
# Work between returns to Python, where Ctrl-C is noticed.
_SLICE = 10**10


class State(NamedTuple):
    """The solution at one strength, from which the next starts."""

    estimates: Floats
    signs: Floats  # 0 for the columns that are not active
    gradient: Floats  # c - Gb
    active: Indices
    lower: Floats  # the Cholesky factor of G + diag(l2) on the active columns


def solve(gram: Floats, c: Floats, l1: Floats, l2: Floats, start: Floats) -> Floats:
    """Return the estimates for each row of `l1` and `l2`, each found from the one before."""
    active = np.argsort(-np.abs(start), kind="stable")
    state = State(start.copy(), np.sign(start), c - start @ gram, active, np.empty_like(gram))
    path, stride = np.empty_like(l1), 1 + _SLICE // len(gram) ** 3
    for first in range(0, len(path), stride):
        if not follow(gram, c, l1, l2, state, path, first, min(first + stride, len(path))):
            raise not_converged()
    return path


def not_converged() -> LeastwiseError:
    return LeastwiseError(
        "the penalised fit did not converge: some columns are too nearly collinear. "
        "Use a larger strength, or drop or centre those columns."
    )


@kernel_beyond(16**2)
def follow(
    gram: Floats,
    c: Floats,
    l1: Floats,
    l2: Floats,
    state: State,
    path: Floats,
    first: int,
    end: int,
) -> bool:
    """Solve some points of the path in turn. Say whether all converged."""
    size, scale = ZERO, 0.0
    for j in range(len(c)):
        size += state.signs[j] != 0
        scale = max(scale, abs(c[j]))
    for point in range(first, end):
        if point == 0 or l2[point, 0] != l2[point - 1, 0]:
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
    estimates, signs, gradient, active, lower = state
    unmet, step = np.empty(len(c)), np.empty(len(c))
    for attempt in range(1000 + 50 * len(c)):
        tolerance, worst = TOLERANCE * scale, 0.0
        for row in range(size):
            j = active[row]
            unmet[row] = gradient[j] - l1[j] * signs[j] - l2[j] * estimates[j]
            worst = max(worst, abs(unmet[row]))
            tolerance += TOLERANCE * abs(estimates[j])
        if worst <= tolerance and (attempt > 0 or size == 0):
            before = size
            size = _admit(gram, l1, l2, state, size, unmet, tolerance)
            if size == before:
                return size if math.isfinite(tolerance) else -1
        forward_substitute(lower, unmet, size)
        leaving = _advance(state, size, unmet, step)
        while leaving >= 0:
            _remove(state, size, leaving, unmet)
            size -= 1
            leaving = _advance(state, size, unmet, step)
        for j in range(len(c)):
            gradient[j] = c[j]
        subtract_rows(gradient, gram, estimates, active, size)
    return -1


@subroutine
def _admit(
    gram: Floats, l1: Floats, l2: Floats, state: State, size: int, unmet: Floats, tolerance: float
) -> int:
    """Make the columns that most want to enter active, and return the new size."""
    _, signs, gradient, active, lower = state
    for row in range(size, len(gradient)):
        j = _worst_inactive(gradient, signs, l1, tolerance)
        if j < 0:
            return row
        active[row] = j
        _extend(gram, l2, state, row)
        distinct = lower[row, row] ** 2 > _DISTINCT_PIVOT
        if not distinct and row > size:
            return row
        signs[j] = math.copysign(1.0, gradient[j])
        unmet[row] = gradient[j] - l1[j] * signs[j]
        if not distinct:
            return row + 1
    return len(gradient)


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
def _advance(state: State, size: int, unmet: Floats, step: Floats) -> int:
    """Take Newton's step, and return the row that cut it short, or -1.

    `unmet` holds what the conditions lack, forward-substituted, and is left with what remains.
    """
    estimates, signs, _, active, lower = state
    for row in range(size):
        step[row] = unmet[row]
    back_substitute(lower, step, size)
    length, leaving = 1.0, -1
    for row in range(size):
        j = active[row]
        if signs[j] * (estimates[j] + length * step[row]) < 0:
            length, leaving = -estimates[j] / step[row], row
    for row in range(size):
        j = active[row]
        estimates[j] = signs[j] * max(signs[j] * (estimates[j] + length * step[row]), 0.0)
        unmet[row] *= 1 - length
    return leaving


@subroutine
def _extend(gram: Floats, l2: Floats, state: State, row: int) -> None:
    """Compute a row of the Cholesky factor from those above it."""
    j, entries = state.active[row], state.lower[row, :row]
    for i in range(row):
        entries[i] = gram[j, state.active[i]]
    forward_substitute(state.lower, entries, row)
    square = gram[j, j] + l2[j] - dot(entries, entries)
    state.lower[row, row] = math.sqrt(max(square, _LEAST_PIVOT))


@subroutine
def _remove(state: State, size: int, first: int, unmet: Floats) -> None:
    """Make the column of row `first` inactive, and restore the triangle by Givens rotations."""
    estimates, signs, _, active, lower = state
    estimates[active[first]] = signs[active[first]] = 0.0
    rotations = np.empty((size, 2))
    for row in range(first, size - 1):
        active[row] = active[row + 1]
        for i in range(row + 2):
            lower[row, i] = lower[row + 1, i]
        move_up(lower[row], rotations, first, row)
    rotate(unmet, rotations, first, size - 1)
