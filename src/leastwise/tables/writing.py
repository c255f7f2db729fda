"""Write results whole or not at all."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.cells.stored_values import TEXT_TYPES
from leastwise.tables.source import nameless

_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_HARMLESS = r"^\s*[+-](?:[\p{Sc}\d.,' ]*(?:[eE][+-]?\d+)?%?|inf)\s*$"
_UNFINISHED: ContextVar[ExitStack | None] = ContextVar("unfinished", default=None)


@contextmanager
def together() -> Iterator[None]:
    """Let none of the files that are written within take its place until all are complete."""
    with ExitStack() as unfinished:
        unfinished.callback(_UNFINISHED.reset, _UNFINISHED.set(unfinished))
        yield


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` only if all goes well."""
    with ExitStack() as own:
        yield (_UNFINISHED.get() or own).enter_context(_replacing(path))


@contextmanager
def _replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    target = Path(os.path.realpath(Path(path).expanduser()))
    temporary = target.parent / f".{os.urandom(6).hex()}{target.suffix}"
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise LeastwiseError(f"cannot write {str(path)!r}: it is not a file. Name a file.")
        temporary.touch(exist_ok=False)
        if target.exists():
            temporary.chmod(stat.S_IMODE(target.stat().st_mode))
        yield temporary
        temporary.replace(target)
    except OSError as error:
        absent = not target.parent.is_dir()
        reason = "its folder does not exist" if absent else error.strerror or error
        raise LeastwiseError(f"cannot write {str(path)!r}: {reason}.") from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_table(frames: Iterable[pl.DataFrame], path: Path | None) -> None:
    """Stream frames to a CSV, TSV, Parquet or xlsx file, or as CSV to standard output."""
    if path is None:
        sys.stdout.flush()
        # Bytes keep the file in UTF-8 on any console, but a notebook takes only text.
        raw = getattr(sys.stdout, "buffer", None)
        for text in _as_text(frames, ","):
            if raw is None:
                sys.stdout.write(text)
            else:
                raw.write(text.encode())
        sys.stdout.flush()
        return
    suffix = path.suffix.lower()
    if suffix not in (".parquet", ".xlsx", *_SEPARATORS):
        raise LeastwiseError(
            f"cannot write {path.name!r}: end it in .csv, .tsv, .parquet or .xlsx."
        )
    with atomic(path) as temporary, temporary.open("wb") as stream:
        if suffix == ".parquet":
            _write_parquet(iter(frames), stream)
        elif suffix == ".xlsx":
            from leastwise.tables.formats.workbooks.writing import write_sheet

            write_sheet(frames, stream)
        else:
            stream.writelines(text.encode() for text in _as_text(frames, _SEPARATORS[suffix]))


def _as_text(frames: Iterable[pl.DataFrame], separator: str) -> Iterator[str]:
    for index, frame in enumerate(frames):
        if index == 0:
            header = _defused(pl.Series(frame.columns)).to_frame().transpose()
            yield header.write_csv(include_header=False, separator=separator)
        cells = pl.DataFrame(
            {column.name: _writable(column.name, nameless(column)) for column in frame}
        )
        yield cells.write_csv(include_header=False, separator=separator)


def _writable(name: str, column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise LeastwiseError(f"CSV cannot hold column {name!r} ({dtype}). Write .parquet.")
    if dtype == pl.Duration:
        return column.dt.to_string()
    return _defused(column.cast(pl.String)) if dtype in TEXT_TYPES else column


def _defused(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)
    return ("'" + cells).zip_with(risky, cells) if risky.any() else cells


def _write_parquet(frames: Iterator[pl.DataFrame], stream: BinaryIO) -> None:
    from polars.io.plugins import register_io_source

    first = next(frames, pl.DataFrame())
    failures: list[BaseException] = []

    def produce(*_: object) -> Iterator[pl.DataFrame]:
        # Polars would wrap our own failures in one of its own.
        try:
            yield from chain([first], frames)
        except BaseException as failure:
            failures.append(failure)

    try:
        register_io_source(produce, schema=first.schema).sink_parquet(stream)
    except pl.exceptions.PolarsError as error:
        raise OSError(str(error).partition("\n")[0]) from error
    if failures:
        raise failures[0]
