"""The variance of what is unknown of a row's random effects, over which its mean is averaged."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from leastwise.arrays import as_dense
from leastwise.design.layout import TermLayout
from leastwise.errors import LeastwiseError
from leastwise.export.expressions import Expression, Literal, Step, chained
from leastwise.export.terms import TermWriter
from leastwise.inference.terms.additive import LevelSide, Product, slope_products
from leastwise.model.random_effects import RandomEffects

MOST_PAIRS = 250_000
_TOPIC = "variance of groups"
_ONE = Literal(1.0)


@dataclass(frozen=True)
class _Effect:
    """The intercept or one slope of a random term."""

    term: TermLayout
    place: int
    side: LevelSide
    multiplier: Expression
    errors: Any
    """A row for each level. The rows' products are their covariances, for a scatter of 1."""


def unknown_variance(random: RandomEffects, writer: TermWriter) -> Expression:
    """Return z'Cz. For known levels, C is the covariance of their errors; for a new one, Ψ."""
    scatter, parts = float(random.of_scatter(np.ones(1)).values[0]), []
    for one, other in combinations_with_replacement(list(_effects(random, writer)), 2):
        if one.side.node == other.side.node:
            known = scatter * np.asarray((one.errors * other.errors).sum(axis=1))
            own = (
                random.covariance_of(one.term.label)[one.place] if one.term is other.term else None
            )
            new = 0.0 if own is None else own[other.place]
            gap = new if one.side.gap_level is None else known[one.side.gap_level]
            covariances = Product((one.side,), np.append(known, [gap, new]))
        else:
            covariances = _between(one, other, scatter)
        twice = 1.0 if one is other else 2.0
        [table] = writer.summands(replace(covariances, values=twice * covariances.values), _TOPIC)
        multipliers = [own.multiplier for own in (one, other) if own.multiplier is not _ONE]
        parts.append(chained("*", [table, *multipliers]))
    return chained("+", parts)


def _effects(random: RandomEffects, writer: TermWriter) -> Iterator[_Effect]:
    recipe = writer.recipe
    columns = sparse.eye_array(recipe.layout.coding.raw_width, format="csc")
    for term in recipe.shrunk_factors:
        count, levels = len(term.effect_names), term.group_count
        for place in range(count):
            own = columns[:, term.raw[place * levels] : term.raw[place * levels] + levels]
            pieces = map(sparse.csr_array, random.whitened(recipe, own))
            unit = np.eye(count)[:, [place]].repeat(levels, axis=1)
            products = list(slope_products(recipe, term, unit))
            side = products[0].sides[0]
            assert isinstance(side, LevelSide)
            alone = [
                Product(one.sides[1:], one.values[0]) for one in products if one.values[0].any()
            ]
            multiplier: Expression = _ONE
            if alone[0].sides:
                summands = [part for one in alone for part in writer.summands(one, _TOPIC)]
                multiplier = Step(f"{term.effect_names[place]} in groups", chained("+", summands))
            yield _Effect(term, place, side, multiplier, sparse.hstack(list(pieces), "csr"))


def _between(one: _Effect, other: _Effect, scatter: float) -> Product:
    if one.term.group_count * other.term.group_count > MOST_PAIRS:
        raise LeastwiseError(
            f"the mean would need a table of every {one.term.group_label} by every "
            f"{other.term.group_label}, and the limit is {MOST_PAIRS:,} pairs. Export the median, "
            "with scale='original'."
        )
    values = np.pad(scatter * as_dense(one.errors @ other.errors.T), (0, 2))
    for axis, side in enumerate((one.side, other.side)):
        if side.gap_level is not None:
            np.moveaxis(values, axis, 0)[-2] = values.take(side.gap_level, axis)
    return Product((one.side, other.side), values)
