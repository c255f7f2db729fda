import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import leastwise as lw
from leastwise.estimators.robust import huber

KINDS = ["plain", "weighted", "tied", "sorted", "fanning", "leverage", "rare levels"]


def loss(residuals, delta):
    sizes = np.abs(residuals)
    return np.where(sizes <= delta, sizes**2, 2 * delta * sizes - delta**2).sum()


def weighted(table, design, fit):
    root = table["w"].sqrt().to_numpy()
    residuals = table["y"].to_numpy() - design @ fit.coefficients["estimate"].to_numpy()
    return design * root[:, None], residuals * root


@pytest.mark.parametrize(
    ("name", "formula", "weights"),
    [
        ("stackloss", "stack.loss ~ Air.Flow + Water.Temp + Acid.Conc.", None),
        ("elements", "K ~ MP + X + r + block", None),
        ("weighted", "K ~ MP + X + r + block", "Z"),
    ],
)
def test_huber_matches_a_converged_rlm(answers, dataset, name, formula, weights):
    fit, rlm = lw.fit(formula, dataset(name), loss="huber", weights=weights), answers["huber"][name]
    assert_allclose(fit.coefficients["estimate"], rlm["estimates"], rtol=1e-8)
    assert_allclose(fit.coefficients["std_error"], rlm["std_errors"], rtol=1e-8)
    assert_allclose(fit.influence()["weight"], rlm["weights"], rtol=1e-8)
    assert_allclose(fit.statistics.scale, rlm["scale"], rtol=1e-8)


@pytest.mark.parametrize("n", [41, 40_000])
@pytest.mark.parametrize("kind", KINDS)
def test_clipped_residuals_balance_at_a_delta_from_their_exact_median(problem, kind, n):
    table, design = problem(kind, n)
    fit = lw.fit("y ~ .", table, loss="huber", weights="w")
    design, residuals = weighted(table, design, fit)
    delta = 1.345 * np.median(np.abs(residuals)) / 0.6745
    assert_allclose(fit.statistics.delta, delta, rtol=1e-9)
    assert_allclose(fit.statistics.objective, loss(residuals, delta), rtol=1e-9)
    balance = np.clip(residuals / delta, -1, 1) @ design / np.linalg.norm(design, axis=0)
    assert np.abs(balance).max() < 1e-9 * np.sqrt(n)


@pytest.mark.parametrize("delta", [1e-4, 0.3, 5])
@pytest.mark.parametrize("kind", [*KINDS, "binary", "mostly exact"])
def test_a_stated_delta_minimises_the_stated_loss(problem, kind, delta):
    table, design = problem(kind, 150)
    fit = lw.fit("y ~ .", table, loss="huber", delta=delta, weights="w")
    design, residuals = weighted(table, design, fit)
    # The loss is convex, so a general minimiser that starts here improves on any other point.
    best = minimize(
        lambda change: loss(residuals - design @ change, delta) / delta,
        np.zeros(design.shape[1]),
        jac=lambda change: -2 * np.clip((residuals - design @ change) / delta, -1, 1) @ design,
        tol=1e-12,
    )
    assert fit.statistics.delta == delta
    assert_allclose(fit.statistics.objective, best.fun * delta, rtol=1e-10)


def test_a_delta_beyond_every_residual_gives_least_squares(problem):
    table, _ = problem("weighted", 80)
    fit = lw.fit("y ~ .", table, loss="huber", delta=1e200, weights="w")
    squares = lw.fit("y ~ .", table, weights="w")
    for column in ("estimate", "std_error"):
        assert_allclose(fit.coefficients[column], squares.coefficients[column], rtol=1e-12)


def test_a_scale_that_shrinks_to_zero_leaves_the_line_that_most_rows_lie_on():
    folder = Path(__file__).parents[2] / "cases" / "huber-zero-scale"
    case = json.loads((folder / "case.json").read_text())
    fit = lw.fit(case["formula"], folder / "data.csv", **case["options"])
    assert_allclose(fit.coefficients["estimate"], case["expect"]["estimates"], rtol=1e-13)
    assert (fit.statistics.n, fit.statistics.scale) == (case["expect"]["n"], 0)
    assert fit.coefficients["std_error"].is_null().all()
    assert "exactly on the fit" in fit.notes[0]
    assert_allclose(fit.influence()["weight"], np.arange(15) != 6, atol=1e-13)


def test_a_huber_fit_that_does_not_converge_is_an_error(problem, monkeypatch):
    monkeypatch.setattr(huber, "_MAX_STEPS", 2)
    with pytest.raises(lw.LeastwiseError, match="did not converge"):
        lw.fit("y ~ a", problem("plain", 50)[0], loss="huber")


@pytest.mark.parametrize("seed", range(4))
def test_a_mostly_zero_response_gets_no_errors_made_of_rounding(seed):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=2000), rng.choice(list("abcdefghijkl"), 2000)
    y = np.where(rng.random(2000) < 0.7, 0, np.exp(1 + x + rng.normal(size=2000)))
    fit = lw.fit("y ~ x + g", {"x": x, "y": y, "g": g}, loss="huber")
    assert (fit.statistics.scale, fit.coefficients["p_value"].count()) == (0, 0)
    assert "exactly on the fit" in fit.notes[-1]


def _p_values_of_true_nulls(delta, seeds):
    for seed in range(seeds):
        columns = np.random.default_rng(seed).normal(size=(4, 200))
        fit = lw.fit("y ~ .", dict(zip("abcy", columns, strict=True)), loss="huber", delta=delta)
        assert fit.coefficients["p_value"].count() or "too few rows lie" in fit.notes[-1]
        yield from fit.coefficients["p_value"].drop_nulls()


@pytest.mark.parametrize("delta", [0.15, 0.3])
def test_intervals_under_a_small_delta_cover(delta):
    p_values = np.array(list(_p_values_of_true_nulls(delta, 150)))
    assert len(p_values) >= 580
    assert 0.025 <= np.mean(p_values < 0.05) <= 0.09


@pytest.mark.parametrize("delta", [0.01, 0.07])
def test_errors_are_withheld_where_only_luck_brings_enough_rows_within_delta(delta):
    assert list(_p_values_of_true_nulls(delta, 40)) == []
