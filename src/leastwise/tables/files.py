"""Find the files that a user means, open their bytes, and notice when they change."""

import glob
import gzip
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from leastwise.errors import LeastwiseError, did_you_mean
from leastwise.tables.scratch import Scratch

_TABLE_NAME = re.compile(r"(?i)\.(parquet|pq|arrow|ipc|feather|xlsx|(csv|tsv)(\.gz)?)$")


@dataclass(frozen=True)
class Stamp:
    """The size and time of a file when it was opened."""

    path: Path
    size: int
    modified: int

    def verify(self) -> None:
        """Refuse if the file has changed or gone."""
        try:
            status = self.path.stat()
        except OSError as error:
            raise _unreadable(str(self.path), error) from None
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified):
            raise LeastwiseError(f"{self.path.name} has changed since it was read. Fit it again.")


@dataclass(frozen=True)
class File:
    """Bytes that can be read many times: a file on disk, or a copy of what came down a pipe."""

    name: str
    content: Stamp | Scratch
    partitioned: bool = False
    """Whether it was found in folders such as year=2024, which stand for columns."""

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Yield a stream of the bytes, unpacked if they are gzip."""
        content = self.content
        try:
            with content.open() if isinstance(content, Scratch) else content.path.open("rb") as raw:
                packed = raw.peek(2).startswith(b"\x1f\x8b")
                yield cast(BinaryIO, gzip.GzipFile(fileobj=raw) if packed else raw)
        except (OSError, EOFError, zlib.error) as error:
            raise _unreadable(self.name, error) from None

    def whole(self) -> Path | bytes:
        """Return what a library that needs random access can open."""
        content = self.content
        return content.path if isinstance(content, Stamp) else content.read(0, content.size)


def find_files(path: str) -> list[File]:
    """Return the files meant by a path, a folder, a pattern, or '-' for standard input."""
    if path == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise LeastwiseError("'-' reads standard input, but nothing is piped in. Name a file.")
        return [_copy("standard input", sys.stdin.buffer)]
    if re.match(r"[A-Za-z][\w+.-]+://", path):
        raise LeastwiseError(f"{path!r} is a URL. Download the file, and give its path.")
    if not path or "\n" in path or "\0" in path:
        raise LeastwiseError(f"{path[:40]!r} is not a path. Give the name of a file.")
    path = os.path.expanduser(path)
    if os.path.lexists(path) or glob.escape(path) == path:
        return _files_at(path, os.path.basename(path))
    matches = sorted(glob.glob(path, recursive=True), key=_natural)
    # With ** a folder and the files in it both match.
    files = {file.content: file for match in matches for file in _files_at(match, match)}
    if not files:
        raise LeastwiseError(f"no file matches {path!r}. Check the pattern.")
    return list(files.values())


def _files_at(path: str, name: str) -> list[File]:
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return _folder(Path(path))
        if stat.S_ISREG(status.st_mode):
            return [File(name, Stamp(Path(path).absolute(), status.st_size, status.st_mtime_ns))]
        if not stat.S_ISFIFO(status.st_mode):
            raise LeastwiseError(f"{path!r} is a device, not a file. Name a file.")
        with open(path, "rb") as pipe:
            return [_copy(path, pipe)]
    except FileNotFoundError:
        folder, base = os.path.split(path)
        hint = did_you_mean(base, glob.glob("*", root_dir=folder or None))
        raise LeastwiseError(f"no file {path!r}.{hint or ' Check the path.'}") from None
    except OSError as error:
        raise _unreadable(repr(path), error) from None


def _folder(folder: Path) -> list[File]:
    """Return the tables under a folder, without the hidden files and markers that tools leave."""
    found = [
        relative
        for relative in (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        if _TABLE_NAME.search(relative.name)
        and not any(step.startswith((".", "_", "~$")) for step in relative.parts)
    ]
    if not found:
        raise LeastwiseError(f"the folder {str(folder)!r} holds no tables. Name a file.")
    return [
        File(file.name, file.content, partitioned="=" in str(relative.parent))
        for relative in sorted(found, key=_natural)
        for file in _files_at(str(folder / relative), relative.as_posix())
    ]


def _natural(path: object) -> list[str | int]:
    """Sort part-2 before part-10."""
    runs = re.split(r"([0-9]+)", str(path))
    return [int(run) if index % 2 else run for index, run in enumerate(runs)]


def _copy(name: str, stream: BinaryIO) -> File:
    scratch = Scratch()
    while data := stream.read(2**20):
        scratch.append(data)
    return File(name, scratch)


def _unreadable(name: str, error: Exception) -> LeastwiseError:
    return LeastwiseError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}.")
