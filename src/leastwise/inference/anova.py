"""What whole terms add to a model: the analysis of variance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError, listed, one_of
from leastwise.model.absent import Absent, require
from leastwise.model.covariance import FTest
from leastwise.model.estimate import Estimate
from leastwise.moments import blas
from leastwise.moments import double_double as dd
from leastwise.moments.double_double import Real
from leastwise.moments.factorisation import factorise
from leastwise.moments.gram import Gram
from leastwise.moments.sums import FULL
from leastwise.results import frame, ratio

_NUMERALS = {"I": 1, "II": 2, "III": 3, "1": 1, "2": 2, "3": 3}
_WHAT = "an analysis of variance"
# Loadings that are more nearly dependent than this leave a test fewer than 10 digits.
_LEAST_PIVOT = 1e-5


@dataclass(frozen=True)
class Contribution:
    sum_sq: float
    test: FTest


_NOTHING = Contribution(math.nan, FTest(math.nan, 0, math.nan, math.nan))


def anova(estimate: Estimate, stated: int | str) -> pl.DataFrame:
    kind = _NUMERALS.get(stated.upper(), stated) if isinstance(stated, str) else stated
    one_of("type", kind, (1, 2, 3))
    estimate = estimate.fixed
    if estimate.recipe.formula.smooths:
        require(estimate.covariance, _WHAT)
        raise LeastwiseError(f"{_WHAT} has no meaning for a fit with s(). Use test(terms=[...]).")
    estimate.refuse_if_restricted(_WHAT)
    if estimate.recipe.repairs.imputed:
        require(estimate.covariance, _WHAT)
    if estimate.normal_errors is None:
        if isinstance(estimate.likelihood, Absent) and not isinstance(estimate.covariance, Absent):
            raise LeastwiseError(
                f"{_WHAT} belongs to least squares, and has no meaning for this fit "
                f"({estimate.description.title}). Use test(terms=[...])."
            )
        require(estimate.likelihood, _WHAT)
    covariance = require(estimate.covariance, _WHAT)
    aliased, terms = estimate.coefficients.aliased, estimate.recipe.layout.terms
    if kind == 1 and not (covariance.spherical or covariance.tests_as_stated):
        raise LeastwiseError(f"type 1 has no form under {covariance.name} errors; use type=2.")
    if kind == 3 and aliased.any():
        raise LeastwiseError(
            "type 3 is undefined with an empty cell or an aliased column "
            f"({listed(estimate.recipe.names_of(aliased))}). Use type 2."
        )
    with blas.threads_for(len(aliased)):
        if covariance.tests_as_stated:
            return _of_stated_hypotheses(estimate, int(kind))
        rows = _sequential(estimate) if kind == 1 else _marginal(estimate, kind == 3)
    squares = np.full(len(rows) + 1, np.nan)
    if covariance.spherical:
        squares[:] = *(row.sum_sq for row in rows), require(estimate.likelihood, _WHAT).rss
    return frame(
        {
            "term": [*(term.label for term in terms), "Residuals"],
            "df": [*(row.test.df for row in rows), covariance.df],
            "sum_sq": squares,
            "f": np.array([*(row.test.f for row in rows), np.nan]),
            "p_value": np.array([*(row.test.p_value for row in rows), np.nan]),
            "partial_eta_squared": np.append(ratio(squares, squares + squares[-1])[:-1], np.nan),
        }
    )


def contribution(
    estimate: Estimate, tested: Sequence[int], later: Sequence[int] = ()
) -> Contribution:
    """Measure what some columns add to all others but the `later` ones."""
    aliased = estimate.coefficients.aliased
    loadings = require(estimate.basis, "a test").loadings
    if not aliased.any() or isinstance(estimate.gram, Absent):
        given, own = ([c for c in some if not aliased[c]] for some in (later, tested))
        found = _from_loadings(estimate, loadings[[*given, *own]], len(given))
        if found[1] or isinstance(estimate.gram, Absent):
            return found[0]
    return _refactorised(estimate, estimate.recipe, estimate.gram, tested, later)


def _from_loadings(estimate: Estimate, loadings: Floats, given: int) -> tuple[Contribution, bool]:
    """The fit's own factorisation holds the answer. Also tell whether it keeps its digits."""
    if len(loadings) == given:
        return _NOTHING, True
    if require(estimate.covariance, "a test").tests_as_stated:
        values = loadings @ require(estimate.basis, "a test").coordinates
        return _tested(estimate, loadings, values, given), True
    loadings = loadings / np.abs(loadings).max(axis=1, keepdims=True)
    lengths = np.linalg.norm(loadings, axis=1)
    directions, accurate = loadings / lengths[:, None], True
    if len(loadings) > 1:
        orthonormal, triangle = np.linalg.qr(directions.T)
        directions, accurate = orthonormal.T, abs(triangle.diagonal()).min() > _LEAST_PIVOT
    coordinates = directions @ require(estimate.basis, "a test").coordinates
    return _tested(estimate, directions, coordinates, given), accurate


