"""Predictors, response and weights given apart, as one table with one formula."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from leastwise.design.response import way_back
from leastwise.errors import LeastwiseError
from leastwise.formula.parser import parse_formula
from leastwise.formula.syntax import names_in, quoted
from leastwise.tables.frames import FrameSource
from leastwise.tables.opening import open_source
from leastwise.tables.source import Kind, Source, Table

_RESPONSE = "the response"


def response_column(formula: str) -> tuple[str, str]:
    """Return a whole formula, and the column for which a separate response stands."""
    response = parse_formula(formula)[0]
    if response is None:
        return f"{quoted(_RESPONSE)} {formula.strip()}", _RESPONSE
    way_back(response, "original")  # refuses a response that predictions could not return to
    return formula, names_in(response)[0]


class _Attached(Source):
    def __init__(self, predictors: Source, others: Source) -> None:
        self.parts = (others, predictors)
        self.name, self.index_columns = predictors.name, predictors.index_columns
        self.columns = list(dict.fromkeys([*predictors.columns, *others.columns]))

    def read(self, wanted: Mapping[str, Kind]) -> Table:
        own = {name: kind for name, kind in wanted.items() if name in self.parts[0].columns}
        rest = {name: kind for name, kind in wanted.items() if name not in own}
        frames = [
            pl.concat([batch.frame for batch in part.read(asked).batches()])
            for part, asked in zip(self.parts, (own, rest), strict=True)
            if asked
        ]
        if len({frame.height for frame in frames}) > 1:
            raise LeastwiseError(f"y has {frames[0].height} rows, but X has {frames[1].height}.")
        return FrameSource(frames[0].hstack(frames[1]) if rest else frames[0]).read(wanted)


def attached(predictors: Any, others: Mapping[str, Any]) -> Source:
    """Put more columns beside a table of any kind, in place of any of the same name."""
    return _Attached(open_source(predictors), open_source(others))
