"""`lag` and `diff`: further columns, made before any row is dropped.

Any row may be another's neighbour, so the times, the series and the columns that are looked back
at are held in memory. All other columns are still streamed.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leastwise.arrays import Indices
from leastwise.caching import cached_property
from leastwise.design.evaluate import Evaluator, kind_of
from leastwise.design.smooths import margin_values
from leastwise.errors import LeastwiseError
from leastwise.formula.functions import LAG, settings
from leastwise.formula.syntax import Lagged, Name, Node, names_in, unwrapped, walk
from leastwise.formula.terms import Formula
from leastwise.frame.labels import without_nan
from leastwise.frame.rows import RowFilter, Rows
from leastwise.frame.time.clock import Clock
from leastwise.frame.time.timeline import Places, Timeline
from leastwise.tables.attached import Attached
from leastwise.tables.frames import gathered
from leastwise.tables.source import Batch, Conventions, Kind, Source, Table

_PURPOSE = "a lag"

Frame = dict[str, pl.Series]


@dataclass(frozen=True)
class Lags:
    """A formula's lags, with the last training rows, into which new rows look back."""

    nodes: tuple[Lagged, ...]
    """Each comes after those within it."""
    timeline: Timeline
    kinds: Mapping[str, Kind]
    """Of the times, the series, and the columns that are looked back at."""
    conventions: Mapping[str, Conventions]
    latest: Mapping[str, pl.Series]

    @classmethod
    def of(
        cls,
        nodes: Sequence[Lagged],
        table: Table,
        time: str,
        series: Sequence[str],
        response: Node,
        clock: Clock | None = None,
    ) -> "Lags":
        """A series ends where its response does."""
        batch = gathered(table)
        rows = RowFilter((*series, time, *inputs_of(response)))(batch)
        if not len(rows):
            raise LeastwiseError(f"no row has both a {time!r} and a response.")
        timeline = Timeline.of(rows, time, series, clock)
        depth = max(map(reach_of, nodes))
        late = np.flatnonzero(timeline.places(Rows(batch)).steps > -depth)
        latest = {name: column.gather(late) for name, column in _columns_of(batch).items()}
        return cls(tuple(nodes), timeline, dict(table.kinds), dict(table.conventions), latest)

    def values_in(self, table: Table) -> Frame:
        """Return each lag in the table that these were made from."""
        batch = gathered(table)
        return self.values(batch, self.timeline.neighbours(Rows(batch), _PURPOSE))

    @cached_property
    def depth(self) -> int:
        """The most steps that any of them looks back."""
        return max(map(reach_of, self.nodes))

    def are_in(self, source: Source) -> bool:
        return all(node.name in source.columns for node in self.nodes)

    def added_to(self, source: Source) -> Source:
        """Return some data with the lags as columns, unless they have those already."""
        if self.are_in(source):
            return source
        batch, places, count = self.with_latest(source)
        values = self.values(batch, places)
        return Attached(source, {name: column[:count] for name, column in values.items()})

    def with_latest(self, source: Source) -> tuple[Batch, Places, int]:
        """Return so many new rows, and after them the training rows that they do not replace.

        A column that is only looked back at may be left out of the new rows.
        """
        for name in self.timeline.names:
            source.find(name)
        given = {name: kind for name, kind in self.kinds.items() if source.match(name) is not None}
        batch = gathered(source.read(given, self.conventions))
        new, count = _columns_of(batch), batch.frame.height
        places = self.timeline.neighbours(Rows(batch), _PURPOSE)
        before = self.timeline.places(Rows.of_frame(pl.DataFrame(self.latest)))
        same, kept = before.find(places), np.flatnonzero(places.find(before) < 0)
        both = {}
        for name, old in self.latest.items():
            own = taken(old, same)
            if name in new:
                own, known = _of_one_type(new[name], own)
                own = own.fill_null(known)
            both[name] = pl.concat(_of_one_type(own, old.gather(kept)))
        rows = Rows(Batch(pl.DataFrame(both), 0, batch.place))
        return rows.batch, self.timeline.places(rows), count

    def values(self, batch: Batch, places: Places) -> Frame:
        """Return each lag in some rows, which look back only at each other."""
        columns, kinds, found = _columns_of(batch), dict(self.kinds), Frame()
        for node in self.nodes:
            rows = Rows(replace(batch, frame=pl.DataFrame(columns | found)))
            evaluator = Evaluator(rows, kinds, self.conventions, {}, precise=False)
            operand = unwrapped(node.call.arguments[0])
            earlier = places.find(places, settings(node.call)["steps"])
            if node.call.function == LAG:
                kinds[node.name] = kind_of(operand, kinds)
                own = margin_values(evaluator, operand, as_levels=True)
                found[node.name] = taken(pl.Series(own), earlier)
            else:
                kinds[node.name] = Kind.NUMBER
                numbers = np.append(margin_values(evaluator, operand, as_levels=False), np.nan)
                found[node.name] = pl.Series(numbers[:-1] - numbers[earlier], nan_to_null=True)
        return found


def lags_in(nodes: Iterable[Node]) -> list[Lagged]:
    """Return the lags in some expressions, each after those within it."""
    found: list[Lagged] = []
    for one in (one for node in nodes for one in walk(node) if isinstance(one, Lagged)):
        found += [*lags_in([one.call]), one]
    return list(dict.fromkeys(found))


def inputs_of(*nodes: Node) -> list[str]:
    """Return the table's own columns that some expressions use, now or at earlier times."""
    lags = lags_in(nodes)
    names = names_in(*nodes, *(one.call for one in lags))
    return [name for name in names if all(name != one.name for one in lags)]


def reach_of(node: Node) -> int:
    """Return the most steps that an expression looks back."""
    lags = (one for one in walk(node) if isinstance(one, Lagged))
    return max((settings(one.call)["steps"] + reach_of(one.call) for one in lags), default=0)


def own_lag(formula: Formula, column: str) -> float:
    """Return the fewest steps back at which the terms use a column; infinity if they never do."""
    uses = (_nearest_use(node, column) for node in (*formula.variables, *formula.offsets))
    return min(uses, default=np.inf)


def response_lag(formula: Formula) -> float:
    """Return the fewest steps back at which the terms look at the response, if they look back."""
    lags = (own_lag(formula, name) for name in inputs_of(formula.response))
    return min((steps for steps in lags if steps > 0), default=np.inf)


def _nearest_use(node: Node, column: str) -> float:
    steps = [np.inf]
    for one in walk(node):
        if isinstance(one, Lagged):
            own = settings(one.call)["steps"] if one.call.function == LAG else 0
            steps.append(own + _nearest_use(one.call, column))
        elif isinstance(one, Name) and one.name == column:
            steps.append(0)
    return min(steps)


def taken(column: pl.Series, rows: Indices) -> pl.Series:
    """Gather some rows, with a gap for each -1."""
    return column.gather(pl.Series(rows).set(pl.Series(rows < 0), None))


def _columns_of(batch: Batch) -> Frame:
    return {column.name: without_nan(column) for column in batch.frame.get_columns()}


def _of_one_type(first: pl.Series, second: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Two tables may store one column differently."""
    if first.dtype == second.dtype:
        return first, second
    if first.dtype.is_temporal():
        dtype = second.dtype if first.dtype == pl.Date else first.dtype
    elif first.dtype.is_integer() and second.dtype.is_integer():
        dtype = pl.Int64()
    else:
        dtype = pl.Float64() if first.dtype.is_numeric() else pl.String()
    return first.cast(dtype), second.cast(dtype)
