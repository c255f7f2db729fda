"""What a workbook says of its cells besides their values: formulas, formats and merges."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache, reduce

import numpy as np
import polars as pl

from leastwise.arrays import Indices

_SUMMARY = re.compile(
    r"SUBTOTAL\(.*\)|(?:_xlfn\.)?(?:SUM|AVERAGE|MEDIAN|STDEV[.SP]*|VAR[.SP]*|MIN|MAX|COUNT)"
    r"\(\$?(?P<column>[A-Z]+)\$?\d+:\$?(?P=column)\$?\d+\)"
)
# What a format shows as it stands: quoted words, escaped signs, colours and currencies.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_FIRST_DAY = -693_593  # of the year 1


@dataclass
class Markup:
    """Rows and columns count from 0."""

    height: int = 0
    width: int = 0
    """Up to the last filled cell: one far-off cell makes the whole grid that large."""
    corrections: dict[int, dict[int, object]] = field(default_factory=lambda: defaultdict(dict))
    """By column and row, the values that Calamine would lose or misread."""
    uncomputed: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    """By column, the rows whose formula has no stored result."""
    sums: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    """By row, the columns whose formula sums up other cells of that column."""
    merged: list[tuple[int, int, int]] = field(default_factory=list)
    """The column, first row and last row of each merged cell."""
    percent: set[int] = field(default_factory=set)

    def merged_sources(self, first: int, columns: Mapping[int, pl.Series]) -> dict[int, Indices]:
        """Return the row that holds each row's value, where cells from `first` on are merged."""
        sources: dict[int, Indices] = {}
        for column, top, bottom in self.merged:
            if first <= top < bottom and column in columns:
                if column not in sources:
                    sources[column] = np.arange(len(columns[column]))
                sources[column][top : bottom + 1] = top
        return sources

    def note_uncomputed(self, column: int, row: int, formula: str) -> None:
        self.corrections[column][row] = f"={formula}"
        self.uncomputed[column].append(row)

    def note_time(self, column: int, row: int, days: float, code: str, from_1904: bool) -> None:
        """Calamine wraps a negative number round to a time of day, and dates a long time."""
        dated = "y" in code or "d" in code
        if days < _FIRST_DAY:
            self.corrections[column][row] = days
        elif days < 0 or (1 <= days < 366 and not dated):
            day_0 = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 30)
            length = timedelta(milliseconds=round(days * 86_400_000))
            self.corrections[column][row] = day_0 + length if dated else length


@cache
def bare_format(code: str) -> str:
    """Return the signs of a number format that stand for parts of the number."""
    return _LITERAL.sub("", code).lower()


def sums_up(formula: str, column: int) -> bool:
    """Tell whether a formula is a total, a mean or the like of the column that it stands in."""
    found = _SUMMARY.fullmatch(formula)
    return found is not None and (not found["column"] or column_number(found["column"]) == column)


@cache
def column_number(letters: str) -> int:
    return reduce(lambda number, letter: 26 * number + ord(letter) - ord("@"), letters, 0) - 1
