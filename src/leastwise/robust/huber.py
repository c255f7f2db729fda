"""Huber's M-estimate, by damped Newton steps that take one pass each."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.quantiles import QuantileSearch, Sketch
from leastwise.errors import LeastwiseError
from leastwise.robust.blocks import Block
from leastwise.robust.definite import solver
from leastwise.robust.estimate import Estimate
from leastwise.robust.walk import Walk

# As in MASS::rlm: the median size of a standard normal, and the delta that is 95% efficient there.
_NORMAL_MEDIAN, _TUNING = 0.6745, 1.345
_TOLERANCE = 1e-10
_MAX_STEPS = 1000
_LEAST_DAMPING = 1e-9


@dataclass(frozen=True)
class _Point:
    """What one pass finds at some effects, with the rows sorted into inliers and outliers."""

    effects: Floats
    delta: float
    scale: float
    inliers: int
    outliers: int
    squares: float
    """The inliers' sum of r²."""
    distances: float
    """The outliers' sum of |r|."""
    inner: Floats
    """The inliers' sum of r z."""
    outer: Floats
    """The outliers' sum of sign(r) z."""
    curvature: tuple[Floats, Floats]
    """The inliers' sum of zz', and the outliers' sum of zz' delta/|r|."""
    fresh: bool
    """Whether the curvature was summed here, and not guessed or handed down."""

    def loss(self, delta: float) -> float:
        """Exact if no row changes side between this point's delta and the other."""
        return self.squares + delta * (2 * self.distances - delta * self.outliers)

    def pull(self, delta: float) -> Floats:
        """Return half the loss's downhill gradient."""
        return self.inner + delta * self.outer

    def step(self, delta: float, damping: float) -> Floats:
        """Damping 0 gives Newton's step; 1 gives reweighted least squares', which cannot fail."""
        return solver(self.curvature[0] + damping * self.curvature[1])(self.pull(delta))


def fit_huber(walk: Walk, stated: float | None) -> Estimate:
    """Minimise the sum of r² within delta, and of 2 delta |r| - delta² beyond.

    Unless it is stated, delta is at once 1.345 median|r| / 0.6745.
    """
    point = _converge(walk, stated)
    scale = point.scale if _TUNING * point.scale > 2 * _rounding(walk, point.effects) else 0.0
    delta = stated or point.delta
    details = {"objective": point.loss(delta), "delta": float(delta), "scale": scale}
    scattered = scale > 0 or (stated is not None and point.squares + point.distances > 0)
    known = scattered and point.inliers and walk.n > walk.rank
    return Estimate(point.effects, details, _variance(point, walk.rank) if known else None)


def _variance(point: _Point, rank: int) -> float:
    """Return the variance of each effect, with Huber's correction for small samples."""
    n = point.inliers + point.outliers
    share = point.inliers / n
    correction = 1 + rank * (1 - share) / ((n - 1) * share) if point.outliers else 1.0
    clipped = point.squares + point.outliers * point.delta**2
    return clipped / (n - rank) * (correction / share) ** 2


def _converge(walk: Walk, stated: float | None) -> _Point:
    guess = walk.typical_residual
    delta = max(_TUNING * guess / _NORMAL_MEDIAN, stated or 0.0, _rounding(walk, walk.start))
    point = _survey(walk, walk.start, delta, (0.95 * guess, 1.05 * guess), None, guessed=True)
    descent, secant = _Descent(walk), _Secant()
    for _ in range(_MAX_STEPS):
        delta, rounding = point.delta, _rounding(walk, point.effects)
        wanted = _TUNING * point.scale
        if stated is not None:
            # Few rows lie within a small delta until the fit is close, so it is neared in stages.
            wanted = max(stated, min(wanted, delta / 4))
        gap = max(wanted, rounding) - delta
        tolerance = _TOLERANCE * delta + rounding / 2
        unsettled = descent.remaining(point)
        if max(unsettled, abs(gap)) <= tolerance and (
            stated is None or not gap or wanted < rounding
        ):
            return point
        # The gap means something only when the residuals have less than that left to move.
        if unsettled <= max(tolerance, abs(gap) / 4):
            delta = max(rounding, wanted if stated else secant.next(delta, gap))
        point = descent.advance(point, delta)
    raise LeastwiseError(
        f"the Huber fit did not converge in {_MAX_STEPS:,} steps. State a larger delta, or use "
        'loss="absolute".'
    )


class _Secant:
    """Finds the delta that leaves no gap to the delta that its own residuals ask for."""

    def __init__(self) -> None:
        self.last: tuple[float, float] | None = None
        self.stride = 1.0

    def next(self, delta: float, gap: float) -> float:
        if self.last is not None and delta != self.last[0]:
            slope = (self.last[1] - gap) / (delta - self.last[0])
            # The gap is only piecewise linear, so strides lengthen gradually.
            self.stride = 1 / max(slope, 1 / (2 * max(self.stride, 1.0)))
        self.last = delta, gap
        return max(delta + self.stride * gap, (delta + min(gap, 0.0)) / 4)


