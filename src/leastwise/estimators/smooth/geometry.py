"""Where a surface's basis functions stand, and which directions count as far.

The metric is learnt on a small pilot surface, by steps down the gradient of its penalised error.
So an idle column shrinks away, and a direction in which the response changes fast is stretched.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from scipy.linalg.blas import strmm

from leastwise.arrays import Floats, Indices, Mask, spans_of
from leastwise.design.knots import Knots
from leastwise.design.smooths import Margin, Values, margin_groups
from leastwise.design.surfaces import Surface, coordinates_of, matern
from leastwise.moments.packed import Packed

CENTRES = 500
PILOT_ROWS, PILOT_CENTRES = 2000, 128
ROWS_FOR_METRIC = 1000  # On fewer, a learnt metric fits the noise.
_STEPS, _STRETCH_RATE, _TURN_RATE, _MOMENTUM = 10, 0.15, 0.1, 0.6
_ROWS_TO_TURN = 50  # for each coordinate. On fewer, the axes are only stretched.
# The root mean square distance of a row from the middle. More centres can bear narrower functions.
_RADIUS, _NARROWING = 3**0.5, 1.4
_TAIL = 0.002  # of the rows at each end of a number, which all get the same coordinate
_JITTER = 1e-5
FEW_LEVELS = 6
"""Up to so many levels have a coordinate each."""


@dataclass(frozen=True)
class Geometry:
    """Some rows' coordinates, in single precision, and a metric for them."""

    margins: tuple[Margin, ...]
    heights: tuple[Floats, ...]
    coordinates: Floats
    metric: Floats
    order: Indices
    """The rows at random, with any that repeat an earlier one last. The first are the centres."""
    distinct: int
    taught: int = 0
    """So many of the first rows shaped the metric, which flatters them."""

    @classmethod
    def of(
        cls,
        margins: Sequence[Margin],
        values: Sequence[Values],
        effects: Sequence[Floats],
        seed: int,
    ) -> "Geometry":
        """`effects` are each variable's own fitted part, by which many levels are spaced."""
        heights, columns = zip(*map(_coordinates, margins, values, effects), strict=True)
        coordinates, generator = np.vstack(columns).T, np.random.default_rng(seed)
        order = generator.permutation(len(coordinates))
        keys = (coordinates[order] @ generator.normal(size=coordinates.shape[1])).astype(np.float32)
        firsts = np.sort(np.unique(keys, return_index=True)[1])
        order = np.append(order[firsts], np.delete(order, firsts))
        metric = np.eye(coordinates.shape[1]) * _RADIUS / np.sqrt(len(margins))
        return cls(
            tuple(margins), heights, coordinates.astype(np.float32, "C"), metric, order, len(firsts)
        )

    @property
    def stretches(self) -> Floats:
        """How far a standard deviation of each variable moves a row."""
        squares = np.square(self.metric).sum(axis=1) * self.coordinates.var(axis=0)
        return np.sqrt([squares[span].sum() for span in self._spans])

    @property
    def untaught(self) -> Mask:
        marks = np.ones(len(self.order), np.bool_)
        marks[self.order[: self.taught]] = False
        return marks

    @property
    def _spans(self) -> list[slice]:
        return spans_of(list(map(len, self.heights)))

    def fitted_to(self, response: Floats, weights: Floats) -> "Geometry":
        if len(response) < ROWS_FOR_METRIC:
            return self
        rows = self.order[: min(PILOT_ROWS, len(response) * 2 // 3)]
        centres = min(PILOT_CENTRES, self.distinct)
        metric = _descended(
            self.coordinates[rows], self.metric, centres, response[rows], weights[rows]
        )
        return replace(self, metric=metric * _NARROWING, taught=len(rows))

    def only(self, kept: Indices) -> "Geometry":
        """Keep some variables, in that order, with no more axes than they span."""
        own = np.r_[*(self._spans[place] for place in kept)]
        axes, lengths, _ = np.linalg.svd(self.metric[own], full_matrices=False)
        return replace(
            self,
            margins=tuple(self.margins[place] for place in kept),
            heights=tuple(self.heights[place] for place in kept),
            coordinates=self.coordinates[:, own],
            metric=axes * lengths,
        )

    def surface(self, count: int) -> Surface:
        rows = self.order[: min(count, self.distinct)]
        return Surface(
            self.margins, self.heights, self.metric, self.coordinates[rows] @ self.metric
        )

    def features(self, centres: Floats, whitening: Floats) -> Floats:
        """Return the rows by the whitened basis functions."""
        positions = self.coordinates @ self.metric.astype(np.float32)
        return _whitened(matern(positions, centres.astype(np.float32))[0], whitening)


def whitener(centres: Floats) -> Floats:
    """Return the triangle that gives the basis independent coefficients, as a Gaussian process."""
    among = matern(*[centres.astype(np.float64)] * 2)[0] + _JITTER * np.eye(len(centres))
    return np.asarray(lapack.dtrtri(lapack.dpotrf(among, clean=True)[0])[0])


def _whitened(basis: Floats, whitening: Floats) -> Floats:
    triangle = whitening.astype(np.float32)
    return np.asarray(strmm(1.0, triangle, basis.T, trans_a=True, overwrite_b=True).T)


def _coordinates(margin: Margin, values: Values, effect: Floats) -> tuple[Floats, Floats]:
    """Return the heights, and the rows' coordinates: of mean 0, and total variance 1 or 0."""
    groups = margin_groups(margin, values)
    if isinstance(margin, Knots):
        heights = _value_and_rank(np.array(margin.values), np.asarray(values))[None]
    elif len(margin) <= FEW_LEVELS:
        heights = np.eye(len(margin))[len(margin) == 2 :]
    else:
        levels = Packed.of_groups(groups)
        heights = (levels.totals(effect) / levels.totals(np.ones(len(effect))).clip(1))[None]
    placed = coordinates_of(margin, np.ones((1, len(margin))), groups)
    rows = coordinates_of(margin, heights, groups)
    means = rows.sum(axis=1, keepdims=True) / (placed.sum() or 1.0)
    rows -= means * placed
    size = np.sqrt(rows.var(axis=1).sum())
    unit = 1 / size if size > 1e-9 * np.abs(heights).max() else 0.0
    return (heights - means) * unit, rows * unit


def _value_and_rank(knots: Floats, values: Floats) -> Floats:
    """Ranks spread out the crowded part of a skewed number, and values keep its tail apart."""
    x = np.sort(values[~np.isnan(values)])
    if not len(x):
        return np.zeros(len(knots))
    tail = int(_TAIL * len(x))
    x, knots = (one.clip(x[tail], x[-1 - tail]) for one in (x, knots))
    ranks = (np.searchsorted(x, knots) + np.searchsorted(x, knots, "right")) / 2
    rank_deviation = np.interp(x, knots, ranks).std()
    return np.asarray((knots - x.mean()) / (x.std() or 1.0) + ranks / (rank_deviation or 1.0))


def _descended(
    coordinates: Floats, metric: Floats, centres: int, response: Floats, weights: Floats
) -> Floats:
    """Take Adam's steps: in the logarithm of each variable's stretch, and in the whole metric."""
    response = response - np.average(response, weights=weights)
    response /= response.std() or 1.0
    means, squares, ridge = [np.zeros(1)] * 2, [np.zeros(1)] * 2, 0.1
    for step in range(1, _STEPS + 1):
        positions = coordinates @ metric.astype(np.float32)
        by_position, ridge = _slopes(positions, centres, response, weights, ridge)
        whole = coordinates.T @ by_position
        by_stretch = (whole * metric).sum(axis=1)
        # A variable whose slope is only noise must not move as fast as the others.
        sizes = by_stretch**2 + 0.3 * np.mean(by_stretch**2), np.mean(whole**2)
        means = [
            _MOMENTUM * old + (1 - _MOMENTUM) * new
            for old, new in zip(means, (by_stretch, whole), strict=True)
        ]
        squares = [old + new for old, new in zip(squares, sizes, strict=True)]
        stretch, turn = (
            mean / (1 - _MOMENTUM**step) / np.sqrt(total / step + 1e-30)
            for mean, total in zip(means, squares, strict=True)
        )
        metric = metric * np.exp(_STRETCH_RATE * stretch)[:, None]
        if len(response) >= _ROWS_TO_TURN * len(metric):
            metric = metric + _TURN_RATE * np.sqrt(np.mean(metric**2)) * turn
    return metric


def _slopes(
    positions: Floats, count: int, response: Floats, weights: Floats, ridge: float
) -> tuple[Floats, float]:
    """Fit a pilot centred on the first rows, by the least Σ w (y - Ka)² + ridge a'Ka.

    Return the direction in which each row should move to lower that, and a likelier ridge.
    """
    centres, roots = positions[:count], np.sqrt(weights).astype(np.float32)
    whitening = whitener(centres)
    basis, decay = matern(positions, centres)
    features = _whitened(basis, whitening)
    features -= (weights / weights.sum()).astype(np.float32) @ features
    features *= roots[:, None]
    system = (features.T @ features).astype(np.float64) + ridge * np.eye(count)
    root = lapack.dtrtri(lapack.dpotrf(system, clean=True)[0])[0]
    target = (roots * response).astype(np.float32)
    coefficients = root @ (root.T @ (target @ features))
    residuals = target - features @ coefficients.astype(np.float32)
    on_basis = (whitening @ coefficients).astype(np.float32)

    pulls = decay * on_basis
    penalties = np.float32(ridge / 2) * pulls[:count] * on_basis[:, None]
    pulls *= (roots * residuals)[:, None]
    pulls[:count] -= penalties
    moves = pulls @ centres - pulls.sum(axis=1)[:, None] * positions
    moves[:count] += pulls.T @ positions - pulls.sum(axis=0)[:, None] * centres

    df = count - ridge * np.square(root).sum()  # MacKay's update
    variance = residuals @ residuals / max(len(response) - df, 1)
    return moves, float(np.clip(df * variance / (coefficients @ coefficients + 1e-30), 1e-3, 1e3))
