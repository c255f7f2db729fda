"""The parts of a date, in the column's own time zone."""

import polars as pl

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError

_POLARS_NAMES = {"yearday": "ordinal_day"}


def date_part(part: str, column: str, dates: pl.Series) -> Floats:
    """Return the year, month, weekday (Monday is 1), hour or day of the year of each date."""
    if dates.dtype == pl.Date:
        dates = dates.cast(pl.Datetime("ms"))
    if not (dates.dtype == pl.Datetime or (dates.dtype == pl.Time and part == "hour")):
        raise LeastwiseError(f"{part}() needs a column of dates, which {column!r} is not.")
    values: pl.Series = getattr(dates.dt, _POLARS_NAMES.get(part, part))()
    return values.cast(pl.Float64).to_numpy()
