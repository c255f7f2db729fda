"""The estimate that indicators for the levels would give, without their columns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.arrays import Indices
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError, counted, listed
from leastwise.estimators.absorbed.passes import sum_codes
from leastwise.estimators.absorbed.recipe import AbsorbedRecipe, Factor, WithoutSingletons
from leastwise.estimators.absorbed.row_model import AbsorbedRows
from leastwise.estimators.absorbed.within import Absorption, WithinProducts
from leastwise.estimators.aliasing import solve_gram
from leastwise.estimators.least_squares import classical, figures, solution_notes
from leastwise.frame.level_index import LevelIndex
from leastwise.model import notes
from leastwise.model.coefficients import Coefficients
from leastwise.model.estimate import Description, Estimate
from leastwise.model.likelihood import Likelihood
from leastwise.model.options import Options
from leastwise.moments import double_double as dd
from leastwise.moments.gram import Gram
from leastwise.moments.sums import Moments
from leastwise.passes.fingerprint import Fingerprint
from leastwise.passes.levels import count_levels
from leastwise.passes.scan import RowCounts, Scan
from leastwise.passes.training import TrainingSet
from leastwise.results import number, ratio
from leastwise.solvers.absorbed.graph import without_singletons
from leastwise.solvers.least_squares import Solution

# Each level's effect on each column is held, several times over.
_MOST_EFFECTS = 2**28


@dataclass(frozen=True)
class Absorbing:
    @classmethod
    def of(cls, options: Options) -> "Absorbing":
        if options.penalty is not None or options.loss != "squared":
            asked = "a penalty" if options.penalty else f"loss {options.loss!r}"
            raise LeastwiseError(
                f"absorbed factors are for plain least squares, not for {asked}. Write them as "
                "terms, as + C(firm)."
            )
        return cls()

    def fit(self, rows: TrainingSet) -> Estimate:
        return self.with_moments(rows)[0]

    def with_moments(self, rows: TrainingSet) -> tuple[Estimate, Moments]:
        """Also return the moments of the rows that it kept, with nothing absorbed."""
        rows = rows.spooled()
        plain = rows.whole.recipe.with_intercept()
        # A singleton moves no other estimate, and in a fold it may predict a held-out row.
        levels = FoundLevels.of(rows, plain, keep_singletons=rows.is_refit)
        _require_room(plain, levels)
        absorption = Absorption.of(levels.scan, levels.indices, levels.sizes)
        equations, moments = absorption.equations, absorption.moments
        solution, gram, effects = absorption.solved(
            partial(solve_gram, recipe=plain), rows.precision
        )
        relation: Sequence[Any] = equations.relation() or [None] * len(effects)
        factors = list(map(Factor, levels.indices, equations.weights, effects, relation))
        recipe: Recipe = AbsorbedRecipe.of(plain, factors, plain.formula.absorbed)
        if rows.is_refit:
            recipe = recipe.taking_unseen("null")
        rank = solution.rank + equations.rank
        likelihood = Likelihood(solution.rss, moments.n, rank, moments.log_weights)
        coefficients = Coefficients.of_solution(recipe, moments, gram, solution)
        description = Description(
            f"Least squares absorbing {' and '.join(_described(recipe, factors))}",
            _figures(likelihood, solution, absorption.gram),
            tuple(_notes(recipe, gram, solution, equations.rank_is_exact)),
        )
        return Estimate(
            coefficients,
            description,
            classical(likelihood),
            likelihood,
            WithinProducts(recipe, gram),
            AbsorbedRows(coefficients, likelihood, gram=gram, equations=equations, estimator=self),
            fingerprint=Fingerprint.of_moments(plain, moments),
        ), moments


@dataclass(frozen=True)
class FoundLevels:
    scan: Scan
    """Of the rows to fit."""
    indices: list[LevelIndex]
    """The widest first."""
    sizes: list[Indices]
    """The rows of each level, before any was dropped."""

    @classmethod
    def of(cls, rows: TrainingSet, recipe: Recipe, keep_singletons: bool) -> "FoundLevels":
        names = recipe.formula.absorbed
        seen = rows.first_pass(partial(count_levels, names))
        found = [one.index(own) for one, own in zip(seen, names, strict=True)]
        found.sort(key=lambda pair: -len(pair[0]))
        scan = replace(rows.scan, recipe=recipe)
        levels = cls(scan, [index for index, _ in found], [sizes for _, sizes in found])
        alone = not keep_singletons and min(sizes.min() for sizes in levels.sizes) == 1
        return levels._without_singletons(rows.counts) if alone else levels

    def _without_singletons(self, counts: RowCounts) -> "FoundLevels":
        left = [self.sizes[0] * (self.sizes[0] > 1)]
        if len(self.indices) > 1:
            sums = self.scan.after(counts).reduce(partial(sum_codes, self.indices))
            left = without_singletons(self.sizes, [one.total() for one in sums])
        if not left[0].any():
            names = " or ".join(repr(":".join(index.names)) for index in self.indices)
            raise LeastwiseError(
                f"every row is alone in its level of {names}, or is once the others are dropped, "
                "so nothing is left to fit. Absorb factors whose levels have several rows."
            )
        kept = [(index, sizes > 0) for index, sizes in zip(self.indices, left, strict=True)]
        row_filter = WithoutSingletons.of(self.scan.row_filter, kept)
        return replace(self, scan=replace(self.scan, row_filter=row_filter))


def _require_room(plain: Recipe, levels: FoundLevels) -> None:
    count, width = sum(map(len, levels.indices)), plain.layout.coding.raw_width
    if count * width > _MOST_EFFECTS:
        raise LeastwiseError(
            f"{count:,} absorbed levels times {width:,} columns is past the limit of "
            f"{_MOST_EFFECTS:,}. Absorb the factors among the terms too."
        )


def _described(recipe: Recipe, factors: Sequence[Factor]) -> Iterator[str]:
    levels = {factor.index.names: np.count_nonzero(factor.weights) for factor in factors}
    for names in recipe.formula.absorbed:
        yield f"{':'.join(names)} ({counted(int(levels[names]), 'level')})"


def _figures(likelihood: Likelihood, solution: Solution, plain: Gram) -> dict[str, float | None]:
    within = math.fsum(solution.coordinates**2)
    explained = max(within, plain.centred()[-1, -1] - solution.rss)
    return figures(likelihood, explained, True, solution.digits) | {
        "within_r_squared": number(ratio(within, within + solution.rss))
    }


def _notes(recipe: Recipe, gram: Gram, solution: Solution, exact: bool) -> Iterator[str]:
    explained = dd.rounded(gram.values).diagonal()[:-1] == 0
    if explained.any():
        names = listed(recipe.names_of(explained), 30)
        yield f"Not estimated, because aliased with the absorbed factors: {names}."
    yield from notes.on_aliasing(recipe, solution.aliased & ~explained, solution.df_residual)
    yield from solution_notes(gram, solution)
    for index in recipe.absorbed:
        if any(one.dtype.is_float() and (one != one.floor()).any() for one in index.columns):
            yield (
                f"{':'.join(index.names)} has fractions, and each of its values was absorbed as a "
                "level. To use it as an instrument for x instead, write y ~ w | x ~ z."
            )
    if not exact:
        yield (
            "Some absorbed levels are redundant in ways that no two factors show. They are "
            "counted, so the residual degrees of freedom are a little too few."
        )
