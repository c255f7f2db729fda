"""A fit's prediction, and its band, as a function of one variable."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, Mask
from leastwise.errors import LeastwiseError
from leastwise.frame.ranges import Range
from leastwise.passes.runner import Runner
from leastwise.prediction.task import PredictionTask, Tally
from leastwise.tables.opening import open_source

_STEPS_WITHIN = 256
_REACHES = 2.0 ** np.arange(-8, 30, 0.5)  # beyond the training range, in units of its width
_TOWARDS_ZERO = 2.0 ** -np.arange(1, 40)


@dataclass(frozen=True)
class Curve:
    task: PredictionTask
    variable: str
    seen: Range

    def at(self, settings: pl.DataFrame, values: Floats) -> Floats:
        """Return a row of predictions, and rows of any band's ends. `settings` fix all else."""
        rows = pl.DataFrame([*settings.get_columns(), pl.Series(self.variable, values)])
        table = self.task.read(open_source(rows))
        found: pl.DataFrame = pl.concat(self.task.stream(table, Runner(), Tally()))
        return found.drop("extrapolated").to_numpy().T

    def on_grid(self, settings: pl.DataFrame, grid: Floats) -> Floats:
        """Do the same with a further axis for a grid. Rows that are alike are predicted once."""
        keys = settings.hash_rows().to_numpy() if settings.width else np.zeros(settings.height)
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        found = self.at(rows_of(settings, firsts.repeat(len(grid))), np.tile(grid, len(firsts)))
        return found.reshape(len(found), len(firsts), len(grid))[:, places]

    def grid(self, settings: pl.DataFrame) -> Floats:
        """Cover the training range finely, and go on outwards for as long as there is a curve."""
        low, high = self.seen.low, self.seen.high
        below, above = low - (high - low) * _REACHES, high + (high - low) * _REACHES
        within = np.linspace(low, high, _STEPS_WITHIN + 1)
        if low > 0:  # Standards may span decades, and logarithms and weights end at 0.
            within = np.union1d(within, np.geomspace(low, high, _STEPS_WITHIN // 2))
            below = np.sort(np.append(below, low * _TOWARDS_ZERO))[::-1]
        elif high > 0 > low:
            within = within[within != 0]
        below, above = (self._defined(settings, side[side != 0]) for side in (below, above))
        return np.concatenate([below[::-1], within, above])

    def takes(self, settings: pl.DataFrame, values: Floats) -> Mask:
        """Mark the rows for which the formula and its weights have a value."""
        try:
            self.at(settings, values)
        except LeastwiseError:
            if len(values) == 1:
                return np.array([False])
            halves = np.array_split(np.arange(len(values)), 2)
            return np.concatenate(
                [self.takes(rows_of(settings, one), values[one]) for one in halves]
            )
        return np.ones(len(values), np.bool_)

    def _defined(self, settings: pl.DataFrame, values: Floats) -> Floats:
        """Return as many of some values, from the first, as the formula and its weights take."""

        def fails(count: int) -> bool:
            try:
                self.on_grid(settings, values[:count])
            except LeastwiseError:
                return True
            return False

        if not fails(len(values)):
            return values
        return values[: bisect_left(range(1, len(values) + 1), True, key=fails)]


def rows_of(settings: pl.DataFrame, rows: Indices) -> pl.DataFrame:
    return settings[rows] if settings.width else pl.DataFrame(height=len(rows))
