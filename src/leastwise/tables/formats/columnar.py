"""Parquet and Arrow files. Polars reads what it reads rightly, and pyarrow the rest."""

import base64
import json
import re
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.arrow import from_arrow, pandas_index, sorted_levels, stated_order
from leastwise.tables.cells.stored_values import TEXT_TYPES, as_text
from leastwise.tables.files import File
from leastwise.tables.formats.typed import TypedFile
from leastwise.tables.options import FileOptions
from leastwise.tables.parts import HELD_BYTES, FilePart, RawBlock, failing_as
from leastwise.tables.source import Kind, batch_rows, even_cuts, file_place, refuse_repeats

_WINDOW_CELLS = 2**23
PIECE_BATCHES = 8
_MOST_DIGITS = 38  # of a decimal that Polars can read
_ARROW_TEXTS = ("string", "large_string", "string_view")


class Columnar(TypedFile):
    def __init__(self, file: File, options: FileOptions) -> None:
        self.file, self.name, self.options = file, file.name, options
        with failing_as(self.name):
            self.kinds, height, self._pandas = self._describe()
        self.columns = list(self.kinds)
        self.rows, self.size = range(height), 8 * height * len(self.columns)
        self.index_columns = pandas_index(self._pandas)
        self._orders: dict[str, pl.Enum | None] = {}

    @abstractmethod
    def _describe(self) -> tuple[dict[str, Kind | None], int, Any]:
        """Return the columns' kinds, the number of rows, and what pandas says of the file."""

    @abstractmethod
    def _arrow_batches(self, columns: Sequence[str], start: int) -> Iterator[Any]:
        """Yield some columns from a row on."""

    @abstractmethod
    def _heights(self) -> Sequence[int]:
        """Return the rows in each of the runs that the file stores apart."""

    def _stored_blocks(self, columns: Sequence[str]) -> Iterator[RawBlock]:
        # Collecting a window at a time, unlike streaming, takes the same memory on any machine.
        step = batch_rows(len(self.columns))
        count = max(1, _WINDOW_CELLS // (step * max(len(columns), 8)))
        first, *others = self._cuts(step)
        # Many callers want only the first block, so that is a window of its own.
        windows = [[first], *(others[at : at + count] for at in range(0, len(others), count))]
        spans = [(blocks[0].start, sum(map(len, blocks))) for blocks in windows]
        with failing_as(self.name):
            for blocks, read in zip(windows, self._windows(columns, spans), strict=True):
                for rows in blocks:
                    place = file_place("row", self.name, range(rows.start, self.rows.stop))
                    offset = rows.start - blocks[0].start
                    chosen = [read[name].slice(offset, len(rows)) for name in columns]
                    yield RawBlock(chosen, len(rows), place)

    def _cuts(self, step: int) -> list[range]:
        """Cut the rows into blocks. One that keeps within a stored run need not be copied."""
        if len(self.rows) <= step:
            return [self.rows]
        edges = [self.rows.start]
        with suppress(LeastwiseError):  # pyarrow cannot open a file with Polars' 128-bit integers
            for edge in accumulate(self._heights() if self.size > HELD_BYTES else ()):
                if edges[-1] + step // 2 <= edge < self.rows.stop:
                    edges.append(edge)
        runs = map(range, edges, [*edges[1:], self.rows.stop])
        return [run[at : at + size] for run in runs for at, size in even_cuts(len(run), step)]

    def pieces(self) -> Sequence[FilePart]:
        step = batch_rows(len(self.columns)) * PIECE_BATCHES
        return [self.section(self.rows[at : at + step]) for at in range(0, len(self.rows), step)]

    def _windows(
        self, columns: Sequence[str], spans: Sequence[tuple[int, int]]
    ) -> Iterator[dict[str, pl.Series]]:
        import pyarrow as pa

        names = list(dict.fromkeys(columns))
        batches = self._arrow_batches(names, spans[0][0])
        waiting: list[Any] = []
        for _, length in spans:
            if not names or not length:
                yield {name: pl.Series(name) for name in names}
                continue
            rows = sum(map(len, waiting))
            while rows < length:
                waiting.append(next(batches))
                rows += len(waiting[-1])
            table = pa.Table.from_batches(waiting)
            waiting, table = table.slice(length).to_batches(), table.slice(0, length)
            coded = (name for name in names if pa.types.is_dictionary(table[name].type))
            orders = {name: self._order(name) for name in coded}
            yield {name: from_arrow(table[name], orders.get(name)).alias(name) for name in names}

    def _order(self, column: str) -> pl.Enum | None:
        if column not in self._orders:
            chunks = (batch.column(column) for batch in self._arrow_batches([column], 0))
            self._orders[column] = stated_order(chunks, from_pandas=bool(self._pandas))
        return self._orders[column]

    def _arrow_file(self) -> Any:
        import pyarrow as pa

        content = self.file.whole()
        return pa.BufferReader(content) if isinstance(content, bytes) else pa.OSFile(str(content))


class ArrowFile(Columnar):
    def _describe(self) -> tuple[dict[str, Kind | None], int, Any]:
        import pyarrow as pa

        schema = pa.ipc.open_file(self._arrow_file()).schema
        self.columns = schema.names
        self._lengths = [len(batch) for batch in self._read(schema.names[:1], 0)]
        return _arrow_kinds(schema, self.name), sum(self._lengths), schema.pandas_metadata

    def _heights(self) -> Sequence[int]:
        return self._lengths

    def _arrow_batches(self, columns: Sequence[str], start: int) -> Iterator[Any]:
        first, skipped = _locate(start, self._lengths)
        return _skipping(skipped, self._read(columns, first))

    def _read(self, columns: Sequence[str], first: int) -> Iterator[Any]:
        import pyarrow as pa

        wanted = set(columns)
        fields = [index for index, name in enumerate(self.columns) if name in wanted]
        only = pa.ipc.IpcReadOptions(included_fields=fields)
        file = pa.ipc.open_file(self._arrow_file(), options=only)
        return map(file.get_batch, range(first, file.num_record_batches))


class ParquetFile(Columnar):
    def _describe(self) -> tuple[dict[str, Kind | None], int, Any]:
        metadata = pl.read_parquet_metadata(self.file.whole())
        pandas = json.loads(metadata.get("pandas", "{}"))
        described = pandas.get("columns", ())
        self._categories = {c["field_name"] for c in described if c["pandas_type"] == "categorical"}
        self._schema: pl.Schema | None = None
        # Polars cannot even list the columns if one has a zone such as +05:30.
        if re.search(rb"[+-]\d\d:(?!00)\d\d\0", base64.b64decode(metadata.get("ARROW:schema", ""))):
            file = self._parquet()
            return _arrow_kinds(file.schema_arrow, self.name), file.metadata.num_rows, pandas
        self._schema = self._scan().collect_schema()
        kinds = {name: _polars_kind(dtype) for name, dtype in self._schema.items()}
        return kinds, self._scan().select(pl.len()).collect().item(), pandas

    def _windows(
        self, columns: Sequence[str], spans: Sequence[tuple[int, int]]
    ) -> Iterator[dict[str, pl.Series]]:
        if self._schema is None or self._has_int96(self._schema, columns):
            windows = super()._windows(columns, spans)
        else:
            # By position, because Polars takes a name such as * or ^a$ for a pattern.
            positions = {name: index for index, name in enumerate(self.columns)}
            query = self._scan().select(pl.nth(sorted({positions[name] for name in columns})))
            windows = (query.slice(*span).collect().to_dict() for span in spans)
        for read in windows:
            yield {name: self._with_categories(name, column) for name, column in read.items()}

    def _with_categories(self, name: str, column: pl.Series) -> pl.Series:
        if column.dtype == pl.Categorical:
            return column.cast(self._order(name) or pl.Categorical)
        if name not in self._categories or column.dtype in (pl.Enum, pl.Null):
            return column
        if name not in self._orders:  # Parquet keeps the order only of categories that are text
            seen = (batch.column(name).unique() for batch in self._arrow_batches([name], 0))
            self._orders[name] = sorted_levels(pl.concat(from_arrow(some, None) for some in seen))
        return as_text(column.alias("")).cast(self._orders[name] or pl.Categorical).alias(name)

    def _has_int96(self, schema: pl.Schema, columns: Sequence[str]) -> bool:
        """Polars makes nanoseconds of Spark's timestamps, and 9999-12-31 wraps round in those."""
        suspects = {name for name in columns if schema[name] == pl.Datetime("ns")}
        stored = self._parquet().schema if suspects else ()
        return any(one.path in suspects and one.physical_type == "INT96" for one in stored)

    def _arrow_batches(self, columns: Sequence[str], start: int) -> Iterator[Any]:
        file = self._parquet()
        groups = range(file.num_row_groups)
        first, skipped = _locate(start, self._heights())
        # One at a time, because each may have a dictionary of its own.
        each = (file.iter_batches(row_groups=[group], columns=columns) for group in groups[first:])
        return _skipping(skipped, (batch for batches in each for batch in batches))

    def _heights(self) -> Sequence[int]:
        import pyarrow.parquet as pq

        with failing_as(self.name):
            metadata = pq.read_metadata(self._arrow_file())
        return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]

    def _parquet(self) -> Any:
        import pyarrow.parquet as pq

        return pq.ParquetFile(self._arrow_file(), coerce_int96_timestamp_unit="us")

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.file.whole(), glob=False, hive_partitioning=False)


def _polars_kind(dtype: pl.DataType) -> Kind | None:
    if isinstance(dtype, pl.Decimal) and dtype.precision > _MOST_DIGITS:
        return None
    return Kind.NUMBER if dtype.is_numeric() else Kind.TEXT if dtype in TEXT_TYPES else None


def _arrow_kinds(schema: Any, owner: str) -> dict[str, Kind | None]:
    import pyarrow.types as types

    def kind(stored: Any) -> Kind | None:
        if types.is_integer(stored) or types.is_floating(stored) or types.is_decimal128(stored):
            return Kind.NUMBER
        return Kind.TEXT if types.is_dictionary(stored) or str(stored) in _ARROW_TEXTS else None

    refuse_repeats(schema.names, owner)
    return {field.name: kind(field.type) for field in schema}


def _locate(row: int, heights: Sequence[int]) -> tuple[int, int]:
    """Return the run of rows that holds a row, and how many come before it there."""
    starts = [0, *accumulate(heights)]
    index = bisect_right(starts, row) - 1
    return index, row - starts[index]


def _skipping(rows: int, batches: Iterator[Any]) -> Iterator[Any]:
    for batch in batches:
        if rows < len(batch):
            yield batch.slice(rows)
        rows = max(rows - len(batch), 0)
