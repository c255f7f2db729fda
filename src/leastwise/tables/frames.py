"""Tables that are in memory."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import polars as pl

from leastwise.caching import cached_property
from leastwise.errors import LeastwiseError
from leastwise.tables.cells.guessing import asked_as, conclude, guess
from leastwise.tables.cells.readings import Reading
from leastwise.tables.cells.stored_values import stored_kind
from leastwise.tables.files import Stamp
from leastwise.tables.formats.summaries import refuse_footer
from leastwise.tables.formats.summary_labels import is_summary_label
from leastwise.tables.source import (
    PLAIN_COLUMN,
    Batch,
    Conventions,
    Kind,
    Known,
    Place,
    Source,
    Table,
    batch_rows,
    even_cuts,
    index_columns,
    place_in,
    row_place,
    shifted,
)

SNAPSHOT_CELLS = 100_000
_BATCHES_PER_PIECE = 4
_TAKE_NUMBERS = (Kind.ANY, Kind.AMOUNT, Kind.CODE, Kind.LABEL, Kind.NUMBER)
_LABELS = Conventions(label=True)
_USUAL_NUMBERS = frozenset({pl.Float64, pl.Float32, pl.Int64, pl.Int32})


def framed(columns: Sequence[pl.Series], height: int) -> pl.DataFrame:
    """Gather columns into a frame that keeps its rows even if there are no columns."""
    if not columns:
        return pl.DataFrame(height=height)
    # A list is quicker, but from it Polars would rename a column whose name is empty.
    named = all(column.name for column in columns)
    return pl.DataFrame(columns if named else {column.name: column for column in columns})


@dataclass(eq=False)
class FrameTable(Table):
    """Rows in memory, served as slices."""

    frame: pl.DataFrame
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    """Left out, they follow from the frame's types."""
    width: int | None = None
    """The source's width. Cutting by it gives every choice of columns the same batches."""
    place: Place = row_place
    notes: Sequence[str] = ()
    stamps: Sequence[Stamp] | None = None
    """The files that the rows came from; None if the rows may be changed behind our back."""
    conventions: Mapping[str, Conventions] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.held, self.private = self.frame, self.stamps is not None
        self.kinds = self.kinds or {
            c.name: stored_kind(c.name, c) for c in self.frame.get_columns()
        }
        self._rows = batch_rows(self.width or self.frame.width)

    def batches(self) -> Iterator[Batch]:
        return self._whole.cut(self._rows)

    @cached_property
    def _whole(self) -> Batch:
        return Batch.of(self.frame, 0, self.place)

    def count(self) -> int:
        return self.frame.height

    def pieces(self) -> Sequence[Table]:
        return [
            FrameTable(
                self.frame.slice(start, length),
                self.kinds,
                self.width,
                shifted(self.place, start),
                conventions=self.conventions,
            )
            for start, length in even_cuts(self.frame.height, self._rows * _BATCHES_PER_PIECE)
        ] or [self]

    def verify(self) -> bool:
        for stamp in self.stamps or ():
            stamp.verify()
        return self.stamps is not None


class MemorySource(Source):
    """Columns in memory, which are looked at only when asked for."""

    name = "the data"

    def __init__(self, columns: Sequence[str], height: int) -> None:
        self.columns, self.height = columns, height
        self.index_columns = index_columns(columns)
        self._place: Place = row_place

    @abstractmethod
    def column(self, name: str, kind: Kind) -> pl.Series:
        """Return a column's values, under any name, sharing their memory if possible."""

    @abstractmethod
    def _titles(self) -> Any:
        """Return the values that would say so if the last row were a total."""

    def refuse_summaries(self) -> None:
        if not (self.height and self.columns):
            return
        labels = self._titles()
        last = len(labels) - 1
        if hasattr(labels, "__getitem__") and last >= 0 and is_summary_label(labels[last]):
            refuse_footer(pl.Series([str(label) for label in labels]), self._readable(), self.name)

    def _readable(self) -> Iterator[pl.Series]:
        for name in self.columns:
            with suppress(LeastwiseError):
                yield self.column(name, Kind.ANY)

    def read(self, wanted: Mapping[str, Kind], known: Known = None) -> Table:
        columns, kinds, notes, conventions = [], {}, [], {}
        for name, kind in wanted.items():
            column = self.column(self.find(name), kind)
            like = None if known is None else known.get(name, PLAIN_COLUMN)
            usual = kind in _TAKE_NUMBERS and type(column.dtype) in _USUAL_NUMBERS
            if usual and not (like and (like.missing or like.missing_ranges)):
                kinds[name] = Kind.NUMBER
                if kind is Kind.LABEL:
                    conventions[name] = _LABELS
            else:
                asked = asked_as(Reading(name, kind), like)
                [reading] = conclude([guess(column, asked, self._place)])
                column, kinds[name] = reading.apply(column, self._place), reading.kind
                notes += reading.notes()
                if (own := reading.conventions()) != PLAIN_COLUMN:
                    conventions[name] = own
            columns.append(column if column.name == name else column.alias(name))
        frame = framed(columns, self.height)
        small = frame.height * frame.width <= SNAPSHOT_CELLS
        frame, stamps = (copied(frame), ()) if small else (frame, None)
        return FrameTable(frame, kinds, len(self.columns), self._place, notes, stamps, conventions)


class FrameSource(MemorySource):
    """A Polars frame."""

    def __init__(self, frame: pl.DataFrame) -> None:
        super().__init__(frame.columns, frame.height)
        self.frame = frame.clone()

    def column(self, name: str, kind: Kind) -> pl.Series:
        return self.frame.get_column(name)

    def _titles(self) -> Any:
        return self.frame.to_series()


def gathered(table: Table) -> Batch:
    """Return all of a table's rows as one batch in memory."""
    frame = table.held
    if frame is None:
        frames = [batch.frame for batch in table.batches()]
        frame = pl.concat(frames, how="vertical_relaxed", rechunk=True)
    return Batch(frame, 0, partial(place_in, table))


def gathered_columns(table: Table, names: Sequence[str]) -> FrameTable:
    """Return some of a table's columns, held in memory."""
    frames = [batch.frame[list(names)] for batch in table.batches()]
    return FrameTable(
        pl.concat(frames, how="vertical_relaxed", rechunk=True),
        {name: table.kinds[name] for name in names},
        place=partial(place_in, table),
        notes=table.notes,
        conventions=table.conventions,
    )


def copied(frame: pl.DataFrame) -> pl.DataFrame:
    """Return a frame with memory of its own: even a Polars one may be a view of NumPy arrays."""
    # Growing it is the cheapest way to a copy.
    return frame.clone().extend(frame.slice(0, 1)).slice(0, frame.height)
