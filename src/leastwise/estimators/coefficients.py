"""A model's coefficients: their values, what the data determine, and their products with rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Indices, Mask, as_divisors
from leastwise.caching import cached_property
from leastwise.design.recipe import Recipe
from leastwise.frame.rows import Rows
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns, Combinations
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
    effects: Floats
    """The coefficients' coordinates."""
    loadings: Floats
    """L, such that the estimates are L times the effects, and (X'WX)^-1 = LL'."""

    @classmethod
    def of(cls, recipe: Recipe, whitener: Real, effects: Floats) -> "Basis":
        return cls(whitener, effects, loadings_from(whitener, recipe.traits.shift))

    @classmethod
    def of_solution(cls, solution: Solution) -> "Basis":
        return cls(solution.whitener, solution.effects, solution.loadings)

    @property
    def rank(self) -> int:
        return len(self.effects)


@dataclass(frozen=True)
class Coefficients:
    """Of a recipe's shifted columns [X y]. Each matrix has a row for each of those."""

    recipe: Recipe
    residual: Real
    """One column, (-b, 1): the combination that gives a row's residual."""
    null_space: Real
    """Combinations of X's columns that vanish, one for each aliased column."""
    aliased: Mask
    sizes: Floats
    """Each column's root mean square, before it was shifted."""
    scale: Floats
    """Powers of two near the raw columns' norms."""
    weighted: bool = False
    unseen: Indices | None = None
    """Raw indicators that no row filled, where the null space does not tell of them."""

    @classmethod
    def of(cls, recipe: Recipe, estimates: Floats) -> "Coefficients":
        """From estimates in the data's own terms, one for each of the recipe's names."""
        residual = np.append(-np.asarray(estimates, np.float64), 1.0)
        if recipe.formula.intercept:
            residual[0] += residual @ recipe.traits.shift
        size, scale = len(residual), np.ones(recipe.layout.coding.raw_width)
        none = np.zeros(size - 1, np.bool_)
        return cls(recipe, residual[:, None], np.empty((size, 0)), none, np.ones(size), scale)

    @classmethod
    def of_moments(
        cls,
        recipe: Recipe,
        moments: Moments,
        gram: Gram,
        residual: Real,
        null_space: Real | None = None,
        aliased: Mask | None = None,
    ) -> "Coefficients":
        """Without a null space, only the cells that no row filled are undetermined."""
        unseen = None
        if null_space is None or aliased is None:
            null_space, aliased = np.empty((len(gram), 0)), np.zeros(len(gram) - 1, np.bool_)
            unseen = np.flatnonzero(recipe.indicators & (moments.squares() == 0))
        sizes, weighted = gram.norms() / np.sqrt(moments.weight), gram.weighted
        return cls(recipe, residual, null_space, aliased, sizes, moments.scale(), weighted, unseen)

    @cached_property
    def estimates(self) -> Floats:
        """In the data's own terms; 0 where aliased."""
        return estimates_from(self.residual, self.recipe.traits.shift)

    @property
    def precise(self) -> bool:
        return isinstance(self.residual, dd.DoubleDouble)

    def on_rows(self, *matrices: Real) -> Combinations:
        """Make some matrices, such as the residual and a whitener, ready to multiply rows."""
        raw = self.recipe.layout.coding.on_raw(dd.joined(*matrices))
        levels = len(raw) - len(self.scale)  # of absorbed factors
        return Combinations(raw, np.append(self.scale, np.ones(levels)) if levels else self.scale)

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
    def predictor(self) -> "Predictor":
        resolution = self.recipe.traits.resolution
        leeway = 100 * (resolution * self.sizes) @ np.abs(dd.rounded(self.null_space))
        return Predictor(
            self.recipe,
            self.on_rows(self.residual),
            self.on_rows(self.null_space) if len(leeway) else None,
            leeway,
            max(1e-10, 10 * float(resolution.max())),
            self.unseen if self.unseen is not None and len(self.unseen) else None,
        )


def entangled(null_space: Real, sizes: Floats) -> Mask:
    """Mark the columns that have a share in some exact relation."""
    shares = np.abs(dd.rounded(null_space)) * sizes[:, None]
    return np.asarray((shares > _NO_SHARE * shares.max(axis=0, initial=0.0)).any(axis=1))


@dataclass(frozen=True)
class Predictor:
    """The coefficients' value on any rows, and whether the training data determine it."""

    recipe: Recipe
    residual: Combinations
    relations: Combinations | None
    """Combinations that were zero in every training row. A row that breaks one is undetermined."""
    leeway: Floats
    """How far each relation may be broken by the rounding of the data alone."""
    resolution: float
    unseen: Indices | None
    """Raw indicators that no training row filled."""

    @property
    def always_determined(self) -> bool:
        return self.relations is None and self.unseen is None

    def columns(self, rows: Rows, response: bool = True) -> Columns:
        return self.recipe.columns(rows, self.residual.precise, response)

    def residuals(self, columns: Columns) -> Floats:
        """Return the response less its prediction; NaN where that is not determined."""
        residuals: Floats = columns.times(self.residual)[0]
        if not self.always_determined:
            residuals[self.undetermined(columns)] = np.nan
        return residuals

    def predictions(self, rows: Rows) -> Floats:
        """On the model's scale; NaN where they are not determined."""
        return 0.0 - self.residuals(self.columns(rows, response=False))

    def undetermined(self, columns: Columns) -> Mask:
        broken: Any = np.zeros(len(columns), np.bool_)
        if self.relations is not None:
            sizes = replace(
                self.relations, coefficients=abs(dd.rounded(self.relations.coefficients))
            )
            allowed = self.leeway[:, None] + self.resolution * columns.magnitudes().times(sizes)
            broken = (np.abs(columns.times(self.relations)) > allowed).any(axis=0)
        if self.unseen is not None:
            broken |= columns.fills(self.unseen, len(self.residual.scale))
        return np.asarray(broken)

    def pruned(self) -> "Predictor":
        """Leave out the terms whose coefficients are all zero, so that their gaps do no harm."""
        terms, used = self.recipe.layout.terms, dd.rounded(self.residual.coefficients)[:, 0] != 0
        if self.relations is not None:
            used |= dd.rounded(self.relations.coefficients).any(axis=1)
        before = np.append(0, used.cumsum()).tolist()
        kept = [i for i, term in enumerate(terms) if before[term.raw.stop] > before[term.raw.start]]
        return self if len(kept) == len(terms) else self.only(kept)

    def only(self, kept: Sequence[int]) -> "Predictor":
        """Return the predictor of some terms, with their coefficients as they are."""
        raw = self.recipe.raw_columns_of(kept)

        def taken(whole: Combinations) -> Combinations:
            return Combinations(whole.coefficients[raw], whole.scale[raw])

        return replace(
            self,
            recipe=self.recipe.only(kept),
            residual=taken(self.residual),
            relations=self.relations and taken(self.relations),
            unseen=None if self.unseen is None else np.flatnonzero(np.isin(raw, self.unseen)),
        )
