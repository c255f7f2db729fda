"""The jackknife against brute force; HAC, two-way errors and the named tests against R."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import SURVEY, assert_close

import leastwise as lw

R = json.loads(Path(__file__).with_name("answers.json").read_text())


def brute_force(X, y, clusters, weights, contrast):
    """Refit without each cluster. The moves are linear in y, which gives their null law."""
    X, y = X * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    whole = contrast @ np.linalg.pinv(X)
    moves = np.array(
        [contrast @ np.linalg.pinv(X * (clusters != g)[:, None]) - whole for g in set(clusters)]
    )
    null = moves @ moves.T
    variance = ((moves @ y) ** 2).sum() * (whole @ whole) / np.trace(null)
    return variance**0.5, np.trace(null) ** 2 / (null**2).sum()


def lopsided(sizes, seed=0):
    rng = np.random.default_rng(seed)
    c = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    x, t, w = rng.lognormal(size=len(c)), rng.normal(size=len(sizes))[c], rng.uniform(1, 4, len(c))
    y = x + rng.normal(size=len(sizes))[c] + rng.normal(size=len(c))
    return pl.DataFrame({"c": c, "x": x, "t": t, "w": w, "y": y})


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("sizes", [[300] + [3] * 20, [20] * 5, [1, 2, 3, 40] * 9], ids=len)
def test_the_jackknife_equals_refits_without_each_cluster(sizes, weights, route, small_batches):
    data = lopsided(sizes)
    fit = lw.fit("y ~ x + t", data, cluster="c", weights=weights)
    X, w = data.select(pl.lit(1.0), "x", "t").to_numpy(), data["w"].to_numpy() ** bool(weights)
    contrasts = {"Intercept": [1, 0, 0], "x": [0, 1, 0], "t": [0, 0, 1], "2*x - t": [0, 2, -1]}
    expected = np.array(
        [
            brute_force(X, data["y"].to_numpy(), data["c"].to_numpy(), w, c)
            for c in contrasts.values()
        ]
    )
    table = fit.estimate(*contrasts)
    assert_close(table["std_error", "df"], expected)
    assert_close(
        fit.coefficients["p_value"], 2 * stats.t.sf(table["statistic"].abs(), expected[:, 1])[:3]
    )
    assert_close(np.sqrt(fit.covariance.diagonal()), expected[:3, 0])
    smaller = lw.fit("y ~ x", data, weights=weights)
    joint = [
        fit.test("t").p_value,
        fit.anova()["p_value"][1],
        lw.compare(smaller, fit)["p_value"][1],
    ]
    assert_close(joint, [fit["t"].p_value] * 3)
    assert "jackknife errors clustered by c" in str(fit)


@pytest.mark.parametrize("clusters", [6, 60])
def test_clusters_own_indicators_leave_the_other_estimates_their_errors(clusters, route):
    data = lopsided([4, 9] * (clusters // 2))
    fit, c = lw.fit("y ~ x + C(c)", data, cluster="c"), data["c"].to_numpy()
    X = np.column_stack([data["x"], c[:, None] == np.arange(clusters)])
    expected = brute_force(X, data["y"].to_numpy(), c, np.ones(len(c)), np.eye(clusters + 1)[0])
    assert_close(fit.estimate("x")["std_error", "df"], [expected])
    assert fit.coefficients["std_error"].count() == 1


def test_each_row_of_a_long_table_gets_the_jackknifes_own_interval():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(12), rng.integers(3, 20, 12))
    X = np.c_[np.ones(len(clusters)), rng.lognormal(size=(len(clusters), 2))]
    y = X.sum(axis=1) + rng.normal(size=len(X))
    data = {"x": X[:, 1], "z": X[:, 2], "y": y, "c": clusters}
    found = lw.fit("y ~ x + z", data, cluster="c").predict(data, "confidence")
    errors, degrees = np.array([brute_force(X, y, clusters, np.ones(len(y)), row) for row in X]).T
    assert_close(found["high"] - found["prediction"], errors * stats.t.ppf(0.975, degrees), 1e-8)


def test_many_even_clusters_get_cr1_which_is_then_within_a_hundredth():
    data = lopsided([5] * 3000).with_columns(pl.col("x").log())
    usual, stated = (lw.fit("y ~ x + t", data, cluster="c", errors=e) for e in (None, "jackknife"))
    assert "CR1 errors" in str(usual)
    assert "jackknife errors" in str(stated)
    assert_close(
        usual.coefficients["high"], stated.coefficients["high"], 0, 0.01 * usual["x"].std_error * 2
    )


def test_sparse_scores_of_a_large_factor_give_cr1_by_its_formula(route):
    rng = np.random.default_rng(0)
    g, c, x, y = rng.integers(0, 80, 4000), rng.integers(0, 300, 4000), *rng.normal(size=(2, 4000))
    fit = lw.fit("y ~ x + C(g)", {"g": g, "c": c, "x": x, "y": y}, cluster="c", errors="CR1")
    X = np.column_stack([np.ones(4000), x, g[:, None] == np.arange(1, 80)])
    pulls = np.linalg.pinv(X) * (y - X @ np.linalg.lstsq(X, y)[0])
    sums = pulls @ (c[:, None] == np.arange(300))
    assert_close(fit.covariance, sums @ sums.T * 300 / 299 * 3999 / (4000 - 81), 1e-8, 1e-14)


@pytest.mark.parametrize("options", [{"errors": "HC0"}, {"cluster": "c", "errors": "CR1"}], ids=str)
@pytest.mark.parametrize("ratio", [1e3, 1e9])
def test_a_quiet_group_keeps_its_error_beside_a_wild_one(ratio, options, route):
    noise, quiet = np.random.default_rng(0).normal(size=400), np.arange(400) % 2 == 0
    data = {"g": ~quiet, "c": np.arange(400), "y": np.where(quiet, noise, ratio * noise)}
    exact = noise[quiet].std() / 200**0.5 * (400 / 398 if "cluster" in options else 1) ** 0.5
    assert_close(lw.fit("y ~ g", data, **options)["Intercept"].std_error, exact, 1e-10)


def test_a_gross_outlier_is_studentised_by_the_other_rows(route):
    data = SURVEY.with_columns(SURVEY["y"].clone().scatter(7, 999_999_999))
    others = lw.fit("y ~ x", data.filter(pl.int_range(240) != 7))
    mean, error = others.predict(data[7], "confidence")["prediction", "std_error"].row(0)
    expected = (999_999_999 - mean) / np.hypot(error, others.statistics.sigma)
    fit = lw.fit("y ~ x", data)
    assert_close(
        [fit.influence()["studentized"][7], fit.assumptions()[4, "statistic"]], [expected] * 2, 1e-8
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [("usual", {"lags": 4}), ("long", {"lags": 50}), ("weighted", {"lags": 4, "weights": "w"})],
)
def test_hac_errors_are_newey_and_wests_across_batches(name, options, route, small_batches):
    fit = lw.fit("y ~ x + z + b", SURVEY, errors="HAC", **options)
    assert_close(fit.coefficients["std_error"], R["hac"][name])


def test_two_way_errors_are_sandwichs_and_by_default_no_smaller_than_either_way(tmp_path):
    def errors(cluster, name=None):
        return lw.fit("y ~ x + z + b", SURVEY, cluster=cluster, errors=name)

    stated, usual = errors(["site", "g"], "CR1"), errors(["site", "g"])
    assert_close(stated.coefficients["std_error"], R["two_way"])
    assert (
        stated.estimate("x")["df"][0] == min(SURVEY["site"].n_unique(), SURVEY["g"].n_unique()) - 1
    )
    for way in ("site", "g"):
        assert (usual.coefficients["high"] >= errors(way).coefficients["high"]).all()
    usual.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").anova().equals(usual.anova())


@pytest.mark.parametrize(("name", "rows"), [("long", 240), ("short", 60)])
def test_the_named_tests_are_lmtests_and_cars(name, rows, route, small_batches):
    table = lw.fit("y ~ x + z + b", SURVEY[:rows]).assumptions()
    assert_close(table["statistic"], R["named"][name]["statistic"])
    assert_close(table["p_value"], R["named"][name]["p_value"], 1e-7)


def test_partial_eta_squared_is_a_terms_share_of_itself_and_the_residuals():
    small, large = (lw.fit(formula, SURVEY) for formula in ("y ~ x", "y ~ x + b"))
    expected = 1 - large.statistics.rss / small.statistics.rss
    assert_close(large.anova("III")["partial_eta_squared"][1], expected)


def test_groups_say_that_they_change_no_error():
    assert "cluster='site'" in lw.fit("y ~ x", SURVEY, groups="site").notes[0]
    assert not lw.fit("y ~ x", SURVEY, groups="site", cluster="site").notes
