"""What absorbed factors add to leverages, and to the errors of clustered rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from leastwise.arrays import Floats, as_divisors
from leastwise.design.absorbed import AbsorbedRecipe
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.frame.level_index import LevelIndex
from leastwise.frame.rows import Rows
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns
from leastwise.passes.absorbed import Nesting
from leastwise.passes.scan import Scan
from leastwise.solvers.absorbed.equations import LevelEquations, LevelLeverages
from leastwise.solvers.absorbed.graph import as_dense
from leastwise.solvers.absorbed.reduced import MAX_DENSE

_MOST_CROSSING, _MOST_EFFECTS = 1000, 2**25


@dataclass(frozen=True)
class FactorLeverages:
    """Gives the leverage that the factors lend to rows of weight 1; NaN for one with no level."""

    levels: LevelLeverages
    factors: int

    @classmethod
    def of(cls, estimate: Estimate) -> "FactorLeverages":
        equations = _equations(estimate)
        if not equations.has_leverages:
            raise LeastwiseError(
                "this needs each row's leverage, which is out of reach with more than "
                f"{MAX_DENSE:,} absorbed levels outside the widest factor. For robust errors, use "
                'errors="HC1" or cluster=; for validation, a number of folds.'
            )
        return cls(equations.leverages(), len(equations.weights))

    def __call__(self, columns: Columns, rows: slice) -> Floats:
        groups = columns.groups[-self.factors :]
        known = np.logical_and.reduce([group.codes[rows] < group.cells - 2 for group in groups])
        leverages = np.full(len(known), np.nan)
        leverages[known] = self.levels([group.codes[rows][known] for group in groups])
        return leverages


@dataclass(frozen=True)
class ClusteredFactors:
    """Which factors are nested in which clusterings: each of their levels lies in one cluster."""

    recipe: AbsorbedRecipe
    equations: LevelEquations
    nested: dict[str, set[int]]

    @classmethod
    def of(cls, estimate: Estimate, scan: Scan, columns: Sequence[str]) -> "ClusteredFactors":
        recipe, equations = cast(AbsorbedRecipe, estimate.recipe), _equations(estimate)
        names = [factor.index.names for factor in recipe.factors]
        nested, unknown = {column: set[int]() for column in columns}, []
        for column in columns:
            for factor, own in enumerate(names):
                if column in own or (
                    (column,) in names and equations.is_nested(factor, names.index((column,)))
                ):
                    nested[column].add(factor)
                elif (column,) not in names:
                    unknown.append((column, factor))
        if unknown:
            pairs = [(recipe.factors[factor].index, column) for column, factor in unknown]
            for (column, factor), found in zip(
                unknown, scan.reduce(partial(_nesting, pairs)), strict=True
            ):
                if found.seen is not None:
                    nested[column].add(factor)
        return cls(recipe, equations, nested)

    @property
    def uncounted(self) -> int:
        """How many of the levels CR1 leaves out of its count of coefficients, as fixest does."""
        nested, rank = set().union(*self.nested.values()), self.equations.rank
        others = (w for factor, w in enumerate(self.equations.weights) if factor not in nested)
        return max(0, rank - 1 - sum(int(np.count_nonzero(weights)) - 1 for weights in others))

    def any_cross(self, columns: Sequence[str]) -> bool:
        """Tell whether some factor has a level in several of these clusters."""
        return any(len(self.nested[column]) < len(self.recipe.factors) for column in columns)

    def crossing(self, columns: Sequence[str], most: float = _MOST_CROSSING) -> Floats | None:
        """Return orthonormal combinations of raw columns that span what the factors that cross
        these clusters add to the nested ones; None if their levels are too many.

        Leaving a cluster out moves such factors' effects. A nested one's levels just go with it.
        """
        equations, factors = self.equations, self.recipe.factors
        nested = sorted(set.intersection(*(self.nested[column] for column in columns)))
        crossing = [factor for factor in range(len(factors)) if factor not in nested]
        sizes = [len(factor.index) for factor in factors]
        count = sum(sizes[factor] for factor in crossing)
        if count > min(most, _MOST_CROSSING) or count * sum(sizes) > _MOST_EFFECTS:
            return None
        effects = {factor: np.zeros((size, 0)) for factor, size in enumerate(sizes)}
        if crossing:
            sums = [
                np.hstack([as_dense(equations.block(i, j)) for j in crossing])
                for i in range(len(factors))
            ]
            products = np.vstack([sums[factor] for factor in crossing])
            lengths = np.sqrt(products.diagonal())
            edges = np.cumsum([sizes[factor] for factor in crossing])
            effects = dict(zip(crossing, np.split(np.eye(count), edges[:-1]), strict=True))
            if nested:
                fitted = equations.among(nested).project([sums[i] for i in nested], 1e-13 * lengths)
                effects |= {i: -one for i, one in zip(nested, fitted.effects, strict=True)}
                products -= fitted.products
            lengths = as_divisors(lengths)
            squares, axes = np.linalg.eigh(products / np.outer(lengths, lengths))
            whitener = (axes / lengths[:, None])[:, squares > 1e-10] / np.sqrt(
                squares[squares > 1e-10]
            )
            effects = {factor: one @ whitener for factor, one in effects.items()}
        levels = [factor.in_cells(effects[place].T) for place, factor in enumerate(factors)]
        terms = np.zeros((len(levels[0]), self.recipe.layout.coding.raw_width))
        return dd.rounded(dd.joined(terms, *levels)).T


def _equations(estimate: Estimate) -> LevelEquations:
    if estimate.within is None or estimate.within.equations is None:
        raise LeastwiseError(
            "this needs the leverages of the absorbed levels, which were too many to save. Fit the "
            "model again, and ask that one."
        )
    return estimate.within.equations


def _nesting(pairs: Sequence[tuple[LevelIndex, str]], rows: Rows) -> tuple[Nesting, ...]:
    return tuple(Nesting.of(index, column, rows) for index, column in pairs)
