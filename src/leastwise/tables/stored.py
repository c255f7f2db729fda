"""Sources made of parts: held in memory if they are small, and streamed if not."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.column_types import ReadPlan, own_names, plan_reading, reconcile
from leastwise.tables.files import Stamp
from leastwise.tables.frames import FrameTable
from leastwise.tables.parts import HELD_BYTES, FilePart, RawBlock, read_ahead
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
    index_columns,
    match_column,
)

_WIDE = 2_000
_MEASURED = (Kind.ANY, Kind.AMOUNT, Kind.CODE, Kind.NUMBER)


class StoredSource(Source):
    """The rows of one or more parts, one after another."""

    def __init__(self, parts: Sequence[FilePart], notes: Sequence[str] = ()) -> None:
        self.parts, first = parts, parts[0]
        self.name = first.name if len(parts) == 1 else f"{first.name} and the files after it"
        self.columns = columns = list(first.columns)
        for part in parts[1:]:
            if part.columns != first.columns:
                columns += [name for name in part.columns if match_column(name, columns) is None]
        self.index_columns = list(dict.fromkeys([*index_columns(columns), *first.index_columns]))
        self._notes = [*notes, *(note for part in parts for note in part.notes)]
        self.paths = [stamp.path for stamp in _stamps(parts)]

    def read(self, wanted: Mapping[str, Kind], known: Known = None) -> Table:
        for name in wanted:
            self.find(name)
        _verify(self.parts)
        # Each block costs some time for each column, so a very wide table is best read at once.
        room = HELD_BYTES * min(max(len(self.columns) // _WIDE, 1), 32)
        held = sum(part.size for part in self.parts) <= room
        # One of several files must show its cells as written, for they may settle another's.
        measured = []
        if len(self.parts) == 1:
            labels = {name for name, one in (known or {}).items() if one.label}
            measured = [n for n, kind in wanted.items() if kind in _MEASURED and n not in labels]
        stored, plans = [], []
        for part in self.parts:
            names = own_names(part, wanted)
            own = list(names.values())
            if held:
                stored.append(list(part.whole(own, [names[name] for name in measured])))
            blocks = stored[-1] if held else part.blocks(own)
            plans.append(plan_reading(part, wanted, known, blocks))
        reconcile(plans, wanted, sampled=not held)
        kinds = {name: reading.kind for name, reading in plans[0].readings.items()}
        notes = [note for plan in plans for how in plan.readings.values() for note in how.notes()]
        if known is None:
            notes += self._unused_weights(wanted)
        notes = list(dict.fromkeys([*self._notes, *notes]))
        width, conventions = len(self.columns), _conventions(plans)
        if not held:
            return StreamedTable(plans, kinds, width, notes, conventions)
        frame, place = self._gathered(plans, stored)
        return FrameTable(frame, kinds, width, place, notes, _stamps(self.parts), conventions)

    def _unused_weights(self, wanted: Mapping[str, Kind]) -> Iterator[str]:
        # Only weights are asked for as numbers outright.
        used = {self.match(name) for name, kind in wanted.items() if kind is Kind.NUMBER}
        for part in self.parts:
            if part.case_weight is not None and part.case_weight not in used:
                yield (
                    f"SPSS weights {part.name} by {part.case_weight!r}, and this fit does not. "
                    f"For the estimates that SPSS gives, use weights={part.case_weight!r}."
                )

    def _gathered(
        self, plans: Sequence[ReadPlan], stored: Sequence[Sequence[RawBlock]]
    ) -> tuple[pl.DataFrame, Place]:
        pairs = [(plan, b) for plan, blocks in zip(plans, stored, strict=True) for b in blocks]
        pairs = [(plan, block) for plan, block in pairs if block.height]
        if not pairs:
            raise LeastwiseError(f"there are column names in {self.name}, but no rows.")
        frame = pl.concat([plan.apply(block) for plan, block in pairs], how="vertical_relaxed")
        starts = [0, *accumulate(block.height for _, block in pairs)]
        return frame.rechunk(), partial(_place, starts, [block.place for _, block in pairs])


@dataclass(eq=False)
class StreamedTable(Table):
    """Parts that are read again for every pass."""

    plans: Sequence[ReadPlan]
    kinds: Mapping[str, Kind]
    width: int
    """The source's width. Cutting by it gives every choice of columns the same batches."""
    notes: Sequence[str] = ()
    conventions: Mapping[str, Conventions] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.parsed = any(plan.part.parsed for plan in self.plans)
        self._count: int | None = None

    def batches(self) -> Iterator[Batch]:
        self.verify()
        done = 0
        for plan in self.plans:
            for block in read_ahead(plan.blocks()):
                batch = Batch.of(plan.apply(block), done, block.place)
                yield from batch.cut(batch_rows(self.width))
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
            StreamedTable([replace(plan, part=piece)], self.kinds, self.width, (), self.conventions)
            for plan in self.plans
            for piece in plan.part.pieces()
        ]

    def verify(self) -> bool:
        _verify([plan.part for plan in self.plans])
        return True


def _stamps(parts: Sequence[FilePart]) -> list[Stamp]:
    return [p.file.content for p in parts if p.file and isinstance(p.file.content, Stamp)]


def _verify(parts: Sequence[FilePart]) -> None:
    for stamp in _stamps(parts):
        stamp.verify()


def _conventions(plans: Sequence[ReadPlan]) -> dict[str, Conventions]:
    found = {}
    for name, first in plans[0].readings.items():
        readings = (plan.readings[name] for plan in plans)
        found[name] = next((how for how in readings if not how.empty), first).conventions()
    return {name: one for name, one in found.items() if one != PLAIN_COLUMN}


def _place(starts: Sequence[int], places: Sequence[Place], row: int) -> str:
    index = bisect_right(starts, row) - 1
    return places[index](row - starts[index])
