"""What is done with a mixed model: predictions, validation, saving, tables and plots."""

import gc
import json
import pickle
import tracemalloc
import weakref

import numpy as np
import polars as pl
import pytest
from estimators.mixed.groups import FOLDER, PLOTS, BruteForce, covariance_of
from scipy import stats
from support import assert_close

import leastwise as lw
from leastwise.cli.running import run
from leastwise.estimators.many import responses
from leastwise.tables import stored

CROSSED = "y ~ x + (x | plot) + (1 | site) + (1 | rater)"
GROUPS = {"plot": ["Intercept", "x"], "site": ["Intercept"], "rater": ["Intercept"]}
NEW = pl.DataFrame(
    {
        "x": [0.5, -2.0, 1.5, 0.0, 1.0],
        "plot": ["p003", "p010", "other", "other", "p003"],
        "site": ["s1", "s2", "s2", "other", "s1"],
        "rater": ["r01", "r02", "r03", "other", "other"],
        "w": [1.0, 2.0, 0.5, 1.0, 4.0],
    }
)


@pytest.mark.parametrize("weights", [None, "w"])
def test_known_and_new_groups_are_predicted_as_by_kriging(weights, solver):
    fit = lw.fit(CROSSED, PLOTS, weights=weights, errors="classical")
    means, variances = BruteForce(
        fit, PLOTS, GROUPS, PLOTS["w"].to_numpy() if weights else 1.0
    ).predictions(NEW)
    got = fit.predict(NEW, "confidence")
    assert_close(got["prediction"], means, 1e-9)
    assert_close(got["std_error"] ** 2, variances, 1e-8)
    assert got["extrapolated"][2:].all()
    total = variances + fit.statistics.sigma**2 / (NEW["w"].to_numpy() if weights else 1)
    reach = (fit.predict(NEW, "prediction")["high"].to_numpy() - means) / np.sqrt(total)
    assert ((reach > 1.96) & (reach < stats.t.ppf(0.975, 8))).all()


