"""A row's cells, read as the model's own columns were."""

from collections.abc import Callable, Collection, Mapping
from functools import cache

from leastwise.export import spellings
from leastwise.export.expressions import (
    LARGEST,
    NULL,
    Cell,
    Expression,
    Step,
    call,
    cases,
    input_step,
    is_null,
)
from leastwise.export.runtime import number
from leastwise.frame.levels import MISSING_LEVEL
from leastwise.tables.cells.readings import BLANK_TEXTS, NO_VALUE
from leastwise.tables.source import PLAIN_COLUMN, Conventions, Kind

_TRUTHS = {("true", "1"): ("true", "t", "yes", "y"), ("false", "0"): ("false", "f", "no", "n")}


class Inputs:
    """A number is itself, a truth value 0 or 1, and a date its days since 1970."""

    def __init__(
        self,
        kinds: Mapping[str, Kind],
        conventions: Mapping[str, Conventions],
        texts_of: Callable[[str], Collection[str]],
        needed: Collection[str],
    ) -> None:
        """`texts_of` gives the texts that the model knows as values of a column."""
        self.kinds, self._conventions, self._texts_of = kinds, conventions, texts_of
        self.cell = cache(lambda name: Cell(name, name in needed))
        self.value = cache(self._value)
        self._stored = cache(lambda name: input_step(name, self._number(name)))

    def conventions(self, name: str) -> Conventions:
        return self._conventions.get(name, PLAIN_COLUMN)

    def as_label(self, name: str) -> Expression:
        """Return a column as text, whatever its kind."""
        return self.value(name) if self.kinds[name] is Kind.TEXT else call("text", self.cell(name))

    def on_own_clocks(self, days: Step, name: str) -> Step:
        """Return days of a column as the clocks of its zone show them."""
        if (zone := self.conventions(name).local_zone) is None:
            return days
        return Step(f"{name} local", call("on_clocks", days, zone))

    def unreadable(self, name: str) -> Expression | None:
        """Return the condition that a null comes from a cell that is no gap, if one can."""
        known, cell = self.conventions(name), self.cell(name)
        if self.kinds[name] is Kind.TEXT:
            return None
        blanks = dict.fromkeys([*NO_VALUE, *map(str.lower, known.missing or ())])
        is_gap = call("among", call("plainly", cell), *blanks)
        if known.unit is not None:  # then any text that is no number in it is a gap
            is_gap = call("or", call("is_text", cell), is_gap)
        value = self._stored(name) if self.kinds[name] is Kind.NUMBER else self.value(name)
        return call("and", is_null(value), call("not", is_gap))

    def _value(self, name: str) -> Step:
        known, cell = self.conventions(name), self.cell(name)
        match self.kinds[name]:
            case Kind.TEXT:
                return input_step(name, self._label(name))
            case Kind.BOOLEAN:
                word = input_step(f"{name} text", call("plainly", cell))
                true, false = (
                    call("among", word, "true", "1", "1.0"),
                    call("among", word, "false", "0", "0.0"),
                )
                return input_step(name, cases((true, 1.0), (false, 0.0)))
            case Kind.DATE:
                return input_step(
                    name, call("duration", cell) if known.is_span else self._days(name)
                )
        stored = self._stored(name)
        codes = [(code, code) for code in map(number, known.missing or ()) if code == code]
        gaps = [(_between(stored, *ends), NULL) for ends in (*codes, *known.missing_ranges)]
        return input_step(name, cases(*gaps, otherwise=stored)) if gaps else stored

    def _label(self, name: str) -> Expression:
        known, texts = self.conventions(name), self._texts_of(name)
        text = input_step(f"{name} text", call("text", self.cell(name)))
        if known.tidied:
            spaced = input_step(f"{name} spaced", call("replaced", text, "\xa0", " "))
            text = input_step(f"{name} trimmed", call("trimmed", spaced))
        blanks = BLANK_TEXTS if known.missing is None else ("", *known.missing)
        branches: list[tuple[Expression, Expression | str]] = []
        if gaps := [blank for blank in blanks if blank not in texts]:
            branches.append((call("among", text, *gaps), NULL))
        code = call("coalesce", call("number", text), 2 * LARGEST)  # which is in no range
        branches += [(_between(code, *ends), NULL) for ends in known.missing_ranges]
        codes = {
            code: label for code, label in known.labels.items() if code not in known.value_labels
        }
        codes = _truth_labels(texts) | codes
        branches += [(call("among", text, code), label) for code, label in codes.items()]
        return cases(*branches, otherwise=text)

    def _number(self, name: str) -> Expression:
        known, cell = self.conventions(name), self.cell(name)
        if not spellings.is_adorned(known):
            return call("number", cell)
        adorned = spellings.adorned_number(name, cell, known)
        return cases((call("is_text", cell), adorned), otherwise=call("number", cell))

    def _days(self, name: str) -> Expression:
        known, cell = self.conventions(name), self.cell(name)
        if known.local_zone is not None:
            value = call("days_in_zone", cell, known.local_zone)
        else:
            value = call("days" if known.zone is None else "days_in_utc", cell)
            spelt = spellings.spelt_date(name, cell, known)
            value = value if spelt is None else call("coalesce", value, spelt)
        stated = [one.lower() for one in known.missing or ()]
        gaps = [(call("among", call("plainly", cell), *stated), NULL)] if stated else []
        return cases(*gaps, otherwise=value)


def _truth_labels(texts: Collection[str]) -> dict[str, str]:
    """A program that loads a file may store yes and no as truth values. Return their labels."""
    labels: dict[str, str] = {}
    for stored, words in _TRUTHS.items():
        if len(meant := [one for one in texts if one.lower() in words]) != 1:
            return {}
        labels |= {one: meant[0] for one in stored if one not in texts}
    return labels if set(texts) <= {*labels.values(), MISSING_LEVEL} else {}


def _between(value: Expression, low: float, high: float) -> Expression:
    if low == high:
        return call("==", value, low)
    return call("and", value >= max(low, -LARGEST), value <= min(high, LARGEST))
