"""What only a pair or a surface explains is found, and nothing else is taken for it."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.design.surfaces import matern
from leastwise.estimators.learning import constants
from leastwise.estimators.learning.joint import Joint


def table(function, count, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    columns = dict(zip("abcde", rng.uniform(-1, 1, (5, count)), strict=True))
    truth = function(**columns)
    return pl.DataFrame({**columns, "y": truth + noise * rng.normal(size=count)}), truth


def miss(fit, function):
    new, truth = table(function, 1000, seed=9)
    return float(np.sqrt(np.mean((fit.predict(new)["prediction"].to_numpy() - truth) ** 2)))


def has_surface(fit):
    return any(note.startswith("A surface") for note in fit.notes)


def product(a, b, c, **_):
    return 6 * a * b * c


def test_a_product_of_three_with_no_main_effects_is_found(tmp_path):
    data = table(product, 2500)[0]
    fit = lw.learn(data, "y")
    assert miss(fit, product) < 0.2 < 1.1 < miss(lw.learn(data, "y", surface=False), product)
    assert miss(lw.fit(fit.formula, data), product) < 0.2
    assert set(fit.importance()["variable"][:3]) == {"a", "b", "c"}
    fit.save(tmp_path / "fit.json")
    assert lw.load(tmp_path / "fit.json").predict(data).equals(fit.predict(data))


def test_a_long_tables_surface_comes_from_its_sample(monkeypatch):
    monkeypatch.setattr(constants, "MOST_ROWS", 2000)

    def function(d, **others):
        return product(**others) + np.sin(3 * d)

    assert miss(lw.learn(table(function, 8000)[0], "y"), function) < 0.25


@pytest.mark.parametrize("count", [60, 400, 2000])
@pytest.mark.parametrize(
    "function", [lambda a, **_: 0 * a, lambda a, b, c, **_: np.sin(3 * a) + b + c**2]
)
def test_noise_and_sums_of_curves_get_no_surface(function, count):
    assert not has_surface(lw.learn(table(function, count)[0], "y"))


def test_a_share_that_is_often_at_its_ends_never_passes_them():
    def share(**columns):
        return np.clip(50 + 60 * product(**columns), 0, 100)

    fit = lw.learn(table(share, 2500, noise=0)[0], "y")
    found = fit.predict(table(share, 500, seed=3)[0], "prediction")
    assert (found["low"].min(), found["high"].max()) == (0, 100)
    assert miss(fit, share) < 4


def test_the_joint_fit_and_its_held_out_predictions_are_those_of_one_large_ridge(monkeypatch):
    made, usual = [], Joint.of
    monkeypatch.setattr(Joint, "of", lambda *given: made.append(given) or usual(*given))
    data = table(lambda a, b, c, d, **_: 3 * a * b * c + d, 150)[0]
    lw.learn(data, "y", weights=np.random.default_rng(0).uniform(1, 3, 150))
    fit, geometry, _ = made[0]
    joint, y, weights = usual(fit, geometry, 40), fit.response, fit.model.weights
    ridge, held_out = joint.best(y)

    active, centres = fit.posterior.active, joint.surface.centres
    basis = matern(geometry.coordinates @ geometry.metric, centres)[0]
    columns = np.hstack([fit.model._dense[active].T, basis])
    penalty = np.diag(np.append(1 / fit.posterior.prior[active], np.zeros(40)))
    penalty[-40:, -40:] = ridge * (matern(centres, centres)[0] + 1e-5 * np.eye(40))

    def solved(used):
        weighted = columns.T * weights * used
        return np.linalg.solve(weighted @ columns + penalty, weighted @ y)

    assert held_out == pytest.approx(
        [x @ solved(1 - own) for x, own in zip(columns, np.eye(150), strict=True)], abs=2e-3
    )
    folds, everyone = np.arange(150) % 3, np.ones(150, bool)
    chosen, (_, by_folds) = joint.best_by_folds(y, ridge, folds, everyone)
    expected = np.choose(folds, [columns @ solved(folds != fold) for fold in range(3)])
    assert (chosen, by_folds) == (ridge, pytest.approx(expected, abs=5e-3))
    mean, found, _ = joint.solution(y, ridge)
    assert fit.model.fitted(mean) + basis @ found.weights == pytest.approx(
        columns @ solved(1), abs=2e-3
    )


@pytest.mark.parametrize("size", [5, 200, 20_000])
@pytest.mark.parametrize("count", [2000, 6000])
def test_a_rare_pair_is_found_however_large_it_is(size, count):
    rng = np.random.default_rng(0)
    x, holiday = rng.uniform(0, 10, count), rng.random(count) < 0.03
    y = 50 + x + rng.normal(size=count) + size * holiday * (x > 5)
    fit = lw.learn({"x": x, "holiday": holiday, "y": y}, "y")
    found = fit.predict({"x": [2.0, 8.0], "holiday": [True, True]})["prediction"].to_list()
    assert found == pytest.approx([52, 58 + size], abs=1 + size / 10)


@pytest.mark.parametrize("count", [300, 6000])
def test_mistyped_targets_stay_wild(count):
    def function(a, b, **_):
        return np.sin(3 * a) + b

    data = table(function, count)[0]
    fit = lw.learn(data.with_columns(y=pl.col("y") + 500 * (pl.int_range(count) % 35 == 0)), "y")
    new, truth = table(function, 500, seed=1)
    assert np.std(fit.predict(new, scale="original")["prediction"].to_numpy() - truth) < 0.12


@pytest.mark.parametrize("seed", range(3))
def test_copies_of_a_mistyped_row_do_not_vouch_for_each_other(seed):
    def line(a, **_):
        return 2 * a

    data = table(line, 400, seed)[0].with_row_index("unit")
    data = pl.concat([data.with_columns(y=pl.col("y") + 30 * (pl.col("unit") % 100 == 0))] * 3)
    new, truth = table(line, 500, seed=9)
    found = lw.learn(data, "y", groups="unit").predict(new, scale="original")["prediction"]
    assert np.std(found.to_numpy() - truth) < 0.2


def test_stated_bounds_overrule_an_end_that_many_rows_share():
    data = table(lambda **columns: np.maximum(5 + product(**columns), 4), 1500, noise=0)[0]
    assert lw.learn(data, "y", bounds=(0, None)).predict(data, "prediction")["low"].min() < 4


def test_the_order_of_the_rows_does_not_move_a_surface():
    data = table(product, 450)[0]
    found, expected = (
        lw.learn(one, "y").predict(data)["prediction"] for one in (data.reverse(), data)
    )
    assert found.to_list() == pytest.approx(expected.to_list(), abs=1e-3)


@pytest.mark.parametrize("beyond", [0.6, 0.98, 0.993])
def test_a_threshold_is_a_step_in_a_curve_even_near_the_end(beyond):
    def function(a, b, **_):
        return a + 50 * (b > beyond)

    fit = lw.learn(table(function, 2000)[0], "y")
    found = fit.predict(
        {"a": [0, 0], "b": [beyond - 0.006, beyond + 0.006], "c": 0, "d": 0, "e": 0}
    )
    assert found["prediction"].to_list() == pytest.approx([0, 50], abs=1)
    assert not has_surface(fit)


@pytest.mark.parametrize("how", ["copies", "groups"])
def test_no_term_gains_by_reciting_groups(how):
    def line(a, **_):
        return a

    data = pl.concat([table(line, 150, noise=1)[0].with_row_index("unit")] * 10)
    keywords = {"ignore": "unit"}
    if how == "groups":
        wobble = 0.1 * np.random.default_rng(1).normal(size=1500)
        data, keywords = data.with_columns(y=data["y"] + wobble), {"groups": "unit"}
    plain = lw.fit("y ~ a + b + c + d + e", data)
    assert miss(lw.learn(data, "y", **keywords), line) < 1.05 * miss(plain, line)


def test_idle_columns_do_not_hide_a_surface_among_few_rows():
    def with_idle(data):
        idle = np.random.default_rng(len(data)).uniform(-1, 1, (5, len(data)))
        return data.hstack(pl.DataFrame(dict(zip("fghij", idle, strict=True))))

    fit, (new, truth) = (
        lw.learn(with_idle(table(product, 700)[0]), "y"),
        table(product, 900, seed=9),
    )
    assert np.std(fit.predict(with_idle(new))["prediction"].to_numpy() - truth) < 0.45
