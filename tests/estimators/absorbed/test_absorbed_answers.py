"""What is asked of a fit with absorbed factors: predictions, tests, validation and saving."""

import pickle

import numpy as np
import polars as pl
import pytest
from distributed import Client
from support import assert_close, assert_same_fit

import leastwise as lw

ABSORBED, INDICATORS = "y ~ x * kind + z | firm + worker", "y ~ firm + C(worker) + x * kind + z"


@pytest.fixture(params=[1, 2], ids=["connected", "disconnected"])
def fits(panel, request):
    data = panel(1, islands=request.param, gaps=True)
    return data, *(lw.fit(formula, data, weights="w") for formula in (ABSORBED, INDICATORS))


def test_level_effects_and_terms_add_up_to_the_prediction(panel):
    data = panel(0)
    fit, indicators = (
        lw.fit("y ~ x | firm + worker", data),
        lw.fit("y ~ 0 + firm + C(worker) + x", data),
    )
    table = fit.absorbed()
    assert table.columns == ["factor", "level", "estimate"]
    assert table["factor"].to_list() == ["firm"] * 8 + ["worker"] * 40
    assert table["level"].to_list() == [*(f"f{i}" for i in range(8)), *map(str, range(40))]
    assert_close(table["estimate"], np.insert(indicators.coefficients["estimate"][:-1], 8, 0.0))


@pytest.mark.parametrize("interval", [None, "confidence", "prediction"])
def test_predictions_are_those_of_indicators_and_survive_saving(fits, interval, tmp_path):
    data, absorbed, indicators = fits
    new = data.with_columns(pl.col("firm").shuffle(1), pl.col("x") + 0.5, w=2.0)
    found, expected = (fit.predict(new, interval).drop("extrapolated") for fit in fits[1:])
    assert_close(found, expected)
    absorbed.save(tmp_path / "model.json")
    for loaded in (lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(absorbed))):
        assert_close(loaded.predict(new, interval), absorbed.predict(new, interval), 1e-13)
        assert loaded.predict(new).equals(absorbed.predict(new))
        assert str(loaded) == str(absorbed)
        assert_close(loaded.influence(data), indicators.influence(), 1e-8)


def test_a_new_level_is_refused_or_null_or_the_average(panel):
    data = panel()
    fit = lw.fit("y ~ x | firm:year", data)
    new = {"x": [data["x"].mean()], "firm": ["f1"], "year": [1999]}
    with pytest.raises(lw.LeastwiseError, match="'firm:year', row 0: the level 'f1:1999' was not"):
        fit.predict(new)
    assert fit.predict(new, unseen="null").row(0) == (None, True)
    assert fit.predict(new, unseen="average").row(0) == (pytest.approx(data["y"].mean()), True)


def test_filled_gaps_leave_absorbed_factors_alone(panel):
    data = panel(gaps=True)
    found = lw.fit("y ~ x + z | firm", data, gaps="fill")
    expected = lw.fit("y ~ firm + x + z", data.drop_nulls("firm"), gaps="fill")
    assert_close(found.coefficients["estimate"], expected.coefficients["estimate"][8:])


def test_under_robust_errors_a_mean_has_no_interval_but_a_new_row_has(panel):
    data = panel(2, 3000)
    fit = lw.fit("y ~ x + z | worker", data[:2400], cluster="worker")
    with pytest.raises(lw.LeastwiseError, match="has no interval"):
        fit.predict(data, "confidence")
    ends = fit.predict(data[2400:], "prediction", 0.9).with_columns(data[2400:]["y"])
    assert 0.86 < ends.select(pl.col("y").is_between("low", "high").mean()).item() < 0.95


def test_tests_and_anova_are_those_of_indicators(fits):
    data, absorbed, indicators = fits
    connected = not indicators.coefficients["estimate"].has_nulls()
    for ask in (
        lambda fit: fit.estimate("x - 2*z", "kind[c] - kind[b]").drop("term"),
        lambda fit: fit.test(terms=["kind", "x:kind"]).p_value,
        lambda fit: fit.anova().tail(5).drop("term"),
        lambda fit: fit.anova(1).tail(5).drop("term"),
        lambda fit: fit.contrasts("kind").drop("contrast"),
        lambda fit: fit.slopes("x", by="kind").drop("kind", "term"),
        lambda fit: fit.residuals(),
        lambda fit: fit.contributions(data)["baseline", "x", "firm", "worker"].head(3 * connected),
    ):
        assert_close(ask(absorbed), ask(indicators))
    slopes = indicators.test(terms=["x", "kind", "z", "x:kind"])
    assert_close(absorbed.statistics.f, slopes.f)


def test_robust_tests_of_terms_pass_over_aliased_ones(panel):
    data = panel(2)
    found, expected = (
        lw.fit(f"y ~ {terms} | worker", data, cluster="firm").anova().drop_nulls("f")
        for terms in ("born + x + kind", "x + kind")
    )
    assert_close(found["f", "p_value"], expected["f", "p_value"])


def test_collinearity_is_that_of_what_the_factors_leave(panel):
    data = panel(2).with_columns(z=pl.col("z") + pl.col("x"))
    within = data.with_columns(pl.col(n) - pl.col(n).mean().over("worker") for n in "xzw")
    found, expected = lw.fit("y ~ x + z + w | worker", data), lw.fit("y ~ x + z + w", within)
    assert_close(found.vif()["vif"], expected.vif()["vif"])
    assert_close(found.correlations().drop("term"), expected.correlations().drop("term"))


