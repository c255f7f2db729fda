"""The markup of Excel's old binary format, of which Calamine shows no formulas or formats."""

import io
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from leastwise.tables.formats.workbooks.markup import Markup


class Xls:
    """Its 65,536 rows of 256 cells are within any limit, so it can be loaded unseen."""

    def __init__(self, content: bytes, hidden: bool) -> None:
        self._book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        described = self._book.sheets_metadata
        self.sheets = [s.name for s in described if hidden or s.visible == SheetVisibleEnum.Visible]

    def markup(self, sheet: str) -> Markup:
        cells = self._book.get_sheet_by_name(sheet, load_merged_cells=True)
        row, column = cells.end or (-1, -1)
        merged = [(at, top, bottom) for (top, at), (bottom, _) in cells.merged_cell_ranges]
        markup = Markup(height=row + 1, width=column + 1, merged=merged)
        for at, values in enumerate(zip(*cells.to_python(skip_empty_area=False), strict=True)):
            if _holds_lengths(values):
                markup.corrections[at] = {
                    row: _length(day) for row, day in enumerate(values) if isinstance(day, date)
                }
        return markup


def _holds_lengths(values: Sequence[Any]) -> bool:
    """Times of 24 hours or more come as dates, early in the year from which a sheet counts."""
    years = {value.year for value in values if isinstance(value, date)}
    return years == {1900} or (years == {1904} and any(isinstance(v, time) for v in values))


def _length(day: date) -> timedelta:
    moment = day if isinstance(day, datetime) else datetime.combine(day, time())
    if day.year == 1904:
        return moment - datetime(1904, 1, 1)
    # Excel counts a 29 February 1900.
    return moment - datetime(1899, 12, 31 if day.month < 3 else 30)
