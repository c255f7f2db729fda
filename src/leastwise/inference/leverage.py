"""Training rows in the basis where the columns are orthonormal: residuals and leverages."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Absent, Estimate, optional, require
from leastwise.frame.rows import Rows
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns, Combinations
from leastwise.passes.scan import Scan

T = TypeVar("T")

# Subtracting a leverage that is nearer than this from 1 loses promised digits.
NEARLY_PINNED = 1e-5
OWN_SHARE = 0.2
"""A row or a cluster that alone determines an estimate has this much leverage among the terms,
unless it holds over four fifths of the weight of its absorbed levels."""
_FEW_LEVELS = 1000


@dataclass(frozen=True)
class Whitened:
    """A run of rows, each times the root of its weight."""

    rows: slice
    coordinates: Floats
    """A row for each estimated coefficient."""
    residuals: Floats
    leverages: Floats
    one_minus_leverage: Floats
    """One less the leverage."""

    @property
    def pinned(self) -> Mask:
        """Rows of leverage 1, which the fit must pass through."""
        return np.asarray(self.one_minus_leverage == 0)


class Measures(NamedTuple):
    fitted: Floats
    residuals: Floats
    """Unweighted."""
    leverages: Floats
    one_minus_leverage: Floats


class _Extremes(NamedTuple):
    """The rows that are nearly pinned, with what the other rows imply of them."""

    coordinates: Floats
    one_minus_leverage: Floats
    residuals: Floats


class _ExtremeRow(Exception):
    """A pass met a nearly pinned row, and has not been told of it."""


@dataclass(frozen=True)
class Whitening:
    """The part of a model that a pass over its rows needs."""

    recipe: Recipe
    combinations: Combinations
    wary: bool = False
    extremes: _Extremes | None = None
    factors: Callable[[Columns, slice], Floats] | None = None
    """The leverage that absorbed factors add. Without it, leverages are only the terms' part."""

    @classmethod
    def of(cls, estimate: Estimate) -> "Whitening":
        """With no basis, there are only residuals."""
        coefficients, basis = estimate.coefficients, optional(estimate.basis)
        whitener = [] if basis is None else [basis.whitener]
        return cls(estimate.recipe, coefficients.on_rows(coefficients.residual, *whitener))

    @classmethod
    def with_leverages(cls, estimate: Estimate) -> "Whitening":
        return replace(cls.of(estimate), factors=_leverages_of_levels(estimate))

    @property
    def rank(self) -> int:
        return self.combinations.coefficients.shape[1] - 1

    def along(self, axes: Floats) -> "Whitening":
        """Keep only some directions, given in columns."""
        whole, scale = self.combinations.coefficients, self.combinations.scale[:, None]
        turned = dd.rescaled(dd.matmul(dd.rescaled(whole[:, 1:], scale), axes), 1 / scale)
        kept = replace(self.combinations, coefficients=dd.joined(whole[:, :1], turned))
        return replace(self, combinations=kept)

    def beside(self, others: Floats) -> "Whitening":
        """Add coordinates, given as orthonormal combinations of the raw columns."""
        joined = dd.joined(self.combinations.coefficients, others)
        return replace(self, combinations=replace(self.combinations, coefficients=joined))

    @property
    def rounding(self) -> float:
        """How far the basis may be from orthonormal."""
        return 1e-13 if self.combinations.precise and self.factors is None else 1e-10

    def columns(self, rows: Rows) -> Columns:
        return self.recipe.columns(rows, self.combinations.precise)

    def values(self, rows: Rows) -> Floats:
        """Return the residuals, and then the coordinates, each times the root of its weight."""
        values = self.columns(rows).times(self.combinations)
        return rows.weighted(values)

    def runs(self, columns: Columns) -> Iterator[Whitened]:
        for rows, values in columns.products(self.combinations):
            yield self.whitened(columns, rows, values)

    def whitened(self, columns: Columns, rows: slice, values: Floats) -> Whitened:
        """Weight some rows' values of the combinations, in place, and find their leverages."""
        if columns.weights is not None:
            values *= np.sqrt(columns.weights[rows])
        residuals, coordinates = values[0], values[1:]
        leverages = np.einsum("ij,ij->j", coordinates, coordinates)
        if self.factors is not None:
            weights = 1.0 if columns.weights is None else columns.weights[rows]
            leverages += weights * self.factors(columns, rows)
        one_minus_leverage = 1 - leverages
        if len(near := np.flatnonzero(one_minus_leverage < NEARLY_PINNED)):
            if self.extremes is not None:
                own = (self.extremes.coordinates.T @ coordinates[:, near]).argmax(axis=0)
                one_minus_leverage[near], residuals[near] = (
                    self.extremes.one_minus_leverage[own],
                    self.extremes.residuals[own],
                )
            elif self.wary:
                raise _ExtremeRow
            else:
                one_minus_leverage[one_minus_leverage < self.rounding] = 0.0
            leverages[near] = 1 - one_minus_leverage[near]
        return Whitened(rows, coordinates, residuals, leverages, one_minus_leverage)

    def measures(self, rows: Rows) -> Measures:
        residuals, leverages, one_minus_leverage = measured = np.empty((3, len(rows)))
        for run in self.runs(self.columns(rows)):
            measured[:, run.rows] = run.residuals, run.leverages, run.one_minus_leverage
        if rows.weights is not None:
            residuals /= np.sqrt(rows.weights)
        response = self.recipe.response(rows)
        return Measures(response - residuals, residuals, leverages, one_minus_leverage)


