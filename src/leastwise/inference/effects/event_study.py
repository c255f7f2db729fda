"""A treatment's effect in each period, measured from its effect in the base period."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.layout import TermLayout, raw_grid, variable_labels
from leastwise.errors import LeastwiseError
from leastwise.formula.syntax import Node, names_in
from leastwise.frame.levels import Levels
from leastwise.inference.combinations import LinearEstimates
from leastwise.model.estimate import Estimate


@dataclass(frozen=True)
class EventStudy:
    title: str
    period: str
    levels: Levels
    base: int
    lines: Mapping[str, Mapping[str, Floats]]
    """For each treatment, a `t_table` with a row for each period."""


def event_study(estimate: Estimate, variable: str | None) -> EventStudy:
    """The variable is the treatment or the period. A factor alone gives its own differences."""
    recipe = estimate.recipe
    term, period = _term_of(estimate, variable)
    levels, labels = recipe.states[period], variable_labels(term.variables)
    assert isinstance(levels, Levels)
    shape = [len(s) if isinstance(s := recipe.states.get(v), Levels) else 1 for v in term.variables]
    cells = term.raw.start + raw_grid(shape, [v in term.factors for v in term.variables])
    cells = np.moveaxis(cells, term.variables.index(period), 0).reshape(len(levels), -1)
    treatments = {term.label: np.ones(1)}
    for other in (v for v in term.factors if v != period):
        own = recipe.states[other]
        assert isinstance(own, Levels)
        marks = np.eye(len(own))
        treatments = {own.labels[at]: marks[at] - marks[own.base] for at in own.contrasted}
    lines = {}
    for name, weights in treatments.items():
        raw = np.zeros((recipe.plain.layout.coding.raw_width, len(levels)))
        raw[cells, np.arange(len(levels))[:, None]] = weights
        raw[cells[levels.base]] -= weights[:, None]
        sizes = np.abs(raw)
        sizes[0] = sizes.sum(axis=0)  # each cell stands for a row, whose constants cancel
        lines[name] = LinearEstimates.of_raw(estimate, raw, sizes).table(0.95)
    return EventStudy(f"{term.label}, 95% intervals", labels[period], levels, levels.base, lines)


def _term_of(estimate: Estimate, variable: str | None) -> tuple[TermLayout, Node]:
    """Return an interaction of two if there is one, with the factor that is its period."""
    recipe = estimate.recipe
    terms = [
        term
        for term in recipe.layout.terms
        if term.factors and len(term.variables) <= 2 and len(term.raw) == term.cells
        if variable is None or variable in names_in(*term.variables)
    ]
    if not terms:
        which = "" if variable is None else f" with {variable!r}"
        raise LeastwiseError(
            f"an event study needs a term{which} that is a factor of periods, or its product with "
            "a treatment, such as treated:C(year, base=2015)."
        )
    term = max(terms, key=lambda term: (len(term.variables), term.cells))
    factors = {v: state for v in term.factors if isinstance(state := recipe.states[v], Levels)}
    return term, max(factors, key=lambda v: (_is_like_time(factors[v]), len(factors[v])))


def _is_like_time(levels: Levels) -> bool:
    """Tell whether its levels are numbers or dates, and not a treatment's 0 and 1."""
    starts = {label.lstrip("-")[:1] for label in levels.labels}
    return all(map(str.isdigit, starts)) and set(levels.labels) != {"0", "1"}
