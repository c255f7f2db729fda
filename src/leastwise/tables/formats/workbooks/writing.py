"""Writing xlsx files, in which a text is always a text."""

from collections.abc import Iterable
from typing import Any

import polars as pl
import xlsxwriter
from xlsxwriter.worksheet import Worksheet

from leastwise.errors import LeastwiseError
from leastwise.tables.cells.readings import BLANK_TEXTS
from leastwise.tables.cells.stored_values import TEXT_TYPES, widened
from leastwise.tables.source import nameless

# Excel's limits.
MOST_COLUMNS = 16_384
_MOST_ROWS, _LONGEST_TEXT, _DIGITS, _FIRST_YEAR = 1_048_575, 32_767, 15, 1901
_NUMERAL = r"^-?(0|[1-9]\d*)(\.\d+([eE][+-]?\d+)?|[eE][+-]\d+)?$"
_TIME_FORMATS = {
    pl.Date: "yyyy-mm-dd",
    pl.Datetime: "yyyy-mm-dd hh:mm:ss",
    pl.Time: "hh:mm:ss",
    pl.Duration: "[h]:mm:ss",
}


class _Sheet(Worksheet):  # type: ignore[misc]
    def write_string(self, row: int, column: int, text: str, style: Any = None) -> None:
        if len(text) > _LONGEST_TEXT:
            raise LeastwiseError(
                f"{text[:20]!r}... has more than the {_LONGEST_TEXT:,} characters of a workbook's "
                "cell. Write another kind of file."
            )
        if text.startswith("<r>"):  # XlsxWriter would take it for markup of its own
            self.write_rich_string(row, column, "<", "r", text[2:], *filter(None, [style]))
        else:
            super().write_string(row, column, text, style)


def new_workbook(destination: Any, **options: Any) -> Any:
    book = xlsxwriter.Workbook(destination, options)
    book.worksheet_class = _Sheet
    return book


def write_sheet(frames: Iterable[pl.DataFrame], destination: Any) -> None:
    """Stream frames to a workbook's one sheet."""
    with new_workbook(destination, constant_memory=True, use_zip64=True) as book:
        sheet, rows = book.add_worksheet(), 0
        styles = {kind: book.add_format({"num_format": how}) for kind, how in _TIME_FORMATS.items()}
        for frame in frames:
            if rows + frame.height > _MOST_ROWS or frame.width > MOST_COLUMNS:
                raise LeastwiseError(
                    f"a workbook holds {_MOST_ROWS:,} rows of {MOST_COLUMNS:,} columns, and there "
                    "are more. Write .csv or .parquet."
                )
            if not rows:
                _write_header(sheet, frame.columns, book.add_format({"bold": True, "bottom": 1}))
            columns = [_writable(column.name, nameless(column)) for column in frame]
            writers = [(_writer(sheet, one), styles.get(one.dtype.base_type())) for one in columns]
            for row, cells in enumerate(
                zip(*(c.to_list() for c in columns), strict=True), rows + 1
            ):
                for place, (cell, (write, style)) in enumerate(zip(cells, writers, strict=True)):
                    if cell is not None:
                        write(row, place, cell, style)
            rows += frame.height


def _write_header(sheet: Any, names: Iterable[str], style: Any) -> None:
    sheet.freeze_panes(1, 0)
    for place, name in enumerate(names):
        sheet.set_column(place, place, min(max(len(name), 17) + 2, 40))
        sheet.write_string(0, place, name, style)


def _writer(sheet: Any, column: pl.Series) -> Any:
    if column.dtype.is_temporal():
        return sheet.write_datetime
    if column.dtype == pl.Boolean:
        return sheet.write_boolean
    return sheet.write_number if column.dtype.is_numeric() else sheet.write_string


def _writable(name: str, column: pl.Series) -> pl.Series:
    """What a workbook would change, such as a long identifier or a time zone, becomes text."""
    dtype = column.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise LeastwiseError(f"a workbook cannot hold column {name!r} ({dtype}). Write .parquet.")
    if dtype.is_float():
        column = widened(column).fill_nan(None)
        return column.cast(pl.String) if column.is_infinite().any() else column
    if dtype in TEXT_TYPES or dtype.is_numeric():
        return _typed(column.cast(pl.String))
    if dtype in (pl.Date, pl.Datetime):
        fits = not getattr(dtype, "time_zone", None) and (column.dt.year() >= _FIRST_YEAR).all()
        return column if fits else column.cast(pl.String)
    return column


def _typed(cells: pl.Series) -> pl.Series:
    """A text file's cells come as text. They become numbers or dates, unless they may be codes."""
    filled = cells.set(cells.is_in(BLANK_TEXTS).fill_null(False), None)
    if not filled.count():
        return cells
    if filled.str.contains(r"^(19[1-9]\d|2\d{3})-\d\d-\d\d$").all():
        dates = filled.str.to_date("%Y-%m-%d", strict=False)
        return dates if dates.count() == filled.count() else cells
    if not filled.str.contains(_NUMERAL).all():
        return cells
    numbers = filled.cast(pl.Float64)
    is_identifier = filled.str.contains(rf"^-?\d{{{_DIGITS + 1},}}$").any()
    are_serial = filled.str.contains(r"\.\d+0$").any() and numbers.n_unique() < filled.n_unique()
    return cells if is_identifier or are_serial or numbers.is_infinite().any() else numbers
