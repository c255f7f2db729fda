"""A formula bound to a source: which columns to read, and how."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import polars as pl

from leastwise.arrays import Indices
from leastwise.caching import cached_property
from leastwise.design.lags import Lags, inputs_of, lags_in
from leastwise.design.layout import Layout, lay_out
from leastwise.errors import LeastwiseError
from leastwise.formula.expansion import expand
from leastwise.formula.functions import (
    DATE,
    DIFF,
    FACTORS,
    INTERACTION,
    LAG,
    MISSING,
    NUMBER,
    check,
    is_smooth,
)
from leastwise.formula.parser import parse_formula
from leastwise.formula.syntax import (
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    Prefix,
    children,
    names_in,
    walk,
    with_pi,
)
from leastwise.formula.terms import Formula
from leastwise.frame.rows import RowFilter
from leastwise.frame.time.timeline import not_times
from leastwise.tables.attached import Attached
from leastwise.tables.frames import FrameTable, gathered
from leastwise.tables.source import ColumnNames, Kind, Source, Table

_LONGEST_REMEMBERED = 300  # characters of a formula, plus columns of its table
_READ_AS = {NUMBER: Kind.MEASURE, DATE: Kind.DATE}


@dataclass(frozen=True)
class Request:
    formula: Formula
    wanted: Mapping[str, Kind]
    row_filter: RowFilter
    swept: frozenset[str]
    """The columns that only `.` names."""
    standalone: bool = False
    """Whether each term must be coded so that others can be dropped."""
    filled: tuple[str, ...] = ()
    """The columns whose gaps are to be filled."""
    wide: bool = False
    """Whether its estimator can do without a square matrix."""
    time: str | None = None
    lags: Lags | None = None
    lagged: Mapping[str, pl.Series] = field(default_factory=dict)
    """The lags' values in the source."""
    looked_at: FrameTable | None = None
    """The columns that they were made from."""

    def laid_out(self, states: Mapping[Node, Any]) -> Layout:
        return lay_out(self.formula, states, self.standalone) if states else self._stateless_layout

    @cached_property
    def _stateless_layout(self) -> Layout:
        return lay_out(self.formula, {}, self.standalone)

    def with_formula(self, formula: Formula) -> "Request":
        return self if formula is self.formula else replace(self, formula=formula)

    def ending_with(self, rows: Indices, series: Sequence[str]) -> "Request":
        """Return this for a fit of only some rows, whose forecasts start where those end."""
        if self.lags is None or self.looked_at is None:
            return self
        own = replace(self.looked_at, frame=self.looked_at.frame[rows])
        clock, time = self.lags.timeline.clock, self.lags.timeline.time
        lags = Lags.of(self.lags.nodes, own, time, series, self.formula.response, clock)
        return replace(self, lags=lags)

    def read(self, source: Source) -> Table:
        source = Attached(source, self.lagged) if self.lagged else source
        unused = self.time is not None and self.time not in self.formula.predictors
        return _with_dates(source, self.wanted, self.time if unused else None)


def bind(
    text: str,
    source: Source,
    weights: str | None = None,
    labels: Sequence[str] = (),
    unswept: Sequence[str] = (),
    gaps: str | None = None,
    *,
    wide: bool = False,
    time: str | None = None,
    series: Sequence[str] = (),
) -> Request:
    """`labels` are further columns to read, such as folds. `.` also leaves out the `unswept`."""
    is_short = isinstance(text, str) and len(text) + len(source.columns) <= _LONGEST_REMEMBERED
    request = (remembered if is_short else _bound)(
        text, source.names, weights, tuple(labels), tuple(unswept), gaps, wide, time
    )
    return _with_lags(request, source, series) if LAG in text or DIFF in text else request


