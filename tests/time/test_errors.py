"""Errors that follow each other in time: HAC, and `ar=1`."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.signal import lfilter
from support import assert_close, assert_same_fit

import leastwise as lw
from leastwise.passes import time_order

BY_FIRM = {"time": "year", "series": "firm"}


def persistent(rng, rho, *shape):
    return lfilter([1], [1, -rho], rng.normal(size=(*shape[:-1], shape[-1] + 60)))[..., 60:]


@pytest.mark.parametrize(
    ("name", "absorbed", "lags"),
    [("pooled", "", 2), ("within", " | firm", 3), ("twoways", " | firm + year", 0)],
)
def test_panel_errors_are_plms_but_for_the_small_sample_factor(
    panel, answers, name, absorbed, lags, small_batches
):
    fit = lw.fit("y ~ x + w" + absorbed, panel, errors="HAC", lags=lags, time="year")
    factor = np.sqrt(fit.statistics.n / fit.statistics.df_residual)
    assert_close(fit.coefficients["std_error"] / factor, answers["scc"][name], 1e-8)
    assert fit.estimate("x")["df"][0] == 29


@pytest.mark.parametrize("options", [{"errors": "HAC"}, {"errors": "HAC", "lags": 3}, {"ar": 1}])
def test_with_a_time_the_order_of_the_rows_never_matters(options, small_batches, monkeypatch):
    monkeypatch.setattr(time_order, "_SORTED_AT_ONCE", 200)
    x, y = persistent(np.random.default_rng(0), 0.6, 2, 150)
    table = pl.DataFrame({"t": np.arange(150), "x": x, "y": y})
    expected = lw.fit("y ~ x", table, **options)
    for rows in (table, table.reverse(), table.sort("x")):
        assert_same_fit(lw.fit("y ~ x", rows, time="t", **options), expected)


def test_default_errors_of_a_panel_are_the_same_sorted_or_shuffled(panel, small_batches):
    rows = (panel, panel.sort("year"), panel.sort("firm", "year"))
    first, *others = (lw.fit("y ~ x | firm", one, errors="HAC", time="year") for one in rows)
    for other in others:
        assert_same_fit(other, first)


def test_the_checks_of_serial_correlation_follow_the_time(panel):
    shuffled, in_order = (
        lw.fit("y ~ x", panel, **BY_FIRM),
        lw.fit("y ~ x", panel.sort("firm", "year")),
    )
    assert_close(shuffled.assumptions()["statistic"], in_order.assumptions()["statistic"])
    assert "serial correlation" in [finding.kind for finding in shuffled.check()]


@pytest.mark.parametrize(
    ("rows", "rho", "trend"), [(100, 0.8, True), (100, 0.8, False), (100, 0.0, True)]
)
def test_default_errors_cover_and_are_no_wider_than_they_need_be(rows, rho, trend):
    rng, slopes = np.random.default_rng(1), []
    for _ in range(400):
        x, y = persistent(rng, rho, 2, rows)
        slopes.append(
            lw.fit("y ~ x", {"x": np.arange(rows) if trend else x, "y": y}, errors="HAC")["x"]
        )
    assert np.mean([one.low < 0 < one.high for one in slopes]) > 0.88
    needed = 2 * 1.96 * np.std([one.estimate for one in slopes])
    assert np.median([one.high - one.low for one in slopes]) < 1.4 * needed


def test_a_joint_test_of_more_terms_than_cosines_keeps_its_size():
    rng, rejected = np.random.default_rng(2), []
    for _ in range(300):
        table = {"month": np.arange(120) % 12, "y": persistent(rng, 0.5, 120)}
        rejected.append(
            lw.fit("y ~ C(month)", table, errors="HAC").test(terms="month").p_value < 0.05
        )
    assert 0.005 < np.mean(rejected) < 0.1


def test_default_errors_do_not_depend_on_how_the_columns_are_coded(panel):
    one = panel.filter(firm="a")
    fit = lw.fit("y ~ x + year", one, errors="HAC", time="year")
    other = lw.fit("y ~ I(x + 3*year) + I(1000*year)", one, errors="HAC", time="year")
    assert_close(other.coefficients["std_error"][1], fit["x"].std_error, 1e-7)
    assert pickle.loads(pickle.dumps(fit)).anova().equals(fit.anova())


@pytest.mark.parametrize("lags", [None, 2])
def test_a_column_for_one_time_has_no_panel_error(panel, lags):
    fit = lw.fit("y ~ x + I(year == 2005)", panel, errors="HAC", lags=lags, time="year")
    assert fit.coefficients["std_error"].is_null().to_list() == [False, False, True]
    assert "one time alone" in fit.notes[-1]


def test_too_few_times_are_refused(panel):
    with pytest.raises(lw.LeastwiseError, match="only 3 times"):
        lw.fit("y ~ x", panel.filter(pl.col("year") < 1994), errors="HAC", time="year")


@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("panel", "y ~ x + year + kind", {}),
        ("one", "y ~ x", {}),
        ("negative", "z ~ x", {}),
        ("weighted", "y ~ x", {"weights": "w"}),
    ],
)
def test_autoregressive_errors_are_nlmes(
    panel, answers, name, formula, options, route, small_batches
):
    rows, expected = panel.filter(firm="a") if name == "one" else panel, answers["gls"][name]
    fit = lw.fit(formula, rows, ar=1, **BY_FIRM, **options)
    for column in ("estimate", "std_error"):
        assert_close(fit.coefficients[column], expected[column], 1e-5)
    for figure in ("sigma", "autocorrelation", "log_likelihood"):
        assert_close(getattr(fit.statistics, figure), expected[figure], 1e-5)
    assert_close(fit.anova()["f"][:-1], np.atleast_1d(expected["f"]), 1e-5)


def by_brute_force(fit, rows, design):
    """Return the estimates' covariance, and the inverse of the rows' correlations."""
    firms, years = rows["firm"].to_numpy(), rows["year"].to_numpy()
    apart = np.abs(years[:, None] - years)
    inverse = np.linalg.inv(fit.statistics.autocorrelation**apart * (firms[:, None] == firms))
    return fit.statistics.sigma**2 * np.linalg.inv(design.T @ inverse @ design), inverse


def test_contrasts_and_type_3_tests_use_the_generalised_errors(panel):
    fit = lw.fit("y ~ kind", panel, ar=1, **BY_FIRM)
    design = np.column_stack([np.ones(205), panel["kind"] == "q", panel["kind"] == "r"])
    covariance, difference = by_brute_force(fit, panel, design)[0], np.array([0, -1, 1])
    assert_close(
        fit.contrasts("kind")["std_error"][2], np.sqrt(difference @ covariance @ difference)
    )
    crossed = lw.fit("y ~ kind * x", panel, ar=1, **BY_FIRM).anova(3)
    summed = lw.fit('y ~ C(kind, coding="sum") * x', panel, ar=1, **BY_FIRM)
    assert_close(crossed["f"][1], summed["x"].statistic ** 2)


def test_a_forecast_is_the_best_linear_predictor_with_its_error(panel):
    fit = lw.fit("y ~ I(year - 2000)", panel, ar=1, **BY_FIRM)
    design = np.column_stack([np.ones(205), panel["year"] - 2000])
    covariance, inverse = by_brute_force(fit, panel, design)
    estimates, statistics = fit.coefficients["estimate"].to_numpy(), fit.statistics
    forecast = pickle.loads(pickle.dumps(fit)).forecast(3)
    assert (
        forecast.group_by("firm")
        .agg(pl.col("year").min() - 1)
        .sort("firm")
        .equals(panel.group_by("firm").agg(pl.col("year").max()).sort("firm"))
    )
    for firm, year, prediction, _, high in forecast.rows():
        along = (
            statistics.autocorrelation ** (year - panel["year"].to_numpy())
            * (panel["firm"] == firm).to_numpy()
        )
        row, weights = np.array([1, year - 2000]), inverse @ along
        assert_close(
            prediction, row @ estimates + weights @ (panel["y"].to_numpy() - design @ estimates)
        )
        left = row - weights @ design
        variance = statistics.sigma**2 * (1 - weights @ along) + left @ covariance @ left
        assert_close(high - prediction, stats.t.ppf(0.975, 203) * np.sqrt(variance))


def test_scores_and_contributions_carry_the_last_residual_as_predictions_do(panel):
    old, new = panel.filter(pl.col("year") < 2018), panel.filter(pl.col("year") >= 2018)
    fit = lw.fit("y ~ x", old, ar=1, **BY_FIRM)
    predictions = fit.predict(new)["prediction"]
    assert_close(fit.score(new).mse, ((new["y"] - predictions) ** 2).mean())
    assert_close(fit.contributions(new).sum_horizontal(), predictions)
    held_out = lw.cross_validate("y ~ x", panel, ar=1, folds=1, horizon=3, **BY_FIRM)
    assert_close(held_out.predictions["prediction"], predictions)
    timeless = fit["Intercept"].estimate + fit["x"].estimate * new["x"]
    assert_close(fit.predict(new.select("x"))["prediction"], timeless)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x | firm", {}),
        ("y ~ s(x)", {}),
        ("y ~ x", {"errors": "HC3"}),
        ("y ~ x", {"loss": "huber"}),
        ("y ~ x", {"penalty": "ridge"}),
        ("y ~ x", {"ar": 2}),
    ],
)
def test_what_autoregressive_errors_cannot_join_is_refused(panel, formula, options):
    with pytest.raises(lw.LeastwiseError, match=r"^ar"):
        lw.fit(formula, panel, **{"ar": 1} | options, **BY_FIRM)


def test_errors_from_few_times_say_why_they_are_wide(panel):
    short = panel.filter(pl.col("year") < panel["year"].min() + 10)
    assert "only 1 cosine" in str(lw.fit("y ~ x", short, time="year", errors="HAC"))
    assert "only" not in str(lw.fit("y ~ x", panel, time="year", errors="HAC"))
