"""The test of a model's form against the scatter among rows that repeat the same predictors."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.errors import listed
from leastwise.frame.rows import Rows
from leastwise.model.absent import Absent, require
from leastwise.model.covariance import FTest
from leastwise.model.model import Model
from leastwise.model.whitening import Whitening
from leastwise.passes.scan import Scan

WHAT = "a test for lack of fit"
_TOO_MANY = Absent("has too many distinct rows to keep.")


@dataclass(frozen=True)
class _Replicates:
    """The residuals at each distinct setting of the predictors. These merge by addition."""

    keys: np.ndarray
    weights: Floats
    means: Floats
    pure_error: float
    """The weighted squares of the residuals about their own setting's mean."""
    most: float

    @classmethod
    def pooled(
        cls, keys: np.ndarray, weights: Floats, values: Floats, pure_error: float, most: float
    ) -> "_Replicates":
        distinct, places = np.unique(keys, return_inverse=True)
        if len(distinct) > most:
            raise _TooManySettings
        totals = np.asarray(np.bincount(places, weights), np.float64)
        means = np.bincount(places, weights * values) / totals
        pure_error += float(weights @ (values - means[places]) ** 2)
        return cls(distinct, totals, means, pure_error, most)

    def __add__(self, other: "_Replicates") -> "_Replicates":
        return self.pooled(
            np.append(self.keys, other.keys),
            np.append(self.weights, other.weights),
            np.append(self.means, other.means),
            self.pure_error + other.pure_error,
            self.most,
        )


class _TooManySettings(Exception):
    pass


def lack_of_fit(model: Model, scan: Scan, most_settings: float = np.inf) -> FTest | Absent:
    """It equals the F test against a model with a mean for each setting."""
    likelihood = require(model.estimate.likelihood, WHAT)
    if isinstance(model.estimate.covariance, Absent):
        return model.estimate.covariance
    if model.options.has_robust_errors:
        return Absent(
            "takes rows to be independent and of one scatter. Leave out errors and cluster, and "
            "give weights if the scatter varies."
        )
    names = model.recipe.formula.predictors
    whitening = Whitening.of_residuals(model.estimate.coefficients)
    task = partial(_replicates, whitening, names, most_settings)
    try:
        found: _Replicates = scan.total(task)
    except _TooManySettings:
        return _TOO_MANY
    df, df_pure = len(found.keys) - likelihood.rank, likelihood.n - len(found.keys)
    if not df_pure:
        return Absent(f"needs replicates: rows that have the same {listed(names)}. There are none.")
    if df < 1:
        return Absent("has nothing to test, as the model can fit each setting of its predictors.")
    if found.pure_error <= 1e-20 * likelihood.rss or not likelihood.rss:
        return Absent("needs replicates that differ in their response. These are exact copies.")
    f = found.weights @ found.means**2 / df / (found.pure_error / df_pure)
    return FTest.of(float(f), df, df_pure)


def _replicates(whitening: Whitening, names: list[str], most: float, rows: Rows) -> _Replicates:
    """A 64-bit hash of its predictors stands for a setting."""
    if len(rows) > 2 * most and len(np.unique(_keys(names, rows.thinned(int(2 * most))))) > most:
        raise _TooManySettings
    residuals = whitening.measures(rows).residuals
    return _Replicates.pooled(_keys(names, rows), rows.weights_or_ones, residuals, 0.0, most)


def _keys(names: list[str], rows: Rows) -> np.ndarray:
    """Two files may store one column differently."""
    keys = np.zeros(len(rows), np.uint64)
    for seed, name in enumerate(names):
        column = rows.series(name)
        is_number = column.dtype.is_numeric() or column.dtype.is_temporal()
        alike = column.to_physical() if is_number else column.cast(pl.String)
        if is_number and not rows.is_long(name):
            alike = pl.Series(rows.raw_numbers(name) + 0.0)
        keys += alike.hash(seed).to_numpy()
    return keys
