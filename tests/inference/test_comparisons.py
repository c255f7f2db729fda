"""Adjusted means, contrasts, slopes and linear combinations. R's answers are from answers.R."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from support import SURVEY, assert_close

import leastwise as lw

R = json.loads(Path(__file__).with_name("answers.json").read_text())
DATA = SURVEY.with_columns(
    plot=pl.format("p{}", (pl.int_range(240) + 1) % (1 + pl.col("b").rank("dense")))
).with_columns(field=pl.col("b") + pl.col("plot"))
DESIGNS = {
    "unbalanced": ("y ~ b * a + x", {}),
    "weighted": ("y ~ b * a + x", {"weights": "w"}),
    "covariate": ("y ~ b * x + z", {}),
    "nested": ("y ~ b / plot + a", {}),
    "nested_by_rows": ("y ~ b + field + a", {}),
    "computed": ("y ~ b + C(pmin(stars, 3))", {}),
    "robust": ("y ~ b * a + x", {"errors": "HC3"}),
}


def assert_as_in_r(table, expected):
    for name in expected.keys() & set(table.columns):
        # R's own Tukey distribution is good to about 1e-7.
        leeway = {"p_value": 1e-7, "low": 1e-6, "high": 1e-6}.get(name, 0)
        assert_close(table[name], expected[name], 1e-9, leeway)


@pytest.mark.parametrize("design", DESIGNS)
def test_means_and_contrasts_are_those_of_emmeans(design, route):
    fit, r = lw.fit(DESIGNS[design][0], DATA, **DESIGNS[design][1]), R["designs"][design]
    assert_as_in_r(fit.effects("b"), r["means"])
    assert fit.contrasts("b")["contrast"].to_list() == ["v - u", "w - u", "w - v"]
    assert_as_in_r(fit.contrasts("b"), r["tukey"])
    assert_as_in_r(fit.contrasts("b", adjust="holm"), r["holm"])
    versus = fit.contrasts("b", versus="v")
    assert versus["contrast"].to_list() == ["u - v", "w - v"]
    assert_close(versus["p_value"], r["dunnett"]["p_value"], 0, 1e-4)
    reach = (versus["high"] - versus["estimate"]) / versus["std_error"]
    assert_close(reach, [r["dunnett"]["reach"]] * 2, 1e-4)


def test_each_level_of_by_is_a_family():
    fit = lw.fit("y ~ b * a + x", DATA)
    assert fit.effects("b", by="a").columns[:2] == ["a", "b"]
    assert_as_in_r(fit.effects("b", by="a"), R["means_by"])
    assert_as_in_r(fit.contrasts("b", "a"), R["pairs_by"])


def test_tukeys_adjustment_holds_for_many_levels_and_few_degrees_of_freedom():
    table = lw.fit("y ~ C(site) + x", DATA).contrasts("site")
    assert_close(np.sort(table["p_value"]), np.sort(R["many_levels"]["p_value"]), 0, 1e-7)
    tiny = lw.fit("y ~ g", {"g": list("aabcd"), "y": [1.0, 2, 30, 9, 400]}).contrasts("g")
    expected = stats.studentized_range.sf(2**0.5 * tiny["statistic"].abs(), 4, 1)
    assert_close(tiny["p_value"], expected, 1e-6)


@pytest.mark.parametrize("treatments", [2, 7, 40])
def test_dunnetts_p_values_are_right_down_to_the_smallest(treatments):
    """With independent groups, the contrasts share only the control's mean: a double integral."""
    sizes = np.append(9, 3 + np.arange(treatments) % 4)
    g = np.repeat(np.arange(treatments + 1), sizes)
    shifts = np.append(0, np.geomspace(1.2, 9, treatments))
    y = shifts[g] + np.random.default_rng(1).normal(size=len(g))
    table = lw.fit("y ~ C(g)", {"g": g, "y": y}).contrasts("g", versus=0)
    df, shared = table["df"][0], np.sqrt(sizes[1:] / (sizes[1:] + 9))
    z, s = np.linspace(-14, 14, 400)[:, None, None], np.linspace(0.005, 3, 600)[:, None]
    weights = stats.norm.pdf(z[..., 0]) * stats.chi.pdf(s[:, 0] * df**0.5, df)
    for t, found in table.select("statistic", "p_value").rows()[:: treatments // 7 + 1]:
        ends = ((sign * shared * z - abs(t) * s) / np.sqrt(1 - shared**2) for sign in (1, -1))
        inside = np.log1p(-sum(map(special.ndtr, ends)).clip(max=1 - 1e-16)).sum(axis=2)
        assert_close(found, np.average(-np.expm1(inside), weights=weights), 0.005)


def test_contrasts_of_a_logged_response_are_ratios():
    table = lw.fit("log10(y) ~ b + x", DATA).contrasts("b", scale="original")
    assert table["contrast"][0] == "v / u"
    assert_as_in_r(table.drop("std_error"), R["ratios"])


def test_a_difference_exists_where_the_means_do_not():
    fit = lw.fit("y ~ b + x + C(site)", DATA, cluster="site")
    assert fit.effects("b")["std_error"].is_null().all()
    assert_close(fit.contrasts("b", adjust="none")[0, "std_error"], fit["b[v]"].std_error)


def test_what_an_empty_cell_hides_is_null():
    fit = lw.fit("y ~ a * b", DATA.filter((pl.col("b") != "w") | (pl.col("a") == DATA["a"][0])))
    assert fit.contrasts("b")["estimate"].is_null().to_list() == [False, True, True]


def test_a_column_of_few_values_has_a_row_for_each(small_batches):
    fit = lw.fit("y ~ treated + stars + x", DATA.with_columns(treated=pl.col("ok").cast(pl.Int8)))
    assert fit.effects("treated")["treated"].to_list() == [0, 1]
    assert fit.effects("stars")["stars"].to_list() == sorted(set(DATA["stars"]))
    assert_close(fit.contrasts("treated")["estimate"], [fit["treated"].estimate])
    typical = fit.effects("treated", by="x")["x"].unique(maintain_order=True)
    assert_close(typical, DATA["x"].mean() + DATA["x"].std(0) * np.array([-1, 0, 1]))


def test_slopes_within_levels_are_those_of_emtrends(route, small_batches):
    assert_as_in_r(lw.fit("y ~ b * x + z", DATA).slopes("x", by="b"), R["slopes_by"])


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}, {"loss": "huber"}], ids=str)
def test_a_slope_is_the_derivative_by_hand_averaged_over_the_rows(options, route):
    data = DATA.with_columns(x=pl.col("x").abs() + 1e-6)
    fit = lw.fit("y ~ x^2 + log(x) + x:z + I(x > 3) + I(z * (x > 2))", data, **options)
    x, z = data["x"].to_numpy(), data["z"].to_numpy()
    by_hand = fit.estimate(f"{2 * x.mean()} * x^2 + {(1 / x).mean()} * log(x) + {z.mean()} * z:x")
    assert_close(fit.slopes("x").drop("term"), by_hand.drop("term"), 1e-8)


