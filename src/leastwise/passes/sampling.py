"""A random sample of a table's rows, which does not depend on how the table is cut into batches."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Indices, scrambled
from leastwise.design.rows import RowFilter, Rows
from leastwise.tables.source import Batch


@dataclass(frozen=True)
class Sample:
    """The rows whose positions have the lowest hashes, in the table's order. Samples merge."""

    frame: pl.DataFrame
    keys: Indices
    total: int
    """How many rows it stands for."""
    most: int

    @classmethod
    def of(cls, most: int, seed: int, rows: Rows) -> "Sample":
        frame = rows.batch.frame if rows.kept is None else rows.batch.frame[rows.kept]
        keys = scrambled(rows.positions + (seed % 2**20 << 40)).view(np.intp)
        return cls(frame, keys, len(rows), most)._thinned()

    def __add__(self, other: "Sample") -> "Sample":
        frame = pl.concat([self.frame, other.frame], how="vertical_relaxed")
        keys = np.append(self.keys, other.keys)
        return Sample(frame, keys, self.total + other.total, self.most)._thinned()

    def rows(self, row_filter: RowFilter) -> Rows:
        return row_filter(Batch(self.frame.rechunk(), 0, lambda _: "among the training rows"))

    def _thinned(self) -> "Sample":
        if len(self.keys) <= self.most:
            return self
        kept = np.sort(self.keys.argpartition(self.most)[: self.most])
        return Sample(self.frame[kept], self.keys[kept], self.total, self.most)
