"""What to call the few rows that a plot points out: by an identifier, or else by their place."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import polars as pl

from leastwise.arrays import Indices
from leastwise.errors import LeastwiseError
from leastwise.frame.names import sounds_like_identifier
from leastwise.passes.scan import Scan
from leastwise.tables.cells.stored_values import TEXT_TYPES
from leastwise.tables.source import InFile, Kind, Known, Source, Table, nameless
from leastwise.tables.spool import spool

_MOST_CANDIDATES, _LONGEST_NAME = 30, 40


class WithoutColumns(Source):
    """A source in which no search for an identifier can come upon some columns."""

    def __init__(self, whole: Source, hidden: Collection[str]) -> None:
        self.name, self.paths, self._whole = whole.name, whole.paths, whole
        self.columns = [name for name in whole.columns if name not in hidden]
        self.row_labels = whole.row_labels

    def origins(self, rows: Indices) -> Indices:
        return self._whole.origins(rows)

    def find(self, name: str) -> str:
        return self._whole.find(name)

    def read(self, wanted: Mapping[str, Kind], known: Known = None) -> Table:
        return self._whole.read(wanted, known)


def find_identifier(source: Source, used: Collection[str]) -> str | None:
    """Return a column outside the model that names the rows; words are preferred to numbers."""
    numbered = None
    for name in source.columns_besides(used)[:_MOST_CANDIDATES]:
        with suppress(LeastwiseError):
            cells = nameless(next(source.read({name: Kind.VERBATIM}).batches()).frame.to_series())
            if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
                continue
            if cells.drop_nulls().n_unique() >= 0.9 * len(cells):
                if _are_names(cells):
                    return name
                numbered = numbered or (name if sounds_like_identifier(name) else None)
    return numbered


def row_names(table: Table, column: str | None, positions: Collection[int]) -> dict[int, str]:
    names: dict[int, str] = {}
    batches = table.batches()
    while len(names) < len(positions):
        batch = next(batches)
        for position in positions:
            if 0 <= (row := position - batch.start) < batch.frame.height:
                value = None if column is None else batch.frame[column][row]
                names[position] = batch.place(row) if value is None else str(value)
    return names


def _are_names(cells: pl.Series) -> bool:
    if cells.dtype not in TEXT_TYPES:
        return False
    texts = cells.cast(pl.String)
    worded = texts.str.contains(r"\pL") & texts.cast(pl.Float64, strict=False).is_null()
    return bool((worded & (texts.str.len_chars() <= _LONGEST_NAME)).sum() > len(cells) / 2)


class RowNamer:
    """Names rows by a stated column, the table's own identifier, its index or their places."""

    def __init__(self, scan: Scan, source: Source | None, column: str | None = None) -> None:
        self._index = None if source is None or column is not None else source.row_labels
        if source is not None and (self._index is None or self._index.dtype.is_numeric()):
            stated = None if column is None else source.find(column)
            column = stated or find_identifier(source, scan.recipe.kinds)
        self._column = column
        table = source.read({column: Kind.VERBATIM}) if source and column else None
        self._table = scan.table if table is None else spool(table)
        self._one_file = source is not None and len(source.paths) <= 1

    def __call__(self, positions: Sequence[int]) -> list[str]:
        if self._column is None and self._index is not None:
            found = [str(self._index[position]) for position in positions]
        else:
            names = row_names(self._table, self._column, set(positions))
            found = [names[position] for position in positions]
        if self._one_file:
            found = [name.line if isinstance(name, InFile) else name for name in found]
        # A bare number beside a point would be read as its value.
        return [f"#{name}" if name.isdigit() else name for name in found]
