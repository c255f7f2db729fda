import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import SURVEY, assert_close, noisy_line

import leastwise as lw
from leastwise.passes import fold_moments

FORMULA = "y ~ x * a + g + gappy + offset(u)"


def refits(formula, data, folds, **options):
    """Held-out predictions the slow way, for rows in the order of `folds`."""
    predictions = np.empty(len(folds))
    for fold in np.unique(folds):
        fit = lw.fit(formula, data.filter(folds != fold), **options)
        predictions[folds == fold] = fit.predict(data.filter(folds == fold))["prediction"]
    return predictions


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("folds", [7, "loo", "site"])
def test_scores_equal_brute_force_refits(folds, weights, route, small_batches):
    data = SURVEY[:80]
    result = lw.cross_validate(FORMULA, data, folds=folds, weights=weights)
    used = data[result.predictions["row"]]
    assert used.equals(data.drop_nulls())
    expected = refits(FORMULA, used, result.predictions["fold"].to_numpy(), weights=weights)
    assert_close(result.predictions["prediction"], expected)
    w = used["w"].to_numpy() if weights else None
    errors, target = used["y"].to_numpy() - expected, (used["y"] - used["u"]).to_numpy()
    mse, variance = np.average(errors**2, weights=w), np.cov(target, aweights=w, ddof=0)
    s = result.scores
    assert_close(
        [s.mse, s.mae, s.r_squared], [mse, np.average(abs(errors), weights=w), 1 - mse / variance]
    )
    assert_close(
        result.training.r_squared, lw.fit(FORMULA, data, weights=weights).statistics.r_squared
    )
    assert_close(result.worst["residual"].abs(), np.sort(abs(errors))[:-11:-1])


def test_standard_errors_of_scores_agree_with_the_jackknife(small_batches):
    result = lw.cross_validate("y ~ a", noisy_line(2000))
    y, e = result.predictions["actual", "residual"].to_numpy().T
    without = [(np.delete(y, i), np.delete(e, i)) for i in range(2000)]
    scores = [
        [np.mean(e**2), np.mean(e**2) ** 0.5, np.mean(abs(e)), np.mean(e**2) / y.var()]
        for y, e in without
    ]
    s = result.scores
    found = [s.mse_std_error, s.rmse_std_error, s.mae_std_error, s.r_squared_std_error]
    assert_close(found, np.std(scores, axis=0) * 1999**0.5, 5e-3)
    assert_close(
        lw.cross_validate("y ~ a", noisy_line(2000), repeats=4).scores.mse_std_error, found[0], 0.01
    )


def test_folds_are_balanced_and_depend_on_neither_batches_nor_gaps(request):
    folds = lw.cross_validate("y ~ x", SURVEY).predictions["fold"]
    assert set(folds.value_counts()["count"]) == {24}
    assert not folds.equals(lw.cross_validate("y ~ x", SURVEY, seed=1).predictions["fold"])
    request.getfixturevalue("small_batches")
    fewer = lw.cross_validate("y ~ gappy", SURVEY).predictions
    assert fewer["fold"].equals(folds[fewer["row"]])


def test_a_logged_response_is_scored_in_its_own_units():
    result = lw.cross_validate("log(y) ~ x", SURVEY, folds="site", scale="original")
    errors = SURVEY["y"].to_numpy() - np.exp(
        refits("log(y) ~ x", SURVEY, SURVEY["site"].to_numpy())
    )
    assert_close(result.scores.mse, np.mean(errors**2))


@pytest.mark.parametrize("options", [{}, {"folds": "loo"}, {"penalty": "ridge"}, {"loss": "huber"}])
@pytest.mark.parametrize("level", ["aardvark", "zebra"])
def test_a_rare_level_is_counted_and_never_scored_as_the_base(level, options, route):
    data = SURVEY.with_columns(SURVEY["b"].clone().scatter(5, level))
    result = lw.cross_validate("y ~ x + b", data, **options)
    assert (result.scores.n, result.scores.n_unscored) == (239, 1)
    assert result.predictions.filter(pl.col("prediction").is_null())["row"].to_list() == [5]
    assert "1 held-out row could not" in result.notes[0]


