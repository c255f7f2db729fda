"""From a fit to the sample, to the model of all the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.recipe import Recipe
from leastwise.design.response import Transform
from leastwise.estimators.learning import constants, scales
from leastwise.estimators.learning.additive import Block
from leastwise.estimators.learning.form import Form, LearntTerm, coefficients_of
from leastwise.estimators.learning.search import Stage
from leastwise.estimators.smooth.priors import from_raw, on_raw
from leastwise.frame.rows import Rows
from leastwise.moments.columns import Group
from leastwise.moments.packed import Packed
from leastwise.passes.training import TrainingSet
from leastwise.solvers import evidence
from leastwise.solvers.evidence import Products
from leastwise.solvers.sparse_products import cross_products


def form_of(stage: Stage) -> Form:
    fit, wild = stage
    model, found = fit.model, fit.posterior
    terms = [
        LearntTerm(
            block.variables,
            block.smooth,
            block.prior.on_raw(found.mean[span])[block.smooth.raw_order],
            found.effective_df[span].sum(),
        )
        for block, span in zip(model.blocks[1:], model.spans[1:], strict=True)
    ]
    usual = scales.is_usual(fit.deviations)
    return Form(fit.scale, found.mean[0], terms, model.is_straight, wild, usual)


def on_all_rows(stage: Stage, rows: TrainingSet, drawn: Rows, stop: Callable[[], bool]) -> Form:
    """Estimate the chosen terms afresh, in one pass.

    The scale, knots and levels stay the sample's, and its fit says how far from its prediction a
    row must lie to be wild.
    """
    fit, wild = stage
    model, scale = fit.model, fit.scale
    # Lines are kept as smooths, so that the recipe's columns are the blocks' own.
    sampled = replace(form_of(stage), straight=False)
    job = _Refit(
        coefficients_of(sampled, 0.0, rows.whole.recipe, ()).recipe,
        scale.transform,
        scale.centre,
        on_raw(model.priors, fit.posterior.mean),
        scales.deviation((scale.values - fit.held_out) * np.sqrt(model.weights), scale),
        scale.bulk if fit.reweighted else None,
        [_is_whole_factor(block) for block in model.blocks[1:]],
    )
    job = replace(job, unit=float(job.weights(drawn, fit.held_out).mean()))
    among, scores, squares, count = rows.scan.reduce(job.products, len(model.columns.codes))
    gram = from_raw(model.priors, from_raw(model.priors, among).T)
    products = Products(gram, from_raw(model.priors, scores), squares, count, gram[0, 0])
    found = evidence.posterior(products, model.variances, fit.posterior.strengths)
    found = evidence.maximise(
        products, model.variances, found, constants.FEW_STEPS, constants.DF_TOLERANCE, 0.0, stop
    )
    return form_of(Stage(replace(fit, posterior=found), wild))


def _is_whole_factor(block: Block) -> bool:
    """Tell whether it is a factor that has a coefficient for every row of the sample."""
    return block.smooth.is_factor and block.groups[0].values is None


@dataclass(frozen=True)
class _Refit:
    """What a pass needs of the sample's fit."""

    recipe: Recipe
    transform: Transform
    centre: float
    coefficients: Floats
    deviation: float
    bulk: tuple[float, float] | None
    """For `count_weights`, if the fit has them."""
    whole_factors: Sequence[bool]
    """For each term."""
    unit: float = 1.0
    """The sample's mean weight."""

    def weights(self, rows: Rows, fitted: Floats) -> Floats:
        weights = rows.weights_or_ones / self.unit
        return weights if self.bulk is None else weights * scales.count_weights(fitted, self.bulk)

    def products(self, rows: Rows) -> tuple[Floats, Floats, float, int]:
        fitted = (columns := self._columns(rows)).times(self.coefficients)
        known, residuals = self._has_known_levels(columns), self._residuals(rows, fitted)
        weights = self.weights(rows, fitted) * known
        kept = scales.kept_share(residuals * np.sqrt(weights) / self.deviation, fading=True)
        response = fitted + kept * residuals
        among = cross_products(columns.scaled(weights), columns, symmetric=True)
        scores, squares = columns.totals(weights * response), float(weights @ response**2)
        return among, scores, squares, int(known.sum())

    def _has_known_levels(self, columns: Packed) -> Mask:
        """A level that the sample missed has no coefficient, so its rows would pull the constant,
        which is what every new level gets."""
        terms, whole = self.recipe.layout.terms, self.whole_factors
        marks = np.append(0.0, np.repeat(whole, [len(term.raw) for term in terms]))
        return np.asarray(columns.times(marks) == sum(whole))

    def _columns(self, rows: Rows) -> Packed:
        groups = self.recipe.columns(rows, precise=False, response=False).groups
        return Packed.of_groups([Group(np.zeros(len(rows), np.intp), 1, None, 0), *groups])

    def _residuals(self, rows: Rows, fitted: Floats) -> Floats:
        return self.transform.apply(rows.numbers(self.transform.column)) - self.centre - fitted
