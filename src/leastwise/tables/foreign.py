"""Columns from NumPy, pandas, Arrow and plain Python."""

import datetime as dt
from collections.abc import Mapping, Sequence, Sized
from decimal import Decimal
from itertools import compress
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.arrow import from_arrow, pandas_index, stated_order
from leastwise.tables.cells.stored_values import as_text, misfit
from leastwise.tables.cells.zones import in_own_zone
from leastwise.tables.frames import MemorySource
from leastwise.tables.source import Kind, refuse_repeats, row_place

_FAMILIES: dict[str, Any] = {
    "text": str,
    "truth values": bool | np.bool_,
    "numbers": Real | Decimal,
    "dates": dt.date,
    "times": dt.time,
    "durations": dt.timedelta,
}


class ForeignSource(MemorySource):
    """Anything that gives a column for a key: a mapping, a pandas frame, an Arrow table."""

    def __init__(
        self, data: Any, keys: Sequence[object], height: int | None = None, index: Any = None
    ) -> None:
        names = [_name(key) for key in keys]
        refuse_repeats(names, self.name)
        self._data, self._keys = data, dict(zip(names, keys, strict=True))
        self._index = index
        pandas = data.schema.pandas_metadata if comes_from("pyarrow", data) else None
        self._from_pandas = bool(pandas)
        if height is None:
            height = next((len(data[key]) for key in keys if _is_column(data[key])), 0)
        super().__init__(names, height)
        self.index_columns = list(dict.fromkeys([*self.index_columns, *pandas_index(pandas)]))

    def column(self, name: str, kind: Kind) -> pl.Series:
        values = self._data[self._keys[name]]
        if (
            type(values) is np.ndarray
            and values.dtype == np.float64
            and values.shape == (self.height,)
        ):
            return pl.Series(name, values)  # a wide table has little else
        if not _is_column(values):
            raise LeastwiseError(
                f"column {name!r} must be an array or a list, not {type(values).__name__}."
            )
        if len(values) != self.height:
            raise LeastwiseError(
                f"column {name!r} has {len(values):,} values, but the first column has "
                f"{self.height:,}. Give every column the same length."
            )
        try:
            column = _series(name, values, self._from_pandas)
        except LeastwiseError:
            if kind is not Kind.VERBATIM:
                raise
            return pl.Series([None if _is_gap(value) else str(value) for value in values])
        if kind is Kind.LABEL and column.dtype == pl.Float64 and _has_long_integers(values):
            return pl.Series([None if _is_gap(value) else str(value) for value in values])
        return column

    def row_labels(self) -> Any:
        if self._index is not None and self._index.dtype.kind == "O":
            return self._index.get_level_values(0)
        first = self._data[next(iter(self._keys.values()))]
        return (
            getattr(first, "array", first)
            if _is_column(first) and len(first) == self.height
            else ()
        )


def from_frame(frame: Any) -> ForeignSource:
    """Return a frame's columns: a wide one's numbers at once, as pandas is slow to give each."""
    keys = list(frame.columns)
    if frame.shape[1] <= len(frame) or not frame.columns.is_unique:
        return ForeignSource(frame.copy(deep=False), keys, len(frame), frame.index)
    floats = frame.dtypes.to_numpy() == np.dtype(np.float64)
    rows = np.ascontiguousarray(frame.iloc[:, floats].to_numpy().T)
    columns = dict(zip(compress(keys, floats), rows, strict=True))
    others = dict(frame.iloc[:, ~floats].items())
    return ForeignSource(columns | others, keys, len(frame), frame.index)


def from_mapping(columns: Mapping[Any, Any]) -> ForeignSource:
    """Return named columns. pandas Series are paired by their indexes, as pandas pairs them."""
    pandas_types = {
        cls
        for cls in set(map(type, columns.values()))
        if cls.__name__ == "Series" and hasattr(cls, "reindex")
    }
    indexes = {key: one.index for key, one in columns.items() if type(one) in pandas_types}
    first, usual = next(iter(indexes.items()), (None, None))
    odd = next((key for key, index in indexes.items() if not index.equals(usual)), None)
    if odd is None:
        return ForeignSource(dict(columns), list(columns))
    if len(indexes) < len(columns) or not all(index.is_unique for index in indexes.values()):
        raise LeastwiseError(
            f"columns {first!r} and {odd!r} are Series with different indexes, so it is not clear "
            "which values share a row. Give them one index, or use .to_numpy() on each."
        )
    import pandas as pd

    return from_frame(pd.DataFrame(dict(columns)))


def comes_from(package: str, value: object) -> bool:
    """Tell whether a value's class, or an ancestor, is a package's, without importing that."""
    return any(cls.__module__.partition(".")[0] == package for cls in type(value).__mro__)


def _name(key: object) -> str:
    return "_".join(str(level) for level in key if level != "") if type(key) is tuple else str(key)


def _is_column(values: object) -> bool:
    scalar = isinstance(values, str | bytes | Mapping | set) or getattr(values, "ndim", 1) == 0
    return isinstance(values, Sized) and not scalar


def _series(name: str, values: Any, from_pandas: bool) -> pl.Series:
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
    return _from_objects(name, list(values))


def _from_arrow(values: Any, from_pandas: bool) -> pl.Series:
    chunks, coded = getattr(values, "chunks", [values]), hasattr(values.type, "index_type")
    return from_arrow(values, stated_order(chunks, from_pandas=from_pandas) if coded else None)


def _from_numpy(name: str, array: Any) -> pl.Series:
    if hasattr(array, "mask"):
        return _masked(_from_numpy(name, array.data), np.ma.getmaskarray(array))
    dtype = array.dtype
    if dtype.kind in "OUT":
        return _from_objects(name, array.tolist())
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


def _from_objects(name: str, values: list[Any]) -> pl.Series:
    types = set(map(type, values)) - {type(None)}
    if types in ({str}, {float}, {bool}, set()):
        return pl.Series(values)
    values = [None if _is_gap(value) else _plain(value) for value in values]
    types = set(map(type, values)) - {type(None)}
    families = {_family(cls) for cls in types}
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


def _has_long_integers(values: Any) -> bool:
    if (
        isinstance(values, pl.Series)
        or str(getattr(values, "dtype", "object")) != "object"
        or comes_from("pyarrow", values)
    ):
        return False
    return any(
        isinstance(value, int | Decimal) and not _is_gap(value) and abs(float(value)) >= 2**53
        for value in values
    )


def _is_gap(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def _plain(value: object) -> object:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    return value.item() if isinstance(value, np.generic) else value


def _family(cls: type) -> str | None:
    return next((name for name, base in _FAMILIES.items() if issubclass(cls, base)), None)


def _mixture(name: str, values: list[Any]) -> LeastwiseError:
    families = {row: _family(type(value)) for row, value in enumerate(values) if value is not None}
    usual = max(_FAMILIES, key=list(families.values()).count)
    row = next(row for row, family in families.items() if family != usual)
    reason = (
        f"stands among {usual}. Give the column one type."
        if families[row]
        else "is not a single number, text, truth value or date."
    )
    return misfit(name, row_place(row), str(values[row]), reason)


def _masked(column: pl.Series, mask: Any) -> pl.Series:
    return column.set(pl.Series(mask), None) if mask.any() else column
