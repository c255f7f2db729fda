"""Tables for papers: Markdown and LaTeX."""

import re
from collections.abc import Callable

import polars as pl

from leastwise.display.panels import cells
from leastwise.errors import LeastwiseError, printable

# An underscore inside a word is never emphasis.
_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]|$~^@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX_SIGNS = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # After a line's end, [ and * would be read as its options.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\textquotedbl{}",
    }
)


def to_markdown(table: pl.DataFrame) -> str:
    """Return a table, such as that of `compare` or `Fit.anova`, as a Markdown table."""
    rows, numeric = _rows(table, _markdown_text, lambda number: number.translate(_ENTITIES))
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    sides = list(zip(widths, numeric, strict=True))
    rows.insert(1, [":".rjust(w, "-") if right else ":".ljust(w, "-") for w, right in sides])
    padded = (
        [c.rjust(w) if right else c.ljust(w) for c, (w, right) in zip(row, sides, strict=True)]
        for row in rows
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def to_latex(table: pl.DataFrame) -> str:
    """Return a table as a LaTeX `tabular`, which needs the package booktabs."""
    rows, numeric = _rows(table, _latex_text, _latex_number)
    header, *body = (rf"{' & '.join(row)} \\" for row in rows)
    opening = rf"\begin{{tabular}}{{{''.join('r' if right else 'l' for right in numeric)}}}"
    lines = [opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines)


def filled_columns(table: pl.DataFrame) -> pl.DataFrame:
    """Leave out the columns with no value, such as a penalised fit's p-values."""
    return table.select(column for column in table if column.count())


def _rows(
    table: pl.DataFrame, text: Callable[[str], str], number: Callable[[str], str]
) -> tuple[list[list[str]], list[bool]]:
    """Return the marked-up cells, the header first, and which columns hold numbers."""
    if not isinstance(table, pl.DataFrame) or not table.width:
        raise LeastwiseError(
            "expected a Polars frame with columns, such as compare(small, large) or fit.anova(); "
            f"got {type(table).__name__}."
        )
    numeric = [column.dtype.is_numeric() for column in table]
    columns = [
        [text(printable(column.name)), *map(number if right else text, cells(column))]
        for column, right in zip(table, numeric, strict=True)
    ]
    return [list(row) for row in zip(*columns, strict=True)], numeric


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", text).translate(_ENTITIES)


def _latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX_SIGNS))


def _latex_number(number: str) -> str:
    if number == "-":
        return "--"
    digits, _, exponent = number.replace("inf", r"\infty").partition("e")
    return rf"${digits} \times 10^{{{int(exponent)}}}$" if exponent else f"${digits}$"
