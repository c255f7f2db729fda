"""A model with its rows: what plots and reports draw on, each part computed when first needed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl

from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.design.response import Smearing
from leastwise.estimators.estimate import Absent
from leastwise.estimators.model import Model
from leastwise.inference import summary
from leastwise.inference.contributions import Parts
from leastwise.inference.diagnostics.added_variables import remainder_of
from leastwise.inference.diagnostics.autocorrelation import autocorrelations
from leastwise.inference.plot_sample import PlotSample, training_sample
from leastwise.inference.prediction import PredictionTask
from leastwise.inference.row_namer import RowNamer
from leastwise.inference.training_range import TrainingRange
from leastwise.passes.scan import Scan
from leastwise.tables.source import Source


@dataclass(frozen=True)
class PlotData:
    model: Model
    source: Source | None
    find_scan: Callable[[], Scan]
    """Refuses if the rows are not to be had."""
    find_training_range: Callable[[], TrainingRange]
    find_parts: Callable[[], Parts | Absent]
    find_smearing: Callable[[], Smearing]
    find_prediction_task: Callable[[str], PredictionTask]
    """On some scale, with 95% prediction intervals."""
    label: str | None = None

    @cached_property
    def scan(self) -> Scan:
        return self.find_scan()

    @cached_property
    def training_range(self) -> TrainingRange:
        return self.find_training_range()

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
