"""A validation in time, by steps ahead and beside the naive rule."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.design.lags import response_lag
from leastwise.errors import LeastwiseError
from leastwise.frame.rows import Rows
from leastwise.frame.time.clock import Clock
from leastwise.passes.fold_moments import by_key
from leastwise.passes.folds import ByTime
from leastwise.passes.time_order import DatedRows
from leastwise.validation import outcomes
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.origins import naive_forecasts
from leastwise.validation.scores import ErrorSums, Scores
from leastwise.validation.scoring import Scorer

TIE = 0.02  # a ratio so near to 1 favours neither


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
        rule, scan = validation.rule, validation.rows()
        if rule.time is None:
            raise LeastwiseError("steps ahead and the naive rule need folds in time. Give time=.")
        periods, table = validation.outers[0], outcomes.predictions(validation)
        assert isinstance(periods, ByTime)
        dated = DatedRows.of_scan(scan, rule.time, rule.series)
        positions, actual = np.hstack(scan.reduce(partial(_rows, validation.scorer), placed=True))
        held_out, folds = np.searchsorted(positions, table["row"]), table["fold"].to_numpy()
        origins = np.array([dated.steps[dated.times <= end].max() for end in periods.ends])
        # A model that looks back at its response is given the real one, also within a fold.
        reach = response_lag(validation.model.recipe.formula)
        steps, weights = (dated.steps[held_out] - origins[folds]).clip(1, reach), dated.weights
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

    @property
    def holds_its_own(self) -> bool:
        """Whether the model beats the naive rule, or ties with it."""
        return self.ratio is not None and self.ratio < 1 + TIE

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
    return [np.array([rows.positions, scorer.actual(rows)])]
