"""Columns given apart from a table, such as weights or a response, read as if they were its own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import polars as pl

from leastwise.caching import cached_property
from leastwise.errors import LeastwiseError
from leastwise.tables.conversion import comes_from
from leastwise.tables.foreign import ForeignSource, paired_with
from leastwise.tables.frames import FrameTable, copied
from leastwise.tables.source import Batch, Kind, Known, Source, Table


class Attached(Source):
    """More columns beside a source of any kind, in place of any of the same name."""

    def __init__(self, source: Source, columns: Mapping[str, Any]) -> None:
        index = source.index if isinstance(source, ForeignSource) else None
        values = {
            name: paired_with(index, name, one) if comes_from("pandas", one) else one
            for name, one in columns.items()
        }
        self._source = source
        self._added = {name: ForeignSource({name: one}, [name]) for name, one in values.items()}
        self.name, self.paths, self.index_columns = source.name, source.paths, source.index_columns
        self.columns = list(dict.fromkeys([*source.columns, *columns]))

    @cached_property
    def row_labels(self) -> pl.Series | None:
        return self._source.row_labels

    def read(self, wanted: Mapping[str, Kind], known: Known = None) -> Table:

        table = self._source.read(
            {n: kind for n, kind in wanted.items() if n not in self._added}, known
        )
        for name in filter(self._added.__contains__, wanted):
            added = self._added[name].read({name: wanted[name]}, known)
            assert added.held is not None
            if added.count() != table.count():
                raise LeastwiseError(
                    f"{added.count():,} values were given for {name}, but there are "
                    f"{table.count():,} rows in {self.name}. Give one for each row."
                )
            table = _beside(table, added, copied(added.held))
        return table


def _beside(table: Table, added: Table, values: pl.DataFrame) -> Table:
    kinds, notes = {**table.kinds, **added.kinds}, [*table.notes, *added.notes]
    conventions = {**table.conventions, **added.conventions}
    if isinstance(table, FrameTable):
        frame = _joined(table.frame, values)
        return replace(table, frame=frame, kinds=kinds, notes=notes, conventions=conventions)
    joined = _Beside(table, values, kinds)
    joined.notes, joined.conventions = notes, conventions
    return joined


class _Beside(Table):
    def __init__(self, table: Table, values: pl.DataFrame, kinds: Mapping[str, Kind]) -> None:
        self._table, self._values, self.kinds, self.parsed = table, values, kinds, table.parsed
        self.held = None if table.held is None else _joined(table.held, values)

    def batches(self) -> Iterator[Batch]:
        for batch in self._table.batches():
            values = self._values.slice(batch.start, batch.frame.height)
            yield replace(batch, frame=_joined(batch.frame, values))

    def count(self) -> int:
        return self._values.height

    def pieces(self) -> Sequence[Table]:
        pieces = self._table.pieces()
        counts = [piece.count() for piece in pieces]
        spans = zip(pieces, accumulate(counts, initial=0), counts, strict=False)
        return [_Beside(one, self._values.slice(at, rows), self.kinds) for one, at, rows in spans]

    def verify(self) -> bool:
        return self._table.verify()


def _joined(frame: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    return frame.hstack(values) if frame.width else values
