"""From whatever a user passes as `data` to a source."""

import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError, listed
from leastwise.tables.conversion import comes_from
from leastwise.tables.files import File, checked_path, file_at, unreadable
from leastwise.tables.folders import Partitioned, members
from leastwise.tables.foreign import ForeignSource, from_frame, from_mapping
from leastwise.tables.forks import refuse_if_forked
from leastwise.tables.formats.columnar import ArrowFile, ParquetFile
from leastwise.tables.formats.delimited import Delimited
from leastwise.tables.formats.query import run_once
from leastwise.tables.frames import FrameSource, MemorySource
from leastwise.tables.options import FileOptions
from leastwise.tables.parts import FilePart, failing_as
from leastwise.tables.source import Source, match_column
from leastwise.tables.stored import StoredSource

PathLike = str | os.PathLike[str]

_STATISTICAL_FORMATS = {
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01[\x00\x01]": "dta",
    rb"\$FL[23]@": "sav",
    rb"\x00{12}\xc2\xea\x81\x60": "sas7bdat",
    rb"HEADER RECORD\*{7}": "xport",
    rb"(?s).{200,}SPSSPORT[\r\n]*A": "por",
}
_OTHER_FORMATS = {
    b"\xff\xff\xff\xff": "an Arrow stream",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"%PDF-": "a PDF",
    b"**COMPRESSED** ": "a file of SAS's CPORT procedure",
    b"Obj\x01": "an Avro file",
    b"RDX3\n": "an R workspace",
    b"X\n\0\0\0": "an R object",
}


def open_source(data: object) -> Source:
    """Return the source that reads `data`."""
    refuse_if_forked()
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike | list | tuple):
        return table(data)
    if isinstance(data, pl.LazyFrame):
        data = run_once(data)
    if isinstance(data, FilePart):
        data.exclude_summaries()
        return StoredSource([data])
    source = FrameSource(data) if isinstance(data, pl.DataFrame) else _open_foreign(data)
    source.refuse_summaries()
    return source


def table(
    path: PathLike | Sequence[PathLike],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    missing: str | float | Iterable[Any] | None = None,
    header: int | None = None,
    first_row: int | None = None,
    last_row: int | None = None,
    names: Iterable[str] | None = None,
    dates: str | None = None,
    total: str | None = None,
    codes: str | Iterable[str] | None = None,
) -> Source:
    """Open files in a stated way, where a guess will not do. The result is usable as `data`.

    Whatever is left out is worked out from the file, as it is for a bare path.

        fit("price ~ area", table("homes.csv", decimal=",", missing=["?", -999]))

    Args:
        path: A file of text, Parquet or Arrow, a workbook, a Stata, SPSS or SAS file, a folder of
            them, a pattern such as "sales-*.csv", "-" for standard input, or a list of these.
        separator: The sign between cells, such as ";". A tab may be written "tab".
        decimal: The decimal mark, "." or ",".
        thousands: The only mark allowed between thousands: ",", ".", " ", "'", or "" for none.
        encoding: Any encoding that Python knows, such as "cp1251".
        sheet: A workbook's sheet or a SAS transport file's table, by name or by number from 1.
        missing: Cells that mean a missing value, in any column. They join the usual ones in
            numeric columns and replace "NA" in text columns, so `[]` keeps "NA" as a level.
            For one column alone, give a dict, as {"age": [98, 99]}; a list may hold one too.
        header: The line or row of the column names, from 1.
        first_row: The line or row on which the data start, to pass over a row of units.
        last_row: The line or row on which they end, to stop before notes or a second table.
        names: Column names for a file that has none; with `header`, in place of that line's.
        dates: "day-first" or "month-first", for dates such as 03/04/2024.
        total: "drop" or "keep" the rows that sum up others, which are otherwise refused.
        codes: Columns of a Stata, SPSS or SAS file to read as stored, with no labels or dates.
    """
    refuse_if_forked()
    everywhere, by_column = _missing_cells(missing)
    options = FileOptions(
        separator="\t" if separator in ("tab", r"\t") else separator,
        decimal=decimal,
        thousands=thousands,
        encoding=encoding,
        sheet=sheet,
        missing=everywhere,
        missing_in=by_column,
        header=header,
        first_row=first_row,
        last_row=last_row,
        names=_texts(names),
        dates=dates,
        total=total,
        codes=_texts(codes),
    )
    paths: Sequence[Any] = path if isinstance(path, list | tuple) else [path]
    if not paths or not all(isinstance(each, str | os.PathLike) for each in paths):
        raise LeastwiseError(
            "expected a path or a list of paths. Give rows in memory as a frame, "
            "or as a mapping of names to columns."
        )
    parts: list[FilePart] = []
    notes: list[str] = []
    for each in (checked_path(os.fspath(each)) for each in paths):
        if os.path.isdir(each) or not (os.path.lexists(each) or glob.escape(each) == each):
            found, others = _open_many(each, options)
            parts += found
            if others:
                notes.append(f"Left out of {each}, as no part of its table: {listed(others)}.")
        else:
            parts.append(_open_part(file_at(each, os.path.basename(each)), options))
    for option, value in vars(options).items():
        if value is not None and all(option in part.ignored for part in parts):
            raise LeastwiseError(
                f"{option} does not apply to the format of {parts[0].name}. Leave it out."
            )
    source = StoredSource(parts, notes)
    for name in (*(options.codes or ()), *dict(by_column)):
        source.find(name)
    return source


