"""A model with its rows: what plots and reports draw on, each part computed when first needed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import polars as pl

from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.inference import summary
from leastwise.inference.diagnostics.autocorrelation import autocorrelations
from leastwise.inference.diagnostics.influence import remainder_of
from leastwise.inference.plot_sample import PlotSample, training_sample
from leastwise.inference.row_names import RowNamer, WithoutColumns
from leastwise.model.model import Model
from leastwise.passes.scan import Scan
from leastwise.tables.source import Source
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
        source = self.rows.source if self.given is None else self.given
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
    def plot_sample(self) -> PlotSample:
        return training_sample(self.model, self.scan)

    @cached_property
    def autocorrelations(self) -> Floats:
        return autocorrelations(self.model, self.scan)

    def added_variables(self, columns: Mapping[str, int]) -> PlotSample:
        """Return a sample with what the others leave of some of the model's columns."""
        measures = {key: remainder_of(self.model.estimate, one) for key, one in columns.items()}
        return training_sample(self.model, self.scan, measures, extremes=True)
