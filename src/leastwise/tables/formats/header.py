"""Which rows of a text file or a sheet are the header, and which are data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count, zip_longest
from typing import NamedTuple

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.options import FileOptions, override
from leastwise.tables.source import Lines, refuse_repeats

HEAD_ROWS = 200
"""How far down the header is looked for."""
MAX_COLUMNS = 250_000

_NUMBER = re.compile(r"[-+−($€£¥ ]*[.,]?\d[-+\d.,'’:/ \xa0eE]*[)%$€£ ]*")
_NO_VALUE = re.compile(r"(?i)|na|n/a|nan|null|[-–—.]|[-+]?inf")


class Row(NamedTuple):
    """A row near the top, and the lines on which it starts and ends."""

    line: int
    last_line: int
    cells: Sequence[str]


@dataclass(frozen=True)
class Header:
    """A table's columns, and where its rows start."""

    positions: dict[str, int]
    """Where each column stands. Those with neither a name nor values are left out."""
    width: int
    """How many cells a row has."""
    first_line: int
    """The line or row on which the data start, from 1."""
    texts: tuple[int, ...]
    """Where the columns of words stand, as far as the first rows show."""
    numbers: tuple[int, ...]


def find_header(
    head: Sequence[Row], options: FileOptions, name: str, unit: str, row_names: bool = False
) -> Header:
    """Find the header among the first rows; `unit` is what messages call one: line or row.

    With `row_names`, a header that is one cell short lacks its first.
    """
    rows = [Row(*row[:2], [cell.strip() for cell in row.cells]) for row in head]
    rows = [row for row in rows if any(row.cells) and row.line <= (options.last_row or row.line)]
    if not rows:
        raise LeastwiseError(f"{name} is empty.")
    if max(len(row.cells) for row in rows) > MAX_COLUMNS:
        raise LeastwiseError(f"{name} has more than the limit of {MAX_COLUMNS:,} columns.")
    header = _header(rows, options, name, unit)
    first_line = options.first_row or header.last_line + 1
    body = [row for row in rows if row.line >= first_line]
    if options.first_row is None and header.line:
        _refuse_units_row(body, options.names or header.cells, options, name, unit)
    names = _names(options.names or header.cells, body, row_names)
    refuse_repeats([cell for cell in names if cell], name)
    positions = {
        cell or _unnamed(position, names): position
        for position, cell in enumerate(names)
        if cell or any(any(row.cells[position : position + 1]) for row in body)
    }
    numbers = tuple(_under_numbers(Row(0, 0, names), body))
    texts = tuple(sorted(set(positions.values()).difference(numbers)))
    return Header(positions, len(names), first_line, texts, numbers)


def without_blank_rows(cells: pl.DataFrame, lines: Lines) -> tuple[pl.DataFrame, Lines]:
    """Drop the rows that have nothing in any cell."""
    if any(column.dtype != pl.String and not column.has_nulls() for column in cells):
        return cells, lines
    if not cells.select(_is_blank(cells.to_series(0)).any()).item():
        return cells, lines
    filled = cells.select(~pl.all_horizontal(map(_is_blank, cells))).to_series()
    return cells.filter(filled), pl.Series(lines).filter(filled)


def _is_blank(column: pl.Series) -> pl.Expr:
    cell = pl.col(column.name)
    if column.dtype != pl.String:
        return cell.is_null()
    return cell.is_null() | (cell.str.strip_chars() == "")


