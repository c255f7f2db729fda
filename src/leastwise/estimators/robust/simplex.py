"""From a point near a programme's optimum to the optimal vertex, by the simplex method."""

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
        self.gradient = self.block.total(self.sides < 0) - self.programme.tilt

    def steepest_edge(self) -> tuple[int, float, float] | None:
        """Return a place in the basis, whether to raise or lower the fit there, and the slope."""
        empty = np.flatnonzero(self.basis < 0)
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
        rates, size = self.block.times(direction), float(np.linalg.norm(direction))
        # A row that is parallel to the edge, but for rounding, would make the basis singular.
        nearing = np.flatnonzero(rates * self.sides > 1e-10 * size * self.block.lengths)
        distances = self.residuals[nearing] / rates[nearing]
        crossed = _crossings(distances, np.abs(rates[nearing]), -slope - self.noise * size)
        if crossed is None:
            return False
        self.step = self.step + distances[crossed[-1]] * direction
        self.residuals -= distances[crossed[-1]] * rates
        self._exchange(place, -sign, nearing[crossed])
        return True

    def _exchange(self, place: int, side: float, crossed: Indices) -> None:
        """The last row crossed enters the basis, and the one that leaves goes to `side`."""
        rows, sides = crossed[::-1], np.append(0.0, -self.sides[crossed[-2::-1]])
        if self.basis[place] >= 0:
            rows, sides = np.append(rows, self.basis[place]), np.append(sides, side)
        newly_below = np.subtract(sides < 0, self.sides[rows] < 0, dtype=np.float64)
        self.gradient += self.block.take(rows).total(newly_below)
        self.sides[rows], self.basis[place] = sides, rows[0]
        along = self.edges @ self.block.take(rows[:1]).whitened()[0]
        edge = self.edges[place] / along[place]
        self.edges -= np.outer(along, edge)
        self.edges[place] = edge


def _crossings(distances: Floats, rises: Floats, needed: float) -> Indices | None:
    """Return the nearest rows, in order, that together raise the slope by as much as needed."""
    count = _FIRST_CROSSINGS
    while True:
        everything = count >= len(distances)
        near = np.arange(len(distances)) if everything else distances.argpartition(count)[:count]
        near = near[distances[near].argsort()]
        last = int(np.searchsorted(rises[near].cumsum(), needed))
        if last < len(near):
            return near[: last + 1]
        if everything:
            return None
        count *= 16
