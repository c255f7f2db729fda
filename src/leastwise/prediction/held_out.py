"""The held-out residuals from which a model's scatter is learnt."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.errors import LeastwiseError
from leastwise.frame.sample import lots
from leastwise.model.absent import Absent, optional, require
from leastwise.model.estimate import Choice
from leastwise.model.model import Model
from leastwise.moments import blas
from leastwise.passes.fold_rule import FoldRule
from leastwise.passes.folds import FoldMaker
from leastwise.passes.scan import Scan
from leastwise.prediction.blind_spots import BlindSpots, marks_of
from leastwise.prediction.sample import FittedSample
from leastwise.prediction.scatter import Scatter, ranks_among
from leastwise.prediction.screening import WILD, candidates_of
from leastwise.prediction.sizes import cross_fitted
from leastwise.prediction.tails import atoms_of, stretch_of
from leastwise.validation.cross_validation import CrossValidation, cross_validate
from leastwise.validation.held_out_summary import on_model_scale
from leastwise.validation.scoring import ByFold, ScaledPredictor

_FOLDS = 5
# With fewer rows, the last few periods hold too few to show the tails.
_ROWS_FOR_LAST_PERIODS = 1000

FoldFits = Sequence[tuple[Sequence[int], ScaledPredictor]]
"""Some folds' places, each with a fit that never saw their rows."""


@dataclass(frozen=True)
class HeldOutResiduals:
    """For each row of a sample; NaN for one that was not held out, or could not be predicted."""

    sample: FittedSample
    predictions: Floats
    residuals: Floats
    """They vary as a row of weight 1 does about its true mean, as far as leverages can tell."""
    unknown: Floats
    """The variance that blind spots add to those."""

    @classmethod
    def by_leverage(cls, sample: FittedSample, blind_spots: BlindSpots) -> "HeldOutResiduals":
        rows, marks = sample.rows, marks_of(sample.model.recipe, sample.rows)
        unknown = blind_spots.unknown(marks, len(rows)).variances * rows.weights_or_ones
        return cls(sample, sample.fitted, sample.standardised, unknown)

    @classmethod
    def by_folds(
        cls, sample: FittedSample, fits: FoldFits, blind_spots: BlindSpots
    ) -> "HeldOutResiduals":
        predictions, unknown = np.full((2, len(sample.rows)), np.nan)
        for places, scaled in fits:
            if len(own := np.flatnonzero(np.isin(sample.folds, places))):
                rows, actual = sample.rows.take(own), sample.actual[own]
                predictions[own] = actual - scaled.residuals(rows, actual)
                marks = marks_of(scaled.predictor.recipe, rows)
                unknown[own] = blind_spots.unknown(marks, len(own)).variances
        predictions = predictions.clip(*sample.model.estimate.centre_limits("mean"))
        shares = sample.rows.weights_or_ones * sample.one_minus_leverage
        residuals = (sample.actual - predictions) * np.sqrt(shares)
        return cls(sample, predictions, residuals, unknown * shares)

    def scatter(self) -> Scatter:
        if len(usable := np.flatnonzero(np.isfinite(self.residuals))) < 3:
            raise LeastwiseError("too few rows can be predicted from the others.")
        kept, residuals = _own_scatter(self.residuals[usable], self.unknown[usable])
        sample, places = self.sample, usable[kept]
        rows, sizes, predictions = (
            sample.rows.take(places),
            abs(residuals),
            self.predictions[places],
        )
        folds = sample.folds[places]
        if folds.min() < 0:  # none were dealt, so draw lots that do not depend on the rows' order
            places_in_order = np.lexsort((residuals, predictions)).argsort()
            folds = (lots(places_in_order) * _FOLDS).astype(np.intp)
        with blas.one_thread():
            candidates = candidates_of(sample, rows)
            model, held_out = cross_fitted(sizes, predictions, rows, candidates, folds % _FOLDS)
        scaled, ranks = residuals / held_out, ranks_among(len(residuals))
        below, above = stretch_of(-scaled, predictions), stretch_of(scaled, predictions)
        scaled = np.sort(scaled / np.where(scaled < 0, below(predictions), above(predictions)))
        estimate, table = sample.model.estimate, sample.scan.table
        further = [
            n for n in model.otherwise if n not in estimate.predictor.recipe.formula.predictors
        ]
        return Scatter(
            **vars(model),
            count=len(scaled),
            lowest=scaled[ranks - 1],
            highest=scaled[-ranks],
            standardised=not isinstance(estimate.basis, Absent),
            stretch_below=below,
            stretch_above=above,
            atoms=atoms_of(sample.actual[usable], self.predictions[usable]),
            kinds={name: table.kinds[name] for name in further},
            conventions={n: table.conventions[n] for n in further if n in table.conventions},
        )


