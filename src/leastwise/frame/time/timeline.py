"""Where each series ends, and so each row's place in time, whatever the rows' order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.errors import LeastwiseError, listed
from leastwise.frame.labels import as_labels, comparable, label, without_nan
from leastwise.frame.level_index import LevelIndex, coded_together
from leastwise.frame.rows import Rows, as_numbers
from leastwise.frame.time.clock import EVERY_DAY, Clock, off_step
from leastwise.frame.time.digits import FORMS
from leastwise.tables.cells.stored_values import stored_kind
from leastwise.tables.source import Kind, Source


@dataclass(frozen=True)
class Places:
    """Each row's series, and its steps after the last training row of that series.

    A row with a gap in either has NaN for its steps.
    """

    series: Indices
    steps: Floats

    def __len__(self) -> int:
        return len(self.series)

    def take(self, rows: Indices) -> "Places":
        return Places(self.series[rows], self.steps[rows])

    @cached_property
    def order(self) -> Indices:
        """The rows that have a place, series by series and then in time."""
        placed = np.flatnonzero(~np.isnan(self.steps))
        return placed[sorted_order(self.series[placed], self.steps[placed])]

    @cached_property
    def repeats(self) -> Indices:
        """The rows that share their series and their step with another."""
        series, steps = self.series[self.order], self.steps[self.order]
        return self.order[1:].compress((series[1:] == series[:-1]) & (steps[1:] == steps[:-1]))

    def find(self, others: "Places", back: Indices | int = 0) -> Indices:
        """Return the row that lies so many steps before each of some others, or -1."""
        if not len(self.order):
            return np.full(len(others), -1)
        # Complex numbers sort by their real parts first.
        keys, wanted = self._keys, others.series + 1j * (others.steps - back)
        found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return np.where(keys[found] == wanted, self.order[found], -1)

    @cached_property
    def _keys(self) -> Floats:
        return np.asarray((self.series + 1j * self.steps)[self.order])


@dataclass(frozen=True)
class Timeline:
    time: str
    series: tuple[str, ...]
    clock: Clock
    last: Mapping[str, pl.Series]
    """For each series, in the order of their labels: those labels, and its last time."""

    @classmethod
    def of(
        cls, rows: Rows, time: str, series: Sequence[str], clock: Clock | None = None
    ) -> "Timeline":
        """The rows have no gap in those columns. With no `clock`, theirs is found."""
        times = rows.series(time)
        if not (times.dtype.is_numeric() or times.dtype.is_temporal()):
            raise not_times(time)
        codes = _coded(rows, series)
        order = sorted_order(codes, rows.numbers(time))
        codes = codes[order]
        lasts = order[np.append(codes[1:] != codes[:-1], True)]
        last = {name: rows.series(name).gather(lasts) for name in (*series, time)}
        return cls(time, tuple(series), clock or Clock.of(times.gather(order), codes), last)

    def __len__(self) -> int:
        """The number of series."""
        return len(self.last[self.time])

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.series, self.time)

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return {name: stored_kind(name, column) for name, column in self.last.items()}

    @cached_property
    def ends(self) -> Floats:
        """Each series' last time, in the clock's units."""
        return self.clock.ticks(self.last[self.time])

    @property
    def staleness(self) -> Indices:
        """How many steps before the latest series each one ends."""
        return np.array(np.rint((self.ends.max() - self.ends) / self.clock.step), np.intp)

    def is_in(self, source: Source) -> bool:
        return all(source.match(name) is not None for name in self.names)

    def places(self, rows: Rows) -> Places:
        """New series are numbered after the known ones, and count from the latest time."""
        codes = np.zeros(len(rows), np.intp)
        ticks = self.clock.ticks(rows.series(self.time))
        if self.series:
            codes = self._index.codes(rows).copy()
            for name in self.series if codes.min(initial=0) < 0 else ():
                ticks = np.where(without_nan(rows.series(name)).is_null(), np.nan, ticks)
            if len(new := np.flatnonzero((codes < 0) & ~np.isnan(ticks))):
                codes[new] = len(self) + _coded(rows.take(new), self.series)
        ends = np.append(self.ends, self.ends.max())[np.where(codes < len(self), codes, -1)]
        return Places(codes, np.floor((ticks - ends) / self.clock.step + 0.5))

    def neighbours(self, rows: Rows, purpose: str, pooled: bool = False) -> Places:
        """Return the places of rows that must each have a step of their own, unless `pooled`."""
        places = self.places(rows)
        self.require_steps(rows, places, purpose, pooled)
        return places

    def require_steps(self, rows: Rows, places: Places, purpose: str, pooled: bool = False) -> None:
        if not self.clock.even:
            raise self._uneven(rows, places, purpose)
        if not pooled and len(places.repeats):
            raise self._repeated(rows, int(places.repeats[0]), purpose)

    def only(self, series: int) -> "Timeline":
        return replace(
            self, last={name: one[series : series + 1] for name, one in self.last.items()}
        )

    def future(self, steps: int) -> pl.DataFrame:
        """Return the labels and the times of so many further rows of each series."""
        series, ahead = np.divmod(np.arange(len(self) * steps), steps)
        columns = {name: column.gather(series) for name, column in self.last.items()}
        columns[self.time] = self.clock.later(columns[self.time], ahead + 1)
        return pl.DataFrame(columns)

    def days_at(self, steps: Indices) -> Floats:
        """Return, as numbers, the times so many steps after the latest one."""
        latest = self.last[self.time].gather(np.full(len(steps), self.ends.argmax()))
        if isinstance(latest.dtype, pl.Datetime):  # nanoseconds end in 2262
            latest = latest.cast(pl.Datetime("us", latest.dtype.time_zone))
        return as_numbers(self.clock.later(latest, steps))

    def usual_horizon(self, span: int) -> int:
        """Return a tenth of the rows' span, but at most a year; or for hours, a week."""
        cycles = self.clock.whole_cycles
        most = cycles["week"] if "day" in cycles else cycles.get("year", span)
        return max(min(span // 10, most), 1)

    def notes(self) -> list[str]:
        told = []
        if self.clock.digits:
            told.append(f"Each {self.time} is read as a date, written {FORMS[self.clock.digits]}.")
        if self.clock.workdays != EVERY_DAY:
            told.append(f"No {self.time} falls on the weekend, so the steps are working days.")
        return told

    @cached_property
    def _index(self) -> LevelIndex:
        return LevelIndex(self.series, [as_labels(self.last[name]) for name in self.series])

    def _described(self, rows: Rows, row: int) -> str:
        values = (comparable(rows.series(name)[row : row + 1])[0] for name in self.names)
        return listed([f"{name} {label(v)}" for name, v in zip(self.names, values, strict=True)])

    def _uneven(self, rows: Rows, places: Places, purpose: str) -> LeastwiseError:
        ticks, placed = self.clock.ticks(rows.series(self.time)), places.order
        order = placed[sorted_order(places.series[placed], ticks[placed])]
        gaps = np.diff(ticks[order]) / self.clock.step * (np.diff(places.series[order]) == 0)
        oddest = int(off_step(gaps).round(2).argmax())
        row = int(order[oddest + 1])
        return LeastwiseError(
            f"{purpose} needs times that lie at whole steps from each other. The usual gap is "
            f"{self.clock.spelled(1)}, but {self._described(rows, row)} ({rows.place(row)}) comes "
            f"{gaps[oddest]:.2f} of those after the time before it. Round such times, or number "
            "the rows of each series in a column."
        )

    def _repeated(self, rows: Rows, row: int, purpose: str) -> LeastwiseError:
        where = self._described(rows, row)
        way_out = "Add the column that tells them apart to series"
        if not self.series:
            way_out = "If there are several series, name the column that tells them apart as series"
        return LeastwiseError(
            f"{purpose} needs one row of a series at each time, but two rows have {where}; one is "
            f"{rows.place(row)}. {way_out}; or else drop or combine such rows."
        )


def sorted_order(series: Indices, times: Floats) -> Indices:
    """Sort by series and then by time. Ties keep their order."""
    next_series = np.diff(series)
    if ((next_series > 0) | ((next_series == 0) & (np.diff(times) >= 0))).all():
        return np.arange(len(series))
    keys = pl.DataFrame({"series": series, "time": times})
    order = keys.select(pl.arg_sort_by(keys.columns, maintain_order=True))
    return order.to_series().to_numpy().astype(np.intp)


def not_times(column: str) -> LeastwiseError:
    return LeastwiseError(f"time needs dates or numbers, which {column!r} does not hold.")


def _coded(rows: Rows, series: Sequence[str]) -> Indices:
    if not series:
        return np.zeros(len(rows), np.intp)
    return coded_together(series, [as_labels(rows.series(name)) for name in series])[1]
