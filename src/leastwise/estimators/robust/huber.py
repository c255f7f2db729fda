"""Huber's M-estimate, by damped Newton steps that take one pass each."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.estimators.robust.huber_pass import Point, first_point, next_point, rounding
from leastwise.estimators.robust.start import Start
from leastwise.estimators.robust.whitened_rows import WhitenedRows
from leastwise.model.covariance import Covariance
from leastwise.model.estimate import Description, Estimate
from leastwise.moments import blas
from leastwise.passes.training import TrainingSet
from leastwise.results import ratio
from leastwise.solvers.bisquare.loss import NORMAL_MEDIAN

_TUNING = 1.345  # as in MASS::rlm: the delta that is 95% efficient under standard normal errors
_DELTA_PER_MEDIAN = _TUNING / NORMAL_MEDIAN
_TOLERANCE = 1e-10
_MAX_STEPS = 2000
_LEAST_DAMPING = 1e-9
# A scale on its way to zero stops shrinking within so many roundings of it.
_LEAST_SCATTER = 1000
ALL_ON_THE_FIT = "at least half of the rows lie exactly on the fit."
_FEW_WITHIN = (
    "too few rows lie within delta of the fit. Use a larger delta, which is in the response's "
    'units, or loss="absolute".'
)


@dataclass(frozen=True)
class Huber:
    """Minimises the sum of r² within delta, and of 2 delta |r| - delta² beyond.

    Unless it is stated, delta is at once 1.345 median|r| / 0.6745. A weight is a precision.
    """

    delta: float | None = None

    def fit(self, rows: TrainingSet) -> Estimate:
        start = Start.of(rows)
        # Between passes come many small products, for which BLAS's threads only wait.
        with blas.one_thread():
            whitened = start.whitened(power=0.5, seed=None)
            point = _converge(whitened, self.delta)
        delta, noise = float(self.delta or point.delta), rounding(whitened, point.coordinates)
        scale = point.median / NORMAL_MEDIAN if point.median > _LEAST_SCATTER * noise else 0.0
        # With a scale of zero, an estimated delta is only rounding, and so would its errors be.
        scattered = scale > 0 or (self.delta is not None and point.outliers > 0)
        # Any fit can bring `rank` rows within delta; only the others tell how dense the errors are.
        # To go by their count alone would give errors just where luck has made them too small.
        n, rank = whitened.n, whitened.rank
        expected = n * math.erf(delta / scale / math.sqrt(2)) if scale else n
        covariance: Covariance | str = why_no_errors(scale)
        if scattered and min(point.inliers, expected) >= min(2 * rank + 10, n / 2) and n > rank:
            covariance = Covariance(
                name="Huber",
                description="Huber errors",
                df=n - rank,
                variance=_variance(point, rank),
            )
        figures = {"objective": point.loss(delta), "delta": delta, "scale": scale}
        return start.moved(
            point.coordinates, with_weights(Description("Huber", figures)), covariance
        )


def why_no_errors(scale: float) -> str:
    return _FEW_WITHIN if scale else ALL_ON_THE_FIT


def with_weights(description: Description) -> Description:
    """Give a Huber fit's description its rows' weights. Any other has no delta."""
    delta = description.figures.get("delta")
    return (
        description
        if delta is None
        else replace(description, robust_weights=partial(_weights, delta))
    )


def _weights(delta: float, residuals: Floats) -> Floats:
    return np.where(np.abs(residuals) > delta, ratio(delta, np.abs(residuals)), 1.0)


def _variance(point: Point, rank: int) -> float:
    """Return the variance of each coordinate, with Huber's correction for small samples."""
    n = point.inliers + point.outliers
    share = point.inliers / n
    correction = 1 + rank * (1 - share) / ((n - 1) * share) if point.outliers else 1.0
    clipped = point.squares + point.outliers * point.delta * point.delta
    return clipped / (n - rank) * (correction / share) ** 2


def _converge(whitened: WhitenedRows, stated: float | None) -> Point:
    guess = _DELTA_PER_MEDIAN * whitened.typical_residual
    point = first_point(whitened, max(guess, stated or 0.0, rounding(whitened, whitened.start)))
    descent, secant = _Descent(whitened), _Secant()
    for _ in range(_MAX_STEPS):
        delta, noise = point.delta, rounding(whitened, point.coordinates)
        wanted = _DELTA_PER_MEDIAN * point.median
        if stated is not None:
            # Few rows lie within a small delta until the fit is close, so it is neared in stages.
            wanted = max(stated, min(wanted, delta / 4))
        gap, unsettled = max(wanted, noise) - delta, descent.remaining(point)
        tolerance = _TOLERANCE * delta + noise / 2
        if max(unsettled, abs(gap)) <= tolerance:
            return point
        # The gap means something only when the residuals have less than that left to move.
        if unsettled <= max(tolerance, abs(gap) / 2):
            delta = max(noise, wanted if stated else secant.next(delta, gap))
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
        return max(delta + self.stride * gap, 0.25 * min(delta, delta + gap))


class _Descent:
    """Levenberg and Marquardt's method, which sums the curvature only when steps disappoint."""

    def __init__(self, whitened: WhitenedRows) -> None:
        self.whitened, self.damping, self.slow = whitened, 1 / 16, False

    def remaining(self, point: Point) -> float:
        """Return about how far the inliers' residuals have yet to move at this point's delta."""
        decrement = float(point.step(point.delta, self.damping) @ point.pull(point.delta))
        return math.sqrt(max(decrement, 0.0) / max(point.inliers, 1))

    def advance(self, point: Point, delta: float) -> Point:
        """Return a point of lower loss, or the same fit made ready for a more careful step."""
        step, pull = point.step(delta, self.damping), point.pull(delta)
        trial = next_point(self.whitened, point, step, delta, curved=self.slow)
        self.slow = bool(np.linalg.norm(trial.pull(delta)) > np.linalg.norm(pull) / 8)
        gain, noise = point.loss(delta) - trial.loss(delta), 1e-13 * trial.loss(delta)
        # Where rounding hides the gain, the slope still shows whether the step overshot.
        if gain > noise or (gain >= -noise and step @ (trial.pull(delta) + pull / 2) >= 0):
            self.damping = max(self.damping / 4, _LEAST_DAMPING)
            return trial
        self.slow = True
        if not point.fresh or delta != point.delta:
            return next_point(self.whitened, point, 0 * step, delta, curved=True)
        if self.damping == 1:
            return trial
        self.damping = min(self.damping * 8, 1.0)
        return point
