"""The estimator that chooses its own formula."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Indices, scrambled
from leastwise.design.evaluate import Evaluator
from leastwise.design.levels import as_labels
from leastwise.design.rows import Rows, as_numbers
from leastwise.errors import counted
from leastwise.estimators import notes
from leastwise.estimators.estimate import Absent, Estimate
from leastwise.estimators.learning import sample, search, wide
from leastwise.estimators.learning.form import Form, coefficients_of
from leastwise.estimators.learning.refit import form_of, on_all_rows
from leastwise.estimators.learning.scales import scales_of
from leastwise.estimators.learning.variables import Variable, variables_of
from leastwise.estimators.options import Options
from leastwise.formula.syntax import spelled
from leastwise.moments import blas
from leastwise.passes.folds import FoldRule
from leastwise.passes.training import TrainingSet
from leastwise.results import number, ratio
from leastwise.solvers.compiled import clock

_MOST_VARIABLES, _MOST_COLUMNS = 400, 3000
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
    predictors: tuple[str, ...]
    codes: frozenset[str] = frozenset()
    """Columns of numbers that are taken as levels."""
    pairs: bool = True
    time_limit: float | None = None

    def fit(self, rows: TrainingSet) -> Estimate:
        deadline, cut_short = clock() + (self.time_limit or math.inf), []

        def stop() -> bool:
            if clock() > deadline:
                cut_short.append(True)
            return bool(cut_short)

        drawn, total = sample.draw(rows, self.target)
        evaluator = Evaluator(drawn, rows.whole.recipe.kinds, {}, precise=False)
        variables = variables_of(evaluator, self.predictors, self.codes)
        weights = (
            np.ones(len(drawn)) if drawn.weights is None else drawn.weights / drawn.weights.mean()
        )
        scales = scales_of(self.target, drawn.numbers(self.target))
        too_wide = _too_wide(variables, len(drawn))
        with blas.one_thread():
            if too_wide:
                folds = _inner_folds(drawn, rows.rule)
                form = wide.shrunk_lines(variables, scales, weights, folds, stop)
            else:
                finder = search.Search(
                    variables, scales, weights, self.pairs, rows.rule.seed, stop, _reporter(rows)
                )
                fit, wild = finder.run()
                if total > len(drawn) and not stop():
                    fit, total = on_all_rows(fit, rows, drawn, stop), len(drawn)
                form = form_of(fit, wild)
        estimate = _estimate(form, weights, rows)
        told = [*_notes(form, too_wide)]
        if total > len(drawn):
            told.append(f"It was fitted to a random {len(drawn):,} of the {total:,} rows.")
        if cut_short:
            told.append(f"The search was cut short at its time limit of {self.time_limit:g} s.")
        return replace(estimate, notes=(*told, *estimate.notes))


def _too_wide(variables: list[Variable], rows: int) -> bool:
    columns = sum(len(variable.levels or "x") for variable in variables)
    return len(variables) >= min(rows, _MOST_VARIABLES) or columns > _MOST_COLUMNS


def _reporter(rows: TrainingSet) -> Callable[[int], None]:
    progress = None if rows.is_fold else rows.whole.runner.progress
    return lambda done: progress("Learning", done, search.STAGES) if progress else None


def _inner_folds(rows: Rows, rule: FoldRule) -> Indices:
    """Keep each group, or each run of time, in one fold."""
    if rule.time is not None:
        times = as_numbers(rows.series(rule.time))
        return np.searchsorted(np.sort(times), times) * wide.FOLDS // len(times)
    units = np.arange(len(rows))
    if rule.groups is not None:
        units = as_labels(rows.series(rule.groups)).rank("dense").to_numpy().astype(np.intp) - 1
    order = scrambled(np.arange(units.max() + 1) + rule.seed % 2**32).argsort().argsort()
    return np.asarray(order[units] % wide.FOLDS)


def _estimate(form: Form, weights: Floats, rows: TrainingSet) -> Estimate:
    scale, weights = form.scale, weights * ~form.wild
    smearing, linear = scale.smearing(form.fitted, weights), scale.transform.is_linear
    constant = form.constant + scale.centre + linear * smearing.residuals[0]
    coefficients = coefficients_of(
        form, constant, rows.whole.recipe, rows.whole.row_filter.required
    )
    residuals = scale.original - smearing.mean(scale.transform, form.fitted + scale.centre)
    spread = scale.original - np.average(scale.original, weights=weights)
    return Estimate(
        "Learnt",
        coefficients,
        {"r_squared": number(1 - ratio(weights @ residuals**2, weights @ spread**2))},
        ("A learnt model has no standard errors or p-values. Find its error by assess().",),
        covariance=notes.spoilt_by("learnt"),
        likelihood=_NO_LIKELIHOOD,
        effective_df={
            spelled(term.node): float(term.effective_df)
            for term in form.terms
            if term.node in coefficients.recipe.states
        },
        choice="learning",
        scale="model" if linear else "mean",
        smearing=None if linear else smearing,
    )


def _notes(form: Form, too_wide: bool) -> Iterator[str]:
    if not form.terms:
        yield "No column predicts the target, so the model is its mean."
    elif too_wide:
        yield "There are too many columns for curves, so the model is straight lines, shrunk."
    elif form.straight:
        yield "Straight lines predict as well as curves do, so the model is those, shrunk."
    if not form.scale.transform.is_linear:
        target = form.scale.transform.column
        yield f"It models {spelled(form.scale.node)}, and predicts the mean of {target} itself."
    if form.wild.any():
        yield f"{counted(int(form.wild.sum()), 'wild row')} had no say in the fit, or in its R²."
