"""Several responses against one right-hand side, from one pass."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from leastwise.design.recipe import Recipe
from leastwise.design.request import Request
from leastwise.frame.levels import UnseenLevel
from leastwise.frame.rows import RowFilter, Rows
from leastwise.moments.columns import Columns
from leastwise.moments.sums import PLAIN, Moments, sum_moments
from leastwise.passes.fold_rule import FoldRule
from leastwise.passes.outline import Outline
from leastwise.passes.recipes import learn_recipes
from leastwise.passes.runner import Runner
from leastwise.passes.scan import RowCounts, Scan, batch_moments, in_range
from leastwise.passes.training import TrainingSet
from leastwise.tables.frames import gathered_columns
from leastwise.tables.source import Batch, Table

_FEWEST_TOGETHER = 64
_CELLS_AT_ONCE = 2**24


def in_runs(
    requests: Mapping[int, Request], table: Table, runner: Runner
) -> Iterator[tuple[list[int], Table]]:
    """Yield some of the responses, with a table that holds their columns.

    Shrunk terms take a pass for each response. So from a file, many at a time are read into memory.
    """
    if not (places := list(requests)):
        return
    first = requests[places[0]]
    streamed = first.formula.smooths and table.held is None and runner.executor is None
    size = _CELLS_AT_ONCE // max(table.count(), 1) if streamed else 0
    if size <= len(first.wanted):
        yield places, table
        return
    for some in (places[start : start + size] for start in range(0, len(places), size)):
        names = dict.fromkeys(name for place in some for name in requests[place].wanted)
        yield some, gathered_columns(table, list(names))


def training_sets(
    requests: Sequence[Request], table: Table, runner: Runner, rule: FoldRule
) -> list[TrainingSet]:
    """Each response keeps its own rows, levels and knots, and so equals its separate fit."""
    try:
        return _sharing_passes(learn_recipes(requests, table, runner), rule)
    except UnseenLevel:
        return _sharing_passes(learn_recipes(requests, table, runner, guess=False), rule)


def _sharing_passes(scans: Sequence[Scan], rule: FoldRule) -> list[TrainingSet]:
    first, sets = scans[0], [TrainingSet.of(scan, rule) for scan in scans]
    recipes, row_filters = [scan.recipe for scan in scans], [scan.row_filter for scan in scans]

    @cache
    def summed(precision: int) -> dict[int, tuple[Moments, RowCounts]]:
        task = partial(_moments_of_each, recipes, row_filters, precision, sets[0].whole.outlined)
        return dict(
            first.runner.reduce(first.table, task, first.recipe.layout.response + len(sets))
        )

    def own(index: int, precision: int) -> tuple[Moments, RowCounts]:
        return summed(precision)[index]

    if first.guessed is not None:
        summed(sets[0].precision)  # meets any late level
    for index, rows in enumerate(sets):
        rows.shared.sum_moments = partial(own, index)
    return sets


def _moments_of_each(
    recipes: Sequence[Recipe],
    row_filters: Sequence[RowFilter],
    precision: int,
    outlined: bool,
    batch: Batch,
) -> dict[int, tuple[Moments, RowCounts]]:
    shared = set.intersection(*(set(row_filter.required) for row_filter in row_filters))
    # Responses with no gap in this batch, and the same columns, share one product.
    together = [
        index
        for index, (recipe, row_filter) in enumerate(zip(recipes, row_filters, strict=True))
        if recipe.states == recipes[0].states
        and recipe.formula.terms == recipes[0].formula.terms
        and recipe.repairs.fills == recipes[0].repairs.fills
        and np.array_equal(recipe.shift[:-1], recipes[0].shift[:-1])
        and not RowFilter(tuple(set(row_filter.required) - shared))(batch).incomplete
    ]
    summed = {
        index: batch_moments(recipes[index], row_filters[index], precision, outlined, batch)
        for index in range(len(recipes))
        if index not in together
    }
    if together:
        rows = row_filters[together[0]](batch)
        columns = recipes[together[0]].columns(rows, precision > PLAIN)
        outline = Outline.of(recipes[together[0]], rows) if outlined and len(rows) else None
        # The responses' products with each other are wasted, so only so many share a product.
        step = max(_FEWEST_TOGETHER, len(columns.dense))
        for start in range(0, len(together), step):
            some = {index: recipes[index] for index in together[start : start + step]}
            summed |= _moments_together(some, rows, columns, precision, outline)
    return summed


def _moments_together(
    recipes: Mapping[int, Recipe],
    rows: Rows,
    columns: Columns,
    precision: int,
    outline: Outline | None,
) -> Iterator[tuple[int, tuple[Moments, RowCounts]]]:
    targets = [recipe.target(rows, precision > PLAIN) for recipe in recipes.values()]
    shift = np.append(columns.shift[:-1], [recipe.shift[-1] for recipe in recipes.values()])
    joint = sum_moments(
        replace(columns, dense=[*columns.dense[:-1], *targets], shift=shift), precision
    )
    width = len(columns.dense)
    for place, (index, recipe) in enumerate(recipes.items(), start=width):
        own = joint.take([*range(width), place], range(len(columns.groups)))
        counts = RowCounts.of(rows, recipe, precision, outlined=False)
        yield index, (in_range(recipe, own), replace(counts, outline=outline))
