"""Whether a table's rows are series, which columns tell those apart, and how far to forecast."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl

from leastwise.arrays import Mask
from leastwise.errors import LeastwiseError
from leastwise.estimators.forecasting import constants
from leastwise.estimators.forecasting.forecaster import Forecaster
from leastwise.estimators.forecasting.trend_learner import TrendLearner
from leastwise.estimators.learning.learner import Learner, LearningOptions
from leastwise.estimators.learning.usable_columns import UsableColumns
from leastwise.formula.functions import INTERACTION
from leastwise.formula.syntax import Call, Name, Node
from leastwise.frame.rows import Rows
from leastwise.model.estimate import Estimator
from leastwise.passes.scan import Scan
from leastwise.passes.time_order import DatedRows, gathered_columns
from leastwise.tables.filtered import Filtered
from leastwise.tables.source import Batch, Kind


def forecaster_for(
    learner: Learner, found: UsableColumns, options: LearningOptions, scan: Scan
) -> tuple[Estimator, LearningOptions, Scan]:
    """Return the estimator for some dated rows, with the options and the rows that it implies."""
    time, stated = str(options.time), options.series_columns
    if time not in found.terms or scan.table.kinds[time] not in (Kind.NUMBER, Kind.DATE):
        return learner, options, scan
    # A column that is the same in every row tells nothing apart.
    series = tuple(name for name in stated if name in found.terms)
    required = dict.fromkeys([*scan.row_filter.required, *series])
    scan = replace(scan, row_filter=replace(scan.row_filter, required=tuple(required)))
    series = series if stated else _found_series(found, time, scan)
    dated = DatedRows.of_scan(scan, time, series)
    timeline = dated.timeline
    if timeline.last[time].dtype == pl.Time:  # a time of day has no future
        return learner, options, scan
    if timeline.clock.digits:
        raise LeastwiseError(
            f"{time!r} seems to hold dates as numbers, which are not evenly spaced. Write them as "
            "dates, or quarters as 2024Q1."
        )
    if len(timeline) > constants.MOST_SERIES:
        raise LeastwiseError(
            f"{len(timeline):,} series are past the limit of {constants.MOST_SERIES:,}. Learn "
            "them in parts."
        )
    if stated:
        dated.require_steps("a forecast of each series")
    elif not _are_series(dated):
        options = replace(options, horizon=options.horizon or max(dated.span // 10, 1))
        return TrendLearner(learner, found.terms[time]), options, scan
    horizon = options.horizon or timeline.usual_horizon(dated.span)
    options = replace(options, series=series or None, horizon=horizon)
    return Forecaster(learner, found.terms[time], _factor(found, series)), options, scan


def _factor(found: UsableColumns, series: Sequence[str]) -> Node | None:
    if len(series) != 1:
        return Call(INTERACTION, tuple(map(Name, series))) if series else None
    name = Name(series[0])
    return name if found.table.kinds[name.name] is Kind.TEXT else Call("C", (name,))


def _found_series(found: UsableColumns, time: str, scan: Scan) -> tuple[str, ...]:
    """Return the one column, or else the two or three, that with the time identify the rows.

    Of a long table, only the latest rows are looked at.
    """
    times = gathered_columns(scan, [time])
    needed = len(times) * (1 - constants.MOST_REPEATS) / times.series(time).n_unique()
    if needed <= 1 and _are_series(DatedRows.of(times, time, ())):
        return ()
    candidates = [
        name
        for name, profile in found.profiles.items()
        if name != time and not profile.missing
        if profile.whole or scan.table.kinds[name] in (Kind.TEXT, Kind.BOOLEAN)
    ]
    ordered = np.sort(times.numbers(time))
    since = min(ordered[-constants.ROWS_TO_FIND_SERIES :][0], np.unique(ordered)[-10:][0])
    latest = replace(scan, table=Filtered(scan.table, partial(_since, time, since)))
    rows = gathered_columns(latest, [time, *candidates])
    counts = {name: rows.series(name).n_unique() for name in candidates}
    usable = [name for name in candidates if 1 < counts[name] <= len(rows) / constants.FEWEST_STEPS]
    usable.sort(key=lambda name: (counts[name], not found.profiles[name].is_text))
    for names in _sets_of(usable):
        if math.prod(counts[name] for name in names) < needed:
            continue
        keys = pl.DataFrame({str(at): rows.series(name) for at, name in enumerate([*names, time])})
        unique = keys.n_unique() >= len(rows) * (1 - constants.MOST_REPEATS)
        if unique and _are_series(DatedRows.of(rows, time, names)):
            return tuple(sorted(names, key=candidates.index))
    return ()


def _since(time: str, first: float, batch: Batch) -> Mask:
    return Rows(batch).raw_numbers(time) >= first


def _are_series(dated: DatedRows) -> bool:
    """Tell whether nearly each row has a step of its own, and most come one step after another."""
    rows, places = dated.rows, dated.places
    ordered = places.take(places.order)
    follow = np.count_nonzero((np.diff(ordered.series) == 0) & (np.diff(ordered.steps) == 1))
    alone = len(places.repeats) <= max(constants.MOST_REPEATS * len(rows), 1)
    return alone and bool(follow >= constants.LEAST_FOLLOWING * len(rows))


def _sets_of(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    yield from combinations(names, 1)
    for size in (2, 3):
        yield from combinations(names[: constants.MOST_SERIES_CANDIDATES], size)
