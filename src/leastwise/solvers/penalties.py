"""Paths of the lasso, ridge regression and the elastic net, from the covariance of [X y]."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from leastwise.arrays import Floats, Indices
from leastwise.errors import LeastwiseError
from leastwise.solvers import active_set

# A path starts and ends about this near to no fit and to least squares.
_NEAR = 1e-3
# Work between returns to Python, where Ctrl-C is noticed.
_SLICE = 10**9
_MOST_POLISHED = 2000


@dataclass(frozen=True)
class Penalty:
    """A kind of penalty. `mix` is the lasso's share of an elastic net."""

    kind: str
    mix: float = 0.5
    standardize: bool = True


@dataclass(frozen=True)
class _Scaled:
    """The problem with the response and the columns that vary at unit variance.

    The penalty there is strength · (l1 · Σ|wⱼbⱼ| + l2 · Σ(wⱼbⱼ)²/2), with w the `weights`.
    """

    columns: Indices
    gram: Floats
    correlations: Floats  # with the response
    units: Floats  # of the estimates
    weights: Floats
    l1: float
    l2: float


def strengths(penalty: Penalty, covariance: Floats, rows: int, count: int = 100) -> Floats:
    """Return log-spaced strengths that descend from almost no fit to almost least squares.

    Where the columns can fit the rows exactly, the path stops well short of doing so.
    """
    scaled = _scale(penalty, covariance)
    if scaled is None:
        return np.geomspace(1.0, _NEAR, count)
    lasso_end, ridge_end = _path_ends(scaled, rows)
    firsts, lasts = [], []
    if scaled.l1:
        firsts.append(np.abs(scaled.correlations / scaled.weights).max() / scaled.l1)
        lasts.append(lasso_end / scaled.l1)
    if scaled.l2:
        largest = np.linalg.norm(scaled.gram / np.outer(scaled.weights, scaled.weights))
        firsts.append(largest / _NEAR / scaled.l2)
        lasts.append(ridge_end / scaled.l2)
    first = min(firsts)
    last = min(*lasts, _NEAR * first)
    descending: Floats = first * (last / first) ** np.linspace(0, 1, count)
    return descending


def path(penalty: Penalty, covariance: Floats, strengths: Floats) -> Floats:
    """Minimise RSS/2n + strength · P for each strength; return a row of estimates for each.

    P is |b|₁ for the lasso, |b|₂²/2 for ridge and mix·|b|₁ + (1 - mix)·|b|₂²/(2·sd(y)) for the
    elastic net, with b the estimates of the standardised columns if the penalty standardises.
    `covariance` holds the centred cross-products of [X y] over n. Estimates are in original units.
    """
    strengths = np.asarray(strengths, dtype=np.float64)
    estimates = np.zeros((len(strengths), len(covariance) - 1))
    scaled = _scale(penalty, covariance)
    if scaled is not None and len(strengths):
        solve = _sparse_path if scaled.l1 else _ridge_path
        estimates[:, scaled.columns] = solve(scaled, strengths) * scaled.units
    return estimates


def polished(
    penalty: Penalty,
    covariance: Floats,
    strength: float,
    estimates: Floats,
    pull: Callable[[Floats], Floats],
) -> Floats | None:
    """Regain the digits that collinear columns cost, by Newton's steps on the nonzero estimates.

    `pull` gives the columns' covariances with the residuals, more precisely than `covariance` can.
    Return None if the conditions for a minimum cannot be met.
    """
    scaled = _scale(penalty, covariance)
    if scaled is None or not 0 < np.count_nonzero(estimates) <= _MOST_POLISHED:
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
        if (size := np.abs(step).max()) <= 1e-13 * np.abs(current).max():
            # The last step takes the rounding of the estimates out of the other columns' slopes.
            wanting = np.abs(slope - scaled.gram[:, active] @ step) > l1 * (1 + 1e-6) + 1e-14
            flipped = scaled.l1 > 0 and (np.sign(current) != signs).any()
            return None if flipped or wanting[~active].any() else better
        if not size < last / 2:
            break
        better[scaled.columns[active]] += step * scaled.units[active]
        last = size
    return None


