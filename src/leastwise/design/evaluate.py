"""Row-wise arithmetic: the value of an expression tree on some rows."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from typing import Any, cast

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.dates import date_part, stated_days
from leastwise.design.polynomials import Polynomials
from leastwise.errors import LeastwiseError
from leastwise.formula.functions import BASES, DATE_PARTS, INTERACTION, STANDARDISERS, settings
from leastwise.formula.syntax import (
    COMPARISONS,
    Call,
    Chain,
    Constant,
    Name,
    Node,
    Power,
    Prefix,
    names_in,
    spelled,
    unwrapped,
    walk,
)
from leastwise.frame.level_index import joined_labels
from leastwise.frame.rows import Rows
from leastwise.moments import double_double as dd
from leastwise.moments.double_double import Real
from leastwise.tables.cells.value_labels import code_text, no_answers, not_a_quantity
from leastwise.tables.source import Conventions, Kind

_MAX_EXACT_POWER = 64
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
}
# The same of a double-double, for functions that would magnify the loss of its low half.
_OF_BOTH_HALVES: dict[str, Callable[[Floats, Floats], Any]] = {
    "log": lambda x, low: np.log(x) + low / x,
    "log2": lambda x, low: np.log2(x) + low / x / np.log(2),
    "log10": lambda x, low: np.log10(x) + low / x / np.log(10),
    "log1p": lambda x, low: np.log1p(x) + low / (1 + x),
    "exp": lambda x, low: np.exp(x) * (1 + low),
    "sin": lambda x, low: np.sin(x) * np.cos(low) + np.cos(x) * np.sin(low),
    "cos": lambda x, low: np.cos(x) * np.cos(low) - np.sin(x) * np.sin(low),
}
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "&": np.logical_and,
    "|": np.logical_or,
}


def kind_of(node: Node, kinds: Mapping[str, Kind]) -> Kind:
    match unwrapped(node):
        case Name(name=name):
            return kinds[name]
        case Constant(value=str()) | Call(function="interaction"):
            return Kind.TEXT
        case Prefix(operator="!"):
            return Kind.BOOLEAN
        case Chain(rest=((sign, _), *_)) if sign in (*COMPARISONS, "&", "|"):
            return Kind.BOOLEAN
    return Kind.NUMBER


def is_rounded(node: Node) -> bool:
    """Tell whether some step is only ever done in float64."""
    for inner in walk(node):
        if isinstance(inner, Power) and whole_exponent(inner) is None:
            return True
        if isinstance(inner, Call) and inner.function in (*FUNCTIONS, *BASES):
            exact = settings(inner).get("raw")
            if not exact or not all(isinstance(a, Name | Constant) for a in inner.arguments):
                return True
    return False


@dataclass(frozen=True)
class Evaluator:
    """Gives finite values, or refuses with the expression and the row."""

    rows: Rows
    kinds: Mapping[str, Kind]
    conventions: Mapping[str, Conventions]
    states: Mapping[Node, Any]
    precise: bool

    def numbers(self, node: Node) -> Real:
        node = unwrapped(node)
        if kind_of(node, self.kinds) is Kind.TEXT:
            return self.finite(self._codes(node), node)
        if (name := self._column_of(node)) is not None:
            return self.column(name)
        with np.errstate(all="ignore"):
            return self.finite(self._compute(node), node)

    def column(self, name: str) -> Real:
        return self.rows.exact_numbers(name) if self.precise else self.rows.numbers(name)

    def labels(self, node: Node) -> pl.Series:
        """Return values that are to be taken as levels."""
        node = unwrapped(node)
        if (name := self._column_of(node)) is not None:
            return self.rows.series(name)
        if isinstance(node, Call) and node.function == INTERACTION:
            return joined_labels([self.labels(part) for part in node.arguments])
        values = dd.rounded(self.numbers(node))
        return pl.Series(values != 0 if kind_of(node, self.kinds) is Kind.BOOLEAN else values)

    def operand(self, node: Node) -> Real:
        """Return numbers on which arithmetic keeps this route's precision."""
        values = self.numbers(node)
        return dd.extended(values) if self.precise else values

    def basis(self, node: Call) -> Sequence[Real]:
        with np.errstate(over="ignore", invalid="ignore"):
            columns = self.basis_at(node, self.operand(node.arguments[0]))
        return [self.finite(column, node) for column in columns]

    def basis_at(self, node: Call, values: Real) -> Sequence[Real]:
        stated = settings(node)
        if stated.get("raw"):
            return list(accumulate([values] * stated["degree"], operator.mul))
        return cast(Sequence[Real], self.states[node].columns(dd.extended(values)))

    def finite(self, values: Real, node: Node) -> Real:
        finite = np.isfinite(dd.rounded(values))
        if finite.all():
            return values
        row = int(finite.argmin())
        inputs = {inner.name for inner in walk(node) if isinstance(inner, Name)}
        seen = ", ".join(f"{name} = {self.rows.series(name)[row]}" for name in sorted(inputs)[:4])
        raise LeastwiseError(
            f"{spelled(node)}, {self.rows.place(row)}: there is no finite value"
            f"{' for ' + seen if seen else ''}. Mend or remove the row, or change the transform."
        )

    def _column_of(self, node: Node) -> str | None:
        stated = self.rows.batch.stated
        return node.name if isinstance(node, Name) else stated.get(node) if stated else None

    def _compute(self, node: Node) -> Real:
        match node:
            case Constant():
                return np.full(len(self.rows), float(node.value))
            case Prefix(operator="!"):
                return cast(Real, (dd.rounded(self.numbers(node.operand)) == 0).astype(np.float64))
            case Prefix():
                values = self.numbers(node.operand)
                return -values if node.operator == "-" else values
            case Power() if (exponent := whole_exponent(node)) is not None:
                return _whole_power(self.operand(node.base), exponent)
            case Power():
                return dd.rounded(self.numbers(node.base)) ** dd.rounded(
                    self.numbers(node.exponent)
                )
            case Chain(rest=((sign, other),)) if sign in COMPARISONS:
                return cast(Real, self._compare(node.first, sign, other).astype(np.float64))
            case Chain(rest=(("&" | "|" as sign, _), *_)):
                parts = [node.first, *(operand for _, operand in node.rest)]
                truth = reduce(OPERATORS[sign], (dd.rounded(self.numbers(p)) for p in parts))
                return truth.astype(np.float64)
            case Chain():
                _refuse_mixed_zones(self._date_types(node), [node])
                total = self.operand(node.first)
                for sign, operand in node.rest:
                    total = OPERATORS[sign](total, self.numbers(operand))
                return total
        assert isinstance(node, Call)
        if node.function in STANDARDISERS:
            state: Polynomials = self.states[node]
            centred = self.operand(node.arguments[0]) - state.origin - state.centres[0]
            return centred if node.function == "center" else centred / state.deviation
        if node.function in DATE_PARTS:
            dates = unwrapped(node.arguments[0])
            known = self.conventions.get(dates.name) if isinstance(dates, Name) else None
            return date_part(node.function, spelled(dates), self.labels(dates), known)
        arguments = [self.numbers(argument) for argument in node.arguments]
        if node.function in _OF_BOTH_HALVES and isinstance(x := arguments[0], dd.DoubleDouble):
            return np.asarray(_OF_BOTH_HALVES[node.function](x.high, x.low))
        if node.function in FUNCTIONS:
            return np.asarray(FUNCTIONS[node.function](dd.rounded(arguments[0])))
        if node.function == "pmin":
            return -reduce(dd.maximum, (-argument for argument in arguments))
        return reduce(
            dd.maximum, [*arguments, -arguments[0]] if node.function == "abs" else arguments
        )

    def _compare(self, left: Node, sign: str, right: Node) -> Any:
        sides = (unwrapped(left), unwrapped(right))
        if sign in ("==", "!="):
            sides = with_code_as_level(*sides, self.conventions)
        kinds = {kind_of(side, self.kinds) for side in sides}
        if kinds == {Kind.TEXT} and sign in ("==", "!="):
            return OPERATORS[sign](*map(self._texts, sides)).to_numpy()
        # Compared in float64 on both routes, so that the rows chosen never depend on the route.
        plain = replace(self, precise=False)
        types = [self.rows.batch.frame.get_column(name).dtype for name in names_in(*sides)]
        dates = self._date_types(*sides)
        _refuse_mixed_zones(dates, sides)
        values = [
            stated_days(side.value, dates[0])
            if dates and isinstance(side, Constant) and isinstance(side.value, str)
            else dd.rounded(plain.numbers(side))
            for side in sides
        ]
        if set(types) == {pl.Float32()}:  # as in pandas, a float32 0.1 is not above 0.1
            return OPERATORS[sign](*(np.asarray(side, np.float32) for side in values))
        return OPERATORS[sign](*values)

    def _date_types(self, *nodes: Node) -> list[pl.DataType]:
        """Return the types of the dates that are compared, added or subtracted as they are."""
        types = []
        for node in map(unwrapped, nodes):
            if isinstance(node, Chain) and kind_of(node, self.kinds) is Kind.NUMBER:
                types += self._date_types(node.first, *(operand for _, operand in node.rest))
            elif isinstance(node, Name) and self.kinds[node.name] is Kind.DATE:
                types.append(self.rows.batch.frame.get_column(node.name).dtype)
        return types

    def _codes(self, node: Node) -> Floats:
        """Return the codes behind the levels of a Stata or SPSS column."""
        if not (
            isinstance(node, Name) and (known := self.conventions.get(node.name)) and known.codes
        ):
            raise self._not_numbers(node)
        codes = self.labels(node).cast(pl.String).replace(known.value_labels, known.codes)
        if unanswered := no_answers(known.labels, set(codes.unique())):
            place = self.rows.place((codes == (code := unanswered[0])).arg_true()[0])
            raise not_a_quantity(node.name, place, code, known.labels[code])
        return codes.cast(pl.Float64, strict=False).to_numpy()

    def _texts(self, node: Node) -> pl.Series:
        if isinstance(node, Constant):
            return pl.repeat(node.value, len(self.rows), dtype=pl.String, eager=True)
        return self.labels(node).cast(pl.String)

    def _not_numbers(self, node: Node) -> LeastwiseError:
        if not isinstance(node, Name):
            return LeastwiseError(
                f"{spelled(node)} is text where a number is needed. "
                "Put a column's name in backticks; compare text with == or !=."
            )
        example = f" ({self.rows.place(0)}: {self.labels(node)[0]!r})" if len(self.rows) else ""
        return LeastwiseError(
            f"column {node.name!r} holds text{example} where a number is needed. "
            f'For one level as 0 or 1, write I({spelled(node)} == "level").'
        )


