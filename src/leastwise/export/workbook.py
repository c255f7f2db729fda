"""A program as a workbook: a sheet of live formulas, the way to work by hand, and the tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from leastwise.errors import LeastwiseError
from leastwise.export.by_hand import write_by_hand
from leastwise.export.cell_formulas import EPOCH, ROW, Block, CellPrinter, Position
from leastwise.export.expressions import (
    Axis,
    Cases,
    Cell,
    Spacing,
    Stage,
    Step,
    Value,
    subexpressions,
)
from leastwise.export.heading import Heading
from leastwise.export.program import Program
from leastwise.export.table_sheets import BY_HAND, PREDICT, place_tables, put, write_tables
from leastwise.inference.new_rows import unused_name
from leastwise.tables.formats.workbooks.writing import MOST_COLUMNS, new_workbook
from leastwise.tables.source import Kind

# Excel's limits.
_LONGEST_FORMULA, _MOST_CASES = 8192, 60
# Formulas are filled in for as many rows as keep the file quick to write and to open.
_FORMULAS, _FEWEST_ROWS, _MOST_ROWS = 20_000, 20, 1000
_IN_USE = "row in use"
_NUMBER = "[>=1000]#,##0.00;[>=0.001]0.0000;General"
_LINE = {"bold": True, "bottom": 1}
_STYLES = {
    "title": {"bold": True, "font_size": 14},
    "bold": {"bold": True},
    "aside": {"font_color": "#666666"},
    "heading": _LINE,
    "over numbers": _LINE | {"align": "right"},
    "input heading": _LINE | {"bg_color": "#FFF2CC"},
    "result heading": _LINE | {"bg_color": "#DDEBF7", "align": "right"},
    "result": {"bold": True, "bg_color": "#DDEBF7", "num_format": _NUMBER},
    "term": {"num_format": "#,##0.0000##"},
    "example": {"align": "right", "valign": "top"},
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
    with new_workbook(path) as book:
        styles = {name: book.add_format(style) for name, style in _STYLES.items()}
        sheet = book.add_worksheet(PREDICT)
        _write_inputs(sheet, program, example, styles)
        for place, (one, formula) in enumerate(formulas.items(), len(program.cells)):
            _write_heading(sheet, program, place, one, styles)
            style = (
                styles["result" if one is program.result else "term"]
                if _is_shown(program, one)
                else None
            )
            for row in range(1, rows + 1):
                # With no stored result, every spreadsheet computes it on opening.
                sheet.write_formula(row, place, formula.replace(ROW, str(row + 1)), style, "")
        sheet.freeze_panes(1, 0)
        write_by_hand(book.add_worksheet(BY_HAND), printer, heading, rows, styles)
        write_tables(book, blocks, styles)
        for table in book.worksheets()[1:]:
            table.fit_to_pages(1, 0)  # so that in print a value stays beside its label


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
    if len(columns) > MOST_COLUMNS:
        raise LeastwiseError(
            f"the model takes {len(columns):,} columns, and a workbook has {MOST_COLUMNS:,}. "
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
    branches = [len(one.branches) for one in subexpressions(column.value) if isinstance(one, Cases)]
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
        elif kind is Kind.DATE and program.inputs.conventions(name).is_span:
            style = styles["span"]
        elif kind is Kind.DATE:
            style, value = styles["date"], value + EPOCH if isinstance(value, float) else value
        elif kind is Kind.NUMBER and value is not None:
            value = float(value)
        sheet.set_column(place, place, min(max(len(name), len(str(value or "")), 9) + 2, 30), style)
        sheet.write_string(0, place, name, styles["input heading"])
        if value is not None:
            put(sheet, 1, place, value, style)


def _is_shown(program: Program, column: Column) -> bool:
    is_term = isinstance(column, Step) and column.stage is Stage.TERM
    return is_term or column is program.total or column is program.result


def _write_heading(
    sheet: Any, program: Program, place: int, column: Column, styles: Mapping[str, Any]
) -> None:
    style, folded = styles["over numbers"], {"level": 1, "hidden": True}
    if column is program.result:
        title = unused_name("prediction", [cell.column for cell in program.cells])
        style, folded = styles["result heading"], {}
    elif isinstance(column, Step) and _is_shown(program, column):
        title, folded = program.title(column), {}
    elif isinstance(column, Position):
        title = f"{'way to the next' if column.onward else 'entry'} of {column.axis.title}"
    else:
        title = f"step {column.title}" if isinstance(column, Step) else str(column)
    sheet.write_string(0, place, title, style)
    sheet.set_column(place, place, min(max(len(title), 12) + 2, 34), None, folded)
