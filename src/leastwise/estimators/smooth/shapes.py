"""Curves that were asked to rise or to fall, as `s(x, shape="increasing")`.

Their strengths are those of the free fit. The coefficients then move as little as they can, in the
metric of their own errors, which minimises the same penalised sum of squares under the constraint.
"""

from dataclasses import replace
from functools import partial
from typing import Any

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.formula.functions import MISSING, is_smooth, is_surface, margins_of, sign_of
from leastwise.formula.syntax import Call, Node, Random, names_in, spelled
from leastwise.formula.terms import Formula
from leastwise.frame.rows import Rows
from leastwise.model.absent import require
from leastwise.model.coefficients import Coefficients
from leastwise.model.estimate import Estimate
from leastwise.model.notes import on_shapes
from leastwise.model.whitening import Whitening
from leastwise.moments import double_double as dd
from leastwise.passes.training import TrainingSet


def signs(formula: Formula) -> dict[Node, int]:
    """Return 1 for each variable along which predictions must rise, and -1 if they must fall."""
    curves = (node for node in formula.smooths if not isinstance(node, Random))
    return {margins_of(node)[0]: way for node in curves if (way := sign_of(node))}


def refuse_other_uses(formula: Formula) -> None:
    """Any other term in the same column could undo the shape."""
    for variable in signs(formula):
        columns = set(names_in(variable))
        for node in (*formula.variables, *formula.offsets):
            if isinstance(node, Call) and node.function == MISSING:
                continue
            follows = is_smooth(node) and not isinstance(node, Random) and not is_surface(node)
            others = [side for side in margins_of(node) if side != variable] if follows else [node]
            if columns.intersection(names_in(*others)):
                name = spelled(variable)
                raise LeastwiseError(
                    f"s({name}) has a shape, which {spelled(node)} could undo. Leave that out; a "
                    f"pair such as s({name}, z) keeps the shape."
                )


def in_shape(estimate: Estimate, rows: TrainingSet) -> Estimate:
    """The errors stay the free fit's. The figures that describe the residuals take a pass."""
    coefficients, step = _moved(estimate.coefficients)
    if not step.any() or rows.is_refit:
        return replace(estimate, coefficients=coefficients)
    task = partial(_squares, Whitening.of_residuals(coefficients))
    figures: dict[str, Any] = dict(estimate.description.figures)
    growth, cost = rows.reduce(task) / figures["rss"], step @ step / figures["sigma"] ** 2
    figures |= {"rss": figures["rss"] * growth, "sigma": figures["sigma"] * growth**0.5}
    for name in filter(lambda name: figures[name] is not None, ("r_squared", "adj_r_squared")):
        figures[name] = 1 - (1 - figures[name]) * growth
    description = replace(estimate.description, figures=figures)
    return replace(estimate, coefficients=coefficients, description=description).with_notes(
        f"{on_shapes(cost)} The errors and degrees of freedom are the free fit's."
    )


def _squares(whitening: Whitening, rows: Rows) -> float:
    residuals = whitening.values(rows)[0]
    return float(residuals @ residuals)


def _moved(coefficients: Coefficients) -> tuple[Coefficients, Floats]:
    """Also return the step that they took, in their basis."""
    from leastwise.solvers.monotone import Slopes, monotone_step

    recipe, basis = coefficients.recipe, require(coefficients.basis, "a shape")
    cells = dd.rounded(dd.joined(-coefficients.residual_weights, basis.whitener))
    terms = [term for term in recipe.layout.terms if term.smooth and not term.is_shrunk_factor]
    slopes = [
        [
            Slopes.of(term.smooth, side, way, cells[term.columns])
            for term in terms
            for side, node in enumerate(margins_of(term.variables[0]))
            if node == variable and term.smooth
        ]
        for variable, way in signs(recipe.formula).items()
    ]
    step = monotone_step(slopes, basis.rank)
    moved = coefficients.residual_weights - dd.matmul(basis.whitener, step[:, None])
    basis = replace(basis, coordinates=basis.coordinates + step)
    return replace(coefficients, residual_weights=moved, basis=basis), step
