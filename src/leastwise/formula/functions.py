"""The functions that a formula may call: their settings, and where each may stand."""

import math
from collections.abc import Callable
from typing import Any

from leastwise.errors import listed
from leastwise.formula.syntax import (
    Call,
    Chain,
    Constant,
    Dot,
    Lagged,
    Name,
    Node,
    Prefix,
    children,
    fault,
    names_in,
    spelled,
    walk,
)
from leastwise.habits import FUNCTIONS, our_way

ROW_WISE = ("I", "log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "tanh")
EXTREMES = ("pmin", "pmax")
STANDARDISERS = ("center", "scale")
BASES = ("poly", "bs", "ns")
NUMBER, DATE, WORD = "number", "date", "word"
READERS = (NUMBER, DATE)
FACTORS = ("C", "factor", "ordinal", WORD)
DAYS_OF_YEAR = ("monthday", "nthday", "lastday")
YEARLY_PARTS = ("month", "week", "yearday", *DAYS_OF_YEAR)
DATE_PARTS = ("year", "weekday", "hour", *YEARLY_PARTS)
INTERACTION = "interaction"
SMOOTH, MISSING = "s", "missing"
LAG, DIFF = LAGS = "lag", "diff"
_WHOLE_TERMS = (*BASES, *FACTORS, SMOOTH, MISSING)
_KNOWN: tuple[str, ...] = (*ROW_WISE, *EXTREMES, *STANDARDISERS, *_WHOLE_TERMS, *DATE_PARTS)
_KNOWN += (*READERS, *LAGS, INTERACTION, "offset", "c")
SHAPES = {"increasing": 1, "decreasing": -1}
MAX_KNOTS, MAX_CENTRES = 200, 1000
MAX_DEGREE = 30
MAX_WORDS = 20
MAX_STEPS = 1_000_000
MAX_SPLINE_COLUMNS = 500

# Each function's settings and their defaults, in the order that they may be given without names.
_SETTINGS: dict[str, dict[str, Any]] = {
    "poly": {"degree": 1, "raw": False},
    "bs": {"df": None, "knots": None, "degree": 3},
    "ns": {"df": None, "knots": None},
    SMOOTH: {"period": None, "k": None, "shape": None},
    WORD: {"words": 1},
    LAG: {"steps": 1},
    DIFF: {"steps": 1},
    "C": {"base": None, "coding": "treatment"},
    "factor": {"base": None, "coding": "treatment"},
}


def _whole(most: int, least: int = 1) -> tuple[str, Callable[[Any], bool]]:
    return (
        f"a whole number from {least} to {most}",
        lambda value: isinstance(value, float) and value.is_integer() and least <= value <= most,
    )


_DEMANDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "degree": _whole(MAX_DEGREE),
    "df": _whole(MAX_SPLINE_COLUMNS),
    "words": _whole(MAX_WORDS),
    "steps": _whole(MAX_STEPS),
    "k": _whole(MAX_KNOTS, least=2),
    "k of a surface": _whole(MAX_CENTRES, least=2),
    "period": (
        "a positive number",
        lambda value: isinstance(value, float) and 0 < value < math.inf,
    ),
    "shape": ('"increasing" or "decreasing"', lambda value: value in list(SHAPES)),
    "raw": ("TRUE or FALSE", lambda value: isinstance(value, bool)),
    "base": ('a level, such as "oak"', lambda value: isinstance(value, str | float | bool)),
    "coding": ('"treatment" or "sum"', lambda value: value in ("treatment", "sum")),
    "knots": (
        f"up to {MAX_SPLINE_COLUMNS} numbers, such as c(10, 20)",
        lambda value: (
            len(_each(value)) <= MAX_SPLINE_COLUMNS
            and all(isinstance(knot, float) for knot in _each(value))
        ),
    ),
}


def require_known(text: str, function: str, at: int) -> None:
    if function not in _KNOWN:
        name = function if function in FUNCTIONS else function.rpartition(".")[2]
        similar = () if hasattr(math, name) and name not in _KNOWN else _KNOWN
        otherwise = " Add the values as a column, or put a name with brackets in backticks."
        hint = our_way(name, FUNCTIONS, similar) or otherwise
        raise fault(text, at, f"there is no function {function!r} in formulas.{hint}")


def settings(call: Call) -> dict[str, Any]:
    """Return the settings of a call that has passed `check`, with the defaults filled in."""
    if call.function == "ordinal":
        stated = [level for node in call.arguments[1:] for level in _each(_literal(node))]
        return {"base": None, "coding": "cumulative", "order": stated}
    found = _SETTINGS.get(call.function, {}) | {k: _literal(node) for k, node in _given(call)}
    if found.get("knots") is not None:
        found["knots"] = sorted(_each(found["knots"]))
    counts = ("df", "degree", "k", "words", "steps")
    return {k: int(v) if k in counts and v else v for k, v in found.items()}


def lagged(text: str, call: Call) -> Lagged:
    """Return the column that a call of `lag` or `diff` stands for."""
    for node in (node for value in call.arguments[:1] for node in walk(value)):
        if isinstance(node, Call) and node.function in (*STANDARDISERS, *_WHOLE_TERMS):
            inside = f"{node.function}({call.function}(x))"
            raise fault(text, node.at, f"put {call.function}() on the inside, as {inside}.")
    _check_call(text, call)
    return Lagged(spelled(call), call, at=call.at)


def words_of(factor: Node) -> int:
    """Return how many of a text's first words make a factor's level; 0 for all of it."""
    return settings(factor)["words"] if isinstance(factor, Call) and factor.function == WORD else 0


