"""A factor's codes where rows may have gaps, or levels that it never saw."""

import numpy as np
import polars as pl

from leastwise.arrays import Indices
from leastwise.design.levels import Levels, comparable, label, positions_among
from leastwise.tables.source import nameless

MISSING_LEVEL = "(missing)"


def without_nan(column: pl.Series) -> pl.Series:
    column = nameless(column)
    return column.fill_nan(None) if column.dtype.is_float() else column


def with_missing_level(levels: Levels) -> Levels:
    """Add a last level for gaps. All the levels are then text."""
    if MISSING_LEVEL in levels.values:
        return levels
    base = len(levels) if levels.coding == "sum" and levels.base == len(levels) - 1 else levels.base
    return Levels((*levels.labels, MISSING_LEVEL), levels.coding, base, levels.places)


def codes_among(levels: Levels, series: pl.Series) -> Indices:
    """Return each row's level, or -1. A gap has the level for gaps, if there is one."""
    series, gap = without_nan(series), MISSING_LEVEL in levels.values
    if not gap and not series.has_nulls():
        return positions_among(series, levels.values)
    codes = np.full(len(series), levels.values.index(MISSING_LEVEL) if gap else -1, np.intp)
    if len(present := series.drop_nulls()):
        if gap and (present.dtype.is_numeric() or present.dtype == pl.Boolean):
            found = (present := comparable(present)).unique()
            present = present.replace_strict(
                found, [label(value, levels.places) for value in found]
            )
        codes[series.is_not_null().to_numpy()] = positions_among(present, levels.values)
    return codes
