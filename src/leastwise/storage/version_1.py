"""The migration from format version 1, which held every fit in the form of least squares."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from leastwise.errors import counted
from leastwise.estimators.least_squares import estimate_from
from leastwise.estimators.penalised.chosen_point import ChosenPoint
from leastwise.estimators.penalised.estimator import Penalised
from leastwise.estimators.penalised.saved import CURVE
from leastwise.estimators.robust import huber, quantile
from leastwise.estimators.subsets.estimator import as_selected
from leastwise.formula.terms import Formula
from leastwise.frame.ranges import Range
from leastwise.frame.rows import RowFilter
from leastwise.model import notes
from leastwise.model.absent import Absent
from leastwise.model.codecs import (
    COUNT,
    FLAG,
    MASK,
    MATRIX,
    NUMBER,
    SIZE,
    TEXT,
    VECTOR,
    Codec,
    demand,
    mapping,
    nullable,
    real,
    record,
    scalar,
    sequence,
    word,
)
from leastwise.model.coefficients import Coefficients
from leastwise.model.covariance import Covariance
from leastwise.model.cross_products import PlainProducts
from leastwise.model.estimate import Description, Estimate
from leastwise.model.options import Options
from leastwise.model.training_range import TrainingRange
from leastwise.solvers.least_squares import Solution
from leastwise.storage.estimates import MOMENTS, checked
from leastwise.storage.recipes import FORMULA_FIELDS, KINDS, NAMES, STATES, recipe_of
from leastwise.storage.schema import COUNTS, OPTION_FIELDS, SavedModel, model_of, saved_model_of
from leastwise.tables.source import Conventions, Kind

# Times were in UTC, two-digit years ran from 1970, and 5% was 5.
_AS_READ = {Kind.DATE: Conventions(zone="UTC", century=1970), Kind.NUMBER: Conventions(percent=1.0)}
_NOT_HELD = Absent("needs residuals that format version 1 does not hold. Fit and save it again.")


def migrate(saved: Any) -> SavedModel:
    old = _BODY.read(saved)
    formula = Formula(old.response, old.terms, old.intercept, old.offsets)
    conventions = {name: _AS_READ[kind] for name, kind in old.kinds.items() if kind in _AS_READ}
    recipe = recipe_of(formula, old.kinds, old.float32, old.states, old.shift, conventions)
    # Clustered errors were CR1, whether errors was left out or "HC1".
    options = Options(**vars(old.options) | ({"errors": "CR1"} if old.options.cluster else {}))
    gram = recipe.gram(old.moments, options.weights is not None)
    solution = Solution(**vars(old.solution))
    if options.penalty is not None:
        coefficients = Coefficients.of_moments(recipe, old.moments, gram, solution.residual_weights)
        point = ChosenPoint(Penalised.of(options).penalty, old.details["strength"], old.curve)
        estimate = point.estimate(coefficients, solution.rss, gram.centred()[-1, -1])
    else:
        estimate = estimate_from(recipe, old.moments, gram, solution)
        if old.spread is not None:
            scatter = solution.variance if options.loss == "squared" else None
            estimate = replace(estimate, covariance=_covariance(old.spread, options, scatter))
        if options.loss != "squared":
            estimate = _robust(estimate, old, options, solution.df_residual)
        estimate = as_selected(estimate) if old.selected else estimate
    description = replace(estimate.description, notes=old.notes)
    products = PlainProducts(recipe, old.moments, gram.weighted)
    model = model_of(
        options,
        checked(replace(estimate, description=description, cross_products=products)),
        RowFilter(old.required),
        text=old.formula,
        n=solution.n,
        counts=old.tally,
        data_notes=(),
        fingerprint=None,
    )
    training_range = TrainingRange(old.extent.ranges, old.extent.leverage)
    return saved_model_of(model, training_range, _NOT_HELD, _NOT_HELD)


def _robust(estimate: Estimate, old: Any, options: Options, df: int) -> Estimate:
    loss, figures = quantile.Quantile(options.quantile), {"df_residual": df, **old.details}
    description = Description(loss.title, figures, estimand=loss.estimand)
    why = quantile.FITS_COINCIDE
    if options.loss == "huber":
        description = huber.with_weights(Description("Huber", figures))
        why = huber.why_no_errors(old.details["scale"])
    absent = notes.not_least_squares(description.title)
    estimate = replace(estimate, description=description, likelihood=absent, row_model=absent)
    return estimate.without_errors(why) if df and not old.spread else estimate


def _covariance(spread: Any, options: Options, scatter: float | None) -> Covariance:
    covariance = Covariance(
        name=spread.name,
        description="" if spread.name == "classical" else f"{spread.name} errors",
        df=spread.df,
        inestimable=spread.blind,
        scatter=scatter,
    )
    if options.cluster is not None:
        count = spread.df + 1
        description = f"CR1 errors clustered by {options.cluster} ({counted(count, 'cluster')})"
        covariance = replace(covariance, name="CR1", description=description, clusters=(count,))
    if not isinstance(spread.matrix, np.ndarray):
        return replace(covariance, variance=spread.matrix)
    variances, axes = np.linalg.eigh(spread.matrix)
    root = (axes * np.sqrt(np.where(variances > 1e-15 * variances.max(initial=0), variances, 0))).T
    return replace(
        covariance, root=root if spread.extremes is None else np.vstack([spread.extremes.T, root])
    )


def _range(low: float, high: float, mean: float) -> Range:
    """The deviation, which only picks typical values, was not kept."""
    return Range(low, high, mean, (high - low) / 4)


def _flags(saved: Any) -> Any:
    demand(isinstance(saved, dict) and saved.keys() == {"shape", "flags"})
    return MASK.read({"shape": saved["shape"], "values": saved["flags"]})


def _read_only(read: Any) -> Codec:
    return Codec(NotImplementedError, read)


_BODY = record(
    SimpleNamespace,
    formula=TEXT,
    **FORMULA_FIELDS,
    kinds=KINDS,
    float32=NAMES,
    states=STATES,
    shift=VECTOR,
    required=sequence(TEXT),
    options=record(SimpleNamespace, **OPTION_FIELDS),
    selected=FLAG,
    details=mapping(NUMBER, word("delta", "scale", "objective", "strength")),
    notes=sequence(TEXT),
    tally=COUNTS,
    extent=record(
        SimpleNamespace,
        ranges=mapping(record(_range, low=NUMBER, high=NUMBER, mean=NUMBER)),
        leverage=SIZE,
        rows=COUNT,
    ),
    solution=record(
        SimpleNamespace,
        residual=real(2).named("residual_weights"),
        whitener=real(2),
        null_space=real(2),
        aliased=_read_only(_flags),
        effects=VECTOR.named("coordinates"),
        rss=SIZE,
        n=COUNT,
        shift=VECTOR,
        digits=nullable(scalar(int)),
    ),
    spread=nullable(
        record(
            SimpleNamespace,
            name=TEXT,
            df=COUNT,
            matrix=_read_only(lambda v: (MATRIX if isinstance(v, dict) else SIZE).read(v)),
            blind=nullable(MATRIX),
            extremes=nullable(MATRIX),
        )
    ),
    curve=nullable(CURVE),
    moments=MOMENTS,
)
