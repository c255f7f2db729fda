"""The distinct labels of some columns, up to millions of them, and each row's place among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Indices
from leastwise.caching import cached_property
from leastwise.frame.coder import Coder, NumberLookup, fits_table
from leastwise.frame.labels import as_labels, comparable, label
from leastwise.frame.rows import Rows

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
        """Return each row's level; -1 if it is new, or has a gap."""
        return rows.codes(self, *self.names)

    def codes_of(self, *columns: pl.Series) -> Indices:
        return self._coder(columns)

    def take(self, levels: Indices) -> "LevelIndex":
        return LevelIndex(self.names, [column.gather(levels) for column in self.columns])

    def labels(self) -> pl.Series:
        """Return each level as text."""
        return joined_labels(self.columns)

    def label_of(self, rows: Rows, row: int) -> str:
        return ":".join(_texts(rows.series(name)[row : row + 1])[0] for name in self.names)

    @cached_property
    def _coder(self) -> "_CombinationCoder":
        return _CombinationCoder(self.columns)


class _CombinationCoder:
    """Takes in one column at a time, renumbering as it goes, so that no key can overflow."""

    def __init__(self, columns: Sequence[pl.Series]) -> None:
        labels = columns if len(columns) == 1 else [column.unique() for column in columns]
        self.first, *self.others = map(Coder, labels)
        self.pairs: list[NumberLookup] = []
        codes = self.first(columns[0]) if self.others else np.empty(0, np.intp)
        for coder, column in zip(self.others, columns[1:], strict=True):
            keys = codes * len(coder.known) + coder(column)
            self.pairs.append(NumberLookup(pl.Series(keys).unique(maintain_order=True).to_numpy()))
            codes = self.pairs[-1](keys)

    def __call__(self, columns: Sequence[pl.Series]) -> Indices:
        codes = self.first(columns[0])
        for coder, pairs, column in zip(self.others, self.pairs, columns[1:], strict=True):
            own = coder(column)
            codes = pairs(np.where((codes < 0) | (own < 0), -1, codes * len(coder.known) + own))
        return codes


def _counted(columns: Sequence[pl.Series], rows: pl.Series | None = None) -> pl.DataFrame:
    """`rows` is how many each entry stands for, if not one."""
    first = columns[0]
    if len(columns) == 1 and len(first) and _are_integers(first):
        values = first.to_numpy().astype(np.intp, copy=False)
        if fits_table(low := int(values.min()), int(values.max()), len(values)):
            counts = np.bincount(values - low, None if rows is None else rows.to_numpy())
            present = np.flatnonzero(counts)
            distinct = pl.Series(present + low).cast(first.dtype).set_sorted()
            return pl.DataFrame({"0": distinct, "rows": counts[present].astype(np.int64)})
    frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
    if rows is None:
        return frame.group_by(frame.columns).agg(rows=pl.len().cast(pl.Int64))
    return frame.with_columns(rows=rows).group_by(frame.columns).sum()


def _are_integers(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.Int64 | pl.Int32 | pl.Int16 | pl.Int8)


def joined_labels(columns: Sequence[pl.Series], mark: str = ":") -> pl.Series:
    """Return each row's labels as one text, such as "north:7"."""
    parts = {str(place): _texts(column) for place, column in enumerate(columns)}
    return pl.DataFrame(parts).select(pl.concat_str(pl.all(), separator=mark)).to_series()


def _texts(column: pl.Series) -> pl.Series:
    if column.dtype.is_float() or isinstance(column.dtype, pl.Boolean):
        return pl.Series([label(value) for value in comparable(column).to_list()], dtype=pl.String)
    return as_labels(column).cast(pl.String)


def coded(column: pl.Series) -> tuple[pl.Series, Indices]:
    """Return a column's distinct labels in order, and each row's place among them; -1 for a gap."""
    return _coded(as_labels(column))


def _coded(labels: pl.Series) -> tuple[pl.Series, Indices]:
    known = labels.drop_nulls()
    known = (_counted([known]).to_series() if _are_integers(known) else known.unique()).sort()
    return known, Coder(known)(labels)


def coded_together(
    names: Sequence[str], columns: Sequence[pl.Series]
) -> tuple[LevelIndex, Indices]:
    """Return the combinations of some columns of labels, with no gaps; and each row's place."""
    labels, codes = _coded(columns[0])
    distinct = [labels]
    for labels, own in map(_coded, columns[1:]):
        keys, codes = _coded(pl.Series(codes * len(labels) + own))
        earlier, last = np.divmod(keys.to_numpy(), len(labels))
        distinct = [*(column.gather(earlier) for column in distinct), labels.gather(last)]
    return LevelIndex(tuple(names), distinct), codes
