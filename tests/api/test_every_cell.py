"""Each kind of model, under each option, is refused or else answers consistently.

The right values are in each feature's own tests. Here no pairing may fail, or be ignored.
"""

import runpy
from functools import partial

import numpy as np
import polars as pl
import pytest
from support import assert_close

import leastwise as lw


def panel(series=12, times=20):
    rng, n = np.random.default_rng(0), series * times
    unit, b = np.repeat(np.arange(series), times), rng.integers(0, 3, n)
    z, v = rng.normal(size=n), rng.uniform(1, 3, n)
    x = z + rng.normal(size=n)
    logs = 2 + x / 5 + np.sin(2 * v) / 5 + b / 10 + rng.normal(0, 0.2, series)[unit]
    return pl.DataFrame(
        {
            "u": [f"u{one}" for one in unit],
            "t": np.tile(np.arange(times), series),
            "b": np.array(list("pqr"))[b],
            "x": x,
            "z": z,
            "v": v,
            "w": rng.uniform(0.5, 2, n),
            "k": rng.integers(1, 4, n),
            "y": np.exp(logs + rng.normal(0, 0.15, n)),
        }
    )


def with_gaps(name, every):
    return pl.when(pl.int_range(pl.len()) % every != 3).then(name)


WHOLE = panel()
GAPPY = WHOLE.with_columns(with_gaps("v", 7), with_gaps("x", 11), with_gaps("z", 31))
DATED = {"time": "t", "series": "u"}


def learn(data, **options):
    roles = {options.get(role) for role in ("weights", "counts", "time", "series", "groups")}
    idle = [name for name in ("u", "t", "z", "w", "k", "q") if name in {*data.columns} - roles]
    return lw.learn(data, "y", ignore=idle, numbers=["x", "v"], **options)


KINDS = {
    "plain": partial(lw.fit, "y ~ x + v + b"),
    "logged": partial(lw.fit, "log(y) ~ x + v + b"),
    "absorbed": partial(lw.fit, "y ~ x + v + b | u"),
    "instruments": partial(lw.fit, "y ~ v + b | x ~ z"),
    "absorbed instruments": partial(lw.fit, "y ~ v + b | u | x ~ z"),
    "mixed": partial(lw.fit, "log(y) ~ x + v + b + (x | u)"),
    "monotone": partial(lw.fit, 'y ~ x + s(v, shape="increasing") + b'),
    "lagged": partial(lw.fit, "y ~ x + v + b + lag(y)", **DATED),
    "selected": lambda data, **options: (
        lw.select("y ~ x + v + b + z", data, keep=["x", "v", "b"], **options).best
    ),
    "learnt": learn,
}
OF_ROWS = {
    "none": {},
    "weights": {"weights": "w"},
    "expression": {"weights": "1/v^2"},
    "counts": {"counts": "k"},
    "time": DATED,
}
ERRORS = {
    "HC3": {"errors": "HC3"},
    "HAC": {"errors": "HAC", **DATED},
    "Newey-West": {"errors": "HAC", "lags": 2, **DATED},
    "cluster": {"cluster": "u"},
}
METHODS = {
    "ar": {"ar": 1, **DATED},
    "mm": {"loss": "mm"},
    "components": {"components": 2},
    "equation": {"constraints": "x = 2*v"},
    "inequality": {"constraints": "x >= 5"},
}
OPTIONS = OF_ROWS | {"fill": {"gaps": "fill"}} | ERRORS | METHODS
TAKEN = {
    "plain": [*OPTIONS],
    "logged": [*OPTIONS],
    "absorbed": [*OF_ROWS, "fill", *ERRORS],
    "instruments": [*OF_ROWS, "fill", *ERRORS],
    "absorbed instruments": [*OF_ROWS, "fill", *ERRORS],
    "mixed": [*OF_ROWS, "fill"],
    "monotone": [*OF_ROWS, "fill"],
    "lagged": [name for name in OPTIONS if name != "counts"],
    "selected": [*OF_ROWS],
    "learnt": [*OF_ROWS],
}
CELLS = [(kind, option) for kind, options in TAKEN.items() for option in options]

