"""The steps on vectors that the compiled solvers share."""

import math

from leastwise.arrays import Floats
from leastwise.solvers.compiled import subroutine


@subroutine
def dot(left: Floats, right: Floats) -> float:
    """Return the inner product, over the length of `left`."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@subroutine
def subtract(target: Floats, multiple: float, vector: Floats) -> None:
    """Take a multiple of `vector` from `target`, over the length of `target`."""
    for i in range(len(target)):
        target[i] -= multiple * vector[i]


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
