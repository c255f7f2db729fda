"""Validation of forecasts: folds at the end of the data, each step ahead, and the naive rule."""

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.design.lags import inputs_of, own_lag
from leastwise.errors import LeastwiseError, counted, whole_number
from leastwise.formula.syntax import quoted
from leastwise.passes.fold_rule import FoldRule
from leastwise.passes.folds import ByTime
from leastwise.passes.scan import Scan
from leastwise.passes.time_order import DatedRows, gathered_columns

_MOST_ORIGINS = 5


def dated_rows(scan: Scan, rule: FoldRule) -> DatedRows:
    assert rule.time is not None
    return DatedRows.of(gathered_columns(scan, [*rule.series, rule.time]), rule.time, rule.series)


def last_periods(scan: Scan, rule: FoldRule, folds: int | str | None) -> ByTime:
    """Return folds of one horizon each, which end with the data.

    By default they take up a third of the time, so that every fit has seen most of the past.
    """
    assert rule.horizon is not None
    formula = scan.recipe.formula
    for name in inputs_of(formula.response):
        if 0 < (reach := own_lag(formula, name)) < rule.horizon:
            raise LeastwiseError(
                f"the formula uses {name!r} from {counted(int(reach), 'step')} before, which is "
                f"not known {rule.horizon} steps ahead. Use lag({quoted(name)}, {rule.horizon}), "
                "or a shorter horizon."
            )
    dated, horizon = dated_rows(scan, rule), rule.horizon
    span, clock = dated.span, dated.timeline.clock
    if isinstance(folds, str):
        raise LeastwiseError(f"with time, folds must be a number, not {folds!r}.")
    count = int(np.clip(span // 3 // horizon, 1, _MOST_ORIGINS)) if folds is None else folds
    whole_number("folds", count, 1)
    if count * horizon > span - 2:
        raise LeastwiseError(
            f"holding out {counted(count, 'horizon')} of {clock.spelled(horizon)} leaves too "
            f"little of the {clock.spelled(span)}. Use a shorter horizon, or fewer folds."
        )
    times = dated.times
    ends = np.unique([times[dated.steps <= -horizon * back].max() for back in range(1, count + 1)])
    return ByTime(len(ends) + 1, dated.timeline.time, ends)


def naive_forecasts(
    dated: DatedRows, actual: Floats, weights: Floats, held_out: Indices, origins: Floats
) -> Floats:
    """Repeat the last season that each row's series had by its origin, or else its last value.

    Where several rows share a time, their mean is repeated.
    """
    found = np.full(len(held_out), np.nan)
    for season in dict.fromkeys([dated.timeline.clock.season, 1]):
        alike = dated.series * season + (dated.steps % season).astype(np.intp)
        cells, own = np.unique(alike + 1j * dated.steps, return_inverse=True)
        means = np.bincount(own, weights * actual) / np.bincount(own, weights)
        last = np.searchsorted(cells, alike[held_out] + 1j * origins, "right") - 1
        known = (last >= 0) & (cells[last].real == alike[held_out])
        found = np.where(np.isnan(found) & known, means[last], found)
    return found
