"""Training sets as merged moments, so that a choice can be repeated without reading rows again."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from leastwise.arrays import Indices, Mask
from leastwise.design.recipe import Recipe
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.moments.columns import Columns, Combinations
from leastwise.moments.sums import PLAIN, Moments, sum_moments
from leastwise.passes.folds import Folds
from leastwise.passes.merging import in_tree, merge
from leastwise.passes.scan import RowCounts, Scan, in_range, unchecked_first
from leastwise.tables.filtered import Filtered
from leastwise.tables.source import Batch

# Past this many numbers, folds' moments are summed one at a time, at a pass each.
MAX_STORED = 50_000_000

Chooser = Callable[[Batch], Mask]
Keys = Callable[[Batch], Indices]
"""Gives each row of a batch a cell, or -1 to leave it out."""


@dataclass(frozen=True)
class Sample:
    """The rows of a scan that all the `choosers` mark, divided among `inner` folds if any."""

    scan: Scan
    precision: int
    inner: Folds | None
    choosers: tuple[Chooser, ...]
    cells: Mapping[int, Moments]
    """By inner fold; or all in one, at -1, if so many could not be stored."""

    @cached_property
    def total(self) -> Moments:
        total = in_tree(self.cells[key] for key in sorted(self.cells))
        if total is None:
            raise LeastwiseError("one fold holds every usable row. Use other folds.")
        return total

    def rows(self) -> Scan:
        return replace(self.scan, table=Filtered(self.scan.table, partial(_chosen, self.choosers)))

    def splits(self) -> Iterator[tuple[Moments, Moments]]:
        """Yield each inner fold's training moments, and those of the rows that they can predict."""
        assert self.inner is not None
        for fold, training, held_out in self._raw_splits(self.inner):
            if training is None or held_out is None:
                continue
            unseen = self.scan.recipe.indicators & (training.squares() == 0)
            if (unseen & (held_out.squares() > 0)).any():
                keys = partial(
                    _cells, (*self.choosers, partial(_in_fold, self.inner, fold)), None, None
                )
                held_out = _summed(self.scan, [keys], self.precision, unseen)[0].get((0, 0))
            if held_out is not None:
                yield training, held_out

    def _raw_splits(self, inner: Folds) -> Iterator[tuple[int, Moments | None, Moments | None]]:
        if -1 not in self.cells:
            folds = sorted(self.cells)
            parts = [self.cells[fold] for fold in folds]
            yield from zip(folds, _complements(parts), parts, strict=True)
            return
        for fold in range(inner.count):
            keys = partial(_cells, self.choosers, None, partial(_in_fold, inner, fold))
            sides = _summed(self.scan, [keys], self.precision)[0]
            yield fold, sides.get((0, 0)), sides.get((0, 1))


def whole_sample(
    scan: Scan, precision: int, inner: Folds | None, choosers: tuple[Chooser, ...] = ()
) -> tuple[Sample, RowCounts]:
    stored = inner if inner is not None and _affordable(scan, inner.count) else None
    summed, counts = _summed(scan, [partial(_cells, choosers, None, stored)], precision)
    cells = {key if stored else -1: moments for (_, key), moments in summed.items()}
    return Sample(scan, precision, inner, choosers, cells), counts


