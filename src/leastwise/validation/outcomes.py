"""What a cross-validation can tell besides its scores: by row, by fold, and by number of rows."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Mask
from leastwise.errors import LeastwiseError, counted
from leastwise.model.absent import require
from leastwise.passes.fold_rule import FoldRule
from leastwise.passes.folds import ByLabel, FoldMaker, Folds, Stream
from leastwise.tables.source import Batch
from leastwise.validation.cross_validation import CrossValidation, by_folds

_SCALE_NOTES = {"original": "each prediction is a median", "mean": "each prediction is a mean"}


def predictions(validation: CrossValidation) -> pl.DataFrame:
    scorer = replace(validation.scorer, keep_rows=True)
    table = pl.concat(validation.predictions or validation.rows().reduce(scorer, placed=True)[-1])
    return table.sort("repeat", "row") if validation.repeats > 1 else table.drop("repeat")


def fold_table(validation: CrossValidation) -> pl.DataFrame:
    if not validation.outers:
        residual = pl.col("residual")
        return predictions(validation).select(
            "fold",
            n=residual.is_not_null().cast(pl.Int64),
            n_unscored=residual.is_null().cast(pl.Int64),
            mse=residual**2,
            rmse=residual.abs(),
            mae=residual.abs(),
            **dict.fromkeys(("r_squared", "training_mse"), pl.lit(None, pl.Float64)),
        )
    rows = []
    for key, errors in sorted(validation.by_fold.items()):
        s, training = errors.scores(), validation.fitted[key].mse
        rows.append((*key, s.n, s.n_unscored, s.mse, s.rmse, s.mae, s.r_squared, training))
    schema: dict[str, type[pl.DataType]] = dict.fromkeys(
        ("repeat", "fold", "n", "n_unscored"), pl.Int64
    )
    schema |= dict.fromkeys(("mse", "rmse", "mae", "r_squared", "training_mse"), pl.Float64)
    table = pl.DataFrame(rows, schema, orient="row")
    return table if validation.repeats > 1 else table.drop("repeat")


def learning_curve(validation: CrossValidation) -> pl.DataFrame:
    """Validate again with a growing random share of each training set, on the model's own scale."""
    scan, model = validation.rows(), validation.model
    maker = FoldMaker(scan.table, scan.runner, validation.rule)
    shares = maker.deal(None, Stream.SUBSAMPLE)
    outers = validation.outers[:5] or maker.repeated(None, 1)
    again = partial(
        by_folds, model.text, model.options, require(model.estimator, "a curve"), scan, outers, None
    )
    points: list[tuple[object, ...]] = []
    for step in range(shares.count, 0, -1):
        try:
            smaller = again((partial(_among_first, shares, step),))
        except LeastwiseError:
            if not points:
                raise
            break  # too few rows are left to fit
        fitted = [smaller.fitted[key] for key in smaller.by_fold]
        rows, training = np.array([(one.rows, one.mse) for one in fitted], float).mean(axis=0)
        s = smaller.scores
        points.append((round(rows), training, s.mse, s.mse_std_error, s.n_unscored))
    names = ["rows", "training_mse", "validation_mse", "std_error", "n_unscored"]
    return pl.DataFrame(points[::-1], names, orient="row").fill_nan(None)


def notes_on(validation: CrossValidation) -> tuple[str, ...]:
    told = [*validation.model.data_notes]
    if unscored := validation.scores.n_unscored:
        told.append(
            f"{counted(unscored, 'held-out row')} could not be predicted from the other folds (a "
            "rare level, or a column that only they vary), and the scores leave them out."
        )
    groups, rule = validation.model.recipe.formula.grouping_columns, validation.rule
    if groups and rule == FoldRule(rule.seed) and not isinstance(validation.outers[0], ByLabel):
        told.append(
            "These scores are for new rows of known groups. For new groups, give "
            f"groups={groups[0]!r}."
        )
    if validation.scale != "model":
        told.append(f"Scores are in the response's own units; {_SCALE_NOTES[validation.scale]}.")
    return tuple(told)


def _among_first(shares: Folds, steps: int, batch: Batch) -> Mask:
    return shares(batch) < steps