ALWAYS = {
    "predict": lambda fit, data: fit.predict(data),
    "prediction interval": lambda fit, data: fit.predict(data, "prediction"),
    "contributions": lambda fit, data: fit.contributions(data),
    "importance": lambda fit, data: fit.importance(),
    "tables": lambda fit, data: fit.tables()["baseline"],
    "effects": lambda fit, data: fit.effects("x", over="grid"),
    "averages": lambda fit, data: fit.effects("x", over="rows", data=data),
    "slopes": lambda fit, data: fit.slopes("x", data=data),
    "standardized": lambda fit, data: fit.standardized(data=data),
    "influence": lambda fit, data: fit.influence(data),
}
SOMETIMES = {
    "confidence interval": lambda fit, data: fit.predict(data, "confidence"),
    "forecast": lambda fit, data: fit.forecast(2),
    "invert": lambda fit, data: fit.invert(data.head(3), "x"),
    "estimate": lambda fit, data: fit.estimate("x / b[q]"),
    "contrasts": lambda fit, data: fit.contrasts("b"),
    "anova": lambda fit, data: fit.anova(),
    "first stage": lambda fit, data: fit.first_stage(),
    "variances": lambda fit, data: fit.variances(),
    "assumptions": lambda fit, data: fit.assumptions(data),
    "boxcox": lambda fit, data: fit.boxcox(data=data),
}
REFITTING = {
    "bootstrap": lambda fit, data: fit.bootstrap(10, data=data).coefficients,
    "assess": lambda fit, data: fit.assess(3, data=data).predictions,
}


def numbers(table):
    return table.select(pl.selectors.numeric())


def answer(question, fit, data):
    try:
        return numbers(question(fit, data))
    except lw.LeastwiseError:
        return None


def estimates(fit):
    return fit.coefficients["estimate", "std_error"]


def data_for(option):
    return GAPPY if option == "fill" else WHOLE


@pytest.mark.parametrize(("kind", "option"), CELLS)
def test_a_model_answers_alike_when_loaded_and_exported(kind, option, tmp_path):
    data = data_for(option)
    fit = KINDS[kind](data, **OPTIONS[option])
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert str(loaded) == str(fit)
    for question in ALWAYS.values():
        assert_close(numbers(question(loaded, data)), numbers(question(fit, data)), 1e-7, 1e-10)
    holds_its_search = kind not in ("selected", "learnt")
    for name, question in (SOMETIMES | (REFITTING if holds_its_search else {})).items():
        mine, theirs = answer(question, fit, data), answer(question, loaded, data)
        assert (mine is None) == (theirs is None), name
        if mine is not None:
            assert_close(theirs, mine, 1e-5, 1e-8)

    predictions = fit.predict(data)["prediction"]
    parts = numbers(fit.contributions(data, None)).to_numpy()
    assert_close(parts.sum(axis=1), predictions, 1e-9, 1e-10)
    if kind != "lagged":
        predict = runpy.run_path(fit.export(tmp_path / "model.py"))["predict"]
        assert_close([predict(row) for row in data.to_dicts()], predictions, 1e-9, 1e-10)


@pytest.mark.parametrize(("kind", "option"), [cell for cell in CELLS if cell[1] != "none"])
def test_an_option_does_what_it_says(kind, option):
    make, options, data = KINDS[kind], OPTIONS[option], data_for(option)
    fit = make(data, **options)
    if option == "counts":
        written_out = data[np.repeat(np.arange(len(data)), data["k"])]
        assert_close(estimates(fit), estimates(make(written_out)), 1e-6, 1e-9)
    elif option == "expression":
        with_column = data.with_columns(q=1 / pl.col("v") ** 2)
        assert_close(estimates(fit), estimates(make(with_column, weights="q")), 1e-6, 1e-9)
    elif "time" in options:
        shuffled = data.sample(fraction=1, shuffle=True, seed=1)
        assert_close(estimates(fit), estimates(make(shuffled, **options)), 1e-5, 1e-8)
    if option != "time":  # which alone changes only the folds
        assert not estimates(fit).equals(estimates(make(data)))


@pytest.mark.parametrize(
    ("kind", "option"),
    [(kind, option) for kind in KINDS for option in OPTIONS if option not in TAKEN[kind]],
)
def test_any_other_pairing_is_refused(kind, option):
    # `learn` has only the keywords that it can use.
    with pytest.raises(TypeError if kind == "learnt" else lw.LeastwiseError):
        KINDS[kind](data_for(option), **OPTIONS[option])


def test_a_row_with_a_gap_in_an_instrument_is_dropped_and_not_filled():
    data = GAPPY.with_columns(WHOLE["x"])
    fit = lw.fit("y ~ v + b | x ~ z", data, gaps="fill")
    rows = data.drop_nulls("z").with_columns(
        pl.col("v").fill_null(pl.col("v").median()), gap=pl.col("v").is_null().cast(pl.Float64)
    )
    by_hand = lw.fit("y ~ v + b + gap | x ~ z", rows)
    assert_close([fit["x"].estimate], [by_hand["x"].estimate])
    assert fit.predict(data.drop("z"))["prediction"].null_count() == 0


def test_the_gaps_of_a_lag_have_one_indicator_however_it_is_asked_for():
    filled = lw.fit("y ~ lag(y)", WHOLE, gaps="fill", **DATED)
    written = lw.fit("y ~ lag(y) + missing(lag(y))", WHOLE, gaps="fill", **DATED)
    assert filled.coefficients["term", "estimate"].equals(written.coefficients["term", "estimate"])
    assert written.coefficients["std_error"].null_count() == 0
