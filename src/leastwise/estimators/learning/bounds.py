"""How far a learnt model's predictions, and its intervals, may go."""

import math
from numbers import Real
from typing import Any

from leastwise.design.response import Bounds
from leastwise.errors import LeastwiseError

Limits = tuple[float, float]

# A prediction may pass the range seen by a share of it, which is more if the rows are few.
_LEAST_ROOM, _MOST_ROOM, _ROOM_TIMES_ROWS = 0.1, 0.5, 100


def stated_limits(bounds: Any) -> Limits | None:
    """Check the user's `bounds`. None on one side stands for no limit."""
    if bounds is None:
        return None
    sides = list(bounds) if isinstance(bounds, tuple | list) else []
    if len(sides) == 2 and all(isinstance(side, Real | None) for side in sides):
        low = -math.inf if sides[0] is None else float(sides[0])
        high = math.inf if sides[1] is None else float(sides[1])
        if low < high:
            return low, high
    raise LeastwiseError(
        f"bounds takes the least and then the greatest possible value, as (0, 100) or (0, None), "
        f"not {bounds!r}."
    )


def on_rows_outside(stated: Limits | None, seen: Limits, target: str) -> list[str]:
    """Return a note if some rows lie outside the stated bounds, and refuse if they all do."""
    if stated is None or (stated[0] <= seen[0] and seen[1] <= stated[1]):
        return []
    if seen[1] <= stated[0] or stated[1] <= seen[0]:
        raise LeastwiseError(
            f"{target!r} runs from {seen[0]:g} to {seen[1]:g}, wholly outside its bounds of "
            f"{stated[0]:g} and {stated[1]:g}. Give the bounds in its own units."
        )
    return [f"Some values of {target!r} lie outside its bounds, where no prediction will."]


def bounds_for(seen: Limits, limits: Limits, rows: int, extrapolates: bool) -> Bounds:
    """`seen` is the target's range. A model `extrapolates` if it is lines, or a forecast."""
    low, high = limits
    least, greatest = (min(max(end, low), high) for end in seen)

    def widened(share: float) -> Limits:
        room = share * (seen[1] - seen[0])
        return max(low, least - room), min(high, greatest + room)

    room = (
        _MOST_ROOM if extrapolates else min(max(_ROOM_TIMES_ROWS / rows, _LEAST_ROOM), _MOST_ROOM)
    )
    return Bounds(predictions=widened(room), rows=widened(room + 1))


def within_limits(bounds: Bounds, limits: Limits) -> Bounds:
    def narrowed(ends: Limits) -> Limits:
        low, high = (min(max(limit, ends[0]), ends[1]) for limit in limits)
        return low, high

    return Bounds(narrowed(bounds.predictions), narrowed(bounds.rows))


def natural_limits(least: float, greatest: float) -> Limits:
    """A target that never changes sign will not, and one within 0 and 1 is a share."""
    if least >= 0:
        return 0.0, 1.0 if greatest <= 1 else math.inf
    return -math.inf, 0.0 if greatest <= 0 else math.inf
