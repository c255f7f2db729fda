"""Which fold each row belongs to. It depends only on the seed and the row's position or labels."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import accumulate

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, scrambled
from leastwise.errors import LeastwiseError, counted, whole_number
from leastwise.frame.coder import Coder
from leastwise.frame.labels import as_labels
from leastwise.frame.level_index import LevelCounts
from leastwise.frame.quantiles import QuantileSearch, QuantileSketch
from leastwise.frame.rows import RowFilter, Rows, as_numbers
from leastwise.frame.time.timeline import not_times
from leastwise.passes.fold_rule import LEAVE_ONE_OUT, FoldRule
from leastwise.passes.runner import Runner
from leastwise.tables.source import Batch, Kind, Table, nameless

USUAL_FOLDS = 10
MAX_FOLDS, MAX_REPEATS = 100_000, 1000
PAGE_ROWS = 2**16
# Past so many rows, training on four fifths of them is as good as on nine tenths.
_MANY_ROWS, _FEWER_FOLDS = 1000, 5


class Stream(IntEnum):
    """Independent uses of one seed."""

    SPLIT = 0
    OUTER = 1
    INNER = 2
    SUBSAMPLE = 3


@dataclass(frozen=True)
class Shuffle:
    """A random order of so many items. It is drawn page by page, so any run of it is cheap."""

    items: int
    entropy: tuple[int, ...]

    def ranks(self, start: int, stop: int) -> Indices:
        """Return the new positions of a run of items. Each stays on its own page."""
        if stop > self.items:
            raise LeastwiseError("the data have changed since their rows were dealt. Start again.")
        pages = [
            first + np.random.default_rng([*self.entropy, first // PAGE_ROWS]).permutation(size)
            for first in range(start - start % PAGE_ROWS, stop, PAGE_ROWS)
            for size in [min(PAGE_ROWS, self.items - first)]
        ]
        return np.concatenate([np.empty(0, np.intp), *pages])[start % PAGE_ROWS :][: stop - start]


@dataclass(frozen=True)
class Folds:
    """Gives each row of a batch its fold, from 0."""

    count: int

    @property
    def held_out(self) -> range:
        return range(self.count)

    @property
    def forward(self) -> bool:
        """Whether a fold is predicted from the earlier ones alone, and not from all others."""
        return False

    def __call__(self, batch: Batch) -> Indices:
        return np.arange(batch.start, batch.start + batch.frame.height)

    def places_of(self, rows: Rows) -> Indices:
        """Return each row's place among the folds that are held out, or -1 if it never is."""
        return np.asarray(rows.among(self(rows.batch)) - self.held_out.start)


@dataclass(frozen=True)
class ByPosition(Folds):
    """A random partition into folds of equal size."""

    shuffle: Shuffle

    def __call__(self, batch: Batch) -> Indices:
        return self.shuffle.ranks(batch.start, batch.start + batch.frame.height) % self.count


@dataclass(frozen=True)
class ByShare(Folds):
    """A random partition in stated proportions, which each page of rows has exactly."""

    shuffle: Shuffle
    edges: tuple[float, ...]
    """The running totals of the shares, without the last."""

    def __call__(self, batch: Batch) -> Indices:
        return self.between(batch.start, batch.start + batch.frame.height)

    def between(self, start: int, stop: int) -> Indices:
        ranks = self.shuffle.ranks(start, stop)
        first = ranks - ranks % PAGE_ROWS
        shares = (ranks - first + 0.5) / np.minimum(PAGE_ROWS, self.shuffle.items - first)
        return np.searchsorted(self.edges, shares)


@dataclass(frozen=True)
class ByLabel(Folds):
    column: str
    labels: Coder
    folds: Indices
    """Of each label, and lastly of a row that has none."""

    def __call__(self, batch: Batch) -> Indices:
        return self.folds.take(self.labels(nameless(batch.frame[self.column])))


@dataclass(frozen=True)
class ByContent(Folds):
    """Rows that agree in some columns share a fold."""

    columns: tuple[str, ...]
    salt: int
    contents: Indices | None = None
    """Of a short table, sorted. A long one is dealt evenly enough by chance."""
    folds: Indices | None = None

    def __call__(self, batch: Batch) -> Indices:
        contents = _contents(self.columns, batch)[0]
        if self.contents is None or self.folds is None:
            return (scrambled(contents ^ self.salt) % np.uint64(self.count)).astype(np.intp)
        return self.folds.take(np.searchsorted(self.contents, contents), mode="clip")


