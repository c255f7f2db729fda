"""The level of a learnt model: its predictions average to the target, wild rows and all."""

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
class Level:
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

    def averaging(self, mean: float, fitted: Floats, weights: Floats) -> "Level":
        """Find, by halving, the shift at which the means of some rows average to a given value."""
        on_scale = np.append(fitted, self.transform.apply(np.array([mean])))
        shift, step = 0.0, 2 * float(np.abs(on_scale[np.isfinite(on_scale)]).max())
        for _ in range(_HALVINGS):
            excess = weights @ (replace(self, shift=shift).means(fitted) - mean)
            shift, step = shift - step * float(np.sign(excess)), step / 2
        return replace(self, shift=shift)


def levelled(
    level: Level,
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
    mean = float(np.average(scale.original.clip(*level.limits), weights=weights))
    level = level.averaging(mean, fitted, weights)
    residuals = drawn.weighted(scale.values + scale.centre - fitted)
    deviation = scales.deviation(residuals, scale)
    if over_all_rows is None:
        sums = _sums(level, deviation, drawn, fitted)
    else:
        sums = over_all_rows(partial(_predicted_sums, level, deviation, predictor))
        level = level.averaging(_corrected(mean, scale, sums), fitted, weights)
    if not level.transform.is_linear:
        return 0.0, level.smearing
    wild = float(sums[3] / sums[0])
    return level.shift - wild, replace(level, shift=wild).smearing


def _corrected(mean: float, scale: Scale, sums: Floats) -> float:
    """Return what the sample's means must average, so that those of all the rows are right."""
    predicted, excess = sums[1:3] / sums[0]
    if scale.is_log:  # where a shift multiplies
        excess *= (mean + scale.transform.constant) / (predicted + scale.transform.constant)
    return float(mean + excess)


def _predicted_sums(level: Level, deviation: float, predictor: Predictor, rows: Rows) -> Floats:
    return _sums(level, deviation, rows, predictor.predictions(rows))


def _sums(level: Level, deviation: float, rows: Rows, fitted: Floats) -> Floats:
    """Total the weights, the means, what the target has more, and the wild rows' residuals."""
    target, weights = rows.numbers(level.transform.column), rows.weights_or_ones
    residuals = level.transform.apply(target) - fitted
    wild = scales.is_wild(rows.weighted(residuals) / deviation)
    means = level.means(fitted)
    excess = target.clip(*level.limits) - means
    return np.array([np.ones(len(rows)), means, excess, wild * residuals]) @ weights
