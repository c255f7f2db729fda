"""Series side by side, each ending at its own last step."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.estimators.forecasting import constants

_LEAST_SPREAD = 0.02  # the variance of the sizes' logarithms


@dataclass(frozen=True)
class Grid:
    """A row for each step, up to the last of each series, and a column for each series."""

    values: Floats
    weights: Floats
    """About 1, or 0 for a gap."""

    @classmethod
    def of(cls, series: Indices, steps: Floats, values: Floats, weights: Floats) -> "Grid":
        """Average the rows at each step. Where a grid would be mostly gaps, the oldest are cut."""
        width = int(series.max()) + 1
        height = int(min(1 - steps.min(), max(8 * len(series), 2**12) // width + 2))
        kept = steps > -height
        cells = (steps[kept].astype(np.intp) + height - 1) * width + series[kept]
        weight, total = (
            np.bincount(cells, one[kept], height * width).reshape(height, width)
            for one in (weights, weights * values)
        )
        usual = weight.sum(axis=0) / np.count_nonzero(weight, axis=0)
        return cls(total / np.maximum(weight, 1e-300), weight / usual)

    @cached_property
    def chunks(self) -> list[Indices]:
        """The series, dealt into so many that each chunk's arrays stay small."""
        width = self.values.shape[1]
        count = min(-(-self.values.size // constants.CELLS_AT_ONCE), width)
        return [np.arange(first, width, count) for first in range(count)]

    def take(self, series: Indices) -> "Grid":
        return Grid(self.values[:, series], self.weights[:, series])

    def less(self, values: Floats) -> "Grid":
        return Grid((self.values - values[: len(self.values)]) * (self.weights > 0), self.weights)

    @cached_property
    def step_sizes(self) -> Floats:
        """The usual size of each series' changes from step to step."""
        both = np.minimum(self.weights[1:], self.weights[:-1]) > 0
        changes = np.diff(self.values, axis=0) * both
        counts = both.sum(axis=0)
        changes = np.abs(changes - changes.sum(axis=0) / counts.clip(1)) * both
        return pooled(changes.sum(axis=0) / counts.clip(1), counts)


def pooled(sizes: Floats, counts: Floats | Indices) -> Floats:
    """Draw the sizes that rest on few values towards the usual one. None is left at 0."""
    known = (sizes > 0) & (counts > 0)
    if not known.any():
        return np.full(len(sizes), 1e-100)
    usual = np.median(sizes[known])
    logs = np.log(np.maximum(sizes / usual, constants.LEAST_SIZE))
    noise = 1 / np.maximum(counts, 1e-9)  # about the variance of a size's logarithm
    spread = max(logs[known].var() - np.median(noise[known]), _LEAST_SPREAD)
    return np.asarray(usual * np.exp(logs * spread / (spread + noise)))
