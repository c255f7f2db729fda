"""The estimator that chooses its own formula."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from leastwise.estimators.learning import constants, wide
from leastwise.estimators.learning.bounds import Limits, on_rows_outside
from leastwise.estimators.learning.drawn_rows import DrawnRows
from leastwise.estimators.learning.finishing import finished
from leastwise.estimators.learning.form import Form
from leastwise.estimators.learning.gaps import without_explained_gaps
from leastwise.estimators.learning.offers import Offers, strongest_first, with_room
from leastwise.estimators.learning.refit import form_of, on_all_rows
from leastwise.estimators.learning.scales import scales_of
from leastwise.estimators.learning.search import PROGRESS_STEPS, Search, Stage
from leastwise.estimators.learning.shapes import in_shape, with_signs
from leastwise.estimators.learning.surface import with_surface
from leastwise.formula.syntax import Name, Node
from leastwise.model.estimate import Estimate
from leastwise.model.options import Options
from leastwise.moments import blas
from leastwise.passes.fold_rule import FoldRule
from leastwise.passes.training import TrainingSet
from leastwise.solvers.compiled import clock

_NO_ERRORS = "A learnt model has no standard errors or p-values. Find its error by assess()."


class Depth(IntEnum):
    """How far a search goes."""

    LINES = 0
    CURVES = 1
    PAIRS = 2
    SURFACE = 3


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
    depth: Depth = Depth.SURFACE
    time_limit: float | None = None
    bounds: Limits | None = None
    signs: tuple[tuple[Node, int], ...] = ()
    """Some of the columns, with 1 where predictions must never fall, and -1 never rise."""

    def fit(self, rows: TrainingSet) -> Estimate:
        with blas.one_thread():
            return next(self._estimates(rows, [self.depth]))

    def stages(self, rows: TrainingSet) -> dict["Learner", Estimate]:
        """Return, from one search, what this and each simpler learner would fit; simplest first."""
        depths = [depth for depth in Depth if depth <= self.depth]
        with blas.one_thread():
            each = zip(depths, self._estimates(rows, depths), strict=True)
            return {replace(self, depth=depth): estimate for depth, estimate in each}

    def _estimates(self, rows: TrainingSet, depths: Sequence[Depth]) -> Iterator[Estimate]:
        stop, drawn = Deadline(self.time_limit), DrawnRows.of(rows, self.target)
        for form, of_all_rows in self.forms(drawn, depths, stop):
            yield self.with_notes(finished(form, drawn, self.bounds, of_all_rows), drawn, stop)

    def with_notes(self, estimate: Estimate, drawn: DrawnRows, stop: "Deadline") -> Estimate:
        told = (
            [] if drawn.training.is_refit else on_rows_outside(self.bounds, drawn.seen, self.target)
        )
        if stop.passed:
            told.append(f"The search was cut short at its time limit of {self.time_limit:g} s.")
        return estimate.with_notes(*told, _NO_ERRORS)

    def forms(
        self, drawn: DrawnRows, depths: Sequence[Depth], stop: Callable[[], bool]
    ) -> Iterator[tuple[Form, bool]]:
        """Choose a form at each depth. Also tell whether it was then refitted to all the rows."""
        offers, rows = Offers(drawn), drawn.training
        variables = offers.of_columns(self.columns, self.stated)
        variables = strongest_first(with_signs(variables, dict(self.signs)), drawn.target)
        scales = scales_of(self.target, drawn.target, drawn.seen[0])
        if len(variables) >= min(len(drawn.rows), constants.MOST_VARIABLES):
            variables, folds = with_room(variables, widest=0), drawn.folds(constants.WIDE_FOLDS)
            form = wide.shrunk_lines(variables, scales, drawn.weights, folds, stop)
            yield from [(form, False)] * len(depths)
            return
        variables += offers.of_numeric_labels(variables, self.stated)
        variables = without_explained_gaps(with_room(variables, constants.MOST_LEVELS))
        search = Search(variables, scales, drawn, stop, _reporter(rows))
        stages = search.stages(min(self.depth, Depth.PAIRS) + 1)
        pruned = {one: search.pruned(stages[one]) for one in {min(d, Depth.PAIRS) for d in depths}}
        for depth in depths:
            stage, surface = pruned[min(depth, Depth.PAIRS)], None
            if depth is Depth.SURFACE and not stop():
                # A surface in time itself could only recite the past.
                timeless = [one for one in variables if one.source != Name(rows.rule.time or "")]
                free = [one for one in timeless if not one.sign]
                stage, surface = with_surface(stage, free, drawn, self.bounds)
            if drawn.is_sample and not stop():
                yield on_all_rows(stage, surface, rows, drawn.rows, stop), True
            else:
                found, shape_cost = in_shape(stage.fit.model, stage.fit.posterior)
                form = form_of(Stage(replace(stage.fit, posterior=found), stage.wild), surface)
                yield replace(form, shape_cost=shape_cost), False


class Deadline:
    """Called, it tells whether time has run out."""

    def __init__(self, seconds: float | None) -> None:
        self.due, self.passed = clock() + (seconds or math.inf), False

    def __call__(self) -> bool:
        self.passed = clock() > self.due
        return self.passed


def _reporter(rows: TrainingSet) -> Callable[[int], None]:
    progress = None if rows.is_refit else rows.whole.runner.progress
    return lambda done: progress("Learning", done, PROGRESS_STEPS) if progress else None
