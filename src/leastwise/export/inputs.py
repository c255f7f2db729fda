"""A row's cells, read as the model's own columns were."""

from collections.abc import Callable, Mapping
from functools import cache

from leastwise.export.dates import days_of_digits
from leastwise.export.expressions import (
    NULL,
    Cell,
    Expression,
    Stage,
    Step,
    call,
    cases,
    is_null,
)
from leastwise.export.runtime import number
from leastwise.tables.cells.readings import NO_VALUE
from leastwise.tables.cells.units import MULTIPLES
from leastwise.tables.source import PLAIN_COLUMN, Conventions, Kind

BLANK_TEXTS = ("", "NA")
"""What a file has for a missing text."""
_SIGNS = ("$", "€", "£", "¥", "₹")
_ANY_LENGTH = 999


class Inputs:
    """A number is itself, a truth value 0 or 1, and a date its days since 1970."""

    def __init__(
        self,
        kinds: Mapping[str, Kind],
        conventions: Mapping[str, Conventions],
        is_level: Callable[[str, str], bool],
        needed: Callable[[str], bool],
    ) -> None:
        """`is_level` tells whether the model knows a text as a value of a column."""
        self.kinds, self._conventions, self._is_level = kinds, conventions, is_level
        self.cell = cache(lambda name: Cell(name, needed(name)))
        self.value, self.as_text = cache(self._value), cache(self._as_text)
        self._stored = cache(lambda name: _step(name, self._number(name)))

    def conventions(self, name: str) -> Conventions:
        return self._conventions.get(name, PLAIN_COLUMN)

    def as_label(self, name: str) -> Expression:
        """Return a column as text, whatever its kind."""
        return self.value(name) if self.kinds[name] is Kind.TEXT else self.as_text(name)

    def on_own_clocks(self, days: Step, name: str) -> Step:
        """Return days of a column as the clocks of its zone show them."""
        if (zone := self.conventions(name).zone) in (None, "UTC"):
            return days
        return Step(f"{name} local", call("on_clocks", days, str(zone)))

    def unreadable(self, name: str) -> Expression | None:
        """Return the condition that a null comes from a cell that is not empty, if one can."""
        known = self.conventions(name)
        if self.kinds[name] is Kind.TEXT or known.unit is not None:
            return None
        blanks = dict.fromkeys([*NO_VALUE, *map(str.lower, known.missing or ())])
        blank = call("among", call("plainly", self.cell(name)), *blanks)
        value = self._stored(name) if self.kinds[name] is Kind.NUMBER else self.value(name)
        return call("and", is_null(value), call("not", blank))

    def _as_text(self, name: str) -> Expression:
        return call("text", self.cell(name))

    def _value(self, name: str) -> Step:
        known = self.conventions(name)
        match self.kinds[name]:
            case Kind.TEXT:
                value = self._label(name)
            case Kind.BOOLEAN:
                word = _step(f"{name} text", call("lower", self.as_text(name)))
                value = cases(
                    (call("among", word, "true", "1"), 1.0),
                    (call("among", word, "false", "0"), 0.0),
                )
            case Kind.DATE if known.temporal in ("time", "duration"):
                value = call("duration", self.cell(name))
            case Kind.DATE:
                value = self._days(name)
            case _:
                stored, ranges = self._stored(name), _missing_ranges(known)
                if not ranges:
                    return stored
                value = cases(
                    *((_between(stored, *ends), NULL) for ends in ranges), otherwise=stored
                )
        return _step(name, value)

    def _label(self, name: str) -> Expression:
        known, text = self.conventions(name), _step(f"{name} text", self.as_text(name))
        blanks = BLANK_TEXTS if known.missing is None else ("", *known.missing)
        branches: list[tuple[Expression, Expression | str]] = []
        if gaps := [blank for blank in blanks if not self._is_level(name, blank)]:
            branches.append((call("among", text, *gaps), NULL))
        code = call("coalesce", call("number", text), 1e308)
        for low, high in known.missing_ranges:
            branches.append((_between(code, low, min(high, 1e307)), NULL))
        codes = (pair for pair in known.labels.items() if pair[0] not in known.value_labels)
        branches += [(call("among", text, code), label) for code, label in codes]
        return cases(*branches, otherwise=text)

    def _number(self, name: str) -> Expression:
        known, cell = self.conventions(name), self.cell(name)
        if known.unit is None and known.percent is None and known.decimal != ",":
            return call("number", cell)
        text, unit = _step(f"{name} text", call("plainly", cell)), (known.unit or "").lower()
        numeral: Expression = text
        plural = [f"{unit}s"] if len(unit) >= 3 else []
        for mark in filter(None, [*plural, unit, *(["%"] if known.percent else _SIGNS), " "]):
            numeral = call("replaced", numeral, mark, "")
        value = _parsed(name, _step(f"{name} numeral", numeral), known.decimal or ".")
        if known.percent not in (None, 1.0):
            value = value / cases((call("find", text, "%") > 0, 100.0), otherwise=1.0)
        if known.unit in MULTIPLES:  # a bare number is then in another unit
            value = cases((call("find", text, unit) > 0, value))
        return cases((call("is_text", cell), value), otherwise=call("number", cell))

    def _days(self, name: str) -> Expression:
        known, cell = self.conventions(name), self.cell(name)
        text = _step(f"{name} text", call("squeezed", self.as_text(name)))
        month = cases((call("==", call("length", text), 7), call("replaced", text, "-", "")))
        digits = call("number", _step(f"{name} numeral", call("coalesce", month, text)))
        if known.order is not None:
            digits = call("coalesce", _digits_in_order(name, text, known), digits)
        spelt = days_of_digits(name, digits, Stage.INPUT)
        if known.zone in (None, "UTC"):
            value = call("coalesce", call("days", cell), spelt)
        else:
            value = call("days_in_zone", cell, str(known.zone))
        stated = [(call("among", text, *known.missing), NULL)] if known.missing else []
        return cases(*stated, otherwise=value)


