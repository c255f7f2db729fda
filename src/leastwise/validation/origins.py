"""Validation of forecasts: folds at the end of the data, each step ahead, and the naive rule."""

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.design.lags import inputs_of, response_lag
from leastwise.errors import LeastwiseError, counted, whole_number
from leastwise.formula.syntax import quoted
from leastwise.passes.fold_rule import FoldRule
from leastwise.passes.folds import ByTime
from leastwise.passes.scan import Scan
from leastwise.passes.time_order import DatedRows

# Each origin costs a fit, so there are more than the usual only while they score few rows.
_USUAL_ORIGINS, _MOST_ORIGINS, _ENOUGH_ROWS = 5, 24, 48


def last_periods(scan: Scan, rule: FoldRule, folds: int | str | None) -> ByTime:
    """Return folds of one horizon each, which end with the data."""
    assert rule.time is not None
    assert rule.horizon is not None
    formula, horizon = scan.recipe.formula, rule.horizon
    if (reach := response_lag(formula)) < horizon:
        name = inputs_of(formula.response)[0]
        raise LeastwiseError(
            f"the formula uses {name!r} from {counted(int(reach), 'step')} before, which is not "
            f"known {horizon} steps ahead. Use lag({quoted(name)}, {horizon}) or a shorter horizon."
        )
    dated = DatedRows.of_scan(scan, rule.time, rule.series)
    span, clock = dated.span, dated.timeline.clock
    if isinstance(folds, str):
        raise LeastwiseError(f"with time, folds must be a number, not {folds!r}.")
    count = _usual_count(span, horizon, len(dated.rows)) if folds is None else folds
    whole_number("folds", count, 1)
    if count * horizon > span - 2:
        raise LeastwiseError(
            f"holding out {counted(count, 'horizon')} of {clock.spelled(horizon)} leaves too "
            f"little of the {clock.spelled(span)}. Use a shorter horizon, or fewer folds."
        )
    times = dated.times
    ends = np.unique([times[dated.steps <= -horizon * back].max() for back in range(1, count + 1)])
    return ByTime(len(ends) + 1, dated.timeline.time, ends)


def _usual_count(span: int, horizon: int, rows: int) -> int:
    """Take a third of the time, or up to a half for three origins: a fit needs the rest."""
    possible = max(span // 3 // horizon, min(span // 2 // horizon, 3), 1)
    wanted = max(_USUAL_ORIGINS, _ENOUGH_ROWS * span // (rows * horizon))
    return min(possible, wanted, _MOST_ORIGINS)


def naive_forecasts(
    dated: DatedRows, actual: Floats, weights: Floats, held_out: Indices, origins: Floats
) -> Floats:
    """Repeat the last season that each row's series had by its origin, or else its last value.

    Where several rows share a time, their mean is repeated.
    """
    found = np.full(len(held_out), np.nan)
    for season in dict.fromkeys([dated.timeline.clock.season, 1]):
        alike = dated.series * season + (dated.steps % season).astype(np.intp)
        # Complex numbers sort by their real parts first.
        cells, own = np.unique(alike + 1j * dated.steps, return_inverse=True)
        means = np.bincount(own, weights * actual) / np.bincount(own, weights)
        last = np.searchsorted(cells, alike[held_out] + 1j * origins, "right") - 1
        known = (last >= 0) & (cells[last].real == alike[held_out])
        found = np.where(np.isnan(found) & known, means[last], found)
    return found
