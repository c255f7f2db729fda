"""Least squares from cross-products, with a bound on its own error."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import Floats, Indices, Mask
from leastwise.caching import cached_property
from leastwise.moments import blas
from leastwise.moments import double_double as dd
from leastwise.moments.double_double import DoubleDouble, Real
from leastwise.moments.factorisation import EPSILON, factorise
from leastwise.moments.gram import Gram
from leastwise.moments.sums import FULL, PLAIN, ROUNDING, Imprecise
from leastwise.solvers.error_bounds import PROMISED_DIGITS, TOLERATED_ERROR, Sensitivity

_NEARLY_ALL_DIGITS, _MOST_IN_ONE_ROUND = 13, 24
# Of a float64 inner product, relative to the two norms, even if its terms repeat.
_REFINED_ROUNDING = 1e-14


@dataclass(frozen=True)
class Solution:
    """Coefficients of the shifted columns [X y]. Each matrix has a row for each of those."""

    residual_weights: Real
    """As in `Coefficients`."""
    whitener: Real
    """Combinations of X's columns that are orthonormal, one for each estimated coefficient."""
    null_space: Real
    """Combinations of X's columns that vanish, one for each aliased column."""
    aliased: Mask
    coordinates: Floats
    """The response's coordinates along the whitener's columns."""
    rss: float
    n: int
    shift: Floats
    digits: int | None

    @property
    def rank(self) -> int:
        return len(self.coordinates)

    @property
    def df_residual(self) -> int:
        return self.n - self.rank

    @property
    def variance(self) -> float:
        return self.rss / self.df_residual if self.df_residual > 0 else math.nan

    @property
    def kept(self) -> Indices:
        return np.flatnonzero(~self.aliased)

    @cached_property
    def estimates(self) -> Floats:
        return estimates_from(self.residual_weights, self.shift)

    @cached_property
    def loadings(self) -> Floats:
        """L, such that the estimates are L times the coordinates, and (X'WX)^-1 = LL'."""
        return loadings_from(self.whitener, self.shift)


def estimates_from(residual_weights: Real, shift: Floats) -> Floats:
    """Return the coefficients in the data's own terms. A shift moves only the intercept."""
    estimates = 0.0 - dd.rounded(residual_weights)[:-1, 0]
    if shift.any():
        estimates[0] = -dd.dot(np.concatenate([[1.0], -shift[1:]]), residual_weights[:, 0])
    return estimates + 0.0


def loadings_from(matrix: Real, shift: Floats) -> Floats:
    """Return combinations of X's shifted columns as combinations of the unshifted ones."""
    loadings = dd.rounded(matrix)[:-1].copy()
    if shift.any():
        loadings[0] = unshifted(np.eye(1, len(loadings)), matrix, shift)[0]
    return loadings


def unshifted(weights: Floats, matrix: Real, shift: Floats) -> Floats:
    """Apply rows of weights on the unshifted coefficients to a matrix of the shifted ones."""
    padded = np.concatenate([weights, np.zeros((len(weights), 1))], axis=1)
    if not isinstance(matrix, DoubleDouble):
        return np.asarray((padded - weights[:, :1] * shift) @ matrix)
    scaling = dd.power_of_two_above(np.abs(matrix.high).max(axis=1, initial=0.0))
    shifted = dd.rescaled(padded - dd.exact_product(weights[:, :1], shift), scaling)
    return dd.precise_matmul(shifted, dd.rescaled(matrix, 1 / scaling[:, None])).high


def least_squares(gram: Gram) -> Solution:
    """Minimise the weighted residual sum of squares, leaving out aliased columns.

    Raise `Imprecise` if more precise moments are needed for the promised digits.
    """
    if len(gram) <= _MOST_IN_ONE_ROUND and (solution := _in_one_round(gram)) is not None:
        return solution
    with blas.threads_for(len(gram)):
        return _solve(gram)


def needs_refining(gram: Gram, solution: Solution) -> bool:
    """Tell whether even the most precise cross-products blur the estimates, or a tiny RSS."""
    blurred = solution.rss > 0 and gram.blurs(
        solution.residual_weights, solution.rss, PROMISED_DIGITS
    )
    return gram.precision == FULL and (blurred or (solution.digits or 0) <= PROMISED_DIGITS)


def refined(gram: Gram, solution: Solution, products: Floats) -> Solution:
    """Solve again from the cross-products of the residual, the whitened columns and the response.

    Those columns are nearly orthogonal, so squaring their condition number costs nothing.
    """
    inverse = np.linalg.inv(np.linalg.cholesky(products[1:-1, 1:-1], upper=True))
    missed, coordinates = products[[0, -1], 1:-1] @ inverse
    whitener = dd.matmul(solution.whitener, inverse)
    residual_weights = solution.residual_weights - dd.matmul(whitener, missed[:, None])
    rss = max(float(products[0, 0] - missed @ missed), 0.0) if solution.rss else 0.0
    better = replace(
        solution,
        residual_weights=residual_weights,
        whitener=whitener,
        coordinates=coordinates,
        rss=rss,
    )
    return replace(better, digits=_digits(gram, better, math.sqrt(products[0, 0])))


