"""Values read off a curve, against the closed form, the prediction band and the truth."""

import io

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import assert_close

import leastwise as lw
from leastwise.cli.running import run

X = np.repeat([0.5, 1, 2, 5, 10, 20], 3)


def standards(seed=0, bend=0.0):
    rng = np.random.default_rng(seed)
    y = 1 + 2 * X - bend * X**2 + 0.2 * rng.normal(size=len(X))
    return pl.DataFrame({"x": X, "y": y, "w": 1 / X, "run": ["a", "b", "c"] * 6})


@pytest.mark.parametrize("replicates", [1, 3])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_line_gives_fiellers_closed_form(replicates, sign):
    data, measured = standards().with_columns(y=pl.col("y") * sign), sign * np.array([3, 20, 55.0])
    found = lw.fit("y ~ x", data).invert(measured, replicates=replicates, level=0.9)
    (slope, intercept), (rss,), *_ = np.polyfit(X, data["y"], 1, full=True)
    n, spread = len(X), ((X - X.mean()) ** 2).sum()
    limit = stats.t.ppf(0.95, n - 2) ** 2 * rss / (n - 2)
    for row, y in zip(found.rows(), measured, strict=True):
        miss = y - data["y"].mean()
        band = [
            slope**2 - limit / spread,
            -2 * slope * miss,
            miss**2 - limit * (1 / replicates + 1 / n),
        ]
        assert_close(row[:3], [(y - intercept) / slope, *np.sort(np.roots(band)) + X.mean()], 1e-10)
    assert found["note"].is_null().to_list() == [True, True, False]


@pytest.mark.parametrize(
    ("formula", "options", "at"),
    [
        ("y ~ x + x^2", {}, {}),
        ("y ~ x + x^2", {"weights": "1/x^2"}, {}),
        ("y ~ x + x^2", {"weights": "1/y^2"}, {}),
        ("y ~ poly(x, 2)", {"weights": "w"}, {"w": 0.3}),
        ("log(y) ~ log(x)", {}, {}),
        ("y ~ ns(x, 3) + run", {}, {"run": "b"}),
        ("y ~ s(x)", {}, {}),
        ("y ~ x + x^2 | run", {}, {"run": "b"}),
        ("y ~ x + x^2 + (1 | run)", {}, {"run": "new"}),
        ("y ~ x + x^2", {"loss": "mm"}, {}),
        ("1/y ~ I(1/x)", {}, {}),
    ],
)
def test_the_interval_ends_where_the_band_meets_the_measurement(formula, options, at):
    data = pl.concat([standards(seed, 0.03) for seed in range(3)])
    fit, measured = lw.fit(formula, data, **options), [3.0, 6.5]
    found = fit.invert(measured, at=at)
    for y, (estimate, low, high, _) in zip(measured, found.rows(), strict=True):
        grid = np.append([estimate, low, high], np.linspace(0.5, 20, 4001))
        rows = pl.DataFrame({"x": grid}).with_columns(y=y, **{k: pl.lit(v) for k, v in at.items()})
        band = fit.predict(rows, "prediction", scale="original")
        assert_close([band["prediction"][0], band["high"][1], band["low"][2]], [y] * 3, 1e-9)
        held = ((band["low"] <= y) & (band["high"] >= y)).to_numpy()[3:]
        assert (held == ((grid >= low) & (grid <= high))[3:]).all()


def test_intervals_cover_the_true_value():
    rng, hits = np.random.default_rng(0), []
    for _ in range(60):
        y = (1 + 2 * X) + 0.05 * X * rng.normal(size=len(X))
        truth = rng.uniform(1, 18, 100)
        measured = 1 + 2 * truth + 0.05 * truth * rng.normal(size=100) / np.sqrt(2)
        found = lw.fit("y ~ x", {"x": X, "y": y}, weights="1/x^2").invert(measured, replicates=2)
        hits.append(np.mean((found["low"].to_numpy() < truth) & (truth < found["high"].to_numpy())))
    assert 0.93 < np.mean(hits) < 0.97


def test_no_crossing_several_and_no_bound_are_said():
    found = lw.fit("y ~ x + x^2", standards(bend=0.1)).invert([8.0, 30.0, None])
    assert found["estimate"].is_null().all()
    assert [note.split()[0] for note in found["note"]] == ["Several", "No", "The"]
    flat = standards().with_columns(y=pl.col("y") - 2 * pl.col("x"))
    _, low, high, note = lw.fit("y ~ x", flat).invert(1.0).row(0)
    assert (low, high) == (-np.inf, np.inf)
    assert "too flat" in note


def test_a_blank_below_the_weights_domain_has_an_estimate_and_no_interval():
    fit = lw.fit("y ~ x", standards(), weights="1/x")
    estimate, low, high, note = fit.invert(0.5).row(0)
    assert_close(estimate, (0.5 - fit["Intercept"].estimate) / fit["x"].estimate)
    assert (low, high) == (None, None)
    assert "weights" in note


def test_a_file_of_measurements_keeps_its_columns(tmp_path, capsys):
    fit = lw.fit("y ~ x * run", standards())
    fit.save(tmp_path / "curve.json")
    (tmp_path / "new.csv").write_text("sample,y,run\n007,5.5,a\n008,,b\n009,12,c\n")
    assert run(["invert", str(tmp_path / "curve.json"), str(tmp_path / "new.csv")]) == 0
    written = pl.read_csv(
        io.StringIO(capsys.readouterr().out), schema_overrides={"sample": pl.String}
    )
    assert written["sample"].to_list() == ["007", "008", "009"]
    want = fit.invert([5.5, None, 12], at={"run": ["a", "b", "c"]})
    assert_close(written.select("estimate", "low", "high"), want.drop("note"))


