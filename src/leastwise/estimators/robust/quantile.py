"""Quantile regression, solved to an optimal vertex, with errors from two neighbouring fits."""

import math
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.estimators.robust.interior import approach
from leastwise.estimators.robust.quantile_errors import FEWEST_BEYOND, QuantileErrors
from leastwise.estimators.robust.row_blocks import RowBlock
from leastwise.estimators.robust.sampling import Sampling, local_programme
from leastwise.estimators.robust.simplex import optimal_vertex
from leastwise.estimators.robust.start import Start
from leastwise.estimators.robust.whitened_rows import WhitenedRows
from leastwise.model.covariance import Covariance, root_of
from leastwise.model.estimate import Description, Estimate
from leastwise.moments import blas
from leastwise.passes.training import TrainingSet

_MAX_PASSES, _FEW_ENTRIES = 50, 5000
_LEAST_ROWS, _NEAR_ROWS_PER_COLUMN = 4000, 200
# So many rows of each level are expected in the sample, on the quantile's thinner side.
_TAIL_ROWS = 15
FITS_COINCIDE = (
    "the fits of the neighbouring quantiles coincide, as they do when the rows are few or many "
    "responses are tied."
)
_SOME_MISSING = (
    "Some standard errors are missing: too few of the rows that those estimates rest on lie "
    "beyond the quantile, or the fits of its neighbours touch there, as in a rare level or ties."
)


@dataclass(frozen=True)
class Quantile:
    """Minimises the sum of τ r over rows above the fit and (τ - 1) r over rows below it.

    A weight multiplies the loss.
    """

    quantile: float | None = None
    """None is the median."""
    seed: int = 0

    @property
    def title(self) -> str:
        if self.quantile is None:
            return "Median regression"
        return f"Quantile regression at {self.quantile:g}"

    @property
    def estimand(self) -> str:
        return "the median" if self.quantile is None else f"the {self.quantile:g} quantile"

    def fit(self, rows: TrainingSet) -> Estimate:
        start, quantile = Start.of(rows), self.quantile or 0.5
        with blas.one_thread():
            whitened = start.whitened(power=1.0, seed=self.seed)
            coordinates = _minimise(whitened, quantile, whitened.start)
            objective = whitened.reduce(partial(_loss, quantile, coordinates))
            errors = (
                "none were asked for."
                if rows.is_refit
                else _errors(whitened, quantile, coordinates)
            )
        estimated = start.basis.loadings[~start.estimate.coefficients.aliased]
        description = Description(self.title, {"objective": objective}, estimand=self.estimand)
        if isinstance(errors, Covariance) and np.isnan(errors.variances(estimated)).any():
            description = replace(description, notes=(_SOME_MISSING,))
        return start.moved(coordinates, description, errors)


def _errors(whitened: WhitenedRows, quantile: float, coordinates: Floats) -> Covariance | str:
    """Return Hendricks and Koenker's sandwich, quantreg's "nid"; or why there is none.

    Each row's density at the quantile is inferred from how far apart two fits on either side pass.
    """
    tail = min(quantile, 1 - quantile)
    if whitened.n * tail < FEWEST_BEYOND * (1 - tail):
        needed = math.ceil(FEWEST_BEYOND * (1 - tail) / tail)
        return f"too few rows lie beyond this quantile for them to hold. It takes {needed:,} rows."
    width = _bandwidth(quantile, whitened.n)
    lower = _minimise(whitened, quantile - width, coordinates)
    upper = _minimise(whitened, quantile + width, 2 * coordinates - lower)
    spacing = float(np.linalg.norm(upper - lower)) / math.sqrt(whitened.total_weight)
    touching = 1e-8 * spacing + 64 * whitened.rounding(coordinates)
    task = partial(_densities, upper - lower, touching, whitened.weighted)
    densities, leverages, scatter = whitened.reduce(task)
    values, vectors = np.linalg.eigh(2 * width * densities)
    seen = values > max(1e-12, 1e-15 * whitened.condition**2) * values.max(initial=0.0)
    if not seen.any():
        return FITS_COINCIDE
    bread = vectors[:, seen] / values[seen] @ vectors[:, seen].T
    return QuantileErrors(
        name="nid",
        description="nid errors",
        df=whitened.n - whitened.rank,
        variance=quantile * (1 - quantile),
        root=root_of(scatter) @ bread if whitened.weighted else bread,
        inestimable=None if seen.all() else vectors[:, ~seen],
        leverages=root_of(leverages),
        tail=tail,
        band=2 * width,
    )


