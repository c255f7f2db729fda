"""From a parsed formula to its terms, random terms, absorbed factors and instruments."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import TypeGuard

from leastwise.formula import functions
from leastwise.formula.algebra import Algebra
from leastwise.formula.syntax import (
    BARS,
    Call,
    Chain,
    Dot,
    Name,
    Node,
    Random,
    fault,
    names_in,
    spelled_terms,
    walk,
)
from leastwise.formula.terms import Formula, Term

_INSTRUMENTS = "To use z as an instrument for x, beside other terms w, write y ~ w | x ~ z."


def expand(text: str, response: Node | None, right: Node, others: Sequence[str]) -> Formula:
    """Expand a parsed formula, with `others` standing for `.`."""
    if response is None or not names_in(response):
        raise fault(text, 0, "the formula needs a response column before '~', as in y ~ x.")
    functions.check(text, response)
    right, stages = _without_instruments(text, right)
    right, absorbed = _without_absorbed(text, right)
    taken = {name for factor in absorbed for name in factor}
    if taken.intersection(names_in(response)):
        raise fault(text, right.at, "the response cannot also be absorbed.")
    instrumented, instruments = (_stage(text, one) for one in stages) if stages else ((), ())
    if others:  # `.` leaves out the columns of groups and of instruments
        taken.update(names_in(*stages))
        taken.update(names_in(*(bar.rest[0][1] for bar in filter(is_bar, walk(right)))))
    algebra = Algebra(text, [name for name in others if name not in taken])
    terms = algebra.expanded(right)
    if (response,) in terms:
        own = terms[terms.index((response,))][0]
        raise fault(text, own.at, "the response cannot also be a predictor.")
    if absorbed:
        _refuse_instruments_after_bar(text, terms, absorbed)
    if stages:
        _check_stages(text, response, terms, instrumented, instruments)
        terms = (*terms, *instrumented, *instruments)
    if not terms and not algebra.intercept:
        raise fault(text, right.at, "the model has no terms; y ~ 1 fits a mean.")
    random = list(dict.fromkeys([node for bar in algebra.bars for node in random_terms(text, bar)]))
    for node in random:
        if response in (*node.slope_variables, *node.group):
            raise fault(text, node.at, "the response cannot also be in a random term.")
    terms = (*_with_curves(text, response, terms, random), *((node,) for node in random))
    offsets = tuple(algebra.offsets)
    return Formula(response, terms, algebra.intercept, offsets, absorbed, instrumented, instruments)


def is_bar(node: Node) -> TypeGuard[Chain]:
    """Tell whether a term is written as a random one."""
    return isinstance(node, Chain) and node.bracketed and node.rest[0][0] in BARS


def random_terms(text: str, bar: Chain) -> list[Random]:
    """Expand `(x | a/b)` into `(x | a)` and `(x | a:b)`."""
    (sign, grouping), *more = bar.rest
    left, right = Algebra(text, ()), Algebra(text, ())
    slopes, groups = left.expanded(bar.first), right.expanded(grouping)
    dotted = any(isinstance(node, Dot) for node in walk(bar))
    if more or dotted or left.bars or right.bars or left.offsets or right.offsets or not groups:
        raise fault(text, bar.at, "a random term has terms, '|' and a column of groups: (x | g).")
    if not slopes and not left.intercept:
        raise fault(text, bar.at, "this random term is empty; (1 | g) is a random intercept.")
    if smooth := next(filter(functions.is_smooth, [*left.variables, *right.variables]), None):
        raise fault(
            text, smooth.at, "s() cannot be random. For a curve in each group, use s(x, g)."
        )
    factors = (_factor_of(text, group) for group in groups)
    return [
        Random(functions.SMOOTH, (factor,), (), slopes, left.intercept, sign == "|", at=bar.at)
        for factor in factors
    ]


def _factor_of(text: str, group: Term) -> Node:
    """Return the factor whose levels are the combinations of some variables."""
    if len(group) == 1 and functions.words_of(group[0]):
        return group[0]
    parts = tuple(
        node.arguments[0] if isinstance(node, Call) and node.function in ("C", "factor") else node
        for node in group
    )
    combined = Call(functions.INTERACTION, parts, at=group[0].at) if parts[1:] else parts[0]
    functions.check(text, combined)
    return Call("C", (combined,), at=combined.at)


def _with_curves(
    text: str, response: Node, terms: tuple[Term, ...], random: Iterable[Random]
) -> tuple[Term, ...]:
    """A pair or a surface adds to its variables' own terms, so supply any that are left out."""
    smooths = [node for term in terms for node in term if functions.is_smooth(node)]
    if not smooths:
        return terms
    for term in terms:
        if term[1:] and any(map(functions.is_smooth, term)):
            raise fault(text, term[0].at, "s() cannot be crossed; write the pair as s(x, g).")
    if len(surfaces := list(filter(functions.is_surface, smooths))) > 1:
        raise fault(
            text, surfaces[1].at, "a model has one surface; put all its columns in one s()."
        )
    seen: set[frozenset[Node]] = set()
    for node in smooths:
        if response in (sides := frozenset(functions.margins_of(node))):
            raise fault(text, node.at, "the response cannot also be a predictor.")
        if sides in seen:
            raise fault(text, node.at, "this smooth is in the formula twice; leave one out.")
        seen.add(sides)
    seen.update(map(frozenset, terms))
    seen.update(frozenset(side) for node in random for side in (node.group, node.arguments))
    complete: list[Term] = []
    for term in terms:
        for side in functions.margins_of(term[0]) if functions.is_smooth(term[0]) else ():
            if frozenset([side]) not in seen:
                seen.add(frozenset([side]))
                complete.append((Call(functions.SMOOTH, (side,), at=side.at),))
        complete.append(term)
    return tuple(complete)