def _in_one_round(gram: Gram) -> Solution | None:
    """Solve by one float64 Cholesky factor, if that proves to leave nearly every digit."""
    values = dd.rounded(gram.values)
    factor, failed = lapack.dpotrf(values)
    pivots = factor.diagonal()
    # Far from aliased, both against the shifted columns and against the data's own rounding.
    floor = np.maximum(1e-3 * values.diagonal(), (1e6 * gram.traits.resolution * gram.norms) ** 2)
    if failed or not (pivots**2 > floor).all():
        return None
    inverse = lapack.dtrtri(factor)[0]
    inverse[:, -1] *= pivots[-1]
    inverse[-1, -1] = 1.0
    solution = Solution(
        residual_weights=inverse[:, -1:],
        whitener=inverse[:, :-1],
        null_space=inverse[:, :0],
        aliased=np.zeros(len(gram) - 1, np.bool_),
        coordinates=factor[:-1, -1],
        rss=float(pivots[-1] ** 2),
        n=gram.n,
        shift=gram.traits.shift,
        digits=None,
    )
    # The factor rounds as a plain sum does, and spares no count.
    traits = replace(gram.traits, whole=np.zeros_like(gram.traits.whole))
    plain = replace(gram, traits=traits, precision=PLAIN, rounding=gram.rounding + ROUNDING[PLAIN])
    try:
        object.__setattr__(solution, "digits", digits := _digits(plain, solution))
    except Imprecise:
        return None
    return solution if digits >= _NEARLY_ALL_DIGITS else None


def _solve(gram: Gram) -> Solution:
    factors = factorise(gram)
    aliased = factors.aliased[:-1]
    kept = np.flatnonzero(~aliased)
    lengths = np.sqrt(factors.squares[kept])
    combinations: Real = factors.combinations
    if gram.precision == PLAIN:
        combinations = factors.combinations.high
    solution = Solution(
        residual_weights=combinations[:, -1:],
        whitener=combinations[:, kept] * (1 / lengths),
        null_space=combinations[:, np.flatnonzero(aliased)],
        aliased=aliased,
        coordinates=factors.products[kept] / lengths,
        rss=float(factors.squares[-1]),
        n=gram.n,
        shift=gram.traits.shift,
        digits=None,
    )
    # Set in place, to keep the estimates and loadings that the bound has just computed.
    object.__setattr__(solution, "digits", _digits(gram, solution))
    return solution


def _digits(gram: Gram, solution: Solution, refined_from: float | None = None) -> int:
    """Return the digits that the bound vouches for, or raise `Imprecise` to have more.

    A refined solution states the norm of the residual that it started from.
    """
    if (sensitivity := _sensitivity(gram, solution)) is None:
        return 15
    traits = gram.traits

    def from_columns(errors: Floats) -> float:
        # An error as large as its column leaves no digit, and a larger one may overflow.
        return sensitivity.to_columns(np.fmin(errors, gram.norms)) if errors.any() else 0.0

    def from_storing(columns: Mask, unit: float = 2 * EPSILON) -> float:
        return from_columns(unit * gram.norms * columns) if columns.any() else 0.0

    in_estimates, in_anything = sensitivity.to_sums(traits.whole)
    error = gram.rounding * (in_estimates if gram.precision == FULL else in_anything)
    if gram.precision == PLAIN:
        error += from_storing(traits.computed) + from_columns(traits.drift)
    if gram.precision < FULL and not error < TOLERATED_ERROR:
        enough = (p for p in range(gram.precision + 1, FULL) if ROUNDING[p] * in_anything < 1e-12)
        raise Imprecise(next(enough, FULL))
    if refined_from is not None:
        summing = _REFINED_ROUNDING * refined_from * math.sqrt(solution.rank)
        error = summing * sensitivity.in_errors.max()
        error += from_storing(np.ones(len(gram), np.bool_), 16 * gram.rounding)
    # No more precision would cure what follows.
    if gram.precision > PLAIN:
        error += from_columns(traits.drift)
    error += from_storing(traits.rounded) + 4 * EPSILON
    return max(0, math.floor(-math.log10(error)))


def _sensitivity(gram: Gram, solution: Solution) -> Sensitivity | None:
    """None if there is nothing to be wrong: no estimate, or a response that is all zero."""
    kept, lengths = solution.kept, gram.lengths
    loadings, weights = solution.loadings[kept], np.abs(dd.rounded(solution.residual_weights)[:, 0])
    deviations = np.sqrt(np.einsum("ij,ij->i", loadings, loadings))
    # With no scatter, an estimate of zero is measured by its column's share of the response.
    if not solution.rss:
        sigma = 1e-6 * float(np.linalg.norm(weights * lengths))
    else:
        sigma = math.sqrt(solution.variance) if solution.df_residual else 0.0
    yardsticks = np.maximum(np.abs(solution.estimates[kept]), sigma * deviations)
    if not len(kept) or not yardsticks.all():
        return None
    inverse = np.abs(loadings / deviations[:, None] @ dd.rounded(solution.whitener)[:-1].T)
    return Sensitivity(inverse, deviations / yardsticks, weights, lengths, solution.rss)
