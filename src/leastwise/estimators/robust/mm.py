"""Yohai's MM-estimate, as R's lmrob finds it.

An S-estimate is the fit whose residuals have the least robust scale. Up to half of the rows can
lie anywhere, and not move it far. From there, and at that scale, a wider bisquare makes the fit
efficient. The S-estimate is searched for on a sample, and both converge on all the rows.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, lapack, solve_triangular

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.estimators.robust.huber import ALL_ON_THE_FIT
from leastwise.estimators.robust.row_blocks import RowBlock, step_solver
from leastwise.estimators.robust.start import Start
from leastwise.estimators.robust.whitened_rows import WhitenedRows
from leastwise.model.covariance import Covariance, root_of
from leastwise.model.estimate import Description, Estimate
from leastwise.moments import blas
from leastwise.passes.training import TrainingSet
from leastwise.solvers.bisquare import loss
from leastwise.solvers.bisquare.loss import EFFICIENT, RESISTANT
from leastwise.solvers.bisquare.search import SAMPLED_ROWS, SampledRows, s_estimate, whitener_under

_ROWS_PER_COLUMN = 10
_TOLERANCE, _MOST_STEPS = 1e-10, 1000
_NOT_LEAST = (
    "A fit through some remote rows has a smaller robust scale, but the central rows reject it. "
    "This is the fit of those."
)


@dataclass(frozen=True)
class MM:
    seed: int = 0

    def fit(self, rows: TrainingSet) -> Estimate:
        start = Start.of(rows)
        n, rank = start.rows.moments.n, start.basis.rank
        if not 0 < rank < n - 1:
            raise LeastwiseError(
                'loss="mm" needs a coefficient, and 2 more rows than coefficients.'
            )
        with blas.one_thread():
            whitened = start.whitened(power=0.5, seed=self.seed)
            sample = _sample(start, whitened)
            found = s_estimate(sample, self.seed)
            residuals = sample.response - sample.columns @ found.coordinates
            weights = loss.weights(EFFICIENT * found.scale, residuals)
            table = _Table(whitened, whitener_under(sample.columns, weights), found.rounding)
            point = table.least_scale(solve_triangular(table.basis, found.coordinates), found.scale)
            scale = point.cut_off / RESISTANT
            point = table.minimum(table.at(point.coordinates, EFFICIENT * scale))
            errors = ALL_ON_THE_FIT if scale <= found.rounding else table.errors(point)
        figures = {"objective": point.loss, "scale": scale}
        description = Description("MM", figures, () if found.is_least else (_NOT_LEAST,))
        return start.moved(table.basis @ point.coordinates, with_weights(description), errors)


def with_weights(description: Description) -> Description:
    """Give an MM fit's description its rows' weights. No other has a scale and no delta."""
    scale = description.figures.get("scale")
    if not scale or "delta" in description.figures:
        return description
    return replace(description, robust_weights=partial(loss.weights, EFFICIENT * scale))


def _sample(start: Start, whitened: WhitenedRows) -> SampledRows:
    chance = max(SAMPLED_ROWS, _ROWS_PER_COLUMN * whitened.rank) / whitened.n
    block: RowBlock = whitened.reduce(partial(_drawn, chance))
    block = block.take(block.draws[1].argsort())
    to_model, are_levels = start.estimate.coefficients.columns_in_basis()
    return SampledRows(block.whitened(), block.response, block.multipliers, to_model, are_levels)


def _drawn(chance: float, block: RowBlock) -> RowBlock:
    """A row of high leverage has a higher chance, so that no rare level or value is missed."""
    chances = np.maximum(chance, 2 * _ROWS_PER_COLUMN * block.lengths**2)
    return block.take(np.flatnonzero(block.draws[0] < chances))


class _Point(NamedTuple):
    """What one pass finds of a fit. Here t is a row's `closeness`, and z its coordinates."""

    coordinates: Floats
    cut_off: float
    loss: float
    weight: float
    """Σ t²."""
    pull: Floats
    """Σ t² r z, which is 0 at a minimum."""
    curvature: Floats
    """Σ t (5t - 4) zz', its derivative."""


