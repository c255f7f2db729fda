"""Parts of a table, chosen as it is read, so that no file is copied."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Indices, Mask
from leastwise.caching import cached_property
from leastwise.errors import LeastwiseError, counted, is_number
from leastwise.frame.rows import RowFilter, Rows
from leastwise.passes.fold_rule import FoldRule
from leastwise.passes.folds import PAGE_ROWS, ByShare, FoldMaker, Folds
from leastwise.passes.runner import Runner
from leastwise.tables.filtered import Filtered
from leastwise.tables.source import Batch, Kind, Known, Source, Table, nameless, row_place


class Part(Source):
    """Some rows of a table, usable wherever `data` is."""

    def __init__(self, whole: Source, choose: Callable[[Batch], Mask], rows: int) -> None:
        self._whole, self._choose, self._rows = whole, choose, rows
        self.name, self.paths = f"a part of {whole.name}", whole.paths
        self.columns, self.index_columns = whole.columns, whole.index_columns

    def __len__(self) -> int:
        return self._rows

    def __repr__(self) -> str:
        return f"<{counted(self._rows, 'row')} of {self._whole.name}>"

    @cached_property
    def row_labels(self) -> pl.Series | None:
        if (labels := self._whole.row_labels) is None:
            return None
        return labels.filter(self._choose(Batch(labels.to_frame(), 0, row_place)))

    def read(self, wanted: Mapping[str, Kind], known: Known = None) -> Table:
        return Filtered(self._whole.read(wanted, known), self._choose)

    def collect(self) -> pl.DataFrame:
        """Return the rows as a frame."""
        kinds = dict.fromkeys(self.columns, Kind.LABEL)
        table = self._whole.read(kinds)
        if measured := [name for name in kinds if _only_padded(self._whole, table, name)]:
            table = self._whole.read(kinds | dict.fromkeys(measured, Kind.NUMBER))
        batches = Filtered(table, self._choose).batches()
        return pl.concat([batch.frame for batch in batches], how="vertical_relaxed")


class RowsAt(Part):
    """The rows at some positions, in the table's order."""

    def __init__(self, whole: Source, positions: Indices) -> None:
        super().__init__(whole, self._holds, len(positions))
        self.positions = positions

    def origins(self, rows: Indices) -> Indices:
        return self._whole.origins(self.positions[rows])

    def _holds(self, batch: Batch) -> Mask:
        return np.isin(Rows(batch).positions, np.asarray(self.positions))


def _only_padded(source: Source, table: Table, name: str) -> bool:
    """Tell measurements such as 2.50 and 3.1 from codes, which would merge as numbers."""
    if table.kinds[name] is not Kind.TEXT or not source.paths:
        return False
    seen = []
    for batch in table.batches():
        cells = nameless(batch.frame[name]).drop_nulls().unique()
        if (
            cells.dtype != pl.String
            or not cells.str.contains(r"^-?(0|[1-9]\d{0,14})(\.\d+)?$").all()
        ):
            return False
        seen.append(cells)
    cells = pl.concat(seen).unique()
    return cells.str.contains(r"\.\d+0$").any() and cells.cast(pl.Float64).n_unique() == len(cells)


def split(source: Source, shares: Any, rule: FoldRule) -> tuple[Part, ...]:
    seed, groups, time = rule.seed, rule.groups, rule.time
    if time is not None and seed:
        raise LeastwiseError("the order of time is not random, so it takes no seed.")
    valid = isinstance(shares, Sequence | np.ndarray) and len(shares) in (2, 3)
    if not (valid and all(is_number(s) and s > 0 for s in shares) and abs(sum(shares) - 1) < 1e-9):
        raise LeastwiseError(
            f"give two or three positive shares that add up to 1, as (0.8, 0.2); got {shares!r}."
        )
    column = groups or time
    table = source.read({column: Kind.LABEL} if column else {source.columns[0]: Kind.VERBATIM})
    maker = FoldMaker(table, Runner(), rule)
    if not maker.rows:
        raise LeastwiseError("the data have no rows.")
    if time is not None and any(RowFilter((time,))(b).incomplete for b in table.batches()):
        raise LeastwiseError(
            f"column {time!r} has gaps, and such rows are neither earlier nor later. "
            "Leave them out first."
        )
    rows, draw = maker.rows, _by_position(maker.in_shares(list(shares)), table)
    sizes = np.zeros(len(shares), np.intp)
    for start in range(0, rows, PAGE_ROWS):
        sizes += np.bincount(draw(start, min(start + PAGE_ROWS, rows)), minlength=len(shares))
    if not sizes.all():
        units = "groups" if groups else "times" if time else "rows"
        raise LeastwiseError(
            f"there are too few {units} for the share "
            f"{shares[int(sizes.argmin())]:g} to get one. Give it more."
        )
    return tuple(Part(source, partial(_in_part, draw, i), int(n)) for i, n in enumerate(sizes))


def _in_part(draw: Callable[[int, int], Any], part: int, batch: Batch) -> Mask:
    return np.asarray(np.equal(draw(batch.start, batch.start + batch.frame.height), part))


def _by_position(folds: Folds, table: Table) -> Callable[[int, int], Any]:
    """A part is read without the column that dealt it, so each row's part is kept, in a byte."""
    if isinstance(folds, ByShare):
        return folds.between
    parts = np.concatenate([folds(batch).astype(np.int8) for batch in table.batches()])
    return lambda start, stop: parts[start:stop]
