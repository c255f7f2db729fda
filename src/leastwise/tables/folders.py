"""The tables in a folder or a pattern, and the columns that folders such as year=2024 stand for."""

import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.cells.readings import Reading
from leastwise.tables.parts import FilePart, RawBlock
from leastwise.tables.source import Kind, match_column

# Some of these cannot be read. They are refused then, since they would hold rows.
_TABLE_NAME = re.compile(
    r"(?i)^[^.]*$|\.(parquet|parq|pq|arrow|ipc|feather|xls[xmb]?|ods|[ct]sv|dta|z?sav|por|sas7bdat"
    r"|xpt|gz|bz2|xz|zst|zip|orc|avro|jsonl|ndjson)$"
)
_DOCUMENT = re.compile(
    r"(?i)^(readme|licen[cs]e|copying|notice|changelog|makefile)(\.txt)?$"
    r"|\.(md|rst|json|ya?ml|toml|py|r|do|ipynb|html|pdf|docx?|png|jpe?g|svg|log)$"
)
_LOGS = {
    "_delta_log": ("a Delta table", "polars.scan_delta(...)"),
    ".hoodie": ("a Hudi table", "a frame from Hudi's own reader"),
    "metadata/*.metadata.json": ("an Iceberg table", "polars.scan_iceberg(...)"),
    "_spark_metadata": ("the output of a Spark stream", "a frame from Spark"),
}
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Member(NamedTuple):
    """A file that a folder or a pattern holds."""

    path: Path
    name: str
    partition: dict[str, str | None]
    """What the folders between the path given and the file say of all its rows."""
    hidden: bool
    """Whether its name, or a folder's, marks it as not one of the tables."""
    surely_table: bool
    may_be_table: bool


def members(path: str) -> list[Member]:
    """Return the files under a folder, or under whatever a pattern matches, each once."""
    if os.path.isdir(path):
        root, matches = Path(path), [Path(path)]
    else:
        root = Path(*takewhile(lambda step: glob.escape(step) == step, Path(path).parts))
        matches = [Path(match) for match in sorted(glob.glob(path, recursive=True), key=_natural)]
    found: dict[str, Member] = {}
    for match in matches:
        for file in sorted(_walk(match, set()), key=_natural) if match.is_dir() else [match]:
            below = file.relative_to(root)
            hidden = any(step.startswith((".", "_", "~$")) for step in below.parts)
            document = bool(_DOCUMENT.search(file.name))
            table = bool(_TABLE_NAME.search(file.name)) and not document
            if hidden and not (table and file.suffix and not file.name.startswith(("._", "~$"))):
                continue  # a marker, a checksum or a lock
            name = below.as_posix() if match == root else str(file)
            named = file == match and "*" not in Path(path).suffix and bool(Path(path).suffix)
            member = Member(file, name, _partition(below), hidden, table or named, not document)
            found.setdefault(os.path.realpath(file), member)
    folders = {member.path.absolute().parent for member in found.values()}
    for folder in sorted({above for one in folders for above in (one, *one.parents)}):
        _refuse_log(folder)
    return list(found.values())


def _walk(folder: Path, seen: set[str]) -> Iterator[Path]:
    """Yield the files below a folder, through links too, but round no loop."""
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    for entry in sorted(folder.iterdir(), key=Path.is_symlink):
        if not entry.is_dir():
            yield entry
        elif not entry.name.startswith("."):
            yield from _walk(entry, seen)


def _refuse_log(folder: Path) -> None:
    for marker, (what, way_out) in _LOGS.items():
        if glob.glob(marker, root_dir=folder):
            raise LeastwiseError(
                f"the folder {str(folder)!r} is {what}: its files still hold deleted and replaced "
                f"rows, and only its log tells which. Give {way_out} as the data, or export it."
            )


def _partition(below: Path) -> dict[str, str | None]:
    pairs = (step.partition("=") for step in below.parts[:-1])
    return {
        unquote(key): None if value == _NO_VALUE else unquote(value)
        for key, sign, value in pairs
        if key and sign
    }


def _natural(path: object) -> list[str | int]:
    """Sort part-2 before part-10."""
    runs = re.split(r"([0-9]+)", str(path))
    return [int(run) if index % 2 else run for index, run in enumerate(runs)]


class Partitioned(FilePart):
    """A file with the columns of its folders beside its own, which they never replace."""

    def __init__(self, inner: FilePart, partition: dict[str, str | None]) -> None:
        self._inner = inner
        self._values = {k: v for k, v in partition.items() if not match_column(k, inner.columns)}
        self.columns = [*inner.columns, *self._values]
        self.name, self.file, self.size = inner.name, inner.file, inner.size
        self.options, self.ignored, self.notes = inner.options, inner.ignored, inner.notes
        self.written, self.parsed = inner.written, inner.parsed
        self.index_columns, self.case_weight = inner.index_columns, inner.case_weight

    def blocks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[RawBlock]:
        own = [name for name in columns if name not in self._values]
        for block in self._inner.blocks(own, set(numeric).intersection(own)):
            read = dict(zip(own, block.columns, strict=True))
            for name in self._values.keys() & set(columns):
                values = pl.repeat(self._values[name], block.height, dtype=pl.String, eager=True)
                read[name] = values.alias(name)
            yield block._replace(columns=[read[name] for name in columns])

    def reading(self, column: str, kind: Kind) -> Reading:
        if column not in self._values:
            return self._inner.reading(column, kind)
        reading = super().reading(column, kind)
        return replace(reading, written=True, separator=None, missing=reading.missing or ())

    def may_have_decimal_commas(self) -> bool:
        return self._inner.may_have_decimal_commas()

    def count(self) -> int:
        return self._inner.count()

    def pieces(self) -> Sequence[FilePart]:
        return [Partitioned(piece, self._values) for piece in self._inner.pieces()]
