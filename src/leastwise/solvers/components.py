"""Partial least squares for one response, from a covariance matrix or a wide table.

Each component is the combination of the columns that covaries most with the residuals so far, less
its part along the earlier ones. The fit is least squares on the first few. That needs only the
covariances' products with vectors (Dayal and MacGregor), and equals NIPALS and SIMPLS.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.results import ratio
from leastwise.solvers.wide_table import WideTable

# A smaller share of its columns' variance, or of the first covariance with y, is rounding.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class ComponentPath:
    slopes: Floats
    """A row for each number of components, from 1, in the columns' own units."""
    found: int
    """How many there were to find. Later rows repeat that one."""
    conditions: Floats
    """For each row, the largest variance of its components over the least."""


def component_path(covariance: Floats | WideTable, most: int, standardize: bool) -> ComponentPath:
    """`covariance` holds the centred cross-products of [X y] over n."""
    variances, pull, times = _parts(covariance)
    units = np.nan_to_num(ratio(1.0, np.sqrt(variances))) if standardize else 1.0 * (variances > 0)
    pull = pull * units
    start, deviations = np.linalg.norm(pull), np.sqrt(variances) * units
    directions, loadings, gains = np.zeros((3, most, len(units)))
    spreads = []
    for count in range(most):
        if (size := np.linalg.norm(pull)) <= _ROUNDING * start:
            break
        direction = pull / size
        for _ in range(2):  # once leaves rounding, which later components would magnify
            direction = direction - (loadings[:count] @ direction) @ directions[:count]
        products = times(direction * units) * units
        if (variance := direction @ products) <= _ROUNDING * (np.abs(direction) @ deviations) ** 2:
            break
        slope = direction @ pull / variance
        directions[count], loadings[count] = direction, products / variance
        gains[count], pull = slope * direction, pull - slope * products
        spreads.append(variance / (direction @ direction))
    each = np.pad(spreads or [1.0], (0, most - max(len(spreads), 1)), "edge")
    conditions = np.maximum.accumulate(each) / np.minimum.accumulate(each)
    return ComponentPath(gains.cumsum(axis=0) * units, len(spreads), conditions)


def _parts(covariance: Floats | WideTable) -> tuple[Floats, Floats, Callable[[Floats], Floats]]:
    """Return the columns' variances, their covariances with y, and the product with a vector."""
    if not isinstance(covariance, WideTable):
        among = np.ascontiguousarray(covariance[:-1, :-1])
        return among.diagonal(), covariance[:-1, -1], among.dot
    table = covariance

    def times(slopes: Floats) -> Floats:
        return np.asarray(table.products_with(table.fitted(slopes[None]))[0])

    return table.variances[:-1], table.products_with(table.y[None])[0], times