def test_a_slope_at_typical_values_of_a_number_follows_the_interaction():
    fit = lw.fit("y ~ x * z", DATA)
    table = fit.slopes("x", by="z")
    assert_close(table["estimate"], fit["x"].estimate + fit["x:z"].estimate * table["z"])


def test_a_slope_passes_through_a_factor_of_many_levels():
    fit = lw.fit("y ~ 0 + C(site) + C(site):x", DATA)
    own = fit.coefficients.filter(pl.col("term").str.ends_with(":x"))
    assert_close(fit.slopes("x", by="site")["estimate", "std_error"], own["estimate", "std_error"])


def test_a_combination_has_the_error_that_the_covariance_gives_it():
    fit = lw.fit("y ~ x + z + b", DATA, errors="HC3")
    weights = np.array([0, 2, -1, 0, 1])
    row = fit.estimate("2*x - z + b[w] - b[u] + 3", level=0.9).row(0, named=True)
    error = np.sqrt(weights @ fit.covariance @ weights)
    value = weights @ fit.coefficients["estimate"].to_numpy() + 3
    assert_close([row["estimate"], row["std_error"]], [value, error])
    assert_close([row["df"], row["low"]], [235, value - stats.t.ppf(0.95, 235) * error])


def test_a_coefficient_may_be_named_in_any_order_and_spelling():
    fit = lw.fit('y ~ C(b, base="v") * x + poly(z, 2) + I(u^2)', DATA)
    assert fit["x:b[w]"] == fit["b[w]:x"]
    assert fit["poly(z,2)[2]"].term == "poly(z, 2)[2]"
    assert fit["u^2"].term == "I(u^2)"
    assert fit.test("b[u] = b[v]").f == pytest.approx(fit["b[u]"].statistic ** 2)
    assert fit.test("x:b[u] = b[w]:x = 0").f == pytest.approx(fit.test(terms=["x:b"]).f)


