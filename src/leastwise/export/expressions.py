"""The expressions that a prediction is made of.

A value is a number, a text or null. As in SQL, whatever is computed from null is null, and a
comparison with it does not hold. A spreadsheet would pass the null on instead, so where a condition
may meet one, all the cases after it give null too.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum

import numpy as np

from leastwise.arrays import Floats

Value = float | int | str
"""Whole numbers are only for exponents, and for places in a text. NaN is null."""
LARGEST = 1e307
"""Every language takes this number, and twice it. A spreadsheet takes none much larger."""
TO_THE_END = 32_000
"""A count of characters that takes all the rest of a text."""


class Expression:
    @property
    def parts(self) -> Sequence["Expression"]:
        return ()

    def __add__(self, other: "Operand") -> "Expression":
        if isinstance(other, float | int) and other <= 0:
            return call("-", self, -other) if other else self
        return call("+", self, other)

    def __sub__(self, other: "Operand") -> "Expression":
        return self + -other if isinstance(other, float | int) else call("-", self, other)

    def __mul__(self, other: "Operand") -> "Expression":
        return self if other == 1 else call("*", self, other)

    def __rmul__(self, other: float) -> "Expression":
        return self if other == 1 else call("*", other, self)

    def __truediv__(self, other: "Operand") -> "Expression":
        other = other.value if isinstance(other, Literal) else other
        if isinstance(other, Expression) or not other:
            return call("divide", self, other)
        return self if other == 1 else call("/", self, other)

    def __lt__(self, other: "Operand") -> "Expression":
        return call("<", self, other)

    def __gt__(self, other: "Operand") -> "Expression":
        return call(">", self, other)

    def __le__(self, other: "Operand") -> "Expression":
        return call("<=", self, other)

    def __ge__(self, other: "Operand") -> "Expression":
        return call(">=", self, other)


Operand = Expression | Value


@dataclass(frozen=True, eq=False)
class Literal(Expression):
    value: Value


NULL = Literal(math.nan)


@dataclass(frozen=True, eq=False)
class Cell(Expression):
    """A column's value as it is stored, which only the operations that read one can take."""

    column: str
    needed: bool = True
    """Whether a mapping must have it."""


@dataclass(frozen=True, eq=False)
class Operation(Expression):
    """An operator, one of Python's own functions, or the function of this name in `runtime.py`."""

    name: str
    operands: tuple[Expression, ...]

    @property
    def parts(self) -> Sequence[Expression]:
        return self.operands


@dataclass(frozen=True, eq=False)
class Cases(Expression):
    """The value beside the first condition that holds. No other value is computed."""

    branches: tuple[tuple[Expression, Expression], ...]
    otherwise: Expression

    @property
    def parts(self) -> Sequence[Expression]:
        return [*(one for branch in self.branches for one in branch), self.otherwise]


@dataclass(frozen=True, eq=False)
class Sum(Expression):
    """Of steps, which may be thousands."""

    terms: Sequence["Step"]

    @property
    def parts(self) -> Sequence[Expression]:
        return self.terms


class Stage(IntEnum):
    INPUT = 0
    WORKING = 1
    CHECK = 2
    TERM = 3
    RESULT = 4


@dataclass(frozen=True, eq=False)
class Step(Expression):
    """A value with a name, which is computed once. It uses no step of a later stage."""

    title: str
    value: Expression
    stage: Stage = Stage.WORKING
    comment: str = ""

    @property
    def parts(self) -> Sequence[Expression]:
        return (self.value,)


class Spacing(StrEnum):
    """Each is named after the class in `runtime.py` that looks it up."""

    LEVELS = "ByLevel"
    """A key is one of those listed, or any other."""
    KNOTS = "ByKnot"
    """Straight lines join the values at the keys, and go flat past the ends."""
    PIECES = "ByPiece"
    """Each value holds from its key to the next. The first holds below its key too."""


@dataclass(frozen=True)
class Axis:
    """Its entries are the keys', then that of null, and then, for levels, that of any other."""

    title: str
    key: Step
    spacing: Spacing
    keys: tuple[Value, ...]
    labels: tuple[str, ...] | None = None
    """What a reader calls the keys, if not by their values."""


