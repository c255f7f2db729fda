"""Tables built from a known shape, and what a report says of them."""

import re

import numpy as np
import polars as pl
import pytest

import leastwise as lw

RANDOM = np.random.default_rng(0)
N = 1200
X, Z, NOISE = RANDOM.integers(0, 21, N), RANDOM.normal(size=N), RANDOM.normal(size=N) / 50
FLAG = RANDOM.random(N) < 0.3
NUMBER = r"(−?[\d.,]+)"


@pytest.fixture
def said(words):
    return lambda formula, data, **options: words(lw.fit(formula, data, **options).report).text


def numbers_in(text, pattern):
    found = re.search(pattern.replace("#", NUMBER), text)
    assert found, text[text.index("By how much") :][:600]
    return [float(one.replace("−", "-").replace(",", "").rstrip(".")) for one in found.groups()]


@pytest.mark.parametrize(
    ("y", "pattern", "expected"),
    [
        (
            50 - 40 * np.exp(-X / 3),
            "rises from # to # as x goes from 0 to 20, most of that by #",
            [10, 50, 4],
        ),
        (
            10 + 20 * (X > 9),
            "rises from # to # as x .*, most of that between # and #",
            [10, 30, 9, 10],
        ),
        (
            30 - abs(X - 8),
            "starts from # where x is 0, rises to # at # and falls to # at 20",
            [22, 30, 8, 18],
        ),
        (100 - X, r"falls from # to # as x goes from 0 to 20\.", [100, 80]),
    ],
)
def test_a_curve_is_told_by_its_shape(said, y, pattern, expected):
    text = said("y ~ ns(x, df=20)", {"x": X, "y": y + NOISE})
    assert numbers_in(text, pattern) == pytest.approx(expected, abs=0.2)


def test_a_pair_is_told_for_each_side(said):
    text = said("y ~ x * flag", {"x": X, "flag": FLAG, "y": 10 + 2 * X * FLAG + NOISE})
    assert numbers_in(text, "Where flag is False, y stays near #") == pytest.approx([10], abs=0.1)
    assert numbers_in(
        text, "Where flag is True, y rises from # to # as x goes from 1 to 19"
    ) == pytest.approx([12, 48], abs=0.1)


def test_a_slope_that_the_rows_contradict_is_not_given(said):
    text = said("y ~ x", {"x": X, "y": 30 - abs(X - 14) + NOISE})
    assert numbers_in(text, "In the data, .* rises to # at #") == pytest.approx([30, 14], abs=0.1)
    text = said("y ~ x + flag", {"x": X, "flag": FLAG, "y": 2 * X * FLAG + NOISE})
    found = numbers_in(text, "y is # [a-z]+ if flag is False, but # higher if flag is True. Try x")
    assert found == pytest.approx([0, 20], abs=0.1)


def test_a_dates_cycle_is_told_apart_from_its_trend(said):
    hours = np.arange(N)
    when = np.datetime64("2020-01-01T00:00:00.000") + hours.astype("timedelta64[h]")
    data = {"when": when, "y": 50 - 2 * abs(hours % 24 - 15) + hours / 100 + NOISE}
    text = said("y ~ when + s(hour(when))", data)
    found = numbers_in(text, r"from # where hour\(when\) is 0, rises to # at # and falls to #")
    assert found == pytest.approx([26, 56, 15, 40], abs=0.3)
    assert re.search("y rises from .* as when goes from 2020-01", text)


def test_a_total_and_its_parts_are_moved_together(said):
    data = {"x": X, "z": 4 * Z, "total": X + 4 * Z, "y": 3 * X + NOISE}
    text = said("y ~ z + total + x", data)
    assert "goes most strongly with x." in text
    assert numbers_in(text, "y rises from # to # as x goes") == pytest.approx([0, 60], abs=0.1)


def test_overlapping_columns_are_spoken_of_together_with_their_joint_direction(said):
    twin = X + Z / 2
    text = said("y ~ x + twin", {"x": X, "twin": twin, "y": 10 + 5 * X - 3 * twin + NOISE})
    found = numbers_in(
        text, r"x \(with twin\)\. On average, y rises from # to # as x goes from 0 to 20"
    )
    assert found == pytest.approx([10, 50], abs=0.7)


