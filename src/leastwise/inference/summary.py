"""A model's coefficients with their errors, and its statistics as a whole."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Mask
from leastwise.inference.combinations import LinearEstimates
from leastwise.model.absent import Absent, optional
from leastwise.model.covariance import FTest
from leastwise.model.estimate import Estimate
from leastwise.model.model import Model
from leastwise.passes.fingerprint import Fingerprint
from leastwise.results import frame, number


@dataclass(frozen=True)
class Statistics:
    """A fit as a whole. What has no meaning for the fit's estimator is None."""

    n: int
    n_dropped: int
    df_residual: int | None = None
    rss: float | None = None
    sigma: float | None = None
    r_squared: float | None = None
    adj_r_squared: float | None = None
    f: float | None = None
    f_p_value: float | None = None
    log_likelihood: float | None = None
    aic: float | None = None
    bic: float | None = None
    digits: int | None = None
    strength: float | None = None
    """Of the penalty, whether stated or tuned."""
    components: int | None = None
    """Of partial least squares, whether stated or tuned."""
    delta: float | None = None
    """Where Huber's loss turns from squares to distances."""
    scale: float | None = None
    """The robust residual scale of a Huber or MM fit."""
    objective: float | None = None
    """The summed loss of a Huber, MM or quantile fit."""
    within_r_squared: float | None = None
    """Of what the absorbed factors leave."""
    autocorrelation: float | None = None
    """Of errors one step apart, under `ar=1`."""


@dataclass(frozen=True)
class Coefficient:
    """One row of a fit's table. What does not exist is None."""

    term: str
    estimate: float | None
    std_error: float | None
    statistic: float | None
    p_value: float | None
    low: float | None
    high: float | None


def response_mean(model: Model) -> float | None:
    """Over the rows used, under any weights. With an offset, no sum of the response is kept."""
    recipe, moments = model.recipe.plain, optional(model.estimate.moments)
    sums = model.fingerprint or (Fingerprint.of_moments(recipe, moments) if moments else None)
    if sums is None or recipe.formula.offsets:
        return None
    unit = sums.scaling[recipe.layout.response] / sums.scaling[0]
    return float(sums.products[0, 1] / sums.products[0, 0] * unit + recipe.shift[-1])


def coefficients(estimate: Estimate, level: float) -> pl.DataFrame:
    """Return a row for each of the model's columns."""
    table = LinearEstimates.of_coefficients(estimate).table(level)
    del table["df"]
    return frame({"term": estimate.recipe.names, **table})


def listed_coefficients(estimate: Estimate, level: float) -> pl.DataFrame:
    table = coefficients(estimate := estimate.fixed, level)
    return table.filter(shown_columns(estimate)) if estimate.description.effective_df else table


def shown_columns(estimate: Estimate) -> Mask:
    """Mark the coefficients that are listed: those of a smooth mean nothing one by one."""
    shown = np.ones(len(estimate.recipe.names), np.bool_)
    for term in estimate.recipe.layout.terms if estimate.description.effective_df else ():
        shown[term.columns.start : term.columns.stop] = (
            term.label not in estimate.description.effective_df
        )
    return shown


def covariance(estimate: Estimate) -> Floats | None:
    if isinstance(estimate.covariance, Absent):
        return None
    found, shown = LinearEstimates.of_coefficients(estimate.fixed), shown_columns(estimate.fixed)
    matrix = estimate.covariance.among(found.directions[shown])
    undefined = np.isnan(found.errors()[0])
    matrix[undefined[shown]] = matrix[:, undefined[shown]] = np.nan
    return (matrix + matrix.T) / 2


def overall_test(estimate: Estimate) -> FTest | None:
    """Test that every coefficient but the intercept is zero."""
    basis, errors = optional(estimate.basis), optional(estimate.covariance)
    first = int(estimate.recipe.formula.intercept)
    is_linear = not isinstance(estimate.row_model, Absent) or estimate.instruments is not None
    if not is_linear or estimate.is_restricted or not basis or not errors or basis.rank == first:
        return None
    directions = np.eye(basis.rank - first, 0 if errors.spherical else basis.rank, first)
    return errors.test(directions, basis.coordinates[first:])


def statistics(model: Model) -> Statistics:
    figures: dict[str, Any] = dict(model.description.figures)
    if (test := overall_test(model.estimate)) is not None:
        figures |= {"f": number(test.f), "f_p_value": number(test.p_value)}
    return Statistics(model.n, model.counts.incomplete + model.counts.singletons, **figures)
