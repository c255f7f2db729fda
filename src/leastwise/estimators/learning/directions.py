"""The columns along which the user wants predictions never to fall, or never to rise."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.estimators.learning.additive import Additive
from leastwise.estimators.learning.variables import Variable
from leastwise.formula.syntax import Node, names_in
from leastwise.solvers.evidence import Posterior


def with_directions(variables: Sequence[Variable], stated: Mapping[Node, int]) -> list[Variable]:
    """Such a column is offered in one way only, as a date's parts could undo its direction."""
    for one in variables:
        if one.node in stated and one.levels is not None:
            raise LeastwiseError(
                f"{names_in(one.node)[0]!r} holds levels, and only numbers can have a direction. "
                "Write it as numbers, in the order that you mean."
            )
    columns = set(names_in(*stated))
    return [
        replace(one, direction=stated[one.node]) if one.node in stated else one
        for one in variables
        if one.node in stated or columns.isdisjoint(names_in(one.node))
    ]


def in_shape(model: Additive, found: Posterior, before: int = 0) -> Posterior:
    """Move the coefficients the least that gives each direction. Some stand `before` the terms'."""
    directed = {one.node for block in model.blocks for one in block.variables if one.direction}
    if not directed:
        return found
    from leastwise.solvers.monotone import Slopes, monotone_step

    moves = np.zeros((found.mean.size - found.pivots.size, 1 + len(found.active)))
    moves[:, 0], moves[found.active, 1:] = found.mean[: len(moves)], found.root
    slopes: dict[Node, list[Slopes]] = {}
    for block, span in zip(model.blocks, model.spans, strict=True):
        for side, one in enumerate(block.variables):
            if one.direction:
                cells = block.values(moves[before:][span])
                own = Slopes.of(block.smooth, side, one.direction, cells)
                slopes.setdefault(one.node, []).append(own)
    change = found.root @ monotone_step(list(slopes.values()), len(found.active))
    mean = found.mean.copy()
    mean[found.active] += change
    mean[len(moves) :] -= found.shares @ change
    return replace(found, mean=mean)
