"""Refusing to run in a forked process where Polars would wait for ever on its parent's threads."""

import os
import re
from contextlib import suppress
from pathlib import Path

from leastwise.errors import LeastwiseError

_POOLS = re.compile(rb"polars-\d|async-executor")
_polars_started = _stranded = False


def refuse_if_forked() -> None:
    if _stranded:
        raise LeastwiseError(
            "this process was forked from one that had already used Polars, whose threads do not "
            'survive a fork. Start workers with multiprocessing.get_context("spawn").'
        )


def _look_for_polars_threads() -> None:
    global _polars_started
    threads = list(Path("/proc/self/task").glob("*/comm"))
    _polars_started = _stranded or not threads  # Only Linux lists them.
    for thread in threads:
        with suppress(OSError):  # It has just ended.
            _polars_started |= bool(_POOLS.match(thread.read_bytes()))


def _note_the_fork() -> None:
    global _stranded
    _stranded = _polars_started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_look_for_polars_threads, after_in_child=_note_the_fork)
