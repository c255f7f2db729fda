"""From a fit's residuals, the way back from its predictions to the response's mean."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.knots import ValueSample
from leastwise.design.polynomials import Polynomials
from leastwise.design.response import Smearing, Transform
from leastwise.frame.rows import Rows
from leastwise.model.predictor import Predictor
from leastwise.moments import double_double as dd

# A Gauss quadrature of the residuals with so many points is exact for powers up to 31.
_DEGREE = 15
# Duan's means stand if their total is within so many standard errors of the response's own.
_STANDARD_ERRORS = 2.0
_ROWS_A_KNOT, _MOST_KNOTS = 300, 12


def learn_smearing(
    predictor: Predictor, reduce: Callable[[Callable[[Rows], Any]], Any]
) -> Smearing:
    """Sum up the residuals of the rows over which `reduce` makes a pass.

    Duan's estimate assumes a true line, about which all rows scatter alike. If its means miss the
    response's total, they are corrected along the prediction, so that each part of it adds up.
    """
    residuals: Polynomials
    residuals, fitted = reduce(partial(_residuals_and_fitted, predictor))
    nodes, counts = residuals.quadrature()
    duan = Smearing(nodes + residuals.origin, counts / residuals.count)
    transform = Transform.of(predictor.recipe.formula.response)
    if transform is None or transform.is_linear:  # then the means add up already
        return duan
    knots = np.array(fitted.knots(min(max(fitted.rows // _ROWS_A_KNOT, 2), _MOST_KNOTS)).values)
    actual, predicted, squares = reduce(partial(_totals, predictor, transform, duan, knots))
    beyond_chance = abs(predicted.sum() - actual.sum()) > _STANDARD_ERRORS * np.sqrt(squares.sum())
    if beyond_chance and (predicted > 0).all() and (actual >= 0).all():
        return replace(duan, knots=knots, multipliers=actual / predicted)
    return duan


def _residuals_and_fitted(predictor: Predictor, rows: Rows) -> tuple[Polynomials, ValueSample]:
    residuals = np.nan_to_num(predictor.residuals(predictor.columns(rows)))
    fitted = predictor.recipe.response(rows) - residuals
    return Polynomials.of(dd.extended(residuals), _DEGREE), ValueSample.of(fitted)


def _totals(
    predictor: Predictor, transform: Transform, smearing: Smearing, knots: Floats, rows: Rows
) -> Floats:
    """Sum the response, its predicted means, and their squared differences, about each knot."""
    fitted = predictor.predictions(rows)
    actual, fitted = rows.numbers(transform.column)[~np.isnan(fitted)], fitted[~np.isnan(fitted)]
    hats = np.array([np.interp(fitted, knots, unit) for unit in np.eye(len(knots))])
    with np.errstate(over="ignore", invalid="ignore"):
        means = smearing.mean(transform, fitted)
        return np.asarray(np.array([actual, means, (actual - means) ** 2]) @ hats.T)
