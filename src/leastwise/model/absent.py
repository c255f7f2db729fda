"""A part that a fit lacks, with the reason that the user is given."""

from dataclasses import dataclass
from typing import TypeVar

from leastwise.errors import LeastwiseError

T = TypeVar("T")


@dataclass(frozen=True)
class Absent:
    """Stands for a part that an estimate lacks."""

    reason: str
    """Ends a sentence that starts with what was asked for, such as "a test"."""


def require(part: T | Absent, what: str) -> T:
    if isinstance(part, Absent):
        raise LeastwiseError(f"{what} {part.reason}")
    return part


def optional(part: T | Absent) -> T | None:
    return None if isinstance(part, Absent) else part


NOT_GIVEN = Absent("is not given by this way of fitting. Ask it of a least-squares fit.")
