"""Intervals hold for new levels, gaps and uneven scatter, and new rows that differ are named."""

import pickle
import runpy

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import TESTS, assert_close, noisy_line

import leastwise as lw

SIMULATION = runpy.run_path(str(TESTS.parent / "benchmarks" / "prediction_intervals.py"))
BLANK = pl.lit(None, pl.Float64)


def covered(fit, rows, **options):
    found = fit.predict(rows, "prediction", **options)
    return rows["y"].is_between(found["low"], found["high"]).fill_null(False).to_numpy()


def widths(fit, rows, **options):
    found = fit.predict(rows, "prediction", **options)
    return (found["high"] - found["low"]).to_numpy()


def shops(count, each, seed, prefix="shop", spread=3.0):
    rng, shop = np.random.default_rng(seed), np.repeat(np.arange(count), each)
    x, noise = rng.normal(size=(2, len(shop)))
    y = x + rng.normal(0, spread, count)[shop] + noise
    return pl.DataFrame({"shop": [f"{prefix} {one}" for one in shop], "x": x, "y": y})


def funnel(count, seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 0.7, count)
    return pl.DataFrame({"x": x, "y": 3 * x + x * rng.normal(size=count)})


@pytest.mark.parametrize("kind", SIMULATION["FITS"])
def test_every_kind_of_fit_covers_every_kind_of_row(kind):
    for name, (share, width) in SIMULATION["scores"](SIMULATION["FITS"][kind], 2).items():
        assert 0.9 < share < 0.99, name
        assert 0.85 < width < 1.3, name


@pytest.mark.parametrize("formula", ["y ~ x + shop", "y ~ x | shop"])
def test_the_mean_of_a_new_level_is_one_more_draw_from_the_levels(formula):
    data = shops(12, 2000, 0)
    effects = data.group_by("shop").agg((pl.col("y") - pl.col("x")).mean())["y"]
    row = lw.fit(formula, data).predict({"x": 0, "shop": "new"}, "confidence", unseen="average")
    reach = stats.t.ppf(0.975, 11) * effects.std() * np.sqrt(1 + 1 / 12)
    assert_close((row["high"] - row["low"]) / 2, [reach], 0.02)


