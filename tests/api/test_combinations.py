"""Every estimator, in every shape of model, either answers each question rightly or refuses it."""

import numpy as np
import polars as pl
import pytest
from support import SURVEY, assert_close

import leastwise as lw

ESTIMATORS = {
    "classical": {},
    "HC3": {"errors": "HC3"},
    "HAC": {"errors": "HAC"},
    "clustered": {"cluster": "site"},
    "two-way": {"cluster": ["site", "g"]},
    "huber": {"loss": "huber"},
    "mm": {"loss": "mm"},
    "components": {"components": "best"},
    "absolute": {"loss": "absolute"},
    "quantile": {"loss": "quantile", "quantile": 0.3},
    "lasso": {"penalty": "lasso"},
    "ridge": {"penalty": "ridge", "strength": 0.1},
    "elastic-net": {"penalty": "elastic-net", "strength": "one-se"},
    "selected": {},
}
SHAPES = {
    "plain": ("y ~ x + z + b", None),
    "weighted": ("y ~ x + z + b", "w"),
    "offset": ("y ~ x + z + b + offset(u)", None),
    "no intercept": ("y ~ 0 + x + z + b", None),
    "aliased": ("y ~ x + z + b + I(x - z)", "w"),
}
SQUARES = {"classical", "HC3", "HAC", "clustered", "two-way"}
WITH_ERRORS = SQUARES | {"huber", "mm", "absolute", "quantile"}
PENALISED = {"lasso", "ridge", "elastic-net", "components"}
# Unrounded, so that each quantile fit has one answer.
DATA = SURVEY.with_columns(pl.col("y", "x", "z") + np.random.default_rng(0).uniform(0, 0.01, 240))


def fitted(estimator, formula, weights, data=DATA):
    if estimator == "selected":
        return lw.select(formula, data, weights=weights, keep=["x", "b"]).best
    return lw.fit(formula, data, weights=weights, **ESTIMATORS[estimator])


def residuals(fit):
    return DATA["y"] - fit.predict(DATA)["prediction"]


def by_hand(fit):
    columns = {
        "Intercept": pl.lit(1.0),
        "x": pl.col("x"),
        "z": pl.col("z"),
        "I(x - z)": pl.col("x") - pl.col("z"),
    }
    columns |= {f"b[{level}]": pl.col("b") == level for level in "uvw"}
    parts = [
        columns[term] * value for term, value in fit.coefficients[:, :2].drop_nulls().iter_rows()
    ]
    return DATA.select(
        pl.sum_horizontal(parts) + pl.col("u") * ("offset" in fit.formula)
    ).to_series()


def check_predict(fit, weights):
    assert_close(fit.predict(DATA)["prediction"], by_hand(fit))


def check_score(fit, weights):
    assert_close(fit.score(DATA).mse, np.average(residuals(fit) ** 2, weights=weights))


def check_influence(fit, weights):
    assert_close(fit.influence(DATA)["residual"], residuals(fit), 1e-9, 1e-10)


def check_effects(fit, weights):
    grid = DATA.select(pl.col("x", "z", "u").mean()).join(
        pl.DataFrame({"b": list("uvw")}), how="cross"
    )
    assert_close(fit.effects("b")["estimate"], fit.predict(grid)["prediction"])


def check_vif(fit, weights):
    """By inverting the correlations of the columns that the fit has."""
    columns = {"x": DATA["x"], "z": DATA["z"], "b[v]": DATA["b"] == "v", "b[w]": DATA["b"] == "w"}
    names = [name for name in columns if name in fit.coefficients["term"]]
    covariance = np.cov([columns[name].cast(pl.Float64) for name in names], aweights=weights)
    correlations = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    found = fit.correlations().filter(pl.col("term").is_in(names))
    assert_close(found.select(map(found.get_column, names)), correlations)
    of_b = np.linalg.det(np.linalg.inv(correlations)[-2:, -2:] @ correlations[-2:, -2:])
    assert_close(fit.vif().filter(term="b")["vif"], [of_b])


def check_test(fit, weights):
    statistic = fit.coefficients.filter(term="b[w]")["statistic"].item()
    assert_close([fit.test("b[w] = 0").f, fit.test(terms=["b[w]"]).f], [statistic**2] * 2)


def check_confidence(fit, weights):
    table = fit.predict({"x": [0], "z": [0], "u": [0], "b": ["u"]}, "confidence", level=0.9)
    base = fit.intervals(0.9).filter(pl.col("term").is_in(["Intercept", "b[u]"]))
    assert_close(table["low", "high"], base["low", "high"])


