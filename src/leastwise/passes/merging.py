"""Merging the results of batches in a fixed tree, whatever ran them."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


def merge(earlier: Any, later: Any) -> Any:
    """Add two results. Tuples, named or not, and dicts merge entry by entry. None is nothing."""
    if earlier is None or later is None:
        return later if earlier is None else earlier
    if isinstance(earlier, tuple):
        merged = [merge(a, b) for a, b in zip(earlier, later, strict=True)]
        return getattr(earlier, "_make", tuple)(merged)
    if isinstance(earlier, dict):
        return {key: merge(earlier.get(key), later.get(key)) for key in earlier | later}
    return earlier + later


def in_tree(results: Iterable[T], combine: Callable[[T, T], T] = merge) -> T | None:
    """Combine neighbours pairwise as they come. Rounding and memory grow with the logarithm."""
    stack: list[T] = []
    for count, result in enumerate(results, start=1):
        while count % 2 == 0:
            result, count = combine(stack.pop(), result), count // 2
        stack.append(result)
    while len(stack) > 1:
        stack[-2:] = [combine(*stack[-2:])]
    return stack[0] if stack else None
