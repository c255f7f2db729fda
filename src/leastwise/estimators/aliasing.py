"""Which of some collinear columns goes without an estimate.

It is the later one, unless that would give the others a meaning that the formula did not ask for.
"""

from dataclasses import replace

import numpy as np

from leastwise.arrays import Indices, Mask
from leastwise.design.layout import columns_at
from leastwise.design.levels import Levels
from leastwise.design.recipe import Recipe
from leastwise.design.spellings import states_coding
from leastwise.errors import LeastwiseError
from leastwise.estimators.coefficients import entangled
from leastwise.formula.syntax import spelled
from leastwise.moments.factorisation import factorise
from leastwise.moments.gram import Gram
from leastwise.solvers.least_squares import Solution, least_squares


def solve_gram(gram: Gram, recipe: Recipe) -> Solution:
    """The cross-products are of the recipe's columns, or of all but an absorbed intercept."""
    solution = least_squares(gram)
    if not solution.aliased.any():
        return solution
    yielding = _determined_by_factors(recipe, gram, solution) | _stated_bases(
        recipe, gram, solution
    )
    if not yielding.any():
        return solution
    order = np.append(np.argsort(yielding, kind="stable"), len(yielding))
    late = order[:-1][factorise(gram.take(order)).aliased[:-1]]
    return _with_last(gram, late[yielding[late]]) if yielding[late].any() else solution


def _determined_by_factors(recipe: Recipe, gram: Gram, solution: Solution) -> Mask:
    """Mark the numbers that have taken a later level's place, though the factors determine them.

    Such a number's estimate would only be the difference between two arbitrary levels.
    """
    levels = recipe.indicators[recipe.layout.coding.picks[-len(gram) : -1]]
    lost = solution.null_space[:, levels[solution.aliased]]
    numbers = entangled(lost, gram.norms())[:-1] & ~levels & ~solution.aliased
    numbers[: gram.intercept] = False
    return numbers


def _stated_bases(recipe: Recipe, gram: Gram, solution: Solution) -> Mask:
    """Mark a stated base's columns, in a term that has all the levels but can estimate one fewer.

    That is `treated:C(year, base=2011)`, where other terms or absorbed factors span `treated`.
    """
    bases = np.zeros(len(recipe.names), np.bool_)
    related = bases.copy()
    related[-len(solution.aliased) :] = entangled(solution.null_space, gram.norms())[:-1]
    for term in recipe.layout.terms:
        for factor in filter(states_coding, set(term.factors) - term.contrasted):
            levels = recipe.states[factor]
            assert isinstance(levels, Levels)
            if levels.coding == "treatment":
                marks = np.arange(len(levels)) == levels.base
                bases[term.columns] |= columns_at(term, factor, marks, recipe.states)
            elif len(term.factors) < len(term.variables) and related[term.columns].all():
                rest = ":".join(spelled(node) for node in term.variables if node != factor)
                raise LeastwiseError(
                    f"the other terms determine {rest}, so {term.label} cannot have a slope for "
                    f"each level. For the coding that is stated, write {rest} * {spelled(factor)}."
                )
    return (bases & related)[-len(solution.aliased) :]


def _with_last(gram: Gram, late: Indices) -> Solution:
    """Solve as if some columns came after all others."""
    order = np.array([*np.setdiff1d(np.arange(len(gram) - 1), late), *late, len(gram) - 1])
    solution, back = least_squares(gram.take(order)), np.argsort(order)
    return replace(
        solution,
        residual=solution.residual[back],
        whitener=solution.whitener[back],
        null_space=solution.null_space[back][:, np.argsort(order[:-1][solution.aliased])],
        aliased=solution.aliased[back[:-1]],
        shift=gram.traits.shift,
    )
