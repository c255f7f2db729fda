"""The failures that users see."""

import math
import re
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

# Spaces that do not break, and the joiners that Persian, Indic scripts and emoji need.
_HARMLESS = "\xa0\u2009\u202f\u3000\u200c\u200d"
_SIGN, _DOUBLED = r"[^\w ]", r"([^\W\d])\1"


class LeastwiseError(Exception):
    """A failure that the user can mend. The message names the cause and the way out."""

    formula_advice = ""
    """The end of the message, if that is of use only to someone who writes a formula."""
    place = ""
    """Where the cell is that the message quotes, if it quotes one."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that offers what a typing slip may hide; or nothing.

    Advice gets followed, so `1/w` is not taken for `w`, nor `logit` for `log`.
    """
    wanted = _plainly(word)
    near = [
        (slips, choice) for choice in choices if (slips := _slips(wanted, _plainly(choice))) < 3
    ]
    return f" Did you mean {min(near, key=lambda one: one[0])[1]!r}?" if near else ""


def _plainly(name: str) -> str:
    return re.sub(r"[\s_.-]+", " ", name.casefold()).strip()


def _slips(typed: str, meant: str) -> float:
    """Count the letters added, lost, changed or swapped; 3 if they are too many to be slips."""
    if typed.replace(" ", "") == meant.replace(" ", ""):
        return 0
    if re.sub(_DOUBLED, r"\1", typed) == meant:
        return 1
    if len(typed) > 3 and f" {typed} " in f" {re.sub(_SIGN, ' ', meant)} ":
        return 2.5  # a whole word of a longer name
    shorter, longer = sorted((len(typed), len(meant)))
    allowed = (
        2 if shorter > 6 else int(longer > 3 or (longer == 3 and sorted(typed) == sorted(meant)))
    )
    if longer - shorter > allowed or re.findall(_SIGN, typed) != re.findall(_SIGN, meant):
        return 3
    return next((count for count in range(1, allowed + 1) if _within(typed, meant, count)), 3)


def _within(a: str, b: str, slips: int) -> bool:
    while a and a[:1] == b[:1]:
        a, b = a[1:], b[1:]
    if a == b or not slips:
        return a == b
    rests = [
        (a[1:], b),
        (a, b[1:]),
        (a[1:], b[1:]),
        *([(a[2:], b[2:])] if a[:2] == b[1::-1] else []),
    ]
    return any(_within(*rest, slips - 1) for rest in rests)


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


def check_time_limit(seconds: Any) -> None:
    if seconds is not None and not (is_number(seconds) and seconds > 0):
        raise LeastwiseError(f"time_limit must be a positive number of seconds, not {seconds!r}.")
