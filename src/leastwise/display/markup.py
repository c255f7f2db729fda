"""Tables for papers: Markdown, LaTeX and HTML."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from itertools import starmap
from typing import Any

import polars as pl

from leastwise.display.console import encodable
from leastwise.display.frames import ResultFrame
from leastwise.display.number_formats import MISSING, Numeral
from leastwise.display.tabular import Row, Tabular, aligned, text_width
from leastwise.errors import LeastwiseError, printable

HEADINGS = {
    **{name: name.capitalize() for name in ("term", "estimate", "statistic", "contrast", "test")},
    **{name: name.upper() for name in ("f", "aic", "bic", "rss", "vif", "rmse", "mse", "mae")},
    "formula": "Formula",
    "parameters": "Parameters",
    "chi_squared": "χ²",
    "std_error": "Std. error",
    "p_value": "p",
    "low": "Lower",
    "high": "Upper",
    "sum_sq": "Sum of squares",
    "df_residual": "Residual df",
    "r_squared": "R²",
    "adj_r_squared": "Adjusted R²",
    "within_r_squared": "Within R²",
    "partial_eta_squared": "Partial η²",
    "log_likelihood": "Log-likelihood",
}

# An underscore inside a word is never emphasis.
_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]|$~^@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# A paragraph that starts so would be a list or a heading.
_MARKDOWN_BLOCK = re.compile(r"^(?=[-+#])|^\d+(?=[.)]\s)")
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
        '"': r"\texttt{\char34}",  # LaTeX's default text font has no straight quotes
    }
    # pdfLaTeX stops at most of the rest.
    | {"×": r"$\times$", "−": "$-$", "±": r"$\pm$", "≤": r"$\le$", "≥": r"$\ge$", "⁻": "$^{-}$"}
    | {sign: f"$^{{{digit}}}$" for digit, sign in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
    | {sign: f"$_{{{digit}}}$" for digit, sign in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | {
        letter: f"$\\{name.title() if letter.isupper() else name}$"
        for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
        for name in [unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")]
    }
)


def to_markdown(table: Any) -> str:
    """Return a fit, the result of `tabulate` or any Polars frame as a Markdown table."""
    tabular = _for_paper(table)
    header = [" ".join(filter(None, cells)) for cells in zip(*tabular.header, strict=True)]
    marked = [_marked(row, _markdown_text, _markdown_number) for row in (header, *tabular.body)]
    sides = tabular.sides.replace("d", "r")
    rows = aligned(marked, sides, least=3)
    ends = [{"l": ":-", "c": "::", "r": "-:"}[side] for side in sides]
    widths = map(text_width, rows[0])
    rows.insert(1, [e[0] + "-" * (w - 2) + e[1] for e, w in zip(ends, widths, strict=True)])
    notes = (
        _MARKDOWN_BLOCK.sub(r"\g<0>\\", _markdown_text(note).strip()) for note in tabular.notes
    )
    text = "\n\n".join(["\n".join(f"| {' | '.join(row)} |" for row in rows), *notes])
    return encodable(text, "xmlcharrefreplace")


def to_latex(table: Any, caption: str | None = None, label: str | None = None) -> str:
    """Return a fit, the result of `tabulate` or any Polars frame as a `tabular` for booktabs.

    With a `caption`, or a `label` to refer to it by, that stands in a floating `table`.
    """
    tabular = _latex_tabular(_for_paper(table))
    if caption is None and label is None:
        return tabular
    if not isinstance(caption, str | None):
        raise LeastwiseError(f"caption must be text, not {caption!r}.")
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        r"\setlength{\belowcaptionskip}{\medskipamount}",
    ]
    lines.append(rf"\caption{{{latex_text(caption or '')}}}")
    if label is not None:
        if not isinstance(label, str) or not re.fullmatch(r"[\w:./ -]+", label, re.ASCII):
            raise LeastwiseError(f"label takes letters, digits and : . / - _, not {label!r}.")
        lines.append(rf"\label{{{label}}}")
    return "\n".join([*lines, tabular, r"\end{table}"])


def _latex_tabular(tabular: Tabular) -> str:
    lines = [rf"\begin{{tabular}}{{{tabular.sides.replace('d', 'r')}}}"]
    for index, rows in enumerate(tabular.with_fillers()):
        lines.append(r"\midrule" if index else r"\toprule")
        lines += [rf"{' & '.join(starmap(_latex_cell, row))} \\" for row in rows]
    lines.append(r"\bottomrule")
    # A paragraph wider than the table would stretch its last column, so this errs short.
    columns = zip(*tabular.header, *tabular.body, strict=True)
    ems = max(16, sum(0.43 * max(map(text_width, cells)) + 1.2 for cells in columns) - 1.2)
    opening = rf"\multicolumn{{{len(tabular.sides)}}}{{p{{{ems:.0f}em}}}}"
    notes = r"\par ".join(map(latex_text, tabular.notes))
    if notes:
        lines.append(rf"{opening}{{\footnotesize\raggedright {notes}\par}} \\")
    return "\n".join([*lines, r"\end{tabular}"])


def to_html(table: Any) -> str:
    """Return a fit, the result of `tabulate` or any Polars frame as an HTML `table`."""
    return _for_paper(table).as_html().encode("ascii", "xmlcharrefreplace").decode()


def filled_columns(table: pl.DataFrame) -> pl.DataFrame:
    """Leave out the columns with no value, such as a penalised fit's p-values."""
    return table.select(column for column in table if column.count())


def _for_paper(table: Any) -> Tabular:
    if isinstance(table, Tabular):
        return table
    if hasattr(type(table), "_tabular"):
        return _for_paper(table._tabular())
    if not isinstance(table, pl.DataFrame) or not table.width:
        raise LeastwiseError(
            "expected a fit, the result of tabulate, or a Polars frame with columns, such as "
            f"fit.anova(); got {type(table).__name__}."
        )
    if not isinstance(table, ResultFrame):
        return Tabular.of(table)
    table = filled_columns(table) if table.height else table
    # In a matrix of correlations, the columns bear the user's names.
    terms = set(table["term"]) if "term" in table.columns else set()
    header = [name if name in terms else HEADINGS.get(name, name) for name in table.columns]
    return replace(Tabular.of(table), header=[header])


def _marked(row: Row, text: Callable[[str], str], number: Callable[[str], str]) -> Row:
    return [number(cell) if isinstance(cell, Numeral) else text(cell) for cell in row]


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def _markdown_number(number: str) -> str:
    return number.translate(_ENTITIES).replace("*", r"\*")


def latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX_SIGNS)).replace("$$", "${}$")


def _latex_cell(cell: str, filler: str | None) -> str:
    text = _latex_number(cell) if isinstance(cell, Numeral) else latex_text(cell)
    return rf"{text}\hphantom{{{filler}}}" if filler else text


def _latex_number(number: str) -> str:
    if number == MISSING:
        return "--"
    number = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", number.replace("inf", r"\infty"))
    # Stars take no room, so that the numbers still line up.
    return re.sub(r"(\*+)\$$", r"$\\rlap{$^{\1}$}", f"${re.sub(',(?! )', '{,}', number)}$")
