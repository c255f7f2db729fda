"""What a model may be made of: each column, and the parts of each date."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, Mask
from leastwise.caching import cached_property
from leastwise.design.evaluate import Evaluator
from leastwise.design.knots import Knots, ValueSample, usual_knots
from leastwise.design.layout import subject
from leastwise.design.smooths import Margin, Values, margin_groups, margin_values
from leastwise.design.spellings import is_factor
from leastwise.estimators.learning import constants
from leastwise.formula.syntax import Call, Name, Node
from leastwise.frame.labels import comparable, label, without_nan
from leastwise.frame.levels import Levels
from leastwise.frame.ranks import explained_by, rank_bins
from leastwise.moments.columns import Group

_PERIODS = {"hour": 24.0, "yearday": 366.0}
# Gaps are explained if another variable's levels, or its bins, tell this share of their variance,
# and leave too few exceptions from which to learn an effect of the gap itself.
_EXPLAINED, _FEWEST_EXCEPTIONS, _BINS, _ROWS_FOR_GAPS = 0.8, 3, 20, 5000


@dataclass(frozen=True, eq=False)
class Variable:
    node: Node
    values: Values
    levels: Levels | None = None
    gaps_explained: bool = False
    """Whether another variable tells which rows have a gap in this one."""

    @property
    def period(self) -> float | None:
        return _PERIODS.get(self.node.function) if isinstance(self.node, Call) else None

    @cached_property
    def present(self) -> Floats:
        """Its numbers, sorted."""
        assert isinstance(self.values, np.ndarray)
        return np.sort(self.values[~np.isnan(self.values)])

    @property
    def gappy(self) -> bool:
        """Whether a gap in its numbers has an effect of its own."""
        return len(self.present) < len(self.values) and not self.gaps_explained

    @cached_property
    def has_rare_levels(self) -> bool:
        """Whether some of its labels are not among its levels."""
        if self.levels is None or not isinstance(self.values, pl.Series):
            return False
        return bool(((self.levels.codes_of(self.values) < 0) & ~_gaps(self.values)).any())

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
        return margin_groups(self.side, self.values)

    def _knots(self, count: int, gap: bool) -> Knots:
        if self.period is not None:
            return Knots.around(self.period, count, gap)
        knots = self._sample.knots(count, gap)
        if self._tail or len(knots.values) < 3:
            return knots
        # New rows often lie past so few, so the curve goes on for a while.
        low, high = _reaching(knots.values[0], knots.values[-1])
        return Knots((low, *knots.values, high), gap=gap)


def _reaching(low: float, high: float) -> tuple[float, float]:
    return low - constants.REACH * (high - low), high + constants.REACH * (high - low)


def variables_of(
    evaluator: Evaluator, names: Sequence[str], codes: Collection[str]
) -> list[Variable]:
    """Return those that vary in these rows, and are not an earlier one in other units.

    `codes` are columns of numbers that are levels.
    """
    found: dict[object, Variable] = {}
    for name in names:
        column: Node = Call("C", (Name(name),)) if name in codes else Name(name)
        for node in (column, *_date_parts(evaluator, name)):
            values = margin_values(evaluator, subject(node), is_factor(node, evaluator.kinds))
            variable = Variable(node, values, _levels(values))
            if (pattern := _pattern(variable)) is not None:
                found.setdefault(pattern, variable)
    return list(found.values())


def without_explained_gaps(variables: Sequence[Variable]) -> list[Variable]:
    """Give no effect to a gap where another variable tells which rows have it.

    If four countries always lack a column, whatever sets them apart belongs to those countries. It
    must not move every forecast when that column is blank in a new year.
    """
    rows = slice(0, None, len(variables[0].values) // _ROWS_FOR_GAPS + 1) if variables else slice(0)
    gaps = np.array([_gaps(variable.values[rows]) for variable in variables])
    if not len(gappy := np.flatnonzero(gaps.any(axis=-1))):
        return list(variables)
    marks, explained = gaps[gappy].astype(np.float64), np.zeros(len(variables), np.bool_)
    for variable, own in zip(variables, gaps, strict=True):
        if not own.all():  # its own gaps tell nothing, as they may be blank for the same reason
            shares = explained_by(_bins(variable, rows)[~own], marks[:, ~own])
            shares *= marks[:, ~own].sum(axis=1) / marks.sum(axis=1)
            exceptions = (1 - shares) * marks.var(axis=1) * len(own)
            explained[gappy] |= (shares > _EXPLAINED) & (exceptions < _FEWEST_EXCEPTIONS)
    kept = [
        Variable(one.node, one.values, _levels(one.values, gap=False), True) if mark else one
        for one, mark in zip(variables, explained, strict=True)
    ]
    return [one for one in kept if not one.gaps_explained or _pattern(one) is not None]


def _gaps(values: Values) -> Mask:
    return (
        without_nan(values).is_null().to_numpy()
        if isinstance(values, pl.Series)
        else np.isnan(values)
    )


def _bins(variable: Variable, rows: slice) -> Indices:
    if isinstance(values := variable.values[rows], np.ndarray):
        return rank_bins(values, _BINS)
    assert variable.levels is not None
    return variable.levels.codes_of(values) + 1


def _pattern(variable: Variable) -> object:
    """Return what a variable shares only with itself in other units; None if it is constant."""
    if isinstance(values := variable.values, pl.Series):
        return variable.node if len(variable.levels or ()) > 1 else None
    x = variable.present
    if not len(x) or x[0] == x[-1]:
        return variable.node if len(x) and variable.gappy else None
    steps = values - values[np.isfinite(values).argmax()]
    unit = steps[(np.abs(steps) > 0).argmax()]
    with np.errstate(over="ignore"):
        return np.where(np.isnan(steps), np.inf, steps / unit + 0.0).astype(np.float32).tobytes()


def _levels(values: Values, gap: bool = True) -> Levels | None:
    if not isinstance(values, pl.Series):
        return None
    labels = comparable(without_nan(values))
    counts = sorted(labels.drop_nulls().value_counts(name="rows").rows())
    # A rare label may name a person, and its effect would give away that one's target.
    counts = [(value, rows) for value, rows in counts if rows >= constants.FEWEST_IN_LEVEL]
    common = sorted(counts, key=lambda pair: -pair[1])[: constants.MOST_LEVELS]
    order = {}
    if isinstance(labels.dtype, pl.Enum):
        order = {name: place for place, name in enumerate(labels.dtype.categories)}
    levels = Levels(
        tuple(sorted((v for v, _ in common), key=lambda v: (order.get(label(v), 0), v)))
    )
    return levels.with_missing_level() if gap and labels.has_nulls() else levels


def _date_parts(evaluator: Evaluator, name: str) -> Iterator[Node]:
    """A cycle is offered once the rows go round it more than once. Until then, it is the trend."""
    if evaluator.rows.batch.frame.get_column(name).dtype not in (pl.Date, pl.Datetime):
        return
    days = margin_values(evaluator, Name(name), as_levels=False)
    assert isinstance(days, np.ndarray)
    days = np.unique(days[~np.isnan(days)])
    if len(days) < 3:
        return
    span, step = days[-1] - days[0], np.median(np.diff(days))
    offered = {
        "month": span > 400 and step < 200,
        "yearday": span > 400 and step < 20,
        "weekday": span > 10 and step < 20,
        "hour": span > 1.5 and bool((abs(np.diff(days) % 1 - 0.5) < 0.46).any()),
    }
    yield from (Call(part, (Name(name),)) for part, useful in offered.items() if useful)
