"""Which of some collinear columns goes without an estimate.

It is the later one, unless that would give the others a meaning that the formula did not ask for.
"""

from dataclasses import replace

import numpy as np

from leastwise.arrays import Indices, Mask
from leastwise.design.recipe import Recipe
from leastwise.design.spellings import states_coding
from leastwise.errors import LeastwiseError
from leastwise.formula.syntax import spelled
from leastwise.model.coefficients import entangled
from leastwise.moments.factorisation import factorise
from leastwise.moments.gram import Gram
from leastwise.solvers.least_squares import Solution, least_squares


def solve_gram(gram: Gram, recipe: Recipe) -> Solution:
    """The cross-products are of the recipe's columns, or of all but an absorbed intercept."""
    solution = least_squares(gram)
    if not solution.aliased.any():
        return solution
    yielding = _determined_by_factors(recipe, gram, solution)
    yielding |= _stated_bases(recipe, gram, solution)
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
    numbers = entangled(lost, gram.norms)[:-1] & ~levels & ~solution.aliased
    numbers[: gram.intercept] = False
    return numbers


def _stated_bases(recipe: Recipe, gram: Gram, solution: Solution) -> Mask:
    """Mark the base levels' columns, in a term that has all the levels but can estimate fewer.

    That is `treated:C(year, base=2011)`, where other terms or absorbed factors span `treated`.
    """
    absorbed = len(recipe.names) - len(solution.aliased)  # the intercept, if any
    related = np.pad(entangled(solution.null_space, gram.norms)[:-1], (absorbed, 0))
    empty, bases = np.pad(gram.lengths[:-1] == 0, (absorbed, 0)), recipe.stated_bases
    for term in recipe.layout.terms:
        stated = [f for f in term.factors if states_coding(f) and f not in term.contrasted]
        slopes = not term.has_only_factors
        one_must_go = (related | empty)[term.columns].all() and not empty[term.columns].all()
        if stated and slopes and one_must_go and not (bases & ~empty)[term.columns].any():
            rest = ":".join(spelled(node) for node in term.variables if node != stated[0])
            way_out = f"For the coding that is stated, write {rest} * {spelled(stated[0])}."
            if bases[term.columns].any():
                way_out = f"The stated base has no rows in which {rest} varies; state another."
            raise LeastwiseError(
                f"the other terms determine {rest}, so {term.label} cannot have a slope for each "
                f"level. {way_out}"
            )
    return (bases & related)[absorbed:]


def _with_last(gram: Gram, late: Indices) -> Solution:
    """Solve as if some columns came after all others."""
    order = np.array([*np.setdiff1d(np.arange(len(gram) - 1), late), *late, len(gram) - 1])
    solution, back = least_squares(gram.take(order)), np.argsort(order)
    return replace(
        solution,
        residual_weights=solution.residual_weights[back],
        whitener=solution.whitener[back],
        null_space=solution.null_space[back][:, np.argsort(order[:-1][solution.aliased])],
        aliased=solution.aliased[back[:-1]],
        shift=gram.traits.shift,
    )