def is_numeral(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _header(rows: Sequence[Row], options: FileOptions, name: str, unit: str) -> Row:
    if options.header == 0 or (options.names and options.header is None):
        return Row(0, 0, [])
    if options.header is not None:
        for row in rows:
            if row.line == options.header:
                return row
        raise LeastwiseError(f"{unit} {options.header} of {name} is empty: it is not the header.")
    index = _first_full_row(rows)
    if not _is_data(rows[index], rows[index + 1 :]):
        return rows[index]
    above = [row for row in rows[:index] if not _is_data(row, rows[index:])]
    if above:
        line, last_line, (first, *rest) = above[-1]
        # NumPy writes the header as a comment, but "# of rooms" is a name.
        return Row(line, last_line, [re.sub(r"^# (?=\S+$)", "", first), *rest])
    raise LeastwiseError(
        f"{name} has no header: {unit} {rows[0].line} holds numbers. Name the columns with "
        f"{override('names', ['y', 'x'])}, or if those are names, use "
        f"{override('header', rows[0].line)}."
    )


def _first_full_row(rows: Sequence[Row]) -> int:
    """Return the first row that fills the usual columns, as titles and comments do not."""
    later = rows[len(rows) // 2 :]
    filled = Counter(position for row in later for position, cell in enumerate(row.cells) if cell)
    usual = sorted(position for position, times in filled.items() if 2 * times > len(later))
    named = usual[1:] or usual  # an index column has no name
    for index, row in enumerate(rows):
        full = all(position < len(row.cells) and row.cells[position] for position in named)
        if full and not row.cells[0].startswith("# "):
            return index
    return 0


def _under_numbers(row: Row, below: Sequence[Row]) -> dict[int, str]:
    """Return the cells of a row in the columns that are numeric further down."""
    columns = zip_longest(*(other.cells for other in below[:10]))
    return {
        position: cell
        for position, (cell, column) in enumerate(zip(row.cells, columns, strict=False))
        if _is_numeric(
            [other for other in column if other is not None] if None in column else column
        )
    }


def _is_numeric(cells: Sequence[str]) -> bool:
    others = list(map(_NUMBER.fullmatch, cells)).count(None)
    return 2 * others < len(cells)


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    cells = _under_numbers(row, below).values() if below else row.cells
    values = [cell for cell in cells if not _NO_VALUE.fullmatch(cell)]
    return bool(values) and all(_NUMBER.fullmatch(cell) for cell in values)


def _refuse_units_row(
    body: Sequence[Row], names: Sequence[str], options: FileOptions, name: str, unit: str
) -> None:
    if len(body) < 2:
        return
    line, last_line, row = body[0]
    cells = {
        position: cell
        for position, cell in _under_numbers(body[0], body[1:]).items()
        if (cell == "-" or not _NO_VALUE.fullmatch(cell)) and cell not in (options.missing or ())
    }
    # A dash is the unit of a pure number, but beside a name it is a missing value.
    unit_like = set(cells.values()) != {"-"} or set(row) == {"-", ""}
    if len(cells) > 1 and unit_like and not any(map(_NUMBER.match, cells.values())):
        position, cell = max(cells.items(), key=lambda item: item[1] != "-")
        column = names[position] if position < len(names) else ""
        raise LeastwiseError(
            f"column {column!r}, {unit} {line} of {name}: {cell!r} looks like a unit or a second "
            f"header. Skip it with {override('first_row', last_line + 1)}, or name the header's "
            f"{unit} with header= or --header."
        )


def _unnamed(position: int, names: Sequence[str]) -> str:
    """Name a column as pandas does, whose files may hold such a name from an earlier round."""
    name = f"Unnamed: {position}"
    candidates = chain([name], (f"{name}.{copy}" for copy in count(1)))
    return next(candidate for candidate in candidates if candidate not in names)


def _names(header: Sequence[str], body: Sequence[Row], row_names: bool) -> list[str]:
    """Return a name, perhaps empty, for each cell of a row."""
    names = [unicodedata.normalize("NFC", " ".join(cell.split())) for cell in header]
    widths = {len(row.cells) for row in body}
    if len(widths) != 1:
        return names
    width = widths.pop()
    if width < len(names):
        return names if any(names[width:]) else names[:width]
    if any(any(row.cells[len(names) :]) for row in body):
        return ["", *names] if row_names and width == len(names) + 1 else names
    return names + [""] * (width - len(names))
