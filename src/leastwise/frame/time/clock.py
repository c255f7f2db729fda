"""The step of a column of times: the usual gap, which may be calendar months or working days."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.errors import LeastwiseError, counted
from leastwise.frame.labels import label, without_nan
from leastwise.frame.rows import as_numbers
from leastwise.frame.time.digits import FORMS, as_dates, as_digits, digits_of

EVERY_DAY = "1111111"
_MICROSECONDS = 86_400 * 10**6  # in a day
_YEAR = 365.25  # days
_LEEWAY = 0.25  # of a step: how far a time may lie from its place, as after a holiday
_FINEST = 12  # the most steps in the usual gap
_MOSTLY = 0.75  # of the gaps
_EXACT = 1e-6
# Over so many days, it is no chance that none is a Sunday.
_DAYS_TO_SHOW_A_WEEKEND = 15


class Unit(StrEnum):
    NUMBER = "number"
    MONTH = "month"
    DAY = "day"
    """By the clocks of the column's zone, so that one with 23 hours counts as any other."""
    MICROSECOND = "microsecond"


@dataclass(frozen=True)
class Clock:
    unit: Unit
    step: float = 1.0
    """In those units."""
    workdays: str = EVERY_DAY
    """A 1 for each day that counts, from Monday."""
    month_ends: bool = False
    even: bool = True
    """Whether the times lie at whole steps from each other."""
    digits: int = 0
    """Of dates that are written as numbers, such as 202401."""

    @classmethod
    def of(cls, times: pl.Series, series: Indices) -> "Clock":
        """Find the clock on which the most times lie one whole step after the one before.

        A step will do if most gaps are whole numbers of it, so that one odd time changes nothing
        but `even`. The times are sorted within their series, which come one after another.
        """
        if digits := digits_of(times):
            return replace(cls.of(as_dates(times, digits), series), digits=digits)
        follows = series[1:] == series[:-1]
        lasts = np.flatnonzero(np.append(~follows, True))
        lengths = np.diff(lasts, prepend=-1)
        own_last, own_middle = lasts.repeat(lengths), (lasts - lengths // 2).repeat(lengths)
        if not (follows := follows & (np.diff(as_numbers(times)) > 0)).any():
            return list(_clocks_for(times))[-1]
        fitting = []
        for clock in _clocks_for(times):
            ticks = clock.ticks(times)
            gaps = np.diff(ticks)[follows]
            usual = float(np.quantile(gaps, 0.5, method="lower"))
            for step in dict.fromkeys(_steps_for(gaps, usual, clock.unit)):
                steps = np.rint(gaps / step)
                whole = (off_step(gaps / step) <= _LEEWAY) & (steps > 0)
                if step < usual / _FINEST or whole.mean() < _MOSTLY:
                    continue
                # The last time may be the odd one, as for a period that is not yet over.
                misfit = off_step((ticks - ticks[own_middle]) / step).mean()
                worst = off_step((ticks - ticks[own_last]) / step).max()
                found = replace(clock, step=step, even=bool(worst <= _LEEWAY and steps.min() > 0))
                fitting.append((round(np.mean(steps == 1) - misfit, 6), found))
        if not fitting:
            return replace(clock, step=usual, even=False)
        return max(fitting, key=lambda pair: pair[0])[1]

    def dates(self, times: pl.Series) -> pl.Series:
        """Return some times as they are, unless they are dates written as numbers."""
        if not (self.digits and times.dtype.is_numeric()):
            return times
        dates = as_dates(times, self.digits)
        if len(others := without_nan(times).filter(dates.is_null()).drop_nulls()):
            form = FORMS[self.digits]
            raise LeastwiseError(
                f"the times are dates, written {form}; {label(others[0])} is none."
            )
        return dates

    def ticks(self, times: pl.Series) -> Floats:
        """Return some times in this clock's units. A gap is NaN."""
        times = self.dates(times)
        if self.unit is Unit.NUMBER or not times.dtype.is_temporal():
            return as_numbers(times)
        if self.unit is Unit.MICROSECOND:
            return np.rint(as_numbers(times) * _MICROSECONDS)
        if self.unit is Unit.MONTH:
            year, month, day = map(as_numbers, (times.dt.year(), times.dt.month(), times.dt.day()))
            return np.asarray(12 * year + month + (np.minimum(day, 28) - 1) / 30)
        days = as_numbers(_local(times))
        if self.workdays == EVERY_DAY:
            return days
        whole = np.floor(np.nan_to_num(days)).astype("datetime64[D]")
        return np.asarray(np.busday_count("1970-01-01", whole, self.workdays) + days % 1)

    def later(self, times: pl.Series, steps: Indices) -> pl.Series:
        """Return the times that come so many steps after some others, in the same type."""
        if self.digits and times.dtype.is_numeric():
            return as_digits(self.later(self.dates(times), steps), self.digits)
        units = pl.Series(steps * self.step)
        if self.unit is Unit.NUMBER:
            moved = (times + units).round_sig_figs(15)
            return moved.round().cast(pl.Int64) if times.dtype.is_integer() else moved
        whole = units.round().cast(pl.Int64)
        if self.unit is Unit.MONTH:
            return _by_calendar(times, lambda local: self._months_on(local, whole))
        if self.unit is Unit.DAY and self.workdays != EVERY_DAY:
            week = [day == "1" for day in self.workdays]
            return _by_calendar(
                times, lambda local: local.dt.add_business_days(whole, week_mask=week)
            )
        if self.unit is Unit.DAY:
            return _by_calendar(times, lambda local: local.dt.offset_by(whole.cast(str) + "d"))
        if times.dtype == pl.Time:
            return ((times.to_physical() + 1000 * whole) % (1000 * _MICROSECONDS)).cast(pl.Time)
        return (times + whole.cast(pl.Duration("us"))).cast(times.dtype)

    @property
    def days(self) -> float | None:
        """The average length of a step, if the times are dates."""
        per_unit = {
            Unit.MONTH: _YEAR / 12,
            Unit.DAY: 7 / self.workdays.count("1"),
            Unit.MICROSECOND: 1 / _MICROSECONDS,
        }
        return per_unit[self.unit] * self.step if self.unit in per_unit else None

    @property
    def cycles(self) -> dict[str, float]:
        """The steps in a day, a week and a year, for those of them that have at least two."""
        lengths = {"day": 1.0, "week": 7.0, "year": _YEAR} if self.days else {}
        steps = {name: days / (self.days or 1.0) for name, days in lengths.items()}
        return {name: count for name, count in steps.items() if count > 2 - _EXACT}

    @property
    def whole_cycles(self) -> dict[str, int]:
        """The same in whole steps. A year is then 52 weeks, so that weekdays stay in place."""
        cycles = self.cycles
        if "week" in cycles:
            cycles["year"] = 52 * cycles["week"]
        return {name: round(steps) for name, steps in cycles.items()}

    @property
    def season(self) -> int:
        """The steps in the shortest cycle, which the naive rule repeats."""
        return round(min(self.cycles.values(), default=1))

    def spelled(self, steps: int) -> str:
        """Return a number of steps in words, such as "13 weeks"."""
        if self.workdays != EVERY_DAY and self.step == 1:
            return counted(steps, "working day")
        lengths = {"year": _YEAR, "quarter": _YEAR / 4, "month": _YEAR / 12, "week": 7, "day": 1}
        lengths |= {"hour": 1 / 24, "minute": 1 / 1440, "second": 1 / 86_400}
        named = (name for name, days in lengths.items() if np.isclose(days, self.days or 0.0))
        return counted(steps, next(named, "step"))

    def _months_on(self, times: pl.Series, months: pl.Series) -> pl.Series:
        moved = times.dt.offset_by(months.cast(str) + "mo")
        return moved.dt.month_end() if self.month_ends else moved


def off_step(steps: Floats) -> Floats:
    """Return how far each number of steps is from a whole one."""
    return np.asarray(np.abs(steps - np.rint(steps)))


def _clocks_for(times: pl.Series) -> Iterator[Clock]:
    """Yield those that the times could keep. Of two that fit as well, the first is taken."""
    if not times.dtype.is_temporal():
        yield Clock(Unit.NUMBER)
        return
    if times.dtype in (pl.Date, pl.Datetime):
        distinct = _local(times.unique()).sort()
        days = as_numbers(distinct)
        month_ends = bool((distinct == distinct.dt.month_end()).all())
        yield Clock(Unit.MONTH, month_ends=month_ends)
        yield Clock(Unit.DAY, workdays=_workdays(days, distinct))
    if times.dtype != pl.Date:
        yield Clock(Unit.MICROSECOND)


def _workdays(days: Floats, dates: pl.Series) -> str:
    """Leave out a weekend on which daily rows never fall."""
    seen = np.bincount(dates.dt.weekday().to_numpy() - 1, minlength=7) > 0
    daily = len(days) >= _DAYS_TO_SHOW_A_WEEKEND and np.median(np.diff(days)) == 1
    if daily and seen[:4].all() and seen.sum() >= 5:
        return "".join("1" if one else "0" for one in seen)
    return EVERY_DAY


def _steps_for(gaps: Floats, usual: float, unit: Unit) -> Iterator[float]:
    """Yield the usual gap, and then finer ones, for times that lie between its steps."""
    if usual <= 0:
        return
    gaps = gaps[gaps > 0]  # not two days at the end of a month, nor an hour that the clocks repeat
    for gap in (usual, float(gaps.min())):
        if unit in (Unit.MONTH, Unit.DAY):
            yield float(max(round(gap), 1))
        else:
            yield float(f"{gap:.12g}")
            yield float(gaps.sum() / np.rint(gaps / gap).sum())  # rounded times, as 2020.083
    if (gaps % 1 == 0).all() and gaps.max() < 2**53:
        yield float(np.gcd.reduce(gaps.astype(np.int64)))


def _local(times: pl.Series) -> pl.Series:
    return times.dt.replace_time_zone(None) if getattr(times.dtype, "time_zone", None) else times


def _by_calendar(times: pl.Series, move: Callable[[pl.Series], pl.Series]) -> pl.Series:
    moved, zone = move(_local(times)), getattr(times.dtype, "time_zone", None)
    if zone is None:
        return moved
    # A time that the clocks skip becomes the one an hour later.
    exact, next_hour = (
        one.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for one in (moved, moved.dt.offset_by("1h"))
    )
    return exact.fill_null(next_hour)
