"""Cross-validation of any way of fitting: all of it is repeated without each fold."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from leastwise.errors import LeastwiseError, counted
from leastwise.estimators.least_squares import (
    first_precision,
    fit_least_squares,
    refuse_underflow,
    require_enough_rows,
)
from leastwise.estimators.options import Options
from leastwise.estimators.training_rows import unchanged
from leastwise.inference.leverage import with_exact_leverages
from leastwise.inference.predictor import Predictor
from leastwise.moments.sums import Moments, at_needed_precision
from leastwise.passes.folds import LEAVE_ONE_OUT, FoldMaker, Folds
from leastwise.passes.merging import in_tree
from leastwise.passes.scan import RowCounts, Scan
from leastwise.passes.training import Chooser, Sample, training_samples
from leastwise.solvers.least_squares import Solution, least_squares
from leastwise.tables.spool import spool
from leastwise.validation.scores import Errors, Scores
from leastwise.validation.scoring import ByFold, ByLeverage, HeldOut, Scorer
from leastwise.validation.tuning import shrink, tuning_folds

Procedure = Callable[[Sample], tuple[Solution, Sequence[int]]]
"""Fits a training set, choosing or tuning as it likes. Also gives the terms that it chose."""
_KEPT_ROWS = 200_000


@dataclass(frozen=True)
class Plan:
    scan: Scan
    procedure: Procedure
    outers: Sequence[Folds]
    """One for each repeat. With none, least squares leaves out each row by its leverage."""
    inner: Folds | None
    options: Options
    scale: str

    def after(self, counts: RowCounts) -> "Plan":
        return replace(self, scan=self.scan.after(counts))

    def revisited(self, outcome: "Outcome") -> "Plan":
        return replace(self, scan=unchanged(outcome.moments, self.scan))


@dataclass(frozen=True)
class Outcome:
    scorer: Scorer
    training: Errors
    by_fold: Mapping[tuple[int, int], Errors]
    worst: pl.DataFrame
    predictions: list[pl.DataFrame]
    """Empty for a large table, whose rows are listed only on request."""
    moments: Moments
    counts: RowCounts
    fitted: Mapping[tuple[int, int], tuple[int, float]] = field(default_factory=dict)
    """Each fold's training rows, and their mean squared error."""
    chosen: Counter[int] = field(default_factory=Counter)


def plan_for(scan: Scan, options: Options, folds: int | str, repeats: int, scale: str) -> Plan:
    if options.loss != "squared" and scan.runner.executor is None:
        scan = replace(scan, table=spool(scan.table))
    fold_maker = FoldMaker(scan.table, scan.runner, options.grouping)
    by_row = isinstance(folds, str) and folds == LEAVE_ONE_OUT and options.grouping is None
    exact = options.is_least_squares and by_row and repeats == 1
    outers = [] if exact else fold_maker.repeated(folds, repeats, options.seed)
    return Plan(
        scan, partial(_fit, options), outers, tuning_folds(fold_maker, options), options, scale
    )


def cross(plan: Plan, choosers: tuple[Chooser, ...] = ()) -> Outcome:
    """One pass sums each fold's moments, and one more scores the held-out rows."""
    scan = plan.scan
    if plan.outers:
        attempt = partial(_by_folds, plan, choosers)
        outcome = at_needed_precision(attempt, first_precision(scan))
    else:
        model = fit_least_squares("", scan, plan.options)
        outcome = with_exact_leverages(
            model,
            scan,
            lambda whitening: _scored(
                plan.after(model.counts), ByLeverage(whitening), model.moments, model.counts
            ),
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


def _scored(plan: Plan, held_out: HeldOut, moments: Moments, counts: RowCounts) -> Outcome:
    few = plan.scan.table.held is not None and moments.n * max(1, len(plan.outers)) <= _KEPT_ROWS
    scorer = Scorer(plan.scan.recipe, held_out, plan.scale, bool(plan.outers), keep_rows=few)
    training, errors, worst, rows = plan.scan.reduce(scorer, placed=True)
    return Outcome(scorer, training, errors, worst.rows, rows, moments, counts)


def _by_folds(plan: Plan, choosers: tuple[Chooser, ...], precision: int) -> Outcome:
    scan, count = plan.scan, plan.outers[0].count
    whole, counts, samples = training_samples(scan, precision, plan.outers, plan.inner, choosers)
    rows = whole.total.n + counts.incomplete + counts.weightless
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
    held_out = ByFold(scan.recipe, overall, plan.outers, predictors)
    # Rows that the choosers left out have not been searched for gaps.
    outcome = _scored(plan if choosers else plan.after(counts), held_out, whole.total, counts)
    return replace(outcome, fitted=fitted, chosen=chosen)


def _fit(options: Options, sample: Sample) -> tuple[Solution, Sequence[int]]:
    if options.penalty is not None:
        return shrink(options, sample).solution, ()
    require_enough_rows(sample.scan.recipe, sample.total.n)
    if options.loss != "squared":
        from leastwise.estimators.robust.losses import fit_robust

        return fit_robust("", sample.rows(), options).solution, ()
    return least_squares(sample.scan.gram(sample.total)), ()
