"""A quantile loss near one fit, from a bounded number of rows.

The loss is a plane, which a pass sums exactly, plus a kink where each row's residual changes sign.
Portnoy and Koenker keep the kinks of the rows near the fit, and drop the others. Here the others
are sampled, ever more thinly with distance, and weighted up to stand for the rest. The programme
is then exact near the fit and about right everywhere, so that a poor start costs passes, and not
memory.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.estimators.robust.interior import Programme
from leastwise.estimators.robust.row_blocks import RowBlock
from leastwise.estimators.robust.whitened_rows import WhitenedRows


@dataclass(frozen=True)
class Sampling:
    quantile: float
    jitter: float
    """The width of the noise, fixed for each row, that is added to the response to break ties."""
    near_rows: int
    """How many rows are kept for their nearness to the fit."""
    per_column: float
    """How many more for each coefficient, by leverage, so that no rare level is missed."""

    def residuals(self, block: RowBlock, coordinates: Floats) -> Floats:
        noise: Floats = self.jitter * block.draws[0] * block.multipliers
        return block.residuals(coordinates) + noise

    def least_chances(self, block: RowBlock) -> Floats:
        return self.per_column * block.lengths**2 / block.multipliers


@dataclass(frozen=True)
class _PrioritySample:
    """The rows with the smallest keys (Duffield, Lund and Thorup's priority sampling)."""

    block: RowBlock
    residuals: Floats
    keys: Floats
    capacity: int
    radius: float = math.inf
    """The smallest key that was left out."""

    def __add__(self, other: "_PrioritySample") -> "_PrioritySample":
        return _PrioritySample(
            self.block + other.block,
            np.append(self.residuals, other.residuals),
            np.append(self.keys, other.keys),
            self.capacity,
            min(self.radius, other.radius),
        ).trimmed()

    def trimmed(self) -> "_PrioritySample":
        radius = self.radius
        if len(self.keys) > self.capacity:
            radius = min(radius, float(np.partition(self.keys, self.capacity)[self.capacity]))
        rows = np.flatnonzero(self.keys < radius)
        if len(rows) == len(self.keys):
            return self
        kept = self.block.take(rows), self.residuals[rows], self.keys[rows]
        return _PrioritySample(*kept, self.capacity, radius)


def local_programme(
    whitened: WhitenedRows, sampling: Sampling, coordinates: Floats
) -> tuple[Programme, float]:
    """Make a pass. Return a programme for the step from `coordinates`, and its radius.

    A row that was left to chance has |r| > radius |z|, so no step shorter than the radius can
    change its sign: within it, the programme is the whole table's loss.
    """
    capacity = sampling.near_rows + math.ceil(1.5 * sampling.per_column * whitened.rank)
    pull, sample = whitened.reduce(partial(_sample_block, sampling, coordinates, capacity))
    block, residuals = sample.block, sample.residuals
    if math.isfinite(sample.radius):
        distances = np.maximum(_distances(block, residuals), sample.radius)
        chances = np.maximum(sample.radius / distances, sampling.least_chances(block))
        weights = 1 / np.minimum(chances, 1.0)
        block, residuals = block.scaled(weights), residuals * weights
    return Programme(block, residuals, pull + block.total(residuals < 0)), sample.radius


def _sample_block(
    sampling: Sampling, coordinates: Floats, capacity: int, block: RowBlock
) -> tuple[Floats, _PrioritySample]:
    residuals, draws = sampling.residuals(block, coordinates), block.draws[1]
    keys = _distances(block, residuals) * draws
    keys[draws < sampling.least_chances(block)] = 0.0
    pull = block.total(np.subtract(sampling.quantile, residuals < 0))
    return pull, _PrioritySample(block, residuals, keys, capacity).trimmed()


def _distances(block: RowBlock, residuals: Floats) -> Floats:
    """Return the shortest step that would put the fit through each row: infinite if none would."""
    distances = np.full(len(block), math.inf)
    np.divide(np.abs(residuals), block.lengths, out=distances, where=block.lengths > 0)
    return distances
