"""Generalised least squares with errors that are AR(1) within each series, by REML.

Errors g steps apart correlate by φ = ρ^g. So a row v that follows a row u is whitened to
(v - φu) / √(1 - φ²). The rows are taken in the basis of the least-squares fit, where nothing is
ill-conditioned, and one pass sums all that any ρ needs.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import brentq

from leastwise.arrays import Floats, Indices
from leastwise.errors import LeastwiseError
from leastwise.estimators.least_squares import LeastSquares
from leastwise.formula.terms import Formula
from leastwise.frame.time.timeline import Places, Timeline
from leastwise.model import notes
from leastwise.model.absent import Absent, require
from leastwise.model.coefficients import Basis, Coefficients
from leastwise.model.covariance import Covariance
from leastwise.model.estimate import Description, Estimate
from leastwise.model.options import Options
from leastwise.model.outlook import LastResiduals
from leastwise.model.whitening import Whitening
from leastwise.moments import double_double as dd
from leastwise.moments.blas import products_of_rows
from leastwise.passes.fold_moments import by_key
from leastwise.passes.time_order import DatedRows, in_order, inverse_of, positions_of, with_spans
from leastwise.passes.training import TrainingSet
from leastwise.results import number

_WHAT = "ar=1"
# The search for ρ starts from these, which crowd towards -1 and 1.
_GRID = np.tanh(np.linspace(-7, 7, 29))
_NO_LIKELIHOOD = Absent(
    "belongs to least squares, and has no meaning under ar=1. Ask it of the fit without ar; test "
    "terms by anova() or test(), and compare fits by assess()."
)


@dataclass(frozen=True)
class Autoregressive:
    time: str | None
    series: tuple[str, ...]

    @classmethod
    def of(cls, options: Options, formula: Formula) -> "Autoregressive":
        if formula.random:
            raise LeastwiseError("ar does not apply with random terms. Leave out one or the other.")
        if formula.smooths or formula.absorbed:
            clash, instead = ("s()", "ns(x, 5)") if formula.smooths else ("'|'", "+ C(firm)")
            raise LeastwiseError(f"ar does not apply with {clash}. Write such terms as {instead}.")
        return cls(options.time, options.series_columns)

    def fit(self, rows: TrainingSet) -> Estimate:
        plain = LeastSquares().fit(rows)
        sums = require(plain.likelihood, _WHAT)
        if sums.df_residual < 2 or not sums.rss:
            raise LeastwiseError(f"{_WHAT} needs residuals, and 2 more rows than coefficients.")
        timeline, places, weights = self._placed(rows)
        order = places.order
        gaps = np.diff(places.steps[order], prepend=0).astype(np.intp)
        gaps[np.diff(places.series[order], prepend=-1) != 0] = 0
        if not gaps.any():
            raise LeastwiseError(f"{_WHAT} needs a series with at least two rows.")
        whitening = Whitening.of(plain.coefficients)
        runs = in_order(rows.scan, inverse_of(order), whitening.values, whitening.rank + 1)
        pairs = _PairSums.of(runs, gaps)
        rho = pairs.likeliest()
        estimate, move = _whitened_fit(plain, pairs, rho, sums.log_weights)
        if timeline is None:
            told = "No time was given, so each row is taken to come one step after the row above."
            return estimate.with_notes(told)
        last_weights = None if weights is None else weights[order][np.append(gaps[1:] == 0, True)]
        last = move @ pairs.last / (1.0 if last_weights is None else np.sqrt(last_weights))
        outlook = LastResiduals(timeline, rho, last, rows.whole.row_filter.weights, last_weights)
        return replace(estimate, outlook=outlook)

    def _placed(self, rows: TrainingSet) -> tuple[Timeline | None, Places, Floats | None]:
        if self.time is None:
            positions = np.concatenate(rows.reduce(positions_of))
            return None, Places(np.zeros(len(positions), np.intp), positions * 1.0), None
        dated = DatedRows.of_scan(rows.scan, self.time, self.series)
        dated.require_steps(_WHAT)
        return dated.timeline, dated.places, dated.rows.weights


@dataclass(frozen=True)
class _PairSums:
    """Sums over the rows v that follow a row u by each gap. Gap 0 holds each series' first row.

    With d = v - u, the whitened row is proportional to d + (1 - φ)u, which does not cancel as φ
    nears 1. The sums are of dd', du' + ud' and uu'.
    """

    gaps: Indices
    counts: Indices
    products: Floats
    last: Floats
    """Each series' last row, in a column."""

    @classmethod
    def of(cls, runs: Iterator[Floats], gaps: Indices) -> "_PairSums":
        distinct, kinds, counts = np.unique(gaps, return_inverse=True, return_counts=True)
        is_last, lasts = np.append(gaps[1:] == 0, True), []
        products: Any = None
        for run, own in with_spans(runs):
            if products is None:
                products, before = np.zeros((len(distinct), 3, len(run), len(run))), run[:, :1]
            earlier = np.hstack([before, run[:, :-1]]) * (gaps[own] > 0)
            both, width = np.vstack([run - earlier, earlier]), len(run)
            order, spans = by_key(kinds[own])
            for kind, span in spans.items():
                members = both.take(order[span], axis=1)
                top, bottom = np.vsplit(products_of_rows(members, members), 2)
                products[kind] += (
                    top[:, :width],
                    top[:, width:] + bottom[:, :width],
                    bottom[:, width:],
                )
            before = run[:, -1:]
            lasts.append(run[:, is_last[own]])
        return cls(distinct, counts, products, np.hstack(lasts))

    def whitened(self, rho: Any) -> tuple[Any, Any]:
        """Return the whitened rows' cross-products, and the log determinant of the correlations."""
        phi = np.where(self.gaps > 0, rho**self.gaps, 0.0)
        innovations = (1 - phi) * (1 + phi)
        factors = np.array([1 / innovations, 1 / (1 + phi), (1 - phi) / (1 + phi)]).T
        return np.tensordot(factors, self.products, 2), self.counts @ np.log(innovations)

    def deviance(self, rho: Any) -> Any:
        """Return -2 times the restricted log likelihood, but for a constant."""
        products, log_determinant = self.whitened(rho)
        across, design = products[1:, 0], products[1:, 1:]
        rss = products[0, 0] - across @ np.linalg.solve(design, across)
        sign, size = np.linalg.slogdet(design)
        df = self.counts.sum() - len(design)
        return df * np.log(rss) + size + np.log(sign) + log_determinant

    def likeliest(self) -> float:
        """Find where the slope is zero, which tells ρ to twice the digits that the height does."""

        def slope(rho: float) -> float:
            return float(self.deviance(rho + 1e-30j).imag)  # by a complex step, which is exact

        best = int(np.argmin([self.deviance(rho) for rho in _GRID]))
        low, high = _GRID[max(best - 1, 0)], _GRID[min(best + 1, len(_GRID) - 1)]
        if slope(low) < 0 < slope(high):
            return float(brentq(slope, low, high, xtol=1e-14))
        return float(_GRID[best])


