"""Systems whose matrix is a sum of squares, and may be singular to within rounding."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from leastwise.arrays import Floats


def solver(matrix: Floats) -> Callable[[Floats], Floats]:
    """Factorise, adding as little to the diagonal as it takes. The solutions are search steps."""
    factor, failed = dpotrf(matrix)
    ridge = 1e-15 * (np.trace(matrix) or 1.0)
    while failed and np.isfinite(ridge):
        factor, failed = dpotrf(matrix + ridge * np.eye(len(matrix)))
        ridge *= 100
    return lambda right: dpotrs(factor, right)[0] if len(right) else right
