"""A model seen as if each part of a date, such as `hour(d)`, were a column of its own.

Along the date itself, a daily cycle is far finer than any plot.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.dates import date_part, from_days
from leastwise.design.layout import Layout
from leastwise.design.recipe import Recipe
from leastwise.formula.functions import DATE_PARTS
from leastwise.formula.syntax import Call, Name, Node, names_in, spelled, walk
from leastwise.frame.ranges import Range
from leastwise.inference.effects.reference_grid import ReferenceGrid
from leastwise.model.estimate import Estimate
from leastwise.model.training_range import TrainingRange
from leastwise.tables.source import Kind

_TRIED = 2000


def date_parts(recipe: Recipe) -> dict[str, Call]:
    nodes = (node for root in recipe.formula.variables for node in walk(root))
    return {spelled(n): n for n in nodes if isinstance(n, Call) and n.function in DATE_PARTS}


def grid_of_parts(estimate: Estimate, training_range: TrainingRange) -> ReferenceGrid:
    parts, ranges = date_parts(estimate.recipe), dict(training_range.ranges)
    recipe = _with_columns(estimate.recipe, {node: Name(name) for name, node in parts.items()})
    for name, node in parts.items():
        [column] = names_in(node)
        if name not in recipe.factor_columns and column in ranges:
            # At random, since even steps could fall in with the cycle.
            days = np.random.default_rng(0).uniform(ranges[column].low, ranges[column].high, _TRIED)
            known = recipe.conventions.get(column)
            dates = from_days(days, known) if recipe.kinds[column] is Kind.DATE else pl.Series(days)
            ranges[name] = Range.of(date_part(node.function, column, dates, known))
    estimate = replace(estimate, coefficients=replace(estimate.coefficients, recipe=recipe))
    return ReferenceGrid(estimate, replace(training_range, ranges=ranges))


def _with_columns(recipe: Recipe, columns: Mapping[Node, Name]) -> Recipe:
    def swapped(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(swapped, value))
        if not (isinstance(value, Node) and is_dataclass(value)):
            return value
        inner = {field.name: swapped(getattr(value, field.name)) for field in fields(value)}
        return columns.get(value) or type(value)(**inner)

    def laid_out(layout: Layout) -> Layout:
        terms = [
            replace(
                term,
                variables=swapped(term.variables),
                factors=swapped(term.factors),
                contrasted=swapped(term.contrasted),
                slopes=term.slopes and laid_out(term.slopes),
            )
            for term in layout.terms
        ]
        return replace(layout, terms=terms)

    # With absorbed factors there are two.
    layouts: dict[str, Any] = {
        name: laid_out(value) for name, value in vars(recipe).items() if isinstance(value, Layout)
    }
    return replace(
        recipe,
        formula=replace(recipe.formula, terms=swapped(recipe.formula.terms)),
        kinds={**recipe.kinds, **{column.name: Kind.NUMBER for column in columns.values()}},
        states={swapped(node): state for node, state in recipe.states.items()},
        **layouts,
    )
