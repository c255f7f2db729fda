"""Dates and times as people write them."""

import re

import polars as pl

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d|[0-3]\d-[0-3]\d-\d\d"
_DAY = r"\d\d?(?:\.|st|nd|rd|th)?"
_NAMED = (
    rf"(?:{_DAY}[- ]{_MONTH}[a-z]*\.?|{_MONTH}[a-z]*\.? {_DAY}),?[- ](?:\d{{4}}|\d\d)"
    rf"|\d\d?{_MONTH}\d{{4}}|\d\d{_MONTH}\d\d"  # as Stata and SAS write them
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_CLOCK = r"(?:[01]?\d|2[0-3]):\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_ZONE = r"z|utc|[+-]\d\d(?::?\d\d)?"
_MOMENT = (
    rf"(?i)^(?:{_WEEKDAY})?(?<day>{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED})"
    rf"(?:(?:[t:]|,? +)(?<clock>{_CLOCK}) ?(?<zone>{_ZONE})?)?$"
)
_ISO_BASIC = r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d(?:\.\d+)?(?:Z|[+-]\d\d(?:\d\d)?)?)$"
_ISO_DAY = r"^\d{4}-\d\d-\d\d$"
ISO_MOMENT = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?"
_ENOUGH_TO_SHOW = 20  # cells, for the way in which a column is written
# As spreadsheets and pandas write durations, and as ISO 8601 does.
_ELAPSED = r"^(?:(-?\d+) days?,? )?([+-])?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$"
_ISO_ELAPSED = r"^(-)?P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?$"
DURATION_LIKE = rf"{_ELAPSED}|^-?P(?:\d+D|(?:\d+D)?T(?:[\d.]+[HMS])+)$"
DATE_LIKE = rf"{_MOMENT}|{_ISO_BASIC}|^{_CLOCK}$"
_YEAR_MONTH, _MONTH_YEAR = r"^(\d{4})[-/](0[1-9]|1[0-2])$", r"^(0[1-9]|1[0-2])[-/](\d{4})$"
_NAMED_MONTH = rf"(?i)^({_MONTH}[a-z]*)\.?[- ](\d{{4}})$"
_YEAR = r"(?:1[789]|2[01])\d\d"
_QUARTER = rf"(?i)^({_YEAR})[- ]?q"
MONTH_LIKE = f"{_YEAR_MONTH}|{_MONTH_YEAR}|{_NAMED_MONTH}|{_QUARTER}[1-4]$"
# Only where dates are asked for: otherwise 202401 is a number.
_DIGITS = rf"^({_YEAR})(0[1-9]|1[0-2])([0-3]\d)?$"


def with_first_days(cells: pl.Series) -> pl.Series:
    """Write a month or a quarter, such as Jan 2024, 202401 or 2024Q1, as its first day."""
    if not cells.str.contains(f"{MONTH_LIKE}|{_DIGITS}").any():
        return cells
    cells = cells.str.replace(_DIGITS, "${1}-${2}-${3}").str.replace(r"^(\d{4}-\d\d)-$", "${1}")
    for quarter in range(1, 5):
        cells = cells.str.replace(f"{_QUARTER}{quarter}$", f"${{1}}-{3 * quarter - 2:02}")
    cells = cells.str.replace(_YEAR_MONTH, "${1}-${2}-01")
    return cells.str.replace(_MONTH_YEAR, "${2}-${1}-01").str.replace(_NAMED_MONTH, "1 ${1} ${2}")


def punctuated(cells: pl.Series) -> pl.Series:
    """Write ISO 8601's basic form, 20240131T103000, in its usual one."""
    return cells.str.replace(_ISO_BASIC, "${1}-${2}-${3}T${4}:${5}:${6}")


def parse_dates(cells: pl.Series, order: str, century: int) -> tuple[pl.Series, pl.Series]:
    """Read dates or moments as their clocks showed them, and any offsets from UTC.

    All else becomes null. Two-digit years fall in the hundred years from `century`.
    """
    no_offsets = pl.Series(dtype=pl.Duration("us")).clear(len(cells))
    if cells.str.contains(_ISO_DAY).all():
        return cells.str.to_date("%Y-%m-%d", strict=False), no_offsets
    parts = punctuated(cells).str.extract_groups(_MOMENT).struct.unnest()
    days = _days(parts["day"], order, century)
    if parts["clock"].null_count() == len(cells):
        return days, no_offsets
    clock = _time(pl.col("clock").fill_null("0:00"))
    clocks, offsets = parts.select(
        clock=pl.lit(days).dt.combine(clock), offset=_offset(pl.col("zone"))
    )
    return clocks, offsets


