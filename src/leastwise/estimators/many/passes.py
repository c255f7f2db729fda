"""The cross-products of many groups, or of many responses, from one pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Indices, Mask
from leastwise.design.recipe import Drift, Recipe
from leastwise.errors import LeastwiseError
from leastwise.frame.level_index import LevelIndex
from leastwise.frame.rows import RowFilter, Rows, as_numbers
from leastwise.moments import double_double as dd
from leastwise.moments.blas import products_of_rows
from leastwise.moments.sums import in_runs, plain_rounding
from leastwise.passes.groups import Groups
from leastwise.passes.levels import LevelSums, dense_runs
from leastwise.passes.merging import in_tree, merge
from leastwise.passes.scan import Scan
from leastwise.solvers.stacked import StackedGram
from leastwise.tables.source import Batch


@dataclass(frozen=True)
class StackedSums:
    gram: StackedGram
    incomplete: Floats
    """Each fit's rows with a gap."""
    drift: Floats
    """Of all rows together, which bounds each fit's."""


def sum_groups(
    scan: Scan, groups: Groups, centres: Floats | None = None, wanted: Mask | None = None
) -> StackedSums:
    """A group with a row that must be refused gets NaN. `centres` are shifts for each group."""
    recipe, width = scan.recipe, len(scan.recipe.names) + 1
    task = partial(_sum_groups, recipe, scan.row_filter, groups.index, centres, wanted)
    counts, spoilt, summed = scan.runner.reduce(scan.table, task, 2 * width)
    products, roundings, drift = summed or (None, [0.0], {})
    whole, (first, second) = np.zeros((width, width, len(groups))), np.tril_indices(width)
    if products is not None:
        whole[first, second] = whole[second, first] = products.total().T
    whole[..., np.concatenate(spoilt)] = np.nan
    complete, *weighted = counts.total().T
    n, log_weights = weighted or (complete, 0 * complete)
    run = 0 if products is None else min(products.longest_run, n.max())
    shift = recipe.traits.shift[:, None] if centres is None else centres
    gram = StackedGram(
        whole[:-1, :-1], whole[-1], shift, n, log_weights, in_runs(max(roundings), run)
    )
    return StackedSums(gram, groups.sizes - complete, recipe.coded_drift(drift))


