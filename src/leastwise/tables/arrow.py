"""Arrow's columns, with what Polars would lose: the order of categories, and odd time zones."""

import re
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

import polars as pl

from leastwise.tables.cells.stored_values import as_text
from leastwise.tables.cells.zones import in_own_zone

_OFFSET = re.compile(r"([+-])(\d\d):(\d\d)")


def from_arrow(values: Any, order: pl.DataType | None) -> pl.Series:
    """Return an array or a chunked one as a column; `order` is a dictionary's, if it has one."""
    if hasattr(values.type, "index_type"):
        chunks = getattr(values, "chunks", [values])
        texts = [
            as_text(_levels(chunk.dictionary)).gather(pl.Series(chunk.indices)) for chunk in chunks
        ]
        return pl.concat([pl.Series(dtype=pl.String), *texts]).cast(order or pl.Categorical)
    if offset := _OFFSET.fullmatch(getattr(values.type, "tz", None) or ""):
        moments = pl.Series(values.cast(f"timestamp[{values.type.unit}]"))
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return in_own_zone(moments, moments + (ahead if offset[1] == "+" else -ahead))
    return pl.Series(values)


def stated_order(chunks: Iterable[Any], *, from_pandas: bool) -> pl.Enum | None:
    """Return the categories of a dictionary column, if their order was meant or they are numbers.

    pandas keeps the order of any category. Others list unordered ones as they met them.
    """
    dictionaries: list[pl.Series] = []
    meant, previous = from_pandas, None
    for chunk in chunks:
        meant = meant or chunk.type.ordered
        if not meant and "string" in str(chunk.type.value_type):
            return None
        if previous is None or not chunk.dictionary.equals(previous):
            previous = chunk.dictionary
            dictionaries.append(_levels(previous).drop_nulls())
    if dictionaries and not meant:
        return sorted_levels(pl.concat(dictionaries))
    return pl.Enum(merged_order([as_text(levels).to_list() for levels in dictionaries]))


def sorted_levels(values: pl.Series) -> pl.Enum:
    return pl.Enum(as_text(values.unique().sort()).drop_nulls())


def merged_order(orders: Sequence[Sequence[str]]) -> list[str]:
    """Return one order of levels that keeps each of these; the earlier wins where they clash."""
    merged: list[str] = []
    for order in dict.fromkeys(map(tuple, orders)):
        known, waiting = set(merged), list[str]()
        before: dict[str, list[str]] = {}
        for level in order:
            if level in known:
                before[level], waiting = waiting, []
            else:
                waiting.append(level)
        merged = [each for level in merged for each in (*before.get(level, ()), level)] + waiting
    return merged


def pandas_index(metadata: Any) -> list[str]:
    """Return the columns in which pandas stored a frame's index."""
    return [name for name in (metadata or {}).get("index_columns", ()) if isinstance(name, str)]


def _levels(dictionary: Any) -> pl.Series:
    values = getattr(dictionary, "storage", dictionary)
    if not getattr(values.type, "num_fields", 0):
        return from_arrow(values, None)
    # As pandas.cut makes them.
    ends = [part.values() if isinstance(part, dict) else part for part in values.to_pylist()]
    return pl.Series([" to ".join(map(str, both)) for both in ends], dtype=pl.String)
