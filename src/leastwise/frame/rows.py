"""The rows of a batch that a model uses, and their columns as numbers."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.arrays import Floats, Indices, Mask
from leastwise.errors import LeastwiseError
from leastwise.frame.labels import without_nan
from leastwise.moments import double_double as dd
from leastwise.moments.double_double import Real
from leastwise.tables.source import Batch, nameless

_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


class KnownLabels(Protocol):
    def codes_of(self, column: pl.Series, /) -> Indices:
        """Return the place of each row's label, or -1. It may take several columns."""
        ...


class Rows:
    """A model frame: the rows of a batch that count, with each column converted only once.

    They are all the rows if `kept` is None. `unchecked` columns may hold NaN and infinity.
    """

    def __init__(
        self, batch: Batch, kept: Indices | None = None, unchecked: Collection[str] = ()
    ) -> None:
        self.batch, self.kept, self.unchecked = batch, kept, unchecked
        self.weights: Floats | None = None
        self._count = batch.frame.height if kept is None else len(kept)
        self.incomplete = 0
        self._numbers: dict[str, Floats] = {}
        self._codes: dict[tuple[object, ...], tuple[KnownLabels, Indices]] = {}

    @classmethod
    def of_frame(cls, frame: pl.DataFrame, place: str = "among the training rows") -> "Rows":
        """Return sampled or made-up rows, which all have the same place in a message."""
        return cls(Batch(frame, 0, lambda _: place))

    def __len__(self) -> int:
        return self._count

    @property
    def positions(self) -> Indices:
        """Each row's position in the whole table."""
        return self.batch.start + (np.arange(len(self)) if self.kept is None else self.kept)

    @property
    def weights_or_ones(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def root_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else np.sqrt(self.weights)

    def weighted(self, values: Floats) -> Floats:
        """Multiply each row's values, such as its residual, by the root of its weight."""
        return values if self.weights is None else values * np.sqrt(self.weights)

    def among(self, values: NDArray[Any]) -> NDArray[Any]:
        """Pick these rows' entries from values for the whole batch."""
        return values if self.kept is None else values[self.kept]

    def scattered(self, values: Any, others: Any = np.nan) -> NDArray[Any]:
        """Undo `among`, along the last axis. The batch's other rows get a stated value."""
        if self.kept is None:
            return np.asarray(values)
        whole = np.full((*np.shape(values)[:-1], self.batch.frame.height), others)
        whole[..., self.kept] = values
        return whole

    def take(self, some: Indices) -> "Rows":
        rows = Rows(self.batch, some if self.kept is None else self.kept[some], self.unchecked)
        rows.weights = None if self.weights is None else self.weights[some]
        return rows

    def thinned(self, most: int) -> "Rows":
        """Return at most so many of the rows, evenly spread and unweighted."""
        spread = np.arange(0, len(self), len(self) // most + 1)
        return Rows(self.batch, spread if self.kept is None else self.kept[spread], self.unchecked)

    def place(self, row: int) -> str:
        return self.batch.place(row if self.kept is None else int(self.kept[row]))

    def series(self, name: str) -> pl.Series:
        series = nameless(self.batch.frame.get_column(name))
        return series if self.kept is None else series.gather(self.kept)

    def raw_numbers(self, name: str) -> Floats:
        """Return a column as it stands: a gap is NaN, and infinity is not refused."""
        values = self.batch.floats.get(name)
        if values is None:
            values = as_numbers(nameless(self.batch.frame.get_column(name)))
        return values if self.kept is None else values[self.kept]

    def numbers(self, name: str) -> Floats:
        if name not in self._numbers:
            values = self.raw_numbers(name)
            if name not in self.unchecked and not (finite := np.isfinite(values)).all():
                raise LeastwiseError(
                    f"column {name!r}, {self.place(int(finite.argmin()))}: the value is infinite. "
                    "Mend it, or leave it empty to drop the row."
                )
            self._numbers[name] = values
        return self._numbers[name]

    def codes(self, known: KnownLabels, *names: str) -> Indices:
        """Return the place of each row's label among some known ones, or -1. Do not change them."""
        key = id(known), *names
        if key not in self._codes:
            self._codes[key] = known, known.codes_of(*map(self.series, names))
        return self._codes[key][1]

    def frame(self) -> pl.DataFrame:
        return self.batch.frame if self.kept is None else self.batch.frame[self.kept]

    def is_long(self, name: str) -> bool:
        """Tell whether a column holds times, or integers, with more digits than float64."""
        if name in self.batch.floats:
            return False
        dtype = self.batch.frame.get_column(name).dtype
        if dtype in (pl.Int64, pl.UInt64):
            return bool(np.abs(self.numbers(name)).max(initial=0) >= 2**53)
        return _ticks_per_day(dtype) > 1

    def exact_numbers(self, name: str) -> Real:
        if not self.is_long(name):
            return self.numbers(name)
        series = self.series(name)
        upper, lower = np.divmod(series.to_physical().to_numpy(), 2**32)
        return dd.exact_sum(upper * 2.0**32, lower * 1.0) / float(_ticks_per_day(series.dtype))


@dataclass(frozen=True)
class RowFilter:
    """Which rows count: those with a value in every required column, and some weight."""

    required: tuple[str, ...]
    weights: str | None = None

    def __call__(self, batch: Batch, unchecked: Collection[str] = ()) -> Rows:
        """The caller answers for NaN and infinity in `unchecked` columns, saving a read of them."""
        if self.weights in unchecked:
            unchecked = set(unchecked) - {self.weights}
        gaps: Mask | None = None
        for name in self.required:
            if name in batch.floats:
                if name not in unchecked:
                    gaps = _either(gaps, np.isnan(batch.floats[name]))
                continue
            series = batch.frame.get_column(name)
            if series.has_nulls():
                gaps = _either(gaps, nameless(series).is_null().to_numpy())
            if name not in unchecked and series.dtype.is_float():
                gaps = _either(gaps, np.isnan(nameless(series).to_numpy()))
        kept = None if gaps is None else np.flatnonzero(~gaps)
        rows = Rows(batch, kept, unchecked)
        incomplete = batch.frame.height - len(rows)
        if self.weights is not None:
            weights = rows.numbers(self.weights)
            if (weights < 0).any():
                row = int(weights.argmin())
                raise LeastwiseError(
                    f"column {self.weights!r}, {rows.place(row)}: the weight {weights[row]:g} is "
                    "negative. Weights are precisions: zero or more."
                )
            if not weights.all():
                if unchecked:  # a gap in a row that is never summed would go unseen
                    return self(batch)
                rows = Rows(batch, (rows.positions - batch.start)[weights > 0], unchecked)
            rows.weights = rows.numbers(self.weights)
        rows.incomplete = incomplete
        return rows


def as_numbers(series: pl.Series) -> Floats:
    """Return float64 values, without a copy if possible. Dates and times are days since 1970."""
    dtype = series.dtype
    if isinstance(dtype, pl.Float64):
        return series.to_numpy()
    values = (series.to_physical() if dtype.is_temporal() else series).cast(pl.Float64).to_numpy()
    return values if (per_day := _ticks_per_day(dtype)) == 1 else np.asarray(values / per_day)


def _ticks_per_day(dtype: pl.DataType) -> int:
    finer = dtype.is_temporal() and dtype != pl.Date
    return _PER_DAY[getattr(dtype, "time_unit", "ns")] if finer else 1


def _either(gaps: Mask | None, more: Mask) -> Mask | None:
    return gaps if not more.any() else more if gaps is None else gaps | more


def count_gaps(names: Iterable[str], rows: Rows) -> dict[str, int]:
    return {name: without_nan(rows.series(name)).null_count() for name in names}