@pytest.mark.parametrize("each", [1, 2, 4])
def test_a_learnt_model_covers_new_shops_however_few_rows_the_old_ones_have(each):
    fit = lw.learn(shops(1200 // each, each, 0), "y")
    assert covered(fit, shops(4000, 1, 1, "new")).mean() == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("options", [{"groups": "shop"}, {}], ids=str)
def test_a_shrunk_factor_tells_known_shops_from_new_ones(options):
    fit = lw.fit("y ~ x + s(shop)", data := shops(200, 6, 0), **options)
    assert np.median(widths(fit, data)) == pytest.approx(3.92 * np.sqrt(1 + 1 / 6), rel=0.08)
    assert np.median(widths(fit, shops(9, 1, 1, "new"))) == pytest.approx(3.92 * 10**0.5, rel=0.1)


def test_a_hidden_flat_column_gives_the_quantiles_of_the_sum_and_not_a_normals():
    rng = np.random.default_rng(0)
    x = rng.uniform(-10, 10, 4000)
    fit = lw.fit("y ~ s(x)", {"x": x, "y": x + rng.normal(0, 0.1, 4000)})
    row = fit.predict(pl.select(x=BLANK), "prediction", level=0.98)
    assert_close(row["low", "high"], [[-9.8, 9.8]], 0.02)  # a normal's would be 13.4


def test_twin_columns_that_are_blank_together_hide_their_whole_sum():
    rng = np.random.default_rng(0)
    twins = rng.normal(size=(3000, 1)) + 0.3 * rng.normal(size=(3000, 4))
    data = pl.DataFrame(twins, list("abcd")).with_columns(y=twins.sum(1) + rng.normal(size=3000))
    fit = lw.fit("y ~ a + b + c + d", data, gaps="fill")
    blank = data.with_columns(**dict.fromkeys("abcd", BLANK))
    assert covered(fit, blank).mean() == pytest.approx(0.95, abs=0.015)


def test_a_gap_that_hides_nothing_widens_little():
    data = noisy_line(3000).with_columns(absent=pl.col("c") > 0)
    data = data.with_columns(
        y=pl.col("y") + pl.when("absent").then(7).otherwise(5 * pl.col("b")),
        b=pl.when(~pl.col("absent")).then("b"),
    )
    found = widths(lw.fit("y ~ a + s(b)", data), data.filter("absent"))
    assert np.median(found) == pytest.approx(3.92, rel=0.1)


def test_scatter_follows_a_column_that_the_mean_does_not_need_if_it_is_given(tmp_path):
    def rows(count, seed):
        g = np.random.default_rng(seed).choice(["a", "b", "c"], count, p=[0.6, 0.3, 0.1])
        data = noisy_line(count, seed + 1, "x").with_columns(g=g)
        noise = (pl.col("y") - 1 - 2 * pl.col("x")) * np.where(g == "c", 4, 1)
        return data.with_columns(y=pl.col("x") + noise)

    fit = lw.fit("y ~ x + g", rows(6000, 0), penalty="lasso", strength=0.3)
    assert np.count_nonzero(fit.coefficients["estimate"][1:]) == 1
    fit.save(tmp_path / "model.json")
    loaded, new = lw.load(tmp_path / "model.json"), rows(20_000, 5)
    assert covered(loaded, new.filter(g="c")).mean() == pytest.approx(0.95, abs=0.03)
    assert covered(loaded, new.drop("g")).mean() == pytest.approx(0.95, abs=0.03)


def test_the_one_noisy_level_among_many_is_not_shrunk_away():
    def rows(each, seed):
        data = shops(50, each, seed, spread=0)
        noise = (pl.col("y") - pl.col("x")) * pl.when(shop="shop 0").then(5).otherwise(1)
        return data.with_columns(y=pl.col("x") + noise)

    fits = [lw.fit("y ~ x + shop", rows(40, seed)) for seed in range(4)]
    new = rows(2000, 9).filter(shop="shop 0")
    assert np.mean([covered(fit, new) for fit in fits]) == pytest.approx(0.95, abs=0.04)


def test_no_size_lies_beyond_those_of_the_training_rows():
    rng = np.random.default_rng(0)
    a = rng.uniform(size=3000)
    data = pl.DataFrame({"a": a, "b": 1 - a + 0.2 * rng.uniform(size=3000)})
    data = data.with_columns(y=(9 * (pl.col("a") + pl.col("b"))).exp() * rng.normal(size=3000))
    fit = lw.fit("y ~ a + b", data, penalty="ridge")
    # The trend of the training rows would make this one's a thousand times their widest.
    assert widths(fit, {"a": [1.0], "b": [1.2]})[0] < 1.1 * widths(fit, data).max()


def test_least_squares_leaves_the_textbook_only_when_refuted_and_says_so(tmp_path):
    data, new = funnel(2000, 0), funnel(20_000, 1)
    top = new.filter(pl.col("x") > pl.col("x").quantile(0.9))
    fit, textbook = lw.fit("y ~ x", data), lw.fit("y ~ x", data, errors="classical")
    assert covered(fit, top).mean() == pytest.approx(0.95, abs=0.03)
    assert covered(textbook, top).mean() < 0.75
    assert fit.coefficients.equals(textbook.coefficients)
    (note,) = fit.notes
    assert "varies with 'x'" in note
    assert note in fit.write_predictions(data, tmp_path / "out.csv", "prediction")
    assert not textbook.notes
    assert "HC3" not in str(textbook)
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)
    assert widths(fit, top, level=0.99999)[0] > widths(fit, top, level=0.999)[0]


def test_even_scatter_is_almost_never_refuted():
    fits = (lw.fit("y ~ a + b + c", noisy_line(n, seed)) for seed in range(50) for n in (40, 400))
    assert sum(bool(fit.notes) for fit in fits) <= 1


@pytest.mark.parametrize("count", [500, 30_000])
def test_a_printed_fit_gives_the_ratio_of_hc3_errors_when_it_is_large(count):
    fit, robust = (lw.fit("y ~ x", funnel(count, 0), errors=name) for name in (None, "HC3"))
    ratio = (robust.coefficients["std_error"] / fit.coefficients["std_error"]).max()
    assert f"up to {ratio:.1f} times" in str(fit)
    assert "HC3" not in str(lw.fit("y ~ a", noisy_line(count)))


def test_an_interval_holds_the_zeros_of_a_count_and_stays_near_the_counts_seen():
    def rows(count, seed):
        rng = np.random.default_rng(seed)
        x = rng.gamma(0.5, 2, count)
        return pl.DataFrame({"x": x, "y": rng.poisson(1 + 3 * x) * (rng.random(count) < 0.6)})

    fit, new = lw.learn(data := rows(3000, 0), "y"), rows(20_000, 1)
    found = fit.predict(new, "prediction")
    assert found["low"].min() == 0
    assert found["high"].max() < 3 * data["y"].max()
    assert covered(fit, new.filter(pl.col("x") > 3)).mean() == pytest.approx(0.96, abs=0.03)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({}, None),
        ({"x": BLANK}, "are blank in 'x' (100%)"),
        ({"shop": pl.col("shop").str.replace("p 1", "p one")}, "have new levels in 'shop' (28%)"),
        ({"x": pl.col("x") + 20}, "lie outside the range seen in 'x' (90%)"),
    ],
)
def test_writing_predictions_names_the_column_in_which_new_rows_differ(change, told, tmp_path):
    gappy = pl.when(pl.int_range(pl.len()) % 10 > 0).then("x")
    fit = lw.learn(shops(40, 20, 0).with_columns(x=gappy), "y")
    new = shops(40, 10, 1).with_columns(x=gappy).with_columns(**change)
    notes = fit.write_predictions(new, tmp_path / "out.csv")
    assert [told in note for note in notes] == ([] if told is None else [True])


