"""Open a file's bytes, and notice when they change."""

import bz2
import glob
import gzip
import io
import lzma
import mmap
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from leastwise.errors import LeastwiseError, did_you_mean
from leastwise.tables.scratch import Scratch

MAX_UNPACKED = 2**31
_PACKED = {rb"\x1f\x8b": gzip.open, rb"BZh[1-9]1AY&SY": bz2.open, rb"\xfd7zXZ": lzma.open}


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
            raise unreadable(str(self.path), error) from None
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified):
            raise LeastwiseError(f"{self.path.name} has changed since it was read. Fit it again.")


@dataclass(frozen=True)
class File:
    """Bytes that can be read many times: a file on disk, or a copy of what came down a pipe."""

    name: str
    content: Stamp | Scratch

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Yield a stream of the bytes, unpacked if they are gzip, bzip2 or xz."""
        content = self.content
        try:
            with content.open() if isinstance(content, Scratch) else content.path.open("rb") as raw:
                start = raw.peek(10)
                unpack: Any = next(
                    (how for sign, how in _PACKED.items() if re.match(sign, start)), None
                )
                yield unpack(raw) if unpack else raw
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise unreadable(self.name, error) from None

    def whole(self) -> Path | bytes:
        """Return what a library that needs random access can open."""
        with self.open() as stream:
            if isinstance(self.content, Stamp) and isinstance(stream, io.BufferedReader):
                return self.content.path
            data = b"".join(islice(iter(lambda: stream.read(2**20), b""), (MAX_UNPACKED >> 20) + 1))
            if len(data) > MAX_UNPACKED:
                raise LeastwiseError(
                    f"{self.name} is past the limit of {MAX_UNPACKED >> 30} GB for its format when "
                    "it is packed or piped. Save it as a plain file."
                )
            return data

    def mapped(self) -> bytes | mmap.mmap:
        """Return all the bytes, without loading those of a plain file."""
        if isinstance(whole := self.whole(), bytes):
            return whole
        with whole.open("rb") as raw:
            return mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ)


def checked_path(path: str) -> str:
    """Return a path with ~ spelt out, or refuse what is none."""
    if re.match(r"[A-Za-z][\w+.-]+://", path):
        raise LeastwiseError(f"{path!r} is a URL. Download the file, and give its path.")
    if not path or "\n" in path or "\0" in path:
        raise LeastwiseError(f"{path[:40]!r} is not a path. Give the name of a file.")
    return os.path.expanduser(path)


def file_at(path: str, name: str) -> File:
    """Return the file or pipe at a path, or standard input for '-'."""
    if path == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise LeastwiseError("'-' reads standard input, but nothing is piped in. Name a file.")
        return _copy("standard input", sys.stdin.buffer)
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            return File(name, Stamp(Path(path).absolute(), status.st_size, status.st_mtime_ns))
        if not stat.S_ISFIFO(status.st_mode):
            raise LeastwiseError(f"{path!r} is a device, not a file. Name a file.")
        with open(path, "rb") as pipe:
            return _copy(path, pipe)
    except FileNotFoundError:
        folder, base = os.path.split(path)
        hint = did_you_mean(base, glob.glob("*", root_dir=folder or None))
        raise LeastwiseError(f"no file {path!r}.{hint or ' Check the path.'}") from None
    except OSError as error:
        raise unreadable(repr(path), error) from None


def _copy(name: str, stream: BinaryIO) -> File:
    scratch = Scratch()
    while data := stream.read(2**20):
        scratch.append(data)
    return File(name, scratch)


def unreadable(name: str, error: Exception) -> LeastwiseError:
    return LeastwiseError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}.")
