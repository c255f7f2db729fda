"""Learn what fills the gaps in a model's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.design.layout import subject
from leastwise.design.repairs import Repairs
from leastwise.design.request import Request
from leastwise.design.spellings import is_factor
from leastwise.formula.functions import MISSING, is_smooth
from leastwise.formula.syntax import Call, Name, names_in, walk
from leastwise.frame.quantiles import QuantileSearch, QuantileSketch
from leastwise.frame.rows import RowFilter, as_numbers, count_gaps
from leastwise.passes.runner import Runner
from leastwise.tables.source import Batch, Kind, Table


def learn_fills(request: Request, table: Table, runner: Runner) -> tuple[Request, Repairs]:
    """Find the medians, and add an indicator for each column whose gaps are not a level."""
    formula, row_filter = request.formula, request.row_filter
    computed = [
        node
        for node in (*formula.variables, *formula.slope_variables)
        if not is_smooth(node)
        and not (is_factor(node, table.kinds) and isinstance(subject(node), Name))
    ]
    names = [name for name in names_in(*computed) if name in request.filled]
    gaps, rows = runner.total(table, partial(_gaps, row_filter, request.filled))
    fills = dict.fromkeys(request.filled, 0.0)
    searches = {
        name: QuantileSearch((0.5,))
        for name in names
        if table.kinds[name] is not Kind.TEXT and gaps[name] < rows
    }
    while searches:
        sketches = runner.total(table, partial(_sketches, row_filter, searches))
        narrowed = {name: search.narrow(sketches[name]) for name, search in searches.items()}
        fills |= {name: search.quantiles()[0] for name, search in narrowed.items() if search.done}
        searches = {name: search for name, search in narrowed.items() if not search.done}
    # A lag is a column too, and its indicator must say that it is one.
    columns = {
        one.name: one for node in formula.variables for one in walk(node) if isinstance(one, Name)
    }
    mark_of = {name: Call(MISSING, (columns[name],)) for name in request.filled if gaps[name]}
    marks = [(mark_of[name],) for name in names if gaps[name]]
    marks = [mark for mark in marks if mark not in formula.terms]
    marked = formula.with_ordinary_terms([*formula.ordinary_terms, *marks])
    unmarked = (name for name, mark in mark_of.items() if mark not in formula.variables)
    repairs = Repairs(fills, imputed=tuple(unmarked))
    return replace(request, formula=marked), repairs


def _gaps(row_filter: RowFilter, names: Sequence[str], batch: Batch) -> tuple[dict[str, int], int]:
    rows = row_filter(batch)
    return count_gaps(names, rows), len(rows)


def _sketches(
    row_filter: RowFilter, searches: Mapping[str, QuantileSearch], batch: Batch
) -> dict[str, tuple[QuantileSketch, ...]]:
    rows = row_filter(batch)
    columns = {name: as_numbers(rows.series(name)) for name in searches}
    return {name: searches[name].summarise(x[~np.isnan(x)]) for name, x in columns.items()}
