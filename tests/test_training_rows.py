"""A fit keeps what a prediction needs, whatever then becomes of its rows."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import noisy_line

import leastwise as lw
from leastwise.tables import frames, stored

FITS = [
    ("y ~ a + b + g", {}),
    ("y ~ ns(a, 3) + exp(b) * g", {"errors": "HC3", "weights": "w"}),
    ("y ~ a + b + g", {"penalty": "lasso"}),
    ("y ~ a + b + g", {"loss": "huber"}),
    ("y ~ s(a) + b + g", {}),
    ("y ~ a + b + g | firm", {}),
    ("select", {}),
    ("learn", {}),
    ("each", {}),
]


def columns(seed=0, n=600):
    rng = np.random.default_rng(seed)
    a, g = rng.standard_t(5, n), rng.choice(list("pqr"), n, p=[0.7, 0.2, 0.1])
    b, y = 0.3 * (a + 0.3 * rng.normal(size=n)), a + (g == "q") + rng.normal(size=n)
    return {
        "a": a,
        "b": b,
        "y": y,
        "g": g,
        "w": rng.uniform(1, 2, n),
        "firm": rng.integers(0, 150, n),
    }


def fitted(formula, options, data):
    if formula == "select":
        return lw.select("y ~ a + b + g + w", data).best
    if formula == "learn":
        return lw.learn(data, "y", pairs=False)
    if formula == "each":
        return lw.fit_each(["y", "w"], "~ a + b + g", data)["y"]
    return lw.fit(formula, data, **options)


@pytest.mark.parametrize(("formula", "options"), FITS, ids=str)
def test_predictions_do_not_change_with_the_users_arrays(
    formula, options, monkeypatch, small_batches
):
    new = pl.concat(
        [
            pl.DataFrame(columns()),
            pl.DataFrame(columns()).head(2).with_columns(a=99.0, g=pl.lit("new")),
        ]
    )
    # Far from the line on which a and b lie, though within the range of each.
    new = pl.concat([new, new.head(1).with_columns(a=2.5, b=-0.8)])
    expected = fitted(formula, options, columns()).predict(new, unseen="average")
    monkeypatch.setattr(frames, "SNAPSHOT_CELLS", 0)
    intact, changed = (
        fitted(formula, options, columns()),
        fitted(formula, options, data := columns()),
    )
    data["a"][:], data["y"][:] = 0.0, 1.0
    assert_frame_equal(intact.predict(new, unseen="average"), expected, rel_tol=1e-9)
    found = changed.predict(new, unseen="average")
    assert_frame_equal(found[["prediction"]], expected[["prediction"]], rel_tol=1e-9)
    assert found["extrapolated"][-3:-1].all()
    assert found["extrapolated"][-1] >= expected["extrapolated"][-1]
    assert found["extrapolated"][:-3].mean() < 0.1


def test_a_value_just_outside_the_range_is_marked_and_its_ends_are_not(monkeypatch):
    monkeypatch.setattr(frames, "SNAPSHOT_CELLS", 0)
    data = columns()
    data["a"] += 1e3
    fit, ends = lw.fit("y ~ a", data, penalty="ridge"), np.array([data["a"].min(), data["a"].max()])
    plain = lw.fit("y ~ a", data, penalty="ridge", strength=1)
    data["a"][:] = 0
    for one in (fit, plain):
        marks = one.predict({"a": np.append(ends, ends + np.array([-1e-9, 1e-9]))})["extrapolated"]
        assert marks.to_list() == [False, False, True, True]


def test_a_large_file_is_not_read_again_for_an_ordinary_row(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "HELD_BYTES", 0)
    noisy_line(500).write_parquet(path := tmp_path / "rows.parquet")
    fit = lw.fit("y ~ a + b", path)
    monkeypatch.setattr(stored.StreamedTable, "batches", None)
    marks = fit.predict({"a": [0.0, 50.0], "b": [0.0, 0.0]}, "prediction")["extrapolated"]
    assert marks.to_list() == [False, True]


def test_what_does_need_the_rows_says_so_once_they_have_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "HELD_BYTES", 0)
    noisy_line(500).write_parquet(path := tmp_path / "rows.parquet")
    fit = lw.fit("y ~ a", path)
    path.unlink()
    assert fit.predict({"a": [0.0]})["prediction"][0] == pytest.approx(fit["Intercept"].estimate)
    with pytest.raises(lw.LeastwiseError, match="save the model first"):
        fit.importance()


def test_no_level_of_a_sorted_table_is_marked_once_its_rows_have_changed():
    rng, g = np.random.default_rng(0), np.repeat([0, 1, 2], [200_000, 99_990, 10])
    data = {"x": np.sort(rng.normal(size=len(g))), "y": rng.normal(size=len(g)), "g": g}
    fit = lw.fit("y ~ x + C(g)", data)
    data["y"][0] += 1
    assert not fit.predict(data)["extrapolated"].any()


def test_a_groups_fit_outlives_its_large_file(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "HELD_BYTES", 0)
    noisy_line(500).with_columns(g=pl.col("b") > 0).write_parquet(path := tmp_path / "rows.parquet")
    fit = lw.fit_by("y ~ a", path, "g")[True]
    path.unlink()
    assert fit.predict({"a": [0.0, 9.0]})["extrapolated"].to_list() == [False, True]
