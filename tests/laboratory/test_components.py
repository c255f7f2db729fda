"""Partial least squares against R's pls, least squares and refits."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import REFERENCE, assert_close

import leastwise as lw

R = json.loads((Path(__file__).parent / "answers.json").read_text())["components"]


def spectra(n, columns, seed=0):
    """Three substances' peaks, of which the first is the response."""
    rng, places = np.random.default_rng(seed), np.linspace(0, 1, columns)
    peaks = np.exp(-(((places - np.array([[0.3], [0.45], [0.7]])) / 0.15) ** 2))
    amounts = rng.uniform(size=(n, 3))
    x = amounts @ peaks + 0.01 * rng.normal(size=(n, columns))
    names = [f"{900 + 2 * at} nm" for at in range(columns)]
    return pl.DataFrame(x, schema=names).with_columns(y=amounts[:, 0])


@pytest.mark.parametrize("want", R, ids=lambda one: f"{one['table']} {one['standardize']}")
def test_the_path_and_its_held_out_errors_equal_rs(want, bench, route):
    data, formula = bench, "mix ~ dose + a + b + c + x"
    if want["table"] == "gasoline":
        if not REFERENCE.exists():
            pytest.skip("needs ../shared/reference")
        data, formula = REFERENCE / "prediction" / "gasoline.csv.gz", "octane ~ ."
    options, most = {"standardize": want["standardize"]}, len(want["press"])
    tuned = lw.fit(formula, data, components="best", tuning_folds="loo", **options)
    curve, n = tuned.curve(), tuned.statistics.n
    assert_close(curve["validation_mse"][:most] * n, want["press"], 1e-9)
    assert tuned.statistics.components == curve["components"][curve["validation_mse"].arg_min()]
    path = tuned.path()["estimate"].to_numpy().reshape(len(curve), -1)
    assert_close(path[:most, want["columns"]], want["slopes"], 1e-8)
    stated = lw.fit(formula, data, components=most, **options).coefficients["estimate"]
    assert_close(stated.to_numpy()[1:][want["columns"]], want["slopes"][-1], 1e-8)


@pytest.mark.parametrize("start", ["", "0 +"])
def test_all_the_components_give_least_squares(bench, start):
    formula = f"mix ~ {start} dose + a + b + c"
    fits = [lw.fit(formula, bench, weights="w", components=count) for count in (4, None)]
    assert_close(*(one.coefficients["estimate"] for one in fits), 1e-10)


def test_a_wide_table_gives_what_its_moments_would():
    data = spectra(40, 300).with_columns(w=np.arange(40) % 3 + 1.0)
    wide, tall = (
        lw.fit("y ~ .", rows, components=5, weights="w") for rows in (data, pl.concat([data] * 8))
    )
    assert_close(wide.coefficients["estimate"], tall.coefficients["estimate"], 1e-8, 1e-12)


@pytest.mark.parametrize(("n", "columns"), [(300, 40), (40, 300), (30, 1100)])
def test_a_tuned_fit_predicts_and_is_saved_with_its_path(n, columns, tmp_path):
    fit, new = lw.fit("y ~ .", spectra(n, columns), components="one-se"), spectra(50, columns, 1)
    assert 3 <= fit.statistics.components < 20
    assert fit.score(new).rmse < 0.02
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert str(loaded) == str(fit)
    assert loaded.path().columns == ["components", "term", "estimate", "standardized"]
    assert_close(loaded.curve(), fit.curve())
    assert_close(loaded.predict(new)["prediction"], fit.predict(new)["prediction"])
    for kind in ("path", "curve"):
        assert loaded.plot(kind).axes[0].get_xlabel() == "Components"


def test_an_assessment_tunes_again_in_each_fold():
    data = spectra(60, 25).with_columns(fold=np.arange(60) % 3, inner=np.arange(60) % 4)
    options = {"components": "best", "tuning_folds": "inner"}
    misses = [
        lw.fit("y ~ . - fold", data.filter(pl.col("fold") != fold), **options)
        .score(data.filter(fold=fold))
        .mse
        for fold in range(3)
    ]
    assert_close(
        lw.cross_validate("y ~ .", data, folds="fold", **options).scores.mse, np.mean(misses)
    )


def test_wavelengths_are_drawn_as_a_line_and_other_columns_by_name():
    data = spectra(80, 50)
    fit = lw.fit("y ~ .", data.select(sorted(data.columns)), components=3)
    x, y = fit.plot("coefficients").axes[0].lines[-1].get_data()
    assert_close(x, 900 + 2 * np.arange(50))
    assert_close(y, [fit[f"{place:g} nm"].estimate for place in x])
    unrelated = pl.DataFrame(np.random.default_rng(0).normal(size=(80, 31)))
    assert (
        lw.fit("column_0 ~ .", unrelated)
        .plot("coefficients")
        .axes[0]
        .get_title("left")
        .startswith("Top")
    )


def test_components_beyond_the_columns_rank_add_nothing(bench):
    fit = lw.fit("mix ~ a + b + I(a + b)", bench, components=3)
    assert_close(fit.fitted(), lw.fit("mix ~ a + b", bench).fitted())
    assert any("After 2 components" in note for note in fit.notes)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("mix ~ a + b", {"components": 3}, "at most 2"),
        ("mix ~ a + b", {"components": 0}, "whole number"),
        ("mix ~ a + b", {"components": 1, "penalty": "ridge"}, "do not go together"),
        ("mix ~ a + b", {"components": 1, "errors": "HC3"}, "do not go together"),
        ("mix ~ a + b", {"components": 1, "tuning_folds": 5}, "only applies"),
        ("mix ~ s(a) + b", {"components": 1}, "does not apply"),
    ],
)
def test_what_does_not_apply_is_refused(bench, formula, options, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(formula, bench, **options)


def test_a_column_in_small_units_still_has_its_component(bench):
    data = bench.with_columns(a=pl.col("a") * 1e8)
    fit = lw.fit("mix ~ a + b", data, components=2, standardize=False)
    assert_close(
        fit.coefficients["estimate"], lw.fit("mix ~ a + b", data).coefficients["estimate"], 1e-6
    )
