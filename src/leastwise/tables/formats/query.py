"""A lazy frame, run just once: Polars does not promise the same order of rows a second time."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from itertools import chain
from typing import Any, NamedTuple

import polars as pl

from leastwise.tables.formats.summaries import refuse_footer
from leastwise.tables.formats.summary_labels import is_summary_label
from leastwise.tables.options import FileOptions
from leastwise.tables.parts import HELD_BYTES, UNKNOWN_SIZE, FilePart, RawBlock, failing_as
from leastwise.tables.scratch import Scratch
from leastwise.tables.source import batch_rows, row_place, shifted

_PIECE_BATCHES = 4


def run_once(query: pl.LazyFrame) -> "pl.DataFrame | QueryResult":
    """Return a query's result: as a frame if it is small, and else in a temporary file."""
    with failing_as("the data"):
        schema = query.collect_schema()
        frames = iter(query.collect_batches(chunk_size=batch_rows(len(schema))))
        held, cells = [], 0
        for frame in frames:
            held.append(frame)
            if 8 * (cells := cells + frame.height * frame.width) > HELD_BYTES:
                return QueryResult(schema.names(), chain(held, frames))
        return pl.concat(held, rechunk=True) if held else pl.DataFrame(schema=schema)


class _Spilled:
    """A column's values on disk. Sent to a worker, it takes them along."""

    def __init__(self, scratch: Scratch, column: pl.Series) -> None:
        self._scratch, self._span = scratch, scratch.save(column.alias("").to_frame())

    def load(self) -> pl.Series:
        return self._scratch.load(self._span).to_series()

    def __reduce__(self) -> tuple[Any, ...]:
        return pl.Series, (self.load(),)


class _Stored(NamedTuple):
    start: int
    height: int
    columns: dict[str, _Spilled | pl.Series]

    def column(self, name: str) -> pl.Series:
        kept = self.columns[name]
        return (kept.load() if isinstance(kept, _Spilled) else kept).alias(name)


class QueryResult(FilePart):
    """The rows of a query that are too many to hold, each column apart."""

    name, size, options = "the data", UNKNOWN_SIZE, FileOptions()

    def __init__(self, columns: Sequence[str], frames: Iterable[pl.DataFrame]) -> None:
        self.columns, scratch, start = columns, Scratch(), 0
        self._stored: list[_Stored] = []
        for frame in frames:
            kept = {c.name: c if c.dtype == pl.Object else _Spilled(scratch, c) for c in frame}
            self._stored.append(_Stored(start, frame.height, kept))
            start += frame.height

    def blocks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[RawBlock]:
        for stored in self._stored:
            read = [stored.column(name) for name in columns]
            yield RawBlock(read, stored.height, shifted(row_place, stored.start))

    def exclude_summaries(self) -> None:
        """It is a frame, and has the same check as a small one."""
        if is_summary_label(self._stored[-1].column(self.columns[0]).last()):
            whole = (pl.concat(one.column(name) for one in self._stored) for name in self.columns)
            refuse_footer(next(whole), whole, self.name)

    def count(self) -> int:
        return sum(stored.height for stored in self._stored)

    def pieces(self) -> Sequence[FilePart]:
        pieces = []
        for start in range(0, len(self._stored), _PIECE_BATCHES):
            pieces.append(piece := copy(self))
            piece._stored = self._stored[start : start + _PIECE_BATCHES]
        return pieces
