"""Sharing the cores between BLAS's threads and ours."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from leastwise.arrays import Floats

# Smaller matrices get one thread anyway, and larger ones repay more.
_BETTER_SERIAL = range(48, 2000)


def products_of_rows(a: Floats, b: Floats) -> Floats:
    """Return `a @ b.T`. That operator would block other threads whenever its result is small."""
    return np.asarray(np.dot(a, b.T))


def threads_for(size: int) -> AbstractContextManager[None]:
    """Suit BLAS to a solver, which alternates between NumPy's and SciPy's competing threads."""
    return one_thread() if size in _BETTER_SERIAL else nullcontext()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """One BLAS thread for each of ours. The setting is global, so overlapping passes share it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limit: Any = None

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                self.limit = _blas().limit(limits=1)
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.limit.restore_original_limits()


one_thread = _SerialBlas().held
