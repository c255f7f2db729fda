"""The estimator that chooses its own formula."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.evaluate import Evaluator
from leastwise.design.response import Bounds
from leastwise.errors import counted, listed
from leastwise.estimators.learning import constants, wide
from leastwise.estimators.learning.bounds import Limits, bounds_for, on_rows_outside, within_limits
from leastwise.estimators.learning.calibration import Calibration, calibrated
from leastwise.estimators.learning.codes import likely_codes
from leastwise.estimators.learning.form import Form, coefficients_of
from leastwise.estimators.learning.gaps import without_explained_gaps
from leastwise.estimators.learning.offers import Offers, strongest_first, with_room
from leastwise.estimators.learning.refit import form_of, on_all_rows
from leastwise.estimators.learning.scales import scales_of
from leastwise.estimators.learning.search import PROGRESS_STEPS, Search
from leastwise.estimators.learning.surface import with_surface
from leastwise.estimators.learning.table_order import in_table_order
from leastwise.estimators.learning.variables import Variable
from leastwise.estimators.smooth.share import with_surface_share
from leastwise.formula.syntax import Call, Name, Node, names_in, spelled
from leastwise.frame.rows import Rows
from leastwise.frame.sample import Sample, by_chance
from leastwise.model import notes
from leastwise.model.absent import Absent
from leastwise.model.estimate import Choice, Description, Estimate
from leastwise.model.options import Options
from leastwise.moments import blas
from leastwise.passes.fold_rule import FoldRule
from leastwise.passes.folds import USUAL_FOLDS, FoldMaker, Stream
from leastwise.passes.runner import Runner
from leastwise.passes.training import TrainingSet
from leastwise.results import number, ratio
from leastwise.solvers.compiled import clock
from leastwise.tables.frames import FrameTable
from leastwise.tables.source import Kind

_FEW_COPIES, _ROWS_FOR_SHARE = 0.01, 2000
_NO_ERRORS = "A learnt model has no standard errors or p-values. Find its error by assess()."
_NO_LIKELIHOOD = Absent(
    "belongs to least squares, and has no meaning for a learnt model. See its parts by effects() "
    "and importance(), and compare fits by assess()."
)


@dataclass(frozen=True)
class LearningOptions(Options):
    copies: tuple[str, ...] = ()
    """Rows that agree in these columns share a fold: a flexible model could recite one's twin."""

    @property
    def fold_rule(self) -> FoldRule:
        return replace(super().fold_rule, copies=self.copies)


