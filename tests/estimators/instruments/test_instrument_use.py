"""What a fit with instruments does beside its table, and the formulas that are refused."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import assert_close, assert_same_fit

import leastwise as lw
from leastwise.cli.running import run

FILE = Path(__file__).parent / "panel.csv"
PANEL = pl.read_csv(FILE)
FORMULAS = [
    "y ~ w + g | x1 + x2 ~ z1 + z2 + z3",
    "y ~ w | unit + year | x1 ~ z1 + p",
    "y ~ w | x1 ~ z3",
]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("options", [{}, {"cluster": "unit"}, {"errors": "HAC"}], ids=str)
def test_batches_and_saving_change_nothing(formula, options, tmp_path, request):
    fit = lw.fit(formula, PANEL, **options)
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert str(loaded) == str(fit)
    assert loaded.first_stage().equals(fit.first_stage())
    assert loaded.predict(PANEL.drop("z1", "z3")).equals(fit.predict(PANEL))
    assert_close(loaded.assumptions(PANEL).drop("test"), fit.assumptions().drop("test"))
    request.getfixturevalue("small_batches")
    assert_same_fit(streamed := lw.fit(formula, PANEL, **options), fit)
    assert_close(streamed.first_stage()["f"], fit.first_stage()["f"])


@pytest.mark.parametrize("options", [{}, {"cluster": "unit"}, {"errors": "HC3"}], ids=str)
def test_the_first_stage_is_a_test_in_a_regression_on_the_instruments(options):
    found = lw.fit("y ~ w | year | x1 ~ z1 + z2", PANEL, weights="p", **options).first_stage()
    small, large = (
        lw.fit(f"x1 ~ {terms} | year", PANEL, weights="p", **options)
        for terms in ("w", "w + z1 + z2")
    )
    test, share = large.test(terms=["z1", "z2"]), 1 - large.statistics.rss / small.statistics.rss
    assert_close(found.drop("term"), [[test.f, test.df, test.p_value, share]])


def test_residuals_and_predictions_use_the_terms_and_not_their_fitted_values():
    fit = lw.fit("y ~ w | x1 ~ z1", PANEL)
    line = (
        np.c_[np.ones(len(PANEL)), PANEL["w"], PANEL["x1"]]
        @ fit.coefficients["estimate"].to_numpy()
    )
    assert_close(fit.predict(PANEL)["prediction"], line)
    assert_close(fit.residuals(), PANEL["y"] - line, 1e-9, 1e-12)
    others = (lw.fit("y ~ w | x1 ~ z1", PANEL.filter(pl.col("year") != 3))).predict(
        PANEL.filter(year=3)
    )
    held_out = fit.assess("year").predictions.filter(PANEL["year"] == 3)
    assert_close(held_out["prediction"], others["prediction"])


def test_a_term_that_is_its_own_instrument_gives_least_squares():
    fit = lw.fit("y ~ w | x1 ~ copy", PANEL.with_columns(copy=pl.col("x1") * 3 + 1e6))
    assert_same_fit(fit, lw.fit("y ~ w + x1", PANEL), 1e-8)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x1 + w | z1 + w", {}, "w is on both sides.*instrument"),
        ("y ~ x1 + w | . - x1 + z1", {}, "instrument"),
        ("y ~ x1 ~ z1", {}, "second '~' is for instruments"),
        ("y ~ w | x1 + x2 ~ z1", {}, "2 columns, with 1 instrument"),
        ("y ~ w | x1 ~ I(2 * w)", {}, "tell nothing of x1"),
        ("y ~ w | year | x1 ~ year", {}, "tell nothing of x1"),
        ("y ~ w + x1 | x1 ~ z1", {}, "among the other terms too"),
        ("y ~ x1:g | x1 ~ z1", {}, "every term that holds it"),
        ("y ~ w | x1 ~ y", {}, "the response can be neither"),
        ("y ~ w | x1 ~ z1", {"loss": "huber"}, "plain least squares"),
        ("y ~ w | x1 ~ z1", {"penalty": "ridge"}, "plain least squares"),
        ("y ~ (1 | g) | x1 ~ z1", {}, "plain least squares"),
    ],
)
def test_what_cannot_be_instrumented_is_refused(formula, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(formula, PANEL, **options)


def test_the_command_line_gives_first_stages_functions_and_draws(capsys):
    flags = ["--estimate", "x1 / w", "--bootstrap", "50", "--seed", "4"]
    assert run(["fit", FORMULAS[2], str(FILE), *flags, "--json"]) == 0
    found, fit = (
        json.loads(capsys.readouterr().out, parse_constant=pytest.fail),
        lw.fit(FORMULAS[2], FILE),
    )
    assert found["coefficients"][2]["high"] == fit["x1"].high == np.inf
    assert found["first_stage"] == fit.first_stage().to_dicts()
    assert found["estimate"] == fit.estimate("x1 / w").to_dicts()
    assert found["bootstrap"]["estimate"] == fit.bootstrap(50, 4).estimate("x1 / w").to_dicts()
    assert run(["fit", FORMULAS[0], str(FILE), *flags, "--contrasts", "g"]) == 0
    printed = capsys.readouterr().out
    assert "Contrasts of g, adjusted by Tukey's method" in printed
    assert "Bootstrap of 50 draws of 330 rows" in printed


def weakly_instrumented(strength, n=300, seed=1):
    z, w, u, v = np.random.default_rng(seed).normal(size=(4, n))
    x = strength * z + u + v
    return {"y": x + w + u, "x": x, "z": z, "w": w}


def test_a_weak_interval_is_carried_through_a_function():
    fit = lw.fit("y ~ w | x ~ z", weakly_instrumented(0.45))
    own, found = fit["x"], fit.estimate("exp(x) - 1", "1 / (x - 0.5)", "x / w", "x + w")
    assert 4 < fit.first_stage()["f"][0] < 20
    assert own.low < 0.5 < own.high
    ends = found.select("low", "high", "p_value").rows()
    assert_close(ends[0], [np.expm1(own.low), np.expm1(own.high), own.p_value], 1e-8)
    assert ends[1:] == [(-np.inf, np.inf, None), (None, None, None), (None, None, None)]


def test_a_report_tells_of_an_interval_without_bounds(tmp_path):
    fit = lw.fit("y ~ w | x ~ z", weakly_instrumented(0.0))
    assert fit["x"].low == -np.inf
    assert "no bounds" in fit.report(tmp_path / "report.html").read_text()


def test_weak_instruments_that_the_clusters_cannot_test_leave_no_errors():
    data = weakly_instrumented(0.0) | {"k": np.arange(300) % 9, "firm": np.arange(300) // 60}
    fit = lw.fit("y ~ w | x ~ C(k)", data, cluster="firm", errors="CR1")
    assert fit["x"].p_value is None
    assert any("more instruments than clusters" in note for note in fit.notes)


def test_basmanns_test_holds_its_level_where_levels_have_two_rows():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(150):
        a, b, c, u, v = rng.normal(size=(5, 200))
        data = {"a": a, "b": b, "c": c, "x": a + b + c + u + v, "firm": np.arange(200) // 2}
        tests = lw.fit("y ~ 1 | firm | x ~ a + b + c", data | {"y": data["x"] + u}).assumptions()
        p_values.append(tests.filter(test="Over-identification (Basmann)")["p_value"][0])
    assert 0.01 < np.mean(np.array(p_values) < 0.05) < 0.1


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x1^2 | x1 ~ z1", "every term that holds it"),
        ("y ~ I(w * x1) | x1 ~ z1", "every term that holds it"),
        ("y ~ w | x1 ~ exp(x1)", "every term that holds it"),
        ("y ~ w | x1 ~ exp(y)", "made from the response"),
        ("y ~ 0 + w | g ~ C(year)", "needs the intercept"),
    ],
)
def test_what_holds_an_instrumented_column_or_the_response_is_no_instrument(formula, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(formula, PANEL)


def test_a_table_shows_on_which_side_of_zero_an_interval_ends():
    data = weakly_instrumented(1.0)
    data["y"] = data["y"] - (lw.fit("y ~ x", data)["x"].low + 0.0002) * data["x"]
    assert "[-0.0002, " in str(lw.tabulate(lw.fit("y ~ x", data), intervals=True))


def test_the_p_value_of_a_ratio_is_its_numerators():
    fit = lw.fit("y ~ w + x1", PANEL, cluster="year")
    assert_close(fit.estimate("w / x1", "1 / x1")["p_value"], [fit["w"].p_value, None])


@pytest.mark.parametrize(
    ("spelt", "plain"),
    [
        ("y ~ C(g) + w:g | x1 ~ z1", "y ~ g + w:g | x1 ~ z1"),
        ("y ~ C(g) + w | x1 ~ z1 + z1:g", "y ~ g + w | x1 ~ z1 + z1:g"),
        ("y ~ C(g) | x1:g ~ z1:g", "y ~ g | x1:g ~ z1:g"),
    ],
)
def test_the_stages_do_not_depend_on_how_a_factor_is_spelt(spelt, plain):
    one, other = lw.fit(spelt, PANEL), lw.fit(plain, PANEL)
    assert_close(one.coefficients["std_error"], other.coefficients["std_error"])
    assert_close(one.first_stage()["f"], other.first_stage()["f"])


def test_a_first_stage_beside_a_marked_gap_is_the_f_test_of_its_instrument():
    gappy = PANEL.with_columns(m=pl.when(pl.int_range(pl.len()) % 7 > 0).then("z2"))
    terms = "m + missing(m) + w:z3"
    found = lw.fit(f"y ~ {terms} | x1 ~ z1", gappy).first_stage()["f"]
    assert_close(found, [lw.fit(f"x1 ~ {terms} + z1", gappy)["z1"].statistic ** 2])


def test_a_term_is_no_instrument_under_another_spelling():
    with pytest.raises(lw.LeastwiseError, match="is an instrument, and among the other terms"):
        lw.fit("y ~ C(g) | x1 ~ g + z1", PANEL)
