"""As many rows as a plot can show, from a table of any size: a random few, and the extremes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, Mask, scrambled
from leastwise.design.rows import Rows
from leastwise.estimators.model import Model
from leastwise.inference.diagnostics.influence import InfluenceTable
from leastwise.passes.scan import Scan

RANDOM_ROWS, EXTREME_ROWS = 2000, 25
_MEASURES = ("actual", "fitted", "residual", "scaled", "leverage", "cooks_distance")

Further = Mapping[str, Callable[[Rows], Floats]]


@dataclass(frozen=True)
class PlotSample:
    """Which rows are kept depends only on their positions and values, not on the batches."""

    rows: pl.DataFrame
    """`row` is the position in the table."""
    total: int
    measures: Sequence[str]
    """The columns whose highest and lowest values are kept."""

    @classmethod
    def of(cls, rows: pl.DataFrame, measures: Sequence[str]) -> "PlotSample":
        return cls(rows, rows.height, measures)._thinned()

    def __add__(self, other: "PlotSample") -> "PlotSample":
        rows = pl.concat([self.rows, other.rows])
        return PlotSample(rows, self.total + other.total, self.measures)._thinned()

    def __getitem__(self, name: str) -> Floats:
        return self.rows[name].to_numpy()

    @property
    def complete(self) -> bool:
        return self.rows.height == self.total

    @property
    def random(self) -> Mask:
        """The rows that chance alone kept, which show the table's true shape."""
        if self.complete:
            return np.ones(self.total, np.bool_)
        return _least(_lots(self.rows["row"].to_numpy()), RANDOM_ROWS)

    def ranked(self, measure: str) -> tuple[Indices, Floats]:
        """Return rows in ascending order, and the share of the whole table that lies below each.

        The shares are exact for the extremes, and estimated from the random rows between them.
        """
        order = np.argsort(self[measure])[: self.rows[measure].count()]
        if self.complete or len(order) <= 2 * EXTREME_ROWS:
            return order, (np.arange(len(order)) + 0.5) / len(order)
        low, middle, high = np.split(order, [EXTREME_ROWS, -EXTREME_ROWS])
        middle = middle[self.random[middle]]
        tail, edge = (np.arange(EXTREME_ROWS) + 0.5) / self.total, EXTREME_ROWS / self.total
        between = edge + (1 - 2 * edge) * (np.arange(len(middle)) + 0.5) / len(middle)
        return np.concatenate([low, middle, high]), np.concatenate([tail, between, 1 - tail[::-1]])

    def _thinned(self) -> "PlotSample":
        if self.rows.height <= RANDOM_ROWS:
            return self
        kept = _least(_lots(self.rows["row"].to_numpy()), RANDOM_ROWS)
        for name in self.measures:
            if self.rows[name].count():
                kept |= _least(self[name], EXTREME_ROWS) | _least(-self[name], EXTREME_ROWS)
        return replace(self, rows=self.rows.filter(kept))


def training_sample(
    model: Model, scan: Scan, columns: Further | None = None, extremes: bool = False
) -> PlotSample:
    """Return `row, actual, fitted, residual, scaled, leverage, cooks_distance`, and some columns.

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
        scaled=pl.col("standardized") if table.scale else weighted,
    )
    values = [pl.Series(name, measure(rows)) for name, measure in columns.items()]
    return PlotSample.of(frame.select("row", *_MEASURES).hstack(values), measures)


def _lots(positions: Indices) -> Floats:
    """Every so many rows would not do: the data may have a period of their own."""
    return scrambled(positions).astype(np.float64)


def _least(values: Floats, count: int) -> Mask:
    marks = np.zeros(len(values), np.bool_)
    marks[np.argpartition(values, count)[:count]] = True
    return marks
