"""Cross-validation of any estimator: all that it does is repeated without each fold."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import polars as pl

from leastwise.caching import cached_property
from leastwise.design.response import SCALES, way_back
from leastwise.errors import LeastwiseError, one_of
from leastwise.estimators import driver
from leastwise.inference.leverage import with_exact_leverages
from leastwise.inference.smearing import learn_smearing
from leastwise.model.absent import Absent, optional, require
from leastwise.model.estimate import Choice, Estimate, Estimator
from leastwise.model.model import Model
from leastwise.model.options import Options
from leastwise.model.row_model import RowModel
from leastwise.passes.fold_moments import Chooser
from leastwise.passes.fold_rule import LEAVE_ONE_OUT, FoldRule
from leastwise.passes.folds import FoldMaker, Folds
from leastwise.passes.merging import in_tree
from leastwise.passes.scan import Scan
from leastwise.passes.training import TrainingSet
from leastwise.validation.origins import last_periods
from leastwise.validation.scores import ErrorSums, Scores
from leastwise.validation.scoring import ByFold, ByLeverage, HeldOut, ScaledPredictor, Scorer

_KEPT_ROWS = 200_000
_SMALL_TABLE, _SMALL_TABLE_REPEATS = 1000, 20


@dataclass(frozen=True)
class FoldFit:
    """What is kept of the fit to one training set."""

    rows: int
    mse: float | None
    """On those rows; None if it would take a pass that the fit did not need."""
    terms: Sequence[str]


@dataclass(frozen=True)
class CrossValidation:
    model: Model
    """Of all the rows."""
    scan: Scan
    rule: FoldRule
    outers: Sequence[Folds]
    """One for each repeat. With none, each row was left out by its leverage."""
    scorer: Scorer
    training: ErrorSums
    by_fold: Mapping[tuple[int, int], ErrorSums]
    worst: pl.DataFrame
    predictions: list[pl.DataFrame]
    """Empty for a large table, whose rows are listed only on request."""
    fitted: Mapping[tuple[int, int], FoldFit]

    @property
    def scale(self) -> str:
        return self.scorer.scale

    @property
    def repeats(self) -> int:
        return max(1, len(self.outers))

    @cached_property
    def scores(self) -> Scores:
        return self.pooled(None)

    def pooled(self, repeat: int | None) -> Scores:
        parts = [one for key, one in sorted(self.by_fold.items()) if repeat in (None, key[0])]
        if self.rule.groups is not None or self.rule.time is not None:
            parts = [one.as_one_unit() for one in parts]
        return cast(ErrorSums, in_tree(parts)).scores(self.repeats if repeat is None else 1)

    def frequency_table(self) -> pl.DataFrame:
        """Return the share of the training sets that used each term."""
        uses = Counter(term for key in self.by_fold for term in self.fitted[key].terms)
        terms = dict.fromkeys([*(term.label for term in self.scan.recipe.layout.terms), *uses])
        rows = [(term, uses[term] / len(self.by_fold)) for term in terms]
        return pl.DataFrame(rows, {"term": pl.String, "frequency": pl.Float64}, orient="row")

    def rows(self) -> Scan:
        """Return the scan ready for another pass, or refuse if its rows have changed."""
        return self.model.unchanged(self.scan)


def cross_validate(
    text: str,
    options: Options,
    estimator: Estimator,
    scan: Scan,
    folds: int | str | None,
    repeats: int = 1,
    scale: str | None = None,
) -> CrossValidation:
    """By default there are 10 folds, or as many as the rows or groups allow."""
    one_of("scale", scale, (None, *SCALES))
    rule = options.fold_rule
    by_row = isinstance(folds, str) and folds == LEAVE_ONE_OUT and rule == FoldRule(rule.seed)
    if by_row and repeats == 1 and scale != "mean":
        estimate, rows = driver.run(estimator, TrainingSet.of(scan, rule))
        row_model = optional(estimate.row_model)
        if row_model and row_model.projects and estimate.description.choice is Choice.NOTHING:
            model = Model.of(text, options, estimator, estimate, rows)
            return _by_leverage(model, row_model, rows, scale)
    outers = outer_folds(scan, rule, folds, repeats)
    validation = by_folds(text, options, estimator, scan, outers, scale)
    if not any(one.n for one in validation.by_fold.values()):
        raise _nothing_predicted()
    return validation


def outer_folds(scan: Scan, rule: FoldRule, folds: int | str | None, repeats: int) -> list[Folds]:
    if rule.horizon is None or repeats != 1:  # which the order of time refuses
        return FoldMaker(scan.table, scan.runner, rule).repeated(folds, repeats)
    return [last_periods(scan, rule, folds)]


def usual_repeats(model: Model, scan: Scan, options: Options, folds: int | str | None) -> int:
    """A search on few rows varies with the folds, so its assessment is repeated."""
    shuffled = options.time is None and not isinstance(folds, str)
    # On a wide table each choice is itself cross-validated, and repeats would take minutes.
    narrow = 2 * len(scan.recipe.names) <= model.n + 2
    lucky = model.description.selected and model.n <= _SMALL_TABLE and narrow
    return _SMALL_TABLE_REPEATS if shuffled and lucky else 1


def by_folds(
    text: str,
    options: Options,
    estimator: Estimator,
    scan: Scan,
    outers: Sequence[Folds],
    scale: str | None,
    choosers: tuple[Chooser, ...] = (),
) -> CrossValidation:
    """One pass sums each fold's moments, if they are wanted, and one more scores held-out rows."""
    whole, rows = driver.run(estimator, TrainingSet.of(scan, options.fold_rule, outers, choosers))
    model = Model.of(text, options, estimator, whole, rows)
    scale = whole.description.scale_for(scale)
    overall, scaled, fitted = _scaled(whole, rows, whole, scale), {}, {}
    keys = [(repeat, fold) for repeat, outer in enumerate(outers) for fold in outer.held_out]
    for done, (repeat, fold) in enumerate(keys):
        if scan.runner.progress is not None:
            scan.runner.progress("Validating", done, len(keys))
        estimate, rows = driver.run(estimator, replace(rows, without=(repeat, fold)))
        key = repeat, fold - outers[repeat].held_out.start
        scaled[key] = _scaled(estimate, rows, whole, scale)
        fitted[key] = _fold_fit(estimate, rows, Scorer(whole.recipe, ByFold(scaled[key]), scale))
    return _scored(model, rows, outers, ByFold(overall, outers, scaled), scale, fitted)


