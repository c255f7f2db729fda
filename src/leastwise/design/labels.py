"""The distinct labels of some columns, up to millions of them, and each row's place among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Indices
from leastwise.caching import cached_property
from leastwise.design.levels import as_labels, comparable, label
from leastwise.design.rows import Rows


@dataclass(frozen=True)
class LevelCounts:
    """How many rows have each combination of some columns' values. These merge by addition."""

    table: pl.DataFrame
    """The columns, named by their positions, and then `rows`."""

    @classmethod
    def of(cls, columns: Sequence[pl.Series], rows: pl.Series | None = None) -> "LevelCounts":
        """`rows` is how many each entry stands for, if not one."""
        first = columns[0]
        if len(columns) == 1 and len(first) and _are_integers(first):
            values = first.to_numpy().astype(np.intp, copy=False)
            if _fits_table(low := int(values.min()), int(values.max()), len(values)):
                counts = np.bincount(values - low, None if rows is None else rows.to_numpy())
                present = np.flatnonzero(counts)
                distinct = pl.Series(present + low).cast(first.dtype).set_sorted()
                return cls(pl.DataFrame({"0": distinct, "rows": counts[present].astype(np.int64)}))
        frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
        if rows is None:
            return cls(frame.group_by(frame.columns).agg(rows=pl.len().cast(pl.Int64)))
        return cls(frame.with_columns(rows=rows).group_by(frame.columns).sum())

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        tables = [self.table, other.table]
        if self.table.schema != other.table.schema:  # two files may store one column differently
            tables = [pl.DataFrame({c.name: as_labels(c) for c in table}) for table in tables]
        *columns, rows = pl.concat(tables, how="vertical_relaxed").get_columns()
        return LevelCounts.of(columns, rows)

    def index(self, names: Sequence[str]) -> tuple["LevelIndex", Indices]:
        """Return the levels in order, and each one's rows."""
        table = self.table
        if any(dtype.is_float() for dtype in table.dtypes):  # near numbers may be one label
            *columns, rows = table.get_columns()
            table = self.of(
                [as_labels(c) if c.dtype.is_float() else c for c in columns], rows
            ).table
        *columns, counts = table.sort(table.columns[:-1]).get_columns()
        return LevelIndex(tuple(names), columns), counts.to_numpy()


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
    def __init__(self, distinct: pl.Series) -> None:
        self.size = len(distinct)
        numeric = distinct.dtype.is_numeric()
        self.known = _NumberLookup(_numbers(distinct)) if numeric else pl.Enum(distinct)

    def __call__(self, column: pl.Series) -> Indices:
        dtype = column.dtype
        if not (dtype.is_integer() or isinstance(dtype, pl.Float64 | pl.String)):
            # Dates, categories and the like are slow to label, so label each distinct one once.
            stored = column.to_physical()
            firsts = stored.arg_unique()
            places = _NumberLookup(_numbers(stored.gather(firsts)))(_numbers(stored))
            return self._find(as_labels(column.gather(firsts))).take(places)
        return self._find(as_labels(column))

    def _find(self, labels: pl.Series) -> Indices:
        if isinstance(self.known, _NumberLookup):
            return self.known(_numbers(labels))
        coded = labels.cast(pl.String).cast(self.known, strict=False).to_physical()
        return coded.cast(pl.Int64).fill_null(-1).to_numpy().astype(np.intp, copy=False)


class _NumberLookup:
    """Finds numbers by a table if they are whole and close together, and else by bisection."""

    def __init__(self, distinct: Any) -> None:
        self.order = np.argsort(distinct, kind="stable")
        self.sorted = distinct[self.order]
        self.table = None
        low, high = self.sorted[[0, -1]].tolist()
        if _fits_table(low, high, len(distinct)) and (distinct == np.rint(distinct)).all():
            # Each end holds -1, for whatever lies beyond it.
            self.origin = int(low) - 1
            self.table = np.full(int(high) - self.origin + 2, -1, np.intp)
            self.table[distinct.astype(np.intp) - self.origin] = np.arange(len(distinct))

    def __call__(self, values: Any) -> Indices:
        if self.table is not None:
            with np.errstate(invalid="ignore"):
                whole = values.astype(np.intp, copy=False)
            if values.dtype.kind == "i" or (whole == values).all():
                return np.asarray(self.table.take(whole - self.origin, mode="clip"))
        nearest = np.searchsorted(self.sorted, values).clip(max=len(self.sorted) - 1)
        return np.where(self.sorted[nearest] == values, self.order[nearest], -1)


def _fits_table(low: float, high: float, count: int) -> bool:
    return high - low <= 8 * count + 2**16 and max(-low, high) < 2**52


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
