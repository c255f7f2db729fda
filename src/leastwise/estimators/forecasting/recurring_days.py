"""Days that stand out in year after year, such as 25 December or November's fourth Thursday."""

import calendar
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.dates import date_part
from leastwise.estimators.forecasting import constants
from leastwise.frame.rows import as_numbers

PARTS = ("monthday", "nthday", "lastday")
_NTH = ("last", "1st", "2nd", "3rd", "4th", "5th")
_NORMAL_MEDIAN = 0.6745  # of |z|


def recurring_days(dates: pl.Series, residuals: Floats, weights: Floats) -> dict[str, list[float]]:
    """Return, for some of the date's `PARTS`, the values that mark such days.

    The clearest is taken first, and its effect removed, so that no day is explained twice.
    """
    days, own = np.unique(as_numbers(dates.dt.date()), return_inverse=True)
    means = pl.Series(np.bincount(own, weights * residuals) / np.bincount(own, weights))
    swings = (means - means.rolling_median(15, center=True, min_samples=1)).to_numpy().copy()
    size = np.median(np.abs(swings)) / _NORMAL_MEDIAN or swings.std()
    if not size:
        return {}
    swings /= size
    distinct = pl.Series(days).cast(pl.Int32).cast(pl.Date)
    labels = {part: date_part(part, "", distinct, None).astype(np.intp) for part in PARTS}
    # A holiday may change nothing on a weekend.
    working = date_part("weekday", "", distinct, None) < 6
    found: dict[str, list[float]] = {}
    taken = np.zeros(len(days), np.bool_)
    for _ in range(constants.MOST_RECURRING_DAYS):
        trials = [
            (*_clearest(labels[part][among], swings[among]), part)
            for part in PARTS
            for among in (~taken, ~taken & working)
        ]
        clearness, value, part = max(trials, key=lambda trial: trial[0])
        if clearness < constants.RECURRING_DAY_T:
            break
        found.setdefault(part, []).append(float(value))
        taken |= labels[part] == value
    return found


def in_words(days: Mapping[str, list[float]]) -> Iterator[str]:
    for part, values in days.items():
        for month, day in (divmod(int(value), 100) for value in sorted(values)):
            if part == "monthday":
                yield f"{day} {calendar.month_name[month]}"
            else:
                weekday = calendar.day_name[day % 10 - 1]
                yield f"the {_NTH[day // 10]} {weekday} of {calendar.month_name[month]}"


def _clearest(labels: Indices, swings: Floats) -> tuple[float, int]:
    """Return the largest t, and its label. A few imagined years of usual scatter steady each."""
    labels, swings = labels[labels > 0], swings[labels > 0]
    counts, totals, squares = (np.bincount(labels, one, 1) for one in (None, swings, swings**2))
    means, imagined = totals / counts.clip(1), constants.IMAGINED_YEARS
    variances = (squares - totals * means + imagined) / (counts - 1 + imagined)
    clearness = np.abs(means) * np.sqrt(counts / variances) * (counts > 1)
    return float(clearness.max()), int(clearness.argmax())
