"""Which of many candidate terms are real, judged by what the others show.

How many are real, and how strong, is estimated from them all: among many weak terms a slight
one is believed, and among none it is put down to chance.
"""

import numpy as np
from scipy.special import logsumexp

from leastwise.arrays import Floats

# So many more candidates are counted as known to be null, and to be of each strength.
_SCEPTICISM, _FAITH = 3.0, 0.02


def strengths_for(rows: int) -> Floats:
    """Return strengths from far above the noise down to the least that so many rows can show."""
    return np.asarray(10.0 ** np.arange(2, -np.log10(rows), -0.5))


def odds_of(gains: Floats, scepticism: float = 1.0) -> tuple[Floats, Floats]:
    """Return each candidate's log odds of being real, and of being null before its gains are seen.

    `gains` in log marginal likelihood have a row for each strength and a column for each
    candidate. The share of candidates at each strength, or at none, is found by EM.
    """
    gains = np.pad(gains, ((1, 0), (0, 0)))
    likelihoods, shares = np.exp(gains - gains.max(axis=0)), np.ones(len(gains))
    for _ in range(40):
        shares = shares * (likelihoods @ (1 / (shares @ likelihoods))) + _FAITH
        shares[0] += _SCEPTICISM * scepticism
    # None may vouch for itself.
    others = np.maximum(shares[:, None] * (1 - likelihoods / (shares @ likelihoods)), _FAITH)
    odds = logsumexp(gains[1:], axis=0, b=others[1:] / others[0])
    return odds, np.log(others[0] / others[1:].sum(axis=0))
