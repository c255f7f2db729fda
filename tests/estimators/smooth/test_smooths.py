import json

import numpy as np
import polars as pl
import pytest
from support import TESTS, assert_close

import leastwise as lw
from leastwise.moments.columns import Group
from leastwise.moments.packed import Packed
from leastwise.solvers import sparse_products
from leastwise.solvers.sparse_products import cross_products

DATA = pl.read_csv(TESTS / "oracle" / "smooths.csv")
MGCV = json.loads((TESTS / "oracle" / "smooths.json").read_text())


def predicted(fit, data, **options):
    return fit.predict(data, **options)["prediction"].to_numpy()


def effective_df(fit):
    lines = (line.rsplit(maxsplit=1) for line in str(fit).splitlines() if line.startswith("s("))
    return {term.strip(): float(df) for term, df in lines}


@pytest.mark.parametrize("formula", [formula for formula in MGCV if "grouped" in formula])
def test_shrunk_factors_equal_mgcvs_random_effects(formula):
    fit = lw.fit(formula, DATA, weights="w" if formula == "grouped ~ u + s(h)" else None)
    want, got = MGCV[formula], fit.predict(DATA.head(100), "confidence")
    assert_close(fit.coefficients["estimate"], want["estimates"], 0, 1e-4)
    assert_close(fit.coefficients["std_error"], want["errors"], 1e-3)
    assert_close(got["prediction"], want["fitted"], 0, 2e-4)
    assert_close(got["std_error"], want["fitted_errors"], 1e-3)
    assert_close(list(effective_df(fit).values()), want["edf"], 1e-3)
    assert_close(fit.statistics.sigma, want["sigma"], 1e-4)


@pytest.mark.parametrize("formula", [formula for formula in MGCV if "grouped" not in formula])
def test_curves_lie_well_within_mgcvs_own_errors(formula):
    fit, want = lw.fit(formula, DATA), MGCV[formula]
    got = fit.predict(DATA.head(100), "confidence")
    apart = (got["prediction"].to_numpy() - want["fitted"]) / want["fitted_errors"]
    assert np.sqrt(np.mean(apart**2)) < 0.5
    assert 0.85 < np.median(got["std_error"].to_numpy() / want["fitted_errors"]) < 1.25
    assert_close(fit.coefficients["estimate"], want["estimates"], 0, 0.003)
    assert_close(fit.coefficients["std_error"], want["errors"], 0.02)
    assert_close(fit.statistics.sigma, want["sigma"], 0.01)


def test_bands_cover_the_true_curve_as_claimed_on_average():
    rng, inside = np.random.default_rng(0), []
    for _ in range(40):
        x = rng.uniform(size=200)
        fit = lw.fit("y ~ s(x)", {"x": x, "y": np.sin(6 * x) + 0.5 * rng.normal(size=200)})
        band = fit.effects("x", level=0.9)
        truth = np.sin(6 * band["x"].to_numpy())
        inside.append((band["low"].to_numpy() < truth) & (truth < band["high"].to_numpy()))
    assert 0.87 < np.mean(inside) < 0.97


def test_an_exact_line_is_fitted_exactly_and_is_flat_past_the_data():
    fit = lw.fit("y ~ s(x)", DATA.with_columns(y=3 - 2 * pl.col("x")))
    at = np.array([-50, 0.2, 0.77, 1e9])
    want = 3 - 2 * at.clip(DATA["x"].min(), DATA["x"].max())
    assert_close(predicted(fit, {"x": at}), want, 1e-6)


def test_a_cyclic_curve_repeats():
    fit = lw.fit("daily ~ s(t, period=24) + s(t, u)", DATA)
    values = predicted(fit, {"t": [0.0, 24.0, -1e-20, 5.5, 53.5, -18.5], "u": [1.0] * 6})
    assert_close(values, values[[0, 0, 0, 3, 3, 3]], 1e-12)


def test_a_gap_has_an_effect_of_its_own_and_an_unseen_level_the_average():
    gap = pl.int_range(pl.len()) % 5 == 0
    data = DATA.with_columns(
        x=pl.when(~gap).then("x"),
        g=pl.when(pl.col("g") != "g15").then("g"),
        y=pl.when(gap).then(9.0).otherwise("x") + 4 * (pl.col("g") == "g15") + 0.01 * pl.col("u"),
    )
    fit = lw.fit("y ~ s(log(x + 1)) + s(g)", data)
    assert fit.statistics.n == len(data)
    new = {"x": [None, 0.5, 0.5, 0.5], "g": ["g03", "g03", None, "new"]}
    assert_close(predicted(fit, new), [9, 0.5, 4.5, 0.5 + 4 / 15], 0, 0.02)
    assert fit.predict(new)["extrapolated"][3]


def test_a_gap_that_training_never_had_gets_the_curves_average():
    fit = lw.fit("curved ~ s(x)", DATA)
    assert_close(predicted(fit, {"x": [np.nan]}), [DATA["curved"].mean()], 1e-9)


def test_the_fit_does_not_depend_on_units_row_order_or_batches(request):
    formula = "crossed ~ u + g + s(x) + s(z) + s(x, z) + s(h)"
    want = predicted(lw.fit(formula, DATA, weights="w"), DATA)
    request.getfixturevalue("small_batches")
    other = DATA.with_columns(
        x=1e9 + 1024 * pl.col("x"), w=1e-6 * pl.col("w"), crossed=1e7 * pl.col("crossed")
    )
    fit = lw.fit(formula, other.reverse(), weights="w")
    assert_close(predicted(fit, other) / 1e7, want, 0, 1e-4)


