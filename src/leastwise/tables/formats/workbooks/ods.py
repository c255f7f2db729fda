"""The markup of OpenDocument's ods."""

import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from leastwise.tables.formats.workbooks.markup import Markup, sums_up

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_STYLE = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_ERROR = re.compile(r"#[A-Z/0]+[!?]?|Err:\d+")


class Ods:
    def __init__(self, archive: zipfile.ZipFile, hidden: bool) -> None:
        content = ElementTree.fromstring(archive.read("content.xml"))
        unseen = {
            style.get(f"{_STYLE}name")
            for style in content.iter(f"{_STYLE}style")
            if not hidden and any(one.get(f"{_TABLE}display") == "false" for one in style)
        }
        tables = content.iterfind(f"{_OFFICE}body/{_OFFICE}spreadsheet/{_TABLE}table")
        shown = (table for table in tables if table.get(f"{_TABLE}style-name") not in unseen)
        self._tables = {table.attrib[f"{_TABLE}name"]: table for table in shown}
        self.sheets = list(self._tables)

    def markup(self, sheet: str) -> Markup:
        markup = Markup()
        for rows, columns, cell in self._cells(sheet):
            markup.height, markup.width = rows.stop, max(markup.width, columns.stop)
            row, column, kind = rows.start, columns.start, cell.get(f"{_OFFICE}value-type")
            if spanned := cell.get(f"{_TABLE}number-rows-spanned"):
                markup.merged.append((column, row, row + int(spanned) - 1))
            if kind == "percentage":
                markup.percent.update(columns)
            if (stated := cell.get(f"{_TABLE}formula")) is None:
                continue
            # As a spreadsheet shows it: of:=SUM([.B2:.B7]) is SUM(B2:B7).
            formula = re.sub(r"\[\.|\]|(?<=:)\.", "", stated.partition("=")[2])
            if sums_up(formula, column):
                markup.sums[row].add(column)
            if _ERROR.fullmatch(shown := "".join(cell.itertext()).strip()):
                markup.corrections[column][row] = shown if shown[0] == "#" else "#ERROR!"
            elif kind is None and not len(cell):
                markup.note_uncomputed(column, row, formula)
        return markup

    def _cells(self, sheet: str) -> Iterator[tuple[range, range, Element]]:
        """Yield each cell that holds something, with the rows and columns that repeat it."""
        rows = range(0)
        for row in self._tables[sheet].iter(f"{_TABLE}table-row"):
            rows, columns = _following(rows, row.get(f"{_TABLE}number-rows-repeated")), range(0)
            for cell in row:
                columns = _following(columns, cell.get(f"{_TABLE}number-columns-repeated"))
                if len(cell) or {f"{_OFFICE}value-type", f"{_TABLE}formula"} & cell.attrib.keys():
                    yield rows, columns, cell


def _following(span: range, times: str | None) -> range:
    return range(span.stop, span.stop + int(times or 1))
