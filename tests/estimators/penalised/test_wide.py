"""Where columns outnumber rows, no square matrix is formed, and users see no other difference."""

import numpy as np
import polars as pl
import pytest
from memory import peak_bytes
from scipy import sparse
from support import assert_close

import leastwise as lw
from leastwise.passes import wide_rows
from leastwise.tables import stored
from leastwise.tables.sparse import SparseSource

PENALTIES = ["lasso", "ridge", "elastic-net"]


def wide_table(rows=45, columns=210, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(columns, rows)) * rng.uniform(0.5, 3, (columns, 1)) + 100
    x[9] = 0.1
    frame = pl.DataFrame({f"x{j}": column for j, column in enumerate(x)})
    return frame.with_columns(
        y=2 * x[0] - x[50] + x[100] + rng.normal(size=rows),
        g=pl.Series(["rare", *rng.choice(list("abcdefghij"), rows - 1)]),
        h=pl.Series(rng.choice(["p", "q"], rows)),
        w=pl.Series([1.0, 0.0, *rng.uniform(0.5, 2, rows - 2)]),
        day=np.arange(rows) // 3,
        x3=pl.when(pl.int_range(rows) != 4).then("x3"),
        x4=pl.when(pl.int_range(rows) != 7).then("x4").otherwise(np.nan),
    )


DATA, NEW = wide_table(), wide_table(20, seed=1).with_columns(g=pl.lit("a"))
CASES = [
    ("y ~ . - day + h:x1 + g:h", {"weights": "w"}),
    ("y ~ 0 + . - w", {"groups": "day"}),
    ("log(y) ~ . - g - w + C(g, coding='sum') + offset(x0 / 100)", {"time": "day"}),
]


@pytest.fixture(autouse=True)
def as_if_very_wide(monkeypatch):
    monkeypatch.setattr("leastwise.estimators.penalised.chosen_point.MOST_KEPT_COLUMNS", 0)


@pytest.fixture
def both_routes(monkeypatch):
    def run(job):
        with monkeypatch.context() as square:
            square.setattr(wide_rows, "_FEW_COLUMNS", 10**6)
            expected = job()
        with monkeypatch.context() as wide:
            wide.delattr("leastwise.passes.training.TrainingSet.moments")
            for found, table in zip(job(), expected, strict=True):
                table = np.array(table, float)
                assert_close(found, table, 1e-7, 1e-8 * np.nanmax(np.abs(table)))

    return run


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(("formula", "options"), CASES)
def test_a_wide_penalised_fit_equals_the_square_one(penalty, formula, options, both_routes):
    def job():
        fit = lw.fit(formula, DATA, penalty=penalty, tuning_folds=3, **options)
        statistics = fit.statistics
        return [
            fit.coefficients["estimate"],
            [statistics.n, statistics.strength, statistics.rss, statistics.r_squared],
            fit.curve().drop("size"),
            fit.path()["standardized"],
            fit.predict(NEW),
            fit.predict(DATA),
            fit.assess(folds=2, repeats=1).predictions["prediction"],
        ]

    both_routes(job)


@pytest.mark.parametrize(("formula", "options"), CASES)
def test_wide_forward_selection_equals_the_square_one(formula, options, both_routes):
    def job():
        choice = lw.select(formula, DATA, method="forward", max_size=6, tuning_folds=3, **options)
        judged = lw.select(formula, DATA, method="forward", validation=NEW, max_size=6, **options)
        return [
            choice.candidates["size", "rss", "r_squared", "validation_mse"],
            choice.best.coefficients["estimate"],
            choice.best.predict(NEW),
            choice.assess(folds=2, repeats=1).predictions["prediction"],
            judged.candidates["validation_mse"],
        ]

    both_routes(job)


def test_a_wide_file_read_in_batches_gives_the_frames_answer(tmp_path, monkeypatch):
    expected = lw.fit("y ~ .", DATA, penalty="lasso", tuning_folds=3)
    for index, part in enumerate(DATA.iter_slices(16)):
        part.write_parquet(tmp_path / f"{index}.parquet")
    monkeypatch.setattr(stored, "HELD_BYTES", 0)
    fit = lw.fit("y ~ .", tmp_path, penalty="lasso", tuning_folds=3)
    assert_close(fit.coefficients["estimate"], expected.coefficients["estimate"], 1e-9, 1e-10)
    assert fit.notes == expected.notes


