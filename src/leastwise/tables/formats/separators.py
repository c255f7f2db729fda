"""What stands between the cells of a text file: one sign, or any number of spaces."""

import csv
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from leastwise.tables.formats.header import Row, is_numeral

_SEPARATORS = "\t;|,"  # a tie goes to the one that is least likely to stand inside a cell
_QUOTED = r'"(?:[^"\t]|"")*"'
# A cell among spaces: one word, or words one space apart. NumPy puts "# " before the first name.
_ALIGNED_CELLS = (rf"^# [^ \t]+|{_QUOTED}|[^ \t]+", rf"{_QUOTED}|[^ \t]+(?: [^ \t]+)*")


def split_lines(lines: Sequence[str], separator: str) -> list[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    with suppress(csv.Error):  # reading the data will name the line
        for cells in reader:
            rows.append(Row(rows[-1].last_line + 1 if rows else 1, reader.line_num, cells))
    return rows


def likeliest_separator(lines: Sequence[str]) -> str:
    """Return the separator that splits the most lines into the same number of cells."""
    present = (mark for mark in _SEPARATORS if any(mark in line for line in lines))
    scores = {mark: _agreeing(split_lines(lines, mark)) for mark in present}
    best = max(scores, key=scores.__getitem__, default=",")
    return best if scores.get(best) else ","


def aligned_cell(lines: Sequence[str], separator: str, *, stated: bool) -> str | None:
    """Return the pattern of a cell if spaces line the columns up, and `separator` does not."""
    filled = [line for line in lines if line.strip()]
    if stated:
        # Two spaces in a row are an empty cell only if that gives every line the same width.
        widths = {len(cells) for cells in csv.reader(filled, delimiter=" ")}
        if len(widths) == 1 and not any(line[0] == " " or "   " in line for line in filled):
            return None
    elif all(separator in line for line in filled) or not any(" " in line for line in filled[-3:]):
        return None
    best, most = None, 0 if stated else _agreeing(split_lines(lines, separator))
    if most and "  " in filled[-1]:
        most -= 1  # a tie goes to a visible lining up
    for pattern in _ALIGNED_CELLS:
        rows = split_lines(with_tabs(pl.Series(filled, dtype=pl.String), pattern).to_list(), "\t")
        if (agreeing := _agreeing(rows)) > most and (stated or _is_table(rows, separator)):
            best, most = pattern, agreeing
    return best


def with_tabs(lines: pl.Series, cell: str) -> pl.Series:
    """Put one tab between the cells of each line."""
    return lines.str.strip_chars().str.extract_all(cell).list.join("\t")


def _agreeing(rows: Sequence[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows)
    return max((times for width, times in widths.items() if width > 1), default=0)


def _is_table(rows: Sequence[Row], separator: str) -> bool:
    """Tell columns from one column of phrases, or from cells with a space after each comma."""
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    body = [row.cells for row in rows if len(row.cells) == width]
    numerals = [sum(map(is_numeral, cells)) for cells in body]
    numeric = len(body) - numerals.count(0)
    # R gives its row names no header.
    names = (row.cells for row in rows if len(row.cells) >= max(width - 1, 2))
    headed = any(sum(map(is_numeral, cells)) < numerals[-1] for cells in names)
    separated = sum(any(cell.endswith(separator) for cell in cells) for cells in body)
    bare = width > 1 and all(map(is_numeral, rows[0].cells)) and len(body) == len(rows)
    return (headed or bare) and 2 * numeric >= len(body) > 2 * separated
