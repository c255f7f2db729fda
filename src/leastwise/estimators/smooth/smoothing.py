"""The estimator of a formula with `s()` terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, spans_of
from leastwise.design.layout import TermLayout
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError
from leastwise.estimators.least_squares import TOO_FEW_ROWS, solve
from leastwise.estimators.smooth.metric import whitener
from leastwise.estimators.smooth.pilot import Pilot
from leastwise.estimators.smooth.priors import Prior, Shape, from_raw, on_raw, variances
from leastwise.estimators.smooth.products import Division, SmoothSums
from leastwise.estimators.smooth.share import with_surface_share
from leastwise.formula.functions import margins_of
from leastwise.formula.terms import Formula
from leastwise.model import notes
from leastwise.model.absent import Absent
from leastwise.model.coefficients import Basis, Coefficients
from leastwise.model.covariance import Covariance
from leastwise.model.estimate import Description, Estimate
from leastwise.model.options import Options
from leastwise.moments import blas
from leastwise.moments import double_double as dd
from leastwise.passes.training import TrainingSet
from leastwise.results import number, ratio
from leastwise.solvers import evidence
from leastwise.solvers.evidence import Posterior, Products
from leastwise.solvers.least_squares import Solution

# With more columns, the covariance of each level with each other is not kept.
_MOST_WITH_ERRORS = 2_000
_STEPS, _TOLERANCE = 200, 1e-4
_NO_LIKELIHOOD = Absent(
    "belongs to least squares, and has no meaning for a fit with s(). See each smooth by "
    "effects() and importance(), and compare fits by assess()."
)


@dataclass(frozen=True)
class Smoothing:
    @classmethod
    def of(cls, options: Options, formula: Formula) -> "Smoothing":
        given = {name: getattr(options, name) for name in ("penalty", "cluster")}
        given |= {"loss": options.loss != "squared", "'|'": formula.absorbed}
        given["errors"] = options.errors not in (None, "classical")
        if clash := next((name for name, value in given.items() if value), None):
            raise LeastwiseError(
                f"s() has its own penalty and errors, so {clash} does not apply. Leave that out; "
                "or write a curve as ns(x, 5), and a group as s(g)."
            )
        if not formula.intercept and len(formula.smooths) == len(formula.terms):
            raise LeastwiseError(
                "smooths are centred, so they need the intercept. Leave out the 0."
            )
        return cls()

    def fit(self, rows: TrainingSet) -> Estimate:
        recipe = rows.whole.recipe
        if not any(term.surface for term in recipe.layout.terms):
            return self._fit(rows, recipe)
        pilot = Pilot.of(rows)
        return with_surface_share(
            self._fit(rows, pilot.placed(self._fit(rows, recipe))), pilot.drawn
        )

    def _fit(self, rows: TrainingSet, recipe: Recipe) -> Estimate:
        division = Division(recipe)
        sums: SmoothSums = rows.first_pass(partial(division.sums, rows.precision))
        gram = division.ordinary.gram(sums.ordinary, rows.whole.row_filter.weights is not None)
        solution = solve(rows, division.ordinary, sums.ordinary, gram)
        totals = np.split(sums.across[:, 0], np.cumsum([len(t.raw) for t in division.smooths])[:-1])
        priors = list(map(_prior_of, division.smooths, totals))
        products = _products(division, sums, solution, priors)
        priors.insert(0, Prior.free(dd.rounded(solution.whitener)))
        with blas.threads_for(products.gram.shape[1]):
            found = _likeliest(division, products, priors)

        order = division.coded_order
        residual_weights = -on_raw(priors, found.mean)[order, None]
        residual_weights[-1] = 1.0
        padding = ((0, len(order) - len(gram)), (0, 0))
        coefficients = Coefficients(
            division.recipe,
            residual_weights,
            np.pad(dd.rounded(solution.null_space), padding)[order],
            np.pad(np.append(solution.aliased, False), padding[0])[order[:-1]],
            np.pad(gram.norms() / np.sqrt(gram.weight), padding[0], constant_values=1.0)[order],
            _scaling(division, sums),
            gram.weighted,
        )
        spans = spans_of([prior.size for prior in priors])[1:]
        effective_df = {
            t.label: found.effective_df[s].sum()
            for t, s in zip(division.smooths, spans, strict=True)
        }
        description = Description(
            "Smooths (REML)",
            figures(found, gram.centred()[-1, -1], gram.n, gram.intercept),
            tuple(notes.on_aliasing(division.ordinary, solution.aliased, 1)),
            {
                t.label: effective_df[t.label]
                for t in recipe.layout.terms
                if t.label in effective_df
            },
        )
        fingerprint = None if rows.is_fold else division.fingerprint(sums)
        estimate = Estimate(
            coefficients, description, likelihood=_NO_LIKELIHOOD, fingerprint=fingerprint
        )
        return (
            estimate if rows.is_fold else _with_errors(estimate, division, products, priors, found)
        )


def _prior_of(term: TermLayout, totals: Floats) -> Prior:
    if term.smooth is not None:
        return Prior.of(term.smooth, totals)
    assert term.surface is not None
    return Prior.of_surface(whitener(term.surface.centres), totals)


def figures(found: Posterior, total: float, rows: int, intercept: bool) -> dict[str, float | None]:
    """`total` is the sum of squares that no term explains."""
    return {
        "df_residual": rows - float(found.effective_df.sum()),
        "rss": found.rss,
        "sigma": math.sqrt(found.variance),
        "r_squared": number(1 - ratio(found.rss, total)),
        "adj_r_squared": number(1 - ratio(found.variance * (rows - intercept), total)),
    }


def _products(
    division: Division, sums: SmoothSums, solution: Solution, priors: Sequence[Prior]
) -> Products:
    """Ordinary columns enter whitened, so however collinear they are, they cost no more digits."""
    coding, coordinates = division.ordinary.layout.coding, solution.coordinates
    across = from_raw(priors, sums.across)
    whitened = across @ dd.rounded(coding.on_raw(solution.whitener))
    square = priors[:-1] if division.eliminated else priors
    among = from_raw(priors, sums.among)
    among = from_raw(square, among.T).T if square else among
    gram = np.block([[np.eye(len(coordinates)), whitened[: among.shape[1]].T], [whitened, among]])
    scores = np.append(coordinates, across[:, division.ordinary.layout.response])
    levels = across[among.shape[1] :, 0]
    squares = solution.rss + float(coordinates @ coordinates)
    return Products(gram, scores, squares, solution.n, sums.ordinary.weight, levels)


def _likeliest(division: Division, products: Products, priors: Sequence[Prior]) -> Posterior:
    """As in mgcv, a curve's straight line is not shrunk, unless an ordinary term is that line."""
    stated = variances(priors, {})
    spans = spans_of([prior.size for prior in priors])
    for term, prior, span in zip(division.smooths, priors[1:], spans[1:], strict=True):
        line = margins_of(term.variables[0])
        if prior.parts[0][0] is Shape.LINE and line not in division.recipe.formula.terms:
            stated.fixed[span.start] = evidence.VAGUE / products.weight
    start = np.full(len(stated.pools), 0.1 * products.rows / products.weight)
    first = evidence.posterior(products, stated, start)
    return evidence.maximise(products, stated, first, _STEPS, _TOLERANCE)


