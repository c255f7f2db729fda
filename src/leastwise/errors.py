"""The failures that users see."""

import difflib
import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

# Spaces that do not break, and the joiners that Persian, Indic scripts and emoji need.
_HARMLESS = "\xa0\u2009\u202f\u3000\u200c\u200d"


class LeastwiseError(Exception):
    """A failure that the user can mend. The message names the cause and the way out."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that offers the nearest choice; or nothing."""
    folded = {choice.casefold(): choice for choice in choices}
    wanted = word.casefold()
    near = difflib.get_close_matches(wanted, folded, n=1) or [
        choice for choice in folded if len(wanted) > 2 and wanted in choice
    ]
    return f" Did you mean {folded[near[0]]!r}?" if near else ""


def listed(names: Sequence[object], most: int = 6) -> str:
    """Join names for a message, cutting a long list short."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    """Return '1 row' or '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in _HARMLESS else c.encode("unicode_escape").decode()
        for c in text
    )


def one_of(option: str, value: object, choices: Sequence[object]) -> None:
    """Refuse a value that is not among an option's choices."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        allowed = ", ".join(repr(choice) for choice in choices)
        raise LeastwiseError(f"{option} must be one of {allowed}, not {value!r}.")


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def fraction(name: str, value: Any) -> None:
    if not (is_number(value) and 0 < value < 1):
        raise LeastwiseError(f"{name} must be a number between 0 and 1, not {value!r}.")


def whole_number(name: str, value: Any, least: int) -> None:
    if not (isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least):
        raise LeastwiseError(f"{name} must be a whole number of at least {least}, not {value!r}.")
