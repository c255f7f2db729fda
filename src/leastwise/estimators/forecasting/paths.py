"""Each series' path past its last step, and how far such paths have missed in the past."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from leastwise.arrays import Floats, Indices
from leastwise.estimators.forecasting import constants
from leastwise.estimators.forecasting.grid import Grid, pooled
from leastwise.estimators.forecasting.own_cycles import OwnCycle
from leastwise.estimators.forecasting.rules import Rules, independent
from leastwise.frame.time.timeline import Timeline
from leastwise.model.outlook import GrowingMisses


@dataclass(frozen=True)
class Paths:
    values: Floats
    """The steps ahead that were asked for, by the series."""
    one_step: Floats
    """On the grid: each step's miss from the one before."""
    horizons: Floats
    growth: Floats
    sizes: Floats
    shape: Floats

    def outlook(self, timeline: Timeline) -> GrowingMisses:
        return GrowingMisses(timeline, self.horizons, self.growth, self.sizes, self.shape)


def paths_of(
    grid: Grid, cycles: Sequence[OwnCycle], horizon: int, ahead: Floats, alike: bool
) -> Paths:
    """`ahead` has a column for each series. They are `alike` if their slopes are in one unit.

    Many series are taken a share at a time, and the first share sets all the weights.
    """
    sizes, horizons, shares = grid.step_sizes(), _horizons(horizon, len(grid.values)), grid.shares
    units = np.ones_like(sizes) if alike else sizes
    first = _Past.of(grid.take(shares[0]), cycles, units[shares[0]])
    blends = np.array(list(first.rules.blends(horizons, sizes[shares[0]])))
    growth = first.growth(blends, horizons, sizes[shares[0]])
    values, one_step = np.empty_like(ahead), np.zeros_like(grid.values)
    usual, counts = np.zeros((2, len(sizes)))
    for share in reversed(shares):
        past = first if share is shares[0] else _Past.of(grid.take(share), cycles, units[share])
        values[:, share] = past.path(blends, horizons, ahead[:, share])
        misses, say = past.misses(blends[0], 1)
        one_step[1:, share] = misses * (say > 0)
        scaled, say = past.scaled_misses(blends, horizons, growth, horizon)
        usual[share], counts[share] = _size_now(scaled, say)
    sizes *= pooled(usual / sizes, counts)
    over_all = np.sqrt((say * scaled**2).sum(axis=(0, 1)) / say.sum(axis=(0, 1)).clip(1e-300))
    shape = _shape(scaled / np.maximum(over_all, sizes[shares[0]] / 3), say)
    return Paths(values, one_step, horizons.astype(np.float64), growth, sizes, shape)