def _step(title: str, value: Expression) -> Step:
    return Step(title, value, Stage.INPUT)


def _parsed(name: str, numeral: Step, decimal: str) -> Expression:
    """A mark between thousands stands three digits before the point, so 1,5 is never 15."""
    thousands = "." if decimal == "," else ","
    point = call("find", call("joined", numeral, decimal), decimal)
    mark = call("substring", call("joined", "    ", numeral), point, 1)
    grouped = call("among", mark, thousands), call("replaced", numeral, thousands, "")
    digits = cases(grouped, otherwise=numeral)
    digits = digits if decimal == "." else call("replaced", digits, decimal, ".")
    return call("number", _step(f"{name} digits", digits))


def _between(value: Expression, low: float, high: float) -> Expression:
    if low == high:
        return call("==", value, low)
    return call("and", value >= max(low, -1e308), value <= min(high, 1e308))


def _missing_ranges(known: Conventions) -> list[tuple[float, float]]:
    codes = [code for code in map(number, known.missing or ()) if code == code]
    return [*((code, code) for code in codes), *known.missing_ranges]


def _digits_in_order(name: str, text: Step, known: Conventions) -> Expression:
    """Turn 31/01/2024 or 1-31-24 into 20240131."""
    rest: Expression = call("replaced", call("replaced", text, "-", "/"), ".", "/")
    numbers = []
    for part in ("first", "second"):
        rest = _step(f"{name} from {part}", rest)
        end = _step(f"{name} {part} mark", call("find", call("joined", rest, "/"), "/"))
        numbers.append(_step(f"{name} {part}", call("substring", rest, 1, end - 1)))
        rest = call("substring", rest, end + 1, _ANY_LENGTH)
    day, month = (
        call("number", one) for one in numbers[:: 1 if known.order == "day-first" else -1]
    )
    year: Expression = _step(f"{name} year", call("number", _step(f"{name} third", rest)))
    if known.century is not None:
        first = year + float(known.century // 100 * 100)
        year = cases(
            (year >= 100.0, year), (first >= known.century + 0.0, first), otherwise=first + 100.0
        )
    return cases((day <= 31.0, 10_000.0 * year + 100.0 * month + day))