def learn_scatter(
    model: Model,
    sample: Callable[[], FittedSample],
    offered: Callable[[], Scan],
    blind_spots: Callable[[], BlindSpots],
) -> Scatter | Absent:
    """Each function may read the training rows, and is called only if it is needed."""
    try:
        if not _leverages_suffice(model):
            try:
                return scatter_of(model, _validated(model, offered()), blind_spots())
            except LeastwiseError:
                # For least squares, rough leverages still beat one scatter that is refuted.
                if model.estimate.normal_errors is None:
                    raise
        return HeldOutResiduals.by_leverage(sample(), blind_spots()).scatter()
    except LeastwiseError as failure:
        return Absent(f"is learnt from held-out rows, but {failure}")


def _leverages_suffice(model: Model) -> bool:
    """Tell whether a residual and its leverage give a row's held-out miss, with no other fit."""
    row_model, rule = optional(model.estimate.row_model), model.options.fold_rule
    if model.estimate.random is not None:  # whose few variances barely rest on any one row
        return model.estimate.normal_errors is not None and rule.time is None
    if row_model is None or model.description.choice is not Choice.NOTHING:
        return False
    return row_model.projects and rule == FoldRule(rule.seed) and len(model.recipe.absorbed) < 2


def fold_fits(validation: CrossValidation) -> FoldFits:
    by_fold = on_model_scale(validation).scorer.held_out
    assert isinstance(by_fold, ByFold)
    return [([place], fit) for (repeat, place), fit in by_fold.fitted.items() if not repeat]


def scatter_of(model: Model, validation: CrossValidation, blind_spots: BlindSpots) -> Scatter:
    """Learn it from a validation of the model's way of fitting."""
    sample = FittedSample.of(model, validation.scan, validation.outers[0])
    return HeldOutResiduals.by_folds(sample, fold_fits(validation), blind_spots).scatter()


def _validated(model: Model, offered: Scan) -> CrossValidation:
    """Hold out rows as the model's options say, unless that would make every row a new level."""
    options, estimator = model.options, require(model.estimator, "that")

    def under(rule: FoldRule) -> CrossValidation:
        stated = options if rule.groups else replace(options.unclustered(), groups=None)
        plain = model.recipe.lags is None  # or the intervals of further steps follow from the first
        if stated.horizon is not None and model.n >= _ROWS_FOR_LAST_PERIODS and plain:
            return cross_validate(model.text, stated, estimator, offered, None, 1, "model")
        folds = FoldMaker(offered.table, offered.runner, rule).economical_count(model.n)
        stated = replace(stated, horizon=None)
        return cross_validate(model.text, stated, estimator, offered, folds, 1, "model")

    rule = options.fold_rule
    # A mixed model knows by itself how much wider a new group's interval must be.
    modelled = rule.groups in model.recipe.level_columns or model.estimate.random is not None
    if rule.groups is not None and not modelled:
        # The groups may be nested in some factor, so that no fold can be predicted.
        with suppress(LeastwiseError):
            return under(rule)
    return under(replace(rule, groups=None))


def _own_scatter(residuals: Floats, unknown: Floats) -> tuple[Mask, Floats]:
    """Return the rows to learn the scatter from, and their residuals without the blind spots.

    A residual's variance is σ² + u, with u what is unknown, so it is scaled by σ/√(σ² + u). A row
    with a large u says little of σ. It is left out, unless that would cost half of the rows.
    """
    squares = np.minimum(residuals**2, WILD**2 * np.quantile(residuals**2, 0.9))
    variance = float(squares.mean())
    if not variance or not unknown.any():
        return np.ones(len(residuals), np.bool_), residuals
    for _ in range(30):  # EM, with the row's own scatter as the missing part of its residual
        own = variance / (variance + unknown)
        variance = float(np.mean(own**2 * squares + own * unknown)) or variance
    kept = unknown <= max(variance / 4, np.median(unknown))
    return kept, (residuals * np.sqrt(variance / (variance + unknown)))[kept]