def with_exact_leverages(estimate: Estimate, scan: Scan, job: Callable[[Whitening], T]) -> T:
    """Run a job that divides by one less the leverage, taking two more passes if that is tiny.

    A row at 999999 among values near 1 has a leverage that rounds to 1, yet it is not pinned. With
    z its coordinates, and q = z'zⱼ for the other rows, Σq² = h(1 - h) and Σq rⱼ = -h r. Neither
    sum cancels.
    """
    whitening = Whitening.with_leverages(estimate)
    # The sums would need the absorbed factors' part of q too.
    wary = not isinstance(estimate.leverage, Absent) and estimate.within is None
    try:
        return job(replace(whitening, wary=wary))
    except _ExtremeRow:
        coordinates = np.hstack(scan.reduce(partial(_nearly_pinned, whitening)))
    leverages = (coordinates**2).sum(axis=0)
    squares, pulls = scan.reduce(partial(_sums_of_others, whitening, coordinates)) / leverages
    free = squares > whitening.rounding**2
    return job(replace(whitening, extremes=_Extremes(coordinates, squares * free, -pulls * free)))


def has_cheap_leverages(estimate: Estimate) -> bool:
    """Tell whether leverages are worth finding for a purpose that can do without them."""
    if estimate.within is None:
        return True
    equations = estimate.within.equations
    return equations is not None and equations.narrow_levels <= _FEW_LEVELS


def variances_of_levels(estimate: Estimate) -> Callable[[Columns, slice], Floats] | None:
    """Return what absorbed levels add to the variances of rows' means, for a scatter of 1."""
    covariance = require(estimate.covariance, "an interval")
    if estimate.within is not None and not covariance.spherical:
        raise LeastwiseError(
            f"under {covariance.name} errors an absorbed level's effect has no error, so a mean "
            'has no interval. Use interval="prediction", or contrasts, or classical errors.'
        )
    return _leverages_of_levels(estimate)


def _leverages_of_levels(estimate: Estimate) -> Callable[[Columns, slice], Floats] | None:
    if estimate.within is None:
        return None
    from leastwise.inference.absorbed import FactorLeverages

    return FactorLeverages.of(estimate)


def _nearly_pinned(whitening: Whitening, rows: Rows) -> list[Floats]:
    runs = whitening.runs(whitening.columns(rows))
    return [run.coordinates[:, run.one_minus_leverage < 2 * NEARLY_PINNED] for run in runs]


def _sums_of_others(whitening: Whitening, extremes: Floats, rows: Rows) -> Floats:
    sums = np.zeros((2, extremes.shape[1]))
    for run in whitening.runs(whitening.columns(rows)):
        along = extremes.T @ run.coordinates
        along[along > 0.5] = 0.0  # only the row itself comes so near
        sums += np.einsum("ij,ij->i", along, along), along @ run.residuals
    return sums
