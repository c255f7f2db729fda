"""A program run on one row, without the arrays whose overhead would take far longer."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from leastwise.design.surfaces import matern
from leastwise.export import runtime
from leastwise.export.expressions import (
    Bumps,
    Cases,
    Cell,
    Expression,
    Literal,
    Operation,
    Step,
    Sum,
    Table,
    steps_of,
)

Values = dict[object, Any]
"""A row's cells by their columns' names, and the steps computed so far."""
Compute = Callable[[Values], Any]

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
    "abs": abs,
    "whole_power": pow,
    "at_least": max,
    "at_most": min,
}


class Interpreter:
    """It makes a function of each step once. No code is generated."""

    def __init__(self, *results: Step) -> None:
        self._steps = [(step, _computer(step.value)) for step in steps_of(*results)]

    def __call__(self, row: Mapping[str, Any]) -> Values:
        values: Values = dict(row.items())
        for step, compute in self._steps:
            values[step] = compute(values)
        return values


def _computer(expression: Expression) -> Compute:
    match expression:
        case Literal(value=value):
            return lambda _: value
        case Step():
            return operator.itemgetter(expression)
        case Cell(column=column):
            return operator.itemgetter(column)
        case Operation(name=name):
            return _applied(_OPERATIONS.get(name) or getattr(runtime, name), expression.parts)
        case Sum():
            return _applied(lambda *terms: sum(terms), expression.parts)
        case Table():
            return _applied(_table(expression), expression.parts)
        case Bumps():
            return _applied(_bumps(expression), expression.parts)
    assert isinstance(expression, Cases)
    branches = [(_computer(test), _computer(value)) for test, value in expression.branches]
    otherwise = _computer(expression.otherwise)

    def chosen(values: Values) -> Any:
        for test, value in branches:
            if test(values):
                return value(values)
        return otherwise(values)

    return chosen


def _applied(function: Callable[..., Any], operands: Sequence[Expression]) -> Compute:
    match parts := list(map(_computer, operands)):
        case [only]:
            return lambda values: function(only(values))
        case [first, second]:
            return lambda values: function(first(values), second(values))
    return lambda values: function(*[part(values) for part in parts])


def _table(table: Table | float) -> Any:
    if isinstance(table, float):
        return table
    axis, entries = table.axes[0], list(map(_table, table.entries()))
    kind = getattr(runtime, axis.spacing.value)
    return kind(dict(zip(axis.keys, entries, strict=False)), *entries[len(axis.keys) :])


def _bumps(bumps: Bumps) -> Callable[..., float]:
    """Hundreds of centres are worth an array."""
    return lambda *position: float(
        matern(np.array([position]), bumps.centres)[0][0] @ bumps.weights
    )
