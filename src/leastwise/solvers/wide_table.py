"""A table with more columns than rows, held as it is: its cross-products would be far larger."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Indices, Mask, as_dense
from leastwise.caching import cached_property
from leastwise.moments.blas import products_of_rows

_BLOCK_ENTRIES = 2**17


@dataclass(frozen=True)
class WideTable:
    """Its methods see the rows that have weight, centred if there is an intercept.

    Each row is multiplied by the root of its share of the weight, so that the inner product of two
    columns is their covariance. Folds differ only in their weights, and share the columns.
    """

    columns: Any
    """A row for each column, less its `shift`: an array, or SciPy's compressed rows."""
    response: Floats
    weights: Floats
    intercept: bool
    shift: Floats
    resolution: Floats
    """The relative rounding of each column, within which it counts as constant."""

    @staticmethod
    def weighted_squares(columns: Any, weights: Floats) -> Floats:
        if isinstance(columns, np.ndarray):
            return np.asarray(np.einsum("ij,ij,j->i", columns, columns, weights))
        return np.asarray(columns.power(2) @ weights)

    def only(self, rows: Mask) -> "WideTable":
        return replace(self, weights=self.weights * rows)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.columns, np.ndarray)

    @property
    def n(self) -> int:
        return len(self._used)

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def means(self) -> Floats:
        """Of the shifted columns, and then of the response; 0 without an intercept."""
        means = np.append(self.columns.dot(self._shares), self.response @ self._shares)
        return means if self.intercept else np.zeros_like(means)

    @cached_property
    def variances(self) -> Floats:
        """Of the columns, and then of the response."""
        squares, means = self.weighted_squares(self.columns, self._shares), self.means[:-1]
        variances = squares - means**2
        for block in self._blocks(np.flatnonzero(variances < 0.01 * squares)):
            variances[block] = np.square(self.centred(block)).sum(axis=1)
        variances = np.append(variances, self.y @ self.y)
        rounding = np.append(self.resolution * (means + self.shift), 0.0)
        return np.where(variances > rounding**2 + (1e-14 * self.means) ** 2, variances, 0.0)

    @property
    def sizes(self) -> Floats:
        """The root mean squares of the columns before they were shifted, and of the response."""
        means = self.means + np.append(self.shift, 0.0)
        return np.asarray(np.hypot(np.sqrt(self.variances), means))

    @cached_property
    def y(self) -> Floats:
        return np.asarray((self.response[self._used] - self.means[-1]) * self._roots)

    def centred(self, among: Indices) -> Floats:
        """Return some columns as the rows of an array."""
        chosen = as_dense(self.columns[among])
        block: Floats = chosen if self.n == len(self.weights) else chosen.take(self._used, axis=1)
        block -= self.means[among, None]
        block *= self._roots
        return block

    def factor(self) -> tuple[Floats, Floats]:
        """Return F, such that F'F is the cross-products of [X y], and each column's rounding."""
        both = np.empty((len(self.variances), self.n))
        for block in self._blocks(np.arange(len(both) - 1)):
            both[block] = self.centred(block)
        both[-1] = self.y
        both *= ((self.variances > 0) * math.sqrt(self.weight))[:, None]
        return both.T, self.resolution * self.sizes[:-1] * math.sqrt(self.weight)

    def covariance(self, among: Indices) -> Floats:
        """Return the covariance matrix of some columns and the response."""
        both = np.vstack([self.centred(among), self.y])
        both[self.variances[np.append(among, -1)] == 0] = 0.0
        return products_of_rows(both, both)

    def products_with(self, vectors: Floats) -> Floats:
        """Return the inner products of each vector with every column, as a row."""
        spread = np.zeros((len(vectors), len(self.weights)))
        spread[:, self._used] = self._without_constant(vectors) * self._roots
        products: Floats = (
            (self.columns @ spread.T).T
            if self.is_sparse
            else products_of_rows(spread, self.columns)
        )
        for block in self._blocks(self._remote):
            products[:, block] = products_of_rows(vectors, self.centred(block))
        return products

    def products_of_rows(self, scale: Floats) -> Floats:
        """Return the rows' inner products, with each column multiplied by its `scale`."""
        products, among = np.zeros((self.n, self.n)), np.flatnonzero(scale)
        if self.is_sparse:
            # Centring afterwards keeps the zeros, and costs digits only to columns that have few.
            light = self.means[among] ** 2 < self.variances[among]
            scaled = self.columns[among[light]][:, self._used].multiply(scale[among[light], None])
            raw = (scaled.T @ scaled).toarray() * np.outer(self._roots, self._roots)
            products, among = self._without_constant(self._without_constant(raw).T), among[~light]
        for block in self._blocks(among):
            scaled = self.centred(block)
            scaled *= scale[block, None]
            products += np.dot(scaled.T, scaled)
        return products

    def residuals(self, slopes: Floats) -> Floats:
        """Return a row of residuals for each row of slopes."""
        return np.asarray(self._errors(slopes)[:, self._used] * self._roots)

    def fitted(self, slopes: Floats) -> Floats:
        """Return a row of centred fitted values for each row of slopes."""
        return np.asarray(self._fitted(slopes)[:, self._used] * self._roots)

    def squared_errors(self, slopes: Floats, weights: Floats) -> Floats:
        """Return each row of slopes' sum of squared errors, on the rows that these weights give."""
        (rows,) = weights.nonzero()
        return np.asarray(self._errors(slopes)[:, rows] ** 2 @ weights[rows])

    def _errors(self, slopes: Floats) -> Floats:
        return np.asarray(self.response - self.means[-1] - self._fitted(slopes))

    def _fitted(self, slopes: Floats) -> Floats:
        remote: Floats | float = 0.0
        if len(self._remote):
            slopes = slopes.copy()
            for block in self._blocks(self._remote):
                remote += slopes[:, block] @ (
                    as_dense(self.columns[block]) - self.means[block, None]
                )
                slopes[:, block] = 0.0
        (used,) = np.nonzero(slopes.any(axis=0))
        columns, means = self.columns, self.means[:-1]
        if len(used) < len(means) / 2:
            slopes, columns, means = slopes[:, used], columns[used], means[used]
        fitted = slopes @ columns if self.is_sparse else np.dot(slopes, columns)
        fitted -= (slopes @ means)[:, None]
        return np.asarray(fitted + remote)

    def _without_constant(self, vectors: Floats) -> Floats:
        return vectors - np.outer(vectors @ self._roots, self._roots * self.intercept)

    def _blocks(self, among: Indices) -> Iterator[Indices]:
        step = max(_BLOCK_ENTRIES // len(self.weights), 256)
        return (among[first : first + step] for first in range(0, len(among), step))

    @cached_property
    def _remote(self) -> Indices:
        """The columns that lie so far from 0 that their products must be centred first."""
        variances = self.variances[:-1]
        return np.flatnonzero((variances > 0) & (variances < 1e-3 * self.means[:-1] ** 2))

    @cached_property
    def _used(self) -> Indices:
        return np.flatnonzero(self.weights)

    @cached_property
    def _shares(self) -> Floats:
        return np.asarray(self.weights / self.weight)

    @cached_property
    def _roots(self) -> Floats:
        return np.sqrt(self._shares[self._used])
