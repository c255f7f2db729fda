"""How unlikely it is that a row's numbers are the sums, or the means, of other rows by chance."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats

# A cell that does not match, as a ratio would not, weighs this much against the cells that do.
_MISMATCH, _UNMARKED_MISMATCH = 20.0, 1_000.0
_POWERS = 10.0 ** np.arange(16)


@dataclass(frozen=True)
class Runs:
    """The count, sum, sum of squares, least and most of each column, in each run of rows."""

    sums: Floats
    """Runs by those five by columns."""

    @classmethod
    def of(cls, numbers: Floats, starts: Collection[int]) -> "Runs":
        at, filled = list(starts), np.nan_to_num(numbers)
        added = [np.isfinite(numbers).astype(np.float64), filled, filled * filled]
        ends = [np.fmin.reduceat(numbers, at), np.fmax.reduceat(numbers, at)]
        return cls(np.stack([*(np.add.reduceat(each, at) for each in added), *ends], axis=1))

    def row(self, run: int) -> Floats:
        """Return the numbers of a run of one row."""
        return np.asarray(self.sums[run, 3])

    def pooled(self, runs: object) -> Floats:
        chosen = self.sums[runs]  # type: ignore[call-overload]
        low = np.fmin.reduce(chosen[:, 3], initial=np.inf)
        high = np.fmax.reduce(chosen[:, 4], initial=-np.inf)
        return np.vstack([chosen[:, :3].sum(0), low, high])


def last_places(numbers: Floats) -> Floats:
    """Return the value of the last decimal place that each number needs: 0.01 for 2.25."""
    scaled = np.abs(np.nan_to_num(numbers))[..., None] * _POWERS
    whole = np.abs(scaled - scaled.round()) <= 1e-14 * scaled
    whole[..., -1] = True
    return np.asarray(1 / _POWERS[whole.argmax(-1)])


def chance(
    row: Floats,
    others: Floats,
    units: Floats,
    statistics: Collection[str],
    *,
    marked: bool,
    usual: Floats | None = None,
) -> float:
    """Return roughly the chance that an observation matches `others` as this row does; else inf.

    `others` are pooled runs, and `units` their last decimal places. Half of a row's numbers must be
    one of the statistics. A row is `marked` if its label, or lack of one, sets it apart. Where the
    others are only one group, the `usual` rows of the whole table say what a value can be.
    """
    n, total, squares, low, high = others
    usable = np.isfinite(row) & (n >= (1 if marked else 3))
    if not marked:  # nearly every row is dismissed here
        off = np.minimum(np.abs(row - total), np.abs(row - total / n))
        far = off > 0.1 + units * np.sqrt(n) + 1e-11 * np.abs(row)
        if 2 * far[usable].sum() > usable.sum():
            return np.inf
    own = last_places(row)
    seen, _, _, least, most = others if usual is None else usual
    unit = np.where(own < 1, own, units)
    beyond = np.maximum(np.maximum(row - most, least - row), 0)
    spread = most - least + units
    # Small values may be common in a column of any spread, and far ones in a heavy tail.
    within = 1 / np.minimum(spread, 4 * (np.abs(row) + units))
    outside = np.where(
        beyond > 0, (spread / (spread + beyond)) ** 3 / seen / (spread + beyond), within
    )
    variance = np.maximum(squares - total * total / n, 0) / (n - 1)
    expected = {
        "sum": [total],
        "mean": [total / n],
        "sd": [np.sqrt(variance), np.sqrt(variance * (n - 1) / n)],
        "se": [np.sqrt(variance / n)],
        "variance": [variance],
        "min": [low],
        "max": [high],
        "count": [n],
    }
    odds = np.full(len(row), np.inf)
    for statistic in expected.keys() & set(statistics):
        # Decimals are often shown rounded, and summed as they were.
        slack = np.where(units < 1, units * np.sqrt(n), 0) if statistic == "sum" else 0
        width = np.maximum(unit, slack) + 1e-11 * np.abs(row)
        density = outside if statistic == "sum" else within
        rarity = np.where(n > 1, np.minimum(width * density, 1), 1)
        if not marked:  # the centre of a design is its mean, and often its sum
            rarity = np.where(beyond > 0 if statistic == "sum" else own < units, rarity, 1)
        for value in expected[statistic]:
            odds = np.where(np.abs(row - value) <= width / 2, np.minimum(odds, rarity), odds)
    odds = odds[usable]
    misses = int(np.isinf(odds).sum())
    if not len(odds) or 2 * misses > len(odds):
        return np.inf
    return float(np.prod(np.minimum(odds, _MISMATCH if marked else _UNMARKED_MISMATCH)))


class RunningSums:
    """Finds the rows that hold, in every column, the sum of the rows since the last such row."""

    def __init__(self) -> None:
        self._sums: Floats | float = 0.0
        self._rows = 0

    def __call__(self, numbers: Floats) -> list[int]:
        filled, found, start = np.nan_to_num(numbers), [], 0
        while len(run := filled[start : start + 2_048]):
            sums = self._sums + run.cumsum(0)
            hits = (np.abs(2 * run - sums) <= 1e-11 * np.abs(run)).all(1) & run.any(1)
            hits[: max(3 - self._rows, 0)] = False
            if hits.any():
                found.append(start + int(hits.argmax()))
                start, self._sums, self._rows = found[-1] + 1, 0.0, 0
            else:
                start, self._sums, self._rows = start + len(run), sums[-1], self._rows + len(run)
        return found