def _by_leverage(
    model: Model, row_model: RowModel, rows: TrainingSet, scale: str | None
) -> CrossValidation:
    scale = model.description.scale_for(scale)
    back = None if scale == "model" else way_back(model.recipe.formula.response, scale)
    validation = with_exact_leverages(
        row_model,
        rows.whole,
        lambda whitening: _scored(model, rows, [], ByLeverage(whitening, back), scale, {}),
    )
    if not validation.scores.n:
        raise _nothing_predicted()
    return validation


def _scored(
    model: Model,
    rows: TrainingSet,
    outers: Sequence[Folds],
    held_out: HeldOut,
    scale: str,
    fitted: Mapping[tuple[int, int], FoldFit],
) -> CrossValidation:
    scan = rows.whole
    few = scan.table.held is not None and model.n * max(1, len(outers)) <= _KEPT_ROWS
    scorer = Scorer(model.recipe, held_out, scale, bool(outers), keep_rows=few)
    # Rows that choosers left out have not been searched for gaps.
    passing = scan if rows.shared.by_fold.choosers else scan.after(model.counts)
    training, errors, worst, tables = passing.reduce(scorer, placed=True)
    return CrossValidation(
        model, scan, rows.rule, outers, scorer, training, errors, worst.rows, tables, fitted
    )


def _scaled(estimate: Estimate, rows: TrainingSet, whole: Estimate, scale: str) -> ScaledPredictor:
    predictor = estimate.coefficients.predictor
    if scale == "model":
        return ScaledPredictor.on_scale_of(whole.recipe, predictor, estimate.outlook)
    smearing = partial(learn_smearing, predictor, rows.reduce)
    back = estimate.way_back(scale, smearing)
    return ScaledPredictor(predictor, back, estimate.outlook, estimate.unknown_effects(scale))


def _fold_fit(estimate: Estimate, rows: TrainingSet, scorer: Scorer) -> FoldFit:
    terms = [term.label for term in estimate.recipe.layout.terms]
    if isinstance(estimate.moments, Absent):
        scores = rows.reduce(scorer)[0].scores()
        return FoldFit(scores.n, scores.mse, terms)
    if scorer.scale != "model":
        return FoldFit(estimate.moments.n, None, terms)
    if (rss := estimate.description.figures.get("rss")) is None:
        rss = require(estimate.gram, "an error").squares(estimate.coefficients.residual_weights)[0]
    return FoldFit(estimate.moments.n, rss / estimate.moments.weight, terms)


def _nothing_predicted() -> LeastwiseError:
    return LeastwiseError(
        "no held-out row can be predicted from the others: each has a level, or a column, of its "
        "own. Leave out the term that names the rows or the groups. To score new rows of the same "
        "groups, leave out groups= and cluster=."
    )
