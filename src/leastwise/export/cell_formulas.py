"""Expressions as a spreadsheet's formulas. Null is an error there, which any formula passes on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

from xlsxwriter.utility import xl_col_to_name

from leastwise.export.expressions import (
    Axis,
    Bumps,
    Cases,
    Cell,
    Expression,
    Operation,
    Spacing,
    Step,
    Sum,
    Table,
    Value,
)
from leastwise.export.printer import BINDING, Printer
from leastwise.export.program import Program, refusal_of_zones

ROW = "\0"
"""Stands for the number of a formula's own row."""
EPOCH = 25569  # the serial number of 1 January 1970
# A larger number is no serial number, but a date in digits.
_DAYS = (
    "(IF(ISNUMBER({0}),IF({a}<100000,{0},NA()),"
    'IF(AND(MID({0},5,1)="-",MID({0},8,1)="-",OR(MID({0},20,9)="",MID({0},20,9)="Z")),'
    "DATEVALUE(LEFT({0},10))+IF(LEN({0})>10,TIMEVALUE(MID({0},12,8)),0),NA()))"
    f"-{EPOCH})"
)
# TRIM would also shorten the spaces within. So the last other character is found, by marking it.
_LAST = "RIGHT(TRIM({0}))"
_END = (
    f'FIND(CHAR(1),SUBSTITUTE({{0}},{_LAST},CHAR(1),LEN({{0}})-LEN(SUBSTITUTE({{0}},{_LAST},""))))'
)
_LONGEST_TEXT = 250  # in one pair of quotes
_TEMPLATES = {
    "trimmed": f'IF(TRIM({{0}})="","",MID(LEFT({{0}},{_END}),FIND(LEFT(TRIM({{0}})),{{0}}),32000))',
    **{name: name.upper() + "({all})" for name in ("and", "or", "not", "abs", "exp", "sqrt")},
    **{name: name.upper() + "({all})" for name in ("sin", "cos", "tanh", "lower")},
    **{name: f"{name.upper()}({{a}}+{EPOCH})" for name in ("year", "month", "day")},
    "yearday": f"({{a}}+{EPOCH}-DATE(YEAR({{a}}+{EPOCH}),1,0))",
    "is_null": "ISERROR({0})",
    "coalesce": "IFERROR({all})",
    "at_least": "MAX({all})",
    "at_most": "MIN({all})",
    "clipped": "MEDIAN({all})",
    "plainly": 'LOWER(TRIM({a}&""))',
    "divide": "({a}/{b})",
    "log": "LN({0})",
    "power": "IF(AND({a}<0,{b}<>INT({1})),NA(),IF({b}=0,1,POWER({all})))",
    "whole_power": "POWER({all})",
    "floor": "INT({0})",
    "number": 'IF(ISNUMBER({0}),{0},IF(OR(TRIM({0})="",ISNUMBER(FIND(" ",TRIM({0}))),'
    'ISNUMBER(FIND("%",{0}))),NA(),_xlfn.NUMBERVALUE({0},".","|")))',
    "text": 'IF(ISLOGICAL({0}),IF({0},"true","false"),IF({a}&""="",NA(),{a}&""))',
    "is_text": "ISTEXT({0})",
    "days": _DAYS,
    "days_in_utc": _DAYS,
    "duration": 'IF(ISNUMBER({0}),{0},IF(ISNUMBER(FIND(":",{0})),VALUE({0}),NA()))',
    "significant": 'VALUE({a}&"")',
    "written": 'SUBSTITUTE({a}&"",",",".")',
    "squeezed": 'TRIM(SUBSTITUTE(SUBSTITUTE({0},CHAR(9)," "),CHAR(10)," "))',
    "replaced": "SUBSTITUTE({all})",
    "joined": "({a}&{b})",
    "length": "LEN({0})",
    "find": "IFERROR(FIND({1},{0}),0*LEN({0}))",
    "substring": "MID({all})",
}


@dataclass(frozen=True)
class Position:
    """A row's entry along an axis, from 1; or with `onward`, its share of the way to the next."""

    axis: Axis
    onward: bool = False


@dataclass(frozen=True)
class Block:
    """Where some values stand. Its `axes` are a table's, and the last of several runs across."""

    sheet: str
    top: int
    left: int
    height: int
    width: int = 1
    axes: tuple[Axis, ...] = ()

    def __str__(self) -> str:
        first, last = xl_col_to_name(self.left), xl_col_to_name(self.left + self.width - 1)
        return f"'{self.sheet}'!${first}${self.top + 1}:${last}${self.top + self.height}"

    def column(self, place: int) -> "Block":
        return Block(self.sheet, self.top, self.left + place, self.height)


