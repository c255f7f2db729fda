"""What a picture of a forecast shows: the recent past of a few series, and their next steps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.design.lags import taken
from leastwise.errors import LeastwiseError, listed
from leastwise.frame.labels import label, without_nan
from leastwise.frame.level_index import joined_labels
from leastwise.frame.rows import RowFilter, Rows
from leastwise.frame.time.timeline import Places, Timeline
from leastwise.model.absent import require
from leastwise.passes.time_order import gathered_columns
from leastwise.plots.plot_data import PlotData
from leastwise.prediction.forecasts import forecast, future_rows, other_columns
from leastwise.prediction.task import PredictionTask
from leastwise.tables.source import Kind
from leastwise.validation.held_out_summary import own_scale
from leastwise.validation.scoring import ByFold, ScaledPredictor, Scorer

_PAST_HORIZONS, _PAST_SEASONS, _FEWEST_PAST = 4, 3, 60  # how much of the past is shown
_POOLED_REPEATS = 0.1  # the share of rows that share a step, past which only averages are shown
_PERIODS, _LATEST_ROWS = 60, 200


@dataclass(frozen=True)
class SeriesForecast:
    title: str
    past: pl.DataFrame
    """`time, actual`."""
    future: pl.DataFrame
    """`time, prediction`, and for single rows `low, high`."""
    is_supplied: bool = False
    """Whether the table has rows for all those steps, with the other columns that they need."""


@dataclass(frozen=True)
class ForecastData:
    plot_data: PlotData
    stated_steps: int | None = None

    @cached_property
    def timeline(self) -> Timeline:
        return require(self.plot_data.rows.timeline, "a forecast")

    @cached_property
    def scale(self) -> str:
        return own_scale(self.plot_data.model)

    @cached_property
    def steps(self) -> int:
        if self.stated_steps is not None:
            return self.stated_steps
        span = 1 - int(np.nanmin(self._places.steps))
        return self.plot_data.model.options.horizon or self.timeline.usual_horizon(span)

    @cached_property
    def assumed(self) -> list[str]:
        """The columns whose future is taken to repeat their past."""
        model = self.plot_data.model
        return [] if model.recipe.lags else other_columns(model, self.timeline, self.steps)

    @cached_property
    def repeated_steps(self) -> int:
        """How far back those columns are taken from: the longest cycle that the rows span."""
        span = 1 - np.nanmin(self._places.steps)
        cycles = self.timeline.clock.whole_cycles.values()
        return max((length for length in cycles if length <= span), default=1)

    @cached_property
    def is_pooled(self) -> bool:
        """Whether so many rows share a step that only their averages can be shown."""
        return len(self._places.repeats) > _POOLED_REPEATS * len(self._rows)

    @cached_property
    def has_band(self) -> bool:
        """A short series may hold out too few rows for one."""
        return self._task.interval is not None

    def leading(self, count: int) -> list[int]:
        """Return the largest series, of those that reach the latest time."""
        known = self._places.series < len(self.timeline)
        series, count_of = self._places.series[known], len(self.timeline)
        totals = np.bincount(series, np.abs(self._actual[known]), count_of)
        order = np.lexsort((-totals, self.timeline.staleness))
        return list(order[np.isin(order, series)][:count].tolist())

    def named(self, series: Any) -> list[int]:
        given = series if isinstance(series, list) else [series]
        wanted = [
            ":".join(map(label, one)) if isinstance(one, tuple) else label(one) for one in given
        ]
        for name in wanted:
            if name not in self._names:
                known = listed([repr(one) for one in self._names if one]) or "no named ones"
                raise LeastwiseError(f"there is no series {name!r}; the model has {known}.")
        return [self._names.index(name) for name in wanted]

    def of_series(self, series: int) -> SeriesForecast:
        own = np.flatnonzero(self._places.series == series)
        if not len(own):
            raise LeastwiseError(f"the model used no row of {self._names[series]!r}. Plot another.")
        own = own[np.argsort(self._places.steps[own], kind="stable")]
        future = future_rows(self.plot_data.model, self.timeline, self.steps, self.assumed, series)
        title = self._title(series)
        times = self.timeline.clock.dates(self._rows.series(self.timeline.time).gather(own))
        past = pl.DataFrame({"time": times, "actual": self._actual[own]})
        if self.is_pooled:
            return SeriesForecast(title, *self._averages(own, past, future))
        back = -(-np.arange(1, self.steps + 1) // self.repeated_steps) * self.repeated_steps
        wanted = Places(np.full(self.steps, series), np.arange(1.0, self.steps + 1))
        donors = self._places.find(wanted, back)
        guessed = self._assumed_from(self._rows, np.where(donors < 0, own[-1], donors))
        given = self._assumed_from(self._unscored, self._unscored_places.find(wanted))
        columns = {name: given[name].fill_null(guessed[name]) for name in self.assumed}
        season = self.timeline.clock.season
        shown = max(_PAST_HORIZONS * self.steps, _PAST_SEASONS * season, _FEWEST_PAST)
        is_supplied = not any(column.has_nulls() for column in given.values())
        found = self._predicted(future, columns)
        return SeriesForecast(title, past.tail(shown), found, is_supplied)

    def _title(self, series: int) -> str:
        """A number alone would not be taken for a series' name."""
        timeline, name = self.timeline, self._names[series]
        if not timeline.series:
            return f"The next {timeline.clock.spelled(self.steps)}"
        is_text = all(timeline.kinds[column] is Kind.TEXT for column in timeline.series)
        return name if is_text else f"{':'.join(timeline.series)} {name}"

    def _averages(
        self, own: Indices, past: pl.DataFrame, future: pl.DataFrame
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return each period's mean, and the mean prediction for the latest rows at later times."""
        periods = pl.Series(np.arange(len(own)) * min(_PERIODS, len(own)) // len(own))
        past = past.group_by(periods, maintain_order=True).mean().select("time", "actual")
        latest = own[-_LATEST_ROWS:]
        times = np.unique(np.linspace(0, self.steps - 1, 12).astype(np.intp))
        columns = self._assumed_from(self._rows, np.tile(latest, len(times)))
        found = self._predicted(future[times.repeat(len(latest))], columns)
        return past, found.group_by("time", maintain_order=True).agg(pl.col("prediction").mean())

    def _assumed_from(self, rows: Rows, donors: Indices) -> dict[str, pl.Series]:
        return {name: without_nan(taken(rows.series(name), donors)) for name in self.assumed}

    def _predicted(self, future: pl.DataFrame, columns: dict[str, pl.Series]) -> pl.DataFrame:
        found = forecast(self._task, pl.DataFrame(future.to_dict() | columns), self.timeline)
        values = found.get_columns()[len(self.timeline.names) :]
        times = self.timeline.clock.dates(found[self.timeline.time])
        named = zip(("prediction", "low", "high"), values, strict=False)
        return pl.DataFrame({"time": times, **dict(named)})

    @cached_property
    def _task(self) -> PredictionTask:
        try:
            return self.plot_data.rows.prediction_task("prediction", 0.95, self.scale)
        except LeastwiseError:
            return self.plot_data.rows.prediction_task(None, 0.95, self.scale)

    @cached_property
    def _names(self) -> list[str]:
        columns = [self.timeline.last[name] for name in self.timeline.series]
        return joined_labels(columns).to_list() if columns else [""]

    @cached_property
    def _rows(self) -> Rows:
        scan = self.plot_data.scan
        names = [*self.timeline.names, *scan.row_filter.required, *scan.recipe.formula.predictors]
        return gathered_columns(scan, list(dict.fromkeys(names)))

    @cached_property
    def _unscored(self) -> Rows:
        """With the rows whose target is blank, which may tell the other columns' future."""
        if not self.assumed:
            return self._rows
        scan = replace(self.plot_data.scan, row_filter=RowFilter(self.timeline.names))
        return gathered_columns(scan, [*self.timeline.names, *self.assumed])

    @cached_property
    def _unscored_places(self) -> Places:
        return self.timeline.places(self._unscored)

    @cached_property
    def _places(self) -> Places:
        return self.timeline.places(self._rows)

    @cached_property
    def _actual(self) -> Floats:
        estimate = self.plot_data.model.estimate
        scorer = Scorer(
            estimate.recipe, ByFold(ScaledPredictor(estimate.predictor, None)), self.scale
        )
        return scorer.actual(self._rows)
