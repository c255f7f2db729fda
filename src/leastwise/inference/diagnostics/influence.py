"""The measures of influence that follow from each training row's residual and leverage."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.frame.rows import Rows
from leastwise.inference.leverage import with_exact_leverages
from leastwise.model.absent import Absent, optional, require
from leastwise.model.estimate import Estimate
from leastwise.model.likelihood import ResidualSums
from leastwise.model.row_model import RowModel
from leastwise.model.whitening import Whitening
from leastwise.passes.scan import Scan
from leastwise.results import frame, ratio

_MEASURES = ("leverage", "standardized", "studentized", "cooks_distance")
# The share of the RSS past which a row leaves the others' fewer than 10 digits.
DOMINANT = 1 - 1e-5


@dataclass(frozen=True)
class Standardizer:
    """Turns residuals and leverages into measures of influence."""

    sigma: float
    rank: int
    df: int

    @classmethod
    def of(cls, sums: ResidualSums) -> "Standardizer":
        return cls(sums.variance**0.5, sums.rank, sums.df_residual)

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


def influence(estimate: Estimate, scan: Scan) -> pl.DataFrame:
    def job(table: InfluenceTable) -> pl.DataFrame:
        listed: pl.DataFrame = pl.concat(scan.once().reduce(partial(_listed, table), placed=True))
        if scan.repeated is None:
            return listed
        return listed.with_columns(row=scan.repeated.first_copies[listed["row"]])

    if isinstance(row_model := estimate.row_model, Absent):
        return job(InfluenceTable.of(estimate))
    standardizer = Standardizer.of(row_model.sums)
    table = with_exact_leverages(
        row_model, scan, lambda one: job(InfluenceTable(one, standardizer))
    )
    if standardizer.df < 2 or not row_model.projects or estimate.recipe.absorbed:
        return table
    studentized = table["studentized"].to_numpy(writable=True)
    for place in np.flatnonzero(table["standardized"].to_numpy() ** 2 > DOMINANT * standardizer.df):
        studentized[place] = studentize_outlier(row_model, scan, table["row"][int(place)])
    return table.with_columns(frame({"studentized": studentized}))


def studentize_outlier(row_model: RowModel, scan: Scan, position: int) -> float:
    """Sum the other rows' squares afresh, since taking this row's from the RSS leaves no digit."""
    whitening, sums = row_model.whitening(), row_model.sums
    own = scan.reduce(partial(_whitened_row, whitening, position), placed=True)
    free = 1 - own[1:] @ own[1:]
    without = np.append(1.0, own[1:] * own[0] / free)
    squares = scan.reduce(partial(_squares_without, whitening, position, without), placed=True)
    if squares <= 1e-28 * sums.rss:
        return math.nan  # the others fit exactly
    return float(own[0] / math.sqrt(free * squares / (sums.df_residual - 1)))


@dataclass(frozen=True)
class InfluenceTable:
    """Gives the rows of the influence table that belong to one batch."""

    whitening: Whitening
    standardizer: Standardizer | None
    """None where leverages tell nothing of influence."""
    robust_weights: Callable[[Floats], Floats] | None = None

    @classmethod
    def of(cls, estimate: Estimate) -> "InfluenceTable":
        """It does without leverages where they are costly."""
        row_model = optional(estimate.row_model)
        if row_model is not None and row_model.has_cheap_leverages:
            return cls(row_model.whitening(with_levels=True), Standardizer.of(row_model.sums))
        return cls(Whitening.of(estimate.coefficients), None, estimate.description.robust_weights)

    def __call__(self, rows: Rows) -> pl.DataFrame:
        fitted, residuals, leverages, one_minus_leverage = self.whitening.measures(rows)
        weighted = rows.weighted(residuals)
        table = {"row": rows.positions, "fitted": fitted, "residual": residuals}
        measures = [leverages * np.nan] * len(_MEASURES)
        if self.standardizer is not None:
            z = self.standardizer.standardized(weighted, one_minus_leverage)
            distances = self.standardizer.cooks_distance(z, leverages, one_minus_leverage)
            measures = [leverages, z, self.standardizer.studentized(z), distances]
        table |= dict(zip(_MEASURES, measures, strict=True))
        if self.robust_weights is not None:
            table["weight"] = self.robust_weights(weighted)
        return frame(table)


def _listed(table: InfluenceTable, rows: Rows) -> list[pl.DataFrame]:
    return [table(rows)]


def _whitened_row(whitening: Whitening, position: int, rows: Rows) -> Floats | None:
    own = np.flatnonzero(rows.positions == position)
    return whitening.values(rows.take(own))[:, 0] if len(own) else None


def _squares_without(whitening: Whitening, position: int, without: Floats, rows: Rows) -> float:
    residuals = (without @ whitening.values(rows))[rows.positions != position]
    return float(residuals @ residuals)


def remainder_of(estimate: Estimate, column: int) -> Callable[[Rows], Floats]:
    """Return what gives some rows' residuals from regressing a column on the others.

    Its loadings weigh the rows by those residuals, over their sum of squares.
    """
    loadings = require(estimate.basis, "an added-variable plot").loadings[column]
    size = np.abs(loadings).max()  # the square of a loading can overflow
    unit = loadings / size
    return partial(
        _remainder, Whitening.of(estimate.coefficients).along(unit[:, None] / (unit @ unit) / size)
    )


def _remainder(whitening: Whitening, rows: Rows) -> Floats:
    return np.asarray(whitening.columns(rows).times(whitening.combinations)[1])
