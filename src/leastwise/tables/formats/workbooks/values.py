"""A sheet's cells as columns: all of them as text, and the true numbers as numbers too."""

import io
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import polars as pl
from python_calamine import CalamineWorkbook, CellError

from leastwise.tables.cells.dates import parse_durations
from leastwise.tables.cells.stored_values import as_text
from leastwise.tables.formats.workbooks.markup import Markup

_NUMBERS = (float, int)


def read_columns(
    content: bytes, sheet: str, markup: Markup
) -> tuple[dict[int, pl.Series], dict[int, pl.Series]]:
    """Return the texts and the numbers by their column from 0, from the first that is filled."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
        skip_empty_area=False, preserve_errors=True, empty_as_none=True
    )
    height, width = max(len(rows), markup.height), len(rows[0]) if rows else 0
    texts, numbers = dict[int, pl.Series](), dict[int, pl.Series]()
    for at in range(max(width, markup.width)):
        values: list[Any] = [row[at] for row in rows] if at < width else []
        values += [None] * (height - len(values))
        for row, value in markup.corrections.get(at, {}).items():
            values[row] = value
        number = pl.Series([v if type(v) in _NUMBERS else None for v in values], dtype=pl.Float64)
        text = as_text(number).fill_null(_written(values))
        if texts or text.count():
            texts[at], numbers[at] = text.alias(str(at)), number
    return texts, numbers


def _written(values: Sequence[Any]) -> pl.Series:
    """Write all but the numbers as a text file would hold them."""
    others = {row: v for row, v in enumerate(values) if v is not None and type(v) not in _NUMBERS}
    texts = pl.Series([_text(value) for value in others.values()], dtype=pl.String)
    if (stated := texts.str.contains(r"^-?PT\d+H\d+M[\d.]+S$")).any():  # as ods has long times
        lengths = [_text(length) for length in parse_durations(texts.filter(stated))]
        texts = texts.scatter(stated.arg_true(), lengths)
    return pl.Series(dtype=pl.String).clear(len(values)).scatter(list(others), texts)


def _text(value: object) -> str | None:
    match value:
        case bool():
            return "true" if value else "false"
        case CellError():
            return value.value
        case timedelta():  # as a sheet shows it: 36:30:00
            hours, rest = divmod(abs(value), timedelta(hours=1))
            sign = "-" if value < timedelta(0) else ""
            return f"{sign}{hours:02}:{str(rest).partition(':')[2]}"
    return str(value) or None