def _whitened_fit(
    plain: Estimate, pairs: _PairSums, rho: float, log_weights: float
) -> tuple[Estimate, Floats]:
    """Also return the map from a row's residual and coordinates to those of the new fit."""
    products, log_determinant = pairs.whitened(rho)
    factor = np.linalg.cholesky(products[1:, 1:], upper=True)
    inverse, old = np.linalg.inv(factor), require(plain.basis, _WHAT)
    missed = products[0, 1:] @ inverse
    whitener = dd.matmul(old.whitener, inverse)
    coefficients = replace(
        plain.coefficients,
        residual_weights=plain.coefficients.residual_weights - dd.matmul(whitener, missed[:, None]),
        basis=Basis.of(plain.recipe, whitener, factor @ old.coordinates + missed),
    )
    df = int(pairs.counts.sum()) - old.rank
    variance = float(products[0, 0] - missed @ missed) / df
    restricted = df * (math.log(2 * math.pi * variance) + 1) + log_determinant - log_weights
    restricted += _log_determinant(coefficients)
    figures = {"df_residual": df, "sigma": math.sqrt(variance), "autocorrelation": rho}
    figures["log_likelihood"] = -restricted / 2
    description = Description(
        "Generalised least squares",
        {
            name: value if name == "df_residual" else number(value)
            for name, value in figures.items()
        },
        (*notes.on_aliasing(plain.recipe, coefficients.aliased, df), *_on_unit_root(rho)),
    )
    covariance = Covariance(
        name="AR(1)",
        description="AR(1) errors",
        df=df,
        variance=variance,
        root=np.eye(old.rank),  # so that no test takes the least-squares moments for its own
        scatter=variance,
    )
    move = np.block([[np.ones(1), -inverse @ missed], [np.zeros((old.rank, 1)), inverse.T]])
    estimate = Estimate(
        coefficients, description, covariance, _NO_LIKELIHOOD, plain.cross_products, _NO_LIKELIHOOD
    )
    return estimate, move


def _log_determinant(coefficients: Coefficients) -> float:
    """Of the whitened columns' cross-products."""
    loadings = require(coefficients.basis, _WHAT).loadings[~coefficients.aliased]
    return -2 * float(np.linalg.slogdet(loadings)[1])


def _on_unit_root(rho: float) -> Iterator[str]:
    if rho > 0.999:
        yield (
            "The errors wander like a random walk, so the intercept means little. Consider "
            "modelling the changes, with diff()."
        )
