"""Mixed models side by side. REML's likelihoods hold only for one set of fixed terms, so each is
fitted again by maximum likelihood."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import special

from leastwise.inference.comparison import ModelAndRows, added_columns, log_jacobians
from leastwise.model.absent import require
from leastwise.model.estimate import Estimate
from leastwise.results import frame


class Refit(NamedTuple):
    """The two fits that stand for a mixed model. A plain fit stands for itself in both."""

    least_squares: ModelAndRows
    """Of its fixed terms."""
    likeliest: Estimate

    @property
    def rank(self) -> int:
        return require(self.least_squares.model.estimate.likelihood, "a likelihood").rank

    @property
    def variances(self) -> set[object]:
        """Its variances and correlations, but for that of the residuals."""
        if (random := self.likeliest.random) is None:
            return set()
        rows = random.variances(self.likeliest.recipe).head(-1).rows()
        return {(frozenset(row[0].split(":")), frozenset(row[1:3])) for row in rows}

    @property
    def parameters(self) -> int:
        return self.rank + len(self.variances) + 1

    @property
    def log_likelihood(self) -> float:
        found = self.likeliest.description.figures["log_likelihood"]
        return math.nan if found is None else found


def compare_likelihoods(fits: Sequence[Refit]) -> pl.DataFrame:
    parameters, first = np.array([fit.parameters for fit in fits]), fits[0].least_squares.model
    logs = np.array([fit.log_likelihood for fit in fits])
    logs += log_jacobians([fit.least_squares for fit in fits])
    df, chi_squared = np.array([(math.nan, math.nan), *map(_ratio, fits, fits[1:])]).T
    table = {
        "formula": [fit.least_squares.model.text for fit in fits],
        "parameters": parameters,
        "log_likelihood": logs,
        "aic": 2 * parameters - 2 * logs,
        "bic": math.log(first.n) * parameters - 2 * logs,
        "chi_squared": chi_squared,
        "df": df,
        "p_value": special.chdtrc(df, chi_squared),
    }
    return frame(table).cast({"df": pl.Int64})


def _ratio(above: Refit, below: Refit) -> tuple[float, float]:
    """Return the degrees of freedom and the statistic, if one fit is nested in the other."""
    small, large = sorted((above, below), key=lambda fit: fit.parameters)
    df, pair = large.parameters - small.parameters, (small.least_squares, large.least_squares)
    if not df or not small.variances <= large.variances or added_columns(*pair) is None:
        return math.nan, math.nan
    return df, max(2 * (large.log_likelihood - small.log_likelihood), 0.0)
