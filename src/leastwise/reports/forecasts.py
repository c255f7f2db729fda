"""The opening of a report on rows in time: the forecast, and whether it beats the naive rule."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from leastwise.display.validations import against_naive
from leastwise.display.wording import amount, joined, percent, response_name
from leastwise.errors import LeastwiseError
from leastwise.frame.labels import comparable, label
from leastwise.plots import sketches
from leastwise.plots.forecast_data import ForecastData, SeriesForecast
from leastwise.reports.page import Gallery, PageItem, PageTable, Paragraph, picture
from leastwise.reports.report_data import ReportData, attempt
from leastwise.validation.horizons import Horizons

_SHOWN_SERIES, _SHOWN_STEPS, _OPEN_ROWS = 2, 60, 14


@dataclass(frozen=True)
class ForecastSection:
    report_data: ReportData
    data: ForecastData
    shown: list[SeriesForecast]

    @classmethod
    def of(cls, report_data: ReportData) -> "ForecastSection | None":
        """None if the model has no time, or its forecast would need rows that nobody has."""
        if report_data.model.options.time is None:
            return None
        data = ForecastData(report_data.plot_data)
        shown = attempt(lambda: [data.of_series(one) for one in data.leading(_SHOWN_SERIES)])
        if isinstance(shown, LeastwiseError) or shown[0].future["prediction"].has_nulls():
            return None
        return cls(report_data, data, shown)

    @property
    def lead(self) -> str:
        first, timeline = self.shown[0], self.data.timeline
        subject = response_name(self.report_data.model.recipe, self.data.scale)
        if timeline.series:
            subject += f" of {first.title}, the largest of {len(timeline):,} series,"
        elif self.data.is_pooled:
            subject = f"the average {subject} of rows like the latest"
        mean = amount(float(first.future["prediction"].to_numpy().mean()))
        told = f"Over the next {self._span}, {subject} is forecast to be about {mean}"
        told += "." if self.data.is_pooled or self.data.steps == 1 else " on average."
        return told if self._horizons is None else f"{told} {against_naive(self._horizons)}"

    @property
    def figures(self) -> Iterator[tuple[str, str]]:
        if self._horizons is not None and (ratio := self._horizons.ratio) is not None:
            way = "smaller" if ratio <= 1 else "larger"
            yield percent(abs(1 - ratio)), f"{way} misses than the naive rule"

    @property
    def gallery(self) -> Gallery:
        caption = "Grey is the past. Blue is the forecast"
        caption += ", with its 95% interval." if self.data.has_band else "."
        if self.data.is_pooled:
            caption = "Grey is each period's average. Blue is that of the latest rows, dated later."
        elif self.data.assumed:
            caption += f" {self._assumption}"
        pictures = [picture(sketches.forecast(self.data, one), caption) for one in self.shown]
        if len(pictures) == 1 and self._horizons is not None and self._horizons.steps.max() > 1:
            caption = "On the last rows, each predicted by a fit that had seen only earlier ones."
            pictures.append(picture(sketches.by_horizon(self._horizons.table()), caption))
        return Gallery(pictures)

    def tables(self) -> Iterator[PageItem]:
        first, time = self.shown[0], self.data.timeline.time
        if self.data.is_pooled:
            return
        table = first.future.head(_SHOWN_STEPS).drop_nulls()
        table = table.with_columns(time=comparable(table["time"]))
        rows = [(label(when), *map(amount, values)) for when, *values in table.rows()]
        if self.data.timeline.series:
            yield Paragraph(f"For {first.title}:")
        summary = f"The first {len(rows)} steps" if len(rows) > _OPEN_ROWS else ""
        titles = (time, "Forecast", *(("95% interval from", "to") if self.data.has_band else ()))
        yield PageTable(titles, rows, len(titles) - 1, summary)
        if self.data.has_band and not self.data.assumed:
            path = self.report_data.saved or "model.json"
            which = ", for every series" if self.data.timeline.series else ""
            yield Paragraph(f"From the saved model{which}:")
            yield Paragraph(
                f"leastwise predict {shlex.quote(path)} --steps {self.data.steps}", "code"
            )

    @property
    def _assumption(self) -> str:
        names = joined(self.data.assumed)
        if all(one.is_supplied for one in self.shown):
            return f"It takes {names} from the rows whose target is blank."
        before = self.data.timeline.clock.spelled(self.data.repeated_steps)
        return (
            f"Where no row gives them, it takes {names} to be as {before} before. The interval and "
            "the scores leave out the error of that guess."
        )

    @property
    def _span(self) -> str:
        return self.data.timeline.clock.spelled(self.data.steps).removeprefix("1 ")

    @property
    def _horizons(self) -> Horizons | None:
        return self.report_data.horizons
