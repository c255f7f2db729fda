"""Two-stage least squares against AER's ivreg and fixest, and its weak intervals by brute force."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import assert_close, table_from_r

import leastwise as lw

HERE = Path(__file__).parent
PANEL = pl.read_csv(HERE / "panel.csv")
R = json.loads((HERE / "answers.json").read_text())


def table(name):
    return PANEL if name == "panel" else table_from_r(name, "AER")


def letters(name):
    name = name.removeprefix("fit_").replace("(Intercept)", "Intercept")
    return "".join(filter(str.isalnum, name))


@pytest.mark.parametrize(
    "want", R["fits"], ids=lambda one: " ".join(one[key] for key in ("by", "errors", "formula"))
)
def test_fits_and_their_tests_equal_rs(want, route):
    data = table(want["table"])
    if want["table"] == "CollegeDistance":
        data = data.cast({"ethnicity": pl.Enum(["other", "afam", "hispanic"])})
        data = data.cast({"gender": pl.Enum(["male", "female"])})
    options = {name: want[name] for name in ("weights", "errors", "cluster")}
    fit = lw.fit(want["formula"], data, **options)
    got = {letters(row["term"]): row for row in fit.coefficients.rows(named=True)}
    assert set(got) == set(map(letters, want["estimates"]))
    for name, estimate in want["estimates"].items():
        assert_close(got[letters(name)]["estimate"], estimate, 1e-8)
        assert_close(got[letters(name)]["std_error"], want["std_errors"][name], 1e-8)
    assert_close(fit.first_stage()["f"], want["first_stage"], 1e-8)
    tests = fit.assumptions().drop("test").rows()[:2]
    for found, name in zip(tests, ("wu_hausman", "sargan"), strict=True):
        if want[name]:
            assert_close(found, want[name], 1e-8, 1e-14)
    if want["by"] == "AER":
        figures = fit.statistics
        assert_close([figures.r_squared, figures.sigma], [want["r_squared"], want["sigma"]], 1e-8)
        assert_close(figures.f, want["overall"], 1e-8)


@pytest.mark.parametrize("errors", ["classical", "HC3"])
def test_functions_of_coefficients_have_cars_errors(errors):
    fit = lw.fit("y ~ x1 + x2 + w + g", PANEL, errors=errors)
    got = fit.estimate(*(one["text"] for one in R["delta"]))
    assert_close(got["estimate"], [one["estimate"] for one in R["delta"]], 1e-10)
    assert_close(got["std_error"], [one[errors] for one in R["delta"]], 1e-10)


def weak(seed, n=200, instruments=1, strength=3.0):
    """The first stage's F is near `strength`, and the two errors correlate at 0.9."""
    rng = np.random.default_rng(seed)
    z, w, u = rng.normal(size=(instruments, n)), rng.normal(size=n), rng.normal(size=n)
    x = z.sum(axis=0) * ((strength - 1) / n) ** 0.5 + w + 0.9 * u + 0.19**0.5 * rng.normal(size=n)
    columns = {f"z{at}": one for at, one in enumerate(z)}
    data = pl.DataFrame({**columns, "w": w, "x": x, "y": x + w + u, "g": np.arange(n) % 40})
    return f"y ~ w | x ~ {' + '.join(columns)}", data


@pytest.mark.parametrize("instruments", [1, 3])
def test_weak_instruments_get_intervals_that_cover(instruments):
    fits = [lw.fit(*weak(seed, instruments=instruments)) for seed in range(300)]
    assert 2.5 < np.mean([one.first_stage()["f"][0] for one in fits]) < 3.5
    found = pl.concat([one.coefficients.filter(term="x") for one in fits])
    covered = ((found["low"] <= 1) & (found["high"] >= 1)).fill_null(False)
    assert 0.92 <= covered.mean() < 0.99
    assert 0.25 < found["high"].is_finite().mean() < 0.8
    half = stats.t.ppf(0.975, 197) * found["std_error"]
    assert ((found["estimate"] - 1).abs() <= half).mean() < 0.9


