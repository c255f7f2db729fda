import json
from pathlib import Path

import mpmath
import numpy as np
import pytest
from optimality import KINDS, PENALTIES, assert_optimal, multiples
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso, Ridge

from leastwise.errors import LeastwiseError
from leastwise.solvers.penalties import Penalty, active_set, path, strengths

GLMNET = json.loads((Path(__file__).parent / "answers.json").read_text())["glmnet"]


def covariance_of(x, y):
    both = np.column_stack([x, y])
    both = both - both.mean(axis=0)
    return both.T @ both / len(y)


def table(shape, seed=0):
    rng = np.random.default_rng(seed)
    rows, columns = {"wide": (30, 200), "square": (30, 29)}.get(shape, (120, 12))
    x = rng.normal(size=(rows, columns))
    x[:, 1:] += 0.7 * x[:, :-1]
    if shape == "collinear":
        x[:, :4] = np.eye(4)[rng.integers(4, size=rows)]
        x[:, 6], x[:, 7], x[:, 8] = x[:, 5], 0.0, x[:, 9] - x[:, 10]
    if shape == "powers":
        t = rng.uniform(2, 4, rows)
        x[:, :4] = np.column_stack([t, t**2, np.sqrt(t), np.log(t)])
    y = x[:, ::5].sum(axis=1) + np.sin(3 * x[:, 0]) + rng.normal(size=rows)
    return (x * np.logspace(-6, 6, columns) if shape == "units" else x), y


@pytest.mark.parametrize("shape", ["plain", "collinear", "powers", "units", "square", "wide"])
@pytest.mark.parametrize("penalty", [*PENALTIES, Penalty("elastic-net", 0.01)], ids=str)
def test_every_point_of_a_path_meets_the_optimality_conditions(shape, penalty):
    x, y = table(shape)
    covariance = covariance_of(x, y)
    grid = strengths(penalty, covariance, len(y))
    assert len(grid) == 100
    assert (np.diff(grid) < 0).all()
    for strength, estimates in zip(grid, path(penalty, covariance, grid), strict=True):
        assert_optimal(penalty, covariance, strength, estimates)
    for strength in (grid[70], 0.0):
        assert_optimal(penalty, covariance, strength, path(penalty, covariance, [strength])[0])


@pytest.mark.parametrize("shape", ["plain", "collinear", "powers", "units"])
@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_a_path_runs_from_almost_no_fit_to_almost_least_squares(shape, penalty):
    x, y = table(shape)
    covariance, centred = covariance_of(x, y), x - x.mean(axis=0)
    first, *_, last = path(penalty, covariance, strengths(penalty, covariance, len(y))) @ centred.T
    unit = centred / np.maximum(x.std(axis=0), 1e-300)
    fitted = unit @ np.linalg.lstsq(unit, y, rcond=1e-10)[0]
    assert np.linalg.norm(first) < 2e-3 * np.linalg.norm(fitted)
    assert np.linalg.norm(last - fitted) < 3e-3 * np.linalg.norm(fitted)


@pytest.mark.parametrize("shape", ["plain", "units"])
@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_estimates_have_ten_digits(shape, penalty):
    covariance = covariance_of(*table(shape))
    grid = strengths(penalty, covariance, 120)[20::26]
    for strength, estimates in zip(grid, path(penalty, covariance, grid), strict=True):
        (active,), (l1, l2) = estimates.nonzero(), multiples(penalty, covariance, strength)
        matrix = (covariance[:-1, :-1] + np.diag(l2))[np.ix_(active, active)]
        target = (covariance[:-1, -1] - l1 * np.sign(estimates))[active]
        with mpmath.workdps(80):
            exact = [float(value) for value in mpmath.lu_solve(matrix.tolist(), target.tolist())]
        np.testing.assert_allclose(estimates[active], exact, rtol=1e-10)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("strength", [10, 1, 0.01])
def test_diabetes_matches_scikit_learn(standardize, strength):
    x, y = load_diabetes(return_X_y=True, scaled=False)
    scale = x.std(axis=0) if standardize else 1
    peers = {"lasso": Lasso(strength, tol=1e-14, max_iter=10**6), "ridge": Ridge(strength * len(y))}
    for kind, peer in peers.items():
        ours = path(Penalty(kind, standardize=standardize), covariance_of(x, y), [strength])
        np.testing.assert_allclose(ours[0], peer.fit(x / scale, y).coef_ / scale, rtol=1e-6)


@pytest.mark.parametrize("answer", GLMNET, ids=lambda a: f"{a['mix']}-{a['standardize']}")
def test_diabetes_matches_glmnet(answer):
    covariance = covariance_of(*load_diabetes(return_X_y=True, scaled=False))
    penalty = Penalty("elastic-net", answer["mix"], answer["standardize"])
    ours = path(penalty, covariance, answer["strengths"])
    np.testing.assert_allclose(ours, answer["estimates"], rtol=1e-6)


@pytest.mark.parametrize("shape", ["plain", "collinear", "wide"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_path_scales_with_the_units_of_the_response_and_the_columns(shape, kind):
    def estimates(x, y):
        covariance, penalty = covariance_of(x, y), Penalty(kind)
        return path(penalty, covariance, strengths(penalty, covariance, len(y)))

    x, y = table(shape)
    units = np.logspace(-30, 30, x.shape[1])
    for unit in (1e-30, 7.3, 1e30):
        scaled = estimates(x * units, y * unit) * units / unit
        np.testing.assert_allclose(scaled, estimates(x, y), rtol=1e-8, atol=1e-10)


def test_of_two_equal_columns_the_lasso_takes_the_first_and_the_others_share():
    covariance = covariance_of(*table("collinear"))
    lasso, ridge, net = (path(Penalty(kind), covariance, [0.01])[0] for kind in KINDS)
    assert lasso[5] > 0 == lasso[6]
    assert ridge[5] == pytest.approx(ridge[6], rel=1e-10)
    assert net[5] == pytest.approx(net[6], rel=1e-10)
    assert lasso[7] == ridge[7] == net[7] == 0


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_nothing_to_fit_gives_zeros(penalty):
    x, y = table("plain")
    for columns, response in ((x, 0 * y), (0 * x, y), (x[:, :0], y)):
        covariance = covariance_of(columns, response)
        grid = strengths(penalty, covariance, len(y), count=5)
        assert (grid > 0).all()
        assert np.array_equal(path(penalty, covariance, grid), np.zeros((5, columns.shape[1])))


def test_a_fit_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(active_set, "follow", lambda *_: False)
    with pytest.raises(LeastwiseError, match="did not converge"):
        path(Penalty("lasso"), covariance_of(*table("plain")), [0.1])
