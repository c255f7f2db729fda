"""The distinct labels of some columns, up to millions of them, and each row's place among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Indices, scrambled
from leastwise.caching import cached_property
from leastwise.design.levels import as_labels, comparable, label
from leastwise.design.rows import Rows

# Batches' counts are kept side by side up to this many, as merging them hashes their labels.
_UNMERGED = 2**20


@dataclass(frozen=True)
class LevelCounts:
    """How many rows have each combination of some columns' values. These merge by addition."""

    tables: list[pl.DataFrame]
    """The columns, named by their positions, and then `rows`."""

    @classmethod
    def of(cls, columns: Sequence[pl.Series]) -> "LevelCounts":
        return cls([_counted(columns)])

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        both = LevelCounts(self.tables + other.tables)
        heights = [table.height for table in both.tables]
        return LevelCounts([both.merged()]) if sum(heights) > _UNMERGED + max(heights) else both

    def merged(self) -> pl.DataFrame:
        if len(self.tables) == 1:
            return self.tables[0]
        try:
            table = pl.concat(self.tables)
        except pl.exceptions.PolarsError:  # two files may store one column differently
            alike = (pl.DataFrame({c.name: as_labels(c) for c in one}) for one in self.tables)
            table = pl.concat(alike, how="vertical_relaxed")
        *columns, rows = table.get_columns()
        return _counted(columns, rows)

    def index(self, names: Sequence[str]) -> tuple["LevelIndex", Indices]:
        """Return the levels in order, and each one's rows."""
        *columns, rows = (table := self.merged()).get_columns()
        if any(column.dtype.is_float() for column in columns):  # near numbers may be one label
            table = _counted([as_labels(c) if c.dtype.is_float() else c for c in columns], rows)
        *columns, rows = table.sort(table.columns[:-1]).get_columns()
        return LevelIndex(tuple(names), columns), rows.to_numpy()


