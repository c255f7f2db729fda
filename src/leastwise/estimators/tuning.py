"""Error against complexity, pooled over inner folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.moments.gram import Gram
from leastwise.passes.training import TrainingSet

SlopesFor = Callable[[Gram], Floats]
"""Fits a training set at each complexity, and gives a row of slopes for each."""


@dataclass(frozen=True)
class Curve:
    """The held-out mean squared error at each of some complexities, with its standard error."""

    complexity: Floats
    mse: Floats
    std_error: Floats

    @classmethod
    def by_moments(cls, rows: TrainingSet, complexity: Floats, slopes_for: SlopesFor) -> "Curve":
        squares, weights = [], []
        for training, held_out in rows.splits():
            gram = rows.whole.gram(training)
            residuals = gram.with_best_intercept(slopes_for(gram))
            squares.append(rows.whole.gram(held_out).squares(residuals))
            weights.append(held_out.weight)
        return cls.pooled(complexity, squares, weights)

    @classmethod
    def pooled(
        cls, complexity: Floats, squares: Sequence[Floats], weights: Sequence[float]
    ) -> "Curve":
        """From each fold's sums of squared errors, and its total weight."""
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
        return cls(complexity, mse, spread)

    def simplest_within(self, std_errors: float) -> int:
        """Return the first point whose error is within so many standard errors of the least."""
        best = int(self.mse.argmin())
        # Rounding must not break ties, or the choice would depend on the response's units.
        allowed = self.mse[best] * (1 + 1e-11) + std_errors * np.nan_to_num(self.std_error[best])
        return int((self.mse <= allowed).argmax())
