"""Ridge regression whose penalties maximise the marginal likelihood (REML).

Coefficient j is normal about 0 with variance `(components @ strengths)[j]` times the rows' own, or
is free. Strengths move by Fellner and Schall's fixed point, with longer steps while it holds its
direction.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.linalg.blas import dgemm, dtrmm, dtrmv

from leastwise.arrays import Floats, Indices, spans_of
from leastwise.caching import cached_property

# A strength times the rows' weight stays in this range, where Cholesky's factor exists.
_WEAKEST, _STRONGEST = 1e-7, 1e11
VAGUE = 1e9
"""A variance, times the rows' weight, that shrinks nothing yet keeps collinear columns apart."""
_LONGEST_STEP, _MOST_ACCELERATION = 3.0, 16.0
_RUN = 64  # rows


@dataclass(frozen=True)
class Products:
    """Weighted cross-products of some columns and the response.

    Any columns past the gram's width are the levels of one factor. They share no row, so they
    can be eliminated one by one, however many they are.
    """

    gram: Floats
    scores: Floats
    squares: float
    rows: int
    weight: float
    levels: Floats = field(default_factory=lambda: np.zeros(0))
    """The weight in each of those levels."""

    @cached_property
    def diagonal(self) -> Floats:
        return np.append(self.gram.diagonal(), self.levels)


@dataclass(frozen=True)
class Variances:
    """How the coefficients' prior variances are made of a few strengths."""

    components: Any
    """A sparse matrix with a row for each coefficient and a column for each strength."""
    fixed: Floats
    """A variance that no strength scales: infinite for a free coefficient."""
    pools: Indices
    pooling: Floats
    """How strongly each strength is drawn to the middle of its pool; 0 leaves it to the data."""


@dataclass(frozen=True)
class Posterior:
    mean: Floats
    prior: Floats
    active: Indices
    """The coefficients within the gram's width that are not held at zero."""
    root: Floats
    """Times its transpose, their covariance in units of the rows' variance."""
    effective_df: Floats
    """Each coefficient's effective degrees of freedom."""
    rss: float
    variance: float
    strengths: Floats
    shares: Floats
    """The active columns' shrunk means in each eliminated level."""
    pivots: Floats
    """Each such level's weight, plus its prior precision."""

    def mean_at(self, scores: Floats) -> Floats:
        """Return the mean for another response, or a column for each of several."""
        return _mean(scores, self.active, self.root, self.shares, self.pivots)


def posterior(
    products: Products,
    variances: Variances,
    strengths: Floats,
    negligible: float = 0.0,
    root: Floats | None = None,
) -> Posterior:
    """Solve at given strengths. A coefficient worth `negligible` degrees of freedom is left out.

    The `root` may be known from another response.
    """
    prior = variances.components @ strengths + variances.fixed
    width = products.gram.shape[1]
    used = prior * np.maximum(products.diagonal, 1e-300) > negligible
    used[width:] = True
    active = np.flatnonzero(used[:width])
    shares, pivots = _eliminated(products, prior, active)
    if root is None:
        root = _inverse_root(partial(_system, products, prior, active, shares, pivots))
    mean, spread = _mean(products.scores, active, root, shares, pivots), np.zeros(len(prior))
    spread[active] = np.einsum("ij,ij->i", root, root)
    if len(pivots):
        whitened = dtrmm(1.0, root, shares.T, trans_a=True)
        spread[width:] = 1 / pivots + np.einsum("ij,ij->j", whitened, whitened)

    effective_df = np.zeros(len(prior))
    effective_df[used] = np.maximum(1 - spread[used] / prior[used], 0.0)
    floor = 1e-15 * products.squares + 1e-300
    explained = mean @ products.scores + np.sum(mean[used] ** 2 / prior[used])
    rss = max(products.squares - float(explained), floor)
    variance = rss / max(products.rows - effective_df.sum(), 1e-3)
    return Posterior(
        mean, prior, active, root, effective_df, rss, variance, strengths, shares, pivots
    )


def maximise(
    products: Products,
    variances: Variances,
    found: Posterior,
    steps: int,
    tolerance: float,
    negligible: float = 0.0,
    stop: Callable[[], bool] = lambda: False,
) -> Posterior:
    """Move the strengths until no step would shift more than `tolerance` degrees of freedom."""
    weight = products.weight
    acceleration, previous = np.ones(len(found.strengths)), np.zeros(len(found.strengths))
    for _ in range(steps):
        step, effective_df = _step(found, variances)
        strengths = found.strengths
        step[(strengths * weight >= _STRONGEST / 2) & (step > 0)] = 0.0
        if np.max(np.abs(step) * np.minimum(effective_df, 1e3), initial=0) < tolerance or stop():
            break
        acceleration = np.where(
            step * previous > 0, np.minimum(acceleration * 1.4, _MOST_ACCELERATION), 1.0
        )
        moved = strengths * np.exp((acceleration * step).clip(-_LONGEST_STEP, _LONGEST_STEP))
        moved, previous = moved.clip(_WEAKEST / weight, _STRONGEST / weight), step
        found = posterior(products, variances, moved, negligible)
    return found


