"""Exact quantiles in bounded memory: each pass narrows the windows that hold them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from leastwise.arrays import Floats

_CAPACITY = 2**17


@dataclass(frozen=True)
class QuantileSketch:
    """The sorted values in a window. Thinning hands a dropped value's count to the next kept."""

    below: int
    values: Floats
    counts: Floats
    error: float
    """By how much a running count may fall short of the truth."""

    @classmethod
    def of(cls, values: Floats, window: tuple[float, float]) -> "QuantileSketch":
        above = values > window[0]
        inside, counts = np.unique(values[above & (values <= window[1])], return_counts=True)
        return cls(
            len(values) - int(np.count_nonzero(above)), inside, counts.astype(np.float64), 0.0
        )

    def __add__(self, other: "QuantileSketch") -> "QuantileSketch":
        values, index = np.unique(np.append(self.values, other.values), return_inverse=True)
        counts = np.bincount(index, np.append(self.counts, other.counts)).astype(np.float64)
        error = self.error + other.error
        if len(values) > _CAPACITY:
            running = counts.cumsum()
            marks = np.linspace(0, running[-1], _CAPACITY // 2)
            kept = np.unique(np.searchsorted(running, marks))
            pooled = np.diff(running[kept], prepend=0.0)
            error += (pooled - counts[kept]).max()
            values, counts = values[kept], pooled
        return QuantileSketch(self.below + other.below, values, counts, error)


@dataclass(frozen=True)
class QuantileSearch:
    """Summarise every batch, add the summaries up, and `narrow`, until `done`.

    A hundred thousand distinct values take one pass, and a billion take two.
    """

    probabilities: tuple[float, ...]
    windows: tuple[tuple[float, float], ...] = ((-math.inf, math.inf),)
    waiting: Mapping[int, int] = field(default_factory=dict)
    """For each rank not yet found, the window that holds it."""
    found: Mapping[int, float] = field(default_factory=dict)
    count: int = 0

    @property
    def done(self) -> bool:
        return not self.windows

    def summarise(self, values: Floats) -> tuple[QuantileSketch, ...]:
        return tuple(QuantileSketch.of(values, window) for window in self.windows)

    def narrow(self, sketches: tuple[QuantileSketch, ...]) -> "QuantileSearch":
        count, waiting, found = self.count, self.waiting, dict(self.found)
        if not count:
            count = int(sketches[0].counts.sum())
            found = {0: float(sketches[0].values[0]), count - 1: float(sketches[0].values[-1])}
            places = [(count - 1) * probability for probability in self.probabilities]
            ranks = {side(place) for place in places for side in (math.floor, math.ceil)}
            waiting = dict.fromkeys(sorted(ranks - set(found)), 0)
        windows: dict[tuple[float, float], int] = {}
        still_waiting = {}
        for rank, index in waiting.items():
            sketch = sketches[index]
            running = sketch.below + sketch.counts.cumsum()
            high = float(sketch.values[np.searchsorted(running, rank, "right")])
            if not sketch.error:
                found[rank] = high
                continue
            surely_below = int(np.searchsorted(running, rank - sketch.error, "right"))
            low = float(sketch.values[surely_below - 1]) if surely_below else self.windows[index][0]
            still_waiting[rank] = windows.setdefault((low, high), len(windows))
        return QuantileSearch(self.probabilities, tuple(windows), still_waiting, found, count)

    def quantiles(self) -> list[float]:
        """Interpolate between ranks, as R and NumPy do by default."""
        places = [(self.count - 1) * probability for probability in self.probabilities]
        ends = [(self.found[math.floor(place)], self.found[math.ceil(place)]) for place in places]
        return [a + place % 1 * (b - a) for place, (a, b) in zip(places, ends, strict=True)]
