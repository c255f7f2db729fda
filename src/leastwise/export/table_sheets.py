"""A workbook's tables: a sheet for each term, and one for the keys that formulas search."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, printable
from leastwise.export.cell_formulas import Block, entries_of
from leastwise.export.expressions import Axis, Bumps, Spacing, Table, Value
from leastwise.export.program import identifiers
from leastwise.frame.levels import MISSING_LEVEL
from leastwise.inference.terms.tables import OTHER_LEVEL

MOST_ENTRIES = 100_000
"""Of one table. A spreadsheet compares each row with every one of its labels."""
OWN_SHEETS = KEYS, PREDICT, BY_HAND = "Keys", "Predict", "By hand"
_TOP = 3  # the row of a table's headings
_HOW = {
    Spacing.LEVELS: f"A level that is not listed takes {OTHER_LEVEL}.",
    Spacing.KNOTS: "Between two numbers, go in a straight line. Past the ends, take the end.",
    Spacing.PIECES: "Take the last start that is not above the value, or else the first.",
}


def place_tables(tables: Sequence[Table | Bumps]) -> dict[object, Block]:
    """Give each table a block, beside the others of its topic; and each axis one for its keys."""
    topics = list(dict.fromkeys(table.topic for table in tables))
    names = identifiers([*OWN_SHEETS, "history", *topics])[-len(topics) :]  # Excel keeps History
    sheets, ends = dict(zip(topics, names, strict=False)), dict.fromkeys(topics, 0)
    blocks: dict[object, Block] = {}
    for table in tables:
        axes: tuple[Axis, ...] = ()
        if isinstance(table, Bumps):
            margin, height, width = 0, len(table.centres), len(table.position) + 1
        else:
            axes = tuple(sorted(table.axes, key=entries_of, reverse=True))
            margin, width = max(len(axes) - 1, 1), entries_of(axes[-1]) if axes[1:] else 1
            height = table.values.size // width
        if height > MOST_ENTRIES:
            raise LeastwiseError(
                f"the table of {table.topic!r} has {height:,} rows, and a workbook takes "
                f"{MOST_ENTRIES:,}. Export to Python or SQL."
            )
        left = ends[table.topic] + margin
        blocks[table] = Block(sheets[table.topic], _TOP + 1, left, height, width, axes)
        ends[table.topic] = left + width + 1
    every_axis = dict.fromkeys(axis for block in blocks.values() for axis in block.axes)
    keys = {axis: Block(KEYS, 1, at, max(len(axis.keys), 1)) for at, axis in enumerate(every_axis)}
    blocks.update(keys.items())
    return blocks


def write_tables(book: Any, blocks: Mapping[object, Block], styles: Mapping[str, Any]) -> None:
    for one, block in blocks.items():
        if (sheet := book.get_worksheet_by_name(block.sheet)) is None:
            sheet = book.add_worksheet(block.sheet)
            sheet.freeze_panes(block.top, 0)
            sheet.hide_gridlines(2)
        sheet.set_column(block.left, block.left + block.width - 1, 13)
        if isinstance(one, Axis):
            sheet.write_string(0, block.left, one.title, styles["heading"])
            for row, key in enumerate(one.keys, 1):
                put(sheet, row, block.left, key)
        elif isinstance(one, Table):
            _write_table(sheet, one, block, styles)
        elif isinstance(one, Bumps):
            _write_centres(sheet, one, block, styles)


def put(sheet: Any, row: int, column: int, value: Value, style: Any = None) -> None:
    """Write a text as a text, whatever it looks like."""
    write = sheet.write_string if isinstance(value, str) else sheet.write_number
    write(row, column, value, style)


def _write_table(sheet: Any, table: Table, block: Block, styles: Mapping[str, Any]) -> None:
    down, across = block.axes[:-1] or block.axes, block.axes[1:][-1:]
    left = block.left - len(down)
    sheet.write_string(0, left, printable(table.title), styles["title"])
    if not left:
        how = " ".join(dict.fromkeys(_HOW[axis.spacing] for axis in block.axes))
        sheet.write_string(1, left, how, styles["aside"])
    for column, axis in enumerate(down, left):
        sheet.write_string(_TOP, column, axis.title, styles["heading"])
        widest = max(len(str(label)) for label in [axis.title, *_labels(axis)])
        sheet.set_column(column, column, min(widest + 2, 50))
    for axis in across:
        sheet.write_string(_TOP - 1, block.left, axis.title, styles["bold"])
    for column, label in enumerate(_labels(across[0]) if across else ["value"], block.left):
        put(sheet, _TOP, column, label, styles["over numbers"])
    if not left:
        sheet.freeze_panes(block.top, block.left)
    values = table.values.transpose([_place(table.axes, axis) for axis in block.axes])
    rows = zip(product(*map(_labels, down)), values.reshape(block.height, -1).tolist(), strict=True)
    style = _number_style(styles, table.values)
    for row, (labels, own) in enumerate(rows, block.top):
        for column, label in enumerate(labels, left):
            put(sheet, row, column, label, styles["label"])
        for column, value in enumerate(own, block.left):
            put(sheet, row, column, "none" if math.isnan(value) else value, style)


def _place(axes: Sequence[Axis], axis: Axis) -> int:
    return next(place for place, one in enumerate(axes) if one is axis)


def _write_centres(sheet: Any, bumps: Bumps, block: Block, styles: Mapping[str, Any]) -> None:
    sheet.write_string(0, block.left, printable(bumps.title), styles["title"])
    headings = ["weight", *(step.title for step in bumps.position)]
    for column, heading in enumerate(headings, block.left):
        sheet.write_string(_TOP, column, heading, styles["over numbers"])
    for row, values in enumerate(bumps.rows, block.top):
        sheet.write_row(row, block.left, values)


def _labels(axis: Axis) -> list[Value]:
    others = [MISSING_LEVEL, OTHER_LEVEL][: entries_of(axis) - len(axis.keys)]
    return [*(axis.labels or axis.keys), *others]


def _number_style(styles: Mapping[str, Any], values: Floats) -> Any:
    """Decimals line up, unless the values are too small or too large for that."""
    largest = np.nan_to_num(np.abs(values)).max()
    return styles["number" if 0.01 <= largest < 1e7 else "any number"]
