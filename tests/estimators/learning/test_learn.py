import pickle
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from support import REFERENCE, assert_close, needs_reference

import leastwise as lw
from leastwise.estimators.learning import constants, learner


def columns(rows, count, seed=0):
    values = np.random.default_rng(seed).uniform(-1.7, 1.7, (rows, count))
    return pl.DataFrame(values, schema=[f"x{index}" for index in range(count)])


def noise(rows, seed=0):
    return pl.Series(np.random.default_rng([seed, 1]).normal(size=rows))


CURVE_AND_PAIR = (2 * pl.col("x0")).sin() + pl.col("x1") * pl.col("x2")


def simulated(rows, truth=CURVE_AND_PAIR, count=6, seed=0):
    return columns(rows, count, seed).with_columns(y=truth + 0.5 * noise(rows, seed))


def predicted(fit, data, scale=None):
    return fit.predict(data, scale=scale)["prediction"].to_numpy()


def miss(fit, truth=CURVE_AND_PAIR, count=6, scale=None):
    """The root mean square distance from the truth, on new rows."""
    new = columns(2000, count, seed=99)
    return np.sqrt(
        np.mean((predicted(fit, new, scale) - new.select(truth).to_series().to_numpy()) ** 2)
    )


def test_it_finds_a_curve_and_a_pair_and_little_else():
    fits = [lw.learn(simulated(800, seed=seed), "y") for seed in range(6)]
    for fit in fits:
        assert {"s(x0)", "s(x1, x2)"} < set(fit.formula[4:].split(" + "))
        assert miss(fit) < 0.17
    assert sum(fit.formula == "y ~ s(x0) + s(x1) + s(x2) + s(x1, x2)" for fit in fits) >= 4


def test_its_formula_gives_about_the_same_model_to_fit():
    fit = lw.learn(data := simulated(800), "y")
    apart = np.std(predicted(fit, data) - predicted(lw.fit(fit.formula, data), data))
    assert apart < miss(fit)


def test_without_pairs_it_finds_none():
    assert "," not in lw.learn(simulated(300), "y", pairs=False).formula


@pytest.mark.parametrize("rows", [60, 700])
def test_pure_noise_gives_about_the_mean_and_explains_nothing(rows):
    fits = [lw.learn(simulated(rows, pl.lit(7.0), seed=seed), "y") for seed in range(8)]
    assert sum(fit.formula == "y ~ 1" for fit in fits) >= 6
    assert max(miss(fit, 7 + 0 * pl.col("x0")) for fit in fits) < 3 * 0.5 / rows**0.5
    assert -0.15 < fits[0].assess(5).scores.r_squared < 0.02


def test_where_lines_are_best_it_says_so_and_predicts_every_row(tmp_path):
    data = simulated(400, 2 * pl.col("x0") - pl.col("x1") + 3 * (pl.col("x5") > 1.2))
    data = data.with_columns(x2=pl.when(pl.col("x5") <= 1.2).then("x2")).drop("x5")
    lw.learn(data, "y").save(tmp_path / "model.json")
    fit = lw.load(tmp_path / "model.json")
    assert any("Straight lines" in note for note in fit.notes)
    estimates = dict(fit.coefficients.select("term", "estimate").rows())
    assert_close([estimates[name] for name in ("x0", "x1", "missing(x2)")], [2, -1, 3], 0, 0.15)
    new = data.head(2).with_columns(x0=pl.Series([None, 1e12]))
    assert (np.abs(predicted(fit, new)) < 15).all()


def test_more_columns_than_rows_give_shrunk_lines():
    truth = 2 * pl.col("x3") - 2 * pl.col("x77")
    fit = lw.learn(simulated(50, truth, count=150), "y")
    assert any("straight lines, shrunk" in note for note in fit.notes)
    assert set(fit.importance()["variable"][:2]) == {"x3", "x77"}
    assert miss(fit, truth, count=150) < 0.5


def test_it_models_a_product_by_its_logarithm_and_predicts_its_mean():
    data = simulated(1500, pl.col("x0") + 0.5 * pl.col("x1"), 3).with_columns(pl.col("y").exp())
    fit = lw.learn(data, "y")
    assert fit.formula.startswith("log(y) ~")
    means = (data["x0"] + 0.5 * data["x1"] + 0.5**2 / 2).exp().to_numpy()
    assert_close(np.median(predicted(fit, data) / means), 1.0, 0.04)
    extreme = fit.predict({"x0": [1e6], "x1": [1e6], "x2": [0.0]}, "prediction").row(0)
    assert extreme[1] < extreme[0] < min(extreme[2], 1.5 * means.max())


