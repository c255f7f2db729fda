"""The schema of an estimate and its parts."""

from dataclasses import fields, replace
from itertools import combinations_with_replacement
from types import SimpleNamespace
from typing import Any

import numpy as np

from leastwise.design.recipe import Recipe
from leastwise.design.response import SCALES, Bounds, Smearing, way_back
from leastwise.estimators.absorbed.recipe import AbsorbedRecipe
from leastwise.estimators.absorbed.saved import WITHIN, Within, absorbed_recipe
from leastwise.estimators.mixed.satterthwaite import Satterthwaite
from leastwise.estimators.mixed.saved import check_random, random_effects
from leastwise.estimators.penalised.saved import PATH, check_path
from leastwise.estimators.robust import huber, mm
from leastwise.estimators.robust.quantile_errors import QuantileErrors
from leastwise.inference.covariances.cosines import Cosines
from leastwise.inference.covariances.jackknife import Jackknife
from leastwise.inference.covariances.multiway import Multiway
from leastwise.inference.summary import Statistics
from leastwise.model.absent import Absent, optional
from leastwise.model.codecs import (
    COUNT,
    FLAG,
    INDICES,
    MASK,
    MATRIX,
    NUMBER,
    SIZE,
    TEXT,
    VECTOR,
    array,
    converted,
    demand,
    mapping,
    nullable,
    or_absent,
    real,
    record,
    scalar,
    sequence,
    tagged,
    word,
)
from leastwise.model.coefficients import Basis, Coefficients
from leastwise.model.covariance import Covariance
from leastwise.model.cross_products import PlainProducts
from leastwise.model.estimate import Choice, Description, Estimate
from leastwise.model.instruments import NO_LEVERAGES, AndersonRubin, FirstStage, Relevance
from leastwise.model.likelihood import Likelihood
from leastwise.model.outlook import LastResiduals
from leastwise.model.row_model import RowModel
from leastwise.moments.double_double import DoubleDouble
from leastwise.moments.sums import FULL, Moments
from leastwise.storage.recipes import RECIPE
from leastwise.storage.times import OUTLOOK

_AMONG_RANDOM_EFFECTS = Absent("is saved among the random effects.")


def checked(estimate: Estimate) -> Estimate:
    """Refuse an estimate whose parts do not fit each other."""
    coefficients, layout = estimate.coefficients, estimate.recipe.layout
    size, aliased = len(layout.names) + 1, int(coefficients.aliased.sum())
    demand(
        coefficients.residual_weights.shape == (size, 1) and len(coefficients.aliased) == size - 1
    )
    demand(coefficients.null_space.shape == (size, aliased) and len(coefficients.sizes) == size)
    demand(
        len(coefficients.scaling) == layout.coding.raw_width and (coefficients.scaling > 0).all()
    )
    if (unseen := coefficients.unseen) is not None:
        demand(((unseen >= 0) & (unseen < layout.coding.raw_width)).all())
    way_back(estimate.recipe.formula.response, estimate.description.scale)
    if isinstance(basis := estimate.basis, Absent):
        demand(isinstance(estimate.covariance, Absent) and isinstance(estimate.likelihood, Absent))
        demand(estimate.random is None)
    else:
        demand(basis.whitener.shape == (size, basis.rank) and len(basis.loadings) == size - 1)
        demand(basis.loadings.shape[1] == basis.rank)
        if isinstance(estimate.outlook, LastResiduals):
            demand(len(estimate.outlook.last) == basis.rank + 1)
        if not isinstance(estimate.covariance, Absent):
            _check_covariance(estimate.covariance, basis.rank)
        check_random(estimate, basis.rank)
    if (test := estimate.anderson_rubin) is not None:
        count = test.coordinates.shape[1]
        demand(test.column < size - 1 and test.unit > 0 < count and len(test.coordinates) == 2)
        demand(test.covariances.shape == (3, count, count))
    check_path(estimate.path, size - 1 - estimate.recipe.formula.intercept)
    if (likelihood := optional(estimate.likelihood)) is not None:
        demand(0 < likelihood.n >= likelihood.rank)
    if (moments := optional(estimate.fixed.moments)) is not None:
        layout = estimate.fixed.recipe.layout
        cells = [term.cells for term in layout.terms if term.grouped for _ in range(term.products)]
        dense = layout.response + 1
        demand(moments.dense.shape == (dense, dense) and moments.weight > 0 < moments.n)
        demand([sums.shape for sums in moments.crossed] == [(dense, count) for count in cells])
        for (a, b), sums in zip(
            combinations_with_replacement(cells, 2), moments.paired, strict=True
        ):
            demand(sums.shape in ((a, b), ((a,) if a == b else ())))
        for sums in (moments.dense, *moments.crossed, *moments.paired):
            demand(isinstance(sums, DoubleDouble) == bool(moments.precision))
    return estimate


