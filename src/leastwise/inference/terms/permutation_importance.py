"""How far the prediction moves when a row takes another row's value in one column.

With f the prediction, the importance of column j is the root of ½ E (f(x) - f(x with xⱼ'))². It
depends on predictions alone, so no origin or base level can change it. For a column that shares no
term with another, it is the standard deviation of the column's own terms.

The mean is over a sample of pairs. A rare level or a far value may make most of it, so rows are
drawn in proportion to how unusual they are, and weighted back.
"""

import math
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, Mask
from leastwise.design.evaluate import FUNCTIONS, Evaluator
from leastwise.design.recipe import Recipe
from leastwise.formula.syntax import Call, Chain, Node, Power, names_in, walk
from leastwise.frame.rows import Rows, as_numbers
from leastwise.frame.sample import by_chance
from leastwise.inference.effects.partial_dependence import PartialDependence
from leastwise.model.predictor import Predictor
from leastwise.moments import double_double as dd
from leastwise.moments.double_double import Real
from leastwise.passes.scan import Scan

_PAIRS, _MOST_ENTRIES = 2**16, 2**24
_PAIRS_IN_SURFACE = 2**17  # for all its columns together, as each takes hundreds of distances


def permutation_importances(
    predictor: Predictor, scan: Scan, names: Sequence[str], count: int
) -> dict[str, float]:
    """`count` is the number of rows. A column that cannot change on its own is left out."""
    pairs = min(_PAIRS, _MOST_ENTRIES // len(scan.table.kinds))
    if surface := next((term for term in predictor.recipe.layout.terms if term.surface), None):
        pairs = min(pairs, _PAIRS_IN_SURFACE // len(names_in(*surface.variables)))
    task = partial(_draw, names, set(predictor.recipe.ranged_columns), pairs / count)
    frames, *parts = scan.reduce(task, placed=True)
    rows = Rows.of_frame(pl.concat(frames, how="vertical_relaxed", rechunk=True))
    stands_for, shares = map(np.concatenate, parts)
    copies = np.ceil(shares).astype(np.intp)
    # In the order of their predictions, the pairs do not depend on the order of the rows.
    order = np.argsort(predictor.predictions(rows).astype(np.float32), kind="stable")
    own = order.repeat(copies[order])
    others = np.random.default_rng(0).permutation(own)
    weights = (stands_for / copies)[own] * (stands_for / copies)[others]
    found = {}
    for name in names:
        changes = _changes(predictor.using([name]).taking_unseen("null"), rows, name, own, others)
        known, column = ~np.isnan(changes), rows.series(name)
        if column.gather(own[known]).ne_missing(column.gather(others[known])).any():
            mean_square = np.average(changes[known] ** 2, weights=weights[known])
            # A row may be paired with itself, which n - 1 makes up for, as in a variance.
            found[name] = math.sqrt(mean_square / 2 * count / (count - 1))
    return found


def _draw(
    names: Sequence[str], ranged: Collection[str], rate: float, rows: Rows
) -> tuple[list[Any], ...]:
    """Return some rows, the weight that each stands for, and in how many pairs each is to be.

    `rate` is the number of pairs for each row of the table.
    """
    oddness = [_oddness(rows.series(name), name in ranged) for name in names]
    shares = rows.weights_or_ones * (1 + np.mean(oddness, axis=0))
    shares *= rate / shares.mean()
    drawn = rows.take(kept := by_chance(rows, shares))
    return [drawn.frame()], [drawn.weights_or_ones / np.minimum(shares[kept], 1)], [shares[kept]]


def _oddness(column: pl.Series, ranged: bool) -> Floats:
    """Return a number's squared z-score, or the rarity of a level. Each averages to about 1."""
    if ranged:
        values = pl.Series(as_numbers(column), nan_to_null=True)
        squares = (values - values.mean()) ** 2 / values.var()
        return squares.fill_nan(0).fill_null(1).to_numpy()
    counts = column.to_frame("level").select(pl.len().over("level")).to_series().to_numpy()
    return np.asarray(len(column) / counts / column.n_unique())


def _changes(predictor: Predictor, rows: Rows, name: str, own: Indices, others: Indices) -> Floats:
    """NaN stands for a pair that has no prediction."""
    needed = pl.DataFrame({n: rows.series(n) for n in predictor.recipe.formula.predictors})
    settings = pl.DataFrame({name: rows.series(name).gather(others)})
    swapped = PartialDependence.of(needed[own], settings).rows
    defined = np.flatnonzero(_in_domain(predictor.recipe, swapped))
    moved = np.full(len(own), np.nan)
    if len(defined):
        moved[defined] = predictor.predictions(swapped.take(defined))
    return np.asarray(moved - predictor.predictions(rows)[own])


class _Unchecked(Evaluator):
    def finite(self, values: Real, node: Node) -> Real:
        return values


def _in_domain(recipe: Recipe, rows: Rows) -> Mask:
    """Mark the rows in which expressions of several columns, such as log(a - b), have a value."""
    evaluator = _Unchecked(**vars(recipe.evaluator(Rows(rows.batch, unchecked=recipe.optional))))
    defined = np.ones(len(rows), np.bool_)
    for root in (*recipe.formula.variables, *recipe.formula.offsets):
        for node in walk(root):
            computed = isinstance(node, Chain | Power) or (
                isinstance(node, Call) and node.function in FUNCTIONS
            )
            if computed and len(names_in(node)) > 1:
                defined &= np.isfinite(dd.rounded(evaluator.numbers(node)))
    return defined
