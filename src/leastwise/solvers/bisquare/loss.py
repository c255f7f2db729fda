"""The bisquare: ρ(r) = 1 - t³, where t = 1 - (r/c)² within a cut-off c, and 0 beyond."""

import numpy as np

from leastwise.arrays import Floats

# Cut-offs in units of the scale, as in robustbase. Under normal errors the first makes ρ average
# a half, so that half of the rows may be wrong. The second is 95% as efficient as least squares.
RESISTANT, EFFICIENT = 1.54764, 4.685061
NORMAL_MEDIAN = 0.6745
"""The median size of a standard normal."""


def closeness(residuals: Floats, cut_off: Floats | float) -> Floats:
    """Return t."""
    ratios = np.minimum(np.abs(residuals), cut_off) / cut_off
    return np.asarray(1 - ratios * ratios)


def weights(cut_off: Floats | float, residuals: Floats) -> Floats:
    return closeness(residuals, cut_off) ** 2


def slopes(t: Floats) -> Floats:
    """Return ψ', where ψ = t²r is a row's pull."""
    return t * (5 * t - 4)


def scale_step(loss: Floats | float, weight: Floats | float, n: int, rank: int) -> Floats:
    """Return Newton's step in the logarithm of the scale, towards Σρ = (n - rank) / 2.

    `loss` is Σρ and `weight` is Σt². As that logarithm rises, Σρ falls at the rate 6 Σ(t² - t³).
    """
    rate = np.maximum(6 * (weight - n + loss), 1e-9)
    return np.asarray(np.clip((loss - (n - rank) / 2) / rate, -1, 1))
