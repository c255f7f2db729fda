"""What any estimator gets from the core, and what the core asks of it."""

from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from support import SURVEY, assert_close, exact_least_squares, noisy_line

import leastwise as lw
from leastwise.api.fitting import fit_with
from leastwise.design.request import bind
from leastwise.model.coefficients import Coefficients
from leastwise.model.estimate import Description, Estimate
from leastwise.model.options import Options
from leastwise.tables.opening import open_source


class Mean:
    def fit(self, rows):
        recipe = rows.whole.recipe
        total, count = rows.reduce(lambda some: (some.numbers("y").sum(), len(some)))
        slopes = np.zeros(len(recipe.names) - 1)
        return Estimate(
            Coefficients.of(recipe, np.append(total / count, slopes)), Description("The mean")
        )


def test_one_small_class_predicts_assesses_and_prints(small_batches):
    source, y = open_source(SURVEY), SURVEY["y"].to_numpy()
    fit = fit_with(Mean(), "y ~ x", bind("y ~ x", source), source, Options())
    assert_close(fit.predict(SURVEY)["prediction"], np.full(240, y.mean()))
    assert_close(fit.assess("loo").scores.mse, y.var() * (240 / 239) ** 2)
    assert "The mean on 240 rows" in str(fit)
    interval = fit.predict(SURVEY, "prediction", level=0.9)
    assert SURVEY["y"].is_between(interval["low"], interval["high"]).mean() == pytest.approx(
        0.9, abs=0.03
    )
    with pytest.raises(lw.LeastwiseError, match="a test is not given by this way of fitting"):
        fit.test("x = 0")


@pytest.mark.parametrize(
    "options", [{}, {"errors": "HC3"}, {"loss": "huber"}, {"penalty": "lasso"}], ids=str
)
def test_assessing_a_fit_is_cross_validating_its_call_also_after_loading(options, tmp_path):
    fit = lw.fit("y ~ x + b", SURVEY, **options)
    fit.save(tmp_path / "model.json")
    options = {key: value for key, value in options.items() if key != "errors"}
    expected = lw.cross_validate("y ~ x + b", SURVEY, folds="site", **options).scores
    assert fit.assess("site").scores == expected
    assert lw.load(tmp_path / "model.json").assess("site", data=SURVEY).scores == expected


def test_a_selected_fit_is_assessed_by_choosing_again(tmp_path):
    choice = lw.select("a ~ .", noisy_line(40, 3, "abcdefghijklmn").drop("y"), by="aic")
    assert choice.best.assess().scores == choice.assess().scores
    assert choice.best.assess().scores.rmse > choice.assess().optimistic.rmse + 0.05


def test_an_absent_part_gives_its_own_reason():
    with pytest.raises(lw.LeastwiseError, match="too few rows lie within delta"):
        lw.fit("y ~ a + b", noisy_line(1000), loss="huber", delta=1e-6).test("a = 0")


def test_folds_of_an_ill_conditioned_model_keep_ten_digits(route):
    year, fold = np.arange(1980, 2040), np.arange(60) % 3
    y = np.random.default_rng(0).normal(size=60)
    formula = "y ~ " + " + ".join(f"year^{power}" for power in range(1, 6))
    found = lw.cross_validate(formula, {"year": year, "y": y, "f": fold}, folds="f").predictions
    for row in range(0, 60, 7):
        # With the powers taken about the held-out row, the intercept is the prediction there.
        others = fold != fold[row]
        powers = [[Fraction(int(v - year[row])) ** k for v in year[others]] for k in range(6)]
        assert_close(found["prediction"][row], exact_least_squares(powers, y[others])[0][0], 1e-10)


@pytest.mark.parametrize("formula", ["y ~ level + x + C(site)", "y ~ C(site) + x + level"])
def test_a_number_that_a_factor_determines_is_the_aliased_column(formula, route):
    fit = lw.fit(formula, SURVEY.with_columns(level=pl.col("z").mean().over("site").round(1)))
    without = lw.fit("y ~ x + C(site)", SURVEY)
    assert fit["level"].estimate is None
    for term in without.coefficients["term"]:
        assert_close(
            list(vars(fit[term]).values())[1:], list(vars(without[term]).values())[1:], 1e-8
        )


def test_a_gap_in_a_column_that_the_model_does_not_use_blanks_nothing():
    fit = lw.fit(
        "y ~ a + log(b^2) + g",
        noisy_line(80).with_columns(g=pl.col("c") > 0),
        penalty="lasso",
        strength=1.0,
    )
    expected = fit["Intercept"].estimate + fit["a"].estimate
    assert_close(fit.predict({"a": [1.0], "b": [None], "g": [None]})["prediction"], [expected])
    assert fit.score({"a": [1.0, 2.0], "b": [None, 1.0], "y": [3.0, 5.0]}).n == 2
