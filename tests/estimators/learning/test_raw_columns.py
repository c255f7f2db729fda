"""`learn` takes columns as they come, and does not care what they are called."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastwise as lw
from leastwise.estimators.learning import constants, search


def rmse(fit, data, truth):
    return float(np.sqrt(np.mean((fit.predict(data)["prediction"].to_numpy() - truth) ** 2)))


def cars(count, seed):
    rng = np.random.default_rng(seed)
    power, km, make = (
        rng.uniform(40, 250, count),
        rng.integers(5, 250, count),
        rng.integers(0, 8, count),
    )
    truth = power / 20 - km / 50 + np.array([0, 5, -3, 2, 8, 1, -6, 4])[make]
    table = {
        "name": [f"make{k} model{rng.integers(10**6)}" for k in make],
        "power": [f"{value:.1f} bhp" for value in power],
        "driven": [f"{1000 * value:,} km" for value in km],
        "y": truth + 0.3 * rng.normal(size=count),
    }
    return pl.DataFrame(table), truth


@pytest.mark.parametrize("as_file", [False, True])
def test_units_and_makes_are_found_and_its_formula_can_be_fitted(as_file, tmp_path):
    data, new = cars(400, 0)[0], cars(200, 1)
    data.write_csv(tmp_path / "cars.csv")
    source = tmp_path / "cars.csv" if as_file else data
    fit = lw.learn(source, "y")
    assert fit.formula == "y ~ s(word(name, 1)) + s(number(power)) + s(number(driven))"
    assert max(rmse(fit, *new), rmse(lw.fit(fit.formula, source), *new)) < 0.12


@pytest.mark.parametrize("labels", [["S1", "S2", "S3"], ["1 year", "2 years", "10+ years"]])
def test_labels_that_only_hold_digits_stay_levels(labels):
    noise = np.random.default_rng(0).normal(size=90)
    assert (
        lw.learn({"g": labels * 30, "y": np.tile([0, 9, 3], 30) + noise}, "y").formula == "y ~ s(g)"
    )


def test_dates_that_pandas_left_as_text_give_the_model_of_the_dates():
    days = pd.date_range("2020-01-01", periods=800)
    y = 10 * np.sin(np.arange(800) / 58.1) + np.random.default_rng(0).normal(size=800)
    text, dated = (pd.DataFrame({"day": one, "y": y}) for one in (days.astype(str), days))
    found, expected = (lw.learn(one, "y", time="day") for one in (text, dated))
    new = {"day": ["2022-04-01"]}
    assert found.predict(new)[0, 0] == pytest.approx(expected.predict(new)[0, 0])
    assert found.predict(new)[0, 0] == pytest.approx(10 * np.sin(821 / 58.1), abs=1)


def stores():
    rng = np.random.default_rng(0)
    store, age = np.arange(900) % 45 + 1, rng.integers(20, 65, 900)
    truth = rng.normal(0, 5, 46)[store] + (age - 40) ** 2 / 50
    return pl.DataFrame({"store": store, "age": age, "y": truth + rng.normal(size=900)}), truth


def test_a_store_number_is_a_factor_and_an_age_a_curve():
    data, truth = stores()
    fit = lw.learn(data, "y")
    assert "s(C(store))" in fit.formula
    assert "C(age)" not in fit.formula
    assert rmse(fit, data, truth) < 0.35


@pytest.mark.parametrize("seed", range(3))
def test_an_area_that_is_mostly_zero_is_no_code(seed):
    rng = np.random.default_rng(seed)
    area = np.where(rng.random(1500) < 0.6, 0, rng.integers(300, 1000, 1500))
    y = area / 2000 + rng.normal(size=1500) * np.where(area > 0, 1.0, 0.2)
    data = pl.DataFrame({"area": area, "y": y})
    fit = lw.learn(data, "y")
    assert "C(area)" not in fit.formula
    assert not fit.predict(data)["extrapolated"].any()


def test_factors_and_numbers_overrule_every_guess():
    data = stores()[0].rename({"store": "store_id"})
    assert lw.learn(data, "y", factors="age", numbers=["store_id"], pairs=False).formula == (
        "y ~ s(store_id) + s(C(age))"
    )


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"factors": "y"}, "is the target"),
        ({"factors": "power", "numbers": "power"}, "in both factors and numbers"),
        ({"numbers": "name"}, "is not a number"),
        ({"factors": "powr"}, "Did you mean 'power'"),
    ],
)
def test_a_statement_that_cannot_hold_is_refused(keywords, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.learn(cars(50, 0)[0], "y", **keywords)


@pytest.mark.parametrize(("name", "used"), [("dose", True), ("row", False), ("No.", False)])
def test_a_column_that_runs_one_two_three_is_used_unless_it_is_called_a_row_number(name, used):
    z, noise = np.random.default_rng(0).normal(size=(2, 60))
    fit = lw.learn({name: np.arange(1, 61), "z": z, "y": np.arange(60) / 2 + z + noise}, "y")
    assert (name in fit.importance()["variable"]) == used


def test_the_position_in_a_table_sorted_by_its_target_is_no_predictor():
    z, y = np.random.default_rng(0).normal(size=(2, 60))
    assert lw.learn({"place": np.arange(60), "z": z, "y": np.sort(y)}, "y").formula == "y ~ 1"


@pytest.mark.parametrize("sampled", [False, True])
def test_all_of_two_thousand_levels_count(sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(constants, "MOST_ROWS", 4000)
    rng = np.random.default_rng(0)
    shop, x = np.arange(16_000) % 2000, rng.normal(size=16_000)
    truth = x + 3 * rng.normal(size=2000)[shop]
    data = {"shop": [f"s{k}" for k in shop], "x": x, "y": truth + rng.normal(size=16_000)}
    assert rmse(lw.learn(data, "y"), data, truth) == pytest.approx(8**-0.5, rel=0.07)


def mixed():
    rng = np.random.default_rng(0)
    x, u, v = rng.normal(size=(3, 900))
    g, h = np.arange(900) % 5, rng.integers(0, 120, 900)
    mean = 1 + np.sin(x) * (g - 2) / 2 + u * v * x / 3 + rng.normal(0, 0.3, 120)[h]
    y = np.round(np.exp(mean + 0.2 * rng.normal(size=900)))
    labels = {"g": [f"g{k}" for k in g], "h": [f"h{k}" for k in h]}
    return pl.DataFrame({"x": x, "u": u, "v": v, **labels, "y": y})


@pytest.fixture(scope="module")
def expected():
    return lw.learn(mixed(), "y").predict(mixed())["prediction"].to_numpy()


@pytest.mark.parametrize("unit", [1e-3, 7e5])
def test_the_targets_units_change_nothing(expected, unit):
    data = mixed().with_columns(pl.col("y") * unit)
    assert (data["y"] == 0).any()
    assert lw.learn(data, "y").predict(data)["prediction"].to_numpy() / unit == pytest.approx(
        expected, rel=1e-3, abs=1e-3
    )


def test_the_names_and_the_order_of_columns_and_levels_change_nothing(expected):
    data = mixed().with_columns(
        pl.col("g").replace({"g0": "z", "g3": "a"}), pl.col("h").str.reverse()
    )
    data = data.select(reversed(data.columns)).rename({"x": "zz", "v": "aa"})
    found = lw.learn(data, "y").predict(data)["prediction"].to_numpy()
    assert found == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_eliminating_a_wide_factor_gives_the_fit_of_the_whole_matrix(monkeypatch):
    data, found = mixed().drop("u", "v"), []
    monkeypatch.setattr(constants, "NEGLIGIBLE_DF", 0.0)
    monkeypatch.setattr(constants, "SIMULATED_ROWS", range(0))
    monkeypatch.setattr(search.Search, "pruned", lambda _, stage: found.append(stage.fit) or stage)
    for fewest in (100, 1000):
        monkeypatch.setattr(search.constants, "MANY_LEVELS", fewest)
        lw.learn(data, "y", surface=False)
    assert [fit.model.eliminated is None for fit in found] == [False, True]
    assert any(len(block.variables) == 2 for block in found[0].model.blocks)
    assert found[0].held_out == pytest.approx(found[1].held_out, abs=1e-4)


def test_a_dose_whose_response_rises_at_every_row_is_still_used():
    z, noise = np.random.default_rng(0).normal(size=(2, 30))
    data = {"dose": np.arange(30), "z": z, "y": 3 * np.arange(30) + noise / 2}
    assert (np.diff(data["y"]) > 0).all()
    assert lw.learn(data, "y").predict({"dose": 20, "z": 0.0})[0, 0] == pytest.approx(60, abs=0.5)


def test_levels_that_find_no_room_are_not_chosen_by_their_targets(monkeypatch):
    monkeypatch.setattr(constants, "MOST_OTHER_LEVELS", 250)
    rng = np.random.default_rng(0)
    g, h = np.arange(1500) % 500, rng.permutation(1500) % 500
    y = rng.normal(size=500)[g] + rng.normal(size=500)[h] + 0.1 * rng.normal(size=1500)
    fit = lw.learn({"g": [f"g{k}" for k in g], "h": [f"h{k}" for k in h], "y": y}, "y")
    assert fit.predict({"g": "new", "h": "new"})[0, 0] == pytest.approx(y.mean(), abs=0.1)
