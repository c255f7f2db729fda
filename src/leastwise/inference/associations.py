"""Which of a model's variables matter most, and which of them the data show clearly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.design.layout import TermLayout
from leastwise.errors import LeastwiseError
from leastwise.estimators.coefficients import entangled
from leastwise.estimators.estimate import Absent
from leastwise.estimators.model import Model
from leastwise.formula.syntax import names_in
from leastwise.inference import summary
from leastwise.inference.collinearity import ColumnCovariances
from leastwise.inference.hypotheses import joint_test
from leastwise.results import ratio

_FALSE_DISCOVERIES = 0.05
_NEAR_COPY = 0.98
_TOGETHER = 0.005


@dataclass(frozen=True)
class Association:
    """One column of the table, through all the terms that use it."""

    variable: str
    terms: Sequence[TermLayout]
    size: float
    """The standard deviation of those terms' part of the prediction."""
    clear: bool | None = None
    """Whether it stands out from chance; None where no valid test can tell."""

    @property
    def slope(self) -> int | None:
        """The model's column, if the variable enters once and as it is."""
        term, *others = self.terms
        return term.columns[0] if term.bare is not None and not others else None

    @property
    def partners(self) -> list[str]:
        """The variables that it interacts with."""
        names = names_in(*(node for term in self.terms for node in term.variables))
        return [name for name in names if name != self.variable]


def associations(model: Model) -> list[Association]:
    """Return the variables, the largest first."""
    using: dict[str, list[TermLayout]] = {}
    for term in model.recipe.layout.terms:
        for name in names_in(*term.variables):
            using.setdefault(name, []).append(term)
    covariances, estimates = (
        ColumnCovariances(model.estimate),
        model.estimate.coefficients.estimates,
    )
    found = []
    for name, terms in using.items():
        own = np.array([column for term in terms for column in term.columns], np.intp)
        variance = estimates[own] @ covariances.among(own) @ estimates[own]
        found.append(Association(name, terms, max(float(variance), 0.0) ** 0.5))
    return sorted(_tested(model, found), key=lambda one: -one.size)


def clear_together(model: Model, found: Sequence[Association]) -> bool:
    """Predictors that overlap can each be spared, although not all of them can."""
    if len(found) < 2:
        return False
    terms = {term.label: term for one in found for term in one.terms}
    p_value = _joint_p_value(model, list(terms.values()))
    return p_value is not None and p_value < _TOGETHER


def unentangled(model: Model, terms: Sequence[TermLayout]) -> Model | None:
    """Return the model as if its aliased columns were absent, unless that changes these terms.

    Aliasing elsewhere, as of towns within regions, leaves the height of their effect undetermined,
    but not its shape.
    """
    estimate, own = model.estimate, [column for term in terms for column in term.columns]
    coefficients = estimate.coefficients
    if entangled(coefficients.null_space, coefficients.sizes)[own].any():
        return None
    if coefficients.aliased[own].any():
        return None
    coefficients = replace(coefficients, null_space=coefficients.null_space[:, :0])
    unknown = Absent("rests on aliased columns.")
    return replace(model, estimate=replace(estimate, coefficients=coefficients, covariance=unknown))


def near_copies(model: Model) -> dict[int, float]:
    """Return the columns that are nearly the response over again, with their correlations."""
    covariances = ColumnCovariances(model.estimate)
    slopes = ratio(covariances.with_response, covariances.deviations)
    correlations = ratio(slopes, covariances.deviations[-1]).clip(-1, 1)
    return {column: float(r) for column, r in enumerate(correlations[:-1]) if abs(r) >= _NEAR_COPY}


def _tested(model: Model, found: list[Association]) -> list[Association]:
    """Benjamini and Hochberg's rule, since among many variables some always look clear."""
    if isinstance(model.estimate.covariance, Absent):
        return found
    singly = summary.coefficients(model.estimate, 0.95)["p_value"].to_list()
    chances = [
        _joint_p_value(model, one.terms) if one.slope is None else singly[one.slope]
        for one in found
    ]
    known = sorted(p for p in chances if p is not None)
    passing = (p for rank, p in enumerate(known, 1) if p <= _FALSE_DISCOVERIES * rank / len(known))
    bar = max(passing, default=-1.0)
    return [
        replace(one, clear=None if p is None else p <= bar)
        for one, p in zip(found, chances, strict=True)
    ]


def _joint_p_value(model: Model, terms: Sequence[TermLayout]) -> float | None:
    if not model.recipe.formula.intercept and any(term.factors for term in terms):
        return None  # the test would be that the levels are 0, not that they are alike
    try:
        return joint_test(model.estimate, (), [term.label for term in terms]).p_value
    except LeastwiseError:
        return None
