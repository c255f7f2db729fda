"""R's algebra of terms: from a right-hand side to the ordered list of a model's terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import TypeGuard

from leastwise.caching import cached_property
from leastwise.formula import functions
from leastwise.formula.syntax import (
    BARS,
    COMPARISONS,
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    Power,
    Prefix,
    Random,
    children,
    fault,
    names_in,
    quoted,
    spelled,
    spelled_terms,
    unwrapped,
    walk,
)

MAX_TERMS = 250_000
_MAX_PRODUCTS = 1_000_000
_INSTRUMENTS = "To use z as an instrument for x, beside other terms w, write y ~ w | x ~ z."

Term = tuple[Node, ...]
"""The variables that a term multiplies."""
_Terms = list[frozenset[int]]


@dataclass(frozen=True)
class Formula:
    """A formula with every operator expanded. Terms are in R's order."""

    response: Node
    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[Node, ...] = ()
    absorbed: tuple[tuple[str, ...], ...] = ()
    """For each factor after `|`, the columns whose combinations are its levels."""
    instrumented: tuple[Term, ...] = ()
    instruments: tuple[Term, ...] = ()
    """Until the model is fitted, these are its last terms, and come after the instrumented ones."""

    @property
    def has_constant(self) -> bool:
        """Whether an intercept or an absorbed factor fits the mean, so that R² is centred."""
        return self.intercept or bool(self.absorbed)

    @cached_property
    def variables(self) -> list[Node]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @cached_property
    def predictors(self) -> list[str]:
        """The columns that a prediction needs."""
        factors = (Name(name) for factor in self.absorbed for name in factor)
        return names_in(*self.variables, *self.offsets, *factors)

    @cached_property
    def smooths(self) -> list[Node]:
        """All the terms that are shrunk, so random ones too."""
        return [term[0] for term in self.terms if functions.is_smooth(term[0])]

    @cached_property
    def random(self) -> list[Random]:
        return [node for node in self.smooths if isinstance(node, Random)]

    @property
    def grouping_columns(self) -> list[str]:
        return names_in(*[variable for node in self.random for variable in node.group])

    @property
    def slope_variables(self) -> list[Node]:
        return [variable for node in self.random for variable in node.slope_variables]

    @property
    def only_smoothed(self) -> set[str]:
        """The columns in which a gap does no harm, since only smooths use them."""
        if not (smooths := self.smooths):
            return set()
        others = replace(self, terms=tuple(term for term in self.terms if term[0] not in smooths))
        needed = {*others.predictors, *names_in(self.response, *self.slope_variables)}
        return set(names_in(*smooths)) - needed

    def only(self, terms: Sequence[int]) -> "Formula":
        return replace(self, terms=tuple(self.terms[index] for index in terms))

    def __str__(self) -> str:
        parts = spelled_terms(self.terms, self.intercept)
        parts += [f"offset({spelled(offset)})" for offset in self.offsets]
        text = f"{spelled(self.response)} ~ {' + '.join(parts) or '1'}"
        if self.absorbed:
            text += " | " + " + ".join(":".join(map(quoted, factor)) for factor in self.absorbed)
        return text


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
    algebra = _Algebra(text, [name for name in others if name not in taken])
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
    left, right = _Algebra(text, ()), _Algebra(text, ())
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
    algebra = _Algebra(text, ())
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
    factors, algebra = right.rest[0][1], _Algebra(text, ())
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


def margins(terms: Sequence[Term]) -> list[frozenset[int]]:
    """For each term, find the terms that divide it: `a:b` needs `a`, and `x^2` needs `x`."""
    monomials = [_monomial(term) for term in terms]
    holding: dict[Node, list[int]] = {}
    for index, monomial in enumerate(monomials):
        holding.setdefault(next(iter(monomial)), []).append(index)
    return [
        frozenset(
            other
            for base in monomial
            for other in holding.get(base, ())
            if monomials[other] != monomial
            and all(power <= monomial.get(b, 0) for b, power in monomials[other].items())
        )
        for monomial in monomials
    ]


def _monomial(factors: Iterable[Node]) -> dict[Node, float]:
    powers: dict[Node, float] = {}
    for node in map(unwrapped, factors):
        match node:
            case Power(exponent=Constant(value=float(times))) if times.is_integer() and times > 0:
                inner = {b: power * times for b, power in _monomial([node.base]).items()}
            case Chain() if all(operator == "*" for operator, _ in node.rest):
                inner = _monomial(children(node))
            case _:
                inner = {node: 1.0}
        for base, power in inner.items():
            powers[base] = powers.get(base, 0) + power
    return powers


