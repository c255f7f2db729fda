"""The fit of a recipe with curves, pairs or a surface."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.design.recipe import Recipe
from leastwise.estimators.least_squares import TOO_FEW_ROWS
from leastwise.estimators.smooth import shapes
from leastwise.estimators.smooth.products import Division
from leastwise.estimators.smooth.reduced import ReducedColumns
from leastwise.model.absent import Absent
from leastwise.model.covariance import Covariance
from leastwise.model.estimate import Description, Estimate
from leastwise.moments import blas
from leastwise.moments.gram import Gram
from leastwise.passes.training import TrainingSet
from leastwise.results import number, ratio

TITLE = "Smooths (REML)"
NO_LIKELIHOOD = Absent(
    "belongs to least squares, and has no meaning for a fit with s(). See each smooth by "
    "effects() and importance(), and compare fits by assess()."
)


def fit_smooths(rows: TrainingSet, recipe: Recipe) -> Estimate:
    division = Division(recipe)
    sums = rows.first_pass(partial(division.in_runs, partial(division.sums, rows.precision)))
    columns = ReducedColumns.of(rows, division, sums)
    products = columns.products
    with blas.threads_for(len(products.gram)):
        found = columns.likeliest(products)
    if rows.shared.is_draw:
        columns.require_own_lines(found)
    df, effective_df = products.rows - float(found.effective_df.sum()), columns.effective_df(found)
    coefficients = columns.coefficients(np.append(-found.mean, 1.0))
    has_errors, has_shapes = (
        not rows.is_refit and round(df) >= 1,
        bool(shapes.signs(recipe.formula)),
    )
    if has_errors or has_shapes:
        whitener = np.zeros((len(found.mean) + 1, len(found.active)))
        whitener[found.active] = found.root
        coefficients = replace(coefficients, basis=columns.basis(products, whitener))
    description = Description(
        TITLE,
        figures(found.rss, found.variance, df, columns.gram),
        columns.notes,
        in_order_of(recipe, effective_df),
    )
    estimate = Estimate(coefficients, description, likelihood=NO_LIKELIHOOD)
    if has_shapes:
        estimate = shapes.in_shape(estimate, rows)
    if rows.is_refit:
        return estimate
    errors = Covariance(name="posterior", df=round(df), variance=found.variance)
    return replace(
        estimate,
        covariance=errors if has_errors else TOO_FEW_ROWS,
        fingerprint=division.fingerprint(sums),
    )


def in_order_of(recipe: Recipe, by_term: Mapping[str, float]) -> dict[str, float]:
    return {
        term.label: by_term[term.label] for term in recipe.layout.terms if term.label in by_term
    }


def figures(rss: float, variance: float, df: float, gram: Gram) -> dict[str, float | None]:
    total = gram.centred()[-1, -1]
    return {
        "df_residual": df,
        "rss": rss,
        "sigma": math.sqrt(variance),
        "r_squared": number(1 - ratio(rss, total)),
        "adj_r_squared": number(1 - ratio(variance * (gram.n - gram.intercept), total)),
    }
