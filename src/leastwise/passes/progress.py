"""A progress bar on standard error, for work that turns out to take more than a second."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from leastwise.errors import LeastwiseError
from leastwise.passes.runner import Progress

_PATIENCE = 1.0


@contextmanager
def watching(progress: bool | Progress | None) -> Iterator[Progress | None]:
    """Turn the `progress` keyword into a callback, and clear any bar afterwards."""
    if callable(progress) or not progress:
        yield progress or None
        return
    if progress is not True:
        raise LeastwiseError(f"progress must be True, False or a function, not {progress!r}.")
    bar = _Bar()
    try:
        yield bar
    finally:
        bar.close()


class _Bar:
    def __init__(self) -> None:
        self.due = time.monotonic() + _PATIENCE
        self.display: Any = None
        self.task: Any = None
        self.stage: tuple[str, float | None] | None = None

    def __call__(self, doing: str, done: float, total: float | None) -> None:
        if time.monotonic() < self.due:
            return
        if self.display is None:
            self._open()
        if self.stage != (doing, total):
            if self.stage is not None:
                self.display.remove_task(self.task)
            self.task = self.display.add_task(doing, total=total, count="")
            self.stage = (doing, total)
        count = f"{done / total:.0%}" if total else f"{done:,.0f}" if done else ""
        self.display.update(self.task, completed=done, count=count)

    def _open(self) -> None:
        from rich import console, progress

        self.display = progress.Progress(
            "{task.description}",
            progress.BarColumn(),
            "{task.fields[count]}",
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.display.start()

    def close(self) -> None:
        self.due = float("inf")
        if self.display is not None:
            self.display.stop()
