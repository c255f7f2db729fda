"""Sharing the cores between BLAS's threads and ours."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from leastwise.arrays import Floats

# BLAS's threads spin while they wait for each other, and with a core busy that costs up to fifty
# times. Only matrices this large give them enough to do between two waits.
_REPAYS_THREADS = 2000

RUN, _FEW_ROWS = 256, 24
"""BLAS adds about `RUN` products in a row."""


def products_of_rows(a: Floats, b: Floats) -> Floats:
    """Return `a @ b.T`. That operator would block other threads whenever its result is small."""
    return np.asarray(np.dot(a, b.T))


def products_of_long_rows(a: Floats, b: Floats) -> Floats:
    """Return `a @ b.T`, in half the time if the rows are few and BLAS has small kernels."""
    if not _suits_small_kernels(a):
        return products_of_rows(a, b)
    whole = a.shape[1] // RUN * RUN
    left, right = (m[:, :whole].reshape(len(m), -1, RUN).transpose(1, 0, 2) for m in (a, b))
    in_runs = (left @ right.transpose(0, 2, 1)).sum(axis=0)
    return np.asarray(products_of_rows(a[:, whole:], b[:, whole:]) + in_runs)


def products_with_itself(a: Floats) -> Floats:
    """Do the same for `a @ a.T`."""
    if not _suits_small_kernels(a):
        return products_of_rows(a, a)
    # With the first row on both sides, NumPy would call the slower symmetric routine.
    products = np.zeros((len(a), len(a)))
    products[1:] = products_of_long_rows(a[1:], a)
    products[0, 0] = products_of_long_rows(a[:1], a[:1])[0, 0]
    return np.where(np.tri(len(a), dtype=np.bool_), products, products.T)


def _suits_small_kernels(a: Floats) -> bool:
    return 0 < len(a) <= _FEW_ROWS and a.shape[1] > 16 * RUN and _has_small_kernels()


def threads_for(size: int) -> AbstractContextManager[None]:
    """Suit BLAS to work on square matrices of some size."""
    return one_thread() if size < _REPAYS_THREADS else nullcontext()


def one_thread() -> AbstractContextManager[None]:
    """Hold BLAS to one thread, for as long as the calling thread stays inside."""
    return nullcontext() if threading.get_ident() in _SHARED.holders else _held()


def limit_this_thread() -> None:
    """Hold the libraries whose limit is for each thread to one, in a worker that will not last."""
    _set_threads(dict.fromkeys(_libraries(per_thread=True), 1))


@contextmanager
def _held() -> Iterator[None]:
    own = {library: library.num_threads for library in _libraries(per_thread=True)}
    try:
        _SHARED.hold()
        limit_this_thread()
        yield
    finally:
        _set_threads(own)
        _SHARED.release()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _has_small_kernels() -> bool:
    """On AVX-512, OpenBLAS multiplies small matrices where they lie, without packing them."""
    kinds = {getattr(one, "architecture", None) for one in _controller().lib_controllers}
    return kinds <= {"SkylakeX", "Cooperlake", "SapphireRapids"} and bool(kinds)


@cache
def _libraries(per_thread: bool) -> list[Any]:
    """MKL, and OpenBLAS built on OpenMP, have a limit for each thread. Others have one in all."""

    def is_per_thread(library: Any) -> bool:
        layer = library.internal_api, getattr(library, "threading_layer", None)
        return library.internal_api == "mkl" or layer == ("openblas", "openmp")

    return [one for one in _controller().lib_controllers if is_per_thread(one) == per_thread]


@cache
def _no_libraries() -> Any:
    return _controller().select(user_api=[])


def _set_threads(counts: Mapping[Any, int]) -> None:
    # threadpoolctl lets only the thread that last set a count set another, until that thread
    # leaves a limit. Leaving this empty one lets any thread, ours or the host's, be the next.
    with _no_libraries().limit() if counts else nullcontext():
        for library, count in counts.items():
            library.set_num_threads(count)


class _SharedLimit:
    """The limit of the whole process. The first thread in sets it, and the last out restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: set[int] = set()
        self.before: dict[Any, int] = {}

    def hold(self) -> None:
        with self.lock:
            if not self.before:
                self.before = {one: one.num_threads for one in _libraries(per_thread=False)}
                _set_threads(dict.fromkeys(self.before, 1))
            self.holders.add(threading.get_ident())

    def release(self) -> None:
        with self.lock:
            self.holders.discard(threading.get_ident())
            if not self.holders:
                _set_threads(self.before)
                self.before = {}

    def forget_other_threads(self) -> None:
        """They do not exist in a forked child, so they would never let go."""
        self.lock, self.holders = threading.Lock(), set()
        self.release()


_SHARED = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_SHARED.forget_other_threads)
