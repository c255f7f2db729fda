"""The held-out residuals from which a model's prediction intervals are learnt."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.frame.rows import Rows, as_numbers
from leastwise.frame.sample import by_chance
from leastwise.inference.scatter import Scatter, fit_scatter
from leastwise.model.absent import Absent, require
from leastwise.model.model import Model
from leastwise.model.options import Options
from leastwise.moments import blas
from leastwise.passes.folds import FoldMaker
from leastwise.passes.scan import Scan
from leastwise.tables.source import Kind
from leastwise.validation.cross_validation import CrossValidation, cross_validate
from leastwise.validation.scoring import Scorer

_MOST_ROWS, _MOST_COLUMNS = 10_000, 100
_OWN = ("residual", "prediction", "fold")


def learn_scatter(model: Model, scan: Scan) -> Scatter | Absent:
    """`scan` is of the training rows, as the estimator was offered them."""
    if model.estimate.normal_errors is not None:
        return Absent("follows from the classical errors.")
    try:
        return scatter_of(model, _validated(model, scan))
    except LeastwiseError as failure:
        return Absent(f"is learnt from held-out rows, but {failure}")


def scatter_of(model: Model, validation: CrossValidation) -> Scatter:
    """From a validation, on the model's own scale, of its way of fitting."""
    recipe = model.estimate.predictor.recipe
    names = recipe.formula.predictors if len(recipe.formula.predictors) <= _MOST_COLUMNS else []
    task = partial(_held_out, validation.scorer, names, min(1.0, _MOST_ROWS / model.n))
    table = pl.concat(validation.scan.reduce(task, placed=True))
    table = table.filter(pl.col("residual").is_finite())
    if table.height < 3:
        raise LeastwiseError("too few rows can be predicted from the others.")
    residuals, predictions, folds = (table[name].to_numpy() for name in _OWN)
    columns = {name: table[str(place)] for place, name in enumerate(names)}
    with blas.one_thread():
        return fit_scatter(residuals, predictions, folds, columns)


def _validated(model: Model, scan: Scan) -> CrossValidation:
    options, estimator = model.options, require(model.estimator, "that")

    def under(stated: Options) -> CrossValidation:
        folds = FoldMaker(scan.table, scan.runner, stated.fold_rule).economical_count(model.n)
        return cross_validate(model.text, stated, estimator, scan, folds, 1, "model")

    if options.groups is not None or not options.clusters:
        return under(options)
    if not any(options.clusters[0] in factor for factor in model.recipe.formula.absorbed):
        with suppress(LeastwiseError):
            return under(options)
    # The model has a term for each cluster, so it can only ever predict rows of the same clusters.
    return under(options.unclustered())


def _held_out(scorer: Scorer, names: Sequence[str], share: float, rows: Rows) -> list[pl.DataFrame]:
    rows = rows.take(by_chance(rows, share))
    if not len(rows):
        return []
    actual = scorer.actual(rows)
    folds, residuals = scorer.held_out(rows, actual)[1][0]
    residuals = np.where(folds < 0, np.nan, residuals)
    weighted = rows.weighted(residuals)
    table = dict(zip(_OWN, map(pl.Series, (weighted, actual - residuals, folds)), strict=True))
    for place, name in enumerate(names):
        column, text = rows.series(name), scorer.recipe.kinds[name] is Kind.TEXT
        table[str(place)] = column.cast(pl.String) if text else pl.Series(as_numbers(column))
    return [pl.DataFrame(table)]
