"""A user's names stay text in every medium. HTML is in test_page.py."""

import io
from xml.etree import ElementTree

import matplotlib as mpl
import polars as pl
import pytest
from markdown_it import MarkdownIt
from support import noisy_line

import leastwise as lw
from leastwise.cli.running import run

NAMES = ["<script>", "$x$", r"$\oops{$", "[red]", "a|b*c*", "_u_ & 5%"]
ESCAPE = "\x1b[2J"
DATA = noisy_line(60, columns=[*NAMES, ESCAPE])
SHOWN = [*NAMES, r"\x1b[2J"]


@pytest.mark.parametrize("kind", ["coefficients", "correlations", "path"])
def test_matplotlib_sets_no_name_as_mathematics(kind):
    fit, stream = lw.fit("y ~ .", DATA.drop(ESCAPE), penalty="ridge", strength=1), io.BytesIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        fit.plot(kind).savefig(stream, format="svg")
    assert set(NAMES) < {node.text for node in ElementTree.fromstring(stream.getvalue()).iter()}


def test_markdown_renders_each_name_as_it_was_written():
    table = pl.DataFrame({"*term*": [*NAMES, ESCAPE, "[a](b)"], "estimate": [1.5] * 8})
    html = MarkdownIt("commonmark").enable("table").render(lw.to_markdown(table))
    rows = [[cell.text for cell in row] for row in ElementTree.fromstring(html).iter("tr")]
    assert [row[0] for row in rows] == ["*term*", *SHOWN, "[a](b)"]
    assert {float(row[1]) for row in rows[1:]} == {1.5}
    assert r"\$x\$" in lw.to_markdown(table)


def test_latex_escapes_every_sign_and_sets_numbers_as_mathematics():
    table = pl.DataFrame({"a_b": [r"[red] $x^2$ & 5% #1", r"\input{x}~<"], "n": [-2, None]})
    assert lw.to_latex(table).splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a\_b & n \\",
        r"\midrule",
        r"{[}red{]} \$x\textasciicircum{}2\$ \& 5\% \#1 & $-2$ \\",
        r"\textbackslash{}input\{x\}\textasciitilde{}\textless{} & -- \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert r"\times 10^{-12}$" in lw.to_latex(pl.DataFrame({"estimate": [1.5e-12]}))


def test_a_penalised_fits_table_has_no_empty_columns():
    header = lw.fit("y ~ .", DATA, penalty="ridge", strength=1).to_markdown().splitlines()[0]
    assert header.replace("|", " ").split() == ["Term", "Estimate"]


def test_the_terminal_gets_no_escape_code_and_loses_no_bracket(tmp_path, capsys):
    DATA.write_csv(tmp_path / "names.csv")
    assert run(["fit", "y ~ .", str(tmp_path / "names.csv")]) == 0
    assert run(["report", str(tmp_path / "names.csv"), "--target", f"[bold]{ESCAPE}"]) == 2
    out, err = capsys.readouterr()
    assert "\x1b" not in out + err
    assert all(name in out for name in SHOWN)
    assert r"[bold]\x1b[2J" in err