def _minimise(whitened: WhitenedRows, quantile: float, coordinates: Floats) -> Floats:
    """Solve local programmes, each about the last one's solution, until one proves exact."""
    if not whitened.rank:
        return coordinates
    sampling, last = _sampling(whitened, quantile), math.inf
    for passes in range(_MAX_PASSES):
        programme, radius = local_programme(whitened, sampling, coordinates)
        # On a few rows, all of them in the programme, pivots alone are quicker than an approach.
        few = not passes and math.isinf(radius) and whitened.n * whitened.rank <= _FEW_ENTRIES
        step = np.zeros(whitened.rank) if few else approach(programme, quantile)
        if step is None:
            # The sampled kinks cannot stop the whole table's slope, but they do stop their own.
            tilt = programme.block.total(np.full(len(programme.block), quantile))
            step, radius = approach(replace(programme, tilt=tilt), quantile), -math.inf
        if step is None:
            step = np.zeros(whitened.rank)
        radius += whitened.rounding(coordinates) * math.sqrt(whitened.total_weight)
        if np.linalg.norm(step) < radius and (vertex := optimal_vertex(programme, step)):
            step, rows = vertex
            # From a start that outliers have dragged far away, residuals lose their digits.
            sharp = whitened.rounding(coordinates) < 16 * whitened.rounding(coordinates + step)
            if np.linalg.norm(step) < radius and sharp:
                return _through(programme.block.take(rows))
        coordinates, size = coordinates + step, float(np.linalg.norm(step))
        if radius < 0 or size > last / 2:
            sampling = replace(
                sampling, near_rows=2 * sampling.near_rows, per_column=2 * sampling.per_column
            )
        last = size
    raise LeastwiseError(
        f"the fit of quantile {quantile:g} did not converge in {_MAX_PASSES} passes. Look for "
        "weights or values that dwarf all the others."
    )


def _sampling(whitened: WhitenedRows, quantile: float) -> Sampling:
    residual = whitened.typical_residual * whitened.n / whitened.total_weight
    # Far below the scatter, so that it only orders tied rows, and yet well above rounding.
    jitter = max(1e-9 * min(residual, whitened.typical_response), 2e-13 * whitened.typical_response)
    near_rows = max(_LEAST_ROWS, _NEAR_ROWS_PER_COLUMN * whitened.rank)
    return Sampling(quantile, jitter, near_rows, _TAIL_ROWS / min(quantile, 1 - quantile))


def _through(rows: RowBlock) -> Floats:
    """Return the fit that passes through these rows as they are, without their jitter."""
    rows = rows.scaled(1 / rows.lengths)
    inverse = np.linalg.inv(rows.whitened())
    coordinates = inverse @ rows.response
    return np.asarray(coordinates + inverse @ rows.residuals(coordinates))


def _bandwidth(quantile: float, n: int) -> float:
    """Return Hall and Sheather's bandwidth for 95% intervals, halved until it fits."""
    normal = NormalDist()
    point = normal.inv_cdf(quantile)
    shape = 1.5 * normal.pdf(point) ** 2 / (2 * point**2 + 1)
    width = math.cbrt(normal.inv_cdf(0.975) ** 2 * shape / n)
    while width >= min(quantile, 1 - quantile):
        width /= 2
    return width


def _loss(quantile: float, coordinates: Floats, block: RowBlock) -> float:
    residuals = block.residuals(coordinates)
    return float(residuals @ (quantile - (residuals < 0)))


def _densities(gap: Floats, touching: float, weighted: bool, block: RowBlock) -> tuple[Any, ...]:
    """Return the sums of zz'/spacing, h zz' and zz'. The last is I without weights."""
    spacings = block.times(gap)
    # Where the two fits touch or cross, they say nothing of the density.
    apart = spacings > touching * block.multipliers
    densities = block.gram(np.divide(1.0, spacings, out=np.zeros(len(block)), where=apart))
    leverages = block.gram((block.lengths / block.multipliers) ** 2)
    return densities, leverages, block.gram(np.ones(len(block))) if weighted else None
