import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.design.request import bind
from leastwise.estimators import driver
from leastwise.estimators.choice import estimator_for
from leastwise.model.options import Options
from leastwise.passes.recipes import learn_recipe
from leastwise.passes.runner import Runner
from leastwise.passes.training import TrainingSet
from leastwise.tables.frames import FrameTable
from leastwise.tables.opening import open_source
from leastwise.tables.source import Batch, Table

pytestmark = pytest.mark.parametrize("loss", ["huber", "absolute"])


def assert_same(fit, other, rtol=1e-8, times=1.0):
    for column in ("estimate", "std_error"):
        expected = other.coefficients[column].to_numpy() * times
        assert_allclose(fit.coefficients[column].drop_nulls(), expected, rtol=rtol)


@pytest.fixture
def contaminated():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 500))
    return {"a": a, "b": b, "y": 1 + 2 * a - 3 * b + noise / 10 + 200 * (np.arange(500) % 10 == 0)}


def test_gross_outliers_move_least_squares_and_not_a_robust_fit(contaminated, loss):
    robust, squares = (lw.fit("y ~ a + b", contaminated, loss=one) for one in (loss, "squared"))
    assert_allclose(robust.coefficients["estimate"], [1, 2, -3], atol=0.05)
    assert np.abs(squares.coefficients["estimate"].to_numpy() - [1, 2, -3]).max() > 10


def test_cross_validated_mae_shows_the_gain_over_least_squares(contaminated, loss):
    robust, squares = (
        lw.cross_validate("y ~ a + b", contaminated, folds=5, loss=one).scores.mae
        for one in (loss, "squared")
    )
    # A tenth of the rows are 200 off whatever the fit; least squares is 20 off on the rest too.
    assert robust < 20.2
    assert squares > 35


def test_the_size_of_an_outlier_does_not_matter(problem, loss):
    table, _ = problem("plain", 100)
    far, vast = (
        lw.fit("y ~ a + b", table.with_columns(table["y"].clone().scatter(3, size)), loss=loss)
        for size in (1e3, 1e30)
    )
    assert_same(vast, far)


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_the_answer_scales_with_the_units(problem, loss, unit):
    table, _ = problem("weighted", 120)
    scaled = table.with_columns(pl.col("y") * unit, pl.col("a") * 1e-9, pl.col("w") * 1e12)
    fits = (lw.fit("y ~ a + b", data, loss=loss, weights="w") for data in (scaled, table))
    assert_same(*fits, times=unit * np.array([1, 1e9, 1]))


def test_a_raw_quintic_in_years_predicts_as_orthogonal_polynomials_do(loss):
    rng = np.random.default_rng(1)
    year = rng.uniform(1990, 2025, 300)
    table = {"year": year, "y": 1e6 + ((year - 2000) / 5) ** 3 + rng.standard_t(2, 300)}
    raw, orthogonal = (
        lw.fit(f"y ~ poly(year, 5{how})", table, loss=loss).predict(table, interval="confidence")
        for how in (", raw=TRUE", "")
    )
    for column in ("prediction", "high"):
        assert_allclose(raw[column], orthogonal[column], rtol=0, atol=1e-7)


def test_slopes_within_levels_equal_their_own_columns(loss):
    rng = np.random.default_rng(2)
    g, h, x = rng.integers(10, size=900), rng.integers(9, size=900), rng.normal(size=900)
    table = {"g": g, "h": h, "x": x, "y": g * x + h + rng.standard_t(3, 900), "w": 1 + x**2}
    table |= {f"h{i}": 1.0 * (h == i) for i in range(1, 9)}
    table |= {f"x{i}": x * (g == i) for i in range(10)}
    grouped = lw.fit("y ~ C(h) + C(g):x", table, loss=loss, weights="w")
    assert_same(grouped, lw.fit("y ~ . - g - h - x", table, loss=loss, weights="w"))


def test_an_aliased_column_is_named_and_changes_nothing(problem, loss):
    table = problem("plain", 90)[0].with_columns(total=pl.col("a") + pl.col("b"))
    fit = lw.fit("y ~ a + b + total + c", table, loss=loss)
    assert_same(fit, lw.fit("y ~ a + b + c", table, loss=loss))
    assert fit.notes[0] == "Not estimated, because aliased with earlier columns: total."


