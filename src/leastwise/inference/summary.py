"""A model's coefficients with their errors, and its statistics as a whole."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.estimators.model import Model
from leastwise.inference.results import f_tail, frame, number, ratio, t_quantile, t_tail
from leastwise.inference.wald import wald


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
    delta: float | None = None
    """Where Huber's loss turns from squares to distances."""
    scale: float | None = None
    """The robust residual scale of a Huber fit."""
    objective: float | None = None
    """The summed loss of a Huber or quantile fit."""


def coefficients(model: Model, level: float) -> pl.DataFrame:
    solution, spread = model.solution, model.spread
    estimates = np.where(solution.aliased, np.nan, solution.estimates)
    errors = statistics = p_values = margins = np.full(len(estimates), np.nan)
    if spread is not None:
        # Scaled first, because the square of a loading can overflow where its error does not.
        sizes = np.abs(solution.loadings).max(axis=1, initial=0.0)
        errors = sizes * np.sqrt(spread.variances(ratio(solution.loadings, sizes[:, None])))
        errors[solution.aliased] = np.nan
        statistics = ratio(estimates, errors)
        p_values = t_tail(statistics, spread.df)
        margins = t_quantile(level, spread.df) * errors
    return frame(
        {
            "term": model.recipe.names,
            "estimate": estimates,
            "std_error": errors,
            "statistic": statistics,
            "p_value": p_values,
            "low": estimates - margins,
            "high": estimates + margins,
        }
    )


def covariance(model: Model) -> Floats | None:
    if model.spread is None:
        return None
    loadings = model.solution.loadings
    matrix = model.spread.among(loadings)
    undefined = model.solution.aliased | np.isnan(model.spread.variances(loadings))
    matrix[undefined] = matrix[:, undefined] = np.nan
    return (matrix + matrix.T) / 2


def log_likelihood(rss: float, n: int, log_weights: float) -> float:
    if not rss:
        return math.inf
    return (log_weights - n * (math.log(2 * math.pi / n) + math.log(rss) + 1)) / 2


def aic(log_likelihood: float, rank: int) -> float:
    return -2 * log_likelihood + 2 * (rank + 1)


def bic(log_likelihood: float, rank: int, n: int) -> float:
    return -2 * log_likelihood + (rank + 1) * math.log(n)


def statistics(model: Model) -> Statistics:
    solution, dropped = model.solution, model.counts.incomplete
    n, rss, df = solution.n, solution.rss, solution.df_residual
    if model.options.penalty is not None:
        r_squared = number(1 - ratio(rss, model.gram.centred()[-1, -1]))
        return Statistics(
            n, dropped, rss=rss, r_squared=r_squared, strength=model.details["strength"]
        )
    if not model.is_least_squares:
        figures = {name: model.details.get(name) for name in ("delta", "scale", "objective")}
        return Statistics(n, dropped, df, digits=None, **figures)
    first = int(model.recipe.formula.intercept)
    slopes = solution.effects[first:]
    # Summed from the effects, since the total less the residual would cancel.
    explained = math.fsum(slopes**2)
    f = math.nan
    if model.spread is not None and len(slopes):
        f = wald(model.spread, np.eye(solution.rank)[first:], slopes)
    likelihood = log_likelihood(rss, n, model.moments.log_weights)
    return Statistics(
        n=n,
        n_dropped=dropped,
        df_residual=df,
        rss=rss,
        sigma=number(math.sqrt(solution.variance)),
        r_squared=number(ratio(explained, explained + rss)),
        adj_r_squared=number(1 - ratio(solution.variance * (n - first), explained + rss)),
        f=number(f),
        f_p_value=number(f_tail(f, len(slopes), model.spread.df)) if model.spread else None,
        log_likelihood=number(likelihood),
        aic=number(aic(likelihood, solution.rank)),
        bic=number(bic(likelihood, solution.rank, n)),
        digits=solution.digits,
    )
