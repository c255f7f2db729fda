"""The F statistic that every joint test comes down to."""

import math

import numpy as np
from scipy.linalg import solve_triangular

from leastwise.arrays import Floats
from leastwise.fitting.model import Spread


def wald(spread: Spread, directions: Floats, values: Floats, given: int = 0) -> float:
    """Test whether `values`, estimated along orthonormal rows of `directions`, are all zero.

    The first `given` are adjusted for, not tested. NaN if their covariance is singular.
    """
    df = len(values) - given
    if isinstance(spread.matrix, float):
        return math.fsum(values[given:] ** 2) / df / spread.matrix if spread.matrix else math.nan
    covariance = spread.among(directions)
    variances = np.linalg.eigvalsh(covariance)
    if np.isnan(spread.variances(directions)).any() or variances[0] <= 1e-12 * variances[-1]:
        return math.nan
    standardised = solve_triangular(np.linalg.cholesky(covariance), values, lower=True)
    return math.fsum(standardised[given:] ** 2) / df
