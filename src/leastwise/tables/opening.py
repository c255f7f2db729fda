"""From whatever a user passes as `data` to a source."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.columnar import Columnar, Query, collect_if_small, failing_as
from leastwise.tables.delimited import Delimited
from leastwise.tables.files import File, find_files
from leastwise.tables.foreign import ForeignSource, comes_from
from leastwise.tables.frames import FrameSource
from leastwise.tables.options import Options
from leastwise.tables.parts import Part
from leastwise.tables.source import Source
from leastwise.tables.stored import StoredSource

PathLike = str | os.PathLike[str]

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old xls workbook, or one with a password",
    b"\xff\xff\xff\xff": "an Arrow stream",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"\xfd7zXZ": "packed with xz",
    b"BZh91AY": "packed with bzip2",
    b"%PDF-": "a PDF",
}


def open_source(data: object) -> Source:
    """Return the source that reads `data`."""
    if isinstance(data, pl.DataFrame):
        return FrameSource(data)
    if isinstance(data, Source):
        return data
    if isinstance(data, pl.LazyFrame):
        frame = collect_if_small(data)
        return StoredSource([Query(data)]) if frame is None else FrameSource(frame)
    if isinstance(data, str | os.PathLike | list | tuple):
        return table(data)
    return _open_foreign(data)


def table(
    path: PathLike | Sequence[PathLike],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    missing: str | float | Iterable[str | float] | None = None,
    header: int | None = None,
    first_row: int | None = None,
    names: Iterable[str] | None = None,
    dates: str | None = None,
    total: str | None = None,
) -> Source:
    """Open files in a stated way, where a guess will not do. The result is usable as `data`.

    Whatever is left out is worked out from the file, as it is for a bare path.

        fit("price ~ area", table("homes.csv", decimal=",", missing=["?", -999]))

    Args:
        path: A CSV or TSV file (perhaps gzipped), a Parquet, Arrow or xlsx file, a folder of
            them, a pattern such as "sales-*.csv", "-" for standard input, or a list of these.
        separator: The sign between cells, such as ";". A tab may be written "tab".
        decimal: The decimal mark, "." or ",".
        thousands: The only mark allowed between thousands: ",", ".", " ", "'", or "" for none.
        encoding: Any encoding that Python knows, such as "cp1251".
        sheet: A workbook's sheet, by name or by number from 1.
        missing: Cells that mean a missing value, in any column. They join the usual ones in
            numeric columns and replace "NA" in text columns, so `[]` keeps "NA" as a level.
        header: The line or row of the column names, from 1.
        first_row: The line or row on which the data start, to pass over a row of units.
        names: Column names for a file that has none; with `header`, in place of that line's.
        dates: "day-first" or "month-first", for dates such as 03/04/2024.
        total: "drop" or "keep" a last row labelled as a total, which is otherwise refused.
    """
    options = Options(
        separator="\t" if separator in ("tab", r"\t") else separator,
        decimal=decimal,
        thousands=thousands,
        encoding=encoding,
        sheet=sheet,
        missing=_texts(missing),
        header=header,
        first_row=first_row,
        names=_texts(names),
        dates=dates,
        total=total,
    )
    paths: Sequence[Any] = path if isinstance(path, list | tuple) else [path]
    if not paths or not all(isinstance(each, str | os.PathLike) for each in paths):
        raise LeastwiseError(
            "expected a path or a list of paths. Give rows in memory as a frame, "
            "or as a mapping of names to columns."
        )
    files = [file for each in paths for file in find_files(os.fspath(each))]
    parts = [_open_part(file, options) for file in files]
    for option, value in vars(options).items():
        if value is not None and all(option in part.ignored for part in parts):
            raise LeastwiseError(
                f"{option} does not apply to the format of {parts[0].name}. Leave it out."
            )
    return StoredSource(parts)


def _texts(values: object) -> tuple[str, ...] | None:
    if values is None:
        return None
    several = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return tuple(str(value).strip() for value in several)


def _open_part(file: File, options: Options) -> Part:
    """Tell a file's format by its first bytes, which unlike its name are always there and true."""
    with file.open() as stream:
        start = stream.read(8)
    if start.startswith((b"PAR1\x15", b"PAR1\x19", b"ARROW1\0")):
        return Columnar(file, options, parquet=start.startswith(b"PAR1"))
    if start.startswith(b"PK\x03\x04"):
        from leastwise.tables.workbook import Sheet

        return Sheet(file, options)
    for signature, what in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise LeastwiseError(f"{file.name} is {what}. Save it as CSV, Parquet or xlsx.")
    return Delimited(file, options)


def _open_foreign(data: Any) -> Source:
    if isinstance(data, Mapping):
        return ForeignSource(dict(data), list(data))
    if comes_from("pandas", data) and getattr(data, "ndim", None) == 2:
        return ForeignSource(data.copy(deep=False), list(data.columns), len(data))
    if comes_from("pyarrow", data) and hasattr(data, "column_names"):
        return ForeignSource(data, data.column_names, len(data))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return ForeignSource(data, data.dtype.names)
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        with failing_as("the data"):
            return FrameSource(pl.DataFrame(data))
    raise LeastwiseError(
        "data must be a path, a frame, an Arrow table or a mapping of names to columns, "
        f"not {type(data).__name__}."
    )
