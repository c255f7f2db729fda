"""One pass over a table: on this machine's threads, or on a Dask cluster's workers."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from operator import methodcaller
from typing import Any, TypeVar

from leastwise.errors import LeastwiseError
from leastwise.moments import blas
from leastwise.passes.merging import in_tree, merge
from leastwise.passes.threads import each_within, map_in_order
from leastwise.tables.repeated import RepeatedTable
from leastwise.tables.source import Batch, Table, batch_rows

T = TypeVar("T")
Progress = Callable[[str, float, float | None], None]
"""Told what is being done, how much is done, and of how much if that is known."""

_LOST = "the connection to the cluster was lost. Connect and try again."


@dataclass(frozen=True)
class Runner:
    executor: Any = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.executor is None:
            return
        if not all(hasattr(self.executor, name) for name in ("scheduler_info", "submit")):
            raise LeastwiseError(
                f"executor must be a dask.distributed Client, not {type(self.executor).__name__}."
            )
        if self.executor.status in ("closing", "closed"):
            raise LeastwiseError("the executor has been closed. Connect a new Client.")

    def still_open(self) -> "Runner":
        """Return this runner, or one for this machine if its cluster has since closed."""
        running = getattr(self.executor, "status", None) == "running"
        return self if running else Runner(None, self.progress)

    def reduce(
        self, table: Table, function: Callable[[Batch], Any], width: int = 1, placed: bool = False
    ) -> Any:
        """Merge the function's results over all batches; None if there are no rows.

        `width` is how many columns the function makes, which bounds the rows in a batch.
        `placed` says that it needs the rows' positions in the whole table.
        """
        if self.executor is None:
            with blas.threads_for(width) if width > 1 else nullcontext():
                return in_tree(map_in_order(function, self._batches(table, width)))
        with _cluster_failures(self.executor):
            return self._reduce_on_cluster(table, function, width, placed)

    def total(self, table: Table, function: Callable[[Batch], Any], width: int = 1) -> Any:
        """Reduce to a result of fixed size, which the order of the rows cannot change.

        Such a result can be doubled, so repeated rows take a pass for each binary digit of their
        counts, and need not be written out.
        """
        if table.held is not None or not isinstance(table, RepeatedTable):
            return self.reduce(table, function, width)
        total = None
        for rows in table.by_binary_digit():
            total = merge(merge(total, total), rows and self.reduce(rows, function, width))
        return total

    def count(self, table: Table) -> int:
        if self.executor is None or table.held is not None:
            return table.count()
        rows: int = self.reduce(table, _height) or 0
        return rows

    def stream(self, table: Table, function: Callable[[Batch], T], width: int = 1) -> Iterator[T]:
        """Yield the function's result for each batch, in order, from this machine."""
        results = map_in_order(function, self._batches(table, width))
        return each_within(partial(blas.threads_for, width), results)

    def _batches(self, table: Table, width: int) -> Iterator[Batch]:
        total = None if self.progress is None or table.held is None else table.held.height
        for batch in _recut(table.batches(), width):
            if self.progress is not None:
                self.progress("Reading rows", batch.start, total)
            yield batch

    def _reduce_on_cluster(
        self, table: Table, function: Callable[[Batch], Any], width: int, placed: bool
    ) -> Any:
        client = self.executor
        pieces = [client.submit(_itself, piece, pure=False) for piece in table.pieces()]
        counts = [0] * len(pieces)
        if placed and len(pieces) > 1:
            counts = [self._awaited(count) for count in client.map(methodcaller("count"), pieces)]
        merged = in_tree(
            (
                client.submit(_reduce_piece, piece, function, width, start, pure=False)
                for piece, start in zip(pieces, accumulate([0, *counts]), strict=False)
            ),
            partial(client.submit, merge),
        )
        # With no other reference held, the cluster forgets each result once it is merged.
        del pieces
        return None if merged is None else self._awaited(merged)

    def _awaited(self, future: Any) -> Any:
        finished = threading.Event()
        future.add_done_callback(lambda _: finished.set())
        while not finished.wait(0.25):
            if self.executor.status == "closed":
                raise LeastwiseError(_LOST)
            if self.progress is not None:
                self.progress("Waiting for the cluster", 0, None)
        return future.result()


@contextmanager
def _cluster_failures(client: Any) -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except KilledWorker as failure:
        raise LeastwiseError(
            "workers keep dying on one part of the data. Give them more memory."
        ) from failure
    except CancelledError as failure:
        raise LeastwiseError(
            "the cluster dropped the work, as it does when it restarts or closes. Try again."
        ) from failure
    except ImportError as failure:
        raise LeastwiseError(
            f"a worker failed: {failure}. Install this version of Leastwise on every worker."
        ) from failure
    except Exception as failure:  # A closed client fails in many ways.
        if client.status == "running":
            raise
        raise LeastwiseError(_LOST) from failure


def _itself(piece: Table) -> Table:
    return piece


def _height(batch: Batch) -> int:
    return batch.frame.height


def _reduce_piece(piece: Table, function: Callable[[Batch], Any], width: int, start: int) -> Any:
    batches = _recut(piece.batches(), width)
    return in_tree(function(replace(batch, start=start + batch.start)) for batch in batches)


def _recut(batches: Iterable[Batch], width: int) -> Iterator[Batch]:
    return (part for batch in batches for part in batch.cut(batch_rows(2 * width)))