@pytest.mark.parametrize("options", [{"penalty": "lasso"}, {"penalty": "ridge", "strength": 2.0}])
def test_a_saved_wide_model_answers_as_before_and_knows_its_rows(options, tmp_path):
    fit = lw.fit("y ~ .", DATA, **options)
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert str(loaded) == str(fit)
    for answer in (lw.Fit.path, lw.Fit.curve, lambda one: one.predict(NEW)):
        assert answer(loaded).equals(answer(fit))
    loaded.plot("residuals", data=DATA)
    with pytest.raises(lw.LeastwiseError, match="not those"):
        loaded.plot("residuals", data=DATA.with_columns(pl.col("x77") + 1))


def test_a_saved_model_that_is_not_very_wide_compares_its_columns(tmp_path, monkeypatch):
    monkeypatch.undo()
    lw.fit("y ~ . - g - h", DATA, penalty="ridge", strength=1.0).save(tmp_path / "model.json")
    used = DATA.drop_nulls().drop_nans()
    found = lw.load(tmp_path / "model.json").correlations()["x0"][1]
    assert found == pytest.approx(np.corrcoef(used["x0"], used["x1"])[0, 1], rel=1e-10)


@pytest.mark.parametrize("formula", ["y ~ . - g - h", "y ~ 0 + . - g - h"])
def test_a_very_wide_fit_compares_its_columns_and_reports(formula, both_routes, tmp_path):
    def job():
        fit = lw.fit(formula, DATA, penalty="lasso", weights="w", strength=0.5)
        assert "x50" in fit.report(tmp_path / "page.html").read_text()
        bars = fit.plot("coefficients", standardize=True).axes[0].lines[-1].get_xdata()
        return [fit.correlations()["x0"], bars]

    both_routes(job)


def test_a_huge_path_is_not_saved_but_its_curve_is(tmp_path, monkeypatch):
    monkeypatch.setattr("leastwise.estimators.penalised.paths.MAX_STORED_ESTIMATES", 1000)
    fit = lw.fit("y ~ .", DATA, penalty="ridge")
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert loaded.curve().equals(fit.curve())
    with pytest.raises(lw.LeastwiseError, match="Fit the model again"):
        loaded.path()


@pytest.mark.parametrize(
    ("factor", "words"), [(1e200, "beyond"), (1e-200, "below"), (np.inf, "infinite")]
)
def test_values_that_cannot_be_squared_are_refused_by_name(factor, words):
    with pytest.raises(lw.LeastwiseError, match=f"'x20'.*{words}"):
        lw.fit("y ~ .", DATA.with_columns(pl.col("x20") * factor), penalty="ridge")


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("rows", [40, 400])
def test_a_sparse_matrix_gives_the_answer_of_its_dense_copy(penalty, rows):
    rng = np.random.default_rng(3)
    matrix = sparse.random_array((rows, 220), density=0.1, rng=rng, format="lil")
    matrix[:, 5] = 50 + rng.normal(size=(rows, 1))
    dense, names = matrix.toarray(), [f"x{j}" for j in range(220)]
    others = {"y": 3 * dense[:, :8].sum(axis=1) + rng.normal(size=rows), "w": np.arange(rows) % 4}
    sources = SparseSource(matrix, names, others), dict(zip(names, dense.T, strict=True)) | others
    fit, expected = (
        lw.fit("y ~ .", source, penalty=penalty, weights="w", tuning_folds=3) for source in sources
    )
    assert_close(fit.coefficients["estimate"], expected.coefficients["estimate"], 1e-8, 1e-10)
    assert_close(fit.predict(sources[0]), expected.predict(sources[1]), 1e-8, 1e-9)
    assert fit.notes == expected.notes


def test_memory_follows_the_table_and_not_the_square_of_its_columns():
    job = """
import numpy as np
x = np.random.default_rng(0).normal(size=(20_000, 20))
data = {f"x{j}": column for j, column in enumerate(x)} | {"y": 3 * x[7] + x[8] / 10}
for penalty in ("lasso", "ridge"):
    fit = lw.fit("y ~ .", data, penalty=penalty, tuning_folds=2)
    assert fit.coefficients["estimate"][1:].arg_max() == 7
assert "x7" in lw.select("y ~ .", data, method="forward", tuning_folds=2).candidates["terms"][1]
"""
    assert peak_bytes(job) < 20_000**2 * 8 / 4


def test_too_many_columns_for_their_squares_are_refused_with_the_way_out():
    data = pl.DataFrame({"y": np.arange(14_000.0)}).with_columns(
        g=pl.col("y") % 120, h=pl.col("y") // 120
    )
    for options in ({}, {"penalty": "ridge"}, {"loss": "huber"}):
        with pytest.raises(lw.LeastwiseError, match=r"12,000|more columns than rows"):
            lw.fit("y ~ C(g):C(h)", pl.concat([data] * 2), **options)
