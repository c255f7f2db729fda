"""The fit of a recipe with random terms, among which `s(g)` counts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from leastwise.arrays import Floats
from leastwise.design.layout import TermLayout
from leastwise.design.recipe import Recipe
from leastwise.estimators.least_squares import TOO_FEW_ROWS
from leastwise.estimators.mixed.effects import GroupEffects
from leastwise.estimators.mixed.random_terms import (
    RandomTerms,
    marginal_products,
    undetermined_by_rows,
)
from leastwise.estimators.mixed.satterthwaite import Satterthwaite
from leastwise.estimators.mixed.sums import Grouping, MixedSums
from leastwise.estimators.smooth import shapes, smoothing
from leastwise.estimators.smooth.products import Division
from leastwise.estimators.smooth.reduced import ReducedColumns
from leastwise.model.absent import NOT_GIVEN, Absent
from leastwise.model.coefficients import Basis, Coefficients
from leastwise.model.estimate import Description, Estimate
from leastwise.model.random_effects import NoVariances
from leastwise.moments import blas
from leastwise.moments import double_double as dd
from leastwise.moments.double_double import Real
from leastwise.passes.fingerprint import Fingerprint
from leastwise.passes.recipes import sample_rows
from leastwise.passes.training import TrainingSet
from leastwise.solvers.evidence import Posterior
from leastwise.solvers.mixed.levels import LevelProducts
from leastwise.solvers.mixed.profile import Problem, Profile

_NOT_LEAST_SQUARES = Absent(
    "belongs to least squares, and is not given for a mixed model. Look at its residuals by "
    'plot("diagnostics"), and at its groups by plot("random-effects").'
)


def fit_mixed(rows: TrainingSet, recipe: Recipe, restricted: bool) -> Estimate:
    columns, random, levels, across = _summed(rows, recipe)
    problem = _problem(columns, levels, across, restricted)
    with blas.threads_for(max(levels.dense_width, len(problem.products))):
        point, curves = random.search(problem, columns)
        if curves is not None and rows.shared.is_draw:
            columns.require_own_lines(curves)
        profile, effective_df = point.profile, random.effective_df(point)
        fixed_df = float(columns.solution.rank if curves is None else curves.effective_df.sum())
        if (df := problem.rows - fixed_df) < 0.5:
            raise NoVariances(f"a mixed model {TOO_FEW_ROWS.reason}")
        errors = Satterthwaite.of(point, df, predicts_rows=curves is None, roughly=rows.is_refit)
        undetermined = [] if rows.is_refit else random.undetermined(point)
    df -= sum(effective_df.values())
    effective_df |= {} if curves is None else columns.effective_df(curves)
    description = Description(
        smoothing.TITLE if curves and not recipe.formula.random else "Mixed model (REML)",
        _figures(columns, profile, curves, df),
        (*columns.notes, *random.notes(point)),
        smoothing.in_order_of(recipe, effective_df),
    )
    fixed = columns.coefficients(profile.residual_weights)
    fixed = replace(fixed, basis=columns.basis(marginal_products(point, columns), profile.whitener))
    coefficients = _with_levels(recipe, fixed, random, profile)
    moments = columns.sums.ordinary
    effects = GroupEffects(
        [term.label for term in random.terms],
        [len(term.effect_names) for term in random.terms],
        random.from_solver,
        profile.root,
        levels,
        errors,
        smoothing.NO_LIKELIHOOD if curves else moments,
    )
    reason = smoothing.NO_LIKELIHOOD if curves else _NOT_LEAST_SQUARES
    estimate = Estimate(coefficients, description, errors, reason, reason, reason, random=effects)
    if shapes.signs(recipe.formula):
        estimate = shapes.in_shape(estimate, rows)
    if not rows.is_refit:
        found = _fingerprint(coefficients, columns, random, levels, across)
        estimate = replace(estimate, fingerprint=found)
    return _without_errors(estimate, undetermined) if undetermined else estimate


def _summed(
    rows: TrainingSet, recipe: Recipe
) -> tuple[ReducedColumns, RandomTerms, LevelProducts, Floats]:
    """Make the pass. The last two are Z'WZ, and Z'W times the fixed raw columns."""
    scan, division, sample = rows.whole, Division(recipe.fixed), {}
    if recipe.formula.slope_variables:
        sample = recipe.group_columns(sample_rows([scan.row_filter], scan.table)[0])
    groupings = Grouping.each_in(recipe, sample)
    job = partial(MixedSums.of, recipe, division, groupings, rows.precision)
    sums: MixedSums = rows.first_pass(partial(division.in_runs, job))
    groupings, levels, across = sums.arranged(groupings)
    random = RandomTerms(
        [term for grouping in groupings for term in grouping.terms],
        block_diag(*(grouping.from_solver for grouping in groupings)),
    )
    return ReducedColumns.of(rows, division, sums.fixed), random, levels, across


def _problem(
    columns: ReducedColumns, levels: LevelProducts, across: Floats, restricted: bool
) -> Problem:
    products, width = columns.products, len(columns.products.scores)
    whole = np.empty((width + 1, width + 1))
    whole[:-1, :-1], whole[-1, -1] = products.gram, products.squares
    whole[-1, :-1] = whole[:-1, -1] = products.scores
    raw = dd.rounded(columns.division.recipe.layout.coding.on_raw(columns.coded(np.eye(width + 1))))
    df = products.rows - columns.unshrunk if restricted else products.rows
    if df < 1:
        raise NoVariances(f"a mixed model {TOO_FEW_ROWS.reason}")
    return Problem(levels, across @ raw, whole, products.rows, df, np.zeros(width))


def _figures(
    columns: ReducedColumns, profile: Profile, curves: Posterior | None, df: float
) -> dict[str, float | None]:
    """At the best variances, the residuals' squares are σ² times their degrees of freedom."""
    figures = smoothing.figures(profile.variance * df, profile.variance, df, columns.gram)
    if curves is not None:
        return figures
    problem, solution = profile.problem, columns.solution
    deviance = profile.deviance + problem.df * (1 + math.log(2 * math.pi / problem.df))
    if problem.restricted:  # the columns were whitened
        deviance -= 2 * np.linalg.slogdet(solution.loadings[~solution.aliased])[1]
    return figures | {"log_likelihood": float(columns.gram.log_weights - deviance) / 2}


