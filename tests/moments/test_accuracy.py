"""Answers match exact fractions, whatever the units, the order, the batches or the threads."""

from datetime import date, datetime
from fractions import Fraction
from unittest import mock

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import SURVEY, assert_close, assert_same_fit, assert_vouched, exact_least_squares

import leastwise as lw
from leastwise.frame import quantiles
from leastwise.passes import threads, training
from leastwise.tables import frames

seeds = st.integers(0, 2**32 - 1)
RICH = "log(y) ~ ns(x, df=3) * a + g * scale(z) + poly(u, 3) + gappy + ordinal(stars)"


@settings(max_examples=120)
@given(
    seeds,
    st.integers(1, 5),
    st.integers(0, 7),
    st.integers(-40, 40),
    st.integers(-12, 1),
    st.booleans(),
    st.booleans(),
)
def test_polynomials_match_exact_fractions_to_the_digits_claimed(
    seed, degree, offset, unit, noise, weighted, plain
):
    rng = np.random.default_rng(seed)
    t = rng.normal(size=25)
    x, z = (t + 10.0**offset - 1) * 10.0**unit / 7, rng.normal(size=25) * 10.0**-unit
    assume(abs(unit) * degree < 90)
    data = {"x": x, "z": z, "y": 1e3 + t**degree + rng.normal(size=25) * 10.0**noise}
    data["w"] = rng.uniform(0.01, 9, 25) if weighted else np.ones(25)
    with mock.patch.object(training, "_SMALL_TABLE", 0 if plain else 10**6):
        fit = lw.fit(
            f"y ~ z + poly(x, {degree}, raw=TRUE)", data, weights="w" if weighted else None
        )
    assume(fit.coefficients["estimate"].null_count() == 0 and fit.statistics.rss > 0)
    powers = [[Fraction(v) ** k for v in x] for k in range(1, degree + 1)]
    estimates, errors = exact_least_squares([[1] * 25, z, *powers], data["y"], list(data["w"]))
    assert assert_vouched(fit, estimates, errors) >= 10
    assert_close(fit.coefficients["std_error"], errors, 1e-9)


@settings(max_examples=40)
@given(seeds, st.sampled_from([2, 3, 12]), st.booleans(), st.booleans(), st.integers(-6, 0))
def test_digits_hold_on_long_tables_of_few_values(seed, levels, in_order, weighted, noise):
    """Equal addends make roundings pile up, where varied ones would cancel."""
    rng = np.random.default_rng(seed)
    kinds = 30
    g = np.arange(kinds) % levels
    x = np.round(rng.normal(5, 1, kinds), 1)
    z = x + np.round(rng.normal(size=kinds), 1) * 10.0 ** rng.integers(-3, 1)
    y = x - z + 0.1 * g + rng.normal(size=kinds) * 10.0**noise
    w = np.round(rng.uniform(0.1, 2, kinds), 1) if weighted else np.ones(kinds)
    counts = rng.geometric(1 / 2000, kinds)
    rows = np.repeat(np.arange(kinds), counts)
    rows = rows if in_order else rng.permutation(rows)
    data = {"x": x[rows], "z": z[rows], "g": g[rows], "y": y[rows], "w": w[rows]}
    fit = lw.fit("y ~ x + z + C(g)", data, weights="w" if weighted else None)
    columns = [[1] * kinds, x, z, *((g == level) * 1.0 for level in range(1, levels))]
    estimates, errors = exact_least_squares(
        columns, y, [Fraction(a) * int(b) for a, b in zip(w, counts, strict=True)]
    )
    errors *= np.sqrt((kinds - len(columns)) / (len(rows) - len(columns)))
    assert assert_vouched(fit, estimates, errors) >= 10
    assert_close(fit.coefficients["std_error"], errors, 1e-10)


def _exact_on_integers(x, y):
    x, y = [int(v) for v in x], [int(v) for v in y]
    n, sx, sy = len(x), sum(x), sum(y)
    slope = Fraction(n * sum(map(int.__mul__, x, y)) - sx * sy, n * sum(v * v for v in x) - sx * sx)
    return [float((sy - slope * sx) / n), float(slope)]


