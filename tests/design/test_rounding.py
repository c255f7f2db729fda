"""`digits` allows for rounding anywhere in an expression. The right answers come from mpmath."""

from fractions import Fraction
from unittest import mock

import mpmath
import numpy as np
import polars as pl
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from support import assert_close, assert_vouched, exact_least_squares

import leastwise as lw
from leastwise.passes import training

N = 24
RNG = np.random.default_rng(0)
T = 1_700_000_000.0 + 3 * np.arange(N)
DATA = {
    "t": T,
    "u": T + RNG.uniform(1, 9, N),
    "x": RNG.uniform(1, 2, N),
    "year": 2001.0 + np.arange(N),
    "long": 2**60 + RNG.integers(0, 10**9, N),
    "w": RNG.uniform(0.5, 900, N),
    "y": RNG.normal(size=N),
}
FUNCTIONS = {
    name: np.vectorize(getattr(mpmath, name), "O")
    for name in ("log", "log10", "log1p", "exp", "sqrt", "sin", "cos", "tanh")
} | {
    "I": lambda x: x,
    "abs": abs,
    "log2": np.vectorize(lambda x: mpmath.log(x, 2), "O"),
    "pmax": np.maximum,
    "center": lambda x: x - x.mean(),
    "scale": lambda x: (x - x.mean()) / mpmath.sqrt(((x - x.mean()) ** 2).sum() / (N - 1)),
}


def exactly(expression):
    """Python reads these expressions as the formula language does."""
    with mpmath.workdps(80):
        columns = {k: np.array([mpmath.mpf(v) for v in DATA[k].tolist()]) for k in DATA}
        return [Fraction(str(v)) for v in eval(expression, FUNCTIONS | columns)]


def digits_of(term, response="y", weights=None):
    fit = lw.fit(f"{response} ~ {term}", DATA, weights=weights)
    stated = None if weights is None else list(DATA[weights])
    exact = exact_least_squares([[1] * N, exactly(term)], exactly(response), stated)
    return assert_vouched(fit, *exact)


def test_nearly_collinear_transforms_lose_digits():
    terms = ["year", "log(year)", "sqrt(year)"]
    exact = exact_least_squares([[1] * N, *map(exactly, terms)], DATA["y"])
    assert assert_vouched(lw.fit(f"y ~ {' + '.join(terms)}", DATA), *exact) < 10


@pytest.mark.parametrize(
    "term",
    [
        "log(t)",
        "center(log(t))",
        "scale(sqrt(t))",
        "I(log(u) - log(t))",
        "I(1 / (u**0.5 - t**0.5))",
        "pmax(log(t) - 21.25389411, 0)",
        "I((log(u) - log(t))**2)",
        "sin(1e9 * log(x))",
    ],
)
def test_a_rounding_that_is_magnified_is_told(term, route, small_batches):
    assert digits_of(term) < 10
    assert digits_of(term, weights="w") < 10
    assert digits_of("x", response=term) < 10


@pytest.mark.parametrize(
    "term",
    [
        "log(t / 1700000000)",
        "log10(u / t)",
        "log2(u / t)",
        "sin(t * 6.283185307179586 / 24)",
        "cos(long)",
        "I(u * u - t * t)",
        "scale(u**2)",
        "center(long)",
        "scale(log(x))",
    ],
)
def test_arithmetic_before_a_function_costs_no_digits(term, route):
    assert digits_of(term) >= 10


def test_the_rounding_counts_wherever_the_expression_stands(route):
    term, g = "center(log(t))", np.arange(N) % 9
    data, exact, ones = DATA | {"g": g}, np.array(exactly(term)), [1] * N
    slopes = [exact * (g == level) for level in range(9)]
    shifted = exactly("log(u) - log(t)")
    for formula, columns, response in [
        (f"y ~ {term}:C(g)", [ones, *slopes], DATA["y"]),
        (f"y ~ x:{term}", [ones, exact * exactly("x")], DATA["y"]),
        (f"y ~ poly({term}, 2, raw=TRUE)", [ones, exact, exact**2], DATA["y"]),
        ("log(u) ~ x + offset(log(t))", [ones, DATA["x"]], shifted),
    ]:
        assert assert_vouched(lw.fit(formula, data), *exact_least_squares(columns, response)) < 10
    for fit in (
        lw.fit("y ~ poly(log(t), 2)", data),
        lw.fit("y ~ ns(log(t), df=2)", data),
        lw.fit_each(["y", "x"], f"~ {term}", data)[1],
        lw.select(f"y ~ x + {term}", data, keep=[term]).best,
    ):
        assert fit.statistics.digits < 10


@pytest.mark.parametrize("basis", ["poly({}, 3)", "ns({}, df=2)", "bs({}, df=4)"])
def test_a_basis_of_times_keeps_the_digits_that_float64_would_lose(basis, route):
    # The knots are at whole multiples of 2**-16 days, which float64 holds.
    steps = np.array([0, *sorted(RNG.uniform(0, 1, 10)), 1, *sorted(RNG.uniform(1, 2, 10)), 2])
    since = np.round(steps * 86_400 * 10**9 / 2**16).astype(np.int64)
    times = pl.Series(20_000 * 86_400 * 10**9 + since).cast(pl.Datetime("ns"))
    data = {"when": times, "since": since, "y": DATA["y"][:23]}
    fit, expected = (lw.fit(f"y ~ {basis.format(name)}", data) for name in ("when", "since"))
    assert fit.statistics.digits >= 10
    assert_close(fit.coefficients["estimate"], expected.coefficients["estimate"], 1e-11)


expressions = st.recursive(
    st.sampled_from(["t", "u", "x", "year", "long"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner),
        st.builds("({}){}".format, inner, st.sampled_from(["**2", "**0.3", " / 7", " - 21.25"])),
        st.builds("{}({})".format, st.sampled_from(sorted(set(FUNCTIONS) - {"pmax"})), inner),
    ),
    max_leaves=5,
)


@settings(max_examples=200)
@given(expressions, st.booleans())
@example("sin(t * (t - x))", False)
@example("sin(center(u + long))", False)
def test_digits_never_overclaim_for_any_expression(expression, plain):
    with mock.patch.object(training, "_SMALL_TABLE", 0 if plain else 10**6):
        try:
            fit = lw.fit(f"y ~ I({expression})", DATA)
        except lw.LeastwiseError:
            assume(False)
    assume(fit.coefficients["estimate"].null_count() == 0 and fit.statistics.digits > 0)
    assert_vouched(fit, *exact_least_squares([[1] * N, exactly(expression)], DATA["y"]))