def check_prediction(fit, weights):
    table = fit.predict(DATA, "prediction", level=0.8)
    assert_close(DATA["y"].is_between(table["low"], table["high"]).mean(), 0.8, 0, 0.07)


def check_contrasts(fit, weights):
    means = fit.effects("b")["estimate"].to_numpy()
    assert_close(fit.contrasts("b")["estimate"], means[[1, 2, 2]] - means[[0, 0, 1]], 1e-9, 1e-12)


def check_slopes(fit, weights):
    moved = DATA.with_columns(pl.col("x") + 1)
    change = (fit.predict(moved)["prediction"] - fit.predict(DATA)["prediction"]).mean()
    assert_close(fit.slopes("x", data=DATA)["estimate"], [change])


def check_residuals(fit, weights):
    assert_close(fit.residuals(DATA), DATA["y"] - by_hand(fit), 1e-9, 1e-10)


def check_assumptions(fit, weights):
    e = residuals(fit).to_numpy() * (1 if weights is None else weights.sqrt().to_numpy())
    assert_close(fit.assumptions(DATA)[1, "statistic"], (np.diff(e) ** 2).sum() / (e @ e))


def check_anova(fit, weights):
    assert_close(fit.anova().filter(term="b")["f"].item(), fit.test(terms=["b"]).f)


def check_check(fit, weights):
    assert "curvature" in [finding.kind for finding in fit.check(DATA)]


def check_compare(fit, weights):
    assert_close(lw.compare(fit, fit, data=DATA)["aic"], [fit.statistics.aic] * 2)


def check_path(fit, weights):
    assert fit.curve()["training_mse"].is_sorted(descending=True)
    if fit.statistics.components is None:
        assert fit.path()["strength"].n_unique() == 100
    else:
        assert fit.path()["components"].max() == fit.path()["term"].n_unique()


ANSWERED_BY = {
    check_predict: set(ESTIMATORS),
    check_score: set(ESTIMATORS),
    check_influence: set(ESTIMATORS),
    check_effects: set(ESTIMATORS),
    check_vif: set(ESTIMATORS),
    check_contrasts: set(ESTIMATORS),
    check_slopes: set(ESTIMATORS),
    check_residuals: set(ESTIMATORS),
    check_assumptions: SQUARES | {"selected"},
    check_test: WITH_ERRORS,
    check_confidence: WITH_ERRORS,
    check_prediction: set(ESTIMATORS),
    check_anova: SQUARES,
    check_check: SQUARES | {"selected"},
    check_compare: SQUARES | {"selected"},
    check_path: PENALISED,
}


def reason(question, estimator):
    if question is check_path:
        return "belongs to a penalised fit"
    if question in (check_test, check_confidence) or estimator == "selected":
        kinds = {"selected": "selected", "components": "partial least squares"}
        return f"would be wrong for a {kinds.get(estimator, 'penalised')} model"
    return "belongs to least squares"


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_each_question_is_answered_rightly_or_refused_also_after_loading(
    estimator, shape, tmp_path
):
    formula, weights = SHAPES[shape]
    fit = fitted(estimator, formula, weights)
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert (str(loaded), loaded.statistics) == (str(fit), fit.statistics)
    assert (fit.coefficients["p_value"].count() > 0) == (estimator in WITH_ERRORS)
    for question, estimators in ANSWERED_BY.items():
        for model in (fit, loaded):
            if estimator in estimators:
                question(model, weights and DATA[weights])
            else:
                with pytest.raises(lw.LeastwiseError, match=reason(question, estimator)):
                    question(model, weights and DATA[weights])


OF_ANY_MODEL = [check_score, check_contrasts, check_prediction]
OF_SQUARES = [check_anova, check_check, check_compare, lambda fit, weights: fit.vif()]
NEVER = [check_assumptions, check_path]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("formula", "answered", "refused"),
    [
        ("y ~ x + z + b | site", [check_slopes, check_test, check_influence, *OF_SQUARES], []),
        ("y ~ x + s(z) + b + s(site)", [check_slopes, check_test], OF_SQUARES),
        (None, [], [lambda fit, weights: fit.test(terms=["b"]), check_confidence, *OF_SQUARES]),
    ],
    ids=["absorbed", "smooth", "learnt"],
)
def test_so_it_is_for_models_with_other_terms(formula, answered, refused, weights, tmp_path):
    if formula is None:
        fit = lw.learn(DATA.select("y", "x", "z", "b", "w"), "y", weights=weights)
    else:
        fit = lw.fit(formula, DATA, weights=weights)
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    for model in (fit, loaded):
        for question in [*OF_ANY_MODEL, *answered]:
            question(model, weights and DATA[weights])
        for question in [*NEVER, *refused]:
            with pytest.raises(lw.LeastwiseError):
                question(model, weights and DATA[weights])
    if formula is not None:
        assert_close(loaded.assess(3, data=DATA).scores.mse, fit.assess(3).scores.mse, 1e-6)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_no_estimator_ignores_weights_or_an_offset(estimator):
    def estimates(formula, weights=None, data=DATA):
        return fitted(estimator, formula, weights, data).coefficients["estimate"].to_numpy()

    assert_close(estimates("y ~ x + z + b + offset(u)"), estimates("I(y - u) ~ x + z + b"), 1e-8)
    weighted = estimates("y ~ x + z + b", "w")
    assert np.abs(weighted - estimates("y ~ x + z + b")).max() > 1e-3
    assert_close(
        estimates("y ~ x + z + b", "w", DATA.with_columns(pl.col("w") * 1000)), weighted, 1e-7
    )


