"""Many small least-squares fits at once, along the last axis of every array.

Only the plain route is taken. A fit whose digits it cannot vouch for, or that comes anywhere near
an aliased column or a perfect fit, is marked, and belongs to `least_squares`.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Indices, Mask
from leastwise.moments.factorisation import EPSILON
from leastwise.moments.gram import Traits
from leastwise.solvers.error_bounds import TOLERATED_ERROR, Sensitivity

# How many times its threshold a column must be from being aliased.
_MARGIN = 100


@dataclass(frozen=True)
class StackedGram:
    """The cross-products of the shifted columns. What all fits share may have a last axis of 1."""

    design: Floats
    """X'WX."""
    response: Floats
    """[X y]'Wy."""
    shift: Floats
    """For each of [X y]; 0 without an intercept."""
    n: Floats
    log_weights: Floats
    rounding: float


@dataclass(frozen=True)
class StackedSolution:
    estimates: Floats
    deviations: Floats
    """The standard errors, for a residual variance of 1."""
    explained: Floats
    """The sum of squares of the fitted values, beyond an intercept's."""
    rss: Floats
    digits: Indices
    vouched: Mask


def solve_stacked(gram: StackedGram, traits: Traits, intercept: bool) -> StackedSolution:
    with np.errstate(all="ignore"):  # a fit that breaks down is NaN, and so is not vouched for
        whitener = _whitener(gram.design)
        coordinates = np.einsum("ijg,ig->jg", whitener, gram.response[:-1])
        slopes = np.einsum("ijg,jg->ig", whitener, coordinates)
        rss = gram.response[-1] - (coordinates**2).sum(axis=0)
        estimates, loadings = slopes.copy(), whitener.copy()
        if intercept:
            shift = gram.shift[:-1]
            estimates[0] += gram.shift[-1] - (shift * slopes).sum(axis=0)
            shared = shift[:, : whitener.shape[-1]]
            loadings[0] -= np.einsum("ijg,ig->jg", whitener, shared)
        deviations = np.sqrt(np.einsum("ijg,ijg->ig", loadings, loadings))

        squares = np.broadcast_to(gram.design.diagonal().T, slopes.shape)
        lengths = np.sqrt(np.vstack([squares, gram.response[-1:]]))
        norms = lengths + np.abs(gram.shift) * lengths[0]
        residual_weights = np.vstack([np.abs(slopes), np.ones_like(rss)])
        sigma = np.sqrt(rss / (gram.n - len(slopes)))
        inverse = np.abs(np.einsum("ikg,jkg->ijg", loadings / deviations[:, None], whitener))
        in_errors = deviations / np.maximum(np.abs(estimates), sigma * deviations)
        sensitivity = Sensitivity(inverse, in_errors, residual_weights, lengths, rss)
        stored = 2 * EPSILON * norms * (traits.computed | traits.rounded)[:, None]
        error = gram.rounding * sensitivity.to_sums()[1] + 4 * EPSILON
        error += sensitivity.to_columns(stored + traits.drift[:, None])

        cancelling = np.einsum("ijg,ig->jg", np.abs(whitener), norms[:-1]).max(axis=0)
        vouched = (
            (error < TOLERATED_ERROR)
            & (gram.n > len(slopes))
            & (_MARGIN * traits.resolution.max() * cancelling < 1)
            & (_MARGIN * EPSILON * (norms * residual_weights).sum(axis=0) < np.sqrt(rss))
        )
        digits = np.floor(-np.log10(np.where(vouched, error, 1.0))).astype(np.intp)
        explained = (coordinates[intercept:] ** 2).sum(axis=0)
    deviations = np.broadcast_to(deviations, estimates.shape)
    return StackedSolution(estimates, deviations, explained, rss, digits, vouched)


def _whitener(design: Floats) -> Floats:
    """Return the inverse of each Cholesky factor. LAPACK would stop at the first singular one."""
    rest, whitener = design.copy(), np.zeros_like(design)
    for j in range(len(design)):
        whitener[j, j] = 1.0
        length = np.sqrt(rest[j, j])
        whitener[: j + 1, j] /= length
        along = rest[j, j + 1 :] / length
        rest[j + 1 :, j + 1 :] -= along[:, None] * along
        whitener[: j + 1, j + 1 :] -= whitener[: j + 1, j, None] * along
    return whitener
