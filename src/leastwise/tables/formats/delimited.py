"""CSV and its relatives."""

import codecs
import io
import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import BinaryIO

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.files import File, Stamp
from leastwise.tables.formats import records
from leastwise.tables.formats.header import HEAD_ROWS, find_header, without_blank_rows
from leastwise.tables.formats.records import Splitter
from leastwise.tables.formats.separators import (
    aligned_cell,
    likeliest_separator,
    split_lines,
    with_tabs,
)
from leastwise.tables.formats.summaries import Summaries, refuse_summaries, without_lines
from leastwise.tables.options import FileOptions, override
from leastwise.tables.parts import HELD_BYTES, UNKNOWN_SIZE, FilePart, RawBlock, read_ahead
from leastwise.tables.scratch import CHUNK, as_stream
from leastwise.tables.source import Lines, file_place

PIECE_BYTES = 2**26
_ENCODINGS = ["utf_16", "utf_8", "cp1252"]  # the first that fits is taken


class Delimited(FilePart):
    """A text file, or a run of its records."""

    file: File
    written = parsed = True
    ignored = ("sheet", "codes")

    def __init__(self, file: File, options: FileOptions) -> None:
        self.file, self.name, self.options = file, file.name, options
        self._inspect_bytes()
        head = self._head()
        stated = re.fullmatch(r'"?sep=([,;|\t:^~ ])"?[,;\t]*\s*', head[0]) if head else None
        if stated:
            head[0] = "\n"
        separator = options.separator or (stated[1] if stated else likeliest_separator(head))
        self.separator, self._aligned = separator, None
        if separator == " " or not (options.separator or stated):
            self._aligned = aligned_cell(head, separator, stated=separator == " ")
        # R gives its row names no header. Among commas that is too like a slip.
        row_names = separator != "," and all(line.startswith('"') for line in head)
        if self._aligned:
            head = with_tabs(pl.Series(head), self._aligned).to_list()
            self.separator, separator, row_names = " ", "\t", _are_row_names(head)
        header = find_header(split_lines(head, separator), options, self.name, "line", row_names)
        self._header, self.columns, self._line = header, list(header.positions), header.first_line
        needed = max(header.positions.values()) + 1
        self._splitter = Splitter(self.name, separator, header.width, needed)
        self._summaries = Summaries(header)
        self._summary_lines: dict[int, str] | None = {} if options.total == "keep" else None
        self._span: tuple[int, int] | None = None

    def blocks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[RawBlock]:
        if self.options.total == "drop" or self.size <= HELD_BYTES:
            self._find_summaries()
        typed = {self._header.positions[column] for column in numeric}
        # A small first block makes it cheap to take a sample.
        for cells, lines, last in self._split(read_ahead(self._bytes(records.SAMPLE_BYTES)), typed):
            if self._summary_lines is None and cells.height:
                # A look through the whole file costs a pass, so it waits for some cause.
                first = self._line == self._header.first_line and lines[0] < self._line + HEAD_ROWS
                if self._summaries.may_hold(cells, lines, first=first, last=last):
                    self._find_summaries()
            yield self._observations(cells, lines, columns)

    def whole(self, columns: Sequence[str], numeric: Collection[str]) -> Iterator[RawBlock]:
        data, typed = list(self._bytes(self.size)), set[int]()
        # Between commas, only a quoted cell could have a decimal comma.
        stated = self.options.decimal == "," or self.options.thousands == "."
        if self.separator == "," and not stated and not any(b'"' in block for block in data):
            typed = {self._header.positions[name] for name in numeric} & set(self._header.numbers)
        blocks = [(cells, lines) for cells, lines, _ in self._split(iter(data), typed)]
        if self._summary_lines is None:
            self._summary_lines = self._summaries.find(blocks)
        return (self._observations(cells, lines, columns) for cells, lines in blocks)

    def may_have_decimal_commas(self) -> bool:
        sign = b'"' if self.separator == "," else b","
        with self._open() as stream:
            self._skip_to_data(stream)
            return any(sign in data for data in iter(lambda: stream.read(2**20), b""))

    def _observations(self, cells: pl.DataFrame, lines: Lines, columns: Sequence[str]) -> RawBlock:
        if self.options.total is None:
            refuse_summaries(self._summary_lines or {}, lambda line: f"line {line} of {self.name}")
        cells, lines = without_lines(cells, lines, self._summary_lines or ())
        chosen = [cells.to_series(self._header.positions[name]).alias(name) for name in columns]
        return RawBlock(chosen, cells.height, file_place("line", self.name, lines))

    def _find_summaries(self) -> None:
        if self._summary_lines is None:
            whole = self._piece(None, self._header.first_line)
            blocks = whole._split(whole._bytes(records.BLOCK_BYTES), set())
            self._summary_lines = self._summaries.find(block[:2] for block in blocks)

    def _split(
        self, blocks: Iterator[bytes], typed: set[int]
    ) -> Iterator[tuple[pl.DataFrame, Lines, bool]]:
        """Yield each block's cells and their lines, and whether it ends the file."""
        line = self._line
        ends_file = self._span is None or self._span[1] == self.file.content.size
        for data, last in _marking_last(blocks):
            last = last and ends_file
            data = data.rstrip(b"\r\n\x1a") if last else data
            if self._aligned:
                text = pl.Series(self._splitter.decode(data, line).split("\n"))
                data = with_tabs(text, self._aligned).str.join("\n").item().encode()
            split = self._splitter.quickly(data, line, typed) if typed else None
            if split is None:
                typed = set()  # what is irregular once tends to be so again
                split = self._splitter.quickly(data, line) or self._splitter.carefully(data, line)
            cells, lines, line = split
            if cells.width > 1:  # else a blank line is the only way to write a missing value
                cells, lines = without_blank_rows(cells, lines)
            yield cells, lines, last

    def pieces(self) -> Sequence[FilePart]:
        """Cut a large plain file into ranges of bytes. Only a scan can tell where records end."""
        size = self.file.content.size
        if self._span or self.options.last_row or not self._seekable or size <= PIECE_BYTES:
            return [self]
        if self.options.total == "drop":
            self._find_summaries()
        pieces: list[Delimited] = []
        with self._open() as stream:
            self._skip_to_data(stream)
            start, line, lines = stream.tell(), self._line, 0
            for block in records.cut_blocks(stream, self.name, records.BLOCK_BYTES):
                lines += records.count(block, "\n")
                stop = stream.tell()
                if stop - start >= PIECE_BYTES and size - stop > records.SAMPLE_BYTES:
                    pieces.append(self._piece((start, stop), line))
                    start, line, lines = stop, line + lines, 0
        return [*pieces, self._piece((start, size), line)]

    def _piece(self, span: tuple[int, int] | None, line: int) -> "Delimited":
        """Return the records in a span of bytes that starts on `line`; or, with None, all."""
        piece = copy(self)
        piece._span, piece._line = span, line
        return piece

    def _inspect_bytes(self) -> None:
        with self.file.open() as stream:
            sample = stream.read(HELD_BYTES + 1)
            plain = isinstance(stream, io.BufferedReader) and isinstance(self.file.content, Stamp)
        self.size = len(sample)
        if len(sample) > HELD_BYTES:
            self.size = self.file.content.size if plain else UNKNOWN_SIZE
        self._encoding = codecs.lookup(self.options.encoding or _encoding(sample, self.name)).name
        if self._encoding == "cp1252" and not self.options.encoding:
            way_out = f"If its letters look wrong, use {override('encoding', 'cp1251')}."
            self.notes = [f"{self.name} is not UTF-8, and was read as Windows-1252. {way_out}"]
        lone_returns = re.search(rb"\r[^\n]", sample[: records.SAMPLE_BYTES])
        self._recoded = self._encoding != "utf-8" or bool(lone_returns)
        self._seekable = plain and not self._recoded

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        """Yield the text as UTF-8, in lines that end with a line feed."""
        with self.file.open() as stream:
            try:
                if self._recoded:
                    with io.TextIOWrapper(stream, self._encoding) as text:
                        yield as_stream(iter(lambda: text.read(CHUNK).encode(), b""))
                else:
                    yield stream
            except UnicodeError:
                raise _undecodable(self.name, self._encoding) from None

    def _head(self) -> list[str]:
        stated = max(self.options.header or 0, self.options.first_row or 0)
        lines: list[bytes] = []
        with self._open() as stream:
            size = 0
            while len(lines) < stated + (HEAD_ROWS if size < records.SAMPLE_BYTES // 4 else 12):
                if not (line := records.whole_line(stream, self.name)):
                    break
                lines.append(line)
                size += len(line)
        lines = lines[: self.options.last_row]
        head = [line.decode(errors="replace").removeprefix("\ufeff") for line in lines]
        if head and "\0" in head[0]:
            raise _undecodable(self.name, self._encoding, example="utf-16-le")
        return head

    def _skip_to_data(self, stream: BinaryIO) -> None:
        for _ in range(self._line - 1):
            if not stream.readline():
                break

    def _bytes(self, first: int) -> Iterator[bytes]:
        with self._open() as stream:
            if self._span is None:
                self._skip_to_data(stream)
                blocks = records.cut_blocks(stream, self.name, first)
                last_row = self.options.last_row
                yield from _first_lines(blocks, last_row - self._line + 1) if last_row else blocks
                return
            # The same cuts as in `pieces`, so one of them falls on the end of the span.
            stream.seek(self._span[0])
            for block in records.cut_blocks(stream, self.name, records.BLOCK_BYTES):
                yield block
                if stream.tell() >= self._span[1]:
                    return


def _encoding(sample: bytes, name: str) -> str:
    if sample.isascii():  # nothing to decode, so a plain start is spared the import
        return "utf-8"
    from charset_normalizer import from_bytes

    if len(sample) > HELD_BYTES:
        # An even length, next to a line end, cuts no character in UTF-8 or either UTF-16.
        sample = sample[: (sample.rfind(b"\n") + 1) // 2 * 2]
    # Its ranking is made for prose, and takes a table with € or − in UTF-8 for Windows-1252.
    fitting = from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not fitting:
        raise _undecodable(name, "UTF-8, UTF-16 or Windows-1252")
    return min((match.encoding for match in fitting), key=_ENCODINGS.index)


def _undecodable(name: str, encoding: str, example: str = "cp1251") -> LeastwiseError:
    return LeastwiseError(
        f"{name} is not text in {encoding}. Save it as CSV, Parquet or xlsx, or state its "
        f"encoding: {override('encoding', example)}."
    )


def _are_row_names(lines: Sequence[str]) -> bool:
    """Tell whether the lines of tabbed text start with R's quoted names, or with their numbers."""
    firsts = [line.partition("\t")[0] for line in lines if line][1:]
    counted = (firsts == [str(start + row) for row in range(len(firsts))] for start in (0, 1))
    return any(counted) or all(cell.startswith('"') for cell in firsts)


def _first_lines(blocks: Iterator[bytes], lines: int) -> Iterator[bytes]:
    for block in blocks:
        if (ends := records.count(block, "\n")) >= lines:
            yield b"\n".join(block.split(b"\n", max(lines, 0))[:-1])
            return
        yield block
        lines -= ends


def _marking_last(blocks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Tell the last block from the others, joining a scrap to it so that it shows any total."""
    block = next(blocks, b"")
    for following in blocks:
        if len(following) < records.SAMPLE_BYTES // 2:
            block += following
        else:
            yield block, False
            block = following
    yield block, True
