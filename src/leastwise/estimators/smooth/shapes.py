"""Curves that were asked to rise or to fall, as `s(x, shape="increasing")`.

Their strengths are those of the free fit. The coefficients then move as little as they can, in the
metric of their own errors, which minimises the same penalised sum of squares under the constraint.
"""

from dataclasses import replace

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.formula.functions import MISSING, direction_of, is_smooth, is_surface, margins_of
from leastwise.formula.syntax import Call, Node, Random, names_in, spelled
from leastwise.formula.terms import Formula
from leastwise.model.absent import require
from leastwise.model.coefficients import Coefficients
from leastwise.moments import double_double as dd


def directions(formula: Formula) -> dict[Node, int]:
    """Return 1 for each variable along which predictions must rise, and -1 if they must fall."""
    curves = (node for node in formula.smooths if not isinstance(node, Random))
    return {margins_of(node)[0]: way for node in curves if (way := direction_of(node))}


def refuse_other_uses(formula: Formula) -> None:
    """Any other term in the same column could undo the shape."""
    for variable in directions(formula):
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


def in_shape(coefficients: Coefficients) -> tuple[Coefficients, Floats]:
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
        for variable, way in directions(recipe.formula).items()
    ]
    step = monotone_step(slopes, basis.rank)
    moved = coefficients.residual_weights - dd.matmul(basis.whitener, step[:, None])
    basis = replace(basis, coordinates=basis.coordinates + step)
    return replace(coefficients, residual_weights=moved, basis=basis), step


def notes_on(step: Floats, variance: float) -> tuple[str, ...]:
    if not step.any():
        return ()
    return (
        f"Holding the curves to their shapes adds {step @ step / variance:.3g} times the rows' "
        "variance to the sum of squares. The errors and degrees of freedom are the free fit's.",
    )
