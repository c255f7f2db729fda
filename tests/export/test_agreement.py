"""Exports of random formulas and kinds of fit, under awkward names, give what `predict` gives."""

import datetime as dt
import os

import numpy as np
import polars as pl
import pytest
from exported import (
    assert_agree,
    in_duckdb,
    in_postgres,
    in_python,
    in_sqlite,
    needs_libreoffice,
    needs_postgres,
    pasted,
    predicted,
    recalculated,
)

import leastwise as lw

CASES = int(os.environ.get("LEASTWISE_TEST_CASES", 72))
NAMES = [
    *("order", "class", "2nd floor", "größe", "价格", "it's", 'say "hi"', "a\\b", "=1+1", "--x"),
    *("x; DROP TABLE data", "*/ %s {0}", "line\nbreak", "total", "row", "nan", "exp", "lw_x", "?"),
    *("baseline", '"""', "stage_1", "a`b", " padded ", "$1", "max", "coding: ascii"),
]
LABELS = [
    *("oak", "Oak", "O'Neil", '"quoted"', "=SUM(A1)", "a*", "a?", "007", "7", "7.0", "50%", "~"),
    *("back\\slash", "two\nlines", "тест", "TRUE", "#N/A", "-- x", "a:b", "{0}", "None", "x|y"),
]
NUMBERS = [
    *("{x}", "{z}", "{k}", "log({p})", "sqrt({p})", "I({x}^2)", "I({p}^-0.5)", "I({x}/{p})"),
    *("exp({z}/3)", "log1p({p})", "log10({p})", "abs({z})", "sin(2*pi*{x})", "tanh(-{z})"),
    *("pmin({x}, {z}, 1)", "pmax({z}, 0)", "scale({x})", "center(log({p}))", "{d}", "year({d})"),
    *("poly({x}, 3)", "poly({z}, 2, raw=TRUE)", "bs({x}, df=5)", "bs({z}, df=3, degree=1)"),
    *("ns({z}, df=3)", "ns(log({p}), df=2)", "ns({d}, df=3)", "yearday({d})", "week({d})"),
    *("I({x} * ({z} > 0))", "monthday({d})", "nthday({d})", "lastday({d})", "hour({t})"),
    *("number({m})", "I({p}^{z})", "I({x} - {z} - {k})"),
]
FACTORS = [
    *("{g}", "{h}", "{b}", "C({k})", 'C({h}, coding="sum")', "ordinal({k})", "C(weekday({d}))"),
    *("I({x} > 0 & !{b})", 'I({d} >= "2021-03-01" | {k} != 2)', "word({w}, 1)", "C({k}/3)"),
    *("interaction({h}, {k})", "interaction({b}, {e})", "C({e})", "C(month({t}))", "{h}:{k}"),
]
SMOOTHS = [
    *("s({x})", "s(log({p}))", "s({d})", "s({g})", "s(C({k}))", "s(hour({t}), period=24)"),
    *("s({x}, {z}, k=4)", "s({z}, {h})", "s({h}, {b})", "s(word({w}, 2))", "s(number({m}))"),
    *("s({x}, {p}, {h}, k=12)", "s(C(month({d})))", "s({z}, period=1.5)", "s(I({x}/{p}))"),
]
RANDOM = ["(1 | {g})", "({x} | {g})", "({z} || {g})", "(1 | {g}/{h})", "({h} | {g})"]
RANDOM += ["(1 | {g}) + (1 | {k})", "(0 + log({p}) | {g})", "(1 | {e}) + (0 + {x} | {e})"]
RESPONSES = ["y", "log(y)", "sqrt(y)", "log1p(y)", "log10(y + 2)", "I(1/y)", "I(y^3)"]
KINDS = [
    *("least squares", "weighted", "filled", "huber", "quantile", "lasso", "absorbed", "mixed"),
    *("smooth", "selected", "learnt", "autoregressive"),
]


def table(rng, count, labels, reach, gaps):
    """`reach` stretches the numbers, and above 1 it brings new levels."""
    new = reach > 1
    x, z = reach * rng.normal(size=(2, count))
    p = rng.lognormal(size=count) - 0.25 * new
    days = rng.integers(-400 * new, 700 * reach, count)
    g, h = rng.integers(0, 10 + new, count), rng.integers(0, 3 + new, count)
    start = dt.datetime(2020, 6, 1)
    frame = pl.DataFrame(
        {
            "x": x,
            "z": z,
            "p": p,
            "k": rng.integers(1, 5 + new, count),
            "b": rng.random(count) < 0.4,
            "g": [labels[one] for one in g],
            "h": [labels[-1 - one] for one in h],
            "w": [f"make{a}  model{b} trim" if a else "one" for a, b in zip(h, g % 3, strict=True)],
            "m": [f"{1000 * abs(one):,.1f} km" for one in z + rng.random(count)],
            "d": [start.date() + dt.timedelta(int(one)) for one in days],
            "e": [dt.date(2020, 1 + one, 9) for one in rng.integers(0, 4 + new, count)],
            "t": [
                start + dt.timedelta(minutes=int(one)) for one in rng.integers(0, 200_000, count)
            ],
        }
    )
    frame = frame.with_columns(one.set(pl.Series(rng.random(count) < gaps), None) for one in frame)
    signal = np.tanh(x) * (1 + h) / 4 + np.sin(z) / 2 + rng.normal(size=11)[g] / 3 + days / 2000
    return frame.with_columns(
        y=np.exp(2 + signal + rng.normal(size=count) / 4),
        weight=rng.uniform(0.5, 2, count),
        unit=np.arange(count) % 4 + new * (np.arange(count) % 5 == 0),
        when=np.arange(count) // 4 + 56 * new,
    )


