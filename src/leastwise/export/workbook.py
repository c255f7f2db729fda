"""A program as a workbook: a sheet of live formulas, the way to work by hand, and the tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xlsxwriter

from leastwise.errors import LeastwiseError, printable
from leastwise.export.cell_formulas import EPOCH, ROW, Block, CellPrinter, Position
from leastwise.export.expressions import (
    Axis,
    Bumps,
    Cases,
    Cell,
    Literal,
    Spacing,
    Stage,
    Step,
    Table,
    Value,
    steps_of,
    within,
)
from leastwise.export.heading import Heading
from leastwise.export.program import Program
from leastwise.export.python import PythonPrinter
from leastwise.export.table_sheets import BY_HAND, PREDICT, place_tables, put, write_tables
from leastwise.inference.new_rows import unused_name
from leastwise.tables.source import Kind

# Excel's limits.
_MOST_COLUMNS, _LONGEST_FORMULA, _MOST_CASES = 16_384, 8192, 60
# Formulas are filled in for as many rows as keep the file quick to write and to open.
_FORMULAS, _FEWEST_ROWS, _MOST_ROWS = 20_000, 20, 1000
_IN_USE = "row in use"
_LINE = {"bold": True, "bottom": 1}
_STYLES = {
    "title": {"bold": True, "font_size": 14},
    "bold": {"bold": True},
    "aside": {"font_color": "#666666"},
    "heading": _LINE,
    "over numbers": _LINE | {"align": "right"},
    "input heading": _LINE | {"bg_color": "#FFF2CC"},
    "result heading": _LINE | {"bg_color": "#DDEBF7", "align": "right"},
    "result": {"bold": True, "bg_color": "#DDEBF7"},
    "label": {"align": "left"},
    "number": {"num_format": "#,##0.0000", "align": "right"},
    "any number": {"align": "right"},
    "text": {"num_format": "@"},
    "date": {"num_format": "yyyy-mm-dd"},
    "span": {"num_format": "[h]:mm:ss"},
    "prose": {"text_wrap": True, "valign": "top", "align": "left"},
    "link": {"font_color": "#1F6398", "underline": 1, "valign": "top"},
}

Column = Cell | Step | Position | str


def write_workbook(
    program: Program, heading: Heading, example: Mapping[str, Value], path: Path
) -> None:
    """The `example` fills the first row, with dates as days since 1970."""
    blocks = place_tables(program.tables)
    columns = _columns(program, blocks)
    printer = CellPrinter(program, {one: place for place, one in enumerate(columns)}, blocks)
    formulas = {one: _formula(printer, one) for one in columns if not isinstance(one, Cell)}
    rows = min(max(_FORMULAS // len(formulas), _FEWEST_ROWS), _MOST_ROWS)
    with xlsxwriter.Workbook(path) as book:
        styles = {name: book.add_format(style) for name, style in _STYLES.items()}
        sheet = book.add_worksheet(PREDICT)
        _write_inputs(sheet, program, example, styles)
        for place, (one, formula) in enumerate(formulas.items(), len(program.cells)):
            _write_heading(sheet, program, place, one, styles)
            style = styles["result"] if one is program.result else None
            for row in range(1, rows + 1):
                # With no stored result, every spreadsheet computes it on opening.
                sheet.write_formula(row, place, formula.replace(ROW, str(row + 1)), style, "")
        sheet.freeze_panes(1, 0)
        _write_by_hand(book.add_worksheet(BY_HAND), program, heading, blocks, rows, styles)
        write_tables(book, blocks, styles)


def _columns(program: Program, blocks: Mapping[object, Block]) -> list[Column]:
    """The inputs, the prediction and its terms come first, and then the working."""
    terms = [step for step in program.steps if step.stage is Stage.TERM]
    axes = [one for one in blocks if isinstance(one, Axis)]
    positions = [
        *map(Position, axes),
        *(Position(axis, onward=True) for axis in axes if axis.spacing is Spacing.KNOTS),
    ]
    first: list[Column] = [*program.cells, program.result, *terms, program.total]
    columns = list(dict.fromkeys([*first, _IN_USE, *program.steps, *positions]))
    if len(columns) > _MOST_COLUMNS:
        raise LeastwiseError(
            f"the model takes {len(columns):,} columns, and a workbook has {_MOST_COLUMNS:,}. "
            "Export to Python."
        )
    return columns


def _formula(printer: CellPrinter, column: Step | Position | str) -> str:
    cells = printer.program.cells
    if isinstance(column, str):
        return f"=COUNTA({printer(cells[0])}:{printer(cells[-1])})>0" if cells else "=TRUE"
    if isinstance(column, Position):
        return f'=IF({printer.step(_IN_USE)},{printer.position(column)},"")'
    value = printer(column.value)
    branches = [len(one.branches) for one in within(column.value) if isinstance(one, Cases)]
    if len(value) > _LONGEST_FORMULA * 0.8 or max(branches, default=0) > _MOST_CASES:
        raise LeastwiseError(
            f"the formula for {column.title!r} is too long for a workbook. Export to Python or SQL."
        )
    value = f'IFERROR({value},"")' if column is printer.program.result else value
    return f'=IF({printer.step(_IN_USE)},{value},"")'


def _write_inputs(
    sheet: Any, program: Program, example: Mapping[str, Value], styles: Mapping[str, Any]
) -> None:
    for place, name in enumerate(cell.column for cell in program.cells):
        kind, value, style = program.inputs.kinds[name], example.get(name), None
        if kind is Kind.TEXT:  # so that 007 stays as it is typed
            style = styles["text"]
        elif kind is Kind.DATE and program.inputs.conventions(name).temporal in (
            "time",
            "duration",
        ):
            style = styles["span"]
        elif kind is Kind.DATE:
            style, value = styles["date"], value + EPOCH if isinstance(value, float) else value
        sheet.set_column(place, place, min(max(len(name), len(str(value or "")), 9) + 2, 30), style)
        sheet.write_string(0, place, name, styles["input heading"])
        if value is not None:
            put(sheet, 1, place, value, style)


def _write_heading(
    sheet: Any, program: Program, place: int, column: Column, styles: Mapping[str, Any]
) -> None:
    style, folded = styles["over numbers"], {"level": 1, "hidden": True}
    if column is program.result:
        title = unused_name("prediction", [cell.column for cell in program.cells])
        style, folded = styles["result heading"], {}
    elif isinstance(column, Step) and (column.stage is Stage.TERM or column is program.total):
        title, folded = (
            f"term {column.title}" if column.title in program.inputs.kinds else column.title,
            {},
        )
    elif isinstance(column, Position):
        title = f"{'way to the next' if column.onward else 'entry'} of {column.axis.title}"
    else:
        title = f"step {column.title}" if isinstance(column, Step) else str(column)
    sheet.write_string(0, place, title, style)
    sheet.set_column(place, place, min(max(len(title), 12) + 2, 34), None, folded)


def _write_by_hand(
    sheet: Any,
    program: Program,
    heading: Heading,
    blocks: Mapping[object, Block],
    rows: int,
    styles: Mapping[str, Any],
) -> None:
    sheet.hide_gridlines(2)
    sheet.set_column(0, 0, 34)
    sheet.set_column(1, 1, 95)
    sheet.write_string(0, 0, printable(heading.summary), styles["title"])
    use = (
        f"Type or paste rows under the yellow headings of the sheet {PREDICT}. It has formulas for "
        f"{rows:,} rows; for more, copy a whole row down. A row that cannot be predicted stays empty."
    )
    lines: list[tuple[str, Value | Block | None]] = [
        ("Formula", heading.formula),
        ("To predict", use),
        *(("Note", note) for note in heading.notes),
        ("The columns", None),
        *heading.columns.items(),
        *_working(program, blocks),
    ]
    row = 1
    for name, text in lines:
        row += 2 if text is None else 1
        sheet.write_string(row, 0, printable(name), styles["heading" if text is None else "prose"])
        if text is None:
            sheet.write_blank(row, 1, None, styles["heading"])
        elif isinstance(text, Block):
            link = f"Look up {' and '.join(printable(axis.title) for axis in text.axes)}."
            sheet.write_url(row, 1, f"internal:'{text.sheet}'!A1", styles["link"], link)
        else:
            put(sheet, row, 1, printable(text) if isinstance(text, str) else text, styles["prose"])


def _working(
    program: Program, blocks: Mapping[object, Block]
) -> list[tuple[str, Value | Block | None]]:
    """Return each step as a name and a rule, under a heading for its stage. Checks are left out."""
    printer = PythonPrinter(program.names)
    printer.constants = {one: f"[{one.title}]" for one in blocks if isinstance(one, Table | Bumps)}
    headings = {Stage.WORKING: "First work out", Stage.TERM: "Add these up", Stage.RESULT: "Then"}
    lines: list[tuple[str, Value | Block | None]] = []
    for step in (one for one in steps_of(program.unchecked) if one.stage in headings):
        if (line := (headings[step.stage], None)) not in lines:
            lines.append(line)
        name = step.title if step.stage is Stage.TERM else printer(step)
        if step is program.total:
            lines.append((name, step.comment))
        elif isinstance(step.value, Table):
            lines.append((name, blocks[step.value]))
        elif isinstance(step.value, Literal):
            lines.append((name, step.value.value))
        else:
            lines.append((name, f"{printer(step.value)}    {step.comment}".rstrip()))
    return [*lines, ("prediction", printer(program.unchecked))]
