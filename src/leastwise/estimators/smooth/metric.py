"""A surface's metric, learnt on a small pilot by steps down the gradient of its penalised error.

So an idle column shrinks away, and a direction in which the response changes fast is stretched.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.linalg.blas import strmm

from leastwise.arrays import Floats
from leastwise.design.surfaces import matern

_STEPS, _STRETCH_RATE, _TURN_RATE, _MOMENTUM = 10, 0.15, 0.1, 0.6
_SHARED_SIZE, _FIRST_RIDGE = 0.3, 0.1
_ROWS_TO_TURN = 50  # for each coordinate. On fewer, the axes are only stretched.
_JITTER = 1e-5


def learnt_metric(
    coordinates: Floats, metric: Floats, centres: int, response: Floats, weights: Floats
) -> Floats:
    """Take Adam's steps: in the logarithm of each variable's stretch, and in the whole metric."""
    response = response - np.average(response, weights=weights)
    response /= response.std() or 1.0
    means, squares, ridge = [np.zeros(1)] * 2, [np.zeros(1)] * 2, _FIRST_RIDGE
    for step in range(1, _STEPS + 1):
        positions = coordinates @ metric.astype(np.float32)
        by_position, ridge = _slopes(positions, centres, response, weights, ridge)
        whole = coordinates.T @ by_position
        by_stretch = (whole * metric).sum(axis=1)
        # A variable whose slope is only noise must not move as fast as the others.
        sizes = by_stretch**2 + _SHARED_SIZE * np.mean(by_stretch**2), np.mean(whole**2)
        means = [
            _MOMENTUM * old + (1 - _MOMENTUM) * new
            for old, new in zip(means, (by_stretch, whole), strict=True)
        ]
        squares = [old + new for old, new in zip(squares, sizes, strict=True)]
        stretch, turn = (
            mean / (1 - _MOMENTUM**step) / np.sqrt(total / step + 1e-30)
            for mean, total in zip(means, squares, strict=True)
        )
        metric = metric * np.exp(_STRETCH_RATE * stretch)[:, None]
        if len(response) >= _ROWS_TO_TURN * len(metric):
            metric = metric + _TURN_RATE * np.sqrt(np.mean(metric**2)) * turn
    return metric


def _slopes(
    positions: Floats, count: int, response: Floats, weights: Floats, ridge: float
) -> tuple[Floats, float]:
    """Fit a pilot centred on the first rows, by the least Σ w (y - Ka)² + ridge a'Ka.

    Return the direction in which each row should move to lower that, and a likelier ridge. As a is
    at its best, only K's change counts, and K_ij falls by exp(-d_ij) (p_i - c_j)·dp_i.
    """
    centres, roots = positions[:count], np.sqrt(weights).astype(np.float32)
    whitening = whitener(centres)
    basis, decay = matern(positions, centres)
    features = whitened(basis, whitening)
    features -= (weights / weights.sum()).astype(np.float32) @ features
    features *= roots[:, None]
    system = (features.T @ features).astype(np.float64) + ridge * np.eye(count)
    root = lapack.dtrtri(lapack.dpotrf(system, clean=True)[0])[0]
    target = (roots * response).astype(np.float32)
    coefficients = root @ (root.T @ (target @ features))
    residuals = target - features @ coefficients.astype(np.float32)
    on_basis = (whitening @ coefficients).astype(np.float32)

    pulls = decay * on_basis
    penalties = np.float32(ridge / 2) * pulls[:count] * on_basis[:, None]
    pulls *= (roots * residuals)[:, None]
    pulls[:count] -= penalties
    moves = pulls @ centres - pulls.sum(axis=1)[:, None] * positions
    moves[:count] += pulls.T @ positions - pulls.sum(axis=0)[:, None] * centres

    df = count - ridge * np.square(root).sum()  # MacKay's update
    variance = residuals @ residuals / max(len(response) - df, 1)
    return moves, float(np.clip(df * variance / (coefficients @ coefficients + 1e-30), 1e-3, 1e3))


def whitener(centres: Floats) -> Floats:
    """Return the triangle that gives the basis independent coefficients, as a Gaussian process."""
    among = matern(*[centres.astype(np.float64)] * 2)[0] + _JITTER * np.eye(len(centres))
    return np.asarray(lapack.dtrtri(lapack.dpotrf(among, clean=True)[0])[0])


def whitened(basis: Floats, whitening: Floats) -> Floats:
    triangle = whitening.astype(np.float32)
    return np.asarray(strmm(1.0, triangle, basis.T, trans_a=True, overwrite_b=True).T)
