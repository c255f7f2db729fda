"""The cross-products of rolling windows, from running sums that never subtract.

The rows are cut into blocks of one window's length. A window is the end of one block and the start
of the next, so it is one running sum backwards plus one forwards (van Herk's way). Both are taken
about the row where the blocks meet, so neither a far origin nor a wild row elsewhere costs digits.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Indices, Mask
from leastwise.design.request import Request
from leastwise.estimators.many.passes import StackedSums, coded_columns
from leastwise.estimators.many.stacked import Stack, shared_scan, solved
from leastwise.model.options import Options
from leastwise.moments.sums import in_runs, plain_rounding
from leastwise.passes.runner import Runner
from leastwise.passes.scan import Scan
from leastwise.passes.threads import map_in_order
from leastwise.passes.windows import Windows
from leastwise.solvers.stacked import StackedGram

_ENTRIES_AT_ONCE = 2**18  # so that they stay in the processor's cache


def stack_windows(request: Request, options: Options, windows: Windows) -> list[Stack]:
    plain = replace(options, time=None, series=None, horizon=None)
    scan = shared_scan(request, plain, windows.table, Runner(), 1)
    if scan is None:
        return []
    of_run = partial(_stack_of, scan, _SortedRows.of(scan, windows), windows)
    return list(map_in_order(of_run, _runs(windows, len(scan.recipe.names) + 1)))


def _stack_of(scan: Scan, rows: "_SortedRows", windows: Windows, run: Indices) -> Stack:
    sums = rows.sums(windows.starts[run], windows.stops[run], windows.blocks)
    stack = solved(scan, sums, scan.recipe.traits, np.full(len(run), True))
    light = replace(sums, gram=replace(sums.gram, design=np.empty(0)))
    return replace(stack, places=run[stack.solved], sums=light)


@dataclass(frozen=True)
class _SortedRows:
    """A row that is dropped is still here, with no weight."""

    values: Floats
    """A row for each of the coded columns and the response, unshifted."""
    weights: Floats
    tallies: Floats
    """Running totals, from 0: of the rows used, those with a gap, and the log weights."""
    centred: bool
    rounding: float
    drift: Floats

    @classmethod
    def of(cls, scan: Scan, windows: Windows) -> "_SortedRows":
        rows, recipe = scan.row_filter(windows.whole), scan.recipe
        own = coded_columns(recipe, rows, shifted=False)
        weights = rows.scattered(rows.weights_or_ones, 0.0)[windows.order]
        complete = replace(scan.row_filter, weights=None)(windows.whole)
        gaps: Mask = complete.scattered(np.zeros(len(complete), np.bool_), True)[windows.order]
        tallies = [weights > 0, gaps, np.log(np.where(weights > 0, weights, 1.0))]
        return cls(
            rows.scattered(own, 0.0).take(windows.order, axis=1),
            weights,
            np.pad(np.cumsum(tallies, axis=1), ((0, 0), (1, 0))),
            recipe.formula.intercept,
            plain_rounding(own[:, : 2**12]),
            recipe.coded_drift(recipe.drift(rows, precise=False)),
        )

    def sums(self, starts: Indices, stops: Indices, blocks: Indices) -> StackedSums:
        joins, own = np.unique(blocks[np.searchsorted(blocks, stops) - 1], return_inverse=True)
        centres = np.zeros((len(self.values), len(joins)))
        if self.centred:
            used = self.tallies[0]
            first_used = (np.searchsorted(used, used[joins], "right") - 1).clip(max=len(used) - 2)
            centres[1:] = self.values[1:, first_used]
        with np.errstate(over="ignore", invalid="ignore"):
            pairs = self._running(joins, 1, centres, own, stops - joins[own])
            pairs += self._running(joins - 1, -1, centres, own, joins[own] - starts)
        places = np.zeros((len(self.values), len(self.values)), np.intp)
        places[np.tril_indices_from(places)] = np.arange(len(pairs))
        products = pairs[np.maximum(places, places.T)]
        n, gaps, log_weights = self.tallies[:, stops] - self.tallies[:, starts]
        rounding = in_runs(self.rounding, (stops - starts).max())
        gram = StackedGram(
            products[:-1, :-1], products[-1], centres[:, own], n, log_weights, rounding
        )
        return StackedSums(gram, gaps, self.drift)

    def _running(
        self, firsts: Indices, direction: int, centres: Floats, own: Indices, lengths: Indices
    ) -> Floats:
        """Sum the products of so many rows, going one way from each window's `own` first row."""
        rows = (firsts[:, None] + direction * np.arange(lengths.max())).clip(
            0, len(self.weights) - 1
        )
        values = (self.values[:, rows] - centres[:, :, None]) * np.sqrt(self.weights[rows])
        pairs = list(zip(*np.tril_indices(len(values)), strict=True))
        running, sums = np.zeros((len(firsts), rows.shape[1] + 1)), np.empty((len(pairs), len(own)))
        wanted = own * running.shape[1] + lengths
        for (first, second), total in zip(pairs, sums, strict=True):
            np.cumsum(values[first] * values[second], axis=1, out=running[:, 1:])
            running.take(wanted, out=total)
        return sums


def _runs(windows: Windows, width: int) -> Iterator[Indices]:
    """Yield runs of windows. Each sums two blocks anyway, so it is no shorter than those."""
    longest = int((windows.stops - windows.starts).max())
    count = max(
        _ENTRIES_AT_ONCE // width**2, min(2 * longest, 64 * _ENTRIES_AT_ONCE // width**2), 1
    )
    for first in range(0, len(windows), count):
        yield np.arange(first, min(first + count, len(windows)))