def _check_covariance(covariance: Covariance, rank: int) -> None:
    demand(covariance.df and (covariance.root is None or covariance.root.shape[1] == rank))
    demand(covariance.inestimable is None or len(covariance.inestimable) == rank)
    if isinstance(covariance, Multiway):
        demand(len(covariance.parts) == len(covariance.signs) >= len(covariance.clusters) > 0)
        for part in covariance.parts:
            _check_covariance(part, rank)
    if isinstance(covariance, Cosines):
        demand(covariance.root is not None and covariance.further.shape[1] == rank)
    if isinstance(covariance, QuantileErrors):
        demand(covariance.leverages.shape[1] == rank)
    if isinstance(covariance, Jackknife):
        free = (rank, rank) if covariance.free is None else covariance.free.shape
        demand(covariance.root is not None and free[0] == rank)
        demand(covariance.bias.shape == (free[1], free[1]))
        demand(covariance.axes.shape == (*covariance.odds.shape, free[1]))


def _smearing(**parts: Any) -> Smearing:
    found = Smearing(**parts)
    demand(len(found.residuals) == len(found.shares) > 0)
    demand(np.shape(parts["knots"]) == np.shape(parts["multipliers"]) != (0,))
    return found


def _in_order(limits: tuple[float, ...]) -> tuple[float, ...]:
    demand(len(limits) == 2 and limits[0] <= limits[1])
    return limits


MOMENTS = record(
    Moments,
    dense=real(2),
    crossed=sequence(real(2)),
    paired=sequence(real(None)),
    n=COUNT,
    log_weights=NUMBER,
    precision=scalar(int, holds=range(FULL + 1).__contains__),
    rounding=SIZE,
)
SMEARING = record(
    _smearing,
    residuals=VECTOR,
    shares=VECTOR,
    ceiling=nullable(NUMBER),
    knots=nullable(VECTOR),
    multipliers=nullable(VECTOR),
)
_COEFFICIENTS = record(
    Coefficients,
    recipe=tagged(
        {"absorbed": (AbsorbedRecipe, absorbed_recipe(RECIPE)), "plain": (Recipe, RECIPE)}
    ),
    residual=real(2).named("residual_weights"),
    null_space=real(2),
    aliased=MASK,
    sizes=VECTOR,
    scale=VECTOR.named("scaling"),
    weighted=FLAG,
    unseen=nullable(INDICES),
)
_COVARIANCE_FIELDS = {
    "name": TEXT,
    "description": TEXT,
    "df": COUNT,
    "variance": SIZE,
    "root": nullable(MATRIX),
    "inestimable": nullable(MATRIX),
    "clusters": sequence(COUNT),
    "scatter": nullable(SIZE),
}
_JACKKNIFE = record(
    Jackknife,
    **_COVARIANCE_FIELDS,
    free=nullable(MATRIX),
    bias=MATRIX,
    axes=array("<f8", 3),
    odds=MATRIX,
)
_ONE_WAY = {
    "jackknife": (Jackknife, _JACKKNIFE),
    "quantile": (
        QuantileErrors,
        record(QuantileErrors, **_COVARIANCE_FIELDS, leverages=MATRIX, tail=SIZE, band=SIZE),
    ),
    "cosines": (Cosines, record(Cosines, **_COVARIANCE_FIELDS, further=MATRIX)),
    "fixed_df": (Covariance, record(Covariance, **_COVARIANCE_FIELDS)),
}
_MULTIWAY = record(
    Multiway,
    **_COVARIANCE_FIELDS,
    parts=sequence(tagged(_ONE_WAY)),
    signs=sequence(scalar(int, holds=(-1, 1).__contains__)),
    guarded=FLAG,
)
LIMITS = converted(sequence(NUMBER), tuple, _in_order)
_FIGURES = word(*(field.name for field in fields(Statistics) if field.default is None))
_DESCRIPTION = {
    "title": TEXT,
    "figures": mapping(nullable(NUMBER), _FIGURES),
    "notes": sequence(TEXT),
    "effective_df": mapping(NUMBER),
    "aim": TEXT.named("estimand"),
    "choice": converted(TEXT, str, Choice),
    "scale": word(*SCALES),
    "smearing": nullable(SMEARING),
    "bounds": nullable(record(Bounds, predictions=LIMITS, rows=LIMITS)),
    "surface_share": nullable(SIZE),
}


