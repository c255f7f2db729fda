"""Sharing the cores between BLAS's threads and ours."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from leastwise.arrays import Floats

# BLAS's threads spin while they wait for each other, and with a core busy that costs up to fifty
# times. Only matrices this large give them enough to do between two waits.
_REPAYS_THREADS = 2000


def products_of_rows(a: Floats, b: Floats) -> Floats:
    """Return `a @ b.T`. That operator would block other threads whenever its result is small."""
    return np.asarray(np.dot(a, b.T))


def threads_for(size: int) -> AbstractContextManager[None]:
    """Suit BLAS to work on square matrices of some size."""
    return one_thread() if size < _REPAYS_THREADS else nullcontext()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _no_libraries() -> Any:
    return _controller().select(user_api=[])


def _set_threads(counts: Sequence[int]) -> None:
    # threadpoolctl lets only the thread that last set a count set another, until that thread
    # leaves a limit. Leaving this empty one lets any thread, ours or the host's, be the next.
    with _no_libraries().limit():
        for library, count in zip(_controller().lib_controllers, counts, strict=True):
            library.set_num_threads(count)


class _SerialBlas:
    """One BLAS thread for each of ours. The setting is global, so overlapping calls share it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: set[object] = set()
        self.before: list[int] = []

    @contextmanager
    def held(self) -> Iterator[None]:
        holder = object()
        try:
            with self.lock:
                if not self.before:
                    self.before = [library.num_threads for library in _controller().lib_controllers]
                    _set_threads([1] * len(self.before))
                self.holders.add(holder)
            yield
        finally:
            with self.lock:
                self.holders.discard(holder)
                self._restore_if_free()

    def forget_other_threads(self) -> None:
        """They do not exist in a forked child, so they would never let go."""
        self.lock, self.holders = threading.Lock(), set()
        self._restore_if_free()

    def _restore_if_free(self) -> None:
        if self.before and not self.holders:
            _set_threads(self.before)
            self.before = []


_SERIAL = _SerialBlas()
one_thread = _SERIAL.held
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_SERIAL.forget_other_threads)
