"""Orthogonalise a model's columns in order, from their cross-products alone.

A float64 Cholesky factor of ill-conditioned cross-products is inaccurate, but it is a good
preconditioner. Each round replaces the weak columns by their approximate residuals, transforms the
cross-products to that basis in double-double, and factorises again. So all the work is BLAS, and
the extra cost is in proportion to the number of columns that need it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import Floats, Indices, Mask
from leastwise.moments import double_double as dd
from leastwise.moments.double_double import DoubleDouble
from leastwise.moments.gram import Gram
from leastwise.moments.sums import FULL, Imprecise

EPSILON = 2.0**-53
_MAX_ROUNDS = 8
# A smaller pivot, relative to its diagonal entry, may be rounding noise.
_TRUSTED_PIVOT = 1e-10
# A column is weak if forming its residual cancels more than this, in squared norms.
_GROWTH = 1e4
_POLISHED_GROWTH = 1 + 1e-6
_MAX_POLISHED = 80


@dataclass(frozen=True)
class Factorisation:
    combinations: DoubleDouble
    """Unit upper triangular: column j makes column j's residual on the kept columns before it."""
    squares: Floats
    """The residuals' sums of squares; 0 where aliased."""
    aliased: Mask
    """Which columns are within rounding of earlier ones. For the response: a perfect fit."""
    products: Floats
    """Each residual's inner product with the response."""


def factorise(gram: Gram) -> Factorisation:
    """Raise `Imprecise` if the cross-products cannot tell whether a column is aliased."""
    problem = _Scaled(gram)
    size = len(gram)
    polish = gram.precision == FULL and size <= _MAX_POLISHED
    aliased = problem.lengths == 0
    basis = _Preconditioner(np.empty(0, np.intp), np.empty((size, 0)))
    rounds = 0
    while True:
        working, with_response = basis.transform(problem.values)
        floor = np.maximum(_TRUSTED_PIVOT * working.diagonal(), problem.own_rounding**2)
        step, squares, skipped = _eliminate(working, np.where(aliased, np.inf, floor))
        combinations = problem.snapped(basis.times(step), skipped)
        cancelled = working.diagonal() @ step**2
        found = problem.find_aliased(combinations, squares, cancelled) & ~aliased
        # A column that leaned on one now found aliased starts again, and is judged afresh.
        leaning = np.count_nonzero(combinations[found], axis=0) > found
        aliased |= found & ~leaning
        weak = skipped | (cancelled > (_POLISHED_GROWTH if polish else _GROWTH) * squares)
        weak[-1] |= rounds == 0
        # A float64 basis cannot bring a residual below the rounding of its own entries.
        settled = working.diagonal() <= (64 * EPSILON) ** 2 * (problem.lengths**2 @ combinations**2)
        weak &= ~aliased & ~leaning & ~(settled & (rounds > 1))
        weak[-1] |= rounds == 0 and problem.lengths[-1] > 0
        if not leaning.any() and (not weak.any() or rounds >= _MAX_ROUNDS):
            break
        basis = basis.replaced(weak & ~leaning, combinations, leaning)
        aliased[-1] = problem.lengths[-1] == 0
        rounds = 0 if leaning.any() else rounds + 1

    aliased |= skipped
    scaling = problem.scaling
    exact = dd.rescaled(basis.times_precisely(step), scaling[:, None] / scaling)
    return Factorisation(
        dd.extended(exact),
        np.where(aliased, 0.0, squares / scaling**2),
        aliased,
        with_response @ step / (scaling * scaling[-1]),
    )


