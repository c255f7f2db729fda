"""Absorbed factors give what indicators give, and what fixest does."""

import json
import shutil
import subprocess
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import assert_close, assert_vouched, exact_least_squares

import leastwise as lw

HERE = Path(__file__).parent
FIXEST = json.loads((HERE / "answers.json").read_text())
NUMBERS = ["estimate", "std_error", "p_value", "low", "high"]


def both(terms, factors, data, **options):
    """The indicators come first, so that a term that they explain is the one aliased."""
    columns = {
        f"_{i}": pl.concat_str(pl.lit("level"), *f.split(":"), separator=":")
        for i, f in enumerate(factors)
    }
    absorbed = lw.fit(f"y ~ {terms} | {' + '.join(factors)}", data, **options)
    return absorbed, lw.fit(
        f"y ~ {' + '.join(columns)} + {terms}", data.with_columns(**columns), **options
    )


def assert_same_terms(absorbed, indicators, rel=1e-9):
    own = absorbed.coefficients
    others = indicators.coefficients.filter(~pl.col("term").str.contains(r"^(_\d|Intercept)"))
    assert own["term"].to_list() == others["term"].to_list()
    assert_close(own[NUMBERS], others[NUMBERS], rel, 1e-12)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "factors",
    [
        ["worker"],
        ["year", "worker"],
        ["worker", "firm"],
        ["firm", "region"],
        ["firm", "worker", "year"],
        ["worker", "firm:year"],
        ["worker", "team", "region:year", "firm"],
    ],
    ids="+".join,
)
def test_estimates_and_statistics_are_those_of_indicators(panel, factors, seed):
    data = panel(seed, 600, islands=1 + seed // 2, gaps=seed % 2)
    options = {"weights": "w"} if seed in (1, 2) else {}
    absorbed, indicators = both("x * z + kind + offset(z / 3)", factors, data, **options)
    assert_same_terms(absorbed, indicators)
    for name in [
        "n",
        "n_dropped",
        "df_residual",
        "rss",
        "sigma",
        "r_squared",
        "adj_r_squared",
        "aic",
        "bic",
    ]:
        assert_close(getattr(absorbed.statistics, name), getattr(indicators.statistics, name))
    assert absorbed.statistics.digits >= 10


@pytest.mark.parametrize("terms", ["x + C(shift)", "z + x:C(shift)", "ordinal(shift) + poly(x, 2)"])
@pytest.mark.parametrize("n", [600, 12_000])
def test_terms_with_many_levels_are_those_of_indicators(panel, terms, n):
    assert_same_terms(*both(terms, ["firm", "year"], panel(1, n), weights="w"))


@pytest.mark.parametrize("errors", ["HC0", "HC1", "HC2", "HC3", "HAC"])
@pytest.mark.parametrize("factors", [["worker"], ["worker", "firm", "year"]], ids="+".join)
def test_robust_errors_are_those_of_indicators(panel, factors, errors):
    options = {"errors": errors, "lags": 5 if errors == "HAC" else None, "weights": "w"}
    assert_same_terms(*both("x + z", factors, panel(2, islands=2), **options))


@pytest.mark.parametrize("errors", ["HC1", "HC3"])
def test_a_row_that_the_factors_pin_spoils_no_error_and_one_that_a_term_pins_has_none(
    panel, errors
):
    data = panel(3, islands=2).with_row_index()
    other = data.filter(pl.col("worker") % 2 != data["worker"][0] % 2)["firm"][0]
    data = data.with_columns(
        pl.when(index=0).then(pl.lit(other)).otherwise("firm").alias("firm"),
        lone=(pl.col("index") == 5).cast(pl.Float64),
    )
    absorbed, indicators = both("x + lone", ["worker", "firm"], data, errors=errors)
    assert absorbed.coefficients["std_error"].is_null().to_list() == [False, True]
    assert_same_terms(absorbed, indicators)


@pytest.mark.parametrize("cluster", ["worker", "team", "firm", "shift", ["team", "shift"]], ids=str)
@pytest.mark.parametrize("factors", [["worker"], ["year", "worker", "firm"]], ids="+".join)
def test_the_jackknife_is_that_of_indicators(panel, factors, cluster):
    absorbed, indicators = both("x + z", factors, panel(4), cluster=cluster, weights="w")
    assert "jackknife" in str(absorbed)
    assert_same_terms(absorbed, indicators, 1e-7)
    assert_close(absorbed.test("x = z = 0").p_value, indicators.test("x = z = 0").p_value, 1e-6)


def test_cr1_with_no_nested_factor_is_that_of_indicators(panel):
    data = panel(5, islands=4)
    assert_same_terms(*both("x + z", ["worker", "firm"], data, cluster="shift", errors="CR1"))


@pytest.mark.parametrize("errors", ["CR1", "jackknife"])
def test_levels_of_two_rows_leave_the_terms_their_clustered_errors(panel, errors):
    data = panel(5).with_columns(pair=pl.int_range(240) // 2)
    absorbed, indicators = both("x + z", ["pair", "year"], data, cluster="shift", errors=errors)
    assert not absorbed.coefficients["std_error"].has_nulls()
    assert_same_terms(absorbed, indicators, 1e-7)


def test_a_jackknife_out_of_reach_is_refused_or_named_as_cr1(panel):
    data = panel(0, 7200)
    with pytest.raises(lw.LeastwiseError, match="out of reach"):
        lw.fit("y ~ x | worker", data, cluster="firm", errors="jackknife")
    fit = lw.fit("y ~ x | worker", data, cluster="firm")
    assert "CR1 errors clustered" in str(fit)
    assert "CR1 stands in" in fit.notes[0]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    command = ["Rscript", HERE / "published.R", folder]
    if not shutil.which("Rscript") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("needs R with AER and plm, for their data")
    return folder


@pytest.mark.parametrize("case", FIXEST, ids=lambda case: f"{case['formula']}, {case['cluster']}")
def test_estimates_and_cr1_errors_are_fixests(case, request):
    folder = HERE if case["file"] == "workers.csv" else request.getfixturevalue("published")
    arguments = case["formula"], folder / case["file"]
    fit = lw.fit(*arguments, weights=case["weights"], cluster=case["cluster"], errors="CR1")
    table, statistics = fit.coefficients, fit.statistics
    assert statistics.n == case["n"]
    assert_close(table["estimate"], case["estimates"], 1e-8)
    assert_close(table["std_error"], case["std_errors"], 1e-8)
    assert_close(table["p_value"], case["p_values"], 1e-6)
    for name in ("r_squared", "within_r_squared"):
        assert_close(getattr(statistics, name), case[name], 1e-8)
    if "firm:year" not in case["formula"]:  # fixest's default counts no disconnected groups
        classical = lw.fit(*arguments, weights=case["weights"]).coefficients["std_error"]
        assert_close(classical, case["classical"], 1e-8)


@pytest.mark.parametrize("n", [240, 30_000])
def test_terms_that_the_factors_explain_are_aliased(panel, n):
    data = panel(6, n).with_columns(
        age=pl.col("year") - pl.col("born"), twice=2 * pl.col("x") + pl.col("born")
    )
    fit = lw.fit("y ~ born + x + age + twice + C(year) + z | worker + year", data)
    estimated = fit.coefficients.drop_nulls("estimate")
    assert estimated["term"].to_list() == ["x", "z"]
    assert_close(
        estimated[NUMBERS], lw.fit("y ~ x + z | worker + year", data).coefficients[NUMBERS]
    )
    assert "absorbed factors: born, age, year[2002]" in fit.notes[0]
    assert "columns: twice" in fit.notes[1]


def test_singletons_are_dropped_until_none_is_left_and_counted(panel):
    data = panel(7)
    # Worker 901 is alone, and then so is firm g2, then worker 900, and then firm g1.
    chain = data.head(4).with_columns(
        worker=pl.Series([901, 900, 900, 0]), firm=pl.Series(["g2", "g2", "g1", "g1"])
    )
    whole = pl.concat([chain, data])
    for options in ({}, {"cluster": "worker"}, {"errors": "HC3"}):
        fit, without = (lw.fit("y ~ x | worker + firm", d, **options) for d in (whole, data))
        assert_close(fit.coefficients[NUMBERS], without.coefficients[NUMBERS])
    assert (fit.statistics.n, fit.statistics.n_dropped) == (240, 4)
    assert_close(fit.statistics.r_squared, without.statistics.r_squared)
    assert fit.notes[0].startswith("4 rows dropped as singletons")
    assert fit.absorbed()["level"].to_list() == without.absorbed()["level"].to_list()
    assert fit.predict(whole)["prediction"].is_null().to_list() == [True] * 4 + [False] * 240
    assert fit.influence()["row"].to_list() == list(range(4, 244))


@pytest.mark.parametrize("copies", [1, 256])
@pytest.mark.parametrize("terms", ["x + z", "t + t^2 + t^3"])
def test_digits_survive_huge_effects_and_collinear_terms(panel, terms, copies):
    """Copies of the rows change no estimate, but take the table off the precise route."""
    data = panel(8, 90).with_columns(
        x=pl.col("x") + 1e7 * pl.col("worker"),
        y=pl.col("y") + 1e9 * pl.col("worker").sin(),
        t=2000.0 + pl.col("shift"),
    )
    columns = [data["x"], data["z"]] if "x" in terms else [data["t"] ** k for k in (1, 2, 3)]
    levels = data["worker", "year"].to_dummies().drop("year_2001").get_columns()
    exact = exact_least_squares([c.to_list() for c in (*columns, *levels)], data["y"].to_list())
    fit = lw.fit(f"y ~ {terms} | worker + year", pl.concat([data] * copies))
    errors = (
        exact[1][: len(columns)] * ((90 - 19 - len(columns)) / fit.statistics.df_residual) ** 0.5
    )
    assert assert_vouched(fit, exact[0][: len(columns)], errors) >= 10
    assert_close(fit.coefficients["std_error"], errors, 1e-10)


@pytest.mark.parametrize("n", [240, 60_000])
def test_factors_alone_and_a_perfect_fit(panel, n):
    data = panel(9, n).with_columns(known=pl.col("worker") - pl.col("year"))
    alone = lw.fit("y ~ 1 | firm + year", data, cluster="firm")
    assert alone.coefficients.height == 0
    assert_close(alone.statistics.rss, lw.fit("y ~ firm + C(year)", data).statistics.rss)
    exact = lw.fit("I(3 * shift + known) ~ shift + x | worker + year", data)
    assert_close(exact.coefficients["estimate"], [3, 0], abs=1e-13)
    assert exact.statistics.rss == 0
    assert lw.fit("known ~ 1 | worker + year", data).statistics.rss == 0


@pytest.mark.parametrize(
    "relabel",
    [
        lambda c: c * 10**12 - 7,
        lambda c: c + 2**62,
        lambda c: c.cast(pl.UInt8),
        lambda c: c.cast(pl.Float32) / 10,
        lambda c: c / 7,
        lambda c: c.cast(pl.Float64),
        lambda c: pl.Series([f"w{v}" for v in c]),
        lambda c: pl.Series([f"w{v}" for v in c], dtype=pl.Categorical),
        lambda c: pl.Series(
            [f"w{v}" for v in c], dtype=pl.Enum([f"w{v}" for v in range(99, -1, -1)])
        ),
        lambda c: pl.Series([date(2020, 1, 1) + timedelta(v) for v in c]),
    ],
)
def test_levels_may_be_of_any_type(panel, relabel, tmp_path):
    data = panel(0).with_columns(late=pl.col("year") > 2003)
    other = data.with_columns(worker=relabel(data["worker"]))
    for factors in ("worker + late", "late:worker"):
        expected, fit = (lw.fit(f"y ~ x | {factors}", one) for one in (data, other))
        fit.save(tmp_path / "model.json")
        loaded = lw.load(tmp_path / "model.json")
        assert_close(loaded.predict(other)["prediction"], expected.predict(data)["prediction"])
        assert loaded.absorbed().equals(fit.absorbed())


def test_a_relation_among_three_factors_is_counted_or_noted(panel, monkeypatch):
    data = panel(0, 600).with_columns(age=pl.col("year") - pl.col("shift"))
    absorbed, indicators = both("x", ["age", "shift", "year"], data)
    assert (absorbed.statistics.df_residual, absorbed.notes) == (
        indicators.statistics.df_residual,
        (),
    )
    monkeypatch.setattr("leastwise.solvers.absorbed.equations.MAX_DENSE", 0)
    bounded = lw.fit("y ~ x | age + shift + year", data)
    assert bounded.statistics.df_residual == absorbed.statistics.df_residual - 1
    assert "a little too few" in bounded.notes[0]


def test_a_thinly_connected_panel_keeps_its_digits():
    """The response is built so that the answer is known: its noise cancels in each pair of rows."""
    rng = np.random.default_rng(0)
    worker = np.arange(30_000) // 3
    firm = (worker // 4 + (rng.random(len(worker)) < 0.3)) % 2500
    x = rng.integers(-50, 50, len(worker)) + firm
    half = pl.DataFrame(
        {"worker": worker, "firm": firm, "x": x, "y": 3 * x + firm**2 // 9 - worker}
    )
    noise = rng.integers(1, 9, len(worker))
    data = pl.concat([half.with_columns(pl.col("y") + sign * noise) for sign in (1, -1)])
    fit = lw.fit("y ~ x | worker + firm", data)
    assert_close(fit.coefficients["estimate"], [3], 1e-11)
    assert_close(fit.statistics.rss, 2 * noise @ noise, 1e-11)
    assert_close(fit.predict(half)["prediction"], half["y"], 0, 1e-6)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: lw.fit("y ~ x | firm", d, penalty="ridge"), "plain least squares"),
        (lambda d: lw.fit("y ~ x | firm", d, loss="huber"), "plain least squares"),
        (lambda d: lw.select("y ~ x + z | firm", d), "absorbed"),
        (lambda d: lw.fit("y ~ x | z", d), "every row is alone"),
        (lambda d: lw.fit("y ~ x * kind | firm", d).anova(3), "absorbed"),
        (lambda d: lw.fit("y ~ s(x) | firm", d), r"'\|'"),
        (lambda d: lw.fit("y ~ x", d).absorbed(), "absorbs no factor"),
        (lambda d: lw.fit("y ~ x | firm", d.with_columns(x=np.inf)), "infinite"),
    ],
)
def test_what_cannot_be_absorbed_or_asked_is_refused(panel, call, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        call(panel())


@pytest.mark.parametrize(("units", "stay"), [(1_300, 3), (2_400, 5)])
def test_a_chain_of_overlapping_stays_is_fitted_to_its_digits(units, stay):
    """What the levels leave of x and y is known: it is made to sum to 0 by unit and by day."""
    rng, unit = np.random.default_rng(units), np.repeat(np.arange(units), stay)
    day, within = unit + np.tile(np.arange(stay), units), np.zeros((2, units, stay))
    for part, cycles in zip(within, rng.normal(size=(2, units - 1)), strict=True):
        part[:-1, 1:3] += np.outer(cycles, [1, -1])
        part[1:, :2] -= np.outer(cycles, [1, -1])
    x, y = within.reshape(2, -1)
    levels = rng.normal(size=(2, units))[:, unit] + rng.normal(size=(2, units + stay))[:, day]
    data = {"x": x + levels[0], "y": y + levels[1], "unit": unit, "day": day}
    fit = lw.fit("y ~ x | unit + day", data)
    assert fit.statistics.digits >= 10
    assert fit["x"].estimate == pytest.approx(x @ y / (x @ x), rel=1e-10)
