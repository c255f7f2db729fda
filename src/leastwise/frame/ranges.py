"""The summary of a column of numbers, which merges across batches."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Floats

_FEW_VALUES = 10


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    mean: float
    deviation: float
    values: tuple[float, ...] = ()
    """All of them, if they are few."""
    weight: float = 0

    @classmethod
    def of(cls, numbers: Floats, weights: Floats | None = None) -> "Range":
        if np.isnan(mean := float(np.average(numbers, weights=weights))):  # some terms take gaps
            known = ~np.isnan(numbers)
            if not known.any():
                return cls(0.0, 0.0, 0.0, 0.0)
            return cls.of(numbers[known], None if weights is None else weights[known])
        distinct = set(numbers[: 3 * _FEW_VALUES].tolist())
        values = pl.Series(numbers).unique().to_list() if len(distinct) <= _FEW_VALUES else distinct
        centred, weight = numbers - mean, len(numbers) if weights is None else float(weights.sum())
        squares = float(centred @ (centred if weights is None else centred * weights))
        low, high = float(numbers.min()), float(numbers.max())
        return cls(low, high, mean, (squares / weight) ** 0.5, _if_few(values), weight)

    def __add__(self, other: "Range") -> "Range":
        weight = self.weight + other.weight
        if not self.weight or not other.weight:
            return self if self.weight else other
        share, gap = other.weight / weight, other.mean - self.mean
        variance = (1 - share) * (self.deviation**2 + share * gap**2) + share * other.deviation**2
        few = _if_few({*self.values, *other.values}) if self.values and other.values else ()
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Range(low, high, self.mean + share * gap, variance**0.5, few, weight)


def _if_few(values: Collection[float]) -> tuple[float, ...]:
    return tuple(sorted(values)) if len(values) <= _FEW_VALUES else ()
