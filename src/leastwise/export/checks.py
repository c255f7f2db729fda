"""The rows that `predict` would refuse or leave empty, although every term has a value."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leastwise.arrays import as_divisors
from leastwise.design.layout import subject
from leastwise.design.recipe import CONNECTED
from leastwise.export.expressions import Expression, Stage, Step, Sum, call, cases, chained, is_null
from leastwise.export.terms import TermWriter
from leastwise.export.variables import Variables
from leastwise.formula.functions import INTERACTION, margins_of
from leastwise.formula.syntax import Call, Name, names_in, spelled, unwrapped
from leastwise.inference.terms.additive import AdditiveForm, Product, Term, side_of_index
from leastwise.model.predictor import Predictor
from leastwise.moments import double_double as dd


def checks(predictor: Predictor, writer: TermWriter) -> Iterator[Step]:
    """Yield steps that are 1 for such a row, and otherwise 0."""
    yield from _false_gaps(writer.variables)
    if predictor.relations is not None:
        yield _check("undetermined", _breaks_a_relation(predictor, writer))
    if relations := predictor.recipe.level_relations:
        sides = map(side_of_index, predictor.recipe.absorbed)
        products = [
            Product((side,), np.append(cells[:-2], [np.nan, cells[-2]]))
            for side, cells in zip(sides, relations, strict=True)
        ]
        total = writer.step(Term("connection of levels", products), Stage.CHECK)
        yield _check("levels never connected", call("abs", total) >= CONNECTED)


def _check(title: str, fails: Expression) -> Step:
    return Step(title, cases((fails, 1.0), otherwise=0.0), Stage.CHECK)


def _false_gaps(variables: Variables) -> Iterator[Step]:
    """A cell that cannot be read, or a logarithm of 0, must not pass as a gap."""
    recipe, inputs = variables.recipe, variables.inputs
    for name in filter(recipe.optional.__contains__, recipe.formula.predictors):
        if (unreadable := inputs.unreadable(name)) is not None:
            yield _check(f"{name} unreadable", unreadable)
    margins = [side for node in recipe.formula.smooths for side in margins_of(node)]
    factors = [factor for term in recipe.layout.terms for factor in term.factors]
    sides = [(side, False) for side in margins] + [(factor, True) for factor in factors]
    for node, filled in dict.fromkeys((unwrapped(subject(one)), fills) for one, fills in sides):
        if isinstance(node, Name) or (isinstance(node, Call) and node.function == INTERACTION):
            continue
        if optional := [name for name in names_in(node) if name in recipe.optional]:
            present = [call("not", is_null(variables.column(name, filled))) for name in optional]
            fails = chained("and", [is_null(variables.number(node, filled)), *present])
            yield _check(f"{spelled(node)} undefined", fails)


def _breaks_a_relation(predictor: Predictor, writer: TermWriter) -> Expression:
    """A row that breaks any of the exact relations among the columns breaks a random blend."""
    assert predictor.relations is not None
    weights = np.random.default_rng(0).uniform(1, 2, len(predictor.leeway))
    weights /= as_divisors(predictor.leeway / predictor.resolution)
    blend = dd.rounded(predictor.relations.coefficients) @ weights
    form = AdditiveForm.of_raw(predictor, blend)
    used = [term for term in form.terms if not term.is_zero]
    parts = [
        writer.step(replace(term, label=f"relation in {term.label}"), Stage.CHECK) for term in used
    ]
    sizes = [Step(f"size of {part.title}", call("abs", part), Stage.CHECK) for part in parts]
    leeway = float(weights @ predictor.leeway + predictor.resolution * abs(form.baseline))
    comment = "Among the training rows this is 0, which left some coefficients unknown."
    total = Step("relation", Sum(parts) + form.baseline, Stage.CHECK, comment)
    size = Step("size of relation", Sum(sizes), Stage.CHECK)
    return call("abs", total) > predictor.resolution * size + leeway
