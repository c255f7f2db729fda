"""The leave-one-cluster-out jackknife, scaled and with Satterthwaite's degrees of freedom.

In whitened coordinates, with H a cluster's sum of zz' and s its score, leaving it out moves the
effects by (I - H)⁻¹s. Were the rows independent and normal, those moves along a direction d would
have the covariance C, with C_gg = d'H(I - H)⁻¹d and C_gh = -w_g'w_h, where w = H(I - H)⁻¹d. After
Hansen, the sum of their squares is divided by tr C, and has (tr C)²/tr C² degrees of freedom.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.estimators.covariance import Covariance, FTest, wald

# So many numbers describe the heaviest clusters; the others count as alike.
_KEPT_CELLS, _FEWEST_AXES = 2**18, 8
_CHUNK_CELLS = 2**22


@dataclass(frozen=True, kw_only=True)
class Jackknife(Covariance):
    free: Floats | None
    """Orthonormal columns across the inestimable ones. The arrays below are along these."""
    bias: Floats
    """A root of the sum's expectation, for independent rows of variance 1."""
    axes: Floats
    """For each cluster, the heaviest first, rows of its leading eigenvectors of H."""
    odds: Floats
    """Their eigenvalues h, as h/(1 - h)."""

    def variances(self, directions: Floats) -> Floats:
        return super().variances(directions) * self._shrinkage(directions)

    def among(self, directions: Floats) -> Floats:
        scale = np.sqrt(self._shrinkage(directions))
        return np.asarray(super().among(directions) * np.outer(scale, scale))

    def degrees(self, directions: Floats) -> Floats:
        along, degrees = self._along(directions), np.full(len(directions), np.nan)
        lengths = np.linalg.norm(along, axis=1)
        known = np.flatnonzero(~np.isnan(super().variances(directions)) & (lengths > 0))
        step = _CHUNK_CELLS // max(len(self.axes) * along.shape[1], along.shape[1] ** 2, 1) + 1
        for some in np.split(known, range(step, len(known), step)):
            degrees[some] = self._satterthwaite(along[some] / lengths[some, None])
        return degrees

    def test(self, directions: Floats, values: Floats, given: int = 0) -> FTest:
        """As Hotelling's, with the harmonic mean of the degrees of freedom along the main axes."""
        assert self.root is not None
        df = len(values) - given
        if len(values) > self.df or np.isnan(self.variances(directions)).any():
            return FTest.of(math.nan, df, self.df)
        _, sizes, axes = np.linalg.svd(self.bias @ self._along(directions).T, full_matrices=False)
        f = wald(self.root @ directions.T @ (axes.T / sizes @ axes), values, given, self.floor)
        tested = directions[given:]
        axes = np.linalg.svd(self.bias @ self._along(tested).T, full_matrices=False)[2]
        degrees = 1 / float(np.mean(1 / self.degrees(axes @ tested)))
        if not (left := degrees - df + 1) > 0:
            return FTest.of(math.nan, df, self.df)
        return FTest.of(f * left / degrees, df, left)

    def of_first(self, rank: int) -> "Jackknife":
        """Keep the leading coordinates, of which alone anything will be asked."""
        assert self.root is not None
        free = np.eye(self.root.shape[1]) if self.free is None else self.free
        inestimable = None if self.inestimable is None else self.inestimable[:rank]
        return replace(self, root=self.root[:, :rank], free=free[:rank], inestimable=inestimable)

    def _along(self, directions: Floats) -> Floats:
        return directions if self.free is None else directions @ self.free

    def _shrinkage(self, directions: Floats) -> Floats:
        along = self._along(directions)
        squares, expected = (np.einsum("ij,ij->i", v, v) for v in (along, along @ self.bias.T))
        return np.asarray(np.divide(squares, expected, np.ones(len(along)), where=expected > 0))

    def _satterthwaite(self, along: Floats) -> Floats:
        shares = self.axes @ along.T  # by cluster, axis and direction
        pulls = shares * self.odds[:, :, None]
        own = np.einsum("gad,gad->dg", pulls, shares)
        w = (pulls.transpose(0, 2, 1) @ self.axes).transpose(1, 0, 2)
        # Squares of a dominant cluster's w would swamp its products with the others'.
        dominant = int(np.count_nonzero(self.odds.max(axis=1, initial=0.0) > 10))
        explicit = len(self.axes) if len(self.axes) <= along.shape[1] else dominant
        pairs = (w[:, :explicit] @ w.transpose(0, 2, 1)) ** 2
        pairs[:, range(explicit), range(explicit)] = 0.0
        across = pairs.sum(axis=(1, 2)) + pairs[:, :, explicit:].sum(axis=(1, 2))
        if (rest := w[:, explicit:]).size:
            across += ((rest.transpose(0, 2, 1) @ rest) ** 2).sum(axis=(1, 2))
            across -= (np.einsum("dgk,dgk->dg", rest, rest) ** 2).sum(axis=1)
        total, kept = ((along @ self.bias.T) ** 2).sum(axis=1), own.sum(axis=1)
        spread_evenly = (total**2 - kept**2).clip(0) / self.df
        degrees = total**2 / ((own**2).sum(axis=1) + across + spread_evenly)
        return np.asarray(degrees.clip(1, self.df))


def leave_out(products: Floats, scores: Floats) -> tuple[Floats, ...]:
    """From some clusters' H and s, return their moves, and the jackknife's bias, axes and odds.

    Any other cluster is so light that its move is its score.
    """
    count, rank = scores.shape
    leverages, axes = np.linalg.eigh(products)
    leverages, axes = leverages[:, ::-1].clip(0, 1 - 1e-14), axes.transpose(0, 2, 1)[:, ::-1]
    odds = leverages / (1 - leverages)
    moves = scores + np.einsum("ga,gak->gk", odds * np.einsum("gak,gk->ga", axes, scores), axes)
    # The clusters' H add up to I, so only the excess over that need be summed.
    excess = (axes * np.sqrt(odds * leverages)[:, :, None]).reshape(-1, rank)
    bias = np.linalg.cholesky(np.eye(rank) + excess.T @ excess, upper=True)
    needed = int((leverages > 1e-12).sum(axis=1).max(initial=0))
    depth = min(needed, max(_FEWEST_AXES, _KEPT_CELLS // max(count * rank, 1)))
    heaviest = np.argsort(-odds.max(axis=1, initial=0.0), kind="stable")
    heaviest = heaviest[: _KEPT_CELLS // max(depth * rank, 1) + 1]
    return moves, bias, axes[heaviest, :depth], odds[heaviest, :depth]
