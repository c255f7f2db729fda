"""P-values and intervals that hold for a whole family of comparisons."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.inference.combinations import LinearEstimates
from leastwise.model.absent import Absent
from leastwise.results import t_quantile

ADJUSTMENTS = ("tukey", "dunnett", "holm", "bonferroni", "none")
_DRAWS, _FEWEST_DRAWS = 2**18, 2**6
_AT_ONCE = 256
_MOST_DUNNETT = 3000  # as its time grows with their cube
# Where a family's normal tail is tabulated. Past the last, it underflows.
_SIZES = np.linspace(0, 1, 1000) ** 2 * 36.75

Tail = Callable[[Floats, Floats], Floats]
"""The chance that the family's largest |t| exceeds a column of values, at a column of df."""


def adjusted(family: LinearEstimates, adjust: str, level: float, means: int) -> dict[str, Floats]:
    """`means` is how many the family compares. A comparison with no error does not count."""
    table, covariance = family.table(level), family.estimate.covariance
    tested = np.flatnonzero(~np.isnan(table["p_value"]))
    if adjust == "none" or len(tested) < 2 or isinstance(covariance, Absent):
        return table
    raw, degrees, count = table["p_value"][tested], table["df"][tested], len(tested)
    p_values, reach = count * raw, t_quantile(1 - (1 - level) / count, degrees)
    if adjust == "holm":
        order = np.argsort(raw)
        p_values[order] = np.maximum.accumulate(raw[order] * np.arange(count, 0, -1))
    elif adjust != "bonferroni":
        if adjust == "dunnett" and count > _MOST_DUNNETT:
            raise LeastwiseError(
                f"Dunnett's adjustment takes up to {_MOST_DUNNETT:,} comparisons, and these are "
                f"{count:,}. Use adjust='holm'."
            )
        if adjust == "dunnett":
            tail = _largest_tail(family.covariances(tested))
        else:
            tail = _range_tail(means)
        found = _chances(tail, np.abs(table["statistic"][tested]), degrees)
        p_values = np.clip(found, raw, p_values if adjust == "dunnett" else 1.0)
        distinct, places = np.unique(degrees, return_inverse=True)
        reach = _inverse(tail, 1 - level, distinct, means)[places]
    margins = reach * table["std_error"][tested]
    table["p_value"][tested] = np.minimum(p_values, 1.0)
    table["low"][tested], table["high"][tested] = family.values[tested] + [[-1], [1]] * margins
    return table


@lru_cache(maxsize=8)  # each level of `by` is a family, most often of the same size
def _range_tail(means: int) -> Tail:
    """The studentised range, by the trapezium rule over the largest mean."""
    ranges = np.sqrt(2) * _SIZES[:, None]
    tops = ranges / 2 + np.linspace(-10, 10, 101)
    below = special.ndtr(tops)
    with np.errstate(divide="ignore"):
        apart = -np.expm1((means - 1) * np.log1p(-special.ndtr(tops - ranges) / below))
    wider = (means * np.exp(-(tops**2) / 2) * below ** (means - 1) * apart).sum(axis=1)
    return _studentised(wider * 0.2 / np.sqrt(2 * np.pi))


def _largest_tail(covariance: Floats) -> Tail:
    """The largest of any correlated t, as a sum over which of them it is.

    Write each other normal as ρz + w, with w independent of this one's z. Then z is the largest
    once it passes c = max |w|/(1 ∓ ρ), so it adds E 2Φ(-max(x, c)) to the chance of one beyond x.
    Only w is drawn, from a fixed Sobol sequence, so the tiniest tails keep their relative accuracy.
    """
    from scipy.stats import qmc

    errors = np.sqrt(covariance.diagonal())
    correlations = covariance / np.outer(errors, errors)
    values, axes = np.linalg.eigh(correlations)
    root = (axes * np.sqrt(values.clip(0)))[:, ::-1][:, : np.count_nonzero(values > 1e-10)]
    sequence = qmc.Sobol(root.shape[1], rng=0)
    draws = max(_FEWEST_DRAWS, _DRAWS >> (len(root) - 1).bit_length())
    chances, single = np.zeros(len(_SIZES)), 2 * special.ndtr(-_SIZES)
    for own, rho in enumerate(correlations):
        normals = special.ndtri(sequence.random(draws).clip(1e-12, 1 - 1e-12)) @ root.T
        twins = np.abs(rho) > 1 - 1e-9  # itself, and any that tie with it
        rest, rho = (normals - np.outer(normals[:, own], rho))[:, ~twins], rho[~twins]
        thresholds = np.sort((np.abs(rest) / (1 - np.sign(rest) * rho)).max(axis=1, initial=0.0))
        passed = np.searchsorted(thresholds, _SIZES)
        beyond = np.append(np.cumsum(2 * special.ndtr(-thresholds[::-1]))[::-1], 0.0)
        chances += (passed * single + beyond[passed]) / (draws * twins.sum())
    # At 0 the chance must be 1. Its error there is divided out, less and less as the tail thins.
    tapering = chances / chances[0]
    return _studentised(chances / chances[0] ** tapering)


def _studentised(normal_tail: Floats) -> Tail:
    """From a tail at `_SIZES` for a known variance, by the trapezium rule over the log scale."""
    from scipy.interpolate import CubicSpline

    log_tail = CubicSpline(_SIZES, np.log(normal_tail))

    def tail(t: Floats, df: Floats) -> Floats:
        # Centred on the scale that makes such a size likeliest, so that tiny tails keep digits.
        middle, width, half = -np.log1p(t * t / df) / 2, (2 * df) ** -0.5, df / 2
        least, most = middle - 9 * width - 36 / df, np.maximum(middle + 9 * width, 0.0)
        logs = least + (most - least) * np.linspace(0, 1, 400)
        scales = np.exp(logs)
        log_density = half * (np.log(half) + 2 * logs - scales**2) - special.gammaln(half)
        sizes = t * scales
        heights = 2 * np.exp(log_density + log_tail(np.minimum(sizes, _SIZES[-1])))
        return np.asarray((heights * (sizes < _SIZES[-1]) * (most - least) / 399).sum(axis=1))

    return tail


def _chances(tail: Tail, t: Floats, df: Floats) -> Floats:
    chunks = (slice(start, start + _AT_ONCE) for start in range(0, len(t), _AT_ONCE))
    return np.concatenate([tail(t[some, None], df[some, None]) for some in chunks])


def _inverse(tail: Tail, chance: float, degrees: Floats, means: int) -> Floats:
    from scipy.optimize.elementwise import find_root

    least, most = (t_quantile(1 - chance / count, degrees) for count in (1, means**2))
    found = find_root(
        lambda t, df: np.log(_chances(tail, t, df) / chance),
        (0.9 * least, most),
        args=(degrees,),
        tolerances={"xrtol": 1e-10},
    )
    return np.asarray(found.x)
