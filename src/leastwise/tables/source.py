"""What every kind of data looks like to the layers above: a source, its tables, their batches."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import MappingProxyType
from typing import Any

import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.errors import LeastwiseError, did_you_mean, listed
from leastwise.habits import stata_term

Place = Callable[[int], str]
Lines = Sequence[int] | pl.Series
"""The line on which each row starts."""

_INDEX = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.1")


class Kind(StrEnum):
    """How a column is read. The first four are what a column can turn out to be."""

    NUMBER = "number"  # any numeric type
    TEXT = "text"  # String, Categorical or Enum
    BOOLEAN = "boolean"
    DATE = "date"  # Date, Datetime, Duration or Time
    ANY = "any"  # whichever of those fits; a stray word among numbers is refused
    AMOUNT = "amount"  # as ANY, but only to compute with: codes that have value labels stay numbers
    CODE = "code"  # as AMOUNT, but only tested for equality, so its codes need be no quantities
    LABEL = "label"  # as ANY, but words among numbers, or codes such as 007 or 3.10, make it text
    MEASURE = "measure"  # numbers, which text may give with a unit
    VERBATIM = "verbatim"  # to be copied to an output: cells of a text file stay as written


@dataclass(frozen=True)
class Conventions:
    """How a column was read, beyond its kind. A model keeps them, to read new data alike."""

    missing: tuple[str, ...] | None = None
    """The cells that were stated to mean a missing value."""
    missing_ranges: tuple[tuple[float, float], ...] = ()
    """The least and the greatest number of each range that was declared missing."""
    separator: str | None = None
    """Of the text file, if it was one. `decimal` says nothing of files in another style."""
    decimal: str | None = None
    percent: float | None = None
    """What 1% stands for, if the column was in percent."""
    label: bool = False
    """Whether its numbers only name things."""
    places: int | None = None
    """The decimals with which to name them, if they are serial numbers such as 3.10 and 3.11."""
    codes: tuple[str, ...] = ()
    value_labels: tuple[str, ...] = ()
    """The level that each of the codes stands for."""
    periods: int | None = None
    """How many make a year, if its numbers count weeks, months or the like since 1960."""
    temporal: str | None = None
    """What a column of dates holds: "date", "time" of day or "duration"."""
    order: str | None = None
    """Of day and month."""
    century: int | None = None
    """The first of the hundred years that two-digit years stand for."""
    zone: str | None = None
    unit: str | None = None
    """What follows its numbers, if it was read by `number()`."""
    symbol: str | None = None
    """Any currency or percent sign, if its numbers had one or had marks between thousands."""
    layout: str | None = None
    """How its dates were written, if not as ISO's are: 99-aaa-9999 for 31-Jan-2024."""
    tidied: bool = False
    """Whether its labels were cells of a file, and so lost the spaces around them."""

    @property
    def is_span(self) -> bool:
        return self.temporal in ("time", "duration")

    @property
    def local_zone(self) -> str | None:
        """Its zone, if the clocks there may differ from UTC's."""
        return None if self.zone == "UTC" else self.zone

    @property
    def labels(self) -> dict[str, str]:
        return dict(zip(self.codes, self.value_labels, strict=True))


PLAIN_COLUMN = Conventions()

