"""`learn(time=)` for series.

First the terms that all series share are learnt. What they leave of each series is then carried on
by `paths.py`, and written into the model as its own cycles and a curve that goes on past the data.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.evaluate import Evaluator
from leastwise.design.layout import subject
from leastwise.design.response import Smearing
from leastwise.errors import LeastwiseError, counted
from leastwise.estimators.forecasting import constants
from leastwise.estimators.forecasting.cycles import Cycles, cycle_lengths, whole_lengths
from leastwise.estimators.forecasting.grid import Grid
from leastwise.estimators.forecasting.levels import WanderingLevel
from leastwise.estimators.forecasting.own_cycles import own_cycles
from leastwise.estimators.forecasting.paths import Paths, paths_of
from leastwise.estimators.forecasting.search import SeriesSearch
from leastwise.estimators.forecasting.terms import TermsFit
from leastwise.estimators.forecasting.trend import (
    Trend,
    future_steps,
    left_by,
    past_levels,
    past_steps,
    with_curves,
)
from leastwise.estimators.learning.constants import FEWEST_IN_LEVEL
from leastwise.estimators.learning.drawn_rows import DrawnRows
from leastwise.estimators.learning.finishing import finished
from leastwise.estimators.learning.form import Form
from leastwise.estimators.learning.learner import Deadline, Depth, Learner
from leastwise.estimators.learning.variables import Variable
from leastwise.formula.syntax import Node, names_in
from leastwise.frame.labels import comparable, label
from leastwise.frame.levels import Levels
from leastwise.frame.rows import Rows
from leastwise.model.estimate import Estimate
from leastwise.model.outlook import GrowingMisses
from leastwise.moments import blas
from leastwise.passes.time_order import DatedRows, inverse_of, positions_of
from leastwise.passes.training import TrainingSet


@dataclass(frozen=True)
class Forecaster:
    learner: Learner
    time: Node
    series: Node | None
    """The factor that tells several series apart."""

    def fit(self, rows: TrainingSet) -> Estimate:
        stop, learner = Deadline(self.learner.time_limit), self.learner
        with blas.one_thread():
            data = _SeriesRows.of(rows, self)
            sample = data.sample()
            drawn = data.drawn(sample)
            shared, told = self._shared_terms(data, sample, drawn, stop)
            form, trend, paths = self._carried_on(data, shared.form(), shared.level.stiffness)
            smearing = _smearing(form, drawn, data.on_rows(paths.one_step)[sample])
            estimate = finished(
                form, drawn, learner.bounds, of_all_rows=False, reach=trend.reach, smearing=smearing
            )
        # The past's misses leave out the error of the shared terms, which were fitted to them.
        optimism = 1 + constants.INFLATION * shared.posterior.effective_df.sum() / len(sample)
        sizes = paths.sizes * optimism * np.sqrt(data.usual_weights)
        outlook = GrowingMisses(
            data.dated.timeline, paths.horizons, paths.growth, sizes, paths.shape
        )
        estimate = replace(estimate, outlook=outlook).with_notes(*told, *data.notes(len(sample)))
        return learner.with_notes(estimate, drawn, stop)

    def _shared_terms(
        self, data: "_SeriesRows", sample: Indices, drawn: DrawnRows, stop: Deadline
    ) -> tuple[TermsFit, list[str]]:
        learner, dated = self.learner, data.dated
        series = np.unique(dated.series[sample], return_inverse=True)[1]
        level = WanderingLevel(series, dated.own_steps[sample], drawn.weights)
        columns = [one for one in learner.columns if names_in(one)[0] not in dated.timeline.names]
        search = SeriesSearch(drawn, level, data.cycles(drawn.rows), stop)
        return search.run(learner.target, columns, learner.stated, learner.depth >= Depth.PAIRS)

    def _carried_on(
        self, data: "_SeriesRows", form: Form, stiffness: float
    ) -> tuple[Form, Trend, Paths]:
        """Return the form with each series' own cycles and its trend."""
        timeline, horizon = data.dated.timeline, data.training.rule.horizon or 1
        grid, past = data.left_by(form), past_steps(timeline, data.dated.span)
        steps = np.append(past, future_steps(data.dated.span, horizon))
        ahead = steps[:, None] + timeline.staleness * 1.0
        # Under a transform, slopes are rates of growth, which series of any size may share.
        sizes = grid.step_sizes if form.scale.transform.is_linear else 1.0
        units = np.where(timeline.staleness > constants.MOST_STEPS_LATE, np.nan, sizes)
        cycles = own_cycles(grid, whole_lengths(timeline.clock, data.lengths))
        paths = paths_of(grid, cycles, horizon, ahead.clip(1), units)

        series = self._variable(data)
        for name, season in paths.seasons.items():
            future = Rows.of_frame(timeline.future(len(season)))
            along, margin, values = data.cycles(future).tabulated(name, season)
            form = with_curves(form, along, margin, series, values, cycles[name].df(len(margin)))
        stiffness = max(stiffness, (np.diff(past).max() / 3) ** 2)  # no finer than the knots
        before = past_levels(data.left_by(form) if cycles else grid, ahead, stiffness)
        trend = Trend(timeline.days_at(steps), np.where(ahead > 0, paths.levels, before), len(past))
        return trend.added_to(form, self.time, series), trend, paths

    def _variable(self, data: "_SeriesRows") -> Variable | None:
        """Return the series as a factor, with its levels in the timeline's order."""
        if self.series is None:
            return None
        last = Rows.of_frame(pl.DataFrame(data.dated.timeline.last))
        labels = data.evaluator(last).labels(subject(self.series))
        levels = Levels(tuple(comparable(labels).to_list()))
        return Variable(self.series, labels, constants.SERIES_PLACE, levels)


