"""One factor is one variable, however a formula spells it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeGuard, cast

from leastwise.design.evaluate import kind_of
from leastwise.design.layout import subject
from leastwise.errors import LeastwiseError
from leastwise.formula.functions import FACTORS, settings, words_of
from leastwise.formula.syntax import Call, Node, spelled, spelled_terms, unwrapped
from leastwise.formula.terms import Formula, Term
from leastwise.tables.source import Kind

_PLAIN = settings(Call("C", ()))


def is_factor(node: Node, kinds: Mapping[str, Kind]) -> bool:
    stated = isinstance(node, Call) and node.function in FACTORS
    return stated or kind_of(node, kinds) in (Kind.TEXT, Kind.BOOLEAN)


def with_one_spelling(formula: Formula, kinds: Mapping[str, Kind]) -> Formula:
    """Use throughout the spelling that states a base, a coding or an order."""
    variables = formula.variables
    spellings: dict[Node, list[Node]] = {}
    for node in variables:
        if is_factor(node, kinds) and not words_of(node):
            spellings.setdefault(unwrapped(subject(node)), []).append(node)
    same = {node: _fullest(alike) for alike in spellings.values() if alike[1:] for node in alike}
    if not same:
        return formula
    order = {same.get(node, node): 0 for node in variables}
    rank = {node: index for index, node in enumerate(order)}

    def respelt(terms: Iterable[Term]) -> tuple[Term, ...]:
        each = ({same.get(node, node) for node in term} for term in terms)
        return tuple(dict.fromkeys(tuple(sorted(term, key=rank.__getitem__)) for term in each))

    ordinary, instruments = respelt(formula.ordinary_terms), respelt(formula.instruments)
    if both := [term for term in instruments if term in ordinary]:
        raise LeastwiseError(
            f"{spelled_terms(both)[0]} is an instrument, and among the other terms too. Leave it "
            "out of one."
        )
    stages = replace(formula, instrumented=respelt(formula.instrumented), instruments=instruments)
    return stages.with_ordinary_terms(ordinary)


def states_coding(node: Node) -> TypeGuard[Call]:
    """Tell whether a factor is written with a base, a coding or an order."""
    coded = isinstance(node, Call) and node.function in FACTORS and not words_of(node)
    return coded and settings(cast(Call, node)) != _PLAIN


def _fullest(alike: list[Node]) -> Node:
    stated = [node for node in alike if states_coding(node)]
    for other in stated[1:]:
        if settings(other) != settings(stated[0]):
            raise LeastwiseError(
                f"the formula codes one factor in two ways, {spelled(stated[0])} and "
                f"{spelled(other)}. State its coding once, and name it plainly elsewhere."
            )
    return (stated or alike)[0]
