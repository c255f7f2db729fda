"""Lack of fit and Box and Cox's power, against R and brute force."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats
from support import assert_close

import leastwise as lw

R = json.loads((Path(__file__).parent / "answers.json").read_text())["forms"]


@pytest.mark.parametrize("want", R, ids=lambda one: f"{one['formula']} {one['weighted']}")
@pytest.mark.parametrize("batches", ["route", "small_batches"])
def test_both_equal_rs(want, bench, batches, route, request):
    request.getfixturevalue(batches)
    fit = lw.fit(want["formula"], bench, weights="w" if want["weighted"] else None)
    assert_close(list(vars(fit.lack_of_fit()).values()), want["lack_of_fit"], 1e-9)
    power, *ends = fit.boxcox().row(0)
    assert_close(power, want["likeliest"], 1e-7)
    assert_close(power, want["power"], 0, 1e-3)
    if want["ends"]:
        assert_close(ends, want["ends"], 0, 1e-4)


@pytest.mark.parametrize(("n", "noise"), [(12, 0.3), (200, 1e-6), (20_000, 0.05)])
def test_the_power_and_its_interval_are_those_of_separate_fits(n, noise):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, n)
    y = (3 + x + noise * rng.normal(size=n)) ** 2

    def likelihood(power):
        z = stats.boxcox(y / stats.gmean(y), power)
        return -n / 2 * np.log(np.polyfit(x, z, 1, full=True)[1][0])

    power, low, high = lw.fit("y ~ x", {"x": x, "y": y}).boxcox(0.9).row(0)
    best = optimize.minimize_scalar(lambda p: -likelihood(p), (low, power, high), tol=1e-12)
    assert abs(power - best.x) < 1e-4 * (high - low)
    drops = [-best.fun - likelihood(end) for end in (low, high)]
    assert_close(drops, [stats.chi2.ppf(0.9, 1) / 2] * 2, 1e-6)


def test_lack_of_fit_takes_absorbed_levels_as_settings(bench):
    tests = [lw.fit(f"signal ~ dose {sign} g", bench).lack_of_fit() for sign in "+|"]
    assert_close(*(list(vars(one).values()) for one in tests))


def test_check_finds_a_lack_of_fit_that_is_no_simple_curve():
    rng = np.random.default_rng(0)
    x = np.repeat(np.arange(8.0), 4)
    noise = 0.1 * rng.normal(size=len(x))
    kinds = [
        [one.kind for one in lw.fit("y ~ x", {"x": x, "y": x + noise + zigzag * (x % 2)}).check()]
        for zigzag in (0, 0.3)
    ]
    assert "lack of fit" not in kinds[0]
    assert "lack of fit" in kinds[1]


@pytest.mark.parametrize(
    ("formula", "options", "method", "words"),
    [
        ("signal ~ a", {}, "lack_of_fit", "needs replicates"),
        ("signal ~ C(dose)", {}, "lack_of_fit", "nothing to test"),
        ("signal ~ dose", {"errors": "HC3"}, "lack_of_fit", "independent and of one scatter"),
        ("signal ~ dose", {"loss": "huber"}, "lack_of_fit", "belongs to least squares"),
        ("signal ~ a", {"counts": "dose"}, "lack_of_fit", "exact copies"),
        ("mix ~ a", {}, "boxcox", "row .*needs a positive response"),
        ("log(signal) ~ dose", {}, "boxcox", "Fit the column itself"),
        ("signal ~ 0 + dose", {}, "boxcox", "needs an intercept"),
        ("signal ~ dose | g", {}, "boxcox", "as C"),
        ("flat ~ dose", {}, "boxcox", "no usual power"),
    ],
)
def test_what_cannot_be_tested_is_refused(bench, formula, options, method, words):
    data = bench.unique("a").with_columns(flat=pl.col("signal") + 1e5)
    with pytest.raises(lw.LeastwiseError, match=words):
        getattr(lw.fit(formula, data, **options), method)()


def test_the_plot_peaks_at_the_power(bench):
    fit = lw.fit("signal ~ dose + g", bench)
    x, y = max(fit.plot("boxcox").axes[0].lines, key=lambda one: len(one.get_xdata())).get_data()
    assert_close([x[y.argmax()], y.max()], [fit.boxcox()["power"][0], 0], 0, 1e-3)
