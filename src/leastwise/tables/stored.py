"""Sources made of parts: held in memory if they are small, and streamed if not."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.files import Stamp
from leastwise.tables.frames import FrameTable
from leastwise.tables.layout import index_columns
from leastwise.tables.parts import HELD_BYTES, Part, read_ahead
from leastwise.tables.settling import Plan, own_names, reconcile, settle
from leastwise.tables.source import Batch, Kind, Place, Source, Table, batch_rows, match_column


class StoredSource(Source):
    """The rows of one or more parts, one after another."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts, first = parts, parts[0]
        self.name = first.name if len(parts) == 1 else f"{first.name} and the files after it"
        self.columns = columns = list(first.columns)
        for part in parts[1:]:
            if part.columns != first.columns:
                columns += [name for name in part.columns if match_column(name, columns) is None]
        self.index_columns = index_columns(columns)
        self.paths = [stamp.path for stamp in _stamps(parts)]

    def read(self, wanted: Mapping[str, Kind]) -> Table:
        for name in wanted:
            self.find(name)
        _verify(self.parts)
        if sum(part.size for part in self.parts) <= HELD_BYTES:
            return self._hold(wanted)
        plans = [settle(part, wanted, part.blocks(_own(part, wanted))) for part in self.parts]
        kinds = reconcile(plans, wanted, sampled=True)
        return StreamedTable(plans, kinds, len(self.columns), _notes(plans))

    def _hold(self, wanted: Mapping[str, Kind]) -> Table:
        stored = [list(part.whole(_own(part, wanted))) for part in self.parts]
        plans = [settle(p, wanted, blocks) for p, blocks in zip(self.parts, stored, strict=True)]
        kinds = reconcile(plans, wanted, sampled=False)
        pairs = [(plan, b) for plan, blocks in zip(plans, stored, strict=True) for b in blocks]
        pairs = [(plan, block) for plan, block in pairs if block.height]
        if not pairs:
            raise LeastwiseError(f"there are column names in {self.name}, but no rows.")
        frame = pl.concat([plan.apply(block) for plan, block in pairs], how="vertical_relaxed")
        starts = [0, *accumulate(block.height for _, block in pairs)]
        place = partial(_place, starts, [block.place for _, block in pairs])
        stamps = _stamps(self.parts)
        return FrameTable(frame.rechunk(), kinds, len(self.columns), place, _notes(plans), stamps)


@dataclass(eq=False)
class StreamedTable(Table):
    """Parts that are read again for every pass."""

    plans: Sequence[Plan]
    kinds: Mapping[str, Kind]
    width: int
    """The source's width. Cutting by it gives every choice of columns the same batches."""
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.parsed = any(plan.part.parsed for plan in self.plans)
        self._count: int | None = None

    def batches(self) -> Iterator[Batch]:
        self.verify()
        done = 0
        for plan in self.plans:
            for block in read_ahead(plan.blocks()):
                yield from Batch(plan.apply(block), done, block.place).cut(batch_rows(self.width))
                done += block.height
        self.verify()
        self._count = done

    def count(self) -> int:
        if self._count is None:
            self._count = sum(plan.part.count() for plan in self.plans)
        return self._count

    def pieces(self) -> Sequence[Table]:
        files = [plan.part.file for plan in self.plans]
        if any(file and not isinstance(file.content, Stamp) for file in files):
            raise LeastwiseError(
                "workers cannot read a pipe. Save the data to a file that they share."
            )
        return [
            StreamedTable([replace(plan, part=piece)], self.kinds, self.width)
            for plan in self.plans
            for piece in plan.part.pieces()
        ]

    def verify(self) -> bool:
        return _verify([plan.part for plan in self.plans])


def _own(part: Part, wanted: Mapping[str, Kind]) -> list[str]:
    return list(own_names(part, wanted).values())


def _stamps(parts: Sequence[Part]) -> list[Stamp]:
    return [p.file.content for p in parts if p.file and isinstance(p.file.content, Stamp)]


def _verify(parts: Sequence[Part]) -> bool:
    for stamp in _stamps(parts):
        stamp.verify()
    return all(part.file is not None for part in parts)


def _notes(plans: Sequence[Plan]) -> list[str]:
    notes = [note for plan in plans for note in plan.part.notes_on(plan.columns.values())]
    for plan in plans:
        notes += [note for how in plan.readings.values() for note in how.notes()]
    return list(dict.fromkeys(notes))


def _place(starts: Sequence[int], places: Sequence[Place], row: int) -> str:
    index = bisect_right(starts, row) - 1
    return places[index](row - starts[index])
