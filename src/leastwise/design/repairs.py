"""What is done to raw rows so that a model can take them: gaps filled, wild values held in."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Mask
from leastwise.formula.syntax import Node
from leastwise.frame.labels import without_nan
from leastwise.frame.levels import MISSING_LEVEL
from leastwise.frame.rows import Rows, as_numbers
from leastwise.tables.cells.stored_values import TEXT_TYPES

UNSEEN = ("refuse", "null", "average")


@dataclass(frozen=True)
class Repairs:
    """They apply to ordinary terms. A smooth has its own ways with gaps and wild values."""

    fills: Mapping[str, float] = field(default_factory=dict)
    """For each column that may have gaps, what fills them. Text takes the level for gaps."""
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """For some of those, the least and the greatest value that is taken as it is."""
    shares: Mapping[Node, Floats] = field(default_factory=dict)
    """For a factor, the blend of its levels that stands for one that it never saw."""
    unseen: str = "refuse"
    """Whether a new level is refused. If not, or for an unforeseen gap, it takes the blend."""
    imputed: tuple[str, ...] = ()
    """The columns in which training rows had gaps filled that the formula itself does not mark."""

    def __call__(self, rows: Rows) -> Rows:
        batch, mended = rows.batch, []
        for name in filter(self.fills.__contains__, batch.frame.columns if self.fills else ()):
            if (column := self._mended(name, batch.frame.get_column(name))) is not None:
                mended.append(column.alias(name))
        if not mended:
            return rows
        columns = batch.frame.to_dict() | {column.name: column for column in mended}
        floats = {name: x for name, x in batch.floats.items() if name not in self.fills}
        repaired = Rows(replace(batch, frame=pl.DataFrame(columns), floats=floats), rows.kept)
        repaired.weights, repaired.unchecked = rows.weights, rows.unchecked
        return repaired

    def _mended(self, name: str, column: pl.Series) -> pl.Series | None:
        column, fill = column.alias(""), self.fills[name]
        if column.dtype == pl.Boolean:
            return column.fill_null(fill >= 0.5) if column.has_nulls() else None
        if column.dtype in TEXT_TYPES:
            return column.cast(pl.String).fill_null(MISSING_LEVEL) if column.has_nulls() else None
        values = as_numbers(column)
        low, high = self.limits.get(name, (-np.inf, np.inf))
        if ((values >= low) & (values <= high)).all():
            return None
        values = np.where(np.isnan(values), fill, values.clip(low, high))
        if not column.dtype.is_temporal():
            return pl.Series(values)
        if column.dtype == pl.Date:  # or what fills it would depend on how it is stored
            column = column.cast(pl.Datetime("ms"))
        tick = as_numbers(pl.Series([1]).cast(column.dtype))[0]
        return pl.Series(np.rint(values / tick).astype(np.int64)).cast(column.dtype)


def gaps_in(rows: Rows, name: str) -> Mask:
    if name in rows.batch.floats:
        return np.isnan(rows.raw_numbers(name))
    return without_nan(rows.series(name)).is_null().to_numpy()
