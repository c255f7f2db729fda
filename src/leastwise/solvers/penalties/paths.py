"""The strengths along a path, and the estimates at each."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.solvers.penalties.scaled import ScaledProblem
from leastwise.solvers.penalties.square import Square
from leastwise.solvers.penalties.wide import Wide
from leastwise.solvers.wide_table import WideTable

# A path starts and ends about this near to no fit and to least squares.
_NEAR = 1e-3
_MOST_POLISHED = 2000


@dataclass(frozen=True)
class Penalty:
    """A kind of penalty. `mix` is the lasso's share of an elastic net."""

    kind: str
    mix: float = 0.5
    standardize: bool = True
    axis: ClassVar[str] = "strength"
    """What its path runs along."""


def strengths(
    penalty: Penalty, covariance: Floats | WideTable, rows: int, count: int = 100
) -> Floats:
    """Return log-spaced strengths that descend from almost no fit to almost least squares.

    Where the columns can fit the rows exactly, the path stops well short of doing so.
    """
    scaled = _scale(penalty, covariance)
    if scaled is None:
        return np.geomspace(1.0, _NEAR, count)
    lasso_end, ridge_end = _path_ends(scaled, rows)
    firsts, lasts = [], []
    if scaled.l1:
        firsts.append(scaled.first_entry / scaled.l1)
        lasts.append(lasso_end / scaled.l1)
    if scaled.l2:
        firsts.append(scaled.norm() / _NEAR / scaled.l2)
        lasts.append(ridge_end / scaled.l2)
    first = min(firsts)
    last = min(*lasts, _NEAR * first)
    descending: Floats = first * (last / first) ** np.linspace(0, 1, count)
    return descending


def path(penalty: Penalty, covariance: Floats | WideTable, strengths: Floats) -> Floats:
    """Minimise RSS/2n + strength · P for each strength; return a row of estimates for each.

    P is |b|₁ for the lasso, |b|₂²/2 for ridge and mix·|b|₁ + (1 - mix)·|b|₂²/(2·sd(y)) for the
    elastic net, with b the estimates of the standardised columns if the penalty standardises.
    `covariance` holds the centred cross-products of [X y] over n. Estimates are in original units.
    """
    strengths = np.asarray(strengths, dtype=np.float64)
    scaled = _scale(penalty, covariance)
    shape = len(strengths), len(_variances(covariance)) - 1
    if scaled is None or not len(strengths):
        return np.zeros(shape)
    if scaled.l1:
        # Each point starts from the last, so a small first strength is approached by stages.
        stages = scaled.first_entry / scaled.l1 * 0.5 ** np.arange(1, 20)
        found = scaled.sparse_path(np.append(stages[stages > strengths[0]], strengths))[-shape[0] :]
    else:
        found = scaled.ridge_path(strengths)
    found *= scaled.units
    if found.shape == shape:
        return found
    estimates = np.zeros(shape)
    estimates[:, scaled.columns] = found
    return estimates


def polished(
    penalty: Penalty,
    covariance: Floats,
    strength: float,
    estimates: Floats,
    pull: Callable[[Floats], Floats],
    tolerance: float = 1e-13,
) -> Floats | None:
    """Regain the digits that collinear columns cost, by Newton's steps on the nonzero estimates.

    `pull` gives the columns' covariances with the residuals, more precisely than `covariance` can.
    Return None if the conditions for a minimum cannot be met to within the relative `tolerance`.
    """
    scaled = _scale(penalty, covariance)
    if not isinstance(scaled, Square) or not 0 < np.count_nonzero(estimates) <= _MOST_POLISHED:
        return estimates
    better, last = estimates.copy(), np.inf
    signs = np.sign(estimates[scaled.columns])
    active = (signs != 0) | (scaled.l1 == 0)
    l1, l2 = strength * scaled.l1 * scaled.weights, strength * scaled.l2 * scaled.weights**2
    factor, failed = lapack.dpotrf((scaled.gram + np.diag(l2))[np.ix_(active, active)])
    while not failed:
        current = better[scaled.columns] / scaled.units
        slope = pull(better)[scaled.columns] * scaled.units / covariance[-1, -1] - l2 * current
        step = lapack.dpotrs(factor, (slope - l1 * signs)[active])[0]
        if (size := np.abs(step).max()) <= tolerance * np.abs(current).max():
            # The last step takes the rounding of the estimates out of the other columns' slopes.
            wanting = np.abs(slope - scaled.gram[:, active] @ step) > l1 * (1 + 1e-6) + 1e-14
            flipped = scaled.l1 > 0 and (np.sign(current) != signs).any()
            return None if flipped or wanting[~active].any() else better
        if not size < last / 2:
            break
        better[scaled.columns[active]] += step * scaled.units[active]
        last = size
    return None