def _texts(values: object) -> tuple[str, ...] | None:
    if values is None:
        return None
    several = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return tuple(str(value).strip() for value in several)


def _missing_cells(stated: Any) -> tuple[tuple[str, ...] | None, tuple[tuple[str, str], ...]]:
    """Divide `missing` into the cells of every column, and pairs of a column and a cell."""
    several = stated if isinstance(stated, list | tuple) else [stated]
    if not (dicts := [one for one in several if isinstance(one, Mapping)]):
        return _texts(stated), ()
    pairs = [(name, cell) for one in dicts for name in one for cell in _texts(one[name]) or ()]
    return _texts([one for one in several if not isinstance(one, Mapping)]) or None, tuple(pairs)


def _open_many(path: str, options: FileOptions) -> tuple[list[FilePart], list[str]]:
    """Return the tables of a folder or a pattern, and the names of its other files."""
    try:
        found = members(path)
    except OSError as error:
        raise unreadable(repr(error.filename), error) from None
    shown = [member for member in found if not member.hidden]
    # A name such as b.txt or notes.dat does not tell. Such a file is a part if it has the columns.
    possible = [member for member in shown if member.may_be_table]
    sure = [member for member in shown if member.surely_table] or possible
    if not sure and os.path.isdir(path):
        raise LeastwiseError(f"the folder {path!r} holds no tables. Name a file.")
    if not sure:
        raise LeastwiseError(f"no table matches {path!r}. Check the pattern.")
    parts = {m.name: _open_part(file_at(str(m.path), m.name), options) for m in sure}
    columns = parts[sure[0].name].columns
    for member in possible:
        if member.name not in parts:
            with suppress(LeastwiseError):
                part = _open_part(file_at(str(member.path), member.name), options)
                if all(match_column(name, part.columns) for name in columns):
                    parts[member.name] = part
    tables = [(parts[m.name], m.partition) for m in found if m.name in parts]
    others = [member.name for member in found if member.name not in parts]
    return [Partitioned(part, values) if values else part for part, values in tables], others


def _open_part(file: File, options: FileOptions) -> FilePart:
    part = _in_its_format(file, options)
    part.exclude_summaries()
    return part


def _in_its_format(file: File, options: FileOptions) -> FilePart:
    """Tell a file's format by its first bytes, which unlike its name are always there and true."""
    with file.open() as stream:
        start = stream.read(512)
    if start.startswith((b"PAR1\x15", b"PAR1\x19")):
        return ParquetFile(file, options)
    if start.startswith(b"ARROW1\0"):
        return ArrowFile(file, options)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from leastwise.tables.formats.workbooks.sheet import Sheet

        return Sheet(file, options)
    for pattern, suffix in _STATISTICAL_FORMATS.items():
        if re.match(pattern, start):
            from leastwise.tables.formats.statistical.file import StatisticalFile

            return StatisticalFile(file, options, suffix)
    for signature, what in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise LeastwiseError(f"{file.name} is {what}. Save it as CSV, Parquet or xlsx.")
    return Delimited(file, options)


def _open_foreign(data: Any) -> MemorySource:
    if isinstance(data, Mapping):
        return from_mapping(data)
    if comes_from("pandas", data) and getattr(data, "ndim", None) == 2:
        return from_frame(data)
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
