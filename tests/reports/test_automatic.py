import re
import shlex
from datetime import date

import numpy as np
import polars as pl
import pytest
from support import ELEMENTS, noisy_line

import leastwise as lw
from leastwise.cli.running import run

N = 90
ROW = pl.int_range(N)


@pytest.fixture
def automatic(words):
    return lambda data, target="y", **options: words(
        lambda path: lw.report(data, target=target, output=path, **options)
    )


def test_each_column_left_out_has_its_reason(automatic, tmp_path):
    noisy_line(N).with_columns(
        name=pl.format("house {}", ROW),
        customer_id=ROW * 11 % 91,
        line=ROW + 1,
        country=pl.lit("NZ"),
        fee=pl.when((ROW >= 50) & (ROW % 2 == 0))
        .then(pl.lit("about 40"))
        .otherwise((ROW % 9).cast(pl.String)),
    ).write_csv(tmp_path / "messy.csv")
    document = automatic(tmp_path / "messy.csv", ignore="c")
    reasons = {
        "c": "You asked",
        "name": "names the rows",
        "customer_id": "identifier",
        "line": "numbers the rows",
        "country": "same in every row",
        "fee": "line 52",
    }
    for name, reason in reasons.items():
        assert reason in document.row(name)[0]
    assert "The column fee was left out" in document.text.partition("By how much")[0]


def test_a_gap_in_a_predictor_costs_no_row(automatic):
    document = automatic(noisy_line(N).with_columns(a=pl.when(ROW >= 9).then("a")))
    assert "uses all 90 rows" in document.text
    assert document.rows[document.rows.index(["Column", "Gaps"]) + 1] == ["a", "9"]


def test_postcodes_are_levels(automatic):
    data = noisy_line(N).with_columns(Zip=98_100 + ROW % 3, y=pl.col("y") + 20 * (ROW % 3 == 1))
    text = automatic(data).text
    assert "numbers measure nothing: Zip." in text
    assert "if Zip is 98101, against" in text


def test_each_stage_has_the_error_that_learning_it_apart_gives(automatic):
    data = noisy_line(200).with_columns(
        y=pl.col("y") + 3 * pl.col("b") ** 2 + 4 * pl.col("a") * pl.col("c")
    )
    document = automatic(data, seed=5)
    for name, pairs in [("Curves", False), ("Curves and pairs", True)]:
        scores = lw.learn(data, "y", pairs=pairs, seed=5).assess().scores
        assert scores.n == 200
        assert float(document.row(name)[1]) == pytest.approx(scores.mae, abs=0.005)
    assert float(document.row("Straight lines")[1]) > float(document.row("Curves")[1])
    assert "This report describes curves and pairs" in document.text


def test_a_straight_table_is_described_by_straight_lines(automatic):
    text = automatic(noisy_line(300)).text
    assert "Learnt straight lines" in text
    assert "Where a is 1 higher, y is 2.0" in text or "Where a is 1 higher, y is 1.9" in text


def test_noise_is_said_to_predict_nothing(automatic):
    text = automatic(noisy_line(200).drop("y"), target="a").text
    assert "No column predicts a." in text or "no better than the average" in text
    assert "By how much" not in text


def test_the_saved_model_is_the_one_described_and_gives_intervals(words, tmp_path, capsys):
    rows = noisy_line(4300).with_columns(y=(pl.col("y") / 4 + pl.col("b").abs()).exp())
    rows[:300].write_csv(tmp_path / "old.csv")
    model, page, new = tmp_path / "model.json", tmp_path / "report.html", rows[300:]
    line = ["report", tmp_path / "old.csv", "--target", "y", "--save", model, "--output", page]
    assert run(list(map(str, line))) == 0
    assert "model.json" in capsys.readouterr().out
    text, loaded = words(lambda path: path).text, lw.load(model)
    assert loaded.formula in text
    assert f"leastwise predict {model} new.csv --interval prediction" in text
    found = loaded.predict(new, "prediction")
    assert new["y"].is_between(found["low"], found["high"]).mean() == pytest.approx(0.95, abs=0.03)
    assert found["prediction"].mean() == pytest.approx(new["y"].mean(), rel=0.1)


