"""The loops that have no BLAS form. Numba compiles them, and is not imported until one runs."""

import hashlib
import inspect
import threading
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, so that they vectorise; infinities keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}

# A plain 0 has a type of its own in Numba, which would compile the function it reaches twice.
ZERO = cast(int, np.intp(0))

# What compiled code may call, and the function that is compiled for it.
_BODIES: dict[Callable[..., Any], Callable[..., Any]] = {}
_COMPILING = threading.Lock()


def subroutine(function: Function) -> Function:
    """Let kernels call a function."""
    _BODIES[function] = function
    return function


def kernel(function: Function) -> Function:
    """Compile a function at its first call. Its arguments must always have the same types."""
    machine_code = None

    @wraps(function)
    def run(*arguments: Any) -> Any:
        nonlocal machine_code
        if machine_code is None:
            with _COMPILING:
                machine_code = _compile(function, arguments)
        return machine_code(*arguments)

    _BODIES[run] = function
    return cast(Function, run)


def _compile(function: Any, arguments: tuple[Any, ...]) -> Any:
    """Load a function from the cache, or compile it and cache it if any folder will take it."""
    import numba

    for called in _BODIES:
        _register(called)
    # Numba names the cache after the function, and by itself watches only that function's file.
    sources = b"".join(Path(file).read_bytes() for file in sorted(_files(function, {__file__})))
    function.__qualname__ = f"{function.__name__}_{hashlib.sha256(sources).hexdigest()[:12]}"
    signature = tuple(map(numba.typeof, arguments))
    try:
        cached = numba.njit(cache=True, **_OPTIONS)(function)
        try:
            cached.compile(signature)
        except Exception:  # A damaged pickle can raise anything.
            cached.recompile()  # This empties the cache.
            cached.compile(signature)
    except (RuntimeError, OSError):  # There is no folder to write to, or no room in it.
        return numba.njit(**_OPTIONS)(function)
    return cached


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
