"""Numbers and dates that are stored as text, in the way that a model's training data were."""

import re

from leastwise.export.dates import days_of_digits
from leastwise.export.expressions import (
    TO_THE_END,
    Expression,
    Stage,
    Step,
    call,
    cases,
    chained,
    input_step,
    literal,
)
from leastwise.tables.cells.units import MULTIPLES, ignores_case
from leastwise.tables.source import Conventions

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec "
_LIKE_ASCII = {"\xa0": " ", "\u202f": " ", "\u2009": " ", "’": "'", "−": "-", "–": "-"}
_SECONDS = {"hour": 3600.0, "minute": 60.0, "second": 1.0}
_MARKS = "-/.,:"
# Digits alone; a quarter; a month; or a day, with any time on a clock of 24 hours.
_READABLE = r"9+|9999 a 9|9999 99?|(9+|a+) 9999|(9+ 9+|9+ a+|a+ 99?) 9+( 99? 99( 99)?)?"


def is_adorned(known: Conventions) -> bool:
    stated = known.unit, known.symbol, known.percent
    return known.decimal == "," or any(one is not None for one in stated)


def adorned_number(name: str, cell: Expression, known: Conventions) -> Expression:
    """Read a text such as $1,200, 7,5 or 74 bhp."""
    plain = call("text", cell)
    for character, usual in _LIKE_ASCII.items():
        plain = call("replaced", plain, character, usual)
    text = input_step(f"{name} text", call("trimmed", input_step(f"{name} as written", plain)))
    numeral = _without_unit(text, known.unit) if known.unit else text
    if symbol := known.symbol or ("%" if known.percent else ""):
        numeral = call("replaced", numeral, symbol, "")
    numeral = input_step(f"{name} numeral", call("squeezed", numeral))
    value = _parsed(name, numeral, known.decimal or ".")
    if known.percent in (None, 1.0):
        return value
    return value / cases((call("find", text, "%") > 0, 100.0), otherwise=1.0)


def can_read(layout: str) -> bool:
    """Tell whether dates that are laid out so can be read, as they cannot with a weekday or PM."""
    run_together = re.search("9aa|aa9", layout)
    return not run_together and re.fullmatch(_READABLE, " ".join(_parts(layout))) is not None


def spelt_date(name: str, cell: Expression, known: Conventions) -> Expression | None:
    """Read a text such as 31/01/2024 14:30, 31-Jan-24, 2024Q1 or 202401, as days since 1970."""
    layout = known.layout or ("99/99/9999" if known.order else None)
    if layout is None or not can_read(layout):
        return None
    if len(parts := _parts(layout)) == 1:
        return days_of_digits(name, call("number", cell), Stage.INPUT)
    quarterly = parts[1] == "a"
    parts, text = parts[::2] if quarterly else parts, call("plainly", cell)
    for mark in _MARKS + ("q" if quarterly else ""):
        text = call("replaced", text, mark, " ")
    words = _words(name, call("squeezed", text), len(parts))
    values = {
        role: _value_of(word, part)
        for role, word, part in zip(_roles(parts, known.order), words, parts, strict=False)
    }
    year, day = _with_century(values["year"], known.century), values.get("day", 1.0)
    month = 3.0 * values["month"] - 2.0 if quarterly else values["month"]
    digits = cases(
        (call("and", month <= 12.0, literal(day) <= 31.0), 10_000.0 * year + 100.0 * month + day)
    )
    days = days_of_digits(name, digits, Stage.INPUT)
    clock = [
        seconds * call("coalesce", values[role], cases((call("among", word, ""), 0.0)))
        for (role, seconds), word in zip(_SECONDS.items(), words[3:], strict=False)
    ]
    return (86_400.0 * days + chained("+", clock)) / 86_400.0 if clock else days


def _without_unit(text: Step, unit: str) -> Expression:
    """A bare number is in the unit, unless that only multiplies, as k does."""
    compared = call("lower", text) if ignores_case(unit) else text
    padded, size = call("joined", " " * (len(unit) + 1), compared), call("length", text)
    branches = []
    for ending in [*([f"{unit}s"] if len(unit) >= 3 else []), f"{unit}.", unit]:
        end = call("substring", padded, size + (len(unit) + 2 - len(ending)), len(ending))
        branches.append(
            (call("among", end, ending), call("substring", text, 1, size - len(ending)))
        )
    return cases(*branches) if unit in MULTIPLES else cases(*branches, otherwise=text)


def _parsed(name: str, numeral: Step, decimal: str) -> Expression:
    """A mark between thousands stands three digits before the point, so 1,5 is never 15."""
    point = call("find", call("joined", numeral, decimal), decimal)
    mark = input_step(f"{name} mark", call("substring", call("joined", "0000", numeral), point, 1))
    grouped = call("among", mark, *",. '".replace(decimal, "")), call("replaced", numeral, mark, "")
    digits = cases(grouped, otherwise=numeral)
    digits = digits if decimal == "." else call("replaced", digits, decimal, ".")
    return call("number", input_step(f"{name} digits", digits))


def _parts(layout: str) -> list[str]:
    return re.findall(r"9+|a+|[^-/.,: 9a]", layout)


def _roles(parts: list[str], order: str | None) -> list[str]:
    if parts[0] == "9999":
        return ["year", "month", "day", *_SECONDS]
    if len(parts) == 2:
        return ["month", "year"]
    month_first = parts[0].isalpha() or (order == "month-first" and parts[1].isdigit())
    return [*(("month", "day") if month_first else ("day", "month")), "year", *_SECONDS]


def _words(name: str, text: Expression, count: int) -> list[Step]:
    """The last holds all that is left."""
    words = []
    for number in range(1, count):
        text = input_step(f"{name} from part {number}", text)
        end = input_step(f"{name} mark {number}", call("find", call("joined", text, " "), " "))
        words.append(input_step(f"{name} part {number}", call("substring", text, 1, end - 1)))
        text = call("substring", text, end + 1, TO_THE_END)
    return [*words, input_step(f"{name} part {count}", text)]


def _value_of(word: Step, part: str) -> Step:
    if part.isdigit():
        return input_step(f"{word.title} value", call("number", word))
    place = call(
        "find", _MONTHS, call("joined", call("substring", call("joined", word, "???"), 1, 3), " ")
    )
    return input_step(f"{word.title} value", cases((place > 0, (place + 3.0) / 4.0)))


def _with_century(year: Step, first: int | None) -> Expression:
    if first is None:
        return year
    early = year + float(first // 100 * 100)
    return cases((year >= 100.0, year), (early >= float(first), early), otherwise=early + 100.0)