@dataclass(frozen=True)
class Learner:
    target: str
    columns: tuple[Node, ...]
    """Each as a formula would name it."""
    stated: frozenset[str] = frozenset()
    """The columns that are taken only in that way."""
    pairs: bool = True
    surface: bool = True
    time_limit: float | None = None
    curves: bool = True
    """Without them there are no pairs either, and without pairs no surface."""
    bounds: Limits | None = None

    def fit(self, rows: TrainingSet) -> Estimate:
        with blas.one_thread():
            return self._estimates(rows, [self])[0]

    def stages(self, rows: TrainingSet) -> dict["Learner", Estimate]:
        """Return, from one search, what this and each simpler learner would fit; simplest first."""
        simpler = [replace(self, curves=False), replace(self, pairs=False)]
        simpler.append(replace(self, surface=False))
        learners = [*simpler[: self._stage], self]
        with blas.one_thread():
            return dict(zip(learners, self._estimates(rows, learners), strict=True))

    @property
    def _stage(self) -> int:
        """How far its search goes: 0 for lines, 1 for curves, 2 for pairs and 3 for a surface."""
        return (self.curves, self.pairs, self.surface, False).index(False)

    def _estimates(self, rows: TrainingSet, learners: Sequence["Learner"]) -> list[Estimate]:
        """Choose each one's form on a sample, and then fit that to all the rows."""
        stop, (drawn, total, seen) = _Deadline(self.time_limit), _sample(rows, self.target)
        outside = [] if rows.is_fold else on_rows_outside(self.bounds, seen, self.target)
        recipe, target = rows.whole.recipe, drawn.numbers(self.target)
        evaluator = Evaluator(drawn, recipe.kinds, recipe.conventions, {}, precise=False)
        offers = Offers(evaluator, target, rows.scan.reduce if len(drawn) < total else None)
        variables = strongest_first(offers.of_columns(self.columns, self.stated), target)
        weights = drawn.weights_or_ones / drawn.weights_or_ones.mean()
        scales = scales_of(self.target, target, seen[0])
        too_wide = _too_wide(variables, len(drawn))

        def estimate(form: Form, of_all_rows: bool = False) -> Estimate:
            form = in_table_order(form)
            told = [*outside, *_notes(form, too_wide)]
            sample = f"a random {len(drawn):,} of the {total:,} rows"
            if of_all_rows:
                told.append(f"Its R², and any count of wild rows, are those of {sample}.")
            elif len(drawn) < total:
                told.append(f"It was fitted to {sample}.")
            if stop.passed:
                told.append(f"The search was cut short at its time limit of {self.time_limit:g} s.")
            extrapolates = form.straight or rows.rule.time is not None
            bounds = bounds_for(seen, self.bounds, total, extrapolates)
            if form.surface is not None:
                bounds = within_limits(bounds, form.surface.limits)
            return _estimate_of(form, bounds, rows, drawn, of_all_rows).with_notes(
                *told, _NO_ERRORS
            )

        if too_wide:
            variables, folds = (
                with_room(variables, widest=0),
                _inner_folds(drawn, rows.rule, constants.WIDE_FOLDS),
            )
            form = wide.shrunk_lines(variables, scales, weights, folds, stop)
            return [estimate(form)] * len(learners)
        variables = with_room(self._with_codes(variables, offers, weights), constants.MOST_LEVELS)
        variables = without_explained_gaps(variables)
        search = Search(variables, scales, weights, rows.rule.seed, stop, _reporter(rows))
        stages = search.stages(min(self._stage + 1, 3))
        pruned, estimates = cache(lambda place: search.pruned(stages[place])), []
        for learner in learners:
            stage, surface = pruned(min(learner._stage, 2)), None
            if learner._stage == 3 and not stop():
                # A surface in time itself could only recite the past.
                timeless = [one for one in variables if one.source != Name(rows.rule.time or "")]
                folds_if_tied = partial(_folds_if_tied, drawn, rows.rule)
                stage, surface = with_surface(
                    stage, timeless, weights, folds_if_tied, rows.rule.seed
                )
            if len(drawn) < total and not stop():
                form = on_all_rows(stage, surface, rows, drawn, stop)
                estimates.append(estimate(form, of_all_rows=True))
            else:
                estimates.append(estimate(form_of(stage, surface)))
        return estimates

    def _with_codes(
        self, variables: list[Variable], offers: Offers, weights: Floats
    ) -> list[Variable]:
        """Offer as factors, too, the whole numbers that may be codes."""
        doubtful = [
            one
            for one in variables
            if one.levels is None
            and isinstance(one.source, Name)
            and one.source.name not in self.stated
            and offers.evaluator.kinds[one.source.name] is Kind.NUMBER
        ]
        among = with_room(variables, constants.MOST_LEVELS)
        codes = likely_codes(among, doubtful, offers.target, weights)
        return variables + offers.variables({Call("C", (one.node,)): one.place for one in codes})


class _Deadline:
    """Called, it tells whether time has run out."""

    def __init__(self, seconds: float | None) -> None:
        self.due, self.passed = clock() + (seconds or math.inf), False

    def __call__(self) -> bool:
        self.passed = clock() > self.due
        return self.passed


def _too_wide(variables: list[Variable], rows: int) -> bool:
    return len(variables) >= min(rows, constants.MOST_VARIABLES)


def _reporter(rows: TrainingSet) -> Callable[[int], None]:
    progress = None if rows.is_fold else rows.whole.runner.progress
    return lambda done: progress("Learning", done, PROGRESS_STEPS) if progress else None


def _inner_folds(rows: Rows, rule: FoldRule, most: int) -> Indices:
    """Keep each group, or each period of time, in one fold."""
    maker = FoldMaker(FrameTable(rows.batch.frame), Runner(), rule)
    return maker.deal(min(most, maker.usual_count()), Stream.INNER)(rows.batch)


