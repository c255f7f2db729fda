"""The shortest step that meets some linear constraints.

In coordinates where a fit's columns are orthonormal, a step x adds |x|² to its sum of squares. So
the constrained fit is the shortest x with Ax + s ≥ 0, where s is the constraints' present slack.
Lawson and Hanson solve that by nonnegative least squares on its dual.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.optimize import nnls

from leastwise.arrays import Floats, Mask, as_divisors

# The dual's residual is 1/√(1 + |x|²), with x in units of the largest shortfall.
_NO_SOLUTION = 1e-9
_DEPENDENT = 1e-13


@dataclass(frozen=True)
class ShortestStep:
    step: Floats
    binding: Mask
    """The inequalities that hold it back; or if it is not `possible`, some that contradict."""
    possible: bool = True


def shortest_step(rows: Floats, slack: Floats) -> ShortestStep:
    """Find the shortest x with `rows` @ x + `slack` ≥ 0."""
    lengths = as_divisors(np.linalg.norm(rows, axis=1))
    rows, slack = rows / lengths[:, None], slack / lengths
    if (unit := -slack.min(initial=0.0)) == 0:
        return ShortestStep(np.zeros(rows.shape[1]), np.zeros(len(rows), np.bool_))
    multipliers, residual = _dual(rows, slack / unit)
    if 0 < residual < 1e-3:  # a long step is found more closely in units of its own length
        multipliers, residual = _dual(rows, slack / unit * max(residual, _NO_SOLUTION))
    binding = multipliers > 0
    return ShortestStep(onto(rows[binding], slack[binding]), binding, residual > _NO_SOLUTION)


def onto(rows: Floats, values: Floats) -> Floats:
    """Return the shortest x with `rows` @ x + `values` = 0."""
    lengths = as_divisors(np.linalg.norm(rows, axis=1))
    return np.asarray(np.linalg.lstsq(rows / lengths[:, None], -values / lengths, _DEPENDENT)[0])


def free_directions(rows: Floats) -> Floats:
    """Return orthonormal columns that span what some equations leave free.

    If no equation holds the first coordinate, which is the constant's, it stays the first.
    """
    unit = rows[:, ::-1] / as_divisors(np.linalg.norm(rows, axis=1))[:, None]
    rotation, triangle, _ = linalg.qr(unit.T, pivoting=True)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > _DEPENDENT)
    return np.asarray(rotation[:, rank:][::-1, ::-1])


def _dual(rows: Floats, slack: Floats) -> tuple[Floats, float]:
    system = np.vstack([rows.T, -slack])
    system /= as_divisors(np.linalg.norm(system, axis=0))
    target = np.eye(1, len(system), len(system) - 1)[0]
    multipliers, _ = nnls(system, target, maxiter=30 * len(rows))
    return multipliers, float(np.linalg.norm(system @ multipliers - target))
