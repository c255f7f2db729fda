import re

import numpy as np
import polars as pl
import pytest
from support import REFERENCE, SURVEY, R, assert_close, needs_reference

import leastwise as lw

BEYOND = SURVEY[:6].with_columns(
    x=pl.Series([-1, 0.5, 3, 8, 9.5, 12], strict=False), z=pl.Series([-4, 2, 5, 7, 9, 15])
)


@pytest.mark.parametrize("formula", R["formulas"])
def test_formulas_give_the_estimates_errors_and_column_order_of_r(formula, route):
    table, expected = lw.fit(formula, SURVEY).coefficients, R["formulas"][formula]
    assert_close(table["estimate"], expected["estimates"], 1e-9, 1e-11)
    assert_close(table["std_error"], expected["std_errors"])
    if "(" not in formula and "x^2" not in formula:
        names = [
            re.sub(r"[\[\]]", "", name).replace("True", "TRUE").replace("False", "FALSE")
            for name in table["term"]
        ]
        assert names == [name.strip("()") for name in expected["names"]]


@pytest.mark.parametrize("formula", [f for f in R["formulas"] if R["formulas"][f]["beyond"]])
def test_learnt_state_is_frozen_for_rows_beyond_the_training_range(formula, small_batches):
    predictions = lw.fit(formula, SURVEY).predict(BEYOND)["prediction"]
    assert_close(predictions, R["formulas"][formula]["beyond"])


def _public(name):
    return pl.read_csv(REFERENCE / "data" / name).with_row_index("i", offset=1)


STUDIES = {
    "survey": (
        lambda: SURVEY.rename({"site": "block"}),
        "y ~ a * b + log(x) * ok + gappy + g",
        ["b[v] = b[w]", "2*gappy + a[q] = 1"],
        ("b", "x"),
    ),
    "prestige": (
        lambda: _public("Prestige.csv").with_columns(block=pl.col("i") % 12),
        "prestige ~ education + log(income) * type + women",
        ["type[prof] = type[wc]", "education + 10*women = 3"],
        ("type", "income"),
    ),
    "warpbreaks": (
        lambda: _public("warpbreaks.csv").with_columns(
            block=pl.col("i") % 9, position=pl.col("i") % 7
        ),
        "breaks ~ wool * tension + position",
        ["tension[L] = tension[M]", "wool[B] = 2"],
        ("tension", "position"),
    ),
}


class Study:
    def __init__(self, name):
        read, self.formula, self.hypotheses, (self.factor, self.number) = STUDIES[name]
        self.data, self.r = read(), R[name]

    def fit(self, errors="classical"):
        options = (
            {"cluster": "block", "errors": "CR1"} if errors == "cluster" else {"errors": errors}
        )
        weights = "w" if "w" in self.data.columns else None
        return lw.fit(self.formula, self.data, weights=weights, **options)


@pytest.fixture(
    params=["survey", *(pytest.param(n, marks=needs_reference) for n in ("prestige", "warpbreaks"))]
)
def study(request, route, small_batches):
    return Study(request.param)


def test_the_table_and_statistics_agree(study):
    fit = study.fit()
    assert_close(fit.intervals(0.9)["low", "high"], study.r["intervals"])
    assert_close(fit.coefficients["p_value"], study.r["p_values"])
    for name, value in study.r["statistics"].items():
        assert_close(getattr(fit.statistics, name), value)


@pytest.mark.parametrize("errors", ["classical", "HC0", "HC1", "HC2", "HC3", "cluster"])
def test_covariances_and_joint_tests_agree(study, errors):
    fit = study.fit(errors)
    assert_close(fit.covariance, study.r["covariances"][errors], 1e-8, 1e-13)
    assert_close(fit.test(*study.hypotheses).f, study.r["tests"][errors])


def test_clustered_t_has_one_less_degree_of_freedom_than_clusters(study):
    assert_close(study.fit("cluster").coefficients["p_value"], study.r["cluster_p_values"])


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_analyses_of_variance_agree(study, kind):
    table = study.fit().anova(kind)
    for name, values in study.r["anova"][str(kind)].items():
        assert_close(table[name], values)


@pytest.mark.parametrize("kind", [2, 3])
def test_analyses_of_variance_honour_robust_errors(study, kind):
    table = study.fit("HC3").anova(kind)
    for name in ("df", "f", "p_value"):
        assert_close(table[name], study.r["anova_hc3"][str(kind)][name], 1e-8)


@pytest.mark.parametrize("kind", [1, 2])
def test_types_1_and_2_allow_an_empty_cell(kind, route):
    fit = lw.fit("y ~ a * b + x", SURVEY.filter((pl.col("a") != "q") | (pl.col("b") != "w")))
    for name, values in R["empty_cell"][str(kind)].items():
        assert_close(fit.anova(kind)[name], values)
    with pytest.raises(lw.LeastwiseError, match=r"empty cell.*type 2"):
        fit.anova(3)


def test_influence_and_collinearity_agree(study):
    fit = study.fit()
    table = fit.influence()
    for name, values in study.r["influence"].items():
        assert_close(table[name], values, 1e-8)
    assert_close(fit.vif()["vif"], study.r["vif"])
    assert_close(fit.correlations().drop("term"), study.r["correlations"], 1e-9, 1e-14)


def test_adjusted_means_agree(study):
    fit = study.fit()
    for table, expected in [
        (fit.effects(study.factor), study.r["level_means"]),
        (fit.effects(study.number, at=study.r["at"]), study.r["number_means"]),
    ]:
        assert_close(table["estimate", "std_error", "low"], np.transpose(list(expected.values())))


def test_intervals_for_means_and_new_rows_agree(study):
    fit, rows = study.fit(), study.data[study.r["predicted_rows"]]
    names = ["prediction", "low", "high"]
    assert_close(fit.predict(rows, "confidence")[names], study.r["confidence"])
    assert_close(fit.predict(rows, "prediction", level=0.8)[names], study.r["prediction"])
