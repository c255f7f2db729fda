"""Linear equations in a model's coefficients, read from text such as `2*x + g[oak] = 1`."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.layout import INTERCEPT, TermLayout, subject, variable_labels
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError, did_you_mean, listed
from leastwise.formula.equations import parse_equation, split_relations, variable_and_level
from leastwise.formula.syntax import (
    Chain,
    Constant,
    Name,
    Node,
    Power,
    Prefix,
    children,
    spelled,
    unwrapped,
)
from leastwise.frame.levels import Levels

T = TypeVar("T")


def read_sides(
    recipe: Recipe, text: str, read: Callable[["CoefficientReader", Node], T]
) -> list[T]:
    """The text is parsed before any name is matched, so `a - b` is never a column called `a-b`."""
    if not isinstance(text, str):
        raise LeastwiseError(f'a hypothesis is text such as "a = b", not {type(text).__name__}.')
    reader = CoefficientReader(recipe)
    levels = [name for s in recipe.states.values() if isinstance(s, Levels) for name in s.labels]
    try:
        return [read(reader, side) for side in parse_equation(text, levels)]
    except LeastwiseError:
        printed = [name for name in recipe.names if name in text]
        return [read(reader, side) for side in parse_equation(text, levels, printed)]


def read_equations(recipe: Recipe, text: str) -> list[Floats]:
    """Return rows of weights on the coefficients and then a constant, which together give 0.

    With no right-hand side it is 0, and `a = b = 0` is two equations.
    """
    sides = read_sides(recipe, text, CoefficientReader.linear)
    rows = [left - right for left, right in pairwise(sides)] or sides
    if not all(row[:-1].any() and np.isfinite(row).all() for row in rows):
        raise LeastwiseError(f"the hypothesis {text!r} says nothing about any coefficient.")
    return rows


def read_constraint(recipe: Recipe, text: str) -> list[tuple[Floats, bool]]:
    """Return such rows, each with whether it must give 0, or else at least 0.

    `0 <= a <= 1` is two of them.
    """
    parts = split_relations(text)
    if not parts[1:] or not {"=", ">=", "<="}.issuperset(parts[1::2]):
        raise LeastwiseError(
            f'the constraint {text!r} needs one of =, >= and <=, as in "a >= 0" or "a + b = 1".'
        )
    if any(re.fullmatch(r"[^(\[`]*,.*", side) for side in parts[2:-1]):
        raise LeastwiseError(f"{text!r} is several constraints. Give them as a list of texts.")
    sides = [read_sides(recipe, side, CoefficientReader.linear)[0] for side in parts[::2]]
    found = [
        (right - left if sign == "<=" else left - right, sign == "=")
        for sign, (left, right) in zip(parts[1::2], pairwise(sides), strict=True)
    ]
    if not all(row[:-1].any() and np.isfinite(row).all() for row, _ in found):
        raise LeastwiseError(f"the constraint {text!r} says nothing about any coefficient.")
    return found


def coefficient_named(recipe: Recipe, name: str) -> str:
    """Return a coefficient's printed name, from that or from the way in which it was written."""
    if name in recipe.names:
        return name
    rows = read_equations(recipe, name)
    if len(rows) > 1 or np.count_nonzero(rows[0]) > 1 or rows[0].sum() != 1:
        raise LeastwiseError(f"{name!r} is not one coefficient. For a combination, use estimate().")
    return recipe.names[int(rows[0].argmax())]


class CoefficientReader:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.size = recipe, len(recipe.names) + 1
        self.labels = variable_labels(recipe.formula.variables)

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
            f"{listed(self.recipe.names)}. For any other function of them, use estimate()."
        )

    def _coefficient(self, node: Node) -> Floats:
        names = self.recipe.names
        crossed = isinstance(node, Chain) and node.rest[0][0] == ":"
        parts = [variable_and_level(part) for part in (children(node) if crossed else [node])]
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
        hint = (
            f" Name one of its columns; or to test all of it, use terms=[{shown!r}]."
            if whole
            else did_you_mean(shown, names)
        )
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
