"""How much each row matters: its count, and a weight that may be computed from its columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import polars as pl

from leastwise.arrays import Indices
from leastwise.design.evaluate import Evaluator
from leastwise.errors import LeastwiseError
from leastwise.formula.functions import EXTREMES, ROW_WISE, check
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Call, Name, Node, names_in, walk
from leastwise.frame.rows import RowFilter
from leastwise.moments import double_double as dd
from leastwise.tables.frames import FrameTable
from leastwise.tables.repeated import Repeated
from leastwise.tables.source import Batch, Kind, Known, Source, Table, place_in

_NAME = r"[\w .-]+"  # sample-size is likelier a column than a difference


def weighed(source: Source, weights: object, counts: object = None) -> Source:
    """Return a source with any computed weights as a column, and any counted rows repeated."""
    if isinstance(weights, str) and source.match(weights) is None:
        source = _with_expression(source, weights, counts if isinstance(counts, str) else None)
    return Repeated(source, counts) if isinstance(counts, str) else source


def columns_behind(weights: str, source: Source) -> list[str]:
    """Return the columns that a source needs in order to give some weights."""
    with suppress(LeastwiseError):
        if source.match(weights) is None and not re.fullmatch(_NAME, weights):
            return names_in(parse_expression(weights))
    return [weights]


def _with_expression(source: Source, text: str, counts: str | None) -> Source:
    """What reads as no expression is left to be reported as a column that is not there."""
    node: Node = Name(text)
    with suppress(LeastwiseError):
        node = parse_expression(text)
    names = names_in(node)
    is_a_name = re.fullmatch(_NAME, text)
    if not names or isinstance(node, Name) or (is_a_name and not any(map(source.match, names))):
        return source
    for name in names:
        source.find(name)
    for call in walk(node):
        if isinstance(call, Call) and call.function not in (*ROW_WISE, *EXTREMES):
            raise LeastwiseError(
                f"weights are computed from each row alone, so {call.function}() cannot stand in "
                f"{text!r}. Add their values as a column."
            )
    check(text, node)
    return Computed(source, text, node, counts)


class Computed(Source):
    """A source with one more column, which is named by the expression that gives it."""

    def __init__(self, source: Source, text: str, node: Node, counts: str | None) -> None:
        self._source, self._text, self._node = source, text, node
        self._needed = RowFilter(
            tuple(dict.fromkeys([*names_in(node), *filter(None, [counts])])), counts
        )
        self.name, self.paths, self.columns = source.name, source.paths, [*source.columns, text]
        self.index_columns, self.index_names = source.index_columns, source.index_names
        self.row_labels = source.row_labels

    def origins(self, rows: Indices) -> Indices:
        return self._source.origins(rows)

    def read(self, wanted: Mapping[str, Kind], known: Known = None) -> Table:
        if self._text not in wanted:
            return self._source.read(wanted, known)
        others = {name: kind for name, kind in wanted.items() if name != self._text}
        inputs = dict.fromkeys(self._needed.required, Kind.AMOUNT)
        table = self._source.read(inputs | others, known)
        computed = _ComputedTable(table, self._text, self._node, self._needed, list(others))
        if not isinstance(table, FrameTable) or computed.held is None:
            return computed
        return replace(table, frame=computed.held, kinds=computed.kinds)


class _ComputedTable(Table):
    def __init__(
        self, table: Table, text: str, node: Node, needed: RowFilter, others: Sequence[str]
    ) -> None:
        self._needed = needed
        self._table, self._text, self._node, self._others = table, text, node, others
        self.kinds = {name: table.kinds[name] for name in others} | {text: Kind.NUMBER}
        self.notes, self.conventions = table.notes, table.conventions
        self.parsed, self.private = table.parsed, table.private
        if table.held is not None:
            self.held = self._frame(Batch(table.held, 0, partial(place_in, table)))

    def batches(self) -> Iterator[Batch]:
        for batch in self._table.batches():
            yield Batch(self._frame(batch), batch.start, batch.place)

    def count(self) -> int:
        return self._table.count()

    def pieces(self) -> Sequence[Table]:
        pieces = self._table.pieces()
        return [
            _ComputedTable(one, self._text, self._node, self._needed, self._others)
            for one in pieces
        ]

    def verify(self) -> bool:
        return self._table.verify()

    def _frame(self, batch: Batch) -> pl.DataFrame:
        """The weight has a gap wherever one of its columns has, or the row counts 0."""
        rows = self._needed(batch)
        evaluator = Evaluator(rows, self._table.kinds, self.conventions, {}, False)
        values = rows.scattered(dd.rounded(evaluator.numbers(self._node)))
        columns = {name: batch.frame.get_column(name) for name in self._others}
        return pl.DataFrame(columns | {self._text: pl.Series(values, nan_to_null=True)})
