"""The schema of what a model keeps of time: its steps, and the end of each series."""

import re
from typing import Any

import polars as pl

from leastwise.frame.time.clock import Clock, Unit
from leastwise.frame.time.digits import FORMS
from leastwise.frame.time.timeline import Timeline
from leastwise.model.codecs import (
    COUNT,
    FLAG,
    MATRIX,
    NUMBER,
    SIZE,
    TEXT,
    VECTOR,
    Codec,
    converted,
    demand,
    mapping,
    nullable,
    record,
    scalar,
    sequence,
    tagged,
    word,
)
from leastwise.model.outlook import GrowingMisses, LastResiduals
from leastwise.tables.cells.stored_values import TEXT_TYPES

_TYPES: dict[str, Any] = {
    "text": pl.String,
    "truth": pl.Boolean,
    "integer": pl.Int64,
    "unsigned": pl.UInt64,
    "number": pl.Float64,
    "float32": pl.Float32,
    "date": pl.Date,
    "time": pl.Time,
    "datetime": pl.Datetime("us"),
    "duration": pl.Duration("us"),
}


def _write_column(column: pl.Series) -> dict[str, Any]:
    dtype, zone = column.dtype, getattr(column.dtype, "time_zone", None)
    name = next((name for name, one in _TYPES.items() if dtype == one.base_type()), None)
    name = name or (
        "text" if dtype in TEXT_TYPES else "integer" if dtype.is_integer() else "number"
    )
    column = column.cast(pl.Datetime("us", zone) if zone else _TYPES[name])
    if column.dtype.is_float():
        column = column.set(~column.is_finite().fill_null(True), None)
    return {"type": name, "zone": zone, "values": column.to_physical().to_list()}


def _column(type: str, zone: str | None, values: tuple[Any, ...]) -> pl.Series:
    dtype = pl.Datetime("us", zone) if zone else _TYPES[type]
    try:
        return pl.Series(values, dtype=pl.Int64 if dtype.is_temporal() else dtype).cast(dtype)
    except pl.exceptions.PolarsError as failure:
        raise ValueError(failure) from None


def _of_one_length(columns: dict[str, pl.Series]) -> dict[str, pl.Series]:
    demand(len({len(column) for column in columns.values()}) == 1)
    return columns


def _clock(**fields: Any) -> Clock:
    clock = Clock(**fields)
    demand(clock.step and re.fullmatch("1111[01]{3}", clock.workdays))
    demand(not clock.digits or clock.digits in FORMS)
    return clock


def _timeline(**fields: Any) -> Timeline:
    timeline = Timeline(**fields)
    demand(timeline.last.keys() == set(timeline.names) and len(timeline))
    demand(not any(column.has_nulls() for column in timeline.last.values()))
    return timeline


def _last_residuals(**fields: Any) -> LastResiduals:
    found = LastResiduals(**fields)
    demand(abs(found.autocorrelation) < 1 and found.last.shape[1] == len(found.timeline))
    demand(found.last_weights is None or len(found.last_weights) == len(found.timeline))
    return found


def _growing_misses(**fields: Any) -> GrowingMisses:
    found = GrowingMisses(**fields)
    demand(len(found.horizons) == len(found.growth) and len(found.sizes) == len(found.timeline))
    demand(found.horizons.min() > 0 and found.growth.min() > 0)
    demand(found.shape is None or len(found.shape))
    return found


_CELLS = sequence(nullable(scalar(str, int, float, bool)))
_COLUMN = Codec(
    _write_column, record(_column, type=word(*_TYPES), zone=nullable(TEXT), values=_CELLS).read
)
COLUMNS = converted(mapping(_COLUMN), dict, _of_one_length)
_CLOCK = record(
    _clock,
    unit=converted(TEXT, str, Unit),
    step=SIZE,
    workdays=TEXT,
    month_ends=FLAG,
    even=FLAG,
    digits=COUNT,
)
TIMELINE = record(_timeline, time=TEXT, series=sequence(TEXT), clock=_CLOCK, last=COLUMNS)
_LAST_RESIDUALS = record(
    _last_residuals,
    timeline=TIMELINE,
    autocorrelation=NUMBER,
    last=MATRIX,
    weights=nullable(TEXT),
    last_weights=nullable(VECTOR),
)
_GROWING_MISSES = record(
    _growing_misses,
    timeline=TIMELINE,
    horizons=VECTOR,
    growth=VECTOR,
    sizes=VECTOR,
    shape=nullable(VECTOR),
)
OUTLOOK = tagged(
    {
        "last_residuals": (LastResiduals, _LAST_RESIDUALS),
        "growing_misses": (GrowingMisses, _GROWING_MISSES),
    }
)
