"""Dates, times and durations in the column's own time zone: their parts, and their days."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import polars as pl

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.formula.functions import DAYS_OF_YEAR
from leastwise.frame.rows import as_numbers
from leastwise.tables.cells.dates import parse_durations
from leastwise.tables.frames import FrameSource
from leastwise.tables.source import Conventions, Kind

_POLARS_NAMES = {"yearday": "ordinal_day"}


def date_part(part: str, column: str, dates: pl.Series, known: Conventions | None) -> Floats:
    """Return one of the `DATE_PARTS` of each date. Monday is 1, and weeks are ISO's."""
    if known and known.periods and dates.dtype.is_numeric():
        dates = _first_days(dates, known.periods)
    if dates.dtype == pl.Date:
        dates = dates.cast(pl.Datetime("ms"))
    if not (dates.dtype == pl.Datetime or (dates.dtype == pl.Time and part == "hour")):
        raise LeastwiseError(f"{part}() needs a column of dates, which {column!r} is not.")
    if part in DAYS_OF_YEAR:
        return _day_in_year(part, dates)
    values: pl.Series = getattr(dates.dt, _POLARS_NAMES.get(part, part))()
    return values.cast(pl.Float64).to_numpy()


def _day_in_year(part: str, dates: pl.Series) -> Floats:
    """25 December is monthday 1225. November's 4th Thursday is nthday 1144, and May's last Monday
    is lastday 501; a day that is not its month's last of that weekday has lastday 0."""
    month, day, weekday = map(as_numbers, (dates.dt.month(), dates.dt.day(), dates.dt.weekday()))
    if part == "monthday":
        return 100 * month + day
    if part == "nthday":
        return 100 * month + 10 * ((day + 6) // 7) + weekday
    return (100 * month + weekday) * (day + 7 > as_numbers(dates.dt.month_end().dt.day()))


def _first_days(counts: pl.Series, per_year: int) -> pl.Series:
    """Date Stata's periods. Its weeks start again on each 1 January."""
    count = pl.lit(counts.cast(pl.Float64).floor().cast(pl.Int64, strict=False))
    year, period = 1960 + count // per_year, count % per_year
    if per_year == 52:
        return pl.select(pl.date(year, 1, 1) + pl.duration(days=7 * period)).to_series()
    return pl.select(pl.date(year, 1 + period * (12 // per_year), 1)).to_series()


def stated_days(text: str, column: pl.DataType) -> float:
    """Return the days that a formula's text stands for, beside a column of this type."""
    if column in (pl.Time, pl.Duration):
        if (length := parse_durations(pl.Series([text]))).has_nulls():
            raise LeastwiseError(f'{text!r} is not a time or a duration; write it as "14:30".')
        return float(as_numbers(length)[0])
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise LeastwiseError(f'{text!r} is not a date; write it as "2024-03-31".') from None
    zone = getattr(column, "time_zone", None)
    if zone is None and moment.utcoffset():
        raise LeastwiseError(f"{text!r} has a time zone, but its column has none. Leave it out.")
    return (
        moment.replace(tzinfo=moment.tzinfo or (ZoneInfo(zone) if zone else UTC)).timestamp()
        / 86_400
    )


def to_days(values: pl.Series, conventions: Conventions | None) -> Floats:
    """Return the days that a user's values of a model's column stand for. Numbers are days."""
    if values.dtype.is_numeric():
        return as_numbers(values)
    name, known = values.name, {values.name: conventions or Conventions()}
    table = FrameSource(values.to_frame()).read({name: Kind.DATE}, known)
    return as_numbers(pl.concat(batch.frame for batch in table.batches()).to_series())


def from_days(days: Floats, conventions: Conventions | None) -> pl.Series:
    """Return days as what the model's column held: dates in its zone, times or durations."""
    known = conventions or Conventions()
    ticks = (pl.Series(days) * 86_400_000).round().cast(pl.Int64)
    if known.temporal == "duration":
        return ticks.cast(pl.Duration("ms"))
    if known.temporal == "time":
        return (ticks % 86_400_000 * 1_000_000).cast(pl.Time)
    return ticks.cast(pl.Datetime("ms", known.zone))