def repeated_measurements(seed):
    """Forty subjects measured five times; nothing predicts a new subject."""
    rng = np.random.default_rng(seed)
    values = np.repeat(rng.normal(size=(40, 21)), 5, axis=0) + 0.01 * rng.normal(size=(200, 21))
    frame = pl.DataFrame(values, ["y", *(f"x{i}" for i in range(20))])
    return frame.with_columns(subject=pl.int_range(200) // 5)


def test_groups_remove_the_leak_in_validation_tuning_and_selection():
    data, formula = repeated_measurements(0), "y ~ . - subject"
    honest = lw.cross_validate(formula, data, groups="subject")
    assert honest.scores.r_squared < 0 < lw.cross_validate(formula, data).scores.r_squared
    assert honest.scores.mse > 1.5 * lw.cross_validate(formula, data).scores.mse
    assert honest.predictions["fold"].to_numpy().reshape(40, 5).std(axis=1).max() == 0
    leaky, tight = (
        lw.fit(formula, data, penalty="lasso", groups=g).statistics for g in (None, "subject")
    )
    assert tight.strength > 5 * leaky.strength
    leaky, tight = (lw.select(formula, data, by="cv", groups=g) for g in (None, "subject"))
    assert tight.best.coefficients.height < 4 < leaky.best.coefficients.height
    assert tight.assess(repeats=1).scores.r_squared < 0.05


def test_folds_that_divide_a_group_are_refused():
    with pytest.raises(lw.LeastwiseError, match="divide group"):
        lw.cross_validate("y ~ x", SURVEY, folds="b", groups="site")


def test_tuning_standardises_inside_each_fold_and_matches_scikit_learn():
    fit = lw.fit("y ~ x + z + u + w", SURVEY, penalty="lasso", tuning_folds="b")
    X, y, folds = (
        SURVEY["x", "z", "u", "w"].to_numpy(),
        SURVEY["y"].to_numpy(),
        SURVEY["b"].to_numpy(),
    )
    curve = fit.curve()
    for strength, mse in curve[5::20]["strength", "validation_mse"].iter_rows():
        model, squares = make_pipeline(StandardScaler(), Lasso(strength, tol=1e-13)), 0
        for fold in "uvw":
            held = folds == fold
            squares += ((model.fit(X[~held], y[~held]).predict(X[held]) - y[held]) ** 2).sum()
        assert_close(mse, squares / 240)
    best = curve.sort("validation_mse").row(0, named=True)
    assert fit.statistics.strength == best["strength"]
    within = curve.filter(pl.col("validation_mse") <= best["validation_mse"] + best["std_error"])
    one_se = lw.fit(fit.formula, SURVEY, penalty="lasso", tuning_folds="b", strength="one-se")
    assert one_se.statistics.strength == within["strength"].max()
    on_path = fit.path().filter(strength=best["strength"])["estimate"]
    assert_close(on_path, fit.coefficients["estimate"][1:])


@pytest.mark.parametrize("penalty", ["lasso", "ridge", "elastic-net"])
def test_a_tuned_fit_scales_with_the_response_and_has_no_p_values(penalty):
    fit, scaled = (lw.fit(f"I(y * {k}) ~ x + z + g", SURVEY, penalty=penalty) for k in (1, 1e7))
    assert_close(scaled.coefficients["estimate"], fit.coefficients["estimate"] * 1e7, 1e-8)
    assert fit.coefficients["p_value"].null_count() == 12


@pytest.mark.parametrize(
    "options", [{"penalty": "lasso", "tuning_folds": "b"}, {"loss": "huber"}, {"loss": "absolute"}]
)
def test_validation_repeats_the_whole_fit_inside_each_fold(options):
    result = lw.cross_validate("y ~ x + z + u", SURVEY, folds="stars", weights="w", **options)
    expected = refits("y ~ x + z + u", SURVEY, SURVEY["stars"].to_numpy(), weights="w", **options)
    assert_close(result.predictions["prediction"], expected, 1e-8)


def test_folds_too_large_to_store_give_the_same_answers(monkeypatch):
    stored = lw.cross_validate("y ~ x + g", SURVEY, folds=3, repeats=2, penalty="lasso")
    monkeypatch.setattr(fold_moments, "MAX_STORED", 0)
    one_at_a_time = lw.cross_validate("y ~ x + g", SURVEY, folds=3, repeats=2, penalty="lasso")
    assert_close(one_at_a_time.predictions, stored.predictions)


def test_the_lasso_finds_a_sparse_truth_among_more_columns_than_rows():
    data = noisy_line(50, columns=[f"x{i}" for i in range(300)])
    table = lw.fit("y ~ .", data, penalty="lasso").coefficients
    assert table["estimate"][1] > 1.4
    assert table["estimate"][2:].abs().max() < 0.4


def test_the_learning_curve_closes_on_the_noise():
    curve = lw.cross_validate(
        "y ~ .", noisy_line(300, columns="abcdefghij"), repeats=3
    ).learning_curve()
    assert curve["rows"].to_list() == [27 * step for step in range(1, 11)]
    gaps = curve["validation_mse"] - curve["training_mse"]
    assert gaps[0] > 4 * gaps[-1] > 0


def test_a_split_is_exact_disjoint_and_the_same_for_a_file(tmp_path, small_batches):
    data = SURVEY.with_row_index("id")
    data.write_csv(tmp_path / "data.csv")
    parts = lw.split(data, (0.8, 0.1, 0.1))
    ids = [part.collect()["id"].to_list() for part in parts]
    assert list(map(len, ids)) == list(map(len, parts)) == [192, 24, 24]
    assert sorted(ids[0] + ids[1] + ids[2]) == list(range(240))
    train, _, test = lw.split(tmp_path / "data.csv", (0.8, 0.1, 0.1))
    errors = data[ids[2]]["y"] - lw.fit("y ~ x", data[ids[0]]).predict(data[ids[2]])["prediction"]
    assert_close(lw.fit("y ~ x", train).score(test).mae, errors.abs().mean())


def test_a_split_keeps_groups_together():
    sites = [set(part.collect()["site"]) for part in lw.split(SURVEY, (0.8, 0.2), groups="site")]
    assert (len(sites[0]), len(sites[1]), sites[0] & sites[1]) == (12, 3, set())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": 500}, "500 folds need"),
        ({"folds": "sight"}, "no column"),
        ({"folds": "loo", "repeats": 2}, "not random"),
        ({"groups": "b"}, "3 groups"),
        ({"errors": "HC3"}, "does not apply"),
        ({"penality": "lasso"}, "Did you mean 'penalty'"),
    ],
)
def test_an_impossible_validation_is_refused(options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.cross_validate("y ~ x", SURVEY, **options)


def test_rows_changed_behind_a_frame_are_refused_by_all_that_read_them_again():
    columns = dict(zip("abcy", np.random.default_rng(0).normal(size=(4, 210_000)), strict=True))
    data = pl.DataFrame(columns)
    validation, choice = lw.cross_validate("y ~ .", data), lw.select("y ~ .", data)
    assert "c" not in choice.best.formula
    columns["c"][:] = columns["y"]
    for reading in (validation.learning_curve, validation.plot, choice.assess, choice.curve):
        with pytest.raises(lw.LeastwiseError, match="changed"):
            reading()
    with pytest.raises(lw.LeastwiseError, match="changed"):
        _ = validation.predictions


def test_a_score_counts_gaps_that_fill_whole_batches(small_batches):
    gappy = SURVEY.with_columns(y=pl.when(pl.int_range(240) >= 150).then("y"))
    scores = lw.fit("y ~ x", SURVEY).score(gappy)
    assert (scores.n, scores.n_unscored) == (90, 150)


def test_nan_and_null_are_the_same_gap_also_in_rows_that_are_never_summed():
    def answers(gap):
        data = noisy_line(200).with_columns(w=(pl.int_range(200) != 5) * 1.0)
        data = data.with_columns(a=pl.when(pl.int_range(200) == 5).then(gap).otherwise("a"))
        curve = lw.cross_validate("y ~ a", data).learning_curve()
        return lw.fit("y ~ a", data, weights="w").statistics.n_dropped, curve.rows()

    assert answers(float("nan")) == answers(None)


def test_the_table_of_folds_has_the_same_columns_when_each_row_is_a_fold():
    tables = [lw.cross_validate("y ~ x", SURVEY, folds=folds).by_fold for folds in (5, "loo")]
    assert tables[0].schema == tables[1].schema


def test_a_split_by_time_puts_the_earliest_rows_first_and_keeps_a_time_together(small_batches):
    days = np.random.default_rng(0).permutation(np.repeat(np.arange(50), 4))
    data = pl.DataFrame({"day": pl.Series(days, dtype=pl.Int32).cast(pl.Date), "n": days})
    parts = [part.collect()["n"] for part in lw.split(data, (0.59, 0.21, 0.2), time="day")]
    assert [(n.min(), n.max(), len(n)) for n in parts] == [(0, 29, 120), (30, 39, 40), (40, 49, 40)]
    with pytest.raises(lw.LeastwiseError, match="has gaps"):
        lw.split({"t": [1, 2, None, 4, 5]}, time="t")


def test_a_weighted_score_asks_for_the_weights():
    data = {"x": [1, 2, 4, 3], "y": [2, 3, 5, 7]}
    with pytest.raises(lw.LeastwiseError, match="weighted too: add the column 'weights'"):
        lw.fit("y ~ x", data, weights=[1, 2, 1, 2]).score(data)