Known = Mapping[str, Conventions] | None
"""How a model's training data were read. With None, conventions are worked out from the data."""


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table."""

    frame: pl.DataFrame
    start: int
    """The position of the first row in its table, from 0."""
    place: Place
    """Where a row of this batch is, for a message: 'line 212 of sales.csv', or 'row 7'."""
    floats: Mapping[str, Floats] = field(default_factory=dict)
    """Views of some float64 columns that have no nulls. Asking Polars for each is slower."""
    stated: Mapping[Any, str] = field(default_factory=dict)
    """For made-up rows: expressions that are not computed, and the columns that hold them."""

    @classmethod
    def of(cls, frame: pl.DataFrame, start: int, place: Place) -> "Batch":
        """Return one that has its `floats`."""
        floats = {
            column.name: column.to_numpy()
            for column in frame.get_columns()
            if isinstance(column.dtype, pl.Float64)
            and column.n_chunks() == 1
            and not column.has_nulls()
        }
        return cls(frame, start, place, floats)

    def cut(self, most: int) -> Iterator["Batch"]:
        """Yield the fewest equal runs of at most `most` rows."""
        if 0 < self.frame.height <= most:
            yield self
            return
        for start, length in even_cuts(self.frame.height, most):
            floats = {name: values[start : start + length] for name, values in self.floats.items()}
            frame, place = self.frame.slice(start, length), shifted(self.place, start)
            yield Batch(frame, self.start + start, place, floats)


class Table(ABC):
    """Chosen columns of a source, with settled kinds. It can be read any number of times."""

    kinds: Mapping[str, Kind]
    """For each column asked for: NUMBER, TEXT, BOOLEAN, DATE, or VERBATIM if asked so."""
    conventions: Mapping[str, Conventions] = MappingProxyType({})
    """For the columns that have any."""
    notes: Sequence[str] = ()
    """What the user must know about how these columns were read."""
    held: pl.DataFrame | None = None
    """All the rows, if they are in memory."""
    private: bool = False
    """Whether those are a copy of our own, which nothing can change or take away."""
    parsed: bool = False
    """Whether each reading parses text again, so that many passes should use a copy."""

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """Yield all rows in order, in bounded memory, cut the same way on any machine."""

    @abstractmethod
    def count(self) -> int:
        """Return the number of rows, reading as little as possible."""

    def pieces(self) -> Sequence["Table"]:
        """Cut the table into consecutive, picklable tables that workers can read on their own."""
        return [self]

    def verify(self) -> bool:
        """Refuse if the source has changed since it was opened; return False if it cannot tell."""
        return False


@dataclass(frozen=True)
class ColumnNames:
    """All of a source that decides what a formula means. The fields are those of `Source`."""

    name: str
    columns: tuple[str, ...]
    index_columns: tuple[str, ...]
    index_names: tuple[object, ...]

    def match(self, name: str) -> str | None:
        """Return the column of this name, or the only one that differs in case, space or form."""
        return name if name in self._exact else self._by_folded_name.get(_folded(name))

    def find(self, name: str) -> str:
        """Return the column that `name` means, or refuse with the nearest one."""
        if name in self.index_names and self.match(name) is None:
            raise LeastwiseError(
                f"{name!r} is in the index of {self.name}, not a column. Use .reset_index() first."
            )
        return name if name in self._exact else find_column(name, self.columns, self.name)

    @cached_property
    def _exact(self) -> frozenset[str]:
        return frozenset(self.columns)

    @cached_property
    def _by_folded_name(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for name in self.columns:
            found[_folded(name)] = None if _folded(name) in found else name
        return found


class Source(ABC):
    """Data with named columns, not yet read."""

    name: str
    """For messages: 'sales.csv', or 'the data'."""
    columns: Sequence[str]
    index_columns: Sequence[str] = ()
    """Columns that only number or name the rows, which `.` leaves out."""
    paths: Sequence[Path] = ()
    """The files that it reads."""
    index_names: Sequence[object] = ()
    """Of a pandas frame's index, which is easily taken for columns."""

    @cached_property
    def row_labels(self) -> pl.Series | None:
        """A pandas frame's index, unless it only counts from 0."""
        return None

    def origins(self, rows: Indices) -> Indices:
        """Return where some of its rows stand in the data that the user gave."""
        return rows

    @abstractmethod
    def read(self, wanted: Mapping[str, Kind], known: Known = None) -> Table:
        """Settle how to read the columns named, each of which `find` must know.

        The table's columns carry the names as they were asked for.
        """

    @cached_property
    def names(self) -> ColumnNames:
        return ColumnNames(
            self.name, tuple(self.columns), tuple(self.index_columns), tuple(self.index_names)
        )

    def match(self, name: str) -> str | None:
        return self.names.match(name)

    def find(self, name: str) -> str:
        return self.names.find(name)

    def columns_besides(self, used: Iterable[str]) -> list[str]:
        taken = set(map(self.match, used))
        return [name for name in self.columns if name not in taken]


