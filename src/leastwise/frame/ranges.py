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
    count: int = 0

    @classmethod
    def of(cls, numbers: Floats) -> "Range":
        if np.isnan(mean := numbers.mean()):  # some terms take gaps
            known = numbers[~np.isnan(numbers)]
            return cls.of(known) if len(known) else cls(0.0, 0.0, 0.0, 0.0)
        distinct = set(numbers[: 3 * _FEW_VALUES].tolist())
        values = pl.Series(numbers).unique().to_list() if len(distinct) <= _FEW_VALUES else distinct
        few, centred = _if_few(values), numbers - mean
        deviation = float(centred @ centred / len(numbers)) ** 0.5
        return cls(
            float(numbers.min()), float(numbers.max()), float(mean), deviation, few, len(numbers)
        )

    def __add__(self, other: "Range") -> "Range":
        count = self.count + other.count
        if not self.count or not other.count:
            return self if self.count else other
        share, gap = other.count / count, other.mean - self.mean
        variance = (1 - share) * (self.deviation**2 + share * gap**2) + share * other.deviation**2
        few = _if_few({*self.values, *other.values}) if self.values and other.values else ()
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Range(low, high, self.mean + share * gap, variance**0.5, few, count)


def _if_few(values: Collection[float]) -> tuple[float, ...]:
    return tuple(sorted(values)) if len(values) <= _FEW_VALUES else ()