class _Descent:
    """Levenberg and Marquardt's method, which sums the curvature only when steps disappoint."""

    def __init__(self, walk: Walk) -> None:
        self.walk, self.damping, self.slow = walk, 1 / 16, False

    def remaining(self, point: _Point) -> float:
        """Return about how far the inliers' residuals have yet to move at this point's delta."""
        decrement = point.step(point.delta, self.damping) @ point.pull(point.delta)
        return math.sqrt(max(decrement, 0.0) / max(point.inliers, 1))

    def advance(self, point: _Point, delta: float) -> _Point:
        step, pull = point.step(delta, self.damping), point.pull(delta)
        trial = self._moved(point, step, delta)
        self.slow = bool(np.linalg.norm(trial.pull(delta)) > np.linalg.norm(pull) / 16)
        gain, noise = point.loss(delta) - trial.loss(delta), 1e-13 * trial.loss(delta)
        # Where rounding hides the gain, the slope still shows whether the step overshot.
        if gain > noise or (gain >= -noise and step @ (trial.pull(delta) + pull / 2) >= 0):
            self.damping = max(self.damping / 4, _LEAST_DAMPING)
            return trial
        self.slow = True
        if not point.fresh or delta != point.delta:
            return self._moved(point, 0 * step, delta)
        if self.damping == 1:
            return trial
        self.damping = min(self.damping * 8, 1.0)
        return point

    def _moved(self, point: _Point, step: Floats, delta: float) -> _Point:
        median = point.scale * _NORMAL_MEDIAN
        reach = 3 * float(np.linalg.norm(step)) / math.sqrt(self.walk.n)
        reach += _rounding(self.walk, point.effects)
        window, curvature = (median - reach, median + reach), None if self.slow else point.curvature
        return _survey(self.walk, point.effects + step, delta, window, curvature)


def _survey(
    walk: Walk,
    effects: Floats,
    delta: float,
    window: tuple[float, float],
    curvature: tuple[Floats, Floats] | None,
    guessed: bool = False,
) -> _Point:
    """Make a pass, which sums the curvature unless one is given or `guessed`.

    `window` should hold the median of |r|. If it does not, finding it takes more passes.
    """
    fresh = curvature is None and not guessed
    sums, summed, sketch = walk.reduce(partial(_sum_block, effects, delta, window, fresh))
    if guessed:
        # In whitened coordinates, a random share of the rows has that share of the identity.
        curvature = np.eye(walk.rank) * sums[0] / walk.n, np.zeros((walk.rank, walk.rank))
    scale = _median(walk, effects, window, sketch) / _NORMAL_MEDIAN
    return _Point(effects, delta, scale, *sums, curvature=summed or curvature, fresh=fresh)  # type: ignore[misc]


def _sum_block(
    effects: Floats, delta: float, window: tuple[float, float], curved: bool, block: Block
) -> tuple[Any, ...]:
    residuals = block.residuals(effects)
    sizes = np.abs(residuals)
    beyond = sizes > delta
    inner, signs = residuals * ~beyond, np.copysign(beyond, residuals, dtype=np.float64)
    outliers = int(np.count_nonzero(beyond))
    losses = float(inner @ inner), float(signs @ residuals)
    sums = len(block) - outliers, outliers, *losses, block.total(inner), block.total(signs)
    curvature = None
    if curved:
        rows = np.flatnonzero(beyond)
        curvature = block.gram(1.0 - beyond), block.take(rows).gram(delta / sizes[rows])
    return sums, curvature, Sketch.of(sizes, window)


def _median(walk: Walk, effects: Floats, window: tuple[float, float], sketch: Sketch) -> float:
    """Return the exact median of |r|, from a sketch of the window if that is enough."""
    ranks, search = ((walk.n - 1) // 2, walk.n // 2), QuantileSearch((0.5,))
    if sketch.below <= ranks[0] and ranks[1] < sketch.below + sketch.counts.sum():
        search = replace(search, windows=(window,), waiting=dict.fromkeys(ranks, 0), count=walk.n)
        search = search.narrow((sketch,))
    while not search.done:
        search = search.narrow(walk.reduce(partial(_sketch_sizes, search, effects)))
    return search.quantiles()[0]


def _sketch_sizes(search: QuantileSearch, effects: Floats, block: Block) -> tuple[Sketch, ...]:
    return search.summarise(np.abs(block.residuals(effects)))


def _rounding(walk: Walk, effects: Floats) -> float:
    return walk.rounding(effects) * math.sqrt(walk.total_weight / walk.n)
