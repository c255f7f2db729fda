"""Dates and times as people write them."""

import polars as pl

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d|[0-3]\d-[0-3]\d-\d\d"
_DAY = r"\d\d?(?:\.|st|nd|rd|th)?"
_NAMED = rf"(?:{_DAY}[- ]{_MONTH}[a-z]*\.?|{_MONTH}[a-z]*\.? {_DAY}),?[- ](?:\d{{4}}|\d\d)"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_CLOCK = r"(?:[01]?\d|2[0-3]):\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_ZONE = r"z|utc|[+-]\d\d(?::?\d\d)?"
_MOMENT = (
    rf"(?i)^(?:{_WEEKDAY})?(?<day>{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED})"
    rf"(?:(?:t|,? +)(?<clock>{_CLOCK}) ?(?<zone>{_ZONE})?)?$"
)
DATE_LIKE = rf"{_MOMENT}|^{_CLOCK}$"


def parse_dates(cells: pl.Series, order: str) -> pl.Series:
    """Read dates or moments (in UTC); all else becomes null."""
    if cells.str.contains(r"^\d{4}-\d\d-\d\d$").all():
        return cells.str.to_date("%Y-%m-%d", strict=False)
    parts = cells.str.extract_groups(_MOMENT).struct.unnest()
    days = _days(parts["day"], order)
    if parts["clock"].null_count() == len(cells):
        return days
    clock = _time(pl.col("clock").fill_null("0:00"))
    return parts.select(pl.lit(days).dt.combine(clock) - _offset(pl.col("zone"))).to_series()


def are_times(cells: pl.Series) -> bool:
    """Tell whether most cells are a time of day alone."""
    return 2 * cells.str.contains(rf"(?i)^{_CLOCK}$").sum() > cells.count()


def parse_times(cells: pl.Series) -> pl.Series:
    """Read times of day; all else becomes null."""
    return cells.to_frame().select(_time(pl.first())).to_series()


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


def _days(cells: pl.Series, order: str) -> pl.Series:
    text = cells.str.replace_all(rf"(?i)({_MONTH}|\d)[a-z]+", "$1")
    text = text.str.replace_all(r"[-/., ]+", "-")
    numeric = "%d-%m" if order == "day-first" else "%m-%d"
    shapes = {r"^\d{4}": "%Y-%m-%d"}
    for start, layout in [(r"\d\d?-\d+", numeric), (r"\d+-\pL+", "%d-%b"), (r"\pL+-\d+", "%b-%d")]:
        shapes[rf"^{start}-\d{{4}}$"] = f"{layout}-%Y"
        shapes[rf"^{start}-\d\d$"] = f"{layout}-%y"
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
    return pl.duration(minutes=sign * (60 * hours + minutes))
