"""Whether the rows contradict the one slope that a model gives a column."""

from collections.abc import Iterable

import numpy as np

from leastwise.arrays import Floats
from leastwise.frame.ranks import explained_by
from leastwise.reports.averages import Averages, Side, sides_of
from leastwise.reports.row_sample import RowSample
from leastwise.results import f_tail, t_tail

_CHANCE = 0.001
# Beside the line's own spread, or its slope, a smaller departure is not worth a sentence.
_BENT, _UNEQUAL = 0.4, 1.0


def bent_means(sample: RowSample, line: Averages) -> Floats | None:
    """Return the averages with the residuals near each value added, if those bend the line."""
    counts = [len(rows) for rows in line.donors]
    residuals = np.nan_to_num(sample.residuals[np.concatenate(line.donors)])
    runs, spare = np.repeat(np.arange(len(counts)), counts), sum(counts) - len(counts)
    share = min(float(explained_by(runs, residuals)), 1 - 1e-12)
    size = np.sqrt(share * residuals.var())
    if size <= _BENT * line.spread(line.predictions.mean(axis=1)):
        return None
    f = 1 + share / (1 - share) * (len(runs) - 1) / (len(counts) - 1)
    if f_tail(f, len(counts) - 1, spare) > _CHANCE:
        return None
    bends = np.bincount(runs, residuals) / counts
    return np.asarray(sample.in_own_units(line.predictions + bends[:, None]).mean(axis=1))


def unequal_slopes(
    sample: RowSample, name: str, slope: float, others: Iterable[str]
) -> list[tuple[Side, float]]:
    """Return the two sides of another column on which a slope differs most clearly, and by much."""
    x, best, least = sample.numbers(name), [], _CHANCE / 10
    known = np.isfinite(x + sample.residuals)
    for other in others:
        lines = [
            (side, *line)
            for side in sides_of(sample, other)
            if (line := _line(x[side.rows & known], sample.residuals[side.rows & known]))
        ]
        if len(lines) < 2:
            continue
        low, *_, high = sorted(lines, key=lambda line: line[1])
        gap, error = high[1] - low[1], np.sqrt(low[2] + high[2])
        chance = t_tail(gap / error, sample.many * 2) if error else 0.0
        if gap >= _UNEQUAL * abs(slope) and chance < least:
            best, least = [(side, slope + more) for side, more, _ in (low, high)], chance
    return best


def _line(x: Floats, y: Floats) -> tuple[float, float] | None:
    """Return a slope, and its variance even if the scatter is uneven."""
    if len(x) < 10 or not np.ptp(x):
        return None
    x, y = x - x.mean(), y - y.mean()
    slope = float(x @ y / (x @ x))
    return slope, float(np.sum((x * (y - slope * x)) ** 2) / (x @ x) ** 2)
