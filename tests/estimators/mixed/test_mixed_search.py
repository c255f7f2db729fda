"""The search for the variances: that it finds the best, whatever the units, or says why not."""

import numpy as np
import polars as pl
import pytest
from estimators.mixed.groups import FOLDER, PLOTS, covariance_of, design, restricted_deviance
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from support import assert_close

import leastwise as lw
from leastwise.estimators.mixed import sums
from leastwise.solvers.mixed import search

SLOPED = "y ~ x + z + (x | plot) + (1 | rater)"


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from(["|", "||"]), st.sampled_from([0.0, 0.3, 30.0]))
def test_no_nearby_variances_are_likelier(seed, bar, spread):
    rng, terms = np.random.default_rng(seed), ["Intercept", "x"]
    g, x = np.append(np.arange(18) % 6, rng.integers(0, 8, 20)), rng.normal(size=38)
    y = (
        rng.normal(size=38)
        + spread * rng.normal(size=8)[g]
        + rng.choice([0, 1]) * x * rng.normal(size=8)[g]
    )
    data = pl.DataFrame({"y": y, "x": x, "g": g})
    fit, z = lw.fit(f"y ~ x + (x {bar} g)", data), design(data, "g", terms, range(8))

    def deviance(p):
        root = np.array([[p[0], 0], [p[1] * (bar == "|"), p[2]]])
        whole = z @ np.kron(np.eye(8), root @ root.T) @ z.T + np.eye(38) * p[3] ** 2
        return restricted_deviance(y, np.array([np.ones(38), x]).T, whole)

    root = np.linalg.cholesky(covariance_of(fit, "g", terms) + 1e-11 * np.eye(2))
    found = np.array([*root[np.tril_indices(2)], fit.statistics.sigma])
    assert_close(deviance(found), -2 * fit.statistics.log_likelihood, 1e-8)
    assert minimize(deviance, found + 0.01).fun > deviance(found) - 1e-6


@pytest.mark.parametrize(("origin", "unit"), [(0, 1e-9), (0, 1e9), (2000, 1), (1.7e9, 1000)])
def test_a_slopes_origin_and_units_change_nothing(origin, unit, solver):
    want = lw.fit(SLOPED, PLOTS)
    moved = PLOTS.with_columns(x=origin + unit * pl.col("x"), y=1e6 + 1e-3 * pl.col("y"))
    got = lw.fit(SLOPED, moved)
    assert_close((got.fitted() - 1e6) * 1e3, want.fitted(), 0, 1e-5)
    assert_close(got.variances()["estimate"][1] * unit * 1e3, want.variances()["estimate"][1], 1e-6)
    for column in ("statistic", "df"):
        assert_close(got.estimate("x", "z")[column], want.estimate("x", "z")[column], 1e-5)


@pytest.mark.parametrize("term", ["(x * z | plot)", "(x * cut | rater)", "(0 + cut + x | site)"])
def test_a_far_origin_changes_nothing_among_several_slopes(term):
    near, far = (lw.fit(f"y ~ x + {term}", PLOTS.with_columns(pl.col("x") + by)) for by in (0, 1e4))
    assert_close(far.statistics.log_likelihood, near.statistics.log_likelihood, 1e-9)


def test_an_uncorrelated_slope_far_from_zero_has_a_note():
    far = lw.fit("y ~ x + (x || plot)", PLOTS.with_columns(pl.col("x") + 2000))
    assert far.variances()["estimate"][0] == 0
    assert "center()" in far.notes[-1]
    assert not lw.fit("y ~ x + (x || plot)", PLOTS).notes


def test_a_second_minimum_at_zero_is_found():
    data = pl.read_csv(FOLDER / "two_minima.csv")
    fit, plain = lw.fit("y ~ x + (1 | g) + (1 | h)", data), lw.fit("y ~ x", data)
    assert_close(fit.variances()["estimate"], [0, 0, plain.statistics.sigma])  # as lme4 has it