class CellPrinter(Printer):
    signs = {"==": "="}  # noqa: RUF012

    def __init__(
        self, program: Program, columns: Mapping[object, int], blocks: Mapping[object, Block]
    ) -> None:
        """`columns` places each cell, step and position, and `blocks` each table and axis."""
        self.program, self.columns, self.blocks = program, columns, blocks

    def __call__(self, expression: Expression, within: int = 0) -> str:
        if isinstance(expression, Operation) and expression.name == "among":
            value, *choices = map(self, expression.operands)  # = would ignore case
            return f"OR({','.join(f'EXACT({value},{choice})' for choice in choices)})"
        return super().__call__(expression, within)

    def template(self, operation: str) -> str | None:
        if operation not in BINDING and operation not in _TEMPLATES:
            raise refusal_of_zones(self.program, "a workbook")
        return _TEMPLATES.get(operation)

    def literal(self, value: Value) -> str:
        if isinstance(value, str):
            pieces = re.findall(rf"[^\x00-\x1f]{{1,{_LONGEST_TEXT}}}|[\x01-\x1f]", value) or [""]
            spelt = [
                f"CHAR({ord(one)})" if "" < one < " " else '"' + one.replace('"', '""') + '"'
                for one in pieces
            ]
            return spelt[0] if len(spelt) == 1 else f"({'&'.join(spelt)})"
        return repr(value).upper().removesuffix(".0") if value == value else "NA()"

    def step(self, step: Step | Cell | Position | str) -> str:
        return f"{xl_col_to_name(self.columns[step])}{ROW}"

    def cell(self, cell: Cell) -> str:
        return self.step(cell)

    def cases(self, cases: Cases, within: int) -> str:
        opened = "".join(f"IF({self(test)},{self(value)}," for test, value in cases.branches)
        return opened + self(cases.otherwise) + ")" * len(cases.branches)

    def sum(self, total: Sum) -> str:
        places = [self.columns[term] for term in total.terms]
        if places == list(range(places[0], places[-1] + 1)):
            return f"SUM({self(total.terms[0])}:{self(total.terms[-1])})"
        return f"({'+'.join(map(self, total.terms))})"

    def table(self, table: Table) -> str:
        block, parts = self.blocks[table], []
        for corner in product(*map(self._neighbours, block.axes)):
            places, shares = [place for place, _ in corner], [one for _, one in corner if one]
            across = [places.pop()] if len(places) > 1 else []
            down = places[0]
            for place, axis in zip(places[1:], block.axes[1:], strict=False):
                down = f"({down}-1)*{entries_of(axis)}+{place}"
            # The product turns an entry of "none" into an error.
            parts.append(
                "*".join([f"INDEX({block},{','.join([down, *across])})", *(shares or ["1"])])
            )
        return parts[0] if len(parts) == 1 else f"({'+'.join(parts)})"

    def bumps(self, bumps: Bumps) -> str:
        block = self.blocks[bumps]
        squares = (
            f"({block.column(at)}-{self(one)})^2" for at, one in enumerate(bumps.position, 1)
        )
        distance = f"SQRT({'+'.join(squares)})"
        return f"SUMPRODUCT({block.column(0)}*(1+{distance})*EXP(-{distance}))"

    def position(self, position: Position) -> str:
        axis, keys = position.axis, self.blocks[position.axis]
        key, count, entry = self(axis.key), len(axis.keys), self.step(Position(axis))
        if position.onward:
            left, right = f"INDEX({keys},{entry})", f"INDEX({keys},{entry}+1)"
            return f"IF({entry}<{count},MAX(0,({key}-{left})/({right}-{left})),0)"
        if axis.spacing is not Spacing.LEVELS:
            found = f"IFERROR(MATCH({key},{keys},1),1)"
        elif not count or not isinstance(axis.keys[0], str):
            found = f"IFERROR(MATCH({key},{keys},0),{count + 2})"
        else:
            # MATCH would ignore case, and take * and ? for patterns. With no match the sum is 0,
            # which MOD turns into the last entry, that of any other level.
            found = f"MOD(SUMPRODUCT(EXACT({keys},{key})*(ROW({keys})-1))-1,{count + 2})+1"
        return f"IF(ISERROR({key}),{count + 1},{found})"

    def _neighbours(self, axis: Axis) -> list[tuple[str, str]]:
        """Return the entries along an axis that a row draws on, each with any share."""
        entry = self.step(Position(axis))
        if axis.spacing is not Spacing.KNOTS:
            return [(entry, "")]
        onward = self.step(Position(axis, onward=True))
        return [(entry, f"(1-{onward})"), (f"{entry}+SIGN({onward})", onward)]


def entries_of(axis: Axis) -> int:
    return len(axis.keys) + (2 if axis.spacing is Spacing.LEVELS else 1)
