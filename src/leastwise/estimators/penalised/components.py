"""Partial least squares, with its number of components stated or tuned."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from leastwise.errors import LeastwiseError, counted
from leastwise.estimators.penalised.chosen_point import ChosenPoint, on_tuning
from leastwise.estimators.penalised.paths import (
    MOST_TUNED,
    Components,
    complexities_for,
    covariance_of,
    slopes_along,
)
from leastwise.estimators.tuning import ValidationCurve
from leastwise.model.estimate import Estimate
from leastwise.model.options import Options
from leastwise.moments import blas
from leastwise.passes.training import TrainingSet
from leastwise.solvers.components import ComponentPath, component_path
from leastwise.solvers.error_bounds import PROMISED_DIGITS


@dataclass(frozen=True)
class PartialLeastSquares:
    components: int | str
    """A number, or the rule that tunes it."""
    standardize: bool
    tuning_folds: int | str | None

    @classmethod
    def of(cls, options: Options) -> "PartialLeastSquares":
        assert options.components is not None
        return cls(options.components, options.standardize is not False, options.tuning_folds)

    def fit(self, rows: TrainingSet) -> Estimate:
        """Each training set, inner ones too, is standardised by its own rows."""
        stated = self.components if isinstance(self.components, int) else None
        if stated is None:
            rows = rows.tuned_on(self.tuning_folds)
        recipe, wide = rows.whole.recipe, rows.wide
        columns = rows.gram if wide is None else wide.table
        most = min(len(recipe.names), columns.n) - recipe.formula.intercept
        if most < (stated or 1):
            raise LeastwiseError(
                f"components can be at most {most:,} here, as they cannot outnumber the columns, "
                "nor the rows less the intercept."
            )
        method, curve = Components(self.standardize, max(MOST_TUNED, stated or 0)), None
        with blas.one_thread():
            if (count := stated) is None:
                counts = complexities_for(method, columns)
                slopes_for = partial(slopes_along, method, counts)
                curve = ValidationCurve.of_inner_folds(rows, counts, slopes_for)
                count = int(counts[curve.simplest_within(self.components == "one-se")])
            path = component_path(covariance_of(columns), count, self.standardize)
        point, slopes = ChosenPoint(method, count, curve), path.slopes[-1]
        estimate = (
            point.on_moments(rows, slopes) if wide is None else point.on_rows(rows, wide, slopes)
        )
        return estimate.with_notes(*self._notes(path, most))

    def _notes(self, path: ComponentPath, most: int) -> Iterator[str]:
        count = len(path.slopes)
        if isinstance(self.components, str):
            yield on_tuning("number of components", self.components)
            if count == MOST_TUNED < most:
                yield f"No more than {MOST_TUNED} were tried. State a larger number to try it."
        if path.found < count:
            yield f"After {counted(path.found, 'component')}, the columns have no more to explain."
        if (digits := int(15 - math.log10(path.conditions[-1]))) < PROMISED_DIGITS:
            yield (
                f"Only about {counted(digits, 'digit')} of the estimates are right, as the last "
                "components hardly vary. Use fewer."
            )
        yield "The estimates are shrunk on purpose, and have no standard errors or p-values."
