"""Steps of time, `lag` and `diff`, and predictions that look back."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import assert_close

import leastwise as lw

BY_FIRM = {"time": "year", "series": "firm"}


def joined(table, column, steps, name):
    earlier = table.select("firm", pl.col("year") + steps, pl.col(column).alias(name))
    return table.join(earlier, on=["firm", "year"], how="left", maintain_order="left")


def assert_same_numbers(fit, expected):
    numbers = ["estimate", "std_error"]
    assert_close(fit.coefficients[numbers], expected.coefficients[numbers])
    assert fit.statistics.n == expected.statistics.n


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 4), st.floats(0.6, 1.0))
def test_lags_equal_a_join_on_shuffled_panels_with_missing_years(seed, steps, share):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(
        {
            "firm": np.repeat(rng.permutation(6), 25),
            "year": np.tile(np.arange(1995, 2020), 6),
            "x": np.where(rng.random(150) < 0.05, np.nan, rng.lognormal(size=150)),
            "y": rng.normal(size=150),
        }
    ).sample(fraction=share, shuffle=True, seed=seed)
    by_hand = joined(joined(table, "x", steps, "then"), "y", 1, "before")
    fit = lw.fit(f"diff(y) ~ lag(x, {steps}) + diff(log(x), {steps})", table, **BY_FIRM)
    expected = lw.fit("I(y - before) ~ then + log(x/then)", by_hand)
    assert_same_numbers(fit, expected)
    assert_close(fit.residuals(), expected.residuals(), abs=1e-12)


def test_a_lag_may_be_nested_a_factor_or_within_another_term(panel):
    by_hand = joined(joined(joined(panel, "x", 1, "x1"), "x", 2, "x2"), "kind", 1, "was")
    fit = lw.fit("y ~ lag(diff(x)) + lag(kind) + poly(lag(x), 2) | firm", panel, **BY_FIRM)
    assert_same_numbers(fit, lw.fit("y ~ I(x1 - x2) + was + poly(x1, 2) | firm", by_hand))
    assert fit.coefficients["term"][1] == "lag(kind)[q]"


def test_lags_are_the_same_streamed_and_loaded(panel, tmp_path, small_batches):
    panel[:100].write_parquet(tmp_path / "a.parquet")
    panel[100:].write_csv(tmp_path / "b.csv")
    files = [tmp_path / "a.parquet", tmp_path / "b.csv"]
    fit = lw.fit("y ~ lag(x) + lag(y)", files, errors="HC3", **BY_FIRM)
    by_hand = joined(joined(panel, "x", 1, "a"), "y", 1, "b")
    expected = lw.fit("y ~ a + b", by_hand, errors="HC3")
    assert_same_numbers(fit, expected)
    assert_close(pickle.loads(pickle.dumps(fit)).residuals(panel), expected.residuals(), abs=1e-12)


def test_dot_leaves_out_a_differenced_response_the_time_and_the_series(panel):
    fit = lw.fit("diff(y) ~ .", panel.select("y", "x", "year", "firm"), **BY_FIRM)
    assert fit.coefficients["term"].to_list() == ["Intercept", "x"]


CALENDARS = {
    "month starts": pd.date_range("2019-11-01", periods=43, freq="MS"),
    "month ends": pd.date_range("2019-11-30", periods=43, freq="ME"),
    "quarter ends": pd.date_range("2010-03-31", periods=43, freq="QE"),
    "years": pd.date_range("1970-01-01", periods=43, freq="YS"),
    "four weeks": pd.date_range("2019-01-07", periods=43, freq="28D"),
    "working days": pd.date_range("2024-01-01", periods=43, freq="B"),
    "days, clocks change": pd.date_range("2024-03-10", periods=43, freq="D", tz="Europe/Paris"),
    "hours, clocks change": pd.date_range("2024-10-26", periods=43, freq="h", tz="Europe/Paris"),
    "seconds": pd.date_range("2024-10-26", periods=43, freq="5s"),
    "fifth years": pd.Index(np.arange(43) * 5 + 1800),
    "tenths": pd.Index(np.round(np.arange(43) * 0.1, 1)),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_a_step_is_the_usual_gap_and_a_missing_one_is_a_gap(name):
    times, y = CALENDARS[name], np.random.default_rng(0).normal(size=40)
    table = pd.DataFrame({"t": times[:40], "y": y, "before": np.append(np.nan, y[:-1])})
    table.loc[[8, 21], "before"] = np.nan
    table = table.drop([7, 20]).sample(frac=1, random_state=0)
    fit = lw.fit("y ~ lag(y)", table, time="t")
    assert_same_numbers(fit, lw.fit("y ~ before", table))
    assert pickle.loads(pickle.dumps(fit)).forecast(3)["t"].to_list() == list(times[40:])


def test_times_as_text_or_a_little_off_their_steps_keep_their_places():
    y, months = np.random.default_rng(0).normal(size=40), CALENDARS["month starts"][:40]
    expected = lw.fit("y ~ before", {"y": y[1:], "before": y[:-1]})
    weeks = pd.date_range("2020-01-03", periods=40, freq="7D")
    early = weeks - pd.to_timedelta((np.arange(40) % 9 == 4).astype(int), "D")
    rounded = np.round(2020 + np.arange(40) / 12, 3)
    last_working_days = pd.date_range("2020-01-31", periods=40, freq="BME")
    for times in (months.strftime("%Y-%m-%d"), early, rounded, last_working_days):
        assert_same_numbers(
            lw.fit("y ~ lag(y)", pd.DataFrame({"t": times, "y": y}), time="t"), expected
        )


def test_each_series_may_end_its_year_in_another_month(panel):
    month = pl.when(pl.col("firm") < "d").then(6).otherwise(12)
    fiscal = panel.with_columns(year=pl.date("year", month, 1).dt.month_end())
    assert_same_numbers(*(lw.fit("y ~ lag(x)", rows, **BY_FIRM) for rows in (fiscal, panel)))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ lag(x)", {}, "time="),
        ("y ~ lag(x)", {"time": "year"}, "two rows have year .* series"),
        ("y ~ lag(x)", {"time": "year", "series": "kind"}, "two rows have kind"),
        ("y ~ x", {"time": "year", "ar": 1}, "two rows have year"),
        ("y ~ lag(x)", {"time": "x"}, "whole steps"),
        ("y ~ lag(x)", {"time": "kind"}, "dates or numbers"),
        ("y ~ lag(x, 0)", BY_FIRM, "whole number from 1"),
        ("y ~ lag(scale(x))", BY_FIRM, "scale\\(lag"),
        ("y ~ x", {"series": "firm"}, "only applies with time"),
    ],
)
def test_what_has_no_clear_neighbours_is_refused(panel, formula, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(formula, panel, **options)


def test_predict_looks_back_into_the_new_rows_and_then_the_training_rows(panel):
    old, new = panel.filter(pl.col("year") < 2015), panel.filter(pl.col("year") >= 2015)
    fit = lw.fit("y ~ lag(x, 2) + diff(x)", old, **BY_FIRM)
    by_hand = joined(joined(panel, "x", 2, "a"), "x", 1, "b").filter(pl.col("year") >= 2015)
    constant, slope, change = fit.coefficients["estimate"]
    expected = constant + slope * by_hand["a"] + change * (by_hand["x"] - by_hand["b"])
    for model in (fit, pickle.loads(pickle.dumps(fit))):
        assert_close(model.predict(new.drop("y"))["prediction"], expected)


def test_a_forecast_feeds_each_prediction_into_the_next_and_its_interval_widens():
    rng, y = np.random.default_rng(0), [0.0]
    for _ in range(5000):
        y.append(1 + 0.8 * y[-1] + rng.normal())
    fit = lw.fit("y ~ lag(y)", {"t": np.arange(5001), "y": y}, time="t", errors="classical")
    (constant, slope), sigma = fit.coefficients["estimate"], fit.statistics.sigma
    powers, forecast = slope ** np.arange(6), fit.forecast(6, level=0.9)
    assert_close(forecast["prediction"], constant * powers.cumsum() + slope * powers * y[-1])
    textbook = stats.norm.ppf(0.95) * sigma * np.sqrt(np.cumsum(powers**2))
    assert_close(forecast["high"] - forecast["prediction"], textbook, 0.003)


def test_a_forecast_of_growth_goes_through_the_level():
    y = np.exp(np.random.default_rng(0).normal(0.02, 0.05, 60).cumsum())
    fit = lw.fit("diff(log(y)) ~ lag(log(y))", {"t": np.arange(60), "y": y}, time="t")
    (constant, slope), level, expected = fit.coefficients["estimate"], np.log(y[-1]), []
    for _ in range(4):
        expected.append(constant + slope * level)
        level += expected[-1]
    assert_close(fit.forecast(4)["prediction"], expected)


def test_a_forecast_names_the_columns_that_it_would_need(panel):
    fit = lw.fit("y ~ lag(x, 2)", panel.filter(firm="a"), time="year")
    assert fit.forecast(2).columns == ["year", "prediction", "low", "high"]
    with pytest.raises(lw.LeastwiseError, match="also needs 'x'"):
        fit.forecast(3)
    with pytest.raises(lw.LeastwiseError, match="time="):
        lw.fit("y ~ year", panel).forecast(1)


def test_a_lag_stays_within_each_group_and_serves_many_responses_and_a_search(panel):
    own = lw.fit("y ~ lag(x)", panel.filter(firm="c"), time="year")
    assert_same_numbers(lw.fit_by("y ~ lag(x)", panel, "firm", time="year")["c"], own)
    each = lw.fit_each(["y", "diff(z)"], "~ lag(x)", panel, **BY_FIRM)
    assert_same_numbers(each["diff(z)"], lw.fit("diff(z) ~ lag(x)", panel, **BY_FIRM))
    assert "lag(y)" in lw.select("y ~ lag(y) + w", panel, **BY_FIRM).best.formula


def test_the_parts_of_a_date_name_the_days_that_recur():
    days = [dt.date(2024, 11, 28), dt.date(2024, 5, 27), dt.date(2024, 12, 25), dt.date(2021, 1, 3)]
    expected = {
        "nthday": [1144, 541, 1243, 117],
        "lastday": [1104, 501, 1203, 0],
        "monthday": [1128, 527, 1225, 103],
        "week": [48, 22, 52, 53],
    }
    for part, values in expected.items():
        fit = lw.fit(f"y ~ 0 + {part}(d)", {"d": days, "y": values})
        assert_close(fit.fitted(), values)


@pytest.mark.parametrize(("row", "date"), [(10, "2020-09-15"), (39, "2023-01-15")])
def test_one_odd_time_is_named_and_does_not_change_the_step(row, date):
    table = pd.DataFrame({"t": CALENDARS["month starts"][:40], "y": np.arange(40.0)})
    table.loc[row, "t"] = pd.Timestamp(date)
    with pytest.raises(lw.LeastwiseError, match=f"usual gap is 1 month, but t {date}"):
        lw.fit("y ~ lag(y)", table, time="t")
    model = lw.learn(table, "y", time="t")
    assert model.forecast(3)["t"].dt.month().diff()[1:].to_list() == [1, 1]
    assert any("between the steps of 1 month" in note for note in model.notes)


@pytest.mark.parametrize(
    ("period", "form"), [("M", "%Y%m"), ("M", "%Y%m%d"), ("D", "%Y%m%d"), ("Q", "%Y%q")]
)
@pytest.mark.parametrize("kind", [int, float])
def test_dates_written_as_numbers_follow_the_calendar(period, form, kind):
    times = pd.period_range(end="2024-12-31", periods=41, freq=period).shift(1)
    numbers, y = times.strftime(form).astype(kind), np.random.default_rng(0).normal(size=40)
    fit = lw.fit("y ~ lag(y)", pd.DataFrame({"t": numbers[:40], "y": y}), time="t")
    assert_same_numbers(fit, lw.fit("y ~ before", {"y": y[1:], "before": y[:-1]}))
    assert pickle.loads(pickle.dumps(fit)).forecast(1)["t"][0] == numbers[40]
    with pytest.raises(lw.LeastwiseError, match="202413 is none"):
        fit.predict({"t": [202413]})


def test_a_seasonal_lag_adds_one_more_error_each_season():
    y = np.random.default_rng(0).normal(size=(1000, 4)).cumsum(axis=0).ravel()
    fit = lw.fit("y ~ offset(lag(y, 4))", {"t": np.arange(4000), "y": y}, time="t")
    forecast = fit.forecast(9)
    widths = (forecast["high"] - forecast["low"]).to_numpy()
    assert_close(widths / widths[0], np.sqrt([1, 1, 1, 1, 2, 2, 2, 2, 3]), 0.002)


def test_the_fit_of_a_window_or_a_group_forecasts_from_its_own_end(panel):
    table = pl.DataFrame({"t": np.arange(60), "y": np.random.default_rng(0).normal(size=60)})
    window = lw.fit_rolling("y ~ lag(y)", table, 20, time="t")[40]
    assert_close(window.forecast(2), lw.fit("y ~ lag(y)", table[20:41], time="t").forecast(2))
    group = lw.fit_by("y ~ lag(y)", panel, "firm", time="year")["b"]
    alone = lw.fit("y ~ lag(y)", panel.filter(firm="b"), time="year")
    assert_close(group.forecast(2), alone.forecast(2))


def test_forecasts_that_cannot_be_right_are_refused_with_a_way_out(panel):
    with pytest.raises(lw.LeastwiseError, match=r"also needs 'y'.*Under ar=1"):
        lw.fit("y ~ lag(y)", panel, ar=1, **BY_FIRM).forecast(2)
    with pytest.raises(lw.LeastwiseError, match=r"y ~ offset\(lag\(y\)\)"):
        lw.fit("diff(y) ~ 1", panel, **BY_FIRM).forecast(2, scale="original")
    weighted = lw.fit("y ~ lag(y)", panel.with_columns(w=2.0), weights="w", **BY_FIRM)
    with pytest.raises(lw.LeastwiseError, match="level=None"):
        weighted.forecast(2)
    plain = lw.fit("y ~ lag(y)", panel, **BY_FIRM).forecast(2)
    assert_close(weighted.forecast(2, level=None)["prediction"], plain["prediction"])


def test_lag_orders_compare_on_the_rows_of_the_longest(panel):
    formulas = ["y ~ lag(y)", "y ~ lag(y) + lag(y, 2)"]
    short, longest = (lw.fit(formula, panel, **BY_FIRM) for formula in formulas)
    with pytest.raises(lw.LeastwiseError, match=r"weights=longest\.fitted"):
        lw.compare(short, longest)
    weights = longest.fitted().is_not_null().cast(int)
    table = lw.compare(*(lw.fit(one, panel, weights=weights, **BY_FIRM) for one in formulas))
    assert_close(table["p_value"][1], longest.coefficients["p_value"][2])


@pytest.mark.parametrize(("formula", "options"), [("y ~ lag(y)", {}), ("y ~ 1", {"ar": 1})])
def test_a_fit_tells_how_it_took_the_steps_and_the_series(formula, options):
    table = pd.DataFrame({"t": CALENDARS["working days"], "shop": ["North"] * 42 + ["north"]})
    table["y"] = np.random.default_rng(0).normal(size=43)
    notes = " ".join(lw.fit(formula, table, time="t", series="shop", **options).notes)
    assert notes.count("working days") == 1
    assert "'North' and 'north'" in notes
