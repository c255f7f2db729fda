"""Prediction errors, pooled over rows, with their standard errors."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.moments.blas import products_of_rows
from leastwise.results import number


@dataclass(frozen=True)
class Scores:
    """Errors pooled over `n` rows, weighted if the fit is. R² is 1 - RSS / centred TSS."""

    n: int
    n_unscored: int
    """Rows that could not be predicted, as of a rare level. `Fit.score` adds those with gaps."""
    mse: float | None = None
    rmse: float | None = None
    mae: float | None = None
    r_squared: float | None = None
    mse_std_error: float | None = None
    rmse_std_error: float | None = None
    mae_std_error: float | None = None
    r_squared_std_error: float | None = None


@dataclass(frozen=True)
class ErrorSums:
    """Sums of each row's w·(1, e², |e|, d, d²), where d is the response less `centre`."""

    n: int
    unscored: int
    centre: float
    sums: Floats
    products: Floats
    """Of those five with each other, over independent units: rows, unless `as_one_unit`."""
    units: int

    @classmethod
    def of(cls, response: Floats, residuals: Floats, weights: Floats | None) -> "ErrorSums":
        """A residual of NaN marks a row that could not be predicted."""
        scored = ~np.isnan(residuals)
        if not scored.all():
            response, residuals = response[scored], residuals[scored]
            weights = None if weights is None else weights[scored]
        n = len(residuals)
        centre = float(response[n // 2]) if n else 0.0
        deviations = response - centre
        with np.errstate(over="ignore", invalid="ignore"):
            parts = np.array(
                [np.ones(n), residuals**2, np.abs(residuals), deviations, deviations**2]
            )
            if weights is not None:
                parts *= weights
            return cls(
                n, len(scored) - n, centre, parts.sum(axis=1), products_of_rows(parts, parts), n
            )

    def __add__(self, other: "ErrorSums") -> "ErrorSums":
        if not self.n and other.n:
            return other + self
        step = other.centre - self.centre
        recentre = np.eye(5)
        recentre[3, 0], recentre[4, 0], recentre[4, 3] = step, step * step, 2 * step
        with np.errstate(over="ignore", invalid="ignore"):
            return ErrorSums(
                self.n + other.n,
                self.unscored + other.unscored,
                self.centre,
                self.sums + recentre @ other.sums,
                self.products + recentre @ other.products @ recentre.T,
                self.units + other.units,
            )

    def as_one_unit(self) -> "ErrorSums":
        """Treat these rows as dependent, as those of one fold of groups may be."""
        with np.errstate(over="ignore"):
            products = np.outer(self.sums, self.sums)
        return ErrorSums(self.n, self.unscored, self.centre, self.sums, products, min(self.n, 1))

    def scores(self, repeats: int = 1) -> Scores:
        """Standard errors are by the delta method. Repeats reuse rows, so they shrink none."""
        n, unscored = round(self.n / repeats), math.ceil(self.unscored / repeats)
        if not self.n:
            return Scores(0, unscored)
        weight = self.sums[0]
        _, mse, mae, mean, square = self.sums / weight
        variance = square - mean**2
        unexplained = mse / variance if variance > 1e-14 * square else math.nan

        def error(*slopes: float) -> float:
            units = self.units / repeats
            with np.errstate(over="ignore", invalid="ignore"):
                spread = max(float(np.array(slopes) @ self.products @ slopes), 0.0) * repeats
            return math.sqrt(spread * units / (units - 1)) / weight if units > 1 else math.nan

        mse_error = error(-mse, 1, 0, 0, 0)
        r_squared_error = error(-unexplained * mean**2, 1, 0, 2 * unexplained * mean, -unexplained)
        if 0 < mse < 1e-145:  # the errors' fourth powers have vanished
            mse_error = r_squared_error = math.nan
        return Scores(
            n,
            unscored,
            number(mse),
            number(math.sqrt(mse)),
            number(mae),
            number(1 - unexplained),
            number(mse_error),
            number(mse_error / (2 * math.sqrt(mse)) if mse else mse_error),
            number(error(-mae, 0, 1, 0, 0)),
            number(r_squared_error / variance) if variance > 0 else None,
        )