def polished_on_rows(
    penalty: Penalty, table: WideTable, strength: float, estimates: Floats
) -> Floats | None:
    """Do as `polished` does, with residuals, which lose half the digits that covariances lose."""
    (active,) = estimates.nonzero()
    # With more of them than rows, only the ridge holds them apart, and its solvers refine.
    if len(active) >= min(table.n, _MOST_POLISHED):
        return estimates
    columns, better = table.centred(active), estimates.copy()

    def pull(slopes: Floats) -> Floats:
        return np.asarray(columns @ (table.y - slopes @ columns))

    found = polished(penalty, table.covariance(active), strength, better[active], pull, 1e-10)
    if found is None:
        return None
    better[active] = found
    return better


def _variances(covariance: Floats | WideTable) -> Floats:
    return covariance.variances if isinstance(covariance, WideTable) else covariance.diagonal()


def _scale(penalty: Penalty, covariance: Floats | WideTable) -> ScaledProblem | None:
    """Return the scaled problem, or None if every estimate is zero at any strength."""
    variances = _variances(covariance)
    if not np.isfinite(variances).all():
        raise LeastwiseError("the values are too large to square. Rescale the largest columns.")
    (columns,) = (variances[:-1] > 0).nonzero()
    if isinstance(covariance, WideTable):
        products = covariance.products_with(covariance.y[None])[0, columns]
    else:
        products = covariance[columns, -1]
    if variances[-1] <= 0 or not products.any():
        return None
    spreads, response = np.sqrt(variances[columns]), math.sqrt(variances[-1])
    l1, l2 = {
        "lasso": (1 / response, 0.0),
        "ridge": (0.0, 1.0),
        "elastic-net": (penalty.mix / response, (1 - penalty.mix) / response),
    }[penalty.kind]
    weights = np.ones(len(columns)) if penalty.standardize else 1 / spreads
    shared = columns, products / spreads / response, spreads, response, weights, l1, l2
    if not isinstance(covariance, WideTable):
        every = len(columns) == len(covariance) - 1
        gram = covariance[:-1, :-1] if every else covariance[np.ix_(columns, columns)]
    elif len(columns) < covariance.n:
        gram = covariance.covariance(columns)[:-1, :-1]
    else:
        return Wide(*shared, covariance)
    return Square(*shared, np.divide(gram, np.outer(spreads, spreads), order="C"))


def _path_ends(scaled: ScaledProblem, rows: int) -> tuple[float, float]:
    """Return the multiples of the lasso and ridge penalties at which the path may end."""
    heaviest = scaled.weights.max()
    early = _NEAR * np.abs(scaled.correlations).max() / heaviest, _NEAR / heaviest**2
    if not isinstance(scaled, Square) or len(scaled.columns) >= rows:
        return early
    factor, fit, order = scaled.factorise()
    rank, explained = len(fit), math.sqrt(fit @ fit)
    if rank >= rows - 1:
        return early
    # The penalty should move the fit little, against both its size and its sampling error.
    sampling_error = math.sqrt(max(1 - explained**2, 0.0) * rank / rows)
    shift = min(_NEAR * explained, max(0.01 * sampling_error, _NEAR**2 * explained))
    # Its square is the trace of the inverse covariance, which the weakest direction dominates.
    sensitivity = float(np.linalg.norm(_pseudo_inverse(factor) * scaled.weights[order, None]))
    return shift / sensitivity, shift / explained / sensitivity**2


def _pseudo_inverse(trapezoid: Floats) -> Floats:
    """To drop collinear columns would not do: rounding decides which of them go."""
    if len(trapezoid) == trapezoid.shape[1]:
        return np.asarray(lapack.dtrtri(trapezoid)[0])
    rotation, triangle = np.linalg.qr(trapezoid.T)
    return np.asarray(rotation @ lapack.dtrtri(triangle)[0].T)
