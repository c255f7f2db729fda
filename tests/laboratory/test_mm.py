"""The MM-estimate against lmrob and the truth, and the check that names it."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import assert_close, assert_same_fit, table_from_r

import leastwise as lw

R = json.loads((Path(__file__).parent / "answers.json").read_text())["mm"]
PACKAGES = {"starsCYG": "robustbase", "hbk": "robustbase", "phones": "MASS"}


def spoilt(n, columns, share, seed=0, distance=8.0, levels=0):
    """Every slope is 1. Some rows are moved far along x0, and keep a response near 0."""
    rng = np.random.default_rng(seed)
    x, codes = rng.normal(size=(columns, n)), rng.integers(max(levels, 1), size=n)
    y = x.sum(axis=0) + 5 * np.sin(codes) + rng.normal(size=n) / 2
    x[0, : int(share * n)] += distance
    table = {"y": y, **{f"x{place}": one for place, one in enumerate(x)}}
    return pl.DataFrame(table | ({"g": [f"g{code:03}" for code in codes]} if levels else {}))


@pytest.mark.parametrize("want", R, ids=lambda one: f"{one['formula']} {one['weighted']}")
def test_estimates_scale_and_weights_equal_lmrobs(want, bench, route):
    name = want["table"]
    data = bench if name == "bench" else table_from_r(name, PACKAGES[name])
    fit = lw.fit(want["formula"], data, loss="mm", weights="w" if want["weighted"] else None)
    assert_close(fit.coefficients["estimate"], want["estimates"], 1e-6)
    assert_close(fit.statistics.scale, want["scale"], 1e-6)
    assert_close(fit.influence()["weight"], want["weights"], 0, 1e-6)


@pytest.mark.parametrize(
    ("n", "columns", "levels"),
    [(100, 2, 0), (500, 10, 0), (20_000, 5, 0), (3000, 30, 0), (3000, 3, 40)],
)
@pytest.mark.parametrize("distance", [20, 1e9])
def test_it_survives_two_fifths_of_bad_leverage_points(n, columns, levels, distance):
    data = spoilt(n, columns, 0.4, distance=distance, levels=levels)
    fit, clean = lw.fit("y ~ .", data, loss="mm"), lw.fit("y ~ .", data[int(0.4 * n) :])
    misses = fit.coefficients["estimate"] - clean.coefficients["estimate"]
    assert (misses.abs() < clean.coefficients["std_error"]).all()
    assert_close(fit.coefficients["std_error"], clean.coefficients["std_error"], 0.15)


def test_the_central_rows_overrule_a_flat_fit_through_remote_ones(bench):
    """The slope is 2. Beside the noise of the factor that is left out, lmrob gives 0.07."""
    fit = lw.fit("spoilt ~ x + b", bench, loss="mm")
    assert fit["x"].low < 2 < fit["x"].high < 3
    assert any("central rows" in note for note in fit.notes)


def test_the_central_rows_have_no_say_where_most_of_them_are_wrong():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=80) / 10, 3 * rng.normal(size=120))
    y = np.where(np.arange(200) < 80, 100, 2 * x) + rng.normal(size=200)
    assert_close(
        lw.fit("y ~ x", {"x": x, "y": y}, loss="mm").coefficients["estimate"], [0, 2], 0, 0.3
    )


@pytest.mark.parametrize(("n", "share"), [(25, 0.0), (100, 0.3)])
def test_intervals_cover(n, share):
    fits = (lw.fit("y ~ .", spoilt(n, 3, share, seed, 20), loss="mm") for seed in range(120))
    slopes = pl.concat(fit.coefficients[1:] for fit in fits)
    assert 0.92 < ((slopes["low"] < 1) & (slopes["high"] > 1)).mean() < 0.98


def test_batches_seeds_and_saving_change_nothing(tmp_path, request):
    data = spoilt(3000, 3, 0.2, levels=4)
    fit = lw.fit("y ~ .", data, loss="mm")
    assert_same_fit(lw.fit("y ~ .", data, loss="mm", seed=1), fit, 1e-8)
    fit.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").influence(data).equals(fit.influence())
    request.getfixturevalue("small_batches")
    assert_same_fit(lw.fit("y ~ .", data, loss="mm"), fit, 1e-8)


def test_a_rare_level_of_a_long_table_is_fitted():
    data = spoilt(60_000, 2, 0.2).with_columns(rare=pl.int_range(60_000) >= 59_995)
    data = data.with_columns(y=pl.col("y") + 100 * pl.col("rare"))
    assert_close(lw.fit("y ~ .", data, loss="mm").coefficients["estimate"][-1], 100, 0.01)


@pytest.mark.parametrize("n", [20, 5000])
def test_rows_that_mostly_lie_on_a_line_give_that_line(n):
    x = np.arange(n) / 7
    fit = lw.fit("y ~ x", {"x": x, "y": 1 + 2 * x + (np.arange(n) % 3 == 0) * np.cos(x)}, loss="mm")
    assert_close(fit.coefficients["estimate"], [1, 2], 1e-9)
    assert fit["x"].std_error is None
    assert (fit.influence()["weight"] > 0.5).to_list() == (np.arange(n) % 3 > 0).tolist()


def kinds(formula, data):
    return {one.kind: one for one in lw.fit(formula, data).check()}


@pytest.mark.parametrize("want", R[:2], ids=lambda one: one["table"])
def test_check_names_the_loss_on_the_published_tables(want):
    found = kinds(want["formula"], table_from_r(want["table"], "robustbase"))
    assert 'loss="mm"' in found["bad leverage points"].remedy
    assert "curvature" not in found


@pytest.mark.parametrize(
    ("n", "columns", "share"), [(50, 1, 0.1), (300, 4, 0.2), (30_000, 2, 0.02)]
)
def test_check_finds_a_cluster_of_bad_leverage_points(n, columns, share):
    found = kinds("y ~ .", spoilt(n, columns, share))
    assert "bad leverage points" in found
    assert "curvature" not in found


@pytest.mark.parametrize("curve", [np.log, np.square, np.sqrt])
@pytest.mark.parametrize("n", [60, 1000])
def test_check_takes_a_curve_along_a_skewed_column_for_a_curve(curve, n):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=n)
    found = kinds("y ~ x", {"x": x, "y": curve(x) + 0.05 * rng.normal(size=n)})
    assert "curvature" in found
    assert "bad leverage points" not in found


def test_check_takes_a_fan_along_a_skewed_column_for_a_fan():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.lognormal(size=300)
        found = kinds("y ~ x", {"x": x, "y": x + (0.3 + x) * rng.normal(size=300)})
        assert "bad leverage points" not in found


@pytest.mark.parametrize("seed", range(8))
def test_a_number_that_is_seldom_other_than_0_is_fitted(seed):
    u = 1.0 * (np.random.default_rng(seed).permutation(20_000) < 12)
    data = spoilt(20_000, 2, 0.0, seed).with_columns(u=u, y=pl.col("y") + 30 * u)
    assert_close(lw.fit("y ~ .", data, loss="mm")["u"].estimate, 30, 0.03)


@pytest.mark.parametrize("replicates", [1, 3])
def test_check_takes_a_detector_that_saturates_for_a_curve(replicates):
    rng, x = np.random.default_rng(0), np.repeat([1.0, 2, 3, 5, 7, 10, 15, 20, 30, 100], replicates)
    for _ in range(10):
        found = kinds("y ~ x", {"x": x, "y": x / (1 + x / 500) + 0.2 * rng.normal(size=len(x))})
        assert "curvature" in found
        assert "bad leverage points" not in found
