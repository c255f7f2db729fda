"""A program as a Python module that needs only the standard library."""

import ast
import builtins
import inspect
import keyword
import re
import textwrap
from collections.abc import Iterator, Mapping
from itertools import groupby

from leastwise.errors import printable
from leastwise.export import runtime
from leastwise.export.expressions import (
    Bumps,
    Cases,
    Cell,
    Expression,
    Operation,
    Step,
    Sum,
    Table,
    Value,
    subexpressions,
)
from leastwise.export.heading import STAGES, Heading
from leastwise.export.printer import BINDING, Printer, indented
from leastwise.export.program import Program

_TEMPLATES = {"not": "(not {a})", "at_least": "max({all})", "at_most": "min({all})"}
_TEMPLATES |= {"whole_power": "{a}**{b}"}
_RESERVED = {*keyword.kwlist, *dir(builtins), *dir(runtime), "row", "predict", "steps"}
_WIDTH = 100
_PREDICT = '''\
def predict(row):
    """Return the prediction for a mapping of column names to values, or None if there is none."""
    try:
        prediction = steps(row)["prediction"]
    except (OverflowError, ValueError):  # a value so large that no finite prediction is left
        return None
    return prediction if math.isfinite(prediction) else None'''


class PythonPrinter(Printer):
    def __init__(self, names: Mapping[Step, str]) -> None:
        self.names = names
        self.constants: dict[Table | Bumps, str] = {}

    def template(self, operation: str) -> str | None:
        return None if operation in BINDING else _TEMPLATES.get(operation, operation + "({all})")

    def literal(self, value: Value) -> str:
        return repr(value)

    def step(self, step: Step) -> str:
        name = self.names[step]
        return f"{name}_" if name in _RESERVED else name

    def cell(self, cell: Cell) -> str:
        return f"row[{cell.column!r}]" if cell.needed else f"row.get({cell.column!r})"

    def cases(self, cases: Cases, within: int) -> str:
        branches = (f"{self(value, 1)} if {self(test, 1)} else " for test, value in cases.branches)
        text = "".join(branches) + self(cases.otherwise)
        return f"({text})" if within else text

    def sum(self, total: Sum) -> str:
        return f"sum([{', '.join(map(self, total.terms))}])"

    def table(self, table: Table | Bumps) -> str:
        return f"{self.constants[table]}({', '.join(map(self, table.parts))})"

    def bumps(self, bumps: Bumps) -> str:
        return self.table(bumps)


def to_python(program: Program, heading: Heading) -> str:
    printer = PythonPrinter(program.names)
    for step in program.steps:
        own = (one for one in subexpressions(step.value) if isinstance(one, Table | Bumps))
        for number, table in enumerate(own, 1):
            name = f"{program.names[step].upper()}_TABLE{f'_{number}' if number > 1 else ''}"
            printer.constants.setdefault(table, name)
    steps = "\n".join(_steps(program, printer))
    constants = [
        f"{_comment(one.title)}\n{name} = {_constant(one)}"
        for one, name in printer.constants.items()
    ]
    used = {"math", "nan", *re.findall(r"\b\w+(?=\()", "\n".join([steps, *constants]))}
    imports, helpers = _runtime(used)
    blocks = ["\n".join([*_preface(heading), "", *imports]), _PREDICT, steps, *helpers]
    return "\n\n\n".join([*blocks, "\n\n".join(constants)]).rstrip() + "\n"


def _preface(heading: Heading) -> Iterator[str]:
    """Comments, unlike a docstring, give no character a meaning."""
    yield '"""A fitted model. predict(row) takes a mapping, in which None is a missing value."""'
    yield ""
    for paragraph in (heading.summary, heading.formula, *heading.notes):
        yield from map(_comment, textwrap.wrap(printable(paragraph), _WIDTH - 2))
        yield "#"
    yield "# A row needs these columns. The tables are at the end."
    yield from (_comment(f"  {name}: {demand}") for name, demand in heading.columns.items())


def _steps(program: Program, printer: PythonPrinter) -> Iterator[str]:
    yield "def steps(row):"
    yield '    """Return every step of a prediction, by its name."""'
    for stage, steps in groupby(program.steps, lambda step: step.stage):
        yield f"    {_comment(STAGES[stage])}"
        for step in steps:
            name, title = printer(step), program.title(step)
            obvious = title.lower().replace(" ", "_") == program.names[step]
            if step.comment or not obvious:
                yield f"    {_comment(step.comment or title)}"
            yield f"    {name} = {indented(_laid_out(printer, step.value, len(name)))}"
        yield ""
    yield "    return locals()"


def _laid_out(printer: PythonPrinter, value: Expression, taken: int) -> str:
    """A long sum goes on several lines."""
    if len(line := printer(value)) + taken < _WIDTH - 8:
        return line
    if isinstance(value, Sum):
        names = textwrap.fill(", ".join(map(printer, value.terms)), _WIDTH - 8)
        return f"sum([\n    {indented(names)}\n])"
    lines = list[str]()
    while isinstance(value, Operation) and value.name in ("+", "-"):
        lines.insert(0, f"\n    {value.name} {printer(value.operands[1], BINDING['*'])}")
        value = value.operands[0]
    return f"(\n    {printer(value, BINDING['+'])}{''.join(lines)}\n)" if lines else line


def _constant(entry: Table | Bumps | float) -> str:
    if isinstance(entry, float):
        return repr(entry)
    if isinstance(entry, Bumps):
        return "Bumps([\n" + "".join(f"    {row},\n" for row in entry.rows) + "])"
    axis, lines = entry.axes[0], []
    for key, label, value in entry.listed():
        remark = f"  {_comment(label)}" if label else ""
        lines.append(f"    {key!r}: {indented(_constant(value))},{remark}\n")
    others = zip(("missing", "other"), entry.entries()[len(axis.keys) :], strict=False)
    keywords = ", ".join(f"{name}={_constant(value)}" for name, value in others)
    return f"{axis.spacing}({{\n{''.join(lines)}}}, {keywords})"


def _comment(text: str) -> str:
    return f"# {printable(text)}"


def _runtime(used: set[str]) -> tuple[list[str], list[str]]:
    """Return the imports and the definitions that some names need, in `runtime.py`'s order."""
    source = inspect.getsource(runtime)
    statements, imports, helpers = ast.parse(source).body, [], list[str]()
    for one in reversed(statements):  # each uses only those before it
        if isinstance(one, ast.FunctionDef | ast.ClassDef) and one.name in used:
            used |= {node.id for node in ast.walk(one) if isinstance(node, ast.Name)}
            helpers.insert(0, str(ast.get_source_segment(source, one)))
    for one in statements:
        if isinstance(one, ast.Import | ast.ImportFrom):
            one.names = [alias for alias in one.names if alias.name in used]
            imports += [ast.unparse(one)] if one.names else []
    return imports, helpers