def is_smooth(node: Node) -> bool:
    return isinstance(node, Call) and node.function == SMOOTH


def is_surface(node: Node) -> bool:
    return is_smooth(node) and len(margins_of(node)) > 2


def sign_of(smooth: Node) -> int:
    """Return 1 for a curve that must never fall, -1 for one that must never rise, or else 0."""
    assert isinstance(smooth, Call)
    return SHAPES.get(settings(smooth)["shape"], 0)


def margins_of(smooth: Node) -> tuple[Node, ...]:
    """Return the variables of an `s()`."""
    assert isinstance(smooth, Call)
    return smooth.arguments


def check(text: str, node: Node, whole_term: bool = False) -> None:
    """Refuse what cannot be computed row by row. Factors and bases must be whole variables."""
    match node:
        case Dot():
            raise fault(text, node.at, "'.' stands for terms, and cannot be used in arithmetic.")
        case Chain(rest=((":", _), *_)):
            raise fault(text, node.at, "':' joins terms; in arithmetic, multiply with *.")
        case Chain() if any(operator == "||" for operator, _ in node.rest):
            raise fault(text, node.at, "'||' is for random terms, as (x || g); for 'or', use |.")
        case Call(function="c"):
            raise fault(text, node.at, "a list of values can only state knots or levels.")
        case Call(function=name) if name == "offset" or (name in _WHOLE_TERMS and not whole_term):
            raise fault(text, node.at, f"{name}() must stand as a term of its own, right of '~'.")
        case Call():
            _check_call(text, node)
        case _:
            for child in children(node):
                check(text, child)


def _check_call(text: str, call: Call) -> None:
    name = call.function
    values = call.arguments if name in (*EXTREMES, SMOOTH, INTERACTION) else call.arguments[:1]
    if len(values) < (2 if name in (*EXTREMES, INTERACTION) else 1):
        raise fault(text, call.at, f"{name}() is missing a value to work on.")
    for value in values:
        factor = isinstance(value, Call) and value.function in ("C", "factor", WORD)
        check(text, value, whole_term=factor and name == SMOOTH)
    if name == SMOOTH:
        _check_smooth(text, call)
    of_columns = name in (MISSING, WORD, INTERACTION, *READERS)
    if of_columns and not all(isinstance(value, Name) for value in values):
        raise fault(text, call.at, f"{name}() takes the name of a column.")
    if name not in ROW_WISE + EXTREMES and not names_in(*values):
        raise fault(text, call.at, f"{name}() needs a column. Quotes are for levels, not names.")
    if name == "ordinal" and not call.keywords:
        if None in settings(call)["order"]:
            raise fault(text, call.at, 'state the levels in quotes: ordinal(cut, "Fair", "Good").')
        return
    allowed = _SETTINGS.get(name, {})
    takes = f"takes the settings {listed(list(allowed))}" if allowed else "takes no settings"
    if len(call.arguments) > len(values) + len(allowed):
        raise fault(text, call.arguments[-1].at, f"too many arguments: {name}() {takes}.")
    keys = [key for key, _ in _given(call)]
    for key, node in _given(call):
        if key not in allowed or keys.count(key) > 1:
            raise fault(text, node.at, f"{key!r} is out of place: {name}() {takes}.")
        demand, holds = _DEMANDS["k of a surface" if key == "k" and is_surface(call) else key]
        if isinstance(node, Name) and node.name in FUNCTIONS:
            raise fault(text, node.at, f"{node.name} is no setting. Use {FUNCTIONS[node.name]}.")
        if not holds(_literal(node)):
            raise fault(text, node.at, f"{key} of {name}() must be {demand}.")
    found = settings(call)
    if "df" in keys and "knots" in keys:
        raise fault(text, call.at, f"give {name}() either df or knots, not both.")
    if name == "bs" and "df" in keys and found["df"] < found["degree"]:
        raise fault(text, call.at, f"df of bs() must be at least its degree, {found['degree']}.")


def _check_smooth(text: str, call: Call) -> None:
    others = call.arguments[1:]
    if others and not all(map(names_in, call.arguments)):
        raise fault(text, call.at, "s() takes columns, then settings by name: s(x, period=24).")
    if len(set(call.arguments)) < len(call.arguments):
        raise fault(text, call.at, "s() takes different variables; leave out the repeat.")
    if others and "period" in dict(call.keywords):
        message = "only a curve takes a period, and its pairs follow it: s(x, period=24) + s(x, g)."
        raise fault(text, call.at, message)
    if "shape" in dict(call.keywords) and (others or "period" in dict(call.keywords)):
        message = "only a curve with no period takes a shape, and its pairs follow it: s(x, shape="
        raise fault(text, call.at, f'{message}"increasing") + s(x, g).')
    for value in call.arguments:
        if isinstance(value, Call) and value.function in ("C", "factor") and _given(value):
            raise fault(text, value.at, "s() shrinks all levels alike, with no base or coding.")


def _given(call: Call) -> list[tuple[str, Node]]:
    names = {} if call.function == SMOOTH else _SETTINGS.get(call.function, {})
    return [*zip(names, call.arguments[1:], strict=False), *call.keywords]


def _literal(node: Node) -> Any:
    """Return the value that a node states outright, or None."""
    match node:
        case Constant(value=value):
            return value
        case Prefix(operator="-", operand=Constant(value=float(number))):
            return -number
        case Chain(rest=(("*", other),)):
            left, right = _literal(node.first), _literal(other)
            return left * right if isinstance(left, float) and isinstance(right, float) else None
        case Call(function="c", keywords=()):
            values = [_literal(argument) for argument in node.arguments]
            return None if any(isinstance(value, list) for value in values) else values
    return None


def _each(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
