"""Columns from NumPy, pandas, Arrow and plain Python, as Polars columns."""

import datetime as dt
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.arrow import from_arrow, stated_order
from leastwise.tables.cells.stored_values import as_text, misfit
from leastwise.tables.cells.zones import in_own_zone
from leastwise.tables.source import row_place

_FAMILIES: dict[str, Any] = {
    "text": str,
    "truth values": bool | np.bool_,
    "numbers": Real | Decimal,
    "dates": dt.date,
    "times": dt.time,
    "durations": dt.timedelta,
}


def comes_from(package: str, value: object) -> bool:
    """Tell whether a value's class, or an ancestor, is a package's, without importing that."""
    return any(cls.__module__.partition(".")[0] == package for cls in type(value).__mro__)


def as_series(name: str, values: Any, from_pandas: bool) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if getattr(values, "ndim", 1) != 1:
        raise LeastwiseError(
            f"column {name!r} has shape {values.shape}. Give each of its columns a name."
        )
    if isinstance(values, np.ndarray):
        return _from_numpy(name, values)
    if comes_from("pandas", values):
        return _from_pandas(name, values)
    if comes_from("pyarrow", values):
        return _from_arrow(values, from_pandas)
    return from_objects(name, list(values))


def _from_arrow(values: Any, from_pandas: bool) -> pl.Series:
    chunks, coded = getattr(values, "chunks", [values]), hasattr(values.type, "index_type")
    return from_arrow(values, stated_order(chunks, from_pandas=from_pandas) if coded else None)


def _from_numpy(name: str, array: Any) -> pl.Series:
    if hasattr(array, "mask"):
        return _masked(_from_numpy(name, array.data), np.ma.getmaskarray(array))
    dtype = array.dtype
    if dtype.kind in "OUT":
        return from_objects(name, array.tolist())
    if dtype.kind not in "biufmM":
        raise LeastwiseError(f"column {name!r} holds {dtype}. Convert it to real numbers or text.")
    if dtype.kind in "mM" and np.datetime_data(dtype)[0] not in ("ms", "us", "ns"):
        dtype = np.dtype("M8[D]" if dtype == "M8[D]" else f"{dtype.kind}8[us]")
    elif dtype.kind == "f":
        dtype = np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return pl.Series(array.astype(dtype.newbyteorder("="), copy=False))


def _from_pandas(name: str, values: Any) -> pl.Series:
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        return _from_numpy(name, values.to_numpy())
    array = getattr(values, "array", values)
    if dtype.name == "category":
        return _from_categories(name, array)
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(array.__arrow_array__(), from_pandas=False)
    if hasattr(dtype, "numpy_dtype"):
        filled = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return _masked(_from_numpy(name, filled), array.isna())
    if hasattr(dtype, "tz"):
        moments = _from_numpy(name, array.tz_convert(None).to_numpy())
        if zone := _zone_name(dtype.tz):
            return moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        return in_own_zone(moments, _from_numpy(name, array.tz_localize(None).to_numpy()))
    if hasattr(array, "to_timestamp"):
        return _from_numpy(name, array.to_timestamp().to_numpy())
    return _from_numpy(name, np.asarray(array))


def _from_categories(name: str, array: Any) -> pl.Series:
    categories = array.categories
    if categories.dtype.kind in "biuf":
        levels = as_text(_from_pandas(name, categories)).to_list()
    else:
        levels = [str(level) for level in categories]
    if len(set(levels)) < len(levels):
        raise LeastwiseError(f"column {name!r} has categories that are written alike. Rename them.")
    codes = _masked(pl.Series(array.codes), array.codes < 0)
    return pl.Series(levels, dtype=pl.Enum(levels)).gather(codes)


def from_objects(name: str, values: list[Any]) -> pl.Series:
    types = set(map(type, values)) - {type(None)}
    if types in ({str}, {float}, {bool}, set()):
        return pl.Series(values)
    if types == {np.float32}:  # widened, 0.1 would be another level
        return pl.Series(values, dtype=pl.Float32)
    values = [None if is_gap(value) else _plain(value) for value in values]
    types = set(map(type, values)) - {type(None)}
    families = {family(cls) for cls in types}
    if len(families) > 1 or None in families:
        raise _mixture(name, values)
    if families == {"dates"} and any(getattr(value, "tzinfo", None) for value in values):
        return _from_zoned(name, values)
    if families != {"numbers"}:
        return pl.Series(values, strict=False)
    if all(issubclass(cls, Integral) for cls in types):
        whole = pl.Series(values, dtype=pl.Int64, strict=False)
        if whole.null_count() == values.count(None):
            return whole
    try:
        return pl.Series([None if value is None else float(value) for value in values])
    except OverflowError:
        raise LeastwiseError(f"column {name!r} holds a number beyond 1e308. Rescale it.") from None


def _from_zoned(name: str, values: list[Any]) -> pl.Series:
    for row, value in enumerate(values):
        if value is not None and not getattr(value, "tzinfo", None):
            reason = "has no time zone, but others have. Give one to all, or to none."
            raise misfit(name, row_place(row), str(value), reason)
    clocks = pl.Series([value and value.replace(tzinfo=None) for value in values])
    moments = clocks - pl.Series([value and value.utcoffset() for value in values])
    zone, *others = {_zone_name(value.tzinfo) for value in values if value}
    if zone and not others:
        return moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return in_own_zone(moments, clocks)


def _zone_name(zone: object) -> str | None:
    """Return the name of a zone of zoneinfo or pytz. A bare offset has none."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def has_long_integers(values: Any) -> bool:
    if (
        isinstance(values, pl.Series)
        or str(getattr(values, "dtype", "object")) != "object"
        or comes_from("pyarrow", values)
    ):
        return False
    return any(
        isinstance(value, int | Decimal) and not is_gap(value) and abs(float(value)) >= 2**53
        for value in values
    )


def is_gap(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def _plain(value: object) -> object:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    return value.item() if isinstance(value, np.generic) else value


def family(cls: type) -> str | None:
    return next((name for name, base in _FAMILIES.items() if issubclass(cls, base)), None)


def _mixture(name: str, values: list[Any]) -> LeastwiseError:
    families = {row: family(type(value)) for row, value in enumerate(values) if value is not None}
    usual = max(_FAMILIES, key=list(families.values()).count)
    row = next(row for row, own in families.items() if own != usual)
    reason = (
        f"stands among {usual}. Give the column one type."
        if families[row]
        else "is not a single number, text, truth value or date."
    )
    return misfit(name, row_place(row), str(values[row]), reason)


def _masked(column: pl.Series, mask: Any) -> pl.Series:
    return column.set(pl.Series(mask), None) if mask.any() else column
