"""A formula bound to a source: which columns to read, and how."""

from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.errors import LeastwiseError
from leastwise.formula.functions import DATE, FACTORS, MISSING, NUMBER, check, is_smooth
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
from leastwise.formula.terms import Formula, expand
from leastwise.frame.rows import RowFilter
from leastwise.tables.source import Kind, Source

_READ_AS = {NUMBER: Kind.MEASURE, DATE: Kind.DATE}


@dataclass(frozen=True)
class Request:
    formula: Formula
    wanted: dict[str, Kind]
    row_filter: RowFilter
    swept: frozenset[str]
    """The columns that only `.` names."""
    standalone: bool = False
    """Whether each term must be coded so that others can be dropped."""
    filled: tuple[str, ...] = ()
    """The columns whose gaps are to be filled."""
    wide: bool = False
    """Whether its estimator can do without a square matrix."""


def bind(
    text: str,
    source: Source,
    weights: str | None = None,
    labels: Sequence[str] = (),
    unswept: Sequence[str] = (),
    gaps: str | None = None,
    wide: bool = False,
) -> Request:
    """`labels` are further columns to read, such as folds. `.` also leaves out the `unswept`."""
    response, right = parse_formula(text)
    if "pi" in text and source.match("pi") is None:
        response, right = response and with_pi(response), with_pi(right)
    for node in walk(right):
        if isinstance(node, Call) and node.function in FACTORS:
            check(text, node, whole_term=True)  # before a setting is taken for a column
    left = [] if response is None else names_in(response)
    weighting = [] if weights is None else [weights]
    mentioned = names_in(right)
    spelling: dict[str, str] = {}
    for name in (*left, *mentioned):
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
    wanted |= {
        name: Kind.LABEL for name in (*names_in(*marks), *absorbed, *labels) if name not in wanted
    }
    needed = {*names_in(formula.response, *formula.offsets), *weighting, *labels}
    needed.update(*formula.absorbed)
    optional = formula.only_smoothed - needed
    # An indicator of gaps would be all 0 if its rows were dropped.
    fillable = formula.predictors if gaps == "fill" else names_in(*marks)
    filled = [name for name in fillable if name not in needed and name not in optional]
    optional.update(filled)
    row_filter = RowFilter(tuple(name for name in wanted if name not in optional), weights)
    swept = frozenset(others) - set(mentioned)
    return Request(formula, wanted, row_filter, swept, filled=tuple(filled), wide=wide)


def _note_kinds(node: Node, kind: Kind, wanted: dict[str, Kind]) -> None:
    """A column that is only ever taken as levels may mix words and numbers."""
    match node:
        case Name(name=name):
            wanted[name] = _serving_both(kind, wanted.get(name, kind))
            return
        case Call(function=function) if function in _READ_AS:
            kind = _READ_AS[function]
        case Call(function=function) if function in FACTORS:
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
