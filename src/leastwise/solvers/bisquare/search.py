"""The fit of least scale, on a few thousand rows in memory.

The scale has a local minimum for each group of rows that agree. So, as in Salibian-Barrera and
Yohai's fast-S, many fits pass exactly through a few random rows each, and the best are improved by
reweighting. With factors, few such rows determine every level. So, after Maronna and Yohai, further
fits draw only the numbers' slopes, and take the levels from least absolute deviations.

Where a slope is slight, a flat fit through some very remote rows can have the least scale. The rows
that are not remote then reject it, and their own minimum is taken. As that is done only while its
scale is within a fixed multiple of the least, half of the rows may still be wrong.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from leastwise.arrays import Floats, Mask
from leastwise.solvers.bisquare.loss import EFFICIENT, RESISTANT, closeness, half_of_the_rows

SAMPLED_ROWS = 2000
_NORMAL_MEDIAN = 0.6745
_SCREENED_ROWS, _SCREENED_FITS, _FINALISTS = 300, 60, 5
_FEWEST_DRAWS, _MOST_DRAWS, _MOST_PRODUCTS = 500, 3000, 2e8
_MOST_COLUMNS_WITH_LEVELS = 25
_STEPS, _ABSOLUTE_STEPS = 40, 12
_RIDGE = 1e-10
_CHANCE, _MOST_SCALE_RATIO = 1e-4, 3.0
_CHI_SQUARED_PER_LOSS = 9.2  # (c²/3) E ψ' / E ψ², for the efficient bisquare


@dataclass(frozen=True)
class Sample:
    """Some rows in random order, each times the root of its weight."""

    columns: Floats
    """A row for each, in the coordinates of any basis."""
    response: Floats
    roots: Floats
    to_model: Floats
    """Times this, they are the model's own columns."""
    are_levels: Mask
    """Which of those only mark levels. The intercept is among them."""

    def nearness(self) -> Floats:
        """Return about 1 for a row among the others in every number, and less for a remote one."""
        numbers = self.columns @ self.to_model[:, ~self.are_levels]
        return _nearness(numbers / self.roots[:, None])


@dataclass(frozen=True)
class SFit:
    coordinates: Floats
    scale: float
    """It is `rounding` if half of the rows lie on the fit."""
    rounding: float
    is_least: bool
    """Whether no other fit was found to have a smaller scale."""


def s_estimate(sample: Sample, seed: int, effort: float = 1.0) -> SFit:
    nearness, levels = sample.nearness(), int(np.count_nonzero(sample.are_levels))
    # In this basis the levels come first, and remote rows cannot crowd the others together.
    turn = np.linalg.qr(sample.to_model[:, sample.are_levels], "complete")[0]
    basis = turn @ whitener_under(sample.columns @ turn, nearness**2)
    rows = _Rows(sample.columns @ basis, sample.response)
    size, central = len(basis), nearness >= np.median(nearness)

    first = nearness**2 * _nearness((sample.response / sample.roots)[:, None]) ** 2
    start = rows.least_absolute(rows.reweighted(np.zeros((1, size)), first[None]), nearness**2)
    rounding = 1e-12 * (float(np.median(np.abs(rows.columns) @ np.abs(start[0]))) or rows.unit)
    rows, rng = replace(rows, rounding=rounding), np.random.default_rng(seed)
    of_centre = rows.only(central).least_absolute(start, np.ones(np.count_nonzero(central)))
    fits = [of_centre, start, rows.reweighted(start, np.ones((1, len(first))))]
    if levels <= 1 or size <= _MOST_COLUMNS_WITH_LEVELS:
        fits.append(rows.through_few(start, np.eye(size), rng, effort))
    if levels > 1:
        constant = np.linalg.lstsq(rows.columns[:, :levels], sample.roots)[0]
        directions = np.eye(size)[levels - 1 :]
        directions[0, :levels] = constant / np.linalg.norm(constant)
        fits.append(rows.through_few(start, directions, rng, effort))
        fits.append(rows.with_levels_afresh(np.vstack(fits[3:]), levels, nearness**2))
        fits[0] = rows.with_levels_afresh(of_centre, levels, nearness**2)
    found, scales = rows.improved(np.vstack(fits), _STEPS)
    best = int(scales.argmin())
    is_rival = 1.01 * scales[best] < scales[0] < _MOST_SCALE_RATIO * scales[best]
    if is_rival and rows.only(central).rejects(rows.efficient(found[best], scales[best]), found[0]):
        return SFit(basis @ found[0], float(scales[0]), rounding, False)
    return SFit(basis @ found[best], float(scales[best]), rounding, True)


