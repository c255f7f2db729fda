"""A formula as a response and an ordered list of terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from leastwise.caching import cached_property
from leastwise.formula import functions
from leastwise.formula.syntax import (
    Chain,
    Constant,
    Name,
    Node,
    Power,
    Random,
    children,
    names_in,
    quoted,
    spelled,
    spelled_terms,
    unwrapped,
)

Term = tuple[Node, ...]
"""The variables that a term multiplies."""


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

    @property
    def ordinary_terms(self) -> list[Term]:
        """Those that are neither instrumented nor instruments."""
        staged = {*self.instrumented, *self.instruments}
        return [term for term in self.terms if term not in staged]

    def with_ordinary_terms(self, terms: Iterable[Term]) -> "Formula":
        """Put them in R's order, once each, and ahead of the instrumented terms and instruments."""
        ordinary = sorted(dict.fromkeys(terms), key=len)
        return replace(self, terms=(*ordinary, *self.instrumented, *self.instruments))

    def only(self, terms: Sequence[int]) -> "Formula":
        return replace(self, terms=tuple(self.terms[index] for index in terms))

    def __str__(self) -> str:
        parts = spelled_terms(self.terms, self.intercept)
        parts += [f"offset({spelled(offset)})" for offset in self.offsets]
        text = f"{spelled(self.response)} ~ {' + '.join(parts) or '1'}"
        if self.absorbed:
            text += " | " + " + ".join(":".join(map(quoted, factor)) for factor in self.absorbed)
        return text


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