@pytest.mark.parametrize("size", [20.0, -1e7])
def test_a_few_wild_rows_do_not_bend_the_model(size):
    data, row = simulated(600), pl.int_range(pl.len())
    wild = data.with_columns(
        y=pl.col("y") + size * (row < 12), x0=pl.when(row == 20).then(1e8).otherwise("x0")
    )
    fit = lw.learn(wild, "y")
    assert miss(fit, scale="original") < 1.2 * miss(lw.learn(data, "y"))
    assert predicted(fit, wild).mean() == pytest.approx(wild["y"].mean())
    assert any("12 wild rows" in note for note in fit.notes)


def test_rare_events_are_not_taken_for_wild_rows():
    data = columns(2000, 2).with_columns(y=(pl.col("x0") > 0) & (noise(2000) > 1.7))
    assert_close(predicted(lw.learn(data, "y"), data).mean(), data["y"].mean(), 1e-6)


def test_it_leaves_out_identifiers_and_constants_and_says_why():
    rows = pl.int_range(pl.len())
    data = simulated(300, count=3).with_columns(
        pl.col("y") + 2 * (rows % 10 == 3),
        row=rows,
        name=pl.format("item {}", rows),
        order_id=rows * 11 % 301,
        shop_id=rows % 10,
        same=1,
        leak=pl.col("y"),
    )
    fit = lw.learn(data, "y", ignore=["leak"])
    assert set(fit.importance()["variable"]) == {"x0", "x1", "x2", "shop_id"}
    assert "s(C(shop_id))" in fit.formula
    for name in ("row", "name", "order_id", "same"):
        assert any(f"'{name}'" in note for note in fit.notes)
    new = {"x0": [None], "x1": [0.0], "x2": [0.0], "shop_id": [77]}
    assert np.isfinite(predicted(fit, new)).all()


def test_it_uses_the_parts_of_dates():
    times = pl.Series([datetime(2024, 1, 1) + timedelta(hours=5 * i) for i in range(900)])
    truth = 3 * (times.dt.weekday() > 5).cast(int) + (times.dt.hour() * np.pi / 12).sin()
    data = pl.DataFrame({"at": times, "y": truth + 0.3 * noise(900)})
    fit = lw.learn(data, "y")
    assert "weekday(at)" in fit.formula
    assert "hour(at)" in fit.formula
    later = data.with_columns(pl.col("at") + timedelta(weeks=60))
    assert np.std(predicted(fit, later) - truth.to_numpy()) < 0.1
    assert fit.effects("at")["estimate"].is_finite().all()


def test_copies_of_a_row_stay_in_one_fold():
    data = simulated(70, pl.lit(0.0), count=3)
    copies = pl.concat([data] * 4).with_row_index("id")
    assert lw.learn(copies, "y").assess(4).scores.r_squared < 0


def test_weights_are_precisions():
    spread = pl.when(pl.int_range(pl.len()) % 2 == 0).then(0.1).otherwise(4.0)
    data = columns(600, 6).with_columns(y=CURVE_AND_PAIR + spread * noise(600), w=spread**-2)
    fit = lw.learn(data, "y", weights="w")
    assert miss(fit) < 0.06
    by_values = lw.learn(data.drop("w"), "y", weights=data["w"])
    assert np.array_equal(predicted(by_values, data), predicted(fit, data))


def test_the_same_seed_gives_the_same_model_whatever_the_batches(request):
    data = simulated(600)
    first = lw.learn(data, "y", seed=3)
    request.getfixturevalue("small_batches")
    assert np.array_equal(predicted(lw.learn(data, "y", seed=3), data), predicted(first, data))


