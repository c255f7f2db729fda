"""The equations of the levels' effects, (Z'WZ + Ψ⁻¹) b = Z'Wy, solved without inverting Ψ.

The levels of one factor share no row, so they are eliminated side by side, however many they are.
That leaves the same true of a factor in which it is nested. What then remains is one dense matrix.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from leastwise.arrays import Floats, as_dense, spans_of
from leastwise.caching import cached_property

FEW_COLUMNS = 100
"""So many are solved at once, in less time than it takes to make sparse matrices."""
# Above this share of filled cells, BLAS on the zeros too is faster than a sparse product.
_DENSE_SHARE = 0.1
_COLUMNS_AT_ONCE = 64


class Shape(NamedTuple):
    """A factor's columns of Z: all the levels for its first effect, then for its second."""

    effects: int
    levels: int


@dataclass(frozen=True)
class LevelProducts:
    """Z'WZ."""

    matrix: Any
    shapes: Sequence[Shape]
    eliminated: int
    """How many of the first factors are eliminated. Each of those is nested in the next."""

    @cached_property
    def spans(self) -> list[tuple[slice, slice]]:
        """Each factor's place in Ψ, and in Z."""
        effects = spans_of([shape.effects for shape in self.shapes])
        columns = spans_of([shape.effects * shape.levels for shape in self.shapes])
        return list(zip(effects, columns, strict=True))

    @cached_property
    def level_counts(self) -> Floats:
        """For each effect."""
        return np.array([float(levels) for effects, levels in self.shapes for _ in range(effects)])

    @property
    def dense_width(self) -> int:
        return sum(effects * levels for effects, levels in self.shapes[self.eliminated :])

    def mixing(self, matrix: Floats, values: Floats) -> Floats:
        """Apply a matrix that is shaped like Ψ within each level, to values that have Z's rows."""
        mixed = np.empty(values.shape)
        for own, span in self.spans:
            by_effect = values[span].reshape(own.stop - own.start, -1)
            np.dot(matrix[own, own], by_effect, out=mixed[span].reshape(by_effect.shape))
        return mixed

    def summed(self, values: Floats) -> Floats:
        """Sum over the levels the products of each level's rows. The result is shaped like Ψ."""
        total = np.zeros((len(self.level_counts),) * 2)
        for own, span in self.spans:
            by_effect = values[span].reshape(own.stop - own.start, -1)
            total[own, own] = by_effect @ by_effect.T
        return total

    @cached_property
    def totals(self) -> Floats:
        """The sum of the levels' own products, shaped like Ψ."""
        total = np.zeros((len(self.level_counts),) * 2)
        for (own, span), shape in zip(self.spans, self.shapes, strict=True):
            total[own, own] = _level_blocks(self.matrix, span.start, shape).sum(axis=2)
        return total

    @cached_property
    def divided(self) -> tuple[Floats, Any, Any]:
        """The first factor's products within each level, those with the others, and the others'."""
        width = self.spans[0][1].stop
        blocks = _level_blocks(self.matrix, 0, self.shapes[0])
        border, others = self.matrix[:width, width:], self.matrix[width:, width:]
        if self.eliminated == 1 and border.nnz >= _DENSE_SHARE * width * border.shape[1]:
            return blocks, border.toarray(), others.toarray()
        return blocks, border, others

    def factorised(self, root: Floats) -> "Eliminated | Dense":
        return Eliminated(self, root) if self.eliminated else Dense(self, root)


class Dense:
    """With U'U = Λ'Z'WZΛ + I, the effects have the covariance σ²KK' given β, where K = ΛU⁻¹."""

    def __init__(self, products: LevelProducts, root: Floats) -> None:
        self.products, self.root = products, root
        self.scaled = products.mixing(root.T, products.matrix)
        system = products.mixing(root.T, self.scaled.T)
        system.flat[:: len(system) + 1] += 1.0
        factor = upper_cholesky(system)
        self.log_determinant = 2 * float(np.log(factor.diagonal()).sum())
        self.inverse = lapack.dtrtri(factor, overwrite_c=True)[0]

    def solve(self, right: Floats) -> Floats:
        """Return the effects for each column of Z'Wy."""
        whitened = self.inverse.T @ self.products.mixing(self.root.T, right)
        return self.products.mixing(self.root, self.inverse @ whitened)

    def whitened(self, combinations: Any) -> Iterator[Any]:
        """Yield some columns of cK at a time, for combinations c of the effects, given in rows."""
        whole = self.products.mixing(self.root, self.inverse)
        for start in range(0, len(whole), _COLUMNS_AT_ONCE):
            yield combinations @ whole[:, start : start + _COLUMNS_AT_ONCE]

    def traces(self) -> Floats:
        """Return Z'V⁻¹Z, summed over the levels. It is the log determinant's gradient in Ψ."""
        explained = blas.dtrmm(1.0, self.inverse, self.scaled, trans_a=True)
        return self.products.totals - self.products.summed(explained.T)


