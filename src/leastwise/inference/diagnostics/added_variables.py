"""What the other columns leave of one: a coefficient is the slope of what they leave of y on it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.frame.rows import Rows
from leastwise.model.absent import require
from leastwise.model.estimate import Estimate
from leastwise.model.whitening import Whitening


def remainder_of(estimate: Estimate, column: int) -> Callable[[Rows], Floats]:
    """Return what gives some rows' residuals from regressing a column on the others.

    Its loadings weigh the rows by those residuals, over their sum of squares.
    """
    loadings = require(estimate.coefficients.basis, "an added-variable plot").loadings[column]
    size = np.abs(loadings).max()  # the square of a loading can overflow
    unit = loadings / size
    return partial(
        _remainder, Whitening.of(estimate.coefficients).along(unit[:, None] / (unit @ unit) / size)
    )


def _remainder(whitening: Whitening, rows: Rows) -> Floats:
    return np.asarray(whitening.columns(rows).times(whitening.combinations)[1])
