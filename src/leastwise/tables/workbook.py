"""A sheet of an xlsx workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from functools import partial, reduce
from xml.etree import ElementTree

import fastexcel
import polars as pl

from leastwise.errors import LeastwiseError, listed
from leastwise.tables.files import File
from leastwise.tables.layout import (
    HEAD_ROWS,
    Row,
    find_layout,
    rows_before_total,
    without_blank_rows,
)
from leastwise.tables.numerals import TWO_WAYS
from leastwise.tables.options import Options, override
from leastwise.tables.parts import Block, Part
from leastwise.tables.readings import as_text
from leastwise.tables.source import file_place

MAX_UNPACKED = 2**28
MAX_CELLS = 20_000_000

_FILLED_CELL = r'<(?:\w+:)?c\s(?:[^>]*\s)?r="[A-Z]+\d+"(?:[^>]*[^/>])?>'
# fastexcel gives null for these, which would drop their rows without a word.
_ERROR_CELL = (
    r'<(?:\w+:)?c\s[^>]*\bt="e"[^>]*>\s*'
    r"(?:<(?:\w+:)?f\b[^>]*>[^<]*(?:</[^>]*>)?)?\s*<[^>]*>#[^<]*"
)
_UNCOMPUTED_CELL = r'<c r="\w+"(?: s="\d+")?(?: t="n")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
_DAMAGED = (
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    ElementTree.ParseError,
    zlib.error,
    KeyError,
    OSError,
    RuntimeError,
)


class Sheet(Part):
    """The table on one sheet, read whole."""

    written = True
    ignored = ("separator", "encoding")

    def __init__(self, file: File, options: Options) -> None:
        self.file, self.name, self.options = file, file.name, options
        try:
            text, numbers = self._load(file)
        except _DAMAGED:
            raise LeastwiseError(
                f"{file.name} is not an xlsx workbook, or is damaged. Save it again, or as CSV."
            ) from None
        head = text.head(max(options.header or 0, options.first_row or 0) + HEAD_ROWS).fill_null("")
        rows = [Row(line, line, cells) for line, cells in enumerate(head.rows(), 1)]
        layout = find_layout(rows, options, self.name, "row")
        if layout.width > text.width:
            raise LeastwiseError(f"{layout.width} names were given for {text.width} columns.")
        first = layout.first_line
        body, lines = without_blank_rows(text[first - 1 :], range(first, text.height + 1))
        self._place = file_place("row", self.name, lines)
        self._height = rows_before_total(body, self._place, options.total)
        kept = pl.Series(lines, dtype=pl.Int64).head(self._height) - 1
        self._columns = {
            name: _typed(text[kept, position], numbers[kept, position]).alias(name)
            for name, position in layout.positions.items()
        }
        self.columns, self.size = list(self._columns), 0

    def blocks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[Block]:
        yield Block([self._columns[name] for name in columns], self._height, self._place)

    def _load(self, file: File) -> tuple[pl.DataFrame, pl.DataFrame]:
        whole = file.whole()
        with zipfile.ZipFile(io.BytesIO(whole) if isinstance(whole, bytes) else whole) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                raise _too_large(file.name, f"unpacks to more than {MAX_UNPACKED >> 20} MB")
            members = _sheet_members(archive, hidden=self.options.sheet is not None)
            sheet = self._choose(archive, members)
            xml = _xml(archive, members[sheet])
        if len(members) > 1:
            self.name = f"sheet {sheet!r} of {file.name}"
        if len(members) > 1 and self.options.sheet is None:
            self.notes = [f"Read {self.name}. For another, use {override('sheet', 2)}."]
        height, width = _extent(xml)
        if height * width > MAX_CELLS:
            raise _too_large(self.name, f"spans more than {MAX_CELLS:,} cells")
        return _cells(fastexcel.read_excel(whole), sheet, xml)

    def _choose(self, archive: zipfile.ZipFile, members: dict[str, str]) -> str:
        names, sheet = list(members), self.options.sheet
        if sheet is None:
            # A cover or a page of notes is one column of text.
            tables = (n for n in names if min(_extent(_xml(archive, members[n]))) > 1)
            return next(tables, names[0]) if len(names) > 1 else names[0]
        if isinstance(sheet, str) and sheet in members:
            return sheet
        if str(sheet) in map(str, range(1, len(names) + 1)):
            return names[int(sheet) - 1]
        sheets = listed([repr(name) for name in names], 12)
        raise LeastwiseError(f"no sheet {sheet!r} in {self.name}. Its sheets are {sheets}.")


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


def _xml(archive: zipfile.ZipFile, member: str) -> pl.Series:
    return pl.Series([archive.read(member).decode(errors="replace")])


def _find(xml: pl.Series, pattern: str) -> pl.Series:
    return xml.str.extract_all(pattern).explode().drop_nulls()


def _extent(xml: pl.Series) -> tuple[int, int]:
    """Return the last row and column in use: one far-off cell makes the whole grid that large."""
    cells = _find(xml, _FILLED_CELL)
    rows = cells.str.extract(r'\br="[A-Z]+(\d+)"').cast(pl.Float64).unique()
    letters = cells.str.extract(r'\br="([A-Z]+)').unique()
    return int(max(rows, default=0)), max(map(_column_number, letters), default=0)


def _column_number(letters: str) -> int:
    return reduce(lambda number, letter: 26 * number + ord(letter) - ord("@"), letters, 0)


def _cells(
    book: fastexcel.ExcelReader, sheet: str, xml: pl.Series
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return every cell as text, and the numeric cells as numbers."""
    load = partial(book.load_sheet, sheet, header_row=None, skip_rows=0)
    strings = load(dtypes="string")
    # As text, numbers are rounded; as numbers, so is the text 007. Only true numbers have a truth.
    grids = (
        strings.to_polars(),
        load(dtypes="float").to_polars(),
        load(dtypes="boolean").to_polars(),
    )
    faults = _faults(xml)
    texts, numbers = [], []
    for info, text, number, truth in zip(strings.selected_columns, *grids, strict=True):
        number = number.set(truth.is_null() | text.is_in(["true", "false"]), None)
        text = as_text(number).fill_null(text)
        if cells := faults.get(info.absolute_index + 1):
            rows = [row for row in cells if row < len(text)]
            text = text.scatter(rows, pl.Series([cells[row] for row in rows], dtype=pl.String))
        texts.append(text)
        numbers.append(number)
    return pl.DataFrame(texts), pl.DataFrame(numbers)