def test_a_long_table_is_sampled_for_its_terms_and_fitted_whole_also_on_a_cluster(
    monkeypatch, tmp_path
):
    monkeypatch.setattr(constants, "FEWEST_ROWS", 400)
    monkeypatch.setattr(constants, "MOST_ROWS", 400)
    data = simulated(12_000).with_columns(y=pl.col("y") + 1e5 * (pl.int_range(pl.len()) % 100 == 0))
    for index, part in enumerate(data.iter_slices(4000)):
        part.write_parquet(tmp_path / f"{index}.parquet")
    fit = lw.learn(data, "y")
    assert miss(fit, scale="original") < 0.06  # 400 rows alone give 0.11
    assert predicted(fit, data).mean() == pytest.approx(data["y"].mean())
    settings = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with (
        LocalCluster(n_workers=1, worker_dashboard_address=None, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        assert_close(
            predicted(lw.learn(tmp_path, "y", executor=client), data), predicted(fit, data), 0, 1e-7
        )
        smooth = lw.fit("x0 ~ s(x1, x2)", tmp_path, executor=client)
    assert_close(predicted(smooth, data), predicted(lw.fit("x0 ~ s(x1, x2)", data), data), 0, 1e-7)


def test_a_search_that_runs_out_of_time_gives_what_it_has_and_says_so(monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(learner, "clock", lambda: next(ticks))
    fit = lw.learn(simulated(300, 2 * pl.col("x0") + CURVE_AND_PAIR), "y", time_limit=3)
    assert "s(" not in fit.formula
    assert "x0" in fit.formula
    assert any("time limit" in note for note in fit.notes)


def test_it_reports_progress_and_stops_at_an_interrupt():
    def progress(doing, done, total):
        if doing == "Learning" and 0 < done < total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lw.learn(simulated(100), "y", progress=progress)


def test_a_learnt_model_has_no_p_values_and_survives_a_pickle():
    data = simulated(150, count=3)
    fit = lw.learn(data, "y")
    assert fit.coefficients["p_value"].null_count() == len(fit.coefficients)
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.predict(data, "prediction").equals(fit.predict(data, "prediction"))
    assert copy.importance().equals(fit.importance())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"ignore": ["y"]}, "cannot be ignored"),
        ({"ignore": ["x9"]}, "no column 'x9'"),
        ({"time_limit": 0}, "positive number"),
        ({"pairs": "no"}, "pairs must be"),
        ({"weights": "x0"}, "negative"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.learn(simulated(50), "y", **options)


@needs_reference
def test_every_new_house_in_ames_gets_a_sensible_price():
    folder = REFERENCE / "prediction"
    prices = predicted(lw.learn(folder / "ames.csv.gz", "SalePrice"), folder / "ames_new.csv.gz")
    assert len(prices) == 1459
    assert 20_000 < prices.min() < prices.max() < 800_000


def test_an_exact_line_is_a_line_and_a_column_in_other_units_is_dropped():
    data = columns(80, 2).with_columns(y=1 + 2 * pl.col("x0"), twin=32 - 1.8 * pl.col("x0"))
    fit = lw.learn(data, "y")
    assert fit.formula == "y ~ x0"
    assert_close(fit.coefficients["estimate"], [1, 2], 1e-6)


@pytest.mark.usefixtures("short_samples")
@pytest.mark.parametrize("logged", [False, True])
def test_a_long_tables_level_is_that_of_all_its_rows_in_any_units_of_weight(logged, monkeypatch):
    monkeypatch.setattr(constants, "ROWS_FOR_WEIGHTED_LOGS", 100)
    rng = np.random.default_rng(0)
    # No x lies far beyond the sample's, so no row is wild, and all count in the level.
    x, deviations = rng.uniform(-2, 2, 20_000), rng.uniform(0.2, 0.4, 20_000)
    y = np.sin(2 * x) + deviations * rng.normal(size=20_000)
    data, weights = {"x": x, "y": np.exp(y) if logged else 1e5 * y}, deviations**-2
    found = [
        lw.learn(data, "y", weights=weights * unit).fitted().to_numpy() for unit in (1, 1e-12, 1e12)
    ]
    assert weights @ (found[0] - data["y"]) / weights.sum() == pytest.approx(
        0, abs=1e-9 * data["y"].std()
    )
    for other in found[1:]:
        assert other == pytest.approx(found[0], abs=1e-6 * data["y"].std())


@pytest.fixture
def short_samples(monkeypatch):
    monkeypatch.setattr(constants, "FEWEST_ROWS", 400)
    monkeypatch.setattr(constants, "MOST_ROWS", 400)


@pytest.mark.usefixtures("short_samples")
@pytest.mark.parametrize(("least", "response"), [(1e-3, "log(y) ~"), (0, "log(y + "), (-5, "y ~")])
def test_a_transform_suits_the_rows_outside_the_sample_too(least, response):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    y = np.exp(5 + x + 0.3 * rng.normal(size=20_000))
    y[0] = least
    assert lw.learn({"x": x, "y": y}, "y").formula.startswith(response)


@pytest.mark.usefixtures("short_samples")
@pytest.mark.parametrize("rare", ["rare", None])
def test_a_level_that_the_sample_missed_does_not_set_what_new_levels_get(rare):
    rng = np.random.default_rng(1)
    g = rng.choice(["a", "b", "c"], 20_000).astype(object)
    g[:3] = rare
    y = (g == "b") + 0.5 * rng.normal(size=20_000)
    y[:3] += 3
    fit = lw.learn({"g": g.tolist(), "y": y}, "y")
    found = fit.predict({"g": ["a", "b", "c", "new"]})["prediction"]
    assert found.to_list() == pytest.approx([0, 1, 0, 1 / 3], abs=0.03)


def test_a_gap_in_a_factor_counts_as_the_average_row_and_not_the_average_level():
    rng = np.random.default_rng(0)
    smokes, x = rng.random(1000) < 0.1, rng.normal(size=1000)
    data = pl.DataFrame({"g": np.where(smokes, "yes", "no"), "x": x})
    data = data.with_columns(y=10 * smokes + x + rng.normal(0, 0.1, 1000))
    found = lw.learn(data, "y").predict({"g": [None], "x": [0.0]})["prediction"]
    assert found.item() == pytest.approx(10 * smokes.mean(), abs=0.05)
