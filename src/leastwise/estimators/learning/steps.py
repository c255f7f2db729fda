"""Jumps in a number's effect that fall between two of its knots, as at a threshold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.knots import Knots
from leastwise.estimators.learning import constants
from leastwise.estimators.learning.fitted import AdditiveFit
from leastwise.estimators.learning.variables import Variable

_MOST_STEPS, _FEWEST_BESIDE = 3, 3


def with_steps(variables: Sequence[Variable], fit: AdditiveFit) -> Sequence[Variable]:
    """Give each clear jump in the residuals a knot on either side. Return the same if none has."""
    model, mean, found = fit.model, fit.posterior.mean, {}
    residuals = fit.scale.values - model.fitted(mean)
    least = constants.STEP_EVIDENCE * fit.posterior.variance
    for block, span in zip(model.blocks[1:], model.spans[1:], strict=True):
        variable, knots = block.variables[0], block.smooth.margins[0]
        if isinstance(knots, Knots) and not knots.period:
            each = residuals, residuals + block.part(mean[span]), model.weights
            rows = (one[variable.order] for one in each)
            if steps := _steps(variable.present, knots, least, *rows):
                found[variable] = replace(variable, steps=steps)
    return [found.get(one, one) for one in variables] if found else variables


def _steps(
    x: Floats, knots: Knots, least: float, residuals: Floats, partial: Floats, weights: Floats
) -> tuple[float, ...]:
    """Return the values on both sides of each jump. The rows are in the order of x.

    A jump is a cut of a span between knots, with the `partial` residuals flat on each side, that
    halves the span's squared residuals, and lowers them by `least`.
    """
    # The outermost spans take in the rows beyond them, over which the curve is flat.
    edges = np.unique([0, *np.searchsorted(x, knots.values[1:-1]), len(x)])
    cuts = np.flatnonzero(np.diff(x)) + 1
    span = np.searchsorted(edges, cuts, "right")
    inside = np.minimum(cuts - edges[span - 1], edges[span] - cuts) >= _FEWEST_BESIDE
    cuts, starts, stops = cuts[inside], edges[span - 1][inside], edges[span][inside]
    sums = np.cumsum(weights * [np.ones(len(x)), partial, partial**2, residuals**2], axis=1)
    sums = np.pad(sums, ((0, 0), (1, 0)))
    sides = sums[:, cuts] - sums[:, starts], sums[:, stops] - sums[:, cuts]
    before = sides[0][3] + sides[1][3]
    gains = before - sum(squares - total**2 / weight for weight, total, squares, _ in sides)
    best = np.flatnonzero(gains > np.maximum(least, before / 2))
    best = best[np.argsort(-gains[best], kind="stable")]
    best = best[np.sort(np.unique(starts[best], return_index=True)[1])][:_MOST_STEPS]
    return tuple(x[np.append(cuts[best] - 1, cuts[best])].tolist())
