"""An interval for a row's own scatter, widened by what the model does not know of that row.

A blind spot may be far from normal: a hidden yes or no has two values, and a hidden date is flat.
So the ends are quantiles of the sum of the scatter and the row's largest blind spot, each in its
own shape. Lesser blind spots are added to the scatter.
"""

import numpy as np
from scipy import special

from leastwise.arrays import Floats
from leastwise.prediction.blind_spots import PROBITS, Unknown

_PROBABILITIES = np.exp(-(PROBITS**2) / 2) / np.exp(-(PROBITS**2) / 2).sum()
# The sum is tabulated from all scatter to all blind spot, as cos(angle) E + sin(angle) B.
_ANGLES = np.linspace(0, np.pi / 2, 13)


def widened(
    below: Floats, above: Floats, shape: Floats, level: float, unknown: Unknown
) -> tuple[Floats, Floats]:
    """`below` and `above` are the ends less the prediction, and `shape` is the scatter's."""
    reach = -special.ndtri((1 - level) / 2)
    width = np.ptp(np.interp([-reach, reach], PROBITS, shape))
    # Both are put in the deviations of a normal that has as wide an interval.
    shape = shape * (2 * reach / width) if width else PROBITS
    variances = ((above - below) / (2 * reach)) ** 2 + unknown.variances
    below, above, blind = below.copy(), above.copy(), unknown.variances > 0
    for place in np.unique(unknown.leading[blind]):
        rows = blind & (unknown.leading == place) & np.isfinite(variances)
        size, own = (unknown.sizes[place], unknown.shapes[place]) if place >= 0 else (0.0, PROBITS)
        angles = np.arcsin(np.sqrt(np.minimum(size**2, unknown.variances[rows]) / variances[rows]))
        table = _tails_of_sums(shape, own, level)
        low, high = (np.interp(angles, _ANGLES, end) * np.sqrt(variances[rows]) for end in table)
        below[rows], above[rows] = np.minimum(below[rows], low), np.maximum(above[rows], high)
    return below, above


def _tails_of_sums(first: Floats, second: Floats, level: float) -> Floats:
    """Return the lower ends at `_ANGLES`, and the upper ends."""
    probabilities, ends = (
        np.outer(_PROBABILITIES, _PROBABILITIES).ravel(),
        np.array([1 - level, 1 + level]) / 2,
    )
    tails = [np.interp(special.ndtri(ends), PROBITS, first)]
    for angle in _ANGLES[1:-1]:
        sums = np.add.outer(np.cos(angle) * first, np.sin(angle) * second).ravel()
        order = sums.argsort()
        tails.append(
            np.interp(ends, probabilities[order].cumsum() - probabilities[order] / 2, sums[order])
        )
    tails.append(np.interp(special.ndtri(ends), PROBITS, second))
    return np.transpose(tails)
