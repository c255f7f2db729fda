"""A model with its rows: what plots and reports draw on, each part computed when first needed."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from leastwise.caching import cached_property
from leastwise.inference import summary
from leastwise.inference.plot_sample import PlotSample, training_sample
from leastwise.inference.row_names import RowNamer, WithoutColumns
from leastwise.model.model import Model
from leastwise.passes.scan import Scan
from leastwise.tables.source import Kind, Source
from leastwise.training_rows import TrainingRows


@dataclass(frozen=True)
class PlotData:
    rows: TrainingRows
    given: Source | None = None
    """The training data, if the user gave them again."""
    label: str | None = None
    hidden: Collection[str] = ()
    """The columns of which no value may be shown."""

    @property
    def model(self) -> Model:
        return self.rows.model

    @cached_property
    def source(self) -> Source | None:
        source = self.rows.source if self.given is None else self.model.options.weighing(self.given)
        if source is None:
            return None
        return WithoutColumns(source, self.hidden) if self.hidden else self.rows.shown(source)

    @cached_property
    def scan(self) -> Scan:
        return self.rows.used(self.given)

    @cached_property
    def namer(self) -> RowNamer:
        return RowNamer(self.scan, self.source, self.label)

    @cached_property
    def coefficients(self) -> pl.DataFrame:
        return summary.coefficients(self.model.estimate, 0.95)

    @cached_property
    def statistics(self) -> summary.Statistics:
        return summary.statistics(self.model)

    @cached_property
    def plot_sample(self) -> PlotSample:
        return training_sample(self.model, self.scan)

    def sampled_column(self, name: str) -> pl.Series:
        """Return any column of the data, at the rows of the plots' sample."""
        rows, source, time = self.plot_sample.frame["row"], self.source, self.model.options.time
        assert source is not None
        name = time if name == "time" and time and source.match(name) is None else name
        table = self.scan.table
        if name not in table.kinds:
            table = source.read({(name := source.find(name)): Kind.ANY})
        found = []
        for batch in table.batches():
            own = rows.filter(
                rows.is_between(batch.start, batch.start + batch.frame.height, "left")
            )
            found.append(batch.frame.get_column(name).gather(own - batch.start).to_frame())
        return pl.concat(found, how="vertical_relaxed").to_series()