def whitener_under(columns: Floats, weights: Floats) -> Floats:
    """Return combinations of the columns that are orthonormal under some weights."""
    weighted = columns * np.sqrt(weights)[:, None]
    triangle = np.asarray(np.linalg.qr(weighted, "r"))
    # A direction in which no row has weight keeps a length of its own.
    lengths = np.linalg.norm(weighted, axis=0)
    lost = np.flatnonzero(np.abs(triangle.diagonal()) <= 1e-14 * lengths)
    triangle[lost, lost] = np.where(lengths[lost] > 0, lengths[lost], 1.0)
    return np.asarray(solve_triangular(triangle, np.eye(len(triangle))))


def _nearness(values: Floats) -> Floats:
    """A column that is mostly one value is judged by its other values."""
    distances = np.abs(values - np.median(values, axis=0))
    farthest = np.zeros(len(values))
    for own in distances.T:
        if len(others := own[own > 1e-13 * own.max()]):
            farthest = np.maximum(farthest, own / np.median(others))
    return np.asarray(1 / np.maximum(farthest * _NORMAL_MEDIAN / 2, 1.0))


@dataclass(frozen=True)
class _Rows:
    """Its methods take many fits at once, each as a row of coefficients."""

    columns: Floats
    response: Floats
    rounding: float = 0.0

    @property
    def unit(self) -> float:
        return float(np.abs(self.response).max()) or 1.0

    def only(self, rows: Mask) -> "_Rows":
        return _Rows(self.columns[rows], self.response[rows], self.rounding)

    def residuals(self, fits: Floats) -> Floats:
        return np.asarray(self.response - fits @ self.columns.T)

    def reweighted(self, fits: Floats, weights: Floats) -> Floats:
        return fits + _solved(self.columns, self.residuals(fits), weights)

    def least_absolute(self, fits: Floats, weights: Floats) -> Floats:
        return fits + _least_absolute(self.columns, self.residuals(fits), weights)

    def with_levels_afresh(self, fits: Floats, levels: int, weights: Floats) -> Floats:
        """A drawn row may be its level's outlier, and the level would then stay with it."""
        fresh = fits.copy()
        fresh[:, :levels] += _least_absolute(
            self.columns[:, :levels], self.residuals(fits), weights
        )
        return fresh

    def efficient(self, fit: Floats, scale: float) -> Floats:
        """Take one fit most of the way to the minimum of the efficient bisquare."""
        fits = fit[None]
        for _ in range(_ABSOLUTE_STEPS):
            fits = self.reweighted(fits, closeness(self.residuals(fits), EFFICIENT * scale) ** 2)
        return np.asarray(fits[0])

    def rejects(self, fit: Floats, start: Floats) -> bool:
        """Test a fit against these rows' own, near `start`, by the difference in their losses."""
        rows, size = self.columns.shape
        if rows < 2 * size + 2:
            return False
        [own], [scale] = self.improved(start[None], _STEPS)
        both = np.array([self.efficient(own, scale), fit])
        near = (closeness(self.residuals(both), EFFICIENT * scale) ** 3).sum(axis=1)
        statistic = _CHI_SQUARED_PER_LOSS * (near[0] - near[1]) / size
        return bool(special.fdtrc(size, rows - size, max(statistic, 0.0)) < _CHANCE)

    def through_few(
        self, start: Floats, directions: Floats, rng: np.random.Generator, effort: float
    ) -> Floats:
        """Return the best of many fits that leave `start` along some directions."""
        size, columns, left = len(directions), self.columns @ directions.T, self.residuals(start)[0]
        # Enough that one has no wrong row, all but once in 1,000 times, if 40% are wrong.
        draws = np.clip(math.log(1000) / 0.6 ** min(size, 20), _FEWEST_DRAWS, _MOST_DRAWS)
        draws = max(_FINALISTS, int(min(draws * effort, _MOST_PRODUCTS / size**3)))
        pool = min(len(left), max(_SCREENED_ROWS, 10 * size))
        chosen = rng.integers(len(left), size=(draws, size))
        if pool < 10 * size:  # where a row would often come twice
            chosen = rng.random((draws, pool)).argsort(axis=1)[:, :size]
        lengths = np.linalg.norm(columns, axis=1).clip(1e-150)
        few, targets = (columns / lengths[:, None])[chosen], (left / lengths)[chosen]
        system = few.mT @ few + _RIDGE * np.eye(size)
        fits = np.linalg.solve(system, few.mT @ targets[:, :, None])[:, :, 0]

        screened = _Rows(columns[:pool], left[:pool], self.rounding)
        fits = fits[screened.typical_sizes(screened.residuals(fits)).argsort()[:_SCREENED_FITS]]
        fits, scales = screened.improved(fits, 3)
        return np.asarray(start + fits[scales.argsort()[:_FINALISTS]] @ directions)

    def typical_sizes(self, residuals: Floats) -> Floats:
        """Return the size that half of the rows stay within, besides those that any fit meets."""
        rank = min(sum(self.columns.shape) // 2, len(self.response) - 1)
        return np.asarray(np.partition(np.abs(residuals), rank, axis=1)[:, rank])

    def improved(self, fits: Floats, steps: int) -> tuple[Floats, Floats]:
        """Each step of reweighting lowers the scale. Return the fits with their scales."""
        residuals = self.residuals(fits)
        scales = np.maximum(self.typical_sizes(residuals) / _NORMAL_MEDIAN, self.rounding)
        for _ in range(steps):
            last, scales = scales, self._rescaled(residuals, scales)
            if np.allclose(scales, last, 1e-4, 0):
                break
            weights = closeness(residuals, RESISTANT * scales[:, None]) ** 2
            fits = fits + _solved(self.columns, residuals, weights)
            residuals = self.residuals(fits)
        for _ in range(3):
            scales = self._rescaled(residuals, scales)
        return fits, scales

    def _rescaled(self, residuals: Floats, scales: Floats) -> Floats:
        """Take one of Newton's steps in the logarithm of each scale."""
        near = closeness(residuals, RESISTANT * scales[:, None])
        weights = near * near
        cubes = np.einsum("ij,ij->i", weights, near)
        excess = len(self.response) - cubes - half_of_the_rows(*self.columns.shape)
        slopes = 6 * (weights.sum(axis=1) - cubes)
        steps = (excess / np.maximum(slopes, 1e-9)).clip(-1, 1)
        return np.asarray(np.maximum(scales * np.exp(steps), self.rounding))


def _solved(columns: Floats, residuals: Floats, weights: Floats) -> Floats:
    """Return a row of weighted least squares' coefficients for each row of residuals."""
    steps = np.empty((len(residuals), columns.shape[1]))
    for step, own, weight in zip(steps, residuals, weights, strict=True):
        weighted = columns.T * weight
        system = weighted @ columns
        system.flat[:: len(system) + 1] += _RIDGE * weight.mean() + 1e-300
        step[:] = np.linalg.solve(system, weighted @ own)
    return steps


def _least_absolute(columns: Floats, residuals: Floats, weights: Floats) -> Floats:
    """Do roughly the same for the weighted sum of the residuals' sizes."""
    fits = np.zeros((len(residuals), columns.shape[1]))
    for step in range(_ABSOLUTE_STEPS):
        left = residuals - fits @ columns.T
        # The floor starts high, or a row that lies on the fit could never leave it.
        floors = np.quantile(np.abs(left), 0.75, axis=1)[:, None] / 2**step
        fits += _solved(columns, left, weights * floors / np.maximum(np.abs(left), floors + 1e-300))
    return fits
