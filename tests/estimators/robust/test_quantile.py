import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import leastwise as lw
from leastwise.estimators.robust import quantile as solver

KINDS = [
    *("plain", "weighted", "tied", "binary", "sorted"),
    *("fanning", "leverage", "rare levels", "mostly exact"),
]


def assert_optimal(table, design, quantile):
    fit = lw.fit("y ~ .", table, loss="quantile", quantile=quantile, weights="w")
    weights = table["w"].to_numpy()
    y, design = table["y"].to_numpy() * weights, design * weights[:, None]
    dual = linprog(-y, A_eq=design.T, b_eq=0 * design[0], bounds=(quantile - 1, quantile))
    residuals = y - design @ fit.coefficients["estimate"].to_numpy()
    assert_allclose(residuals @ (quantile - (residuals < 0)), -dual.fun, rtol=1e-9)
    assert_allclose(fit.statistics.objective, -dual.fun, rtol=1e-9)
    assert np.count_nonzero(np.abs(residuals) < 1e-11) >= design.shape[1]


@pytest.mark.parametrize(("n", "quantile"), [(12, 0.5), (60, 0.25), (200, 0.02), (300, 0.9)])
@pytest.mark.parametrize("kind", KINDS)
def test_a_quantile_fit_is_an_optimal_vertex_of_the_linear_programme(problem, kind, n, quantile):
    assert_optimal(*problem(kind, n, seed=n), quantile)


@pytest.mark.parametrize("quantile", [0.1, 0.5])
@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_that_holds_few_of_the_rows_is_still_optimal(problem, monkeypatch, kind, quantile):
    monkeypatch.setattr(solver, "_LEAST_ROWS", 50)
    monkeypatch.setattr(solver, "_NEAR_ROWS_PER_COLUMN", 10)
    monkeypatch.setattr(solver, "_TAIL_ROWS", 3)
    assert_optimal(*problem(kind, 2000), quantile)


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
@pytest.mark.parametrize(
    ("name", "formula", "weights"),
    [
        ("engel", "foodexp ~ income", None),
        ("elements", "K ~ MP + r", None),
        ("weighted", "K ~ MP + r", "Z"),
    ],
)
def test_quantile_fits_match_quantreg(answers, dataset, name, formula, weights, quantile):
    fit = lw.fit(formula, dataset(name), loss="quantile", quantile=quantile, weights=weights)
    rq = answers["quantile"][name][str(quantile)]
    assert_allclose(fit.coefficients["estimate"], rq["estimates"], rtol=1e-11)
    # quantreg takes an absolute 1.5e-8 off each row's spacing.
    assert_allclose(fit.coefficients["std_error"], rq["std_errors"], rtol=1e-6)


@pytest.mark.parametrize("tied", [False, True])
def test_each_of_many_levels_gets_its_own_median(tied):
    rng = np.random.default_rng(1)
    sizes = 2 * (3000 // np.arange(1, 201) ** 1.5).astype(int) + 1
    codes = np.repeat(np.arange(200), sizes)
    y = rng.standard_t(3, len(codes)) * (1 + codes % 5)
    table = pl.DataFrame({"g": codes, "y": y.round() if tied else y})
    fit = lw.fit("y ~ 0 + C(g)", table, loss="absolute")
    medians = table.group_by("g").median().sort("g")["y"]
    assert_allclose(fit.coefficients["estimate"], medians, atol=1e-12)


def test_whole_weights_repeat_rows(problem):
    table = problem("plain", 70)[0].with_columns(w=pl.int_range(70) % 4)
    fit = lw.fit("y ~ a + b", table, loss="absolute", weights="w")
    repeated = lw.fit("y ~ a + b", table[np.repeat(np.arange(70), table["w"])], loss="absolute")
    assert_allclose(fit.coefficients["estimate"], repeated.coefficients["estimate"], rtol=1e-12)


def test_standard_errors_follow_a_variance_that_is_not_constant():
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 5, 50_000)
    fit = lw.fit("y ~ x", {"x": x, "y": (0.2 + x) * rng.normal(size=len(x))}, loss="absolute")
    design = np.column_stack([np.ones_like(x), x])
    bread = np.linalg.inv(design.T / (np.sqrt(2 * np.pi) * (0.2 + x)) @ design)
    asymptotic = np.sqrt(np.diag(bread @ design.T @ design @ bread) / 4)
    assert_allclose(fit.coefficients["std_error"], asymptotic, rtol=0.1)


def test_a_level_of_one_row_has_an_estimate_and_no_error(problem):
    table = problem("plain", 200)[0].with_columns(g=pl.Series(["u", "v"] * 99 + ["v", "z"]))
    fit = lw.fit("y ~ a + g", table, loss="absolute")
    assert fit.coefficients["estimate"].null_count() == 0
    assert fit.coefficients["std_error"].is_null().to_list() == [False, False, False, True]
    assert "rare level" in fit.notes[0]


def test_a_quantile_within_a_mass_of_ties_has_no_errors():
    rng = np.random.default_rng(3)
    table = {"x": rng.normal(size=20_000), "y": rng.poisson(3, 20_000)}
    fit = lw.fit("y ~ x", table, loss="absolute")
    assert_allclose(fit.coefficients["estimate"], [3, 0], atol=1e-13)
    assert fit.coefficients["std_error"].is_null().all()
    assert "tied" in fit.notes[0]


def test_the_seed_fixes_the_choice_among_equally_good_fits():
    table = {"y": np.arange(40.0), "g": np.arange(40) % 10}
    first, again = (lw.fit("y ~ C(g)", table, loss="absolute", seed=5) for _ in range(2))
    assert first.coefficients.equals(again.coefficients)
    assert_allclose(first.statistics.objective, 10 * (15 + 5 + 5 + 15) / 2, rtol=1e-13)


def test_a_quantile_fit_that_does_not_converge_is_an_error(problem, monkeypatch):
    monkeypatch.setattr(solver, "_MAX_PASSES", 1)
    with pytest.raises(lw.LeastwiseError, match="did not converge"):
        lw.fit("y ~ a + b", problem("fanning", 20_000)[0], loss="quantile", quantile=0.9)


def test_a_small_groups_interval_covers_though_two_of_its_rows_tell_the_density():
    rng, treated = np.random.default_rng(0), 1.0 * (np.arange(400) < 20)
    tables = ({"x": treated, "y": rng.normal(size=400)} for _ in range(150))
    effects = (lw.fit("y ~ x", table, loss="quantile", quantile=0.9)["x"] for table in tables)
    assert np.mean([effect.low <= 0 <= effect.high for effect in effects]) >= 0.91