def _faults(xml: pl.Series) -> dict[int, dict[int, str]]:
    """Return, by column and row, the errors and the formulas that were never computed."""
    faults: dict[int, dict[int, str]] = {}
    for cell in _find(xml, f"{_ERROR_CELL}|{_UNCOMPUTED_CELL}"):
        if address := re.search(r'\br="([A-Z]+)(\d+)"', cell):
            shown = cell.rpartition(">")[2] or f"={re.split('</?f>', cell)[1]}"
            faults.setdefault(_column_number(address[1]), {})[int(address[2]) - 1] = shown
    return faults


def _typed(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Return a column as numbers if it holds nothing else, and otherwise as a file would."""
    if numbers.count() == text.count():
        whole = numbers.cast(pl.Int64, strict=False)
        return whole if whole.cast(pl.Float64).equals(numbers) else numbers
    # Cells that are true numbers must not be open to a second reading, as 1.234 is.
    text = (text + "0").zip_with(numbers.is_not_null() & text.str.contains(TWO_WAYS), text)
    return text.str.replace(r"^1899-12-31 (\d\d:)|^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}${2}")


def _too_large(name: str, fault: str) -> LeastwiseError:
    return LeastwiseError(f"{name} {fault}, the limit for a workbook. Save the table as CSV.")
