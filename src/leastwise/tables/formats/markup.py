"""What a workbook says of its cells besides their values, which is all that fastexcel gives."""

import html
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from pathlib import Path
from typing import Protocol
from xml.etree import ElementTree

import fastexcel
import numpy as np
import polars as pl

from leastwise.arrays import Indices
from leastwise.errors import LeastwiseError

MAX_UNPACKED = 2**28

_FILLED_CELL = r'<(?:\w+:)?c\s(?:[^>]*\s)?r="[A-Z]+\d+"(?:[^>]*[^/>])?>'
# fastexcel gives null for these, which would drop their rows without a word.
_ERROR_CELL = (
    r'<(?:\w+:)?c\s[^>]*\bt="e"[^>]*>\s*'
    r"(?:<(?:\w+:)?f\b[^>]*>[^<]*(?:</[^>]*>)?)?\s*<[^>]*>#[^<]*"
)
_FORMULA_CELL = (
    r'<c r="(?<column>[A-Z]+)(?<row>\d+)"(?<type>[^>]*)>'
    r"<f(?:[^>]*/>|[^>]*>(?<formula>[^<]*)</f>)(?:<v ?/>|<v>(?<value>[^<]*)</v>)?</c>"
)
_SUMMARY = (
    r"^(?:_xlfn\.)?(?:SUM|SUBTOTAL|AVERAGE|MEDIAN|STDEV[.SP]*|VAR[.SP]*|MIN|MAX|COUNT)\((?:\d+,)?"
)
_OF_ONE_COLUMN = rf"{_SUMMARY}\$?([A-Z]+)\$?\d+:\$?([A-Z]+)\$?\d+\)$"
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%", "46": "[h]:mm:ss"}
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_STYLE = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


@dataclass
class Markup:
    """Rows and columns count from 0."""

    faults: dict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    """By column and row: what to show for an error, or for a formula that was never computed."""
    uncomputed: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    sums: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    """By row, the columns whose formula sums up other cells of that column."""
    merged: list[tuple[int, int, int]] = field(default_factory=list)
    """The column, first row and last row of each merged cell."""
    percent: set[int] = field(default_factory=set)
    elapsed: set[int] = field(default_factory=set)

    def merged_sources(self, first: int, columns: Mapping[int, pl.Series]) -> dict[int, Indices]:
        """Return the row that holds each row's value, where cells from `first` on are merged."""
        sources: dict[int, Indices] = {}
        for column, top, bottom in self.merged:
            if first <= top < bottom and column in columns:
                if column not in sources:
                    sources[column] = np.arange(len(columns[column]))
                sources[column][top : bottom + 1] = top
        return sources

    def note_uncomputed(self, column: int, row: int, formula: str) -> None:
        self.faults[column][row] = f"={formula}"
        self.uncomputed[column].append(row)


class Book(Protocol):
    sheets: list[str]

    def extent(self, sheet: str) -> tuple[int, int]:
        """Return the rows and columns in use: one far-off cell makes the whole grid that large."""

    def markup(self, sheet: str) -> Markup: ...


def open_book(whole: Path | bytes, name: str, *, hidden: bool) -> Book:
    """Return a workbook's visible sheets, or with `hidden` all of them."""
    content = io.BytesIO(whole if isinstance(whole, bytes) else whole.read_bytes())
    if not content.getvalue().startswith(b"PK"):
        return _Xls(content.getvalue(), hidden)
    archive = zipfile.ZipFile(content)
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
        raise too_large(name, f"unpacks to more than {MAX_UNPACKED >> 20} MB")
    return _Ods(archive, hidden) if "content.xml" in archive.namelist() else _Xlsx(archive, hidden)


def too_large(name: str, fault: str) -> LeastwiseError:
    return LeastwiseError(f"{name} {fault}, the limit for a workbook. Save the table as CSV.")


