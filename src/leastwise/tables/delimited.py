"""CSV and its relatives."""

import codecs
import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any, BinaryIO

from leastwise.errors import LeastwiseError
from leastwise.tables import records
from leastwise.tables.files import File, Stamp
from leastwise.tables.layout import (
    HEAD_ROWS,
    Row,
    find_layout,
    rows_before_total,
    without_blank_rows,
)
from leastwise.tables.options import Options, override
from leastwise.tables.parts import HELD_BYTES, Block, Part, read_ahead
from leastwise.tables.records import Splitter
from leastwise.tables.source import file_place

PIECE_BYTES = 2**26
_ENCODINGS = ["utf_16", "utf_8", "cp1252"]  # the first that fits is taken
_SEPARATORS = "\t;|,"  # a tie goes to the one that is least likely to stand inside a cell


class Delimited(Part):
    """A text file, or a run of its records."""

    file: File
    written = parsed = True
    ignored = ("sheet",)

    def __init__(self, file: File, options: Options) -> None:
        self.file, self.name, self.options = file, file.name, options
        self._inspect_bytes()
        head = self._head()
        stated = re.fullmatch(r'"?sep=([,;|\t:^~ ])"?[,;\t]*\s*', head[0]) if head else None
        if stated:
            head[0] = "\n"
        separator = options.separator or (stated[1] if stated else _likeliest_separator(head))
        # R quotes its row names and gives them no header. Among commas that is too like a slip.
        row_names = separator != "," and all(line.startswith('"') for line in head)
        layout = find_layout(_rows(head, separator), options, self.name, "line", row_names)
        self.columns, self.doubts_point = list(layout.positions), separator == ";"
        self._positions, self._line = layout.positions, layout.first_line
        needed = max(layout.positions.values()) + 1
        self._splitter = Splitter(self.name, separator, layout.width, needed)
        self._span: tuple[int, int] | None = None
        self._ends_file = True

    def blocks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[Block]:
        # A small first block makes it cheap to take a sample.
        return self._split(read_ahead(self._bytes(records.SAMPLE_BYTES)), columns, numeric)

    def whole(self, columns: Sequence[str]) -> Iterator[Block]:
        return self._split(self._bytes(HELD_BYTES), columns, ())

    def _split(
        self, blocks: Iterator[bytes], columns: Sequence[str], numeric: Collection[str]
    ) -> Iterator[Block]:
        line, typed = self._line, {self._positions[column] for column in numeric}
        for data, last in _marking_last(blocks):
            last = last and self._ends_file
            data = data.rstrip(b"\r\n\x1a") if last else data
            split = self._splitter.quickly(data, line, typed) if typed else None
            if split is None:
                typed = set()  # what is irregular once tends to be so again
                split = self._splitter.quickly(data, line) or self._splitter.carefully(data, line)
            cells, lines, line = split
            if cells.width > 1:  # else a blank line is the only way to write a missing value
                cells, lines = without_blank_rows(cells, lines)
            place = file_place("line", self.name, lines)
            if last:
                cells = cells.head(rows_before_total(cells, place, self.options.total))
            chosen = [cells.to_series(self._positions[name]).alias(name) for name in columns]
            yield Block(chosen, cells.height, place)

    def pieces(self) -> Sequence[Part]:
        """Cut a large plain file into ranges of bytes. Only a scan can tell where records end."""
        content = self.file.content
        if self._span or not (self._seekable and content.size > PIECE_BYTES):
            return [self]
        pieces: list[Delimited] = []
        with self._open() as stream:
            self._skip_to_data(stream)
            start, line, lines = stream.tell(), self._line, 0
            for block in records.cut_blocks(stream, self.name, records.BLOCK_BYTES):
                lines += records.count(block, "\n")
                stop = stream.tell()
                if stop - start >= PIECE_BYTES and content.size - stop > records.SAMPLE_BYTES:
                    pieces.append(self._piece(start, stop, line))
                    start, line, lines = stop, line + lines, 0
        return [*pieces, self._piece(start, content.size, line)]

    def _piece(self, start: int, stop: int, line: int) -> "Delimited":
        piece = copy(self)
        piece._span, piece._line = (start, stop), line
        piece._ends_file = stop == self.file.content.size
        return piece

    def _inspect_bytes(self) -> None:
        with self.file.open() as stream:
            sample = stream.read(HELD_BYTES + 1)
            plain = isinstance(stream, io.BufferedReader) and isinstance(self.file.content, Stamp)
        self.size = len(sample)
        if len(sample) > HELD_BYTES:
            # An even length, next to a line end, cuts no character in UTF-8 or either UTF-16.
            sample = sample[: (sample.rfind(b"\n") + 1) // 2 * 2]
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
                yield io.BufferedReader(_Utf8(stream, self._encoding)) if self._recoded else stream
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
                yield from records.cut_blocks(stream, self.name, first)
                return
            # The same cuts as in `pieces`, so one of them falls on the end of the span.
            stream.seek(self._span[0])
            for block in records.cut_blocks(stream, self.name, records.BLOCK_BYTES):
                yield block
                if stream.tell() >= self._span[1]:
                    return


class _Utf8(io.RawIOBase):
    """Text in any encoding, with any line ends, as a stream of UTF-8."""

    def __init__(self, stream: BinaryIO, encoding: str) -> None:
        self._text, self._ready = io.TextIOWrapper(stream, encoding), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if filled := self._ready.readinto(buffer):
            return filled
        self._ready = io.BytesIO(self._text.read(2**18).encode())
        return self._ready.readinto(buffer)


def _encoding(sample: bytes, name: str) -> str:
    if sample.isascii():  # nothing to decode, so a plain start is spared the import
        return "utf-8"
    from charset_normalizer import from_bytes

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


def _rows(lines: Sequence[str], separator: str) -> list[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    with suppress(csv.Error):  # reading the data will name the line
        for cells in reader:
            rows.append(Row(rows[-1].last_line + 1 if rows else 1, reader.line_num, cells))
    return rows


def _likeliest_separator(lines: Sequence[str]) -> str:
    """Return the separator that splits the most lines into the same number of cells."""

    def agreeing(separator: str) -> int:
        widths = Counter(len(row.cells) for row in _rows(lines, separator) if row.cells)
        return max((rows for width, rows in widths.items() if width > 1), default=0)

    scores = {mark: agreeing(mark) for mark in _SEPARATORS if any(mark in line for line in lines)}
    best = max(scores, key=scores.__getitem__, default=",")
    return best if scores.get(best) else ","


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
