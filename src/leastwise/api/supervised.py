"""scikit-learn's X and y, as one table with one formula."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.response import way_back
from leastwise.formula.parser import parse_formula
from leastwise.formula.syntax import names_in, quoted
from leastwise.passes.threads import map_in_order
from leastwise.tables.attached import Attached
from leastwise.tables.frames import FrameSource, FrameTable, copied
from leastwise.tables.opening import open_source
from leastwise.tables.source import Kind, Known, Source, Table, even_cuts

_RESPONSE = "the response"
# A tile stays in the cache while it is turned round; a task repays handing it to a thread.
_TILE_ENTRIES, _TASK_ENTRIES = 2**15, 2**21


def response_column(formula: str) -> tuple[str, str]:
    """Return a whole formula, and the column for which a separate response stands."""
    response = parse_formula(formula)[0]
    if response is None:
        return f"{quoted(_RESPONSE)} {formula.strip()}", _RESPONSE
    way_back(response, "original")  # refuses a response that predictions could not return to
    return formula, names_in(response)[0]


class _Snapshot(Attached):
    """What is read is in memory of its own, so the caller may go on to change the data."""

    def __init__(self, source: Source, columns: Mapping[str, Any], *, shared: bool) -> None:
        super().__init__(source, columns)
        self._shared = shared

    def read(self, wanted: Mapping[str, Kind], known: Known = None) -> Table:
        table = super().read(wanted, known)
        if not isinstance(table, FrameTable) or table.stamps is not None:
            return table
        return replace(table, frame=copied(table.frame) if self._shared else table.frame, stamps=())


def attached(predictors: Any, others: Mapping[str, Any]) -> Source:
    """Return a copy of a table with more columns beside it, in place of any of the same name."""
    return _Snapshot(open_source(predictors), others, shared=True)


def attached_to_matrix(matrix: Any, names: Sequence[str], others: Mapping[str, Any]) -> Source:
    """The same for an array, whose one copy is also what puts it in columns."""
    columns = np.empty(matrix.shape[::-1], np.float32 if matrix.dtype == np.float32 else np.float64)
    tile = len(matrix) if matrix.flags.f_contiguous else max(_TILE_ENTRIES // len(columns), 64)

    def turn(span: tuple[int, int]) -> None:
        for start in range(span[0], end := sum(span), tile):
            rows = slice(start, min(start + tile, end))
            columns[:, rows] = matrix[rows].T

    list(map_in_order(turn, even_cuts(len(matrix), max(_TASK_ENTRIES // len(columns), 64))))
    frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
    return _Snapshot(FrameSource(frame), others, shared=False)
