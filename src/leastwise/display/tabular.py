"""A table whose cells are already text, and that as aligned lines or as HTML."""

import html
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from leastwise.display.console import for_console
from leastwise.display.number_formats import MISSING, Numeral, figure, p_value
from leastwise.errors import printable

Row = Sequence[str]

# These classes keep a notebook from reading $x$ in a name as mathematics.
NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"
_BRIEF_ROWS, _BRIEF_END = 30, 10
_MOST_ROWS, _MOST_COLUMNS = 2000, 60
_PER_ROW = {"row", "prediction", "baseline"}
_PER_TERM = {"term", "estimate"}
_SIDES = {"l": "left", "c": "center", "r": "right"}


@dataclass(frozen=True)
class Tabular:
    header: Sequence[Row]
    sections: Sequence[Sequence[Row]]
    sides: str
    """For each column: l, c or r."""
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, table: pl.DataFrame) -> "Tabular":
        columns = table.get_columns()
        sides = "".join("r" if column.dtype.is_numeric() else "l" for column in columns)
        return cls([table.columns], [list(zip(*map(_cells, columns), strict=True))], sides)

    @classmethod
    def for_screen(cls, table: pl.DataFrame) -> "Tabular":
        """Keep every term, but only the ends of a table that has a row for each of the data's."""
        height, width = table.shape
        per_row = _PER_ROW.intersection(table.columns) and _PER_TERM.isdisjoint(table.columns)
        notes = []
        if width > _MOST_COLUMNS:
            table = table[:, :_MOST_COLUMNS]
            notes.append(f"The first {_MOST_COLUMNS} of {width:,} columns.")
        if height <= (_BRIEF_ROWS if per_row else _MOST_ROWS):
            return replace(cls.of(table), notes=notes)
        ends = cls.of(table.head(_BRIEF_END).vstack(table.tail(_BRIEF_END)))
        rows = ends.body
        rows.insert(_BRIEF_END, ["..."] * table.width)
        notes.append(f"The first and last {_BRIEF_END} of {height:,} rows.")
        return replace(ends, sections=[rows], notes=notes)

    @property
    def body(self) -> list[Row]:
        return [row for section in self.sections for row in section]

    def as_text(self) -> str:
        """A table of several sections has rules between them."""
        rows = [list(map(for_console, row)) for row in (*self.header, *self.body)]
        padded = aligned(rows, self.sides)
        lines = ["  ".join(row).rstrip() for row in padded]
        width, end = text_width("  ".join(padded[0])), len(lines)
        if len(self.sections) > 1:
            for section in [(), *reversed(self.sections)]:
                end -= len(section)
                lines.insert(end, "-" * width)
        for note in map(for_console, self.notes):
            lines += textwrap.wrap(note, max(width, 100), break_long_words=False)
        return "\n".join(lines)

    def as_html(self) -> str:
        def rows(tag: str, some: Sequence[Row]) -> str:
            return "".join(f"<tr>{''.join(_marked(tag, r, self.sides))}</tr>\n" for r in some)

        # The rules are a journal's: above, below and between the parts.
        rule = ' style="border-top:1px solid"'
        parts = [f"<thead{rule}>\n{rows('th', self.header)}</thead>"]
        parts += [f"<tbody{rule}>\n{rows('td', section)}</tbody>" for section in self.sections]
        if self.notes:
            # With no width of their own, the notes wrap to the table's.
            style = "text-align:left;font-size:smaller;max-width:0"
            notes = "<br/>".join(map(escaped, self.notes))
            cell = f'<td colspan="{len(self.sides)}" style="{style}">{notes}</td>'
            parts.append(f"<tfoot{rule}><tr>{cell}</tr></tfoot>")
        opening = f'<table class="{NO_MATHEMATICS}" style="border-collapse:collapse">'
        return "\n".join([opening, *parts, "</table>"])


def aligned(rows: Sequence[Row], sides: str, least: int = 0) -> list[Row]:
    """Pad each column's cells to one width."""
    columns = []
    for texts, side in zip(zip(*rows, strict=True), sides, strict=True):
        widths = [text_width(text) for text in texts]
        most, share = max(least, *widths), {"l": 0, "c": 0.5, "r": 1}[side]
        gaps = [(int((most - width) * share), most - width) for width in widths]
        columns.append(
            [" " * a + text + " " * (b - a) for text, (a, b) in zip(texts, gaps, strict=True)]
        )
    return list(zip(*columns, strict=True)) or [()]


def text_width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)


def escaped(text: str) -> str:
    return html.escape(printable(text))


def _marked(tag: str, row: Row, sides: str) -> list[str]:
    return [
        f'<{tag} style="text-align:{_SIDES[side]};padding:.15em .6em">{escaped(text)}</{tag}>'
        for side, text in zip(sides, row, strict=True)
    ]


def _cells(column: pl.Series) -> Sequence[str]:
    values = column.to_list()
    if column.dtype.is_float():
        if column.name.endswith("p_value"):
            return [Numeral(p_value(value)) for value in values]
        if all(value is None or (value.is_integer() and abs(value) < 1e9) for value in values):
            return [Numeral(MISSING if value is None else f"{value:z.0f}") for value in values]
        digits = 4 if column.name in ("statistic", "f") else 5
        return [Numeral(figure(value, digits)) for value in values]
    kind = Numeral if column.dtype.is_numeric() else str
    return [kind(MISSING if value is None else _written(value)) for value in values]


def _written(value: object) -> str:
    return (", ".join(map(str, value)) or "(none)") if isinstance(value, list) else str(value)
