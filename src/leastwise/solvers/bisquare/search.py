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
from leastwise.solvers.bisquare import loss
from leastwise.solvers.bisquare.loss import EFFICIENT, NORMAL_MEDIAN, RESISTANT

SAMPLED_ROWS = 2000
_SCREENED_ROWS, _SCREENED_FITS, _FINALISTS = 300, 60, 5
_FEWEST_DRAWS, _MOST_DRAWS, _MOST_PRODUCTS = 500, 3000, 2e8
_MOST_COLUMNS_WITH_LEVELS = 25
_STEPS, _FEW_STEPS = 40, 12
_RIDGE = 1e-10
_CHANCE, _MOST_SCALE_RATIO = 1e-4, 3.0
_CHI_SQUARED_PER_LOSS = 9.2  # (c²/3) E ψ' / E ψ², for the efficient bisquare


@dataclass(frozen=True)
class SampledRows:
    """Some rows in random order, each times the root of its weight."""

    columns: Floats
    """A row for each, in the coordinates of any basis."""
    response: Floats
    roots: Floats
    to_model: Floats
    """Times this, they are the model's own columns."""
    are_levels: Mask
    """Which of those only mark levels. The intercept is among them."""

    def centrality(self) -> Floats:
        """Return about 1 for a row among the others in every number, and less for a remote one."""
        numbers = self.columns @ self.to_model[:, ~self.are_levels]
        return _centrality(numbers / self.roots[:, None])


@dataclass(frozen=True)
class SFit:
    coordinates: Floats
    scale: float
    """It is `rounding` if half of the rows lie on the fit."""
    rounding: float
    is_least: bool
    """Whether no other fit was found to have a smaller scale."""
    efficient: Floats
    """The coordinates from there, most of the way to the MM-estimate."""


def s_estimate(sample: SampledRows, seed: int, effort: float = 1.0) -> SFit:
    centrality, levels = sample.centrality(), int(np.count_nonzero(sample.are_levels))
    weights, is_central = centrality**2, centrality >= np.median(centrality)
    # In this basis the levels come first, and remote rows cannot crowd the others together.
    turn = np.linalg.qr(sample.to_model[:, sample.are_levels], "complete")[0]
    basis = turn @ whitener_under(sample.columns @ turn, weights)
    rows = _Rows(sample.columns @ basis, sample.response)

    tame = weights * _centrality((sample.response / sample.roots)[:, None]) ** 2
    start = rows.least_absolute(rows.reweighted(np.zeros((1, len(basis))), tame[None]), weights)
    rounding = 1e-12 * (float(np.median(np.abs(rows.columns) @ np.abs(start[0]))) or rows.unit)
    rows = replace(rows, rounding=rounding)
    centre = rows.only(is_central)
    of_centre = centre.least_absolute(start, np.ones(len(centre.response)))
    drawn = _drawn_fits(rows, start, sample.roots, levels, np.random.default_rng(seed), effort)
    if levels > 1:
        of_centre = rows.with_levels_afresh(of_centre, levels, weights)
        drawn = np.vstack([drawn, rows.with_levels_afresh(drawn, levels, weights)])
    least_squares = rows.reweighted(start, np.ones((1, len(weights))))
    fits, scales = rows.improved(np.vstack([of_centre, start, least_squares, drawn]), _STEPS)

    central, least = 0, int(scales.argmin())
    is_rival = 1.01 * scales[least] < scales[central] < _MOST_SCALE_RATIO * scales[least]
    overrules = is_rival and centre.rejects(
        rows.efficient(fits[least], scales[least]), fits[central]
    )
    fit, scale = (
        fits[central if overrules else least],
        float(scales[central if overrules else least]),
    )
    return SFit(basis @ fit, scale, rounding, not overrules, basis @ rows.efficient(fit, scale))


def _drawn_fits(
    rows: "_Rows",
    start: Floats,
    roots: Floats,
    levels: int,
    rng: np.random.Generator,
    effort: float,
) -> Floats:
    """Draw all the coefficients; and with factors, only the numbers' slopes and a constant."""
    size, fits = start.size, []
    if levels <= 1 or size <= _MOST_COLUMNS_WITH_LEVELS:
        fits.append(rows.through_few(start, np.eye(size), rng, effort))
    if levels > 1:
        constant = np.linalg.lstsq(rows.columns[:, :levels], roots)[0]
        directions = np.eye(size)[levels - 1 :]
        directions[0, :levels] = constant / np.linalg.norm(constant)
        fits.append(rows.through_few(start, directions, rng, effort))
    return np.vstack(fits)


