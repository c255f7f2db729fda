"""The F statistic that every joint test comes down to."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from leastwise.arrays import Floats
from leastwise.estimators.model import Covariance


def wald(spread: Covariance, directions: Floats, values: Floats, given: int = 0) -> float:
    """Test whether `values`, estimated along orthonormal rows of `directions`, are all zero.

    The first `given` are adjusted for, not tested. NaN if their covariance is singular.
    """
    df = len(values) - given
    if isinstance(spread.matrix, float):
        return math.fsum(values[given:] ** 2) / df / spread.matrix if spread.matrix else math.nan
    variances, axes = np.linalg.eigh(replace(spread, extremes=None).among(directions))
    root = (axes * np.sqrt(variances.clip(0))).T
    if spread.extremes is not None:
        root = np.vstack([(directions @ spread.extremes).T, root])
    triangle = np.linalg.qr(root, mode="r")
    least = variances[0] if spread.extremes is None else np.linalg.svdvals(triangle)[-1] ** 2
    if np.isnan(spread.variances(directions)).any() or least <= 1e-12 * variances[-1]:
        return math.nan
    standardised = solve_triangular(triangle, values, trans=1)
    return math.fsum(standardised[given:] ** 2) / df