class LogEvidence:
    """What each of some spans of coefficients adds to the log marginal likelihood."""

    def __init__(self, found: Posterior, spans: Sequence[slice]) -> None:
        owns = [np.arange(*np.searchsorted(found.active, [s.start, s.stop])) for s in spans]
        judged = np.concatenate([np.empty(0, np.intp), *owns])
        scale = np.sqrt(found.prior[found.active[judged]])
        root = found.root[judged, judged.min(initial=len(found.root)) :] / scale[:, None]
        self._covariance, self._places = root @ root.T, spans_of([len(own) for own in owns])
        self._mean = found.mean[found.active[judged]] / scale / np.sqrt(found.variance)
        self.values = np.array([self._of(place)[0] for place in self._places])

    def rescaled(self, index: int, multiples: Floats) -> Floats:
        """Return a span's evidence with its prior variances times each of some numbers."""
        place = self._places[index]
        left, axes = np.linalg.eigh(self._covariance[place, place])
        left = left.clip(1e-15, 1.0)
        information, scores = 1 / left - 1, self._mean[place] @ axes / left
        each = multiples[:, None]
        evidence = scores**2 / (information + 1 / each) - np.log1p(information * each)
        return np.asarray(evidence.sum(axis=1) / 2)

    def idle(self, thresholds: Floats) -> list[int]:
        """Find those under their thresholds, the weakest first.

        Each is judged without those before it, so one of two copies stays.
        """
        gone = []
        for index in np.argsort(self.values - thresholds, kind="stable").tolist():
            evidence, inverse = self._of(place := self._places[index])
            if evidence < thresholds[index] or not len(inverse):
                gone.append(index)
                if len(inverse):
                    across = self._covariance[:, place] @ inverse
                    self._mean -= across @ (inverse.T @ self._mean[place])
                    dgemm(-1, across, across, 1, self._covariance.T, trans_b=True, overwrite_c=True)
        return gone

    def _of(self, place: slice) -> tuple[float, Floats]:
        if place.start == place.stop:
            return 0.0, np.zeros((0, 0))
        inverse = _inverse_root(self._covariance[place, place].copy)
        size = np.square(inverse.T @ self._mean[place]).sum()
        return size / 2 - np.log(inverse.diagonal()).sum(), inverse


def _eliminated(products: Products, prior: Floats, active: Indices) -> tuple[Floats, Floats]:
    """Return the active columns' shrunk means in each level, and the levels' pivots."""
    width = products.gram.shape[1]
    pivots = products.levels + 1 / prior[width:]
    return products.gram[width:].take(active, 1) / pivots[:, None], pivots


def _system(
    products: Products, prior: Floats, active: Indices, shares: Floats, pivots: Floats
) -> Floats:
    system = np.empty((len(active), len(active)))
    for start in range(0, len(active), _RUN):  # so that no second large matrix is made
        rows = slice(start, start + _RUN)
        products.gram[active[rows]].take(active, 1, out=system[rows], mode="clip")
    system[np.diag_indices_from(system)] += 1 / prior[active]
    if len(shares):
        weighted = shares * np.sqrt(pivots)[:, None]
        system -= weighted.T @ weighted
    return system


def _mean(scores: Floats, active: Indices, root: Floats, shares: Floats, pivots: Floats) -> Floats:
    mean, levels = np.zeros(scores.shape), slice(len(scores) - len(pivots), None)
    own = scores[active] - shares.T @ scores[levels]
    if own.ndim == 1:  # A triangle is half as much to read.
        mean[active] = dtrmv(root, dtrmv(root, own, trans=True))
    else:
        mean[active] = dtrmm(1.0, root, dtrmm(1.0, root, own, trans_a=True))
    mean[levels] = (scores[levels].T / pivots).T - shares @ mean[active]
    return mean


def _step(found: Posterior, variances: Variances) -> tuple[Floats, Floats]:
    """Return the step in each strength's logarithm, and the degrees of freedom that it holds."""
    strengths, pools, pooling = found.strengths, variances.pools, variances.pooling
    precision = 1 / np.maximum(found.prior, 1e-150)
    seen = strengths * ((found.mean * precision) ** 2 @ variances.components) / found.variance
    expected = strengths * ((found.effective_df * precision) @ variances.components)
    seen, expected = seen + 1e-12, expected + 1e-12
    if not pooling.any():
        return np.log(seen / expected), expected
    # The logarithms in a pool are logistic about a middle, which is itself the likeliest.
    middles = np.exp(np.bincount(pools, np.log(strengths)) / np.bincount(pools).clip(1))
    for _ in range(6):
        above = strengths / (strengths + middles[pools])
        middles *= (np.bincount(pools, above) + 1e-12) / (np.bincount(pools, 1 - above) + 1e-12)
    held = expected + 2 * pooling * above
    step = np.log((seen + pooling) / held)
    # Alone, each would wait for its pool's middle. So the pool also moves as one.
    totals = np.bincount(pools, expected) + 1e-300
    together = np.log((np.bincount(pools, seen) + 1e-300) / totals)
    together -= np.bincount(pools, expected * step) / totals
    return step + together[pools] * (pooling > 0), expected


def _inverse_root(system: Callable[[], Floats]) -> Floats:
    """Return the inverse of the upper Cholesky factor. Each try overwrites a fresh system."""
    for jitter in (0.0, 1e-12, 1e-9, 1e-6):
        matrix = system()
        np.fill_diagonal(matrix, matrix.diagonal() * (1 + jitter))
        factor, failed = lapack.dpotrf(matrix.T, clean=True, overwrite_a=True)
        if not failed:
            break
    return np.asarray(lapack.dtrtri(factor, overwrite_c=True)[0])