class _Xlsx:
    def __init__(self, archive: zipfile.ZipFile, hidden: bool) -> None:
        self._archive, self._members = archive, _sheet_members(archive, hidden=hidden)
        self.sheets = list(self._members)
        self._xml = lru_cache(1)(self._read)

    def extent(self, sheet: str) -> tuple[int, int]:
        cells = _find(self._xml(sheet), _FILLED_CELL)
        rows = cells.str.extract(r'\br="[A-Z]+(\d+)"').cast(pl.Float64).unique()
        return int(max(rows, default=0)), max(_columns_of(cells), default=-1) + 1

    def markup(self, sheet: str) -> Markup:
        xml, markup = self._xml(sheet), Markup()
        for cell in _find(xml, _ERROR_CELL):
            if address := re.search(r'\br="([A-Z]+)(\d+)"', cell):
                markup.faults[_column(address[1])][int(address[2]) - 1] = cell.rpartition(">")[2]
        for cell in _find(xml, r'mergeCell ref="[A-Z]+\d+:[A-Z]+\d+'):
            (letters, top), (_, bottom) = re.findall(r"([A-Z]+)(\d+)", cell.partition('"')[2])
            markup.merged.append((_column(letters), int(top) - 1, int(bottom) - 1))
        self._note_formulas(_find(xml, _FORMULA_CELL), markup)
        formats = self._number_formats()
        for columns, sign in [(markup.percent, "%"), (markup.elapsed, r"(?i)\[(h+|m+|s+)\]")]:
            if styles := [
                str(style) for style, code in enumerate(formats) if re.search(sign, code)
            ]:
                columns |= _columns_of(_find(xml, rf'<c r="\w+" s="(?:{"|".join(styles)})"[^>/]*>'))
        return markup

    def _note_formulas(self, cells: pl.Series, markup: Markup) -> None:
        if cells.is_empty():
            return
        formulas = cells.str.extract_groups(_FORMULA_CELL).struct.unnest().fill_null("")
        value, formula, column = pl.col("value"), pl.col("formula"), pl.col("column")
        blank = (value == "") & ~pl.col("type").str.contains('t="str"')
        # A program that cannot compute stores 0, and asks for everything to be computed on opening.
        if b'fullCalcOnLoad="1"' in self._archive.read("xl/workbook.xml"):
            blank |= (value == "0").all().over(column)
        for letters, row, _, text, _ in formulas.filter(blank).iter_rows():
            markup.note_uncomputed(_column(letters), int(row) - 1, html.unescape(text))
        own = [formula.str.extract(_OF_ONE_COLUMN, group) == column for group in (1, 2)]
        for letters, row, *_ in formulas.filter(own).iter_rows():
            markup.sums[int(row) - 1].add(_column(letters))

    def _number_formats(self) -> list[str]:
        """Return each style's format, without any words in quotes."""
        if "xl/styles.xml" not in self._archive.namelist():
            return []
        styles = ElementTree.fromstring(self._archive.read("xl/styles.xml"))
        own = styles.iterfind("{*}numFmts/{*}numFmt")
        codes = _BUILT_IN_FORMATS | {one.get("numFmtId"): one.get("formatCode", "") for one in own}
        used = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/*"))
        return [re.sub(r'"[^"]*"|\\.', "", code) for code in used]

    def _read(self, sheet: str) -> pl.Series:
        return pl.Series([self._archive.read(self._members[sheet]).decode(errors="replace")])


class _Xls:
    """The old binary format, whose 65,536 rows of 256 cells are within any limit."""

    def __init__(self, content: bytes, hidden: bool) -> None:
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

        try:
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        except CalamineError:
            raise zipfile.BadZipFile from None
        self._content = content
        shown = (
            s for s in self._book.sheets_metadata if hidden or s.visible == SheetVisibleEnum.Visible
        )
        self.sheets = [sheet.name for sheet in shown] or self._book.sheet_names

    def extent(self, sheet: str) -> tuple[int, int]:
        row, column = self._book.get_sheet_by_name(sheet, load_merged_cells=False).end or (-1, -1)
        return row + 1, column + 1

    def markup(self, sheet: str) -> Markup:
        markup = Markup()
        merged = self._book.get_sheet_by_name(sheet, load_merged_cells=True).merged_cell_ranges
        for (top, column), (bottom, _) in merged or ():
            markup.merged.append((column, top, bottom))
        book = fastexcel.read_excel(self._content)
        cells = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
        columns = [column.absolute_index for column in cells.selected_columns]
        unread = cells.to_arrow_with_errors()[1]
        for row, position in (error.position for error in (unread.errors if unread else ())):
            markup.faults[columns[position]][row] = "#ERROR!"
        return markup


class _Ods:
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
        if not self.sheets:
            raise zipfile.BadZipFile

    def extent(self, sheet: str) -> tuple[int, int]:
        ends = [(rows.stop, columns.stop) for rows, columns, _ in self._cells(sheet)]
        return max((row for row, _ in ends), default=0), max((at for _, at in ends), default=0)

    def markup(self, sheet: str) -> Markup:
        markup = Markup()
        for rows, columns, cell in self._cells(sheet):
            row, column, kind = rows.start, columns.start, cell.get(f"{_OFFICE}value-type")
            if spanned := cell.get(f"{_TABLE}number-rows-spanned"):
                markup.merged.append((column, row, row + int(spanned) - 1))
            if kind == "percentage":
                markup.percent.update(columns)
            if (formula := cell.get(f"{_TABLE}formula")) is None:
                continue
            if re.fullmatch(r"#[A-Z/0]+[!?]?|Err:\d+", shown := "".join(cell.itertext()).strip()):
                markup.faults[column][row] = shown if shown[0] == "#" else "#ERROR!"
            elif kind is None and not len(cell):
                markup.note_uncomputed(column, row, formula.partition("=")[2])
        return markup

    def _cells(self, sheet: str) -> Iterator[tuple[range, range, ElementTree.Element]]:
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


def _sheet_members(archive: zipfile.ZipFile, *, hidden: bool) -> dict[str, str]:
    """Return where in the archive each worksheet is."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.attrib["Target"] for link in links}
    members = {}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        target = targets[next((v for key, v in sheet.items() if key.endswith("}id")), None)]
        if "chartsheets/" not in target and (hidden or sheet.get("state", "visible") == "visible"):
            members[sheet.attrib["name"]] = target[1:] if target[0] == "/" else f"xl/{target}"
    if not members:
        raise zipfile.BadZipFile
    return members


def _find(xml: pl.Series, pattern: str) -> pl.Series:
    return xml.str.extract_all(pattern).explode().drop_nulls()


def _columns_of(cells: pl.Series) -> set[int]:
    return set(map(_column, cells.str.extract(r'\br="([A-Z]+)').unique()))


def _column(letters: str) -> int:
    return reduce(lambda number, letter: 26 * number + ord(letter) - ord("@"), letters, 0) - 1
