"""Tables for papers hold each model's own numbers, and say how they were made."""

import re
import shutil
import subprocess
from decimal import Decimal
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt
from scipy import stats
from support import ELEMENTS, noisy_line

import leastwise as lw

TABLE = pl.read_csv(ELEMENTS).with_columns(shelf=pl.format("s{}", pl.col("Z") % 40))
SMALL = lw.fit("K ~ BP", TABLE)
LARGE = lw.fit("K ~ BP * X + block", TABLE, errors="HC3")


def rows(table):
    html = ElementTree.fromstring(table if isinstance(table, str) else lw.to_html(table))
    return [["".join(cell.itertext()) for cell in row] for row in html.iter("tr")]


def named(table):
    return {first: rest for first, *rest in rows(table)}


def test_estimates_stand_over_their_errors_with_the_rows_and_r_squared_below():
    line = stats.linregress(TABLE["BP"], TABLE["K"])
    table = lw.tabulate(SMALL, LARGE, digits=4, stars=True)
    found = rows(table)
    at = [row[0] for row in found].index("BP")
    assert line.pvalue < 0.001
    assert [found[at][1], found[at + 1][1]] == [f"{line.slope:.4f}***", f"({line.stderr:.4f})"]
    assert named(table)["X"][0] == ""
    assert named(table)["Rows"] == ["69", "69"]
    assert named(table)["R²"][0] == f"{line.rvalue**2:.4f}"
    assert named(table)["Standard errors"] == ["classical", "HC3"]
    assert "*" not in str(lw.tabulate(SMALL, LARGE))


def test_every_form_has_the_same_cells():
    table = lw.tabulate(SMALL, LARGE, stars=True)
    body = rows(table)[2:-1]
    markdown = MarkdownIt("commonmark").enable("table").render(table.to_markdown())
    assert rows(f"<div>{markdown}</div>")[1:] == body
    printed = [re.split(r"\s{2,}", line.strip()) for line in str(table).splitlines()]
    assert all(list(filter(None, row)) in printed for row in body)
    assert rows(table._repr_html_()) == rows(table)


@pytest.mark.parametrize("unit", [1e-12, 1e-5, 1, 1e4, 1e15])
@pytest.mark.parametrize("digits", [None, 2])
def test_no_unit_of_measure_rounds_an_estimate_or_its_error_away(unit, digits):
    data = TABLE.with_columns(pl.col("K") * unit)
    line = stats.linregress(data["BP"], data["K"])
    cells = [row[1] for row in rows(lw.tabulate(lw.fit("K ~ BP", data), digits=digits))[4:6]]
    shown = [float(cell.strip("()").replace(",", "")) for cell in cells]
    for cell, value, right in zip(cells, shown, [line.slope, line.stderr], strict=True):
        last_place = 10.0 ** Decimal(cell.strip("()").replace(",", "")).as_tuple().exponent
        assert value != 0
        assert abs(value - right) <= max(last_place / 2, 1e-12 * right)
        assert digits or value == pytest.approx(right, rel=0.02)


def test_a_row_is_one_quantity_in_every_model():
    other = lw.fit("K ~ X * BP + C(block, base='s')", TABLE)
    table = named(lw.tabulate(LARGE, other, digits=3))
    assert table["BP:X"][0] == table["BP:X"][1]
    assert (table["block[p] vs d"][1], table["block[p] vs s"][0]) == ("", "")
    through_zero = named(lw.tabulate(SMALL, lw.fit("K ~ 0 + BP", TABLE)))
    assert (through_zero["R²"][1], through_zero["R² (uncentred)"][0]) == ("", "")


def test_what_is_left_out_is_still_declared():
    table = lw.tabulate(SMALL, LARGE, keep=["X", "BP"])
    assert [name for name in named(table) if name][:2] == ["X", "BP"]
    assert named(table)["block (indicators)"] == ["No", "Yes"]
    assert "(2): Not shown: BP:X." in str(table)
    assert "Not shown: block[f]." in str(lw.tabulate(LARGE, drop="block[f]"))


def test_a_crowded_factor_is_one_row_unless_it_is_kept():
    fit = lw.fit("K ~ BP + shelf", TABLE)
    assert named(lw.tabulate(SMALL, fit))["shelf (indicators)"] == ["No", "Yes"]
    assert "shelf[s7]" not in named(lw.tabulate(fit))
    assert "shelf[s7]" in named(lw.tabulate(fit, keep="shelf"))


