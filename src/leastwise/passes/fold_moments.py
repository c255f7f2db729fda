"""Moments by outer and inner fold, from which every training set is merged."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from leastwise.arrays import Indices, Mask, run_starts
from leastwise.design.recipe import Recipe
from leastwise.frame.rows import Rows
from leastwise.moments.sums import PLAIN, Moments, sum_moments
from leastwise.passes.folds import Folds
from leastwise.passes.merging import in_tree, merge
from leastwise.passes.outline import Extremes
from leastwise.passes.scan import RowCounts, Scan, in_range, unchecked_first
from leastwise.tables.source import Batch

# Past this many numbers, folds' moments are summed one at a time, at a pass each.
MAX_STORED = 50_000_000

Chooser = Callable[[Batch], Mask]
Keys = Callable[[Batch], Indices]
"""Gives each row of a batch a key, or -1 to leave it out."""
ByInnerFold = Mapping[int, Moments]
"""By inner fold; or all in one, at -1, if there are none or so many could not be stored."""


class FoldMoments:
    """Sums the moments of all folds when the first is asked for, and keeps the latest sums."""

    def __init__(self, outers: Sequence[Folds], choosers: tuple[Chooser, ...]) -> None:
        self.outers, self.choosers = outers, choosers
        self._asked: tuple[int, Folds | None] | None = None
        self._nested: list[dict[int, dict[int, Moments]]] = []
        self._others: Iterator[tuple[tuple[int, int], ByInnerFold]] = iter(())
        self._latest: tuple[tuple[int, int], ByInnerFold] = (-1, -1), {}

    def choosers_of(self, without: tuple[int, int] | None) -> tuple[Chooser, ...]:
        if without is None:
            return self.choosers
        return (*self.choosers, partial(trains_fold, self.outers[without[0]], without[1]))

    def of(
        self, scan: Scan, precision: int, inner: Folds | None, without: tuple[int, int] | None
    ) -> tuple[ByInnerFold, RowCounts | None]:
        """Return a training set's moments; and if that took a pass, the whole table's counts."""
        width, outers, counts = 1 if inner is None else inner.count, self.outers, None
        shared = outers and not outers[0].forward
        if not (shared and _can_store(scan, outers[0].count * width, len(outers))):
            stored = inner if inner is not None and _can_store(scan, inner.count) else None
            keys = partial(fold_keys, self.choosers_of(without), None, stored)
            summed, counts = sum_by_key(scan, [keys], precision)
            return {key if stored else -1: one for (_, key), one in summed.items()}, counts
        if self._asked is None or self._asked[0] != precision or self._asked[1] is not inner:
            counts = self._sum_all(scan, precision, inner, width)
        if without is None:
            return in_tree(self._nested[0].values()) or {}, counts
        if without < self._latest[0]:
            self._start_over()
        while self._latest[0] != without:
            self._latest = next(self._others)
        return self._latest[1], counts

    def _sum_all(self, scan: Scan, precision: int, inner: Folds | None, width: int) -> RowCounts:
        keys = [partial(fold_keys, self.choosers, one, inner, width=width) for one in self.outers]
        summed, counts = sum_by_key(scan, keys, precision)
        self._asked = precision, inner
        self._nested = [{fold: {} for fold in outer.held_out} for outer in self.outers]
        for (repeat, key), moments in sorted(summed.items()):
            self._nested[repeat][key // width][key % width] = moments
        self._start_over()
        return counts

    def _start_over(self) -> None:
        # Training sets are made in order, as they are needed: all at once they would double memory.
        self._latest = (-1, -1), {}
        self._others = (
            ((repeat, fold), others or {})
            for repeat, folds in enumerate(self._nested)
            for fold, others in zip(folds, complements(list(folds.values())), strict=True)
        )


def by_key(keys: Indices) -> tuple[Indices, dict[int, slice]]:
    """Return the rows in the order of their keys, and the span of each key but -1."""
    small = keys.max(initial=0) < 2**15  # NumPy sorts 16-bit keys in linear time
    order = np.argsort(keys.astype(np.int16) if small else keys, kind="stable")
    ordered = keys[order]
    starts = run_starts(ordered).tolist()
    spans = map(slice, starts, [*starts[1:], len(keys)])
    return order, dict(zip(ordered[starts].tolist(), spans, strict=False))


def complements(parts: Sequence[Any], outside: Any = None) -> Iterator[Any]:
    """Yield the merge of all parts but each. Subtracting from the total would lose digits."""
    if len(parts) == 1:
        yield outside
    elif parts:
        early, late = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        yield from complements(early, merge(outside, in_tree(late)))
        yield from complements(late, merge(outside, in_tree(early)))


def sum_by_key(
    scan: Scan, keys: Sequence[Keys], precision: int, barred: Mask | None = None
) -> tuple[dict[tuple[int, int], Moments], RowCounts]:
    """Sum moments by each way of keying, leaving out the rows that fill a `barred` indicator."""
    job = partial(_sum_by_key, scan.recipe, scan.outlined, keys, precision, barred)
    task = partial(unchecked_first, scan.recipe, scan.row_filter, job)
    return cast(
        tuple[dict[tuple[int, int], Moments], RowCounts],
        scan.runner.reduce(scan.table, task, scan.recipe.layout.response, placed=True),
    )


def fold_keys(
    choosers: Sequence[Chooser],
    outer: Keys | None,
    inner: Keys | None,
    batch: Batch,
    width: int = 1,
) -> Indices:
    keys = np.zeros(batch.frame.height, np.intp) if outer is None else outer(batch) * width
    if inner is not None:
        keys += inner(batch)
    return np.where(chosen(choosers, batch), keys, -1) if choosers else keys


def chosen(choosers: Sequence[Chooser], batch: Batch) -> Mask:
    everything = np.ones(batch.frame.height, np.bool_)
    return np.asarray(np.logical_and.reduce([everything, *(choose(batch) for choose in choosers)]))


def in_fold(folds: Folds, fold: int, batch: Batch) -> Mask:
    return np.equal(folds(batch), fold)


def trains_fold(folds: Folds, fold: int, batch: Batch) -> Mask:
    """Mark the rows from which a fold is predicted."""
    return np.less(folds(batch), fold) if folds.forward else np.not_equal(folds(batch), fold)


def _can_store(scan: Scan, folds: int, repeats: int = 1) -> bool:
    layout, held = scan.recipe.layout, scan.table.held
    groups = [term.cells for term in layout.terms if term.grouped for _ in range(term.products)]
    dense, grouped = layout.response + 1, sum(groups)
    numbers = dense * (dense + grouped) + (grouped**2 - sum(size**2 for size in groups)) // 2
    return numbers * repeats * min(folds, folds if held is None else held.height) <= MAX_STORED


def _sum_by_key(
    recipe: Recipe,
    outlined: bool,
    keys: Sequence[Keys],
    precision: int,
    barred: Mask | None,
    rows: Rows,
) -> tuple[dict[tuple[int, int], Moments], RowCounts]:
    columns = recipe.columns(rows, precision > PLAIN)
    allowed = True if barred is None else ~columns.fills(np.flatnonzero(barred), len(barred))
    summed, extremes = {}, Extremes()
    for index, keying in enumerate(keys):
        order, spans = by_key(np.where(allowed, rows.among(keying(rows.batch)), -1))
        # Gathering key by key would draw each column through the cache once for every key.
        ordered = columns.take(order)
        for key, span in spans.items():
            moments = sum_moments(
                ordered.take(span), precision, extremes.note if outlined else None
            )
            summed[index, key] = in_range(recipe, moments)
    return summed, RowCounts.of(rows, recipe, precision, outlined, extremes)
