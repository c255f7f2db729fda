from collections import Counter
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import SURVEY, assert_close, exact_least_squares, noisy_line

import leastwise as lw


def test_intervals_cover_their_level():
    rng, hits, runs = np.random.default_rng(0), Counter(), 1000
    x, cluster = np.linspace(1, 5, 120), np.arange(120) % 40
    for _ in range(runs):
        noise = rng.normal(size=120)
        fit = lw.fit("y ~ x", {"x": x[::10], "y": 2 * x[::10] + noise[::10]})
        hits["slope"] += fit.coefficients["low"][1] < 2 < fit.coefficients["high"][1]
        for interval, truth in [("confidence", 12), ("prediction", 12 + rng.normal())]:
            low, high = fit.predict({"x": [6]}, interval)["low", "high"].row(0)
            hits[interval] += low < truth < high
        table = lw.fit("y ~ x", {"x": x, "y": 2 * x + noise * x**2}, errors="HC3").coefficients
        hits["HC3"] += table["low"][1] < 2 < table["high"][1]
        data = {"x": cluster % 2, "y": noise + rng.normal(size=40)[cluster], "c": cluster}
        table = lw.fit("y ~ x", data, cluster="c").coefficients
        hits["cluster"] += table["low"][1] < 0 < table["high"][1]
    assert_close(
        np.array(list(hits.values())) / runs, [0.95] * 5, 0, 3 * (0.95 * 0.05 / runs) ** 0.5
    )


def _planted(fault, n, seed):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.uniform(1, 10, n), rng.normal(size=n), rng.normal(size=n)
    if fault == "non-constant variance":
        noise *= x
    elif fault == "curvature":
        noise += 0.15 * x**2
    elif fault == "heavy tails":
        noise = rng.standard_t(2.5, n)
    elif fault == "serial correlation":
        noise = np.convolve(noise, np.ones(3), "same")
    elif fault == "influential rows":
        x[7], noise[7] = 40, -40
    elif fault == "collinearity":
        z = x + 0.2 * z
    return {"x": x, "z": z, "y": 3 + 2 * x + z + noise}


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        ("non-constant variance", 'errors="HC3"'),
        ("curvature", "poly(x, 3)"),
        ("heavy tails", 'loss="huber"'),
        ("serial correlation", "cluster="),
        ("influential rows", "row 7"),
        ("collinearity", 'penalty="ridge"'),
    ],
)
def test_each_check_finds_its_planted_fault(fault, remedy):
    for seed in range(10):
        found = {one.kind: one for one in lw.fit("y ~ x + z", _planted(fault, 500, seed)).check()}
        assert remedy in str(found[fault])


@pytest.mark.parametrize("n", [20, 100, 1000])
def test_checks_stay_quiet_on_clean_data(n):
    assert (
        sum(bool(lw.fit("y ~ x + z", _planted(None, n, seed)).check()) for seed in range(200)) <= 6
    )


def test_faults_too_small_to_matter_give_no_finding_in_a_million_rows():
    data = _planted(None, 10**6, 0)
    data["y"] += 0.003 * data["x"] ** 2
    assert lw.fit("y ~ x + z + x^2", data).coefficients["p_value"][3] < 1e-20
    assert lw.fit("y ~ x + z", data).check() == ()


def test_weights_that_fit_the_variance_end_its_finding():
    data = _planted("non-constant variance", 2000, 0)
    assert lw.fit("y ~ x + z", data | {"w": data["x"] ** -2.0}, weights="w").check() == ()


def test_a_test_of_terms_is_the_nested_f_test():
    small, large = lw.fit("y ~ x", SURVEY), lw.fit('y ~ x + C(b, base="v") + poly(z, 2)', SURVEY)
    f = (small.statistics.rss - large.statistics.rss) / 4 / large.statistics.sigma**2
    for terms in (["b", "poly(z, 2)"], ['C(b,base="v")', "poly(z,2)"]):
        test = large.test(terms=terms)
        assert_close([test.f, test.df, test.p_value], [f, 4, stats.f.sf(f, 4, 234)])
    assert_close(large.test("b[u]", "`b[w]` = 0", terms="poly(z, 2)").f, f)


def test_hypotheses_read_awkward_names():
    fit = lw.fit("y ~ x + I(x^2) + x:b + `unit price`", SURVEY.rename({"z": "unit price"}))
    for term, statistic in fit.coefficients["term", "statistic"].iter_rows():
        assert_close(fit.test(f"-{term} / 2 == 0").f, statistic**2)


