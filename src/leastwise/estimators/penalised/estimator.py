"""The lasso, ridge regression and the elastic net, with the strength stated or tuned."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.estimators.penalised.chosen_point import ChosenPoint, on_tuning
from leastwise.estimators.penalised.paths import (
    complexities_for,
    slopes_along,
)
from leastwise.estimators.tuning import ValidationCurve
from leastwise.model import notes
from leastwise.model.estimate import Estimate
from leastwise.model.options import Options
from leastwise.moments import blas
from leastwise.moments import double_double as dd
from leastwise.moments.gram import Gram
from leastwise.moments.sums import PLAIN
from leastwise.passes.training import TrainingSet
from leastwise.passes.wide_rows import WideRows
from leastwise.solvers import penalties
from leastwise.solvers.least_squares import least_squares
from leastwise.solvers.penalties import Penalty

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
        return self._by_moments(rows) if rows.wide is None else self._by_rows(rows, rows.wide)

    def _by_rows(self, rows: TrainingSet, wide: WideRows) -> Estimate:
        table = wide.table
        with blas.threads_for(table.n):
            strength, curve = self._strength(rows)
            slopes = slopes_along(self.penalty, np.array([strength]), table)[0]
            exact = penalties.polished_on_rows(self.penalty, table, strength, slopes)
        point = ChosenPoint(self.penalty, strength, curve)
        estimate = point.on_rows(rows, wide, slopes if exact is None else exact)
        return estimate.with_notes(*self._notes(curve, False, exact is None))

    def _by_moments(self, rows: TrainingSet) -> Estimate:
        gram, recipe = rows.gram, rows.whole.recipe
        # Where least squares is defined, it settles the precision for every strength.
        least_rss = least_squares(gram).rss if gram.n > 2 * len(recipe.names) else None
        strength, curve = self._strength(rows)
        slopes = slopes_along(self.penalty, np.array([strength]), gram)[0]
        exact = slopes if gram.precision == PLAIN else self._polished(strength, gram, slopes)
        point = ChosenPoint(self.penalty, strength, curve)
        estimate = point.on_moments(rows, slopes if exact is None else exact)
        short = not rows.is_refit and self._ends_short(gram, curve, least_rss)
        return estimate.with_notes(*self._notes(curve, short, exact is None))

    def _strength(self, rows: TrainingSet) -> tuple[float, ValidationCurve | None]:
        if not isinstance(self.strength, str):
            return float(self.strength), None
        strengths = complexities_for(
            self.penalty, rows.gram if rows.wide is None else rows.wide.table
        )
        curve = ValidationCurve.of_inner_folds(
            rows, strengths, partial(slopes_along, self.penalty, strengths)
        )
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

    def _ends_short(
        self, gram: Gram, curve: ValidationCurve | None, least_rss: float | None
    ) -> bool:
        """A path is found in float64, which cannot follow the columns' faintest directions.

        It can wherever plain moments were enough for least squares.
        """
        if curve is None or least_rss is None or gram.precision == PLAIN:
            return False
        weakest = gram.with_best_intercept(slopes_along(self.penalty, curve.complexity[-1:], gram))
        return bool(gram.squares(weakest)[0] > 1.05 * least_rss + 1e-9 * gram.centred()[-1, -1])

    def _notes(self, curve: ValidationCurve | None, short: bool, unproven: bool) -> Iterator[str]:
        if curve is not None:
            yield on_tuning("strength", self.strength)
        if short:
            yield f"Even the weakest strength tried fits worse than least squares: {_REMEDY}"
        if unproven:
            yield f"No digit of the separate estimates can be vouched for: {_REMEDY}"
        yield "Penalised estimates are biased on purpose, and have no standard errors or p-values."