@pytest.mark.parametrize("shape", ["drifting", "odd first batch"])
def test_a_million_rows_keep_ten_digits_when_the_first_mislead(shape):
    rng = np.random.default_rng(1)
    x = 10**12 + rng.integers(0, 10**4, 10**6)
    if shape == "drifting":
        x += np.arange(10**6) * 1000
    else:
        x[:140_000] -= 10**12
    y = 5 * 10**6 + 3 * x + rng.integers(-999, 999, 10**6)
    fit = lw.fit("y ~ x", {"x": x, "y": y})
    assert_close(fit.coefficients["estimate"], _exact_on_integers(x, y), 1e-10)
    assert fit.statistics.digits >= 10


@settings(max_examples=25)
@given(st.integers(-100, 100), st.integers(-100, 100), st.integers(0, 2**30))
def test_answers_follow_the_units_and_ignore_offsets(x_unit, y_unit, offset):
    whole = SURVEY.with_columns((pl.col("x") * 100).round())
    moved = whole.with_columns(
        (pl.col("x") + offset) * 2.0 ** (3 * x_unit), pl.col("y") * 10.0**y_unit
    )
    base, fit = (lw.fit("y ~ x + z + b", data).coefficients[1:] for data in (whole, moved))
    factors = np.array([[2.0 ** (-3 * x_unit)], [1], [1], [1]]) * 10.0**y_unit
    assert_close(
        fit["estimate", "std_error"], base["estimate", "std_error"].to_numpy() * factors, 1e-11
    )


@settings(max_examples=15)
@given(seeds, st.integers(5, 300), st.integers(1, 4), st.booleans())
def test_answers_ignore_row_order_batch_size_and_threads(seed, rows, count, plain):
    with (
        mock.patch.object(frames, "batch_rows", return_value=rows),
        mock.patch.object(threads, "thread_count", return_value=count),
        mock.patch.object(quantiles, "_CAPACITY", 32),
        mock.patch.object(training, "_SMALL_TABLE", 0 if plain else 10**6),
    ):
        fit = lw.fit(RICH, SURVEY.sample(fraction=1, shuffle=True, seed=seed), weights="w")
    assert_same_fit(fit, lw.fit(RICH, SURVEY, weights="w"))


@settings(max_examples=12)
@given(seeds, st.sampled_from(["pandas", "arrow", "mapping", "lazy", "csv", "parquet"]))
def test_answers_ignore_the_type_of_input(tmp_path_factory, seed, kind):
    frame = SURVEY.sample(200, seed=seed)
    path, lists = tmp_path_factory.mktemp("inputs") / f"data.{kind}", frame.to_dict(as_series=False)
    data = {
        "pandas": lambda: pd.DataFrame(lists),
        "arrow": lambda: pa.table(lists),
        "mapping": lambda: lists,
        "lazy": frame.lazy,
        "csv": lambda: frame.write_csv(path) or path,
        "parquet": lambda: frame.write_parquet(path) or path,
    }[kind]()
    assert_same_fit(lw.fit(RICH, data), lw.fit(RICH, frame), 1e-13)


@settings(max_examples=40)
@given(seeds, st.integers(1, 40), st.sampled_from([0, 1, 12]))
def test_quantiles_are_exact_in_bounded_memory(seed, batches, decimals):
    values = np.sort(np.random.default_rng(seed).exponential(size=3000).round(decimals))
    search = quantiles.QuantileSearch((0, 0.1, 0.5, 0.97, 1))
    with mock.patch.object(quantiles, "_CAPACITY", 256):
        while not search.done:
            parts = zip(*map(search.summarise, np.array_split(values, batches)), strict=True)
            search = search.narrow(tuple(sum(rest, first) for first, *rest in parts))
    assert_close(search.quantiles(), np.quantile(values, search.probabilities), 1e-15)


def _aliased(fit):
    return fit.coefficients.filter(pl.col("estimate").is_null())["term"].to_list()


