"""Small tables, each a kind of fault seen in other tools."""

import json

import polars as pl
import pytest
from support import TESTS, assert_close

import leastwise as lw


class Case:
    def __init__(self, name):
        self.folder = TESTS / "cases" / name
        stated = json.loads((self.folder / "case.json").read_text())
        self.formula, self.expect = stated["formula"], stated["expect"]
        self.options, self.data = stated.get("options", {}), self.folder / "data.csv"
        if "dtypes" in stated:
            types = {name: getattr(pl, kind.title()) for name, kind in stated["dtypes"].items()}
            self.data = pl.read_csv(self.data).cast(types)

    def fit(self):
        return lw.fit(self.formula, self.data, **self.options)


# Any other answer in a case must be one of the fit's statistics.
TESTED_APART = {
    *("estimates", "std_errors", "fitted", "error", "error_stage", "vif", "anova_type3"),
    *("predictions", "prediction_lower_95", "prediction_upper_95", "r_squared_centered"),
    *("f_on_common_rows", "p_on_common_rows", "press", "loo_rmse", "loo_r_squared"),
}
NAMES = sorted(folder.name for folder in (TESTS / "cases").iterdir() if folder.is_dir())


@pytest.mark.parametrize("name", [name for name in NAMES if "estimates" in Case(name).expect])
def test_the_fit_has_the_exact_answer(name, route):
    case = Case(name)
    fit, expect = case.fit(), case.expect
    assert_close(fit.coefficients["estimate"], expect["estimates"], 1e-10)
    if "std_errors" in expect:
        assert_close(fit.coefficients["std_error"], expect["std_errors"], 1e-10)
        assert_close(fit.predict(case.data)["prediction"].drop_nulls(), expect["fitted"], 1e-10)
    for statistic in expect.keys() - TESTED_APART:
        assert_close(getattr(fit.statistics, statistic), expect[statistic], 1e-10)


def test_the_logarithm_of_zero_is_refused_with_its_term_and_line():
    with pytest.raises(lw.LeastwiseError, match=r"log\(y\), line \d+ of .*y = 0"):
        Case("log-of-zero").fit()


def test_type_3_does_not_depend_on_the_coding():
    case = Case("anova-type3-coding")
    for formula in (case.formula, 'y ~ C(a, base="q") * C(b, coding="sum")', "y ~ 0 + a * b"):
        table = lw.fit(formula, case.data).anova(3)[:-1]
        expected = [list(row.values()) for row in case.expect["anova_type3"].values()]
        assert_close(table["df", "sum_sq", "f", "p_value"], expected)


def test_an_aliased_column_and_an_uncentred_r_squared_are_named():
    assert "total" in Case("rank-deficient").fit().notes[0]
    assert "Uncentred" in str(Case("no-intercept-r2").fit())


def test_models_of_different_rows_are_not_compared():
    case = Case("nested-f-different-rows")
    with pytest.raises(lw.LeastwiseError, match=r"different rows.*drop_nulls"):
        lw.compare(lw.fit("y ~ x", case.data), case.fit())
    shared = pl.read_csv(case.data).drop_nulls(["x", "y", "z"])
    table = lw.compare(lw.fit("y ~ x", shared), case.fit())
    assert_close(table["f"], [None, case.expect["f_on_common_rows"]])
    assert_close(table["p_value"], [None, case.expect["p_on_common_rows"]])


@pytest.mark.parametrize("name", ["predict-empty-cell", "predict-missing-row"])
def test_what_cannot_be_predicted_is_a_gap_in_its_place(name, route):
    case = Case(name)
    table = case.fit().predict(case.folder / "new.csv", interval="prediction")
    assert_close(table["prediction"], case.expect["predictions"])
    assert table["low"].is_null().to_list() == table["prediction"].is_null().to_list()
    if "prediction_lower_95" in case.expect:
        assert_close(table["low"], case.expect["prediction_lower_95"])
        assert_close(table["high"], case.expect["prediction_upper_95"])


def test_an_unseen_level_is_refused_by_name():
    case = Case("unseen-level")
    with pytest.raises(lw.LeastwiseError, match=r"line 3 .*'yew'"):
        case.fit().predict(case.folder / "new.csv")


@pytest.mark.parametrize("formula", ["y ~ a + b + c", "y ~ 0 + a + b + c"])
def test_variance_inflation_is_about_deviations_from_the_mean(formula):
    case = Case("vif-centring")
    assert_close(lw.fit(formula, case.data).vif()["vif"], list(case.expect["vif"].values()))


def test_leave_one_out_pools_its_errors():
    case = Case("loo-r2")
    scores = lw.cross_validate(case.formula, case.data, folds="loo").scores
    assert_close(scores.mse * scores.n, case.expect["press"])
    assert_close(
        [scores.rmse, scores.r_squared], [case.expect["loo_rmse"], case.expect["loo_r_squared"]]
    )
