"""Regression beside a level that wanders: in each series, a random walk with a drift of its own.

With weights W and D the differences between neighbours, the level is (W + λD'D)⁻¹Wv for any values
v. That system is tridiagonal, so generalised least squares costs a few operations for each row.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import Floats, Indices, run_starts
from leastwise.caching import cached_property

_STIFFNESSES = 10.0 ** np.arange(-1.5, 5.1, 0.5)


@dataclass(frozen=True)
class WanderingLevel:
    """The rows come series by series, and in time."""

    series: Indices
    """Numbered from 0, with none left out."""
    steps: Floats
    weights: Floats
    stiffness: float = 3.0
    """λ: the variance of a row's noise over that of one step of the walk."""

    @property
    def df(self) -> int:
        """What the rows leave, once each series has its start and its drift."""
        return int(np.maximum(np.bincount(self.series) - 2, 0).sum())

    def whitened(self, values: Floats) -> Floats:
        """Multiply some columns by the inverse of the rows' covariance."""
        flat = self._without_walk(values.reshape(len(values), -1))
        drift, squares = self._drift
        flat -= (
            drift
            * (np.add.reduceat(flat * self.steps[:, None], self._firsts) / squares)[self.series]
        )
        return flat.reshape(values.shape)

    def of(self, values: Floats) -> Floats:
        """Return the level in each row."""
        return values - self.whitened(values) / self.weights

    def best_for(self, values: Floats) -> "WanderingLevel":
        each = (replace(self, stiffness=one) for one in _STIFFNESSES)
        return min(each, key=lambda level: level.deviance(values))

    def deviance(self, values: Floats) -> float:
        """Return -2 times the restricted log likelihood, but for a constant."""
        links, pivots = self._links, self._factors[0]
        log_determinant = np.log(pivots).sum() - np.log(self.weights).sum()
        log_determinant += np.log(self._drift[1]).sum() - np.log(links[links > 0]).sum()
        return float(
            self.df * np.log(abs(values @ self.whitened(values)) + 1e-300) + log_determinant
        )

    def _without_walk(self, columns: Floats) -> Floats:
        weighted = columns * self.weights[:, None]
        level = lapack.dpttrs(*self._factors, weighted)[0]
        return np.asarray(weighted - level * self.weights[:, None])

    @cached_property
    def _firsts(self) -> Indices:
        return run_starts(self.series)

    @cached_property
    def _links(self) -> Floats:
        """The precision of the walk from each row to the next; 0 between two series."""
        usual = np.bincount(self.series, self.weights) / np.bincount(self.series)
        links = self.stiffness * usual[self.series[1:]] / np.maximum(np.diff(self.steps), 0.1)
        return np.where(np.diff(self.series) == 0, links, 0.0)

    @cached_property
    def _factors(self) -> tuple[Floats, Floats]:
        diagonal = self.weights + np.append(self._links, 0) + np.append(0, self._links)
        pivots, multipliers, _ = lapack.dpttrf(diagonal, -self._links)
        return pivots, multipliers

    @cached_property
    def _drift(self) -> tuple[Floats, Floats]:
        """The steps' own `_without_walk`, and its product with them in each series."""
        drift = self._without_walk(self.steps[:, None])
        squares = np.add.reduceat(drift * self.steps[:, None], self._firsts)
        return drift, np.where(np.bincount(self.series)[:, None] > 1, squares.clip(1e-300), 1.0)
