from collections import Counter
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from support import SURVEY, assert_close, noisy_line

import leastwise as lw

NEEDS = {
    "x": [],
    "z": [],
    "I(x + z)": [],
    "a": [],
    "b": [],
    "z^2": ["z"],
    "gappy": [],
    "a:b": ["a", "b"],
}
FORMULA = f"y ~ {' + '.join(NEEDS)}"


def fitted(terms, data, start="1", **options):
    return lw.fit(f"y ~ {' + '.join([start, *terms])}", data, **options)


@pytest.mark.parametrize(("start", "weights"), [("1", None), ("1", "w"), ("0", None)])
def test_exhaustive_search_equals_brute_force(start, weights, route):
    rows = SURVEY.drop_nulls()
    models = [
        fitted(terms, rows, start, weights=weights).statistics
        for count in range(start == "0", 9)
        for terms in combinations(NEEDS, count)
        if all(set(NEEDS[term]) <= set(terms) for term in terms)
    ]
    for by, sign, name in [("aic", 1, "aic"), ("bic", 1, "bic"), ("adj_r2", -1, "adj_r_squared")]:
        choice = lw.select(f"{FORMULA} + {start}", SURVEY, by=by, weights=weights)
        best = min(sign * getattr(model, name) for model in models)
        assert_close(sign * getattr(choice.best.statistics, name), best)
        assert_close((sign * choice.candidates[name]).min(), best)
        assert (choice.method, choice.proven, choice.best.statistics.n) == (
            "exhaustive",
            True,
            len(rows),
        )
    for size, rss in choice.candidates.filter(pl.col("size") > 0)["size", "rss"].iter_rows():
        assert_close(rss, min(m.rss for m in models if m.n - m.df_residual - int(start) == size))


def test_the_winner_is_an_ordinary_fit_without_errors(tmp_path):
    best = lw.select("y ~ u + g + x * a + ns(z, df=3) + C(site):w", SURVEY, keep=["g"]).best
    plain = lw.fit(best.formula, SURVEY)
    assert_close(best.coefficients["estimate"], plain.coefficients["estimate"])
    assert best.coefficients["p_value"].null_count() == best.coefficients.height
    assert (best.statistics.f_p_value, best.covariance) == (None, None)
    assert "p_value" not in str(best)
    best.save(tmp_path / "best.json")
    new = SURVEY.drop("u", "site", "w", "y")
    assert_close(lw.load(tmp_path / "best.json").predict(new), plain.predict(new))
    with pytest.raises(lw.LeastwiseError, match="selected"):
        best.test("x = 0")


@pytest.mark.parametrize("method", ["exhaustive", "forward", "backward", "stepwise"])
def test_kept_terms_and_their_margins_are_in_every_candidate(method):
    choice = lw.select("y ~ x + z + u * ok", SURVEY, keep=["ok:u"], method=method)
    assert all({"u", "ok", "u:ok"} <= set(terms) for terms in choice.candidates["terms"])
    assert (choice.method, choice.proven) == (method, method == "exhaustive")


@pytest.mark.parametrize("by", ["aic", "bic", "adj_r2", "cv"])
def test_the_choice_ignores_the_responses_units(by):
    tables = (SURVEY.with_columns(pl.col("y") * unit) for unit in (1e-9, 1, 1e12))
    assert len({lw.select(FORMULA, data, by=by).best.formula for data in tables}) == 1


def _squares(terms, training, held_out):
    return fitted(terms, training).score(held_out).mse * len(held_out)


def test_choosing_by_cv_searches_afresh_in_each_fold():
    formula, total = "y ~ x + z + u + w + stars", 0
    for fold in "uvw":
        training, held_out = SURVEY.filter(pl.col("b") != fold), SURVEY.filter(b=fold)
        total += np.array(
            [
                _squares(t, training, held_out)
                for t in lw.select(formula, training).candidates["terms"]
            ]
        )
    choice = lw.select(formula, SURVEY, by="cv", tuning_folds="b")
    assert_close(choice.curve()["validation_mse"], total / 240)
    assert choice.best.coefficients.height == total.argmin() + 1


def test_a_validation_part_chooses_the_size():
    train, validation = lw.split(SURVEY, (0.5, 0.5))
    table = lw.select("y ~ x + z + u + w + b", train, validation=validation).candidates
    assert_close(
        table["validation_mse"], [_squares(t, train, validation) / 120 for t in table["terms"]]
    )


