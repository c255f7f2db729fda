"""The shortest step after which a sum of smooths never falls along some variables.

Between two neighbouring knots of x, the sum's rise is that of x's curve, plus for each pair the
rise at the other variable's value. The least of those is found pair by pair. There are too many
combinations to state, so only those that fall are added as constraints, until none does.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.knots import Knots
from leastwise.design.smooths import Smooth
from leastwise.errors import LeastwiseError
from leastwise.solvers.constraints import shortest_step

_ROUNDING = 1e-13
_MOST_ROUNDS = 500


@dataclass(frozen=True)
class Slopes:
    """One term's slopes along a variable, signed so that they should not be negative."""

    knots: Floats
    values: Floats
    """By stretch between knots; by cell of any other margin; now, and for each unit of a step."""

    @classmethod
    def of(cls, smooth: Smooth, side: int, sign: int, cells: Floats) -> "Slopes":
        """`cells` has a row for each: its value, and then how a step's coordinates move that."""
        margin = smooth.margins[side]
        assert isinstance(margin, Knots)
        knots, grid = np.array(margin.values), cells.reshape(*map(len, smooth.margins), -1)
        grid = np.moveaxis(grid, side, 0)[: len(knots)].reshape(len(knots), -1, cells.shape[1])
        return cls(knots, sign * np.diff(grid, axis=0) / np.diff(knots)[:, None, None])

    def least(self, places: Floats, step: Floats) -> Floats:
        """Return a row for the least slope at each of some places. Past the knots it is flat."""
        worst = (self.values @ np.append(1.0, step)).argmin(axis=1)
        rows = np.pad(self.values[np.arange(len(worst)), worst], ((1, 1), (0, 0)))
        return np.asarray(rows[np.searchsorted(self.knots, places, "right")])


def monotone_step(variables: Sequence[Sequence[Slopes]], size: int) -> Floats:
    """Each variable has the slopes of every term that holds it. A step has `size` coordinates."""
    step, kept = np.zeros(size), np.empty((0, size + 1))
    start = np.abs(_least_rises(variables, step))
    for _ in range(_MOST_ROUNDS):
        rises = _least_rises(variables, step)
        noise = _ROUNDING * (start[:, 0].sum() + np.abs(rises[:, 1:]) @ np.abs(step))
        if not (falls := rises @ np.append(1.0, step) < -noise).any():
            return step
        kept = np.vstack([kept, rises[falls]])
        found = shortest_step(kept[:, 1:], kept[:, 0])
        if np.array_equal(found.step, step):  # what still falls is rounding
            return step
        step, kept = found.step, kept[found.binding]
    raise LeastwiseError("the curves could not be made monotone. Use fewer pairs with them.")


def _least_rises(variables: Sequence[Sequence[Slopes]], step: Floats) -> Floats:
    rises = [np.empty((0, len(step) + 1))]
    for terms in filter(None, variables):
        knots = np.unique(np.concatenate([term.knots for term in terms]))
        rises.append(np.diff(knots)[:, None] * sum(term.least(knots[:-1], step) for term in terms))
    return np.vstack(rises)
