"""`learn(time=)`, and its validation. The right answers are those by which the rows were made."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import REFERENCE, assert_close, needs_reference

import leastwise as lw


def rmse(model, rows, truth="y"):
    return float(
        np.sqrt(np.mean((model.predict(rows)["prediction"].to_numpy() - rows[truth]) ** 2))
    )


def shops(count=12, weeks=160, seed=0):
    """Levels that wander and grow, times a yearly cycle."""
    rng, dates = np.random.default_rng(seed), pd.date_range("2019-01-07", periods=weeks, freq="7D")
    logs = rng.normal(4, 1, (count, 1)) + rng.normal(0.002, 0.02, (count, weeks)).cumsum(axis=1)
    logs = logs + 0.3 * np.sin(2 * np.pi * dates.day_of_year.to_numpy() / 365.25)
    sales = np.exp(logs + rng.normal(0, 0.03, logs.shape))
    return pd.DataFrame(
        {
            "shop": np.repeat([f"s{i}" for i in range(count)], weeks),
            "week": np.tile(dates, count),
            "y": sales.ravel(),
        }
    )


@pytest.mark.parametrize("rows", [195, 208])
@pytest.mark.parametrize("dated", [True, False])
def test_a_steady_trend_and_its_cycle_go_on(rows, dated):
    t, noise = np.arange(240), np.random.default_rng(0).normal(size=240)
    times = pd.date_range("2010-01-01", periods=240, freq="MS") if dated else t
    table = pd.DataFrame({"t": times, "y": 100 + t + 10 * np.sin(2 * np.pi * t / 12) + noise})
    assert rmse(lw.learn(table[:rows], "y", time="t"), table[rows : rows + 26]) < 1.5


def test_a_random_walk_is_carried_on_flat_with_intervals_that_grow_as_the_root():
    y = np.random.default_rng(3).normal(size=3000).cumsum()
    forecast = lw.learn({"t": np.arange(3000), "y": y}, "y", time="t").forecast(64)
    assert_close(forecast["prediction"][:16], [y[-1]] * 16, 0, 1.5)
    widths = (forecast["high"] - forecast["low"]).to_numpy()
    assert_close(widths[[0, 15, 63]], 2 * 1.96 * np.array([1, 4, 8]), 0.25)


def test_a_series_starts_from_its_own_recent_level():
    table = shops()
    table.loc[(table.shop == "s0") & (table.week >= "2021-09"), "y"] *= 3
    old, new = (
        table[table.week < "2021-12"],
        table[(table.week >= "2021-12") & (table.shop == "s0")],
    )
    assert rmse(lw.learn(old, "y", time="week"), new) < 0.12 * new.y.mean()


def test_intervals_cover_near_and_far_and_a_new_series():
    table = shops(count=150, seed=1)
    cut = table.week.unique()[-13]
    old, new = table[(table.week < cut) & (table.shop < "s6")], table[table.week >= cut]
    found = lw.learn(old, "y", time="week").predict(new, "prediction", 0.9).to_pandas()
    inside = (found.low.to_numpy() <= new.y) & (new.y <= found.high.to_numpy())
    known, near = new.shop < "s6", new.week < table.week.unique()[-10]
    for rows in (known & near, known & ~near, ~known):
        assert 0.82 < inside[rows].mean() < 0.98


def test_days_that_recur_are_forecast_and_named():
    days = pd.date_range("2012-01-01", "2020-12-31")
    thanksgiving = (days.month == 11) & (days.day_of_week == 3) & ((days.day - 1) // 7 == 3)
    closed = (days.strftime("%m-%d") == "12-25") | thanksgiving
    mean = np.where((days.day_of_week >= 5) | closed, 4.0, 16.0)
    table = pd.DataFrame({"day": days, "mean": mean})
    table["y"] = mean * np.random.default_rng(0).lognormal(0, 0.05, len(days))
    model = lw.learn(table[table.day < "2020"], "y", time="day", ignore="mean")
    assert rmse(model, table[closed & (table.day >= "2020")], "mean") < 1.5
    assert rmse(model, table[~closed & (table.day >= "2020")], "mean") < 0.2
    [note] = [note for note in model.notes if "stand out" in note]
    named = note.partition(": ")[2].removesuffix(".").split(", ")
    assert sorted(named) == ["25 December", "the 4th Thursday of November"]


def test_each_series_keeps_a_season_of_its_own():
    rng, months = np.random.default_rng(0), pd.date_range("2015-01-01", periods=84, freq="MS")
    mean = 50 + np.tile(rng.normal(0, 5, (10, 12)), 7).ravel()
    table = pd.DataFrame(
        {"g": np.arange(10).repeat(84), "t": np.tile(months, 10), "y": mean + rng.normal(size=840)}
    )
    assert rmse(lw.learn(table[table.t < "2021"], "y", time="t"), table[table.t >= "2021"]) < 1.4


def test_other_columns_are_learnt_beside_a_wandering_level():
    rng = np.random.default_rng(0)
    x, idle = rng.uniform(-2, 2, 600), rng.normal(size=600).cumsum()
    y = x**2 + rng.normal(0, 0.3, 600).cumsum() + rng.normal(0, 0.2, 600)
    model = lw.learn({"t": np.arange(600), "x": x, "idle": idle, "y": y}, "y", time="t")
    assert model.formula == "y ~ s(t) + s(x)"
    assert_close(np.diff(model.effects("x", at=[0, 1.5])["estimate"]), [2.25], 0.1)


def test_dated_sales_with_no_series_carry_their_trend_on():
    rng = np.random.default_rng(0)
    days, area = rng.integers(0, 1500, 4000), rng.uniform(50, 200, 4000)
    table = pd.DataFrame({"sold": pd.Timestamp("2018") + pd.to_timedelta(days, "D"), "area": area})
    table["y"] = area * np.exp(0.0004 * days + rng.normal(0, 0.1, 4000))
    model, new = lw.learn(table[days < 1200], "y", time="sold"), table[days >= 1400]
    found = model.predict(new, "prediction").to_pandas()
    assert_close(found.prediction.mean(), new.y.mean(), 0.03)
    assert 0.9 < np.mean((found.low.to_numpy() <= new.y) & (new.y <= found.high.to_numpy())) < 0.99


def test_the_series_are_found_and_the_order_of_the_rows_does_not_matter():
    table = shops(count=6)
    table = table.assign(chain=table.shop < "s3", number=table.shop.str[1:].astype(int) % 3)
    named = lw.learn(table, "y", time="week").forecast(5)
    shuffled = table.drop(columns="shop").sample(frac=1, random_state=0)
    by_two = lw.learn(shuffled, "y", time="week")
    assert by_two.forecast(1).columns[:3] == ["chain", "number", "week"]
    expected = named["prediction"].sort()
    assert_close(by_two.forecast(5)["prediction"].sort(), expected, 1e-4)
    with pytest.raises(lw.LeastwiseError, match="two rows have chain"):
        lw.learn(table, "y", time="week", series="chain")


def test_a_forecast_starts_after_each_series_own_last_value_and_survives_saving():
    table = shops(count=3)
    table.loc[(table.shop == "s1") & (table.week > "2022-01-01"), "y"] = np.nan
    model = lw.learn(table, "y", time="week")
    forecast = model.forecast(2)
    assert forecast["week"].dt.to_string("%m-%d").to_list()[::2] == ["01-31", "01-03", "01-31"]
    assert pickle.loads(pickle.dumps(model)).forecast(2).equals(forecast)
    assert_close(model.predict(forecast)["prediction"], forecast["prediction"])
    parts = model.contributions(forecast).sum_horizontal()
    assert_close(parts, model.predict(forecast, scale="model")["prediction"])


def test_a_series_with_under_three_rows_leaves_no_label_in_the_model(tmp_path):
    table = shops(count=3)
    table = pd.concat([table, table.tail(2).assign(shop="a rare name")])
    lw.learn(table, "y", time="week").save(tmp_path / "model.json")
    assert "a rare name" not in (tmp_path / "model.json").read_text()


@pytest.mark.parametrize(
    "y", [np.arange(30.0), np.arange(30) % 2, np.arange(30) == 7, [3, 1, 4, 1, 5]]
)
def test_series_that_are_exact_or_tiny_get_finite_forecasts(y):
    forecast = lw.learn({"t": np.arange(len(y)), "y": y}, "y", time="t").forecast(3)
    assert np.isfinite(forecast.drop("t").to_numpy()).all()
    assert (forecast["low"] <= forecast["high"]).all()


def test_validation_forecasts_the_last_horizons_from_all_that_comes_before():
    table = shops(count=4)
    validation = lw.learn(table, "y", time="week", horizon=8).assess(folds=2)
    weeks, own, naive = table.week.unique(), [], []
    for first in (144, 152):
        old, new = (
            table[table.week < weeks[first]],
            table[table.week.isin(weeks[first : first + 8])],
        )
        found = lw.learn(old, "y", time="week", horizon=8).predict(new)["prediction"]
        own.append((new.y.to_numpy() - found.to_numpy()).reshape(4, 8))
        naive.append((new.y - table.y.shift(52)[new.index]).to_numpy().reshape(4, 8))
    assert_close(validation.scores.mse, np.mean(np.square(own)), 1e-6)
    assert_close(validation.naive.mse, np.mean(np.square(naive)))
    assert validation.by_horizon["horizon"].to_list() == list(range(1, 9))
    assert_close(validation.by_horizon["mse"], np.mean(np.square(own), axis=(0, 1)), 1e-6)
    assert_close(validation.by_horizon["naive_mae"], np.mean(np.abs(naive), axis=(0, 1)))
    assert "beats the naive rule, which repeats the last 52 weeks" in str(validation)


def test_a_lagged_response_is_scored_one_step_ahead_and_never_passed_off_as_more(panel):
    options = {"time": "year", "series": "firm"}
    assert lw.cross_validate("y ~ lag(y)", panel, folds=3, **options).by_horizon[
        "horizon"
    ].to_list() == [1]
    with pytest.raises(lw.LeastwiseError, match=r"Use lag\(y, 3\)"):
        lw.cross_validate("y ~ lag(y)", panel, horizon=3, **options)
    with pytest.raises(lw.LeastwiseError, match="leaves too little"):
        lw.cross_validate("y ~ x", panel, horizon=29, **options)
    with pytest.raises(lw.LeastwiseError, match="Give time="):
        _ = lw.cross_validate("y ~ x", panel).naive


@needs_reference
@pytest.mark.parametrize("name", ["passengers", "co2", "state_product", "bike_days"])
def test_real_series_beat_the_naive_rule_clearly(name):
    folder = REFERENCE / "forecasting"
    horizon = json.loads((folder / "jobs.json").read_text())[name]["horizon"]
    table = pl.read_csv(folder / f"{name}.csv.gz", try_parse_dates=True)
    validation = lw.learn(table, "y", time="date", horizon=horizon).assess(folds=3)
    assert validation.scores.rmse < 0.66 * validation.naive.rmse


@pytest.mark.parametrize(("period", "form"), [("M", "%Y%m"), ("D", "%Y%m%d"), ("Q", "%YQ%q")])
def test_times_may_be_written_as_digits_or_quarters(period, form):
    periods, t = pd.period_range("2001-01-01", periods=90, freq=period), np.arange(90)
    y = t / 10 + np.sin(t * np.pi / 2) + np.random.default_rng(0).normal(0, 0.1, 90)
    written = periods.strftime(form) if period == "Q" else periods.strftime(form).astype(int)
    dated, coded = (
        lw.learn(pd.DataFrame({"t": times, "y": y}), "y", time="t").forecast(15)
        for times in (periods.to_timestamp(), written)
    )
    assert coded["t"].to_list() == dated["t"].dt.date().to_list()
    assert_close(coded["prediction"], dated["prediction"])


def test_each_series_keeps_its_own_season_far_ahead_even_if_it_ended_early():
    months, t = pd.date_range("2005-01-01", periods=240, freq="MS"), np.arange(240)
    truth = 50 + 10 * np.sin(np.pi * (t + 2 * np.arange(6)[:, None]) / 6).ravel()
    table = pd.DataFrame({"g": np.repeat(list("abcdef"), 240), "t": np.tile(months, 6)})
    table["y"] = truth + np.random.default_rng(0).normal(0, 0.5, len(table))
    past = table["t"] < np.where(table["g"] == "a", months[101], months[120])
    model = lw.learn(table[past], "y", time="t")
    assert rmse(model, table[~past]) < 1.5
    assert any("end between 2013-05-01 and 2014-12-01" in note for note in model.notes)


def test_white_noise_has_no_trend_to_describe():
    tables = (
        {"t": np.arange(300), "y": np.random.default_rng(s).normal(size=300)} for s in range(5)
    )
    assert np.mean([lw.learn(one, "y", time="t").statistics.r_squared for one in tables]) < 0.04


def test_a_short_horizon_is_scored_from_more_origins():
    table = {"t": np.arange(90), "y": np.random.default_rng(0).normal(size=90).cumsum()}
    assert lw.cross_validate("y ~ t", table, time="t", horizon=2).by_horizon["n"].sum() == 30
