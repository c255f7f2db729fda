"""A temporary file with no name, which therefore cannot outlive the process."""

import io
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import polars as pl

from leastwise.errors import LeastwiseError

CHUNK = 2**18


class Scratch:
    """Bytes on disk that any number of readers can read, each at its own position."""

    def __init__(self) -> None:
        import tempfile

        try:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        except OSError as error:
            raise _no_room(error) from None
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self.size = 0

    def append(self, data: bytes | memoryview) -> int:
        """Add bytes at the end, and return where they start."""
        with self._lock:
            start, rest = self.size, memoryview(data)
            try:
                self._file.seek(start)
                while rest:
                    rest = rest[self._file.write(rest) :]
            except OSError as error:
                raise _no_room(error) from None
            self.size += len(data)
            return start

    def read(self, start: int, length: int) -> bytes:
        """Return up to `length` bytes from `start` on."""
        with self._lock:
            self._file.seek(start)
            return self._file.read(length)

    def open(self) -> io.BufferedReader:
        """Return a stream of all the bytes."""
        return as_stream(self.read(start, CHUNK) for start in range(0, self.size, CHUNK))

    def save(self, frame: pl.DataFrame) -> tuple[int, int]:
        """Add a frame, and return the start and length from which to `load` it."""
        buffer = io.BytesIO()
        frame.write_ipc(buffer)
        return self.append(buffer.getbuffer()), buffer.tell()

    def load(self, span: tuple[int, int]) -> pl.DataFrame:
        return pl.read_ipc(self.read(*span))


def as_stream(chunks: Iterator[bytes]) -> io.BufferedReader:
    """Return a stream that reads the chunks one after another."""
    return io.BufferedReader(_Chunks(chunks))


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._ready = chunks, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if filled := self._ready.readinto(buffer):
            return filled
        self._ready = io.BytesIO(next(self._chunks, b""))
        return self._ready.readinto(buffer)


def _no_room(error: OSError) -> LeastwiseError:
    return LeastwiseError(
        f"cannot write a temporary copy of the data: {error.strerror}. "
        "Free some space, or set TMPDIR to another disk."
    )
