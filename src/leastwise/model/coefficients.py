"""A model's coefficients: their values, what the data determine, and their products with rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Indices, Mask, as_divisors
from leastwise.caching import cached_property
from leastwise.design.recipe import Recipe
from leastwise.model.absent import NOT_GIVEN, Absent, require
from leastwise.model.predictor import Predictor
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Combinations
from leastwise.moments.double_double import Real
from leastwise.moments.gram import Gram
from leastwise.moments.sums import Moments
from leastwise.solvers.least_squares import Solution, estimates_from, loadings_from, unshifted

# A smaller share of an exact relation among columns is rounding.
_NO_SHARE = 1e-7


@dataclass(frozen=True)
class Basis:
    """Coordinates for the coefficients, in which nothing is ill-conditioned."""

    whitener: Real
    """Combinations of the shifted columns that are orthonormal, one for each coordinate."""
    coordinates: Floats
    """The coefficients' coordinates."""
    loadings: Floats
    """L, such that the estimates are L times the coordinates, and (X'WX)^-1 = LL'."""

    @classmethod
    def of(cls, recipe: Recipe, whitener: Real, coordinates: Floats) -> "Basis":
        return cls(whitener, coordinates, loadings_from(whitener, recipe.traits.shift))

    @property
    def rank(self) -> int:
        return len(self.coordinates)


