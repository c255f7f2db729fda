"""Cross-validation of any way of fitting: all of it is repeated without each fold."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Mask
from leastwise.errors import LeastwiseError, counted
from leastwise.fitting import notes
from leastwise.fitting.estimate import (
    first_precision,
    fit_least_squares,
    refuse_underflow,
    require_enough_rows,
)
from leastwise.fitting.options import LEAVE_ONE_OUT, Options
from leastwise.inference.leverage import with_exact_slack
from leastwise.inference.predictor import Predictor
from leastwise.moments.sums import at_needed_precision
from leastwise.passes.merging import in_tree
from leastwise.passes.scan import Scan, Tally
from leastwise.solvers.least_squares import Solution, least_squares
from leastwise.tables.source import Batch
from leastwise.tables.spool import spool
from leastwise.validation.folds import Dealer, Folds, Stream
from leastwise.validation.samples import Chooser, Sample, training_samples
from leastwise.validation.scores import Errors, Scores
from leastwise.validation.scoring import ByFold, ByLeverage, HeldOut, Scorer
from leastwise.validation.tuning import shrink, tuning_folds

Procedure = Callable[[Sample], tuple[Solution, Sequence[int]]]
"""Fits a training set, choosing or tuning as it likes. Also gives the terms that it chose."""
_CURVE_STEPS = 10


@dataclass(frozen=True)
class Plan:
    scan: Scan
    procedure: Procedure
    outers: Sequence[Folds]
    """One for each repeat. With none, least squares leaves out each row by its leverage."""
    inner: Folds | None
    options: Options
    scale: str


@dataclass(frozen=True)
class Outcome:
    scorer: Scorer
    training: Errors
    by_fold: Mapping[tuple[int, int], Errors]
    worst: pl.DataFrame
    predictions: list[pl.DataFrame]
    """Empty for a streamed table, whose rows are listed only on request."""
    tally: Tally
    fitted: Mapping[tuple[int, int], tuple[int, float]] = field(default_factory=dict)
    """Each fold's training rows, and their mean squared error."""
    chosen: Counter[int] = field(default_factory=Counter)


def plan_for(scan: Scan, options: Options, folds: int | str, repeats: int, scale: str) -> Plan:
    if options.loss != "squared" and scan.runner.executor is None:
        scan = replace(scan, table=spool(scan.table))
    dealer = Dealer(scan.table, scan.runner, options.grouping)
    plain = options.loss == "squared" and options.penalty is None
    by_row = isinstance(folds, str) and folds == LEAVE_ONE_OUT and options.grouping is None
    exact = plain and by_row and repeats == 1
    outers = [] if exact else dealer.repeated(folds, repeats, options.seed)
    return Plan(scan, partial(_fit, options), outers, tuning_folds(dealer, options), options, scale)


def cross(plan: Plan, choosers: tuple[Chooser, ...] = ()) -> Outcome:
    """One pass sums each fold's moments, and one more scores the held-out rows."""
    scan = plan.scan
    if plan.outers:
        attempt = partial(_train, plan, choosers)
        by_fold, tally, fitted, chosen = at_needed_precision(attempt, first_precision(scan))
        outcome = replace(_scored(plan, by_fold, tally), fitted=fitted, chosen=chosen)
    else:
        model = fit_least_squares("", scan, plan.options)
        outcome = with_exact_slack(
            model, scan, lambda whitening: _scored(plan, ByLeverage(whitening), model.tally)
        )
    if not choosers and not any(one.n for one in outcome.by_fold.values()):
        raise LeastwiseError(
            "no held-out row can be predicted from the others: each has a level, or a column, of "
            "its own. Leave out the term that names the rows or the groups."
        )
    return outcome


def pooled(plan: Plan, outcome: Outcome, repeat: int | None = None) -> Scores:
    parts = [one for key, one in sorted(outcome.by_fold.items()) if repeat in (None, key[0])]
    if plan.options.grouping is not None:
        parts = [one.as_one_unit() for one in parts]
    total = in_tree(parts)
    assert total is not None
    return total.scores(max(1, len(plan.outers)) if repeat is None else 1)