def test_an_equation_is_parsed_before_it_is_matched_to_a_column():
    data = DATA.rename({"u": "x-z", "w": "unit price"})
    fit = lw.fit("y ~ x + z + `x-z` + `unit price`", data)
    assert fit.test("x - z = 0").f == fit.test("x-z").f == fit.test("x = z").f
    assert fit.test("`x-z` = 0").f == pytest.approx(fit["x-z"].statistic ** 2)
    assert fit.test("unit price = 0").f == pytest.approx(fit["unit price"].statistic ** 2)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.contrasts("x"), "many values"),
        (lambda fit: fit.contrasts("b", versus="q"), "versus must be a level"),
        (lambda fit: fit.contrasts("b", adjust="dunnett"), "needs versus"),
        (lambda fit: fit.contrasts("b", by="b"), "other columns"),
        (lambda fit: fit.slopes("b"), "no slope"),
        (lambda fit: fit.estimate("x = b[v] = 0"), "several equations"),
        (lambda fit: fit["b"], r"terms=\['b'\]"),
        (lambda fit: fit["2*x"], "not one coefficient"),
    ],
)
def test_a_question_with_no_answer_is_refused_with_the_way_out(ask, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        ask(lw.fit("y ~ x + b", DATA))


@pytest.mark.parametrize("levels", [["p", "q", None], [1.0, 2.0, None], [False, True, None]])
def test_filled_gaps_have_a_slope_of_their_own(levels):
    data = SURVEY.with_columns(k=pl.Series(levels * 80))
    found = lw.fit("y ~ x * C(k)", data, gaps="fill").slopes("x", by="k")
    assert found["k"][-1] == "(missing)"
    parts = [data[start::3] for start in range(3)]
    assert_close(found["estimate"], [np.polyfit(p["x"], p["y"], 1)[0] for p in parts], 1e-9)


def test_a_level_with_a_dash_is_bracketed_in_a_contrast():
    data = SURVEY.with_columns(age=pl.Series(["18 - 39", "40+"] * 120))
    assert lw.fit("y ~ age", data).contrasts("age")["contrast"][0] == "40+ - (18 - 39)"


def test_an_absorbed_column_has_no_means_even_if_a_term_uses_it():
    fit = lw.fit("y ~ x + x:b | b", SURVEY)
    for ask in (
        lambda: fit.contrasts("b"),
        lambda: fit.effects("b"),
        lambda: fit.effects("x", by="b"),
    ):
        with pytest.raises(lw.LeastwiseError, match="'b' is absorbed"):
            ask()
    lines = [np.polyfit(p["x"], p["y"], 1)[0] for p in SURVEY.sort("b").partition_by("b")]
    assert_close(fit.slopes("x", by="b")["estimate"], lines, 1e-9)
    assert_close(fit.contrasts("x", by="b", at=[0, 1])["estimate"], lines, 1e-9)


def test_a_term_and_an_absorbed_factor_of_one_name_each_have_a_contribution():
    parts = lw.fit("y ~ x * b | b", SURVEY).contributions(SURVEY)
    assert parts.columns == ["baseline", "x", "b", "x:b", "b (absorbed)"]
    assert_close(parts.sum_horizontal(), lw.fit("y ~ x * b", SURVEY).fitted(), 1e-9)


def test_a_smooths_slope_is_whole_at_the_ends_of_its_range():
    k = np.tile([0.0, 1, 2], 80)
    data = {"k": k, "y": 5 * k + np.repeat([-0.1, 0.1], 120)}
    assert_close(lw.fit("y ~ s(k)", data).slopes("k")["estimate"], [5.0], 1e-3)
    assert_close(lw.fit("y ~ pmax(k, 0)", data).slopes("k")["estimate"], [5.0], 1e-9)
    with pytest.raises(lw.LeastwiseError, match="edge of a term's domain"):
        lw.fit("y ~ sqrt(k)", data).slopes("k")


def test_the_months_of_a_date_are_compared_as_a_column_of_them_would_be():
    data = SURVEY.with_columns(day=pl.int_range(240, dtype=pl.Int32).cast(pl.Date))
    data = data.with_columns(month=pl.col("day").dt.month())
    fit, plain = (lw.fit(f"y ~ day + a * C({m})", data) for m in ("month(day)", "month"))
    found = fit.contrasts("month(day)", versus=1)
    assert found["contrast"][0] == "2 - 1"
    assert_close(found["low"], plain.contrasts("month", versus=1)["low"], 1e-9)
    assert_close(
        fit.effects("a", by="month(day)")["low"], plain.effects("a", by="month")["low"], 1e-9
    )


def test_a_base_level_alone_is_estimated_as_zero():
    found = lw.fit("y ~ b", SURVEY, cluster="stars").estimate("b[u]", "b[v]")
    means = SURVEY.group_by("b").agg(pl.col("y").mean()).sort("b")["y"]
    assert_close(found["estimate"], [0, means[1] - means[0]], 1e-10)
    assert found["p_value"][0] is None


def test_dates_may_be_stated_in_nanoseconds():
    data = SURVEY.with_columns(day=pl.int_range(240, dtype=pl.Int32).cast(pl.Date))
    found = lw.fit("y ~ day", data).effects("day", at=np.array(["1970-01-11"], "M8[ns]"))
    assert_close(found["estimate"], [np.polyval(np.polyfit(range(240), data["y"], 1), 10)], 1e-9)
