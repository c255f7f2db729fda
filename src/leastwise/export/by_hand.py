"""A workbook's sheet that says how to make a prediction by hand, beside a worked example."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from leastwise.errors import printable
from leastwise.export.cell_formulas import ROW, Block, CellPrinter
from leastwise.export.expressions import Cell, Stage, Step, Table, Value, steps_of
from leastwise.export.heading import Heading
from leastwise.export.python import PythonPrinter
from leastwise.export.table_sheets import PREDICT

_STAGES = {Stage.WORKING: "First work out", Stage.TERM: "Add these up", Stage.RESULT: "Then"}
_WIDTHS = 34, 90, 22  # in characters
_LINE_HEIGHT, _TALLEST = 15, 409  # in points


class _Line(NamedTuple):
    """With no rule, it is a heading."""

    name: str
    rule: str | Block | None = None
    example: Cell | Step | None = None


class _Rules(PythonPrinter):
    def literal(self, value: Value) -> str:
        return f"{value:.8g}" if isinstance(value, float) else super().literal(value)


def write_by_hand(
    sheet: Any, cells: CellPrinter, heading: Heading, rows: int, styles: Mapping[str, Any]
) -> None:
    sheet.hide_gridlines(2)
    for column, width in enumerate(_WIDTHS):
        sheet.set_column(column, column, width)
    sheet.write_string(0, 0, printable(heading.summary), styles["title"])
    row = 1
    for name, rule, example in _lines(cells, heading, rows):
        row += 2 if rule is None else 1
        sheet.write_string(row, 0, printable(name), styles["heading" if rule is None else "prose"])
        if rule is None:
            sheet.write_blank(row, 1, None, styles["heading"])
            sheet.write_string(row, 2, "for the first row", styles["over numbers"])
        elif isinstance(rule, Block):
            link = f"Look up {' and '.join(printable(axis.title) for axis in rule.axes)}."
            sheet.write_url(row, 1, f"internal:'{rule.sheet}'!A1", styles["link"], link)
        else:
            sheet.write_string(row, 1, printable(rule)[:4000], styles["prose"])
            sheet.set_row(row, min(_LINE_HEIGHT * (len(rule) // (_WIDTHS[1] - 8) + 1), _TALLEST))
        if example is not None:
            place = f"{PREDICT}!{cells(example).replace(ROW, '2')}"
            formula = f'=IFERROR(IF({place}="","",{place}),"")'
            sheet.write_formula(row, 2, formula, styles["example"], "")


def _lines(cells: CellPrinter, heading: Heading, rows: int) -> Iterator[_Line]:
    program = cells.program
    yield _Line("Formula", heading.formula)
    yield _Line(
        "To predict",
        f"Type or paste rows under the yellow headings of the sheet {PREDICT}. It has formulas for "
        f"{rows:,} rows; for more, copy a whole row down. A row that cannot be predicted stays "
        "empty. The working is in hidden columns to the right.",
    )
    yield from (_Line("Note", note) for note in heading.notes)
    yield _Line("The columns")
    yield from (_Line(one.column, heading.columns[one.column], one) for one in program.cells)
    rules, stage = _Rules(program.names), Stage.INPUT
    rules.constants = {table: f"[{table.title}]" for table in program.tables}
    for step in (one for one in steps_of(program.unchecked) if one.stage in _STAGES):
        if step.stage is not stage:
            yield _Line(_STAGES[stage := step.stage])
        name = step.title if step.stage is Stage.TERM else rules(step)
        if isinstance(step.value, Table):
            yield _Line(name, cells.blocks[step.value], step)
        elif step is program.total:
            yield _Line(name, step.comment, step)
        else:
            yield _Line(name, f"{step.comment}  {rules(step.value)}".lstrip(), step)
    yield _Line("prediction", "The line above.", program.result)
