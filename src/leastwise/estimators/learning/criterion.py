"""The one criterion by which `learn` prefers a model: the least deviance + prior cost.

The deviance is n log of the held-out squared error in the target's own units, as for normal errors,
so it compares any two models, on any scale. Leaving a row out does not undo what it told the choice
of terms, so a prior cost is added for that: -2 log prior odds of the model's form. On a wide table
the only forms are the lasso and ridge, and the only costs are for a transform and for ridge. Among
thousands of rows, each is left out by the average leverage, as in generalised cross-validation.

Terms are too many to try one by one. They are proposed, and marked for dropping, by their log
evidence: what they add to the log marginal likelihood. Only the criterion accepts the result.
"""

import math

import numpy as np
from scipy.special import logsumexp

from leastwise.arrays import Floats
from leastwise.estimators.learning import constants
from leastwise.estimators.learning.additive import Additive
from leastwise.estimators.learning.fitted import AdditiveFit
from leastwise.estimators.learning.scales import Scale


def criterion(fit: AdditiveFit, weights: Floats, variables: int, pruning: bool) -> float:
    """`weights` are 0 for wild rows, and `variables` counts those on offer.

    Until the `pruning`, every model has a term for each variable, so those cost nothing.
    """
    cost = _prior_cost(fit.model, variables) + deviance(fit.scale, fit.held_out, weights)
    return cost + constants.TERM_COST * len(fit.model.blocks) if pruning else cost


def deviance(scale: Scale, held_out: Floats, weights: Floats) -> float:
    """Return n log of the held-out squared error, with the cost of any transform.

    The error is that of the predicted means, with the few largest capped. On few rows that is
    noisy, so its logarithm is blended with that of the error on the model's scale, which the
    transform's Jacobian brings to the same units.
    """
    target, rows = scale.original, int(np.count_nonzero(weights))
    spread = weights @ (target - np.average(target, weights=weights)) ** 2
    floor = constants.EXACT_SHARE * spread + 1e-300
    with np.errstate(over="ignore", invalid="ignore"):
        means = scale.smearing(held_out, weights).mean(scale.transform, held_out + scale.centre)
        in_units = np.log(_winsorised_sum(weights * (target - means) ** 2, rows) + floor)
    smallest = target[target > 0].min(initial=np.inf) / 4  # keeps the Jacobian finite at 0
    jacobian = np.exp(
        -2 * scale.transform.log_slopes(np.maximum(target, smallest))[weights > 0].mean()
    )
    on_scale = np.log(
        jacobian * _winsorised_sum(weights * (scale.values - held_out) ** 2, rows) + floor
    )
    share = constants.LIKELIHOOD_ROWS / (constants.LIKELIHOOD_ROWS + rows)
    found = float(np.nan_to_num(rows * ((1 - share) * in_units + share * on_scale), nan=np.inf))
    return found if scale.transform.is_linear else found + constants.TRANSFORM_COST


def strengths_for(rows: int) -> Floats:
    """Return strengths from far above the noise down to the least that so many rows can show."""
    return np.asarray(10.0 ** np.arange(2, -np.log10(rows), -0.5))


def log_odds(log_evidence: Floats, nulls: float) -> tuple[Floats, Floats]:
    """Return each candidate's log posterior odds of being real, and its log prior odds against.

    `log_evidence` has a row for each strength and a column for each candidate. The prior is the
    share of candidates at each strength, or at none, found by EM with `nulls` more counted as null.
    So among many weak terms a slight one is believed, and among none it is put down to chance.
    """
    log_evidence, imagined = np.pad(log_evidence, ((1, 0), (0, 0))), constants.REAL_AT_EACH_STRENGTH
    likelihoods = np.exp(log_evidence - log_evidence.max(axis=0))
    counts = np.ones(len(log_evidence))
    for _ in range(40):
        counts = counts * (likelihoods @ (1 / (counts @ likelihoods))) + imagined
        counts[0] += nulls
    # None may vouch for itself, so take each candidate's own posterior share from the counts.
    others = np.maximum(counts[:, None] * (1 - likelihoods / (counts @ likelihoods)), imagined)
    posterior = logsumexp(log_evidence[1:], axis=0, b=others[1:] / others[0])
    return posterior, np.log(others[0] / others[1:].sum(axis=0))


def _prior_cost(model: Additive, variables: int) -> float:
    rows, terms = len(model.weights), model.blocks[1:]
    if not terms:
        return 0.0
    cost = constants.FIRST_TERM_COST * math.log(max(variables / 3, 1))
    cost += min(rows / constants.AMPLE_ROWS, constants.MOST_FOR_AMPLE_ROWS)
    if not model.is_straight:
        cost += constants.CURVES_COST + constants.CURVE_COST * variables
    each_pair = constants.PAIR_COST
    if rows < constants.SIMULATED_ROWS.start:  # where the best of many pairs is mostly chance
        each_pair += 2 * math.log(variables)
    return cost + each_pair * sum(len(term.variables) > 1 for term in terms)


def _winsorised_sum(squares: Floats, rows: int) -> float:
    """Among hundreds of rows, let no few odd ones decide between two fits."""
    place = len(squares) - 1 - int(rows * constants.WINSORISED_SHARE)
    return float(np.minimum(squares, np.partition(squares, place)[place]).sum())
