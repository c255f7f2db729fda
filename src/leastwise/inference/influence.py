"""Each training row's residual and leverage, and the measures of influence that follow."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Mask
from leastwise.design.recipe import Recipe
from leastwise.design.rows import Rows
from leastwise.fitting.model import Model
from leastwise.inference.results import frame, ratio
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns, Combinations
from leastwise.passes.scan import Scan


@dataclass(frozen=True)
class Whitened:
    """A run of rows in the basis where the weighted columns are orthonormal."""

    rows: slice
    coordinates: Floats
    """A row for each estimated coefficient, times the root of the weights."""
    residuals: Floats
    """Times the root of the weights."""
    leverages: Floats

    @property
    def pinned(self) -> Mask:
        """Rows of leverage 1, which the fit must pass through."""
        return np.asarray(self.leverages == 1)


@dataclass(frozen=True)
class Whitening:
    """The part of a model that a pass over its rows needs."""

    recipe: Recipe
    combinations: Combinations

    @classmethod
    def of(cls, model: Model) -> "Whitening":
        return cls(
            model.recipe, model.combinations(model.solution.residual, model.solution.whitener)
        )

    def columns(self, rows: Rows) -> Columns:
        return self.recipe.columns(rows, self.combinations.precise)

    def runs(self, columns: Columns) -> Iterator[Whitened]:
        rounding = 1e-13 if self.combinations.precise else 1e-10
        for rows, values in columns.products(self.combinations):
            if columns.weights is not None:
                values *= np.sqrt(columns.weights[rows])
            leverages = np.einsum("ij,ij->j", values[1:], values[1:])
            leverages[leverages > 1 - rounding] = 1.0
            yield Whitened(rows, values[1:], values[0], leverages)

    def residuals(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """Return the fitted values, the unweighted residuals and the leverages."""
        residuals, leverages = np.empty((2, len(rows)))
        for run in self.runs(self.columns(rows)):
            residuals[run.rows], leverages[run.rows] = run.residuals, run.leverages
        if rows.weights is not None:
            residuals /= np.sqrt(rows.weights)
        response = dd.rounded(self.recipe.evaluator(rows).numbers(self.recipe.formula.response))
        return response - residuals, residuals, leverages


@dataclass(frozen=True)
class Gauge:
    """Turns residuals and leverages into measures of influence. NaN sigma makes them all NaN."""

    sigma: float
    rank: int
    df: int

    @classmethod
    def of(cls, model: Model) -> "Gauge":
        solution = model.solution
        sigma = solution.variance**0.5 if model.is_least_squares else np.nan
        return cls(sigma, solution.rank, solution.df_residual)

    def standardized(self, weighted_residuals: Floats, leverages: Floats) -> Floats:
        return np.asarray(ratio(weighted_residuals, self.sigma * np.sqrt(1 - leverages)))

    def studentized(self, standardized: Floats) -> Floats:
        remaining = self.df - standardized**2
        remaining[(remaining < 1e-13 * self.df) | (self.df < 2)] = np.nan
        return standardized * np.sqrt((self.df - 1) / remaining)

    def cooks_distance(self, standardized: Floats, leverages: Floats) -> Floats:
        return np.asarray(standardized**2 * ratio(leverages, (1 - leverages) * self.rank))


def influence(model: Model, scan: Scan) -> pl.DataFrame:
    task = partial(_listed, InfluenceTable.of(model))
    return cast(pl.DataFrame, pl.concat(scan.reduce(task, placed=True)))


@dataclass(frozen=True)
class InfluenceTable:
    """Gives the rows of the influence table that belong to one batch."""

    whitening: Whitening
    gauge: Gauge
    least_squares: bool
    delta: float | None

    @classmethod
    def of(cls, model: Model) -> "InfluenceTable":
        delta = model.details.get("delta")
        return cls(Whitening.of(model), Gauge.of(model), model.is_least_squares, delta)

    def __call__(self, rows: Rows) -> pl.DataFrame:
        fitted, residuals, leverages = self.whitening.residuals(rows)
        weighted = residuals if rows.weights is None else residuals * np.sqrt(rows.weights)
        standardized = self.gauge.standardized(weighted, leverages)
        table = {
            "row": rows.positions,
            "fitted": fitted,
            "residual": residuals,
            "leverage": leverages if self.least_squares else leverages * np.nan,
            "standardized": standardized,
            "studentized": self.gauge.studentized(standardized),
            "cooks_distance": self.gauge.cooks_distance(standardized, leverages),
        }
        if self.delta is not None:
            beyond = np.abs(weighted) > self.delta
            table["weight"] = np.where(beyond, ratio(self.delta, np.abs(weighted)), 1.0)
        return frame(table)


def _listed(table: InfluenceTable, rows: Rows) -> list[pl.DataFrame]:
    return [table(rows)]
