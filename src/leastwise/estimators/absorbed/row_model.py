"""What absorbed levels, which have no coordinates, add to leverages and to clustered errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from leastwise.arrays import Floats, as_dense, as_divisors
from leastwise.errors import LeastwiseError
from leastwise.estimators import driver
from leastwise.estimators.absorbed.passes import ClustersOfLevels
from leastwise.estimators.absorbed.recipe import AbsorbedRecipe
from leastwise.estimators.absorbed.within import WithinGram
from leastwise.frame.level_index import LevelIndex
from leastwise.frame.levels import UnseenLevel
from leastwise.frame.rows import Rows
from leastwise.model.absent import require
from leastwise.model.estimate import Estimator
from leastwise.model.row_model import ClusteredLevels, RowModel
from leastwise.model.whitening import LevelLeverages
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns
from leastwise.passes.fingerprint import Fingerprint
from leastwise.passes.scan import Scan
from leastwise.passes.training import TrainingSet
from leastwise.solvers.absorbed.equations import LevelEquations, LeverageTables
from leastwise.solvers.absorbed.reduced import MAX_DENSE

_MOST_CROSSING, _MOST_EFFECTS = 1000, 2**25

# With more levels than this outside the widest factor, leverages cost more than the fit.
_FEW_LEVELS = 1000


@dataclass(frozen=True, kw_only=True)
class AbsorbedRows(RowModel):
    gram: WithinGram
    equations: LevelEquations | None
    """None if they were too large to save."""
    estimator: Estimator
    projects: bool = True

    @property
    def recipe(self) -> AbsorbedRecipe:
        return cast(AbsorbedRecipe, self.coefficients.recipe)

    @property
    def has_cheap_leverages(self) -> bool:
        return self.equations is not None and self.equations.narrow_levels <= _FEW_LEVELS

    @property
    def constant_variance(self) -> float:
        return 1 / self.gram.weight

    def level_leverages(self) -> LevelLeverages:
        equations = self.required_equations()
        if not equations.has_leverages:
            raise LeastwiseError(
                "this needs each row's leverage, which is out of reach with more than "
                f"{MAX_DENSE:,} absorbed levels outside the widest factor. For robust errors, use "
                'errors="HC1" or cluster=; for validation, a number of folds.'
            )
        return FactorLeverages(equations.leverages(), len(equations.weights))

    def lent_leverages(self, columns: Columns) -> Floats | float:
        """This is exact for one factor, and for several that cross evenly."""
        factors, constant = self.recipe.factors, self.constant_variance
        leverages = np.full(len(columns), constant)
        for factor, group in zip(factors, columns.groups[-len(factors) :], strict=True):
            own = 1 / as_divisors(factor.weights) - constant
            leverages += np.append(own, [0.0, 0.0])[group.codes]
        return leverages

    def levels_among(self, scan: Scan, clusters: Sequence[str]) -> ClusteredLevels:
        return ClusteredFactors.of(self, scan, clusters)

    def confirms(self, scan: Scan) -> bool:
        """A change in the absorbed levels shows in the residuals."""
        predictor = self.coefficients.predictor
        try:
            found = scan.reduce(
                partial(Fingerprint.of_combinations, self.recipe, predictor.residual_weights)
            )
        except UnseenLevel:
            return False
        own = Fingerprint.of_residuals(self.sums.n, self.sums.rss)
        return own.agrees_with(found, 1e-9, 1e-12 * self.gram.norms[-1])

    def required_equations(self) -> LevelEquations:
        if self.equations is None:
            raise LeastwiseError(
                "this needs the leverages of the absorbed levels, which were too many to save. Fit "
                "the model again, and ask that one."
            )
        return self.equations


@dataclass(frozen=True)
class FactorLeverages:
    """Gives the leverage that the factors lend to rows of weight 1; NaN for one with no level."""

    levels: LeverageTables
    factors: int

    def __call__(self, columns: Columns, rows: slice) -> Floats:
        groups = columns.groups[-self.factors :]
        known = np.logical_and.reduce([group.codes[rows] < group.cells - 2 for group in groups])
        leverages = np.full(len(known), np.nan)
        leverages[known] = self.levels([group.codes[rows][known] for group in groups])
        return leverages


@dataclass(frozen=True)
class ClusteredFactors(ClusteredLevels):
    """Which factors are nested in which clusterings: each of their levels lies in one cluster."""

    rows: "AbsorbedRows"
    equations: LevelEquations
    nested: dict[str, set[int]]

    @classmethod
    def of(cls, rows: "AbsorbedRows", scan: Scan, columns: Sequence[str]) -> "ClusteredFactors":
        recipe, equations = rows.recipe, rows.required_equations()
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
        return cls(rows, equations, nested)

    @property
    def uncounted(self) -> int:
        """As in fixest, the levels of factors that are nested in the clusters."""
        nested, rank = set().union(*self.nested.values()), self.equations.rank
        others = (w for factor, w in enumerate(self.equations.weights) if factor not in nested)
        return max(0, rank - 1 - sum(int(np.count_nonzero(weights)) - 1 for weights in others))

    def any_cross(self, columns: Sequence[str]) -> bool:
        return any(len(self.nested[column]) < len(self.rows.recipe.factors) for column in columns)

    def undetermined_by(self, some_rows: Scan) -> Floats:
        basis, gram = require(self.rows.coefficients.basis, "clustering"), self.rows.gram
        scan = some_rows.through(self.rows.recipe.offered)
        try:
            without, _ = driver.run(self.rows.estimator, TrainingSet.of(scan))
        except LeastwiseError:  # these rows determine nothing
            return np.eye(basis.rank)
        relations = without.coefficients.null_space
        # Against the size of its parts, a relation that holds in all the rows comes to nothing.
        sizes = as_divisors(gram.lengths @ np.abs(dd.rounded(relations)))
        return gram.inner(basis.whitener, relations) / sizes

    def crossing(self, columns: Sequence[str], most: float) -> Floats | None:
        """They span what crossing factors add to nested ones, which go with their cluster."""
        equations, factors = self.equations, self.rows.recipe.factors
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
        terms = np.zeros((len(levels[0]), self.rows.recipe.layout.coding.raw_width))
        return dd.rounded(dd.joined(terms, *levels)).T


def _nesting(pairs: Sequence[tuple[LevelIndex, str]], rows: Rows) -> tuple[ClustersOfLevels, ...]:
    return tuple(ClustersOfLevels.of(index, column, rows) for index, column in pairs)
