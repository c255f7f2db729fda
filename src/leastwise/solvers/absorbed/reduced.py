"""The normal equations of the narrower factors, once the widest has been eliminated.

With a the widest factor's weights, B its pairs with the others and C their own cross-products, the
matrix is S = C - B'B/a. It is factorised if small. Otherwise conjugate gradients are quick where
many rows join the levels; and where few do, a sparse factorisation is.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from leastwise.arrays import Floats, Indices, Mask
from leastwise.caching import cached_property
from leastwise.errors import LeastwiseError
from leastwise.solvers.absorbed.graph import Pairs

MAX_DENSE = 5_000
_ALWAYS_DENSE = 1_000
# A smaller pivot, relative to its level's weight, is a relation among three or more factors.
_REDUNDANT = 1e-10
# Keeps such a relation from stopping a sparse factorisation. Iteration undoes its bias.
_RIDGE = 1e-13
_MAX_ENVELOPE, _MAX_OPERATIONS = 5e7, 2e10
_MAX_STEPS, _MAX_CORRECTIONS = 20_000, 50


class Reduced:
    def __init__(
        self,
        inverse_weights: Floats,
        borders: Sequence[Pairs],
        own: Sequence[Sequence[Pairs]],
        free: Mask,
    ) -> None:
        """Levels that are not `free` are known to be redundant, and are held at zero."""
        self.inverse_weights, self.borders, self.free = inverse_weights, borders, free
        self.edges = np.cumsum([0, *(border.shape[1] for border in borders)])
        self.weights = np.concatenate([row[i].diagonal() for i, row in enumerate(own)])
        # The product of two sparse borders can be far larger than they are, so it is put off.
        self._put_off = [i for i, border in enumerate(borders) if sparse.issparse(border)]
        blocks: list[list[Any]] = [list(map(sparse.coo_array, row)) for row in own]
        for i in set(range(len(borders))) - set(self._put_off):
            scaled = borders[i] * inverse_weights[:, None]
            for j, border in enumerate(borders):
                if j >= i or j in self._put_off:
                    blocks[j][i] = sparse.coo_array(own[j][i] - border.T @ scaled)
                    blocks[i][j] = blocks[j][i].T
        self._formed = sparse.block_array(blocks, format="csr")

    def __len__(self) -> int:
        return len(self.free)

    def spread(self, effects: Floats) -> Floats:
        """Return B/a times some effects: their mean within each level of the widest factor."""
        return self._spread(effects, range(len(self.borders)))

    def gathered(self, means: Floats) -> Floats:
        """Return B' times some effects of the widest factor."""
        return np.vstack([border.T @ means for border in self.borders])

    def times(self, effects: Floats) -> Floats:
        product: Floats = self._formed @ effects
        if self._put_off:
            means = self._spread(effects, self._put_off)
            for i in self._put_off:
                product[self.edges[i] : self.edges[i + 1]] -= self.borders[i].T @ means
        product[~self.free] = 0.0
        return product

    def solve(self, right: Floats, allowed: Floats) -> tuple[Floats, Floats]:
        """Return effects, and their residuals, whose fitted values err by norms of `allowed`."""
        right, effects = right * self.free[:, None], np.zeros_like(right)
        if len(self) <= _ALWAYS_DENSE:
            return self._corrected(effects, right, allowed, self._solve_densely)
        if "_solve_sparsely" not in vars(self) and self._descend(effects, right, allowed, True):
            return effects, right
        if self._solve_sparsely is not None:
            return self._corrected(effects, right, allowed, self._solve_sparsely)
        # Where progress is slow, the residuals understate the error.
        if self._descend(effects, right, allowed / 100, False):
            return effects, right
        raise _not_converged()

    def sizes(self, residuals: Floats) -> Floats:
        """Return the sum of squares that would be gained by fitting each level on its own."""
        return _inner(residuals, residuals * self._inverse_diagonal)

    @cached_property
    def cholesky(self) -> tuple[Indices, Floats]:
        """The levels that are not redundant, and the upper triangular factor of their matrix."""
        free = np.flatnonzero(self.free)
        if not len(free):
            return free, np.zeros((0, 0))
        roots = np.sqrt(self.weights[free])
        scaled = self._matrix[free][:, free].toarray(order="F")
        scaled /= roots
        scaled /= roots[:, None]
        floor = _REDUNDANT if len(self.borders) > 1 else 1e-15
        # LAPACK takes the first pivot whatever its size.
        anything = scaled.diagonal().max() > floor
        factor, pivots, rank, _ = linalg.lapack.dpstrf(scaled, tol=floor, overwrite_a=1)
        kept = pivots[: rank if anything else 0] - 1
        if len(self.borders) == 1 and len(kept) < len(free):
            raise _not_converged()
        return free[kept], np.triu(factor[: len(kept), : len(kept)]) * roots[kept]

    def _spread(self, effects: Floats, borders: Sequence[int]) -> Floats:
        first, *others = (
            self.borders[i] @ effects[self.edges[i] : self.edges[i + 1]] for i in borders
        )
        for other in others:
            first += other
        first *= self.inverse_weights[:, None]
        return np.asarray(first)

    @cached_property
    def _matrix(self) -> Any:
        if not self._put_off:
            return self._formed
        borders = [b if sparse.issparse(b) else sparse.csr_array(b.shape) for b in self.borders]
        joined = sparse.hstack(borders, format="csr")
        return self._formed - joined.T.tocsr() @ (sparse.diags_array(self.inverse_weights) @ joined)

    @cached_property
    def _inverse_diagonal(self) -> Floats:
        diagonal = self._formed.diagonal()
        for i in self._put_off:
            border = self.borders[i]
            squares = sparse.csr_array(
                (border.data**2, border.indices, border.indptr), border.shape
            )
            diagonal[self.edges[i] : self.edges[i + 1]] -= squares.T @ self.inverse_weights
        floored = np.maximum(diagonal, _REDUNDANT * self.weights)
        return np.asarray(np.divide(1, floored, out=np.zeros(len(self)), where=self.free)[:, None])

    def _descend(self, effects: Floats, residuals: Floats, allowed: Floats, hurried: bool) -> bool:
        """Improve both in place by conjugate gradients, and tell whether that sufficed."""
        directions = residuals * self._inverse_diagonal
        sizes = start = _inner(residuals, directions)
        for step in range(_MAX_STEPS):
            active = sizes > allowed**2
            if not active.any():
                return True
            if hurried and (sizes > start * 10.0 ** (4 - step / 2))[active].any():
                break
            moved = self.times(directions)
            curvatures = _inner(directions, moved)
            if (curvatures[active] <= 0).any():
                break
            lengths = np.divide(sizes, curvatures, out=np.zeros_like(sizes), where=active)
            effects += lengths * directions
            residuals -= lengths * moved
            steepest = residuals * self._inverse_diagonal
            sizes, before = _inner(residuals, steepest), sizes
            directions *= np.divide(sizes, before, out=np.zeros_like(sizes), where=active)
            directions += steepest
        return False

    def _corrected(
        self, effects: Floats, residuals: Floats, allowed: Floats, solve: Callable[[Floats], Floats]
    ) -> tuple[Floats, Floats]:
        for _ in range(_MAX_CORRECTIONS):
            step = solve(residuals)
            moved = self.times(step)
            effects, residuals = effects + step, residuals - moved
            if (_inner(step, moved) <= allowed**2).all():
                return effects, residuals
        raise _not_converged()

    def _solve_densely(self, right: Floats) -> Floats:
        (kept, factor), effects = self.cholesky, np.zeros_like(right)
        if len(kept):
            effects[kept] = linalg.cho_solve((factor, False), right[kept], check_finite=False)
        return effects

    @cached_property
    def _solve_sparsely(self) -> Callable[[Floats], Floats] | None:
        """None if the factors would be too large."""
        degrees = sum((np.diff(self.borders[i].indptr) for i in self._put_off), np.zeros(1))
        if degrees @ degrees > 4 * _MAX_ENVELOPE:
            return None
        free = np.flatnonzero(self.free)
        matrix = (self._matrix + sparse.diags_array(_RIDGE * self.weights)).tocsr()
        order = free[_banding(matrix[free][:, free])]
        matrix = matrix[order][:, order]
        widths = np.arange(len(order)) - np.minimum.reduceat(matrix.indices, matrix.indptr[:-1])
        # How many later rows reach back to each column.
        heights = np.cumsum(np.bincount(np.arange(len(order)) - widths, minlength=len(order)) - 1.0)
        if heights.sum() > _MAX_ENVELOPE or heights @ heights > _MAX_OPERATIONS:
            return self._solve_densely if len(self) <= MAX_DENSE else None
        factors = splu(matrix.tocsc(), "NATURAL", 0.0, options={"SymmetricMode": True})

        def solve(right: Floats) -> Floats:
            effects = np.zeros_like(right)
            effects[order] = factors.solve(right[order])
            return effects

        return solve


def _banding(matrix: Any) -> Indices:
    """Order levels so that linked ones are near, with those that are linked to most others last."""
    crowded = np.diff(matrix.indptr) > 10 * math.sqrt(matrix.shape[0])
    others = np.flatnonzero(~crowded)
    if len(others):
        others = others[csgraph.reverse_cuthill_mckee(matrix[others][:, others], True)]
    return np.append(others, np.flatnonzero(crowded))


def _inner(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", a, b))


def _not_converged() -> LeastwiseError:
    return LeastwiseError(
        "the effects of the absorbed factors did not converge: too few rows, or too little weight, "
        "join their levels. Absorb fewer factors, or merge levels."
    )
