"""A formula bound to a source: which columns to read, and how."""

from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.design.rows import RowFilter
from leastwise.errors import LeastwiseError
from leastwise.formula.functions import FACTORS
from leastwise.formula.parser import parse_formula
from leastwise.formula.syntax import (
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    children,
    names_in,
    walk,
)
from leastwise.formula.terms import Formula, expand
from leastwise.tables.source import Kind, Source


@dataclass(frozen=True)
class Request:
    formula: Formula
    wanted: dict[str, Kind]
    row_filter: RowFilter
    swept: frozenset[str]
    """The columns that only `.` names."""
    standalone: bool = False
    """Whether each term must be coded so that others can be dropped."""


def bind(
    text: str,
    source: Source,
    weights: str | None = None,
    labels: Sequence[str] = (),
    unswept: Sequence[str] = (),
) -> Request:
    """`labels` are further columns to read, such as folds. `.` also leaves out the `unswept`."""
    response, right = parse_formula(text)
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
    for root in (formula.response, *formula.variables, *formula.offsets):
        _note_kinds(root, Kind.ANY, wanted)
    absorbed = (name for factor in formula.absorbed for name in factor)
    wanted |= {name: Kind.LABEL for name in (*absorbed, *labels) if name not in wanted}
    row_filter = RowFilter(tuple(wanted), weights)
    return Request(formula, wanted, row_filter, frozenset(others) - set(mentioned))


def _note_kinds(node: Node, kind: Kind, wanted: dict[str, Kind]) -> None:
    """A column that is only ever taken as levels may mix words and numbers."""
    match node:
        case Name(name=name):
            if wanted.get(name, Kind.LABEL) is Kind.LABEL:
                wanted[name] = kind
            return
        case Call(function=function) if function in FACTORS:
            kind = Kind.LABEL
        case Chain(rest=(("==" | "!=", Constant(value=str())),)):
            kind = Kind.LABEL
        case _:
            kind = Kind.ANY
    for child in children(node):
        _note_kinds(child, kind, wanted)
