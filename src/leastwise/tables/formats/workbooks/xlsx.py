"""The markup of Excel's xlsx. Elements are found by their local names, under any namespace."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from string import digits
from typing import IO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from leastwise.tables.formats.workbooks.markup import Markup, bare_format, column_number, sums_up

_BUILT_IN_FORMATS = {"9": "0%", "10": "0%"}
_BUILT_IN_FORMATS |= dict.fromkeys(["14", "15", "16", "17", "22"], "yyyy-mm-dd")
_BUILT_IN_FORMATS |= dict.fromkeys(["18", "19", "20", "21", "45", "47"], "h:mm:ss")


class Xlsx:
    def __init__(self, archive: zipfile.ZipFile, hidden: bool) -> None:
        self._archive = archive
        self._book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.attrib["Target"] for link in links}
        self._members = {}
        for sheet in self._book.iterfind("{*}sheets/*"):
            target = targets[next((v for key, v in sheet.items() if key.endswith("}id")), None)]
            shown = hidden or sheet.get("state", "visible") == "visible"
            if shown and "chartsheets/" not in target:
                member = target[1:] if target[0] == "/" else f"xl/{target}"
                self._members[sheet.attrib["name"]] = member
        self.sheets = list(self._members)

    def markup(self, sheet: str) -> Markup:
        reader = _SheetReader(self._number_formats(), self._states("workbookPr", "date1904"))
        with self._archive.open(self._members[sheet]) as xml:
            for element in _rows_and_merges(xml):
                if element.tag.endswith("row"):
                    reader.add_row(element)
                else:
                    reader.add_merge(element.attrib["ref"])
        # A program that cannot compute stores 0, and asks for everything to be computed on opening.
        if self._states("calcPr", "fullCalcOnLoad"):
            reader.distrust_zeros()
        return reader.markup

    def _states(self, element: str, flag: str) -> bool:
        return any(one.get(flag) in ("1", "true") for one in self._book.iterfind("{*}" + element))

    def _number_formats(self) -> dict[str, str]:
        """Return the format of each style that shows a percentage, a date or a time."""
        if "xl/styles.xml" not in self._archive.namelist():
            return {}
        styles = ElementTree.fromstring(self._archive.read("xl/styles.xml"))
        own = styles.iterfind("{*}numFmts/{*}numFmt")
        codes = _BUILT_IN_FORMATS | {one.get("numFmtId"): one.get("formatCode", "") for one in own}
        used = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/*"))
        bare = enumerate(map(bare_format, used))
        return {str(style): code for style, code in bare if re.search("[%ydhms]", code)}


class _SheetReader:
    """Gathers a sheet's markup row by row. A row or a cell with no address follows the last."""

    def __init__(self, formats: dict[str, str], from_1904: bool) -> None:
        self.markup, self._formats, self._from_1904 = Markup(), formats, from_1904
        self._row = -1
        self._shared: dict[str | None, tuple[str, int]] = {}
        self._zeros: dict[int, dict[int, str]] = defaultdict(dict)
        self._nonzero: set[int] = set()

    def add_row(self, row: Element) -> None:
        address = row[0].get("r") if len(row) else None
        self._row = _position(address)[0] if address else int(row.get("r", self._row + 2)) - 1
        filled = [(column, cell) for column, cell in _placed(row) if len(cell)]
        if not filled:
            return
        self.markup.height = max(self.markup.height, self._row + 1)
        self.markup.width = max(self.markup.width, filled[-1][0] + 1)
        namespace = row.tag.removesuffix("row")
        value_tag, formula_tag = f"{namespace}v", f"{namespace}f"
        for column, cell in filled:
            if (formula := cell.find(formula_tag)) is not None:
                self._add_formula(column, formula, cell.findtext(value_tag), cell.get("t"))
            if (style := cell.get("s")) in self._formats and cell.get("t", "n") == "n":
                self._add_number(column, cell.findtext(value_tag), self._formats[style])

    def add_merge(self, cells: str) -> None:
        corners = cells.split(":")
        (top, column), (bottom, _) = _position(corners[0]), _position(corners[-1])
        self.markup.merged.append((column, top, bottom))

    def distrust_zeros(self) -> None:
        """Take the formulas of a column as never computed, if all their results are 0."""
        for column in self._zeros.keys() - self._nonzero:
            for row, text in self._zeros[column].items():
                self.markup.note_uncomputed(column, row, text)

    def _add_formula(
        self, column: int, formula: Element, result: str | None, kind: str | None
    ) -> None:
        text, home = formula.text or "", column
        if formula.get("t") == "shared":  # only the first of the cells that share it spells it out
            text, home = self._shared.setdefault(formula.get("si"), (text, column))
        if sums_up(text, home):
            self.markup.sums[self._row].add(column)
        if result is None or (not result and kind != "str"):
            self.markup.note_uncomputed(column, self._row, text)
        elif result == "0":
            self._zeros[column][self._row] = text
        else:
            self._nonzero.add(column)

    def _add_number(self, column: int, value: str | None, code: str) -> None:
        if "%" in code:
            self.markup.percent.add(column)
        elif value:
            self.markup.note_time(column, self._row, float(value), code, self._from_1904)


def _rows_and_merges(xml: IO[bytes]) -> Iterator[Element]:
    """Hold only a few rows at a time. `iterparse` would stop at every cell, at twice the cost."""
    builder = ElementTree.TreeBuilder()
    document, parser = builder.start("document", {}), ElementTree.XMLParser(target=builder)
    while chunk := xml.read(2**13):
        parser.feed(chunk)
        for rows in document.iterfind("*/{*}sheetData"):
            yield from rows[:-1]  # the last may be unfinished
            del rows[:-1]
    parser.close()
    yield from document.iterfind("*/{*}sheetData/{*}row")
    yield from document.iterfind("*/{*}mergeCells/{*}mergeCell")


def _placed(row: Element) -> Iterable[tuple[int, Element]]:
    """Return a row's cells with their columns."""
    if not len(row) or _position(row[-1].get("r", "A0"))[1] == len(row) - 1:
        return enumerate(row)  # no column is skipped
    columns, column = [], -1
    for cell in row:
        column = _position(address)[1] if (address := cell.get("r")) else column + 1
        columns.append(column)
    return zip(columns, row, strict=True)


def _position(address: str) -> tuple[int, int]:
    """Return the row and the column of an address such as B7."""
    letters = address.rstrip(digits)
    return int(address[len(letters) :]) - 1, column_number(letters)
