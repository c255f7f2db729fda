"""The lasso, ridge regression and the elastic net, with the strength stated or tuned."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.estimators import notes
from leastwise.estimators.coefficients import Coefficients
from leastwise.estimators.estimate import Estimate, require
from leastwise.estimators.options import Options
from leastwise.estimators.tuning import Curve
from leastwise.moments import blas
from leastwise.moments import double_double as dd
from leastwise.moments.gram import Gram
from leastwise.moments.sums import FULL, PLAIN, Imprecise
from leastwise.passes.training import TrainingSet
from leastwise.results import frame, number, ratio
from leastwise.solvers import penalties
from leastwise.solvers.least_squares import PROMISED_DIGITS, least_squares
from leastwise.solvers.penalties import Penalty

_TITLES = {"lasso": "Lasso", "ridge": "Ridge", "elastic-net": "Elastic net"}
_REMEDY = f"some {notes.COLLINEAR}"


@dataclass(frozen=True)
class Penalised:
    penalty: Penalty
    strength: float | str = "best"
    """A number, or the rule that tunes it."""
    tuning_folds: int | str | None = None

    @classmethod
    def of(cls, options: Options) -> "Penalised":
        mix = 0.5 if options.mix is None else options.mix
        penalty = Penalty(str(options.penalty), mix, options.standardize is not False)
        return cls(penalty, options.strength or "best", options.tuning_folds)

    def fit(self, rows: TrainingSet) -> Estimate:
        """Each training set, inner ones too, is standardised by its own rows."""
        if isinstance(self.strength, str):
            rows = rows.tuned_on(self.tuning_folds)
        gram, recipe = rows.gram, rows.whole.recipe
        with blas.threads_for(len(gram)):
            # Where least squares is defined, it settles the precision for every strength.
            least_rss = least_squares(gram).rss if gram.n > 2 * len(recipe.names) else None
            strength, curve = self._strength(rows)
            slopes = _slopes(self.penalty, np.array([strength]), gram)[0]
            exact = slopes if gram.precision == PLAIN else self._polished(strength, gram, slopes)
            residual = gram.with_best_intercept((slopes if exact is None else exact)[None, :])
            rss = float(gram.squares(residual)[0])
            if gram.precision < FULL and gram.blurs(residual, rss, PROMISED_DIGITS):
                raise Imprecise(FULL)
            told = () if rows.is_fold else tuple(self._notes(gram, curve, least_rss, exact is None))
        coefficients = Coefficients.of_moments(
            recipe, rows.moments, gram, dd.extended(residual) if gram.precision else residual
        )
        estimate = self.estimate(coefficients, strength, rss, gram.centred()[-1, -1], curve)
        return replace(estimate, notes=told, moments=rows.moments)

    def estimate(
        self,
        coefficients: Coefficients,
        strength: float,
        rss: float,
        total: float,
        curve: Curve | None,
    ) -> Estimate:
        """`total` is the sum of squares that no slope explains."""
        title = _TITLES[self.penalty.kind]
        return Estimate(
            title,
            coefficients,
            {"rss": rss, "r_squared": number(1 - ratio(rss, total)), "strength": strength},
            covariance=notes.spoilt_by("penalised"),
            likelihood=notes.not_least_squares(title),
            path=PenaltyPath(self.penalty, curve),
            choice="" if curve is None else "tuning",
        )

    def _strength(self, rows: TrainingSet) -> tuple[float, Curve | None]:
        if not isinstance(self.strength, str):
            return float(self.strength), None
        strengths = _strengths(self.penalty, rows.gram)
        curve = Curve.by_moments(rows, strengths, partial(_slopes, self.penalty, strengths))
        return float(strengths[curve.simplest_within(self.strength == "one-se")]), curve

    def _polished(self, strength: float, gram: Gram, slopes: Floats) -> Floats | None:
        def pull(slopes: Floats) -> Floats:
            products = dd.rounded(gram.times(gram.with_best_intercept(slopes[None, :])))[:-1, 0]
            if gram.intercept:  # which was rounded, so the residuals' mean is not quite zero
                means = dd.rounded(gram.values)[0, :-1] / gram.weight
                products = (products - products[0] * means)[1:]
            return products / gram.weight

        return penalties.polished(
            self.penalty, gram.centred() / gram.weight, strength, slopes, pull
        )

    def _notes(
        self, gram: Gram, curve: Curve | None, least_rss: float | None, unproven: bool
    ) -> Iterator[str]:
        if curve is not None:
            rule = (
                "within one standard error of the least" if self.strength == "one-se" else "least"
            )
            yield f"The strength was tuned by validation: its held-out error is {rule}."
        if curve is not None and least_rss is not None:
            # A path is found in float64, which cannot follow the columns' faintest directions.
            weakest = gram.with_best_intercept(_slopes(self.penalty, curve.complexity[-1:], gram))
            if gram.squares(weakest)[0] > 1.05 * least_rss + 1e-9 * gram.centred()[-1, -1]:
                yield f"Even the weakest strength tried fits worse than least squares: {_REMEDY}"
        if unproven:
            yield f"No digit of the separate estimates can be vouched for: {_REMEDY}"
        yield "Penalised estimates are biased on purpose, and have no standard errors or p-values."


@dataclass(frozen=True)
class PenaltyPath:
    """It is found again from the moments when it is asked for."""

    penalty: Penalty
    curve: Curve | None
    """If the strength was tuned."""

    def coefficients(self, estimate: Estimate) -> pl.DataFrame:
        gram, strengths, slopes = self._along(estimate)
        names = estimate.recipe.names[gram.intercept :]
        deviations = np.sqrt(gram.centred().diagonal()[:-1] / gram.weight)
        return frame(
            {
                "strength": np.repeat(strengths, len(names)),
                "term": pl.Series(list(names) * len(strengths), dtype=pl.String),
                "estimate": slopes.ravel(),
                "standardized": (slopes * deviations).ravel(),
            }
        )

    def errors(self, estimate: Estimate) -> pl.DataFrame:
        gram, strengths, slopes = self._along(estimate)
        untuned = np.full(len(strengths), np.nan)
        return frame(
            {
                "strength": strengths,
                "size": np.count_nonzero(slopes, axis=1),
                "training_mse": gram.squares(gram.with_best_intercept(slopes)) / gram.weight,
                "validation_mse": untuned if self.curve is None else self.curve.mse,
                "std_error": untuned if self.curve is None else self.curve.std_error,
            }
        )

    def _along(self, estimate: Estimate) -> tuple[Gram, Floats, Floats]:
        gram = require(estimate.gram, "a path")
        strengths = self.curve.complexity if self.curve else _strengths(self.penalty, gram)
        return gram, strengths, _slopes(self.penalty, strengths, gram)


def _strengths(penalty: Penalty, gram: Gram) -> Floats:
    return penalties.strengths(penalty, gram.centred() / gram.weight, gram.n)


def _slopes(penalty: Penalty, strengths: Floats, gram: Gram) -> Floats:
    return penalties.path(penalty, gram.centred() / gram.weight, strengths)
