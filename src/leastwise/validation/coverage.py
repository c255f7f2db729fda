"""How often a model's prediction intervals hold, on rows that took no part in making them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from leastwise.arrays import Floats, Indices, Mask
from leastwise.errors import LeastwiseError
from leastwise.estimators import driver
from leastwise.frame.rows import Rows
from leastwise.inference.prediction import PredictionTask
from leastwise.inference.scatter import Scatter
from leastwise.model.absent import require
from leastwise.model.training_range import TrainingRange
from leastwise.passes.folds import Folds
from leastwise.passes.training import TrainingSet
from leastwise.tables.source import Batch
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.held_out_scatter import scatter_of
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


def coverage(validation: CrossValidation) -> Coverage:
    """Make each fold's intervals afresh without its rows, in the way that the model makes them."""
    validation = on_model_scale(validation)
    if validation.model.estimate.normal_errors is not None:
        task = partial(_within_classical, validation.scorer, dict(_classical(validation)))
    else:
        task = partial(_within_scatter, validation.scorer, _scatters(validation))
    found: Coverage = validation.scan.reduce(task, placed=True)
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
    folds = rows.among(dealt(rows.batch)) - dealt.held_out.start
    for fold, job in jobs.items():
        if len(own := rows.take(np.flatnonzero(folds == fold))):
            ends = job(Batch(own.frame(), 0, own.place))[0]
            found += Coverage.of(
                scorer.actual(own), ends["low"].to_numpy(), ends["high"].to_numpy()
            )
    return found


def _scatters(validation: CrossValidation) -> list[tuple[Sequence[int], Scatter]]:
    """Return some folds, each with intervals from the misses of fits that never saw its rows."""
    folds, by_fold = validation.outers[0], validation.scorer.held_out
    assert isinstance(by_fold, ByFold)
    places = range(len(folds.held_out))
    if folds.forward:
        tested = [[place] for place in places]
        sources = [[([p], by_fold.fitted[0, p]) for p in places[:place]] for place in places]
    else:
        count = _BLOCKS if validation.model.n <= _MANY_ROWS else _FEWER_BLOCKS
        tested = [list(places[first::_BLOCKS]) for first in places[:count]]
        sources = [[] for _ in tested]
        for one, other in combinations(range(len(tested) * (len(places) > 2)), 2):
            scaled = _fitted_without(validation, (*tested[one], *tested[other]))
            sources[one].append((tested[other], scaled))
            sources[other].append((tested[one], scaled))
    found: list[tuple[Sequence[int], Scatter]] = []
    for own, source in zip(tested, sources, strict=True):
        scorer = replace(validation.scorer, held_out=_Misses(folds, source))
        try:
            scatter = scatter_of(validation.model, replace(validation, scorer=scorer))
            scatter.tails(LEVEL)
        except LeastwiseError:
            continue  # too few rows come before these
        found.append((own, scatter))
    return found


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


@dataclass(frozen=True)
class _Misses:
    """Of the rows of some folds, each by the fit that is paired with them."""

    folds: Folds
    sources: Sequence[tuple[Sequence[int], ScaledPredictor]]

    def __call__(self, rows: Rows, actual: Floats) -> tuple[Floats, list[tuple[Indices, Floats]]]:
        folds = rows.among(self.folds(rows.batch)) - self.folds.held_out.start
        residuals = np.full(len(rows), np.nan)
        for places, scaled in self.sources:
            if len(own := np.flatnonzero(np.isin(folds, places))):
                residuals[own] = scaled.residuals(rows.take(own), actual[own])
        return residuals, [(folds, residuals)]


def _within_scatter(
    scorer: Scorer, scatters: Sequence[tuple[Sequence[int], Scatter]], rows: Rows
) -> Coverage:
    actual, found = scorer.actual(rows), Coverage(0, 0)
    folds, residuals = scorer.held_out(rows, actual)[1][0]
    for places, scatter in scatters:
        marks: Mask = np.isin(folds, places)
        if len(own := rows.take(np.flatnonzero(marks))):
            sizes = scatter.sizes(own, (actual - residuals)[marks])
            sizes = sizes if own.weights is None else sizes / np.sqrt(own.weights)
            below, above = scatter.tails(LEVEL)
            found += Coverage.of(residuals[marks], below * sizes, above * sizes)
    return found