def _bound(
    text: str,
    source: ColumnNames,
    weights: str | None,
    labels: tuple[str, ...],
    unswept: tuple[str, ...],
    gaps: str | None,
    wide: bool,
    time: str | None,
) -> Request:
    response, right = parse_formula(text)
    if "pi" in text and source.match("pi") is None:
        response, right = response and with_pi(response), with_pi(right)
    for node in walk(right):
        if isinstance(node, Call) and node.function in FACTORS:
            check(text, node, whole_term=True)  # before a setting is taken for a column
    may_lag = LAG in text or DIFF in text
    left = [] if response is None else inputs_of(response) if may_lag else names_in(response)
    weighting = [] if weights is None else [weights]
    mentioned = names_in(right)
    spelling: dict[str, str] = {}
    for name in (*left, *(inputs_of(right) if may_lag else mentioned)):
        if spelling.setdefault(column := source.find(name), name) != name:
            raise LeastwiseError(f"the formula spells column {column!r} in two ways; use one.")
    others: list[str] = []
    if any(isinstance(node, Dot) for node in walk(right)):
        taken = {*source.index_columns, *map(source.find, (*left, *labels, *weighting, *unswept))}
        others = [spelling.get(name, name) for name in source.columns if name not in taken]
    formula = expand(text, response, right, others)

    wanted = dict.fromkeys(weighting, Kind.NUMBER)
    _note_kinds(formula.response, Kind.AMOUNT, wanted)
    marks = [v for v in formula.variables if isinstance(v, Call) and v.function == MISSING]
    for root in formula.variables:
        if root not in marks:
            _note_kinds(root, Kind.ANY, wanted)
    for root in formula.offsets:
        _note_kinds(root, Kind.AMOUNT, wanted)
    absorbed = (name for factor in formula.absorbed for name in factor)
    if time is not None:
        wanted.setdefault(time, Kind.AMOUNT)
    wanted |= {
        name: Kind.LABEL for name in (*names_in(*marks), *absorbed, *labels) if name not in wanted
    }
    needed = {*names_in(formula.response, *formula.offsets), *weighting, *labels}
    needed.update(*formula.absorbed, *(names_in(*node.group) for node in formula.random))
    optional = formula.only_smoothed - needed
    # An indicator of gaps would be all 0 if its rows were dropped.
    fillable = names_in(*marks)
    if gaps == "fill":  # but not in an instrument, whose indicator a prediction would then need
        own = [term for term in formula.terms if term not in formula.instruments]
        fillable = [*replace(formula, terms=tuple(own)).predictors, *fillable]
    fillable = list(dict.fromkeys(fillable))
    filled = [name for name in fillable if name not in needed and name not in optional]
    optional.update(filled)
    row_filter = RowFilter(tuple(name for name in wanted if name not in optional), weights)
    swept = frozenset(others) - set(mentioned)
    return Request(formula, wanted, row_filter, swept, False, tuple(filled), wide, time)


# A loop fits one formula to many tables. Parsing it again would take a sixth of a small fit's time.
remembered = lru_cache(maxsize=16)(_bound)


def _with_lags(request: Request, source: Source, series: Sequence[str]) -> Request:
    formula, time = request.formula, request.time
    if not (nodes := lags_in([formula.response, *formula.variables, *formula.offsets])):
        return request
    if time is None:
        raise LeastwiseError(
            f"{nodes[0].name} needs to know which row comes before which. Name the column of times "
            "as time=, and for several series, the column that tells them apart as series=."
        )
    wanted = dict(request.wanted)
    for node in reversed(nodes):
        as_it_is = wanted[node.name] if node.call.function == LAG else Kind.AMOUNT
        _note_kinds(node.call.arguments[0], as_it_is, wanted)
    inputs = dict.fromkeys([*series, time, *inputs_of(formula.response, *nodes)])
    table = _with_dates(source, {name: wanted[name] for name in inputs}, time)
    whole = gathered(table)
    held = FrameTable(whole.frame, table.kinds, place=whole.place, conventions=table.conventions)
    lags = Lags.of(nodes, held, time, series, formula.response)
    return replace(request, lags=lags, lagged=lags.values_in(held), looked_at=held)


def _with_dates(source: Source, wanted: Mapping[str, Kind], time: str | None) -> Table:
    """A frame may hold its times as text."""
    table = source.read(wanted)
    if time is None or table.kinds[time] is not Kind.TEXT:
        return table
    try:
        return source.read({**wanted, time: Kind.DATE})
    except LeastwiseError:
        raise not_times(time) from None


def _note_kinds(node: Node, kind: Kind, wanted: dict[str, Kind]) -> None:
    """A column that is only ever taken as levels may mix words and numbers."""
    match node:
        case Name(name=name):
            wanted[name] = _serving_both(kind, wanted.get(name, kind))
            return
        case Call(function=function) if function in _READ_AS:
            kind = _READ_AS[function]
        case Call(function=function) if function in (*FACTORS, INTERACTION):
            kind = Kind.LABEL
        case Chain(rest=(("==" | "!=", Constant(value=str())),)):
            kind = Kind.LABEL
        case Chain(first=Name(), rest=(("==" | "!=", Constant() | Prefix(operand=Constant())),)):
            kind = Kind.CODE
        case _:
            kind = Kind.ANY if is_smooth(node) else Kind.AMOUNT
    for child in children(node):
        _note_kinds(child, kind, wanted)


def _serving_both(one: Kind, other: Kind) -> Kind:
    """A column that is used both as levels and as numbers is read as a plain term would be."""
    if one is other or other is Kind.NUMBER or other in _READ_AS.values():
        return other
    if one in _READ_AS.values():
        return one
    return Kind.AMOUNT if {one, other} == {Kind.AMOUNT, Kind.CODE} else Kind.ANY
