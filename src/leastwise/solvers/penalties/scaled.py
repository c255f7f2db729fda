"""A penalised problem with the response and the columns that vary at unit variance."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from leastwise.arrays import Floats, Indices


@dataclass(frozen=True)
class ScaledProblem(ABC):
    """The penalty here is strength · (l1 · Σ|wⱼbⱼ| + l2 · Σ(wⱼbⱼ)²/2), with w the `weights`."""

    columns: Indices
    correlations: Floats  # with the response
    spreads: Floats
    response: float  # its spread
    weights: Floats
    l1: float
    l2: float

    @property
    def units(self) -> Floats:
        """Of the estimates."""
        return self.response / self.spreads

    @property
    def first_entry(self) -> float:
        """The multiple of the lasso's penalty at which the first column enters."""
        return float(np.abs(self.correlations / self.weights).max())

    @property
    def uneven(self) -> bool:
        return bool(self.weights.max() > 10 * self.weights.min())

    def multiples(self, strengths: Floats, among: Indices | slice) -> tuple[Floats, Floats]:
        """Return some columns' multiples of |b| and of b²/2, with a row for each strength."""
        weights = self.weights[among]
        return np.outer(strengths, self.l1 * weights), np.outer(strengths, self.l2 * weights**2)

    @abstractmethod
    def norm(self) -> float:
        """Return the Frobenius norm of the cross-products of the columns over their weights."""

    @abstractmethod
    def ridge_path(self, strengths: Floats) -> Floats: ...

    @abstractmethod
    def sparse_path(self, strengths: Floats) -> Floats:
        """The strengths must descend from near `first_entry`."""

    def _ridge_by_factor(
        self, factor: Floats, fit: Floats, strengths: Floats, graded: bool
    ) -> Floats:
        """The factor F has full row rank, F'F is the correlations, and F'z those with y.

        With A = F / weights, the weighted estimates are A'(AA' + strength)⁻¹z.
        """
        factor = factor / self.weights
        if graded:
            eigenvalues, left, right = _graded_spectrum(factor)
        else:
            eigenvalues, left = np.linalg.eigh(factor @ factor.T)
            eigenvalues, right = np.abs(eigenvalues), left.T @ factor
        shrunk = fit @ left / (eigenvalues + self.l2 * strengths[:, None])
        return np.asarray(shrunk @ right / self.weights)


def _graded_spectrum(factor: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the eigenvalues and vectors U of AA', and U'A, for columns of very unequal lengths.

    Pivoting sorts the lengths, and QR iteration then keeps the digits of the small eigenvalues.
    """
    rotation, sorted_factor, order = linalg.qr(factor, mode="economic", pivoting=True)
    right, values, left = linalg.svd(sorted_factor.T, full_matrices=False, lapack_driver="gesvd")
    return values**2, rotation @ left.T, (right * values)[np.argsort(order)].T
