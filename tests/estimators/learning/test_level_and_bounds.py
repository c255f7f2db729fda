"""A learnt model's mean is a mean, stays within bounds, and gives no person away."""

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import KFold
from support import REFERENCE, needs_reference, noisy_line

import leastwise as lw
from leastwise.estimators.learning import constants

RNG = np.random.default_rng(0)
X, U, NOISE = RNG.normal(size=3000), RNG.uniform(size=3000), RNG.normal(size=3000)
FAR = pl.DataFrame({"x": [-50.0, 50.0, 0.0], "u": [-9.0, 9.0, None]})


@pytest.mark.parametrize(
    "target",
    [
        (U < 0.1) * np.exp(NOISE),
        (RNG.random(3000) < 0.03) * np.exp(NOISE + X / 2) * 1000,
        100 + X + NOISE + (RNG.random(3000) < 0.04) * RNG.exponential(2500, 3000),
        np.maximum(X + U + 0.2 * NOISE - 1.5, 0),
        X + NOISE > 1,
    ],
    ids=["zeros", "rare claims", "large costs", "cut off", "yes or no"],
)
def test_predictions_average_to_the_target_and_are_never_negative(target):
    fit = lw.learn(data := {"x": X, "u": U, "y": target}, "y")
    assert fit.predict(data)["prediction"].mean() == pytest.approx(target.mean(), rel=1e-9)
    assert fit.predict(FAR, "prediction")["prediction", "low"].to_numpy().min() >= 0


@pytest.mark.parametrize(
    ("unit", "bounds", "limits"),
    [(1, None, (0, 1)), (100, (0, 100), (0, 100)), (-1, None, (-2.6, 0))],
)
def test_a_share_stays_within_its_bounds_everywhere(unit, bounds, limits, tmp_path):
    data = {"x": X[:300], "u": U[:300], "y": unit / (1 + np.exp(-X - 3 * U + NOISE / 3))[:300]}
    lw.learn(data, "y", bounds=bounds).save(tmp_path / "model.json")
    fit = lw.load(tmp_path / "model.json")
    values = [
        *fit.predict(FAR, "prediction")["prediction", "low", "high"].to_numpy().ravel(),
        *fit.effects("x", at=[-50, 50])["estimate"],
        *fit.fitted(data),
    ]
    assert limits[0] <= min(values) < max(values) <= limits[1]


def test_bounds_of_none_let_a_positive_target_go_below_zero():
    data = {"x": X[:100], "y": 3 + X[:100] + NOISE[:100] / 100}
    lows = [lw.learn(data, "y", bounds=b).predict({"x": -4.0})[0, 0] for b in (None, (None, None))]
    assert lows == [0, pytest.approx(-1, abs=0.02)]


@pytest.mark.parametrize(
    ("bounds", "message"),
    [((1, 0), "least and then"), (5, "least and then"), (("a", 1), "least"), ((50, 60), "wholly")],
)
def test_bounds_that_make_no_sense_are_refused(bounds, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.learn(noisy_line(50), "y", bounds=bounds)


@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_a_target_out_of_range_is_refused(unit):
    with pytest.raises(lw.LeastwiseError, match="Change the units"):
        lw.learn({"x": X[:60], "y": (X + NOISE)[:60] * unit}, "y")


def test_a_gap_gets_no_effect_from_the_few_groups_that_always_have_it():
    country = np.arange(3000) % 150
    spend = np.where(country < 4, np.nan, X)
    effects = np.random.default_rng(1).normal(0, 8, 150)
    life = np.where(country < 4, -20, effects[country]) + np.nan_to_num(spend) + NOISE
    data = pl.DataFrame({"country": country.astype(str), "spend": spend, "life": life})
    fit, others = lw.learn(data, "life"), data.filter(country >= 4)
    blank = fit.predict(others.with_columns(spend=np.nan))["prediction"]
    assert blank.mean() == pytest.approx(others["life"].mean(), abs=0.1)


def test_noise_that_is_entered_five_times_does_not_predict_itself():
    values = np.tile(np.random.default_rng(0).normal(size=(13, 40)), 5)
    fit = lw.learn({f"x{j}": column for j, column in enumerate(values)}, "x0")
    assert fit.assess(repeats=1).scores.r_squared < 0.1


def test_a_saved_model_holds_no_rare_label_and_no_cell_of_a_column_left_out(tmp_path):
    who = np.r_[:300, :100, np.repeat([900, 901, 902], 30)]
    x, effects = X[: len(who)], np.random.default_rng(1).normal(0, 3, 1000)
    marker = [f"{value:.2f}" for value in U[: len(who)]]
    marker[7::4] = ["ring about the biopsy"] * len(marker[7::4])
    table = {"who": [f"person{k}@example.org" for k in who], "x": x, "marker": marker}
    pl.DataFrame({**table, "y": x + effects[who]}).write_csv(tmp_path / "rows.csv")
    lw.learn(tmp_path / "rows.csv", "y").save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert {k for k in who if f"person{k}@" in text} == {900, 901, 902}
    assert "biopsy" not in text
    assert "line 9 of" in text


def test_a_gap_keeps_its_effect_where_some_rows_tell_it_from_the_column_that_mostly_explains_it():
    blank = (U > 0.7) ^ (np.arange(3000) % 50 == 0)
    data = {"x": np.where(blank, np.nan, X), "u": U, "y": np.where(blank, 10, X) + NOISE / 2}
    assert lw.learn(data, "y").predict({"x": np.nan, "u": 0.2})[0, 0] == pytest.approx(10, abs=0.2)


@needs_reference
def test_wild_rows_that_are_alike_do_not_make_the_fit_diverge():
    gas = pl.read_csv(REFERENCE / "prediction" / "gas.csv.gz", infer_schema_length=None)
    training, held_out = next(KFold(5, shuffle=True, random_state=0).split(gas["y"]))
    assert lw.learn(gas[training], "y").score(gas[held_out]).r_squared > 0.8


@pytest.mark.parametrize("wide", [False, True])
def test_one_row_with_a_rare_label_does_not_set_the_prediction_for_new_levels(wide, monkeypatch):
    if wide:
        monkeypatch.setattr(constants, "MOST_VARIABLES", 1)
    g, effects = ["one person", *"bc", *"abc" * 299], np.array([3.0, 0, 4, *[-4, 0, 4] * 299])
    fit = lw.learn({"x": X[:900], "g": g, "y": X[:900] + effects + NOISE[:900] / 2}, "y")
    found = fit.predict({"x": [0.0] * 4, "g": ["a", "b", "c", "new"]})["prediction"]
    assert found.to_list() == pytest.approx([-4, 0, 4, 0], abs=0.15)