def _sum_groups(
    recipe: Recipe,
    row_filter: RowFilter,
    index: LevelIndex,
    centres: Floats | None,
    wanted: Mask | None,
    batch: Batch,
) -> Any:
    # Weights are judged here, so that a bad one spoils only its own group.
    rows = replace(row_filter, weights=None)(batch)
    if not len(rows):
        return None
    codes, counts = index.codes(rows), np.ones((len(rows), 1))
    used, spoilt = np.full(len(rows), True) if wanted is None else wanted[codes], [codes[:0]]
    if row_filter.weights is not None:
        weights = rows.weights = as_numbers(rows.series(row_filter.weights))
        spoilt.append(codes[(weights < 0) | np.isinf(weights)])
        used &= (positive := (weights > 0) & np.isfinite(weights))
        counts = np.column_stack([counts, positive, np.log(np.where(positive, weights, 1.0))])
    sums, waiting = [], [np.flatnonzero(used)]
    while waiting:
        if not len(some := waiting.pop()):
            continue
        part, own = (rows, codes) if len(some) == len(rows) else (rows.take(some), codes[some])
        try:
            sums.append(_products_by_group(recipe, part, own, len(index), centres))
        except LeastwiseError:  # halve the groups until those at fault stand alone
            if (low := own.min()) == (high := own.max()):
                spoilt.append(own[:1])
            else:
                waiting += [some[own <= (low + high) // 2], some[own > (low + high) // 2]]
    return LevelSums.of(codes, len(index), counts), spoilt, in_tree(sums)


def _products_by_group(
    recipe: Recipe, rows: Rows, codes: Indices, groups: int, centres: Floats | None
) -> tuple[LevelSums, list[float], Drift]:
    values = coded_columns(recipe, rows, shifted=centres is None)
    with np.errstate(over="ignore", invalid="ignore"):
        if centres is not None:
            values -= centres.take(codes, axis=1)
        if rows.weights is not None:
            values *= np.sqrt(rows.weights)
        sums = LevelSums.of_products(codes, groups, values)
    return sums, [plain_rounding(values)], recipe.drift(rows, precise=False)


def coded_columns(recipe: Recipe, rows: Rows, shifted: bool) -> Floats:
    """Return a row for each of the model's columns, and lastly for the response."""
    columns = recipe.columns(rows, precise=False)
    if not shifted:
        columns = replace(columns, shift=np.zeros_like(columns.shift))
    values = np.empty((len(recipe.names) + 1, len(rows)))
    with np.errstate(over="ignore", invalid="ignore"):
        for run, block in dense_runs(columns, precise=False):
            values[:, run] = dd.rounded(recipe.layout.coding.encode(block))
    return values


def sum_responses(scan: Scan, responses: Sequence[str]) -> StackedSums:
    """The scan's own response is ignored. Each of these counts in the rows where it has a value."""
    recipe, shift = scan.recipe, np.zeros(len(responses))
    if recipe.formula.intercept:
        sample = np.sort(_values(Rows(next(scan.table.batches())).thinned(31), responses))
        shift = sample[np.arange(len(responses)), np.isfinite(sample).sum(axis=1) // 2]
        shift[~np.isfinite(shift)] = 0.0
    task = partial(_sum_responses, recipe, scan.row_filter, responses, shift)
    incomplete, (design, response, n, log_weights, roundings), drift = scan.runner.reduce(
        scan.table, task, len(responses) + len(recipe.names)
    )
    shifts = np.vstack([np.repeat(recipe.traits.shift[:-1, None], len(responses), axis=1), shift])
    gram = StackedGram(design, response, shifts, n, log_weights, max(roundings))
    return StackedSums(gram, incomplete, recipe.coded_drift(drift))


def _sum_responses(
    recipe: Recipe, row_filter: RowFilter, responses: Sequence[str], shift: Floats, batch: Batch
) -> Any:
    rows = row_filter(batch)
    values = _values(rows, responses)
    # A row of weight 0 is not counted, unless it has a gap.
    complete = rows if row_filter.weights is None else replace(row_filter, weights=None)(batch)
    gaps = np.isnan(values if len(complete) == len(rows) else _values(complete, responses))
    incomplete = rows.incomplete + gaps.sum(axis=1)
    if not len(rows):
        return incomplete, None, {}
    values -= shift[:, None]
    weights = rows.weights_or_ones
    sums = None
    with np.errstate(over="ignore", invalid="ignore"):
        for run, block in dense_runs(recipe.columns(rows, precise=False), precise=False):
            design = dd.rounded(recipe.layout.coding.encode(block))[:-1]
            sums = merge(sums, _products_by_response(design, values[:, run], weights[run]))
    return incomplete, sums, recipe.drift(rows, precise=False)


def _products_by_response(design: Floats, responses: Floats, weights: Floats) -> Any:
    present, roots = ~np.isnan(responses), np.sqrt(weights)
    design, responses = design * roots, np.where(present, responses * roots, 0.0)
    shared = products_of_rows(design, design)[:, :, None]
    if len(gappy := np.flatnonzero(~present.all(axis=1))):
        # Taking the missing rows from the whole would lose digits.
        shared, marks = np.repeat(shared, len(responses), axis=2), present[gappy].astype(np.float64)
        for index, column in enumerate(design):
            shared[index][:, gappy] = products_of_rows(design * column, marks)
    crossed = np.vstack([products_of_rows(design, responses), np.square(responses).sum(axis=1)])
    rounding = max(plain_rounding(design), plain_rounding(responses))
    return shared, crossed, present.sum(axis=1), present @ np.log(weights), [rounding]


def _values(rows: Rows, names: Sequence[str]) -> Floats:
    return np.array([rows.raw_numbers(name) for name in names])