def test_labels_carry_into_levels_and_interactions():
    labels = {"BP": "Boiling", "block": "Block", "K": "Bulk modulus", "Intercept": "Constant"}
    found = rows(lw.tabulate({"Full": LARGE}, labels=labels))
    assert found[:2] == [["", "Full"], ["", "Bulk modulus"]]
    assert {"Constant", "Boiling", "Block: p", "Boiling × X"} < {row[0] for row in found}


def test_labels_follow_columns_whatever_the_levels_are_called():
    data = noisy_line(90).with_columns(
        g=np.array(["a]:h[b", "x", "y"] * 30), h=np.repeat(["u", "v"], 45)
    )
    fit = lw.fit("y ~ 0 + poly(a, 2):g:h", data)
    table = named(lw.tabulate(fit, labels={"g": "G", "h": "H", "poly(a, 2)": "A"}, digits=6))
    for part, g, h in [(1, "a]:h[b", "v"), (2, "y", "u")]:
        own = fit.coefficients.filter(term=f"poly(a, 2)[{part}]:g[{g}]:h[{h}]")["estimate"].item()
        assert table[f"A, part {part} × G: {g} × H: {h}"] == [f"{own:.6f}"]


def test_one_models_table_says_how_it_was_made():
    data = TABLE.with_columns(
        pl.when(pl.col("Z") > 4).then("BP").name.keep(), twice=2 * pl.col("X")
    )
    fit = lw.fit("K ~ BP + X + twice", data, cluster="shelf", errors="CR1", weights="r")
    header, *body, [notes] = rows(fit.to_html())
    assert header == ["Term", "Estimate", "Std. error", "t", "p", "Lower 95%", "Upper 95%"]
    assert body[-1][:2] == ["twice", "aliased"]
    numbers = [float(cell.lstrip("<")) for cell in body[2][1:]]
    assert numbers == pytest.approx(fit.coefficients.row(2)[1:], abs=0.005)
    said = ["Rows: 67.", f"R²: {fit.statistics.r_squared:.3f}", "CR1", "shelf (38)", "Weights: r"]
    assert len(fit.notes) == 2
    assert all(words in notes for words in (*said, *fit.notes))


@pytest.mark.parametrize(
    ("fits", "options", "message"),
    [
        ([], {}, "takes fits"),
        ([SMALL, TABLE], {}, "got DataFrame"),
        ([SMALL], {"keep": "bp"}, "Did you mean 'BP'"),
        ([SMALL], {"drop": [1]}, "takes names"),
        ([SMALL], {"labels": {"MP": "Melting"}}, "none of the models"),
        ([SMALL], {"labels": ["Small"]}, "as a dict"),
        ([SMALL], {"digits": -1}, "whole number"),
        ([SMALL], {"stars": 0.1}, "stars must be"),
    ],
)
def test_a_mistaken_table_is_refused_with_the_way_out(fits, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.tabulate(*fits, **options)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX, with booktabs")
def test_the_latex_compiles_whatever_the_names(tmp_path):
    names = ["<b>", "$x^2$", r"\oops{", "[red]", '"a|b*"', "_u & 5% #1 ~", "α₁ × é²", "* star"]
    data = noisy_line(60, columns=names).with_columns(
        pl.col("<b>") * 1e20, twice=pl.col("[red]") * 2
    )
    fit = lw.fit("y ~ .", data)
    tables = [fit, lw.tabulate({"[1]": fit, "%": LARGE}, stars=True), fit.anova(), fit.vif()]
    lines = [r"\documentclass{article}\usepackage{booktabs}\begin{document}"]
    floating = lw.tabulate(fit, intervals=True).to_latex(" ".join(names), "tab:a_1")
    lines += [*map(lw.to_latex, tables), floating, r"\end{document}"]
    (tmp_path / "paper.tex").write_text("\n\n".join(lines), "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout
    assert "Missing character" not in (tmp_path / "paper.log").read_text("latin-1")


def test_absorbed_factors_and_smooths_have_rows_of_their_own():
    absorbed, smooth = lw.fit("K ~ BP | block", TABLE), lw.fit("K ~ s(BP) + X", TABLE)
    table = named(lw.tabulate(SMALL, absorbed, smooth, labels={"block": "Block"}))
    assert table["Block (absorbed)"] == ["No", "Yes", "No"]
    assert table["Within R²"] == ["", f"{absorbed.statistics.within_r_squared:.3f}", ""]
    assert table["Method"][:2] == ["Least squares"] * 2
    assert re.fullmatch(r"\d+\.\d edf", table["s(BP)"][2])
    assert "Absorbed: block." in absorbed.to_markdown()


def test_stars_intervals_and_further_rows_are_as_asked():
    further = {"Sample": ["All", None], "Controls": [False, True], "Firms": [1200, 0.25]}
    table = lw.tabulate(SMALL, LARGE, stars=(0.01, 0.1, 0.05), intervals=True, rows=further)
    found, intercept = named(table), SMALL["Intercept"]
    assert 0.05 < intercept.p_value < 0.1
    assert found["Intercept"][0] == f"{intercept.estimate:.3f}*"
    assert rows(table)[3][1] == f"[{intercept.low:.3f}, {intercept.high:.3f}]"
    assert [found[title] for title in further] == [["All", ""], ["No", "Yes"], ["1200", "0.250"]]
    assert "* p < 0.1, ** p < 0.05, *** p < 0.01." in str(table)
    with pytest.raises(lw.LeastwiseError, match="1 value, for 2 models"):
        lw.tabulate(SMALL, LARGE, rows={"Sample": "All"})


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("BP", {}),
        ("0 + BP", {"weights": "r"}),
        ("BP | block", {"weights": "r"}),
        ("1 | block | BP ~ X", {}),
        ("BP + (1 | block)", {}),
        ("s(X) + BP", {}),
        ("BP + block", {"penalty": "lasso"}),
        ("BP", {"loss": "huber", "weights": "r"}),
        ("BP", {"ar": 1}),
    ],
    ids=str,
)
def test_the_responses_mean_is_of_the_rows_used(terms, options):
    data = TABLE.with_columns(pl.when(pl.col("Z") > 12).then("BP").name.keep())
    used = data.drop_nulls("BP")
    mean = np.average(used["K"].log(), weights=used["r"] if "weights" in options else None)
    table = lw.tabulate(lw.fit(f"log(K) ~ {terms}", data, **options), digits=8)
    assert named(table)["Mean of the response"] == [f"{mean:.8f}"]