def _scaling(division: Division, sums: SmoothSums) -> Floats:
    scaling = np.full(division.recipe.layout.coding.raw_width, sums.ordinary.scaling()[0])
    scaling[division.recipe.raw_columns_of(division.ordinary_terms)] = sums.ordinary.scaling()
    return scaling


def _with_errors(
    estimate: Estimate,
    division: Division,
    products: Products,
    priors: Sequence[Prior],
    found: Posterior,
) -> Estimate:
    df = round(products.rows - found.effective_df.sum())
    if df < 1:
        return replace(estimate, covariance=TOO_FEW_ROWS)
    root, own = evidence.covariance_root(found)
    inestimable = None
    if division.eliminated and len(root) > _MOST_WITH_ERRORS:
        # One coordinate stands for all the levels' own errors, and marks them as unknown.
        apart = (own * np.linspace(1, 2, len(own)))[:, None]
        inestimable = np.eye(root.shape[1] + 1)[:, -1:]
        label = division.eliminated.label
        estimate = estimate.with_notes(f"{label} has too many levels for bands about predictions.")
    else:
        apart = np.diag(own)
    root = np.hstack([root, np.pad(apart, ((len(root) - len(own), 0), (0, 0)))])
    basis = Basis.of(
        division.recipe, on_raw(priors, root)[division.coded_order], products.scores @ root
    )
    errors = Covariance(name="posterior", df=df, variance=found.variance, inestimable=inestimable)
    return replace(
        estimate, coefficients=replace(estimate.coefficients, basis=basis), covariance=errors
    )
