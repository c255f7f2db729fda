"""Certified and published answers on public data."""

import json
import math

import polars as pl
import pytest
from support import REFERENCE, assert_close, needs_reference

import leastwise as lw

pytestmark = needs_reference
NIST = json.loads((REFERENCE / "nist/certified.json").read_text()) if REFERENCE.exists() else {}
REGRESSIONS = [name for name in NIST if NIST[name]["kind"] == "regression"]
NINE_FEATURES = "K ~ MP + BP + Z + X + r + X^2 + sqrt(X) + r^2 + sqrt(r)"


def digits(values, certified):
    errors = [
        abs(a - b) / (abs(b) or 1) for a, b in zip(values, map(float, certified), strict=True)
    ]
    return -math.log10(max(*errors, 1e-15))


def published(name):
    return json.loads((REFERENCE / "data" / f"{name}.json").read_text())


@pytest.mark.parametrize("name", NIST)
def test_nist_sets_come_within_a_fraction_of_a_digit_of_an_exact_solver(name):
    answer = NIST[name]
    fit = lw.fit(answer["formula"], REFERENCE / "nist" / f"{name}.csv")
    floor = answer["ceiling_exact_powers"] - 0.7
    if name in REGRESSIONS:
        assert digits(fit.coefficients["estimate"], answer["estimates"]) >= floor
        floor = answer["ceiling_std_errors_exact_powers"] - 0.7
        assert digits(fit.coefficients["std_error"], answer["std_errors"]) >= floor
    else:
        found = [fit.statistics.f, fit.anova()["f"][0], fit.statistics.r_squared]
        assert digits(found, [answer["f"], answer["f"], answer["r_squared"]]) >= floor


@pytest.mark.parametrize("name", REGRESSIONS)
def test_nist_regressions_keep_ten_digits_at_a_million_rows(name):
    rows = pl.read_csv(REFERENCE / "nist" / f"{name}.csv", infer_schema_length=None)
    fit = lw.fit(
        NIST[name]["formula"],
        rows[pl.int_range(10**6 // len(rows) * len(rows), eager=True) % len(rows)],
    )
    assert digits(fit.coefficients["estimate"], NIST[name]["estimates"]) >= 10
    assert fit.statistics.digits >= 10


def test_the_published_fit_and_validation_of_the_elements():
    answer = published("element_data")
    data = pl.read_csv(REFERENCE / "data/element_data.csv").with_columns(
        fold=pl.Series(answer["folds_5"])
    )
    fit, expected = lw.fit(NINE_FEATURES, data), answer["least_squares"]
    assert_close(
        fit.coefficients["estimate"],
        [expected["intercept"], *expected["coefficients"].values()],
        1e-8,
    )
    assert_close([fit.statistics.r_squared, fit.score(data).mse], [expected["r2"], expected["mse"]])
    scores = lw.cross_validate(NINE_FEATURES, data, folds="fold").scores
    assert_close([scores.mse, scores.r_squared], [expected["cv_mse"], expected["cv_r2"]], 1e-8)


def test_repeating_the_choice_for_the_elements_undoes_the_winners_flattery():
    honest = lw.select(NINE_FEATURES, REFERENCE / "data/element_data.csv", by="cv").assess("loo")
    assert honest.optimistic.rmse < 70 < honest.scores.rmse


def test_the_prostate_example():
    answer = published("prostate")
    predictors = pl.col(answer["terms"][1:])
    data = pl.read_csv(REFERENCE / "data/prostate.csv").with_columns(
        (predictors - predictors.mean()) / predictors.std()
    )
    train, test = data.filter("train"), data.filter(~pl.col("train"))
    fit, expected = lw.fit("lpsa ~ . - train", train), answer["least_squares"]
    assert_close(fit.coefficients["estimate"], expected["coefficients"])
    assert_close(fit.coefficients["std_error"], expected["std_errors"])
    assert_close(fit.score(test).mse, expected["test_mse"])
    joint = fit.test(terms=answer["f_test"]["dropped"])
    assert_close([joint.f, joint.p_value], [answer["f_test"]["f"], answer["f_test"]["p"]])
    pair = lw.select("lpsa ~ . - train", train).candidates["terms"][2]
    scores, expected = (
        lw.fit(f"lpsa ~ {' + '.join(pair)}", train).score(test),
        answer["best_subset_of_2"],
    )
    assert_close(
        [scores.mse, scores.mse_std_error], [expected["test_error"], expected["std_error"]]
    )