def test_a_model_whose_only_column_is_zero_estimates_nothing(loss):
    fit = lw.fit("y ~ 0 + x", {"x": [0.0] * 4, "y": [1.0, -2, 3, 4]}, loss=loss)
    assert fit.coefficients["estimate"].to_list() == [None]


@pytest.mark.parametrize("n", [2, 9, 10_000])
@pytest.mark.parametrize("line", [(0.0, 0.0), (5.0, 0.0), (0.3, 0.7)])
def test_an_exact_fit_is_found_and_has_no_errors(loss, n, line):
    x = np.random.default_rng(n).normal(size=n)
    fit = lw.fit("y ~ x", {"x": x, "y": line[0] + line[1] * x}, loss=loss)
    assert_allclose(fit.coefficients["estimate"], line, atol=1e-13)
    assert fit.coefficients["std_error"].is_null().all()
    assert len(fit.notes) == 1
    assert "perfect" not in fit.notes[0]


def test_the_statistics_of_least_squares_are_not_borrowed(problem, loss):
    fit = lw.fit("y ~ a", problem("plain", 50)[0], loss=loss)
    statistics = fit.statistics
    assert {statistics.rss, statistics.r_squared, statistics.aic, statistics.digits} == {None}
    with pytest.raises(lw.LeastwiseError, match="belongs to least squares"):
        fit.anova()


def test_a_saved_fit_predicts_as_before(problem, loss, tmp_path):
    table, _ = problem("rare levels", 200)
    fit = lw.fit("y ~ a + g", table, loss=loss)
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert loaded.statistics == fit.statistics
    assert loaded.predict(table, "confidence").equals(fit.predict(table, "confidence"))


class Repeated(Table):
    """Stands in for a long text file: the same rows over and over, and a count of its readings."""

    parsed = True

    def __init__(self, frame, times):
        self.frame, self.times, self.kinds = frame, times, FrameTable(frame).kinds
        self.finished = 0

    def batches(self):
        for index in range(self.times):
            yield Batch(self.frame, index * self.frame.height, str)
        self.finished += 1

    def count(self):
        return self.times * self.frame.height


def fit_streamed(table, loss):
    options = Options(loss=loss)
    request = bind("y ~ .", open_source(table.frame), options.weights)
    rows = TrainingSet.of(learn_recipe(request, table, Runner()))
    return driver.run(estimator_for(options, request.formula), rows)[0]


def test_a_text_file_is_parsed_once_and_fitted_as_in_memory(problem, loss):
    table = Repeated(problem("plain", 20_001)[0].drop("w"), 4)
    model = fit_streamed(table, loss)
    held = lw.fit("y ~ .", table.frame, loss=loss)
    assert table.finished == 1
    assert_allclose(model.coefficients.estimates, held.coefficients["estimate"], rtol=0, atol=1e-9)


def test_memory_does_not_grow_with_the_rows(problem, loss, monkeypatch):
    monkeypatch.setattr("leastwise.passes.threads.thread_count", lambda: 1)
    frame, peaks = problem("plain", 30_001)[0].drop("w"), []
    for times in (4, 16):
        tracemalloc.start()
        fit_streamed(Repeated(frame, times), loss)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # One number for each further row would come to 2.9 MB.
    assert peaks[1] - peaks[0] < 1.5e6


def test_a_cluster_gives_the_same_fit(problem, loss, tmp_path):
    distributed = pytest.importorskip("distributed")
    table, _ = problem("weighted", 8000)
    paths = [tmp_path / "first.parquet", tmp_path / "second.parquet"]
    for path, part in zip(paths, table.iter_slices(4000), strict=True):
        part.write_parquet(path)
    local = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(processes=False, n_workers=1, set_as_default=False, **local) as client:
        fit = lw.fit("y ~ .", paths, loss=loss, weights="w", executor=client)
    assert_same(fit, lw.fit("y ~ .", table, loss=loss, weights="w"))
