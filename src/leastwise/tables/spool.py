"""A binary copy of a table that is slow to read, for fits that make many passes."""

import threading
from collections.abc import Iterator, Sequence
from itertools import islice

from leastwise.tables.scratch import Scratch
from leastwise.tables.source import Batch, Place, Table


def spool(table: Table) -> Table:
    """Return a table that gives the same batches, but parses no text twice."""
    return _Spool(table) if table.parsed and table.kinds else table


class _Spool(Table):
    def __init__(self, table: Table) -> None:
        self._table, self.kinds, self.notes = table, table.kinds, table.notes
        self.conventions = table.conventions
        self._scratch, self._lock = Scratch(), threading.Lock()
        self._saved: list[tuple[tuple[int, int], int, Place]] = []
        self._unread: Iterator[Batch] | None = None

    def batches(self) -> Iterator[Batch]:
        index = 0
        while (batch := self._batch(index)) is not None:
            yield batch
            index += 1

    def count(self) -> int:
        return self._table.count()

    def pieces(self) -> Sequence[Table]:
        return self._table.pieces()

    def verify(self) -> bool:
        return self._table.verify()

    def _batch(self, index: int) -> Batch | None:
        with self._lock:
            if index == len(self._saved):
                return self._save_next()
        span, start, place = self._saved[index]
        return Batch(self._scratch.load(span), start, place)

    def _save_next(self) -> Batch | None:
        # After a failure the reader is dropped, or it would pass for one that reached the end.
        unread, self._unread = self._unread, None
        unread = unread or islice(self._table.batches(), len(self._saved), None)
        batch = next(unread, None)
        if batch is not None:
            span = self._scratch.save(batch.frame.rechunk())
            self._saved.append((span, batch.start, batch.place))
        self._unread = unread
        return batch
