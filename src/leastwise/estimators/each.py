"""Several responses against one right-hand side, from one pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from leastwise.design.recipe import Recipe
from leastwise.design.request import Request
from leastwise.frame.levels import UnseenLevel
from leastwise.frame.rows import RowFilter
from leastwise.moments.sums import PLAIN, Moments, sum_moments
from leastwise.passes.folds import FoldRule
from leastwise.passes.recipes import learn_recipes
from leastwise.passes.runner import Runner
from leastwise.passes.scan import RowCounts, Scan, batch_moments, in_range
from leastwise.passes.training import TrainingSet
from leastwise.tables.source import Batch, Table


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
        task = partial(_moments_of_each, recipes, row_filters, precision)
        return dict(
            first.runner.reduce(first.table, task, first.recipe.layout.response + len(sets))
        )

    def own(index: int, precision: int) -> tuple[Moments, RowCounts]:
        return summed(precision)[index]

    if first.guessed is not None:
        summed(sets[0].precision)  # meets any late level
    for index, rows in enumerate(sets):
        rows.shared.sum_whole = partial(own, index)
    return sets


def _moments_of_each(
    recipes: Sequence[Recipe], row_filters: Sequence[RowFilter], precision: int, batch: Batch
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
        index: batch_moments(recipes[index], row_filters[index], precision, batch)
        for index in range(len(recipes))
        if index not in together
    }
    if together:
        rows = row_filters[together[0]](batch)
        columns = recipes[together[0]].columns(rows, precision > PLAIN)
        targets = [recipes[index].target(rows, precision > PLAIN) for index in together]
        shift = np.append(columns.shift[:-1], [recipes[index].shift[-1] for index in together])
        joint = sum_moments(
            replace(columns, dense=[*columns.dense[:-1], *targets], shift=shift), precision
        )
        width = len(columns.dense)
        for place, index in enumerate(together, start=width):
            own = joint.take([*range(width), place], range(len(columns.groups)))
            summed[index] = (
                in_range(recipes[index], own),
                RowCounts.of(rows, recipes[index], precision),
            )
    return summed
