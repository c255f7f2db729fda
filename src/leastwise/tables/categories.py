"""Arrow's dictionary columns, whose order Polars forgets."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl


def stated_order(chunks: Iterable[Any], *, from_pandas: bool) -> pl.Enum | None:
    """Return the categories of a dictionary column, if their order was meant.

    pandas keeps the order of any category. Others list unordered ones as they met them.
    """
    levels: dict[str | None, None] = {}
    previous = None
    for chunk in chunks:
        if not (from_pandas or chunk.type.ordered):
            return None
        if previous is None or not chunk.dictionary.equals(previous):
            previous = chunk.dictionary
            levels |= dict.fromkeys(previous.to_pylist())
    return pl.Enum(level for level in levels if level is not None)


def order_in_file(content: Path | bytes, column: str, *, parquet: bool) -> pl.Enum | None:
    """Return the stated order of a Parquet or Arrow file's column."""
    schema, chunks = _open(content, column, parquet=parquet)
    return stated_order(chunks, from_pandas=schema.pandas_metadata is not None)


def read_arrow_column(content: Path | bytes, column: str, start: int, length: int) -> pl.Series:
    """Return some rows of an Arrow file's column. Polars fails on the gaps that pandas writes."""
    found = [pl.Series(dtype=pl.String)]
    for chunk in _open(content, column, parquet=False)[1]:
        if start < len(chunk):
            rows = chunk[max(start, 0) : start + length]
            found.append(pl.Series(rows.dictionary).cast(pl.String).gather(pl.Series(rows.indices)))
        start -= len(chunk)
        if start + length <= 0:
            break
    return pl.concat(found)


def _open(content: Path | bytes, column: str, *, parquet: bool) -> tuple[Any, Iterator[Any]]:
    """Return a file's schema and the chunks of one column."""
    import pyarrow as pa  # type: ignore[import-untyped]
    import pyarrow.parquet as pq  # type: ignore[import-untyped]

    raw = pa.BufferReader(content) if isinstance(content, bytes) else pa.OSFile(str(content))
    if parquet:
        file = pq.ParquetFile(raw)
        schema, batches = file.schema_arrow, file.iter_batches(columns=[column])
    else:
        schema = pa.ipc.open_file(raw).schema
        only = pa.ipc.IpcReadOptions(included_fields=[schema.names.index(column)])
        file = pa.ipc.open_file(raw, options=only)
        batches = map(file.get_batch, range(file.num_record_batches))
    return schema, (batch.column(column) for batch in batches)