def test_a_report_names_a_column_that_has_lately_gone_blank(tmp_path):
    data = noisy_line(600).with_columns(day=pl.int_range(600))
    for rows, expected in [
        (data, False),
        (data.with_columns(a=pl.when(pl.col("day") < 550).then("a")), True),
    ]:
        page = lw.fit("y ~ s(a) + b", rows, time="day").report(tmp_path / "page.html")
        assert ("many of the latest are blank in" in page.read_text("utf-8")) == expected


@pytest.mark.parametrize("options", [{"loss": "huber"}, {}], ids=str)
def test_means_average_to_the_response_where_duans_or_hubers_would_not(options):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 20_000)
    y = np.exp(3 * x + 1.2 * (1 - x) * rng.normal(size=20_000))
    fit = lw.fit("y ~ x" if options else "log(y) ~ x", data := {"x": x, "y": y}, **options)
    means = pickle.loads(pickle.dumps(fit)).predict(data, scale="mean")["prediction"].to_numpy()
    assert means.mean() == pytest.approx(y.mean())
    if not options:
        assert np.median(abs(means / np.exp(3 * x + 0.72 * (1 - x) ** 2) - 1)) < 0.03


def test_scatter_between_a_few_doses_lies_between_theirs():
    dose = np.tile(np.arange(1.0, 11.0), 300)
    y = dose + dose * np.random.default_rng(0).normal(size=3000)
    at = np.array([1.5, 9.5, 10.001])
    assert_close(widths(lw.fit("y ~ dose", {"dose": dose, "y": y}), {"dose": at}), 3.92 * at, 0.12)


def test_the_intervals_of_least_squares_do_not_depend_on_the_order_of_the_rows():
    data = funnel(300, 0)
    first, second = (lw.fit("y ~ x", rows) for rows in (data, data.reverse()))
    assert first.notes
    assert_close(widths(first, data), widths(second, data), 1e-6)


def test_a_prediction_that_is_held_in_is_marked_and_its_interval_spans_the_truth():
    data = noisy_line(1000).select(
        "a", b=pl.col("a") + pl.col("b") / 6, y=-pl.col("b") + pl.col("c") / 50
    )
    new = pl.DataFrame({"a": [0.6], "b": [-0.6], "y": [7.2]})
    fit = lw.learn(data, "y")
    assert fit.predict(new).row(0) == (
        pytest.approx(data["y"].max() + np.ptp(data["y"].to_numpy()) / 2),
        True,
    )
    assert covered(fit, new).all()