def test_a_new_groups_interval_in_a_balanced_design_has_satterthwaites_degrees_of_freedom():
    rng = np.random.default_rng(0)
    y = 2 * rng.normal(size=(6, 1)) + rng.normal(size=(6, 5))
    between, within = 5 * y.mean(axis=1).var(ddof=1), y.var(axis=1, ddof=1).mean()
    parts = np.array([between * (1 / 5 + 1 / 30), within * 4 / 5])
    df = parts.sum() ** 2 / (parts**2 / [5, 24]).sum()
    fit = lw.fit("y ~ (1 | g)", {"y": y.ravel(), "g": np.arange(30) // 5})
    got = fit.predict({"g": [99, None]}, "prediction")
    assert_close(got["high"], [y.mean() + stats.t.ppf(0.975, df) * parts.sum() ** 0.5] * 2, 1e-6)


def test_a_groups_own_mean_and_slope_are_those_that_it_is_predicted():
    fit = lw.fit("y ~ x + (x | plot)", PLOTS)
    rows = pl.DataFrame({"plot": ["p003", "p010"], "x": PLOTS["x"].mean()})
    got, want = fit.effects("plot", at=rows["plot"]), fit.predict(rows, "confidence")
    assert_close(got.drop("plot"), want.select("prediction", "std_error", "low", "high"), 1e-8)
    own = fit.random_effects().filter(term="x")["estimate"] + fit["x"].estimate
    assert_close(fit.slopes("x", by="plot")["estimate"], own, 1e-7)
    assert_close(
        fit.slopes("x").select("estimate", "std_error", "df"),
        fit.estimate("x").select("estimate", "std_error", "df"),
        1e-7,
    )


def test_a_groups_own_mean_is_at_the_values_that_all_its_rows_share(small_batches, tmp_path):
    data = PLOTS.with_columns(area=pl.col("z").mean().over("plot"))
    fit = lw.fit("y ~ x * feed + area + (x | plot) + (1 | site)", data)
    rows = data.unique("plot").sort("plot").with_columns(x=0.5)
    want = fit.predict(rows, "confidence")["prediction", "std_error"]
    fit.save(tmp_path / "model.json")
    for one in (fit, lw.load(tmp_path / "model.json")):
        assert_close(one.effects("x", at=0.5, by="plot")["estimate", "std_error"], want, 1e-9)
    assert fit.effects("plot", by="feed")["feed", "plot"].sort("plot").equals(rows["feed", "plot"])
    with pytest.raises(lw.LeastwiseError, match="'other' was not in the training data"):
        fit.effects("plot", at=["other"])


def test_dunnetts_adjustment_of_equal_groups_is_that_of_a_correlation_of_one_half():
    rng = np.random.default_rng(2)
    y = rng.normal(size=(4, 1)) + rng.normal(size=(4, 6))
    fit = lw.fit("y ~ (1 | g)", {"y": y.ravel(), "g": np.arange(24) // 6})
    got = fit.contrasts("g", versus=0)
    t = stats.multivariate_t(shape=(np.eye(3) + 1) / 2, df=got["df"][0], seed=0)
    inside = [
        t.cdf(np.full(3, size), lower_limit=np.full(3, -size), maxpts=10**5)
        for size in got["statistic"].abs()
    ]
    assert_close(got["p_value"], 1 - np.array(inside), 0, 1e-3)


def test_a_logged_responses_mean_grows_with_the_spread_of_the_slopes():
    rng, g, x = np.random.default_rng(0), np.arange(3000) // 5, np.arange(3000) % 5
    logs = (rng.normal(size=(600, 2))[g] * [0.2, 0.3] * np.c_[np.ones(3000), x]).sum(axis=1)
    fit = lw.fit(
        "log(y) ~ x + (x | g)", {"y": np.exp(logs + 0.1 * rng.normal(size=3000)), "x": x, "g": g}
    )
    z = np.array([[1, 0], [1, 4]])
    variances = (
        np.diag(z @ covariance_of(fit, "g", ["Intercept", "x"]) @ z.T) + fit.statistics.sigma**2
    )
    want = np.exp(z @ fit.coefficients["estimate"].to_numpy() + variances / 2)
    assert_close(fit.effects("x", at=[0, 4], scale="mean")["estimate"], want, 3e-3)
    curve = fit.plot("effects", variable="x", scale="mean").axes[0].lines[0].get_ydata()
    assert_close(curve[[0, -1]], want, 3e-3)
    with pytest.raises(lw.LeastwiseError, match="no one ratio"):
        fit.contrasts("x", at=[0, 4], scale="mean")


def test_each_groups_slope_takes_memory_in_proportion_to_the_groups():
    rng, g = np.random.default_rng(0), np.arange(9000) // 3
    x = rng.normal(size=9000)
    fit = lw.fit(
        "y ~ x + (x | g)",
        {"y": x * rng.normal(size=3000)[g] + rng.normal(size=9000), "x": x, "g": g},
    )
    tracemalloc.start()
    try:
        assert fit.slopes("x", by="g").height == 3000
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_the_responses_of_a_file_are_read_some_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "HELD_BYTES", 0)
    monkeypatch.setattr(responses, "_CELLS_AT_ONCE", 3 * len(PLOTS))
    PLOTS.write_parquet(path := tmp_path / "plots.parquet")
    got, want = (
        lw.fit_each(["y", "flat", "tied", "x", "z"], "~ (1 | site)", d) for d in (path, PLOTS)
    )
    assert_close(got.coefficients[:, 2:], want.coefficients[:, 2:], 1e-6)
    assert_close(got["z"].residuals(), want["z"].residuals(), 1e-6)


def test_a_report_tells_of_the_treatment_the_variances_and_new_groups(tmp_path):
    fit = lw.fit(
        "y ~ feed + (1 | plot)", PLOTS.with_columns(plot=pl.col("plot").str.tail(3).cast(int))
    )
    page = fit.report(tmp_path / "report.html").read_text("utf-8")
    assert "goes most strongly with feed." in page
    assert "SD of Intercept (plot)" in page
    assert "--groups plot" in page


def test_the_command_line_gives_the_variances_and_the_effects(capsys):
    assert run(["fit", CROSSED, str(FOLDER / "plots.csv"), "--random-effects", "--json"]) == 0
    got, fit = json.loads(capsys.readouterr().out), lw.fit(CROSSED, PLOTS)
    assert got["variances"] == fit.variances().to_dicts()
    assert got["random_effects"] == fit.random_effects().to_dicts()


def test_a_column_may_be_a_number_and_tell_the_groups_apart():
    data = PLOTS.with_columns(year=2000 + pl.col("rater").str.tail(2).cast(int))
    fit, other = (lw.fit(f"y ~ year + feed + (1 | {group})", data) for group in ("year", "rater"))
    for name in ("year", "feed"):
        assert_close(fit.effects(name).drop(name), other.effects(name).drop(name), 1e-8)


def test_intervals_for_new_groups_cover_where_the_scatter_is_uneven():
    rng, g = np.random.default_rng(0), np.arange(80_000) // 8
    x = rng.uniform(0, 3, 80_000)
    y = x + 1.5 * rng.normal(size=10_000)[g] + (0.2 + x) * rng.normal(size=80_000)
    data = pl.DataFrame({"y": y, "x": x, "g": g, "held": (g >= 5000) | (np.arange(80_000) % 8 > 5)})
    fit, held = lw.fit("y ~ x + (1 | g)", data.filter(held=False)), data.filter(held=True)
    ends = fit.predict(held, "prediction")
    inside = held.with_columns(inside=held["y"].is_between(ends["low"], ends["high"]))
    shares = inside.group_by(pl.col("g") >= 5000, pl.col("x") > 1.5).agg(pl.col("inside").mean())
    assert "The scatter varies with 'x'" in fit.notes[0]
    assert shares["inside"].is_between(0.93, 0.97).all()


def test_a_logged_responses_mean_holds_for_new_groups_and_for_all_groups():
    rng, g = np.random.default_rng(0), np.arange(6000) // 3
    data = {"y": np.exp(rng.normal(size=2000)[g] + 0.3 * rng.normal(size=6000)), "g": g, "t": g % 2}
    fit = lw.fit("log(y) ~ C(t) + (1 | g)", data)
    want = np.exp(fit["Intercept"].estimate + (fit.variances()["estimate"] ** 2).sum() / 2)
    new = fit.predict({"g": [-1], "t": [0]}, scale="mean")["prediction"][0]
    assert_close([new, fit.effects("t", scale="mean")["estimate"][0]], [want] * 2, 0.02)
    assert_close(fit.fitted(scale="mean"), fit.predict(data, scale="mean")["prediction"])


@pytest.mark.parametrize("folds", ["cut", "site"])
def test_validation_refits_without_each_fold_and_scores_new_groups(folds):
    formula, errors = "y ~ x + (x | plot)", []
    for label in PLOTS[folds].unique():
        training, held = PLOTS.filter(pl.col(folds) != label), PLOTS.filter(pl.col(folds) == label)
        errors += list(lw.fit(formula, training).predict(held)["prediction"] - held["y"])
    assert_close(lw.fit(formula, PLOTS).assess(folds).scores.mse, np.mean(np.square(errors)), 1e-6)


def test_an_assessment_says_whether_it_is_of_known_groups_or_of_new_ones():
    fit = lw.fit("y ~ x + (1 | plot)", PLOTS)
    known, new = fit.assess(), fit.assess(groups="plot")
    assert new.scores.mse > 1.5 * known.scores.mse
    assert "groups='plot'" in known.notes[0]
    assert not new.notes
    assert not lw.fit(fit.formula, PLOTS, groups="plot").notes


@pytest.mark.parametrize(
    "formula",
    [CROSSED, "log(y + 9) ~ feed + s(z) + (cut || site/plot)", "y ~ 0 + z + (poly(x, 2) | site)"],
)
def test_a_saved_model_answers_as_it_did(formula, tmp_path, solver):
    fit = lw.fit(formula, PLOTS)
    fit.save(tmp_path / "model.json")
    new = PLOTS.head(6).with_columns(plot=pl.lit("other"))
    for loaded in (lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(loaded) == str(fit)
        assert loaded.variances().equals(fit.variances())
        assert_close(loaded.random_effects()[:, 3:], fit.random_effects()[:, 3:], 1e-12)
        assert_close(
            loaded.predict(new, "prediction", scale="mean"),
            fit.predict(new, "prediction", scale="mean"),
            1e-12,
        )
        assert_close(loaded.residuals(PLOTS), fit.residuals(), 1e-12)
        with pytest.raises(lw.LeastwiseError, match="not those that the model was fitted on"):
            loaded.residuals(PLOTS.with_columns(pl.col("site").reverse()))


@pytest.mark.parametrize("key", ["labels", "counts"])
def test_random_effects_that_do_not_fit_their_model_are_not_loaded(key, tmp_path):
    lw.fit(CROSSED, PLOTS).save(path := tmp_path / "model.json")
    saved = json.loads(path.read_text())
    saved["model"]["fit"]["estimate"]["random"][key].reverse()
    path.write_text(json.dumps(saved))
    with pytest.raises(lw.LeastwiseError, match="damaged"):
        lw.load(path)


def test_rows_with_no_group_or_slope_are_dropped():
    row = pl.int_range(pl.len())
    gappy = PLOTS.with_columns(pl.when(row > 4).then("plot"), pl.when(row < 417).then("z"))
    got, want = (lw.fit("y ~ x + (z | plot)", data) for data in (gappy, PLOTS[5:417]))
    assert got.statistics.n_dropped == 8
    assert_close(got.variances()["estimate"], want.variances()["estimate"], 1e-6)
    assert got.predict(gappy)["prediction"].is_null().arg_true().to_list() == [417, 418, 419]


def test_a_dot_leaves_out_the_groups():
    fit = lw.fit("y ~ . + (1 | site/plot)", PLOTS.select("y", "x", "site", "plot"))
    assert fit.coefficients["term"].to_list() == ["Intercept", "x"]
    assert fit.variances()["group"].to_list() == ["site", "site:plot", "Residual"]


def test_each_response_and_each_region_equals_its_own_fit():
    data = PLOTS.with_columns(pl.when(pl.col("z") > 0.1).then("tied"), stuck=1.0)
    fits = lw.fit_each(["y", "stuck", "flat", "tied"], "~ x + (x | rater)", data)
    for name in ("y", "flat", "tied"):
        want = lw.fit(f"{name} ~ x + (x | rater)", data)
        assert_close(fits.coefficients.filter(response=name)[:, 2:], want.coefficients[:, 1:], 1e-6)
        assert_close(fits[name].variances()["estimate"], want.variances()["estimate"], 1e-6)
    assert fits.coefficients.filter(response="stuck")["estimate"].to_list() == [None, None]
    assert "no scatter" in fits.statistics["note"][1]
    east = lw.fit_by("y ~ x + (1 | plot)", PLOTS, "region").coefficients.filter(region="east")
    assert_close(
        east[:, 2:], lw.fit("y ~ x + (1 | plot)", PLOTS.filter(region="east")).coefficients[:, 1:]
    )


def test_printing_and_tables_show_the_variances_and_the_numbers_of_groups():
    fit = lw.fit("y ~ x + (x | plot) + (1 | site)", PLOTS)
    intercept, slope, correlation, _, residual = fit.variances()["estimate"]
    plots, shown = PLOTS["plot"].n_unique(), " ".join(str(fit).split())
    assert f"plot {plots} x {slope:.5f} {correlation:.2f} with Intercept site 9" in shown
    table = " ".join(
        str(lw.tabulate([lw.fit("y ~ x", PLOTS), fit], labels={"plot": "Plot"})).split()
    )
    assert f"SD of Intercept (Plot) {intercept:.2f}" in table
    assert f"SD of residuals {residual:.2f}" in table
    assert f"Groups Plot ({plots}), site (9)" in table
    assert f"Correlation of Intercept and x (plot) | {correlation:.2f}" in " ".join(
        fit.to_markdown().split()
    )


def test_the_plot_shows_each_groups_effect_and_interval_in_order():
    fit = lw.fit(CROSSED, PLOTS)
    assert len(fit.plot("random-effects").axes) == 4
    [ax] = fit.plot("random-effects", variable="site").axes
    want = fit.random_effects().filter(group="site").sort("estimate", descending=True)
    assert [label.get_text() for label in ax.get_yticklabels()] == want["level"].to_list()
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_close(ends[:, 1], want["estimate"] + 1.959964 * want["std_error"], 1e-5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: lw.fit("y ~ x + (1 | plot)", PLOTS, cluster="site"), "cluster does not apply"),
        (lambda: lw.fit("y ~ x + (1 | plot)", PLOTS, errors="HC3"), "errors does not apply"),
        (lambda: lw.fit("y ~ x + (1 | plot)", PLOTS, loss="huber"), "loss does not apply"),
        (lambda: lw.fit("y ~ x + (1 | plot)", PLOTS, penalty="lasso"), "penalty does not apply"),
        (lambda: lw.fit("y ~ x + (1 | plot)", PLOTS, ar=1), "random terms"),
        (lambda: lw.fit("y ~ x + (1 | plot) | site", PLOTS), "absorbing"),
        (lambda: lw.select("y ~ x + z + (1 | plot)", PLOTS), "random terms"),
        (lambda: lw.fit("y ~ x || plot", PLOTS), "in brackets"),
        (lambda: lw.fit("y ~ I(x > 0 || z > 1)", PLOTS), "for 'or'"),
        (lambda: lw.fit("y ~ x + (0 | plot)", PLOTS), "is empty"),
        (lambda: lw.fit("y ~ x + (x | 1)", PLOTS), "column of groups"),
        (lambda: lw.fit("y ~ x + (s(x) | plot)", PLOTS), "cannot be random"),
        (lambda: lw.fit("y ~ x + (y | plot)", PLOTS), "the response cannot"),
        (lambda: lw.fit("y ~ x + (plot | site)", PLOTS), "the limit is 20"),
        (lambda: lw.fit("y ~ 0 + s(x) + (1 | plot)", PLOTS), "need the intercept"),
        (lambda: lw.fit("y ~ (1 | region)", PLOTS.filter(region="east")), "only one group"),
        (lambda: lw.fit("y ~ s(x) + (1 | plot)", PLOTS).anova(), r"with s\(\)"),
        (lambda: lw.fit("y ~ x", PLOTS).variances(), "belongs to a mixed model"),
        (lambda: lw.fit("y ~ x + (1 | plot)", PLOTS).check(), "not given for a mixed model"),
        (lambda: lw.fit("y ~ x + (1 | site/plot)", PLOTS).effects("plot"), "random_effects"),
    ],
)
def test_what_does_not_apply_is_refused(call, cause):
    with pytest.raises(lw.LeastwiseError, match=cause):
        call()


def test_asking_for_the_fixed_part_does_not_keep_a_plain_fit_alive():
    fit = lw.fit("y ~ x", PLOTS)
    assert len(fit.coefficients) == 2
    estimate = weakref.ref(fit._model.estimate)
    gc.disable()
    try:
        del fit
        assert estimate() is None
    finally:
        gc.enable()
