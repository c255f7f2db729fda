"""The bisquare: ρ(r) = 1 - (1 - (r/c)²)³ within a cut-off c, and 1 beyond."""

import numpy as np

from leastwise.arrays import Floats

# Cut-offs in units of the scale, as in robustbase. Under normal errors the first makes ρ average
# a half, so that half of the rows may be wrong. The second is 95% as efficient as least squares.
RESISTANT, EFFICIENT = 1.54764, 4.685061


def closeness(residuals: Floats, cut_off: Floats | float) -> Floats:
    """Return t = 1 - (r/c)², or 0 beyond the cut-off. Then ρ = 1 - t³, and a row weighs t²."""
    ratios = np.minimum(np.abs(residuals), cut_off) / cut_off
    return np.asarray(1 - ratios * ratios)


def weights(cut_off: float, residuals: Floats) -> Floats:
    return closeness(residuals, cut_off) ** 2


def half_of_the_rows(n: int, rank: int) -> float:
    """Return what ρ sums to at the right scale."""
    return (n - rank) / 2