def match_column(name: str, columns: Sequence[str]) -> str | None:
    """Return the column of this name, or the only one that differs in case, space or form."""
    if name in columns:
        return name
    alike = [column for column in columns if _folded(column) == _folded(name)]
    return alike[0] if len(alike) == 1 else None


def find_column(name: str, columns: Sequence[str], owner: str) -> str:
    """Return the column of `owner` that `name` means, or refuse with the nearest one."""
    column = match_column(name, columns)
    if column is None:
        hint = (
            stata_term(name) if name.partition(".")[2] in columns else did_you_mean(name, columns)
        )
        if not hint and re.search(r"[-+*/^(]", name) and any(column in name for column in columns):
            hint = " A column is needed here, not an expression: add its values as one."
            if set(parts := [part.strip() for part in name.split("+")]) <= set(columns):
                hint += f" To cluster in several ways, give a list: {parts}."
        hint = hint or f" Its columns are {listed([repr(c) for c in columns], 12)}."
        raise LeastwiseError(f"no column {name!r} in {owner}.{hint}")
    return column


def index_columns(names: Sequence[str]) -> list[str]:
    """Return the names that pandas, R and we give to a column that had none."""
    return [name for name in names if _INDEX.fullmatch(name)]


def refuse_repeats(names: Sequence[str], owner: str) -> None:
    """Refuse two columns of one name."""
    if len(set(names)) < len(names):
        name, times = Counter(names).most_common(1)[0]
        raise LeastwiseError(f"{owner} has {times} columns named {name!r}. Rename all but one.")


def nameless(column: pl.Series) -> pl.Series:
    """Return a column to compute with: Polars' methods take a name such as ^a$ for a pattern."""
    return column.alias("")


def batch_rows(width: int) -> int:
    """Return how many rows of `width` columns repay a batch's overhead, in bounded memory."""
    return max(2**12, min(2**17, 2**23 // max(width, 1)))


def row_place(row: int) -> str:
    """Name a row of a frame by its position."""
    return f"row {row}"


def file_place(unit: str, name: str, lines: Lines) -> Place:
    """Return places such as 'line 212 of sales.csv'; `unit` is line or row."""
    return partial(_in_file, unit, name, lines)


def shifted(place: Place, start: int) -> Place:
    """Return the places of the rows from `start` on."""
    return partial(_shifted, place, start) if start else place


def place_among(place: Place, kept: Indices, row: int) -> str:
    """Name a row of those that were kept."""
    return place(int(kept[row]))


def place_in(table: Table, row: int) -> str:
    """Name a row by its position in a table, which is read as far as that."""
    batch = next(one for one in table.batches() if row < one.start + one.frame.height)
    return batch.place(row - batch.start)


def even_cuts(rows: int, most: int) -> Iterator[tuple[int, int]]:
    """Yield the start and length of the fewest equal runs of at most `most` rows."""
    count = -(-rows // most)
    for start, stop in pairwise(rows * index // (count or 1) for index in range(count + 1)):
        yield start, stop - start


class InFile(str):
    """A place that names its file. A plot has room only for the `line`."""

    line: str


def _in_file(unit: str, name: str, lines: Lines, row: int) -> str:
    place = InFile(f"{unit} {lines[row]} of {name}")
    place.line = f"{unit} {lines[row]}"
    return place


def _shifted(place: Place, start: int, row: int) -> str:
    return place(start + row)


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
