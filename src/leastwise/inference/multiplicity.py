"""P-values and intervals that hold for a whole family of comparisons."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from leastwise.arrays import Floats
from leastwise.estimators.estimate import Absent
from leastwise.inference.combinations import LinearEstimates
from leastwise.results import t_quantile

ADJUSTMENTS = ("tukey", "dunnett", "holm", "bonferroni", "none")
_DIRECTIONS, _BINS = 2**17, 2**10

Tail = Callable[[float, float], float]
"""The chance that the family's largest |t| exceeds a value, at some degrees of freedom."""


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
        tail: Tail = partial(_range_tail, means)
        if adjust == "dunnett":
            directions = family.directions[tested]
            tail = _largest_tail(
                covariance.among(directions / abs(directions).max(axis=1)[:, None])
            )
        found = list(map(tail, np.abs(table["statistic"][tested]), degrees))
        p_values = np.clip(found, raw, p_values if adjust == "dunnett" else 1.0)
        reaches = {df: _inverse(tail, 1 - level, df, means) for df in set(degrees)}
        reach = np.array([reaches[df] for df in degrees])
    margins = reach * table["std_error"][tested]
    table["p_value"][tested] = np.minimum(p_values, 1.0)
    table["low"][tested], table["high"][tested] = family.values[tested] + [[-1], [1]] * margins
    return table


def _range_tail(means: int, t: float, df: float) -> float:
    """The studentised range, by the trapezium rule over the largest mean and the log scale."""
    # Centred on the scale that makes so large a range likeliest, so that tiny tails keep digits.
    middle, width = -np.log1p(t * t / df) / 2, (2 * df) ** -0.5
    logs = np.linspace(middle - 9 * width - 36 / df, max(middle + 9 * width, 0.0), 400)
    half = df / 2
    density = np.exp(
        np.log(2)
        + half * np.log(half)
        - special.gammaln(half)
        + df * logs
        - half * np.exp(2 * logs)
    )
    ranges = np.sqrt(2) * t * np.exp(logs)[:, None]
    tops = np.minimum(ranges, 80.0) / 2 + np.linspace(-10, 10, 101)
    below = special.ndtr(tops)
    with np.errstate(divide="ignore"):
        apart = -np.expm1(
            (means - 1) * np.log1p(-np.minimum(special.ndtr(tops - ranges) / below, 1))
        )
    given_scale = (means * np.exp(-(tops**2) / 2) * below ** (means - 1) * apart).sum(axis=1)
    return float(density @ given_scale * (logs[1] - logs[0]) * 0.2 / np.sqrt(2 * np.pi))


def _largest_tail(covariance: Floats) -> Tail:
    """Any correlated t are a random direction, stretched by a length whose square is F.

    The directions are a fixed Sobol sequence, so the answer is repeatable, and good to about 1e-4.
    """
    from scipy.stats import qmc

    errors = np.sqrt(covariance.diagonal())
    values, axes = np.linalg.eigh(covariance / np.outer(errors, errors))
    root = (axes * np.sqrt(values.clip(0)))[:, ::-1][:, : np.count_nonzero(values > 1e-10)]
    size, sequence = root.shape[1], qmc.Sobol(root.shape[1], rng=0)
    largest = []
    for _ in range(_DIRECTIONS // 2**12):
        points = special.ndtri(sequence.random(2**12).clip(1e-12, 1 - 1e-12))
        largest.append(np.abs(points @ root.T).max(axis=1) / np.linalg.norm(points, axis=1))
    stretches = np.sort(np.concatenate(largest)).reshape(_BINS, -1).mean(axis=1)
    return lambda t, df: float(special.fdtrc(size, df, (t / stretches) ** 2 / size).mean())


def _inverse(tail: Tail, chance: float, df: float, means: int) -> float:
    from scipy.optimize import brentq

    least, most = (t_quantile(1 - chance / count, df) for count in (1, means**2))
    return float(brentq(lambda t: tail(t, df) - chance, 0.9 * least, most, xtol=1e-10))
