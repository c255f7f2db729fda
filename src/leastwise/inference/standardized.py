"""Coefficients in standard deviations of each number and of the response."""

import math
from collections.abc import Callable

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Mask
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError
from leastwise.inference import summary
from leastwise.inference.combinations import LinearEstimates
from leastwise.model.absent import optional
from leastwise.model.cross_products import PlainProducts
from leastwise.model.model import Model
from leastwise.moments.sums import PLAIN
from leastwise.passes.scan import Scan
from leastwise.results import frame


def standardized(model: Model, rows: Callable[[], Scan], level: float) -> pl.DataFrame:
    """The deviations count as known, so each statistic and p-value is the fit's own.

    The intercept is the response, from its mean, where the numbers stand at theirs and each
    factor at its base.
    """
    estimate = model.estimate.fixed
    recipe, products = estimate.recipe, optional(estimate.cross_products)
    if products is None or recipe.absorbed:
        scan = rows().through(recipe.plain)
        products = PlainProducts(
            scan.recipe, scan.moments(PLAIN)[0], estimate.coefficients.weighted
        )
    deviations = sample_deviations(products.variances(), model.n)
    if not deviations[-1]:
        raise LeastwiseError("the response never varies, so it has no standard deviation.")
    table = LinearEstimates.of_coefficients(estimate).table(level)
    if recipe.formula.intercept:
        means = products.means() if isinstance(products, PlainProducts) else deviations * np.nan
        weights = means[:-1].copy()
        for term in (term for term in recipe.layout.terms if term.factors):
            weights[term.columns] = 0.0
        weights[0] = 1.0
        centre = LinearEstimates.of_weights(estimate, weights[None], -means[-1:])
        rounding = 1e-13 * (
            np.abs(weights * estimate.coefficients.estimates).sum() + deviations[-1]
        )
        centre.values[np.abs(centre.values) < rounding] = 0.0
        for name, values in centre.table(level).items():
            table[name][0] = values[0]
    own = deviations[len(deviations) - len(recipe.names) - 1 : -1]  # absorbing took the intercept
    for name in ("estimate", "std_error", "low", "high"):
        table[name] = table[name] * steps(recipe, own) / deviations[-1]
    del table["df"]
    return frame({"term": recipe.names, **table}).filter(summary.shown_columns(estimate))


def sample_deviations(variances: Floats, n: int) -> Floats:
    """Return standard deviations on n - 1, from mean squares about the means."""
    return np.sqrt(variances * n / max(n - 1, 1))


def steps(recipe: Recipe, deviations: Floats) -> Floats:
    """Return the change in each column for which its coefficient is to be stated.

    A level is either there or not. An interaction takes the steps of its numbers together, if each
    is a term too. Any other column takes its own standard deviation.
    """
    found = np.where(_are_levels(recipe), 1.0, deviations)
    alone = {t.variables: found[t.columns[0]] for t in recipe.layout.terms if len(t.columns) == 1}
    for term in recipe.layout.terms:
        numbers = [(one,) for one in term.variables if one not in term.factors]
        if all(one in alone for one in numbers):
            found[term.columns] = math.prod(alone[one] for one in numbers)
    return found


def _are_levels(recipe: Recipe) -> Mask:
    marks = np.ones(len(recipe.names), np.bool_)
    for term in recipe.layout.terms:
        marks[term.columns] = term.has_only_factors
    return marks
