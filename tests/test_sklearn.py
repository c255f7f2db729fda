import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import SURVEY, R, assert_close

import leastwise as lw
from leastwise.sklearn import Learner, Regressor

X, Y, W = SURVEY["x", "z", "u"].to_numpy(), SURVEY["y"].to_numpy(), SURVEY["w"].to_numpy()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("options", [{}, {"penalty": "ridge", "strength": 0.01}])
def test_the_estimator_passes_the_checks_of_scikit_learn(options):
    check_estimator(Regressor(**options))


def test_on_arrays_it_is_weighted_least_squares():
    ours, theirs = Regressor().fit(X, Y, W), LinearRegression().fit(X, Y, W)
    assert_close([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_])
    assert_close(ours.predict(X), theirs.predict(X))


def test_a_penalty_works_in_a_pipeline():
    ours = make_pipeline(StandardScaler(), Regressor(penalty="lasso", strength=0.3)).fit(X, Y)
    theirs = make_pipeline(StandardScaler(), Lasso(0.3, tol=1e-14)).fit(X, Y)
    assert_close(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"loss": "quantile", "quantile": 0.2}])
def test_each_loss_reaches_the_engine(options):
    expected = lw.fit("y ~ x + z + u", SURVEY, **options).coefficients["estimate"][1:]
    assert_close(Regressor(**options).fit(X, Y).coef_, expected)


@pytest.mark.parametrize("frame", [SURVEY, pd.DataFrame(SURVEY.to_dict(as_series=False))])
def test_a_formula_works_on_frames(frame):
    model = Regressor("~ g * poly(x, 2)").fit(frame, Y)
    assert_close(model.coef_, R["formulas"]["y ~ g * poly(x, 2)"]["estimates"][1:])
    assert_close(pickle.loads(pickle.dumps(model)).predict(frame), model.predict(frame), 0)


def test_a_logged_response_is_predicted_in_its_own_units():
    expected = np.exp(LinearRegression().fit(X, np.log(Y)).predict(X))
    frame = SURVEY["x", "z", "u"]
    assert_close(Regressor("log(price) ~ .").fit(frame, Y).predict(frame), expected)


def test_a_grid_search_finds_the_true_form():
    formulas = ["~ x + z", "~ x + z + z^2 + a * b"]
    search = GridSearchCV(Regressor(), {"formula": formulas}).fit(SURVEY.drop("y"), Y)
    assert search.best_params_ == {"formula": formulas[1]}


def test_a_response_of_another_length_is_refused():
    with pytest.raises(ValueError, match="5 values were given for the response, but there are 240"):
        Regressor("~ x").fit(SURVEY, Y[:5])


@pytest.mark.parametrize("make", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_a_sparse_matrix_gives_the_fit_of_its_dense_twin(make):
    dense = np.where(np.median(X, 0) < X, X, 0)
    ours, theirs = Regressor().fit(make(dense), Y, W), LinearRegression().fit(dense, Y, W)
    assert_close(ours.predict(make(dense)), theirs.predict(dense))


def test_a_row_that_the_data_do_not_determine_still_gets_a_number():
    frame = pd.DataFrame({"g": [*"aabb"], "h": [*"uuvv"]})
    y, new = [1.0, 3, 7, 9], pd.DataFrame({"g": [*"aab"], "h": [*"uvu"]})
    assert_close(Regressor("~ g + h").fit(frame, y).predict(new), [2, 2, 8])
    encoded = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Regressor()).fit(
        frame[["g"]], y
    )
    assert_close(encoded.predict(pd.DataFrame({"g": [*"abc"]})), [2, 8, 8])


