"""An ordered map on threads, with few items in memory at once."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import chain, islice
from typing import TypeVar

import polars as pl

from leastwise.moments import blas

S = TypeVar("S")
T = TypeVar("T")

# Past this, threads only wait for memory, and each holds a batch.
_MAX_THREADS = 8


def thread_count() -> int:
    """Follow Polars, which knows of container limits and of POLARS_MAX_THREADS."""
    return min(pl.thread_pool_size(), os.cpu_count() or 1, _MAX_THREADS)


def map_in_order(
    function: Callable[[S], T], items: Iterable[S], most: int = _MAX_THREADS
) -> Iterator[T]:
    """`most` limits the threads."""
    if most == 1:
        yield from map(function, items)
        return
    items = iter(items)
    first = list(islice(items, 2))
    threads = min(thread_count(), most) if len(first) > 1 else 1
    items = chain(iter(first), items)
    del first
    if threads == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads, initializer=blas.limit_this_thread) as pool:
        try:
            yield from each_within(blas.one_thread, _results(pool, function, items, threads + 1))
        finally:
            pool.shutdown(cancel_futures=True)


def each_within(
    context: Callable[[], AbstractContextManager[None]], items: Iterator[T]
) -> Iterator[T]:
    """Enter a context afresh for each item: the caller may never come back for the next."""
    while True:
        with context():
            following = list(islice(items, 1))
        if not following:
            return
        yield following.pop()


def _results(
    pool: ThreadPoolExecutor, function: Callable[[S], T], items: Iterator[S], ahead: int
) -> Iterator[T]:
    running: deque[Future[T]] = deque()
    for item in items:
        running.append(pool.submit(function, item))
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
