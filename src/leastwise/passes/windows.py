"""A table's rows, in windows of so many steps of time that roll along each series."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Indices, run_starts
from leastwise.errors import LeastwiseError, counted
from leastwise.frame.rows import RowFilter
from leastwise.frame.time.timeline import Places, Timeline
from leastwise.passes.splits import RowsAt
from leastwise.tables.frames import FrameTable, gathered
from leastwise.tables.source import Batch, Source, Table, place_among

_PURPOSE = "a rolling fit"


@dataclass(frozen=True)
class Windows:
    """Each is a run of the rows, once those are sorted. They are all held in memory."""

    source: Source
    table: Table
    whole: Batch
    order: Indices
    """The rows that have a time, series by series and then in time."""
    starts: Indices
    stops: Indices
    blocks: Indices
    """Where each stretch of one window's length starts. A window lies in one or two of those."""
    keys: pl.DataFrame
    """Each window's series, and its last time."""
    notes: Sequence[str]

    @classmethod
    def of(
        cls, source: Source, table: Table, length: int, time: str | None, series: Sequence[str]
    ) -> "Windows":
        """With no time, each row is a step."""
        whole, told = gathered(table), []
        rows = RowFilter(() if time is None else (*series, time))(whole)
        if not len(rows):
            raise LeastwiseError(f"no row has a {time!r}." if time else "the data have no rows.")
        if time is None:
            places = Places(np.zeros(len(rows), np.intp), rows.positions.astype(np.float64))
            labels = {"row": pl.Series(rows.positions)}
        else:
            timeline = Timeline.of(rows, time, series)
            places = timeline.neighbours(rows, _PURPOSE, pooled=not series)
            labels, told = {name: rows.series(name) for name in timeline.names}, timeline.notes()
            if len(places.repeats):
                told.append(f"Rows share a {time}, and each window pools them. Or give series=.")
            if rows.incomplete:
                told.append(f"{counted(rows.incomplete, 'row')} with no time or series dropped.")
        ordered = places.take(places.order)
        firsts = run_starts(ordered.series)
        ages = ordered.steps - ordered.steps[firsts].repeat(np.diff(firsts, append=len(rows)))
        # Series are set a whole number of windows apart, so that one key orders all the rows.
        keys = (ages + ordered.series * length * (ages.max() // length + 2)).astype(np.int64)
        stops = np.flatnonzero((np.diff(keys, append=-1) != 0) & (ages >= length - 1)) + 1
        if not len(stops):
            longest = counted(int(ages.max()) + 1, "step")
            raise LeastwiseError(f"no window of {length:,} is full: the rows span only {longest}.")
        starts = np.searchsorted(keys, keys[stops - 1] - length, "right")
        blocks = run_starts(keys // length)
        last = places.order[stops - 1]
        names = pl.DataFrame({name: column.gather(last) for name, column in labels.items()})
        order = rows.positions[places.order]
        return cls(source, table, whole, order, starts, stops, blocks, names, told)

    def __len__(self) -> int:
        return len(self.stops)

    def part(self, window: int) -> Source:
        return RowsAt(self.source, self.positions_of(window))

    def rows_of(self, window: int) -> Table:
        positions, table = self.positions_of(window), self.table
        place = partial(place_among, self.whole.place, positions)
        frame = self.whole.frame[positions]
        return FrameTable(frame, table.kinds, None, place, table.notes, (), table.conventions)

    def positions_of(self, window: int) -> Indices:
        return np.sort(self.order[self.starts[window] : self.stops[window]])
