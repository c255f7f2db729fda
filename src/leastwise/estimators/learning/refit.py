"""From a fit to the sample, to the model of all the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.recipe import Recipe
from leastwise.design.response import Transform
from leastwise.estimators.learning import constants, scales
from leastwise.estimators.learning.fitted import AdditiveFit
from leastwise.estimators.learning.form import Form, LearntTerm, coefficients_of
from leastwise.estimators.smooth.priors import from_raw, on_raw
from leastwise.frame.rows import Rows
from leastwise.moments.columns import Group
from leastwise.moments.packed import Packed
from leastwise.passes.training import TrainingSet
from leastwise.solvers import evidence
from leastwise.solvers.evidence import Products
from leastwise.solvers.sparse_products import cross_products


def form_of(fit: AdditiveFit, wild: Mask) -> Form:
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


def on_all_rows(
    fit: AdditiveFit, rows: TrainingSet, drawn: Rows, stop: Callable[[], bool]
) -> AdditiveFit:
    """Estimate the chosen terms afresh in one pass. The sample's fit says which rows are wild."""
    model, scale = fit.model, fit.scale
    form = replace(form_of(fit, np.zeros(0, np.bool_)), straight=False)
    recipe = coefficients_of(form, 0.0, rows.whole.recipe, ()).recipe
    raw = on_raw(model.priors, fit.posterior.mean)
    stated = 1.0 if drawn.weights is None else drawn.weights
    weighted_range = (
        scale.weighted_range
        if np.ptp(model.weights / stated) > 1e-9 * model.weights.max()
        else None
    )
    unit = float(
        np.mean(stated * (np.exp(fit.held_out.clip(*weighted_range)) if weighted_range else 1.0))
    )
    size = scales.deviation((scale.values - fit.held_out) * np.sqrt(model.weights), scale)
    task = _RefitSums(recipe, scale.transform, scale.centre, raw, size, weighted_range, unit)
    among, scores, squares, count = rows.scan.reduce(task, len(model.columns.codes))
    gram = from_raw(model.priors, from_raw(model.priors, among).T)
    products = Products(gram, from_raw(model.priors, scores), squares, count, gram[0, 0])
    first = evidence.posterior(products, model.variances, fit.posterior.strengths)
    found = evidence.maximise(
        products, model.variances, first, constants.FEW_STEPS, constants.DF_TOLERANCE, 0.0, stop
    )
    return replace(fit, posterior=found)


@dataclass(frozen=True)
class _RefitSums:
    recipe: Recipe
    transform: Transform
    centre: float
    coefficients: Floats
    deviation: float
    weighted_range: tuple[float, float] | None
    unit: float
    """Of weight."""

    def __call__(self, rows: Rows) -> tuple[Floats, Floats, float, int]:
        groups = self.recipe.columns(rows, precise=False, response=False).groups
        columns = Packed.of_groups([Group(np.zeros(len(rows), np.intp), 1, None, 0), *groups])
        fitted = columns.times(self.coefficients)
        weights = rows.weights_or_ones / self.unit
        if self.weighted_range is not None:
            weights *= np.exp(fitted.clip(*self.weighted_range))
        residuals = self.transform.apply(rows.numbers(self.transform.column)) - self.centre - fitted
        kept = scales.kept_share(residuals * np.sqrt(weights) / self.deviation, fading=True)
        response = fitted + kept * residuals
        among = cross_products(columns.scaled(weights), columns, symmetric=True)
        return among, columns.totals(weights * response), float(weights @ response**2), len(rows)
