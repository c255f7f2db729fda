"""What columns' names suggest, and what to call a row: by an identifier, or else its place."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.cells.stored_values import TEXT_TYPES
from leastwise.tables.source import Kind, Source, Table, nameless

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid|guid))$|[a-z]I[dD]$")
_POSTCODE = re.compile(r"(?i)(^|[\W_])(zip|(zip|post|postal)[\W_]?code)$")
_TIME = re.compile(r"(?i)^(year|date|day|week|time|timestamp|period)$")
_UNIT = re.compile(
    r"(?i)^(patient|subject|participant|person|customer|user|household|firm|company|school|site|"
    r"store|batch)s?([\W_]?(no|nr|number|name|code))?$"
)
_MOST_CANDIDATES, _LONGEST_NAME = 30, 40


def sounds_like_identifier(name: str) -> bool:
    return _IDENTIFIER.search(name) is not None


def sounds_like_postcode(name: str) -> bool:
    return _POSTCODE.search(name) is not None


def sounds_like_time(name: str) -> bool:
    return _TIME.search(name) is not None


def sounds_like_unit(name: str) -> bool:
    """Tell whether a column may name people or things that are measured more than once."""
    return sounds_like_identifier(name) or _UNIT.search(name) is not None


class WithoutColumns(Source):
    """A source in which no search for an identifier can come upon some columns."""

    def __init__(self, whole: Source, hidden: Collection[str]) -> None:
        self.name, self.paths, self._whole = whole.name, whole.paths, whole
        self.columns = [name for name in whole.columns if name not in hidden]
        self.row_labels, self.positions = whole.row_labels, whole.positions

    def find(self, name: str) -> str:
        return self._whole.find(name)

    def read(self, wanted: Mapping[str, Kind]) -> Table:
        return self._whole.read(wanted)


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