def test_a_model_is_not_saved_over_its_report(tmp_path):
    with pytest.raises(lw.LeastwiseError, match="same file"):
        lw.report(ELEMENTS, target="K", output=tmp_path / "a", save=tmp_path / "a")


def test_a_date_suggests_forecasting_and_time_scores_it(automatic):
    days = pl.date_range(date(2020, 1, 1), date(2020, 10, 26), eager=True)
    data = noisy_line(300).with_columns(sold=days, y=pl.col("y") + pl.int_range(300) / 3)
    shuffled, forward = automatic(data), automatic(data, time="sold")
    assert "--time sold" in shuffled.text
    assert "--time sold" in automatic(data, ignore="sold").text
    assert "On rows of a later sold" in forward.text
    assert "run again with --time" not in forward.text


def test_repeated_patients_suggest_groups_and_groups_scores_new_ones(automatic):
    level = np.random.default_rng(1).normal(0, 10, 40).repeat(5)
    data = noisy_line(200).with_columns(
        patient=pl.format("p{}", pl.int_range(200) // 5), y=pl.col("y") + level
    )
    shuffled, apart = automatic(data).text, automatic(data, groups="patient").text
    assert "--groups patient" in shuffled
    assert "On rows of a new patient" in apart
    misses = [float(re.search(r"by about ([\d.]+)", text)[1]) for text in (shuffled, apart)]
    assert misses[0] < 2 < 8 < misses[1]
    assert "--groups" not in automatic(data.with_columns(y=pl.col("y") - level)).text


@pytest.mark.parametrize(
    "write",
    [
        lambda data, path: lw.report(data, target="y", ignore="Email", output=path),
        lambda data, path: lw.learn(data, "y", ignore="email").report(path),
        lambda data, path: lw.fit("y ~ . - email", data).report(path),
        lambda data, path: lw.select("y ~ . - email", data).report(path),
        lambda data, path: lw.select("y ~ . - email", data).best.report(path),
    ],
)
def test_no_value_of_an_ignored_column_is_shown(write, read, tmp_path):
    data = noisy_line(45, columns="a").with_columns(
        email=pl.format("pat{}@x.org", pl.int_range(45))
    )
    document = read(write(data, tmp_path / "report.html"))
    labels = [node.text or "" for one in document.pictures for node in one.iter()]
    assert any(text.startswith("row ") for text in labels)
    assert "@x.org" not in document.text + "".join(labels)


def test_plots_name_points_by_an_ignored_column_only_when_asked():
    data = noisy_line(45, columns="a").with_columns(
        email=pl.format("pat{}@x.org", pl.int_range(45))
    )
    fit = lw.learn(data, "y", ignore="email")
    for result in (fit, fit.assess(3)):
        for label in (None, "email"):
            texts = [
                text.get_text() for text in result.plot("predicted", label=label).axes[0].texts
            ]
            assert any("@x.org" in text for text in texts) == (label is not None)


def test_names_that_polars_would_read_as_patterns_are_plain_names(tmp_path, read):
    data = noisy_line(N).with_columns(
        a=pl.when(ROW % 3 > 0).then("a"), b=pl.when(ROW % 4 > 0).then(pl.format("g{}", ROW % 2))
    )
    names = {"a": "*", "b": "^b.*$", "y": "^y$"}
    data = {names.get(column.name, column.name): column.to_list() for column in data}
    data["^name$"] = [f"house {row}" for row in range(N)]
    document = read(lw.report(data, target="^y$", output=tmp_path / "report.html"))
    assert ["*", "30"] in document.rows
    assert ["^b.*$", "23"] in document.rows
    assert "is left out:" not in document.text
    assert "^y$ goes most strongly with *" in document.text


def test_more_columns_than_rows_are_described_by_shrunk_lines(automatic):
    data = noisy_line(40, columns=[f"x{place}" for place in range(60)])
    text = automatic(data.with_columns(y=pl.col("y") + 5 * pl.col("x0"))).text
    assert "goes most strongly with x0" in text
    assert "too many columns for curves" in text


@pytest.mark.parametrize(
    ("y", "relation", "flags"),
    [
        (pl.col("u") + pl.col("v"), "y = u + v,", "--ignore u --ignore v."),
        (pl.col("v") - 2 * pl.col("u") + 7, "y = v − 2 × u + 7,", "--ignore u --ignore v."),
        (pl.col("u") / pl.col("v"), "y = u ÷ v,", "--ignore u --ignore v."),
        (pl.col("b") / 2 - pl.col("u"), "(correlation −0.99", "--ignore u."),
    ],
)
def test_a_likely_leak_is_named_with_the_flags_that_remove_it(automatic, y, relation, flags):
    u, v = np.random.default_rng(2).poisson(40, (2, N))
    data = noisy_line(N).with_columns(u=u, v=v).with_columns(y=y)
    data = data.with_columns(b=pl.col("c") ** 2)
    text = automatic(data).text
    assert relation in text
    assert flags in text
    assert "×10⁻" not in text


def test_a_calibration_is_no_leak(automatic):
    data = noisy_line(N, columns="a").with_columns(y=pl.col("y") + 500 * pl.col("a"))
    assert "Look into this first" not in automatic(data).text


@pytest.mark.parametrize(("column", "code"), [("b", -200), ("a", 9999), ("y", -999), ("days", -1)])
def test_a_likely_code_for_gaps_is_named_with_the_flag_that_reads_it(
    automatic, tmp_path, column, code
):
    path, data = tmp_path / "coded.csv", noisy_line(N).with_columns(days=ROW * 7 % 41)
    data.with_columns(pl.when(ROW % 5 > 0).then(column).otherwise(code)).write_csv(path)
    text = automatic(path).text
    assert f"{column} (18 rows)" in text
    assert f"--missing {code}." in text
    assert "stands apart" not in automatic(lw.table(path, missing=[str(code)])).text


def test_ordinary_extremes_are_no_codes(automatic):
    data = noisy_line(N).with_columns(score=ROW + 10, frost=ROW % 12 - 1, sign=ROW % 3 - 1)
    assert "stands apart" not in automatic(data).text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "block"}, "holds text"),
        ({"target": "blok"}, "Did you mean .block."),
        ({"target": "K", "ignore": "K"}, "cannot be ignored"),
        ({"target": "K", "ignore": ["MP", "BP", "Z", "X", "r", "block"]}, "no column of"),
    ],
)
def test_an_impossible_report_is_refused_and_writes_nothing(tmp_path, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.report(ELEMENTS, output=tmp_path / "report.html", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "write",
    [
        lambda data, path: lw.report(data, target="K", output=path),
        lambda data, path: lw.fit("K ~ BP", data).report(path),
        lambda data, path: lw.select("K ~ BP + X", data).report(path),
        lambda data, path: lw.select("K ~ BP + X", ELEMENTS, validation=data).report(path),
    ],
)
def test_a_report_never_overwrites_its_input_under_any_name(tmp_path, write):
    data, link = tmp_path / "data.csv", tmp_path / "link.html"
    data.write_bytes(ELEMENTS.read_bytes())
    link.hardlink_to(data)
    for path in (data, link):
        with pytest.raises(lw.LeastwiseError, match="is an input"):
            write(data, path)
    assert data.read_bytes() == ELEMENTS.read_bytes()


def test_the_command_that_a_report_shows_writes_the_same_report(words, tmp_path):
    data = tmp_path / "my houses.csv"
    noisy_line(N).rename({"y": "Price ($)"}).write_csv(data)
    first = words(lambda path: lw.report(data, target="Price ($)", output=path, ignore="b", seed=2))
    path = tmp_path / "report.html"
    written = path.read_bytes()
    path.unlink()
    assert run(shlex.split(first.text.strip().splitlines()[-1])[1:]) == 0
    assert path.read_bytes() == written
