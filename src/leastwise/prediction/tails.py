"""How the residuals' shape changes along the prediction, as it does near a bound or a zero."""

import numpy as np
from scipy import special

from leastwise.arrays import Floats, Indices
from leastwise.frame.ranks import rank_bins
from leastwise.prediction.scatter import UNSTRETCHED, Atom, BrokenLine

# A response's end is an atom if this share of the rows have it, and so many.
_ATOM_SHARE, _ATOM_ROWS, _ROWS_FOR_SHARE = 0.02, 10, 100
# A tail is judged by where this share of the rows lie beyond, in bins of so many rows.
_TAIL, _ROWS_FOR_TAIL, _P_VALUE = 0.04, 200, 0.001
_MOST_BINS, _MOST_STRETCH = 20, 5.0


def stretch_of(scaled: Floats, predictions: Floats) -> BrokenLine:
    """Return a factor on the upper tail at each prediction; 1, unless the rows refute one tail."""
    bins, end = _bins(predictions, _ROWS_FOR_TAIL), np.quantile(scaled, 1 - _TAIL)
    counts, beyond = np.bincount(bins), np.bincount(bins, scaled > end)
    chi_squared = np.sum((beyond - _TAIL * counts) ** 2 / (_TAIL * (1 - _TAIL) * counts))
    if end <= 0 or len(counts) < 2 or special.chdtrc(len(counts) - 1, chi_squared) > _P_VALUE:
        return UNSTRETCHED
    ends = np.array([np.quantile(scaled[bins == one], 1 - _TAIL) for one in range(len(counts))])
    return BrokenLine(
        _means(bins, predictions), (ends / end).clip(1 / _MOST_STRETCH, _MOST_STRETCH)
    )


def atoms_of(actual: Floats, predictions: Floats) -> list[Atom]:
    """An interval that stops just short of a common value would miss all the rows that have it."""
    bins, atoms = _bins(predictions, _ROWS_FOR_SHARE), []
    lasts = np.bincount(bins).cumsum() - 1
    edges = np.sort(predictions)[np.sort([0, *lasts, *(lasts[:-1] + 1)])]
    for end, outwards in ((actual.min(), -1), (actual.max(), 1)):
        if np.count_nonzero(actual == end) >= max(_ATOM_SHARE * len(actual), _ATOM_ROWS):
            shares = BrokenLine(edges, _means(bins, 1.0 * (actual == end)).repeat(2))
            # The margin is for the rounding of a transform and its undoing.
            atoms.append(Atom(float(end + outwards * 1e-12 * abs(end)), shares))
    return atoms


def _bins(predictions: Floats, rows: int) -> Indices:
    count = min(max(len(predictions) // rows, 1), _MOST_BINS)
    return np.unique(rank_bins(predictions, count), return_inverse=True)[1]


def _means(bins: Indices, values: Floats) -> Floats:
    return np.asarray(np.bincount(bins, values) / np.bincount(bins))
