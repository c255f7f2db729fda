import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import SURVEY, R, assert_close

import leastwise as lw
from leastwise.sklearn import Regressor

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
    with pytest.raises(ValueError, match="y has 5 rows, but X has 240"):
        Regressor("~ x").fit(SURVEY, Y[:5])
