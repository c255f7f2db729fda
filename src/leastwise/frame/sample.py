"""The one way to sample rows. Each draws a lot that depends only on its position and a seed.

So neither batches, threads nor a cluster's workers change a sample. Every so many rows would not
do: the data may have a period of their own.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.arrays import Floats, Indices, Mask, scrambled
from leastwise.frame.rows import RowFilter, Rows


def lots(positions: Indices, seed: int = 0) -> Floats:
    """Return a uniform number from 0 to 1 for each row."""
    bits = scrambled(positions + (seed % 2**20 << 40)) >> np.uint64(1)
    return np.asarray(bits.view(np.int64) * 2.0**-63)  # signed integers convert faster


def by_chance(rows: Rows, chances: Floats | float) -> Indices:
    """Draw each row independently, with its own chance."""
    return np.flatnonzero(lots(rows.positions) < chances)


def least(values: NDArray[Any], count: int) -> Mask:
    """Mark so many of the least values. NaN is the greatest."""
    marks = np.full(len(values), len(values) <= count)
    if len(values) > count:
        marks[np.argpartition(values, count)[:count]] = True
    return marks


@dataclass(frozen=True)
class Sample:
    """The `size` rows with the lowest lots, in the table's order. Samples merge by addition."""

    frame: pl.DataFrame
    lots: Floats
    total: int
    """How many rows it was drawn from."""
    size: int
    extremes: Mapping[str, int] = field(default_factory=dict)
    """Columns of which so many of the highest and of the lowest rows are kept too."""

    @classmethod
    def of(cls, size: int, seed: int, rows: Rows) -> Self:
        return cls(rows.frame(), lots(rows.positions, seed), len(rows), size).thinned()

    def __add__(self, other: Self) -> Self:
        frame = pl.concat([self.frame, other.frame], how="vertical_relaxed")
        both = np.append(self.lots, other.lots)
        return replace(self, frame=frame, lots=both, total=self.total + other.total).thinned()

    def rows(self, row_filter: RowFilter) -> Rows:
        return row_filter(Rows.of_frame(self.frame.rechunk()).batch)

    @property
    def random(self) -> Mask:
        """The rows that chance alone kept, which show the table's true shape."""
        return least(self.lots, self.size)

    def thinned(self) -> Self:
        if len(self.lots) <= self.size:
            return self
        kept = self.random
        for name, count in self.extremes.items():
            if (column := self.frame.get_column(name)).count():
                kept |= least(column.to_numpy(), count) | least(-column.to_numpy(), count)
        return replace(self, frame=self.frame.filter(kept), lots=self.lots[kept])
