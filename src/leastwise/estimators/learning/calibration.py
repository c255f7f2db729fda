"""The shift at which a learnt model's predictions average to the target, wild rows and all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.response import Smearing, Transform
from leastwise.estimators.learning import scales
from leastwise.estimators.learning.scales import Scale
from leastwise.frame.rows import Rows
from leastwise.model.predictor import Predictor

_HALVINGS = 56  # to the last bit


@dataclass(frozen=True)
class Calibration:
    """A way from fitted values to bounded means, which rises with one shift."""

    transform: Transform
    limits: tuple[float, float]
    ceiling: float | None
    shift: float = 0.0

    @property
    def smearing(self) -> Smearing:
        """Under a root, the mean of (f ± shift)² is f² + shift²."""
        spread = self.transform.power == 0.5 and self.shift > 0
        residuals = np.array([-self.shift, self.shift] if spread else [self.shift])
        return Smearing(residuals, np.full(len(residuals), 1 / len(residuals)), self.ceiling)

    def means(self, fitted: Floats) -> Floats:
        return self.smearing.mean(self.transform, fitted).clip(*self.limits)

    def averaging(self, mean: float, fitted: Floats, weights: Floats) -> "Calibration":
        """Find, by halving, the shift at which the means of some rows average to a given value."""
        on_scale = np.append(fitted, self.transform.apply(np.array([mean])))
        shift, step = 0.0, 2 * float(np.abs(on_scale[np.isfinite(on_scale)]).max())
        for _ in range(_HALVINGS):
            excess = weights @ (replace(self, shift=shift).means(fitted) - mean)
            shift, step = shift - step * float(np.sign(excess)), step / 2
        return replace(self, shift=shift)


def calibrated(
    calibration: Calibration,
    scale: Scale,
    predictor: Predictor,
    drawn: Rows,
    fitted: Floats,
    over_all_rows: Callable[[Callable[[Rows], Any]], Any] | None,
) -> tuple[float, Smearing]:
    """Return what to add to the constant, and the way from there to the mean.

    The shift is found on the `drawn` rows. If those are a sample, one pass over all the rows tells
    what it still lacks. With no transform, only the wild rows' part stays out of the constant.
    """
    weights = drawn.weights_or_ones
    mean = float(np.average(scale.original.clip(*calibration.limits), weights=weights))
    calibration = calibration.averaging(mean, fitted, weights)
    residuals = drawn.weighted(scale.values + scale.centre - fitted)
    deviation = scales.deviation(residuals, scale)
    if over_all_rows is None:
        sums = _sums(calibration, deviation, drawn, fitted)
    else:
        sums = over_all_rows(partial(_predicted_sums, calibration, deviation, predictor))
    _, predicted, excess, wild = (sums / sums[0]).tolist()
    if over_all_rows is not None:
        if scale.is_log:  # where a shift multiplies
            excess *= (mean + scale.transform.constant) / (predicted + scale.transform.constant)
        calibration = calibration.averaging(mean + excess, fitted, weights)
    if not calibration.transform.is_linear:
        return 0.0, calibration.smearing
    return calibration.shift - wild, replace(calibration, shift=wild).smearing


def _predicted_sums(
    calibration: Calibration, deviation: float, predictor: Predictor, rows: Rows
) -> Floats:
    return _sums(calibration, deviation, rows, predictor.predictions(rows))


def _sums(calibration: Calibration, deviation: float, rows: Rows, fitted: Floats) -> Floats:
    """Total the weights, the means, what the target has more, and the wild rows' residuals."""
    target, weights = rows.numbers(calibration.transform.column), rows.weights_or_ones
    residuals = calibration.transform.apply(target) - fitted
    wild = scales.is_wild(rows.weighted(residuals) / deviation)
    means = calibration.means(fitted)
    excess = target.clip(*calibration.limits) - means
    return np.array([np.ones(len(rows)), means, excess, wild * residuals]) @ weights