def test_ordinary_terms_keep_their_aliasing_and_their_digits():
    data = DATA.with_columns(v=2 * pl.col("u"), year=2000 + 20 * pl.col("w"))
    raw = lw.fit("curved ~ u + v + year + year^2 + year^3 + s(x)", data)
    assert raw.coefficients["estimate"].is_null().to_list() == [0, 0, 1, 0, 0, 0]
    tame = lw.fit("curved ~ u + poly(year, 3) + s(x)", data)
    assert_close(predicted(raw, data), predicted(tame, data), 0, 1e-6)


def test_a_pair_brings_its_variables_own_terms():
    terms = effective_df(lw.fit("crossed ~ z + s(x, z)", DATA))
    assert list(terms) == ["s(x)", "s(x, z)"]


def test_a_shrunk_factor_may_have_more_levels_than_a_model_has_columns():
    rng = np.random.default_rng(1)
    g, x = np.arange(60_000) % 15_000, rng.normal(size=60_000)
    data = pl.DataFrame(
        {"g": g, "x": x, "y": x + rng.normal(size=15_000)[g] + rng.normal(size=len(g))}
    )
    fit = lw.fit("y ~ x + s(C(g))", data)
    # Four rows a level, and equal variances: each level keeps four fifths of its mean.
    assert_close(effective_df(fit)["s(C(g))"], 0.8 * 15_000, 0.01)
    assert_close(fit.statistics.sigma, 1.0, 0.01)
    with pytest.raises(lw.LeastwiseError, match=r"y ~ x \| g.*s\(C\(g\)\)"):
        lw.fit("y ~ x + C(g)", data)


def test_validation_refits_the_smooths_without_each_fold():
    data = DATA.with_columns(fold=pl.int_range(pl.len()) % 2)
    halves = data.partition_by("fold")
    errors = [
        predicted(lw.fit("grouped ~ u + s(g)", one), other) - other["grouped"].to_numpy()
        for one, other in (halves, halves[::-1])
    ]
    found = lw.cross_validate("grouped ~ u + s(g)", data, folds="fold")
    assert_close(found.scores.mse, np.mean(np.square(errors)), 1e-4)


def test_a_saved_smooth_predicts_and_plots_alike(tmp_path):
    fit = lw.fit("crossed ~ u + s(t, period=24) + s(x, g) + s(z, k=6)", DATA)
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert loaded.predict(DATA, "confidence").equals(fit.predict(DATA, "confidence"))
    assert str(loaded) == str(fit)
    assert loaded.effects("g").equals(fit.effects("g"))
    assert loaded.plot("effects", variable="x").axes


@pytest.mark.parametrize("symmetric", [False, True])
def test_the_compiled_products_are_those_of_the_expanded_columns(monkeypatch, symmetric):
    monkeypatch.setattr(sparse_products, "_FEW_PRODUCTS", 0)
    rng = np.random.default_rng(2)
    groups = [Group(rng.integers(k, size=3000), k, rng.normal(size=3000), 0) for k in (9, 1, 30)]
    left, right = Packed.of_groups(groups), Packed.of_groups(groups[:2])
    want = left.as_dense() @ right.as_dense().T
    assert_close(cross_products(left, right, symmetric), want, 0, 1e-10)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("curved ~ s(x):g", {}, "cannot be crossed"),
        ("curved ~ log(s(x))", {}, "term of its own"),
        ("curved ~ s(x, z, x)", {}, "different variables"),
        ("curved ~ s(x, z, u) + s(x, z, t)", {}, "one surface"),
        ("curved ~ s(t, 24)", {}, "settings by name"),
        ("curved ~ s(t, period=0)", {}, "positive number"),
        ("curved ~ s(t, g, period=24)", {}, "only a curve takes a period"),
        ("curved ~ s(g, k=5)", {}, "has no k"),
        ("curved ~ s(x, z) + s(z, x)", {}, "twice"),
        ("curved ~ s(curved)", {}, "cannot also be a predictor"),
        ("curved ~ s(0 * x)", {}, "that vary"),
        ("curved ~ 0 + s(x)", {}, "need the intercept"),
        ("curved ~ s(x, z, k=200)", {}, "fewer knots"),
        ("curved ~ s(x)", {"penalty": "lasso"}, "penalty does not apply"),
        ("curved ~ s(x)", {"errors": "HC3"}, "errors does not apply"),
        ("curved ~ s(x)", {"loss": "huber"}, "loss does not apply"),
    ],
)
def test_a_smooth_that_cannot_be_fitted_is_refused(formula, options, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(formula, DATA, **options)


def test_select_refuses_smooths():
    with pytest.raises(lw.LeastwiseError, match="use learn"):
        lw.select("curved ~ u + s(x)", DATA)


def test_a_long_table_gets_the_same_curve_as_its_rows_do_one_by_one():
    x = np.random.default_rng(3).lognormal(0, 2, 20_000)
    fit = lw.fit("y ~ s(x)", {"x": x, "y": np.sin(np.log(x))})
    parts = [predicted(fit, {"x": some}) for some in np.split(x, 10)]
    assert np.array_equal(predicted(fit, {"x": x}), np.concatenate(parts))


def test_a_smooth_knows_its_own_rows_again():
    fit = lw.fit("curved ~ s(x) + g + s(z, t) + u", DATA, weights="w")
    assert fit.influence(DATA).height == len(DATA)
    with pytest.raises(lw.LeastwiseError, match="not those that the model was fitted on"):
        fit.influence(DATA.with_columns(pl.col("t").reverse()))
