"""A model with its rows: what plots and reports draw on, each part computed when first needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.estimators.model import Model
from leastwise.inference import effects, summary
from leastwise.inference.associations import Association, associations, clear_together, unentangled
from leastwise.inference.plot_sample import PlotSample, training_sample
from leastwise.inference.reference_grid import reference_values
from leastwise.inference.row_namer import RowNamer
from leastwise.inference.training_range import TrainingRange
from leastwise.passes.scan import Scan
from leastwise.tables.source import Kind, Source


@dataclass(frozen=True)
class PlotData:
    model: Model
    source: Source | None
    find_scan: Callable[[], Scan]
    """Refuses if the rows are not to be had."""
    find_region: Callable[[], TrainingRange]
    label: str | None = None
    _effects: dict[str, tuple[Model, pl.DataFrame]] = field(default_factory=dict, init=False)

    @cached_property
    def scan(self) -> Scan:
        return self.find_scan()

    @cached_property
    def region(self) -> TrainingRange:
        return self.find_region()

    @cached_property
    def namer(self) -> RowNamer:
        return RowNamer(self.scan, self.source, self.label)

    @cached_property
    def coefficients(self) -> pl.DataFrame:
        return summary.coefficients(self.model.estimate, 0.95)

    @cached_property
    def associations(self) -> list[Association]:
        return associations(self.model)

    @cached_property
    def blurred(self) -> bool:
        """Whether the variables that are not clear one by one are clear together."""
        return clear_together(self.model, [one for one in self.associations if one.clear is False])

    @cached_property
    def plot_sample(self) -> PlotSample:
        return self.plot_sample_with(())

    def plot_sample_with(self, variables: Sequence[str]) -> PlotSample:
        usual = reference_values(self.model.recipe, self.region) if variables else {}
        columns = {name: None if name in self.region.ranges else usual[name] for name in variables}
        return training_sample(self.model, self.scan, columns)

    def means(self, variable: str, at: Floats | None = None) -> pl.DataFrame:
        """Return a variable's adjusted means, its own values being called `value`."""
        model, table = self._effect(variable)
        return table if at is None else self._adjusted(model, variable, np.asarray(at).tolist())

    def determines(self, variable: str) -> bool:
        """Whether a variable has an effect of its own, which aliased terms can deny it."""
        return self.means(variable)["estimate"].count() > 1

    def is_anchored(self, variable: str) -> bool:
        """Whether the means themselves are determined, and not only their differences."""
        return self._effect(variable)[0] is self.model

    def time_type(self, variable: str) -> pl.DataType | None:
        """Return the type of a column of dates, times or durations. Only its rows can tell."""
        if self.model.recipe.kinds[variable] is not Kind.DATE:
            return None
        if self.source is None:
            return pl.Date()
        return next(self.scan.table.batches()).frame[variable].dtype

    def _effect(self, variable: str) -> tuple[Model, pl.DataFrame]:
        if variable not in self._effects:
            model, table = self.model, self._adjusted(self.model, variable, None)
            if table["estimate"].count() < 2:
                terms = [
                    t for one in self.associations if one.variable == variable for t in one.terms
                ]
                model = unentangled(model, terms) or model
                table = self._adjusted(model, variable, None)
            self._effects[variable] = model, table
        return self._effects[variable]

    def _adjusted(self, model: Model, variable: str, at: Sequence[float] | None) -> pl.DataFrame:
        table = effects.adjusted_means(model, self.region, variable, at, 0.95, "model")
        return table.rename({table.columns[0]: "value"})
