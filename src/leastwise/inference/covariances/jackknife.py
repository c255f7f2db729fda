"""The leave-one-cluster-out jackknife, scaled and with Satterthwaite's degrees of freedom.

In whitened coordinates, with H a cluster's sum of zz' and s its score, leaving it out moves the
fit by (I - H)⁻¹s. Were the rows independent and normal, those moves along a direction d would
have the covariance C, with C_gg = d'H(I - H)⁻¹d and C_gh = -w_g'w_h, where w = H(I - H)⁻¹d. After
Hansen, the sum of their squares is divided by tr C, and has (tr C)²/tr C² degrees of freedom.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.model.covariance import Covariance, FTest, wald

# So many numbers describe the heaviest clusters; the others count as alike.
_KEPT_ENTRIES, _FEWEST_AXES = 2**18, 8
_CHUNK_ENTRIES = 2**19
_DOMINANT_ODDS, _MOST_FOR_QUARTIC = 10, 40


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
        size = along.shape[1]
        many = size <= min(_MOST_FOR_QUARTIC, len(self.axes)) and len(known) > size**2
        if many and not self._dominant:
            traces, cells = self._quartic_traces, size**2
        else:
            traces, cells = self._traces, max(len(self.axes), size) * size
        step = _CHUNK_ENTRIES // max(cells, 1) + 8
        for some in np.split(known, range(step, len(known), step)):
            units = along[some] / lengths[some, None]
            kept, squares = traces(units)
            total = ((units @ self.bias.T) ** 2).sum(axis=1)
            spread_evenly = (total**2 - kept**2).clip(0) / self.df
            degrees[some] = (total**2 / (squares + spread_evenly)).clip(1, self.df)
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

    @cached_property
    def _dominant(self) -> int:
        return int(np.count_nonzero(self.odds.max(axis=1, initial=0.0) > _DOMINANT_ODDS))

    def _traces(self, along: Floats) -> tuple[Floats, Floats]:
        """Return tr C and tr C² over the clusters that are kept, for each direction."""
        shares = self.axes @ along.T  # by cluster, axis and direction
        pulls = shares * self.odds[:, :, None]
        own = np.einsum("gad,gad->dg", pulls, shares)
        w = (pulls.transpose(0, 2, 1) @ self.axes).transpose(1, 0, 2)
        # Squares of a dominant cluster's w would swamp its products with the others'.
        explicit = len(self.axes) if len(self.axes) <= along.shape[1] else self._dominant
        pairs = (w[:, :explicit] @ w.transpose(0, 2, 1)) ** 2
        pairs[:, range(explicit), range(explicit)] = 0.0
        across = pairs.sum(axis=(1, 2)) + pairs[:, :, explicit:].sum(axis=(1, 2))
        if (rest := w[:, explicit:]).size:
            across += ((rest.transpose(0, 2, 1) @ rest) ** 2).sum(axis=(1, 2))
            across -= (np.einsum("dgk,dgk->dg", rest, rest) ** 2).sum(axis=1)
        return own.sum(axis=1), (own**2).sum(axis=1) + across

    def _quartic_traces(self, along: Floats) -> tuple[Floats, Floats]:
        """The same for a table's worth of directions, at a cost that is free of the clusters."""
        linear, quadratic = self._forms
        first, second = np.triu_indices(along.shape[1])
        products = along[:, first] * along[:, second]
        return products @ linear, np.einsum("dm,dm->d", products @ quadratic, products)

    @cached_property
    def _forms(self) -> tuple[Floats, Floats]:
        """tr C and tr C², as forms in the products of a direction's coordinates."""
        count, _, size = self.axes.shape
        first, second = np.triu_indices(size)
        times = np.where(first == second, 1.0, 2.0)
        pulls = (self.axes * self.odds[:, :, None]).transpose(0, 2, 1) @ self.axes
        own, lengths = (matrices[:, first, second] * times for matrices in (pulls, pulls @ pulls))
        flat = pulls.reshape(count, -1)
        outer = (flat.T @ flat).reshape([size] * 4)[first, :, second]
        outer = (outer[:, first, second] + outer[:, second, first]) * times / 2
        return own.sum(axis=0), own.T @ own - lengths.T @ lengths + outer.T * times @ outer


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
    depth = min(needed, max(_FEWEST_AXES, _KEPT_ENTRIES // max(count * rank, 1)))
    heaviest = np.argsort(-odds.max(axis=1, initial=0.0), kind="stable")
    heaviest = heaviest[: _KEPT_ENTRIES // max(depth * rank, 1) + 1]
    return moves, bias, axes[heaviest, :depth], odds[heaviest, :depth]
