"""Joint tests of linear hypotheses and of whole terms."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular

from leastwise.arrays import Floats, as_divisors
from leastwise.design.layout import find_term
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError, listed
from leastwise.inference.anova import contribution
from leastwise.inference.combinations import LinearEstimates
from leastwise.model.absent import require
from leastwise.model.covariance import FTest
from leastwise.model.equations import read_equations
from leastwise.model.estimate import Estimate
from leastwise.moments import double_double as dd


def joint_test(estimate: Estimate, hypotheses: Sequence[str], terms: Sequence[str]) -> FTest:
    covariance, recipe = require(estimate.covariance, "a test"), estimate.recipe
    if not hypotheses and not terms:
        raise LeastwiseError('state a hypothesis, as test("a = b"), or terms, as terms=["g"].')
    if not all(isinstance(name, str) for name in terms):
        raise LeastwiseError(f'terms must list names, as terms=["g"], not {terms!r}.')
    columns = sorted({column for name in terms for column in columns_of(recipe, name)})
    shrunk = [
        term for term in recipe.layout.terms if term.label in estimate.description.effective_df
    ]
    if tested := [term.label for term in shrunk if set(term.columns) & set(columns)]:
        raise LeastwiseError(
            f"{tested[0]} is shrunk, so it has no F test. Fit the model without it too, and "
            "compare the two by assess(); or if neither has a curve, by compare()."
        )
    if estimate.random is not None:
        return joint_test(estimate.fixed, hypotheses, terms)
    if hypotheses or estimate.is_restricted or (recipe.formula.intercept and 0 in columns):
        stated = [row for text in hypotheses for row in read_equations(recipe, text)]
        zeros = [np.eye(1, len(recipe.names) + 1, column) for column in columns]
        test = _test_equations(estimate, np.vstack([*stated, *zeros]))
    elif not (test := contribution(estimate, columns).test).df:
        raise LeastwiseError(f"{listed(terms)} cannot be tested: aliased with other terms.")
    if math.isnan(test.f):
        raise LeastwiseError(
            f"the {covariance.name} covariance of these estimates is singular, so they cannot be "
            "tested jointly. The cause is too few clusters, a row of leverage 1 or a perfect "
            "fit; test fewer at once."
        )
    return test


def columns_of(recipe: Recipe, name: str) -> Sequence[int]:
    """Return the columns of a term, named as it is printed or as it was written; or one column."""
    if name in recipe.names and all(term.label != name for term in recipe.layout.terms):
        return [recipe.names.index(name)]
    return recipe.layout.terms[find_term(recipe.layout, name)].columns


def _test_equations(estimate: Estimate, equations: Floats) -> FTest:
    """Each row holds weights on the coefficients and then a constant, which together give 0."""
    weights = equations[:, :-1]
    found = LinearEstimates.of_weights(estimate, weights, equations[:, -1])
    if np.isnan(found.values).any():
        raise LeastwiseError(
            "the hypothesis involves aliased columns, whose separate effects the data cannot "
            "tell. Leave the aliased term out of the formula, or test whole terms."
        )
    balanced = weights / dd.power_of_two_above(np.abs(weights).max(axis=0))
    balanced /= dd.power_of_two_above(np.abs(balanced).max(axis=1))[:, None]
    if np.linalg.matrix_rank(balanced, rtol=1e-12) < len(weights):
        raise LeastwiseError("the hypotheses repeat or contradict each other; leave one out.")
    if estimate.is_restricted and _are_tied(found.directions):
        raise LeastwiseError(
            "the constraints already decide some of these hypotheses. To test a constraint, use "
            "test() on the free fit."
        )
    if (covariance := require(estimate.covariance, "a test")).tests_as_stated:
        return covariance.test(found.directions, found.values)
    directions, triangle = np.linalg.qr(found.directions.T)
    values = solve_triangular(triangle, found.values, trans=1)
    return covariance.test(directions.T, values)


def _are_tied(directions: Floats) -> bool:
    """Tell whether some combination of the hypotheses has no direction left in which to vary."""
    unit = directions / as_divisors(np.linalg.norm(directions, axis=1))[:, None]
    return bool(np.linalg.matrix_rank(unit, tol=1e-11) < len(unit))
