"""Which values are the same label, whatever their stored type, and how one is written."""

import numpy as np
import polars as pl

from leastwise.tables.cells.stored_values import as_text, widened
from leastwise.tables.source import nameless

Level = str | float | int | bool

# Numbers that agree this far are one level, as in R: 0.1 + 0.2 is 0.3.
_DIGITS = 15

# Python hashes so many in the time that Polars takes to plan a query.
FEW_LABELS = 1000


def label(value: Level, places: int | None = None) -> str:
    if isinstance(value, float) and places is not None:
        return f"{value:.{places}f}"
    if isinstance(value, float):
        rounded = value if value.is_integer() else float(f"{value:.{_DIGITS}g}")
        return repr(rounded + 0.0).removesuffix(".0")
    return str(value)


def comparable(series: pl.Series) -> pl.Series:
    """Return values that are equal whenever the user would call them the same level."""
    if series.dtype.is_temporal():
        return _written_times(series)
    if not series.dtype.is_float():
        return series
    if series.dtype == pl.Float32:
        return widened(series)
    whole = series == series.floor()  # these may be identifiers, of 16 digits
    return series if whole.all() else series.zip_with(whole, series.round_sig_figs(_DIGITS))


def _written_times(times: pl.Series) -> pl.Series:
    """Write times as the clocks of their own zone showed them."""
    zone = getattr(times.dtype, "time_zone", None)
    clocks = times.dt.replace_time_zone(None) if zone else times
    text = clocks.dt.to_string("iso").str.replace(r"(:\d\d)\.0+$", "${1}")
    text = text.str.strip_suffix(" 00:00:00")
    if zone and (twice := clocks.dt.replace_time_zone(zone, ambiguous="null").is_null()).any():
        return (text + times.dt.to_string("%:z")).zip_with(twice, text)
    return text


def as_labels(series: pl.Series) -> pl.Series:
    """Return sortable labels of clusters, groups or folds, the same whatever their stored type."""
    series = comparable(nameless(series))
    if series.dtype.is_float():
        return series.fill_nan(None)
    return series if series.dtype.is_numeric() else series.cast(pl.String)


def first_words(column: pl.Series, count: int) -> pl.Series:
    """Return so many words from the start of each label, with single spaces; all of it for 0."""
    if not count:
        return column
    words = as_text(nameless(column)).str.extract(rf"\S+(?:\s+\S+){{0,{count - 1}}}", 0)
    return words.str.replace_all(r"\s+", " ") if count > 1 else words


def without_nan(column: pl.Series) -> pl.Series:
    column = nameless(column)
    return column.fill_nan(None) if column.dtype.is_float() else column


def distinct(column: pl.Series) -> set[Level]:
    """Return the labels that occur."""
    if is_short_text(column):
        return set(column.to_list()) - {None}
    if isinstance(column.dtype, pl.Enum):
        present = np.flatnonzero(np.bincount(column.drop_nulls().to_physical().to_numpy()))
        return set(column.dtype.categories.gather(present).to_list())
    return set(comparable(column.unique()).drop_nulls().to_list())


def is_short_text(column: pl.Series) -> bool:
    return len(column) <= FEW_LABELS and isinstance(column.dtype, pl.String)
