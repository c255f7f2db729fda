"""Days that stand out in year after year, such as 25 December or November's fourth Thursday."""

from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.dates import date_part
from leastwise.estimators.forecasting import constants
from leastwise.formula.functions import DAYS_OF_YEAR
from leastwise.frame.rows import as_numbers
from leastwise.frame.time.names import MONTHS, WEEKDAYS

_NTH = ("last", "1st", "2nd", "3rd", "4th", "5th")
_QUANTILE, _NORMAL_QUANTILE = 0.8, 1.28  # of |z|


class Day(NamedTuple):
    part: str
    """One of the `DAYS_OF_YEAR`."""
    value: int

    def __str__(self) -> str:
        month, day = divmod(self.value, 100)
        if self.part == "monthday":
            return f"{day} {MONTHS[month - 1]}"
        weekday = WEEKDAYS[day % 10 - 1]
        return f"the {_NTH[day // 10]} {weekday} of {MONTHS[month - 1]}"


def recurring_days(dates: pl.Series, residuals: Floats, weights: Floats) -> list[Day]:
    """Return such days.

    The clearest is taken first, and its effect removed, so that no day is explained twice.
    """
    days, own = np.unique(as_numbers(dates.dt.date()), return_inverse=True)
    distinct = pl.Series(days).cast(pl.Int32).cast(pl.Date)
    weekdays = date_part("weekday", "", distinct, None)
    deviations = _deviations(
        np.bincount(own, weights * residuals) / np.bincount(own, weights), weekdays
    )
    labels = {part: date_part(part, "", distinct, None).astype(np.intp) for part in DAYS_OF_YEAR}
    # A holiday may change nothing on a weekend.
    working = weekdays < 6
    found: list[Day] = []
    taken = np.zeros(len(days), np.bool_)
    for _ in range(constants.MOST_RECURRING_DAYS):
        trials = [
            (*_clearest(labels[part][among], deviations[among]), part)
            for part in DAYS_OF_YEAR
            for among in (~taken, ~taken & working)
        ]
        t, value, part = max(trials, key=lambda trial: trial[0])
        if t < constants.RECURRING_DAY_T:
            break
        found.append(Day(part, value))
        taken |= labels[part] == value
    return found


def _deviations(means: Floats, weekdays: Floats) -> Floats:
    """Return each day's mean less that of the days around it, and then of its own weekdays.

    The unit is the usual size of that for its weekday.
    """
    table, deviation = pl.DataFrame({"deviation": means, "weekday": weekdays}), pl.col("deviation")
    table = table.with_columns(deviation - deviation.rolling_median(15, center=True, min_samples=1))
    alike = deviation.rolling_median(11, center=True, min_samples=1).over("weekday")
    size = deviation.abs().quantile(_QUANTILE).over("weekday") / _NORMAL_QUANTILE
    least = 1e-3 * deviation.abs().max() + 1e-300  # where most days are exactly alike
    scaled = table.with_columns(deviation - alike).select(
        deviation / pl.max_horizontal(size, least)
    )
    return scaled.to_series().to_numpy()


def _clearest(labels: Indices, deviations: Floats) -> tuple[float, int]:
    """Return the largest t, and its label. A few imagined years of usual scatter steady each.

    A day must also differ by more than a usual day does.
    """
    labels, deviations = labels[labels > 0], deviations[labels > 0]
    counts, totals, squares = (
        np.bincount(labels, one, 1) for one in (None, deviations, deviations**2)
    )
    means, imagined = totals / counts.clip(1), constants.IMAGINED_YEARS
    variances = (squares - totals * means + imagined) / (counts - 1 + imagined)
    t = np.abs(means) * np.sqrt(counts / variances.clip(1)) * (counts > 1) * (np.abs(means) > 1)
    return float(t.max()), int(t.argmax())