@dataclass(frozen=True)
class ByTime(Folds):
    """Consecutive periods. The first is never held out, since nothing comes before it."""

    column: str
    ends: Floats

    @property
    def held_out(self) -> range:
        return range(1, self.count)

    @property
    def forward(self) -> bool:
        return True

    def __call__(self, batch: Batch) -> Indices:
        return np.searchsorted(self.ends, as_numbers(nameless(batch.frame[self.column])))


class FoldMaker:
    """Makes folds for one table, reading each column of labels at most once."""

    def __init__(self, table: Table, runner: Runner, rule: FoldRule) -> None:
        self.table, self.runner, self.rule = table, runner, rule
        self._known: dict[tuple[str, ...], tuple[LevelCounts, int]] = {}
        self._rows: int | None = None
        self._contents: Indices | None = None

    @property
    def rows(self) -> int:
        if self._rows is None:
            self._rows = self.runner.count(self.table)
        return self._rows

    def repeated(self, folds: int | str | None, repeats: int) -> list[Folds]:
        whole_number("repeats", repeats, 1)
        if repeats > MAX_REPEATS:
            raise LeastwiseError(f"{repeats:,} repeats is past the limit of {MAX_REPEATS:,}.")
        if repeats > 1 and (isinstance(folds, str) or self.rule.time is not None):
            stated = f"folds={folds!r}" if self.rule.time is None else "the order of time"
            raise LeastwiseError(f"{stated} is not random, so repeats would all be alike.")
        if isinstance(folds, int) and self.rows < folds <= MAX_FOLDS:
            raise LeastwiseError(
                f"{folds:,} folds need more than {counted(self.rows, 'row')}; use fewer, or 'loo'."
            )
        return [self.deal(folds, Stream.OUTER, repeat) for repeat in range(repeats)]

    def usual_count(self) -> int:
        """Return 10, or as many folds as there are rows or groups."""
        units = self.rows if self.rule.groups is None else len(self.labels(self.rule.groups))
        return max(2, min(USUAL_FOLDS, units))

    def economical_count(self, rows: int) -> int:
        """Return the usual count, or fewer for a fit to many rows."""
        return min(self.usual_count(), _FEWER_FOLDS if rows > _MANY_ROWS else USUAL_FOLDS)

    def deal(self, folds: int | str | None, stream: Stream, repeat: int = 0) -> Folds:
        """`folds` is how many, "loo", a column of labels, or None for the usual number."""
        rule = self.rule
        if isinstance(folds, str):
            return self._stated(folds)
        if isinstance(folds, Sized):
            raise LeastwiseError("give labels of folds as the name of a column; add them as one.")
        folds = self.usual_count() if folds is None else folds
        whole_number("folds", folds, 2)
        count, entropy = _within_limit(int(folds)), (rule.seed, stream, repeat)
        if rule.time is not None and stream is not Stream.SUBSAMPLE:
            return self._periods(rule.time, count)
        if rule.groups is None and rule.copies:
            return self._by_content(count, entropy)
        if rule.groups is None:
            return ByPosition(count, Shuffle(self.rows, entropy))
        labels = self.labels(rule.groups)
        if len(labels) < count:
            raise LeastwiseError(
                f"column {rule.groups!r} has {counted(len(labels), 'group')}, too few for {count} "
                "folds. Use fewer folds."
            )
        order = np.random.default_rng(entropy).permutation(len(labels))
        return ByLabel(count, rule.groups, Coder(labels), np.append(order % count, 0))

    def in_shares(self, shares: Sequence[float]) -> Folds:
        """Return folds of unequal size. Rows that have no label of a group count as one group."""
        rule, count, edges = self.rule, len(shares), tuple(accumulate(shares[:-1]))
        if rule.time is not None:
            return ByTime(count, rule.time, self._period_ends(rule.time, edges))
        entropy = rule.seed, Stream.SPLIT
        if rule.groups is None:
            return ByShare(count, Shuffle(self.rows, entropy), edges)
        labels, gaps = self.labels(rule.groups), self._distinct(rule.groups)[1] > 0
        groups = len(labels) + gaps
        folds = ByShare(count, Shuffle(groups, entropy), edges).between(0, groups)
        return ByLabel(count, rule.groups, Coder(labels), np.append(folds[gaps:], folds[:1]))

    def labels(self, column: str) -> pl.Series:
        return self._distinct(column)[0].merged().to_series().sort()

    def _by_content(self, count: int, entropy: tuple[int, ...]) -> Folds:
        columns, salt = self.rule.copies, int(np.random.default_rng(entropy).integers(2**62))
        if self.rows > PAGE_ROWS:
            return ByContent(count, columns, salt)
        if self._contents is None:
            found = self.runner.reduce(self.table, partial(_contents, columns))
            self._contents = np.concatenate(found)
        contents, firsts = np.unique(self._contents, return_index=True)
        # Dealt in the order of first appearance, so that the hash itself decides nothing.
        folds = Shuffle(len(contents), entropy).ranks(0, len(contents)) % count
        return ByContent(count, columns, salt, contents, folds[firsts.argsort().argsort()])

    def _periods(self, column: str, folds: int) -> Folds:
        shares = (0.0, *np.linspace(0, 1, folds + 2)[1:].tolist())
        ends = np.unique(self._period_ends(column, shares))
        ends = ends[1:] if len(ends) > folds + 1 else ends
        if len(ends) < 2:
            raise LeastwiseError(f"column {column!r} has one time; validation needs at least two.")
        return ByTime(len(ends), column, ends[:-1])

    def _period_ends(self, column: str, shares: tuple[float, ...]) -> Floats:
        """Return the times by which some shares of the rows have come. Each is one that occurs."""
        require_times(self.table, column)
        search = QuantileSearch(shares)
        while not search.done:
            search = search.narrow(self.runner.reduce(self.table, partial(_times, column, search)))
        return np.array([search.found[int((search.count - 1) * share)] for share in shares])

    def _stated(self, folds: str) -> Folds:
        groups = self.rule.groups
        if self.rule.time is not None:
            raise LeastwiseError(f"with time, folds must be a number, not {folds!r}.")
        column = groups if folds == LEAVE_ONE_OUT else folds
        if column is None and self.rule.copies:
            return self._by_content(_within_limit(self.rows), (0,))
        if column is None:
            return Folds(_within_limit(self.rows))
        if groups in (None, column):
            labels = self.labels(column)
        else:
            fold, group, _ = self._distinct(column, groups)[0].merged()
            if (divided := group.is_duplicated()).any():
                raise LeastwiseError(
                    f"the folds in {column!r} divide group {group.filter(divided)[0]!r} "
                    f"of {groups!r}. Mend the labels, or give a number of folds."
                )
            labels = fold.unique().sort()
        if len(labels) < 2:
            raise LeastwiseError(f"column {column!r} has one label; folds need at least two.")
        count = _within_limit(len(labels))
        return ByLabel(count, column, Coder(labels), np.append(np.arange(count), 0))

    def _distinct(self, *columns: str) -> tuple[LevelCounts, int]:
        if columns not in self._known:
            self._known[columns] = self.runner.reduce(self.table, partial(_distinct, columns))
        return self._known[columns]


def require_times(table: Table, column: str) -> None:
    if table.kinds[column] not in (Kind.NUMBER, Kind.DATE):
        raise not_times(column)


def _within_limit(count: int) -> int:
    if count > MAX_FOLDS:
        raise LeastwiseError(f"{count:,} folds is past the limit of {MAX_FOLDS:,}; use 10.")
    return count


def _distinct(columns: tuple[str, ...], batch: Batch) -> tuple[LevelCounts, int]:
    """Also count the rows that have a gap."""
    rows = RowFilter(columns)(batch)
    return LevelCounts.of([as_labels(rows.series(name)) for name in columns]), rows.incomplete


def _contents(columns: tuple[str, ...], batch: Batch) -> list[Indices]:
    """Return a hash of each row's values, whatever types they are stored in."""
    labels = (as_labels(batch.frame[name]) for name in columns)
    alike = {
        str(i): v.cast(pl.Float64) if v.dtype.is_numeric() else v for i, v in enumerate(labels)
    }
    return [pl.DataFrame(alike).hash_rows().to_numpy().view(np.intp)]


def _times(column: str, search: QuantileSearch, batch: Batch) -> tuple[QuantileSketch, ...]:
    return search.summarise(RowFilter((column,))(batch).numbers(column))
