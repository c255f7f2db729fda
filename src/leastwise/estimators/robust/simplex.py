"""From a point near a programme's optimum to the optimal vertex, by the simplex method."""

import math

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.estimators.robust.interior import Programme

_PIVOTS_PER_COLUMN = 100
_FIRST_CROSSINGS = 32
_ROUNDING = 1e-13


def optimal_vertex(programme: Programme, step: Floats) -> tuple[Floats, Indices] | None:
    """Return the optimal step and the rows that it fits exactly, or None if none was reached.

    As in Barrodale and Roberts' method, a pivot passes any number of rows on its way to the
    lowest point of an edge. It stops only when no edge leads down, which proves optimality.
    """
    simplex = _Simplex(programme, step)
    for pivots in range(_PIVOTS_PER_COLUMN * (len(step) + 10)):
        if len(step) and pivots >= len(step) and pivots % len(step) == 0:
            simplex.refresh()
        edge = simplex.steepest_edge()
        if edge is None:
            return simplex.step, simplex.basis
        if not simplex.pivot(*edge):
            break
    return None


class _Simplex:
    """Each place in the basis starts empty, holding one coordinate still until a row takes it."""

    def __init__(self, programme: Programme, step: Floats) -> None:
        self.programme, self.block, self.step = programme, programme.block, step
        self.basis = np.full(len(step), -1)
        self.edges: Floats = np.eye(len(step))
        """Row j raises the fit at basic row j by 1, and leaves it at the others."""
        self.residuals = programme.residuals - self.block.times(step)
        self.sides = np.where(self.residuals < 0, -1.0, 1.0)
        """0 for basic rows. Kept apart from the residuals, whose signs rounding can blur."""
        self.gradient = self.block.total(self.sides < 0) - programme.tilt
        self.noise = _ROUNDING * self.block.lengths.sum()

    def refresh(self) -> None:
        """Shed the rounding that updates have gathered."""
        self.edges[:] = np.linalg.inv(self.block.take(self.basis).whitened()).T

    def steepest_edge(self) -> tuple[int, float, float] | None:
        """Return a place in the basis, whether to raise or lower the fit there, and the slope."""
        (empty,) = (self.basis < 0).nonzero()
        if len(empty):
            slope = float(self.edges[empty[0]] @ self.gradient)
            return int(empty[0]), -1.0 if slope > 0 else 1.0, -abs(slope)
        lowering = -(self.edges @ self.gradient)
        slopes = np.minimum(lowering, 1 - lowering)
        steepness = slopes / np.sqrt(np.einsum("ij,ij->i", self.edges, self.edges))
        if steepness.min(initial=0.0) >= -self.noise:
            return None
        place = int(steepness.argmin())
        return place, -1.0 if lowering[place] < 0 else 1.0, float(slopes[place])

    def pivot(self, place: int, sign: float, slope: float) -> bool:
        """Follow an edge to its lowest point. Return False if it has none."""
        direction = sign * self.edges[place]
        rates, size = self.block.times(direction), math.sqrt(direction @ direction)
        # A row that is parallel to the edge, but for rounding, would make the basis singular.
        (nearing,) = (rates * self.sides > 1e-10 * size * self.block.lengths).nonzero()
        distances = self.residuals[nearing] / (speeds := rates[nearing])
        crossed = _crossings(distances, np.abs(speeds), -slope - self.noise * size)
        if crossed is None:
            return False
        self.step = self.step + distances[crossed[-1]] * direction
        self.residuals -= distances[crossed[-1]] * rates
        self._exchange(place, -sign, nearing[crossed])
        return True

    def _exchange(self, place: int, side: float, crossed: Indices) -> None:
        """The last row crossed enters the basis, and the one that leaves goes to `side`."""
        entering = int(crossed[-1])
        self.sides[crossed] *= -1
        if self.basis[place] >= 0:
            self.sides[self.basis[place]] = side
        self.sides[entering], self.basis[place] = 0.0, entering
        self.gradient = self.block.total(self.sides < 0) - self.programme.tilt

        along = self.edges @ self.block.take(slice(entering, entering + 1)).whitened()[0]
        edge = self.edges[place] / along[place]
        self.edges -= along[:, None] * edge
        self.edges[place] = edge


def _crossings(distances: Floats, rises: Floats, needed: float) -> Indices | None:
    """Return the nearest rows, in order, that together raise the slope by as much as needed."""
    count = _FIRST_CROSSINGS
    while True:
        everything = count >= len(distances)
        near = np.arange(len(distances)) if everything else distances.argpartition(count)[:count]
        near = near[distances[near].argsort()]
        last = int(rises[near].cumsum().searchsorted(needed))
        if last < len(near):
            return near[: last + 1]
        if everything:
            return None
        count *= 16