def _refactorised(
    estimate: Estimate, recipe: Recipe, gram: Gram, tested: Sequence[int], later: Sequence[int]
) -> Contribution:
    """`recipe` may code the model's raw columns in another way, and `gram` is in that coding."""
    vectors, coordinates, given = _added(gram, tested, later)
    if given == len(coordinates):
        return _NOTHING
    directions = np.empty((len(coordinates), 0))
    least_squares = not isinstance(estimate.likelihood, Absent)
    if not (least_squares and require(estimate.covariance, "a test").spherical):
        basis = require(estimate.basis, "a test")
        directions = _inner(estimate, recipe, gram, vectors, basis.whitener)
        coordinates = coordinates if least_squares else directions @ basis.coordinates
    return _tested(estimate, directions, coordinates, given)


def _added(gram: Gram, tested: Sequence[int], later: Sequence[int]) -> tuple[Real, Floats, int]:
    """Return what each of these columns adds to all before it, as a combination of length 1.

    They come last column first. Also return the response's coordinates, and how many are `later`.
    """
    response = len(gram) - 1
    earlier = np.setdiff1d(np.arange(response), [*tested, *later])
    order = np.array([*earlier, *tested, *later, response], np.intp)
    # The fit has already settled that these moments are precise enough.
    factors = factorise(replace(gram.take(order), precision=FULL))
    found = np.flatnonzero(~factors.aliased[:-1])[::-1]
    found = found[found >= len(earlier)]
    lengths = np.sqrt(factors.squares[found])
    vectors = (factors.combinations[:, found] * (1 / lengths))[np.argsort(order)]
    given = int(np.count_nonzero(found >= len(earlier) + len(tested)))
    return vectors, factors.products[found] / lengths, given


def _inner(estimate: Estimate, recipe: Recipe, gram: Gram, vectors: Real, own: Real) -> Floats:
    """Return the products of combinations of a recipe's columns with some of the estimate's own."""
    if recipe is estimate.recipe:
        return gram.inner(vectors, own)
    return require(estimate.moments, "a test").inner(
        recipe.layout.coding.on_raw(dd.extended(vectors)),
        estimate.coefficients.on_rows(own).coefficients,
    )


def _tested(
    estimate: Estimate, directions: Floats, coordinates: Floats, given: int
) -> Contribution:
    if len(coordinates) == given:
        return _NOTHING
    test = require(estimate.covariance, "a test").test(directions, coordinates, given)
    return Contribution(math.fsum(coordinates[given:] ** 2), test)


