"""What a search has learnt, and the same as a recipe with coefficients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.knots import Knots
from leastwise.design.recipe import Recipe, State
from leastwise.design.repairs import Repairs
from leastwise.design.smooths import Smooth
from leastwise.design.surfaces import Surface
from leastwise.estimators.learning.scales import Scale
from leastwise.estimators.learning.variables import Variable
from leastwise.formula.functions import MISSING, SHAPES, SMOOTH
from leastwise.formula.syntax import Call, Constant, Name, Node, names_in
from leastwise.formula.terms import Formula
from leastwise.model.coefficients import Coefficients


@dataclass(frozen=True)
class LearntTerm:
    variables: tuple[Variable, ...]
    smooth: Smooth
    values: Floats
    """At each of the smooth's cells."""
    effective_df: float

    @property
    def node(self) -> Call:
        first = self.smooth.margins[0]
        period = first.period if isinstance(first, Knots) and len(self.variables) == 1 else None
        keywords = [("period", Constant(period))] if period else []
        if len(self.variables) == 1 and (sign := self.variables[0].sign):
            shape = next(name for name, way in SHAPES.items() if way == sign)
            keywords.append(("shape", Constant(shape)))
        return Call(SMOOTH, tuple(variable.node for variable in self.variables), tuple(keywords))


@dataclass(frozen=True)
class LearntSurface:
    variables: tuple[Variable, ...]
    surface: Surface
    effective_df: float
    limits: tuple[float, float]
    """In the target's units. The fit counts on predictions being held within them."""

    @property
    def node(self) -> Call:
        return Call(SMOOTH, tuple(variable.node for variable in self.variables))


@dataclass(frozen=True)
class Form:
    scale: Scale
    constant: float
    terms: Sequence[LearntTerm]
    straight: bool
    wild: Mask
    usual: Mask
    """The rows that it fits without holding them back."""
    surface: LearntSurface | None = None
    wide: bool = False
    """Whether the table had too many columns for anything but straight lines."""
    shape_cost: float = 0.0
    """What the shapes that were asked for add to the sum of squares, in the rows' variances."""

    @property
    def effective_df(self) -> dict[Node, float]:
        found: dict[Node, float] = {term.node: float(term.effective_df) for term in self.terms}
        return found | ({self.surface.node: self.surface.effective_df} if self.surface else {})


def coefficients_of(
    form: Form, constant: float, offered: Recipe, kept: Sequence[str]
) -> Coefficients:
    """Write straight lines as ordinary terms, with the repairs that keep them as they were fitted.

    `kept` are the columns that the rows' filter needs.
    """
    states: dict[Node, State] = {}
    estimates, fills, limits = [], {}, {}
    terms: list[tuple[Node, ...]] = []
    for term in form.terms:
        node, knots = term.variables[0].node, term.smooth.margins[0]
        if not (form.straight and isinstance(node, Name) and isinstance(knots, Knots)):
            terms.append((term.node,))
            states[term.node] = term.smooth
            estimates += term.values.tolist()
            continue
        present = term.variables[0].present
        low, high = knots.values[0], knots.values[-1]
        # A gap that has no effect of its own gets the term's average.
        fill = float(np.median(present) if knots.gap else present.clip(low, high).mean())
        fills[node.name], limits[node.name] = fill, (low, high)
        slope = (term.values[1] - term.values[0]) / (high - low) if low < high else 0.0
        constant += term.values[0] - slope * low
        for variable, estimate in _straight(node, term, slope, fill):
            terms.append((variable,))
            estimates.append(estimate)
    if form.surface is not None:
        terms.append((form.surface.node,))
        states[form.surface.node] = form.surface.surface
        estimates.append(1.0)
    formula = Formula(form.scale.node, tuple(terms), intercept=True)
    names = {*formula.predictors, *names_in(formula.response), *kept}
    kinds = {name: kind for name, kind in offered.kinds.items() if name in names}
    recipe = replace(
        Recipe.unshifted(formula, kinds, states, offered.single & names),
        conventions={name: one for name, one in offered.conventions.items() if name in names},
        repairs=Repairs(fills, limits),
    )
    return Coefficients.of(recipe, np.array([constant, *estimates]))


def _straight(
    node: Name, term: LearntTerm, slope: float, median: float
) -> Iterator[tuple[Node, float]]:
    knots = term.smooth.margins[0]
    assert isinstance(knots, Knots)
    if len(knots.values) > 1:
        yield node, slope
    if knots.gap:
        at_median = term.values[0] + slope * (median - knots.values[0])
        yield Call(MISSING, (node,)), term.values[-1] - at_median
