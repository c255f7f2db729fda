"""The rows on which a model's form is chosen: all of them, or a random sample of a long table."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Indices, scrambled
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.passes.training import TrainingSet
from leastwise.tables.source import Batch

MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 50_000, 2**23, 2_000


@dataclass(frozen=True)
class _Draw:
    """The rows whose positions have the lowest hashes, in the table's order."""

    frame: pl.DataFrame
    keys: Indices
    total: int
    most: int

    def __add__(self, other: "_Draw") -> "_Draw":
        frame = pl.concat([self.frame, other.frame], how="vertical_relaxed")
        keys = np.append(self.keys, other.keys)
        return _Draw(frame, keys, self.total + other.total, self.most).thinned()

    def thinned(self) -> "_Draw":
        if len(self.keys) <= self.most:
            return self
        kept = np.sort(self.keys.argpartition(self.most)[: self.most])
        return _Draw(self.frame[kept], self.keys[kept], self.total, self.most)


def draw(rows: TrainingSet, target: str) -> tuple[Rows, int]:
    """Return the sample, and how many rows it stands for."""
    most = int(np.clip(_MOST_CELLS // len(rows.whole.table.kinds), _FEWEST_ROWS, MOST_ROWS))
    found: _Draw | None = rows.reduce(partial(_draw, target, most, rows.rule.seed))
    if found is None:
        raise LeastwiseError("one fold holds every usable row. Use other folds.")
    batch = Batch(found.frame.rechunk(), 0, lambda _: "among the training rows")
    return rows.whole.row_filter(batch), found.total


def _draw(target: str, most: int, seed: int, rows: Rows) -> _Draw:
    rows.numbers(target)  # refuses an infinity, while its place is known
    frame = rows.batch.frame if rows.kept is None else rows.batch.frame[rows.kept]
    keys = scrambled(rows.positions + (seed % 2**20 << 40)).view(np.intp)
    return _Draw(frame, keys, len(rows), most).thinned()