def test_flags_give_numbers_and_levels_for_all_rows(tmp_path, capsys):
    fit = lw.fit("y ~ x + run", standards(), weights="w")
    fit.save(tmp_path / "curve.json")
    (tmp_path / "new.csv").write_text("y\n5.5\n")
    files = [str(tmp_path / name) for name in ("curve.json", "new.csv")]
    assert run(["invert", *files, "--at", "w=0.5", "--at", "run=b", "--replicates", "2"]) == 0
    want = fit.invert(5.5, at={"w": 0.5, "run": "b"}, replicates=2)
    assert_close(pl.read_csv(io.StringIO(capsys.readouterr().out))["high"], want["high"])


@pytest.mark.parametrize(
    ("formula", "options", "keywords", "words"),
    [
        ("y ~ x + w", {}, {}, "say which of x, w"),
        ("y ~ x + run", {}, {}, "depends on run"),
        ("y ~ x", {"weights": "w"}, {}, "weight of a measurement depends on w"),
        ("y ~ run", {}, {}, "this model has none"),
        ("y ~ x", {}, {"variable": "z"}, "not one of"),
        ("y ~ x", {}, {"at": {"run": "a"}}, "no use in at"),
        ("y ~ x", {"loss": "absolute"}, {"replicates": 2}, "does not apply"),
        ("y/w ~ x", {}, {}, "made of y, w"),
        ("y ~ x", {}, {"replicates": 0}, "whole number"),
        ("y ~ x + run", {}, {"at": {"run": "new"}}, "new"),
    ],
)
def test_what_is_not_known_of_a_measurement_is_asked_for(formula, options, keywords, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(formula, standards(), **options).invert(5.0, **keywords)


def test_standards_that_span_decades_are_searched_in_each():
    x = np.geomspace(1e-3, 1e3, 25)
    y = (np.log10(x) + 1.5) ** 2 + 1e-4 * np.cos(np.arange(25))
    [note] = lw.fit("y ~ log(x) + log(x)^2", {"x": x, "y": y}).invert(0.25)["note"]
    assert_close(note.rstrip(".").split(": ")[1].split(", "), [0.01, 0.1], 1e-3)


def test_each_measurement_has_its_own_domain():
    data = standards().with_columns(k=np.resize([1.0, 2, 3], len(X)))
    fit = lw.fit("y ~ log(x + k)", data)
    one, other = (fit.invert([20, 20], at={"k": k}).drop("note") for k in ([3, 1], [1, 3]))
    assert_close(one, other.reverse())


def test_beyond_the_standards_the_curve_is_not_followed_round_a_turn():
    x = np.repeat(np.geomspace(0.05, 12, 8), 2)
    y = 0.06 * (np.log(x) + 2.8) ** 2 + 0.01 * np.cos(np.arange(16))
    estimate, low, high, note = lw.fit("y ~ log(x) + log(x)^2", {"x": x, "y": y}).invert(1.9).row(0)
    assert 12 < low < np.exp((1.9 / 0.06) ** 0.5 - 2.8) < high < 1.1 * estimate
    assert "above the range" in note


def test_a_band_that_meets_the_measurement_twice_is_spanned_to_its_last_crossing():
    fit = lw.fit("y ~ x + x^2", {"x": np.arange(1, 9), "y": [1, 3.8, 6.1, 7.4, 8.6, 9.1, 9.2, 9]})
    _, low, high, note = fit.invert(8.5).row(0)
    assert_close(fit.predict({"x": [low, high]}, "prediction")["high"], [8.5, 8.5])
    assert "spans both" in note


@pytest.mark.parametrize("response", ["y/1000", "-log10(y)", "log(y/w)"])
def test_measurements_are_always_in_their_columns_own_units(response):
    data = standards().with_columns(w=2.0)
    fit, plain = (
        lw.fit(f"{one} ~ x", data) for one in (response, "y" if response == "y/1000" else "log(y)")
    )
    want = plain.invert(9.0).drop("note")
    assert_close(fit.invert({"y": [9.0], "w": [2.0]}).drop("note"), want)
    if "w" not in response:
        assert_close(fit.invert(9.0).drop("note"), want)


@pytest.mark.parametrize(("formula", "weights"), [("y ~ x", "1/y^2"), ("y ~ 0 + x", "1/x^2")])
def test_a_blank_costs_only_its_own_interval(formula, weights):
    fit = lw.fit(formula, standards(), weights=weights)
    found = fit.invert([5.0, 0.0, 9.0])
    assert_close(found.drop("note")[[0, 2]], fit.invert([5.0, 9.0]).drop("note"))
    assert found["estimate"].is_not_null().all()


def test_a_fit_without_a_band_gives_its_estimate():
    fit = lw.fit("y ~ x", standards(), loss="mm")
    estimate, low, _, note = fit.invert(9.0).row(0)
    assert_close(fit.predict({"x": [estimate]})["prediction"], [9.0])
    assert (low, note[:20]) == (None, "There is no interval")
