"""Simple rules that carry a series on, and the blend of them that did best in the past.

A rule is a recent level plus a slope that dies away. Each uses only what came before its origin,
so its past misses are honest. A blend's weights are positive and sum to 1, so it is never wilder
than its wildest rule. All series share the weights, which differ by the steps ahead.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.signal import lfilter

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.estimators.forecasting import constants

_LEAST_SPREAD = 0.1  # of the steps, squared, so that one or two rows make no steep slope


@dataclass(frozen=True)
class Rules:
    """Each array ends in two axes: the steps, up to the last of each series, and the series."""

    values: Floats
    """0 where the weight is."""
    weights: Floats
    units: Floats | None
    """For each series, the size in which it shares a slope with the others.

    It is NaN for one that ended long ago, whose steps are not theirs. With None, none is shared.
    """

    @cached_property
    def level_memories(self) -> Floats:
        """The mean age, in steps, of what each level averages."""
        count = int(np.log(len(self.values)) / np.log(constants.MEMORY_RATIO)) + 2
        return np.append(0.0, constants.MEMORY_RATIO ** np.arange(-1.0, count - 1))

    @cached_property
    def slope_memories(self) -> Floats:
        own = len(self.values) * np.array(constants.SLOPE_MEMORIES)
        return np.asarray(np.maximum(own, constants.LEAST_SLOPE_MEMORIES))

    @cached_property
    def levels(self) -> tuple[Floats, Floats]:
        """Exponentially weighted means, and the ages of those."""
        each = [self._means(memory, self.values, self._steps) for memory in self.level_memories]
        means, steps = np.stack(each, axis=1)
        return means, self._steps - steps

    @cached_property
    def slopes(self) -> tuple[Floats, Floats]:
        """No slope; each series' own; any that they share; and the longest again, hardly damped.

        Also return the steps over which each dies away.
        """
        own, steps = [], self._steps
        for memory in self.slope_memories:
            x, y, xx, xy = self._means(memory, steps, self.values, steps**2, steps * self.values)
            own.append((xy - x * y) / (xx - x * x + _LEAST_SPREAD))
        memories = list(self.slope_memories)
        if self.units is not None:
            seen, units = (self._seen > 2) & np.isfinite(self.units), np.nan_to_num(self.units)
            for place in (len(own) - 2, len(own) - 1):
                total = np.sum(own[place] * seen, axis=1, keepdims=True)
                shared = units * total / (seen @ units)[:, None].clip(1e-300)
                own.append(np.where(units > 0, shared, own[place]))
                memories.append(self.slope_memories[place])
        own.append(own[len(self.slope_memories) - 1])
        memories.append(constants.STEADY_MEMORY * len(self.values))
        return np.array([0 * self.values, *own]), constants.DAMPING * np.array([1.0, *memories])

    def forecasts(self, blend: Floats, ahead: Floats | float, origins: slice | int) -> Floats:
        """`blend` has a row for each level and a column for each slope."""
        (means, ages), (slopes, dampings) = self.levels, self.slopes
        total = np.tensordot(blend.sum(axis=1), means[:, origins], 1)
        for weights, slope, damping in zip(blend.T, slopes[:, origins], dampings, strict=True):
            age = np.tensordot(weights, ages[:, origins], 1)
            reach = age + weights.sum() * _damped(ahead, damping)
            total = total + slope * reach
        return np.asarray(total)

    def misses(self, blend: Floats, ahead: int) -> tuple[Floats, Floats]:
        """Return the misses from each origin, and how much each should count."""
        origins = slice(0, len(self.values) - ahead)
        return self.values[ahead:] - self.forecasts(blend, ahead, origins), self._miss_weights(
            ahead
        )

    def blends(self, horizons: Indices, sizes: Floats) -> Iterator[Floats]:
        """Yield the weights for each horizon. Misses are measured in each series' own size.

        Far ahead, few of the past's misses are independent. So each blend is drawn towards the one
        before, and the first towards the rules that do best alone.
        """
        blend = np.ones((len(self.level_memories), len(self.slopes[0])))
        blend /= blend.sum()
        for ahead in horizons.tolist():
            if ahead < len(self.values) - 1 and (miss_weights := self._miss_weights(ahead)).any():
                products, count = (
                    self._products(blend, ahead, miss_weights, sizes),
                    independent(miss_weights, ahead),
                )
                if ahead == 1:
                    blend = _by_merit(products.diagonal(), count).reshape(blend.shape)
                blend = _blend(products, blend, count)
            yield blend

    def _products(self, before: Floats, ahead: int, miss_weights: Floats, sizes: Floats) -> Floats:
        """Return the mean products of the rules' misses. A wild miss counts for less."""
        (means, ages), (slopes, dampings) = self.levels, self.slopes
        usual = np.abs(self.misses(before, ahead)[0] / sizes)
        limit = constants.WILD_MISS * np.quantile(usual[miss_weights > 0], 0.75) + 1e-300
        # A series with larger misses matters more to the error, but may not decide alone.
        miss_weights = miss_weights * (sizes / sizes.max()) * (limit / np.maximum(usual, limit))
        cells = np.flatnonzero(miss_weights)
        cells = cells[:: len(cells) // constants.MOST_MISSES + 1]

        def at_cells(array: Floats) -> Floats:
            return array[..., : len(miss_weights), :].reshape(len(array), -1)[:, cells]

        reach = at_cells(ages)[:, None] + _damped(ahead, dampings)[:, None]
        forecasts = at_cells(means)[:, None] + at_cells(slopes) * reach
        misses = (self.values[ahead:].ravel()[cells] - forecasts).reshape(-1, len(cells))
        misses *= (np.sqrt(miss_weights) / sizes).ravel()[cells]
        return np.asarray(misses @ misses.T / miss_weights.ravel()[cells].sum())

    def _miss_weights(self, ahead: int) -> Floats:
        """An origin counts for more, the more of its series it had seen."""
        seen = self._seen[: len(self.values) - ahead]
        fresh = self.weights[: len(seen)] > 0
        return np.asarray(self.weights[ahead:] * fresh * (seen / self._seen.max()) * (seen > 1))

    def _means(self, memory: float, *arrays: Floats) -> Floats:
        # A trace of memory carries a level over a gap.
        kept = max(memory / (memory + 1), 1e-3)
        weighted = [self.weights, *(self.weights * one for one in arrays)]
        weight, *totals = lfilter([1.0], [1.0, -kept], weighted, axis=1)
        latest = np.maximum.accumulate(np.where(self.weights > 0, self._places, 0), axis=0)
        return np.take_along_axis(np.array(totals) / np.maximum(weight, 1e-300), latest[None], 1)

    @cached_property
    def _places(self) -> Indices:
        return np.arange(len(self.values))[:, None]

    @cached_property
    def _steps(self) -> Floats:
        return self._places + 1.0 - len(self.values)

    @cached_property
    def _seen(self) -> Floats:
        return np.cumsum(self.weights > 0, axis=0, dtype=np.float64)


def independent(miss_weights: Floats, ahead: int) -> float:
    """Return about how many independent misses these are: they overlap, and series move alike."""
    by_origin, by_series = miss_weights.sum(axis=1), miss_weights.sum(axis=0)
    origins, series = (one.sum() ** 2 / (one @ one) for one in (by_origin, by_series))
    return float(max(origins / ahead, 1.0) * series**constants.SERIES_POWER)


def _damped(ahead: Floats | float, damping: Floats | float) -> Floats:
    return np.asarray(-np.expm1(-ahead / damping) * damping)


def _by_merit(squares: Floats, count: float) -> Floats:
    """Weight rules by their own misses, less sharply than their likelihood would."""
    logs = np.log(squares + 1e-300)
    merits = np.exp(-constants.SHARPNESS * count**0.5 * (logs - logs.min())) + 1e-4
    return np.asarray(merits / merits.sum())


def _blend(products: Floats, before: Floats, count: float) -> Floats:
    """Minimise count·w'Pw/(its value before) + PULL·|w - before|², over weights that sum to 1."""
    prior = before.ravel()
    noise = prior @ products @ prior
    if not noise > 0:
        return before
    for _ in range(2):  # the noise is that of the best blend, which is not yet known
        system = products * (count / noise) + constants.PULL * np.eye(len(prior))
        root = np.linalg.cholesky(
            system + 1e-12 * np.trace(system) * np.eye(len(prior)), upper=True
        )
        constraint_weight = 1e3 * np.abs(root).max()
        wanted = np.append(np.linalg.solve(root.T, constants.PULL * prior), constraint_weight)
        found = nnls(
            np.vstack([root, np.full(len(prior), constraint_weight)]), wanted, maxiter=10**4
        )[0]
        found /= found.sum()
        noise = max(found @ products @ found, 1e-6 * noise)
    return np.asarray(found.reshape(before.shape))
