"""A sheet of a workbook: xlsx, xls or ods."""

import io
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from xml.etree import ElementTree

import polars as pl
from python_calamine import CalamineError

from leastwise.errors import LeastwiseError
from leastwise.tables.cells.numerals import TWO_WAYS
from leastwise.tables.cells.readings import Reading
from leastwise.tables.cells.stored_values import misfit
from leastwise.tables.files import File
from leastwise.tables.formats.header import HEAD_ROWS, Header, Row, find_header, without_blank_rows
from leastwise.tables.formats.summaries import Summaries, refuse_summaries, without_lines
from leastwise.tables.formats.workbooks.markup import Markup
from leastwise.tables.formats.workbooks.ods import Ods
from leastwise.tables.formats.workbooks.values import read_columns
from leastwise.tables.formats.workbooks.xls import Xls
from leastwise.tables.formats.workbooks.xlsx import Xlsx
from leastwise.tables.options import FileOptions
from leastwise.tables.parts import FilePart, RawBlock
from leastwise.tables.source import Kind, Lines, file_place

Book = Xls | Xlsx | Ods

MAX_CELLS = 20_000_000
MAX_UNPACKED = 2**28

_DAMAGED = (
    CalamineError,
    zipfile.BadZipFile,
    ElementTree.ParseError,
    zlib.error,
    LookupError,
    OverflowError,
    ValueError,
    OSError,
    RuntimeError,
)


class Sheet(FilePart):
    """The table on one sheet, read whole."""

    written = True
    ignored = ("separator", "encoding", "codes")

    def __init__(self, file: File, options: FileOptions) -> None:
        self.file, self.name, self.options = file, file.name, options
        try:
            markup, texts, numbers = self._load(file)
        except _DAMAGED:
            raise LeastwiseError(
                f"{file.name} is not a workbook, or is damaged or has a password. "
                "Save it again, or as CSV."
            ) from None
        stated = max(options.header or 0, options.first_row or 0)
        head = pl.DataFrame(list(texts.values())).head(stated + HEAD_ROWS).fill_null("")
        rows = [Row(line, line, cells) for line, cells in enumerate(head.rows(), 1)]
        header = find_header(rows, options, self.name, "row")
        if header.width > len(texts):
            raise LeastwiseError(f"{header.width} names were given for {len(texts)} columns.")
        for at, sources in markup.merged_sources(header.first_line - 1, texts).items():
            texts[at], numbers[at] = texts[at].gather(sources), numbers[at].gather(sources)
        lines = self._observed(pl.DataFrame(list(texts.values())), header, markup, numbers)
        self._height, self._place = len(lines), file_place("row", self.name, lines)
        kept, places = pl.Series(lines, dtype=pl.Int64) - 1, list(texts)
        columns = {name: places[position] for name, position in header.positions.items()}
        self._columns = {
            name: _typed(texts[at].gather(kept), numbers[at].gather(kept)).alias(name)
            for name, at in columns.items()
        }
        self._percent = {name for name, at in columns.items() if at in markup.percent}
        self._uncomputed = {
            name: kept.is_in(markup.uncomputed[at]).arg_true().to_list()
            for name, at in columns.items()
            if at in markup.uncomputed
        }
        self.columns, self.size = list(self._columns), 0

    def blocks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[RawBlock]:
        yield RawBlock([self._columns[name] for name in columns], self._height, self._place)

    def reading(self, column: str, kind: Kind) -> Reading:
        if kind is not Kind.VERBATIM and (rows := self._uncomputed.get(column)):
            reason = "is not a number yet: the formula was never computed. Open and save the file."
            raise misfit(column, self._place(rows[0]), self._columns[column][rows[0]], reason)
        return replace(super().reading(column, kind), percent=column in self._percent)

    def _observed(
        self, text: pl.DataFrame, header: Header, markup: Markup, numbers: dict[int, pl.Series]
    ) -> Lines:
        """Return the rows below the header that are neither blank nor summaries."""
        text = text.head(self.options.last_row or text.height)
        first = header.first_line
        body, lines = without_blank_rows(text[first - 1 :], range(first, text.height + 1))
        if self.options.total == "keep":
            return lines
        # A mean among typed numbers fills a gap; a row of nothing else sums up the table.
        formulas = [
            row + 1
            for row, columns in markup.sums.items()
            if row < text.height
            and len(columns) > sum(numbers[at][row] is not None for at in numbers.keys() - columns)
        ]
        found = Summaries(header, formulas).find([(body, lines)])
        if self.options.total is None:
            refuse_summaries(found, lambda row: f"row {row} of {self.name}")
        return without_lines(body, lines, found)[1]

    def _load(self, file: File) -> tuple[Markup, dict[int, pl.Series], dict[int, pl.Series]]:
        whole = file.whole()
        content = whole if isinstance(whole, bytes) else whole.read_bytes()
        book = _open_book(content, file.name, hidden=self.options.sheet is not None)
        sheet, markup = self._choose(book)
        if len(book.sheets) > 1:
            self.name = f"sheet {sheet!r} of {file.name}"
            self.notes = self.options.on_sheet(self.name)
        if markup.height * markup.width > MAX_CELLS:
            raise _too_large(self.name, f"spans more than {MAX_CELLS:,} cells")
        return markup, *read_columns(content, sheet, markup)

    def _choose(self, book: Book) -> tuple[str, Markup]:
        sheet = book.sheets[self.options.sheet_among(book.sheets, self.name)]
        markup = book.markup(sheet)
        if self.options.sheet is not None or _is_table(markup):
            return sheet, markup
        later = ((name, book.markup(name)) for name in book.sheets[1:])
        return next((found for found in later if _is_table(found[1])), (sheet, markup))


def _is_table(markup: Markup) -> bool:
    """A cover or a page of notes is one column of text."""
    return min(markup.height, markup.width) > 1


def _open_book(content: bytes, name: str, *, hidden: bool) -> Book:
    """Return a workbook's visible sheets, or with `hidden` all of them."""
    if not content.startswith(b"PK"):
        return Xls(content, hidden)
    archive = zipfile.ZipFile(io.BytesIO(content))
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
        raise _too_large(name, f"unpacks to more than {MAX_UNPACKED >> 20} MB")
    return Ods(archive, hidden) if "content.xml" in archive.namelist() else Xlsx(archive, hidden)


def _too_large(name: str, fault: str) -> LeastwiseError:
    return LeastwiseError(f"{name} {fault}, the limit for a workbook. Save the table as CSV.")


def _typed(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Return a column as numbers if it holds nothing else, and otherwise as a file would."""
    if numbers.count() == text.count():
        whole = numbers.cast(pl.Int64, strict=False)
        return whole if whole.cast(pl.Float64).equals(numbers) else numbers
    # Cells that are true numbers must not be open to a second reading, as 1.234 is.
    text = (text + "0").zip_with(numbers.is_not_null() & text.str.contains(TWO_WAYS), text)
    return text.str.replace(r"^(\d{4}-\d\d-\d\d)[ T]00:00:00$", "${1}")