def _scale(penalty: Penalty, covariance: Floats) -> _Scaled | None:
    """Return the scaled problem, or None if every estimate is zero at any strength."""
    if not np.isfinite(covariance).all():
        raise LeastwiseError("the values are too large to square. Rescale the largest columns.")
    variances = covariance.diagonal()
    (columns,) = (variances[:-1] > 0).nonzero()
    products = covariance[columns, -1]
    if variances[-1] <= 0 or not products.any():
        return None
    spreads, response = np.sqrt(variances[columns]), math.sqrt(variances[-1])
    gram = covariance.take(columns, axis=0).take(columns, axis=1) / np.outer(spreads, spreads)
    l1, l2 = {
        "lasso": (1 / response, 0.0),
        "ridge": (0.0, 1.0),
        "elastic-net": (penalty.mix / response, (1 - penalty.mix) / response),
    }[penalty.kind]
    weights = np.ones(len(columns)) if penalty.standardize else 1 / spreads
    correlations = products / spreads / response
    return _Scaled(columns, gram, correlations, response / spreads, weights, l1, l2)


def _factorise(scaled: _Scaled) -> tuple[Floats, Floats, Indices]:
    """Return R, z and an order of the columns in which R'R is `gram` and R'z is `correlations`.

    R is upper trapezoidal, with a row for each dimension that stands out from rounding.
    """
    rounding = 1e-15 * (len(scaled.gram) + 10)
    packed, order, rank, _ = lapack.dpstrf(scaled.gram, tol=rounding)
    factor, order = np.triu(packed[:rank]), order - 1
    fit, _ = lapack.dtrtrs(factor[:, :rank], scaled.correlations[order[:rank]], trans=1)
    return factor, fit, order


def _path_ends(scaled: _Scaled, rows: int) -> tuple[float, float]:
    """Return the multiples of the lasso and ridge penalties at which the path may end."""
    factor, fit, order = _factorise(scaled)
    rank, explained = len(fit), math.sqrt(fit @ fit)
    if rank >= rows - 1:
        heaviest = scaled.weights.max()
        return _NEAR * np.abs(scaled.correlations).max() / heaviest, _NEAR / heaviest**2
    # The penalty should move the fit little, against both its size and its sampling error.
    sampling_error = math.sqrt(max(1 - explained**2, 0.0) * rank / rows)
    shift = min(_NEAR * explained, max(0.01 * sampling_error, _NEAR**2 * explained))
    inverse, _ = lapack.dtrtri(factor[:, :rank])
    # Its square is the trace of the inverse covariance, which the weakest direction dominates.
    sensitivity = float(np.linalg.norm(inverse * scaled.weights[order[:rank], None]))
    return shift / sensitivity, shift / explained / sensitivity**2


def _ridge_path(scaled: _Scaled, strengths: Floats) -> Floats:
    """With A = R / weights, the weighted estimates are A'(AA' + strength)⁻¹z."""
    factor, fit, order = _factorise(scaled)
    weights = scaled.weights[order]
    factor /= weights
    if weights.max() <= 10 * weights.min():
        eigenvalues, left = np.linalg.eigh(factor @ factor.T)
        eigenvalues, right = np.abs(eigenvalues), left.T @ factor
    else:
        eigenvalues, left, right = _graded_spectrum(factor)
    estimates = np.empty((len(strengths), len(order)))
    shrunk = fit @ left / (eigenvalues + scaled.l2 * strengths[:, None])
    estimates[:, order] = shrunk @ right / weights
    return estimates


def _graded_spectrum(factor: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the eigenvalues and vectors U of AA', and U'A, for columns of very unequal lengths.

    Pivoting sorts the lengths, and QR iteration then keeps the digits of the small eigenvalues.
    """
    rotation, sorted_factor, order = linalg.qr(factor, mode="economic", pivoting=True)
    right, values, left = linalg.svd(sorted_factor.T, full_matrices=False, lapack_driver="gesvd")
    return values**2, rotation @ left.T, (right * values)[np.argsort(order)].T


def _sparse_path(scaled: _Scaled, strengths: Floats) -> Floats:
    gram, correlations, weights = scaled.gram, scaled.correlations, scaled.weights
    # Each point starts from the last, so a first strength that is small is approached by stages.
    stages = np.abs(correlations / weights).max() / scaled.l1 * 0.5 ** np.arange(1, 20)
    visited = np.concatenate([stages[stages > strengths[0]], strengths])
    l1 = np.outer(visited, scaled.l1 * weights)
    l2 = np.outer(visited, scaled.l2 * weights**2)
    state, estimates = active_set.start(correlations), np.empty_like(l1)
    stride = 1 + _SLICE // len(gram) ** 3
    for first in range(0, len(visited), stride):
        part = slice(first, first + stride)
        problem = gram, correlations, l1[part], l2[part], bool(scaled.l2)
        if not active_set.follow(*problem, state, estimates[part]):
            raise LeastwiseError(
                "the penalised fit did not converge: some columns are too nearly collinear. "
                "Use a larger strength, or drop or centre those columns."
            )
    return estimates[-len(strengths) :]
