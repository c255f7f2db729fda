"""A program as one SELECT. Its steps are computed in stages, each from those before it."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise, repeat
from typing import Any

from leastwise.errors import LeastwiseError, printable
from leastwise.export.dialects import Dialect
from leastwise.export.expressions import (
    NULL,
    Bumps,
    Cases,
    Cell,
    Expression,
    Literal,
    Spacing,
    Step,
    Sum,
    Table,
    Value,
    subexpressions,
)
from leastwise.export.heading import Heading
from leastwise.export.printer import BINDING, TIGHTEST, Printer, indented
from leastwise.export.program import Program, refusal_of_zones
from leastwise.inference.new_rows import unused_name

# A line break in a name must not be indented. No name may hold this stand-in.
_BREAK = "\0"
_IN_ONE_SUM = 100  # since databases limit the depth of an expression
_IN_ONE_CASE, _RUNS = 200, 30
_WIDTH = 97


class SqlPrinter(Printer):
    signs = {"==": "=", "and": "AND", "or": "OR"}  # noqa: RUF012

    def __init__(self, program: Program, dialect: Dialect, table: str) -> None:
        self.program, self.dialect = program, dialect
        self.source = ".".join(map(_quoted, table.split(".")))
        # Where steps stand beside the table's own columns, a prefix tells them apart.
        self._prefix = "" if dialect.correlated else "#"
        while self._prefix and any(one.column.startswith(self._prefix) for one in program.cells):
            self._prefix += "#"
        uses = Counter(one for step in program.steps for one in subexpressions(step.value))
        summed = (term for one in uses if isinstance(one, Sum) for term in one.terms)
        self.inline = {term for term in summed if uses[term] == 1}
        """The steps that are written out in the one sum that uses them."""

    def template(self, operation: str) -> str | None:
        if operation not in BINDING and operation not in self.dialect.templates:
            raise refusal_of_zones(self.program, self.dialect.title)
        return self.dialect.templates.get(operation)

    def literal(self, value: Value) -> str:
        if value != value:
            return "NULL"
        if isinstance(value, str):
            return self._text(value)
        plain = isinstance(value, int) or "e" in repr(value)
        return repr(value) if plain else self.dialect.double(repr(value))

    def step(self, step: Step) -> str:
        return f'"{self._prefix}{self.program.names[step]}"'

    def cell(self, cell: Cell) -> str:
        return (
            f"{self.source}.{_quoted(cell.column)}"
            if self.dialect.correlated
            else _quoted(cell.column)
        )

    def cases(self, cases: Cases, within: int) -> str:
        branches = [f"WHEN {self(test)} THEN {self(value)}" for test, value in cases.branches]
        branches += [] if cases.otherwise is NULL else [f"ELSE {self(cases.otherwise)}"]
        line = f"CASE {' '.join(branches)} END"
        return line if len(line) <= _WIDTH else _case(branches)

    def sum(self, total: Sum) -> str:
        parts = [
            f"{_comment(term.title)}\n  {indented(self(term.value, BINDING['*']), 2)}"
            if term in self.inline
            else self(term)
            for term in total.terms
        ]
        while True:
            runs = (parts[at : at + _IN_ONE_SUM] for at in range(0, len(parts), _IN_ONE_SUM))
            parts = [f"(\n  {indented(_added(run), 2)}\n)" for run in runs]
            if len(parts) == 1:
                return parts[0]

    def table(self, table: Table | float) -> str:
        if isinstance(table, float):
            return self.literal(table)
        axis, entries = table.axes[0], table.entries()
        key, missing = self(axis.key), self.table(entries[len(axis.keys)])
        if axis.spacing is Spacing.LEVELS:
            return self._by_level(table, missing, self.table(entries[-1]))
        *below, last = map(self.table, entries[:-1])
        if axis.spacing is Spacing.KNOTS:
            ends = pairwise(zip(axis.keys, entries, strict=False))
            below = [self.table(entries[0]), *(self._line(axis.key, *each) for each in ends)]
        limits = list(zip(axis.keys, axis.labels or repeat(None), strict=False))
        branches = [] if missing == "NULL" else [f"WHEN {key} IS NULL THEN {missing}"]
        for (limit, label), value in zip(limits[len(limits) - len(below) :], below, strict=True):
            branches.append(f"WHEN {key} < {self.literal(limit)} THEN {value}{_remark(label)}")
        return _case([*branches, f"WHEN {key} >= {self.literal(axis.keys[-1])} THEN {last}"])

    def bumps(self, bumps: Bumps) -> str:
        rows = [", ".join(map(self.literal, row)) for row in bumps.rows]
        position, heading = list(map(self, bumps.position)), "-- A weight, and then a centre."
        if not self.dialect.correlated:
            distance = f"list_distance(bump[2:], [{', '.join(position)}])"
            listed = ",\n  ".join(f"[{row}]" for row in rows)
            return (
                f"CASE WHEN {' + '.join(position)} IS NOT NULL THEN list_sum([\n"
                f"  bump[1] * (1 + {distance})\n  * exp(-{distance})\n"
                f"FOR bump IN [\n  {heading}\n  {listed}\n]]) END"
            )
        squares = (f"power(centres.column{at} - {one}, 2)" for at, one in enumerate(position, 2))
        listed = ",\n    ".join(f"({row})" for row in rows)
        return (
            "(SELECT sum(CASE WHEN distance > 500 THEN 0 "
            "ELSE weight * (1 + distance) * exp(-distance) END) FROM (\n"
            f"  SELECT centres.column1 AS weight, sqrt({' + '.join(squares)}) AS distance\n"
            f"  FROM (VALUES\n    {heading}\n    {listed}\n  ) AS centres{self.dialect.fence}\n"
            ") AS bumps)"
        )

    def _line(
        self, key: Step, start: tuple[Any, Table | float], end: tuple[Any, Table | float]
    ) -> str:
        """Return the straight line between two knots, each with its entry."""
        (left, low), (right, high) = start, end
        if isinstance(low, float) and isinstance(high, float):
            return self(Literal(low) + (high - low) / (right - left) * (key - left))
        shares = self(Literal(right) - key, TIGHTEST), self(key - left, TIGHTEST)
        weighted = f"{shares[0]} * {self.table(low)} + {shares[1]} * {self.table(high)}"
        return f"({weighted}) / {self.literal(right - left)}"

    def _by_level(self, table: Table, missing: str, other: str) -> str:
        key = self(table.axes[0].key)
        branches = {
            level: f"WHEN {self.literal(level)} THEN {self.table(entry)}{_remark(label)}"
            for level, label, entry in table.listed()
        }
        if missing != other:
            other = _case([f"WHEN {key} IS NULL THEN {missing}", f"ELSE {other}"])
        return (
            self._search(key, branches, [] if other == "NULL" else [f"ELSE {other}"])
            if branches
            else other
        )

    def _search(self, key: str, branches: Mapping[Any, str], otherwise: list[str]) -> str:
        """A CASE tries its branches in turn, so many levels are first sorted into runs."""
        levels = sorted(branches)
        if len(levels) <= _IN_ONE_CASE:
            return _case([*branches.values(), *otherwise], f" {key}")
        runs: dict[str, dict[Any, str]] = {}
        if isinstance(levels[0], str):  # whose order depends on the database's settings
            places = range(max(map(len, levels)))
            place = max(places, key=lambda at: len({one[at : at + 1] for one in levels}))
            subject = f" substr({key}, {place + 1}, 1)"
            tests = [self.literal(one[place : place + 1]) for one in levels]
        else:
            subject, size = "", -(-len(levels) // _RUNS)
            lasts = (
                levels[min(at // size * size + size, len(levels)) - 1] for at in range(len(levels))
            )
            tests = [f"{key} <= {self.literal(last)}" for last in lasts]
        for level, test in zip(levels, tests, strict=True):
            runs.setdefault(test, {})[level] = branches[level]
        inner = (
            f"WHEN {test} THEN {self._search(key, run, otherwise)}" for test, run in runs.items()
        )
        return _case([*inner, *otherwise], subject)

    def _text(self, text: str) -> str:
        _refuse_nul(text)
        pieces = re.split(r"([\x01-\x1f])", text.replace("'", "''"))
        spelt = [
            f"{self.dialect.character}({ord(one)})" if place % 2 else f"'{one}'"
            for place, one in enumerate(pieces)
        ]
        return spelt[0] if len(spelt) == 1 else f"({' || '.join(spelt)})"


def to_sql(program: Program, heading: Heading, dialect: Dialect, table: str) -> str:
    printer = SqlPrinter(program, dialect, table)
    *stages, _ = _stages(program, printer.inline)
    _check_columns(program, dialect, sum(map(len, stages)))
    prediction = unused_name("prediction", [one.column.lower() for one in program.cells])
    clauses, last = _clauses(printer, stages)
    result = printer(program.result.value)
    if dialect.correlated:
        body = indented(f"{clauses}SELECT {result}{last}", 2)
        query = f"SELECT *, (\n  {body}\n) AS {prediction} FROM {printer.source}"
    else:
        body = indented(f"{clauses}SELECT *, {result} AS {prediction}{last}", 2)
        working = textwrap.fill(", ".join(map(printer, chain(*stages))), _WIDTH)
        query = f"SELECT * EXCLUDE (\n  {indented(working, 2)}\n) FROM (\n  {body}\n)"
    return "\n".join([*_preface(heading, dialect), query.replace(_BREAK, "\n"), ""])


def _clauses(printer: SqlPrinter, stages: Sequence[Sequence[Step]]) -> tuple[str, str]:
    """Return the WITH clause, and the FROM clause that reads its last stage."""
    dialect, prefix = printer.dialect, "part" if "stage" in printer.source.lower() else "stage"
    queries, earlier = [], "" if dialect.correlated else f"\nFROM {printer.source}"
    for number, steps in enumerate(stages, 1):
        columns = [*(["*"] if earlier else []), *(_column(printer, step) for step in steps)]
        listed = indented(",\n".join(columns), 2)
        query = f"SELECT\n  {listed}{earlier}" + dialect.fence.replace(" ", "\n", 1)
        queries.append(f"{prefix}_{number} AS (\n  {indented(query, 2)}\n)")
        earlier = f"\nFROM {prefix}_{number}"
    return "WITH " + ",\n".join(queries) + "\n", earlier


def _preface(heading: Heading, dialect: Dialect) -> Iterator[str]:
    how = (
        f"For {dialect.title}. Each row gains a prediction, or null if there is none. The first "
        "stages read its columns: a date becomes days since 1970, and a truth value 0 or 1."
    )
    for paragraph in (heading.summary, heading.formula, *heading.notes, how):
        yield from map(_comment, textwrap.wrap(printable(paragraph), _WIDTH))
        yield "--"
    yield from (_comment(f"  {name}: {demand}") for name, demand in heading.columns.items())


def _stages(program: Program, inline: set[Step]) -> list[list[Step]]:
    """Put each step in the first stage after all that it uses. The result is alone in the last."""
    depths: dict[Expression, int] = {}
    stages: list[list[Step]] = []
    for step in program.steps:
        depth = max((depths.get(one, 0) for one in subexpressions(step.value)), default=0)
        depths[step] = depth if step in inline else depth + 1
        if step not in inline:
            stages += [[]] if depth == len(stages) else []
            stages[depth].append(step)
    return stages


def _column(printer: SqlPrinter, step: Step) -> str:
    remark = f"{_comment(step.comment)}\n" if step.comment else ""
    return f"{remark}{printer(step.value)} AS {printer(step)}"


def _check_columns(program: Program, dialect: Dialect, steps: int) -> None:
    if steps > dialect.most_columns:
        raise LeastwiseError(
            f"the model takes {steps:,} steps, and {dialect.title} allows {dialect.most_columns:,} "
            "columns. Export it for DuckDB, or to Python."
        )
    seen: dict[str, str] = {}
    for name in (cell.column for cell in program.cells if dialect.folds_case):
        if (first := seen.setdefault(name.encode().lower().decode(), name)) != name:
            raise LeastwiseError(
                f"{dialect.title} cannot tell the columns {first!r} and {name!r} apart. Rename "
                "one, and fit again."
            )


def _added(parts: Sequence[str]) -> str:
    """A part may start with its comment, which the sign then follows."""
    first, *others = parts
    signed = (
        one.replace("\n  ", "\n+ ", 1) if one.startswith("--") else f"+ {one}" for one in others
    )
    return "\n".join([first, *signed])


def _case(branches: Sequence[str], subject: str = "") -> str:
    return f"CASE{subject}\n  " + indented("\n".join(branches), 2) + "\nEND"


def _comment(text: str) -> str:
    return f"-- {printable(text)}"


def _remark(label: str | None) -> str:
    return f"  {_comment(label)}" if label else ""


def _quoted(name: str) -> str:
    _refuse_nul(name)
    if not name:
        raise LeastwiseError("SQL has no name for a column or a table that has none. Name it.")
    return '"' + name.replace('"', '""').replace("\n", _BREAK) + '"'


def _refuse_nul(text: str) -> None:
    if "\0" in text:
        raise LeastwiseError(
            f"SQL cannot hold the NUL character in {text!r}. Remove it, and fit again."
        )
