"""Rows as vectors z in the coordinates where least squares' columns are orthonormal."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from leastwise.arrays import Floats, Indices, Mask, scrambled
from leastwise.caching import cached_property
from leastwise.moments.packed import Packed


@dataclass(frozen=True)
class RowBlock:
    """Some rows, each times its own multiplier.

    Whitening would make a factor's indicators dense, so the rows stay raw, and `basis` is applied
    to what goes in and what comes out.
    """

    raw: Packed
    """The last dense column is the response."""
    multipliers: Floats
    serials: Indices
    """A number for each row, the same in every pass, from which its random draws follow."""
    basis: Floats
    """A row for each raw column and a column for each coordinate."""

    def __len__(self) -> int:
        return len(self.serials)

    def __add__(self, other: "RowBlock") -> "RowBlock":
        multipliers = np.append(self.multipliers, other.multipliers)
        serials = np.append(self.serials, other.serials)
        return RowBlock(self.raw + other.raw, multipliers, serials, self.basis)

    def take(self, rows: Indices | slice) -> "RowBlock":
        return RowBlock(self.raw.take(rows), self.multipliers[rows], self.serials[rows], self.basis)

    def scaled(self, by: Floats) -> "RowBlock":
        return RowBlock(self.raw.scaled(by), self.multipliers * by, self.serials, self.basis)

    @property
    def response(self) -> Floats:
        return np.asarray(self.raw.dense[-1])

    def times(self, coordinates: Floats) -> Floats:
        """Return z'coordinates for each row."""
        return self.raw.times(self.basis @ coordinates)

    def residuals(self, coordinates: Floats) -> Floats:
        return self.response - self.times(coordinates)

    def total(self, weights: Floats | Mask) -> Floats:
        """Return the weighted sum of z."""
        return self.raw.totals(np.asarray(weights, np.float64)) @ self.basis

    def gram(self, weights: Floats | Mask) -> Floats:
        """Return the weighted sum of zz'."""
        return self.basis.T @ self.raw.cross_products(np.asarray(weights, np.float64)) @ self.basis

    def whitened(self) -> Floats:
        """Return a row of z for each row: for a few rows only, since it is dense."""
        return self.raw.as_dense().T @ self.basis

    @cached_property
    def runs(self) -> list[tuple[slice, "RowBlock"]]:
        """Views of so few rows each that they stay in the processor's cache between two uses."""
        return [(span, self.take(span)) for span in self.raw.runs()]

    @cached_property
    def lengths(self) -> Floats:
        """The norm of each row's z."""
        return np.sqrt(self.raw.squares_under(self.basis @ self.basis.T))

    @cached_property
    def draws(self) -> Floats:
        """Two independent uniform numbers for each row: the halves of its hash."""
        bits = scrambled(self.serials)
        return (bits.view(np.uint32).reshape(-1, 2).T.astype(np.float64, order="C") + 0.5) / 2**32


def step_solver(matrix: Floats) -> Callable[[Floats], Floats]:
    """Factorise a sum of squares, adding as little to its diagonal as rounding makes necessary."""
    factor, failed = dpotrf(matrix)
    ridge = 1e-15 * (np.trace(matrix) or 1.0)
    while failed and np.isfinite(ridge):
        factor, failed = dpotrf(matrix + ridge * np.eye(len(matrix)))
        ridge *= 100
    return lambda right: dpotrs(factor, right)[0] if len(right) else right