def test_one_row_ranks_no_column_and_is_compared_with_none(said):
    roof = np.array(["clay", "gold", *["tile", "slate"] * (N // 2 - 1)])
    y = X + 1e4 * ((roof == "gold") * 1.0 - (roof == "clay")) + (roof == "tile") + NOISE
    text = said("y ~ roof + x", {"x": X, "roof": roof, "y": y})
    assert "gold" not in text[: text.index("To get predictions")]
    fit = lw.fit("y ~ roof + x", {"x": X, "roof": roof, "y": y})
    assert fit.importance()["variable"][0] == "roof"


def test_a_row_of_an_unseen_level_is_scored_as_the_average_level(words):
    g = np.array(["a", *["b", "c", "c"] * 20])
    data = pl.DataFrame(
        {"g": g, "x": Z[:61], "y": Z[:61] + 30.0 * (g == "a") + 9 * (g == "c") + NOISE[:61]}
    )
    folds, misses = lw.cross_validate("y ~ g + x", data).predictions["fold"].to_numpy(), []
    for fold in range(10):
        out, fit = data.filter(folds == fold), lw.fit("y ~ g + x", data.filter(folds != fold))
        misses += (out["y"] - fit.predict(out, unseen="average")["prediction"]).to_list()
    document = words(lw.fit("y ~ g + x", data).report)
    assert float(document.row("Held out")[0].split()[0]) == pytest.approx(
        np.sqrt(np.mean(np.square(misses))), abs=0.05
    )
    assert "leaves out" not in document.text


def test_a_model_that_fails_on_held_out_rows_is_not_described(said):
    columns = np.random.default_rng(0).normal(size=(26, 34))
    data = {f"x{place}": column for place, column in enumerate(columns)}
    text = said("x0 ~ .", data)
    assert "no better than the average" in text
    assert "By how much" not in text


def test_an_exact_fit_shows_no_rounding_as_an_estimate(words):
    document = words(lw.fit("y ~ x + z + w", {"x": X, "z": Z, "w": NOISE, "y": X / 3 + Z}).report)
    assert document.row("w")[0] == document.row("Intercept")[0] == "0"
    assert "No part in the predictions. w." in document.text


def test_classical_intervals_are_counted_as_refits_without_each_fold_count_them(said):
    data = pl.DataFrame({"x": X[:200], "y": X[:200] + Z[:200] ** 3})
    folds, held = lw.cross_validate("y ~ x", data).predictions["fold"].to_numpy(), 0
    for fold in range(10):
        out = data.filter(folds == fold)
        ends = lw.fit("y ~ x", data.filter(folds != fold)).predict(out, "prediction")
        held += out["y"].is_between(ends["low"], ends["high"]).sum()
    assert numbers_in(said("y ~ x", data), "held for #% of # rows") == pytest.approx(
        [held / 2, 200], abs=0.5
    )


def test_intervals_are_seen_to_fail_where_later_rows_scatter_more(said):
    day = np.arange(N)
    data = {"day": day, "x": X, "y": X + Z * 1.004**day / 20}
    steady = said("y ~ x", data, loss="huber")
    assert numbers_in(steady, "held for #% of") == pytest.approx([95], abs=2.5)
    forward = said("y ~ x", data, loss="huber", time="day")
    assert numbers_in(forward, "held for #% of")[0] < 85
    assert "held less often than they claim" in forward


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ s(x) + z", {}),
        ("y ~ s(x) + s(g) + s(x, g)", {}),
        ("y ~ x + z | g", {}),
        ("y ~ x + z | g", {"cluster": "g"}),
        ("sqrt(y) ~ x + g", {"weights": "w"}),
        ("y ~ x + z + g", {"penalty": "lasso"}),
        ("y ~ x + z", {"loss": "quantile", "quantile": 0.8}),
    ],
)
def test_every_kind_of_fit_has_a_whole_report(formula, options, read, tmp_path):
    g = np.random.default_rng(0).integers(0, 6, 300)
    data = {"x": X[:300], "z": Z[:300], "g": [f"g{one}" for one in g], "w": 1.0 + g}
    data["y"] = 20 + 2 * X[:300] + g + Z[300:600]
    text = read(lw.fit(formula, data, **options).report(tmp_path / "report.html")).text
    assert re.search("goes most strongly with x", text)
    assert "is left out" not in text
    assert numbers_in(text, "held for #% of") == pytest.approx([95], abs=2.5)
