"""A fit's residual sum of squares, and the normal likelihood that follows from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.caching import cached_property
from leastwise.results import ratio


@dataclass(frozen=True)
class ResidualSums:
    """Of one fit; or, given arrays, of each of many."""

    rss: Any
    n: Any
    rank: int

    @property
    def df_residual(self) -> Any:
        return self.n - self.rank

    @cached_property
    def variance(self) -> Any:
        return ratio(self.rss, self.df_residual)


@dataclass(frozen=True)
class Likelihood(ResidualSums):
    """Of normal errors about a least-squares fit."""

    log_weights: Any

    @cached_property
    def log(self) -> Any:
        """NaN for a perfect fit."""
        misfit = np.log(2 * np.pi / self.n) + np.log(np.where(self.rss, self.rss, np.nan)) + 1
        return (self.log_weights - self.n * misfit) / 2

    @property
    def aic(self) -> Any:
        return -2 * self.log + 2 * (self.rank + 1)

    @property
    def bic(self) -> Any:
        return -2 * self.log + (self.rank + 1) * np.log(self.n)