@dataclass(frozen=True)
class _Past:
    grid: Grid
    cycles: Sequence[tuple[OwnCycle, Floats]]
    """Each with the swings that it expects."""
    rules: Rules
    """Of what those leave."""

    @classmethod
    def of(cls, grid: Grid, cycles: Sequence[OwnCycle], units: Floats) -> "_Past":
        rest, expected = grid, []
        for cycle in cycles:
            expected.append((cycle, swings := cycle.expected(rest.values, rest.weights)))
            rest = rest.less(swings)
        return cls(grid, expected, Rules(rest.values, rest.weights, units))

    def misses(self, blend: Floats, ahead: int) -> tuple[Floats, Floats]:
        misses, say = self.rules.misses(blend, ahead)
        for cycle, swings in self.cycles:  # as they were foretold at the origin, and no later
            misses += swings[ahead : len(self.grid.values)]
            misses -= cycle.from_origins(swings, ahead)[: len(misses)]
        return misses, say

    def path(self, blends: Floats, horizons: Indices, ahead: Floats) -> Floats:
        total, places = np.zeros_like(ahead), np.interp(ahead, horizons, np.arange(len(horizons)))
        for place, blend in enumerate(blends):
            if (share := (1 - np.abs(places - place)).clip(0)).any():
                total += share * self.rules.forecasts(blend, ahead, -1)
        for cycle, swings in self.cycles:
            phases = (np.rint(ahead).astype(np.intp) - 1) % cycle.length
            # Far ahead the path is known only at a few steps, and a swing would be lost between.
            dense = np.diff(ahead, axis=0, append=np.inf) <= 1
            total += np.take_along_axis(swings[-cycle.length :], phases, axis=0) * dense
        return total

    def growth(self, blends: Floats, horizons: Indices, sizes: Floats) -> Floats:
        """Return the misses' size at each horizon. Past what the rows show, it grows as it did."""
        found = []
        for ahead, blend in zip(horizons.tolist(), blends, strict=True):
            if ahead > max(len(self.grid.values) // 2, 1):
                break
            misses, say = self.misses(blend, ahead)
            if not say.any():
                break
            # A size from few independent misses is unsure, which widens an interval as in t.
            doubt = 1 + constants.DOUBT / independent(say, ahead)
            found.append(doubt * np.sqrt(np.sum(say * (misses / sizes) ** 2) / say.sum()))
        logs = np.log(np.maximum.accumulate(found or [constants.DOUBT]) + 1e-100)
        known, middle = np.log(horizons[: len(logs)]), len(logs) // 2
        power = (logs[-1] - logs[middle]) / (known[-1] - known[middle]) if len(logs) > 2 else 0.5
        further = logs[-1] + np.clip(power, 0.1, 1) * (np.log(horizons[len(logs) :]) - known[-1])
        return np.asarray(np.exp(np.append(logs, further)))

    def scaled_misses(
        self, blends: Floats, horizons: Indices, growth: Floats, most: int
    ) -> tuple[Floats, Floats]:
        """Return the misses over their growth, and their weights, at a few steps ahead."""
        height = len(self.grid.values)
        usable = np.flatnonzero(horizons <= max(min(most, height // 3), 1))
        places = np.unique(usable[np.linspace(0, len(usable) - 1, 4).round().astype(np.intp)])
        found = np.zeros((2, len(places), *self.grid.values.shape))
        for row, place in enumerate(places):
            misses, say = self.misses(blends[place], int(horizons[place]))
            found[:, row, height - len(misses) :] = misses / growth[place], say
        return found[0], found[1] / len(places) ** 0.5


def _size_now(scaled: Floats, say: Floats) -> tuple[Floats, Floats]:
    """Return each series' root mean square miss, and about how many misses it rests on.

    If the latest misses were larger than the others, the next may be too.
    """
    height = scaled.shape[1]
    recency = np.exp((np.arange(height) - height) / max(constants.RECENT_SHARE * height, 2))
    always, lately = (
        (one * scaled**2).sum(axis=(0, 1)) / one.sum(axis=(0, 1)).clip(1e-300)
        for one in (say, say * recency[:, None])
    )
    return np.sqrt(np.maximum(always, lately)), say.sum(axis=(0, 1)) / len(say)


def _horizons(wanted: int, height: int) -> Indices:
    far = max(constants.FARTHEST * height, wanted)
    return np.unique(np.append(2 ** np.arange(np.ceil(np.log2(far)) + 1), wanted).astype(np.intp))


def _shape(scaled: Floats, say: Floats) -> Floats:
    """Return evenly spaced quantiles of the misses, whose sign is taken to be chance."""
    chances = (np.arange(constants.QUANTILES) + 0.5) / constants.QUANTILES
    imagined = special.stdtrit(constants.TAIL_DF, (1 + chances) / 2)
    sizes = np.append(np.abs(scaled[say > 0]), imagined)
    weights = np.append(say[say > 0], np.full(len(imagined), constants.IMAGINED / len(imagined)))
    return np.asarray(np.quantile(sizes, chances, weights=weights, method="inverted_cdf"))
