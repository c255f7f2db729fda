"""One thing that a model may be made of, with its margin in each kind of term."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, Mask
from leastwise.caching import cached_property
from leastwise.design.knots import Knots, ValueSample, usual_knots
from leastwise.design.layout import subject
from leastwise.design.smooths import Margin, Values, level_groups, margin_groups
from leastwise.design.surfaces import KNOTS
from leastwise.estimators.learning import constants
from leastwise.formula.syntax import Call, Name, Node, unwrapped
from leastwise.frame.labels import without_nan
from leastwise.frame.levels import Levels
from leastwise.moments.columns import Group

_PERIODS = {"hour": 24.0, "yearday": 366.0}


@dataclass(frozen=True, eq=False)
class Variable:
    node: Node
    values: Values
    place: int
    """Among the table's columns."""
    levels: Levels | None = None
    gaps_explained: bool = False
    """Whether another variable tells which rows have a gap in this one."""
    steps: tuple[float, ...] = ()
    """Further knots, on both sides of any jump."""
    cycle: float | None = None
    """Its period, if its function does not tell."""
    sign: int = 0
    """1 if predictions must never fall as it rises, and -1 if they must never rise."""

    @property
    def period(self) -> float | None:
        usual = _PERIODS.get(self.node.function) if isinstance(self.node, Call) else None
        return self.cycle or usual

    @property
    def source(self) -> Node:
        """What it shares with the same column taken in another way."""
        return unwrapped(subject(self.node))

    @cached_property
    def codes(self) -> Indices:
        """Each row's level, or -1."""
        assert self.levels is not None
        assert isinstance(self.values, pl.Series)
        return self.levels.codes_of(self.values)

    def groups(self, margin: Margin) -> list[Group]:
        if isinstance(margin, Levels):
            return level_groups(margin, self.codes)
        return margin_groups(margin, self.values)

    @cached_property
    def order(self) -> Indices:
        """The rows that have a number, from the least."""
        assert isinstance(self.values, np.ndarray)
        return np.argsort(self.values)[: np.count_nonzero(~self.gaps)]

    @cached_property
    def present(self) -> Floats:
        """Its numbers, sorted."""
        return np.asarray(self.values)[self.order]

    @property
    def gappy(self) -> bool:
        """Whether a gap in its numbers has an effect of its own."""
        return len(self.present) < len(self.values) and not self.gaps_explained

    @cached_property
    def gaps(self) -> Mask:
        if isinstance(self.values, pl.Series):
            return without_nan(self.values).is_null().to_numpy()
        return np.isnan(self.values)

    @property
    def varies(self) -> bool:
        if self.levels is not None:
            return len(self.levels) > 1
        return len(self.present) > 0 and (self.present[0] < self.present[-1] or self.gappy)

    @cached_property
    def has_rare_levels(self) -> bool:
        """Whether some of its labels are not among its levels."""
        of_column = self.levels is not None and isinstance(self.source, Name)
        return of_column and bool(((self.codes < 0) & ~self.gaps).any())

    def tame(self, fence: float) -> tuple[float, float]:
        """The least and the greatest value that is not wild."""
        x = self.present
        low, high = x[len(x) // 20], x[-1 - len(x) // 20]
        if low == high:  # Nearly all rows have one value, so judge the others among themselves.
            others = x[x != low] if x[0] < x[-1] else x
            low, high = sorted([low, others[len(others) // 2]])
            fence *= 10
        if low < high:
            x = x[(x >= low - fence * (high - low)) & (x <= high + fence * (high - low))]
        return float(x[0]), float(x[-1])

    @property
    def _tail(self) -> int:
        return min(int(len(self.present) * constants.TAIL_SHARE), constants.MOST_IN_TAIL)

    @cached_property
    def _sample(self) -> ValueSample:
        x, tail = self.present.clip(*self.tame(constants.CURVE_FENCE)), self._tail
        return ValueSample.of(x.clip(x[tail], x[-1 - tail]) if x[tail] < x[-1 - tail] else x)

    def line(self) -> Margin:
        if self.levels is not None:
            return self.levels
        ends = sorted(set(_reaching(*self.tame(constants.LINE_FENCE))))
        return Knots(tuple(ends), gap=self.gappy)

    def curve(self, count: int) -> Margin:
        return self.levels or self._knots(count, self.gappy)

    @cached_property
    def side(self) -> Margin:
        """Its coarser margin in a pair. Hours and the like keep a knot at each value."""
        if self.levels is not None:
            return self.levels
        count, distinct = usual_knots(len(self.values), paired=True), len(self._sample.values)
        return self._knots(distinct if distinct <= 2.5 * count else count, gap=False)

    @cached_property
    def side_groups(self) -> list[Group]:
        return self.groups(self.side)

    @property
    def axis(self) -> Margin:
        """Its margin in a surface."""
        return self.levels or self._sample.knots(KNOTS)

    def _knots(self, count: int, gap: bool) -> Knots:
        if self.period is not None:
            return Knots.around(self.period, count, gap)
        knots = self._sample.knots(count, gap)
        knots = Knots(tuple(sorted({*knots.values, *self.steps})), gap=gap)
        if self._tail or len(knots.values) < 3:
            return knots
        # New rows often lie past so few, so the curve goes on for a while.
        low, high = _reaching(knots.values[0], knots.values[-1])
        return Knots((low, *knots.values, high), gap=gap)


def _reaching(low: float, high: float) -> tuple[float, float]:
    return low - constants.REACH * (high - low), high + constants.REACH * (high - low)
