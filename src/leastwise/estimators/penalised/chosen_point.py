"""What penalties and components share: from the chosen point of a path to an estimate."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.estimators.penalised.paths import Method, PenaltyPath, WidePath
from leastwise.estimators.penalised.wide_products import MOST_KEPT_COLUMNS, WideProducts
from leastwise.estimators.tuning import ValidationCurve
from leastwise.model import notes
from leastwise.model.coefficients import Coefficients
from leastwise.model.cross_products import PlainProducts
from leastwise.model.estimate import Choice, Description, Estimate
from leastwise.moments import double_double as dd
from leastwise.moments.sums import FULL, PLAIN, Imprecise
from leastwise.passes.training import TrainingSet
from leastwise.passes.wide_rows import WideRows
from leastwise.results import number, ratio
from leastwise.solvers.error_bounds import PROMISED_DIGITS
from leastwise.solvers.penalties import Penalty

_TITLES = {"lasso": "Lasso", "ridge": "Ridge", "elastic-net": "Elastic net"}


@dataclass(frozen=True)
class ChosenPoint:
    method: Method
    complexity: float
    """A penalty's strength, or the number of components."""
    curve: ValidationCurve | None
    """If that was tuned."""

    def on_rows(self, rows: TrainingSet, wide: WideRows, slopes: Floats) -> Estimate:
        table = wide.table
        coefficients = Coefficients(
            wide.recipe,
            wide.with_best_intercept(slopes[None]),
            np.empty((len(wide.recipe.names) + 1, 0)),
            np.zeros(len(wide.recipe.names), np.bool_),
            np.append(np.ones(int(table.intercept)), table.sizes),
            wide.fingerprint.scaling,
            wide.weighted,
            wide.unseen,
        )
        rss = float(table.squared_errors(slopes[None], table.weights)[0])
        estimate = self.estimate(coefficients, rss, table.variances[-1] * table.weight)
        if not rows.is_refit and len(wide.recipe.names) <= MOST_KEPT_COLUMNS:
            products = PlainProducts(wide.recipe, wide.moments(wide.recipe, PLAIN), wide.weighted)
            return replace(estimate, cross_products=products)
        return replace(
            estimate,
            cross_products=WideProducts(table),
            path=WidePath(self.method, self.curve, table),
            fingerprint=wide.fingerprint if table.n == wide.fingerprint.n else None,
        )

    def on_moments(self, rows: TrainingSet, slopes: Floats) -> Estimate:
        gram, recipe = rows.gram, rows.whole.recipe
        residual_weights = gram.with_best_intercept(slopes[None])
        rss = float(gram.squares(residual_weights)[0])
        if gram.precision < FULL and gram.blurs(residual_weights, rss, PROMISED_DIGITS):
            raise Imprecise(FULL)
        coefficients = Coefficients.of_moments(
            recipe,
            rows.moments,
            gram,
            dd.extended(residual_weights) if gram.precision else residual_weights,
        )
        estimate = self.estimate(coefficients, rss, gram.centred()[-1, -1])
        return replace(estimate, cross_products=PlainProducts(recipe, rows.moments, gram.weighted))

    def estimate(self, coefficients: Coefficients, rss: float, total: float) -> Estimate:
        """`total` is the sum of squares that no slope explains."""
        title, kind = "Partial least squares", "partial least squares"
        if isinstance(self.method, Penalty):
            title, kind = _TITLES[self.method.kind], "penalised"
        figures = {"rss": rss, "r_squared": number(1 - ratio(rss, total))}
        figures[self.method.axis] = self.complexity
        choice = Choice.NOTHING if self.curve is None else Choice.STRENGTH
        return Estimate(
            coefficients,
            Description(title, figures, choice=choice),
            covariance=notes.spoilt_by(kind),
            likelihood=notes.not_least_squares(title),
            path=PenaltyPath(self.method, self.curve),
        )


def on_tuning(what: str, rule: object) -> str:
    error = "within one standard error of the least" if rule == "one-se" else "least"
    return f"The {what} was tuned by validation: its held-out error is {error}."