def _sequential(estimate: Estimate) -> list[Contribution]:
    coordinates = require(estimate.basis, _WHAT).coordinates
    aliased = estimate.coefficients.aliased
    if aliased.any():  # the fit may have let an earlier column give way to a later one
        factors = factorise(replace(require(estimate.gram, _WHAT), precision=FULL))
        kept = np.flatnonzero(~(aliased := factors.aliased[:-1]))
        coordinates = factors.products[kept] / np.sqrt(factors.squares[kept])
    before = np.append(0, np.cumsum(~aliased))
    spans = (term.columns for term in estimate.recipe.layout.terms)
    each = (coordinates[before[span.start] : before[span.stop]] for span in spans)
    return [_tested(estimate, np.empty((len(own), 0)), own, 0) for own in each]


def _marginal(estimate: Estimate, against_all: bool) -> list[Contribution]:
    recipe, later = _containing(estimate, against_all)
    pairs = zip(recipe.layout.terms, later, strict=True)
    if recipe is estimate.recipe:
        return [contribution(estimate, term.columns, own) for term, own in pairs]
    gram = _recoded_gram(estimate, recipe)
    return [_refactorised(estimate, recipe, gram, term.columns, own) for term, own in pairs]


def _of_stated_hypotheses(estimate: Estimate, kind: int) -> pl.DataFrame:
    """Test what least squares would, with each hypothesis written as in lmerTest.

    Each has a weight of 1 on one of the term's own coefficients, and none on those before it. If no
    columns come after the term, and the type is not 1, it has none on its later ones either.
    """
    recipe, later = _containing(estimate, kind == 3)
    terms, basis = estimate.recipe.layout.terms, require(estimate.basis, _WHAT)
    if kind == 1:
        recipe, later = estimate.recipe, [range(t.columns.stop, len(basis.loadings)) for t in terms]
    gram, tests = _recoded_gram(estimate, recipe), []
    for term, recoded, others in zip(terms, recipe.layout.terms, later, strict=True):
        vectors, _, given = _added(gram, recoded.columns, others)
        vectors = vectors[:, given:]
        directions = _inner(estimate, recipe, gram, vectors, basis.whitener)
        own = [column for column in term.columns[::-1] if not estimate.coefficients.aliased[column]]
        if len(own) == len(directions) > 1:
            units = np.eye(len(basis.loadings) + 1)[:, own]
            weights = _inner(estimate, recipe, gram, vectors, units)
            weights = np.diag(weights.diagonal()) if kind == 1 or others else weights
            directions = np.asarray(np.linalg.solve(weights, directions), np.float64)
        tests.append(_tested(estimate, directions, directions @ basis.coordinates, 0).test)
    columns = {"term": pl.Series([term.label for term in terms], dtype=pl.String)}
    columns["df"] = pl.Series([test.df for test in tests], dtype=pl.Int64)
    figures = ("df_residual", "f", "p_value")
    return frame(
        columns | {name: np.array([getattr(one, name) for one in tests]) for name in figures}
    )


def _recoded_gram(estimate: Estimate, recipe: Recipe) -> Gram:
    moments = require(estimate.moments, f"{_WHAT} that codes the factors afresh")
    return recipe.gram(moments, estimate.coefficients.weighted)


def _containing(estimate: Estimate, against_all: bool) -> tuple[Recipe, Sequence[Sequence[int]]]:
    """Return the coding in which to test, and for each term the columns that come after it."""
    recipe, terms = estimate.recipe, estimate.recipe.layout.terms
    with_factors = [term for term in terms if term.factors]
    if against_all and any(len(term.variables) > 1 for term in with_factors):
        recipe = recipe.recoded("sum")
    # If a factor stands in for the intercept, dropping it must not leave the others' base levels
    # at zero, which would make the answer depend on their coding.
    if len(with_factors) > 1 and len(with_factors[0].variables) == 1:
        recipe = recipe.with_intercept()
    terms = recipe.layout.terms
    crossed = [] if against_all else [term for term in terms if len(term.variables) > 1]
    later = [
        [
            c
            for other in crossed
            if set(other.variables) > set(term.variables)
            for c in other.columns
        ]
        for term in terms
    ]
    return recipe, later
