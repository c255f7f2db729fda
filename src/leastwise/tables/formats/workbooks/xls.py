"""The markup of Excel's old binary format, of which Calamine shows no formulas or formats."""

import io
from datetime import date, time

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from leastwise.tables.formats.workbooks.markup import Markup, bare_format


class Xls:
    """Its 65,536 rows of 256 cells are within any limit, so it can be loaded unseen."""

    def __init__(self, content: bytes, hidden: bool) -> None:
        self._content = content
        self._book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        described = self._book.sheets_metadata
        self.sheets = [s.name for s in described if hidden or s.visible == SheetVisibleEnum.Visible]

    def markup(self, sheet: str) -> Markup:
        cells = self._book.get_sheet_by_name(sheet, load_merged_cells=True)
        row, column = cells.end or (-1, -1)
        merged = [(at, top, bottom) for (top, at), (bottom, _) in cells.merged_cell_ranges]
        markup = Markup(height=row + 1, width=column + 1, merged=merged)
        doubtful = [
            (row, column)
            for row, values in enumerate(cells.to_python(skip_empty_area=False))
            for column, value in enumerate(values)
            if isinstance(value, time) or (isinstance(value, date) and value.year in (1900, 1904))
        ]
        if doubtful:
            self._note_times(sheet, doubtful, markup)
        return markup

    def _note_times(self, sheet: str, places: list[tuple[int, int]], markup: Markup) -> None:
        """Only xlrd shows the number and the format behind a time, and it is much slower."""
        import xlrd

        try:
            book = xlrd.open_workbook(
                file_contents=self._content,
                formatting_info=True,
                on_demand=True,
                logfile=io.StringIO(),
            )
            cells = book.sheet_by_name(sheet)
        except (xlrd.XLRDError, xlrd.compdoc.CompDocError) as error:
            raise ValueError(error) from error
        for row, column in places:
            style = book.xf_list[cells.cell_xf_index(row, column)]
            code = bare_format(book.format_map[style.format_key].format_str or "")
            markup.note_time(column, row, cells.cell_value(row, column), code, book.datemode == 1)
