"""Columns from which the target follows so closely that they may have been made from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.formula.functions import LAG
from leastwise.formula.syntax import names_in
from leastwise.frame.ranks import ranks
from leastwise.reports.row_sample import RowSample
from leastwise.results import ratio
from leastwise.tables.source import Kind

_NEAR_COPY = 0.99
# The share of the target's spread that rounding may leave of an exact relation.
_EXACT = 1e-3
_MOST_STEPS, _FEWEST_ROWS = 10, 8


@dataclass(frozen=True)
class Leak:
    target: str
    factors: Mapping[str, float]
    """Each column's multiple in an exact relation, or its power in a product."""
    constant: float = 0.0
    product: bool = False
    correlation: float | None = None
    """If one column is only nearly a copy."""


def find_leak(sample: RowSample) -> Leak | None:
    """A model of a single column is a calibration, where a close fit is the purpose."""
    recipe, kinds = sample.model.recipe, sample.model.recipe.kinds
    target, *others = names_in(recipe.formula.response)
    lags = (
        {node.name for node in recipe.lags.nodes if node.call.function == LAG}
        if recipe.lags
        else ()
    )
    # An earlier value is known in time, however closely it foretells the next.
    names = [name for name in sample.columns if name in sample.ranged and name not in lags]
    if others or not names or kinds[target] is Kind.TEXT or len(sample.columns) < 3:
        return None
    y, x = sample.numbers(target), np.array([sample.numbers(name) for name in names])
    if exact := _exact(target, y, names, x):
        return exact
    if (y > 0).all():
        positive = np.flatnonzero(~(x <= 0).any(axis=1))
        logs = _exact(target, np.log(y), [names[place] for place in positive], np.log(x[positive]))
        if logs is not None:
            return replace(logs, constant=float(np.exp(logs.constant)), product=True)
    found = _correlations(x, y)
    best = int(np.abs(found).argmax())
    known = np.isfinite(x[best])
    # One wild row can make any two columns correlate.
    in_rank = _correlations(ranks(x[best, known])[None], ranks(y[known]))[0]
    if abs(found[best]) < _NEAR_COPY or abs(in_rank) < 0.9:
        return None
    return Leak(target, {names[best]: 1.0}, correlation=float(found[best]))


def _exact(target: str, y: Floats, names: list[str], x: Floats) -> Leak | None:
    """Search forwards, on the rows that have all the columns taken so far."""
    taken: list[int] = []
    left, others, rows = y, x, np.ones(len(y), np.bool_)
    for _ in range(min(_MOST_STEPS, len(names))):
        gains = np.abs(_correlations(others, left))
        gains[taken] = -1
        taken.append(int(gains.argmax()))
        rows &= np.isfinite(x[taken[-1]])
        if rows.sum() < max(_FEWEST_ROWS, 4 * len(taken), len(y) / 2):
            return None
        means = x[taken][:, rows].mean(axis=1)
        design, centred = x[taken][:, rows].T - means, y[rows] - y[rows].mean()
        basis = np.linalg.qr(design)[0]
        left, noise = centred - basis @ (basis.T @ centred), _EXACT * np.abs(centred).mean()
        if left.std() <= noise and noise:
            slopes = np.linalg.lstsq(design, centred)[0]
            kept = np.flatnonzero(np.abs(slopes) * design.std(axis=0) > noise)
            constant = y[rows].mean() - slopes[kept] @ means[kept]
            factors = {
                names[taken[k]]: float(slopes[k]) for k in sorted(kept, key=taken.__getitem__)
            }
            return Leak(target, factors, float(constant) if abs(constant) > 3 * noise else 0.0)
        others = _centred(x[:, rows])
        others = others - (others @ basis) @ basis.T
    return None


def _centred(x: Floats) -> Floats:
    """A gap becomes 0."""
    known = np.isfinite(x)
    means = ratio(np.where(known, x, 0.0).sum(axis=1), known.sum(axis=1))
    return np.where(known, x - means[:, None], 0.0)


def _correlations(x: Floats, y: Floats) -> Floats:
    """Each on the rows that have the column; 0 if those are few."""
    known = np.isfinite(x)
    x, each = _centred(x), _centred(np.where(known, y, np.nan))
    lengths = np.linalg.norm(x, axis=1) * np.linalg.norm(each, axis=1)
    enough = known.sum(axis=1) >= max(_FEWEST_ROWS, len(y) / 4)
    return np.where(enough, np.nan_to_num(ratio((x * each).sum(axis=1), lengths)), 0.0)
