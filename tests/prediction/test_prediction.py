"""Prediction intervals that follow the scatter, means in a column's own units, and forecasts."""

import numpy as np
import polars as pl
import pytest
from support import SURVEY, assert_close, noisy_line

import leastwise as lw

FITS = {
    "HC3": lambda data: lw.fit("y ~ x + g", data, errors="HC3"),
    "huber": lambda data: lw.fit("y ~ x + g", data, loss="huber"),
    "quantile": lambda data: lw.fit("y ~ x * g", data, loss="quantile", quantile=0.8),
    "lasso": lambda data: lw.fit("y ~ x + g", data, penalty="lasso"),
    "selected": lambda data: lw.select("y ~ x + g", data, keep="g").best,
}


def uneven(n, seed):
    """Skewed scatter, which grows with a number and doubles in one level."""
    rng = np.random.default_rng(seed)
    x, g = rng.uniform(1, 10, n), rng.choice(["calm", "wild"], n)
    noise = (rng.gamma(4, size=n) - 4) * x * np.where(g == "wild", 2, 1) / 4
    return pl.DataFrame({"x": x, "g": g, "y": 20 - x + noise})


@pytest.mark.parametrize("kind", FITS)
def test_intervals_hold_in_every_part_of_the_range_and_in_both_tails(kind, tmp_path):
    FITS[kind](uneven(3000, 0)).save(tmp_path / "model.json")
    new = uneven(40_000, 1)
    table = new.hstack(lw.load(tmp_path / "model.json").predict(new, "prediction", level=0.9))
    inside = pl.col("y").is_between("low", "high").mean()
    shares = table.group_by("g", part=(pl.col("x") - 1) // 3).agg(inside)["y"]
    assert_close(shares, [0.9] * 6, 0, 0.035)
    assert_close(
        [(table["y"] < table["low"]).mean(), (table["y"] > table["high"]).mean()],
        [0.05] * 2,
        0,
        0.012,
    )


def test_intervals_for_new_clusters_come_from_held_out_clusters():
    def draw(clusters, seed):
        rng, c = np.random.default_rng(seed), np.repeat(np.arange(clusters), 8)
        frame = pl.DataFrame(
            rng.normal(size=(clusters, 31))[c] + 0.1 * rng.normal(size=(len(c), 31))
        )
        return frame.rename({"column_0": "y"}).with_columns(c=c)

    new = draw(3000, 1)
    table = lw.fit("y ~ .", draw(60, 0), cluster="c").predict(new, "prediction", level=0.9)
    assert new["y"].is_between(table["low"], table["high"]).mean() > 0.85


def test_a_level_that_the_rows_cannot_support_is_refused():
    fit = lw.fit("y ~ a", noisy_line(30), errors="HC3")
    assert fit.predict({"a": 0}, "prediction", level=0.9)["low"][0] < 1
    with pytest.raises(lw.LeastwiseError, match=r"30 held-out rows.*at most 0\.9354"):
        fit.predict({"a": 0}, "prediction")


@pytest.mark.parametrize(
    ("response", "undo"),
    [
        ("log(y)", np.exp),
        ("log10(y + 1)", lambda z: 10**z - 1),
        ("sqrt(y)", np.square),
        ("y^(1/3)", lambda z: z**3),
        ("y^-0.25", lambda z: z**-4),
    ],
)
def test_the_mean_is_the_average_over_the_training_residuals(response, undo, small_batches):
    fit = lw.fit(f"{response} ~ x + b", SURVEY)
    model = fit.predict(SURVEY, "prediction")
    centres = model["prediction"].to_numpy()
    smeared = undo(centres[:, None] + fit.residuals().to_numpy()).mean(axis=1)
    found = fit.predict(SURVEY, "prediction", scale="mean")
    assert_close(found["prediction"], smeared)
    assert_close(found["low", "high"], np.sort(undo(model["low", "high"].to_numpy())))
    assert_close(fit.predict(SURVEY, scale="original")["prediction"], undo(centres))
    assert_close(fit.score(SURVEY, "mean").mse, np.mean((SURVEY["y"].to_numpy() - smeared) ** 2))


def test_a_root_is_compared_with_its_column_by_the_jacobian():
    rooted = lw.fit("sqrt(y) ~ x", SURVEY)
    jacobian = np.log(0.5 / np.sqrt(SURVEY["y"].to_numpy())).sum()
    assert_close(
        lw.compare(lw.fit("y ~ x", SURVEY), rooted)["aic"][1], rooted.statistics.aic - 2 * jacobian
    )


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"penalty": "ridge"}], ids=str)
def test_with_time_each_row_is_predicted_from_earlier_rows_alone(options, small_batches):
    data = SURVEY.with_columns(t=pl.date(2020, 1, 1) + pl.duration(days=(pl.col("z") * 7).round()))
    found = lw.cross_validate("y ~ x + z", data, folds=4, time="t", **options).predictions
    assert sorted(set(found["fold"])) == [0, 1, 2, 3]
    assert 0.75 * 240 < found.height < 0.85 * 240
    for _, fold in found.group_by("fold"):
        times = data["t"].gather(fold["row"])
        assert data["t"].is_between(times.min(), times.max()).sum() == fold.height
        earlier = lw.fit("y ~ x + z", data.filter(pl.col("t") < times.min()), time="t", **options)
        assert_close(fold["prediction"], earlier.predict(data[fold["row"]])["prediction"], 1e-8)


def test_a_penalty_is_tuned_even_where_only_one_year_precedes_the_fold():
    data = noisy_line(300).with_columns(year=2000 + pl.int_range(300) % 6)
    scores = lw.cross_validate("y ~ a + b", data, time="year", penalty="lasso").by_fold
    assert scores["n"].to_list() == [50] * 5
    assert scores["r_squared"].min() > 0.6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "b"}, "dates or numbers"),
        ({"time": "u", "repeats": 2}, "not random"),
        ({"time": "u", "folds": "loo"}, "must be a number"),
        ({"time": "u", "groups": "site"}, "cannot both"),
        ({"repeats": 10**9}, "limit of 1,000"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.cross_validate("y ~ x", SURVEY, **options)


def test_neighbouring_rows_share_a_fold_as_often_as_any_others():
    folds = lw.cross_validate("y ~ a", noisy_line(70_001), folds=5).predictions["fold"].to_numpy()
    assert np.ptp(np.bincount(folds)) == 1
    assert (folds[1:] == folds[:-1]).mean() == pytest.approx(0.2, abs=0.005)


def test_fitted_values_and_residuals_line_up_with_a_filtered_pandas_frame():
    frame = SURVEY.to_pandas().query("x > 2").sample(frac=1, random_state=0)
    fit = lw.fit("y ~ gappy + offset(z)", frame, weights="w")
    frame["fitted"], frame["r"] = fit.fitted(), fit.residuals()
    by_hand = fit["Intercept"].estimate + fit["gappy"].estimate * frame["gappy"] + frame["z"]
    assert frame["r"].isna().sum() == fit.statistics.n_dropped > 0
    assert_close(frame["fitted"], by_hand)
    assert_close(frame["r"], frame["y"] - by_hand)
    for table in (fit.influence(), fit.assess().predictions, fit.assess().worst):
        assert table["index"].to_list() == frame.index[table["row"].to_numpy()].tolist()
