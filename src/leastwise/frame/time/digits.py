"""Dates written as whole numbers: 20241 for a quarter, 202401 for a month, 20240131 for a day."""

import polars as pl

from leastwise.tables.cells.dates import with_first_days
from leastwise.tables.cells.stored_values import as_text

QUARTER_DIGITS = 5
FORMS = {QUARTER_DIGITS: "YYYYQ", 6: "YYYYMM", 8: "YYYYMMDD"}


def digits_of(numbers: pl.Series) -> int:
    """Return the count of digits, if all the numbers are dates that are written alike; or 0."""
    if not numbers.dtype.is_numeric() or not len(known := numbers.drop_nulls().drop_nans()):
        return 0
    digits = len(as_text(known[:1])[0])
    if digits not in FORMS or as_dates(known.head(20), digits).has_nulls():  # the quick way out
        return 0
    return 0 if as_dates(known.unique(), digits).has_nulls() else digits


def as_dates(numbers: pl.Series, digits: int) -> pl.Series:
    """Return the first day of each period. What names none is a gap."""
    cells = as_text(numbers)
    cells = cells.set((cells.str.len_bytes() != digits).fill_null(True), None)
    if digits == QUARTER_DIGITS:
        cells = cells.str.replace(r"(\d)$", "Q${1}")
    return with_first_days(cells).str.to_date("%Y-%m-%d", strict=False)


def as_digits(dates: pl.Series, digits: int) -> pl.Series:
    if digits == QUARTER_DIGITS:
        return dates.dt.year().cast(pl.Int64) * 10 + dates.dt.quarter()
    return dates.dt.to_string("%Y%m%d").str.head(digits).cast(pl.Int64)
