"""Predictions that never fall, in any row, from `fit` and from `learn`."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import isotonic_regression
from support import REFERENCE, assert_close, needs_reference

import leastwise as lw
from leastwise.estimators.learning import constants


def table(n=1500, seed=0):
    """The response mostly rises with x, but dips, and falls where z is high or g is 'c'."""
    rng = np.random.default_rng(seed)
    x, z, a, b, c = rng.uniform(-2, 2, (5, n))
    g = rng.choice(["a", "b", "c"], n)
    y = 9 + x + 0.7 * np.sin(4 * x) - x * z * 0.8 - 1.5 * x * (g == "c") + np.sin(a + b * c)
    columns = {"x": x, "z": z, "a": a, "b": b, "c": c, "g": g, "site": rng.integers(30, size=n)}
    return pl.DataFrame(columns | {"y": y + 0.2 * rng.normal(size=n)})


def least_rise(fit, rows, name="x", grid=None):
    """Each row is tried at every value. Return the least step, over the predictions' range."""
    grid = np.linspace(-3, 3, 241) if grid is None else grid
    tried = rows.drop(name).join(pl.DataFrame({name: grid}), how="cross")
    found = fit.predict(tried)["prediction"].to_numpy().reshape(len(rows), len(grid))
    return np.diff(found).min() / np.ptp(found)


def strangers():
    """Rows that lie further out, with gaps and new levels."""
    rows, place = table(150, 1), pl.int_range(150)
    return rows.with_columns(
        z=pl.when(place % 7 > 0).then(pl.col("z") * 1.5),
        g=pl.when(place % 5 > 0).then("g").otherwise(pl.lit("new")),
    )


@pytest.mark.parametrize(
    "others",
    ["s(z)", "s(x, z)", "s(x, z) + s(x, g)", "s(x, z) + (1 | site)", "s(z, a, b) + s(g, x)"],
)
def test_a_curve_keeps_its_shape_through_every_pair(others, tmp_path):
    data = table()
    free, fit = (
        lw.fit(f"y ~ s(x{shape}) + {others}", data) for shape in ("", ', shape="increasing"')
    )
    assert least_rise(free, strangers()) < -1e-4
    fit.save(tmp_path / "model.json")
    assert least_rise(lw.load(tmp_path / "model.json"), strangers()) > -1e-12
    assert_close(fit.statistics.rss, (fit.residuals() ** 2).sum(), 1e-8)
    mirrored = lw.fit(f'I(-y) ~ s(x, shape="decreasing") + {others}', data)
    assert_close(mirrored.fitted(), -fit.fitted(), 1e-4)


def test_with_many_rows_at_few_values_it_is_isotonic_regression():
    rng, means = np.random.default_rng(0), np.array([0, 2, 1, 3, 5, 4, 3.5, 6])
    x = np.repeat(np.arange(8), 50)
    y = means[x] + 0.01 * rng.normal(size=len(x))
    fit = lw.fit('y ~ s(x, shape="increasing")', {"x": x, "y": y})
    want = isotonic_regression(y.reshape(8, 50).mean(axis=1)).x
    assert_close(fit.predict({"x": np.arange(8)})["prediction"], want, 0, 1e-4)
    assert_close(fit.statistics.rss, (fit.residuals() ** 2).sum(), 1e-8)


def test_a_curve_that_rises_anyway_is_left_alone():
    data = table().with_columns(y=pl.col("y") + 10 * pl.col("x"))
    fits = [lw.fit(f"y ~ s(x{shape})", data) for shape in ("", ', shape="increasing"')]
    assert_close(*(one.predict(data, "confidence")[:, :4] for one in fits))


@pytest.mark.parametrize("kind", ["all rows", "a sample", "few rows", "wide"])
def test_a_learnt_model_never_falls(kind, monkeypatch):
    data, new = table({"few rows": 25, "wide": 30}.get(kind, 3000)), strangers()
    if kind == "a sample":
        monkeypatch.setattr(constants, "FEWEST_ROWS", 1500)
        monkeypatch.setattr(constants, "MOST_ROWS", 1500)
    if kind in ("few rows", "wide"):
        data = data.with_columns(y=pl.col("y") - 5 * pl.col("x") + 5 * pl.col("a"))
    if kind == "wide":
        rng = np.random.default_rng(0)
        data, new = (
            rows.with_columns(**{f"e{at}": rng.normal(size=len(rows)) for at in range(40)})
            for rows in (data, new)
        )
    assert least_rise(lw.learn(data, "y"), new) < -1e-4
    fit = lw.learn(data, "y", increasing="x", decreasing=["b"])
    assert least_rise(fit, new) > -1e-12
    assert least_rise(fit, new, "b", np.linspace(3, -3, 61)) > -1e-12
    if len(data) > 1000:
        assert least_rise(lw.fit(fit.formula, data), new) > -1e-12


@needs_reference
def test_a_price_that_never_falls_with_area_costs_little():
    data = pl.read_csv(REFERENCE / "prediction" / "king_county.csv.gz", infer_schema_length=None)
    data = data.drop("id", "date").sample(fraction=1.0, shuffle=True, seed=0)
    test, training = data[:4000], data[4000:]
    free, fit = (lw.learn(training, "price", increasing=names) for names in ((), "sqft_living"))
    assert least_rise(fit, test, "sqft_living", np.linspace(200, 14_000, 139)) > -1e-12
    assert fit.score(test).rmse < 1.03 * free.score(test).rmse


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ('y ~ s(x, shape="increasing") + x:g', "could undo"),
        ('y ~ s(x, shape="increasing") + s(x, z, a)', "could undo"),
        ('y ~ s(x, shape="increasing") + s(exp(x))', "could undo"),
        ('y ~ s(x, shape="increasing") + (x | site)', "could undo"),
        ('y ~ s(x, z, shape="increasing")', "only a curve"),
        ('y ~ s(x, period=4, shape="increasing")', "no period"),
        ('y ~ s(g, shape="increasing")', "shrinks levels"),
        ('y ~ s(x, shape="up")', '"increasing" or "decreasing"'),
    ],
)
def test_a_shape_that_could_not_be_kept_is_refused(formula, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(formula, table(200))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"increasing": "x", "decreasing": "x"}, "in both"),
        ({"increasing": "site", "factors": "site"}, "in both"),
        ({"increasing": "g"}, "'g'"),
        ({"increasing": "x", "time": "site"}, "forecaster"),
    ],
)
def test_learn_refuses_a_direction_that_it_could_not_keep(options, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.learn(table(200), "y", **options)


def test_learn_says_what_a_contrary_shape_costs():
    data = table(200).with_columns(y=pl.col("a") - 2 * pl.col("x") + pl.col("z") ** 3 / 9)
    assert any("to their shapes adds" in note for note in lw.learn(data, "y", increasing="x").notes)
