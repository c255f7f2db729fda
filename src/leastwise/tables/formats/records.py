"""Cut delimited text into blocks of whole records, and split a block into cells."""

import csv
import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError, counted
from leastwise.tables.options import override
from leastwise.tables.source import Lines

BLOCK_BYTES = 2**24
MAX_LINE = 2**23
SAMPLE_BYTES = 2**20


def cut_blocks(stream: BinaryIO, name: str, size: int) -> Iterator[bytes]:
    """Yield blocks of whole records, which grow from about `size` bytes."""
    while block := _whole_lines(stream, name, size):
        if b'"' in block and count(block, '"') % 2:
            block += _rest_of_quote(stream, name)
        yield block
        size = min(4 * size, BLOCK_BYTES)


def _whole_lines(stream: BinaryIO, name: str, size: int) -> bytes:
    if not (isinstance(stream, io.BufferedReader) and stream.seekable()):
        return stream.read(size) + whole_line(stream, name)
    # Finding the end first saves copying the block.
    start = stream.tell()
    stream.seek(start + size)
    size += len(whole_line(stream, name))
    stream.seek(start)
    return stream.read(size)


def _rest_of_quote(stream: BinaryIO, name: str) -> bytes:
    rest = bytearray()
    # A lone inch mark is never closed, so the search for the closing quote has to end.
    while len(rest) < SAMPLE_BYTES and (line := whole_line(stream, name)):
        rest += line
        if line.count(b'"') % 2:
            break
    return bytes(rest)


def whole_line(stream: BinaryIO, name: str) -> bytes:
    """Read to the end of a line, within the limit."""
    line = stream.readline(MAX_LINE + 1)
    if len(line) > MAX_LINE:
        raise LeastwiseError(
            f"{name} has a line longer than the limit of {MAX_LINE >> 20} MB. Is it a table?"
        )
    return line


def count(block: bytes, character: str) -> int:
    """Count an ASCII character, three times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


@dataclass(frozen=True)
class Splitter:
    """Splits the blocks of one file into `width` columns, named by position."""

    name: str
    separator: str
    width: int
    needed: int
    """How many cells a row must have: it may lack those of empty columns at the end."""

    def quickly(
        self, block: bytes, line: int, numeric: Collection[int] = ()
    ) -> tuple[pl.DataFrame, Lines, int] | None:
        """Return a regular block's cells, their lines and the next line; None if it is irregular.

        The columns at the `numeric` positions must hold plain numbers, and come as such.
        """
        quoted = b'"' in block
        if quoted and f'{self.separator} "'.encode() in block:
            return None
        schema = {str(i): pl.Float64 if i in numeric else pl.String for i in range(self.width)}
        try:
            # Every column is read, because Polars overlooks surplus cells if only some are.
            cells = pl.read_csv(block, has_header=False, separator=self.separator, schema=schema)
        except (pl.exceptions.PolarsError, OSError):  # text that starts with x^ is taken for zlib
            return None
        if cells.to_series(-1).has_nulls() and self._has_short_rows(block, cells, quoted):
            return None
        if quoted and count(block, "\n") != cells.height - (not block.endswith(b"\n")):
            spans = _occurrences(cells, "\n").cast(pl.Int64) + 1
            return cells, line + spans.cum_sum() - spans, line + int(spans.sum())
        return cells, range(line, line + cells.height), line + cells.height

    def _has_short_rows(self, block: bytes, cells: pl.DataFrame, quoted: bool) -> bool:
        inside = _occurrences(cells, self.separator).sum() if quoted else 0
        return count(block, self.separator) - inside != cells.height * (self.width - 1)

    def carefully(self, block: bytes, line: int) -> tuple[pl.DataFrame, Lines, int]:
        """Return any block's cells, their lines and the next line, or name the line at fault."""
        text = io.StringIO(self.decode(block, line), newline=None)
        reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True, strict=True)
        frames, rows, lines, start = [], [], [], line
        try:
            for cells in reader:
                rows.append(cells if len(cells) == self.width else self._padded(cells, start))
                lines.append(start)
                start = line + reader.line_num
                if len(rows) * self.width > 2**18:  # Python's strings are bulky
                    frames.append(self._frame(rows))
                    rows = []
        except csv.Error:
            raise LeastwiseError(
                f"line {start} of {self.name}: a quote is not closed at the end of its cell. "
                "Close it, and double any quote within the cell."
            ) from None
        return pl.concat([*frames, self._frame(rows)]), pl.Series(lines, dtype=pl.Int64), start

    def _frame(self, rows: list[list[str]]) -> pl.DataFrame:
        schema = {str(position): pl.String for position in range(self.width)}
        return pl.DataFrame(rows, schema, orient="row").select(pl.all().replace("", None))

    def _padded(self, cells: list[str], line: int) -> list[str]:
        if not "".join(cells).strip(" \t\xa0\x1a"):
            return [""] * self.width
        if self.needed <= len(cells) < self.width:
            return cells + [""] * (self.width - len(cells))
        shown = self.separator.join(cells)
        way_out = (
            f"Quote any cell that holds {self.separator!r}, or use {override('separator', ';')}."
            if len(cells) > self.width
            else "Complete the line, or delete it."
        )
        raise LeastwiseError(
            f"line {line} of {self.name} has {counted(len(cells), 'cell')}, but the header has "
            f"{self.width:,}: {shown[:60]!r}. {way_out} If the table has ended, use "
            f"{override('last_row', line - 1)}."
        )

    def decode(self, block: bytes, line: int) -> str:
        try:
            return block.decode()
        except UnicodeDecodeError as error:
            line += block.count(b"\n", 0, error.start)
            raise LeastwiseError(
                f"line {line} of {self.name} is not UTF-8. "
                f"State the encoding: {override('encoding', 'cp1252')}."
            ) from None


def _occurrences(cells: pl.DataFrame, character: str) -> pl.Series:
    """Count a character in each row's cells."""
    counts = pl.col(pl.String).str.count_matches(character, literal=True)
    return cells.select(pl.sum_horizontal(pl.repeat(0, pl.len()), counts)).to_series()