@dataclass(frozen=True)
class LevelIndex:
    """Numbers the combinations of values that some columns were seen to hold."""

    names: tuple[str, ...]
    columns: Sequence[pl.Series]
    """For each name, its value at each level."""

    def __len__(self) -> int:
        return len(self.columns[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return LevelIndex, (self.names, self.columns)

    def codes(self, rows: Rows) -> Indices:
        """Return each row's level, or -1 if it is new."""
        return self._lookup([rows.series(name) for name in self.names])

    def labels(self) -> pl.Series:
        """Return each level as text."""
        parts = {str(place): _texts(column) for place, column in enumerate(self.columns)}
        return pl.DataFrame(parts).select(pl.concat_str(pl.all(), separator=":")).to_series()

    def label_of(self, rows: Rows, row: int) -> str:
        return ":".join(_texts(rows.series(name)[row : row + 1])[0] for name in self.names)

    @cached_property
    def _lookup(self) -> "_CombinationLookup":
        return _CombinationLookup(self.columns)


class _CombinationLookup:
    """Takes in one column at a time, renumbering as it goes, so that no key can overflow."""

    def __init__(self, columns: Sequence[pl.Series]) -> None:
        labels = [as_labels(column) for column in columns]
        self.pairs: list[_NumberLookup] = []
        if len(labels) == 1:
            self.values = [_ValueLookup(labels[0])]
            return
        self.values = [_ValueLookup(column.unique().sort()) for column in labels]
        codes = self.values[0](labels[0])
        for lookup, column in zip(self.values[1:], labels[1:], strict=True):
            keys = codes * lookup.size + lookup(column)
            self.pairs.append(_NumberLookup(pl.Series(keys).unique(maintain_order=True).to_numpy()))
            codes = self.pairs[-1](keys)

    def __call__(self, columns: Sequence[pl.Series]) -> Indices:
        codes = self.values[0](columns[0])
        for lookup, pairs, column in zip(self.values[1:], self.pairs, columns[1:], strict=True):
            own = lookup(column)
            codes = pairs(np.where((codes < 0) | (own < 0), -1, codes * lookup.size + own))
        return codes


class _ValueLookup:
    """Text is found by its 64-bit hash, which is checked to tell all the known labels apart."""

    def __init__(self, distinct: pl.Series) -> None:
        self.size, self.seed = len(distinct), None
        if not distinct.dtype.is_numeric():
            self.seed = next(s for s in count() if distinct.hash(s).n_unique() == len(distinct))
        self.known = _NumberLookup(self._keys(distinct))

    def __call__(self, column: pl.Series) -> Indices:
        dtype = column.dtype
        if dtype.is_integer() or isinstance(dtype, pl.Float64 | pl.String):
            return self.known(self._keys(as_labels(column)))
        # Dates, categories and the like are slow to label, so label each distinct one once.
        stored = _numbers(column.to_physical())
        if (
            stored.dtype.kind == "i"
            and len(stored)
            and _fits_table(low := stored.min(), stored.max(), len(stored))
        ):
            places = stored - low
            rows = np.full(places.max() + 1, -1)
            rows[places] = np.arange(len(stored))
            present = np.flatnonzero(rows >= 0)
            rows[present] = self.known(self._keys(as_labels(column.gather(rows[present]))))
            return np.asarray(rows.take(places))
        return self.known(self._keys(as_labels(column)))

    def _keys(self, labels: pl.Series) -> Any:
        if self.seed is None:
            return _numbers(labels)
        return labels.cast(pl.String).hash(self.seed).to_numpy()


class _NumberLookup:
    """Finds numbers by position if they are whole and close together, and else in a hash table."""

    def __init__(self, distinct: Any) -> None:
        self.distinct, self.origin = distinct, None
        low, high = distinct.min().item(), distinct.max().item()
        if _fits_table(low, high, len(distinct)) and (distinct == np.rint(distinct)).all():
            # Each end holds -1, for whatever lies beyond it.
            self.origin = int(low) - 1
            self.table = np.full(int(high) - self.origin + 2, -1, np.intp)
            self.table[distinct.astype(np.intp) - self.origin] = np.arange(len(distinct))
            return
        self.table = np.full(4 << len(distinct).bit_length(), -1, np.int32)
        waiting, slots = np.arange(len(distinct)), self._slots(distinct)
        while len(waiting):
            free = self.table[slots] < 0
            self.table[slots[free]] = waiting[free]
            left = self.table[slots] != waiting
            waiting, slots = waiting[left], (slots[left] + 1) % len(self.table)

    def __call__(self, values: Any) -> Indices:
        dtype = self.distinct.dtype if self.origin is None else np.dtype(np.intp)
        if values.dtype != dtype:  # one file may store as floats what another has as integers
            with np.errstate(invalid="ignore"):
                converted = values.astype(dtype)
            return np.where(converted == values, self(converted), -1)
        if self.origin is not None:
            return np.asarray(self.table.take(values - self.origin, mode="clip"))
        slots = self._slots(values)
        codes = self.table.take(slots).astype(np.intp)
        others = np.flatnonzero((self.distinct.take(codes) != values) & (codes >= 0))
        while len(others):
            slots[others] += 1
            found = codes[others] = self.table.take(slots[others], mode="wrap")
            others = others[(self.distinct.take(found) != values[others]) & (found >= 0)]
        return codes

    def _slots(self, values: Any) -> Indices:
        bits = scrambled((values + 0).view(np.intp))  # adding 0 makes -0.0 into 0.0
        return (bits & np.uint64(len(self.table) - 1)).astype(np.intp)


def _counted(columns: Sequence[pl.Series], rows: pl.Series | None = None) -> pl.DataFrame:
    """`rows` is how many each entry stands for, if not one."""
    first = columns[0]
    if len(columns) == 1 and len(first) and _are_integers(first):
        values = first.to_numpy().astype(np.intp, copy=False)
        if _fits_table(low := int(values.min()), int(values.max()), len(values)):
            counts = np.bincount(values - low, None if rows is None else rows.to_numpy())
            present = np.flatnonzero(counts)
            distinct = pl.Series(present + low).cast(first.dtype).set_sorted()
            return pl.DataFrame({"0": distinct, "rows": counts[present].astype(np.int64)})
    frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
    if rows is None:
        return frame.group_by(frame.columns).agg(rows=pl.len().cast(pl.Int64))
    return frame.with_columns(rows=rows).group_by(frame.columns).sum()


def _fits_table(low: float, high: float, values: int) -> bool:
    return max(-float(low), high) < 2**52 and high - low <= 8 * values + 2**16


def _are_integers(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.Int64 | pl.Int32 | pl.Int16 | pl.Int8)


def _numbers(column: pl.Series) -> Any:
    if isinstance(column.dtype, pl.Int64 | pl.UInt64 | pl.Float64):
        return column.to_numpy()
    whole = column.dtype.is_integer() or isinstance(column.dtype, pl.Boolean)
    return column.cast(pl.Int64 if whole else pl.Float64).to_numpy()


def _texts(column: pl.Series) -> pl.Series:
    if column.dtype.is_float() or isinstance(column.dtype, pl.Boolean):
        return pl.Series([label(value) for value in comparable(column).to_list()], dtype=pl.String)
    return as_labels(column).cast(pl.String)
