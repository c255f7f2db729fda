"""What a cross-validation can tell besides its scores: by row, by fold, and by number of rows."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Mask
from leastwise.errors import LeastwiseError, counted
from leastwise.estimators import notes
from leastwise.passes.folds import FoldMaker, Folds, Stream
from leastwise.tables.source import Batch
from leastwise.validation.cross_validation import Outcome, Plan, cross, pooled


def predictions(plan: Plan, outcome: Outcome) -> pl.DataFrame:
    scorer = replace(outcome.scorer, keep_rows=True)
    tables = outcome.predictions or plan.revisited(outcome).scan.reduce(scorer, placed=True)[-1]
    table = pl.concat(tables)
    return table.sort("repeat", "row") if len(plan.outers) > 1 else table.drop("repeat")


def fold_table(plan: Plan, outcome: Outcome) -> pl.DataFrame:
    if not plan.outers:
        residual = pl.col("residual")
        return predictions(plan, outcome).select(
            "fold",
            n=residual.is_not_null().cast(pl.Int64),
            n_unscored=residual.is_null().cast(pl.Int64),
            mse=residual**2,
            rmse=residual.abs(),
            mae=residual.abs(),
            **dict.fromkeys(("r_squared", "training_mse"), pl.lit(None, pl.Float64)),
        )
    rows = []
    for key, errors in sorted(outcome.by_fold.items()):
        s = errors.scores()
        training = outcome.fitted[key][1] if plan.scale == "model" else None
        rows.append((*key, s.n, s.n_unscored, s.mse, s.rmse, s.mae, s.r_squared, training))
    schema: dict[str, type[pl.DataType]] = dict.fromkeys(
        ("repeat", "fold", "n", "n_unscored"), pl.Int64
    )
    schema |= dict.fromkeys(("mse", "rmse", "mae", "r_squared", "training_mse"), pl.Float64)
    table = pl.DataFrame(rows, schema, orient="row")
    return table if len(plan.outers) > 1 else table.drop("repeat")


def learning_curve(plan: Plan) -> pl.DataFrame:
    """Validate again with a growing random share of each training set, on the model's scale."""
    scan, options = plan.scan, plan.options
    fold_maker = FoldMaker(scan.table, scan.runner, options.grouping)
    steps = fold_maker.usual_count()
    shares = fold_maker.deal(steps, options.seed, Stream.SUBSAMPLE)
    outers = plan.outers[:5] or fold_maker.repeated(steps, 1, options.seed)
    plan = replace(plan, outers=outers, scale="model")
    points: list[tuple[object, ...]] = []
    for step in range(steps, 0, -1):
        try:
            outcome = cross(plan, (partial(_among_first, shares, step),))
        except LeastwiseError:
            if not points:
                raise
            break  # too few rows are left to fit
        rows, training = np.mean(list(outcome.fitted.values()), axis=0)
        s = pooled(plan, outcome)
        points.append((round(rows), training, s.mse, s.mse_std_error, s.n_unscored))
    names = ["rows", "training_mse", "validation_mse", "std_error", "n_unscored"]
    return pl.DataFrame(points[::-1], names, orient="row")


def notes_on(plan: Plan, outcome: Outcome) -> tuple[str, ...]:
    told = [*notes.on_data(plan.scan, outcome.counts)]
    if unscored := pooled(plan, outcome).n_unscored:
        told.append(
            f"{counted(unscored, 'held-out row')} could not be predicted from the other folds (a "
            "rare level, or a column that only they vary), and the scores leave them out."
        )
    if plan.scale == "original":
        told.append("Scores are in the response's own units; each prediction is a median.")
    return tuple(told)


def _among_first(shares: Folds, steps: int, batch: Batch) -> Mask:
    return shares(batch) < steps
