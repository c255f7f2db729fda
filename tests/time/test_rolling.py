"""Rolling fits equal separate fits."""

import numpy as np
import polars as pl
import pytest
from support import assert_close, exact_least_squares

import leastwise as lw

NUMBERS = ["estimate", "std_error", "p_value", "low"]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + year", {}),
        ("y ~ 0 + x", {"weights": "w"}),
        ("y ~ x + kind", {}),
        ("y ~ scale(x)", {"errors": "HC3"}),
    ],
)
def test_each_window_equals_its_own_fit(panel, formula, options):
    panel = panel.filter(pl.col("firm") < "d").with_columns(x=pl.when(pl.col("w") < 2.8).then("x"))
    fits = lw.fit_rolling(formula, panel, 14, time="year", series="firm", **options)
    full = panel.filter(pl.col("year") >= pl.col("year").min().over("firm") + 13)
    assert list(fits.keys()) == full.sort("firm", "year").select("firm", "year").rows()
    for firm, year in fits.keys():  # noqa: SIM118
        rows = panel.filter(pl.col("year").is_between(year - 13, year), firm=firm)
        expected, own = lw.fit(formula, rows, **options), {"firm": firm, "year": year}
        if len(expected.coefficients) == len(found := fits.coefficients.filter(**own)):
            assert_close(found[NUMBERS], expected.coefficients[NUMBERS], 1e-8)
        for name in ("n", "n_dropped", "r_squared", "aic"):
            assert_close(fits.statistics.filter(**own)[name], [getattr(expected.statistics, name)])
    assert_close(fits[firm, year].residuals(), expected.residuals(), abs=1e-12)


def test_neither_a_far_origin_nor_a_wild_row_elsewhere_costs_digits():
    rng = np.random.default_rng(0)
    x = 1e9 + 1e3 * np.arange(3000) + rng.normal(size=3000)
    y = rng.normal(size=3000).cumsum() + 1e6
    y[1000] = 1e14
    table = lw.fit_rolling("y ~ x", {"x": x, "y": y}, 50).coefficients
    for last in (49, 999, 1020, 1050, 1051, 2999):
        own = slice(last - 49, last + 1)
        estimates, errors = exact_least_squares([[1] * 50, x[own]], y[own])
        assert_close(table.filter(row=last)["estimate"], estimates, 1e-10)
        assert_close(table.filter(row=last)["std_error"], errors, 1e-10)


def test_rows_of_one_time_are_pooled_unless_a_series_is_stated(panel):
    fits = lw.fit_rolling("y ~ x", panel, 5, time="year")
    expected = lw.fit("y ~ x", panel.filter(pl.col("year").is_between(2001, 2005)))
    assert_close(fits.coefficients.filter(year=2005)[NUMBERS], expected.coefficients[NUMBERS])
    assert "pools" in fits.notes[0]
    with pytest.raises(lw.LeastwiseError, match="two rows have kind"):
        lw.fit_rolling("y ~ x", panel, 5, time="year", series="kind")


def test_a_windows_first_row_keeps_its_lag(panel):
    rows = pl.DataFrame({"t": range(40), "y": panel["y"][:40]})
    fit = lw.fit_rolling("y ~ lag(y)", rows, 10, time="t")[30]
    expected = lw.fit("y ~ before", {"y": rows["y"][21:31], "before": rows["y"][20:30]})
    assert_close(fit.coefficients[NUMBERS], expected.coefficients[NUMBERS])


@pytest.mark.parametrize(
    ("window", "message"), [(31, "span only 30"), (1, "no window can"), (0, "window")]
)
def test_a_window_that_cannot_be_fitted_is_refused(panel, window, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit_rolling("y ~ x", panel, window, time="year", series="firm")