class _Scaled:
    """The cross-products scaled to a diagonal near 1, and the rule for aliasing."""

    def __init__(self, gram: Gram) -> None:
        lengths = gram.lengths
        self.gram = gram
        self.scaling = 1 / dd.power_of_two_above(lengths)
        self.values = dd.rescaled(gram.values, self.scaling[:, None] * self.scaling)
        self.lengths = lengths * self.scaling
        self.norms = gram.norms * self.scaling
        self.shift = gram.traits.shift * self.scaling / self.scaling[0]
        self.resolution = gram.traits.resolution
        self.own_rounding = self.resolution * self.norms

    def snapped(self, combinations: Floats, suspects: Mask) -> Floats:
        """Round near-whole relations among indicators, which counts can then prove exactly."""
        whole = self.gram.traits.whole
        for column in np.flatnonzero(suspects & whole):
            units = self.scaling / self.scaling[column]
            nearest = np.where(whole, np.rint(combinations[:, column] * units), 0.0) / units
            if np.abs(nearest - combinations[:, column]).max() < 1e-7:
                combinations[:, column] = nearest
        return combinations

    def find_aliased(self, combinations: Floats, squares: Floats, cancelled: Floats) -> Mask:
        """Find the residuals that are within the rounding of the columns that make them.

        For a combination c of columns with norms nⱼ, stored to a resolution ρ, the data allow a
        square of `limit` = (ρ Σ |cⱼ| nⱼ)². Summing adds `noise` = 4ε Σ (cⱼ lⱼ)² over their shifted
        lengths, less for exact counts. If the noise could decide, more precision is demanded.
        """
        sizes = np.abs(combinations)
        inexact = ~self.gram.traits.whole * self.lengths
        noise = (
            4 * self.gram.rounding * np.sqrt((inexact**2 @ sizes**2) * (self.lengths**2 @ sizes**2))
        )
        sizes[0] = np.abs(combinations[0] - self.shift @ combinations)
        total = self.norms @ sizes
        limit = np.maximum(self.resolution * total, self.own_rounding @ sizes) ** 2
        limit[-1] = (EPSILON * total[-1]) ** 2
        if (
            self.gram.precision < FULL
            and ((squares < limit + 4 * noise) & (4 * noise > limit)).any()
        ):
            raise Imprecise(FULL)
        return np.asarray(squares + 8 * EPSILON * cancelled <= np.maximum(limit, noise))


@dataclass(frozen=True)
class _Preconditioner:
    """The identity matrix, with the columns at `moved` replaced by `vectors`."""

    moved: Indices
    vectors: Floats

    def transform(self, values: dd.Real) -> tuple[Floats, Floats]:
        """Return the cross-products in this basis, and those with the unchanged response."""
        working = dd.rounded(values).copy()
        if not len(self.moved):
            return working, working[-1].copy()
        half = dd.precise_matmul(values, self.vectors)
        working[:, self.moved] = half.high
        with_response = working[-1].copy()
        working[self.moved] = half.high.T
        working[self.moved[:, None], self.moved] = dd.precise_matmul(self.vectors.T, half).high
        return working, with_response

    def times(self, step: Floats) -> Floats:
        return self._unmoved(step) + self.vectors @ step[self.moved]

    def times_precisely(self, step: Floats) -> DoubleDouble:
        result = dd.extended(self._unmoved(step))
        used = np.flatnonzero(step[self.moved].any(axis=0))
        moved = dd.precise_matmul(self.vectors, step[self.moved[:, None], used])
        result[:, used] = moved + result.high[:, used]
        return result

    def replaced(self, weak: Mask, combinations: Floats, reset: Mask) -> "_Preconditioner":
        staying = ~(weak | reset)[self.moved]
        return _Preconditioner(
            np.append(self.moved[staying], np.flatnonzero(weak)),
            np.hstack([self.vectors[:, staying], combinations[:, weak]]),
        )

    def _unmoved(self, step: Floats) -> Floats:
        rest = step.copy()
        rest[self.moved] = 0.0
        return rest


def _eliminate(working: Floats, floor: Floats) -> tuple[Floats, Floats, Mask]:
    """Return the unit triangle that makes residuals, their squares, and the columns skipped."""
    response_square = working[-1, -1]
    # Nothing follows the response, so its pivot may be anything that cannot fail.
    working[-1, -1], floor[-1] = 4 * abs(response_square) + 1, 0.0
    factor, skipped = _cholesky(working, floor)
    working[-1, -1] = response_square
    factor /= (pivots := factor.diagonal().copy())[:, None]
    np.fill_diagonal(factor, 0.0)
    squares = np.maximum(working.diagonal() - pivots**2 @ factor**2, 0.0)
    step: Floats = lapack.dtrtri(factor, unitdiag=1, overwrite_c=1)[0]
    np.fill_diagonal(step, 1.0)
    return step, squares, skipped


def _cholesky(matrix: Floats, floor: Floats) -> tuple[Floats, Mask]:
    """Factorise, leaving a unit row for each column whose pivot is not above its floor."""
    size = len(matrix)
    if np.isfinite(floor).all():
        factor, failed = lapack.dpotrf(matrix)
        if not failed and (factor.diagonal() ** 2 > floor).all():
            return factor, np.zeros(size, np.bool_)
    if size == 1 or np.isinf(floor).all():
        return np.eye(size), np.ones(size, np.bool_)
    half = size // 2
    factor = np.zeros((size, size), order="F")
    factor[:half, :half], early = _cholesky(matrix[:half, :half], floor[:half])
    border = lapack.dtrtrs(factor[:half, :half], matrix[:half, half:], trans=1)[0]
    border[early] = 0.0
    factor[:half, half:] = border
    factor[half:, half:], late = _cholesky(matrix[half:, half:] - border.T @ border, floor[half:])
    return factor, np.append(early, late)
