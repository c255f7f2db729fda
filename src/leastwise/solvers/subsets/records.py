"""The best model found of each size, and the rule for ties."""

import math
from typing import NamedTuple

from leastwise.arrays import Floats, Mask
from leastwise.solvers.compiled import kernel_beyond, subroutine

# Below this share of the response's sum of squares, an RSS is rounding error: the fit is perfect.
PERFECT = 1e-26


class Records(NamedTuple):
    """The holder of each size."""

    rss: Floats  # infinite for a size not yet reached
    members: Mask  # sizes by terms


@subroutine
def tied(rss: float) -> float:
    """Return the largest RSS that only rounding may tell from this one."""
    return rss + 1e-11 * rss + 2 * math.sqrt(PERFECT * rss) + PERFECT


@kernel_beyond(32**2)
def record(records: Records, members: Mask, size: int, rss: float) -> bool:
    """Keep a model if it beats the holder of its size, and say whether it did.

    A tie goes to the model that lacks the last term on which the two differ. That prefers earlier
    terms, and prefers any model to itself with an idle term added.
    """
    if size >= len(records.rss) or rss > tied(records.rss[size]):
        return False
    holder = records.members[size]
    if records.rss[size] <= tied(rss):
        last = len(members) - 1
        while last >= 0 and members[last] == holder[last]:
            last -= 1
        if last < 0 or members[last]:
            return False
    records.rss[size] = rss
    for term in range(len(members)):
        holder[term] = members[term]
    return True
