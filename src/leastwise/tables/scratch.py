"""A temporary file with no name, which therefore cannot outlive the process."""

import io
import threading
import weakref
from typing import Any

from leastwise.errors import LeastwiseError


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
        return io.BufferedReader(_ScratchReader(self))


class _ScratchReader(io.RawIOBase):
    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._position = scratch, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._scratch.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _no_room(error: OSError) -> LeastwiseError:
    return LeastwiseError(
        f"cannot write a temporary copy of the data: {error.strerror}. "
        "Free some space, or set TMPDIR to another disk."
    )