def fitted(rng, kind, data, names):
    def some(choices, most):
        return [str(one) for one in rng.choice(choices, rng.integers(1, most + 1), replace=False)]

    if kind == "learnt":
        return lw.learn(data.drop("weight", "unit", "when"), "y")
    terms = [*some(NUMBERS, 3), *some(FACTORS, 2)]
    terms.append(f"{rng.choice(FACTORS)}:{rng.choice(NUMBERS + FACTORS)}")
    terms += some(["offset({z}/100)", "missing({x})", "0", "{x}:{z}", "1", "1", "1"], 1)
    if kind in ("mixed", "smooth"):
        terms = terms[::2] + (some(RANDOM, 1) if kind == "mixed" else some(SMOOTHS, 3))
    absorbed = f" | {rng.choice(['{g}', '{g} + {e}', '{h}:{k}'])}" if kind == "absorbed" else ""
    spelt = {
        key: "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"
        for key, name in names.items()
    }
    formula = f"{rng.choice(RESPONSES)} ~ {' + '.join(terms)}{absorbed}".format(**spelt)
    if kind == "selected":
        return lw.select(formula, data, method="forward").best
    options = {
        "weighted": {"weights": "weight"},
        "filled": {"gaps": "fill"},
        "huber": {"loss": "huber"},
        "quantile": {"loss": "quantile", "quantile": 0.7},
        "lasso": {"penalty": "lasso", "strength": 0.003},
        "autoregressive": {"ar": 1, "time": "when", "series": "unit", "weights": "weight"},
    }
    return lw.fit(formula, data, **options.get(kind, {}))


def case(seed):
    """Return a fit, new rows, the options of `predict`, and what it gives."""
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    for _ in range(20):
        labels = rng.permutation(LABELS).tolist()
        names = dict(zip("xzpkbghwmdet", rng.permutation(NAMES).tolist(), strict=False))
        data = table(rng, 240, labels, 1, rng.choice([0, 0.03])).rename(names)
        rows = table(rng, 19, labels, 2, 0.03).rename(names)
        rows = pl.concat([rows[:14], data[:5]])
        options = {
            "scale": rng.choice([None, "model", "original", "mean", "mean"]),
            "unseen": rng.choice(["refuse", "null", "average"]).item(),
        }
        try:  # not every random formula suits its kind of fit
            fit = fitted(rng, kind, data, names)
            fit.predict(data[:5], **options)
        except lw.LeastwiseError:
            continue
        expected = predicted(fit, rows, **options)
        if sum(one is not None for one in expected) >= 5:
            return fit, rows, options, expected
    raise AssertionError(f"no formula was found for a {kind} fit")


@pytest.mark.parametrize("seed", range(CASES))
def test_python_and_sql_give_what_predict_gives(seed, tmp_path):
    fit, rows, options, expected = case(seed)
    print(fit.formula, options)
    if seed // len(KINDS) % 2:
        fit.save(tmp_path / "model.json")
        fit = lw.load(tmp_path / "model.json")
    for run in (in_python, in_sqlite, in_duckdb):
        assert_agree(run(fit, rows, tmp_path, **options), expected)


@needs_postgres
@pytest.mark.parametrize("seed", range(CASES))
def test_postgres_gives_what_predict_gives(seed, tmp_path):
    fit, rows, options, expected = case(seed)
    print(fit.formula, options)
    assert_agree(in_postgres(fit, rows, tmp_path, **options), expected)


@needs_libreoffice
@pytest.mark.parametrize("first", range(0, CASES // 6, len(KINDS)))
def test_a_recalculated_workbook_gives_what_predict_gives(first, tmp_path):
    cases = {tmp_path / f"{seed}.xlsx": case(seed) for seed in range(first, first + len(KINDS))}
    paths = [pasted(fit, rows, path, **options) for path, (fit, rows, options, _) in cases.items()]
    for (fit, rows, options, expected), found in zip(
        cases.values(), recalculated(paths, tmp_path), strict=True
    ):
        print(fit.formula, options)
        assert_agree(found[: len(rows)], expected)
        assert set(found[len(rows) :]) == {None} or len(set(found)) == 1  # it may need no column


@pytest.mark.parametrize("seed", range(CASES))
def test_the_tables_count_each_training_row_once(seed):
    fit = case(seed)[0]
    counted = [one["rows"].sum() for one in fit.tables().values() if "rows" in one.columns]
    assert counted == [fit.statistics.n] * len(counted)
