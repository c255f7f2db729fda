"""Forecasts and event studies in plots, in reports and on the command line."""

import html
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import assert_close

import leastwise as lw
from leastwise.cli.running import run


@pytest.fixture(scope="module")
def sales():
    rng, months = np.random.default_rng(0), pd.date_range("2015-01-01", periods=96, freq="MS")
    base = 100 + np.arange(96) + 15 * np.sin(np.arange(96) * np.pi / 6)
    y = np.append(base, 3 * base) * rng.lognormal(0, 0.01, 192)
    return pl.DataFrame(
        {"shop": ["<b>$a$"] * 96 + ["big"] * 96, "month": np.tile(months, 2), "y": y}
    ).with_columns(pl.col("month").dt.date())


def test_the_forecast_plot_shows_the_past_the_forecast_and_its_band(sales):
    model = lw.learn(sales, "y", time="month")
    assert [ax.get_title("left") for ax in model.plot("forecast").axes] == ["big", "<b>$a$"]
    [ax] = model.plot("forecast", series="big", steps=10).axes
    expected = model.forecast(10).filter(shop="big")
    assert_close(ax.lines[0].get_ydata()[-3:], sales["y"][-3:])
    assert_close(ax.lines[1].get_ydata(), expected["prediction"])
    assert_close(ax.collections[0].get_paths()[0].vertices[:, 1].max(), expected["high"].max())
    with pytest.raises(lw.LeastwiseError, match="no series 'small'"):
        model.plot("forecast", series="small")


@pytest.mark.parametrize("treated", ["treated", "C(treated)", "arm"])
@pytest.mark.parametrize("operator", [":", "*"])
def test_an_event_study_shows_each_difference_in_differences_from_the_base(treated, operator):
    firm, year = np.divmod(np.arange(240), 6)
    table = pl.DataFrame({"firm": firm, "year": 2010 + year, "treated": firm % 2})
    y = np.random.default_rng(0).normal(size=240) + firm + (firm % 2) * (year > 2)
    table = table.with_columns(y=y, arm=pl.Series(["control", "drug"]).gather(firm % 2))
    fit = lw.fit(f"y ~ {treated}{operator}C(year, base=2012) | firm + year", table, cluster="firm")
    means = y.reshape(20, 2, 6).mean(axis=0)
    gaps = means[1] - means[0]
    [ax] = fit.plot("event", variable="year").axes
    assert_close(ax.lines[-1].get_xydata().T, [2010 + np.arange(6), gaps - gaps[2]], abs=1e-12)
    plain = lw.fit("y ~ treated:C(year, base=2012) | firm + year", table, cluster="firm")
    last = plain["treated:year[2015]"]
    assert_close(ax.collections[0].get_segments()[-1][:, 1], [last.low, last.high], 1e-7)


def test_an_event_study_needs_a_factor_of_periods(panel):
    with pytest.raises(lw.LeastwiseError, match="factor of periods"):
        lw.fit("y ~ x", panel).plot("event")


def test_a_report_opens_with_the_forecast_and_the_naive_rule(sales, tmp_path):
    path = lw.report(
        sales, target="y", time="month", output=tmp_path / "r.html", save=tmp_path / "m.json"
    )
    page = path.read_text()
    lead = html.unescape(re.search(r'class="lead">(.*?)</p>', page)[1])
    mean = lw.load(tmp_path / "m.json").forecast(9).filter(shop="big")["prediction"].mean()
    assert lead.startswith("Over the next 9 months, y of big, the largest of 2 series, is forecast")
    assert f"about {mean:.0f} on average. It beats the naive rule" in lead
    assert page.index("<img") < page.index("<dl>")
    assert "--steps 9" in page
    assert "<b>$a$" not in page


def test_the_command_line_forecasts_and_rolls(sales, tmp_path, capsys):
    data, model, out = (str(tmp_path / name) for name in ("sales.csv", "model.json", "out.csv"))
    sales.write_csv(data)
    learn = [
        "learn",
        data,
        "--target",
        "y",
        "--time",
        "month",
        "--series",
        "shop",
        "--horizon",
        "6",
    ]
    assert run([*learn, "--save", model]) == 0
    assert "up to 6 steps ahead" in capsys.readouterr().out
    assert run(["predict", model, "--steps", "4", "--level", "0.8", "--output", out]) == 0
    written, expected = pl.read_csv(out, try_parse_dates=True), lw.load(model).forecast(4, 0.8)
    assert written["month"].equals(expected["month"])
    assert_close(written["high"], expected["high"])
    for wrong in (
        [],
        [data, "--steps", "4"],
        ["--steps", "4", "--unseen", "null"],
        ["--steps", "0"],
    ):
        assert run(["predict", model, *wrong]) != 0
    rolling = ["fit", "y ~ lag(y)", data, "--time", "month", "--series", "shop", "--window", "90"]
    assert run([*rolling, "--output", out]) == 0
    assert len(pl.read_csv(out)) == 2 * 7 * 2


def test_the_picture_of_a_forecast_takes_other_columns_from_rows_with_no_target(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=105)
    y = np.append(5 * x[:100] + rng.normal(0, 0.1, 100), [np.nan] * 5)
    table = pl.DataFrame({"t": np.arange(105), "x": x, "y": y})
    model = lw.learn(table, "y", time="t", horizon=5)
    assert_close(model.plot("forecast").axes[0].lines[1].get_ydata(), 5 * x[100:], 0, 0.2)
    assert "from the rows whose target is blank" in model.report(tmp_path / "a.html").read_text()
    guessing = lw.learn(table[:100], "y", time="t").report(tmp_path / "b.html")
    assert "leave out the error of that guess" in guessing.read_text()


def test_a_lag_is_no_leak_and_the_naive_rule_is_its_rival(tmp_path):
    y = np.random.default_rng(0).normal(1, 1, 300).cumsum()
    fit = lw.fit("y ~ lag(y) + lag(y, 2)", {"t": np.arange(300), "y": y}, time="t")
    page = fit.report(tmp_path / "r.html").read_text()
    assert "nearly gives" not in page
    assert "The naive rule would miss by" in page
