"""What spelling an expression has in common in every language."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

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
    Value,
)

COMPARISON = 4
BINDING = {"or": 1, "and": 2, **dict.fromkeys(("==", "<", "<=", ">", ">="), COMPARISON)}
BINDING |= {"+": 5, "-": 5, "*": 6, "/": 6}
TIGHTEST = 9


class Printer(ABC):
    signs: ClassVar[Mapping[str, str]] = {}
    """For the operators that the language spells in its own way."""

    def __call__(self, expression: Expression, within: int = 0) -> str:
        """Return it in brackets if it binds less than `within`."""
        match expression:
            case Literal(value=value):
                text = self.literal(value)
                return f"({text})" if text.startswith("-") and within > BINDING["*"] else text
            case Operation(name=name, operands=operands):
                if (template := self.template(name)) is not None:
                    return self._filled(template, operands)
                left, right = self(operands[0], BINDING[name]), self(operands[1], BINDING[name] + 1)
                text = f"{left} {self.signs.get(name, name)} {right}"
                return f"({text})" if BINDING[name] < within else text
            case Step():
                return self.step(expression)
            case Cell():
                return self.cell(expression)
            case Cases():
                return self.cases(expression, within)
            case Sum():
                return self.sum(expression)
            case Table():
                return self.table(expression)
        assert isinstance(expression, Bumps)
        return self.bumps(expression)

    def _filled(self, template: str, operands: tuple[Expression, ...]) -> str:
        plain = [self(one) for one in operands]
        tight = {
            k: self(one, TIGHTEST)
            for k, one in zip("abc", operands, strict=False)
            if f"{{{k}}}" in template
        }
        return template.format(*plain, **tight, rest=", ".join(plain[1:]), all=", ".join(plain))

    @abstractmethod
    def template(self, operation: str) -> str | None:
        """Return how an operation is written, or None if it stands between its operands.

        {0}, {1} and {2} are its operands; {a}, {b} and {c} the same in any brackets that they need
        beside an operator; {all} lists them, and {rest} all but the first.
        """

    @abstractmethod
    def literal(self, value: Value) -> str: ...

    @abstractmethod
    def step(self, step: Step) -> str: ...

    @abstractmethod
    def cell(self, cell: Cell) -> str: ...

    @abstractmethod
    def cases(self, cases: Cases, within: int) -> str: ...

    @abstractmethod
    def sum(self, total: Sum) -> str: ...

    @abstractmethod
    def table(self, table: Table) -> str: ...

    @abstractmethod
    def bumps(self, bumps: Bumps) -> str: ...


def indented(text: str, by: int = 4) -> str:
    """Indent all but the first line."""
    return text.replace("\n", "\n" + " " * by)
