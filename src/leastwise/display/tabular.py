"""A table whose cells are already text, and that as aligned lines or as HTML."""

import html
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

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
_SIDES = {"l": "left", "c": "center", "r": "right", "d": "right"}
_WHOLE_PART = re.compile(r"[^\d]*[\d,]+")
_WIDTHS = {".": 0.5, ")": 0.6, "*": 0.9}  # against a digit's, in the usual fonts of pages


@dataclass(frozen=True)
class Tabular:
    header: Sequence[Row]
    sections: Sequence[Sequence[Row]]
    sides: str
    """For each column: l, c or r; or d, for numbers that line up at their decimal points."""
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

    def with_fillers(self) -> list[list[list[tuple[str, str | None]]]]:
        """Return the header and each section, with what must follow a cell for points to line up.

        That is the unseen rest of the column's longest fraction, or None for a cell of text.
        """
        parts = [self.header, *self.sections]
        ends = [
            [[_end(cell, at == 1) for cell in row] for row in one] for at, one in enumerate(parts)
        ]
        longest = [
            max((end.rstrip(")") for end in column if end), key=len, default="")
            + (")" if any(end and ")" in end for end in column) else "")
            for column in zip(*chain(*ends), strict=True)
        ]

        def filled(row: Row, own: Sequence[str | None]) -> list[tuple[str, str | None]]:
            each = zip(row, own, longest, self.sides, strict=True)
            return [
                (cell, _rest(end, most) if side == "d" else None) for cell, end, most, side in each
            ]

        return [list(map(filled, *pair)) for pair in zip(parts, ends, strict=True)]

    def as_text(self) -> str:
        """A table of several sections has rules between them."""
        columns = zip(*chain(*self.with_fillers()), strict=True)
        rows = list(zip(*map(_lined_up, columns), strict=True))
        padded = aligned(rows, self.sides.replace("d", "c" if len(self.header) > 1 else "r"))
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
        def rows(tag: str, some: Sequence[Sequence[tuple[str, str | None]]]) -> str:
            return "".join(f"<tr>{''.join(_marked(tag, r, self.sides))}</tr>\n" for r in some)

        # The rules are a journal's: above, below and between the parts.
        rule = ' style="border-top:1px solid"'
        header, *sections = self.with_fillers()
        parts = [f"<thead{rule}>\n{rows('th', header)}</thead>"]
        parts += [f"<tbody{rule}>\n{rows('td', section)}</tbody>" for section in sections]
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


def _end(cell: str, is_estimate: bool) -> str | None:
    """Return what follows a number's units, with 0 for each digit, and without any stars."""
    whole = _WHOLE_PART.match(cell) if isinstance(cell, Numeral) else None
    if whole is None or "e" in cell or not (is_estimate or "." in cell):
        return None
    return re.sub(r"\d", "0", cell[whole.end() :].rstrip("*"))


def _rest(end: str | None, longest: str) -> str | None:
    if end is None:
        return None
    rest = longest[len(end.rstrip(")")) :]
    return rest.removesuffix(")") if end.endswith(")") else rest


def _lined_up(column: Sequence[tuple[str, str | None]]) -> list[str]:
    """Pad a column's numbers to one width. Their stars hang out on the right."""
    texts = [for_console(cell) for cell, _ in column]
    units = {
        at: len(column[at][0].rstrip("*") + rest)
        for at, (_, rest) in enumerate(column)
        if rest is not None
    }
    for at, width in units.items():
        texts[at] = " " * (max(units.values()) - width) + texts[at]
    widest = max((len(texts[at]) for at in units), default=0)
    return [text.ljust(widest) if at in units else text for at, text in enumerate(texts)]


def _marked(tag: str, row: Sequence[tuple[str, str | None]], sides: str) -> Iterator[str]:
    for side, (text, rest) in zip(sides, row, strict=True):
        style = f"text-align:{_SIDES[side]};padding:.15em .6em"
        if side == "d":  # with room for three stars, which hang out
            stars = len(text) - len(text.rstrip("*")) if rest is not None else 0
            room = sum(_WIDTHS.get(sign, 1) for sign in (rest or "") + "*" * (3 - stars))
            style += f";padding-right:{room:.1f}ch"
        yield f'<{tag} style="{style}">{escaped(text)}</{tag}>'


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
