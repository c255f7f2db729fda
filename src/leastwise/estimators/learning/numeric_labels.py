"""Whole numbers that may only name things, as a store's number does."""

from collections.abc import Sequence

import numpy as np

from leastwise.arrays import Floats
from leastwise.estimators.learning import constants
from leastwise.estimators.learning.additive import Additive
from leastwise.estimators.learning.fitted import AdditiveFit
from leastwise.estimators.learning.scales import Scale
from leastwise.estimators.learning.search import main_effects
from leastwise.estimators.learning.variables import Variable
from leastwise.formula.syntax import Name
from leastwise.frame.ranks import ranks

_STANDARD_ERRORS = 4.0


def likely_labels(
    variables: Sequence[Variable], doubtful: Sequence[Variable], target: Floats, weights: Floats
) -> list[Variable]:
    """Return the `doubtful` numbers that are worth offering as factors too.

    They are judged on what the other variables' straight lines leave of the target's ranks.
    """
    repeating = [variable for variable in doubtful if _repeats(variable.present)]
    if not repeating:
        return []
    blocks = main_effects(variables, [variable.line() for variable in variables], weights)
    model = Additive.constant(weights).plus(blocks)
    scale = Scale.of(Name("rank"), ranks(target).astype(np.float64))
    mean = AdditiveFit.of(model, scale).posterior.mean
    residuals, found = scale.values - model.fitted(mean), []
    for block, span in zip(model.blocks[1:], model.spans[1:], strict=True):
        if (one := block.variables[0]) in repeating:
            partial = residuals + block.part(mean[span])
            if _is_jagged(np.asarray(one.values)[~one.gaps], partial[~one.gaps]):
                found.append(one)
    return found


def _repeats(ordered: Floats) -> bool:
    """The commonest value is left out: an area that is 0 in most rows need not repeat otherwise."""
    if not ((ordered == ordered.round()) & (np.abs(ordered) < 2**53)).all():
        return False
    counts = np.unique(ordered, return_counts=True)[1]
    others = len(ordered) - counts.max(initial=0)
    return bool(constants.FEWEST_CODES <= len(counts) <= 1 + others / constants.FEWEST_IN_LEVEL)


def _is_jagged(values: Floats, residuals: Floats) -> bool:
    """Along a curve, each value's mean lies near that of its two neighbours. A code's does not.

    If levels vary by t² and a mean's noise is v, such a bend has the variance 1.5 t² + v + (v of
    the neighbours)/4.
    """
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    means = np.bincount(codes, residuals) / counts
    noise = np.sum((residuals - means[codes]) ** 2) / (len(codes) - len(counts)) / counts
    noise += 1e-12 * residuals.var() + 1e-300
    bends = means[1:-1] - (means[:-2] + means[2:]) / 2
    chance = noise[1:-1] + (noise[:-2] + noise[2:]) / 4
    if np.mean(bends**2 / chance) < 1 + _STANDARD_ERRORS * np.sqrt(4 / len(bends)):
        return False
    jagged = np.average(bends**2 - chance, weights=1 / chance) / 1.5
    return bool(jagged > constants.JAGGED_SHARE * np.average(means**2 - noise, weights=counts))
