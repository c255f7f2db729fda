"""Which coefficients of many fits of one formula mean the same in all of them.

A fit that lacks a factor's base level measures from another, under the same names. Its intercept
and the slopes at that base move too.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from leastwise.arrays import Mask
from leastwise.design.layout import TermLayout, columns_at
from leastwise.design.recipe import Recipe
from leastwise.formula.syntax import Node
from leastwise.frame.labels import Level
from leastwise.frame.levels import Levels
from leastwise.model.coefficients import Coefficients, entangled
from leastwise.solvers.least_squares import loadings_from
from leastwise.tables.arrow import merged_order


def unlike_the_others(fits: Sequence[Coefficients], complete: Sequence[Recipe]) -> list[list[str]]:
    """Name each fit's odd coefficients. The `complete` recipes are of fits that alias nothing."""
    common = _common_levels([*(fit.recipe for fit in fits), *complete])
    lost = [_aliased_levels(fit) for fit in fits]
    # What the fit with most estimates aliases is the formula's doing, and not a gap in the data.
    fullest = max(range(len(fits)), key=lambda at: int((~fits[at].aliased).sum()), default=0)
    usual = set() if complete or not fits else lost[fullest]
    names = []
    for fit, own in zip(fits, lost, strict=True):
        unlike = _moved_columns(fit.recipe, common)
        if extra := own - usual:  # such a level becomes the base of those that it leans on
            relations = loadings_from(fit.null_space, fit.recipe.traits.shift)
            chosen = [name in extra for name in fit.recipe.names_of(fit.aliased)]
            unlike |= entangled(relations[:, chosen], fit.sizes[:-1])
        names.append(fit.recipe.names_of(unlike & ~fit.aliased))
    return names


def _aliased_levels(fit: Coefficients) -> set[str]:
    columns = (at for term in fit.recipe.layout.terms if term.factors for at in term.columns)
    return {fit.recipe.names[at] for at in columns if fit.aliased[at]}


def _common_levels(recipes: Sequence[Recipe]) -> dict[Node, Levels]:
    """Return each factor as a fit would have it that saw the levels of all the others."""
    seen: dict[Node, dict[Levels, None]] = {}
    for recipe in recipes:
        for node, state in recipe.states.items():
            if isinstance(state, Levels):
                seen.setdefault(node, {})[state] = None
    return {node: _merged(list(each)) for node, each in seen.items()}


def _moved_columns(recipe: Recipe, common: Mapping[Node, Levels]) -> Mask:
    """Mark the coefficients whose names stand for other contrasts under the common levels."""
    moved, terms = np.zeros(len(recipe.names), np.bool_), recipe.layout.terms
    for term in terms:
        for factor in term.contrasted:
            own = recipe.states[factor]
            assert isinstance(own, Levels)
            reference, steps = _differences(own, common[factor])
            if steps.any():
                moved[term.columns] |= columns_at(term, factor, steps, recipe.states)
            if reference:
                for margin in _margins(terms, term, factor):
                    moved[margin.columns] = True
                if recipe.formula.intercept and _needed(term) == {factor}:
                    moved[0] = True
    return moved


def _merged(each: Sequence[Levels]) -> Levels:
    orders = [levels.labels for levels in each]
    values: dict[str, Level] = {}
    for levels in each:
        values |= zip(levels.labels, levels.values, strict=True)
    order = merged_order(orders)
    if len({isinstance(value, str) for value in values.values()}) == 1 and all(
        list(levels.values) == sorted(levels.values) for levels in each
    ):
        order.sort(key=values.__getitem__)
    base = min(order.index(levels.labels[levels.base]) for levels in each)
    return Levels(tuple(order), each[0].coding, base)


def _differences(own: Levels, common: Levels) -> tuple[bool, Mask]:
    """Tell whether the reference point has moved, and which of a fit's own contrasts have."""
    labels, places = own.labels, {label: at for at, label in enumerate(common.labels)}
    moved = places[labels[own.base]] != common.base
    if own.coding == "sum":
        moved = len(own) != len(common)
    if own.coding != "cumulative":
        return moved, np.full(len(own) - 1, moved)
    return moved, np.diff([places[label] for label in labels]) != 1


def _needed(term: TermLayout) -> set[Node]:
    """Return a term's variables, less the factors whose columns add up to the constant."""
    return {v for v in term.variables if v not in term.factors or v in term.contrasted}


def _margins(terms: Sequence[TermLayout], term: TermLayout, factor: Node) -> Iterator[TermLayout]:
    """Yield the terms that stand for a term where the factor is at its reference point."""
    for other in terms:
        holds_rest = _needed(term) - {factor} <= set(other.variables)
        if holds_rest and _needed(other) <= set(term.variables) - {factor}:
            yield other
