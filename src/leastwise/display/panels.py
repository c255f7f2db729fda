"""A result as a title, some lines and some tables; and that as plain text or notebook HTML."""

import html
import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from leastwise.errors import printable

_P_FLOOR = 1e-300


@dataclass(frozen=True)
class Panel:
    title: str
    parts: Sequence[str | pl.DataFrame]
    notes: Sequence[str] = ()

    def as_text(self) -> str:
        blocks = [printable(self.title)]
        for part in self.parts:
            lines = (
                map(printable, part.split("\n")) if isinstance(part, str) else _table_lines(part)
            )
            blocks.append("\n".join(lines))
        if self.notes:
            blocks.append("\n".join(f"Note: {printable(note)}" for note in self.notes))
        return "\n\n".join(blocks)

    def as_html(self) -> str:
        blocks = [f"<p><strong>{_escaped(self.title)}</strong></p>"]
        for part in self.parts:
            if isinstance(part, str):
                lines = map(_escaped, part.split("\n"))
                blocks.append(f"<p>{'<br>'.join(lines)}</p>")
            else:
                blocks.append(_table_html(part))
        blocks += [f"<p><em>Note: {_escaped(note)}</em></p>" for note in self.notes]
        # The classes keep a notebook from reading $x$ in a name as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'


def figure(value: float | None, digits: int = 5) -> str:
    """Round to significant digits, in fixed notation where that is short."""
    if value is None or math.isnan(value):
        return "-"
    if value == 0:
        return "0"
    if 10**digits - 0.5 <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".removesuffix(".")


def p_value(value: float | None) -> str:
    if value is None:
        return "-"
    if value < 1e-4:
        return f"<{_P_FLOOR:g}" if value < _P_FLOOR else f"{value:.1e}"
    return f"{value:.4f}"


def cells(column: pl.Series) -> list[str]:
    """Return a column's values as they are shown."""
    values = column.to_list()
    if column.name == "p_value" and column.dtype.is_float():
        return [p_value(value) for value in values]
    if column.dtype.is_float():
        return [figure(value, 4 if column.name in ("statistic", "f") else 5) for value in values]
    if isinstance(column.dtype, pl.List):
        return [printable(", ".join(map(str, value))) or "(none)" for value in values]
    return ["-" if value is None else printable(str(value)) for value in values]


def _table_lines(table: pl.DataFrame) -> list[str]:
    columns = []
    for column in table.get_columns():
        texts = [printable(column.name), *cells(column)]
        widths = [_width(text) for text in texts]
        most, right = max(widths), column.dtype.is_numeric()
        gaps = [" " * (most - width) for width in widths]
        columns.append([g + t if right else t + g for g, t in zip(gaps, texts, strict=True)])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)


def _table_html(table: pl.DataFrame) -> str:
    sides = ["right" if column.dtype.is_numeric() else "left" for column in table.get_columns()]

    def row(tag: str, texts: Sequence[str]) -> str:
        marked = (
            f'<{tag} style="text-align:{side}">{_escaped(text)}</{tag}>'
            for side, text in zip(sides, texts, strict=True)
        )
        return f"<tr>{''.join(marked)}</tr>"

    body = "".join(row("td", texts) for texts in zip(*map(cells, table.get_columns()), strict=True))
    return f"<table><thead>{row('th', table.columns)}</thead><tbody>{body}</tbody></table>"


def _escaped(text: str) -> str:
    return html.escape(printable(text))
