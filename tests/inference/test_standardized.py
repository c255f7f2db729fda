"""Standardized coefficients against a fit of columns that were standardized first."""

import numpy as np
import polars as pl
import pytest
from support import SURVEY, assert_close

import leastwise as lw

NUMBERS = pl.col("y", "x", "z", "u")
STANDARD = SURVEY.with_columns((NUMBERS - NUMBERS.mean()) / NUMBERS.std())


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z + b", {}),
        ("y ~ x + b", {"errors": "HC3"}),
        ("y ~ x + z | site", {}),
        ("y ~ z | x ~ u", {}),
        ("y ~ x + b + (1 | site)", {}),
        ("y ~ x + z", {"loss": "huber"}),
    ],
    ids=str,
)
def test_they_are_those_of_standardized_columns(formula, options):
    found, want = lw.fit(formula, SURVEY, **options), lw.fit(formula, STANDARD, **options)
    assert found.standardized().columns == want.coefficients.columns
    assert_close(found.standardized().drop("term"), want.coefficients.drop("term"), 1e-5, 1e-8)


def test_an_interaction_takes_the_deviations_of_its_numbers():
    found = lw.fit("y ~ x * z + x * b", SURVEY).standardized()
    want = lw.fit("y ~ x * z + x * b", STANDARD).coefficients
    products = pl.col("term").str.contains(":")
    assert_close(found.filter(products).drop("term"), want.filter(products).drop("term"))


def test_the_intercept_is_at_the_means_and_the_base_level():
    rng = np.random.default_rng(0)
    x, g = 10 + rng.normal(size=60), np.resize(["a", "b"], 60)
    y = x * (1 + (g == "b")) + rng.normal(size=60)
    fit = lw.fit("y ~ x * g", {"x": x, "g": g, "y": y})
    at_base = fit.predict({"x": [x.mean()], "g": ["a"]})["prediction"][0]
    assert_close(fit.standardized()["estimate"][0], (at_base - y.mean()) / y.std(ddof=1))
