"""Two assessments compared on their paired rows."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import leastwise as lw


def table(seed, count=400):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, count))
    columns = {"x": x, "z": z, "w": rng.uniform(1, 3, count), "g": np.arange(count) % 40}
    return pl.DataFrame(columns).with_columns(y=20 + x + 0.6 * z + noise)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"groups": "g"}, {"repeats": 3}])
def test_the_interval_is_the_jackknifes_on_the_paired_rows(options):
    data = table(0, 2000)
    first, second = (lw.cross_validate(one, data, **options) for one in ("y ~ x", "y ~ x + z"))
    found = lw.compare(first, second)
    assert found.columns == ["formula", "rmse", "difference", "low", "high"]
    assert found.row(0) == ("y ~ x", pytest.approx(first.scores.rmse), 0, None, None)
    assert found["difference"][1] == pytest.approx(second.scores.rmse - first.scores.rmse)
    a, b = (one.predictions["residual"].to_numpy() ** 2 for one in (first, second))
    units = first.predictions["fold" if "groups" in options else "row"].to_numpy()
    weights = data["w"].to_numpy() if "weights" in options else np.ones(len(a))
    without = [
        np.average(b, weights=own) ** 0.5 - np.average(a, weights=own) ** 0.5
        for own in (weights * (units != unit) for unit in set(units))
    ]
    count = len(without)
    degrees = min(2 * count / (stats.kurtosis(without, fisher=False) - 1), count - 1)
    margin = stats.t.ppf(0.975, degrees) * np.std(without) * (count - 1) ** 0.5
    assert found["high"][1] - found["difference"][1] == pytest.approx(margin, rel=1e-8)


def test_the_interval_covers_the_true_difference():
    covered = []
    for data in map(table, range(200)):
        found = lw.compare(*(lw.cross_validate(one, data) for one in ("y ~ z", "y ~ x")))
        covered.append(found["low"][1] < 1.36**0.5 - 2**0.5 < found["high"][1])
    assert 0.91 < np.mean(covered) < 0.99


def test_a_few_large_misses_seldom_make_equal_models_differ():
    rng, differ = np.random.default_rng(0), []
    for a, b in rng.normal(size=(400, 2, 100)):
        data = {"a": a, "b": b, "y": a + b + rng.lognormal(0, 1.5, 100)}
        found = lw.compare(*(lw.cross_validate(one, data) for one in ("y ~ a", "y ~ b")))
        differ.append(found["low"][1] * found["high"][1] > 0)
    assert 0.02 < np.mean(differ) < 0.08


def test_fits_of_one_formula_are_named_by_their_methods():
    both = [lw.cross_validate("y ~ x", table(0), loss=loss) for loss in ("squared", "huber")]
    assert lw.compare(*both)["formula"].to_list() == ["y ~ x (Least squares)", "y ~ x (Huber)"]


def test_a_logged_response_is_compared_in_its_own_units():
    plain, logged = (lw.fit(one, table(0)) for one in ("y ~ x", "log(y) ~ x"))
    assert abs(lw.compare(plain.assess(), logged.assess(scale="mean"))["difference"][1]) < 0.02
    with pytest.raises(lw.LeastwiseError, match="scale='mean'"):
        lw.compare(plain.assess(), logged.assess())


def test_rows_that_one_model_cannot_predict_are_left_out_of_both():
    data = table(0).with_columns(h=pl.Series(["rare", *"ab" * 199, "a"]))
    first, second = (lw.cross_validate(one, data) for one in ("y ~ x", "y ~ x + h"))
    with pytest.warns(UserWarning, match="leave out 1 row"):
        found = lw.compare(first, second)
    assert found["rmse"][0] == pytest.approx((first.predictions["residual"][1:] ** 2).mean() ** 0.5)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (lambda: lw.cross_validate("y ~ x", table(1)), "different rows"),
        (lambda: lw.cross_validate("y ~ x", table(0)[1:]), r"different rows \(400 and 399"),
        (lambda: lw.cross_validate("y ~ x", table(0), weights="w"), "different weights"),
        (lambda: lw.cross_validate("y ~ x", table(0), groups="g"), "the same groups="),
        (lambda: lw.fit("y ~ x", table(0)), "or their assessments"),
    ],
)
def test_assessments_of_other_rows_are_refused(other, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.compare(lw.cross_validate("y ~ z", table(0)), other())