class Eliminated:
    """Does what `Dense` does, level by level for the first factor. It hands on the others."""

    def __init__(self, products: LevelProducts, root: Floats) -> None:
        self.blocks, self.border, others = products.divided
        self.effects, self.width = len(self.blocks), self.border.shape[0]
        self.inverses, self.log_determinant = _inverse_roots(
            self.blocks, root[: self.effects, : self.effects]
        )
        self.whitener = _block_diagonal(self.inverses)
        self.others = None
        if len(products.shapes) > 1:
            self.coupling = self.whitener @ self.border
            others = others - self.coupling.T @ self.coupling
            others = others.tocsr() if products.eliminated > 1 else as_dense(others)
            remaining = LevelProducts(others, products.shapes[1:], products.eliminated - 1)
            self.others = remaining.factorised(root[self.effects :, self.effects :])
            self.log_determinant += self.others.log_determinant

    def solve(self, right: Floats) -> Floats:
        whitened = self.whitener @ right[: self.width]
        if self.others is None:
            return np.asarray(self.whitener.T @ whitened)
        others = self.others.solve(right[self.width :] - self.coupling.T @ whitened)
        return np.vstack([self.whitener.T @ (whitened - self.coupling @ others), others])

    def whitened(self, combinations: Any) -> Iterator[Any]:
        own = combinations[:, : self.width] @ self.whitener.T
        yield own
        if self.others is not None:
            yield from self.others.whitened(combinations[:, self.width :] - own @ self.coupling)

    def traces(self) -> Floats:
        explained = np.einsum("ial,ajl->jil", self.inverses, self.blocks)
        own = self.blocks.sum(axis=2) - _sums_of_products(explained, self.effects)
        if self.others is None:
            return np.asarray(own)
        unexplained = self.border - _block_diagonal(explained) @ self.coupling
        for piece in self.others.whitened(unexplained):
            own -= _sums_of_products(piece, self.effects)
        total = np.pad(self.others.traces(), (self.effects, 0))
        total[: self.effects, : self.effects] = own
        return total


def upper_cholesky(matrix: Floats) -> Floats:
    """The matrix is overwritten."""
    factor, failed = lapack.dpotrf(matrix.T, clean=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError
    return np.asarray(factor)


def _level_blocks(matrix: Any, start: int, shape: Shape) -> Floats:
    """Return a factor's effects by its effects by its levels."""
    effects, levels = shape
    blocks = np.empty((effects, effects, levels))
    for i, j in combinations_with_replacement(range(effects), 2):
        diagonal = matrix.diagonal((j - i) * levels)
        blocks[i, j] = blocks[j, i] = diagonal[start + i * levels :][:levels]
    return blocks


def _inverse_roots(blocks: Floats, root: Floats) -> tuple[Floats, float]:
    """For each level's A, return L⁻¹Λ' where LL' = Λ'AΛ + I; and the sum of log|LL'|."""
    system = np.tensordot(root.T, root.T @ blocks, 1)
    inverses, log_determinant = root.T[:, :, None].repeat(blocks.shape[2], axis=2), 0.0
    for k in range(len(root)):
        pivots = system[k, k] + 1.0
        if not pivots.min() > 0:
            raise np.linalg.LinAlgError
        log_determinant += float(np.log(pivots).sum())
        lengths = np.sqrt(pivots)
        inverses[k] /= lengths
        below = system[k + 1 :, k] / lengths
        inverses[k + 1 :] -= below[:, None] * inverses[k]
        system[k + 1 :, k + 1 :] -= below[:, None] * below
    return inverses, log_determinant


def _block_diagonal(blocks: Floats) -> Any:
    """Return the sparse matrix that applies each level's own block, on the columns of Z."""
    effects, _, levels = blocks.shape
    width = effects * levels
    columns = np.tile(np.arange(width, dtype=np.int32).reshape(effects, levels).T, (effects, 1))
    starts = np.arange(0, columns.size + 1, effects, dtype=np.int32)
    values = blocks.transpose(0, 2, 1).ravel()
    return sparse.csr_array((values, columns.ravel(), starts), (width, width))


def _sums_of_products(matrix: Any, effects: int) -> Floats:
    """Cut a matrix into a run of rows for each effect, and return their inner products."""
    if isinstance(matrix, np.ndarray):
        runs = matrix.reshape(effects, -1)
        return np.asarray(runs @ runs.T)
    parts = [matrix[span] for span in spans_of([matrix.shape[0] // effects] * effects)]
    return np.array([[a.multiply(b).sum() for a in parts] for b in parts])