@pytest.mark.parametrize(
    ("hypotheses", "message"),
    [
        (["x * z = 0"], "not a linear"),
        (["x > 0"], "not a linear"),
        (["x = 1", "2*x = 3"], "repeat or contradict"),
        (["b = 0"], r"terms=\['b'\]"),
        (["b[k] = 0"], r"no coefficient 'b\[k\]'"),
        (["x - x = 1"], "says nothing"),
        (["u = 0"], "aliased"),
        ([], "state a hypothesis"),
    ],
)
def test_a_hypothesis_that_cannot_be_tested_is_refused(hypotheses, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit("y ~ x + z + b + u + I(2 * u)", SURVEY).test(*hypotheses)


def test_an_estimable_combination_of_aliased_columns_can_be_tested():
    aliased = lw.fit("y ~ u + I(2 * u)", SURVEY).test("u + 2 * I(2*u) = 1")
    assert_close(aliased.f, lw.fit("y ~ u", SURVEY).test("u = 1").f)


def test_errors_that_rest_on_one_cluster_are_null_and_cannot_be_tested(route):
    fit = lw.fit("y ~ x + C(site)", SURVEY, cluster="site")
    assert fit.coefficients.drop_nulls("std_error")["term"].to_list() == ["x"]
    with pytest.raises(lw.LeastwiseError, match="singular"):
        fit.test(terms=["site"])
    with pytest.raises(lw.LeastwiseError, match="singular"):
        lw.fit("y ~ x + z + u", SURVEY, cluster="b").test("x", "z", "u")


def test_nesting_is_judged_by_span_and_under_the_larger_models_errors():
    formulas = ["y ~ offset(x)", "y ~ x", "y ~ poly(x, 3)", "y ~ z + u + b + x^2", "y ~ u + b"]
    table = lw.compare(*(lw.fit(formula, SURVEY, errors="HC3") for formula in formulas))
    expected = [
        None,
        lw.fit("y ~ x", SURVEY, errors="HC3").test("x = 1").f,
        lw.fit("y ~ x + x^2 + x^3", SURVEY, errors="HC3").test(terms=["x^2", "x^3"]).f,
        None,
        lw.fit(formulas[3], SURVEY, errors="HC3").test(terms=["z", "x^2"]).f,
    ]
    assert_close(table["f"], expected)


def test_a_logged_response_is_compared_by_its_lognormal_likelihood():
    plain, logged = lw.fit("y ~ x", SURVEY), lw.fit("log(y) ~ x", SURVEY)
    medians = logged.predict(SURVEY, scale="original")["prediction"]
    density = stats.lognorm.logpdf(SURVEY["y"], (logged.statistics.rss / 240) ** 0.5, scale=medians)
    table = lw.compare(
        plain, logged, lw.fit("log10(y) ~ x + z", SURVEY), lw.fit("log2(y) ~ x", SURVEY)
    )
    assert_close(table["aic"][[0, 1, 3]], [plain.statistics.aic, *[-2 * density.sum() + 6] * 2])
    assert table["f"].null_count() == 4


def test_other_responses_weights_and_rows_are_not_compared():
    base = lw.fit("y ~ x", SURVEY)
    with pytest.raises(lw.LeastwiseError, match="responses"):
        lw.compare(base, lw.fit("tanh(y) ~ x", SURVEY))
    with pytest.raises(lw.LeastwiseError, match="weights"):
        lw.compare(base, lw.fit("y ~ x", SURVEY, weights="w"))
    data = {"y": [1, 1, 0, 1, 0], "a": [None, 1, 2, 4, 1], "b": [1, None, 3, 2, 2]}
    with pytest.raises(lw.LeastwiseError, match="different rows"):
        lw.compare(lw.fit("y ~ a", data), lw.fit("y ~ b", data))


def test_extrapolation_is_a_value_out_of_range_or_an_unusual_combination():
    data = noisy_line(200).with_columns(b=pl.col("a") + 0.1 * pl.col("b"))
    fit = lw.fit("y ~ a + b", data)
    new = {"a": [0.5, 9.0, 1.0, None], "b": [0.5, 9.0, -1.0, 0.0]}
    assert fit.predict(new)["extrapolated"].to_list() == [False, True, True, None]
    assert not fit.predict(data)["extrapolated"].any()


def test_a_row_of_leverage_one_does_not_hide_extrapolation():
    data = noisy_line(200).with_columns(
        b=pl.col("a") + 0.3 * pl.col("b"), lone=pl.int_range(200) == 0
    )
    new = {"a": [1.0], "b": [-1.0], "lone": [False]}
    assert lw.fit("y ~ a + b + lone", data).predict(new)["extrapolated"][0]


def test_a_weighted_prediction_interval_needs_the_new_weights():
    fit = lw.fit("y ~ x", SURVEY, weights="w")
    with pytest.raises(lw.LeastwiseError, match="add the column 'w'"):
        fit.predict({"x": [1]}, "prediction")
    table = fit.predict({"x": [1, 1], "w": [None, 1]}, "prediction")
    assert table.null_count().row(0) == (0, 1, 1, 0)


def test_the_original_scale_undoes_the_logarithm():
    fit = lw.fit("log(y + 2) ~ x", SURVEY)
    logged, original = (
        fit.predict(SURVEY, "prediction", scale=s)[:, :3] for s in ("model", "original")
    )
    assert_close(original, np.exp(logged.to_numpy()) - 2)
    with pytest.raises(lw.LeastwiseError, match="tanh"):
        lw.fit("tanh(y) ~ x", SURVEY).predict(SURVEY, scale="original")


def test_ill_conditioned_predictions_keep_their_digits_also_after_saving(tmp_path, route):
    year = np.arange(1990, 2030)
    y = np.random.default_rng(0).normal(size=40)
    # With the powers taken about the new point, the intercept is the prediction there.
    estimates, errors = exact_least_squares(
        [[(int(v) - Fraction(4021, 2)) ** k for v in year] for k in range(5)], y
    )
    fit = lw.fit("y ~ year + year^2 + year^3 + year^4", {"y": y, "year": year})
    fit.save(tmp_path / "model.json")
    for model in (fit, lw.load(tmp_path / "model.json")):
        prediction, low, *_ = model.predict({"year": [2010.5]}, "confidence").row(0)
        assert_close(
            [prediction, prediction - low],
            [estimates[0], errors[0] * stats.t.ppf(0.975, 35)],
            1e-11,
        )


def test_columns_are_read_at_prediction_as_the_model_knows_them(tmp_path):
    fit = lw.fit("y ~ C(g)", {"y": [1, 1, 5, 5], "g": ["007", "007", "A7", "A7"]})
    (tmp_path / "new.csv").write_text("g\n007\n")
    assert fit.predict(tmp_path / "new.csv")["prediction"].to_list() == [1.0]
    assert fit.predict(pl.DataFrame(schema={"g": pl.String})).shape == (0, 2)
    assert (
        lw.fit("y ~ 1", {"y": [1, 3]}).predict({"other": [0, 0, 0]})["prediction"].to_list()
        == [2.0] * 3
    )


def test_rows_that_have_changed_are_refused(tmp_path):
    SURVEY.write_csv(tmp_path / "data.csv")
    fit = lw.fit("y ~ x", tmp_path / "data.csv")
    SURVEY[1:].write_csv(tmp_path / "data.csv")
    with pytest.raises(lw.LeastwiseError, match="changed"):
        fit.influence()
    arrays = {
        name: column.to_numpy(writable=True) for name, column in noisy_line(10**5).to_dict().items()
    }
    fit = lw.fit("y ~ a", arrays)
    arrays["y"][5] += 1
    with pytest.raises(lw.LeastwiseError, match="changed"):
        fit.check()


def test_a_coefficient_is_found_whatever_the_spacing_in_its_name():
    fit = lw.fit("y ~ poly(z, 2) + I(x + u)", SURVEY)
    squares = fit.coefficients["statistic"][2:] ** 2
    assert_close([fit.test("poly(z,2)[2]=0").f, fit.test("I(x+u)").f], squares)


@pytest.mark.parametrize("weights", [None, "w"])
def test_no_clustered_error_is_given_for_what_one_cluster_alone_estimates(
    weights, route, small_batches
):
    for formula in ("y ~ x * g", "y ~ 0 + x:g"):
        fit = lw.fit(formula, SURVEY, cluster="g", weights=weights)
        assert fit.coefficients["std_error"].count() == 0
        assert "one cluster alone" in fit.notes[-1]
    lone = SURVEY.with_columns(rare=pl.int_range(240) == 7)
    fit = lw.fit("y ~ x + rare", lone, cluster="site", weights=weights)
    assert fit.coefficients["std_error"].is_null().to_list() == [False, False, True]
    few = lw.fit("y ~ x + z + u + g", SURVEY, cluster="b", weights=weights)
    assert few.coefficients["std_error"].null_count() == 0
