"""One row from a mapping is predicted as it is in a table."""

import datetime as dt
import math

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.prediction.task import PredictionTask


def table(count, reach, seed):
    rng = np.random.default_rng(seed)
    x, z = reach * rng.normal(size=(2, count))
    g, days = rng.integers(0, 4 * reach, count), rng.integers(0, 900 * reach, count)
    frame = pl.DataFrame(
        {
            "x": x,
            "z": [f"{100 + one:.1f} km" for one in z],
            "g": [f"make{one} model{one % 3}" for one in g],
            "b": x + z > 0,
            "d": [dt.date(2020, 1, 1) + dt.timedelta(int(one)) for one in days],
        }
    )
    frame = frame.with_columns(one.set(pl.Series(rng.random(count) < 0.05), None) for one in frame)
    signal = np.sin(2 * x) + z * g / 4 + days / 900 + (x + z > 0)
    return frame.with_columns(y=np.exp((signal + rng.normal(size=count) / 3) / 2))


FITS = {
    "learnt": lambda data: lw.learn(data, "y"),
    "straight": lambda data: lw.learn(data[:25], "y"),
    "ridge": lambda data: lw.fit(
        "log(y) ~ x * g + number(z) + b + C(month(d))", data, penalty="ridge", gaps="fill"
    ),
}


@pytest.mark.parametrize("kind", FITS)
@pytest.mark.parametrize(
    "options", [{"unseen": "average"}, {"scale": "original", "unseen": "average"}]
)
def test_a_row_gets_what_it_gets_in_a_table_without_the_tables_way(kind, options, monkeypatch):
    fit, rows = FITS[kind](table(600, 1, 0)), pl.concat([table(30, 2, 1), table(30, 1, 2)])
    expected = fit.predict(rows, **options)
    assert 0 < expected["extrapolated"].sum() < len(rows)
    monkeypatch.delattr(PredictionTask, "stream")
    found = pl.concat(fit.predict(row, **options) for row in rows.iter_rows(named=True))
    assert found.schema == expected.schema
    assert found["extrapolated"].to_list() == expected["extrapolated"].to_list()
    np.testing.assert_allclose(found["prediction"], expected["prediction"], rtol=1e-11)


def test_an_odd_row_gets_the_usual_reading_or_refusal():
    fit = FITS["ridge"](table(600, 1, 0))
    row = {"x": 1.0, "z": "99.5 km", "g": "make1 model1", "b": True, "d": "2020-05-06"}
    usual = fit.predict(row)["prediction"][0]
    for change in ({"x": "1"}, {"z": 99.5}, {"b": "TRUE"}, {"d": "6 May 2020"}, {"x": [1.0]}):
        assert fit.predict(row | change)["prediction"][0] == pytest.approx(usual, rel=1e-12)
    for change, words in (
        ({"x": math.inf}, "infinite"),
        ({"x": "one"}, "not a number"),
        ({"g": "new"}, "not in the training data"),
        ({"d": "2020-02-31"}, "date"),
    ):
        with pytest.raises(lw.LeastwiseError, match=words):
            fit.predict(row | change)
    with pytest.raises(lw.LeastwiseError, match="no column 'g'"):
        fit.predict({name: value for name, value in row.items() if name != "g"})


def test_a_model_that_cannot_be_exported_still_predicts_one_row():
    data = {"g": list("ab" * 10), "t": [dt.time(v % 3) for v in range(20)], "y": range(20)}
    fit = lw.fit("y ~ interaction(g, t)", data, penalty="ridge", strength=0.1)
    assert fit.predict({"g": "a", "t": dt.time(0)}).equals(fit.predict(data)[:1])
