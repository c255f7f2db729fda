"""From a fit's residuals, the way back from its predictions to the response's mean."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.polynomials import Polynomials
from leastwise.design.response import Smearing, Transform
from leastwise.frame.rows import Rows
from leastwise.model.predictor import Predictor
from leastwise.moments import double_double as dd

# A Gauss quadrature of the residuals with so many points is exact for powers up to 31.
_DEGREE = 15
# Duan's means stand if their total is within so many standard errors of the response's own.
_STANDARD_ERRORS = 2.0


def learn_smearing(
    predictor: Predictor, reduce: Callable[[Callable[[Rows], Any]], Any]
) -> Smearing:
    """Sum up the residuals of the rows over which `reduce` makes a pass.

    Duan's estimate assumes that all rows scatter alike. Where they do not, its means miss the
    response's own total, and are scaled to it.
    """
    residuals: Polynomials = reduce(partial(_residual_moments, predictor))
    nodes, counts = residuals.quadrature()
    duan = Smearing(nodes + residuals.origin, counts / residuals.count)
    actual, predicted, squares = reduce(partial(_totals, predictor, duan))
    beyond_chance = abs(predicted - actual) > _STANDARD_ERRORS * math.sqrt(squares)
    if beyond_chance and 0 < predicted < math.inf and actual > 0:
        return replace(duan, shares=duan.shares * (actual / predicted))
    return duan


def _residual_moments(predictor: Predictor, rows: Rows) -> Polynomials:
    residuals = np.nan_to_num(predictor.residuals(predictor.columns(rows)))
    return Polynomials.of(dd.extended(residuals), _DEGREE)


def _totals(predictor: Predictor, smearing: Smearing, rows: Rows) -> Floats:
    """Sum the response, its predicted means, and their squared differences."""
    transform = Transform.of(predictor.recipe.formula.response)
    assert transform is not None
    actual = rows.numbers(transform.column)
    means = smearing.mean(transform, predictor.predictions(rows))
    with np.errstate(over="ignore"):
        each = np.array([actual, means, (actual - means) ** 2])
        return np.asarray(each[:, ~np.isnan(means)].sum(axis=1))
