"""A row whose leverage rounds to 1, such as a missing-value code, is not taken for a pinned one."""

import numpy as np
import polars as pl
import pytest
from support import assert_close, noisy_line

import leastwise as lw

pytestmark = pytest.mark.parametrize("code", [9_999, 999_999, 99_999_999])


def with_code(code):
    data = noisy_line(60).with_columns(w=np.linspace(1, 3, 60), g=pl.Series(["p"] * 59 + ["rare"]))
    return data.with_columns(data["a"].scatter(3, code))


def test_leave_one_out_equals_the_refit(code, route, small_batches):
    data = with_code(code)
    found = lw.cross_validate("y ~ a + b + g", data, folds="loo", weights="w")
    others = lw.fit("y ~ a + b + g", data.filter(pl.col("a") != code), weights="w")
    assert_close(found.predictions["prediction"][3], others.predict(data[3])["prediction"][0], 1e-7)
    assert found.scores.n_unscored == 1
    assert found.predictions["prediction"][59] is None


def test_its_influence_is_measured_and_reported(code, route):
    data = with_code(code)
    fit, others = (lw.fit("y ~ a + b", rows) for rows in (data, data.filter(pl.col("a") != code)))
    moved = fit.predict(data)["prediction"] - others.predict(data)["prediction"]
    cooks_distance = (moved**2).sum() / 3 / fit.statistics.sigma**2
    assert_close(fit.influence()["cooks_distance"][3], cooks_distance, 1e-7)
    (finding,) = [one for one in fit.check() if one.kind == "influential rows"]
    assert "row 3" in finding.sentence


def test_hc3_equals_the_sum_of_squared_changes_on_leaving_out_each_row(code, route):
    data = with_code(code)
    whole = lw.fit("y ~ a + b", data, errors="HC3").coefficients
    without = [data.with_row_index().filter(pl.col("index") != row) for row in range(60)]
    changes = [lw.fit("y ~ a + b", d).coefficients["estimate"] - whole["estimate"] for d in without]
    assert_close(whole["std_error"], np.linalg.norm(changes, axis=0), 1e-7)
    standardised = np.linalg.lstsq(np.array(changes)[:, 1:].T, whole["estimate"][1:])[0]
    assert_close(
        lw.fit("y ~ a + b", data, errors="HC3").statistics.f, sum(standardised**2) / 2, 1e-6
    )
