"""A validation in time, by steps ahead and beside the naive rule."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.design.lags import inputs_of, own_lag
from leastwise.errors import LeastwiseError
from leastwise.frame.rows import Rows
from leastwise.frame.time.clock import Clock
from leastwise.passes.fold_moments import by_key
from leastwise.passes.folds import ByTime
from leastwise.validation import outcomes
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.origins import dated_rows, naive_forecasts
from leastwise.validation.scores import ErrorSums, Scores
from leastwise.validation.scoring import Scorer


@dataclass(frozen=True)
class Horizons:
    """For each held-out row."""

    clock: Clock
    folds: Indices
    steps: Indices
    """Ahead of the last response that its prediction could use."""
    actual: Floats
    weights: Floats
    residuals: Floats
    naive_residuals: Floats

    @classmethod
    def of(cls, validation: CrossValidation) -> "Horizons":
        if validation.rule.time is None:
            raise LeastwiseError("steps ahead and the naive rule need folds in time. Give time=.")
        scan, periods, table = (
            validation.rows(),
            validation.outers[0],
            outcomes.predictions(validation),
        )
        assert isinstance(periods, ByTime)
        dated, parts = (
            dated_rows(scan, validation.rule),
            scan.reduce(partial(_rows, validation.scorer), placed=True),
        )
        positions, actual, weights = np.hstack(parts)
        held_out, folds = np.searchsorted(positions, table["row"]), table["fold"].to_numpy()
        formula = validation.model.recipe.formula
        # A model that looks back at its response is given the real one, also within a fold.
        reach = min(own_lag(formula, name) for name in inputs_of(formula.response))
        origins = np.array([dated.steps[dated.times <= end].max() for end in periods.ends])
        steps = dated.steps[held_out] - origins[folds]
        steps = steps.clip(1, max(reach, 1))
        naive = naive_forecasts(dated, actual, weights, held_out, dated.steps[held_out] - steps)
        residuals, actual = table["residual"].to_numpy(), actual[held_out]
        missed = np.where(np.isnan(residuals), np.nan, actual - naive)
        own = folds, steps.astype(np.intp), actual, weights[held_out], residuals, missed
        return cls(dated.timeline.clock, *own)

    @cached_property
    def naive(self) -> Scores:
        order, spans = by_key(self.folds)
        each = [self._sums(self.naive_residuals, order[span]) for span in spans.values()]
        return sum((one.as_one_unit() for one in each[1:]), each[0].as_one_unit()).scores()

    @cached_property
    def ratio(self) -> float | None:
        """The model's RMSE over the naive rule's, on the rows that both predict."""
        both = ~np.isnan(self.naive_residuals)
        own, naive = (
            self.weights[both] @ r[both] ** 2 for r in (self.residuals, self.naive_residuals)
        )
        return float(np.sqrt(own / naive)) if naive else None

    def table(self) -> pl.DataFrame:
        order, spans, rows = *by_key(self.steps), []
        for step, span in spans.items():
            own = self._sums(self.residuals, order[span]).scores()
            naive = self._sums(self.naive_residuals, order[span]).scores()
            rows.append((step, own.n, own.mse, own.rmse, own.mae, naive.rmse, naive.mae))
        schema: dict[str, type[pl.DataType]] = dict.fromkeys(("horizon", "n"), pl.Int64)
        schema |= dict.fromkeys(("mse", "rmse", "mae", "naive_rmse", "naive_mae"), pl.Float64)
        return pl.DataFrame(rows, schema, orient="row")

    def _sums(self, residuals: Floats, rows: Indices) -> ErrorSums:
        return ErrorSums.of(self.actual[rows], residuals[rows], self.weights[rows])


def _rows(scorer: Scorer, rows: Rows) -> list[Floats]:
    return [np.array([rows.positions, scorer.actual(rows), rows.weights_or_ones])]
