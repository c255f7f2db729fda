"""Each series' path past its last step, and how far such paths have missed in the past."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.estimators.forecasting import constants
from leastwise.estimators.forecasting.grid import Grid, pooled
from leastwise.estimators.forecasting.misses import ScaledMisses, continued
from leastwise.estimators.forecasting.own_cycles import OwnCycle
from leastwise.estimators.forecasting.rules import Rules, independent


@dataclass(frozen=True)
class Paths:
    """Each array's last axis is the series."""

    levels: Floats
    """At the steps ahead that were asked for."""
    seasons: Mapping[str, Floats]
    """For each of its own cycles, a series' deviations over the next whole cycle."""
    one_step: Floats
    """On the grid: each step's miss from the one before."""
    sizes: Floats
    horizons: Floats
    growth: Floats
    """At those horizons, in units of the sizes."""
    shape: Floats


def paths_of(
    grid: Grid, cycles: Mapping[str, OwnCycle], horizon: int, ahead: Floats, units: Floats
) -> Paths:
    """`ahead` has a column for each series, and `units` are those of `Rules`.

    Many series are taken a chunk at a time, and the first chunk sets all the weights.
    """
    sizes, horizons = grid.step_sizes, _horizons(horizon, len(grid.values))
    sample = grid.chunks[0]
    first = _Past.of(grid, cycles, units, sample)
    blends = np.array(list(first.rules.blends(horizons, sizes[sample])))
    growth = first.growth(blends, horizons, sizes[sample])
    levels, one_step = np.empty_like(ahead), np.zeros_like(grid.values)
    seasons = {name: np.empty((cycle.length, len(sizes))) for name, cycle in cycles.items()}
    scaled = []
    for chunk in grid.chunks:
        past = first if chunk is sample else _Past.of(grid, cycles, units, chunk)
        levels[:, chunk] = past.levels_at(blends, horizons, ahead[:, chunk])
        for name, season in seasons.items():
            season[:, chunk] = past.expected[name][-len(season) :]
        misses, weights = past.misses(blends[0], 1)
        one_step[1:, chunk] = misses * (weights > 0)
        scaled.append(past.scaled_misses(blends, horizons, growth, horizon).summed(sizes[chunk]))
    now, counts = np.empty((2, len(sizes)))
    for chunk, summed in zip(grid.chunks, scaled, strict=True):
        now[chunk], counts[chunk] = summed.sizes, summed.counts
    sizes = sizes * pooled(now / sizes, counts)
    return Paths(
        levels, seasons, one_step, sizes, horizons.astype(np.float64), growth, scaled[0].shape
    )


@dataclass(frozen=True)
class _Past:
    cycles: Mapping[str, OwnCycle]
    expected: Mapping[str, Floats]
    """The deviations that each cycle expects at each step."""
    rules: Rules
    """Of what those leave."""

    @classmethod
    def of(
        cls, grid: Grid, cycles: Mapping[str, OwnCycle], units: Floats, chunk: Indices
    ) -> "_Past":
        rest, expected = grid.take(chunk), {}
        for name, cycle in cycles.items():
            expected[name] = cycle.expected(rest)
            rest = rest.less(expected[name])
        shared = np.count_nonzero(np.isfinite(units)) > 2
        return cls(
            cycles, expected, Rules(rest.values, rest.weights, units[chunk] if shared else None)
        )

    @property
    def height(self) -> int:
        return len(self.rules.values)

    def misses(self, blend: Floats, ahead: int) -> tuple[Floats, Floats]:
        """Return the misses from each origin, and their weights."""
        misses, weights = self.rules.misses(blend, ahead)
        for name, cycle in self.cycles.items():  # only cycles before the origin may foretell
            misses += self.expected[name][ahead : self.height]
            misses -= cycle.from_origins(self.expected[name], ahead)[: len(misses)]
        return misses, weights

    def levels_at(self, blends: Floats, horizons: Indices, ahead: Floats) -> Floats:
        """Between two horizons, their blends are mixed."""
        total, places = np.zeros_like(ahead), np.interp(ahead, horizons, np.arange(len(horizons)))
        for place, blend in enumerate(blends):
            if (share := (1 - np.abs(places - place)).clip(0)).any():
                total += share * self.rules.forecasts(blend, ahead, -1)
        return total

    def growth(self, blends: Floats, horizons: Indices, sizes: Floats) -> Floats:
        """Return the root mean square miss at each horizon, in units of the sizes."""
        found = []
        for ahead, blend in zip(horizons.tolist(), blends, strict=True):
            if ahead > max(self.height // 2, 1):
                break
            misses, weights = self.misses(blend, ahead)
            if not weights.any():
                break
            # A size from few independent misses is unsure, which widens an interval as in t.
            inflation = 1 + constants.INFLATION / independent(weights, ahead)
            found.append(inflation * np.sqrt(np.average((misses / sizes) ** 2, weights=weights)))
        return continued(found or [constants.INFLATION], horizons)

    def scaled_misses(
        self, blends: Floats, horizons: Indices, growth: Floats, most: int
    ) -> ScaledMisses:
        """Return the misses over their growth, at up to four horizons."""
        usable = np.flatnonzero(horizons <= max(min(most, self.height // 3), 1))
        places = np.unique(usable[np.linspace(0, len(usable) - 1, 4).round().astype(np.intp)])
        scaled, weights = np.zeros((2, len(places), *self.rules.values.shape))
        for row, place in enumerate(places):
            ahead = int(horizons[place])
            misses, weights[row, ahead:] = self.misses(blends[place], ahead)
            scaled[row, ahead:] = misses / growth[place]
        return ScaledMisses(scaled, weights / len(places) ** 0.5)


def _horizons(wanted: int, height: int) -> Indices:
    """Return the one that is wanted, and the powers of 2 up to the trend's end."""
    far = max(constants.FARTHEST * height, wanted)
    return np.unique(np.append(2 ** np.arange(np.ceil(np.log2(far)) + 1), wanted).astype(np.intp))
