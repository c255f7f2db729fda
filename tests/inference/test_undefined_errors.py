"""An error that cannot hold is null, whichever route computes it."""

import numpy as np
import polars as pl
import pytest
from support import SURVEY, assert_close

import leastwise as lw
from leastwise.inference.covariances import clustered

RNG = np.random.default_rng(3)
TOWN, DAY = RNG.integers(0, 15, 900), RNG.integers(0, 30, 900)
PANEL = pl.DataFrame(
    {
        "town": TOWN,
        "day": DAY,
        "x": RNG.normal(size=900),
        "y": RNG.normal(size=900),
        "w": RNG.uniform(0.2, 3, 900),
        "one": (TOWN == 4) * (DAY > 12) * 1.0,
        "two": (TOWN < 2) * (DAY > 12) * 1.0,
        # A national price, from which one town departs.
        "price": np.sqrt(DAY) + (TOWN == 4) * (DAY > 12),
    }
)


@pytest.mark.parametrize("errors", [None, "CR1"])
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(("term", "exists"), [("one", False), ("price", False), ("two", True)])
def test_what_one_cluster_alone_determines_has_no_clustered_error(
    monkeypatch, small_batches, term, exists, wide, errors
):
    if wide:
        monkeypatch.setattr(clustered, "_MOST_PRODUCTS", 1.0)
    options = {"cluster": "town", "errors": errors, "weights": "w"}
    fit = lw.fit(f"y ~ x + {term} + I(2 * x) | town + day", PANEL, **options)
    assert (fit[term].std_error is not None) == exists
    assert fit["x"].std_error > 0
    assert exists or any("one cluster alone" in note for note in fit.notes)


@pytest.mark.parametrize("wide", [False, True])
def test_so_it_is_for_a_cluster_that_holds_nearly_all_the_weight(monkeypatch, wide):
    if wide:
        monkeypatch.setattr(clustered, "_MOST_PRODUCTS", 1.0)
    data = PANEL.with_columns(w=pl.when(town=4).then(500).otherwise(1))
    fit = lw.fit("y ~ one | town + day", data, cluster="town", errors="CR1", weights="w")
    assert fit["one"].std_error is None


def test_other_errors_are_unchanged_by_one_that_is_null():
    absorbed = lw.fit("y ~ x + one | day", PANEL, cluster="town", errors="CR1")
    indicators = lw.fit("y ~ x + one + C(day)", PANEL, cluster="town", errors="CR1")
    assert_close(absorbed.coefficients["std_error"], indicators.coefficients["std_error"][1:3])


@pytest.mark.parametrize("errors", ["HC1", "HAC"])
def test_a_single_rows_indicator_has_no_robust_error_beside_wide_factors(monkeypatch, errors):
    data, formula = PANEL.with_columns(strike=pl.int_range(900) == 7), "y ~ x + strike | town + day"
    exact = lw.fit(formula, data, errors=errors).coefficients["std_error"]
    monkeypatch.setattr("leastwise.estimators.absorbed.row_model._FEW_LEVELS", 0)
    assert exact.is_null().to_list() == [False, True]
    assert_close(lw.fit(formula, data, errors=errors).coefficients["std_error"], exact)


GAPPY = SURVEY.with_columns(pl.when(pl.int_range(pl.len()) % 9 > 0).then("b"))


@pytest.mark.parametrize("options", [{}, {"errors": "HC3"}, {"loss": "huber"}, {"cluster": "site"}])
@pytest.mark.parametrize("terms", ["x + gappy", "x + b", "x + gappy + missing(gappy) + b | a"])
def test_filled_gaps_leave_no_standard_errors(tmp_path, terms, options):
    if "|" in terms and "loss" in options:
        terms = terms.partition("|")[0]
    lw.fit(f"y ~ {terms}", GAPPY, gaps="fill", **options).save(tmp_path / "model.json")
    fit = lw.load(tmp_path / "model.json")
    assert (fit["x"].std_error, fit.statistics.f, fit.covariance) == (None, None, None)
    assert not fit.predict(GAPPY, "prediction")["high"].has_nulls()
    with pytest.raises(lw.LeastwiseError, match="biases the estimates"):
        fit.test("x = 0")


@pytest.mark.parametrize("terms", ["x + z", "x + gappy + missing(gappy)"])
def test_errors_stay_where_nothing_was_filled_or_the_formula_marks_the_gaps(terms):
    filled, plain = lw.fit(f"y ~ {terms}", GAPPY, gaps="fill"), lw.fit(f"y ~ {terms}", GAPPY)
    assert filled["x"].std_error == pytest.approx(plain["x"].std_error)
