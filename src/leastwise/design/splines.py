"""B-spline and natural spline bases, as R's `bs` and `ns` define them."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.moments.double_double import DoubleDouble


@dataclass(frozen=True)
class Spline:
    low: float
    high: float
    knots: tuple[float, ...]
    degree: int
    natural: bool

    @property
    def width(self) -> int:
        return len(self.knots) + (1 if self.natural else self.degree)

    def columns(self, exact: DoubleDouble) -> list[Floats]:
        """Past the boundary, `bs` continues its end polynomials and `ns` is straight."""
        values, rest = exact.high, exact.low
        if not self.natural:
            return list(self._basis(values, rest=rest)[1:])
        inside = np.clip(values, self.low, self.high)
        basis = self._basis(inside, rest=rest)
        beyond = np.flatnonzero(inside != values)
        basis[:, beyond] += self._basis(inside[beyond], 1) * (values - inside)[beyond]
        return list(self._straight_at_ends().T @ basis[1:])

    def pieces(self) -> tuple[list[float], Floats, Floats]:
        """Return the same columns as polynomials: each piece's start and origin, and coefficients.

        Those are by piece, by power of the distance from the origin, and by column. The first
        piece has no lower end, so its start only has to be the least.
        """
        origins = np.unique([self.low, *(knot for knot in self.knots if knot < self.high)])
        if self.natural:
            origins = np.array([self.low, *origins, self.high])
        powers = range(self.degree + 1)
        taylor = np.array([self._basis(origins, by)[1:] / math.factorial(by) for by in powers])
        taylor, starts = taylor.transpose(2, 0, 1), origins.tolist()
        if self.natural:
            taylor[[0, -1], 2:] = 0.0
            taylor, starts[0] = taylor @ self._straight_at_ends(), 2 * self.low - self.high
        return starts, origins, taylor

    def _straight_at_ends(self) -> Floats:
        """Return the combinations of B-splines that have no curvature at the boundary."""
        curvatures = self._basis(np.array([self.low, self.high]), 2)[1:] + 0.0
        return np.asarray(np.linalg.qr(curvatures, mode="complete")[0][:, 2:])

    def _basis(self, values: Floats, derivative: int = 0, rest: Floats | float = 0.0) -> Floats:
        """Return a row for each B-spline at `values + rest`, by Cox and de Boor's recurrence."""
        order = self.degree + 1
        knots = np.array([self.low] * order + list(self.knots) + [self.high] * order)
        first = np.searchsorted(knots, self.low, "right") - 1
        last = np.searchsorted(knots, self.high, "left") - 1
        span = np.clip(np.searchsorted(knots, values, "right") - 1, first, last)
        active = np.zeros((order, len(values)))
        active[0] = 1.0
        for degree in range(1, order):
            carried = np.zeros(len(values))
            for index in range(degree):
                left, right = knots[span + index + 1 - degree], knots[span + index + 1]
                share = active[index] / (right - left)
                if degree + derivative >= order:
                    active[index], carried = carried - degree * share, degree * share
                else:
                    active[index] = carried + (right - values - rest) * share
                    carried = (values - left + rest) * share
            active[degree] = carried
        basis = np.zeros((len(knots) - order, len(values)))
        basis[span - self.degree + np.arange(order)[:, None], np.arange(len(values))] = active
        return basis
