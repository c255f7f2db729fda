"""Least squares, from moments that are as precise as it turns out to need."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError, counted
from leastwise.estimators.aliasing import solve_gram
from leastwise.frame.rows import Rows
from leastwise.model import notes
from leastwise.model.absent import Absent
from leastwise.model.coefficients import Coefficients
from leastwise.model.covariance import Covariance
from leastwise.model.cross_products import PlainProducts
from leastwise.model.estimate import Description, Estimate
from leastwise.model.likelihood import Likelihood
from leastwise.model.row_model import RowModel
from leastwise.moments import double_double as dd
from leastwise.moments.blas import products_of_rows
from leastwise.moments.columns import Combinations
from leastwise.moments.gram import Gram
from leastwise.moments.sums import Moments
from leastwise.passes.merging import in_tree
from leastwise.passes.training import TrainingSet
from leastwise.results import number, ratio
from leastwise.solvers.error_bounds import PROMISED_DIGITS
from leastwise.solvers.least_squares import Solution, needs_refining, refined

TOO_FEW_ROWS = Absent("needs standard errors, and these rows are too few to give any.")


@dataclass(frozen=True)
class LeastSquares:
    def fit(self, rows: TrainingSet) -> Estimate:
        recipe = rows.whole.recipe
        if rows.whole.table.held is not None:
            require_enough_rows(recipe, rows.whole.table.held.height)
        return fit_columns(rows, recipe, rows.moments, rows.gram)


def fit_columns(rows: TrainingSet, recipe: Recipe, moments: Moments, gram: Gram) -> Estimate:
    """Fit the columns of any recipe whose moments on these rows are known."""
    return estimate_from(recipe, moments, gram, solve(rows, recipe, moments, gram))


def solve(rows: TrainingSet, recipe: Recipe, moments: Moments, gram: Gram) -> Solution:
    require_enough_rows(recipe, moments.n)
    solution = solve_gram(gram, recipe)
    if not needs_refining(gram, solution):
        return solution
    response = np.eye(len(gram))[:, -1:]
    wanted = recipe.layout.coding.on_raw(
        dd.joined(solution.residual_weights, solution.whitener, response)
    )
    task = partial(_products, recipe, Combinations(wanted, moments.scaling))
    return refined(gram, solution, rows.scan.total(task))


def classical(likelihood: Likelihood) -> Covariance | Absent:
    df, variance = likelihood.df_residual, float(likelihood.variance)
    if not df:
        return TOO_FEW_ROWS
    return Covariance(name="classical", df=df, variance=variance, scatter=variance)


def estimate_from(recipe: Recipe, moments: Moments, gram: Gram, solution: Solution) -> Estimate:
    likelihood = Likelihood(solution.rss, solution.n, solution.rank, moments.log_weights)
    # Summed from the coordinates, since the total less the residual would cancel.
    explained = math.fsum(solution.coordinates[gram.intercept :] ** 2)
    told = notes.on_aliasing(recipe, solution.aliased, solution.df_residual)
    description = Description(
        "Least squares",
        figures(likelihood, explained, gram.intercept, solution.digits),
        (*told, *solution_notes(gram, solution)),
    )
    coefficients = Coefficients.of_solution(recipe, moments, gram, solution)
    return Estimate(
        coefficients,
        description,
        classical(likelihood),
        likelihood,
        PlainProducts(recipe, moments, gram.weighted),
        RowModel(coefficients, likelihood, projects=True),
    )


def figures(likelihood: Likelihood, explained: Any, intercept: bool, digits: Any) -> dict[str, Any]:
    """Given arrays, these are of many fits, with NaN in place of None."""
    total = explained + likelihood.rss
    real = {
        "rss": likelihood.rss,
        "sigma": likelihood.variance**0.5,
        "r_squared": ratio(explained, total),
        "adj_r_squared": 1 - ratio(likelihood.variance * (likelihood.n - intercept), total),
        "log_likelihood": likelihood.log,
        "aic": likelihood.aic,
        "bic": likelihood.bic,
    }
    if not isinstance(total, np.ndarray):
        real = {name: number(value) for name, value in real.items()}
    return {"df_residual": likelihood.df_residual, "digits": digits, **real}


def require_enough_rows(recipe: Recipe, rows: int) -> None:
    if len(recipe.names) > rows:
        widest = max(recipe.layout.terms, key=lambda term: len(term.columns))
        culprit = (
            f" ({len(widest.columns):,} for {widest.label!r})" if len(widest.columns) > 1 else ""
        )
        raise LeastwiseError(
            f"the model has more columns than rows: {len(recipe.names):,} columns{culprit} and "
            f'{counted(rows, "row")}. Use fewer terms, or penalty="ridge" or penalty="lasso"; '
            'or for spectra, components="best".'
        )


def solution_notes(gram: Gram, solution: Solution) -> Iterator[str]:
    if solution.df_residual and not solution.rss:
        yield "The fit is perfect to within the data's rounding, so its tests are undefined."
    if solution.digits is not None and solution.digits < PROMISED_DIGITS:
        cause = notes.ROUNDED if gram.traits.rounded.any() else f"the {notes.COLLINEAR}"
        digits = counted(solution.digits, "digit")
        yield f"Only {digits} of the estimates can be vouched for: {cause}"


def _products(recipe: Recipe, combinations: Combinations, rows: Rows) -> Floats | None:
    roots = rows.root_weights
    runs = recipe.columns(rows, precise=True).products(combinations)
    weighted = (values * roots[run] for run, values in runs)
    return in_tree(products_of_rows(values, values) for values in weighted)
