"""An ordered map on threads, with few items in memory at once."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

import polars as pl

S = TypeVar("S")
T = TypeVar("T")

# Past this, threads only wait for memory, and each holds a batch.
_MAX_THREADS = 8


def thread_count() -> int:
    """Follow Polars, which knows of container limits and of POLARS_MAX_THREADS."""
    return min(pl.thread_pool_size(), os.cpu_count() or 1, _MAX_THREADS)


def map_in_order(function: Callable[[S], T], items: Iterable[S]) -> Iterator[T]:
    items = iter(items)
    first = list(islice(items, 2))
    threads = thread_count() if len(first) > 1 else 1
    items = chain(iter(first), items)
    del first
    if threads == 1:
        yield from map(function, items)
        return
    with _serial_blas.held(), ThreadPoolExecutor(threads) as pool:
        running: deque[Future[T]] = deque()
        try:
            for item in items:
                running.append(pool.submit(function, item))
                if len(running) > threads + 1:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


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


_serial_blas = _SerialBlas()
