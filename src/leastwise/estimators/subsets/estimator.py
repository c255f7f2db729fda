"""Least squares on the terms that a search chooses."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError, check_time_limit, counted, one_of, whole_number
from leastwise.estimators.least_squares import fit_columns
from leastwise.estimators.subsets.problem import most_columns, problem_of
from leastwise.estimators.tuning import ValidationCurve
from leastwise.model import notes
from leastwise.model.estimate import Choice, Estimate
from leastwise.moments.gram import Gram
from leastwise.passes.training import TrainingSet
from leastwise.solvers import subsets
from leastwise.solvers.least_squares import least_squares
from leastwise.solvers.subsets import METHODS, Budget, Problem, SearchResult, Subset
from leastwise.solvers.wide_table import WideTable
from leastwise.tables.source import Source

_CRITERIA = {"aic": "AIC", "bic": "BIC", "adj_r2": "adjusted R²", "cv": "cross-validation"}
_VALIDATION = "validation"
_FEWEST_TO_TUNE = 3
_Columns = Gram | WideTable
Chosen = TypeVar("Chosen", bound=Estimate)


@dataclass(frozen=True, kw_only=True)
class Selected(Estimate):
    """The winner's estimate, with the search that it won."""

    by: str
    winner: Subset
    search: SearchResult
    curve: ValidationCurve | None
    """Over the sizes of `search.best`, if held-out rows chose among them."""
    total: float
    """The sum of squares that no term explains."""
    weight: float

    @property
    def judge(self) -> str:
        return _CRITERIA.get(self.by, "the validation part")


