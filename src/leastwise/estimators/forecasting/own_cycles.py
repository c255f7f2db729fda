"""What a series did at the same point of its own last cycles, beyond the cycle that all share.

This follows a season that differs between series, or changes over the years. A step's deviation is
its value less the mean of the cycle around it.
"""

from collections.abc import Mapping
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
    length: int
    blend: Floats
    """The weights of some averages, over few or many earlier cycles, of a step's deviations."""

    @classmethod
    def of(cls, length: int, grid: Grid, sizes: Floats) -> "OwnCycle | None":
        """Find the blend that would have foretold the deviations best, if any helps."""
        seen = np.cumsum(grid.weights > 0, axis=0)
        weights = grid.weights * (seen > length) * (seen / seen.max())
        if not weights.any():
            return None
        deviations, roots = _deviations(length, grid), np.sqrt(weights) / sizes
        averages = _averages(length, deviations, grid.weights)[:, : len(deviations)]
        earlier, target = (
            (averages * roots).reshape(len(averages), -1),
            (deviations * roots).ravel(),
        )
        ridge = constants.CYCLE_RIDGE * target @ target / np.count_nonzero(weights) + 1e-300
        system = earlier @ earlier.T + ridge * np.eye(len(earlier))
        root = np.linalg.cholesky(system + 1e-12 * np.diag(system.diagonal()), upper=True)
        blend = nnls(root, np.linalg.solve(root.T, earlier @ target))[0]
        blend /= max(blend.sum() / constants.MOST_OF_CYCLE, 1.0)
        # One that takes so little from the deviations' squares is not worth its term.
        gain = blend @ (2 * earlier @ target - system @ blend)
        return cls(length, blend) if gain > ridge else None

    def df(self, cells: int) -> float:
        """About how many values a series' season is free to take."""
        return (cells - 1) * min(float(self.blend.sum()), 1.0)

    def expected(self, grid: Grid) -> Floats:
        """Return the deviation that earlier cycles foretell at each step, and one cycle on."""
        averages = _averages(self.length, _deviations(self.length, grid), grid.weights)
        return np.asarray(np.tensordot(self.blend, averages, 1))

    def from_origins(self, expected: Floats, ahead: int) -> Floats:
        """Return, for each origin, what the cycles up to it foretell for so many steps on."""
        first = (ahead - 1) % self.length + 1
        return expected[first : first + len(expected) - self.length]


def own_cycles(grid: Grid, lengths: Mapping[str, int]) -> dict[str, OwnCycle]:
    """Return those that help. Each is found on what the shorter ones leave."""
    found, (height, width) = {}, grid.values.shape
    sizes, rest = grid.step_sizes[grid.chunks[0]], grid.take(grid.chunks[0])
    for name, length in lengths.items():
        fits = 1.5 * length <= height and length * width <= constants.CYCLE_CELLS
        if fits and (cycle := OwnCycle.of(length, rest, sizes)) is not None:
            found[name], rest = cycle, rest.less(cycle.expected(rest))
    return found


def _deviations(length: int, grid: Grid) -> Floats:
    """Near the ends, where no whole cycle lies around a step, the mean goes on as a line."""
    window = np.ones(length + 1 - length % 2)
    window[[0, -1]] /= 2 - length % 2
    totals = convolve1d(grid.values * grid.weights, window, 0, mode="constant")
    weight = convolve1d(grid.weights, window, 0, mode="constant")
    level, half = totals / np.maximum(weight, 1e-300), length // 2
    span = min(length, len(level) - 1 - 2 * half)
    for own, known in ((level, weight), (level[::-1], weight[::-1])):
        slope = (own[half + span] - own[half]) / max(span, 1)
        slope *= known[[half, half + span]].min(axis=0) > 0
        own[:half] = own[half] + np.arange(-half, 0)[:, None] * slope
    return grid.less(level).values


def _averages(length: int, deviations: Floats, weights: Floats) -> Floats:
    """Return, for each width and memory, the mean of earlier cycles' deviations at each step.

    In a long cycle, neighbouring steps also tell of each other, so there is a second width.
    """
    cycles, found = -(-len(deviations) // length) + 1, []
    for width in [1, length // 24 * 2 + 1] if length > 24 else [1]:
        both = uniform_filter1d(
            np.array([deviations * weights, weights]), width, 1, mode="constant"
        )
        padding = length, (cycles - 1) * length - len(deviations)
        by_cycle = np.pad(both, ((0, 0), padding, (0, 0))).reshape(2, cycles, length, -1)
        for memory in constants.CYCLE_MEMORIES:
            total, weight = lfilter([1.0], [1.0, -memory / (memory + 1)], by_cycle, axis=1)
            means = total / (np.maximum(weight, 0) + 1e-9)
            found.append(means.reshape(cycles * length, -1)[: len(deviations) + length])
    return np.array(found)