class _Algebra:
    """Terms are sets of variables, numbered in order of first appearance."""

    def __init__(self, text: str, others: Sequence[str]) -> None:
        self.text = text
        self.others = others
        self.variables: dict[Node, int] = {}
        self.offsets: list[Node] = []
        self.bars: list[Chain] = []
        self.intercept = True
        self.products = 0

    def expanded(self, node: Node) -> tuple[Term, ...]:
        """Return the terms in R's order."""
        terms, variables = sorted(self.terms(node), key=len), list(self.variables)
        return tuple(tuple([variables[index] for index in sorted(term)]) for term in terms)

    def terms(self, node: Node, adding: bool = True, in_product: bool = False) -> _Terms:
        match node:
            case Constant(value=0.0 | 1.0) if not in_product and not isinstance(node.value, bool):
                self.intercept = adding == (node.value == 1)
                return []
            case Constant(value=str()):
                raise fault(self.text, node.at, "quotes are for levels; put a name in backticks.")
            case Constant():
                raise fault(self.text, node.at, "a number is no term; for arithmetic use I(...).")
            case Dot():
                named = [self.variable(Name(name, at=node.at)) for name in self.others]
                return self.distinct(node, named)
            case Call(function="offset", arguments=(value,), keywords=()) if (
                adding and not in_product
            ):
                functions.check(self.text, value)
                self.offsets.append(value)
                return []
            case Prefix(operator="+" | "-"):
                signed = Chain(node, ((node.operator, node.operand),), at=node.at)
                return self.sum(signed, [], adding, in_product)
            case Chain(rest=(("+" | "-", _), *_)):
                first = self.terms(node.first, adding, in_product)
                return self.sum(node, first, adding, in_product)
            case Chain(rest=(("*" | "/" | ":", _), *_)):
                return self.product(node)
            case Chain(rest=(("|" | "||", _), *_)):
                if in_product or not adding:
                    raise fault(self.text, node.at, "a random term can only be added: + (x | g).")
                self.bars.append(node)
                return []
            case Chain(rest=((operator, other),)) if operator in COMPARISONS and any(
                isinstance(side, Chain) for side in (node.first, other)
            ):
                raise fault(self.text, node.at, "put a comparison in I(), as in a + I(x > 3).")
            case Power() if isinstance(node.base, Chain | Dot | Prefix):
                return self.crossed(node)
        functions.check(self.text, node, whole_term=True)
        if not names_in(node):
            raise fault(self.text, node.at, "this term uses no column.")
        return [self.variable(node)]

    def variable(self, node: Node) -> frozenset[int]:
        return frozenset([self.variables.setdefault(node, len(self.variables))])

    def sum(self, node: Chain, first: _Terms, adding: bool, in_product: bool) -> _Terms:
        total = dict.fromkeys(first)
        for operator, operand in node.rest:
            terms = self.terms(operand, adding == (operator == "+"), in_product)
            self.spend(node, len(terms))
            for term in terms:
                if operator == "+":
                    total[term] = None
                else:
                    total.pop(term, None)
        return self.distinct(node, total)

    def product(self, node: Chain) -> _Terms:
        left = self.terms(node.first, in_product=True)
        for operator, operand in node.rest:
            right = self.terms(operand, in_product=True)
            outer = [reduce(frozenset.union, left)] if operator == "/" and left else left
            kept = {":": [], "/": left, "*": left + right}[operator]
            left = self.distinct(node, kept + self.pairs(node, outer, right))
        return left

    def crossed(self, node: Power) -> _Terms:
        """Expand `(a + b + c)^2`, and refuse what was surely meant as arithmetic."""
        meant = f"for arithmetic write I({spelled(node)}); on terms, ^ crosses them: (a + b)^2."
        match node.exponent:
            case Constant(value=float(order)) if order.is_integer() and order >= 1:
                pass
            case _:
                raise fault(self.text, node.at, meant)
        if isinstance(node.base, Chain) and any(
            isinstance(part, Constant) for part in children(node.base)
        ):
            raise fault(self.text, node.at, meant)
        terms = base = self.terms(node.base, in_product=True)
        if len(base) < 2 and not any(isinstance(inner, Dot) for inner in walk(node.base)):
            raise fault(self.text, node.at, meant)
        for _ in range(1, min(int(order), len(base))):
            terms = self.pairs(node, base, terms)
        return terms

    def pairs(self, node: Node, left: _Terms, right: _Terms) -> _Terms:
        self.spend(node, len(left) * len(right))
        return self.distinct(node, (a | b for a in left for b in right))

    def spend(self, node: Node, products: int) -> None:
        self.products += products
        if self.products > _MAX_PRODUCTS:
            raise self.too_many(node)

    def distinct(self, node: Node, terms: Iterable[frozenset[int]]) -> _Terms:
        found: dict[frozenset[int], None] = {}
        for term in terms:
            found[term] = None
            if len(found) > MAX_TERMS:
                raise self.too_many(node)
        return list(found)

    def too_many(self, node: Node) -> Exception:
        message = f"this expands past the limit of {MAX_TERMS:,} terms. Cross fewer variables."
        return fault(self.text, node.at, message)
