"""The schema of a saved model, in the current format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.response import Smearing
from leastwise.estimators.choice import estimator_for
from leastwise.frame.ranges import Range
from leastwise.frame.rows import RowFilter
from leastwise.frame.time.timeline import Timeline
from leastwise.inference.terms.summaries import PartSummaries
from leastwise.model.absent import Absent
from leastwise.model.codecs import (
    COUNT,
    FLAG,
    MATRIX,
    NUMBER,
    SIZE,
    TEXT,
    VECTOR,
    Codec,
    array,
    converted,
    demand,
    equally_long,
    mapping,
    nullable,
    or_absent,
    record,
    scalar,
    sequence,
)
from leastwise.model.estimate import Choice, Estimate
from leastwise.model.model import Model
from leastwise.model.options import Options
from leastwise.model.shared_values import SharedValues
from leastwise.model.training_range import TrainingRange
from leastwise.passes.fingerprint import Fingerprint
from leastwise.passes.scan import RowCounts
from leastwise.prediction.blind_spots import PROBITS, BlindSpot, BlindSpots, Cause
from leastwise.prediction.scatter import RANKS, UNSTRETCHED, Atom, BrokenLine, Scatter
from leastwise.storage.estimates import ESTIMATE, LIMITS, SMEARING
from leastwise.storage.recipes import CONVENTIONS, KINDS
from leastwise.storage.times import TIMELINE

_NO_PARTS = Absent(
    "needs sums that a model saved by Leastwise 0.1 does not hold. Fit and save it again."
)
_NO_BLIND_SPOTS = Absent("are not held by a model that Leastwise 0.2 or earlier saved.")
_NO_TIMELINE = Absent(
    "needs the last times, which a model saved by Leastwise 0.2 or earlier does not hold. Give "
    "predict the future rows."
)
_NO_SEARCH = Absent(
    "must repeat the search that made this model, which a saved file does not hold. Make the "
    "model again, and ask that one."
)


@dataclass(frozen=True)
class SavedModel:
    """A model, with all that it has learnt from its rows since it was fitted."""

    model: Model
    training_range: TrainingRange
    smearing: Smearing | Absent
    scatter: Scatter | Absent
    parts: PartSummaries | Absent = _NO_PARTS
    blind_spots: BlindSpots | Absent = _NO_BLIND_SPOTS
    uneven_with: str | None = None
    error_notes: tuple[str, ...] = ()
    averages: Mapping[str, Floats] = field(default_factory=dict)
    timeline: Timeline | Absent = _NO_TIMELINE
    term_counts: Mapping[str, Floats] = field(default_factory=dict)


def model_of(
    options: Options,
    estimate: Estimate,
    row_filter: RowFilter,
    fingerprint: Fingerprint | None,
    **fields: Any,
) -> Model:
    recipe, estimate = estimate.recipe, replace(estimate, fingerprint=fingerprint)
    demand(recipe.kinds.keys() >= {*row_filter.required, *filter(None, [options.weights])})
    if fingerprint is None:
        demand(not isinstance(estimate.moments, Absent))
    else:
        demand(fingerprint.products.shape == (3, 3) and (fingerprint.scaling > 0).all())
        demand(fingerprint.scaling.shape == estimate.coefficients.scaling.shape)
    # Options tell how to tune again; nothing tells how to choose terms again.
    searched = estimate.description.choice not in (Choice.NOTHING, Choice.STRENGTH)
    estimator = _NO_SEARCH if searched else estimator_for(options, recipe.formula)
    row_filter = replace(row_filter, weights=options.weights)
    return Model(
        options=options, estimator=estimator, estimate=estimate, row_filter=row_filter, **fields
    )


def saved_model_of(
    model: Model,
    training_range: TrainingRange,
    smearing: Smearing | Absent,
    scatter: Scatter | Absent,
    **others: Any,
) -> SavedModel:
    if isinstance(scatter, Scatter):
        known = set(model.estimate.predictor.recipe.formula.predictors) | scatter.kinds.keys()
        demand(known >= {*scatter.by_number, *scatter.by_level})
        demand(scatter.count and len(scatter.lowest) == len(scatter.highest) == RANKS)
    demand(training_range.ranges.keys() == set(model.recipe.ranged_columns))
    factors = model.recipe.factor_columns
    for group, shared in training_range.shared.items():
        for name, values in shared.columns.items():
            demand(len(values) == len(factors[group]))
            demand(
                name in training_range.ranges or np.isin(values, range(len(factors[name]))).all()
            )
    return SavedModel(model, training_range, smearing, scatter, **others)


def _blind_spots(spots: Sequence[BlindSpot], shapes: Floats, correlations: Floats) -> BlindSpots:
    demand(shapes.shape[1] == len(PROBITS) and len(shapes) <= len(spots))
    demand(correlations.shape == (len(shapes), len(shapes)))
    return BlindSpots(spots, shapes, correlations)


_SCALAR = scalar(str, int, float, bool)
_OPTION = Codec(
    lambda value: value, lambda v: (sequence(TEXT) if isinstance(v, list) else _SCALAR).read(v)
)
# `Options` checks their values. A keyword that is newer than the file takes its default.
OPTION_FIELDS = {one.name: nullable(_OPTION).otherwise(one.default) for one in fields(Options)}
COUNTS = record(RowCounts, incomplete=COUNT, weightless=COUNT, singletons=COUNT.otherwise(0))
_RANGES = mapping(
    record(Range, low=NUMBER, high=NUMBER, mean=NUMBER, deviation=SIZE, values=sequence(NUMBER))
)
_MODEL = record(
    model_of,
    formula=TEXT.named("text"),
    options=record(Options, **OPTION_FIELDS),
    n=COUNT,
    left_out=COUNTS.named("counts"),
    notes=sequence(TEXT).named("data_notes"),
    rows=record(RowFilter, required=sequence(TEXT)).named("row_filter"),
    fingerprint=nullable(
        record(Fingerprint, n=COUNT, products=MATRIX, scale=VECTOR.named("scaling"))
    ),
    estimate=ESTIMATE,
)
_LINE = record(equally_long(BrokenLine), knots=VECTOR, values=VECTOR)
_SCATTER = record(
    Scatter,
    by_prediction=_LINE,
    by_number=mapping(_LINE),
    by_level=mapping(mapping(NUMBER)),
    count=COUNT,
    lowest=VECTOR,
    highest=VECTOR,
    otherwise=mapping(NUMBER).otherwise({}),
    limits=nullable(LIMITS),
    standardised=FLAG.otherwise(False),
    stretch_below=_LINE.otherwise(UNSTRETCHED),
    stretch_above=_LINE.otherwise(UNSTRETCHED),
    atoms=sequence(record(Atom, value=NUMBER, shares=_LINE)).otherwise(()),
    kinds=KINDS.otherwise({}),
    conventions=mapping(CONVENTIONS).otherwise({}),
)
_BLIND_SPOT = record(
    BlindSpot, column=TEXT, cause=converted(TEXT, str, Cause), size=SIZE, share=SIZE
)
_BLIND_SPOTS = record(_blind_spots, spots=sequence(_BLIND_SPOT), shapes=MATRIX, correlations=MATRIX)
SAVED_MODEL = record(
    saved_model_of,
    fit=_MODEL.named("model"),
    training_range=record(
        TrainingRange,
        ranges=_RANGES,
        leverage=SIZE,
        level_counts=nullable(mapping(VECTOR)),
        shared=mapping(record(SharedValues, columns=mapping(VECTOR))).otherwise({}),
    ),
    smearing=or_absent(SMEARING),
    scatter=or_absent(_SCATTER),
    parts=or_absent(
        record(PartSummaries, means=mapping(NUMBER), deviations=mapping(SIZE))
    ).otherwise(_NO_PARTS),
    blind_spots=or_absent(_BLIND_SPOTS).otherwise(_NO_BLIND_SPOTS),
    uneven_with=nullable(TEXT),
    error_notes=sequence(TEXT).otherwise(()),
    averages=mapping(array("<f8", 2, gaps=True)).otherwise({}),
    timeline=or_absent(TIMELINE).otherwise(_NO_TIMELINE),
    term_counts=mapping(VECTOR).otherwise({}),
)
