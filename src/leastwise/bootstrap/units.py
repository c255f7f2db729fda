"""How often each draw takes each row, cluster or time.

A draw first divides its total among pages of units, and then each page's share among its own. Each
step has a seed of its own. So a page is drawn without the others, wherever its rows are read, and
a draw depends only on the seed and the number of units.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from leastwise.arrays import Indices
from leastwise.frame.level_index import LevelIndex
from leastwise.frame.rows import Rows

PAGE = 2048
ROUND = 32
"""So many draws are made at once."""


@dataclass(frozen=True)
class Units:
    """What is drawn with replacement, as many times as there are of them."""

    count: int
    seed: tuple[int, int]
    labels: LevelIndex | None = None
    """With none, they are the table's rows."""
    block: int = 1
    """Each is drawn together with those that follow it, and the first follows the last."""
    copies: Indices | None = None
    """For rows: for how many each one stands."""
    _shares: dict[int, Indices] = field(default_factory=dict, compare=False)

    def of(self, rows: Rows) -> Indices:
        return rows.positions if self.labels is None else self.labels.codes(rows)

    def times_drawn(self, turn: int, units: Indices) -> Indices:
        """Return a row for each draw of a round, with a column for each of some units."""
        if self.block == 1:
            return self._times_chosen(turn, units)
        first = units.min()
        span = np.arange(first - self.block, units.max() + 1) % self.count
        starts = self._times_chosen(turn, span).cumsum(axis=1)
        return np.asarray(starts[:, units - first + self.block] - starts[:, units - first])

    def _times_chosen(self, turn: int, units: Indices) -> Indices:
        pages, places = np.divmod(units, PAGE)
        needed, among = np.unique(pages, return_inverse=True)
        drawn = [self._page(turn, int(page)) for page in needed]
        if len(drawn) == 1 and np.array_equal(places, np.arange(drawn[0].shape[1])):
            return drawn[0]
        return np.hstack(drawn).take(among * PAGE + places, axis=1)

    def _page(self, turn: int, page: int) -> Indices:
        rng, totals = np.random.default_rng([*self.seed, turn, page + 1]), self._totals(turn)
        if self.copies is not None:
            own = self.copies[page * PAGE : (page + 1) * PAGE]
            return rng.multinomial(totals[page], own / own.sum())
        size = min(PAGE, self.count - page * PAGE)
        chosen = np.repeat(np.arange(ROUND) * size, totals[page])
        chosen += rng.integers(0, size, len(chosen), np.uint32)
        return np.bincount(chosen, minlength=ROUND * size).reshape(ROUND, size)

    def _totals(self, turn: int) -> Indices:
        """Return how many choices fall to each page, with a column for each draw."""
        if turn not in self._shares:
            starts = np.arange(0, self.count, PAGE)
            sizes = np.diff(starts, append=self.count)
            sizes = sizes if self.copies is None else np.add.reduceat(self.copies, starts)
            rng, choices = np.random.default_rng([*self.seed, turn, 0]), sizes.sum()
            shares = rng.multinomial(-(-choices // self.block), sizes / choices, ROUND)
            self._shares[turn] = shares.T
        return self._shares[turn]


@dataclass(frozen=True)
class Drawing:
    """Crossed clusters are each drawn on their own, and a row is taken the product of the times."""

    ways: Sequence[Units]
    counts: Indices | None = None
    """A further factor for each row, if counted rows are too many to write out."""

    def times_drawn(self, turn: int, units: Sequence[Indices]) -> Indices:
        """Return how often each draw of a round takes each row, given its unit in each way."""
        each = (way.times_drawn(turn, own) for way, own in zip(self.ways, units, strict=True))
        return reduce(np.multiply, each)
