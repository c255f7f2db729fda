"""Expression trees, and their one spelling as text."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import cast

from leastwise.errors import LeastwiseError

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# How tightly each operator binds, as in R.
BARS = ("|", "||")
BINDING = {**dict.fromkeys(BARS, 1), "&": 2, **dict.fromkeys(COMPARISONS, 4)}
BINDING |= {"+": 5, "-": 5, "*": 6, "/": 6, ":": 7}
PREFIX_BINDING = {"!": 3, "-": 8, "+": 8}
POWER_BINDING = 9
TRUTHS = {"TRUE": True, "True": True, "FALSE": False, "False": False}


@dataclass(frozen=True, slots=True)
class Node:
    at: int = field(default=0, compare=False, kw_only=True)
    """Where the node starts in the text that it was parsed from."""


@dataclass(frozen=True, slots=True)
class Name(Node):
    name: str


@dataclass(frozen=True, slots=True)
class Constant(Node):
    value: float | str | bool


@dataclass(frozen=True, slots=True)
class Pi(Constant):
    value: float = math.pi


@dataclass(frozen=True, slots=True)
class Dot(Node):
    """`.`: every column that has no other role."""


@dataclass(frozen=True, slots=True)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()


@dataclass(frozen=True, slots=True)
class Lagged(Name):
    """`lag(x)` or `diff(x)`. It is made beforehand, so to all other code it is a column."""

    call: Call


@dataclass(frozen=True, slots=True)
class Random(Call):
    """`(x | g)`. It is the shrunk factor `s(C(g))`, with an effect of each level on each slope."""

    slopes: tuple[tuple[Node, ...], ...] = ()
    intercept: bool = True
    correlated: bool = True

    @property
    def group(self) -> tuple[Node, ...]:
        """What it groups the rows by: one variable, or the columns of `a:b`."""
        match self.arguments[0]:
            case Call("C", (Call("interaction", columns),)):
                return columns
            case Call("C", (variable,)):
                return (variable,)
        return self.arguments

    @property
    def slope_variables(self) -> list[Node]:
        return list(dict.fromkeys(variable for term in self.slopes for variable in term))


@dataclass(frozen=True, slots=True)
class Prefix(Node):
    operator: str
    operand: Node


@dataclass(frozen=True, slots=True)
class Power(Node):
    base: Node
    exponent: Node


@dataclass(frozen=True, slots=True)
class Chain(Node):
    """Operators of one binding, applied from the left. Flat, so long sums need no deep stack."""

    first: Node
    rest: tuple[tuple[str, Node], ...]
    bracketed: bool = field(default=False, compare=False, kw_only=True)
    """This tells the random term in `y ~ (x | g)` from the absorbed factor in `y ~ x | g`."""


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Random():
            return (*node.slope_variables, *node.arguments)
        case Call():
            return (*node.arguments, *(value for _, value in node.keywords))
        case Prefix():
            return (node.operand,)
        case Power():
            return (node.base, node.exponent)
        case Chain():
            return (node.first, *(operand for _, operand in node.rest))
    return ()


def walk(node: Node) -> Iterator[Node]:
    """Yield every node of a tree, inner ones first."""
    for child in children(node):
        yield from walk(child)
    yield node


def names_in(*nodes: Node) -> list[str]:
    """Return the columns that some expressions use, in order of first use."""
    found = [one for node in nodes for one in ((node,) if type(node) is Name else walk(node))]
    return list(dict.fromkeys([one.name for one in found if isinstance(one, Name)]))


def with_pi(node: Node) -> Node:
    """Take the name `pi` for the number. That is for tables with no such column."""
    match node:
        case Name(name="pi"):
            return Pi(at=node.at)
        case Lagged():
            return replace(node, call=cast(Call, with_pi(node.call)))
        case Random():
            return replace(node, slopes=tuple(tuple(map(with_pi, term)) for term in node.slopes))
        case Call():
            keywords = tuple((key, with_pi(value)) for key, value in node.keywords)
            return replace(node, arguments=tuple(map(with_pi, node.arguments)), keywords=keywords)
        case Prefix():
            return replace(node, operand=with_pi(node.operand))
        case Power():
            return replace(node, base=with_pi(node.base), exponent=with_pi(node.exponent))
        case Chain():
            rest = tuple((sign, with_pi(operand)) for sign, operand in node.rest)
            return replace(node, first=with_pi(node.first), rest=rest)
    return node


def unwrapped(node: Node) -> Node:
    """Return the expression inside any `I()`, or a call that only says how to read its column."""
    while isinstance(node, Call) and node.function in ("I", "number", "date"):
        node = node.arguments[0]
    return node


def name_length(text: str, start: int) -> int:
    """Return how many characters from `start` form a bare name, in any script."""
    end = start
    while end < len(text) and (
        text[end].isalnum() or text[end] in "._" or unicodedata.category(text[end])[0] == "M"
    ):
        end += 1
    return end - start


def quoted(name: str) -> str:
    """Return a column's name as a formula must spell it."""
    bare = name[:1].isalpha() and (name.isalnum() or name_length(name, 0) == len(name))
    return name if bare and name not in TRUTHS else _enclosed(name, "`")


def spelled(node: Node, within: int = 0) -> str:
    """Return text that parses back to `node`, in brackets if it binds less than `within`."""
    match node:
        case Lagged():
            return node.name
        case Name():
            return quoted(node.name)
        case Pi():
            return "pi"
        case Constant(value=bool()):
            return "TRUE" if node.value else "FALSE"
        case Constant(value=str(text)):
            return _enclosed(text, '"')
        case Constant():
            return repr(node.value).removesuffix(".0")
        case Random():
            left = spelled_terms(node.slopes, node.intercept) or ["1"]
            bar = "|" if node.correlated else "||"
            return f"({' + '.join(left)} {bar} {spelled_terms([node.group])[0]})"
        case Call():
            parts = [spelled(argument) for argument in node.arguments]
            parts += [f"{key}={spelled(value)}" for key, value in node.keywords]
            return f"{node.function}({', '.join(parts)})"
        case Prefix():
            binding = PREFIX_BINDING[node.operator]
            text = node.operator + spelled(node.operand, binding)
        case Power():
            binding = POWER_BINDING
            text = f"{spelled(node.base, binding + 1)}^{spelled(node.exponent, binding - 1)}"
        case Chain():
            binding = BINDING[node.rest[0][0]]
            gap = " " if binding <= BINDING["+"] else ""
            text = spelled(node.first, binding + 1) + "".join(
                f"{gap}{operator}{gap}{spelled(operand, binding + 1)}"
                for operator, operand in node.rest
            )
        case _:
            return "."
    return f"({text})" if binding < within else text


def spelled_terms(terms: Iterable[Iterable[Node]], intercept: bool = True) -> list[str]:
    """Return the parts of a sum of terms."""
    parts = [":".join(spelled(node, BINDING[":"] + 1) for node in term) for term in terms]
    return parts if intercept else ["0", *parts]


def fault(text: str, at: int, message: str) -> LeastwiseError:
    """Return an error whose second line shows the place in the text."""
    before = ("..." if at > 40 else "") + text[max(0, at - 40) : at]
    after = text[at : at + 30] + ("..." if len(text) > at + 30 else "")
    excerpt = "".join(c if c.isprintable() else " " for c in f"{before}>>>{after}")
    return LeastwiseError(f"{message}\n  at character {at + 1}: {excerpt}")


def _enclosed(text: str, quote: str) -> str:
    return quote + re.sub(rf"([\\{quote}])", r"\\\1", text) + quote
