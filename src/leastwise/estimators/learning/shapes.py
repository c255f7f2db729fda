"""The columns along which the user wants predictions never to fall, or never to rise."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.estimators.learning.additive import Additive
from leastwise.estimators.learning.variables import Variable
from leastwise.formula.syntax import Node, names_in
from leastwise.solvers.evidence import Posterior


def with_signs(variables: Sequence[Variable], stated: Mapping[Node, int]) -> list[Variable]:
    """Such a column is offered in one way only, as a date's parts could undo its direction."""
    for one in variables:
        if one.node in stated and one.levels is not None:
            raise LeastwiseError(
                f"{names_in(one.node)[0]!r} holds levels, and only numbers can have a direction. "
                "Write it as numbers, in the order that you mean."
            )
    columns = set(names_in(*stated))
    return [
        replace(one, sign=stated[one.node]) if one.node in stated else one
        for one in variables
        if one.node in stated or columns.isdisjoint(names_in(one.node))
    ]


def in_shape(model: Additive, found: Posterior, before: int = 0) -> tuple[Posterior, float]:
    """Move the coefficients the least that gives each shape. Also return its cost.

    `before` counts a surface's column, which stands first.
    """
    if not any(one.sign for block in model.blocks for one in block.variables):
        return found, 0.0
    from leastwise.solvers.monotone import Slopes, monotone_step

    # A row for each coefficient but the eliminated levels': its value, and how a step moves it.
    moves = np.zeros((found.mean.size - found.pivots.size, 1 + len(found.active)))
    moves[:, 0], moves[found.active, 1:] = found.mean[: len(moves)], found.root
    slopes: dict[Node, list[Slopes]] = {}
    for block, span in zip(model.blocks, model.spans, strict=True):
        for side, one in enumerate(block.variables):
            if one.sign:
                cells = block.values(moves[before:][span])
                own = Slopes.of(block.smooth, side, one.sign, cells)
                slopes.setdefault(one.node, []).append(own)
    step = monotone_step(list(slopes.values()), len(found.active))
    mean, change = found.mean.copy(), found.root @ step
    mean[found.active] += change
    mean[np.abs(mean) < 1e-13 * np.abs(found.mean)] = 0.0  # so that a flattened line is dropped
    mean[len(moves) :] -= found.shares @ change  # those levels take up their part of it
    return replace(found, mean=mean), float(step @ step / found.variance)
