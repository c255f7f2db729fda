"""Files of typed columns, and the summary rows that they may hold as any other table does."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.cells.stored_values import as_text, widened
from leastwise.tables.files import File
from leastwise.tables.formats.header import Header
from leastwise.tables.formats.summaries import Cells, Summaries, columns_to_check, refuse_summaries
from leastwise.tables.formats.summary_labels import labels_in
from leastwise.tables.parts import FilePart, RawBlock
from leastwise.tables.source import Kind, place_among

# A look through a long file costs a pass, so it waits for some cause at either end.
_END_ROWS = 5_000
_NOT_FOR_TYPED = ("separator", "encoding", "sheet", "header", "first_row", "last_row", "names")


class TypedFile(FilePart):
    """A file, or a run of its rows."""

    file: File
    rows: range
    kinds: Mapping[str, Kind | None]
    """What each column is stored as, or None if no model could use it."""
    titles: Mapping[str, Mapping[str, str]] = {}
    """The value labels of any column that has one such as Total."""
    ignored: Collection[str] = (*_NOT_FOR_TYPED, "codes")
    _summaries: Sequence[int] = ()

    @abstractmethod
    def _stored_blocks(self, columns: Sequence[str]) -> Iterator[RawBlock]:
        """Yield all its `rows`, summaries too. A block's places run on to the last row."""

    def blocks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[RawBlock]:
        stop = self.rows.start
        for block in self._stored_blocks(columns):
            rows = range(stop, stop := stop + block.height)
            if self._summaries:
                kept = np.flatnonzero(~np.isin(rows, self._summaries))
                place = partial(place_among, block.place, kept)
                block = RawBlock([column[kept] for column in block.columns], len(kept), place)
            yield block

    def count(self) -> int:
        return len(self.rows) - sum(row in self.rows for row in self._summaries)

    def section(self, rows: range) -> Self:
        section = copy(self)
        section.rows = rows
        return section

    def exclude_summaries(self) -> None:
        if self.options.total == "keep":
            return
        names = list(dict.fromkeys([*self.index_columns, *self.columns]))
        numbers = [n for n in names if self.kinds.get(n) is Kind.NUMBER and n not in self.titles]
        texts = [n for n in names if self.kinds.get(n) is Kind.TEXT or n in self.titles]
        try:
            found = self._find_summaries(self._footer_first(texts), numbers)
        except LeastwiseError:  # text that cannot be read matters only to a model that uses it
            found = self._find_summaries([], numbers)
        if found and self.options.total is None:
            refuse_summaries(found, next(self.blocks([])).place)
        self._summaries = list(found)

    def _find_summaries(self, texts: Sequence[str], numbers: Sequence[str]) -> dict[int, str]:
        texts, numbers = columns_to_check(texts, numbers)
        if not (names := [*texts, *numbers]):
            return {}
        positions = {name: at for at, name in enumerate(names)}
        places = tuple(positions.values())
        summaries = Summaries(
            Header(positions, len(names), 0, places[: len(texts)], places[len(texts) :])
        )
        if len(self.rows) > 2 * _END_ROWS and self.options.total is None:
            ends = {True: self.rows[:_END_ROWS], False: self.rows[-_END_ROWS:]}
            if not any(
                summaries.may_hold(*cells, first=first, last=not first)
                for first, rows in ends.items()
                for cells in self.section(rows)._cells(names)
            ):
                return {}
        return summaries.find(self._cells(names))

    def _footer_first(self, texts: list[str]) -> list[str]:
        """Only a few columns are checked, and a footer's label may stand in any."""
        if columns_to_check(texts, [])[0] == texts:
            return texts
        last, _ = next(self.section(self.rows[-20:])._cells(texts))
        labelled = {name: bool(labels_in(one)) for name, one in zip(texts, last, strict=True)}
        return sorted(texts, key=lambda name: not labelled[name])

    def _cells(self, names: Sequence[str]) -> Iterator[Cells]:
        start = self.rows.start
        for block in self.blocks(names):
            cells: dict[str, pl.Series] = {}
            for name, column in zip(names, block.columns, strict=True):
                if name in self.titles:
                    column = as_text(column.alias("")).replace(self.titles[name])
                textual = self.kinds[name] is Kind.TEXT
                cells[str(len(cells))] = column.cast(pl.String) if textual else widened(column)
            yield pl.DataFrame(cells), range(start, start := start + block.height)
