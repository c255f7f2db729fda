"""A model with its rows: what plots and reports draw on, each part computed when first needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.fitting.model import Model
from leastwise.inference import effects, summary
from leastwise.inference.associations import Association, associations
from leastwise.inference.extent import Extent
from leastwise.inference.glimpse import Glimpse, training_glimpse
from leastwise.inference.naming import find_identifier, row_names
from leastwise.passes.scan import Scan
from leastwise.tables.source import Kind, Source


class Namer:
    """Names rows by a stated column, or by the table's own identifier, or by their places."""

    def __init__(self, scan: Scan, source: Source | None, column: str | None = None) -> None:
        if source is not None:
            stated = None if column is None else source.find(column)
            column = stated or find_identifier(source, scan.recipe.kinds)
        self._column = column
        self._table = source.read({column: Kind.VERBATIM}) if source and column else scan.table
        self._suffix = f" of {source.name}" if source else ""

    def __call__(self, positions: Sequence[int]) -> list[str]:
        names = row_names(self._table, self._column, set(positions))
        return [names[position].removesuffix(self._suffix) for position in positions]


@dataclass(frozen=True)
class Evidence:
    model: Model
    source: Source | None
    find_scan: Callable[[], Scan]
    """Refuses if the rows are not to be had."""
    find_extent: Callable[[], Extent]
    label: str | None = None

    @cached_property
    def scan(self) -> Scan:
        return self.find_scan()

    @cached_property
    def extent(self) -> Extent:
        return self.find_extent()

    @cached_property
    def namer(self) -> Namer:
        return Namer(self.scan, self.source, self.label)

    @cached_property
    def coefficients(self) -> pl.DataFrame:
        return summary.coefficients(self.model, 0.95)

    @cached_property
    def associations(self) -> list[Association]:
        return associations(self.model)

    @cached_property
    def glimpse(self) -> Glimpse:
        return self.glimpse_with(())

    def glimpse_with(self, variables: Sequence[str]) -> Glimpse:
        usual = effects.reference_values(self.model.recipe, self.extent) if variables else {}
        columns = {name: None if name in self.extent.ranges else usual[name] for name in variables}
        return training_glimpse(self.model, self.scan, columns)

    def means(self, variable: str, at: Floats | None = None) -> pl.DataFrame:
        """Return a variable's adjusted means, its own values being called `value`."""
        stated = None if at is None else np.asarray(at).tolist()
        table = effects.adjusted_means(self.model, self.extent, variable, stated, 0.95, "model")
        return table.rename({table.columns[0]: "value"})