def layouts_of(cells: pl.Series) -> frozenset[str]:
    """Return how some of the dates are written, with 9 for a digit and a for a letter."""
    some = cells.gather_every(len(cells) // _ENOUGH_TO_SHOW + 1).to_list()
    unusual = (cell for cell in some if not re.fullmatch(ISO_MOMENT, cell))
    return frozenset(re.sub(r"\d", "9", re.sub(r"[^\W\d]", "a", cell)) for cell in unusual)


def written_years(cells: pl.Series) -> frozenset[int]:
    """Return the years of dates, without the centuries of those that do not state them."""
    years = cells.str.extract(r"^(\d{4})[-/.]")
    if years.has_nulls():
        days = cells.filter(years.is_null()).unique().str.extract(_MOMENT)
        years = years.append(days.str.extract(r"(\d+)$"))
    return frozenset(years.unique().cast(pl.Int32, strict=False).drop_nulls())


def have_offsets(cells: pl.Series) -> bool:
    return bool(cells.str.contains(rf"(?i):\d\d(?:\.\d+)?(?: ?[ap]m)? ?(?:{_ZONE})$").any())


def temporal_type(cells: pl.Series) -> type[pl.DataType]:
    """Tell dates from times of day, and those from durations, which may pass 24 hours."""
    clocks, elapsed = cells.str.contains(rf"(?i)^{_CLOCK}$"), cells.str.contains(DURATION_LIKE)
    if 2 * (clocks | elapsed).sum() <= cells.count():
        return pl.Datetime
    return pl.Duration if (elapsed & ~clocks).any() else pl.Time


def are_ratios(cells: pl.Series) -> bool:
    """Tell mixtures such as 70:30 from hours and minutes."""
    left, right = cells.str.extract_groups(r"^(\d\d?):(\d\d?)$").struct.unnest().cast(pl.Int16)
    return bool((left + right).eq_missing(100).all())


def parse_times(cells: pl.Series) -> pl.Series:
    """Read times of day; all else becomes null."""
    return cells.to_frame().select(_time(pl.first())).to_series()


def parse_durations(cells: pl.Series) -> pl.Series:
    """Read lengths of time, such as 36:30:00, 1 days 12:30:00 or P1DT12H30M; all else is null."""

    def seconds(pattern: str, *scales: int) -> pl.Expr:
        """A scale is the seconds in a group's unit, or 0 for the sign of the later groups."""
        total = pl.lit(0.0)
        for group, scale in reversed(list(enumerate(scales, 1))):
            text = pl.first().str.extract(pattern, group)
            if scale:
                total = total + scale * text.cast(pl.Float64, strict=False).fill_null(0)
            else:
                total = pl.when(text == "-").then(-total).otherwise(total)
        return total

    usual = seconds(_ELAPSED, 86_400, 0, 3_600, 60, 1)
    iso = seconds(_ISO_ELAPSED, 0, 86_400, 3_600, 60, 1)
    ticks = pl.when(pl.first().str.contains(DURATION_LIKE)).then(((usual + iso) * 1e6).round())
    microseconds = cells.to_frame().select(ticks.cast(pl.Int64, strict=False)).to_series()
    return microseconds.cast(pl.Duration("us"))


def date_order(cells: pl.Series) -> str | None:
    """Return the order of day and month that most cells prove, if any do."""
    first, second = _leading_numbers(cells)
    days, months = (first > 12).sum(), (second > 12).sum()
    return None if days == months == 0 else "day-first" if days >= months else "month-first"


def two_way_dates(cells: pl.Series) -> pl.Series:
    """Mark the cells, such as 03/04/2024, that depend on the order of day and month.

    Cells of another form get null.
    """
    first, second = _leading_numbers(cells)
    return (first != second) & (first <= 12) & (second <= 12)


def _leading_numbers(cells: pl.Series) -> list[pl.Series]:
    dates = cells.str.extract(rf"(?i)^(?:{_WEEKDAY})?({_YEAR_LAST})\b")
    return dates.str.extract_groups(r"^(\d+)\D(\d+)").struct.unnest().cast(pl.Int8).get_columns()


def _days(cells: pl.Series, order: str, century: int) -> pl.Series:
    text = cells.str.replace(rf"(?i)^(\d+)({_MONTH})(\d+)$", "${1}-${2}-${3}")
    text = text.str.replace_all(rf"(?i)({_MONTH}|\d)[a-z]+", "$1")
    text = text.str.replace_all(r"[-/., ]+", "-")
    short = text.str.extract(r"^\w{1,3}-\w+-(\d\d)$").cast(pl.Int32, strict=False)
    if short.count():
        years = (century + (short - century) % 100).cast(pl.String)
        text = (text.str.head(-2) + years).fill_null(text)
    shapes = {
        r"^\d{4}": "%Y-%m-%d",
        r"^\d\d?-\d": "%d-%m-%Y" if order == "day-first" else "%m-%d-%Y",
        r"^\d\d?-\pL": "%d-%b-%Y",
        r"^\pL": "%b-%d-%Y",
    }
    readings = [
        pl.when(pl.first().str.contains(shape)).then(pl.first()).str.to_date(layout, strict=False)
        for shape, layout in shapes.items()
    ]
    return text.to_frame().select(pl.coalesce(readings)).to_series()


def _time(clock: pl.Expr) -> pl.Expr:
    text = clock.str.replace(" ", "").str.replace(r"^(\d+:\d\d)(\pL*)$", "${1}:00${2}")
    return pl.coalesce(text.str.to_time(f, strict=False) for f in ("%H:%M:%S%.f", "%I:%M:%S%.f%p"))


def _offset(zone: pl.Expr) -> pl.Expr:
    hours = zone.str.extract(r"(\d\d)").cast(pl.Int64).fill_null(0)
    minutes = zone.str.extract(r"\d\d:?(\d\d)").cast(pl.Int64).fill_null(0)
    sign = pl.when(zone.str.starts_with("-")).then(-1).otherwise(1)
    return pl.when(zone.is_not_null()).then(pl.duration(minutes=sign * (60 * hours + minutes)))
