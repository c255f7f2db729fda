"""Files of typed columns, and the summary rows that they may hold as any other table does."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from leastwise.arrays import Indices
from leastwise.tables.cells.stored_values import as_text, widened
from leastwise.tables.files import File
from leastwise.tables.formats.header import Header
from leastwise.tables.formats.summaries import (
    Cells,
    Summaries,
    columns_to_check,
    refuse_summaries,
)
from leastwise.tables.formats.summary_labels import is_summary_label
from leastwise.tables.parts import FilePart, RawBlock, WrappedPart
from leastwise.tables.source import Kind, Place

# A look through a long file costs a pass, so it waits for some cause at either end.
_END_ROWS = 5_000


class TypedFile(FilePart):
    """A file, or a run of its rows."""

    file: File
    rows: range
    kinds: Mapping[str, Kind | None]
    """What each column is stored as, or None if no model could use it."""
    ignored: Collection[str] = (
        "separator",
        "encoding",
        "sheet",
        "header",
        "first_row",
        "last_row",
        "names",
        "codes",
    )

    def count(self) -> int:
        return len(self.rows)

    def section(self, rows: range) -> Self:
        section = copy(self)
        section.rows = rows
        return section

    def observations(self) -> FilePart:
        found = {} if self.options.total == "keep" else self._find_summaries()
        if self.options.total is None:
            refuse_summaries(found, self._place)
        return _WithoutRows(self, np.array(sorted(found))) if found else self

    def _place(self, row: int) -> str:
        return next(self.section(range(row, row + 1)).blocks([])).place(0)

    def _find_summaries(self) -> dict[int, str]:
        names = list(dict.fromkeys([*self.index_columns, *self.columns]))
        numbers = [n for n in names if self.kinds.get(n) is Kind.NUMBER and not self._titles(n)]
        texts = [n for n in names if self.kinds.get(n) is Kind.TEXT or self._titles(n)]
        texts, numbers = columns_to_check(texts, numbers)
        if not (names := [name for name in names if name in texts or name in numbers]):
            return {}
        positions = {name: at for at, name in enumerate(names)}
        where = [tuple(positions[name] for name in some) for some in (texts, numbers)]
        summaries = Summaries(Header(positions, len(names), 0, *where))
        if len(self.rows) > 2 * _END_ROWS and self.options.total is None:
            ends = {True: self.rows[:_END_ROWS], False: self.rows[-_END_ROWS:]}
            if not any(
                summaries.may_hold(*cells, first=first, last=not first)
                for first, rows in ends.items()
                for cells in self.section(rows)._cells(names)
            ):
                return {}
        return summaries.find(self._cells(names))

    def _titles(self, name: str) -> Mapping[str, str]:
        """Return a column's value labels, if one of them is such as Total."""
        labels = self.reading(name, Kind.LABEL).value_labels
        return labels if any(map(is_summary_label, labels.values())) else {}

    def _cells(self, names: Sequence[str]) -> Iterator[Cells]:
        start = self.rows.start
        for block in self.blocks(names):
            cells: dict[str, pl.Series] = {}
            for name, column in zip(names, block.columns, strict=True):
                if titles := self._titles(name):
                    column = as_text(column.alias("")).replace(titles)
                textual = self.kinds[name] is Kind.TEXT
                cells[str(len(cells))] = column.cast(pl.String) if textual else widened(column)
            yield pl.DataFrame(cells), range(start, start := start + block.height)


class _WithoutRows(WrappedPart):
    """A file less some rows, whose positions count from its first."""

    def __init__(self, inner: FilePart, dropped: Indices) -> None:
        super().__init__(inner)
        self._dropped = dropped

    def blocks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[RawBlock]:
        start = 0
        for block in self.inner.blocks(columns, numeric):
            kept = np.flatnonzero(~np.isin(start + np.arange(block.height), self._dropped))
            place = partial(_among, block.place, kept)
            yield RawBlock([column[kept] for column in block.columns], len(kept), place)
            start += block.height

    def pieces(self) -> Sequence[FilePart]:
        pieces, start = list[FilePart](), 0
        for piece in self.inner.pieces():
            pieces.append(_WithoutRows(piece, self._dropped - start))
            start += piece.count()
        return pieces


def _among(place: Place, kept: Indices, row: int) -> str:
    return place(int(kept[row]))
