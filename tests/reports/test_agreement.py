"""A report's opening agrees with itself, with the library and with the data."""

import re

import numpy as np
import pandas as pd
import pytest

import leastwise as lw


def opening(words, data, target):
    fit = lw.learn(data, target)
    return fit, words(fit.report).text.partition("Each row is predicted")[0]


def amounts(pattern, text):
    return [float(one.replace(",", "")) for one in re.search(pattern, text).groups()]


def test_its_averages_are_those_of_effects_and_its_typical_miss_is_the_median(words):
    rng = np.random.default_rng(0)
    country = np.where(rng.random(900) < 0.8, "US", rng.choice(list("ABCDEFGH"), 900))
    level = rng.choice(["junior", "senior"], 900)
    mean = np.where(country == "US", 150, 20) * np.where(level == "senior", 1.5, 1)
    pay = mean * rng.lognormal(0, 0.3, 900)
    fit, text = opening(words, {"country": country, "level": level, "pay": pay}, "pay")
    said = amounts(r"is ([\d.]+) if level is senior, against ([\d.]+) if", text)
    assert said[::-1] == pytest.approx(fit.effects("level")["estimate"].to_list(), abs=0.5)
    median = np.median(np.abs(pay - mean * np.exp(0.045)))
    assert amounts(r"miss by under ([\d.]*\d)", text) == pytest.approx([median], rel=0.08)


def test_it_ranks_by_importance_even_if_that_comes_from_few_rows(words):
    rng = np.random.default_rng(0)
    x, storm = rng.normal(size=600), np.arange(600) % 50 == 0
    fit, text = opening(
        words, {"x": x, "storm": storm, "y": x + 20 * storm + rng.normal(size=600)}, "y"
    )
    assert fit.importance()["variable"].to_list() == ["storm", "x"]
    assert "most strongly with storm and x" in text
    assert "if storm is True" in text


def test_a_month_that_two_columns_share_is_told_once_and_by_name(words):
    days = pd.date_range("2019-01-01", "2021-12-31")
    level = np.array([8, 12, 10, 13, 9, 11, 10, 12, 8, 6, 12, 17])[days.month - 1]
    noise = np.random.default_rng(0).normal(0, 0.3, len(days))
    data = pd.DataFrame({"Date": days, "Month": days.month_name()})
    data["y"] = level + 2 * np.sin(days.day_of_year / 58.1) + (days.day_of_week == 5) * 4 + noise
    text, means = opening(words, data, "y")[1], data.groupby("Month")["y"].mean()
    said = amounts(r"is ([\d.]+) if \S+ is December, against ([\d.]+) if it is October", text)
    assert said == pytest.approx([means.max(), means.min()], rel=0.02)
    assert (text.count("October"), text.count("is Saturday")) == (1, 1)


def test_a_leading_factor_of_many_small_levels_has_its_extremes_named(words):
    rng = np.random.default_rng(0)
    level, country = rng.normal(70, 8, 150), np.arange(1800) % 150
    data = {"country": [f"C{k}" for k in country], "y": level[country] + rng.normal(0, 0.1, 1800)}
    text = opening(words, data, "y")[1]
    assert re.search(
        f"is C{level.argmax()}, against .* C{level.argmin()}, the extremes of 150", text
    )


def test_it_names_a_surfaces_columns_and_its_share(words):
    a, b, c, noise = np.random.default_rng(0).uniform(-1, 1, (4, 500))
    fit, text = opening(words, {"a": a, "b": b, "c": c, "y": 6 * a * b * c + noise / 5}, "y")
    share = re.search(r"carries (\d+%)", " ".join(fit.notes))[1]
    assert re.search(f"[abc], [abc] and [abc] are also in a surface that carries {share}", text)
