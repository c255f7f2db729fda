"""What a series did at the same point of its own last cycles, beyond the cycle that all share.

This follows a season that differs between series, or changes over the years.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import convolve1d, uniform_filter1d
from scipy.optimize import nnls
from scipy.signal import lfilter

from leastwise.arrays import Floats
from leastwise.estimators.forecasting import constants
from leastwise.estimators.forecasting.grid import Grid


@dataclass(frozen=True)
class OwnCycle:
    """A blend of averages, over few or many earlier cycles, of a series' swings about its level."""

    length: int
    shares: Floats

    @classmethod
    def of(cls, length: int, values: Floats, weights: Floats, sizes: Floats) -> "OwnCycle":
        """Find the shares that would have foretold the swings best."""
        swings = _swings(length, values, weights)
        seen = np.cumsum(weights > 0, axis=0)
        say = weights * (seen > length) * (seen / seen.max())
        if not say.any():
            return cls(length, np.zeros(len(constants.CYCLE_MEMORIES) * len(_widths(length))))
        roots = np.sqrt(say) / sizes
        earlier = (_averages(length, swings, weights)[:, : len(values)] * roots).reshape(
            -1, say.size
        )
        target = (swings * roots).ravel()
        # Each swing's worth of doubt draws the shares towards 0.
        doubt = constants.CYCLE_DOUBT * target @ target / np.count_nonzero(say)
        system = earlier @ earlier.T + (doubt + 1e-300) * np.eye(len(earlier))
        root = np.linalg.cholesky(system + 1e-12 * np.diag(system.diagonal()), upper=True)
        shares = nnls(root, np.linalg.solve(root.T, earlier @ target))[0]
        return cls(length, shares / max(shares.sum() / constants.MOST_OF_CYCLE, 1.0))

    def expected(self, values: Floats, weights: Floats) -> Floats:
        """Return the swing that earlier cycles foretell at each step, and for one cycle more."""
        if not self.shares.any():
            return np.zeros((len(values) + self.length, values.shape[1]))
        averages = _averages(self.length, _swings(self.length, values, weights), weights)
        return np.asarray(np.tensordot(self.shares, averages, 1))

    def from_origins(self, expected: Floats, ahead: int) -> Floats:
        """Return, for each origin, the swing so many steps on that was foretold by then."""
        first = (ahead - 1) % self.length + 1
        return expected[first : first + len(expected) - self.length]


def own_cycles(grid: Grid, lengths: Sequence[int]) -> list[OwnCycle]:
    """Return those that help. Each is found on what the shorter ones leave."""
    found, sizes, grid = [], grid.step_sizes()[grid.shares[0]], grid.take(grid.shares[0])
    for length in (one for one in lengths if 1.5 * one <= len(grid.values)):
        found.append(cycle := OwnCycle.of(length, grid.values, grid.weights, sizes))
        grid = grid.less(cycle.expected(grid.values, grid.weights))
    return [cycle for cycle in found if cycle.shares.any()]


def _swings(length: int, values: Floats, weights: Floats) -> Floats:
    """Return the values less their mean over one cycle about them.

    Near the ends, where no whole cycle lies about a step, that mean goes on as a straight line.
    """
    window = np.ones(length + 1 - length % 2)
    window[[0, -1]] /= 2 - length % 2
    totals, weight = (
        convolve1d(one, window, 0, mode="constant") for one in (values * weights, weights)
    )
    level, half = totals / np.maximum(weight, 1e-300), length // 2
    span = min(length, len(level) - 1 - 2 * half)
    for own, known in ((level, weight), (level[::-1], weight[::-1])):
        slope = (own[half + span] - own[half]) / max(span, 1)
        slope *= known[[half, half + span]].min(axis=0) > 0
        own[:half] = own[half] + np.arange(-half, 0)[:, None] * slope
    return np.asarray((values - level) * (weights > 0))


def _widths(length: int) -> list[int]:
    """In a long cycle, neighbouring steps also tell of each other."""
    return [1, length // 24 * 2 + 1] if length > 24 else [1]


def _averages(length: int, swings: Floats, weights: Floats) -> Floats:
    """Return, for each memory and width, the mean of earlier cycles' swings at each step."""
    cycles = -(-len(swings) // length) + 1
    found = []
    for width in _widths(length):
        both = uniform_filter1d(np.array([swings * weights, weights]), width, 1, mode="constant")
        padded = np.pad(both, ((0, 0), (length, (cycles - 1) * length - len(swings)), (0, 0)))
        for memory in constants.CYCLE_MEMORIES:
            by_cycle = padded.reshape(2, cycles, length, -1)
            total, weight = lfilter([1.0], [1.0, -memory / (memory + 1)], by_cycle, axis=1)
            means = total / (np.maximum(weight, 0) + constants.CYCLE_PRIOR * (memory > 0) + 1e-9)
            found.append(means.reshape(cycles * length, -1)[: len(swings) + length])
    return np.array(found)