@dataclass(frozen=True)
class SubsetSearch:
    """Every candidate uses the rows that are complete in all the terms."""

    by: str | None = None
    method: str = "auto"
    keep: Sequence[str] = ()
    validation: Source | None = None
    tuning_folds: int | str | None = None
    time_limit: float | None = None
    max_size: int | None = None
    steered_by: str | None = None
    """The criterion that guides the search, if not the one that judges it."""
    _recipes: dict[tuple[int, ...], tuple[Recipe, Recipe]] = field(
        default_factory=dict, compare=False, repr=False
    )

    def __post_init__(self) -> None:
        if self.by is not None:
            one_of("by", self.by, tuple(_CRITERIA))
        one_of("method", self.method, METHODS)
        if not isinstance(self.keep, list | tuple | set) or not all(
            isinstance(k, str) for k in self.keep
        ):
            raise LeastwiseError(f'keep must list terms, as keep=["x"], not {self.keep!r}.')
        check_time_limit(self.time_limit)
        if self.max_size is not None:
            whole_number("max_size", self.max_size, 0)
        if self.validation is not None and self.by in ("aic", "adj_r2"):
            raise LeastwiseError(
                f"validation chooses the size in place of by={self.by!r}; drop one."
            )

    def fit(self, rows: TrainingSet) -> Selected:
        recipe, by = rows.whole.recipe, self._judge(rows)
        if by == "cv":
            rows = rows.tuned_on(self.tuning_folds)
        elif self.tuning_folds is not None:
            raise LeastwiseError("tuning_folds only applies with by='cv' and no validation part.")
        columns = rows.gram if rows.wide is None else rows.wide.table
        watch = None if rows.is_refit else rows.whole.runner.progress
        if rows.without is None and len(recipe.names) < columns.n:
            least_squares(rows.gram)  # settles the precision for all its subsets, in any fold
        problem = problem_of(recipe, columns, self.keep, self.max_size)
        progress = None if watch is None else lambda done: watch("Searching", done, 1.0)
        rivals = not rows.is_refit and by not in ("cv", _VALIDATION)
        search = self._search(by, problem, columns, _budget(rows, inner=False), progress, rivals)
        curve = None
        if by == "cv":
            curve = self._curve(rows, by, search)
        elif self.validation is not None:
            slopes = subsets.path_coefficients(problem, search.best)
            curve = ValidationCurve.of_other_rows(self.validation, rows, _sizes(search), slopes)
        if curve is None:
            scores = np.array(
                [
                    criterion(by, columns.n, columns.intercept)(one.rss, one.size)
                    for one in search.best
                ]
            )
            winner = search.best[int((scores <= scores.min() + 1e-9).argmax())]
        else:
            winner = search.best[curve.simplest_within(0)]
        estimate = self.fit_terms(winner.terms, rows)
        selected = Selected(
            **vars(estimate),
            by=by,
            winner=winner,
            search=search,
            curve=curve,
            total=float(problem.factor[:, -1] @ problem.factor[:, -1]),
            weight=columns.weight,
        )
        caveat = (
            f"These terms were chosen by {selected.judge} from "
            f"{counted(len(recipe.layout.terms), 'term')}, so ordinary errors and p-values would "
            "be wrong, and the fit to these rows flatters the model."
        )
        return as_selected(selected).with_notes(caveat)

    def fit_terms(self, terms: tuple[int, ...], rows: TrainingSet) -> Estimate:
        offered = rows.whole.recipe
        # Folds mostly choose alike, and a recipe is slower to lay out than to fit.
        if terms not in self._recipes or self._recipes[terms][0] is not offered:
            self._recipes[terms] = offered, offered.only(terms)
        recipe = self._recipes[terms][1]
        if rows.wide is None:
            moments = offered.moments_of(terms, rows.moments)
        else:
            moments = rows.wide.moments(recipe, rows.precision)
        gram = recipe.gram(moments, rows.whole.row_filter.weights is not None)
        gram = gram.with_drift(recipe.coded_drift(rows.counts.drift))
        return fit_columns(rows, recipe, moments, gram)

    def _curve(self, rows: TrainingSet, by: str, search: SearchResult) -> ValidationCurve:
        """Score each size by searching afresh in each inner fold."""
        sizes = _sizes(search)
        slopes = partial(
            self._slopes_by_size, rows.whole.recipe, by, _budget(rows, inner=True), sizes
        )
        return ValidationCurve.of_inner_folds(rows, sizes, slopes)

    def _judge(self, rows: TrainingSet) -> str:
        """An information criterion rewards a near-perfect fit, which many columns reach by luck."""
        if self.validation is not None:
            return _VALIDATION
        if self.by == "cv":
            return "cv"
        recipe, held = rows.whole.recipe, rows.whole.table.held
        columns = len(recipe.names) - recipe.formula.intercept
        if self.by is None and held is not None and 2 * columns > held.height > _FEWEST_TO_TUNE:
            return "cv"  # known without moments, so that folds are summed in the same pass
        n = rows.moments.n if rows.wide is None and rows.without is None else rows.counts.used
        if self.by is None:
            return "cv" if 2 * columns > n > _FEWEST_TO_TUNE else "bic"
        if columns > n:
            raise LeastwiseError(
                f"{_CRITERIA[self.by]} cannot choose among {columns:,} columns with only "
                f"{counted(n, 'row')}: it would fit the noise. Use by='cv'."
            )
        return self.by

    def _slopes_by_size(
        self, recipe: Recipe, by: str, budget: Budget, sizes: Floats, columns: _Columns
    ) -> Floats:
        problem = replace(
            problem_of(recipe, columns, self.keep, self.max_size),
            max_size=min(int(sizes[-1]), most_columns(columns)),
        )
        search = self._search(by, problem, columns, budget)
        # A fold may have no model of some size; its next smaller one stands in.
        nearest = np.maximum(np.searchsorted(_sizes(search), sizes, "right") - 1, 0)
        return subsets.path_coefficients(problem, search.best)[nearest]

    def _search(
        self,
        by: str,
        problem: Problem,
        columns: _Columns,
        budget: Budget,
        progress: Callable[[float], None] | None = None,
        rivals: bool = False,
    ) -> SearchResult:
        search = subsets.search(
            problem,
            self.method,
            criterion(self.steered_by or by, columns.n, columns.intercept),
            time_limit=self.time_limit,
            progress=progress,
            rivals=rivals,
            budget=budget,
        )
        if not search.best:
            raise LeastwiseError(
                "the terms in keep are more than max_size allows, or leave no row to judge a "
                "model by; keep fewer."
            )
        return search


@dataclass(frozen=True)
class FixedTerms:
    """Least squares on a search's winner, as if it had been named beforehand."""

    search: SubsetSearch
    terms: tuple[int, ...]

    def fit(self, rows: TrainingSet) -> Estimate:
        return self.search.fit_terms(self.terms, rows)


def as_selected(estimate: Chosen) -> Chosen:
    """Take from a least-squares estimate what a search has spoilt."""
    description = replace(estimate.description, choice=Choice.TERMS)
    return replace(estimate, description=description, covariance=notes.spoilt_by("selected"))


def criterion(by: str, n: int, intercept: bool) -> Callable[[float, int], float]:
    """Up to a constant, and on the scale of AIC, which also steers a search for held-out rows."""
    spare, cost = n - intercept, math.log(n) if by == "bic" else 2.0

    def score(rss: float, size: int) -> float:
        misfit = n * math.log(max(rss, np.finfo(float).tiny))
        if by == "adj_r2":
            return misfit - n * math.log(spare - size) if size < spare else math.inf
        return misfit + cost * size

    return score


def _budget(rows: TrainingSet, inner: bool) -> Budget:
    """Among many columns for so few rows, bounds hardly prune and a long search finds only luck."""
    if 2 * len(rows.whole.recipe.names) > rows.counts.used:
        return subsets.SMALL_BUDGET
    return subsets.MEDIUM_BUDGET if inner else subsets.LARGE_BUDGET


def _sizes(search: SearchResult) -> Floats:
    return np.array([subset.size for subset in search.best], np.float64)