def _without_instruments(text: str, right: Node) -> tuple[Node, tuple[Node, ...]]:
    """Divide `w | firm | x ~ z` into `w | firm`, and `x` and `z`."""
    if not (isinstance(right, Chain) and right.rest[0][0] == "~"):
        return right, ()
    bars, instruments = right.first, right.rest[0][1]
    if not isinstance(bars, Chain) or bars.rest[-1][0] != "|" or bars.bracketed:
        raise fault(text, instruments.at, f"a second '~' is for instruments. {_INSTRUMENTS}")
    *absorbed, (_, instrumented) = bars.rest
    others = replace(bars, rest=tuple(absorbed)) if absorbed else bars.first
    return others, (instrumented, instruments)


def _stage(text: str, node: Node) -> tuple[Term, ...]:
    """Expand the instrumented terms, or the instruments."""
    algebra = Algebra(text, ())
    terms, dotted = algebra.expanded(node), any(isinstance(one, Dot) for one in walk(node))
    if not terms or dotted or algebra.offsets or algebra.bars or not algebra.intercept:
        raise fault(text, node.at, f"only ordinary terms, by name, can stand here. {_INSTRUMENTS}")
    return terms


def _check_stages(
    text: str,
    response: Node,
    others: Sequence[Term],
    instrumented: Sequence[Term],
    instruments: Sequence[Term],
) -> None:
    """What needs an instrument is no instrument itself, and each of the other terms is its own."""
    for term in (*instrumented, *instruments):
        if term == (response,):
            raise fault(
                text, term[0].at, "the response can be neither instrumented nor an instrument."
            )
        if frozenset(term) in map(frozenset, others):
            raise fault(text, term[0].at, f"this is among the other terms too. {_INSTRUMENTS}")
    for term in instruments:
        if set(names_in(response)) <= set(names_in(*term)):
            raise fault(text, term[0].at, "an instrument cannot be made from the response.")
    for term, doubtful in product((*others, *instruments), instrumented):
        if set(names_in(*doubtful)) <= set(names_in(*term)):
            raise fault(
                text,
                term[0].at,
                f"{spelled_terms([doubtful])[0]} is instrumented, so every term that holds it must "
                "be too: y ~ g | x + x:g ~ z + z:g.",
            )


def _refuse_instruments_after_bar(
    text: str, terms: Sequence[Term], absorbed: Sequence[tuple[str, ...]]
) -> None:
    """Refuse `y ~ x + w | z + w`, which is how R's ivreg writes instruments. `x * g | g` is not."""
    factors = {frozenset(map(Name, names)) for names in absorbed}
    own = [frozenset(term) for term in terms]
    crossed = {node for term in own if term not in factors for node in term}
    if factors.issubset(own):
        return
    for term in terms:
        if frozenset(term) in factors and crossed.isdisjoint(term):
            raise fault(
                text,
                term[0].at,
                f"{spelled_terms([term])[0]} is on both sides of '|'. If the columns after it are "
                f"factors to absorb, leave this one out of the terms. {_INSTRUMENTS}",
            )


def _without_absorbed(text: str, right: Node) -> tuple[Node, tuple[tuple[str, ...], ...]]:
    """Divide `x | firm + firm:year` into its terms and its absorbed factors."""
    if not isinstance(right, Chain) or right.rest[0][0] not in BARS or right.bracketed:
        return right, ()
    if right.rest[0][0] == "||":
        raise fault(text, right.at, "put a random term in brackets: y ~ x + (x || g).")
    if len(right.rest) > 1:
        raise fault(text, right.rest[1][1].at, "one '|' is enough: y ~ x | firm + year.")
    factors, algebra = right.rest[0][1], Algebra(text, ())
    if any(isinstance(node, Dot) for node in walk(factors)):
        raise fault(text, factors.at, f"name the factors to absorb. {_INSTRUMENTS}")
    terms, names = algebra.terms(factors), []
    for node in algebra.variables:
        match node:
            case Name(name) | Call("C" | "factor", arguments=(Name(name), *_), keywords=()):
                names.append(name)
            case _:
                raise fault(
                    text,
                    node.at,
                    f"only columns can be absorbed, as | firm + firm:year. {_INSTRUMENTS}",
                )
    if not terms or algebra.offsets or algebra.bars or not algebra.intercept:
        raise fault(text, factors.at, "after '|', name the factors to absorb: | firm + year.")
    found = (tuple(dict.fromkeys(names[index] for index in sorted(term))) for term in terms)
    return right.first, tuple(dict.fromkeys(found))
