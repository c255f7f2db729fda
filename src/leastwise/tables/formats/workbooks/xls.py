"""The markup of Excel's old binary format, of which Calamine shows no formulas or formats."""

import io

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
        return Markup(height=row + 1, width=column + 1, merged=merged)
