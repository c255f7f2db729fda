"""Text to expression trees, by precedence climbing. Nothing here evaluates anything."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

from leastwise.errors import LeastwiseError
from leastwise.formula import functions
from leastwise.formula.syntax import (
    BINDING,
    COMPARISONS,
    POWER_BINDING,
    PREFIX_BINDING,
    TRUTHS,
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    Power,
    Prefix,
    fault,
    name_length,
)

MAX_LENGTH = 250_000
MAX_DEPTH = 40

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<sign>\*\*|\|\||[=!<>]=|[-+*/:^~(),=<>&|!\[\]])
      | (?P<column>`(?:[^`\\]|\\.)*+`)
      | (?P<text>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
      | (?P<end>\Z)
      | (?P<name>)
    )""",
    re.VERBOSE | re.DOTALL,
)
_BACKTICKS = "A name with spaces or signs goes in backticks, as `unit price`."


class _Token(NamedTuple):
    kind: str
    text: str
    at: int


def parse_formula(text: str) -> tuple[Node | None, Node]:
    """Return the response, if any, and the right-hand side."""
    if not isinstance(text, str):
        raise LeastwiseError(
            f'the formula comes first, as text such as "y ~ x"; got {type(text).__name__}.'
        )
    parser = _Parser(text)
    response = None if parser.next.kind == "~" else parser.expression()
    parser.expect("~", "a formula needs '~' between the response and the terms, as in y ~ x.")
    right = parser.expression()
    if parser.accept("~"):  # the instruments
        right = Chain(right, (("~", parser.expression()),), at=right.at)
    parser.finish()
    return response, right


def parse_expression(text: str) -> Node:
    parser = _Parser(text)
    node = parser.expression()
    parser.finish()
    return node


def _tokens(text: str) -> list[_Token]:
    tokens: list[_Token] = []
    position = 0
    while found := _TOKEN.match(text, position):
        kind = str(found.lastgroup)
        at, position = found.span(kind)
        if kind == "name":
            position += name_length(text, at)
            if position == at and text[at] in "`'\"":
                raise fault(text, at, f"this {text[at]} is never closed.")
            if position == at:
                raise fault(text, at, f"{text[at]!r} has no meaning in a formula. {_BACKTICKS}")
        word = text[at:position]
        if kind == "sign":
            kind = "^" if word == "**" else word
        elif kind in ("column", "text"):
            word = re.sub(r"\\([\\`'\"])", r"\1", word[1:-1])
        tokens.append(_Token(kind, word, at))
        if kind == "end":
            break
    return tokens


class _Parser:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise LeastwiseError(
                f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}. "
                "Write . for all the other columns."
            )
        self.text = text
        self.waiting = _tokens(text)[::-1]
        self.depth = 0

    @property
    def next(self) -> _Token:
        return self.waiting[-1]

    def accept(self, kind: str) -> bool:
        found = self.next.kind == kind
        if found:
            self.waiting.pop()
        return found

    def expect(self, kind: str, message: str) -> None:
        if not self.accept(kind):
            if self.next.kind in ("name", "number", "column"):
                message = f"an operator is missing before {self.next.text!r}. {_BACKTICKS}"
            raise fault(self.text, self.next.at, message)

    def finish(self) -> None:
        self.expect("end", f"{self.next.text!r} is out of place.")

    def expression(self, binding: int = 1) -> Node:
        """Parse as much as binds at least so tightly."""
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise fault(self.text, self.next.at, f"nesting deeper than {MAX_DEPTH} is refused.")
        node = self.operand()
        while (level := BINDING.get(self.next.kind, 0)) >= binding:
            rest: list[tuple[str, Node]] = []
            while BINDING.get(self.next.kind) == level:
                operator = self.waiting.pop()
                if rest and operator.kind in COMPARISONS:
                    raise fault(self.text, operator.at, "join comparisons with &: a < x & x < b.")
                rest.append((operator.kind, self.expression(level + 1)))
            node = Chain(node, tuple(rest), at=node.at)
        self.depth -= 1
        return node

    def operand(self) -> Node:
        token = self.waiting.pop()
        if token.kind in PREFIX_BINDING:
            return Prefix(token.kind, self.expression(PREFIX_BINDING[token.kind]), at=token.at)
        node = self.atom(token)
        if self.accept("^"):
            return Power(node, self.expression(POWER_BINDING), at=node.at)
        return node

    def atom(self, token: _Token) -> Node:
        kind, text, at = token
        match kind:
            case "number" if math.isfinite(float(text)):
                return Constant(float(text), at=at)
            case "number":
                raise fault(self.text, at, f"{text[:20]} is too large a number.")
            case "text":
                return Constant(text, at=at)
            case "name" if text == ".":
                return Dot(at=at)
            case "name" if self.accept("("):
                call = self.call(text, ")", at)
                return functions.lagged(self.text, call) if text in functions.LAGS else call
            case "name" if text in TRUTHS:
                return Constant(TRUTHS[text], at=at)
            case "name" | "column":
                return Name(text, at=at)
            case "[":
                return self.call("c", "]", at)
            case "(":
                inner = self.expression()
                self.expect(")", "a ')' is missing.")
                return replace(inner, bracketed=True) if isinstance(inner, Chain) else inner
        found = "the end" if kind == "end" else repr(text)
        raise fault(self.text, at, f"expected a column, a number or '(', but found {found}.")

    def call(self, function: str, closer: str, at: int) -> Call:
        functions.require_known(self.text, function, at)
        arguments: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while not self.accept(closer):
            if arguments or keywords:
                self.expect(",", f"a ',' or {closer!r} is missing.")
            if self.next.kind == "name" and self.waiting[-2].kind == "=":
                keyword, _ = self.waiting.pop(), self.waiting.pop()
                keywords.append((keyword.text, self.expression()))
            else:
                arguments.append(self.expression())
        return Call(function, tuple(arguments), tuple(keywords), at=at)
