"""The columns of `s(a, b, c, ...)`: radial basis functions, centred at some training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.smooths import Margin, Smooth
from leastwise.moments.columns import Group
from leastwise.moments.packed import Packed

KNOTS = 20
"""Between so many, a number's coordinate is a straight line."""
_IN_CACHE = 2**16  # entries


@dataclass(frozen=True, eq=False)
class Surface:
    """Each variable gives some coordinates, and the metric takes those to a row's position."""

    margins: tuple[Margin, ...]
    heights: tuple[Floats, ...]
    """For each variable, its coordinates by its knots or levels. A gap or a new level is at 0."""
    metric: Floats
    """A row for each coordinate, and a column for each axis of the positions."""
    centres: Floats
    """The position of each basis function."""
    weights: Floats | None = None
    """If it has them, the term is one column: the basis functions' weighted sum."""

    @classmethod
    def unplaced(cls, margins: tuple[Margin, ...]) -> "Surface":
        """Return one that is 0 everywhere, as its shape must wait for the response."""
        heights = tuple(np.zeros((1, len(margin))) for margin in margins)
        return cls(margins, heights, np.zeros((len(margins), 1)), np.zeros((1, 1)), np.zeros(1))

    @property
    def width(self) -> int:
        return len(self.centres) if self.weights is None else 1

    def times(self, multiplier: float) -> "Surface":
        assert self.weights is not None
        return replace(self, weights=self.weights * multiplier)

    def columns(self, groups: Sequence[Sequence[Group]]) -> Floats:
        """Return a row for each column, from each margin's groups."""
        each = map(coordinates_of, self.margins, self.heights, groups)
        positions = np.vstack(list(each)).T @ self.metric
        columns, run = np.empty((self.width, len(positions))), _IN_CACHE // len(self.centres) + 1
        for start in range(0, len(positions), run):
            basis = matern(positions[start : start + run], self.centres)[0]
            columns[:, start : start + run] = (
                basis.T if self.weights is None else basis @ self.weights
            )
        return columns


def coordinates_of(margin: Margin, heights: Floats, groups: Sequence[Group]) -> Floats:
    columns, on_raw = Packed.of_groups(groups), Smooth((margin,)).raw_order.argsort()
    return np.array([columns.times(one[on_raw]) for one in heights])


def matern(positions: Floats, centres: Floats) -> tuple[Floats, Floats]:
    """Return (1 + d) exp(-d) for each distance d, and exp(-d), from which come its slopes."""
    # One product gives |p|² - 2 p·c + |c|².
    left, right = (
        np.column_stack([one, np.square(one).sum(axis=1), np.ones(len(one), one.dtype)])
        for one in (positions, centres)
    )
    right[:, :-2] *= -2
    right[:, -2:] = right[:, :-3:-1].copy()
    basis = left @ right.T
    np.sqrt(np.abs(basis, out=basis), out=basis)
    decay = np.negative(basis)
    np.exp(decay, out=decay)
    basis *= decay
    basis += decay
    return basis, decay
