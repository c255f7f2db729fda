"""Where a table is built as a line plus errors that no column explains, the answer is known."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from support import ELEMENTS, noisy_line

import leastwise as lw
from leastwise.display.wording import amount, percent, with_margin

X = np.repeat(np.arange(20.0), 4)
FLAG = np.tile([False, False, True, True], 20)
NOISE = np.tile([1.0, -1, -1, 1], 20)


def report_of(words, formula, data, **options):
    return words(lw.fit(formula, data, **options).report).text


def test_the_opening_numbers_are_those_of_the_textbook(words):
    table = pl.read_csv(ELEMENTS)
    x, y = np.c_[np.ones(69), table["BP", "X"].to_numpy()], table["K"].to_numpy()
    estimates, (rss,), *_ = np.linalg.lstsq(x, y)
    margins = 1.99656 * np.sqrt(rss / 66 * np.linalg.inv(x.T @ x).diagonal())
    size, low, high = 1000 * (estimates[1] + margins[1] * np.array([0, -1, 1]))
    folds = lw.cross_validate("K ~ BP + X", table).predictions["fold"].to_numpy()
    squares = np.empty(69)
    for fold in set(folds):
        out = folds == fold
        squares[out] = (y[out] - x[out] @ np.linalg.lstsq(x[~out], y[~out])[0]) ** 2
    miss = np.sqrt(squares.mean())
    error = squares.std(ddof=1) / np.sqrt(69) / (2 * miss)
    digits = 0 if error >= 10 else 1

    text = report_of(words, "K ~ BP + X", table)
    assert f"1,000 higher, K is {size:.1f} higher (95% interval {low:.1f} to {high:.1f})" in text
    assert f"about {miss:.{digits}f} (root mean square; standard error {error:.{digits}f})" in text
    assert f"guessing the average would miss by {y.std():.{digits}f}." in text
    assert f"{1 - squares.mean() / y.var():.0%}" in text
    assert "These are associations" in text


@pytest.mark.parametrize(
    ("formula", "y", "sentence"),
    [
        ("y ~ x", -3 * X + NOISE, "x is 10 higher, y is 30.0 lower (95% interval 29.6 to 30.4)."),
        ("y ~ x", NOISE + X / 100, "0.100 higher (95% interval 0.291 lower to 0.491 higher). That"),
        ("log(y) ~ x", 2 ** (X / 10 + NOISE / 50), "x is 10 higher, y is 100% higher"),
        ("log2(y) ~ x", 2 ** (-X / 5 + NOISE / 50), "x is 10 higher, y is 75.0% lower"),
        (
            "y ~ x + x^2",
            X**2 + NOISE,
            "y rises from 0 to 361 as x goes from 0 to 19, slowly at first.",
        ),
        (
            "y ~ flag",
            NOISE - 5 * FLAG,
            "flag is False, y is 5.00 higher than where it is True (95% interval 4.55 to 5.45).",
        ),
        ("y ~ x * flag", X * (1 + FLAG) + NOISE, "y rises from 0 to 28.5 as x goes from 0 to 19."),
        ("y ~ flag", FLAG | (NOISE > 0), "the share with y is 50 points higher"),
        ("y ~ x", X / 3, "predicts y all but exactly"),
        ("y ~ x", NOISE, "No predictor shows a clear association with y."),
    ],
)
def test_an_association_is_told_in_the_targets_own_units(words, formula, y, sentence):
    assert sentence in report_of(words, formula, {"x": X, "flag": FLAG, "y": y})


@pytest.mark.parametrize(
    ("start", "unit", "sentence"),
    [
        (datetime(2020, 1, 1), timedelta(days=100), "a year later, y is 7.3"),
        (datetime(2020, 1, 1), timedelta(minutes=10), "an hour later, y is 12.0"),
        (timedelta(0), timedelta(seconds=10), "a minute longer, y is 12.0"),
    ],
)
def test_a_step_in_time_is_a_familiar_one_that_the_data_span(words, start, unit, sentence):
    data = {"when": [start + unit * x for x in X], "y": 2 * X + NOISE}
    assert sentence in report_of(words, "y ~ when", data)


def test_towns_within_regions_do_not_hide_the_other_associations(words):
    town = np.repeat(list("abcde"), 16)
    data = {
        "flag": FLAG,
        "town": town,
        "north": 1.0 * (town < "b"),
        "y": 5 * FLAG + NOISE + (town < "b"),
    }
    text = report_of(words, "y ~ flag + north + town", data)
    assert "Where flag is True, y is 5.00 higher" in text
    assert "Not estimated, because other columns hold the same information: north" in text


def test_predictors_that_hide_each_other_are_not_called_unrelated(words):
    data = noisy_line(100, columns="abcd")
    data = data.with_columns(e=pl.sum_horizontal(*"abcd") + pl.col("a").reverse() / 1000)
    text = report_of(words, "y ~ .", data)
    assert "Together the predictors go with y, but none stands out on its own." in text
    assert "Clear together, not one by one" in text


def test_a_clear_but_weak_association_is_said_to_predict_poorly(words):
    data = noisy_line(5000).with_columns(y=pl.col("a") / 5 + pl.col("b"))
    assert "but it predicts y poorly" in report_of(words, "y ~ a", data)


def test_a_selections_error_repeats_the_choice_and_so_does_its_winners(words):
    data = noisy_line(40, seed=3, columns="abcdefghijklmn").drop("y")
    choice = lw.select("a ~ .", data, by="aic")
    assessed = choice.assess()
    assert assessed.optimistic.rmse < assessed.scores.rmse - 0.05
    document = words(choice.report)
    assert document.row("Held out")[0].startswith(f"{assessed.scores.rmse:.2f} ±")
    assert "(95% interval" not in document.text
    assert words(choice.best.report).row("Held out") == document.row("Held out")


def test_terms_are_named_in_words(words):
    fit = lw.fit("K ~ I(r^2) + block + I(X > 2) + BP:Z", ELEMENTS)
    names = {row[0] for row in words(fit.report).rows}
    assert {"r²", "block: f vs d", "X > 2: True vs False", "BP × Z"} < names


@pytest.mark.parametrize(
    ("value", "margin", "expected"),
    [
        (61.12, 11.3, ("61", "11")),
        (56.04, 8.91, ("56.0", "8.9")),
        (193.4, 0.27, ("193", "")),
        (63_812, 2431, ("63,800", "2,400")),
        (99.97, 3.0, ("100.0", "3.0")),
        (0.004567, 0.00031, ("0.00457", "0.00031")),
        (2.5, None, ("2.50", "")),
    ],
)
def test_a_figure_and_its_error_end_at_the_same_place(value, margin, expected):
    assert with_margin(value, margin) == expected


def test_amounts_are_rounded_as_people_say_them():
    values = [0.036512, -12_345, 999.7, 4.5e6, 1.234e-9, None]
    expected = ["0.0365", "−12,300", "1,000", "4.5 million", "1.23×10⁻⁹", "–"]
    assert list(map(amount, values)) == expected
    assert list(map(percent, [0.9999, 0.587, 0.0004])) == ["over 99.9%", "59%", "0.04%"]
