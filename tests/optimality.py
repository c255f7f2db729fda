"""The conditions that a penalised fit must meet."""

import numpy as np

from leastwise.solvers.penalties import Penalty

KINDS = ("lasso", "ridge", "elastic-net")
PENALTIES = [Penalty(kind, standardize=flag) for kind in KINDS for flag in (True, False)]


def multiples(penalty, covariance, strength):
    """Return each column's multiples of |b| and of b²/2 in the objective."""
    spreads = np.sqrt(covariance.diagonal())
    scale = spreads[:-1] if penalty.standardize else np.ones(len(spreads) - 1)
    net = penalty.mix, (1 - penalty.mix) / spreads[-1]
    l1, l2 = {"lasso": (1, 0), "ridge": (0, 1), "elastic-net": net}[penalty.kind]
    return strength * l1 * scale, strength * l2 * scale**2


def assert_optimal(penalty, covariance, strength, estimates):
    l1, l2 = multiples(penalty, covariance, strength)
    gradient = covariance[:-1, -1] - covariance[:-1, :-1] @ estimates - l2 * estimates
    excess = np.where(estimates, np.abs(gradient - l1 * np.sign(estimates)), np.abs(gradient) - l1)
    spreads = np.sqrt(covariance.diagonal())
    assert (excess <= 1e-12 * spreads[:-1] * (spreads[-1] + spreads[:-1] @ np.abs(estimates))).all()
