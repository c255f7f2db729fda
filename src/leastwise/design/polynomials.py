"""Means, deviations and orthogonal polynomials of a variable, learnt in one mergeable pass."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.moments.double_double import DoubleDouble


@dataclass(frozen=True)
class Polynomials:
    """The three-term recurrence of the polynomials that are orthogonal over `count` values.

    It fixes a Gauss quadrature: a few weighted points with the same moments as all the values.
    Two batches merge by pooling their points, so no high power is ever summed.
    """

    degree: int
    count: int
    origin: float
    centres: tuple[float, ...]
    """Measured from `origin`. The first is the mean."""
    steps: tuple[float, ...]
    """Fewer than `degree` if the values have too few distinct points."""

    @classmethod
    def of(cls, values: DoubleDouble, degree: int) -> "Polynomials":
        origin = float(np.median(values.high[:: len(values) // 64 + 1]))
        nodes, shares = values.high - origin + values.low, np.full(len(values), 1 / len(values))
        return cls(degree, len(values), origin, *_lanczos(nodes, shares, degree))

    def __add__(self, other: "Polynomials") -> "Polynomials":
        (nodes, counts), (more_nodes, more_counts) = self.quadrature(), other.quadrature()
        count = self.count + other.count
        nodes = np.append(nodes, more_nodes + (other.origin - self.origin))
        recurrence = _lanczos(nodes, np.append(counts, more_counts) / count, self.degree)
        return Polynomials(self.degree, count, self.origin, *recurrence)

    @property
    def deviation(self) -> float:
        return self.steps[0] * math.sqrt(self.count / (self.count - 1))

    def columns(self, exact: DoubleDouble) -> list[Floats]:
        """Return degrees 1 and up, each of unit norm over the values learnt from, as in R."""
        return self._recurrence(exact.high - self.origin + exact.low, np.ones(len(exact)))

    def about_mean(self) -> list[Floats]:
        """Return each of the `columns` as coefficients of powers of the distance from the mean."""
        distance = np.polynomial.Polynomial([self.centres[0], 1.0])
        return [one.coef for one in self._recurrence(distance, np.polynomial.Polynomial([1.0]))]

    def _recurrence(self, values: Any, ones: Any) -> list[Any]:
        """The values are measured from the origin."""
        columns = [0 * ones, self.count**-0.5 * ones]
        for centre, step, last_step in zip(
            self.centres, self.steps, (0, *self.steps), strict=False
        ):
            columns.append(((values - centre) * columns[-1] - last_step * columns[-2]) / step)
        return columns[2:]

    def quadrature(self) -> tuple[Floats, Floats]:
        nodes, vectors = np.linalg.eigh(np.diag(self.centres) + np.diag(self.steps, -1))
        return nodes, self.count * vectors[0] ** 2


def _lanczos(
    nodes: Floats, shares: Floats, degree: int
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    vectors = np.sqrt(shares)[None, :]
    noise = 1e-13 * np.abs(nodes).max()
    centres: list[float] = []
    steps: list[float] = []
    while True:
        following = nodes * vectors[-1]
        centres.append(float((following * vectors[-1]).sum()))
        for _ in range(2):  # twice is enough to stay orthogonal
            following -= (vectors @ following) @ vectors
        step = math.sqrt((following**2).sum())
        if len(steps) == degree or step <= noise:
            return tuple(centres), tuple(steps)
        steps.append(step)
        vectors = np.vstack([vectors, following / step])
