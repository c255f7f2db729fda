"""Constrained fits against quadprog, their optimality conditions, and fits with fewer terms."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls
from support import assert_close, exact_least_squares

import leastwise as lw
from leastwise.cli.running import run

HERE = Path(__file__).parent
R = json.loads((HERE / "answers.json").read_text())["constraints"]
FORMULA = "mix ~ a + b + c"


@pytest.mark.parametrize("want", R, ids=lambda one: ", ".join(one["constraints"]))
def test_estimates_equal_quadprogs(want, bench, route):
    weights = "w" if want["weighted"] else None
    fit = lw.fit(FORMULA, bench, constraints=want["constraints"], weights=weights)
    assert_close(fit.coefficients["estimate"], want["estimates"], 1e-10, 1e-13)
    assert fit.coefficients["std_error"].is_null().all()
    assert any("bootstrap()" in note for note in fit.notes)
    squares = fit.residuals() ** 2 * (bench["w"] if weights else 1)
    assert_close(fit.statistics.rss, squares.sum())


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(0, 9), st.integers(0, 2))
def test_any_possible_constraints_meet_the_conditions_for_a_minimum(seed, size, count, equations):
    rng, equations = np.random.default_rng(seed), min(equations, size)
    units = 10.0 ** rng.integers(-3, 4, size)
    x, y = rng.normal(size=(30, size)) * units, rng.normal(size=30)
    rows = rng.integers(-2, 3, (count + equations + 1, size))
    rows[~rows.any(axis=1), 0] = 1
    rows, equal = rows * units, np.arange(len(rows)) < equations
    bounds = rows @ (rng.normal(size=size) / units) - rng.integers(0, 2, len(rows)) * ~equal
    texts = [
        " + ".join(f"({weight!r}) * x{at}" for at, weight in enumerate(row.tolist()))
        + f" {'=' if is_equal else '>='} {bound!r}"
        for row, is_equal, bound in zip(rows, equal, bounds.tolist(), strict=True)
    ]
    data = {"y": y, **{f"x{at}": one for at, one in enumerate(x.T)}}
    found = lw.fit("y ~ 0 + .", data, constraints=texts).coefficients["estimate"].to_numpy()
    slack = rows @ found - bounds
    assert (np.where(equal, -np.abs(slack), slack) > -1e-9).all()
    active = np.vstack([rows[slack < 1e-9], -rows[equal], np.zeros(size)]) / units
    assert nnls(active.T, x.T @ (x @ found - y) / units)[1] < 1e-8


@pytest.mark.parametrize("errors", [{}, {"errors": "HC3"}, {"cluster": "dose"}], ids=str)
def test_equations_keep_the_errors_of_the_model_written_with_fewer_terms(bench, errors, tmp_path):
    lw.fit(FORMULA, bench, constraints="a + b + c = 1", **errors).save(tmp_path / "model.json")
    fit = lw.load(tmp_path / "model.json")
    same = lw.fit("mix ~ I(a - c) + I(b - c) + offset(c)", bench, **errors)
    last = same.estimate("1 - I(a - c) - I(b - c)").drop("df")
    assert_close(fit.coefficients.drop("term"), pl.concat([same.coefficients, last]).drop("term"))
    assert_close(*(one.predict(bench, "confidence")[:, :4] for one in (fit, same)))
    assert_close(*(one.influence(bench) for one in (fit, same)))
    assert_close(fit.test(terms="a").f, same.test(terms="I(a - c)").f)
    assert_close(*([one.statistics.aic, one.statistics.sigma] for one in (fit, same)))
    assert fit.statistics.f is None
    assert fit.estimate("a + b + c")["std_error"][0] == 0


def test_comparing_with_the_free_fit_tests_the_equations(bench):
    free, texts = lw.fit(FORMULA, bench), ["a + b + c = 1", "a = 2 * c"]
    tied, positive = (lw.fit(FORMULA, bench, constraints=one) for one in (texts, "positive"))
    assert_close(lw.compare(tied, free)["p_value"][1], free.test(*texts).p_value)
    assert lw.compare(positive, free)["p_value"][1] is None


@pytest.mark.parametrize("texts", [["a + b = 1"], ["b >= -0.45"]])
def test_leaving_one_out_equals_refitting(bench, texts):
    few = bench.head(25)
    texts = (
        texts if "=" in texts[0].split() else [f"b >= {lw.fit(FORMULA, few)['b'].estimate - 0.01}"]
    )
    by_hand = [
        few["mix"][row]
        - lw.fit(FORMULA, few.filter(pl.int_range(25) != row), constraints=texts).predict(few[row])[
            0, 0
        ]
        for row in range(25)
    ]
    found = lw.cross_validate(FORMULA, few, folds="loo", constraints=texts)
    assert_close(found.scores.mse, np.mean(np.square(by_hand)))


def test_an_inequality_that_does_not_bind_changes_nothing(bench):
    fits = [lw.fit(FORMULA, bench, constraints=one) for one in (None, "a >= 0")]
    assert_close(*(one.coefficients.drop("term") for one in fits))


def test_a_bound_is_met_exactly_and_the_rest_keeps_its_digits():
    x = np.arange(1000.0, 1030)
    y = np.round(np.cos(x) - (x - 1015) ** 3 / 100, 3)
    fit = lw.fit("y ~ x + x^2 + x^3", {"x": x, "y": y}, constraints="x^3 >= 0")
    exact = exact_least_squares([[1] * 30, x, x**2], y)[0]
    assert_close(fit.coefficients["estimate"], [*exact, 0], 1e-10)


def test_the_bootstrap_keeps_the_constraints(bench):
    draws = lw.fit(FORMULA, bench, constraints=["positive", "a + b + c = 1"]).bootstrap(30).draws
    assert draws["b"].min() == 0
    held = lw.fit(FORMULA, bench, constraints="b >= 0.01").bootstrap(30)
    assert held.coefficients["p_value"].is_null().all()
    assert_close(draws["a"] + draws["b"] + draws["c"], np.ones(30))


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        (
            FORMULA,
            {"constraints": ["c <= 5", "a >= 1", "a + b <= 0", "b >= 0"]},
            r"meet 'a >= 1', 'a \+ b <= 0', 'b >= 0' at once",
        ),
        (FORMULA, {"constraints": ["a = 1", "a = 1.000001"]}, "at once"),
        (FORMULA, {"constraints": ["a >= 1e9", "b >= 1e-9", "b <= 0"]}, "at once"),
        (FORMULA, {"constraints": ["positive", "a + b = -1"]}, "'a >= 0', 'b >= 0'"),
        (FORMULA, {"constraints": "a > 0"}, "needs one of"),
        (FORMULA, {"constraints": "a * b = 1"}, "not a linear"),
        (FORMULA, {"constraints": "z >= 0"}, "no coefficient 'z'"),
        (FORMULA, {"constraints": []}, "constraints takes"),
        (FORMULA, {"constraints": "positive", "loss": "mm"}, "do not go together"),
        (FORMULA, {"constraints": "positive", "penalty": "lasso"}, "do not go together"),
        ("mix ~ a + b + I(a + b)", {"constraints": "positive"}, "aliased"),
        ("mix ~ a | g", {"constraints": "positive"}, "as C"),
        ("mix ~ s(a)", {"constraints": "positive"}, "shape="),
    ],
)
def test_what_cannot_be_is_refused_by_name(bench, formula, options, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(formula, bench, **options)


def test_what_the_constraints_decide_is_not_tested(bench):
    fit = lw.fit(FORMULA, bench, constraints="a = c")
    for ask in (
        fit.anova,
        fit.check,
        lambda: fit.plot("added-variable"),
        fit.assumptions,
        lambda: fit.test("a = c"),
        lambda: fit.test(terms=["a", "c"]),
    ):
        with pytest.raises(lw.LeastwiseError, match="constraints"):
            ask()


def test_the_flag_may_be_repeated(capsys):
    flags = ["--constraints", "positive", "--constraints", "a + b + c = 1", "--json"]
    assert run(["fit", FORMULA, str(HERE / "bench.csv"), *flags]) == 0
    found = [row["estimate"] for row in json.loads(capsys.readouterr().out)["coefficients"]]
    assert_close(found, R[1]["estimates"], 1e-10, 1e-13)


def test_a_fold_may_lack_a_constrained_level(bench):
    data = bench.with_columns(g=bench["g"].clone().scatter(0, "A"))
    assert lw.fit("mix ~ a + g", data, constraints="positive").assess().scores.n == len(data) - 1


def test_a_contrast_that_is_tied_has_no_test(bench):
    found = lw.fit("mix ~ a + g", bench, constraints="g[b] = g[c]").contrasts("g", adjust="none")
    assert found["p_value"].is_null().to_list() == [False, False, True]
