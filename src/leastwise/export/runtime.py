"""What each operation means, in Python's standard library. An export copies those that it uses."""

import math
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from math import cos, exp, nan, sin, tanh
from typing import Any
from zoneinfo import ZoneInfo

__all__ = ["cos", "exp", "sin", "tanh"]


class ByLevel:
    """A table with an entry for each level. An entry is a number, or a further table."""

    def __init__(self, entries: Mapping[Any, Any], missing: Any, other: Any) -> None:
        self.entries, self.missing, self.other = entries, missing, other

    def __call__(self, key: Any, *further: Any) -> Any:
        entry = self.entries.get(key, self.other) if key == key else self.missing
        return entry(*further) if callable(entry) else entry


class ByKnot:
    """A table whose entries are joined by straight lines. It is flat past the ends."""

    def __init__(self, entries: Mapping[Any, Any], missing: Any) -> None:
        self.knots, self.entries, self.missing = list(entries), list(entries.values()), missing

    def __call__(self, key: float, *further: Any) -> Any:
        knots, entries = self.knots, self.entries
        after = bisect_right(knots, key)
        if not 0 < after < len(knots):
            entry = self.missing if key != key else entries[0] if after == 0 else entries[-1]
            return entry(*further) if callable(entry) else entry
        left, right = entries[after - 1], entries[after]
        left = left(*further) if callable(left) else left
        right = right(*further) if callable(right) else right
        return left + (right - left) * (key - knots[after - 1]) / (knots[after] - knots[after - 1])


class ByPiece:
    """A table whose entries each hold from one start to the next. The first has no lower end."""

    def __init__(self, entries: Mapping[Any, Any], missing: Any) -> None:
        self.starts, self.entries, self.missing = list(entries), list(entries.values()), missing

    def __call__(self, key: float, *further: Any) -> Any:
        entry = self.entries[bisect_right(self.starts, key, 1) - 1] if key == key else self.missing
        return entry(*further) if callable(entry) else entry


class Bumps:
    """A surface. Each row is a weight, and then the centre of a bump."""

    def __init__(self, rows: Sequence[Sequence[float]]) -> None:
        self.bumps = [(row[0], tuple(row[1:])) for row in rows]

    def __call__(self, *position: float) -> float:
        total = 0.0
        for weight, centre in self.bumps:
            distance = math.dist(position, centre)
            total += weight * (1 + distance) * exp(-distance)
        return total


def is_null(value: Any) -> bool:
    """Within this module nan stands for a missing value, in texts too."""
    return bool(value != value)


def coalesce(value: Any, otherwise: Any) -> Any:
    return value if value == value else otherwise


def among(value: Any, *choices: Any) -> bool:
    return value in choices


def number(cell: Any) -> float:
    """Read a finite number, which may be written as text."""
    try:
        value = float(cell)
    except (TypeError, ValueError):
        return nan
    return value if math.isfinite(value) and not (type(cell) is str and "_" in cell) else nan


def text(cell: Any) -> Any:
    """Read any cell as text. 7.0 is "7"."""
    if type(cell) is str:
        return cell
    if cell is None or str(cell) in ("nan", "NaN", "NaT", "<NA>"):
        return nan
    return str(cell).lower() if isinstance(cell, bool) else str(cell).removesuffix(".0")


def plainly(cell: Any) -> str:
    """Read any cell as text in small letters, which is empty for a missing value."""
    return str(coalesce(text(cell), "")).strip().lower()


def is_text(cell: Any) -> bool:
    return isinstance(cell, str)


def moment(cell: Any) -> datetime | None:
    """Read a date or a time, stored as such or written as 2024-01-31 14:30."""
    if not re.match(r"\d{4}-\d\d-\d\d", written := str(cell).strip()):
        return None
    try:
        return datetime.fromisoformat(written)
    except ValueError:
        return None


def days(cell: Any) -> float:
    """Return the days since 1970 of a date, or of a time that has no zone."""
    if (found := moment(cell)) is None or found.utcoffset():
        return nan
    return (found.replace(tzinfo=None) - datetime(1970, 1, 1)) / timedelta(days=1)


def days_in_utc(cell: Any) -> float:
    found = moment(cell)
    return days(cell) if found is None or found.tzinfo is None else found.timestamp() / 86400


def days_in_zone(cell: Any, zone: str) -> float:
    """A time that states no zone is on the clocks of this one."""
    if (found := moment(cell)) is None:
        return nan
    return found.replace(tzinfo=found.tzinfo or ZoneInfo(zone)).timestamp() / 86400


def on_clocks(days: float, zone: str) -> float:
    """Return the days since 1970 that the clocks of a zone show."""
    if days != days:
        return nan
    shown = datetime.fromtimestamp(days * 86400, ZoneInfo(zone)).replace(tzinfo=None)
    return (shown - datetime(1970, 1, 1)) / timedelta(days=1)


def duration(cell: Any) -> float:
    """Read a duration or a time of day, stored as such or written as 14:30, in days."""
    if isinstance(cell, timedelta):
        return cell / timedelta(days=1)
    written = cell.isoformat() if isinstance(cell, time) else str(cell).strip()
    if not (parts := re.fullmatch(r"(\d+):(\d\d)(?::(\d\d\.?\d*))?", written)):
        return nan
    return (3600 * int(parts[1]) + 60 * int(parts[2]) + float(parts[3] or 0)) / 86400


def calendar(days: float, part: str) -> float:
    if days != days:
        return nan
    return float(getattr((date(1970, 1, 1) + timedelta(days)).timetuple(), part))


def year(days: float) -> float:
    return calendar(days, "tm_year")


def month(days: float) -> float:
    return calendar(days, "tm_mon")


def day(days: float) -> float:
    return calendar(days, "tm_mday")


def yearday(days: float) -> float:
    return calendar(days, "tm_yday")


def floor(value: float) -> float:
    return value // 1.0


def clipped(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


def divide(above: float, below: float) -> float:
    return above / below if below else nan


def log(value: float) -> float:
    return math.log(value) if value > 0 else nan


def sqrt(value: float) -> float:
    return math.sqrt(value) if value >= 0 else nan


def power(base: float, exponent: float) -> float:
    real = base > 0 or (base == 0 and exponent >= 0) or (base < 0 and exponent % 1 == 0)
    return math.pow(base, exponent) if real and exponent == exponent else nan


def significant(value: float) -> float:
    """Numbers that agree to 15 digits are one level."""
    return float(f"{value:.15g}")


def written(value: float) -> Any:
    return f"{value + 0.0:.15g}" if value == value else nan


def lower(value: Any) -> Any:
    return value.lower() if value == value else nan


def trimmed(value: Any) -> Any:
    return value.strip() if value == value else nan


def squeezed(value: Any) -> Any:
    """Leave one space between words, and none around them."""
    return " ".join(value.split()) if value == value else nan


def replaced(value: Any, old: str, new: str) -> Any:
    return value.replace(old, new) if value == value else nan


def joined(first: Any, second: Any) -> Any:
    return first + second if first == first and second == second else nan


def length(value: Any) -> Any:
    return len(value) if value == value else nan


def find(value: Any, wanted: Any) -> Any:
    """Return where one text first stands in another, from 1; or 0."""
    return value.find(wanted) + 1 if value == value and wanted == wanted else nan


def substring(value: Any, start: Any, count: Any) -> Any:
    return value[start - 1 : start - 1 + count] if value == value else nan
