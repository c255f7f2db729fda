"""Tables that are already in memory."""

from collections.abc import Iterator, Mapping
from functools import partial

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.source import Batch, Kind, Source, Table, batch_rows


class FrameTable(Table):
    """Rows in memory, served as slices."""

    held: pl.DataFrame

    def __init__(self, frame: pl.DataFrame, kinds: Mapping[str, Kind] | None = None) -> None:
        self.held = frame
        self.kinds = kinds or {column.name: _kind_of(column) for column in frame.get_columns()}

    def batches(self) -> Iterator[Batch]:
        rows = self.held.height
        count = -(-rows // batch_rows(self.held.width))
        for index in range(count):
            start, stop = rows * index // count, rows * (index + 1) // count
            yield Batch(self.held.slice(start, stop - start), start, partial(_row, start))

    def count(self) -> int:
        return self.held.height


class FrameSource(Source):
    """A Polars frame."""

    def __init__(self, frame: pl.DataFrame, name: str = "the data") -> None:
        self.frame, self.name, self.columns = frame, name, frame.columns

    def read(self, wanted: Mapping[str, Kind]) -> Table:
        columns = [self.frame.get_column(self.find(name)).alias(name) for name in wanted]
        return FrameTable(pl.DataFrame(columns))


def _row(start: int, row: int) -> str:
    return f"row {start + row}"


def _kind_of(column: pl.Series) -> Kind:
    dtype = column.dtype
    if dtype.is_numeric() or dtype == pl.Null:
        return Kind.NUMBER
    if dtype.is_temporal():
        return Kind.DATE
    if dtype == pl.Boolean:
        return Kind.BOOLEAN
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return Kind.TEXT
    raise LeastwiseError(f"column {column.name!r} holds {dtype}, which a model cannot use.")
