"""The cycles that a column of times goes round, as variables."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.signal import correlate

from leastwise.arrays import Floats
from leastwise.design.evaluate import Evaluator
from leastwise.design.knots import Knots
from leastwise.design.smooths import Margin, Smooth, joined
from leastwise.estimators.forecasting import constants
from leastwise.estimators.forecasting.grid import Grid
from leastwise.estimators.learning.variables import Variable
from leastwise.formula.syntax import Call, Chain, Constant, Node
from leastwise.frame.levels import Levels
from leastwise.frame.time.clock import Clock
from leastwise.frame.time.timeline import Timeline
from leastwise.moments.columns import Group
from leastwise.moments.packed import Packed

YEAR = 366.0  # the period of a curve in the day of the year


@dataclass(frozen=True)
class Cycles:
    evaluator: Evaluator
    time: Node
    clock: Clock
    lengths: Mapping[str, float]
    """The steps in each cycle that the rows go round more than once."""

    def variables(self) -> Iterator[tuple[Variable, Margin]]:
        """Yield those that all series may share."""
        for name, steps in self.lengths.items():
            if name == "year" and round(steps) == 52:
                yield self._by_yearday()
            yield self._by_calendar(name)

    def tabulated(self, name: str, season: Floats) -> tuple[Variable, Margin, Floats]:
        """Return each series' season at the knots or levels of a cycle's variable.

        The rows are each series' next whole cycle, and the season has a column for each series.
        """
        variable, margin = self._by_step(name)
        groups, (length, width) = variable.groups(margin), season.shape
        series = np.arange(width).repeat(length)
        columns = Packed.of_groups(joined([groups, [Group(series, width, None, 0)]]))
        means = columns.totals(season.ravel("F")) / columns.totals(np.ones(season.size)).clip(1e-9)
        order = Smooth((margin, Levels(tuple(range(width))))).raw_order
        return variable, margin, means[order].reshape(len(margin), width)

    def factor(self, part: str, levels: Iterable[int]) -> tuple[Variable, Margin]:
        node, known = Call(part, (self.time,)), Levels(tuple(map(float, sorted(levels))))
        labels = self.evaluator.labels(node)
        return Variable(Call("C", (node,)), labels, constants.CYCLE_PLACE, known), known

    def _by_calendar(self, name: str) -> tuple[Variable, Margin]:
        steps = self.lengths[name]
        if name == "day":
            return self._curve(Call("hour", (self.time,)), 24.0, 24)
        if name == "week":
            days = enumerate(self.clock.workdays, start=1)
            return self.factor("weekday", (day for day, counts in days if counts == "1"))
        if name != "year":
            knots = min(round(steps), constants.MOST_CYCLE_KNOTS)
            return self._curve(
                Call("I", (self.time,)), steps * (self.clock.days or self.clock.step), knots
            )
        if steps <= 12:
            return self._curve(Call("month", (self.time,)), 12.0, 12)
        return self.factor("week", range(1, 54)) if round(steps) == 52 else self._by_yearday()

    def _by_step(self, name: str) -> tuple[Variable, Margin]:
        """The calendar's parts do not tell the steps of an hour apart, nor a weekday's hours."""
        steps, knots = (
            self.lengths[name],
            min(round(self.lengths[name]), constants.MOST_CYCLE_KNOTS),
        )
        if name == "day" and steps > 24:
            return self._curve(Call("I", (self.time,)), 1.0, knots)
        if name == "week" and steps > 7:
            return self._curve(Call("I", (Chain(self.time, (("/", Constant(7.0)),)),)), 1.0, knots)
        return self._by_calendar(name)

    def _by_yearday(self) -> tuple[Variable, Margin]:
        return self._curve(Call("yearday", (self.time,)), YEAR, constants.YEAR_KNOTS)

    def _curve(self, node: Node, period: float, knots: int) -> tuple[Variable, Margin]:
        values = np.asarray(self.evaluator.numbers(node))
        variable = Variable(node, values, constants.CYCLE_PLACE, cycle=period)
        return variable, Knots.around(period, knots)


def cycle_lengths(timeline: Timeline, grid: Grid) -> dict[str, float]:
    """Return the calendar's cycles. Times that are plain numbers may show one of their own."""
    if timeline.last[timeline.time].dtype in (pl.Date, pl.Datetime):
        enough = len(grid.values) / constants.FEWEST_CYCLES
        return {name: steps for name, steps in timeline.clock.cycles.items() if steps <= enough}
    length = _own_length(grid)
    return {"own": float(length)} if length else {}


def whole_lengths(clock: Clock, lengths: Mapping[str, float]) -> dict[str, int]:
    return {name: clock.whole_cycles.get(name, round(steps)) for name, steps in lengths.items()}


def _own_length(grid: Grid) -> int | None:
    """Return the lag at which the changes from step to step clearly repeat, if there is one."""
    both = np.minimum(grid.weights[1:], grid.weights[:-1]) > 0
    changes = np.diff(grid.values, axis=0) / grid.step_sizes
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
