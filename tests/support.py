"""Data and right answers that several test files share."""

import io
import json
import shutil
import subprocess
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

TESTS = Path(__file__).parent
ELEMENTS = TESTS.parent / "examples" / "elements.csv"
REFERENCE = TESTS.parent.parent / "shared" / "reference"
needs_reference = pytest.mark.skipif(not REFERENCE.exists(), reason="needs ../shared/reference")

R = json.loads((TESTS / "oracle" / "answers.json").read_text())
SURVEY = pl.read_csv(TESTS / "oracle" / "survey.csv")


@cache
def table_from_r(name, package):
    """Return a published table that comes with an R package, or skip the test."""
    code = f"write.csv(data.frame(get(data({name}, package = '{package}'))), row.names = FALSE)"
    done = shutil.which("Rscript") and subprocess.run(
        ["Rscript", "-e", code], capture_output=True, check=False
    )
    if not done or done.returncode:
        pytest.skip(f"this table comes with R's {package}")
    return pl.read_csv(io.BytesIO(done.stdout), infer_schema_length=None)


def assert_close(actual, expected, rel=1e-9, abs=0.0):
    """Nulls must stand in the same places."""
    if isinstance(actual, pl.Series | pl.DataFrame):
        actual = actual.to_numpy()
    if isinstance(expected, pl.Series | pl.DataFrame):
        expected = expected.to_numpy()
    actual, expected = np.array(actual, float), np.array(expected, float)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=rel, atol=abs, equal_nan=True)


def assert_same_fit(actual, expected, rel=1e-9):
    assert actual.coefficients["term"].to_list() == expected.coefficients["term"].to_list()
    numbers = ["estimate", "std_error"]
    assert_close(actual.coefficients[numbers], expected.coefficients[numbers], rel)
    assert actual.statistics.n == expected.statistics.n


def exact_least_squares(columns, response, weights=None):
    """Return estimates and standard errors from rational arithmetic; None if singular."""
    rows = [[Fraction(v) for v in column] for column in [*columns, response]]
    weights = [Fraction(w) for w in weights or [1] * len(response)]
    gram = [[sum(map(lambda a, b, w: a * b * w, r, s, weights)) for s in rows] for r in rows]
    k = len(columns)
    table = [gram[i] + [Fraction(i == j) for j in range(k)] for i in range(k)]
    for i in range(k):
        if table[i][i] == 0:
            return None
        table[i] = [value / table[i][i] for value in table[i]]
        for j in set(range(k)) - {i}:
            table[j] = [a - table[j][i] * b for a, b in zip(table[j], table[i], strict=True)]
    estimates = [row[k] for row in table]
    rss = gram[k][k] - sum(b * g for b, g in zip(estimates, gram[k], strict=False))
    variances = [rss / (len(response) - k) * table[i][k + 1 + i] for i in range(k)]
    return np.array([float(b) for b in estimates]), np.sqrt([float(v) for v in variances])


def noisy_line(n, seed=0, columns="abc"):
    rng = np.random.default_rng(seed)
    data = {name: rng.normal(size=n) for name in columns}
    return pl.DataFrame({**data, "y": 1 + 2 * data[columns[0]] + rng.normal(size=n)})


def assert_vouched(fit, estimates, errors):
    """The fit is as accurate as it says. Return the digits that it claims."""
    found, digits = fit.coefficients["estimate"].to_numpy(), fit.statistics.digits
    assert (
        np.abs(found - estimates) <= 10.0**-digits * np.maximum(np.abs(estimates), errors)
    ).all()
    assert digits >= 10 or any("vouched" in note for note in fit.notes)
    return digits