_FIRST_STAGE = record(
    FirstStage,
    term=TEXT,
    f=nullable(SIZE),
    df=COUNT,
    df_residual=SIZE,
    p_value=nullable(SIZE),
    partial_r_squared=nullable(SIZE),
)
_ANDERSON_RUBIN = record(
    AndersonRubin,
    column=COUNT,
    unit=SIZE,
    coordinates=MATRIX,
    covariances=array("<f8", 3),
    df_residual=SIZE,
)
_RELEVANCE = record(
    Relevance, first_stages=sequence(_FIRST_STAGE), anderson_rubin=nullable(_ANDERSON_RUBIN)
)


def _flattened(estimate: Estimate) -> SimpleNamespace:
    row_model = optional(estimate.row_model)
    parts = {one.name: getattr(estimate, one.name) for one in fields(Estimate)}
    if isinstance(estimate.covariance, Satterthwaite):
        parts["covariance"] = _AMONG_RANDOM_EFFECTS
    return SimpleNamespace(
        **parts,
        **vars(estimate.description),
        basis=estimate.basis,
        moments=estimate.moments,
        within=Within.of(estimate.row_model),
        projects=row_model is not None and row_model.projects,
    )


def _assembled(saved: SimpleNamespace) -> Estimate:
    """The row model of least squares is not saved, as it follows from the other parts."""
    coefficients, products = replace(saved.coefficients, basis=saved.basis), saved.moments
    if not isinstance(products, Absent):
        products = PlainProducts(coefficients.recipe, products, coefficients.weighted)
    names = (codec.attribute or key for key, codec in _DESCRIPTION.items())
    description = Description(**{name: getattr(saved, name) for name in names})
    description = mm.with_weights(huber.with_weights(description))
    row_model = saved.likelihood
    if not isinstance(row_model, Absent):
        # Version 2 denies that a selected fit projects.
        row_model = RowModel(coefficients, row_model, saved.projects or description.selected)
    covariance, random = saved.covariance, saved.random
    if random is not None and covariance == _AMONG_RANDOM_EFFECTS:
        covariance = random.errors
    estimate = Estimate(
        coefficients,
        description,
        covariance,
        saved.likelihood,
        products,
        row_model,
        saved.path,
        saved.outlook,
        random=random,
        instruments=saved.instruments,
    )
    recipe, instrumented = estimate.recipe, saved.instruments is not None
    demand(bool(recipe.absorbed) == bool(recipe.formula.absorbed))
    demand((saved.within is not None) == (bool(recipe.absorbed) and not instrumented))
    demand(instrumented == (recipe.with_instruments is not None))
    if instrumented:
        estimate = replace(estimate, row_model=NO_LEVERAGES)
    return checked(estimate if saved.within is None else saved.within.restore(estimate))


_PARTS = record(
    SimpleNamespace,
    coefficients=_COEFFICIENTS,
    **_DESCRIPTION,
    covariance=or_absent(tagged({"multiway": (Multiway, _MULTIWAY), **_ONE_WAY})),
    likelihood=or_absent(record(Likelihood, rss=SIZE, n=COUNT, rank=COUNT, log_weights=NUMBER)),
    basis=or_absent(
        record(Basis, whitener=real(2), effects=VECTOR.named("coordinates"), loadings=MATRIX)
    ),
    moments=or_absent(MOMENTS),
    path=or_absent(PATH),
    projects=FLAG,
    within=nullable(WITHIN),
    outlook=nullable(OUTLOOK),
    instruments=nullable(_RELEVANCE),
    random=nullable(random_effects(_COVARIANCE_FIELDS, or_absent(MOMENTS))),
)
ESTIMATE = converted(_PARTS, _flattened, _assembled)