def test_checks_are_quiet_on_a_clean_panel_and_find_a_curve(panel, tmp_path):
    data = panel(2, 1200)
    data = data.with_columns(
        y=data["x"] + data["born"] + np.random.default_rng(0).normal(size=1200)
    )
    assert lw.fit("y ~ x + z | worker + year", data).check() == ()
    curved = lw.fit("I(y + z^2) ~ x + z | worker + year", data)
    assert "curvature along z" in curved.check()[0].sentence
    assert "curvature along z" in curved.report(tmp_path / "report.html").read_text("utf-8")


def test_adjusted_means_stand_at_the_average_of_the_factors(panel):
    data = panel(3)
    at = data["x"].mean() + 1
    found = lw.fit("y ~ x | firm + worker", data).effects("x", at=[at])
    indicators = lw.fit("y ~ firm + C(worker) + x", data)
    slope, scatter = indicators.coefficients.row(-1, named=True), indicators.statistics.sigma**2
    assert_close(found["estimate"], [data["y"].mean() + slope["estimate"]])
    assert_close(found["std_error"], [(slope["std_error"] ** 2 + scatter / 240) ** 0.5])
    robust = lw.fit("y ~ x | firm + worker", data, cluster="firm").effects("x", at=[at])
    assert robust["std_error"].to_list() == [None]


def test_comparisons_test_terms_and_factors(panel):
    data = panel(4)
    pairs = [
        ("y ~ x", "y ~ x"),
        ("y ~ x | firm", "y ~ x + firm"),
        ("y ~ x + z | firm", "y ~ x + z + firm"),
        ("y ~ x + z | firm + year", "y ~ x + z + firm + C(year)"),
    ]
    found, expected = (
        lw.compare(*(lw.fit(formula, data) for formula in side)).drop("formula")
        for side in zip(*pairs, strict=True)
    )
    assert_close(found, expected)


@pytest.mark.parametrize("folds", [3, "loo"])
def test_validation_is_that_of_indicators(panel, folds):
    data = panel(5, islands=2, gaps=True)
    data = data.with_columns(data["worker"].scatter([0, 1, 2], [97, 98, 98]))
    found, expected = (
        lw.cross_validate(formula, data, folds=folds, weights="w").scores
        for formula in (ABSORBED, INDICATORS)
    )
    assert found.n == expected.n < 230
    assert_close(found.mse, expected.mse)
    loaded = pickle.loads(pickle.dumps(lw.fit(ABSORBED, data, weights="w")))
    assert_close(loaded.assess(folds, data=data).scores.mse, expected.mse)


def test_leverages_out_of_reach_are_refused_and_the_rest_still_works(panel, monkeypatch):
    data, formula = panel(6), "y ~ x | worker + firm"
    fit = lw.fit(formula, data)
    monkeypatch.setattr("leastwise.estimators.absorbed.saved._MOST_PAIRS", 0)
    loaded = pickle.loads(pickle.dumps(fit))
    assert loaded.predict(data).equals(fit.predict(data))
    with pytest.raises(lw.LeastwiseError, match="too many to save"):
        loaded.predict(data, "confidence")
    monkeypatch.setattr("leastwise.solvers.absorbed.equations.MAX_DENSE", 0)
    with pytest.raises(lw.LeastwiseError, match="out of reach"):
        lw.fit(formula, data, errors="HC3")


def test_other_levels_are_not_the_training_rows(panel):
    data = panel(6)
    fit = lw.fit("y ~ x | worker", data)
    with pytest.raises(lw.LeastwiseError, match="not those that the model was fitted on"):
        fit.influence(data.with_columns(pl.col("worker").reverse()))


@pytest.mark.parametrize("order", ["worker", "x"])
def test_files_in_many_batches_give_the_answer_of_one(panel, order, tmp_path, monkeypatch):
    data = (
        panel(7, 9000, gaps=True)
        .with_columns(pl.col("worker") + 9000 * (pl.col("z") > 3))
        .sort(order)
    )
    formula, options = (
        "y ~ x + z + C(shift) | worker + firm:year",
        {"cluster": "team", "weights": "w"},
    )
    expected = lw.fit(formula, data, **options)
    monkeypatch.setattr("leastwise.tables.stored.HELD_BYTES", 0)
    for part, rows in enumerate(data.iter_slices(600)):
        rows.write_parquet(tmp_path / f"{part:02}.parquet")
    found = lw.fit(formula, tmp_path, **options)
    assert_same_fit(found, expected, 1e-11)
    assert found.notes == expected.notes
    assert_close(found.absorbed()["estimate"], expected.absorbed()["estimate"], 0, 1e-10)


def test_a_cluster_gives_the_answers_of_one_machine(panel, tmp_path, monkeypatch):
    data = panel(8, 1200, gaps=True)
    data = data.with_columns(data["worker"].scatter([0], [999]))
    monkeypatch.setattr("leastwise.tables.stored.HELD_BYTES", 0)
    for part, rows in enumerate(data.iter_slices(400)):
        rows.write_parquet(tmp_path / f"{part}.parquet")
    formula = "y ~ x + born | worker + firm"
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with Client(n_workers=2, scheduler_port=0, set_as_default=False, **local) as client:
        for options in ({"cluster": "team"}, {"errors": "HC3"}):
            found = lw.fit(formula, tmp_path, executor=client, **options)
            assert_same_fit(found, lw.fit(formula, data, **options))
        found, expected = (
            lw.fit_by("y ~ x", source, "team", executor=executor).coefficients.drop("term")
            for source, executor in ((tmp_path, client), (data, None))
        )
        assert_close(found, expected, 1e-8)
