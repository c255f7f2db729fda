"""Columns which suggest that shuffled folds flatter a model: dates, and labels of groups."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.formula.syntax import names_in
from leastwise.frame.labels import without_nan
from leastwise.frame.level_index import coded
from leastwise.frame.names import sounds_like_time, sounds_like_unit
from leastwise.frame.ranks import explained_by, ranks
from leastwise.frame.rows import as_numbers
from leastwise.model.model import Model
from leastwise.tables.cells.stored_values import TEXT_TYPES
from leastwise.tables.cells.units import common_unit
from leastwise.tables.source import Kind, Source, Table, nameless

_MOST_UNUSED = 30
_FEWEST_GROUPS = 5
# Text that no name marks as a unit is taken for one if it has many labels, with few rows each.
_MANY_GROUPS, _FEW_ROWS = 30, 20
# The share of the target's variance that must lie between the groups.
_ALIKE = 0.1


@dataclass(frozen=True)
class Dependence:
    time: str | None = None
    groups: str | None = None


def find_dependence(model: Model, table: Table, source: Source) -> Dependence:
    """Look at the first rows of the model's columns, and of those that it does not use."""
    rule, target = model.options.fold_rule, names_in(model.recipe.formula.response)[0]
    if rule.time is not None or rule.groups is not None:
        return Dependence()
    time, groups = None, next(iter(model.recipe.formula.grouping_columns), None)
    for name, frame in _first_rows(table, source, target):
        column = frame.get_column(name)
        dated = column.dtype in (pl.Date, pl.Datetime)
        if dated or (column.dtype.is_numeric() and sounds_like_time(name)):
            time = time or (name if column.n_unique() > 2 else None)
        elif groups is None and _groups_alike(name, column, frame.get_column(target)):
            groups = name
    return Dependence(time, groups)


def _first_rows(table: Table, source: Source, target: str) -> Iterator[tuple[str, pl.DataFrame]]:
    frame = next(table.batches()).frame
    yield from ((name, frame) for name in table.kinds if name != target)
    for name in source.columns_besides(table.kinds)[:_MOST_UNUSED]:
        with suppress(LeastwiseError):
            yield name, next(source.read({name: Kind.ANY, target: Kind.ANY}).batches()).frame


def _groups_alike(name: str, column: pl.Series, target: pl.Series) -> bool:
    named, text = sounds_like_unit(name), column.dtype in TEXT_TYPES
    if not (text or (named and column.dtype.is_numeric())) or not target.dtype.is_numeric():
        return False
    if text and not named and common_unit(nameless(column).cast(pl.String)):
        return False  # a measurement, such as 74 bhp
    known = without_nan(column).is_not_null().to_numpy() & np.isfinite(as_numbers(target))
    labels, codes = coded(nameless(column).filter(known))
    many_small = len(labels) >= max(_MANY_GROUPS, len(codes) / _FEW_ROWS)
    if not _FEWEST_GROUPS <= len(labels) <= 0.75 * len(codes) or not (named or many_small):
        return False
    return bool(explained_by(codes, ranks(as_numbers(target)[known])) >= _ALIKE)
