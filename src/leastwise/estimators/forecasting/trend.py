"""The levels of the past and the paths ahead, written as ordinary terms of a learnt model."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Indices, run_starts
from leastwise.design.knots import Knots
from leastwise.design.response import Transform
from leastwise.design.smooths import Margin, Smooth
from leastwise.estimators.forecasting import constants
from leastwise.estimators.forecasting.grid import Grid
from leastwise.estimators.forecasting.levels import WanderingLevel
from leastwise.estimators.learning.form import Form, LearntTerm, coefficients_of
from leastwise.estimators.learning.variables import Variable
from leastwise.formula.syntax import Node
from leastwise.frame.rows import Rows
from leastwise.frame.time.timeline import Timeline
from leastwise.model.predictor import Predictor
from leastwise.passes.training import TrainingSet


@dataclass(frozen=True)
class Trend:
    times: Floats
    levels: Floats
    """At those times, by the series."""
    past: int
    """How many of the times are not after the data."""

    @property
    def reach(self) -> tuple[float, float]:
        """The most that any series falls, and rises, from where it ends."""
        changes = self.levels[self.past - 1 :] - self.levels[self.past - 1]
        return float(changes.min()), float(changes.max())

    def added_to(self, form: Form, time: Node, series: Variable | None = None) -> Form:
        """Each series' mean over the past becomes a term of its own."""
        times, kept = np.unique(self.times, return_index=True)
        levels, past = self.levels[kept], kept < self.past
        means = levels[past].mean(axis=0)
        form = replace(form, constant=form.constant + means.mean())
        if series is not None and series.levels is not None:
            own = LearntTerm(
                (series,), Smooth((series.levels,)), means - means.mean(), len(means) - 1
            )
            form = replace(form, terms=[*form.terms, own])
        along, knots = Variable(time, times, constants.TREND_PLACE), Knots(tuple(times.tolist()))
        return with_curves(form, along, knots, series, levels - means, past.sum() - 1.0)


def with_curves(
    form: Form, along: Variable, margin: Margin, series: Variable | None, values: Floats, df: float
) -> Form:
    """Add each series' values along a variable: their mean to its term, and the rest as a pair.

    So a new series follows the average one.
    """
    mean = values.mean(axis=1)
    term, terms = LearntTerm((along,), Smooth((margin,)), mean, df), list(form.terms)
    if (old := next((one for one in terms if one.node == term.node), None)) is None:
        terms.append(term)
    else:
        terms = [replace(one, values=one.values + mean) if one is old else one for one in terms]
    if series is not None and series.levels is not None:
        smooth, rest = Smooth((margin, series.levels)), (values - mean[:, None]).ravel()
        terms.append(LearntTerm((along, series), smooth, rest, df * (len(series.levels) - 1)))
    return replace(form, terms=terms)


def left_by(form: Form, rows: TrainingSet) -> Floats:
    """Return what a form leaves of each usable row's response."""
    constant = form.constant + form.scale.centre
    predictor = coefficients_of(form, constant, rows.whole.recipe, ()).predictor
    return np.concatenate(rows.reduce(partial(_residuals, predictor, form.scale.transform)))


def past_steps(timeline: Timeline, span: int) -> Indices:
    """Return the knots up to the latest time, as steps from it."""
    most = constants.PAST_KNOTS if len(timeline) == 1 else constants.PAST_KNOTS_OF_PANEL
    count = min(span // constants.STEPS_TO_A_KNOT, constants.PAST_CELLS // len(timeline), most)
    even = np.linspace(1 - span, 0, max(count, 1) + 1).round().astype(np.intp)
    # A series that ended a little early has its own next steps.
    late = timeline.staleness[timeline.staleness <= constants.MOST_STEPS_LATE].max()
    return np.union1d(even, np.arange(-late, 1))


def future_steps(span: int, horizon: int) -> Indices:
    """Return the knots after it, ever farther apart."""
    far = max(constants.FARTHEST * span, 2 * horizon)
    count = int(np.log(far) / np.log(constants.KNOT_RATIO)) + 2
    return np.unique(np.geomspace(1, far, count).round().astype(np.intp))


def past_levels(grid: Grid, steps: Floats, stiffness: float) -> Floats:
    """Return each series' smoothed level at some of its steps."""
    series, places = np.nonzero(grid.weights.T)
    height, own = len(grid.values), places + 1.0 - len(grid.values)
    level = WanderingLevel(series, own, grid.weights[places, series], stiffness)
    smooth = level.of(grid.values[places, series])
    first = own[run_starts(series)]
    # Laid end to end, the series are interpolated at once.
    wanted = steps.clip(first, 0) + height * np.arange(len(first))
    return np.asarray(np.interp(wanted, own + height * series, smooth))


def _residuals(predictor: Predictor, transform: Transform, rows: Rows) -> list[Floats]:
    return [transform.apply(rows.numbers(transform.column)) - predictor.predictions(rows)]
