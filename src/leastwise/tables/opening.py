"""From whatever a user passes as `data` to a source."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.frames import FrameSource
from leastwise.tables.source import Source


def open_source(data: object) -> Source:
    """Return the source that reads `data`."""
    if isinstance(data, Source):
        return data
    if isinstance(data, pl.DataFrame):
        return FrameSource(data)
    if isinstance(data, str | Path):
        frame = pl.read_csv(data, glob=False, null_values=["NA"], infer_schema_length=None)
        return FrameSource(frame, Path(data).name)
    if isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__"):
        return FrameSource(pl.DataFrame(data))
    raise LeastwiseError(f"data must be a path or a table, not {type(data).__name__}.")
