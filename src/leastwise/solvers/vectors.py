"""The steps on vectors and triangles that the compiled solvers are made of.

Some take four rows at a time, whose sums stay in registers and do not wait on each other. An
unsigned index spares the test for being negative.
"""

import math

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.solvers.compiled import subroutine


@subroutine
def dot(left: Floats, right: Floats) -> float:
    """Return the inner product, over the length of `left`."""
    return np.dot(left, right[: len(left)])  # type: ignore[no-any-return]


@subroutine
def subtract(target: Floats, multiple: float, vector: Floats) -> None:
    """Take a multiple of `vector` from `target`, over the length of `target`."""
    for i in range(len(target)):
        target[i] -= multiple * vector[i]


@subroutine
def subtract_rows(
    target: Floats, matrix: Floats, multiples: Floats, rows: Indices, count: int
) -> None:
    """Take a multiple of each of `matrix[rows[:count]]` from `target`."""
    whole, length = count - count % 4, len(target)
    for k in range(0, whole, 4):
        _subtract_four(
            target, length, matrix, multiples, rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
        )
    for k in range(whole, count):
        subtract(target, multiples[rows[k]], matrix[rows[k]])


@subroutine
def _subtract_four(
    target: Floats, length: int, matrix: Floats, multiples: Floats, p: int, q: int, r: int, s: int
) -> None:
    a, b, c, d = multiples[p], multiples[q], multiples[r], multiples[s]
    for i in range(np.uintp(length)):
        target[i] -= (a * matrix[p, i] + b * matrix[q, i]) + (c * matrix[r, i] + d * matrix[s, i])


@subroutine
def forward_substitute(lower: Floats, vector: Floats, size: int) -> None:
    """Solve Lx = v in place, for the first `size` rows."""
    for p in range(0, size, 4):
        q, r, s = min(p + 1, size - 1), min(p + 2, size - 1), min(p + 3, size - 1)
        a = b = c = d = 0.0
        for i in range(np.uintp(p)):
            a += lower[p, i] * vector[i]
            b += lower[q, i] * vector[i]
            c += lower[r, i] * vector[i]
            d += lower[s, i] * vector[i]
        for row in range(p, s + 1):
            known = (a, b, c, d)[row - p]
            for i in range(p, row):
                known += lower[row, i] * vector[i]
            vector[row] = (vector[row] - known) / lower[row, row]


@subroutine
def back_substitute(lower: Floats, vector: Floats, size: int) -> None:
    """Solve L'x = v in place, for the first `size` rows."""
    for end in range(size, 0, -4):
        p = max(end - 4, 0)
        for row in range(end - 1, p - 1, -1):
            vector[row] /= lower[row, row]
            for i in range(p, row):
                vector[i] -= vector[row] * lower[row, i]
        if p:
            _subtract_four(vector, p, lower, vector, p, p + 1, p + 2, p + 3)


@subroutine
def givens(upper: float, lower: float) -> tuple[float, float, float]:
    """Return the cosine and sine of the rotation that zeroes `lower`, and what `upper` becomes."""
    norm = math.sqrt(upper * upper + lower * lower)
    return (upper / norm, lower / norm, norm) if norm else (1.0, 0.0, 0.0)


@subroutine
def rotate(vector: Floats, rotations: Floats, first: int, last: int) -> None:
    """Apply a chain of Givens rotations, each to one coordinate and the next."""
    upper = vector[first]
    for row in range(first, last):
        cosine, sine, lower = rotations[row, 0], rotations[row, 1], vector[row + 1]
        vector[row] = cosine * upper + sine * lower
        upper = cosine * lower - sine * upper
    vector[last] = upper


@subroutine
def move_up(column: Floats, rotations: Floats, removed: int, place: int) -> None:
    """Bring a triangle's column to `place` from the next one, as the column `removed` has left.

    Called for each place in turn, it restores the triangle and leaves the chain in `rotations`.
    """
    rotate(column, rotations, removed, place)
    cosine, sine, norm = givens(column[place], column[place + 1])
    rotations[place, 0], rotations[place, 1] = cosine, sine
    column[place], column[place + 1] = norm, 0.0
