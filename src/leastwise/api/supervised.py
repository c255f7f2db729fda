"""Predictors, response and weights given apart, as one table with one formula."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.api.fit import Fit
from leastwise.arrays import Floats
from leastwise.design.response import way_back
from leastwise.errors import LeastwiseError
from leastwise.estimators.coefficients import Predictor
from leastwise.formula.parser import parse_formula
from leastwise.formula.syntax import names_in, quoted
from leastwise.passes.runner import Runner
from leastwise.passes.threads import map_in_order
from leastwise.tables.frames import FrameSource, FrameTable, copied
from leastwise.tables.opening import open_source
from leastwise.tables.source import (
    Batch,
    Conventions,
    Kind,
    OriginalSource,
    Source,
    Table,
    even_cuts,
)

_RESPONSE = "the response"
# A tile stays in the cache while it is turned round; a task repays handing it to a thread.
_TILE_CELLS, _TASK_CELLS = 2**14, 2**21


def response_column(formula: str) -> tuple[str, str]:
    """Return a whole formula, and the column for which a separate response stands."""
    response = parse_formula(formula)[0]
    if response is None:
        return f"{quoted(_RESPONSE)} {formula.strip()}", _RESPONSE
    way_back(response, "original")  # refuses a response that predictions could not return to
    return formula, names_in(response)[0]


class _Attached(OriginalSource):
    def __init__(self, predictors: Source, others: Source, own: bool) -> None:
        self.parts, self.own = (others, predictors), own
        self.name, self.index_columns = predictors.name, predictors.index_columns
        self.columns = list(dict.fromkeys([*predictors.columns, *others.columns]))

    def _read(self, wanted: Mapping[str, Kind], known: Mapping[str, Conventions] | None) -> Table:
        added = {name: kind for name, kind in wanted.items() if name in self.parts[0].columns}
        rest = {name: kind for name, kind in wanted.items() if name not in added}
        tables = [
            part.read(asked) if known is None else part.read_like(asked, known)
            for part, asked in zip(self.parts, (added, rest), strict=True)
            if asked
        ]
        frames = [_gathered(table) for table in tables]
        if len({frame.height for frame in frames}) > 1:
            raise LeastwiseError(f"y has {frames[0].height} rows, but X has {frames[1].height}.")
        frame = frames[0].hstack(frames[1]) if len(frames) > 1 else frames[0]
        return FrameTable(
            frame if self.own else copied(frame),
            {name: kind for table in tables for name, kind in table.kinds.items()},
            len(self.columns),
            notes=[note for table in tables for note in table.notes],
            stamps=(),
            conventions={name: one for table in tables for name, one in table.conventions.items()},
        )


def attached(predictors: Any, others: Mapping[str, Any]) -> Source:
    """Put more columns beside a table of any kind, in place of any of the same name.

    What is read is a copy, so that the caller may go on to change either.
    """
    return _Attached(open_source(predictors), open_source(others), own=False)


def attached_to_matrix(matrix: Any, names: Sequence[str], others: Mapping[str, Any]) -> Source:
    """The same for an array, whose one copy is also what puts it in columns."""
    columns = np.empty(matrix.shape[::-1], np.float32 if matrix.dtype == np.float32 else np.float64)
    tile = len(matrix) if matrix.flags.f_contiguous else max(_TILE_CELLS // len(columns), 64)

    def turn(span: tuple[int, int]) -> None:
        for start in range(span[0], end := sum(span), tile):
            rows = slice(start, min(start + tile, end))
            columns[:, rows] = matrix[rows].T

    list(map_in_order(turn, even_cuts(len(matrix), max(_TASK_CELLS // len(columns), 64))))
    copies = {name: np.array(values) for name, values in others.items()}
    predictors = dict(zip(names, columns, strict=True))
    return _Attached(FrameSource(pl.DataFrame(predictors)), open_source(copies), own=True)


def predictions(fit: Fit, data: Any) -> Floats:
    """Return a number in the response's units for each complete row; an aliased estimate is 0."""
    predictor = replace(fit._estimate.predictor, relations=None, unseen=None)
    recipe, source = predictor.recipe, open_source(data)
    table = recipe.read(source, recipe.formula.predictors)
    values = Runner().stream(table, partial(_predicted, predictor), recipe.layout.response)
    return way_back(recipe.formula.response, "original")(np.concatenate([[], *values]))


def _predicted(predictor: Predictor, batch: Batch) -> Floats:
    recipe = predictor.recipe
    rows = recipe.row_filter(recipe.formula.predictors)(batch)
    values = np.full(batch.frame.height, np.nan)
    columns = predictor.columns(rows, response=False)
    values[rows.positions - batch.start] = 0.0 - predictor.residuals(columns)
    return values


def _gathered(table: Table) -> pl.DataFrame:
    if table.held is not None:
        return table.held
    return pl.concat([batch.frame for batch in table.batches()], how="vertical_relaxed")
