import mpmath
import numpy as np
import pytest
from optimality import PENALTIES, assert_optimal, multiples
from scipy import sparse

from leastwise.solvers.penalties import Penalty, path, strengths
from leastwise.solvers.wide_table import WideTable

SHAPES = ["plain", "units", "a few huge", "spectra", "copies", "counts", "no intercept"]


def wide(shape, rows=30, columns=400):
    """Return a weighted table with some rows left out, and its covariance."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    x[:, 1:] += 0.7 * x[:, :-1]
    if shape == "spectra":
        x = x[:, :3] @ rng.normal(size=(3, columns)).cumsum(axis=1) + x / 100
    if shape == "copies":
        x[:, 200:300], x[:, 7], x[10] = x[:, :100], 5.0, x[11]
    if shape == "counts":
        x = rng.poisson(0.1, x.shape) * rng.uniform(1, 2, x.shape)
        x[:, 3] = 1e4 + rng.normal(size=rows)
    y = x[:, ::40].sum(axis=1) + rng.normal(size=rows)
    if shape == "units":
        x *= np.logspace(-6, 6, columns)
    if shape == "a few huge":
        x[:, :3] *= [1e3, 1e5, 1e8]
    weights = rng.uniform(0.5, 2, rows) * (np.arange(rows) % 9 > 0)
    intercept, both = shape != "no intercept", np.column_stack([x, y])
    both = both - intercept * both[1]
    both = both - intercept * np.average(both, axis=0, weights=weights)
    stored = sparse.csr_array(x.T) if shape == "counts" else x.T.copy()
    table = WideTable(stored, y, weights, intercept, np.zeros(columns), np.full(columns, 1e-14))
    return table, both.T @ (both * weights[:, None]) / weights.sum()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("penalty", [*PENALTIES, Penalty("elastic-net", 0.002)], ids=str)
def test_a_wide_path_is_optimal_and_equals_the_square_one(shape, penalty):
    table, covariance = wide(shape)
    grid = strengths(penalty, table, table.n, count=25)
    np.testing.assert_allclose(grid, strengths(penalty, covariance, table.n, count=25), rtol=1e-10)
    found, spreads = path(penalty, table, grid), np.sqrt(covariance.diagonal())
    for strength, estimates in zip(grid, found, strict=True):
        assert_optimal(penalty, covariance, strength, estimates)
    gaps = (found - path(penalty, covariance, grid)) * spreads[:-1] / spreads[-1]
    assert np.abs(gaps).max() < 1e-8
    for strength in (grid[17], grid[-1] / 100):
        assert_optimal(penalty, covariance, strength, path(penalty, table, [strength])[0])


@pytest.mark.parametrize("rows", [2, 3])
@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_columns_that_differ_only_by_rounding_do_not_stall_a_path(rows, penalty):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(300, rows)) + 1e3, rng.normal(size=rows)
    table = WideTable(x, y, np.ones(rows), True, np.zeros(300), np.full(300, 1e-14))
    covariance, grid = np.cov(x, y, bias=True), [*strengths(penalty, table, rows, count=9), 1e-20]
    for strength, estimates in zip(grid, path(penalty, table, grid), strict=True):
        assert_optimal(penalty, covariance, strength, estimates)


@pytest.mark.parametrize("shape", ["plain", "a few huge", "spectra", "copies", "counts"])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("strength", [1.0, 1e-4, 1e-9])
def test_wide_ridge_has_ten_digits(shape, standardize, strength):
    table, covariance = wide(shape, rows=14, columns=300)
    penalty = Penalty("ridge", standardize=standardize)
    varies, used = covariance.diagonal()[:-1] > 0, table.weights > 0
    x = (table.columns.toarray() if table.is_sparse else table.columns)[varies][:, used]
    with mpmath.workdps(60):
        exact = np.vectorize(mpmath.mpf)
        shares = exact(table.weights[used])
        shares /= shares.sum()
        x, y = exact(x), exact(table.response[used])
        x, y = x - (x @ shares)[:, None], y - y @ shares
        scaled = x / exact(multiples(penalty, covariance, strength)[1][varies])[:, None]
        duals = mpmath.lu_solve((scaled.T @ x + np.diag(1 / shares)).tolist(), y.tolist())
        expected = (scaled @ np.array(list(duals))).astype(float)
    found, spreads = path(penalty, table, [strength])[0][varies], np.sqrt(covariance.diagonal())
    errors, sizes = (found - expected) * spreads[:-1][varies], expected * spreads[:-1][varies]
    assert np.abs(errors).max() < 1e-10 * np.abs(sizes).max()
