"""The measures of influence that follow from each training row's residual and leverage."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.rows import Rows
from leastwise.estimators.model import Model
from leastwise.inference.leverage import Whitening, with_exact_leverages
from leastwise.inference.results import frame, ratio
from leastwise.passes.scan import Scan


@dataclass(frozen=True)
class InfluenceScale:
    """Turns residuals and leverages into measures of influence. NaN sigma makes them all NaN."""

    sigma: float
    rank: int
    df: int

    @classmethod
    def of(cls, model: Model) -> "InfluenceScale":
        solution = model.solution
        sigma = solution.variance**0.5 if model.is_least_squares else np.nan
        return cls(sigma, solution.rank, solution.df_residual)

    def standardized(self, weighted_residuals: Floats, one_minus_leverage: Floats) -> Floats:
        return np.asarray(ratio(weighted_residuals, self.sigma * np.sqrt(one_minus_leverage)))

    def studentized(self, standardized: Floats) -> Floats:
        remaining = self.df - standardized**2
        remaining[(remaining < 1e-13 * self.df) | (self.df < 2)] = np.nan
        return standardized * np.sqrt((self.df - 1) / remaining)

    def cooks_distance(
        self, standardized: Floats, leverages: Floats, one_minus_leverage: Floats
    ) -> Floats:
        return np.asarray(standardized**2 * ratio(leverages, one_minus_leverage * self.rank))


def influence(model: Model, scan: Scan) -> pl.DataFrame:
    def job(whitening: Whitening) -> pl.DataFrame:
        task = partial(_listed, replace(InfluenceTable.of(model), whitening=whitening))
        return cast(pl.DataFrame, pl.concat(scan.reduce(task, placed=True)))

    return with_exact_leverages(model, scan, job)


@dataclass(frozen=True)
class InfluenceTable:
    """Gives the rows of the influence table that belong to one batch."""

    whitening: Whitening
    influence_scale: InfluenceScale
    least_squares: bool
    delta: float | None

    @classmethod
    def of(cls, model: Model) -> "InfluenceTable":
        delta = model.details.get("delta")
        return cls(Whitening.of(model), InfluenceScale.of(model), model.is_least_squares, delta)

    def __call__(self, rows: Rows) -> pl.DataFrame:
        fitted, residuals, leverages, one_minus_leverage = self.whitening.measures(rows)
        weighted = residuals if rows.weights is None else residuals * np.sqrt(rows.weights)
        standardized = self.influence_scale.standardized(weighted, one_minus_leverage)
        table = {
            "row": rows.positions,
            "fitted": fitted,
            "residual": residuals,
            "leverage": leverages if self.least_squares else leverages * np.nan,
            "standardized": standardized,
            "studentized": self.influence_scale.studentized(standardized),
            "cooks_distance": self.influence_scale.cooks_distance(
                standardized, leverages, one_minus_leverage
            ),
        }
        if self.delta is not None:
            beyond = np.abs(weighted) > self.delta
            table["weight"] = np.where(beyond, ratio(self.delta, np.abs(weighted)), 1.0)
        return frame(table)


def _listed(table: InfluenceTable, rows: Rows) -> list[pl.DataFrame]:
    return [table(rows)]
