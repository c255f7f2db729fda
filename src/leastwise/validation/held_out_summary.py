"""What a reader is shown of a validation: its usual folds, every row scored, and a sample."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import cast

from leastwise.arrays import Floats
from leastwise.design.response import Transform
from leastwise.formula.syntax import spelled
from leastwise.frame.rows import Rows
from leastwise.inference.plot_sample import PlotSample
from leastwise.model.model import Model
from leastwise.model.predictor import Predictor
from leastwise.moments import double_double as dd
from leastwise.passes.folds import FoldMaker
from leastwise.passes.scan import Scan
from leastwise.passes.training import TrainingSet
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.scoring import ByFold, ScaledPredictor, Scorer

# Past this many rows, more folds cost passes and change no digit that is shown.
_LARGE_TABLE, _LARGE_TABLE_FOLDS = 100_000, 5


def held_out_sample(validation: CrossValidation) -> PlotSample:
    """Return `row, actual, fitted, residual` for held-out rows of the first repeat."""
    task = partial(_plot_sample, replace(validation.scorer, keep_rows=True))
    return cast(PlotSample, validation.rows().reduce(task, placed=True))


def on_every_row(validation: CrossValidation) -> CrossValidation:
    """Score also the rows that other folds leave undetermined, which are often the hardest.

    A level that a fold never saw counts as the average one, and an aliased column as 0.
    """
    by_fold = validation.scorer.held_out
    if not validation.scores.n_unscored or not isinstance(by_fold, ByFold):
        return validation
    rows = TrainingSet.of(validation.scan, validation.rule, validation.outers)
    fitted = {}
    for (repeat, place), one in by_fold.fitted.items():
        without = repeat, place + validation.outers[repeat].held_out.start
        counts = replace(rows, without=without).reduce(one.predictor.recipe.level_counts)
        fitted[repeat, place] = replace(one, predictor=_determined(one.predictor, counts))
    scorer = replace(validation.scorer, held_out=replace(by_fold, fitted=fitted))
    _, errors, worst, tables = validation.scan.reduce(scorer, placed=True)
    return replace(validation, scorer=scorer, by_fold=errors, worst=worst.rows, predictions=tables)


def on_model_scale(validation: CrossValidation) -> CrossValidation:
    """Return the same fits with a scorer on the model's own scale. The scores stay as they were."""
    by_fold, recipe = validation.scorer.held_out, validation.model.recipe
    if validation.scale == "model" or not isinstance(by_fold, ByFold):
        return validation
    rescaled = partial(ScaledPredictor.on_scale_of, recipe)
    fitted = {key: rescaled(one.predictor, one.outlook) for key, one in by_fold.fitted.items()}
    held_out = ByFold(rescaled(by_fold.whole.predictor), by_fold.folds, fitted)
    return replace(validation, scorer=replace(validation.scorer, held_out=held_out, scale="model"))


def folds_for(model: Model, scan: Scan) -> int | None:
    if model.options.horizon is not None:
        return None
    usual = FoldMaker(scan.table, scan.runner, model.options.fold_rule).usual_count()
    return max(2, min(usual, _LARGE_TABLE_FOLDS if model.n > _LARGE_TABLE else model.n))


def own_scale(model: Model) -> str:
    """Return the scale on which errors are in the response's own units, if there is a way back."""
    transform, scale = Transform.of(model.recipe.formula.response), model.description.scale
    return scale if scale != "model" or transform is None or transform.is_linear else "original"


def _plot_sample(scorer: Scorer, rows: Rows) -> PlotSample:
    table = scorer(rows)[-1][0].rename({"prediction": "fitted"}).drop_nulls("residual")
    measures = ("actual", "fitted", "residual")
    return PlotSample.of_measures(table.select("row", *measures), measures)


def _determined(predictor: Predictor, counts: Mapping[str, Floats]) -> Predictor:
    raw = dd.rounded(predictor.residual_weights.coefficients).copy()
    for term in predictor.recipe.layout.terms:
        lone = len(term.variables) == len(term.factors) == 1
        if lone and (rows := counts.get(spelled(term.factors[0]))) is not None:
            levels = raw[term.raw.start : term.raw.stop, 0]
            levels[rows == 0] = levels @ rows / rows.sum()
    residual = replace(predictor.residual_weights, coefficients=raw)
    return replace(predictor, residual_weights=residual, relations=None, unseen=None)
