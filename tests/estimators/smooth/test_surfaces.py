"""s(a, b, c, ...) in a formula."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.design.surfaces import matern
from leastwise.estimators.smooth import metric


def rows(count, seed):
    rng = np.random.default_rng(seed)
    a, b, c, idle, x = rng.uniform(-1, 1, (5, count))
    g = rng.choice(["p", "q", "r"], count)
    truth = 5 + 2 * x + 6 * a * b * c * np.where(g == "q", 1.5, 1.0)
    columns = {"a": a, "b": b, "c": c, "idle": idle, "x": x, "g": g, "truth": truth}
    return pl.DataFrame({**columns, "y": truth + 0.3 * rng.normal(size=count)})


TRAIN, NEW = rows(2000, 0), rows(1000, 1)


@pytest.fixture(scope="module")
def fit():
    return lw.fit("y ~ x + s(a, b, c, idle, g)", TRAIN)


def miss(fit):
    return float(np.sqrt(((fit.predict(NEW)["prediction"] - NEW["truth"]) ** 2).mean()))


def test_the_basis_is_materns_function_of_the_distance():
    positions, centres = np.random.default_rng(0).normal(size=(2, 7, 3))
    distances = np.linalg.norm(positions[:, None] - centres, axis=2)
    assert matern(positions, centres)[0] == pytest.approx((1 + distances) * np.exp(-distances))


def test_the_metric_moves_down_the_gradient_of_the_penalised_error():
    rng = np.random.default_rng(0)
    positions, y, weights = rng.normal(size=(40, 3)), rng.normal(size=40), rng.uniform(1, 2, 40)
    y -= np.average(y, weights=weights)

    def error(at):
        basis = matern(at, at[:10])[0]
        penalty, basis = 0.5 * basis[:10], basis - np.average(basis, axis=0, weights=weights)
        best = np.linalg.solve(basis.T * weights @ basis + penalty, basis.T * weights @ y)
        return weights @ (y - basis @ best) ** 2 + best @ penalty @ best

    steps = 1e-5 * np.eye(120).reshape(120, 40, 3)
    downhill = [(error(positions - step) - error(positions + step)) / 4e-5 for step in steps]
    found = metric._slopes(positions.astype(np.float32), 10, y, weights, 0.5)[0]
    assert found.ravel() == pytest.approx(downhill, abs=2e-3)


def test_it_finds_a_product_of_three_that_no_pairs_can(fit):
    pairs = lw.fit("y ~ x + s(a, b) + s(a, c) + s(b, c)", TRAIN)
    assert miss(fit) < 0.25 < 1.2 < miss(pairs)


def test_the_ordinary_terms_keep_their_meaning_and_their_errors(fit):
    intercept, slope = fit.coefficients.head(2).iter_rows(named=True)
    assert intercept["estimate"] == pytest.approx(
        TRAIN["y"].mean() - 2 * TRAIN["x"].mean(), abs=0.01
    )
    assert slope["low"] < 2 < slope["high"]
    assert slope["std_error"] == pytest.approx(0.3 / np.sqrt(2000 / 3), rel=0.25)


def test_its_bands_cover_the_truth(fit):
    found = fit.predict(NEW, "confidence")
    assert 0.8 < NEW["truth"].is_between(found["low"], found["high"]).mean() < 0.995


def test_it_says_which_columns_it_uses_and_what_share_it_carries(fit):
    parts = fit.contributions(TRAIN)
    share = np.cov(parts["s(a, b, c, idle, g)"], parts.sum_horizontal())[1]
    assert f"carries {share[0] / share[1]:.0%} of" in str(fit)
    assert "'a', 'b', 'c', 'idle', 'g'" in fit.notes[-1]


def test_a_saved_one_predicts_the_same_also_for_gaps_and_new_levels(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    odd = NEW.with_columns(a=pl.when(pl.col("b") > 0).then("a"), g=pl.col("g").replace("p", "new"))
    found = lw.load(tmp_path / "fit.json").predict(odd, "prediction")
    assert found.equals(fit.predict(odd, "prediction"))
    assert not found["high"].has_nulls()


def test_a_row_of_little_weight_has_little_say():
    spoilt = pl.int_range(pl.len()) % 4 == 0
    data = TRAIN.with_columns(
        y=pl.col("y") + 30 * spoilt, w=pl.when(spoilt).then(1e-6).otherwise(1)
    )
    assert miss(lw.fit("y ~ x + s(a, b, c, g)", data, weights="w")) < 0.25


def test_it_needs_no_curves_beside_it_and_takes_a_count_of_centres():
    fit = lw.fit("y ~ x + a + b + c + s(a, b, c, k=60)", TRAIN)
    assert miss(fit) < miss(lw.fit("y ~ x + a + b + c", TRAIN)) / 2
    assert 20 < fit._model.description.effective_df["s(a, b, c, k=60)"] < 60


@pytest.mark.parametrize("seed", range(4))
def test_many_small_levels_do_not_make_signal_of_noise(seed):
    a, b, y = np.random.default_rng(seed).normal(size=(3, 600))
    data = {"a": a, "b": b, "g": [f"g{k % 200}" for k in range(600)], "y": y}
    assert lw.fit("y ~ s(a, b, g)", data).statistics.sigma == pytest.approx(y.std(), rel=0.04)