def training_samples(
    scan: Scan,
    precision: int,
    outers: Sequence[Folds],
    inner: Folds | None,
    choosers: tuple[Chooser, ...] = (),
) -> tuple[Sample, RowCounts, Iterator[tuple[int, int, Sample]]]:
    """Return all the rows, and for each repeat and outer fold the others, from one pass."""
    width = 1 if inner is None else inner.count

    def without(repeat: int, fold: int) -> tuple[Chooser, ...]:
        return (*choosers, partial(_outside_fold, outers[repeat], fold))

    if not _affordable(scan, outers[0].count * width, len(outers)):
        pairs = [(r, fold) for r, outer in enumerate(outers) for fold in range(outer.count)]
        each = ((*pair, whole_sample(scan, precision, inner, without(*pair))[0]) for pair in pairs)
        return *whole_sample(scan, precision, inner, choosers), each

    keys = [partial(_cells, choosers, outer, inner, width=width) for outer in outers]
    summed, counts = _summed(scan, keys, precision)
    nested: list[dict[int, dict[int, Moments]]] = [{} for _ in outers]
    for (repeat, key), moments in sorted(summed.items()):
        nested[repeat].setdefault(key // width, {})[key % width] = moments
    others = (
        (repeat, fold, Sample(scan, precision, inner, without(repeat, fold), cells or {}))
        for repeat, folds in enumerate(nested)
        for fold, cells in zip(folds, _complements(list(folds.values())), strict=True)
    )
    return (
        Sample(scan, precision, inner, choosers, in_tree(nested[0].values()) or {}),
        counts,
        others,
    )


def by_cell(keys: Indices) -> tuple[Indices, dict[int, slice]]:
    """Return the rows in the order of their keys, and the span of each key but -1."""
    small = keys.max(initial=0) < 2**15  # NumPy sorts 16-bit keys in linear time
    order = np.argsort(keys.astype(np.int16) if small else keys, kind="stable")
    ordered = keys[order]
    starts = np.flatnonzero(np.diff(ordered, prepend=-1)).tolist()
    spans = map(slice, starts, [*starts[1:], len(keys)])
    return order, dict(zip(ordered[starts].tolist(), spans, strict=False))


def _affordable(scan: Scan, cells: int, repeats: int = 1) -> bool:
    layout, held = scan.recipe.layout, scan.table.held
    groups = [term.cells for term in layout.terms if term.grouped for _ in range(term.products)]
    dense, grouped = layout.response + 1, sum(groups)
    numbers = dense * (dense + grouped) + (grouped**2 - sum(size**2 for size in groups)) // 2
    return numbers * repeats * min(cells, cells if held is None else held.height) <= MAX_STORED


def _complements(parts: Sequence[Any], outside: Any = None) -> Iterator[Any]:
    """Yield the merge of all parts but each. Subtracting from the total would lose digits."""
    if len(parts) == 1:
        yield outside
    elif parts:
        early, late = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        yield from _complements(early, merge(outside, in_tree(late)))
        yield from _complements(late, merge(outside, in_tree(early)))


def _summed(
    scan: Scan, keys: Sequence[Keys], precision: int, barred: Mask | None = None
) -> tuple[dict[tuple[int, int], Moments], RowCounts]:
    job = partial(_sum_cells, scan.recipe, keys, precision, barred)
    task = partial(unchecked_first, scan.recipe, scan.row_filter, job)
    return cast(
        tuple[dict[tuple[int, int], Moments], RowCounts],
        scan.runner.reduce(scan.table, task, scan.recipe.layout.response, placed=True),
    )


def _sum_cells(
    recipe: Recipe, keys: Sequence[Keys], precision: int, barred: Mask | None, rows: Rows
) -> tuple[dict[tuple[int, int], Moments], RowCounts]:
    columns = recipe.columns(rows, precision > PLAIN)
    allowed = True if barred is None else ~_touching(columns, barred)
    summed = {}
    for index, keying in enumerate(keys):
        order, spans = by_cell(np.where(allowed, rows.among(keying(rows.batch)), -1))
        # Gathering cell by cell would draw each column through the cache once for every cell.
        ordered = columns.take(order)
        for key, span in spans.items():
            summed[index, key] = in_range(recipe, sum_moments(ordered.take(span), precision))
    return summed, RowCounts.of(rows, recipe, precision)


def _touching(columns: Columns, indicators: Mask) -> Mask:
    marks = Combinations(indicators[:, None].astype(np.float64), np.ones(len(indicators)))
    return np.asarray(columns.times(marks)[0] > 0)


def _cells(
    choosers: Sequence[Chooser], outer: Keys | None, inner: Any, batch: Batch, width: int = 1
) -> Indices:
    keys = np.zeros(batch.frame.height, np.intp) if outer is None else outer(batch) * width
    if inner is not None:
        keys += inner(batch)
    return np.where(_chosen(choosers, batch), keys, -1) if choosers else keys


def _chosen(choosers: Sequence[Chooser], batch: Batch) -> Mask:
    everything = np.ones(batch.frame.height, np.bool_)
    return np.asarray(np.logical_and.reduce([everything, *(choose(batch) for choose in choosers)]))


def _in_fold(folds: Folds, fold: int, batch: Batch) -> Mask:
    return np.equal(folds(batch), fold)


def _outside_fold(folds: Folds, fold: int, batch: Batch) -> Mask:
    return np.not_equal(folds(batch), fold)
