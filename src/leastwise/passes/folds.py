"""Which fold each row belongs to. It depends only on the seed and the row's position or group."""

from collections.abc import Sized
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Indices
from leastwise.design.levels import as_labels
from leastwise.errors import LeastwiseError, counted, whole_number
from leastwise.passes.runner import Runner
from leastwise.tables.source import Batch, Table

LEAVE_ONE_OUT = "loo"
MAX_FOLDS = 100_000
_PAGE_ROWS = 4096


class Stream(IntEnum):
    """Independent uses of one seed."""

    SPLIT = 0
    OUTER = 1
    INNER = 2
    SUBSAMPLE = 3


@dataclass(frozen=True)
class ByPosition:
    """Each run of `count` rows is dealt to the folds in a random order: balanced at any length."""

    count: int
    entropy: tuple[int, ...] | None
    """None deals in order, for a fold of each row."""

    def __call__(self, batch: Batch) -> Indices:
        start, stop = batch.start, batch.start + batch.frame.height
        if self.entropy is None:
            return np.arange(start, stop)
        runs = max(1, _PAGE_ROWS // self.count)
        page = runs * self.count
        ordered = np.tile(np.arange(self.count), (runs, 1))
        pages = [
            np.random.default_rng([*self.entropy, number]).permuted(ordered, axis=1)
            for number in range(start // page, stop // page + 1)
        ]
        return np.ravel(pages)[start % page :][: stop - start]


@dataclass(frozen=True)
class ByLabel:
    count: int
    column: str
    labels: pl.Series
    """Sorted."""
    folds: Indices

    def __call__(self, batch: Batch) -> Indices:
        """A row with no label is in no usable fold: it is dropped for its gap."""
        found = self.labels.search_sorted(as_labels(batch.frame[self.column]), side="left")
        return self.folds.take(found.to_numpy(), mode="clip")


Folds = ByPosition | ByLabel


@dataclass(frozen=True)
class _Distinct:
    rows: pl.DataFrame

    def __add__(self, other: "_Distinct") -> "_Distinct":
        return _Distinct(pl.concat([self.rows, other.rows], how="vertical_relaxed").unique())


class FoldMaker:
    """Makes folds for one table, reading each column of labels at most once."""

    def __init__(self, table: Table, runner: Runner, groups: str | None) -> None:
        self.table, self.runner, self.groups = table, runner, groups
        self._known: dict[tuple[str, ...], pl.DataFrame] = {}

    def repeated(self, folds: int | str, repeats: int, seed: int) -> list[Folds]:
        whole_number("repeats", repeats, 1)
        if repeats > 1 and isinstance(folds, str):
            raise LeastwiseError(f"folds={folds!r} is not random, so repeats would all be alike.")
        return [self.deal(folds, seed, Stream.OUTER, repeat) for repeat in range(repeats)]

    def tuning(self, folds: int | str | None, seed: int) -> Folds:
        return self.deal(self.usual_count() if folds is None else folds, seed, Stream.INNER)

    def usual_count(self) -> int:
        """Return 10, or as many folds as there are groups."""
        return 10 if self.groups is None else max(2, min(10, len(self.labels(self.groups))))

    def deal(self, folds: int | str, seed: int, stream: Stream, repeat: int = 0) -> Folds:
        whole_number("seed", seed, 0)
        if isinstance(folds, str):
            return self._stated(folds)
        if isinstance(folds, Sized):
            raise LeastwiseError("give labels of folds as the name of a column; add them as one.")
        whole_number("folds", folds, 2)
        self._require_few(folds)
        if self.groups is None:
            return ByPosition(int(folds), (seed, stream, repeat))
        labels = self.labels(self.groups)
        if len(labels) < folds:
            raise LeastwiseError(
                f"column {self.groups!r} has {counted(len(labels), 'group')}, too few for {folds} "
                "folds. Use fewer folds."
            )
        order = np.random.default_rng([seed, stream, repeat]).permutation(len(labels))
        return ByLabel(int(folds), self.groups, labels, order % folds)

    def labels(self, column: str) -> pl.Series:
        return self._distinct(column).to_series().sort()

    def _stated(self, folds: str) -> Folds:
        column = self.groups if folds == LEAVE_ONE_OUT else folds
        if column is None:
            return ByPosition(self._require_few(self.table.count()), None)
        if self.groups in (None, column):
            labels = self.labels(column)
        else:
            fold, group = self._distinct(column, self.groups)
            if (divided := group.is_duplicated()).any():
                raise LeastwiseError(
                    f"the folds in {column!r} divide group "
                    f"{group.filter(divided)[0]!r} "
                    f"of {self.groups!r}. Mend the labels, or give a number of folds."
                )
            labels = fold.unique().sort()
        if len(labels) < 2:
            raise LeastwiseError(f"column {column!r} has one label; folds need at least two.")
        return ByLabel(self._require_few(len(labels)), column, labels, np.arange(len(labels)))

    def _distinct(self, *columns: str) -> pl.DataFrame:
        if columns not in self._known:
            self._known[columns] = self.runner.reduce(self.table, partial(_distinct, columns)).rows
        return self._known[columns]

    @staticmethod
    def _require_few(count: int) -> int:
        if count > MAX_FOLDS:
            raise LeastwiseError(f"{count:,} folds is past the limit of {MAX_FOLDS:,}; use 10.")
        return count


def _distinct(columns: tuple[str, ...], batch: Batch) -> _Distinct:
    labels = {str(index): as_labels(batch.frame[name]) for index, name in enumerate(columns)}
    return _Distinct(pl.DataFrame(labels).drop_nulls().unique())