@dataclass(frozen=True)
class _Table:
    """All the rows, in a basis that the trusted ones make orthonormal."""

    whitened: WhitenedRows
    basis: Floats
    rounding: float

    def at(self, coordinates: Floats, cut_off: float) -> _Point:
        sums = self.whitened.reduce(partial(_sums, self.basis, coordinates, cut_off))
        return _Point(coordinates, cut_off, *sums)

    def minimum(self, point: _Point, tolerance: float = _TOLERANCE) -> _Point:
        """Take Newton's step where that lowers the loss. Reweighting always does, but slowly."""
        for _ in range(_MOST_STEPS):
            factor, failed = lapack.dpotrf(point.curvature)
            step = self._reweighting(point) if failed else cho_solve((factor, False), point.pull)
            moves = math.sqrt(abs(step @ point.pull) / max(point.weight, 1.0))
            if moves <= tolerance * point.cut_off + self.rounding / 100:
                return point._replace(coordinates=point.coordinates + step)
            trial = self.at(point.coordinates + step, point.cut_off)
            if not failed and trial.loss > point.loss + 1e-13 * self.whitened.n:
                trial = self.at(point.coordinates + self._reweighting(point), point.cut_off)
            point = trial
        raise LeastwiseError(
            f'the MM fit did not converge in {_MOST_STEPS:,} steps. Try loss="huber".'
        )

    def least_scale(self, coordinates: Floats, scale: float) -> _Point:
        """Find, by Newton's steps in its logarithm, the scale at which the least loss is right."""
        low, high, floor = 0.0, math.inf, RESISTANT * self.rounding
        cut_off = RESISTANT * scale
        for _ in range(_MOST_STEPS):
            # The loss is flat in the coefficients, so those need only half of the digits.
            point = self.minimum(self.at(coordinates, cut_off), math.sqrt(_TOLERANCE) / 10)
            step = float(
                loss.scale_step(point.loss, point.weight, self.whitened.n, self.whitened.rank)
            )
            low, high = (cut_off, high) if step > 0 else (low, cut_off)
            if abs(step) < _TOLERANCE or high <= max(floor, low * (1 + _TOLERANCE)):
                return point
            coordinates, cut_off = point.coordinates, max(cut_off * math.exp(step), floor)
            if not low < cut_off < high:
                cut_off = math.sqrt(low * high)
        raise LeastwiseError('the MM fit found no scale. Try loss="huber".')

    def errors(self, point: _Point) -> Covariance | str:
        """Return Yohai, Stahel and Zamar's. A row of no weight counts for nothing in them."""
        task = partial(_weighted_products, self.basis, point.coordinates, point.cut_off)
        products, (kept, squares, slopes, slopes_squared) = self.whitened.reduce(task)
        rank, root = self.whitened.rank, root_of(products)
        if len(root) < rank:
            raise LeastwiseError(
                'loss="mm" rejects every row that bears on some coefficient. Merge rare levels, or '
                'use loss="huber".'
            )
        if slopes <= 0 or kept <= rank:
            return "too few rows lie near the fit."
        # Huber's correction for small samples.
        correction = 1 + rank * (slopes_squared / slopes**2 - 1 / kept)
        variance = squares * kept / (kept - rank) * point.weight * (correction / slopes) ** 2
        return Covariance(
            name="MM",
            description="MM errors",
            df=int(kept) - rank,
            variance=variance,
            root=np.asarray(np.linalg.solve(root.T, self.basis.T)),
        )

    def _reweighting(self, point: _Point) -> Floats:
        task = partial(_weighted_products, self.basis, point.coordinates, point.cut_off)
        return step_solver(self.whitened.reduce(task)[0])(point.pull)


def _sums(
    basis: Floats, coordinates: Floats, cut_off: float, block: RowBlock
) -> tuple[float, float, Floats, Floats]:
    block = replace(block, basis=block.basis @ basis)
    residuals = block.residuals(coordinates)
    near = loss.closeness(residuals, cut_off)
    weights, slopes = near * near, loss.slopes(near)
    falling = np.flatnonzero(slopes < 0)
    curvature = block.gram(slopes.clip(0)) - block.take(falling).gram(-slopes[falling])
    total = len(block) - float(weights @ near)
    return total, weights.sum(), block.total(weights * residuals), curvature


def _weighted_products(
    basis: Floats, coordinates: Floats, cut_off: float, block: RowBlock
) -> tuple[Floats, Floats]:
    """Return Σ t² zz'; and the count of the rows that have weight, Σ ψ², Σ ψ' and Σ ψ'²."""
    block = replace(block, basis=block.basis @ basis)
    residuals = block.residuals(coordinates)
    near = loss.closeness(residuals, cut_off)
    pulls, slopes = near * near * residuals, loss.slopes(near)
    sums = np.array([np.count_nonzero(near), pulls @ pulls, slopes.sum(), slopes @ slopes])
    return block.gram(near * near), sums