def predictions(plan: Plan, outcome: Outcome) -> pl.DataFrame:
    scorer = replace(outcome.scorer, keep_rows=True)
    if not outcome.predictions:
        plan.scan.table.verify()
    table = pl.concat(outcome.predictions or plan.scan.reduce(scorer, placed=True)[-1])
    return table.sort("repeat", "row") if len(plan.outers) > 1 else table.drop("repeat")


def fold_table(plan: Plan, outcome: Outcome) -> pl.DataFrame:
    if not plan.outers:
        residual = pl.col("residual")
        return predictions(plan, outcome).select(
            "fold", n=residual.is_not_null().cast(pl.Int64), mse=residual**2, mae=residual.abs()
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
    dealer = Dealer(scan.table, scan.runner, options.grouping)
    steps = dealer.usual_count()
    shares = dealer.deal(steps, options.seed, Stream.SUBSAMPLE)
    outers = plan.outers[:5] or dealer.repeated(_CURVE_STEPS, 1, options.seed)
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
    told = [*notes.on_data(plan.scan, outcome.tally)]
    if unscored := pooled(plan, outcome).n_unscored:
        told.append(
            f"{counted(unscored, 'held-out row')} could not be predicted from the other folds (a "
            "rare level, or a column that only they vary), and the scores leave them out."
        )
    if plan.scale == "original":
        told.append("Scores are in the response's own units; each prediction is a median.")
    return tuple(told)


def _scored(plan: Plan, held_out: HeldOut, tally: Tally) -> Outcome:
    scan = plan.scan.after(tally)
    in_memory = scan.table.held is not None
    scorer = Scorer(scan.recipe, held_out, plan.scale, bool(plan.outers), keep_rows=in_memory)
    training, errors, worst, rows = scan.reduce(scorer, placed=True)
    return Outcome(scorer, training, errors, worst.rows, rows, tally)


def _train(
    plan: Plan, choosers: tuple[Chooser, ...], precision: int
) -> tuple[ByFold, Tally, dict[tuple[int, int], tuple[int, float]], Counter[int]]:
    scan, count = plan.scan, plan.outers[0].count
    whole, tally, samples = training_samples(scan, precision, plan.outers, plan.inner, choosers)
    rows = whole.total.n + tally.incomplete + tally.weightless
    if count > rows and not choosers:
        raise LeastwiseError(
            f"{count:,} folds need more than {counted(rows, 'row')}; use fewer, or 'loo'."
        )
    refuse_underflow(scan, whole.total)

    def predictor(sample: Sample, solution: Solution) -> Predictor:
        return Predictor.of(scan.recipe, sample.total, scan.gram(sample.total), solution)

    overall = predictor(whole, plan.procedure(whole)[0])
    predictors, fitted, chosen = {}, {}, Counter[int]()
    for repeat, fold, sample in samples:
        if scan.runner.progress is not None:
            scan.runner.progress("Validating", repeat * count + fold, count * len(plan.outers))
        solution, terms = plan.procedure(sample)
        predictors[repeat, fold] = predictor(sample, solution)
        fitted[repeat, fold] = sample.total.n, solution.rss / sample.total.weight
        chosen.update(terms)
    return ByFold(scan.recipe, overall, plan.outers, predictors), tally, fitted, chosen


def _fit(options: Options, sample: Sample) -> tuple[Solution, Sequence[int]]:
    if options.penalty is not None:
        return shrink(options, sample).solution, ()
    require_enough_rows(sample.scan.recipe, sample.total.n)
    if options.loss != "squared":
        from leastwise.fitting.losses import fit_robust

        return fit_robust("", sample.rows(), options).solution, ()
    return least_squares(sample.scan.gram(sample.total)), ()


def _among_first(shares: Folds, steps: int, batch: Batch) -> Mask:
    return shares(batch) < steps
