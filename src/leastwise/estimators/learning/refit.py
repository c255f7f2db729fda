"""From a fit to the sample, to the model of all the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.design.response import Transform
from leastwise.estimators.learning import constants, scales
from leastwise.estimators.learning.form import Form, LearntSurface, LearntTerm, coefficients_of
from leastwise.estimators.learning.search import Stage
from leastwise.estimators.learning.shapes import in_shape
from leastwise.estimators.smooth.priors import Prior, from_raw, on_raw, variances
from leastwise.frame.rows import Rows
from leastwise.moments.columns import Group
from leastwise.moments.packed import Packed
from leastwise.passes.training import TrainingSet
from leastwise.solvers import evidence
from leastwise.solvers.evidence import Products
from leastwise.solvers.sparse_products import cross_products


def form_of(stage: Stage, surface: LearntSurface | None, rows_for_each: float = 1.0) -> Form:
    """Each row of the stage stands for so many that were fitted."""
    fit, wild = stage
    model, found = fit.model, fit.posterior
    constant, terms = found.mean[0], []
    for block, span in zip(model.blocks[1:], model.spans[1:], strict=True):
        values = block.values(found.mean[span])
        if block.smooth.is_factor:
            # Rows with no level set the constant, which every new level gets. So that a few cannot
            # decide it, or be read from it, make it the mean of the levels and of any many such.
            unplaced = int(np.count_nonzero(block.variables[0].codes < 0))
            unplaced = unplaced if unplaced >= constants.FEWEST_UNPLACED else 0
            shift = values.sum() / (len(values) + rows_for_each * unplaced)
            constant, values = constant + shift, values - shift
        terms.append(
            LearntTerm(block.variables, block.smooth, values, found.effective_df[span].sum())
        )
    straight, usual = model.is_straight and not surface, scales.is_usual(fit.deviations)
    return Form(fit.scale, constant, terms, straight, wild, usual, surface)


def on_all_rows(
    stage: Stage,
    surface: LearntSurface | None,
    rows: TrainingSet,
    drawn: Rows,
    stop: Callable[[], bool],
) -> Form:
    """Estimate the chosen terms afresh, in one pass.

    The scale and the knots stay the sample's, and its fit says how far from its prediction a row
    must lie to be wild. A surface keeps its shape, and gets a free multiplier, which stands first.
    """
    fit, wild = stage
    model, scale = fit.model, fit.scale
    # Lines are kept as smooths, so that the recipe's columns are the blocks' own.
    sampled = replace(form_of(stage, surface), straight=False)
    first = 0 if surface is None else 1
    priors = [Prior.free(np.ones((1, 1)))] * first + model.priors
    job = _Refit(
        coefficients_of(sampled, 0.0, rows.whole.recipe, ()).recipe,
        scale.transform,
        scale.centre,
        on_raw(priors, np.append(np.ones(first), fit.posterior.mean)),
        scales.deviation((scale.values - fit.held_out) * np.sqrt(model.weights), scale),
        scale.bulk if fit.reweighted else None,
        scale.ends_at(surface.limits) if surface else (-np.inf, np.inf),
        model.eliminated is not None,
    )
    job = replace(job, unit=float(job.weights(drawn, fit.held_out).mean()))
    among, scores, squares, count = rows.scan.reduce(job.products, len(model.columns.codes))
    gram = from_raw(priors[:-1] if model.eliminated else priors, from_raw(priors, among).T).T
    weight, levels = gram[first, first], among[among.shape[1] :, first]
    products = Products(gram, from_raw(priors, scores), squares, count, weight, levels)
    stated = variances(priors, constants.POOLING)
    found = evidence.posterior(products, stated, np.append(np.ones(first), fit.posterior.strengths))
    found = evidence.maximise(
        products, stated, found, constants.FEW_STEPS, constants.DF_TOLERANCE, 0.0, stop
    )
    found, shape_cost = in_shape(model, found, first)
    if surface is not None:
        surface = replace(surface, surface=surface.surface.times(found.mean[0]))
        found = replace(found, mean=found.mean[1:], effective_df=found.effective_df[1:])
    form = form_of(Stage(replace(fit, posterior=found), wild), surface, count / len(drawn))
    return replace(form, shape_cost=shape_cost)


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
    limits: tuple[float, float]
    eliminates: bool
    """Whether the last term's levels stay out of the square matrix."""
    unit: float = 1.0
    """The sample's mean weight."""

    def weights(self, rows: Rows, fitted: Floats) -> Floats:
        weights = rows.weights_or_ones / self.unit
        return weights if self.bulk is None else weights * scales.count_weights(fitted, self.bulk)

    def products(self, rows: Rows) -> tuple[Floats, Floats, float, int]:
        raw = self.recipe.columns(rows, precise=False, response=False)
        # The dense columns are any surface, and then the response's.
        own = [Group(np.zeros(len(rows), np.intp), 1, one, 0) for one in (*raw.dense[:-1], None)]
        groups = [*own, *raw.groups]
        columns = Packed.of_groups(groups)
        fitted = columns.times(self.coefficients)
        values = self.transform.apply(rows.numbers(self.transform.column)) - self.centre
        at_limit = values == fitted.clip(*self.limits)
        residuals, weights = np.where(at_limit, 0.0, values - fitted), self.weights(rows, fitted)
        kept = scales.kept_share(residuals * np.sqrt(weights) / self.deviation, fading=True)
        response = fitted + kept * residuals
        square = Packed.of_groups(groups[:-1]) if self.eliminates else columns
        among = cross_products(columns.scaled(weights), square, symmetric=True)
        return among, columns.totals(weights * response), float(weights @ response**2), len(rows)