@dataclass(frozen=True, eq=False)
class Table(Expression):
    """The value that a table has for a row."""

    title: str
    axes: tuple[Axis, ...]
    values: Floats
    topic: str
    """The term that it belongs to."""

    @property
    def parts(self) -> Sequence[Expression]:
        return [axis.key for axis in self.axes]

    def entries(self) -> list["Table | float"]:
        """Return what is left to look up at each entry of the first axis."""
        if len(self.axes) == 1:
            return list(self.values.tolist())
        inner = self.values.reshape(len(self.values), -1)
        constant = (inner == inner[:, :1]).all(axis=1) | np.isnan(inner).all(axis=1)
        return [
            float(own.flat[0]) if same else Table(self.title, self.axes[1:], own, self.topic)
            for own, same in zip(self.values, constant, strict=True)
        ]

    def listed(self) -> Iterator[tuple[Value, str | None, "Table | float"]]:
        """Yield each key of the first axis with its label and entry, unless any other has that."""
        axis, entries = self.axes[0], self.entries()
        other = entries[-1] if axis.spacing is Spacing.LEVELS else None
        labels = axis.labels or [None] * len(axis.keys)
        each = zip(axis.keys, labels, entries, strict=False)
        return (one for one in each if not same_entry(one[2], other))


@dataclass(frozen=True, eq=False)
class Bumps(Expression):
    """The sum of weight × (1 + d) exp(-d), where d is a position's distance from each centre."""

    position: tuple[Step, ...]
    centres: Floats
    weights: Floats
    topic: str

    @property
    def parts(self) -> Sequence[Expression]:
        return self.position

    @property
    def title(self) -> str:
        return f"the bumps of {self.topic}"

    @property
    def rows(self) -> list[list[float]]:
        """Each weight, and then its centre."""
        return list(np.column_stack([self.weights, self.centres]).tolist())


def same_entry(first: object, second: object) -> bool:
    return first == second or (first != first and second != second)


def literal(value: Operand) -> Expression:
    if isinstance(value, Expression):
        return value
    return Literal(float(value) if isinstance(value, float) else value)  # and no float of NumPy's


def call(name: str, *operands: Operand) -> Expression:
    return Operation(name, tuple(map(literal, operands)))


def cases(*branches: tuple[Expression, Operand], otherwise: Operand = NULL) -> Expression:
    pairs = tuple((condition, literal(value)) for condition, value in branches)
    return Cases(pairs, literal(otherwise)) if pairs else literal(otherwise)


def chained(name: str, operands: Sequence[Operand]) -> Expression:
    """Join operands by one operator. Long chains are halved, as languages limit their depth."""
    if len(operands) > 16:
        middle = len(operands) // 2
        return call(name, chained(name, operands[:middle]), chained(name, operands[middle:]))
    total = literal(operands[0])
    for operand in operands[1:]:
        total = call(name, total, operand)
    return total


def named(title: str, value: Expression, stage: Stage = Stage.WORKING) -> Expression:
    """Return an expression that costs nothing to use twice."""
    return value if isinstance(value, Step | Literal) else Step(title, value, stage)


def input_step(title: str, value: Expression) -> Step:
    """Name a step in the reading of a raw cell."""
    return Step(title, value, Stage.INPUT)


def is_null(value: Expression) -> Expression:
    return call("is_null", value)


def clipped(value: Expression, low: float, high: float) -> Expression:
    if -math.inf < low <= high < math.inf:
        return call("clipped", value, low, high)
    value = call("at_least", value, low) if low > -math.inf else value
    return call("at_most", value, high) if high < math.inf else value


def remainder(value: Expression, divisor: float) -> Expression:
    return value - divisor * call("floor", value / divisor)


def log1p(value: Expression) -> Expression:
    """Near 0, adding 1 would lose the value's digits."""
    series = value * (Literal(1.0) - value * (Literal(0.5) - value / 3.0))
    return cases((call("abs", value) < 1e-4, series), otherwise=call("log", value + 1.0))


def expm1(value: Expression) -> Expression:
    series = value * (Literal(1.0) + value * (Literal(0.5) + value / 6.0))
    return cases((call("abs", value) < 1e-4, series), otherwise=call("exp", value) - 1.0)


def as_float32(value: Expression) -> Expression:
    """Round to 24 bits by Veltkamp's splitting, since not every language has the type."""
    scaled = float(2**29 + 1) * value
    return scaled - (scaled - value)


def steps_of(*results: Expression) -> list[Step]:
    """Return the steps that some results need, by stage, each after those that it uses."""
    found: dict[Step, None] = {}

    def visit(expression: Expression) -> None:
        if expression not in found:
            for part in expression.parts:
                visit(part)
            if isinstance(expression, Step):
                found[expression] = None

    for result in results:
        visit(result)
    return sorted(found, key=lambda step: step.stage)


def subexpressions(expression: Expression) -> Iterator[Expression]:
    """Yield an expression and all its parts, but not the parts of other steps."""
    yield expression
    for part in () if isinstance(expression, Step) else expression.parts:
        yield from subexpressions(part)
