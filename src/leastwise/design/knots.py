"""A curve's knots, and the piecewise-linear basis on them."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Indices, Mask, scrambled
from leastwise.caching import cached_property
from leastwise.frame.sample import least

_SAMPLED, _BUCKETS = 2**13, 2**12
# A period of whole hours, days or weeks gets a knot at each of them.
_LONGEST_WHOLE_PERIOD = 60


@dataclass(frozen=True)
class Knots:
    """A curve is its values at these places, joined by straight lines and flat past the ends."""

    values: tuple[float, ...]
    period: float | None = None
    """If there is one, an even number of knots divides it equally, from 0."""
    gap: bool = False
    """Whether a last cell, after the knots, stands for a missing value."""

    def __len__(self) -> int:
        return len(self.values) + self.gap

    @classmethod
    def around(cls, period: float, count: int, gap: bool = False) -> "Knots":
        step = int(period) if period.is_integer() and period <= _LONGEST_WHOLE_PERIOD else 1
        step *= 1 + step % 2
        count = max(4, step * max(1, round(count / step)))
        return cls(tuple((np.arange(count) * period / count).tolist()), period, gap)

    @cached_property
    def _places(self) -> Floats:
        return np.array(self.values)

    def entries(self, x: Floats) -> list[tuple[Indices, Floats]]:
        """Return each row's share in one even cell and in one odd cell, numbered within its half.

        A value lies between an even knot and an odd one. NaN has no share, but in a cell for gaps.
        """
        count, gaps = len(self.values), np.isnan(x)
        if gappy := gaps.any():
            x = np.where(gaps, 0.0, x)
        if self.period is None:
            left, onward = self._located(x)
        else:
            place = x % self.period * (count / self.period)
            left = np.minimum(place.astype(np.intp), count - 1)
            onward = place - left
        odd = left >> 1
        even = left - odd
        on_odd = np.abs((left & 1) - onward)
        if self.period is not None:
            even[even == count // 2] = 0
        halves = [(even, 1.0 - on_odd), (odd, on_odd)]
        if gappy:
            for half, (codes, shares) in enumerate(halves):
                holds = self.gap and half == count % 2
                codes[gaps], shares[gaps] = count // 2 * holds, holds
        return halves

    def _located(self, x: Floats) -> tuple[Indices, Floats]:
        """Return the knot before each value, and its share of the way to the next.

        Most of some equal buckets hold no knot, and a table of those is quicker than a search.
        """
        knots = self._places
        if len(knots) < 2:
            return np.zeros(len(x), np.intp), np.zeros(len(x))
        x, inner = x.clip(knots[0], knots[-1]), knots[1:-1]
        if len(x) < _BUCKETS:
            left = np.searchsorted(inner, x, "right")
        else:
            density = _BUCKETS / (knots[-1] - knots[0])
            held = ((inner - knots[0]) * density).astype(np.intp)
            table = np.searchsorted(held, np.arange(_BUCKETS + 1))
            table[held] = -1
            left = table.take(((x - knots[0]) * density).astype(np.intp))
            unsure = np.flatnonzero(left < 0)
            left[unsure] = np.searchsorted(inner, x[unsure], "right")
        x -= knots.take(left)
        x /= np.diff(knots).take(left)
        return left, x


@dataclass(frozen=True)
class ValueSample:
    """Some of a variable's distinct values with their counts: all of them, unless they are many.

    Those with the lowest hashes are kept, so neither batches nor the rows' order change the sample.
    """

    values: Floats
    counts: Floats
    low: float
    high: float
    rows: int
    gaps: int

    @classmethod
    def of(cls, x: Floats) -> "ValueSample":
        present = x[~np.isnan(x)] if np.isnan(x).any() else x
        low, high = float(present.min(initial=np.inf)), float(present.max(initial=-np.inf))
        values, counts = np.unique(present, return_counts=True)
        values += 0.0  # -0.0 has other bits
        kept = _sampled(values)
        counted = counts[kept].astype(np.float64)
        return cls(values[kept], counted, low, high, len(present), len(x) - len(present))

    def __add__(self, other: "ValueSample") -> "ValueSample":
        values, index = np.unique(np.append(self.values, other.values), return_inverse=True)
        counts = np.bincount(index, np.append(self.counts, other.counts)).astype(np.float64)
        kept = _sampled(values)
        low, high = min(self.low, other.low), max(self.high, other.high)
        rows, gaps = self.rows + other.rows, self.gaps + other.gaps
        return ValueSample(values[kept], counts[kept], low, high, rows, gaps)

    def knots(self, count: int, gap: bool = False) -> Knots:
        """Place knots at observed values: mostly where the rows are, but in sparse parts too."""
        values = self.values if len(self.values) else np.zeros(1)
        if len(values) > count:
            # A value that many rows share would swallow its neighbours' knots.
            mass = np.minimum(self.counts, self.counts.sum() / count)
            ranks = mass.cumsum() - mass / 2
            ranks = (ranks - ranks[0]) / (ranks[-1] - ranks[0])
            spread = (values - values[0]) / (values[-1] - values[0])
            places = 0.7 * ranks + 0.3 * spread
            nearest = np.interp(np.linspace(0, 1, count), places, np.arange(len(values))).round()
            values = values[np.unique(nearest.astype(np.intp))]
            values[[0, -1]] = self.low, self.high
        return Knots(tuple(values.tolist()), gap=gap)


def usual_knots(rows: int, paired: bool) -> int:
    """Return enough knots that the penalty, and not their number, limits a curve."""
    count = np.clip(1.3 * rows**0.25, 5, 12) if paired else np.clip(knots_for_rows(rows), 20, 48)
    return int(count)


def knots_for_rows(rows: int) -> float:
    return 1.6 * math.pow(rows, 0.4)


def _sampled(values: Floats) -> Mask | slice:
    return (
        slice(None) if len(values) <= _SAMPLED else least(scrambled(values.view(np.intp)), _SAMPLED)
    )