@dataclass(frozen=True)
class _SeriesRows:
    """The times, series and target of the training rows are held. Other columns are read again."""

    training: TrainingSet
    time: Node
    dated: DatedRows
    kept: Indices
    """Their places among the usable rows. A learnt model may not hold a short series' label."""
    too_short: int
    target: Floats
    lengths: dict[str, float]
    """The steps in each cycle."""

    @classmethod
    def of(cls, rows: TrainingSet, forecaster: Forecaster) -> "_SeriesRows":
        (time,), name = names_in(forecaster.time), forecaster.learner.target
        series = [] if forecaster.series is None else names_in(forecaster.series)
        dated = everyone = DatedRows.of_scan(rows.scan, time, series, [name])
        kept = np.flatnonzero(np.bincount(dated.series)[dated.series] >= FEWEST_IN_LEVEL)
        if not len(kept):
            raise LeastwiseError(f"a forecast needs a series with at least {FEWEST_IN_LEVEL} rows.")
        if too_short := len(everyone.rows) - len(kept):
            dated = DatedRows.of(everyone.rows.take(kept), time, series)
        target = dated.rows.numbers(name)
        grid = Grid.of(dated.series, dated.own_steps, target, dated.weights)
        lengths = cycle_lengths(dated.timeline, grid)
        return cls(rows, forecaster.time, dated, kept, too_short, target, lengths)

    @property
    def usual_weights(self) -> Floats:
        """Each series' mean weight."""
        return np.bincount(self.dated.series, self.dated.weights) / np.bincount(self.dated.series)

    def sample(self) -> Indices:
        """Return, in order, the rows of some whole series; or of a few long ones, the latest."""
        dated, order = self.dated, self.dated.order
        if len(order) <= constants.MOST_ROWS:
            return order
        counts = np.bincount(dated.series)
        shuffled = np.random.default_rng(self.training.rule.seed).permutation(len(counts))
        count = int(np.searchsorted(counts[shuffled].cumsum(), constants.MOST_ROWS))
        wanted = shuffled[: max(count, constants.FEWEST_SAMPLED_SERIES)]
        order = order[np.isin(dated.series[order], wanted)]
        earliest = np.sort(dated.steps[order])[-constants.MOST_ROWS :][0]
        return order.compress(dated.steps[order] >= earliest)

    def drawn(self, sample: Indices) -> DrawnRows:
        """Gather all the columns of some rows, in the order given."""
        training = self.training
        positions = np.concatenate(training.first_pass(positions_of))[self.kept[sample]]
        frames = training.reduce(partial(_frame_at, np.sort(positions)))
        frame = pl.concat(frames, how="vertical_relaxed", rechunk=True)
        rows = training.whole.row_filter(
            Rows.of_frame(frame[inverse_of(positions.argsort())]).batch
        )
        seen = float(self.target.min()), float(self.target.max())
        return DrawnRows(training, rows, self.target[sample], len(sample), seen)

    def evaluator(self, rows: Rows) -> Evaluator:
        recipe = self.training.whole.recipe
        return Evaluator(rows, recipe.kinds, recipe.conventions, {}, precise=False)

    def cycles(self, rows: Rows) -> Cycles:
        return Cycles(self.evaluator(rows), self.time, self.dated.timeline.clock, self.lengths)

    def left_by(self, form: Form) -> Grid:
        dated, left = self.dated, left_by(form, self.training)[self.kept]
        return Grid.of(dated.series, dated.own_steps, left, dated.weights)

    def on_rows(self, on_grid: Floats) -> Floats:
        steps = self.dated.own_steps.astype(np.intp) + len(on_grid) - 1
        return np.asarray(on_grid[steps.clip(0), self.dated.series])

    def notes(self, sampled: int) -> list[str]:
        timeline, told = self.dated.timeline, []
        if timeline.series:
            each = " and ".join(timeline.series)
            told.append(f"Each {each} is a series of its own, {len(timeline):,} in all.")
        if sampled < len(self.kept):
            told.append(f"What the series share, and R², come from {sampled:,} of the rows.")
        if self.too_short:
            told.append(
                f"Series with under {FEWEST_IN_LEVEL} rows count as the average one, and "
                f"forecast() leaves them out. They have {counted(self.too_short, 'row')}."
            )
        if not timeline.clock.even:
            step = timeline.clock.spelled(1)
            told.append(f"Some times lie between the steps of {step}, and count for the nearest.")
        if repeats := len(self.dated.places.repeats):
            told.append(
                f"Rows that share a step are averaged, which merges {counted(repeats, 'row')}."
            )
        if timeline.staleness.any():
            ends = comparable(timeline.last[timeline.time].sort())
            told.append(
                f"The series end between {label(ends[0])} and {label(ends[-1])}. Each is forecast "
                "from its own end."
            )
        return told


def _smearing(form: Form, drawn: DrawnRows, misses: Floats) -> Smearing:
    """Return the way to the mean by which forecasts one step ahead add up to the target."""
    foretold = form.scale.values - (0.0 if form.scale.transform.is_linear else misses)
    return form.scale.smearing(foretold, drawn.weights)


def _frame_at(positions: Indices, rows: Rows) -> list[pl.DataFrame]:
    return [rows.take(np.flatnonzero(np.isin(rows.positions, positions))).frame()]
