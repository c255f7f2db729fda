"""effects(over="rows") is the mean prediction when every training row is given a value."""

import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import leastwise as lw


def payroll(count=600):
    rng = np.random.default_rng(0)
    x, rich, senior = rng.lognormal(size=count), rng.random(count) < 0.8, rng.random(count) < 0.5
    logs = 1.1 * rich + 0.4 * senior + np.log1p(x) * (1 + senior) / 3 + rng.normal(0, 0.1, count)
    country = np.where(rich, "US", rng.choice(list("ABCDEFGH"), count))
    columns = {"x": x, "country": country, "level": np.where(senior, "senior", "junior")}
    return pl.DataFrame({**columns, "w": rng.uniform(1, 5, count), "pay": np.exp(logs)})


DATA = payroll()


def by_hand(fit, scale=None, weights=None, **values):
    rows = DATA.with_columns(**{name: pl.lit(value) for name, value in values.items()})
    return np.average(fit.predict(rows, scale=scale)["prediction"], weights=weights)


@pytest.fixture(scope="module")
def learnt():
    return lw.learn(DATA, "pay", ignore="w")


@pytest.mark.parametrize("scale", [None, "model", "original"])
def test_it_is_the_default_for_a_learnt_model(learnt, scale):
    found = learnt.effects("x", [0.5, 4.0], scale=scale, by="level")
    expected = [by_hand(learnt, scale, level=level, x=x) for level, x in found["level", "x"].rows()]
    assert found["estimate"].to_list() == pytest.approx(expected)


def test_a_grid_still_counts_each_level_equally(learnt):
    rows, grid = (learnt.effects("level", over=over)["estimate"] for over in ("rows", "grid"))
    assert rows.to_list() == pytest.approx(
        DATA.group_by("level").agg(pl.mean("pay")).sort("level")["pay"], rel=0.06
    )
    assert (grid < 0.6 * rows).all()


@pytest.mark.parametrize(
    "formula", ["log(pay) ~ level * x + country", "log(pay) ~ level * x | country"]
)
def test_any_fit_can_be_averaged_so(formula):
    fit = lw.fit(formula, DATA)
    found = fit.effects("level", over="rows", scale="mean")
    assert found["estimate"].to_list() == pytest.approx(
        [by_hand(fit, "mean", level=one) for one in found["level"]]
    )
    assert ((found["low"] < found["estimate"]) & (found["estimate"] < found["high"])).all()


def test_its_error_is_that_of_the_mean_rows_prediction():
    fit = lw.fit("pay ~ level * x", DATA)
    expected = fit.predict(
        {"level": ["junior", "senior"], "x": [DATA["x"].mean()] * 2}, "confidence"
    )
    found = fit.effects("level", over="rows")
    assert found["low", "high", "std_error"].to_numpy() == pytest.approx(
        expected["low", "high", "std_error"].to_numpy()
    )


def test_weights_count():
    fit = lw.fit("pay ~ level * x + country", DATA.with_columns(w=pl.col("x")), weights="w")
    expected = by_hand(fit, weights=DATA["x"], level="senior")
    assert fit.effects("level", over="rows")[1, "estimate"] == pytest.approx(expected, rel=1e-3)


def test_a_loaded_learnt_model_gives_the_same_averages(learnt, tmp_path):
    learnt.save(tmp_path / "fit.json")
    loaded = lw.load(tmp_path / "fit.json")
    for name, at in [("level", None), ("country", ["US"]), ("x", None), ("x", [0.31, 2.7, 1e6])]:
        expected = learnt.effects(name, at)["estimate"].to_list()
        assert loaded.effects(name, at)["estimate"].to_list() == pytest.approx(expected, rel=5e-3)
    assert loaded.effects("x", by="level", data=DATA).equals(learnt.effects("x", by="level"))
    with pytest.warns(UserWarning, match="data="):
        assert loaded.effects("x", by="level").equals(learnt.effects("x", by="level", over="grid"))
    with pytest.raises(lw.LeastwiseError, match="data="):
        loaded.effects("x", by="level", over="rows")


def test_a_month_takes_along_the_other_parts_of_its_dates():
    days = pl.Series([date(2020, 1, 1) + timedelta(k) for k in range(1096)])
    y = np.sin(days.dt.ordinal_day() / 58.1) + (days.dt.month() == 10)
    fit = lw.fit("y ~ s(yearday(d), period=366) + C(month(d))", {"d": days, "y": y})
    expected = [y.filter(days.dt.month() == month).mean() for month in range(1, 13)]
    assert fit.effects("month(d)", over="rows")["estimate"].to_list() == pytest.approx(
        expected, abs=0.01
    )


def test_a_month_leaves_each_row_its_own_place_in_the_trend(words):
    days = pl.Series([date(2020, 1, 1) + timedelta(k) for k in range(730)])
    noise = np.random.default_rng(0).normal(0, 0.01, 730)
    y = np.arange(730) / 30 + 20 * (days.dt.month() == 7).to_numpy() + noise
    fit = lw.fit("y ~ d + C(month(d))", {"d": days, "y": y})
    expected = [729 / 60 + 20 * (month == 7) for month in range(1, 13)]
    assert fit.effects("month(d)", over="rows")["estimate"].to_list() == pytest.approx(
        expected, abs=0.01
    )
    assert re.search(r"is 32.[12] if month.d. is July, against 12.[12]", words(fit.report).text)


def test_a_learnt_models_contrasts_are_the_differences_of_its_effects(learnt, tmp_path):
    junior, senior = (by_hand(learnt, "model", level=one) for one in ("junior", "senior"))
    learnt.save(tmp_path / "model.json")
    for fit in (learnt, lw.load(tmp_path / "model.json")):
        assert fit.contrasts("level")["estimate"].to_list() == pytest.approx([senior - junior])


def test_a_level_that_is_named_like_a_column_is_still_a_level():
    data = DATA.with_columns(level=pl.col("level").replace("senior", "x"))
    assert lw.fit("pay ~ x + level", data).effects("level", at="x")["level"].to_list() == ["x"]


def test_an_empty_scale_is_refused(learnt):
    with pytest.raises(lw.LeastwiseError, match="scale"):
        learnt.predict(DATA, scale="")
