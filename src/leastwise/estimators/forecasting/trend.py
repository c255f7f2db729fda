"""The levels of the past and the paths ahead, written as ordinary terms of a learnt model."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.design.evaluate import Evaluator
from leastwise.design.knots import Knots
from leastwise.design.layout import subject
from leastwise.design.smooths import Smooth
from leastwise.estimators.forecasting import constants
from leastwise.estimators.forecasting.grid import Grid
from leastwise.estimators.forecasting.levels import WanderingLevel
from leastwise.estimators.learning.form import Form, LearntTerm
from leastwise.estimators.learning.variables import Variable
from leastwise.formula.syntax import Node
from leastwise.frame.labels import comparable
from leastwise.frame.levels import Levels
from leastwise.frame.time.timeline import Timeline


def past_steps(timeline: Timeline, span: int) -> Indices:
    """Return the knots up to the latest time, as steps from it."""
    most = constants.PAST_KNOTS if len(timeline) == 1 else constants.PAST_KNOTS_OF_PANEL
    count = min(span // constants.STEPS_TO_A_KNOT, constants.TREND_CELLS // len(timeline), most)
    even = np.linspace(1 - span, 0, max(count, 1) + 1).round().astype(np.intp)
    # A series that ended a little early has its own next steps.
    late = timeline.staleness[timeline.staleness <= constants.MOST_STEPS_LATE].max()
    return np.union1d(even, np.arange(-late, 1))


def future_steps(span: int, horizon: int, cycle: int, series: int) -> Indices:
    """Return the knots after it: at each step while a cycle needs them, and then ever fewer."""
    dense = min(
        max(2 * horizon, 2 * cycle), constants.TREND_CELLS // series, constants.MOST_KNOTS_AHEAD
    )
    dense = max(dense, min(horizon, constants.MOST_TREND_CELLS // series)) if cycle else 2
    far = max(constants.FARTHEST * span, 2 * horizon, 2 * dense)
    further = np.geomspace(dense, far, int(np.log(far / dense) / np.log(constants.KNOT_RATIO)) + 2)
    return np.union1d(np.arange(1, dense + 1), further.round().astype(np.intp))


def past_levels(grid: Grid, steps: Floats, spacing: float) -> Floats:
    """Return each series' level at some of its steps, smoothed to suit knots so far apart."""
    series, places = np.nonzero(grid.weights.T)
    height, own = len(grid.values), places + 1.0 - len(grid.values)
    level = WanderingLevel(series, own, grid.weights[places, series], (spacing / 3) ** 2)
    smooth = level.of(grid.values[places, series])
    first = own[np.flatnonzero(np.diff(series, prepend=-1))]
    # Laid end to end, the series are interpolated at once.
    wanted = steps.clip(first, 0) + height * np.arange(len(first))
    return np.asarray(np.interp(wanted, own + height * series, smooth))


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

    def added_to(self, form: Form, time: Node, series: Node | None, ends: Evaluator) -> Form:
        """Add the average series' curve, each series' level, and its own curve about those.

        So a new series follows the average one. `ends` holds the last row of each.
        """
        times, kept = np.unique(self.times, return_index=True)
        knots, levels, past = Knots(tuple(times.tolist())), self.levels[kept], kept < self.past
        constant, curve, df = float(levels[past].mean()), levels.mean(axis=1), float(past.sum() - 1)
        along = Variable(time, times, constants.FIRST_PLACE - 1)
        terms = [LearntTerm((along,), Smooth((knots,)), curve - constant, df)]
        if series is not None:
            labels, own = ends.labels(subject(series)), levels - curve[:, None]
            names, means = Levels(tuple(comparable(labels).to_list())), own[past].mean(axis=0)
            factor, others = (
                Variable(series, labels, constants.FIRST_PLACE - 1, names),
                len(names) - 1,
            )
            terms += [
                LearntTerm((factor,), Smooth((names,)), means, others),
                LearntTerm(
                    (along, factor), Smooth((knots, names)), (own - means).ravel(), df * others
                ),
            ]
        return replace(form, constant=form.constant + constant, terms=[*terms, *form.terms])
