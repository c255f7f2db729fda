"""From a forecaster's past misses to its intervals: each series' size, a growth and a shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from leastwise.arrays import Floats, Indices
from leastwise.estimators.forecasting import constants

_QUANTILES = 1000


class MissSummary(NamedTuple):
    sizes: Floats
    """For each series: how large its next miss is likely to be."""
    counts: Floats
    """About how many misses each size rests on."""
    shape: Floats
    """Evenly spaced quantiles of a miss's absolute value over its series' size."""


@dataclass(frozen=True)
class ScaledMisses:
    """Each array is some horizons, by the steps that were forecast, by the series."""

    values: Floats
    weights: Floats

    def summed(self, step_sizes: Floats) -> MissSummary:
        """If a series' latest misses were larger than its others, the next may be too."""
        height = self.values.shape[1]
        ages = np.arange(height)[::-1, None] / max(constants.RECENT_SHARE * height, 2)
        always, lately = self._root_mean_square(1.0), self._root_mean_square(np.exp(-ages))
        counts = self.weights.sum(axis=(0, 1)) / len(self.weights)
        shape = self._shape(np.maximum(always, step_sizes / 3))
        return MissSummary(np.maximum(always, lately), counts, shape)

    def _root_mean_square(self, by_step: Floats | float) -> Floats:
        weights = self.weights * by_step
        squares = (weights * self.values**2).sum(axis=(0, 1))
        return np.asarray(np.sqrt(squares / weights.sum(axis=(0, 1)).clip(1e-300)))

    def _shape(self, sizes: Floats) -> Floats:
        """A miss's sign is taken to be chance."""
        chances, known = (np.arange(_QUANTILES) + 0.5) / _QUANTILES, self.weights > 0
        imagined = special.stdtrit(constants.IMAGINED_DF, (1 + chances) / 2)
        values = np.append(np.abs(self.values / sizes)[known], imagined)
        weights = np.append(
            self.weights[known], np.full(_QUANTILES, constants.IMAGINED_MISSES / _QUANTILES)
        )
        return np.asarray(np.quantile(values, chances, weights=weights, method="inverted_cdf"))


def continued(first: Sequence[float], horizons: Indices) -> Floats:
    """Return a size at each horizon, given the first few. It never falls, and grows as a power."""
    logs, places = np.log(np.maximum.accumulate(first) + 1e-100), np.log(horizons)
    last, middle = len(logs) - 1, len(logs) // 2
    power = (logs[last] - logs[middle]) / (places[last] - places[middle]) if last > 1 else 0.5
    further = logs[last] + np.clip(power, 0.1, 1) * (places[last + 1 :] - places[last])
    return np.asarray(np.exp(np.append(logs, further)))
