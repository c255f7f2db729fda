"""The rows that an estimator is given: all of them, or all but a fold."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from leastwise.arrays import Mask
from leastwise.caching import cached_property
from leastwise.errors import LeastwiseError
from leastwise.frame.rows import Rows
from leastwise.moments.gram import Gram
from leastwise.moments.sums import FULL, PLAIN, Moments
from leastwise.passes.fold_moments import (
    ByInnerFold,
    Chooser,
    FoldMoments,
    chosen,
    complements,
    fold_keys,
    in_fold,
    sum_by_key,
    trains_fold,
)
from leastwise.passes.fold_rule import FoldRule
from leastwise.passes.folds import FoldMaker, Folds, Stream
from leastwise.passes.merging import in_tree, merge
from leastwise.passes.scan import RowCounts, Scan, refuse_underflow
from leastwise.passes.wide_rows import WideRows, read_if_wide
from leastwise.tables.filtered import Filtered
from leastwise.tables.spool import spool

# Up to this many cells, full precision costs about a millisecond.
_SMALL_TABLE = 50_000
_NO_ROWS_LEFT = "one fold holds every usable row. Use other folds."


@dataclass
class SharedPasses:
    """What the training sets of one table have found out, so that no pass is made twice."""

    scan: Scan
    maker: FoldMaker
    by_fold: FoldMoments
    sum_moments: Callable[[int], tuple[Moments, RowCounts]] | None = None
    """Stands in for a pass, where several responses share one."""
    counts: RowCounts | None = None
    moments: Moments | None = None
    """Of all the rows, if an estimator has asked for them."""
    inner_folds: dict[int | str | None, Folds] = field(default_factory=dict)
    is_draw: bool = False
    """Of a bootstrap."""

    @cached_property
    def wide(self) -> WideRows | None:
        if (wide := read_if_wide(self.scan)) is not None:
            self.counts = wide.counts
        return wide


@dataclass(frozen=True)
class TrainingSet:
    """It gives moments when asked, or passes over its rows.

    An estimator that never asks for moments never forms a square matrix. The training sets of one
    validation share their moments, so one pass serves them all.
    """

    shared: SharedPasses
    precision: int
    without: tuple[int, int] | None = None
    """The repeat, and the fold that is held out."""
    inner: Folds | None = None
    """The folds that tune a choice."""

    @classmethod
    def of(
        cls,
        scan: Scan,
        rule: FoldRule | None = None,
        outers: Sequence[Folds] = (),
        choosers: tuple[Chooser, ...] = (),
    ) -> "TrainingSet":
        """Return the rows of a scan that all the `choosers` mark."""
        may_go = scan.outlined or not scan.table.private
        # An outline has rows from all along the table, and so could not be doubled.
        scan = replace(scan, outlined=may_go and not outers and scan.repeated is None)
        maker = FoldMaker(scan.table, scan.runner, rule or FoldRule())
        return cls(SharedPasses(scan, maker, FoldMoments(outers, choosers)), first_precision(scan))

    @classmethod
    def of_draw(cls, scan: Scan, rule: FoldRule) -> "TrainingSet":
        rows = cls.of(scan, rule)
        rows.shared.is_draw = True
        return rows

    @property
    def is_refit(self) -> bool:
        """Whether these are a fold's rows or a bootstrap's, on which errors would be wasted."""
        return bool(self.shared.by_fold.outers) or self.shared.is_draw

    @property
    def whole(self) -> Scan:
        """Of the table that these rows belong to."""
        return self.shared.scan

    @property
    def rule(self) -> FoldRule:
        return self.shared.maker.rule

    @cached_property
    def scan(self) -> Scan:
        """Of just these rows, numbered afresh."""
        if not self._choosers:
            return self.whole
        return replace(
            self.whole, table=Filtered(self.whole.table, partial(chosen, self._choosers))
        )

    @cached_property
    def moments(self) -> Moments:
        total: Moments | None
        if self.inner is None and not self._choosers and not self.shared.by_fold.outers:
            outline = self.shared.counts and self.shared.counts.outline  # from a less precise pass
            scan = replace(self.whole, outlined=False) if outline else self.whole
            total, counts = (self.shared.sum_moments or scan.moments)(self.precision)
            self.shared.counts = replace(counts, outline=outline) if outline else counts
        else:
            total = in_tree(moments for _, moments in sorted(self._by_inner_fold.items()))
        if total is None or not total.n:
            raise LeastwiseError(_NO_ROWS_LEFT)
        if self.without is None:
            refuse_underflow(self.whole, total)
            self.shared.moments = total
        return total

    @cached_property
    def gram(self) -> Gram:
        gram = self.whole.gram(self.moments)
        drift = self.counts.drift
        return gram.with_drift(self.whole.recipe.coded_drift(drift)) if drift else gram

    @cached_property
    def wide(self) -> WideRows | None:
        """The rows themselves, where their columns are too many for moments to be worth having."""
        wide = self.shared.wide
        if wide is not None and self._choosers:
            wide = wide.only(wide.each_row(partial(chosen, self._choosers)))
            if not wide.table.n:
                raise LeastwiseError(_NO_ROWS_LEFT)
        return wide

    @property
    def counts(self) -> RowCounts:
        """The whole table's counts. They take a pass, unless one has been made."""
        if self.shared.counts is None:
            self.shared.counts = self.whole.counted(len, self.precision)[1]
        return self.shared.counts

    def first_pass(self, function: Callable[[Rows], Any]) -> Any:
        """Make a pass as `reduce` does, for an estimator that has no use for moments."""
        if self._choosers:
            found = self.reduce(function)
        else:
            found, self.shared.counts = self.whole.counted(function)
        if found is None:
            raise LeastwiseError(_NO_ROWS_LEFT)
        return found

    def reduce(self, function: Callable[[Rows], Any], width: int = 0) -> Any:
        """Make a pass in which rows keep their places in the whole table, which `inner` needs."""
        task = partial(_on_chosen, self._choosers, function) if self._choosers else function
        return self.whole.reduce(task, width, placed=True)

    def seen_through(self, scan: Scan) -> "TrainingSet":
        """Return the same rows and folds under another recipe."""
        old, scan = self.shared.by_fold, replace(scan, outlined=self.whole.outlined)
        shared = SharedPasses(scan, self.shared.maker, FoldMoments(old.outers, old.choosers))
        return replace(self, shared=replace(shared, is_draw=self.shared.is_draw))

    def spooled(self) -> "TrainingSet":
        """Return these rows ready for many passes: text is parsed only once."""
        if self.whole.runner.executor is None:
            self.shared.scan = replace(self.whole, table=spool(self.whole.table))
        return replace(self)

    def tuned_on(self, folds: int | str | None) -> "TrainingSet":
        """Return these rows divided among inner folds. Ask for that before any moments."""
        if self.rule.time is None or self.without is None:
            known = self.shared.inner_folds
            if not isinstance(folds, int | str | None) or folds not in known:
                known[folds] = self.shared.maker.deal(folds, Stream.INNER)
            return replace(self, inner=known[folds])
        # Periods must divide these rows' own span of time.
        maker = FoldMaker(self.scan.table, self.scan.runner, self.rule)
        with suppress(LeastwiseError):
            if (periods := maker.deal(folds, Stream.INNER)).count > 2:
                return replace(self, inner=periods)
        # The earliest training sets may span too few times. All their rows still precede the fold.
        timeless = FoldMaker(self.whole.table, self.whole.runner, FoldRule(self.rule.seed))
        return replace(self, inner=timeless.deal(folds, Stream.INNER))

    def splits(self) -> Iterator[tuple[Moments, Moments]]:
        """Yield each inner fold's training moments, and those of the rows that they can predict."""
        assert self.inner is not None
        for fold, training, held_out in self._raw_splits(self.inner):
            if training is None or held_out is None:
                continue
            unseen = self.whole.recipe.indicators & (training.squares == 0)
            if (unseen & (held_out.squares > 0)).any():
                held_out = self._sum_of(partial(in_fold, self.inner, fold), unseen)
            if held_out is not None:
                yield training, held_out

    @cached_property
    def _choosers(self) -> tuple[Chooser, ...]:
        return self.shared.by_fold.choosers_of(self.without)

    @cached_property
    def _by_inner_fold(self) -> ByInnerFold:
        found, counts = self.shared.by_fold.of(self.whole, self.precision, self.inner, self.without)
        self.shared.counts = counts or self.shared.counts
        return found

    def _raw_splits(self, inner: Folds) -> Iterator[tuple[int, Moments | None, Moments | None]]:
        if -1 in self._by_inner_fold:
            for fold in inner.held_out:
                sides = (
                    self._sum_of(partial(side, inner, fold)) for side in (trains_fold, in_fold)
                )
                yield fold, next(sides), next(sides)
            return
        folds = sorted(self._by_inner_fold)
        parts = [self._by_inner_fold[fold] for fold in folds]
        others = [None, *accumulate(parts[:-1], merge)] if inner.forward else complements(parts)
        yield from zip(folds, others, parts, strict=True)

    def _sum_of(self, chooser: Chooser, barred: Mask | None = None) -> Moments | None:
        keys = partial(fold_keys, (*self._choosers, chooser), None, None)
        return sum_by_key(self.whole, [keys], self.precision, barred)[0].get((0, 0))


def first_precision(scan: Scan) -> int:
    held, layout = scan.table.held, scan.recipe.layout
    small = held is not None and held.height * (layout.response + 1) <= _SMALL_TABLE
    return FULL if small and len(layout.names) <= 200 else PLAIN


def _on_chosen(choosers: Sequence[Chooser], function: Callable[[Rows], Any], rows: Rows) -> Any:
    kept = np.flatnonzero(rows.among(chosen(choosers, rows.batch)))
    return function(rows.take(kept)) if len(kept) else None
