"""A form put back in the order of the table's columns, and of each factor's levels."""

from dataclasses import replace

import numpy as np
import polars as pl

from leastwise.arrays import Indices, spans_of
from leastwise.design.smooths import Margin, Smooth
from leastwise.estimators.learning.form import Form, LearntSurface, LearntTerm
from leastwise.estimators.learning.labels import taken, usual_order
from leastwise.estimators.learning.variables import Variable
from leastwise.formula.syntax import spelled
from leastwise.frame.levels import Levels


def in_table_order(form: Form) -> Form:
    terms = sorted(
        map(_term, form.terms), key=lambda t: (len(t.variables), list(map(_place, t.variables)))
    )
    return replace(form, terms=terms, surface=form.surface and _surface(form.surface))


def _term(term: LearntTerm) -> LearntTerm:
    margins, cells = zip(*map(_margin, term.variables, term.smooth.margins), strict=True)
    values, order = term.values.reshape(list(map(len, margins)))[np.ix_(*cells)], _order(term)
    return replace(
        term,
        variables=tuple(term.variables[side] for side in order),
        smooth=Smooth(tuple(margins[side] for side in order)),
        values=values.transpose(order).ravel(),
    )


def _surface(learnt: LearntSurface) -> LearntSurface:
    surface, order = learnt.surface, _order(learnt)
    margins, cells = zip(*map(_margin, learnt.variables, surface.margins), strict=True)
    spans = spans_of(list(map(len, surface.heights)))
    surface = replace(
        surface,
        margins=tuple(margins[side] for side in order),
        heights=tuple(surface.heights[side][:, cells[side]] for side in order),
        metric=np.vstack([surface.metric[spans[side]] for side in order]),
    )
    variables = tuple(learnt.variables[side] for side in order)
    return replace(learnt, variables=variables, surface=surface)


def _margin(variable: Variable, margin: Margin) -> tuple[Margin, Indices]:
    """Return it in order, and where each of its cells was."""
    if not (isinstance(margin, Levels) and isinstance(variable.values, pl.Series)):
        return margin, np.arange(len(margin))
    cells = usual_order(margin, variable.values.dtype)
    return taken(margin, cells), cells


def _order(term: LearntTerm | LearntSurface) -> list[int]:
    return sorted(range(len(term.variables)), key=lambda side: _place(term.variables[side]))


def _place(variable: Variable) -> tuple[int, int, str]:
    """A column comes before its parts."""
    return variable.place, len(spelled(variable.node)), spelled(variable.node)
