"""Tables that are not Polars': mappings of columns, pandas frames and Arrow tables."""

from collections.abc import Mapping, Sequence, Sized
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from leastwise.caching import cached_property
from leastwise.errors import LeastwiseError
from leastwise.tables.arrow import pandas_index
from leastwise.tables.conversion import (
    as_series,
    comes_from,
    family,
    from_objects,
    has_long_integers,
    is_gap,
)
from leastwise.tables.frames import MemorySource
from leastwise.tables.source import Kind, refuse_repeats, row_place


class ForeignSource(MemorySource):
    """Anything that gives a column for a key: a mapping, a pandas frame, an Arrow table."""

    def __init__(
        self, data: Any, keys: Sequence[object], height: int | None = None, index: Any = None
    ) -> None:
        names = [_name(key) for key in keys]
        refuse_repeats(names, self.name)
        self._data, self._keys = data, dict(zip(names, keys, strict=True))
        self.index, self.index_names = index, getattr(index, "names", ())
        pandas = data.schema.pandas_metadata if comes_from("pyarrow", data) else None
        self._from_pandas = bool(pandas)
        if height is None:
            lengths = (len(data[key]) for key in keys if _is_column(data[key]))
            height = next(lengths, min(len(keys), 1))
        super().__init__(names, height)
        self.index_columns = list(dict.fromkeys([*self.index_columns, *pandas_index(pandas)]))
        if index is not None and not _counts_rows(index):
            self._place = partial(_indexed_place, index)

    @cached_property
    def row_labels(self) -> pl.Series | None:
        if self.index is None or _counts_rows(self.index):
            return None
        if self.index.nlevels == 1:
            with suppress(LeastwiseError):
                return as_series("index", self.index, False).alias("index")
        return pl.Series("index", [_index_text(label) for label in self.index], pl.String)

    def column(self, name: str, kind: Kind) -> pl.Series:
        values = self._data[self._keys[name]]
        if (
            type(values) is np.ndarray
            and values.dtype == np.float64
            and values.shape == (self.height,)
        ):
            return pl.Series(name, values)  # a wide table has little else
        if _is_single(values):
            one = values[()] if isinstance(values, np.ndarray) else values
            return from_objects(name, [one]).gather(np.zeros(self.height, np.intp))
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
            column = as_series(name, values, self._from_pandas)
        except LeastwiseError:
            if kind is not Kind.VERBATIM:
                raise
            return pl.Series([None if is_gap(value) else str(value) for value in values])
        if kind is Kind.LABEL and column.dtype == pl.Float64 and has_long_integers(values):
            return pl.Series([None if is_gap(value) else str(value) for value in values])
        return column

    def _titles(self) -> Any:
        if self.index is not None and self.index.dtype.kind == "O":
            return self.index.get_level_values(0)
        first = self._data[next(iter(self._keys.values()))]
        if _is_column(first) and len(first) == self.height:
            return getattr(first, "array", first)
        return ()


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
        return ForeignSource(dict(columns), list(columns), index=usual)
    if len(indexes) < sum(map(_is_column, columns.values())) or not all(
        index.is_unique for index in indexes.values()
    ):
        raise LeastwiseError(
            f"columns {first!r} and {odd!r} are Series with different indexes, so it is not clear "
            "which values share a row. Give them one index, or use .to_numpy() on each."
        )
    import pandas as pd

    return from_frame(pd.DataFrame(dict(columns)))


def paired_with(index: Any, name: str, values: Any) -> Any:
    """Return a pandas column in the order of a table's rows, which may have no `index`."""
    own = getattr(values, "index", None)
    if own is None or (index is not None and own.equals(index)):
        return values
    if index is None and (own.dtype.kind not in "iu" or own.is_monotonic_increasing):
        return values
    if index is not None and own.is_unique and index.isin(own).all():
        return values.reindex(index)
    raise LeastwiseError(
        f"the index of {name} does not match the rows of the data, so it is not clear which value "
        "is whose. Give both one index, or use .to_numpy() to pair them by position."
    )


def _name(key: object) -> str:
    return "_".join(str(level) for level in key if level != "") if type(key) is tuple else str(key)


def _counts_rows(index: Any) -> bool:
    return getattr(index, "start", None) == 0 and index.step == 1


def _index_text(label: object) -> str:
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _indexed_place(index: Any, row: int) -> str:
    text = _index_text(label := index[row])
    return f"{row_place(row)} (index {repr(text) if isinstance(label, str | tuple) else text})"


def _is_single(value: object) -> bool:
    return is_gap(value) or family(type(value)) is not None or getattr(value, "ndim", 1) == 0


def _is_column(values: object) -> bool:
    scalar = isinstance(values, str | bytes | Mapping | set) or getattr(values, "ndim", 1) == 0
    return isinstance(values, Sized) and not scalar