@dataclass(frozen=True)
class Coefficients:
    """Of a recipe's shifted columns [X y]. Each matrix has a row for each of those."""

    recipe: Recipe
    residual_weights: Real
    """One column, (-b, 1). Times a row's [x y] it gives the residual, and with y = 0, minus the
    prediction. So one product serves both, and a shift in y is like any other."""
    null_space: Real
    """Combinations of X's columns that vanish, one for each aliased column."""
    aliased: Mask
    sizes: Floats
    """Each column's root mean square, before it was shifted."""
    scaling: Floats
    """Powers of two near the raw columns' norms."""
    weighted: bool = False
    unseen: Indices | None = None
    """Raw indicators that no row filled, where the null space does not tell of them."""
    basis: Basis | Absent = NOT_GIVEN
    """There is one wherever there is a covariance or a likelihood."""

    @classmethod
    def of(cls, recipe: Recipe, estimates: Floats) -> "Coefficients":
        """From estimates in the data's own terms, one for each of the recipe's names."""
        residual_weights = np.append(-np.asarray(estimates, np.float64), 1.0)
        if recipe.formula.intercept:
            residual_weights[0] += residual_weights @ recipe.traits.shift
        size, scaling = len(residual_weights), np.ones(recipe.layout.coding.raw_width)
        none = np.zeros(size - 1, np.bool_)
        return cls(
            recipe, residual_weights[:, None], np.empty((size, 0)), none, np.ones(size), scaling
        )

    @classmethod
    def of_moments(
        cls, recipe: Recipe, moments: Moments, gram: Gram, residual_weights: Real
    ) -> Self:
        """With no null space, only the cells that no row filled are undetermined."""
        null_space, aliased = np.empty((len(gram), 0)), np.zeros(len(gram) - 1, np.bool_)
        unseen = np.flatnonzero(recipe.indicators & (moments.squares == 0))
        sizes, weighted = gram.norms / np.sqrt(moments.weight), gram.weighted
        return cls(
            recipe,
            residual_weights,
            null_space,
            aliased,
            sizes,
            moments.scaling,
            weighted,
            unseen,
        )

    @classmethod
    def of_solution(cls, recipe: Recipe, moments: Moments, gram: Gram, solution: Solution) -> Self:
        return cls(
            recipe,
            solution.residual_weights,
            solution.null_space,
            solution.aliased,
            gram.norms / np.sqrt(moments.weight),
            moments.scaling,
            gram.weighted,
            basis=Basis(solution.whitener, solution.coordinates, solution.loadings),
        )

    @cached_property
    def estimates(self) -> Floats:
        """In the data's own terms; 0 where aliased."""
        return estimates_from(self.residual_weights, self.recipe.traits.shift)

    @property
    def precise(self) -> bool:
        return isinstance(self.residual_weights, dd.DoubleDouble)

    def moved_by(self, amount: float) -> Self:
        """Add to the intercept, which there must be."""
        residual_weights = dd.rounded(self.residual_weights).copy()
        residual_weights[0] -= amount
        return replace(self, residual_weights=residual_weights)

    def without_levels(self) -> Self:
        """Leave out the shrunk factors. The coordinates stay as they are."""
        recipe, basis = self.recipe, self.basis
        own = recipe.coded_columns_of(recipe.fixed_terms)
        if not isinstance(basis, Absent):
            basis = Basis(basis.whitener[own], basis.coordinates, basis.loadings[own[:-1]])
        return replace(
            self,
            recipe=recipe.fixed,
            residual_weights=self.residual_weights[own],
            null_space=self.null_space[own],
            aliased=self.aliased[own[:-1]],
            sizes=self.sizes[own],
            scaling=self.scaling[recipe.raw_columns_of(recipe.fixed_terms)],
            basis=basis,
        )

    def widened(self, recipe: Recipe, terms: Sequence[int], residual_weights: Floats) -> Self:
        """These are of `recipe.only(terms)`. Its other terms are shrunk, so none is aliased."""
        own, width = recipe.coded_columns_of(terms), len(recipe.names) + 1
        null_space, sizes = np.zeros((width, self.null_space.shape[1])), np.ones(width)
        null_space[own], sizes[own] = dd.rounded(self.null_space), self.sizes
        aliased = np.zeros(width - 1, np.bool_)
        aliased[own[:-1]] = self.aliased
        scaling = np.full(recipe.layout.coding.raw_width, self.scaling[0])
        scaling[recipe.raw_columns_of(terms)] = self.scaling
        return type(self)(
            recipe, residual_weights, null_space, aliased, sizes, scaling, self.weighted
        )

    def on_rows(self, *matrices: Real) -> Combinations:
        """Make some matrices, such as the residual and a whitener, ready to multiply rows."""
        raw = self.recipe.layout.coding.on_raw(dd.joined(*matrices))
        levels = len(raw) - len(self.scaling)  # of absorbed factors
        return Combinations(
            raw, np.append(self.scaling, np.ones(levels)) if levels else self.scaling
        )

    def columns_in_basis(self) -> tuple[Floats, Mask]:
        """Return each estimated column's coordinates, in some unit; and which only mark levels."""
        kept = np.flatnonzero(~self.aliased)
        whitener = dd.rounded(require(self.basis, "a robust fit").whitener)[kept]
        sizes = np.abs(whitener).max(axis=1)
        return np.linalg.inv(whitener / sizes[:, None]), self.recipe.traits.whole[kept]

    def combined(self, weights: Floats, matrix: Real) -> Floats:
        """Apply rows of weights on the estimates to the residual, a whitener or the null space."""
        return unshifted(weights, matrix, self.recipe.traits.shift)

    def estimable(self, weights: Floats) -> Mask:
        """Tell which rows of weights on the estimates have a value that the data determine."""
        if not self.aliased.any():
            return np.ones(len(weights), np.bool_)
        # A stated base that gave way is 0 by definition. One that has no rows is unknown.
        defined = self.recipe.stated_bases & (self.sizes[:-1] > 0)
        null_space = self.null_space[:, np.flatnonzero(~defined[self.aliased])]
        units = as_divisors(self.sizes)[:-1]
        relations = loadings_from(null_space, self.recipe.traits.shift) * units[:, None]
        leeway = np.outer(
            np.linalg.norm(weights / units, axis=1), np.linalg.norm(relations, axis=0)
        )
        return np.asarray(
            (np.abs(self.combined(weights, null_space)) <= _NO_SHARE * leeway).all(axis=1)
        )

    @cached_property
    def predictor(self) -> Predictor:
        resolution = self.recipe.traits.resolution
        leeway = 100 * (resolution * self.sizes) @ np.abs(dd.rounded(self.null_space))
        return Predictor(
            self.recipe,
            self.on_rows(self.residual_weights),
            self.on_rows(self.null_space) if len(leeway) else None,
            leeway,
            max(1e-10, 10 * float(resolution.max())),
            self.unseen if self.unseen is not None and len(self.unseen) else None,
        )


def entangled(null_space: Real, sizes: Floats) -> Mask:
    """Mark the columns that have a share in some exact relation."""
    shares = np.abs(dd.rounded(null_space)) * sizes[:, None]
    return np.asarray((shares > _NO_SHARE * shares.max(axis=0, initial=0.0)).any(axis=1))