def test_a_difference_of_unix_times_is_aliased(route):
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + rng.uniform(0, 3e7, 200), rng.uniform(1, 900, 200)
    data = {
        "start": start,
        "end": start + duration,
        "duration": duration,
        "z": rng.normal(size=200),
    }
    data["y"] = duration + data["z"] + rng.normal(size=200)
    fit = lw.fit("y ~ start + end + duration + z", data)
    assert _aliased(fit) == ["duration"]
    assert_close(
        fit.coefficients["estimate"].drop_nulls(),
        lw.fit("y ~ start + end + z", data).coefficients["estimate"],
    )
    new = {
        "start": [1.71e9] * 2,
        "end": [1.71e9 + 60] * 2,
        "duration": [60.0, 61.0],
        "z": [0.0] * 2,
    }
    assert fit.predict(new)["prediction"].is_null().to_list() == [False, True]
    assert fit.predict(data)["prediction"].null_count() == 0


def test_aliasing_is_judged_by_the_stored_precision(route):
    rng = np.random.default_rng(0)
    a, b, y = rng.normal(50, 3, (3, 100))
    single = pl.DataFrame({"a": a, "b": b, "total": a + b, "y": y}).cast(pl.Float32)
    assert _aliased(lw.fit("y ~ a + b + total", single)) == ["total"]
    assert _aliased(lw.fit("y ~ a + b + total", single.cast(pl.Float64))) == []
    exported = {"a": a, "b": b, "total": [float(f"{v:.15g}") for v in a + b], "y": y}
    assert _aliased(lw.fit("y ~ a + b + total", exported)) == ["total"]


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_nested_factor_loses_one_level_for_each_outer_one(weights):
    rng = np.random.default_rng(0)
    store = rng.integers(0, 120, 30_000)
    data = {
        "store": store,
        "region": store // 20,
        "area": np.sqrt(store),
        "x": rng.normal(size=30_000),
    }
    data |= {"y": data["x"] + store + rng.normal(size=30_000), "w": rng.uniform(1, 2, 30_000)}
    fit = lw.fit("y ~ C(region) + C(store) + x", data, weights=weights)
    assert _aliased(fit) == [f"store[{last}]" for last in (39, 59, 79, 99, 119)]
    inner = lw.fit("y ~ C(store) + area + x", data, weights=weights)
    assert _aliased(inner) == ["area"]
    assert_close(fit.coefficients[-1, 1:3], inner.coefficients[-1, 1:3], 1e-10)


@settings(max_examples=40)
@given(seeds, st.booleans())
def test_the_later_of_collinear_columns_is_aliased(seed, plain):
    rng = np.random.default_rng(seed)
    free = rng.integers(-9, 9, (5, 30)) * 10.0 ** rng.integers(0, 4, (5, 1))
    recipes = rng.integers(-2, 3, (9, 5)) * (rng.random((9, 5)) < 0.4)
    data = {f"x{i}": column + 1e4 for i, column in enumerate(recipes @ free)}
    ranks = [np.linalg.matrix_rank(recipes[: i + 1]) for i in range(9)]
    with mock.patch.object(training, "_SMALL_TABLE", 0 if plain else 10**6):
        fit = lw.fit("y ~ .", {**data, "y": rng.normal(size=30)})
    assert _aliased(fit) == [f"x{i}" for i in np.flatnonzero(np.diff(ranks, prepend=0) == 0)]


@pytest.mark.parametrize(("unit", "word"), [(1e200, "beyond"), (1e-200, "below")])
def test_values_whose_squares_leave_float64_are_refused(unit, word, route):
    for formula in ("y ~ x", "y ~ x:g", "x ~ y"):
        with pytest.raises(lw.LeastwiseError, match=f"{word}.*units"):
            lw.fit(formula, SURVEY.with_columns(pl.col("x") * unit))


def test_dates_and_times_are_days_since_1970():
    days = [date(1970, 1, 2), date(1970, 1, 5), date(1971, 1, 1)]
    noons = [datetime(d.year, d.month, d.day, 12) for d in days]
    data = {"day": days, "noon": noons, "y": [2.0, 8.0, 730.0]}
    assert_close(lw.fit("y ~ day", data).coefficients["estimate"], [0, 2], abs=1e-12)
    assert_close(lw.fit("y ~ noon", data).coefficients["estimate"], [-1, 2])
    assert_close(lw.fit('y ~ I(day > "1970-06-01")', data).coefficients["estimate"], [5, 725])