@pytest.mark.parametrize(
    "options",
    [
        {"delta": 1.0},
        {"quantile": 0.5},
        {"strength": 1.0},
        {"standardize": False},
        {"tuning_folds": 5},
        {"loss": "quantile"},
        {"loss": "absolute", "quantile": 0.5},
        {"loss": "huber", "errors": "HC3"},
        {"loss": "huber", "cluster": "site"},
        {"loss": "huber", "penalty": "ridge"},
        {"penalty": "lasso", "mix": 0.5},
        {"penalty": "lasso", "errors": "HC3"},
        {"penalty": "lasso", "strength": 1.0, "tuning_folds": 5},
        {"cluster": "site", "errors": "HC3"},
        {"lags": 2},
        {"errors": "CR1"},
        {"cluster": "site", "errors": "HAC"},
        {"executor": "threads"},
    ],
    ids=str,
)
def test_an_option_that_would_be_ignored_is_refused(options):
    with pytest.raises(lw.LeastwiseError, match="|".join(options)):
        lw.fit("y ~ x", SURVEY, **options)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: lw.cross_validate("y ~ x", SURVEY, folds=np.arange(240) % 5),
        lambda: lw.fit("y ~ x", SURVEY, penalty="lasso", strength=np.array([1.0, 2.0])),
        lambda: lw.fit("y ~ x", SURVEY, penalty="lasso", tuning_folds=np.arange(240) % 5),
        lambda: lw.fit("y ~ x", SURVEY).effects(["x"]),
        lambda: lw.fit("y ~ x", SURVEY).test(terms=[1]),
        lambda: lw.fit("y ~ x", SURVEY).test(terms=1),
        lambda: lw.select("y ~ x", SURVEY).assess(np.arange(240) % 5),
        lambda: lw.split(SURVEY, groups=3),
        lambda: lw.fit("y ~ x", SURVEY, penalty="elastic-net", mix=1.5),
        lambda: lw.fit("y ~ x", SURVEY, penalty="lasso", strength=-1),
        lambda: lw.fit("y ~ x", SURVEY).predict(SURVEY, level=0.9),
        lambda: lw.fit_each(["y"], "~ x", SURVEY)["typo"],
        lambda: lw.fit_each(None, "~ x", SURVEY),
        lambda: lw.fit("y ~ x", SURVEY, loss="absolute").predict(SURVEY, scale="mean"),
        lambda: lw.fit("y ~ x", SURVEY, loss="absolute").effects("x", scale="mean"),
    ],
)
def test_a_mistaken_value_is_refused(mistake):
    with pytest.raises(lw.LeastwiseError):
        mistake()


@pytest.mark.parametrize("odd", ["^a$", "*"])
@pytest.mark.parametrize("column", ["gappy", "b", "site", "w", "y"])
def test_a_name_that_polars_would_take_for_a_pattern_changes_nothing(odd, column):
    def answers(data, name):
        y, gappy, b, site, w = (name(own) for own in ("y", "gappy", "b", "site", "w"))
        formula = f"`{y}` ~ `{gappy}` + `{b}` + x"
        fit, part = lw.fit(formula, data, weights=w, cluster=site), lw.split(data, groups=site)[0]
        tables = [
            fit.coefficients,
            fit.predict(data, "prediction"),
            *(fit.effects(one) for one in (gappy, b)),
            fit.correlations(),
            lw.cross_validate(formula, data, folds=site, groups=site).by_fold,
            lw.select(formula, part, groups=site, by="cv").curve(),
        ]
        return [[one.to_list() for one in table if one.dtype.is_float()] for table in tables]

    def renamed(own):
        return odd if own == column else own

    data = {renamed(one.name): one for one in SURVEY}
    assert answers(data, renamed) == answers(SURVEY, str)
