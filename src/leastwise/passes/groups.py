"""A table's rows, divided by the values of some columns, each group as a source of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Indices, Mask
from leastwise.caching import cached_property
from leastwise.errors import LeastwiseError, listed
from leastwise.frame.level_index import LevelIndex
from leastwise.frame.rows import RowFilter, Rows
from leastwise.passes.levels import count_levels
from leastwise.passes.runner import Runner
from leastwise.passes.splits import Part
from leastwise.tables.filtered import Filtered
from leastwise.tables.frames import FrameTable
from leastwise.tables.source import Batch, Place, Source, Table, place_in

# One pass gathers the rows of as many groups as have this many cells together.
_GATHERED_ENTRIES = 2**25


@dataclass(frozen=True)
class Groups:
    source: Source
    table: Table
    index: LevelIndex
    sizes: Indices
    """Each group's rows, usable or not."""
    unplaced: int
    """The rows with a gap in a column that makes the groups."""

    @classmethod
    def of(cls, source: Source, table: Table, by: Sequence[str], runner: Runner) -> "Groups":
        counts, unplaced = runner.reduce(table, partial(_count, tuple(by))) or (None, 0)
        if counts is None:
            cause = f"no row has a value of {listed([repr(name) for name in by])}"
            raise LeastwiseError(f"{cause if unplaced else 'the data have no rows'}.")
        index, sizes = counts[0].index(by)
        return cls(source, table, index, sizes, unplaced)

    def __len__(self) -> int:
        return len(self.index)

    def part(self, group: int) -> Source:
        return _GroupOfRows(self, group)

    def positions_of(self, group: int) -> Indices:
        order, edges = self._sorted
        return order[edges[group] : edges[group + 1]]

    def rows_of(self, group: int) -> Table:
        if self.table.held is None:
            return Filtered(self.table, partial(_among, self.index, np.array([group])))
        positions = self.positions_of(group)
        return self._framed(self.table.held[positions], partial(self._place, positions))

    def gathered(self, groups: Indices) -> Iterator[tuple[int, Table]]:
        """Yield some groups' rows. A large file is read once for as many as memory will hold."""
        most = _GATHERED_ENTRIES // len(self.table.kinds)
        alone = (self.sizes[groups] > most) | (self.table.held is not None)
        yield from ((group, self.rows_of(group)) for group in groups[alone].tolist())
        groups = groups[~alone]
        rounds = np.cumsum(self.sizes[groups]) // most
        for some in (groups[rounds == one] for one in np.unique(rounds)):
            batches = list(Filtered(self.table, partial(_among, self.index, some)).batches())
            frame = pl.concat(
                [batch.frame for batch in batches], how="vertical_relaxed", rechunk=True
            )
            held = replace(self, table=self._framed(frame, partial(_place_in_batches, batches)))
            yield from ((group, held.rows_of(group)) for group in some.tolist())

    @cached_property
    def _sorted(self) -> tuple[Indices, Indices]:
        codes = np.concatenate([self.index.codes(Rows(batch)) for batch in self.table.batches()])
        order = pl.Series(codes).arg_sort().to_numpy()
        return order, np.searchsorted(codes[order], np.arange(len(self) + 1))

    def _framed(self, frame: pl.DataFrame, place: Place) -> Table:
        # A copy, which nothing can change.
        table = FrameTable(frame, self.table.kinds, place=place, notes=self.table.notes, stamps=())
        table.conventions = self.table.conventions
        return table

    def _place(self, positions: Indices, row: int) -> str:
        return place_in(self.table, int(positions[row]))


class _GroupOfRows(Part):
    def __init__(self, groups: Groups, group: int) -> None:
        super().__init__(groups.source, self._holds, int(groups.sizes[group]))
        self.name, self._groups, self._group = f"a group of {groups.source.name}", groups, group

    @cached_property
    def positions(self) -> Indices:
        index, batches = self._groups.index, self._groups.table.batches()
        found = (b.start + np.flatnonzero(index.codes(Rows(b)) == self._group) for b in batches)
        return np.concatenate(list(found))

    def origins(self, rows: Indices) -> Indices:
        return self._whole.origins(self.positions[rows])

    def _holds(self, batch: Batch) -> Mask:
        return np.isin(Rows(batch).positions, self.positions)


def _count(by: tuple[str, ...], batch: Batch) -> tuple[object, int]:
    rows = RowFilter(by)(batch)
    return count_levels([by], rows) if len(rows) else None, rows.incomplete


def _among(index: LevelIndex, groups: Indices, batch: Batch) -> Mask:
    return np.isin(index.codes(Rows(batch)), groups)


def _place_in_batches(batches: Sequence[Batch], row: int) -> str:
    batch = next(batch for batch in reversed(batches) if batch.start <= row)
    return batch.place(row - batch.start)