def with_code_as_level(
    left: Node, right: Node, conventions: Mapping[str, Conventions]
) -> tuple[Node, Node]:
    """Turn the sides of `region == 2` into those of `region == "South"`, if 2 has that label."""
    column, other = (right, left) if isinstance(right, Name) else (left, right)
    known = conventions.get(column.name) if isinstance(column, Name) else None
    match other:
        case Constant(value=value) if known and value not in known.value_labels:
            code = code_text(value)
        case Prefix(operator="-", operand=Constant(value=float(value))):
            code = code_text(-value)
        case _:
            return left, right
    if known is None or code not in known.codes:
        return left, right
    return column, Constant(known.labels[code])


def whole_exponent(node: Power) -> int | None:
    match node.exponent:
        case Constant(value=float(value)) if value.is_integer() and 0 < value <= _MAX_EXACT_POWER:
            return int(value)
    return None


def _whole_power(base: Real, exponent: int) -> Real:
    if exponent == 1:
        return base
    half = _whole_power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def _refuse_mixed_zones(types: Sequence[pl.DataType], nodes: Sequence[Node]) -> None:
    zones = {getattr(one, "time_zone", None) for one in types if one in (pl.Date, pl.Datetime)}
    if None in zones and zones - {None, "UTC"}:
        raise LeastwiseError(
            f"{' and '.join(map(spelled, nodes))}: only one of these times has a zone. "
            "Give one to all, or to none."
        )
