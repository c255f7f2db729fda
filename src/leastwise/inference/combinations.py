"""Linear functions of the coefficients, with their errors: every table of estimates is one."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, as_divisors
from leastwise.estimators.estimate import Absent, Estimate, optional
from leastwise.moments import double_double as dd
from leastwise.moments.double_double import Real
from leastwise.results import t_table


@dataclass(frozen=True)
class LinearEstimates:
    """A value is NaN where the data do not determine it."""

    estimate: Estimate
    values: Floats
    directions: Floats
    """A row for each, in the estimate's basis. With no basis, it has no columns."""
    averages: Floats | None = None
    """How many times each holds the average of the absorbed factors, which is not in the basis."""

    @classmethod
    def of_coefficients(cls, estimate: Estimate) -> "LinearEstimates":
        coefficients, basis = estimate.coefficients, optional(estimate.basis)
        values = np.where(coefficients.aliased, np.nan, coefficients.estimates)
        return cls(
            estimate, values, np.empty((len(values), 0)) if basis is None else basis.loadings
        )

    @classmethod
    def of_weights(
        cls, estimate: Estimate, weights: Floats, constants: Floats
    ) -> "LinearEstimates":
        """Each row of weights is on the estimates, as they are printed."""
        coefficients, basis = estimate.coefficients, optional(estimate.basis)
        values = constants - coefficients.combined(weights, coefficients.residual)[:, 0]
        values[~coefficients.estimable(weights)] = np.nan
        if basis is None:
            return cls(estimate, values, weights[:, :0])
        return cls(estimate, values, coefficients.combined(weights, basis.whitener))

    @classmethod
    def of_raw(cls, estimate: Estimate, raw: Real, sizes: Floats) -> "LinearEstimates":
        """Each column of `raw` is a weighted sum of rows' shifted raw columns, with no response.

        `sizes` sums their absolute values, against which a remainder is judged to be rounding.
        """
        coefficients, basis = estimate.coefficients, optional(estimate.basis)
        predictor, scale = coefficients.predictor, coefficients.scale[: len(raw), None]
        rows = dd.rescaled(raw, 1 / scale).T

        def times(matrix: Real) -> Floats:
            return dd.rounded(dd.matmul(rows, dd.rescaled(matrix[: len(raw)], scale)))

        values = 0.0 - times(predictor.residual.coefficients)[:, 0]
        if predictor.relations is not None:
            relations = predictor.relations.coefficients
            allowed = predictor.resolution * sizes.T @ np.abs(dd.rounded(relations))[: len(raw)]
            allowed += sizes[:1].T * predictor.leeway
            values[(np.abs(times(relations)) > allowed).any(axis=1)] = np.nan
        if predictor.unseen is not None:
            remains = np.abs(dd.rounded(raw)) > predictor.resolution * sizes
            values[remains[predictor.unseen].any(axis=0)] = np.nan
        if basis is None:
            return cls(estimate, values, np.empty((len(values), 0)))
        averages = None
        if estimate.within is not None:
            averages = dd.rounded(raw)[0] * (np.abs(dd.rounded(raw)[0]) > 1e-12 * sizes[0])
        directions = times(coefficients.on_rows(basis.whitener).coefficients)
        return cls(estimate, values, directions, averages)

    def errors(self) -> tuple[Floats, Floats]:
        """Return the standard errors and their degrees of freedom; NaN where there are none."""
        covariance = self.estimate.covariance
        if isinstance(covariance, Absent):
            return self.values * np.nan, self.values * np.nan
        # Scaled first, because the square of a direction can overflow where its error does not.
        sizes = np.abs(self.directions).max(axis=1, initial=0.0)
        directions = np.divide(self.directions, as_divisors(sizes)[:, None], order="C")
        errors = sizes * np.sqrt(covariance.variances(directions))
        if self.averages is not None and (within := self.estimate.within) is not None:
            # Only classical errors tell that of the average.
            scatter = np.nan if covariance.scatter is None else covariance.scatter
            own = self.averages * (scatter / within.gram.weight) ** 0.5
            errors = np.hypot(errors, np.where(self.averages == 0, 0.0, own))
        errors[np.isnan(self.values)] = np.nan
        degrees = np.where(sizes > 0, covariance.degrees(directions), covariance.df)
        return errors, np.where(np.isnan(errors), np.nan, degrees)

    def table(self, level: float) -> dict[str, Floats]:
        """Return `estimate, std_error, statistic, df, p_value, low, high`."""
        return t_table(self.values, *self.errors(), level)