def _with_levels(
    recipe: Recipe, fixed: Coefficients, random: RandomTerms, profile: Profile
) -> Coefficients:
    """Each combination of the fixed columns loses what the levels would explain of it."""
    assert isinstance(fixed.basis, Basis)
    own = recipe.coded_columns_of(recipe.fixed_terms)
    levels = np.concatenate([np.arange(t.columns.start, t.columns.stop) for t in random.terms])
    effects = profile.problem.levels.mixing(random.from_solver, profile.column_effects)

    def joined(of_fixed: Real, combinations: Floats) -> Floats:
        whole = np.empty((len(recipe.names) + 1, combinations.shape[1]))
        whole[own], whole[levels] = dd.rounded(of_fixed), -effects @ combinations
        return whole

    residual_weights = joined(fixed.residual_weights, profile.residual_weights[:, None])
    whitener = joined(fixed.basis.whitener, profile.whitener)
    coefficients = fixed.widened(recipe, recipe.fixed_terms, residual_weights)
    return replace(coefficients, basis=Basis.of(recipe, whitener, fixed.basis.coordinates))


def _fingerprint(
    coefficients: Coefficients,
    columns: ReducedColumns,
    random: RandomTerms,
    levels: LevelProducts,
    across: Floats,
) -> Fingerprint | None:
    """The sums hold all the raw columns' products, and so spare a pass."""
    if (products := columns.division.raw_products(columns.sums)) is None:
        return None
    recipe = coefficients.recipe
    probes = Fingerprint.probes(recipe, coefficients.scaling)
    fixed = probes[recipe.raw_columns_of(recipe.fixed_terms)]
    own = np.vstack([probes[term.raw.start : term.raw.stop] for term in random.terms])
    own = levels.mixing(random.to_solver, own)
    between = own.T @ across @ fixed
    total = fixed.T @ products @ fixed + between + between.T + own.T @ (levels.matrix @ own)
    return Fingerprint(columns.gram.n, total, coefficients.scaling)


def _without_errors(estimate: Estimate, undetermined: Sequence[TermLayout]) -> Estimate:
    """`s(g)` is also written only to predict, which it can still do."""
    reason = undetermined_by_rows(undetermined)
    if any(term.is_random for term in undetermined):
        raise NoVariances(reason)
    coefficients = replace(estimate.coefficients, basis=NOT_GIVEN)
    return replace(estimate, coefficients=coefficients, random=None).without_errors(reason)
