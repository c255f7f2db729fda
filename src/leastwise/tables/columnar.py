"""Typed data that Polars reads for us: Parquet, Arrow IPC and lazy frames."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from importlib.util import find_spec

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.categories import order_in_file, read_arrow_column
from leastwise.tables.files import File
from leastwise.tables.frames import row_place
from leastwise.tables.options import Options
from leastwise.tables.parts import HELD_BYTES, Block, Part
from leastwise.tables.source import batch_rows, file_place, shifted

_WINDOW_CELLS = 2**23
PIECE_BATCHES = 8


class Columnar(Part):
    """A Parquet or Arrow file, or a run of its rows."""

    file: File
    ignored = ("separator", "encoding", "sheet", "header", "first_row", "names", "total")

    def __init__(self, file: File, options: Options, *, parquet: bool) -> None:
        self.file, self.name, self.options, self._parquet = file, file.name, options, parquet
        with failing_as(self.name):
            schema = self._scan().collect_schema()
            self._rows = range(self._scan().select(pl.len()).collect().item())
        self.columns = schema.names()
        self._categorical = {name for name, dtype in schema.items() if dtype == pl.Categorical}
        self._orders: dict[str, pl.Enum | None] = {}
        self.size = 8 * len(self._rows) * len(self.columns)

    def blocks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[Block]:
        # Collecting a window at a time, unlike streaming, takes the same memory on any machine.
        step = batch_rows(len(self.columns))
        window = step * max(1, _WINDOW_CELLS // (step * max(len(columns), 8)))
        for start in self._rows[::window] or [0]:
            length = min(window, self._rows.stop - start)
            with failing_as(self.name):
                read = self._read(columns, start, length)
            for offset in range(0, length or 1, step):
                place = file_place("row", self.name, range(start + offset, self._rows.stop))
                chosen = [column.slice(offset, step) for column in read]
                yield Block(chosen, min(step, length - offset), place)

    def count(self) -> int:
        return len(self._rows)

    def pieces(self) -> Sequence[Part]:
        step = batch_rows(len(self.columns)) * PIECE_BATCHES
        pieces = []
        for start in range(0, len(self._rows), step):
            pieces.append(piece := copy(self))
            piece._rows = self._rows[start : start + step]
        return pieces

    def notes_on(self, columns: Collection[str]) -> list[str]:
        return [
            f"Column {name!r} has its levels sorted. To keep the file's own order, install pyarrow."
            for name in columns
            if name in self._categorical and not find_spec("pyarrow")
        ]

    def _read(self, columns: Sequence[str], start: int, length: int) -> list[pl.Series]:
        coded = {name for name in columns if name in self._categorical and find_spec("pyarrow")}
        apart = set() if self._parquet else coded
        rest = [name for name in columns if name not in apart]
        read = _selected(self._scan(), rest).slice(start, length).collect().to_dict()
        for name in apart:
            read[name] = read_arrow_column(self.file.whole(), name, start, length).alias(name)
        for name in coded:
            if name not in self._orders:
                self._orders[name] = order_in_file(self.file.whole(), name, parquet=self._parquet)
            read[name] = read[name].cast(self._orders[name] or pl.Categorical)
        return [read[name] for name in columns]

    def _scan(self) -> pl.LazyFrame:
        scan = pl.scan_parquet if self._parquet else pl.scan_ipc
        return scan(self.file.whole(), glob=False, hive_partitioning=self.file.partitioned)


class Query(Part):
    """A lazy frame that is too large to hold."""

    name, size, options, parsed = "the data", HELD_BYTES + 1, Options(), True

    def __init__(self, query: pl.LazyFrame) -> None:
        self._query, self.columns = query, query.collect_schema().names()

    def blocks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[Block]:
        with failing_as(self.name):
            query, start = _selected(self._query, columns or self.columns[:1]), 0
            for frame in query.collect_batches(chunk_size=batch_rows(len(self.columns))):
                chosen = [frame.get_column(name) for name in columns]
                yield Block(chosen, frame.height, shifted(row_place, start))
                start += frame.height

    def count(self) -> int:
        with failing_as(self.name):
            return int(self._query.select(pl.len()).collect(engine="streaming").item())


def collect_if_small(query: pl.LazyFrame) -> pl.DataFrame | None:
    """Run a query once and for all, if its result is small enough to hold."""
    with failing_as("the data"):
        most = HELD_BYTES // (8 * max(query.collect_schema().len(), 1))
        frame = query.head(most + 1).collect(engine="streaming")
    return frame if frame.height <= most else None


@contextmanager
def failing_as(name: str) -> Iterator[None]:
    """Pass on what Polars says about data that it cannot read."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise LeastwiseError(f"cannot read {name}: {reason}.") from error


def _selected(query: pl.LazyFrame, columns: Sequence[str]) -> pl.LazyFrame:
    # By position, because Polars takes a name such as * or ^a$ for a pattern.
    positions = {name: index for index, name in enumerate(query.collect_schema())}
    return query.select(pl.nth(sorted({positions[name] for name in columns})))
