"""Linear functions of the coefficients, with their errors: every table of estimates is one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Indices, as_dense, as_divisors, squares_of_rows
from leastwise.model.absent import Absent, optional, require
from leastwise.model.estimate import Estimate
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Combinations
from leastwise.moments.double_double import DoubleDouble
from leastwise.results import t_table

_DECIDED = 1e-12  # Of the error of what a constraint decides, only this much rounding is left.


@dataclass(frozen=True)
class LinearEstimates:
    """A value is NaN where the data do not determine it."""

    estimate: Estimate
    values: Floats
    directions: Floats
    """A row for each, in the estimate's basis. With no basis, it has no columns."""
    averages: Floats | None = None
    """How many times each holds the average of the absorbed factors, which is not in the basis."""
    raw: Any = None
    """Each one's raw columns, if they hold levels of random terms, whose errors are not either."""

    @classmethod
    def of_coefficients(cls, estimate: Estimate) -> "LinearEstimates":
        coefficients = estimate.coefficients
        basis = optional(coefficients.basis)
        values = np.where(coefficients.aliased, np.nan, coefficients.estimates)
        return cls(
            estimate, values, np.empty((len(values), 0)) if basis is None else basis.loadings
        )

    @classmethod
    def of_weights(
        cls, estimate: Estimate, weights: Floats, constants: Floats
    ) -> "LinearEstimates":
        """Each row of weights is on the estimates, as they are printed."""
        coefficients = estimate.coefficients
        basis = optional(coefficients.basis)
        values = constants - coefficients.combined(weights, coefficients.residual_weights)[:, 0]
        values[~coefficients.estimable(weights)] = np.nan
        if basis is None:
            return cls(estimate, values, weights[:, :0])
        directions = coefficients.combined(weights, basis.whitener)
        if estimate.is_restricted:
            sizes = np.abs(weights) @ np.linalg.norm(basis.loadings, axis=1)
            directions[np.linalg.norm(directions, axis=1) < _DECIDED * sizes] = 0.0
        return cls(estimate, values, directions)

    @classmethod
    def of_raw(cls, estimate: Estimate, raw: Any, sizes: Any = None) -> "LinearEstimates":
        """Each column of `raw` is a weighted sum of rows' shifted raw columns, with no response.

        It may be sparse. `sizes` sums the absolute values that went into it, if they cancel: a
        remainder is judged against them to be rounding.
        """
        coefficients, width = estimate.coefficients, raw.shape[0]
        predictor, scaling = coefficients.predictor, coefficients.scaling[:width, None]
        sizes = abs(dd.rounded(raw)) if sizes is None else sizes
        constants, constants_sizes = (
            one.T @ np.eye(1, width)[0] for one in (dd.rounded(raw), sizes)
        )

        def times(combinations: Combinations) -> Floats:
            matrix = combinations.coefficients[:width]
            if not isinstance(raw, DoubleDouble):
                return np.asarray(raw.T @ dd.rounded(matrix))
            return dd.rounded(
                dd.matmul(dd.rescaled(raw, 1 / scaling).T, dd.rescaled(matrix, scaling))
            )

        values = 0.0 - times(predictor.residual_weights)[:, 0]
        if (relations := predictor.relations) is not None:
            allowed = predictor.resolution * (
                sizes.T @ abs(dd.rounded(relations.coefficients))[:width]
            )
            allowed += np.outer(constants_sizes, predictor.leeway)
            values[(np.abs(times(relations)) > allowed).any(axis=1)] = np.nan
        if (unseen := predictor.unseen) is not None:
            remains = abs(dd.rounded(raw)[unseen]) > predictor.resolution * sizes[unseen]
            values[remains.sum(axis=0) > 0] = np.nan
        if isinstance(coefficients.basis, Absent):
            return cls(estimate, values, np.empty((len(values), 0)))
        whitener = coefficients.on_rows(coefficients.basis.whitener)
        directions = times(whitener)
        if estimate.is_restricted:
            lengths = sizes.T @ np.linalg.norm(dd.rounded(whitener.coefficients[:width]), axis=1)
            directions[np.linalg.norm(directions, axis=1) < _DECIDED * lengths] = 0.0
        constants[np.abs(constants) <= 1e-12 * constants_sizes] = 0.0
        averages = constants if estimate.recipe.absorbed else None
        return cls(estimate, values, directions, averages, estimate.random and dd.rounded(raw))

    def take(self, some: slice) -> "LinearEstimates":
        averages = None if self.averages is None else self.averages[some]
        raw = None if self.raw is None else self.raw[:, some]
        return LinearEstimates(
            self.estimate, self.values[some], self.directions[some], averages, raw
        )

    def covariances(self, some: Indices) -> Floats:
        """Return the covariance matrix of some of them, each in a unit of its own."""
        covariance, directions = require(self.estimate.covariance, "a test"), self.directions[some]
        if (random := self.estimate.random) is None or self.raw is None:
            return covariance.among(directions / abs(directions).max(axis=1)[:, None])
        pieces = [directions, *random.whitened(self.estimate.recipe, self.raw[:, some])]
        return np.asarray(sum(as_dense(piece @ piece.T) for piece in pieces))

    def errors(self) -> tuple[Floats, Floats]:
        """Return the standard errors and their degrees of freedom; NaN where there are none."""
        covariance = self.estimate.covariance
        if isinstance(covariance, Absent):
            return self.values * np.nan, self.values * np.nan
        if (random := self.estimate.random) is not None and self.raw is not None:
            leverages = squares_of_rows(random.whitened(self.estimate.recipe, self.raw))
            found = random.of_directions(self.directions) + random.of_scatter(leverages)
            known = np.where(np.isnan(self.values), np.nan, 1.0)
            return known * np.sqrt(found.values), known * found.degrees
        # Scaled first, because the square of a direction can overflow where its error does not.
        sizes = np.abs(self.directions).max(axis=1, initial=0.0)
        directions = np.divide(self.directions, as_divisors(sizes)[:, None], order="C")
        errors = sizes * np.sqrt(covariance.variances(directions))
        if self.averages is not None:
            # Only least squares' classical errors tell that of the average.
            own, row_model = np.full(len(errors), np.nan), optional(self.estimate.row_model)
            if row_model is not None and covariance.scatter is not None:
                own = self.averages * (covariance.scatter * row_model.constant_variance) ** 0.5
            errors = np.hypot(errors, np.where(self.averages == 0, 0.0, own))
        errors[np.isnan(self.values)] = np.nan
        degrees = np.where(sizes > 0, covariance.degrees(directions), covariance.df)
        return errors, np.where(np.isnan(errors), np.nan, degrees)

    def table(self, level: float) -> dict[str, Floats]:
        """Return `estimate, std_error, statistic, df, p_value, low, high`."""
        table = t_table(self.values, *self.errors(), level)
        if self.estimate.instruments is not None and (test := self.estimate.anderson_rubin):
            for row, multiple in self._multiples_of(test.column):
                ends = self.values[row] + multiple * np.array(test.interval(level))
                table["low"][row], table["high"][row] = ends.min(), ends.max()
                table["p_value"][row] = test.p_value(-self.values[row] / multiple)
        return table

    def _multiples_of(self, column: int) -> Iterator[tuple[int, float]]:
        """Yield those that rest on one coefficient alone, each with how much of it they hold."""
        own = require(self.estimate.basis, "an error").loadings[column]
        multiples = self.directions @ own / (own @ own)
        others = np.abs(self.directions - np.outer(multiples, own)).max(axis=1)
        alone = others < 1e-7 * np.abs(multiples) * np.abs(own).max()
        return ((int(row), float(multiples[row])) for row in np.flatnonzero(alone))
