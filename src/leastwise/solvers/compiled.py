"""Compilation of the loops that have no BLAS form. Importing this module imports Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from leastwise.arrays import Floats

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, so that they vectorise; infinities keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}

# A plain 0 has a type of its own in Numba, which would compile the function it reaches twice.
ZERO = cast(int, np.intp(0))


def kernel(function: Function) -> Function:
    """Compile a function at its first call, and cache the code if any folder will take it."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Numba found no folder that it can write to.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call: without an entry from Python, it is quicker."""
    entries = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**entries, **_OPTIONS)(function))


@subroutine
def dot(left: Floats, right: Floats) -> float:
    """Return the inner product, over the length of `left`."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@subroutine
def subtract(target: Floats, multiple: float, vector: Floats) -> None:
    """Take a multiple of `vector` from `target`, over the length of `target`."""
    for i in range(len(target)):
        target[i] -= multiple * vector[i]
