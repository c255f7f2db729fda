"""Advice for a finding. It is given only if it can be followed, and the fit's rows back it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.formula.syntax import Name, quoted
from leastwise.frame.rows import Rows
from leastwise.model.absent import optional, require
from leastwise.model.model import Model
from leastwise.model.whitening import Whitening
from leastwise.passes.scan import Scan

# A logarithm steadies the variance, which is worth this much more squared error.
_TOLERATED = 1.02


@dataclass(frozen=True)
class Remedies:
    model: Model
    scan: Scan

    def for_curve_in(self, column: str | None) -> str:
        if column is None:
            return f"Try interactions, (a + b)^2, or splines, ns(x, df=4){self._or_logarithm}."
        name = quoted(column)
        return f"Try poly({name}, 3) or ns({name}, df=4) in its place."

    @property
    def for_lack_of_fit(self) -> str:
        return "Try a curve or an interaction. Or the replicates may share an error, as of a batch."

    @property
    def for_leverage_points(self) -> str:
        plain = " a plain fit with" if self._must_be_plain else ""
        return (
            f'Check their values. For the fit of the others, use{plain} loss="mm". If they are '
            "right, the relation changes out there, or the columns need logarithms."
        )

    @property
    def for_variance(self) -> str:
        if self.model.options.has_robust_errors:
            return f"The errors allow for it. Weights could sharpen the fit{self._or_logarithm}."
        return f'Use errors="HC3", whose tests and intervals allow for it{self._or_logarithm}.'

    @property
    def for_tails(self) -> str:
        if self._must_be_plain:
            return "Look at the largest residuals in influence()."
        return (
            'To see how far those rows sway the estimates, compare a plain fit with loss="huber".'
        )

    @property
    def for_rows(self) -> str:
        compare = "" if self._must_be_plain else ', and compare a plain fit with loss="mm"'
        return f"Check their values, look at them in influence(){compare}."

    @property
    def for_collinearity(self) -> str:
        if optional(self.model.estimate.covariance) is None:
            return "Read them as one effect. Predictions are not harmed."
        shrink = "" if self._must_be_plain else ', or use penalty="ridge"'
        return f"Test them together with test(terms=[...]){shrink}. Predictions are not harmed."

    @property
    def _must_be_plain(self) -> bool:
        """Stated errors, absorbed factors and constraints would refuse a loss or a penalty."""
        options = self.model.options
        return options.has_robust_errors or bool(self.model.recipe.absorbed or options.constraints)

    @cached_property
    def _or_logarithm(self) -> str:
        """Fit the same columns to the logarithm, and judge that in the response's own units."""
        estimate, formula = self.model.estimate, self.model.recipe.formula
        response, whitening = formula.response, Whitening.of(estimate.coefficients)
        if not isinstance(response, Name) or formula.offsets or formula.absorbed:
            return ""
        coordinates = self.scan.reduce(partial(_logarithms_coordinates, whitening, response.name))
        if np.isnan(coordinates).any():
            return ""
        sums = self.scan.reduce(partial(_undone, whitening, response.name, coordinates))
        factor = sums[0, 1] / sums[0, 2]
        squares = sums[1, 1] - 2 * factor * sums[1, 2] + factor**2 * sums[2, 2]
        helps = squares <= _TOLERATED * require(estimate.likelihood, "advice").rss
        return (
            f"; or log({quoted(response.name)}), which predicts these rows as well" if helps else ""
        )


def _logarithms_coordinates(whitening: Whitening, response: str, rows: Rows) -> Floats:
    values, roots = rows.numbers(response), 1.0 if rows.weights is None else np.sqrt(rows.weights)
    return np.asarray(
        whitening.values(rows)[1:] @ (roots * np.log(np.where(values > 0, values, np.nan)))
    )


def _undone(whitening: Whitening, response: str, coordinates: Floats, rows: Rows) -> Floats:
    """Return the weighted products of the constant, the response and the logged fit, undone."""
    roots = rows.root_weights
    with np.errstate(over="ignore", invalid="ignore"):
        undone = np.exp(coordinates @ whitening.values(rows)[1:] / roots)
        values = np.array([roots, roots * rows.numbers(response), roots * undone])
        return np.asarray(values @ values.T)