@pytest.mark.parametrize("options", [{"by": "aic"}, {"by": "cv", "tuning_folds": "g"}])
def test_assessment_equals_choosing_by_hand_without_each_fold(options, route):
    formula, squares, chosen = "y ~ x + z + u + w + a * b", 0, Counter()
    for fold in (1, 2, 5, 10):
        best = lw.select(formula, SURVEY.filter(pl.col("stars") != fold), **options).best
        scores = best.score(SURVEY.filter(stars=fold))
        squares += scores.mse * scores.n
        chosen.update(best.formula[4:].split(" + "))
    choice = lw.select(formula, SURVEY, **options)
    honest = choice.assess(folds="stars")
    assert_close(honest.scores.mse, squares / 240)
    assert {term: 4 * share for term, share in honest.frequencies.iter_rows() if share} == chosen
    assert_close(
        honest.optimistic.mse,
        lw.cross_validate(choice.best.formula, SURVEY, folds="stars").scores.mse,
    )


def test_on_pure_noise_the_winner_flatters_and_the_assessment_does_not():
    own, honest = [], []
    for seed in range(20):
        data = pl.DataFrame(np.random.default_rng(seed).normal(size=(60, 26)))
        choice = lw.select("column_0 ~ .", data, by="aic")
        own.append(choice.best.statistics.r_squared)
        honest.append(choice.assess(repeats=1).scores.r_squared)
    assert np.mean(own) > 0.2
    assert np.mean(honest) < 0


def test_small_tables_are_assessed_twenty_times_and_show_the_spread():
    honest = lw.select("y ~ x + z", SURVEY).assess()
    assert honest.by_repeat["mse"].n_unique() == 20
    assert "runs from" in str(honest)


def test_near_ties_are_shown():
    data = noisy_line(100).with_columns(b=pl.col("a") + 0.001 * pl.col("b"))
    choice = lw.select("y ~ a + b + c", data)
    assert sorted(choice.ties["terms"].to_list()) == [["a"], ["b"]]
    assert "Near-ties" in str(choice)


def test_a_long_search_reports_progress_and_honours_its_time_limit():
    data, seen = pl.DataFrame(np.random.default_rng(0).normal(size=(300, 121))), set()
    choice = lw.select(
        "column_0 ~ .",
        data,
        method="exhaustive",
        time_limit=0.3,
        progress=lambda doing, *_: seen.add(doing),
    )
    assert not choice.proven
    assert "Searching" in seen


def test_forward_search_works_with_more_columns_than_rows():
    data = noisy_line(40, columns=[f"x{i}" for i in range(90)])
    table = lw.select("y ~ .", data, method="forward").candidates
    assert table["terms"][1].to_list() == ["x0"]
    assert_close(table["rss"][5], fitted(table["terms"][5], data).statistics.rss)


def test_an_assessment_takes_fewer_folds_where_groups_are_few():
    assessed = lw.select("y ~ x + z", SURVEY, groups="b").assess(repeats=1)
    assert sorted(assessed.by_fold["n"]) == sorted(SURVEY["b"].value_counts()["count"])


def test_each_candidates_formula_fits_it_again():
    candidates = lw.select("y ~ x + C(stars) + a * z + offset(u)", SURVEY).candidates
    refits = [lw.fit(formula, SURVEY).statistics.rss for formula in candidates["formula"]]
    assert_close(candidates["rss"], refits)


def test_among_more_columns_than_half_the_rows_the_default_does_not_fit_the_noise():
    rng = np.random.default_rng(1)
    data = pl.DataFrame(rng.normal(size=(24, 30))).with_columns(
        y=4 * pl.col("column_7") + rng.normal(size=24)
    )
    choice = lw.select("y ~ .", data)
    assert "cross-validation" in choice.notes[-1]
    assert choice.best.coefficients.height <= 4
    assert choice.candidates["size"].max() == 11
    assert lw.select("y ~ .", data, max_size=3).candidates["size"].to_list() == [0, 1, 2, 3]
    with pytest.raises(lw.LeastwiseError, match="BIC cannot choose among 30 columns"):
        lw.select("y ~ .", data, by="BIC")
