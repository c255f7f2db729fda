"""Linear equations in a model's coefficients, read from text such as `2*x + g[oak] = 1`."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.layout import INTERCEPT, TermLayout, subject, variable_labels
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError, did_you_mean, listed
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import (
    Call,
    Chain,
    Constant,
    Name,
    Node,
    Power,
    Prefix,
    children,
    quoted,
    spelled,
    unwrapped,
)
from leastwise.frame.levels import Levels

_QUOTED = r"""`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
# Stands for `variable[level]` in a tree. No formula can call it by accident: c() is no variable.
_PART = "c"


def read_equations(recipe: Recipe, text: str, *, tested: bool = True) -> list[Floats]:
    """Return rows of weights on the coefficients and then a constant, which together give 0.

    With no right-hand side it is 0, and `a = b = 0` is two equations. The text is parsed before any
    name is matched, so `a - b` is a difference even beside a column called `a-b`.
    """
    if not isinstance(text, str):
        raise LeastwiseError(f'a hypothesis is text such as "a = b", not {type(text).__name__}.')
    reader = _Reader(recipe)
    try:
        sides = [reader.linear(parse_expression(side)) for side in reader.sides(text)]
    except LeastwiseError:
        # Failing that, names with spaces or signs may stand as they are printed.
        odd = [name for name in recipe.names if name in text]
        if (requoted := _with_backticks(text, odd)) == text:
            raise
        sides = [reader.linear(parse_expression(side)) for side in reader.sides(requoted)]
    rows = [left - right for left, right in pairwise(sides)] or sides
    if not all((row[:-1].any() or not tested) and np.isfinite(row).all() for row in rows):
        raise LeastwiseError(f"the hypothesis {text!r} says nothing about any coefficient.")
    return rows


def coefficient_named(recipe: Recipe, name: str) -> str:
    """Return a coefficient's printed name, from that or from the way in which it was written."""
    if name in recipe.names:
        return name
    rows = read_equations(recipe, name)
    if len(rows) > 1 or np.count_nonzero(rows[0]) > 1 or rows[0].sum() != 1:
        raise LeastwiseError(f"{name!r} is not one coefficient. For a combination, use estimate().")
    return recipe.names[int(rows[0].argmax())]


def _with_backticks(text: str, names: Sequence[str]) -> str:
    choices = [rf"(?<![\w.]){re.escape(name)}(?![\w.\[(])" for name in sorted(names, key=len)]
    pattern = "|".join([f"(?P<kept>{_QUOTED})", *reversed(choices)])
    return re.sub(pattern, lambda found: found["kept"] or quoted(found[0]), text)


class _Reader:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.size = recipe, len(recipe.names) + 1
        self.labels = variable_labels(recipe.formula.variables)

    def sides(self, text: str) -> list[str]:
        """Cut at each `=` outside brackets, and write `g[oak]` as a call that the parser knows."""
        levels = [
            level
            for s in self.recipe.states.values()
            if isinstance(s, Levels)
            for level in s.labels
        ]
        odd = [re.escape(level) for level in sorted(levels, key=len, reverse=True) if "]" in level]
        part = rf"(?<=[\w.)`])\[(?P<level>{''.join(f'{one}|' for one in odd)}[^\]]*)\]"
        sides, starts, depth, at = [""], [0], 0, 0
        for found in re.finditer(rf"{_QUOTED}|{part}|[<>!]=|==?|[\w.]+|.", text, re.DOTALL):
            word, joined = found[0], bool(at and re.match(r"[\w.`]", text[at - 1]))
            at = found.end()
            if word in ("=", "==") and not depth:
                sides.append("")
                continue
            if found["level"] is not None:
                variable = sides[-1][starts[depth] :]
                word = f"{_PART}({variable}, {spelled(Constant(found['level']))})"
                sides[-1] = sides[-1][: starts[depth]]
            elif word == ")":
                depth = max(depth - 1, 0)
            elif word != "(" or not joined:
                starts[depth:] = [len(sides[-1])]
            if word == "(":
                depth += 1
                starts[depth:] = [len(sides[-1]) + 1]
            sides[-1] += word
        return sides

    def linear(self, node: Node) -> Floats:
        match node:
            case Constant(value=float(value)):
                return np.append(np.zeros(self.size - 1), value)
            case Prefix(operator="+" | "-"):
                return self.linear(node.operand) * (1 if node.operator == "+" else -1)
            case Chain(rest=(("+" | "-" | "*" | "/", _), *_)):
                return self._arithmetic(node)
        return self._coefficient(node)

    def _arithmetic(self, node: Chain) -> Floats:
        total = self.linear(node.first)
        for sign, operand in node.rest:
            other = self.linear(operand)
            if sign in ("+", "-"):
                total = total + other if sign == "+" else total - other
            elif not other[:-1].any():
                with np.errstate(all="ignore"):
                    total = total * other[-1] if sign == "*" else total / other[-1]
            elif sign == "*" and not total[:-1].any():
                total = total[-1] * other
            else:
                raise self._not_linear(node)
        return total

    def _not_linear(self, node: Node) -> LeastwiseError:
        return LeastwiseError(
            f"{spelled(node)} is not a linear equation in the coefficients, which are "
            f"{listed(self.recipe.names)}."
        )

    def _coefficient(self, node: Node) -> Floats:
        names = self.recipe.names
        crossed = isinstance(node, Chain) and node.rest[0][0] == ":"
        parts = [_variable_and_level(part) for part in (children(node) if crossed else [node])]
        if node == Name(INTERCEPT) and self.recipe.formula.intercept:
            return self._unit(0)
        for term in self.recipe.layout.terms:
            if (found := self._in_term(term, parts)) is not None:
                return found
        shown = ":".join(
            (v.name if isinstance(v, Name) else spelled(v))
            + ("" if level is None else f"[{level}]")
            for v, level in parts
        )
        if isinstance(node, Name) and shown in names:
            return self._unit(names.index(shown))
        if isinstance(node, Chain | Power) and not crossed:
            raise self._not_linear(node)
        whole = any(term.label == shown for term in self.recipe.layout.terms)
        hint = f" For all of it, use terms=[{shown!r}]." if whole else did_you_mean(shown, names)
        raise LeastwiseError(
            f"the model has no coefficient {shown!r}.{hint or f' It has {listed(names)}.'}"
        )

    def _unit(self, column: int) -> Floats:
        return np.eye(1, self.size, column).ravel()

    def _in_term(self, term: TermLayout, parts: list[tuple[Node, str | None]]) -> Floats | None:
        """Find a coefficient whatever the order of its parts. A base level's is zero."""
        if len(parts) != len(term.variables):
            return None
        words, based = [], False
        for variable in term.variables:
            alike = (unwrapped(variable), subject(variable) if variable in term.factors else None)
            own = [level for node, level in parts if unwrapped(node) in alike]
            if len(own) != 1:
                return None
            words.append(self.labels[variable] + ("" if own[0] is None else f"[{own[0]}]"))
            if isinstance(levels := self.recipe.states.get(variable), Levels):
                if own[0] not in levels.labels:
                    return None
                based |= own[0] == levels.labels[levels.base] and levels.coding != "sum"
        names = self.recipe.names[term.columns.start : term.columns.stop]
        if (name := ":".join(words)) in names:
            return self._unit(term.columns[names.index(name)])
        return np.zeros(self.size) if based else None


def _variable_and_level(node: Node) -> tuple[Node, str | None]:
    match node:
        case Call(function="c", arguments=(variable, Constant(value=str(level)))):
            return variable, level
    return node, None
