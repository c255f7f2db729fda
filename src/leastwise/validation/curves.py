"""Error against complexity, pooled over inner folds from their moments alone."""

from collections.abc import Callable

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.estimators.model import Curve
from leastwise.moments.gram import Gram
from leastwise.moments.sums import Moments
from leastwise.passes.training import Sample

SlopesFor = Callable[[Gram], Floats]
"""Fits a training set at each complexity, and gives a row of slopes for each."""


def held_out_squares(
    sample: Sample, slopes_for: SlopesFor, training: Moments, held_out: Moments
) -> Floats:
    gram = sample.scan.gram(training)
    return sample.scan.gram(held_out).squares(gram.with_best_intercept(slopes_for(gram)))


def validation_curve(sample: Sample, complexity: Floats, slopes_for: SlopesFor) -> Curve:
    squares, weights = [], []
    for training, held_out in sample.splits():
        squares.append(held_out_squares(sample, slopes_for, training, held_out))
        weights.append(held_out.weight)
    if len(weights) < 2:
        raise LeastwiseError(
            "too few rows can be held out and predicted to tune by validation. Get more rows, "
            "merge rare levels, or state the choice yourself."
        )
    shares = np.array(weights) / sum(weights)
    by_fold = np.array(squares) / np.array(weights)[:, None]
    mse = shares @ by_fold
    unit = max(mse.max(), np.finfo(float).tiny)
    spread = np.sqrt(shares @ ((by_fold - mse) / unit) ** 2 / (len(weights) - 1)) * unit
    return Curve(complexity, mse, spread)


def simplest_within(curve: Curve, std_errors: float) -> int:
    """Return the first point whose error is within so many standard errors of the least."""
    best = int(curve.mse.argmin())
    # Rounding must not break ties, or the choice would depend on the response's units.
    allowed = curve.mse[best] * (1 + 1e-11) + std_errors * np.nan_to_num(curve.std_error[best])
    return int((curve.mse <= allowed).argmax())