@pytest.mark.parametrize("formula", [None, "~ x0 + x1"])
@pytest.mark.parametrize("order", "CF")
def test_a_fitted_estimator_does_not_depend_on_its_input(formula, order):
    values = np.random.default_rng(0).normal(size=(60_000, 3))
    X, y = np.array(values[:, :2], order=order), values.sum(1)
    expected = LinearRegression().fit(X, y).predict(X[:5])
    frame = pd.DataFrame(X, columns=["x0", "x1"], copy=False)
    model = Regressor(formula).fit(frame if formula else X, y)
    X[:], y[:] = 0, 0
    new = dict(zip(frame, values[:5, :2].T, strict=True))
    assert_close(model.fit_.predict(new)["prediction"], expected)
    assert_close(
        pickle.loads(pickle.dumps(model)).predict(new if formula else values[:5, :2]), expected
    )


def test_terms_that_cancel_cost_the_predictions_no_digits():
    years = np.arange(1990.0, 2020)
    y = [float(Fraction(int(year) - 2005) ** 4 / 64) for year in years]
    powers = np.column_stack([years**power for power in range(1, 5)])
    np.testing.assert_allclose(Regressor().fit(powers, y).predict(powers), y, atol=1e-9)


def test_a_masked_value_is_a_gap():
    masked = np.ma.array(X, mask=np.arange(X.size).reshape(X.shape) == 0)
    with pytest.raises(ValueError, match="NaN"):
        Regressor().fit(masked, Y)
    model = Regressor("~ .").fit(masked, Y)
    assert_close(model.coef_, LinearRegression().fit(X[1:], Y[1:]).coef_)
    assert np.isnan(model.predict(masked)).nonzero()[0].tolist() == [0]


def test_a_formula_keeps_the_zone_of_its_column():
    at = pd.date_range("2024-01-01", periods=20, freq="h", tz="Asia/Tokyo")
    model = Regressor("~ hour(at)").fit(pd.DataFrame({"at": at}), np.arange(20.0))
    assert_close(model.predict(pd.DataFrame({"at": at[5:7].tz_convert("UTC")})), [5, 6])


def test_an_unseen_level_is_predicted_as_the_average_one():
    model = Regressor("~ g").fit(pd.DataFrame({"g": [*"aaab"]}), [1.0, 2, 3, 10])
    assert_close(model.predict({"g": ["b", "new"]}), [10, 4])


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_formula_refuses_a_matrix_of_another_width(form, width, named):
    X = np.random.default_rng(0).normal(size=(20, 4))
    training = pl.DataFrame(X[:, :3], ["x0", "x1", "x2"]) if named else X[:, :3]
    with pytest.raises(ValueError, match=f"X has {width} features, but Regressor is expecting 3"):
        Regressor("~ x1").fit(training, X[:, 3]).predict(form(X[:, :width]))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_learner_passes_the_checks_of_scikit_learn():
    check_estimator(Learner())


def test_the_learner_takes_a_raw_frame_and_is_learn():
    rng = np.random.default_rng(0)
    power, g = rng.uniform(40, 250, 200), rng.choice(["a", "b", None], 200)
    frame = pd.DataFrame({"power": [f"{value:.1f} bhp" for value in power], "y": g})
    target = power / 20 + 3 * (g == "a") + rng.normal(size=200)
    found = pickle.loads(pickle.dumps(Learner().fit(frame, target))).predict(frame)
    assert_close(found, lw.learn(frame.assign(t=target), "t").predict(frame)["prediction"])


def test_the_learner_predicts_the_mean_where_there_is_nothing_to_learn():
    with pytest.warns(UserWarning, match="The model is the mean"):
        assert_close(Learner().fit(X[:3], [1, 2, 6]).predict(X[:2]), [3, 3])


def test_the_learner_takes_an_array_of_objects_and_weights_with_any_index():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=90), "g": rng.choice(["a", "b"], 90)})
    frame = frame.assign(w=rng.uniform(1, 2, 90)).sample(frac=1, random_state=0)
    target = frame["x"] + 3 * (frame["g"] == "a") + rng.normal(size=90)
    found, expected = (
        Learner().fit(one, target, weights=frame["w"]).predict(one)
        for one in (frame[["x", "g"]].to_numpy(), frame[["x", "g"]])
    )
    assert_close(found, expected)
