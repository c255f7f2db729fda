"""From a fit to the sample, to the model of all the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.recipe import Recipe
from leastwise.design.response import Transform
from leastwise.design.smooths import Smooth
from leastwise.estimators.learning import constants, scales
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
    fitted, usual = model.fitted(found.mean), scales.is_usual(fit.deviations)
    return Form(fit.scale, found.mean[0], terms, model.is_straight, fitted, wild, usual)


def on_all_rows(stage: Stage, rows: TrainingSet, drawn: Rows, stop: Callable[[], bool]) -> Form:
    """Estimate the chosen terms afresh in one pass, and the way back to the mean in another.

    The scale, knots and levels stay the sample's, and its fit says how far from its prediction a
    row must lie to be wild.
    """
    (fit, wild), stated = stage, drawn.weights_or_ones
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
    )
    job = replace(job, unit=float(job.weights(drawn, fit.held_out).mean()))
    among, scores, squares, count = rows.scan.reduce(job.products, len(model.columns.codes))
    gram = from_raw(model.priors, from_raw(model.priors, among).T)
    products = Products(gram, from_raw(model.priors, scores), squares, count, gram[0, 0])
    found = evidence.posterior(products, model.variances, fit.posterior.strengths)
    found = evidence.maximise(
        products, model.variances, found, constants.FEW_STEPS, constants.DF_TOLERANCE, 0.0, stop
    )
    form = form_of(Stage(replace(fit, posterior=found), wild))
    job = replace(job, coefficients=on_raw(model.priors, found.mean))
    # The pass omits every row that is wild on this scale. Those that are usual on another belong in
    # the mean, and only the sample tells them, so add its own, scaled up to the table.
    counted = stated * (job.is_wild(drawn, form.fitted) & ~wild) * count / len(drawn)
    fitted = form.fitted + scale.centre
    sums = scales.smearing_sums(scale.transform, scale.original, fitted, counted)
    sums += rows.scan.reduce(job.smearing_sums, len(model.columns.codes))
    return replace(form, smearing=scales.smearing_from(scale.transform, sums))


def _is_whole_factor(smooth: Smooth | None) -> bool:
    """Tell whether it is a factor that has a coefficient for every level in the sample."""
    return smooth is not None and smooth.is_factor and smooth.width < constants.MOST_LEVELS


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
    unit: float = 1.0
    """The sample's mean weight."""

    def weights(self, rows: Rows, fitted: Floats) -> Floats:
        weights = rows.weights_or_ones / self.unit
        return weights if self.bulk is None else weights * scales.count_weights(fitted, self.bulk)

    def is_wild(self, rows: Rows, fitted: Floats) -> Mask:
        weighted = self._residuals(rows, fitted) * np.sqrt(self.weights(rows, fitted))
        return scales.is_wild(weighted / self.deviation)

    def products(self, rows: Rows) -> tuple[Floats, Floats, float, int]:
        fitted = (columns := self._columns(rows)).times(self.coefficients)
        known, residuals = self._has_known_levels(columns), self._residuals(rows, fitted)
        weights = self.weights(rows, fitted) * known
        kept = scales.kept_share(residuals * np.sqrt(weights) / self.deviation, fading=True)
        response = fitted + kept * residuals
        among = cross_products(columns.scaled(weights), columns, symmetric=True)
        scores, squares = columns.totals(weights * response), float(weights @ response**2)
        return among, scores, squares, int(known.sum())

    def smearing_sums(self, rows: Rows) -> Floats:
        fitted = self._columns(rows).times(self.coefficients)
        target = rows.numbers(self.transform.column)
        weights = rows.weights_or_ones * ~self.is_wild(rows, fitted)
        return scales.smearing_sums(self.transform, target, fitted + self.centre, weights)

    def _has_known_levels(self, columns: Packed) -> Mask:
        """A level that the sample missed has no coefficient, so its rows would pull the constant,
        which is what every new level gets."""
        terms = self.recipe.layout.terms
        whole = [_is_whole_factor(term.smooth) for term in terms]
        marks = np.append(0.0, np.repeat(whole, [len(term.raw) for term in terms]))
        return np.asarray(columns.times(marks) == sum(whole))

    def _columns(self, rows: Rows) -> Packed:
        groups = self.recipe.columns(rows, precise=False, response=False).groups
        return Packed.of_groups([Group(np.zeros(len(rows), np.intp), 1, None, 0), *groups])

    def _residuals(self, rows: Rows, fitted: Floats) -> Floats:
        return self.transform.apply(rows.numbers(self.transform.column)) - self.centre - fitted
