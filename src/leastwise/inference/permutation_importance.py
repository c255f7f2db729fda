"""How far the prediction moves when a row takes another row's value in one column.

With f the prediction, the importance of column j is the root of ½ E (f(x) - f(x with xⱼ'))². It
depends on predictions alone, so no origin or base level can change it. For a column that shares no
term with another, it is the standard deviation of the column's own terms.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.coefficients import Predictor
from leastwise.formula.syntax import names_in
from leastwise.passes.sampling import Sample
from leastwise.passes.scan import Scan
from leastwise.tables.source import Batch

# So many pairs of rows give an importance to about 1%.
_PAIRS, _MOST_CELLS = 2**15, 2**23


def permutation_importances(
    predictor: Predictor, scan: Scan, names: Sequence[str]
) -> dict[str, float]:
    """Leave out any column that cannot change on its own, as a nested factor's parent cannot."""
    most = max(2, min(_PAIRS, _MOST_CELLS // len(scan.table.kinds)))
    sample: Sample = scan.reduce(partial(Sample.of, most, 0))
    rows = sample.rows(scan.row_filter)
    # In the order of their predictions, the pairs do not depend on the order of the rows.
    order = np.argsort(predictor.predictions(rows).astype(np.float32), kind="stable")
    own, others = (order[some] for some in _pairs(len(rows)))
    weights = rows.weights_or_ones[own] * rows.weights_or_ones[others]
    found = {}
    for name in names:
        changes = _changes(_using(predictor, name), rows, name, own, others)
        known = ~np.isnan(changes)
        if known.all() or changes[known].any():
            mean_weight = rows.weights_or_ones.mean() ** 2 * weights[known].sum() / weights.mean()
            found[name] = float(np.sqrt(weights[known] @ changes[known] ** 2 / mean_weight / 2))
    return found


def _pairs(count: int) -> tuple[Indices, Indices]:
    """Pair each row with equally many others: with all of them, if the rows are few."""
    shuffled = np.random.default_rng(0).permutation(count)
    steps = np.arange(1, min(count - 1, -(-_PAIRS // count)) + 1)
    places = np.tile(np.arange(count), len(steps))
    return shuffled[places], shuffled[(places + steps.repeat(count)) % count]


def _using(predictor: Predictor, name: str) -> Predictor:
    """Return a predictor without the terms that would cancel, where it can do without them."""
    if not predictor.always_determined or predictor.recipe.formula.absorbed:
        return replace(predictor, recipe=predictor.recipe.taking_unseen("null", dict))
    terms = enumerate(predictor.recipe.layout.terms)
    return predictor.only([index for index, term in terms if name in names_in(*term.variables)])


def _changes(predictor: Predictor, rows: Rows, name: str, own: Indices, others: Indices) -> Floats:
    """NaN stands for a row whose prediction the training rows do not determine."""
    needed = predictor.recipe.formula.predictors
    swapped = {n: rows.series(n).gather(others if n == name else own) for n in needed}
    try:
        moved = predictor.predictions(Rows(Batch(pl.DataFrame(swapped), 0, rows.place)))
    except LeastwiseError:  # as for log(a - b)
        return np.full(len(own), np.nan)
    return np.asarray(moved - predictor.predictions(rows)[own])
