"""The loops that have no BLAS form: plain Python for small problems, and Numba's for the rest.

Both do the same operations in the same order, so which one runs changes only the wait.
"""

import hashlib
import inspect
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy"}
# The seconds that a process spends on uncompiled small problems before compiling would pay.
_PATIENCE = 3.0

# A plain 0 has a type of its own in Numba, which would compile the function it reaches twice.
ZERO = cast(int, np.intp(0))

# What compiled code may call, and the function that is compiled for it.
_BODIES: dict[Callable[..., Any], Callable[..., Any]] = {}
_COMPILING = threading.Lock()
_SECONDS = {"uncompiled": 0.0, "compiling": 0.0}


def subroutine(function: Function) -> Function:
    """Let kernels call a function."""
    _BODIES[function] = function
    return function


def kernel(function: Function, small: int = -1) -> Function:
    """Compile a function at its first call. Its arguments must always have the same types."""
    machine_code = None

    @wraps(function)
    def run(*arguments: Any) -> Any:
        nonlocal machine_code
        if machine_code is None:
            if _size(arguments[0]) <= small and _SECONDS["uncompiled"] < _PATIENCE:
                with _timed("uncompiled", time.thread_time), np.errstate(all="ignore"):
                    return function(*arguments)
            with _COMPILING, _timed("compiling", time.monotonic):
                machine_code = machine_code or _compile(function, arguments)
        return machine_code(*arguments)

    _BODIES[run] = function
    return cast(Function, run)


def kernel_beyond(small: int) -> Callable[[Function], Function]:
    """Compile only once the first argument holds more than `small` numbers, or calls add up."""
    return lambda function: kernel(function, small)


def clock() -> float:
    """Return the time in seconds, on a clock that does not count compiling."""
    with _COMPILING:
        return time.monotonic() - _SECONDS["compiling"]


def _size(argument: Any) -> int:
    return sum(map(np.size, argument)) if isinstance(argument, tuple) else int(np.size(argument))


@contextmanager
def _timed(account: str, now: Callable[[], float]) -> Iterator[None]:
    start = now()
    yield
    _SECONDS[account] += now() - start


def _compile(function: Any, arguments: tuple[Any, ...]) -> Any:
    """Load a function from the cache, or compile it and cache it if any folder will take it."""
    import numba
    from numba.core import event

    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)
    for called in _BODIES:
        _register(called)
    # Numba names the cache after the function, and by itself watches only that function's file.
    sources = b"".join(Path(file).read_bytes() for file in sorted(_files(function, {__file__})))
    function.__qualname__ = f"{function.__name__}_{hashlib.sha256(sources).hexdigest()[:12]}"
    signature = tuple(map(numba.typeof, arguments))
    with event.install_listener("numba:compile", _announcer()):
        try:
            code = numba.njit(cache=True, **_OPTIONS)(function)
            try:
                code.compile(signature)
            except Exception:  # A damaged pickle can raise anything.
                code.recompile()  # This empties the cache.
                code.compile(signature)
        except (RuntimeError, OSError):  # There is no folder to write to, or no room in it.
            code = numba.njit(**_OPTIONS)(function)
            code.compile(signature)
    return code


@cache
def _announcer() -> Any:
    """Return a listener that says, once, why there is a wait. A cached kernel does not rouse it."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                logging.getLogger("leastwise").warning(
                    "Leastwise is compiling a solver. That takes a few seconds, the first time."
                )

        def on_end(self, _: Any) -> None:
            pass

    return Announcer()


@cache
def _register(called: Callable[..., Any]) -> None:
    from numba.extending import overload

    overload(called, jit_options=_OPTIONS, strict=False)(lambda *_: _BODIES[called])


def _files(function: Any, found: set[str]) -> set[str]:
    """Add the files that a function's compiled code can come from."""
    found.add(inspect.getfile(function))
    for value in function.__globals__.values():
        body = _BODIES.get(value) if isinstance(value, FunctionType) else None
        if body and inspect.getfile(body) not in found:
            _files(body, found)
    return found
