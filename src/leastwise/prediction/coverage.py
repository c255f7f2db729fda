"""How often a model's prediction intervals hold, on rows that took no part in making them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.errors import LeastwiseError
from leastwise.estimators import driver
from leastwise.frame.rows import Rows
from leastwise.model.absent import require
from leastwise.model.training_range import TrainingRange
from leastwise.passes.folds import Folds
from leastwise.passes.training import TrainingSet
from leastwise.prediction.blind_spots import BlindSpots, marks_of
from leastwise.prediction.held_out import FoldFits, HeldOutResiduals, fold_fits
from leastwise.prediction.sample import FittedSample
from leastwise.prediction.scatter import Scatter
from leastwise.prediction.task import PredictionTask
from leastwise.tables.source import Batch
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.held_out_summary import on_model_scale
from leastwise.validation.scoring import ByFold, ScaledPredictor, Scorer

LEVEL = 0.95
# Folds are merged into so many blocks. Each pair costs a fit, so a longer table tests fewer.
_BLOCKS, _MANY_ROWS, _FEWER_BLOCKS = 5, 500, 3


@dataclass(frozen=True)
class Coverage:
    held: int
    rows: int

    def __add__(self, other: "Coverage") -> "Coverage":
        return Coverage(self.held + other.held, self.rows + other.rows)

    @classmethod
    def of(cls, values: Floats, low: Floats, high: Floats) -> "Coverage":
        known = np.isfinite(values + low + high)
        return cls(int(((low <= values) & (values <= high)).sum()), int(known.sum()))

    @property
    def share(self) -> float:
        return self.held / self.rows


def coverage(
    validation: CrossValidation, classical: bool, blind_spots: Callable[[], BlindSpots]
) -> Coverage:
    """Make each fold's intervals afresh without its rows, in the way that the model makes them."""
    validation = on_model_scale(validation)
    if classical:
        task = partial(_within_classical, validation.scorer, dict(_classical(validation)))
        found: Coverage = validation.scan.reduce(task, placed=True)
    elif Scatter.of_outlook(validation.model.estimate.outlook) is not None:
        found = _within_outlooks(validation)
    else:
        found = _within_scatter(validation, blind_spots())
    if not found.rows:
        raise LeastwiseError("there are too few rows to try them on unseen ones.")
    return found


def _classical(validation: CrossValidation) -> Sequence[tuple[int, PredictionTask]]:
    model, folds = validation.model, validation.outers[0]
    rows, found = TrainingSet.of(validation.scan, validation.rule, [folds]), []
    for place, fold in enumerate(folds.held_out):
        estimate, rows = driver.run(
            require(model.estimator, "an interval"), replace(rows, without=(0, fold))
        )
        if estimate.normal_errors is None:
            continue  # the other folds' rows are too few
        fold_model = replace(model, estimate=estimate)
        job = PredictionTask.of(fold_model, TrainingRange({}, 0.0), "prediction", LEVEL, "null")
        found.append((place, job))
    return found


def _within_classical(scorer: Scorer, jobs: Mapping[int, PredictionTask], rows: Rows) -> Coverage:
    assert isinstance(scorer.held_out, ByFold)
    dealt, found = scorer.held_out.folds[0], Coverage(0, 0)
    folds = dealt.places_of(rows)
    for fold, job in jobs.items():
        if len(own := rows.take(np.flatnonzero(folds == fold))):
            ends = job(Batch(own.frame(), 0, own.place))[0]
            found += Coverage.of(
                scorer.actual(own), ends["low"].to_numpy(), ends["high"].to_numpy()
            )
    return found


def _within_outlooks(validation: CrossValidation) -> Coverage:
    """Each fold's forecaster has intervals of its own, on the scale that it chose."""
    sample = FittedSample.of(validation.model, validation.scan, validation.outers[0])
    found = Coverage(0, 0)
    for places, scaled in fold_fits(validation):
        rows = sample.rows.take(np.flatnonzero(np.isin(sample.folds, places)))
        if len(rows) and scaled.outlook and (scatter := Scatter.of_outlook(scaled.outlook)):
            multipliers = scaled.outlook.variance_factors(rows) / rows.weights_or_ones
            ends = scatter.ends(rows, scaled.predictor.predictions(rows), multipliers, None, LEVEL)
            found += Coverage.of(scaled.predictor.recipe.response(rows), *ends)
    return found


def _within_scatter(validation: CrossValidation, blind_spots: BlindSpots) -> Coverage:
    sample = FittedSample.of(validation.model, validation.scan, validation.outers[0])
    fits, found = fold_fits(validation), Coverage(0, 0)
    predictions = HeldOutResiduals.by_folds(sample, fits, blind_spots).predictions
    multipliers = 1 / (
        sample.rows.weights_or_ones * np.nan_to_num(sample.one_minus_leverage, nan=1.0)
    )
    for tested, others in _blocks(validation, fits):
        try:
            scatter = HeldOutResiduals.by_folds(sample, others, blind_spots).scatter()
            scatter.require(LEVEL)
        except LeastwiseError:
            continue  # too few rows come before these
        for places, scaled in (fit for fit in fits if fit[0][0] in tested):
            rows = sample.rows.take(own := np.flatnonzero(np.isin(sample.folds, places)))
            unknown = blind_spots.unknown(marks_of(scaled.predictor.recipe, rows), len(own))
            ends = scatter.ends(rows, predictions[own], multipliers[own], unknown, LEVEL)
            found += Coverage.of(sample.actual[own], *ends)
    return found


def _blocks(validation: CrossValidation, fits: FoldFits) -> list[tuple[list[int], FoldFits]]:
    """Return some folds, each with fits to predict other folds that never saw its rows."""
    places = range(len(validation.outers[0].held_out))
    if validation.outers[0].forward:
        return [([place], fits[:place]) for place in places]
    count = _BLOCKS if validation.model.n <= _MANY_ROWS else _FEWER_BLOCKS
    tested = [list(places[first::_BLOCKS]) for first in places[:count]]
    others: list[list[tuple[Sequence[int], ScaledPredictor]]] = [[] for _ in tested]
    for one, other in combinations(range(len(tested) if len(places) > 2 else 0), 2):
        scaled = _fitted_without(validation, (*tested[one], *tested[other]))
        others[one].append((tested[other], scaled))
        others[other].append((tested[one], scaled))
    return list(zip(tested, others, strict=True))


def _fitted_without(validation: CrossValidation, places: Sequence[int]) -> ScaledPredictor:
    model, folds = validation.model, _Merged(2, validation.outers[0], places)
    rows = replace(TrainingSet.of(validation.scan, validation.rule, [folds]), without=(0, 1))
    predictor = driver.run(require(model.estimator, "an interval"), rows)[0].coefficients.predictor
    return ScaledPredictor.on_scale_of(model.recipe, predictor)


@dataclass(frozen=True)
class _Merged(Folds):
    """Some folds as one, and all the others as another."""

    folds: Folds
    places: Sequence[int]

    def __call__(self, batch: Batch) -> Indices:
        return np.isin(self.folds(batch), self.places).astype(np.intp)
