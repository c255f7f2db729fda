"""The cycles that a column of times goes round, as variables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.signal import correlate

from leastwise.arrays import Floats
from leastwise.design.evaluate import Evaluator
from leastwise.design.knots import Knots
from leastwise.design.smooths import Margin
from leastwise.estimators.forecasting import constants
from leastwise.estimators.forecasting.grid import Grid
from leastwise.estimators.learning.variables import Variable
from leastwise.formula.syntax import Call, Node
from leastwise.frame.levels import Levels
from leastwise.frame.time.clock import Clock
from leastwise.frame.time.timeline import Timeline

YEAR = 366.0  # the period of a curve in the day of the year


@dataclass(frozen=True)
class Cycles:
    evaluator: Evaluator
    time: Node
    clock: Clock
    lengths: Mapping[str, float]
    """The steps in each cycle that the rows go round more than once."""

    def variables(self) -> Iterator[tuple[Variable, Margin]]:
        for name, steps in self.lengths.items():
            if name == "day":
                yield self._curve(Call("hour", (self.time,)), 24.0, 24)
            elif name == "week":
                yield self.factor("weekday")
            elif name != "year":
                knots = min(round(steps), constants.YEAR_KNOTS)
                yield self._curve(Call("I", (self.time,)), steps * self.clock.step, knots)
            elif steps <= 12:
                yield self._curve(Call("month", (self.time,)), 12.0, 12)
            else:
                yield self._curve(Call("yearday", (self.time,)), YEAR, constants.YEAR_KNOTS)
                if round(steps) == 52:
                    yield self.factor("week")

    def factor(self, part: str, levels: list[float] | None = None) -> tuple[Variable, Margin]:
        labels = self.evaluator.labels(node := Call(part, (self.time,)))
        known = Levels(tuple(sorted(levels or labels.unique())))
        return Variable(Call("C", (node,)), labels, constants.FIRST_PLACE, known), known

    def _curve(self, node: Node, period: float, knots: int) -> tuple[Variable, Margin]:
        values = np.asarray(self.evaluator.numbers(node))
        return Variable(node, values, constants.FIRST_PLACE, cycle=period), Knots.around(
            period, knots
        )


def cycle_lengths(timeline: Timeline, grid: Grid) -> dict[str, float]:
    """Return the calendar's cycles. Times that are plain numbers may show one of their own."""
    if timeline.last[timeline.time].dtype in (pl.Date, pl.Datetime):
        enough = len(grid.values) / constants.FEWEST_CYCLES
        return {name: steps for name, steps in timeline.clock.cycles.items() if steps <= enough}
    length = _own_length(grid)
    return {"own": float(length)} if length else {}


def whole_lengths(clock: Clock, lengths: Mapping[str, float]) -> list[int]:
    return [clock.whole_cycles.get(name, round(steps)) for name, steps in lengths.items()]


def _own_length(grid: Grid) -> int | None:
    """Return the lag at which the changes from step to step clearly repeat, if there is one."""
    both = np.minimum(grid.weights[1:], grid.weights[:-1]) > 0
    changes = np.diff(grid.values, axis=0) / grid.step_sizes()
    changes = (changes - np.sum(changes * both, axis=0) / both.sum(axis=0).clip(1)) * both
    most = len(changes) // 3
    if most < 2 or not changes.any():
        return None
    spaced: Floats = np.pad(changes, ((0, 2 * most), (0, 0))).ravel("F")[: constants.CELLS_AT_ONCE]
    products = correlate(spaced, spaced)[len(spaced) - 1 :]
    lags = np.arange(2, min(most, len(products) // 2 - 1) + 1)
    # A true cycle shows at twice its length too, and stands above its neighbours.
    heights = np.minimum(products[lags], products[2 * lags]) / products[0]
    heights *= (products[lags] > products[lags - 1]) & (products[lags] >= products[lags + 1])
    least = max(constants.LEAST_CYCLE_CORRELATION, 3 / np.sqrt(both.sum()))
    clear = lags[heights >= max(least, 0.8 * heights.max(initial=0))]
    return int(clear[0]) if len(clear) else None
