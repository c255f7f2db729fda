"""As many rows as a plot can show, from a table of any size: a random few, and the extremes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.frame.rows import Rows
from leastwise.frame.sample import Sample, lots
from leastwise.inference.diagnostics.influence import InfluenceTable
from leastwise.model.model import Model
from leastwise.passes.scan import Scan

RANDOM_ROWS, EXTREME_ROWS = 2000, 25
_MEASURES = ("actual", "fitted", "residual", "weighted", "scaled", "leverage", "cooks_distance")

Further = Mapping[str, Callable[[Rows], Floats]]


class PlotSample(Sample):
    """Its column `row` is the position in the table."""

    @classmethod
    def of_measures(cls, frame: pl.DataFrame, measures: Sequence[str]) -> "PlotSample":
        """The highest and lowest values of the `measures` are kept."""
        extremes = dict.fromkeys(measures, EXTREME_ROWS)
        drawn = lots(frame["row"].to_numpy())
        return cls(frame, drawn, frame.height, RANDOM_ROWS, extremes).thinned()

    def __getitem__(self, name: str) -> Floats:
        return self.frame[name].to_numpy()

    @property
    def complete(self) -> bool:
        return self.frame.height == self.total

    def ranked(self, measure: str) -> tuple[Indices, Floats]:
        """Return rows in ascending order, and the share of the whole table that lies below each.

        The shares are exact for the extremes, and estimated from the random rows between them.
        """
        order = np.argsort(self[measure])[: self.frame[measure].count()]
        if self.complete or len(order) <= 2 * EXTREME_ROWS:
            return order, (np.arange(len(order)) + 0.5) / len(order)
        low, middle, high = np.split(order, [EXTREME_ROWS, -EXTREME_ROWS])
        middle = middle[self.random[middle]]
        tail, edge = (np.arange(EXTREME_ROWS) + 0.5) / self.total, EXTREME_ROWS / self.total
        between = edge + (1 - 2 * edge) * (np.arange(len(middle)) + 0.5) / len(middle)
        return np.concatenate([low, middle, high]), np.concatenate([tail, between, 1 - tail[::-1]])


def training_sample(
    model: Model, scan: Scan, columns: Further | None = None, extremes: bool = False
) -> PlotSample:
    """Return `row`, each of the measures, and some further columns.

    `scaled` is the standardised residual for least squares, and else the weighted one. With
    `extremes`, the further columns' highest and lowest values are kept too.
    """
    columns = columns or {}
    measures = (*_MEASURES, *columns) if extremes else _MEASURES
    task = partial(_plot_sample, InfluenceTable.of(model.estimate), columns, measures)
    return cast(PlotSample, scan.reduce(task, placed=True))


def _plot_sample(
    table: InfluenceTable, columns: Further, measures: Sequence[str], rows: Rows
) -> PlotSample:
    weighted = pl.col("residual") * (1.0 if rows.weights is None else np.sqrt(rows.weights))
    frame = table(rows).with_columns(
        actual=pl.col("fitted") + pl.col("residual"),
        weighted=weighted,
        scaled=pl.col("standardized") if table.standardizer else weighted,
    )
    values = [pl.Series(name, measure(rows)) for name, measure in columns.items()]
    return PlotSample.of_measures(frame.select("row", *_MEASURES).hstack(values), measures)