def test_what_the_absorbed_factors_explain_has_no_row():
    data = TABLE.with_columns(level=pl.col("X").mean().over("block"), twice=2 * pl.col("BP"))
    within = lw.fit("K ~ BP + level + twice | block", data)
    alone = named(lw.tabulate(within, labels={"level": "Level"}))
    assert "Level" not in alone
    assert alone["twice"] == ["aliased"]
    assert named(lw.tabulate(lw.fit("K ~ level", data), within))["level"][1] == ""


def test_instruments_and_their_strength_have_rows():
    fit = lw.fit("K ~ 1 | BP ~ X + r", TABLE)
    found = named(lw.tabulate(SMALL, fit, labels={"X": "Electronegativity"}))
    assert found["Instruments"] == ["", "Electronegativity, r"]
    assert found["First-stage F"] == ["", f"{fit.first_stage()['f'][0]:.1f}"]


def test_decimals_line_up_along_rows_and_columns():
    table = lw.tabulate(SMALL, LARGE, stars=True)
    for title, *cells in rows(table)[2:-1]:
        assert len({len(found) for found in re.findall(r"\.(\d+)", " ".join(cells))}) <= 1, title
    body = str(table).partition("Standard errors")[0]
    assert (
        len({found.start() for line in body.splitlines() for found in re.finditer(r"\.", line)})
        == 2
    )
    cells = (line.rpartition("&")[2] for line in table.to_latex().splitlines() if "&" in line)
    pattern = r"\.(\d+\)?)\$(?:\\rlap\{.*\$\})?(?:\\hphantom\{(.*)\})?"
    ends = [found for cell in cells for found in re.findall(pattern, cell)]
    assert len(ends) > 10
    assert len({len(own + filler) for own, filler in ends}) == 1


def test_a_caption_is_text_and_a_label_is_checked():
    latex = lw.tabulate(SMALL).to_latex(caption=r"5% of \K", label="tab:bulk_1")
    assert latex.startswith(r"\begin{table}")
    assert "\\caption{5\\% of \\textbackslash{}K}\n\\label{tab:bulk_1}" in latex
    assert r"\caption{Bulk}" in SMALL.to_latex(caption="Bulk", digits=2)
    with pytest.raises(lw.LeastwiseError, match="label takes"):
        SMALL.to_latex(label=r"a}\input{b")
