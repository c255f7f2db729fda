"""R's algebra of terms: what `+`, `-`, `:`, `*`, `/` and `^` make of variables."""

from collections.abc import Iterable, Sequence
from functools import reduce

from leastwise.formula import functions
from leastwise.formula.syntax import (
    COMPARISONS,
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    Power,
    Prefix,
    children,
    fault,
    names_in,
    spelled,
    walk,
)
from leastwise.formula.terms import Term

MAX_TERMS = 250_000
_MAX_PRODUCTS = 1_000_000
_Terms = list[frozenset[int]]


class Algebra:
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