def test_a_bent_curve_and_random_slopes_are_both_recovered():
    rng, g = np.random.default_rng(0), np.arange(4000) // 10
    x, effects = rng.uniform(-2, 2, 4000), rng.normal(size=(400, 2)) * [1.0, 0.5]
    y = np.sin(3 * x) + effects[g, 0] + effects[g, 1] * x + 0.3 * rng.normal(size=4000)
    fit = lw.fit("y ~ s(x) + (x || g)", {"y": y, "x": x, "g": g})
    assert_close(fit.variances()["estimate"], [*effects.std(axis=0), 0.3], 0.03)
    assert_close(fit.statistics.rss, (fit.residuals() ** 2).sum(), 1e-5)
    curve = fit.effects("x")
    want = np.sin(3 * curve["x"]) + effects[:, 0].mean() + effects[:, 1].mean() * curve["x"]
    assert_close(curve["estimate"], want, 0, 0.08)


def test_the_order_of_rows_and_terms_and_the_batches_change_nothing(request):
    want = lw.fit("y ~ x + C(cut) + (x | plot) + (1 | site) + (1 | rater)", PLOTS, weights="w")
    request.getfixturevalue("small_batches")
    other = PLOTS.reverse().with_columns(w=pl.col("w") * 1e-8)
    got = lw.fit("y ~ (1 | rater) + x + (1 | site) + (1 + x | plot) + cut", other, weights="w")
    assert_close(got.coefficients.drop("term"), want.coefficients.drop("term"), 1e-4)
    assert_close(got.fitted().reverse(), want.fitted(), 1e-7)


def test_nested_groups_are_solved_however_many_there_are(monkeypatch):
    want = lw.fit("y ~ x + (1 | region/site/plot)", PLOTS)
    monkeypatch.setattr(sums, "FEW_COLUMNS", 0)
    monkeypatch.setattr(sums, "MOST_CROSSED", 0)
    got = lw.fit("y ~ x + (1 | region) + (1 | plot) + (1 | site)", PLOTS)
    assert_close(got.coefficients.drop("term"), want.coefficients.drop("term"), 1e-4)
    with pytest.raises(lw.LeastwiseError, match=r"'plot' and 'rater' are crossed.*14 effects"):
        lw.fit("y ~ x + (1 | plot) + (1 | rater)", PLOTS)


def test_a_search_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(search, "_MOST_STEPS", 2)
    with pytest.raises(lw.LeastwiseError, match="did not converge"):
        lw.fit(SLOPED, PLOTS)


@pytest.mark.parametrize(
    "right",
    [
        "x + (1 | row)",
        "site + (1 | site)",
        "x + (1 | plot) + (1 | site:plot)",
        "x + (1 | plot) + (x | plot)",
        "x + (feed | plot)",
        "x + (one | plot)",
        "x + (0 + I(0 * x) | plot)",
        "x + (x + I(2 * x) | plot)",
    ],
)
def test_variances_that_the_rows_do_not_determine_are_refused(right, solver):
    data = PLOTS.with_row_index("row").with_columns(one=3.0)
    with pytest.raises(lw.LeastwiseError, match="do not determine the variances of"):
        lw.fit(f"y ~ {right}", data)


def test_a_shrunk_factor_whose_variance_is_undetermined_still_predicts():
    fit = lw.fit("y ~ x + site + s(site)", PLOTS)
    assert_close(fit.fitted(), lw.fit("y ~ x + site", PLOTS).fitted(), 1e-9)
    assert fit["x"].std_error is None
    with pytest.raises(lw.LeastwiseError, match="do not determine the variances"):
        fit.variances()


@pytest.mark.parametrize(
    "response", [pl.col("y").mean().over("plot"), pl.lit(3.0), 2 * pl.col("x")]
)
def test_a_response_with_no_scatter_within_groups_is_refused(response, solver):
    with pytest.raises(lw.LeastwiseError, match="no scatter within the groups"):
        lw.fit("y ~ x + (1 | plot)", PLOTS.with_columns(y=response))


def test_groups_that_differ_enormously_are_fitted_with_a_note_of_the_digits():
    rng, g = np.random.default_rng(0), np.arange(400) // 4
    y = 3e4 * rng.normal(size=100)[g] + rng.normal(size=400)
    within = y.reshape(100, 4).var(axis=1, ddof=1).mean()
    between = y.reshape(100, 4).mean(axis=1).var(ddof=1) - within / 4
    fit = lw.fit("y ~ (1 | g)", {"y": y, "g": g})
    digits = int(fit.notes[0].removeprefix("Only about ").split()[0])
    assert 4 <= digits <= 6
    assert_close(fit.variances()["estimate"], np.sqrt([between, within]), 10.0**-digits)