def whitener_under(columns: Floats, weights: Floats) -> Floats:
    """Return combinations of the columns that are orthonormal under some weights."""
    weighted = columns * np.sqrt(weights)[:, None]
    triangle = np.asarray(np.linalg.qr(weighted, "r"))
    # A direction in which no row has weight keeps a length of its own.
    lengths = np.linalg.norm(weighted, axis=0)
    lost = np.flatnonzero(np.abs(triangle.diagonal()) <= 1e-14 * lengths)
    triangle[lost, lost] = np.where(lengths[lost] > 0, lengths[lost], 1.0)
    return np.asarray(solve_triangular(triangle, np.eye(len(triangle))))


def _centrality(values: Floats) -> Floats:
    """A column that is mostly one value is judged by its other values."""
    distances = np.abs(values - np.median(values, axis=0))
    farthest = np.zeros(len(values))
    for own in distances.T:
        if len(others := own[own > 1e-13 * own.max()]):
            farthest = np.maximum(farthest, own / np.median(others))
    return np.asarray(1 / np.maximum(farthest * NORMAL_MEDIAN / 2, 1.0))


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
        for _ in range(_FEW_STEPS):
            fits = self.reweighted(fits, loss.weights(EFFICIENT * scale, self.residuals(fits)))
        return np.asarray(fits[0])

    def rejects(self, fit: Floats, start: Floats) -> bool:
        """Test a fit against these rows' own, near `start`, by the difference in their losses."""
        rows, size = self.columns.shape
        if rows < 2 * size + 2:
            return False
        [own], [scale] = self.improved(start[None], _STEPS)
        both = np.array([self.efficient(own, scale), fit])
        near = (loss.closeness(self.residuals(both), EFFICIENT * scale) ** 3).sum(axis=1)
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
        fits, residuals = fits.copy(), self.residuals(fits)
        scales = np.maximum(self.typical_sizes(residuals) / NORMAL_MEDIAN, self.rounding)
        for _ in range(steps):
            last, scales = scales, self._rescaled(residuals, scales)
            if not (moving := np.abs(scales - last) > 1e-4 * last).any():
                break
            weights = loss.weights(RESISTANT * scales[moving, None], residuals[moving])
            fits[moving] += _solved(self.columns, residuals[moving], weights)
            residuals = self.residuals(fits)
        for _ in range(3):
            scales = self._rescaled(residuals, scales)
        return fits, scales

    def _rescaled(self, residuals: Floats, scales: Floats) -> Floats:
        t = loss.closeness(residuals, RESISTANT * scales[:, None])
        weights = t * t
        total = len(self.response) - np.einsum("ij,ij->i", weights, t)
        steps = loss.scale_step(total, weights.sum(axis=1), *self.columns.shape)
        return np.asarray(np.maximum(scales * np.exp(steps), self.rounding))


def _solved(columns: Floats, residuals: Floats, weights: Floats) -> Floats:
    """Return a row of weighted least squares' coefficients for each row of residuals."""
    size = columns.shape[1]
    systems = np.empty((len(weights), size, size))
    for system, roots in zip(systems, np.sqrt(weights), strict=True):
        weighted = columns * roots[:, None]
        np.dot(weighted.T, weighted, out=system)  # BLAS forms only half of a symmetric product
    systems[:, range(size), range(size)] += _RIDGE * weights.mean(axis=1, keepdims=True) + 1e-300
    pulls = (weights * residuals) @ columns
    return np.asarray(np.linalg.solve(systems, pulls[:, :, None])[:, :, 0])


def _least_absolute(columns: Floats, residuals: Floats, weights: Floats) -> Floats:
    """Do roughly the same for the weighted sum of the residuals' sizes."""
    fits = np.zeros((len(residuals), columns.shape[1]))
    for step in range(_FEW_STEPS):
        left = residuals - fits @ columns.T
        # The floor starts high, or a row that lies on the fit could never leave it.
        floors = np.quantile(np.abs(left), 0.75, axis=1)[:, None] / 2**step
        fits += _solved(columns, left, weights * floors / np.maximum(np.abs(left), floors + 1e-300))
    return fits
