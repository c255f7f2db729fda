"""Counted rows against the table written out, and computed weights against a column of them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_close, assert_same_fit, exact_least_squares

import leastwise as lw
from leastwise.tables import repeated

FITS = [
    ("y ~ x + g", {}),
    ("y ~ ns(x, 3) + poly(z, 2) + scale(w)", {"weights": "w"}),
    ("y ~ . - h", {"errors": "HC3"}),
    ("y ~ x + z", {"errors": "HC1", "weights": "1 / w^2"}),
    ("y ~ x + g", {"cluster": "h"}),
    ("y ~ x + z | g", {"cluster": "h", "errors": "CR1"}),
    ("y ~ g | x ~ z", {"errors": "HC2"}),
    ("y ~ x + (1 | h)", {}),
    ("y ~ s(x) + g", {}),
    ("y ~ x + g", {"loss": "huber"}),
    ("y ~ x", {"loss": "quantile", "quantile": 0.3137}),
    ("y ~ x + z + w + g", {"penalty": "lasso"}),
    ("y ~ x + g", {"loss": "mm"}),
    ("y ~ x + z + w", {"components": "best"}),
    ("y ~ x + z + w", {"constraints": ["x + z = 1", "w >= 0"]}),
    ("y ~ x + z", {"gaps": "fill"}),
]


def counted(seed, rows=40, most=6):
    """Return a table with counts, some of them 0, and the same written out."""
    rng = np.random.default_rng(seed)
    z, h = rng.normal(size=rows), np.arange(rows) % 8
    x, g = 2 * z + rng.normal(size=rows), np.resize(["a", "b", "c"], rows)
    y = x + (g == "b") + rng.normal(size=8)[h] + rng.normal(size=rows)
    x[3], n = np.nan, rng.integers(0, most, rows)
    n[:8] += 1
    columns = {"y": y, "x": x, "z": z, "w": rng.uniform(1, 2, rows), "g": g, "h": h, "n": n}
    data = pl.DataFrame(columns).with_columns(
        g=pl.when(pl.col("n") == 0).then(pl.lit("d")).otherwise("g")
    )
    return data, data[np.repeat(np.arange(rows), n)].drop("n")


def numbers(table):
    return table.select(pl.selectors.numeric())


@pytest.fixture(params=["held", "streamed"])
def way(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(repeated, "_HELD_CELLS", 0)
        monkeypatch.setattr(repeated, "batch_rows", lambda width: 64)
    return request.param


@pytest.mark.parametrize(("formula", "options"), FITS, ids=str)
@settings(max_examples=2)
@given(seed=st.integers(0, 10**6))
def test_every_result_is_that_of_the_table_written_out(formula, options, way, seed):
    data, long = counted(seed)
    fit, want = lw.fit(formula, data, counts="n", **options), lw.fit(formula, long, **options)
    assert_same_fit(fit, want, 1e-6)
    assert_close(numbers(fit.coefficients), numbers(want.coefficients), 1e-6, 1e-12)
    for name in ("r_squared", "sigma", "aic", "df_residual"):
        assert_close(getattr(fit.statistics, name), getattr(want.statistics, name), 1e-6)
    assert fit.notes == want.notes
    new = long.drop_nans().head(9)
    # Held-out intervals break ties by the last bit, which the cuts between batches change.
    interval = ("prediction", 0.8) if way == "held" else ()
    assert_close(*(numbers(one.predict(new, *interval)) for one in (fit, want)), 1e-6)
    assert_close(fit.assess(4, 1).scores.mse, want.assess(4, 1).scores.mse, 1e-6)
    assert_close(fit.score(data).mse, want.score(long).mse, 1e-6)

    n = data["n"].to_numpy()
    assert fit.residuals().gather(np.flatnonzero(n == 0)).is_null().all()
    assert_close(np.repeat(fit.residuals().to_numpy(), n), want.residuals(), 1e-6, 1e-9)
    each = fit.influence()
    assert each["row"].to_list() == np.flatnonzero(fit.residuals().is_not_null()).tolist()
    each = each[np.repeat(np.arange(len(each)), n[each["row"]])]
    assert_close(each.drop("row"), want.influence().drop("row"), 1e-6, 1e-9)


def test_selection_learning_and_many_fits_count_rows_too(way):
    data, long = counted(1, 60)
    chosen = lw.select("y ~ .", data, counts="n", by="cv").best
    assert_same_fit(chosen, lw.select("y ~ .", long, by="cv").best)
    learnt, want = lw.learn(data, "y", counts="n"), lw.learn(long, "y")
    assert learnt.formula == want.formula
    assert_close(learnt.predict(long)["prediction"], want.predict(long)["prediction"], 1e-6)
    for many in (
        lambda rows, **given: lw.fit_by("y ~ x", rows, "h", **given),
        lambda rows, **given: lw.fit_each(["y", "z", "w"], "~ x + g", rows, **given),
    ):
        assert_close(numbers(many(data, counts="n").coefficients), numbers(many(long).coefficients))
    tests = lw.fit("y ~ x", data, counts="n").assumptions(), lw.fit("y ~ x", long).assumptions()
    assert_close(*map(numbers, tests))


def test_copies_of_a_row_are_not_taken_for_serial_correlation():
    data, long = counted(0)
    found, want = lw.fit("y ~ x + g", data, counts="n").check(), lw.fit("y ~ x + g", long).check()
    others = tuple(one for one in want if "serial" not in one.sentence)
    assert found == others
    assert 0 < len(others) < len(want)


def test_counts_of_billions_need_no_writing_out(tmp_path):
    data = counted(2)[0].drop_nans().with_columns(n=pl.col("n") * 10**11 + 12345)
    fit, n = lw.fit("y ~ x", data, counts="n"), data["n"].to_list()
    estimates, errors = exact_least_squares([[1] * len(n), data["x"]], data["y"], n)
    assert fit.statistics.n == sum(n)
    assert_close(fit.coefficients["estimate"], estimates, 1e-11)
    assert_close(fit.coefficients["std_error"], errors * ((len(n) - 2) / (sum(n) - 2)) ** 0.5)
    assert f"on {sum(n):,} rows, counted by n" in str(fit)
    assert len(fit.residuals()) == len(fit.influence()) == len(n)

    X, weighted = np.c_[np.ones(len(n)), data["x"]], np.array(n, float)
    bread = np.linalg.inv(X.T * weighted @ X)
    meat = X.T * (weighted * fit.residuals().to_numpy() ** 2) @ X
    robust = lw.fit("y ~ x", data, counts="n", errors="HC0")
    assert_close(robust.covariance, bread @ meat @ bread)
    robust.save(tmp_path / "model.json")
    assert_close(lw.load(tmp_path / "model.json").residuals(data), fit.residuals())
    with pytest.raises(lw.LeastwiseError, match="counted rows one by one"):
        fit.assess()


def test_rows_keep_the_numbers_and_labels_of_the_users_table():
    data = counted(3)[0]
    frame = pd.DataFrame(data.to_dict(as_series=False), index=[f"r{at}" for at in range(40)])
    fit = lw.fit("y ~ x", frame.drop(columns="n"), counts=frame["n"])
    for table in (fit.influence(), fit.assess(3, 1).predictions):
        assert table["index"].to_list() == [f"r{row}" for row in table["row"]]
    assert_close(table["actual"], data["y"].gather(table["row"]))


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([1, 2.5, 1], "row 1: the count is 2.5. Counts are whole numbers"),
        ([1, 2, -1], "row 2: the count is -1"),
        ([None, 2, 1], "row 0: the count is missing"),
        ([0, 0, 0], "add up to 0"),
        ([1, 1, float("inf")], "add up to inf"),
    ],
)
def test_what_is_no_count_is_refused(counts, message):
    data = pl.DataFrame({"y": [1, 3, 2], "n": pl.Series(counts, dtype=pl.Float64)})
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit("y ~ 1", data, counts="n")


@pytest.mark.parametrize("in_file", [False, True])
def test_computed_weights_are_those_of_a_column(in_file, tmp_path):
    data = counted(4)[0].with_columns(w=pl.when(pl.col("h") != 5).then("w"))
    stated = data.with_columns(p=1 / pl.col("w") ** 2)
    data.write_parquet(path := tmp_path / "rows.parquet")
    fit = lw.fit("y ~ x", path if in_file else data, weights="1/w^2")
    want = lw.fit("y ~ x", stated, weights="p")
    assert_same_fit(fit, want)
    assert "weighted by 1/w^2" in str(fit)
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    found = loaded.predict(data, "prediction")
    assert_close(numbers(found), numbers(want.predict(stated, "prediction")))
    assert_close(loaded.score(data).mse, want.score(stated).mse)
    assert_close(loaded.influence(data), want.influence())
    assert_close(loaded.assess(data=data).scores.mse, want.assess().scores.mse)
    assert_same_fit(lw.fit("y ~ x", stated.rename({"p": "w + 1"}), weights="w + 1"), want)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("1/h", "1/h.* row 0"),
        ("z * 2", "is negative"),
        ("w / ww", "no column 'ww'"),
        ("scale(w)", "each row alone"),
        ("1/g", "'g'"),
    ],
)
def test_weights_that_cannot_be_computed_are_refused(weights, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit("y ~ x", counted(5)[0], weights=weights)


def test_a_row_that_counts_0_needs_no_weight():
    data = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": [1, 3, 2, 5, 4], "k": [2, 0, 1, 3, 2]})
    fits = [lw.fit("y ~ x", rows, counts="k", weights="1/k") for rows in (data, data[[0, 2, 3, 4]])]
    assert_close(*(one.coefficients.drop("term") for one in fits))
