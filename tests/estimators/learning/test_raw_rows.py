"""Gaps, unseen levels, and the parts of a prediction."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from support import SURVEY, assert_close

import leastwise as lw

ROW = pl.int_range(pl.len())
GAPPY = SURVEY.with_columns(
    b=pl.when(ROW % 7 > 0).then("b"),
    ok=pl.when(ROW % 9 > 0).then("ok"),
    stars=pl.when(ROW % 11 > 0).then("stars"),
    day=pl.when(ROW % 13 > 0).then(
        pl.Series([date(2024, 1, 1) + timedelta(i) for i in range(240)])
    ),
)


def predicted(fit, data, **options):
    return fit.predict(data, **options)["prediction"].to_numpy()


def test_filling_gaps_equals_filling_them_by_hand(tmp_path, small_batches):
    by_hand = GAPPY.with_columns(
        pl.col("b", "ok", "stars").cast(pl.String).fill_null("~"),
        pl.col("gappy").fill_null(GAPPY["gappy"].median()),
        pl.col("day").fill_null(GAPPY["day"].median()),
        no_number=pl.col("gappy").is_null(),
        no_day=pl.col("day").is_null(),
    )
    terms = "y ~ x + poly(gappy, 2) + b * z + ok + C(stars) + month(day)"
    fit, want = lw.fit(terms, GAPPY, gaps="fill"), lw.fit(f"{terms} + no_number + no_day", by_hand)
    assert {"missing(gappy)", "b[(missing)]", "stars[(missing)]"} < set(fit.coefficients["term"])
    assert "missing(x)" not in fit.coefficients["term"]
    assert fit.statistics.n == len(GAPPY)
    fit.save(tmp_path / "model.json")
    for model in (fit, lw.load(tmp_path / "model.json")):
        assert_close(predicted(model, GAPPY), predicted(want, by_hand))


def test_a_gap_that_training_never_had_is_filled_too():
    fit = lw.fit("y ~ x + g", SURVEY, gaps="fill")
    new = pl.DataFrame({"x": [None, 3.0], "g": ["a", None]})
    want = [
        predicted(fit, {"x": [SURVEY["x"].median()], "g": ["a"]})[0],
        predicted(fit, SURVEY.with_columns(x=3.0)).mean(),
    ]
    assert_close(predicted(fit, new), want)
    with pytest.raises(lw.LeastwiseError, match=r"row 1.*'new' was not in the training"):
        fit.predict({"x": [1.0, 2.0], "g": [None, "new"]})


def test_a_gap_in_the_response_is_never_filled():
    assert lw.fit("gappy ~ b", GAPPY, gaps="fill").statistics.n == GAPPY["gappy"].count()


def test_validation_scores_every_row_whose_gaps_are_filled():
    assert lw.cross_validate("y ~ gappy + b", GAPPY, gaps="fill").scores.n == len(GAPPY)


@pytest.mark.parametrize(
    "formula", ["y ~ b * x + a", "y ~ g * x + a", "y ~ a * g + x", "y ~ a * b"]
)
def test_an_unseen_level_is_refused_null_or_the_average_of_the_training_rows(formula, tmp_path):
    lw.fit(formula, SURVEY).save(tmp_path / "model.json")
    fit = lw.load(tmp_path / "model.json")
    new = pl.DataFrame({"x": 2.0, "a": "q", "b": ["u", "new"], "g": ["a", "new"]})
    with pytest.raises(lw.LeastwiseError, match="'new' was not in the training"):
        fit.predict(new)
    seen = predicted(fit, new.head(1))[0]
    assert_close(predicted(fit, new, unseen="null"), [seen, np.nan])
    average = predicted(fit, SURVEY.with_columns(x=2.0, a=pl.lit("q"))).mean()
    assert_close(predicted(fit, new, unseen="average"), [seen, average])
    assert fit.predict(new, unseen="average")["extrapolated"][1]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(y) ~ x * g + poly(z, 2) + b + offset(u)", {}),
        ("y ~ 0 + x + b", {"weights": "w"}),
        ("y ~ x + z + u + gappy", {"penalty": "lasso", "strength": 0.5}),
        ("y ~ x + gappy", {"loss": "huber", "gaps": "fill"}),
        ("y ~ u + s(x, b) + s(gappy)", {}),
        ("y ~ x + z | a + g", {}),
    ],
)
def test_contributions_sum_to_the_prediction(formula, options):
    fit = lw.fit(formula, SURVEY, **options)
    parts = fit.contributions(SURVEY)
    assert parts.columns[0] == "baseline"
    assert_close(parts.to_numpy().sum(axis=1), predicted(fit, SURVEY))


def test_importance_is_the_deviation_of_each_columns_part(tmp_path, small_batches):
    fit = lw.fit("y ~ x + z + z^2 + a | g", SURVEY)
    b = dict(fit.coefficients.select("term", "estimate").rows())
    levels = dict(fit.absorbed().select("level", "estimate").rows())
    parts = SURVEY.select(
        x=b["x"] * pl.col("x"),
        z=b["z"] * pl.col("z") + b["z^2"] * pl.col("z") ** 2,
        a=b["a[q]"] * (pl.col("a") == "q"),
        g=pl.col("g").replace_strict(levels),
    )
    want = sorted(parts.std().row(0, named=True).items(), key=lambda pair: -pair[1])
    fit.save(tmp_path / "model.json")
    got = lw.load(tmp_path / "model.json").importance()
    assert got["variable"].to_list() == [name for name, _ in want]
    assert_close(got["importance"], [size for _, size in want])


def test_a_formula_that_marks_a_columns_gaps_keeps_those_rows():
    x, y = np.random.default_rng(0).normal(size=(2, 50))
    x[::5] = np.nan
    design = np.column_stack([np.ones(50), np.nan_to_num(x, nan=np.nanmedian(x)), np.isnan(x)])
    fit = lw.fit("y ~ x + missing(x)", {"x": x, "y": y})
    assert np.allclose(fit.coefficients["estimate"], np.linalg.lstsq(design, y)[0], rtol=1e-10)


def test_a_frames_codes_of_digits_are_learnt_as_levels(tmp_path):
    codes = ["01234", "99999", "00501"] * 40
    y = np.tile([1.0, 9.0, 4.0], 40) + np.repeat([-0.1, 0.1], 60)
    lw.learn({"shop": codes, "y": y}, "y").save(tmp_path / "m.json")
    model = lw.load(tmp_path / "m.json")
    assert np.allclose(model.predict({"shop": codes[:3]})["prediction"], [1, 9, 4], atol=0.05)
    assert lw.fit(model.formula, {"shop": codes, "y": y}).statistics.r_squared > 0.99


def test_learning_takes_weights_and_times_by_their_values():
    x, noise, w = np.random.default_rng(0).uniform(1, 2, (3, 100))
    data, times = {"x": x, "y": x + noise + np.arange(100) / 50}, np.arange(100)
    named = lw.learn(data | {"w": w, "t": times}, "y", weights="w", time="t", ignore="t")
    apart = lw.learn(data, "y", weights=w, time=times)
    assert apart.predict({"x": x}).equals(named.predict({"x": x}))
