"""How far to step along a column for a numerical derivative, in each row.

A step must be small beside the distance over which any term bends. For log(x + 1) that is x + 1,
for sin(x) it is 1, and for a spline it is the gap between knots: whatever the range of x.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.evaluate import whole_exponent
from leastwise.design.knots import Knots
from leastwise.design.recipe import Recipe
from leastwise.design.smooths import Smooth, margin_values
from leastwise.design.splines import Spline
from leastwise.design.surfaces import Surface
from leastwise.errors import LeastwiseError
from leastwise.formula.syntax import Call, Chain, Constant, Node, Power, children, names_in
from leastwise.frame.ranges import Range
from leastwise.frame.rows import Rows
from leastwise.moments import double_double as dd

_STEP = 2.0**-13
_POLE, _CORNER = "pole", "corner"

Bend = tuple[Node, float | str]
"""An expression, and the change in it over which a term bends: a number, or its own size."""


def steps_along(
    recipe: Recipe, variable: str, known: Range, values: Floats, at: Callable[[Floats], Rows]
) -> Floats:
    """Return powers of two. `at` gives the rows with other values of the variable."""
    steps = _STEP * dd.power_of_two_above(np.full(len(values), known.high - known.low or 1.0))
    least = np.spacing(np.abs(values)) * 2**4
    here = at(values)
    roots = (*recipe.formula.variables, *recipe.formula.offsets)
    for inner, distance in dict.fromkeys(
        bend for root in roots for bend in _bends(recipe, root, here)
    ):
        if variable not in names_in(inner):
            continue
        sides = (here, at(values + steps), at(values - steps))
        middle, above, below = (_values(recipe, inner, rows) for rows in sides)
        change = np.fmax(np.abs(above - middle), np.abs(below - middle))
        allowed = _STEP * (
            np.abs(middle) if isinstance(distance, str) else np.full(len(values), distance)
        )
        if distance == _POLE and (change[allowed == 0] > 0).any():
            raise LeastwiseError(
                f"some rows have no slope along {variable!r}: they lie at the edge of a term's "
                "domain, as 0 does for a root. Compare two values by contrasts(), with at=."
            )
        # A row at a corner, to within rounding, takes the mean of the slopes on either side.
        off_corner = allowed * steps > change * least if distance == _CORNER else True
        far = (change > allowed) & off_corner
        steps[far] /= dd.power_of_two_above(change[far] / allowed[far])
    return np.asarray(np.maximum(steps, least))


def _values(recipe: Recipe, node: Node, rows: Rows) -> Floats:
    return np.asarray(margin_values(recipe.evaluator(rows), node, as_levels=False))


def _bends(recipe: Recipe, node: Node, rows: Rows) -> Iterator[Bend]:
    """Yield the innermost first, so that each is stepped only within the domain of its parts."""
    if node in rows.batch.stated:
        return
    for child in children(node):
        yield from _bends(recipe, child, rows)
    match node, recipe.states.get(node):
        case Call(function="log" | "log2" | "log10" | "sqrt", arguments=(inner,)), _:
            yield inner, _POLE
        case Call(function="log1p", arguments=(inner,)), _:
            yield Chain(inner, (("+", Constant(1.0)),)), _POLE
        case Call(function="exp" | "sin" | "cos" | "tanh", arguments=(inner,)), _:
            yield inner, 1.0
        case Call(function="abs", arguments=(inner,)), _:
            yield inner, _CORNER
        case Call(function="pmin" | "pmax", arguments=sides), _:
            yield from ((Chain(a, (("-", b),)), _CORNER) for a, b in combinations(sides, 2))
        case Power() as power, _ if whole_exponent(power) is None:
            yield from ((power.base, _POLE), (power.exponent, 1.0))
        case Chain(rest=rest), _:
            yield from ((divisor, _POLE) for sign, divisor in rest if sign == "/")
        case Call(arguments=(inner, *_)), Spline() as spline:
            yield inner, _least_gap((spline.low, *spline.knots, spline.high))
        case Call(arguments=sides), Smooth(margins=margins) | Surface(margins=margins):
            for inner, margin in zip(sides, margins, strict=True):
                if isinstance(margin, Knots):
                    yield inner, _least_gap(margin.values)


def _least_gap(knots: Sequence[float]) -> float:
    return float(np.diff(np.unique(knots)).min(initial=np.inf))
