"""The terms and a surface, fitted together.

With H the terms' hat matrix and F the surface's features, the joint fit is Hy plus a ridge
regression of y on (I - H)F. One eigendecomposition gives that at every ridge, and for any response.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from leastwise.arrays import Floats, Indices, Mask
from leastwise.caching import cached_property
from leastwise.design.surfaces import Surface
from leastwise.estimators.learning import constants
from leastwise.estimators.learning.additive import left_out
from leastwise.estimators.learning.fitted import AdditiveFit
from leastwise.estimators.smooth.geometry import (
    Geometry,
)
from leastwise.estimators.smooth.metric import whitener
from leastwise.estimators.smooth.priors import from_raw, on_raw

_RIDGES = 10.0 ** np.arange(-4, 3.1, 0.5)
_MOST_LEVERAGE = 0.85  # on average. Nearer to 1, leaving a row out is no guide.
_STEPS_AT_LIMITS = 12
LEAST_RIDGE_IN_FOLDS = 0.01  # Below it, single precision cannot tell a group's leverage from 1.
_ROUNDING = 1e-5  # of a leverage, in single precision


@dataclass(frozen=True)
class Joint:
    fit: AdditiveFit
    surface: Surface
    unseen_rows: Mask
    columns: Floats
    """The rows by the eigenvectors: √w (I - H)F V, in single precision."""
    eigenvalues: Floats
    to_weights: Floats
    """From the eigenvectors' coefficients to the basis functions' weights."""
    displaced: Floats
    """From the same to what the terms' coefficients must give up."""

    @classmethod
    def of(cls, fit: AdditiveFit, geometry: Geometry, centres: int) -> "Joint":
        model, found, surface = fit.model, fit.posterior, geometry.surface(centres)
        whitening, roots = whitener(surface.centres), np.sqrt(model.weights)
        features = geometry.features(surface.centres, whitening)
        features *= roots.astype(np.float32)[:, None]
        terms = model.columns.scaled(roots).as_sparse().astype(np.float32)
        taken = found.mean_at(from_raw(model.priors, terms.T @ features))
        features -= terms @ on_raw(model.priors, taken).astype(np.float32)
        shrunk = (taken / np.sqrt(np.maximum(found.prior, 1e-300))[:, None]).astype(np.float32)
        system = features.T @ features + shrunk.T @ shrunk
        eigenvalues, vectors = linalg.eigh(system, driver="evd", check_finite=False)
        return cls(
            fit,
            surface,
            geometry.unseen_rows,
            features @ vectors,
            eigenvalues.clip(0),
            whitening @ vectors,
            taken @ vectors,
        )

    @cached_property
    def _roots(self) -> Floats:
        return np.sqrt(self.fit.model.weights)

    @cached_property
    def _own_leverages(self) -> Floats:
        return self.fit.model.leverages(self.fit.posterior, np.flatnonzero(self.fit.outliers))

    @cached_property
    def _leverages(self) -> Floats:
        """The rows by the `_RIDGES`."""
        inverses = (1 / (self.eigenvalues[:, None] + _RIDGES)).astype(np.float32)
        added = np.square(self.columns) @ inverses
        return np.asarray((added + self._own_leverages[:, None]).clip(max=0.999))

    def _mean(self, response: Floats) -> Floats:
        return self.fit.posterior.mean_at(self.fit.model.scores(response))

    def _residuals_and_scores(self, response: Floats) -> tuple[Floats, Floats]:
        """Return the weighted residuals of the terms alone, and their scores with the surface."""
        mean, found = self._mean(response), self.fit.posterior
        residuals = self._roots * (response - self.fit.model.fitted(mean))
        # This is the columns' product with the response, but loses fewer digits.
        penalties = (mean / np.maximum(found.prior, 1e-300)) @ self.displaced
        return residuals, self._scores(residuals) + penalties

    def _scores(self, residuals: Floats) -> Floats:
        unit = np.abs(residuals).max() or 1.0  # which keeps single precision in range
        return np.asarray((residuals / unit).astype(np.float32) @ self.columns * unit)

    def _times(self, coefficients: Floats) -> Floats:
        unit = np.abs(coefficients).max() or 1.0
        return np.asarray(self.columns @ (coefficients / unit).astype(np.float32) * unit)

    def is_promising(self) -> bool:
        return self.gain(self.unseen_rows) > constants.PILOT_GAIN

    def gain(self, rows: Mask) -> float:
        """Return the log ratio of some rows' leave-one-out errors, without and with the surface."""
        response = self.fit.trusting_response
        before = (self._residuals_and_scores(response)[0] / (1 - self._own_leverages))[rows]
        after = (self._roots * (response - self.best(response)[1]))[rows]
        return float(np.log((before @ before + 1e-300) / (after @ after + 1e-300)))

    def best(self, response: Floats) -> tuple[float, Floats]:
        """Return the ridge with the least leave-one-out error, and those predictions."""
        residuals, scores = self._residuals_and_scores(response)
        fitted = self._times(scores[:, None] / (self.eigenvalues[:, None] + _RIDGES))
        misses = (residuals[:, None] - fitted) / (1 - self._leverages)
        errors = np.square(misses[self.unseen_rows]).sum(axis=0)
        errors[:-1][self._leverages.mean(axis=0)[:-1] > _MOST_LEVERAGE] = np.inf
        best = errors.argmin()
        return _RIDGES[best], response - misses[:, best] / self._roots

    def best_by_folds(
        self, response: Floats, least: float, folds: Indices, judged: Mask
    ) -> tuple[float, list[Floats]]:
        """Return the best ridge, and the held-out predictions without and with the surface."""
        residuals, scores = self._residuals_and_scores(response)
        ridges = max(least, LEAST_RIDGE_IN_FOLDS) * np.array([1, 10, 1000])
        inverses = 1 / (self.eigenvalues[:, None] + ridges)
        misses = np.vstack([residuals, residuals - self._times(scores[:, None] * inverses).T])
        for fold in np.unique(folds[judged]):
            rows = np.flatnonzero(folds == fold)
            terms = self.fit.model.hat_root(self.fit.posterior, rows)
            roots = (np.hstack([terms, self._own_root(one, rows)]) for one in ridges)
            misses[:, rows] = list(
                map(partial(left_out, rounding=_ROUNDING), [terms, *roots], misses[:, rows])
            )
        best = np.square(misses[1:, judged]).sum(axis=1).argmin()
        return ridges[best], list(response - misses[[0, 1 + best]] / self._roots)

    def hat_root(self, ridge: float, rows: Indices) -> Floats:
        """Return A, such that AA' is the hat matrix among some rows."""
        terms = self.fit.model.hat_root(self.fit.posterior, rows)
        return np.hstack([terms, self._own_root(ridge, rows)])

    def _own_root(self, ridge: float, rows: Indices) -> Floats:
        return np.asarray(self.columns[rows] / np.sqrt(self.eigenvalues + ridge, dtype=np.float32))

    def fitted(self, response: Floats, ridge: float) -> Floats:
        residuals, scores = self._residuals_and_scores(response)
        residuals -= self._times(scores / (self.eigenvalues + ridge))
        return np.asarray(response - residuals / self._roots)

    def uncensored(self, response: Floats, low: float, high: float) -> Floats:
        """A prediction past a limit is no error in a row that lies on it, so move those rows out.

        Each step is one of EM for censored rows, with Nesterov's momentum.
        """
        if np.isinf([low, high]).all():
            return response
        values, ridge, ahead = self.fit.scale.values, self.best(response)[0], response
        least = np.where(values == low, -np.inf, response)
        most = np.where(values == high, np.inf, response)
        for step in range(_STEPS_AT_LIMITS):
            last, response = response, self.fitted(ahead, ridge).clip(least, most)
            ahead = response + step / (step + 3) * (response - last)
        return response

    def solution(self, response: Floats, ridge: float) -> tuple[Floats, Surface, float]:
        """Return the terms' coefficients, the surface, and its degrees of freedom."""
        coefficients = self._residuals_and_scores(response)[1] / (self.eigenvalues + ridge)
        return (
            self._mean(response) - self.displaced @ coefficients,
            replace(self.surface, weights=self.to_weights @ coefficients),
            float(np.sum(self.eigenvalues / (self.eigenvalues + ridge))),
        )