def _folds_if_tied(rows: Rows, rule: FoldRule) -> Indices | None:
    """Return None if each row stands alone, so that leaving out one at a time is a fair test."""
    if rule.groups is None and rule.time is None:
        if not rule.copies:
            return None
        kinds = pl.DataFrame({str(n): rows.series(name) for n, name in enumerate(rule.copies)})
        if kinds.n_unique() >= (1 - _FEW_COPIES) * len(rows):
            return None
    return _inner_folds(rows, rule, USUAL_FOLDS)


def _estimate_of(
    form: Form, bounds: Bounds, rows: TrainingSet, drawn: Rows, of_all_rows: bool
) -> Estimate:
    scale, constant = form.scale, form.constant + form.scale.centre
    coefficients = coefficients_of(
        form, constant, rows.whole.recipe, rows.whole.row_filter.required
    )
    fitted = coefficients.predictor.predictions(drawn)
    ceiling = None if scale.transform.is_linear else scale.ceiling(fitted[form.usual])
    calibration = Calibration(scale.transform, bounds.predictions, ceiling)
    over_all_rows = rows.scan.reduce if of_all_rows else None
    shift, smearing = calibrated(
        calibration, scale, coefficients.predictor, drawn, fitted, over_all_rows
    )
    means = smearing.mean(scale.transform, fitted + shift).clip(*bounds.predictions)
    description = Description(
        "Learnt",
        {"r_squared": _r_squared(scale.original, means, drawn.weights_or_ones * ~form.wild)},
        effective_df={
            spelled(node): df
            for node, df in form.effective_df.items()
            if node in coefficients.recipe.states
        },
        choice=Choice.FORMULA,
        scale="mean",
        smearing=smearing,
        bounds=bounds,
    )
    coefficients = coefficients.moved_by(shift)
    estimate = Estimate(coefficients, description, notes.spoilt_by("learnt"), _NO_LIKELIHOOD)
    return (
        with_surface_share(estimate, drawn.take(by_chance(drawn, _ROWS_FOR_SHARE / len(drawn))))
        if form.surface
        else estimate
    )


def _r_squared(target: Floats, means: Floats, weights: Floats) -> float | None:
    """Wild rows have no weight here, so neither has what they add to the level."""
    residuals, spread = (one - np.average(one, weights=weights) for one in (target - means, target))
    return number(1 - ratio(weights @ residuals**2, weights @ spread**2))


def _notes(form: Form, too_wide: bool) -> Iterator[str]:
    if not form.terms and not form.surface:
        yield "No column predicts the target, so the model is its mean."
    elif too_wide:
        yield "There are too many columns for curves, so the model is straight lines, shrunk."
    elif form.straight:
        yield "Straight lines predict as well as curves do, so the model is those, shrunk."
    if not form.scale.transform.is_linear:
        target = form.scale.transform.column
        yield f"It models {spelled(form.scale.node)}, and predicts the mean of {target} itself."
    used = dict.fromkeys(variable for term in form.terms for variable in term.variables)
    if rare := list({repr(names_in(one.node)[0]): 0 for one in used if one.has_rare_levels}):
        yield (
            f"Rare levels of {listed(rare)}, such as those with under "
            f"{constants.FEWEST_IN_LEVEL} rows, count as the average level."
        )
    if form.wild.any():
        yield (
            f"{counted(int(form.wild.sum()), 'wild row')} had little or no say in the terms, but "
            'the mean includes them. For a typical row, predict with scale="original".'
        )


def _sample(rows: TrainingSet, target: str) -> tuple[Rows, int, Limits]:
    """Return the rows, or a sample of a long table; and the count and the target's range of all."""
    most = int(
        np.clip(
            constants.MOST_SAMPLED_CELLS // len(rows.whole.table.kinds),
            constants.FEWEST_ROWS,
            constants.MOST_ROWS,
        )
    )
    found, extremes = rows.first_pass(partial(_draw, target, most, rows.rule.seed))
    drawn = rows.whole.row_filter(Rows.of_frame(found.frame.rechunk()).batch)
    return drawn, found.total, (min(extremes), max(extremes))


def _draw(target: str, most: int, seed: int, rows: Rows) -> tuple[Sample, list[float]]:
    values = rows.numbers(target)
    return Sample.of(most, seed, rows), [float(values.min()), float(values.max())]
