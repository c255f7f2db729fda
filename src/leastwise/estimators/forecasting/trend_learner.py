"""`learn(time=)` for rows that are no series, such as dated sales: only a trend goes on."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.design.knots import Knots
from leastwise.estimators.forecasting import constants
from leastwise.estimators.forecasting.grid import Grid
from leastwise.estimators.forecasting.paths import Paths, paths_of
from leastwise.estimators.forecasting.trend import Trend, future_steps, left_by
from leastwise.estimators.learning.drawn_rows import DrawnRows
from leastwise.estimators.learning.finishing import finished
from leastwise.estimators.learning.form import Form, LearntTerm
from leastwise.estimators.learning.learner import Deadline, Learner
from leastwise.formula.syntax import Node, names_in
from leastwise.frame.time.timeline import Timeline
from leastwise.model.estimate import Estimate
from leastwise.model.outlook import GrowingMisses
from leastwise.moments import blas
from leastwise.passes.time_order import DatedRows
from leastwise.passes.training import TrainingSet


@dataclass(frozen=True)
class TrendLearner:
    """The usual search finds the past's trend, and the mean of each period carries it on."""

    learner: Learner
    time: Node

    def fit(self, rows: TrainingSet) -> Estimate:
        learner, stop = self.learner, Deadline(self.learner.time_limit)
        with blas.one_thread():
            drawn = DrawnRows.of(rows, learner.target)
            form, of_all_rows = next(learner.forms(drawn, [learner.depth], stop))
            curve = next((term for term in form.terms if term.node.arguments == (self.time,)), None)
            if curve is None:
                estimate = finished(form, drawn, learner.bounds, of_all_rows)
            else:
                others = [term for term in form.terms if term is not curve]
                form = replace(form, terms=others, straight=False)
                trend, outlook = self._carried_on(form, curve, rows)
                form = trend.added_to(form, self.time)
                estimate = finished(form, drawn, learner.bounds, of_all_rows, reach=trend.reach)
                estimate = replace(estimate, outlook=outlook)
        return learner.with_notes(estimate, drawn, stop)

    def _carried_on(
        self, others: Form, curve: LearntTerm, rows: TrainingSet
    ) -> tuple[Trend, GrowingMisses]:
        dated, left = DatedRows.of_scan(rows.scan, *names_in(self.time)), left_by(others, rows)
        period = -(-dated.span // constants.MOST_PERIODS)  # steps
        grid = Grid.of(dated.series, np.ceil(dated.steps / period), left, dated.weights)
        horizon = -(-(rows.rule.horizon or 1) // period)
        future = future_steps(len(grid.values), horizon)
        paths = paths_of(grid, {}, horizon, future[:, None].astype(np.float64), np.ones(1))

        knots, last = curve.smooth.margins[0], dated.times.max()
        assert isinstance(knots, Knots)
        past = np.array([*(time for time in knots.values if time < last), last])
        times = np.append(past, dated.timeline.days_at(future * period - period // 2))
        heights = np.interp(past, knots.values, curve.values[: len(knots.values)])
        levels = np.append(heights, paths.levels)
        residuals = left - np.interp(dated.times, times, levels)
        scatter = float(np.average(residuals**2, weights=dated.weights))
        outlook = _on_scatter(dated.timeline, paths, scatter, horizon, period)
        return Trend(times, levels[:, None], len(past)), outlook


def _on_scatter(
    timeline: Timeline, paths: Paths, scatter: float, horizon: int, period: int
) -> GrowingMisses:
    """Turn the misses of periods' means into a factor on the scatter of single rows.

    That scatter is learnt from rows up to the horizon, so the factor is 1 halfway there.
    """
    squares = (paths.growth * paths.sizes[0]) ** 2
    variances = scatter + squares - squares[0] + 1e-300
    growth = np.sqrt(variances / np.interp((1 + horizon) / 2, paths.horizons, variances))
    return GrowingMisses(timeline, paths.horizons * period, growth, np.ones(1), None)