@pytest.mark.parametrize("stored", [pl.Datetime("us"), pl.Datetime("ns"), pl.Int64, pl.UInt64])
def test_times_and_long_integers_keep_the_digits_that_float64_would_lose(stored, route):
    ticks = 1_700_000_000_000_000_000 // (1000 if stored == pl.Datetime("us") else 1)
    ticks += np.arange(60) * 1_000_001
    per_day = {pl.Datetime("us"): 864 * 10**8, pl.Datetime("ns"): 864 * 10**11}.get(stored, 1)
    y = np.arange(60) + np.random.default_rng(0).normal(size=60) / 1000
    data = pl.DataFrame({"t": pl.Series(ticks).cast(stored), "y": y})
    days = [Fraction(tick, per_day) for tick in ticks.tolist()]
    exact = exact_least_squares([[1] * 60, days], y)
    for term in ("t", "pmax(t, 0)", "pmin(t, 1e19)", "abs(-t)"):
        assert assert_vouched(lw.fit(f"y ~ {term}", data), *exact) >= 10


@pytest.mark.parametrize("penalty", ["ridge", "lasso", "elastic-net"])
def test_a_penalised_fit_keeps_its_digits_on_a_raw_cubic_in_years(penalty, route):
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2021, 200).tolist()
    y = ((np.array(year) - 2005) / 10) ** 3 + rng.normal(size=200) / 20
    data, strength = {"year": year, "y": y}, 1e-12 if penalty == "ridge" else 1e-8
    fit = lw.fit("y ~ year + year^2 + year^3", data, penalty=penalty, strength=strength)
    found = fit.coefficients["estimate"].to_numpy()[1:]
    with mpmath.workdps(60):
        columns = [[mpmath.mpf(v) ** k for v in year] for k in (1, 2, 3)] + [[*map(mpmath.mpf, y)]]
        centred = mpmath.matrix([[v - sum(c) / 200 for v in c] for c in columns])
        covariance = centred * centred.T / 200
        sd = [mpmath.sqrt(covariance[j, j]) for j in range(4)]
        l1, l2 = {"ridge": (0, 1), "lasso": (1, 0), "elastic-net": (0.5, 0.5 / sd[3])}[penalty]
        active, strength = np.flatnonzero(found).tolist(), mpmath.mpf(strength)
        left = [[covariance[i, j] * (1 + (i == j) * strength * l2) for j in active] for i in active]
        right = [covariance[i, 3] - strength * l1 * sd[i] * np.sign(found[i]) for i in active]
        exact = mpmath.lu_solve(left, right)
        assert_close(found[active], [*exact], 1e-10)
        for idle in set(range(3)) - set(active):
            fitted = sum(covariance[idle, j] * b for j, b in zip(active, exact, strict=True))
            assert abs(covariance[idle, 3] - fitted) <= strength * l1 * sd[idle]
    assert "vouched" not in " ".join(fit.notes)
    assert_close(fit.statistics.rss, 200 * fit.score(data).mse)


def test_a_path_that_cannot_reach_least_squares_says_so():
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2021, 500)
    data = {"year": year, "y": ((year - 2005) / 10) ** 4 + rng.normal(size=500) / 20}
    raw, centred = (
        lw.fit(f"y ~ poly(year, 4, raw={raw})", data, penalty="ridge") for raw in ("TRUE", "FALSE")
    )
    assert ["weakest strength" in " ".join(fit.notes) for fit in (raw, centred)] == [True, False]
    for penalty, strength in (("ridge", 1e-18), ("lasso", 1e-10)):
        fit = lw.fit("y ~ poly(year, 4, raw=TRUE)", data, penalty=penalty, strength=strength)
        assert "No digit" in " ".join(fit.notes)


@pytest.mark.parametrize("seed", range(4))
def test_digits_hold_on_long_tables_of_few_large_whole_numbers(seed):
    """Their products are too long to be exact, and equal roundings pile up."""
    rng, count = np.random.default_rng(seed), 20_000
    x, y = rng.integers(-(10**13), 10**13, (2, 6)).astype(float)
    g = np.arange(6) % 3
    fit = lw.fit(
        "y ~ x + C(g)",
        {name: np.repeat(v, count) for name, v in zip("xyg", (x, y, g), strict=True)},
    )
    estimates, errors = exact_least_squares([[1] * 6, x, 1.0 * (g == 1), 1.0 * (g == 2)], y)
    assert assert_vouched(fit, estimates, errors * (2 / (6 * count - 4)) ** 0.5) >= 10
