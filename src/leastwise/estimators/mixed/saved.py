"""The saved form of random effects. The levels' own effects are among the coefficients."""

from typing import Any

import numpy as np
from scipy import sparse

from leastwise.arrays import Floats, Indices
from leastwise.estimators.mixed.effects import GroupEffects
from leastwise.estimators.mixed.satterthwaite import Satterthwaite
from leastwise.model.codecs import (
    COUNT,
    MATRIX,
    TEXT,
    VECTOR,
    Codec,
    array,
    converted,
    demand,
    record,
    sequence,
)
from leastwise.model.estimate import Estimate
from leastwise.solvers.mixed.levels import LevelProducts, Shape

_CODES, _CUBE = array("<i4", 1), array("<f8", 3)


def _from_triangle(row: Indices, col: Indices, data: Floats, shape: tuple[int, int]) -> Any:
    demand(shape[0] == shape[1] and (row <= col).all())
    upper = sparse.coo_array((data, (row, col)), shape)
    return (upper + sparse.triu(upper, 1).T).tocsr()


def _products(matrix: Any, shapes: tuple[Shape, ...], eliminated: int) -> LevelProducts:
    demand(eliminated <= len(shapes) and all(min(shape) for shape in shapes))
    demand(matrix.shape[0] == sum(effects * levels for effects, levels in shapes))
    return LevelProducts(matrix if eliminated else matrix.toarray(), shapes, eliminated)


_UPPER = record(_from_triangle, row=_CODES, col=_CODES, data=VECTOR, shape=sequence(COUNT))
_PRODUCTS = record(
    _products,
    matrix=Codec(lambda matrix: _UPPER.write(sparse.triu(sparse.coo_array(matrix))), _UPPER.read),
    shapes=sequence(converted(sequence(COUNT), list, Shape._make)),
    eliminated=COUNT,
)


def random_effects(covariance_fields: dict[str, Codec], moments: Codec) -> Codec:
    errors = record(
        Satterthwaite,
        **covariance_fields,
        changes=_CUBE,
        scatter_changes=VECTOR,
        remainders=sequence(_CUBE),
    )
    return record(
        GroupEffects,
        labels=sequence(TEXT),
        counts=sequence(COUNT),
        from_solver=MATRIX,
        root=MATRIX,
        products=_PRODUCTS,
        errors=errors,
        fixed_moments=moments,
    )


def check_random(estimate: Estimate, rank: int) -> None:
    """Refuse random effects that do not fit the rest of an estimate."""
    if not isinstance(random := estimate.random, GroupEffects):
        return
    terms = {term.label: term for term in estimate.recipe.shrunk_factors}
    demand(sorted(terms) == sorted(random.labels))
    demand(list(random.counts) == [len(terms[label].effect_names) for label in random.labels])
    levels = [terms[label].group_count for label in random.labels]
    demand(np.array_equal(np.repeat(levels, random.counts), random.products.level_counts))
    square, errors = (sum(random.counts),) * 2, random.errors
    demand(random.from_solver.shape == random.root.shape == square)
    demand(errors.changes.shape == (len(errors.scatter_changes), *square))
    shapes = [(shape.effects, rank) for shape in random.products.shapes]
    demand([one.shape[1:] for one in errors.remainders] == shapes)
