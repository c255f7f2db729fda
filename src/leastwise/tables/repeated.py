"""Rows that each stand for several, read as if they were written out so many times."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np
import polars as pl

from leastwise.arrays import Indices, Mask
from leastwise.caching import cached_property
from leastwise.errors import LeastwiseError
from leastwise.tables.filtered import Filtered
from leastwise.tables.source import (
    Batch,
    Kind,
    Known,
    Source,
    Table,
    batch_rows,
    even_cuts,
    nameless,
    place_among,
    place_in,
)
from leastwise.tables.spool import spool

MOST_ROWS = 10**15
MOST_WRITTEN_OUT = 10**9
_HELD_CELLS = 2**22


class Repeated(Source):
    """A source whose rows each come as often as one of its columns says."""

    def __init__(self, source: Source, column: str) -> None:
        self.original, self._counts = source, _counts_in(source, column)
        self.name, self.paths, self.columns = source.name, source.paths, source.columns
        self.index_columns, self.index_names = source.index_columns, source.index_names

    @cached_property
    def row_labels(self) -> pl.Series | None:
        labels = self.original.row_labels
        return labels if labels is None else labels.gather(self.origins(np.arange(self._total)))

    @property
    def _total(self) -> int:
        return int(self._counts.sum())

    def origins(self, rows: Indices) -> Indices:
        return self.original.origins(np.searchsorted(self._counts.cumsum(), rows, "right"))

    def read(self, wanted: Mapping[str, Kind], known: Known = None) -> Table:
        return RepeatedTable(spool(self.original.read(wanted, known)), self._counts)


class RepeatedTable(Table):
    def __init__(self, table: Table, counts: Indices) -> None:
        self.table, self.counts = table, counts
        self.kinds, self.notes, self.parsed = table.kinds, table.notes, table.parsed
        self.conventions, self.private = table.conventions, table.private
        if table.held is not None and self.count() * max(table.held.width, 1) <= _HELD_CELLS:
            self.held = _rows_at(table.held, np.repeat(np.arange(len(counts)), counts))

    def batches(self) -> Iterator[Batch]:
        if self.count() > MOST_WRITTEN_OUT:
            raise LeastwiseError(
                f"this takes the {self.count():,} counted rows one by one, and the limit for that "
                f"is {MOST_WRITTEN_OUT:,}. A fit by least squares has no such limit."
            )
        if self.held is not None:
            yield from Batch(self.held, 0, self._place).cut(batch_rows(len(self.kinds)))
            return
        done = 0
        for batch in self.table.batches():
            ends = self.counts[batch.start : batch.start + batch.frame.height].cumsum()
            for start, length in even_cuts(int(ends.max(initial=0)), batch_rows(len(self.kinds))):
                rows = np.searchsorted(ends, np.arange(start, start + length), "right")
                yield Batch(
                    _rows_at(batch.frame, rows), done, partial(place_among, batch.place, rows)
                )
                done += length

    def count(self) -> int:
        return int(self.counts.sum())

    def pieces(self) -> Sequence[Table]:
        pieces = self.table.pieces()
        ends = list(accumulate(piece.count() for piece in pieces[:-1]))
        return list(map(RepeatedTable, pieces, np.split(self.counts, ends)))

    def verify(self) -> bool:
        return self.table.verify()

    @cached_property
    def once(self) -> Table:
        """Each row that is counted at all, a single time."""
        return self.table if self.counts.all() else self._where(self.counts > 0)

    @property
    def first_copies(self) -> Indices:
        """Where each of those first stands among the repeated rows."""
        return np.asarray((self.counts.cumsum() - self.counts)[self.counts > 0])

    def by_binary_digit(self) -> Iterator[Table | None]:
        """Yield the rows whose counts have each binary digit, from the highest, or else None."""
        for digit in reversed(range(int(self.counts.max()).bit_length())):
            marks = (self.counts >> digit) % 2 == 1
            yield self._where(marks) if marks.any() else None

    def sampled(self, size: int) -> "RepeatedTable":
        """Return so many of the repeated rows, drawn with replacement."""
        drawn = np.random.default_rng(0).multinomial(size, self.counts / self.count())
        return RepeatedTable(self.table, drawn)

    def _where(self, marks: Mask) -> Table:
        return Filtered(self.table, _Marks(marks))

    def _place(self, row: int) -> str:
        return place_in(self.table, int(np.searchsorted(self.counts.cumsum(), row, "right")))


@dataclass(frozen=True)
class _Marks:
    marks: Mask

    def __call__(self, batch: Batch) -> Mask:
        return self.marks[batch.start : batch.start + batch.frame.height]


def _rows_at(frame: pl.DataFrame, rows: Indices) -> pl.DataFrame:
    return frame[rows] if frame.width else pl.DataFrame(height=len(rows))


def _counts_in(source: Source, column: str) -> Indices:
    found = [np.zeros(0)]
    for batch in source.read({column: Kind.NUMBER}).batches():
        counts = nameless(batch.frame.to_series()).cast(pl.Float64).to_numpy()
        if not (valid := (counts >= 0) & (counts == np.rint(counts))).all():
            row = int(valid.argmin())
            fault = "is missing" if np.isnan(counts[row]) else f"is {counts[row]:g}"
            raise LeastwiseError(
                f"column {column!r}, {batch.place(row)}: the count {fault}. Counts are whole "
                "numbers, zero or more. For precisions or a survey's weights, give weights."
            )
        found.append(counts)
    counts = np.concatenate(found)
    if len(counts) and not 0 < counts.sum() <= MOST_ROWS:
        raise LeastwiseError(
            f"the counts in {column!r} add up to {counts.sum():g}, and must be from 1 to "
            f"{MOST_ROWS:g}."
        )
    return counts.astype(np.intp)
