"""Passes that meet the rows in the order of time, whatever their order in the table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, run_starts
from leastwise.caching import cached_property
from leastwise.frame.rows import Rows
from leastwise.frame.time.timeline import Places, Timeline
from leastwise.passes.scan import Scan
from leastwise.tables.source import Batch, place_among, place_in

# Rows that are out of order are sorted in memory, so many numbers to a pass.
_SORTED_AT_ONCE = 2**25


@dataclass(frozen=True)
class DatedRows:
    """Rows in memory, with their places in time."""

    rows: Rows
    timeline: Timeline
    places: Places

    @classmethod
    def of(cls, rows: Rows, time: str, series: Sequence[str]) -> "DatedRows":
        timeline = Timeline.of(rows, time, series)
        return cls(rows, timeline, timeline.places(rows))

    @classmethod
    def of_scan(
        cls, scan: Scan, time: str, series: Sequence[str] = (), further: Sequence[str] = ()
    ) -> "DatedRows":
        """Gather the usable rows' times, series and weights, and any further columns."""
        weights = scan.row_filter.weights
        rows = gathered_columns(scan, [*series, time, *further, *filter(None, [weights])])
        rows.weights = None if weights is None else rows.numbers(weights)
        return cls.of(rows, time, series)

    def require_steps(self, purpose: str) -> None:
        self.timeline.require_steps(self.rows, self.places, purpose)

    @property
    def series(self) -> Indices:
        return self.places.series

    @property
    def order(self) -> Indices:
        return self.places.order

    @property
    def own_steps(self) -> Floats:
        """Counted from the last time of each row's own series."""
        return self.places.steps

    @cached_property
    def steps(self) -> Floats:
        """Counted from the latest time of all, so that none is positive."""
        return self.own_steps - self.timeline.staleness[self.series]

    @property
    def weights(self) -> Floats:
        return self.rows.weights_or_ones

    @property
    def times(self) -> Floats:
        return self.rows.numbers(self.timeline.time)

    @property
    def span(self) -> int:
        """The steps from the first time to the last."""
        return 1 - int(self.steps.min())


def gathered_columns(scan: Scan, names: Sequence[str]) -> Rows:
    """Return a few columns of all the usable rows, in the table's order."""
    frames, positions = scan.reduce(partial(_columns, names), placed=True)
    frame = pl.concat(frames, how="vertical_relaxed", rechunk=True)
    place = partial(place_among, partial(place_in, scan.table), np.concatenate(positions))
    return Rows(Batch(frame, 0, place))


def ranks_in_time(scan: Scan, time: str | None, series: Sequence[str] = ()) -> Indices | None:
    """Return each usable row's rank, series by series and then in time.

    None keeps their order: with no time, or where rows share one and no series tells them apart.
    """
    if time is None:
        return None
    dated = DatedRows.of_scan(scan, time, series)
    shared = not series and (np.diff(dated.times[dated.order]) == 0).any()
    return None if shared else inverse_of(dated.order)


def positions_of(rows: Rows) -> list[Indices]:
    return [rows.positions]


def with_spans(runs: Iterable[Floats]) -> Iterator[tuple[Floats, slice]]:
    """Yield each run of columns with its place among them all."""
    start = 0
    for run in runs:
        yield run, slice(start, start + run.shape[1])
        start += run.shape[1]


def inverse_of(order: Indices) -> Indices:
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks


def in_order(
    scan: Scan, ranks: Indices | None, function: Callable[[Rows], Floats], width: int
) -> Iterator[Floats]:
    """Yield runs of a function's values, in the order of the usable rows' ranks.

    The function gives `width` values for each row, in a column. Rows of one rank are summed.
    """
    if ranks is None:
        yield from scan.stream(function, width)
    elif (np.diff(ranks) >= 0).all():
        yield from _already_in_order(scan.stream(function, width), ranks)
    else:
        count, most = int(ranks.max()) + 1, _SORTED_AT_ONCE // width
        for first in range(0, count, most):
            yield _sorted(scan.stream(function, width), ranks - first, min(most, count - first))


def _already_in_order(batches: Iterator[Floats], ranks: Indices) -> Iterator[Floats]:
    unfinished = None
    for values, span in with_spans(batches):
        own, done = ranks[span], span.stop
        if own[-1] - own[0] < len(own) - 1:
            values = np.add.reduceat(values, run_starts(own), axis=1)
        if unfinished is not None:
            values[:, 0] += unfinished
        unfinished = values[:, -1] if done < len(ranks) and ranks[done] == own[-1] else None
        if (finished := values if unfinished is None else values[:, :-1]).shape[1]:
            yield finished


def _sorted(batches: Iterator[Floats], ranks: Indices, count: int) -> Floats:
    """Sum the values at each rank from 0 to `count`."""
    sums = None
    for values, span in with_spans(batches):
        sums = np.zeros((len(values), count)) if sums is None else sums
        own = ranks[span]
        wanted = np.flatnonzero((own >= 0) & (own < count))
        for total, row in zip(sums, values, strict=True):
            np.add.at(total, own[wanted], row[wanted])
    assert sums is not None
    return sums


def _columns(names: Sequence[str], rows: Rows) -> tuple[list[pl.DataFrame], list[Indices]]:
    return [pl.DataFrame({name: rows.series(name) for name in names})], [rows.positions]
