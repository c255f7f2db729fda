"""Rows in the basis where a fit's columns are orthonormal: their residuals and leverages."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.recipe import Recipe
from leastwise.frame.rows import Rows
from leastwise.model.absent import optional
from leastwise.model.coefficients import Coefficients
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns, Combinations

# Subtracting a leverage that is nearer than this from 1 loses promised digits.
NEARLY_PINNED = 1e-5

LevelLeverages = Callable[[Columns, slice], Floats]
"""Gives the leverage that eliminated levels lend to a run of rows, at a weight of 1."""


@dataclass(frozen=True)
class Whitened:
    """A run of rows, each times the root of its weight."""

    rows: slice
    coordinates: Floats
    """A row for each estimated coefficient."""
    residuals: Floats
    leverages: Floats
    one_minus_leverage: Floats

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


class NearlyPinned(NamedTuple):
    """The rows that are nearly pinned, with what the other rows imply of them."""

    coordinates: Floats
    one_minus_leverage: Floats
    residuals: Floats


class MetNearlyPinned(Exception):
    """A pass met a nearly pinned row, and has not been told of it."""


@dataclass(frozen=True)
class Whitening:
    """Gives rows' residuals and coordinates. It is small enough to send to a cluster's workers."""

    recipe: Recipe
    combinations: Combinations
    """The first gives the residual, and each other a coordinate."""
    levels: LevelLeverages | None = None
    """Without them, leverages are only the coordinates' part."""
    wary: bool = False
    """Whether to raise `MetNearlyPinned`."""
    nearly_pinned: NearlyPinned | None = None

    @classmethod
    def of(cls, coefficients: Coefficients) -> "Whitening":
        """With no basis, there are only residuals."""
        basis = optional(coefficients.basis)
        whitener = [] if basis is None else [basis.whitener]
        return cls(
            coefficients.recipe, coefficients.on_rows(coefficients.residual_weights, *whitener)
        )

    @classmethod
    def of_residuals(cls, coefficients: Coefficients) -> "Whitening":
        return cls(coefficients.recipe, coefficients.on_rows(coefficients.residual_weights))

    @property
    def rank(self) -> int:
        return self.combinations.coefficients.shape[1] - 1

    def along(self, axes: Floats) -> "Whitening":
        """Keep only some directions, given in columns."""
        whole, scaling = self.combinations.coefficients, self.combinations.scaling[:, None]
        turned = dd.rescaled(dd.matmul(dd.rescaled(whole[:, 1:], scaling), axes), 1 / scaling)
        kept = replace(self.combinations, coefficients=dd.joined(whole[:, :1], turned))
        return replace(self, combinations=kept)

    def beside(self, others: Floats) -> "Whitening":
        """Add coordinates, given as orthonormal combinations of the raw columns."""
        joined = dd.joined(self.combinations.coefficients, others)
        return replace(self, combinations=replace(self.combinations, coefficients=joined))

    @property
    def rounding(self) -> float:
        """How far the basis may be from orthonormal."""
        return 1e-13 if self.combinations.precise and self.levels is None else 1e-10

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
        if self.levels is not None:
            weights = 1.0 if columns.weights is None else columns.weights[rows]
            leverages += weights * self.levels(columns, rows)
        one_minus_leverage = 1 - leverages
        if len(near := np.flatnonzero(one_minus_leverage < NEARLY_PINNED)):
            if self.nearly_pinned is not None:
                own = (self.nearly_pinned.coordinates.T @ coordinates[:, near]).argmax(axis=0)
                one_minus_leverage[near] = self.nearly_pinned.one_minus_leverage[own]
                residuals[near] = self.nearly_pinned.residuals[own]
            elif self.wary:
                raise MetNearlyPinned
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
