"""The estimator behind `learn(time=)`.

First the terms that all rows share are learnt. What they leave of each series is then carried on
by `paths.py`, and written into the model as curves in time, which go on past the data.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.evaluate import Evaluator
from leastwise.design.knots import Knots
from leastwise.design.response import Transform
from leastwise.errors import LeastwiseError, counted
from leastwise.estimators.forecasting import constants
from leastwise.estimators.forecasting.cycles import Cycles, cycle_lengths, whole_lengths
from leastwise.estimators.forecasting.grid import Grid
from leastwise.estimators.forecasting.levels import WanderingLevel
from leastwise.estimators.forecasting.own_cycles import own_cycles
from leastwise.estimators.forecasting.paths import paths_of
from leastwise.estimators.forecasting.search import SeriesSearch
from leastwise.estimators.forecasting.trend import Trend, future_steps, past_levels, past_steps
from leastwise.estimators.learning.constants import FEWEST_IN_LEVEL
from leastwise.estimators.learning.drawn_rows import DrawnRows
from leastwise.estimators.learning.finishing import finished
from leastwise.estimators.learning.form import Form, coefficients_of
from leastwise.estimators.learning.learner import Deadline, Depth, Learner
from leastwise.estimators.learning.offers import Offers
from leastwise.formula.syntax import Node, names_in
from leastwise.frame.rows import Rows
from leastwise.frame.time.timeline import Timeline
from leastwise.model.estimate import Estimate
from leastwise.model.predictor import Predictor
from leastwise.moments import blas
from leastwise.passes.time_order import DatedRows, gathered_columns
from leastwise.passes.training import TrainingSet


@dataclass(frozen=True)
class Forecaster:
    learner: Learner
    time: Node
    series: Node | None
    """The factor that tells several series apart."""
    in_series: bool
    """Whether each row has a step of its own. If not, as for dated sales, only a trend goes on."""

    def fit(self, rows: TrainingSet) -> Estimate:
        stop = Deadline(self.learner.time_limit)
        with blas.one_thread():
            of_rows = self._of_series if self.in_series else self._of_dated_rows
            estimate, drawn = of_rows(rows, stop)
        return self.learner.with_notes(estimate, drawn, stop)

    def _of_series(self, rows: TrainingSet, stop: Deadline) -> tuple[Estimate, DrawnRows]:
        everyone = self._dated(rows, rows.rule.series)
        dated, kept = _long_enough(everyone)
        timeline, weights, learner = dated.timeline, _weights(rows, dated), self.learner
        own_steps = dated.steps + timeline.staleness[dated.series]
        target = dated.rows.numbers(learner.target)
        lengths = cycle_lengths(timeline, Grid.of(dated.series, own_steps, target, weights))

        some = _sample(dated, rows.rule.seed)
        drawn = _drawn(rows, kept[some], target[some], (target.min(), target.max()))
        in_sample = np.unique(dated.series[some], return_inverse=True)[1]
        level = WanderingLevel(in_sample, own_steps[some], drawn.weights)
        cycles = Cycles(Offers(drawn).evaluator, self.time, timeline.clock, lengths)
        columns = [one for one in learner.columns if names_in(one)[0] not in timeline.names]
        search = SeriesSearch(drawn, level, cycles, stop)
        fit, told = search.run(
            learner.target, columns, learner.stated, learner.depth >= Depth.PAIRS
        )
        form = fit.form()

        grid = Grid.of(dated.series, own_steps, _left_by(form, rows)[kept], weights)
        own, horizon = (
            own_cycles(grid, whole_lengths(timeline.clock, lengths)),
            rows.rule.horizon or 1,
        )
        past = past_steps(timeline, dated.span)
        future = future_steps(
            dated.span, horizon, max((c.length for c in own), default=0), len(timeline)
        )
        steps = np.append(past, future)
        ahead = steps[:, None] + timeline.staleness * 1.0
        paths = paths_of(grid, own, horizon, ahead.clip(1), not form.scale.transform.is_linear)
        levels = np.where(ahead > 0, paths.values, past_levels(grid, ahead, np.diff(past).max()))
        trend = Trend(timeline.days_at(steps), levels, len(past))
        form = trend.added_to(form, self.time, self.series, _at_ends(rows, timeline))

        foretold = form.scale.values - grid.at(paths.one_step, dated.series[some], own_steps[some])
        exact = form.scale.transform.is_linear
        smearing = form.scale.smearing(form.scale.values if exact else foretold, drawn.weights)
        estimate = finished(form, drawn, learner.bounds, False, trend.reach, smearing)
        # The past's misses leave out the error of the shared terms, which were fitted to them.
        flattered = 1 + constants.COST_OF_TERMS * fit.posterior.effective_df.sum() / len(some)
        usual = np.bincount(dated.series, weights) / np.bincount(dated.series)
        outlook = replace(paths.outlook(timeline), sizes=paths.sizes * flattered * np.sqrt(usual))
        told += _on_series(dated, len(some), len(everyone.rows) - len(kept))
        return replace(estimate, outlook=outlook).with_notes(*told), drawn

    def _of_dated_rows(self, rows: TrainingSet, stop: Deadline) -> tuple[Estimate, DrawnRows]:
        """The usual search finds the past's trend. The mean of each period carries it on."""
        learner, drawn = self.learner, DrawnRows.of(rows, self.learner.target)
        form, of_all_rows = next(learner.forms(drawn, [learner.depth], stop))
        curve = next((term for term in form.terms if term.node.arguments == (self.time,)), None)
        dated = self._dated(rows, ())
        if curve is None or dated.span < constants.FEWEST_STEPS:
            return finished(form, drawn, learner.bounds, of_all_rows), drawn
        form = replace(form, terms=[one for one in form.terms if one is not curve], straight=False)
        left, weights = _left_by(form, rows), _weights(rows, dated)
        period = -(-dated.span // constants.MOST_PERIODS)
        grid = Grid.of(dated.series, np.ceil(dated.steps / period), left, weights)
        horizon = -(-(rows.rule.horizon or 1) // period)
        future = future_steps(len(grid.values), horizon, 0, 1)
        paths = paths_of(grid, [], horizon, future[:, None].astype(np.float64), True)

        knots, last = curve.smooth.margins[0], dated.timeline.days_at(np.zeros(1, np.intp))
        assert isinstance(knots, Knots)
        past = np.append([time for time in knots.values if time < last[0]], last)
        levels = np.append(
            np.interp(past, knots.values, curve.values[: len(knots.values)]), paths.values
        )
        times = np.append(past, dated.timeline.days_at(future * period - period // 2))
        trend = Trend(times, levels[:, None], len(past))
        form = trend.added_to(form, self.time, None, _at_ends(rows, dated.timeline))
        estimate = finished(form, drawn, learner.bounds, of_all_rows, trend.reach)
        scatter = np.average((left - np.interp(dated.times, times, levels)) ** 2, weights=weights)
        outlook = paths.outlook(dated.timeline).beside_scatter(scatter, horizon, period)
        return replace(estimate, outlook=outlook), drawn

    def _dated(self, rows: TrainingSet, series: tuple[str, ...]) -> DatedRows:
        (time,), weights = names_in(self.time), rows.whole.row_filter.weights
        names = [*series, time, self.learner.target, *filter(None, [weights])]
        return DatedRows.of(gathered_columns(rows.scan, names), time, series)


def _long_enough(dated: DatedRows) -> tuple[DatedRows, Indices]:
    """Leave out the series whose labels a learnt model may not hold. Also return the rows kept."""
    kept = np.flatnonzero(np.bincount(dated.series)[dated.series] >= FEWEST_IN_LEVEL)
    if not len(kept):
        raise LeastwiseError(f"a forecast needs a series with at least {FEWEST_IN_LEVEL} rows.")
    if len(kept) < len(dated.rows):
        dated = DatedRows.of(dated.rows.take(kept), dated.timeline.time, dated.timeline.series)
    return dated, kept


def _sample(dated: DatedRows, seed: int) -> Indices:
    """Return, in order, the rows of some whole series; or of a few long ones, the latest."""
    order, counts = dated.order, np.bincount(dated.series)
    if len(order) <= constants.MOST_ROWS:
        return order
    shuffled = np.random.default_rng(seed).permutation(len(counts))
    count = int(np.searchsorted(counts[shuffled].cumsum(), constants.MOST_ROWS))
    order = order[np.isin(dated.series[order], shuffled[: max(count, constants.FEWEST_SAMPLED)])]
    return order.compress(
        dated.steps[order] >= np.sort(dated.steps[order])[-constants.MOST_ROWS :][0]
    )


def _drawn(
    rows: TrainingSet, some: Indices, target: Floats, seen: tuple[float, float]
) -> DrawnRows:
    """Gather all the columns of some of the usable rows, in the order given."""
    positions = np.concatenate(rows.first_pass(_positions))[some]
    frames = rows.reduce(partial(_frame_at, np.sort(positions)))
    frame = pl.concat(frames, how="vertical_relaxed", rechunk=True)[positions.argsort().argsort()]
    return DrawnRows(
        rows, rows.whole.row_filter(Rows.of_frame(frame).batch), target, len(some), seen
    )


def _left_by(form: Form, rows: TrainingSet) -> Floats:
    """Return what a form leaves of each usable row's response."""
    constant = form.constant + form.scale.centre
    predictor = coefficients_of(form, constant, rows.whole.recipe, ()).predictor
    return np.concatenate(rows.reduce(partial(_residuals, predictor, form.scale.transform)))


def _weights(rows: TrainingSet, dated: DatedRows) -> Floats:
    column = rows.whole.row_filter.weights
    return np.ones(len(dated.rows)) if column is None else dated.rows.numbers(column)


def _at_ends(rows: TrainingSet, timeline: Timeline) -> Evaluator:
    recipe, last = rows.whole.recipe, Rows.of_frame(pl.DataFrame(timeline.last))
    return Evaluator(last, recipe.kinds, recipe.conventions, {}, precise=False)


def _on_series(dated: DatedRows, sampled: int, too_short: int) -> list[str]:
    timeline, told = dated.timeline, dated.timeline.notes()
    if timeline.series:
        each = " and ".join(timeline.series)
        told.append(f"Each {each} is a series of its own, {len(timeline):,} in all.")
    if sampled < len(dated.rows):
        told.append(f"Its cycles and other columns, and its R², come from {sampled:,} of the rows.")
    if too_short:
        told.append(
            f"Series with under {FEWEST_IN_LEVEL} rows count as the average one, and forecast() "
            f"leaves them out. They have {counted(too_short, 'row')}."
        )
    return told


def _positions(rows: Rows) -> list[Indices]:
    return [rows.positions]


def _frame_at(positions: Indices, rows: Rows) -> list[pl.DataFrame]:
    return [rows.take(np.flatnonzero(np.isin(rows.positions, positions))).frame()]


def _residuals(predictor: Predictor, transform: Transform, rows: Rows) -> list[Floats]:
    return [transform.apply(rows.numbers(transform.column)) - predictor.predictions(rows)]