@pytest.mark.parametrize(
    ("instruments", "options"),
    [
        (1, {}),
        (2, {}),
        (1, {"errors": "HC1"}),
        (2, {"errors": "HC3"}),
        (2, {"cluster": "g", "errors": "CR1"}),
        (1, {"cluster": "g"}),
    ],
    ids=str,
)
def test_a_weak_interval_ends_where_the_instruments_explain_the_residuals(instruments, options):
    formula, data = weak(1, instruments=instruments, strength=10)
    fit, names = lw.fit(formula, data, **options), [f"z{at}" for at in range(instruments)]
    assert "Anderson and Rubin" in fit.notes[-1]

    def p_value(slope):
        reduced = lw.fit(f"I(y - {slope!r} * x) ~ w + {' + '.join(names)}", data, **options)
        return reduced.test(terms=names).p_value

    x, narrower = fit["x"], fit.intervals(0.8).filter(term="x")
    assert_close([p_value(x.low), p_value(x.high), p_value(0)], [0.05, 0.05, x.p_value], 1e-8)
    assert_close(p_value(narrower["low"][0]), 0.2, 1e-8)
    assert_close(fit.estimate("2 * x - 1").select("low", "high"), [[2 * x.low - 1, 2 * x.high - 1]])


def test_a_ratios_interval_ends_where_the_ratio_is_rejected():
    fit = lw.fit("y ~ x1 + x2 + w + z3", PANEL, errors="HC3")
    low, high, p_value = fit.estimate("x1 / w").select("low", "high", "p_value").row(0)
    assert_close([fit.test(f"x1 = {end!r} * w").p_value for end in (low, high)], [0.05, 0.05], 1e-8)
    assert_close(p_value, fit["x1"].p_value)
    assert_close(
        fit.estimate("1 - x1 / w / 2").select("low", "high"), [[1 - high / 2, 1 - low / 2]]
    )
    unsure = lw.fit("y ~ x1 + p", PANEL)
    assert unsure["p"].p_value > 0.05
    assert unsure.estimate("x1 / p").select("low", "high").row(0) == (-np.inf, np.inf)


@pytest.mark.parametrize("weights", [None, "precision"])
@pytest.mark.parametrize("errors", ["HC0", "HC3", "CR1", "jackknife"])
def test_each_sandwich_is_that_of_the_fitted_terms(errors, weights, small_batches):
    rng, n = np.random.default_rng(0), 200
    w, z1, z2, confounder, noise = rng.normal(size=(5, n))
    x, g, precision = 3 + z1 - z2 + w + confounder, np.arange(n) % 14, rng.uniform(1, 3, n)
    y = 1 + 2 * x - w + confounder + noise * (1 + z1**2) + rng.normal(size=14)[g]
    data = {"y": y, "w": w, "x": x, "z1": z1, "z2": z2, "g": g, "precision": precision}
    clustered = errors in ("CR1", "jackknife")
    options = {"errors": errors, "cluster": "g" if clustered else None, "weights": weights}
    fit = lw.fit("y ~ w | x ~ z1 + z2", data, **options)

    root = np.sqrt(precision) if weights else np.ones(n)
    X, Z, y = np.c_[root, w * root, x * root], np.c_[root, w * root, z1 * root, z2 * root], y * root
    fitted = Z @ np.linalg.lstsq(Z, X)[0]
    bread = np.linalg.inv(fitted.T @ fitted)
    estimates = bread @ fitted.T @ y
    residuals, hat = y - X @ estimates, fitted @ bread @ fitted.T
    same = g[:, None] == g if clustered else np.eye(n)
    inflate = np.linalg.inv(np.eye(n) - hat * same) if errors in ("HC3", "jackknife") else np.eye(n)
    scores = fitted * (inflate @ residuals)[:, None]
    variances = np.diag(bread @ scores.T @ same @ scores @ bread)
    if errors == "CR1":
        variances = variances * 14 / 13 * (n - 1) / (n - 3)
    if errors == "jackknife":  # scaled to be unbiased for independent rows
        variances = (
            variances * np.diag(bread) / np.diag(bread @ fitted.T @ inflate @ fitted @ bread)
        )
    assert_close(fit.coefficients["estimate"], estimates, 1e-11)
    assert_close(fit.coefficients["std_error"], np.sqrt(variances), 1e-11)
    assert_close(fit.predict({"w": [1.0], "x": [2.0]})["prediction"], [estimates @ [1, 1, 2]])
