"""A sheet of a workbook: xlsx, xls or ods."""

import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from xml.etree import ElementTree

import fastexcel
import polars as pl

from leastwise.errors import LeastwiseError, listed
from leastwise.tables.cells.dates import parse_durations
from leastwise.tables.cells.numerals import TWO_WAYS
from leastwise.tables.cells.readings import Reading
from leastwise.tables.cells.stored_values import as_text, misfit
from leastwise.tables.files import File
from leastwise.tables.formats.header import HEAD_ROWS, Header, Row, find_header, without_blank_rows
from leastwise.tables.formats.markup import Book, Markup, open_book, too_large
from leastwise.tables.formats.summaries import Summaries, refuse_summaries, without_lines
from leastwise.tables.options import FileOptions, override
from leastwise.tables.parts import FilePart, RawBlock
from leastwise.tables.source import Kind, Lines, file_place

MAX_CELLS = 20_000_000

_DAMAGED = (
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    ElementTree.ParseError,
    zlib.error,
    KeyError,
    ValueError,
    OSError,
    RuntimeError,
)


class Sheet(FilePart):
    """The table on one sheet, read whole."""

    written = True
    ignored = ("separator", "encoding")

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
            name: kept.is_in(markup.uncomputed[at]).arg_true()
            for name, at in columns.items()
            if at in markup.uncomputed
        }
        self.columns, self.size = list(self._columns), 0

    def blocks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[RawBlock]:
        yield RawBlock([self._columns[name] for name in columns], self._height, self._place)

    def reading(self, column: str, kind: Kind) -> Reading:
        for row in self._uncomputed.get(column, ()) if kind is not Kind.VERBATIM else ():
            reason = "is not a number yet: the formula was never computed. Open and save the file."
            raise misfit(column, self._place(row), self._columns[column][row], reason)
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
            refuse_summaries(found, "row", self.name)
        return without_lines(body, lines, found)[1]

    def _load(self, file: File) -> tuple[Markup, dict[int, pl.Series], dict[int, pl.Series]]:
        whole = file.whole()
        book = open_book(whole, file.name, hidden=self.options.sheet is not None)
        sheet = self._choose(book)
        if len(book.sheets) > 1:
            self.name = f"sheet {sheet!r} of {file.name}"
        if len(book.sheets) > 1 and self.options.sheet is None:
            self.notes = [f"Read {self.name}. For another, use {override('sheet', 2)}."]
        height, width = book.extent(sheet)
        if height * width > MAX_CELLS:
            raise too_large(self.name, f"spans more than {MAX_CELLS:,} cells")
        markup = book.markup(sheet)
        return markup, *_cells(fastexcel.read_excel(whole), sheet, markup)

    def _choose(self, book: Book) -> str:
        names, sheet = book.sheets, self.options.sheet
        if sheet is None:
            # A cover or a page of notes is one column of text.
            tables = (name for name in names if min(book.extent(name)) > 1)
            return next(tables, names[0]) if len(names) > 1 else names[0]
        if isinstance(sheet, str) and sheet in names:
            return sheet
        if str(sheet) in map(str, range(1, len(names) + 1)):
            return names[int(sheet) - 1]
        sheets = listed([repr(name) for name in names], 12)
        raise LeastwiseError(f"no sheet {sheet!r} in {self.name}. Its sheets are {sheets}.")


def _cells(
    book: fastexcel.ExcelReader, sheet: str, markup: Markup
) -> tuple[dict[int, pl.Series], dict[int, pl.Series]]:
    """Return every cell as text, and the numeric cells as numbers, by their column from 0."""
    load = partial(book.load_sheet, sheet, header_row=None, skip_rows=0)
    strings = load(dtypes="string")
    # As text, numbers are rounded; as numbers, so is the text 007. Only true numbers have a truth.
    grids = (
        strings.to_polars(),
        load(dtypes="float").to_polars(),
        load(dtypes="boolean").to_polars(),
    )
    lengths = cache(lambda: load(dtypes="duration").to_polars())
    texts, numbers = {}, {}
    for info, text, number, truth in zip(strings.selected_columns, *grids, strict=True):
        at = info.absolute_index
        number = number.set(truth.is_null() | text.is_in(["true", "false"]), None)
        text = as_text(number).fill_null(text)
        if at in markup.elapsed or _holds_lengths(text):
            text = _clocks(lengths()[info.name]).fill_null(text)
        elif (stated := text.str.contains(r"^-?PT\d+H\d+M[\d.]+S$")).any():  # as ods has times
            text = _clocks(parse_durations(text.set(~stated, None))).fill_null(text)
        if cells := markup.faults.get(at):
            rows = [row for row in cells if row < len(text)]
            text = text.scatter(rows, pl.Series([cells[row] for row in rows], dtype=pl.String))
            number = number.scatter(rows, None)
        texts[at], numbers[at] = text.alias(str(at)), number
    return texts, numbers


def _holds_lengths(text: pl.Series) -> bool:
    """Tell times and durations, which a sheet stores as days from 1900 or 1904, from dates."""
    days = text.str.extract(r"^(\d{4}-\d\d-\d\d) \d\d:").drop_nulls()
    return bool(len(days) and ((days < "1901") | (days == "1904-01-01")).all())


def _clocks(lengths: pl.Series) -> pl.Series:
    """Write durations as a sheet shows them: 36:30:00."""
    ticks = lengths.dt.total_milliseconds()
    hours, minutes, rest = (
        ticks.abs() // 3_600_000,
        ticks.abs() // 60_000 % 60,
        ticks.abs() % 60_000,
    )
    digits = [(hours, 2), (minutes, 2), (rest // 1_000, 2), (rest % 1_000, 3)]
    h, m, s, ms = (part.cast(pl.String).str.zfill(width) for part, width in digits)
    text = (h + ":" + m + ":" + s + "." + ms).str.strip_suffix(".000")
    return ("-" + text).zip_with(ticks < 0, text)


def _typed(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Return a column as numbers if it holds nothing else, and otherwise as a file would."""
    if numbers.count() == text.count():
        whole = numbers.cast(pl.Int64, strict=False)
        return whole if whole.cast(pl.Float64).equals(numbers) else numbers
    # Cells that are true numbers must not be open to a second reading, as 1.234 is.
    text = (text + "0").zip_with(numbers.is_not_null() & text.str.contains(TWO_WAYS), text)
    return text.str.replace(r"^(\d{4}-\d\d-\d\d)[ T]00:00:00$", "${1}")
