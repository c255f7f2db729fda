"""One choice of terms, from one training set's moments."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError
from leastwise.estimators.model import Curve
from leastwise.moments import double_double as dd
from leastwise.moments.factorisation import factorise
from leastwise.moments.gram import Gram
from leastwise.moments.sums import Moments
from leastwise.passes.training import Sample
from leastwise.solvers import subsets
from leastwise.solvers.least_squares import Solution, least_squares
from leastwise.solvers.subsets import Problem, Search, Subset
from leastwise.validation.curves import held_out_squares, simplest_within, validation_curve

CRITERIA = ("aic", "bic", "adj_r2", "cv")


@dataclass(frozen=True)
class Choice:
    winner: Subset
    search: Search
    curve: Curve | None
    """Over the sizes of `search.best`, if held-out rows chose among them."""


@dataclass(frozen=True)
class Rule:
    """A way of choosing among a recipe's terms."""

    recipe: Recipe
    needs: tuple[frozenset[int], ...]
    keep: frozenset[int]
    by: str
    method: str
    time_limit: float | None
    validation: Moments | None = None

    def choose(
        self, sample: Sample, progress: Callable[[float], None] | None = None, rivals: bool = False
    ) -> Choice:
        gram = sample.scan.gram(sample.total)
        problem = self._problem(gram)
        search = self._search(problem, gram, progress, rivals)
        if self.by != "cv":
            criterion = self.criterion(gram)
            scores = np.array([criterion(subset.rss, subset.size) for subset in search.best])
            return Choice(search.best[int((scores <= scores.min() + 1e-9).argmax())], search, None)
        if self.validation is None:
            curve = self.curve(sample, search)
        else:
            slopes = subsets.path_coefficients(problem, search.best)
            squares = held_out_squares(sample, lambda _: slopes, sample.total, self.validation)
            curve = Curve(_sizes(search), squares / self.validation.weight, squares * np.nan)
        return Choice(search.best[simplest_within(curve, 0)], search, curve)

    def curve(self, sample: Sample, search: Search) -> Curve:
        """Score each size by searching afresh in each inner fold."""
        sizes = _sizes(search)
        return validation_curve(sample, sizes, partial(self._slopes_by_size, sizes))

    def criterion(self, gram: Gram) -> Callable[[float, int], float]:
        """Up to a constant, and on the scale of AIC, which also steers a search for `cv`."""
        n, spare = gram.n, gram.n - gram.intercept
        cost = math.log(n) if self.by == "bic" else 2.0

        def criterion(rss: float, size: int) -> float:
            misfit = n * math.log(max(rss, np.finfo(float).tiny))
            if self.by == "adj_r2":
                return misfit - n * math.log(spare - size) if size < spare else math.inf
            return misfit + cost * size

        return criterion

    def solution(self, gram: Gram, terms: Sequence[int]) -> Solution:
        """Fit some terms, with a row in each matrix for all the recipe's columns."""
        chosen = [column for term in terms for column in self.recipe.layout.terms[term].columns]
        columns = np.array([*range(gram.intercept), *chosen, len(gram) - 1])
        solution = least_squares(gram.take(columns))

        def widened(matrix: dd.Real) -> dd.Real:
            wide = dd.zeros((len(gram), matrix.shape[1]), gram.precision > 0)
            wide[columns] = matrix
            return cast(dd.Real, wide)

        names = ("residual", "whitener", "null_space")
        return replace(solution, **{name: widened(getattr(solution, name)) for name in names})  # type: ignore[arg-type]

    def _slopes_by_size(self, sizes: Floats, gram: Gram) -> Floats:
        problem = self._problem(gram)
        search = self._search(problem, gram)
        # A fold may have no model of some size; its next smaller one stands in.
        nearest = np.maximum(np.searchsorted(_sizes(search), sizes, "right") - 1, 0)
        return subsets.path_coefficients(problem, search.best)[nearest]

    def _search(
        self,
        problem: Problem,
        gram: Gram,
        progress: Callable[[float], None] | None = None,
        rivals: bool = False,
    ) -> Search:
        search = subsets.search(
            problem,
            self.method,
            self.criterion(gram),
            time_limit=self.time_limit,
            progress=progress,
            rivals=rivals,
        )
        if not search.best:
            raise LeastwiseError("the terms in keep leave no row to judge a model by; keep fewer.")
        return search

    def _problem(self, gram: Gram) -> Problem:
        first = int(gram.intercept)
        factor, noise = _rough_factor(gram) if len(gram) > gram.n else _exact_factor(gram)
        terms = tuple(tuple(c - first for c in term.columns) for term in self.recipe.layout.terms)
        return Problem(factor, noise, terms, self.needs, self.keep, max(gram.n - first - 1, 0))


def _sizes(search: Search) -> Floats:
    return np.array([subset.size for subset in search.best], np.float64)


def _exact_factor(gram: Gram) -> tuple[Floats, Floats]:
    """Return the triangular factor without the intercept, and each column's rounding."""
    factors, first = factorise(gram), int(gram.intercept)
    kept = np.flatnonzero(~factors.aliased[:-1])[first:]
    combinations = factors.combinations if gram.precision else factors.combinations.high
    rows = dd.rounded(gram.times(combinations[:, kept])) / np.sqrt(factors.squares[kept])
    last = np.append(np.zeros(len(gram) - 1), math.sqrt(factors.squares[-1]))
    own = gram.traits.resolution * gram.norms()
    noise = np.where(factors.aliased, own @ np.abs(factors.combinations.high), own)
    return np.vstack([rows.T, last])[:, first:], noise[first:-1]


def _rough_factor(gram: Gram) -> tuple[Floats, Floats]:
    """With more columns than rows, most are aliased in any order, so pivot rather than prove."""
    centred = gram.centred()
    lengths = np.sqrt(centred.diagonal())
    units = np.where(lengths > 0, lengths, 1.0)
    triangle, pivots, rank, _ = lapack.dpstrf(centred / np.outer(units, units), tol=1e-13)
    factor = np.zeros((max(rank, 1), len(centred)))
    factor[:rank, pivots - 1] = np.triu(triangle[:rank])
    return factor * lengths, 1e-6 * lengths[:-1]
