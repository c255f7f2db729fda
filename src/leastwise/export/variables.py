"""A formula's variables as expressions: its arithmetic, and the keys of its levels and knots."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from leastwise.design.dates import from_days, stated_days, to_days
from leastwise.design.evaluate import kind_of, whole_exponent, with_code_as_level
from leastwise.design.polynomials import Polynomials
from leastwise.design.recipe import Recipe
from leastwise.design.response import LOG_BASES
from leastwise.errors import LeastwiseError, counted
from leastwise.export import dates
from leastwise.export.expressions import (
    NULL,
    TO_THE_END,
    Expression,
    Literal,
    Stage,
    Step,
    Value,
    as_float32,
    call,
    cases,
    chained,
    clipped,
    input_step,
    is_null,
    literal,
    log1p,
    named,
)
from leastwise.export.inputs import Inputs
from leastwise.export.runtime import number
from leastwise.formula.functions import DATE_PARTS, EXTREMES, INTERACTION, MISSING, STANDARDISERS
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
)
from leastwise.frame.levels import MISSING_LEVEL
from leastwise.tables.cells.value_labels import no_answers
from leastwise.tables.source import Kind

_LONG = 1e15  # a spreadsheet keeps 15 digits


class Variables:
    """`filled` asks for the value that ordinary terms see, after the recipe's repairs."""

    def __init__(self, recipe: Recipe, inputs: Inputs) -> None:
        self.recipe, self.inputs = recipe, inputs
        self.column, self._steps = cache(self._column), cache(self._step)

    def number(self, node: Node, filled: bool) -> Expression:
        """Return a step or a literal, which is null outside a function's domain."""
        node = unwrapped(node)
        return self._steps(
            node, filled and not self.recipe.repairs.fills.keys().isdisjoint(names_in(node))
        )

    def level_key(
        self, node: Node, labels: Sequence[str], words: int, filled: bool
    ) -> tuple[Expression, list[Value]]:
        """Return what tells a row's level, and its value for each of some labels."""
        node = unwrapped(node)
        kind = kind_of(node, self.recipe.kinds)
        if words:
            return _first_words(
                spelled(node), self.inputs.as_label(names_in(node)[0]), words
            ), list(labels)
        if kind is Kind.TEXT:
            return self._text(node, filled), list(labels)
        value = self.number(node, filled)
        if kind is Kind.BOOLEAN:
            return value, [float(label.lower() == "true") for label in labels]
        if kind is Kind.DATE:
            [name] = names_in(node)
            days = to_days(pl.Series(name, labels), self.inputs.conventions(name))
            return dates.milliseconds(value), np.rint(days * 86_400_000).tolist()
        keys = np.array(labels, np.float64)
        if isinstance(node, Name) and node.name in self.recipe.single:
            return as_float32(value), keys.astype(np.float32).tolist()
        if np.abs(keys).max(initial=0) < _LONG:
            is_whole = isinstance(node, Call) and node.function in DATE_PARTS
            return value if is_whole else call("significant", value), keys.tolist()
        if isinstance(node, Name) and all(label.lstrip("-").isdigit() for label in labels):
            return self.inputs.as_label(node.name), list(labels)
        return value, keys.tolist()

    def joined_labels(self, parts: Sequence[Node], mark: str, filled: bool) -> Expression:
        texts = [one for part in parts for one in (mark, self._written(part, filled))]
        return chained("joined", texts[1:])

    def _column(self, name: str, filled: bool) -> Step:
        value, repairs = self.inputs.value(name), self.recipe.repairs
        if not filled or name not in repairs.fills:
            return value
        fill: Value = repairs.fills[name]
        if (kind := self.recipe.kinds[name]) in (Kind.TEXT, Kind.BOOLEAN):
            fill = MISSING_LEVEL if kind is Kind.TEXT else float(repairs.fills[name] >= 0.5)
        held = clipped(value, *repairs.limits.get(name, (-math.inf, math.inf)))
        return Step(f"{name} filled", call("coalesce", held, fill))

    def _step(self, node: Node, filled: bool) -> Expression:
        if isinstance(node, Name) and self.recipe.kinds[node.name] is not Kind.TEXT:
            return self.column(node.name, filled)
        return named(spelled(node), self._computed(node, filled))

    def _computed(self, node: Node, filled: bool) -> Expression:
        match node:
            case Name(name=name):
                return self._codes(name, filled)
            case Constant(value=value):
                return Literal(float(value))
            case Prefix(operator="!"):
                operand = self.number(node.operand, filled)
                return _truth(call("==", operand, 0.0), [operand])
            case Prefix():
                operand = self.number(node.operand, filled)
                if node.operator == "+":
                    return operand
                return (
                    Literal(-float(operand.value))
                    if isinstance(operand, Literal)
                    else -1.0 * operand
                )
            case Power() if (exponent := whole_exponent(node)) is not None:
                return call("whole_power", self.number(node.base, filled), exponent)
            case Power():
                return call(
                    "power", self.number(node.base, filled), self.number(node.exponent, filled)
                )
            case Chain(rest=((sign, other),)) if sign in COMPARISONS:
                return self._comparison(node.first, sign, other, filled)
            case Chain(rest=(("&" | "|" as sign, _), *_)):
                parts = [
                    self.number(one, filled) for one in (node.first, *(r[1] for r in node.rest))
                ]
                truths = [call("abs", part) > 0.0 for part in parts]
                return _truth(chained("and" if sign == "&" else "or", truths), parts)
            case Chain():
                return self._arithmetic(node, filled)
        assert isinstance(node, Call)
        return self._function(node, filled)

    def _arithmetic(self, node: Chain, filled: bool) -> Expression:
        total = self.number(node.first, filled)
        for place, (sign, operand) in enumerate(node.rest, 1):
            value = self.number(operand, filled)
            total = total / value if sign == "/" else call(sign, total, value)
            total = total if place % 20 else named("so far", total)  # which bounds the depth
        return total

    def _function(self, node: Call, filled: bool) -> Expression:
        function = node.function
        if function == MISSING:
            return cases((is_null(self.inputs.value(names_in(node)[0])), 1.0), otherwise=0.0)
        if function in DATE_PARTS:
            return dates.date_part(function, self._on_own_clocks(names_in(node)[0], filled))
        value, *others = (self.number(argument, filled) for argument in node.arguments)
        if function in STANDARDISERS:
            state = self.recipe.states[node]
            assert isinstance(state, Polynomials)
            centred = value - state.origin - state.centres[0]
            return centred if function == "center" else centred / state.deviation
        if function in EXTREMES:
            for other in others:
                low, high = (value, other) if function == "pmin" else (other, value)
                value = named(function, cases((low <= high, value), (low > high, other)))
            return value
        if function == "log1p":
            return log1p(value)
        if function in LOG_BASES:
            return call("log", value) / math.log(LOG_BASES[function])
        return call(function, value)

    def _on_own_clocks(self, name: str, filled: bool) -> Step:
        value, known = self.column(name, filled), self.inputs.conventions(name)
        if known.periods and self.recipe.kinds[name] is Kind.NUMBER:
            return Step(f"{name} days", dates.days_of_period(name, value, known.periods))
        return self.inputs.on_own_clocks(value, name)

    def _comparison(self, left: Node, sign: str, right: Node, filled: bool) -> Expression:
        kinds, sides = self.recipe.kinds, (unwrapped(left), unwrapped(right))
        if sign in ("==", "!="):
            sides = with_code_as_level(*sides, self.recipe.conventions)
        if sign in ("==", "!=") and {kind_of(side, kinds) for side in sides} == {Kind.TEXT}:
            values = [self._text(side, filled) for side in sides]
            holds = call("among", *values)
        else:
            dated = [name for name in names_in(*sides) if kinds[name] is Kind.DATE]
            values = [self._compared(side, dated, filled) for side in sides]
            if self.recipe.single and self.recipe.single.issuperset(names_in(*sides)):
                values = [
                    named(spelled(s), as_float32(one)) for s, one in zip(sides, values, strict=True)
                ]
            holds = call("==" if sign == "!=" else sign, *values)
        return _truth(call("not", holds) if sign == "!=" else holds, values)

    def _compared(self, side: Node, dated: Sequence[str], filled: bool) -> Expression:
        if dated and isinstance(side, Constant) and isinstance(side.value, str):
            dtype = from_days(np.zeros(1), self.inputs.conventions(dated[0])).dtype
            return Literal(stated_days(side.value, dtype))
        return self.number(side, filled)

    def _codes(self, name: str, filled: bool) -> Expression:
        """Return the codes behind the levels of a Stata or SPSS column."""
        label, labels = self.column(name, filled), self.inputs.conventions(name).labels
        unanswered = no_answers(labels, labels)
        branches = (
            (call("among", label, text), NULL if code in unanswered else literal(number(code)))
            for code, text in labels.items()
        )
        return cases(*branches, otherwise=call("number", label))

    def _text(self, node: Node, filled: bool) -> Expression:
        if isinstance(node, Constant):
            return Literal(str(node.value))
        if isinstance(node, Call) and node.function == INTERACTION:
            return named(spelled(node), self.joined_labels(node.arguments, ":", filled))
        return self._written(node, filled)

    def _written(self, node: Node, filled: bool) -> Expression:
        """Return a column's value as the label that it has."""
        [name] = names_in(node)
        value, kind = self.column(name, filled), self.recipe.kinds[name]
        if kind is Kind.BOOLEAN:
            return cases((value > 0.0, "True"), (value <= 0.0, "False"))
        if kind is Kind.DATE and self.inputs.conventions(name).is_span:
            raise _cannot_join(name, "times")
        if kind is Kind.DATE:
            return dates.written_time(self._on_own_clocks(name, filled))
        if kind is Kind.NUMBER and name in self.recipe.single:
            raise _cannot_join(name, "float32 numbers")
        if kind is Kind.NUMBER:  # an identifier may have more digits than a float
            return cases(
                (call("abs", value) >= _LONG, self.inputs.as_label(name)),
                otherwise=call("written", value),
            )
        return value


def _cannot_join(column: str, what: str) -> LeastwiseError:
    return LeastwiseError(
        f"levels that join the {what} in {column!r} to another column cannot be exported. Give "
        "that column as text, and fit again."
    )


def _truth(condition: Expression, operands: Sequence[Expression]) -> Expression:
    nulls = [(is_null(one), NULL) for one in operands if not isinstance(one, Literal)]
    return cases(*nulls, (condition, 1.0), otherwise=0.0)


def _first_words(title: str, text: Expression, count: int) -> Step:
    padded = input_step(f"{title} words", call("joined", call("squeezed", text), " " * count))
    end = input_step(f"{title} space", call("find", padded, " "))
    for _ in range(count - 1):
        rest = call("substring", padded, end + 1, TO_THE_END)
        end = input_step(f"{title} space", end + call("find", rest, " "))
    first = cases(
        (call("length", padded) > count, call("squeezed", call("substring", padded, 1, end)))
    )
    return Step(
        f"{title} first {count}", first, Stage.INPUT, f"The first {counted(count, 'word')}."
    )
