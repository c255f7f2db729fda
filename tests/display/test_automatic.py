import shlex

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
        customer_id=ROW * 7 % 31,
        line=ROW + 1,
        country=pl.lit("NZ"),
        pool=pl.when(ROW < 10).then(pl.col("c")),
        remark=pl.format("text {}", ROW % 45),
        fee=pl.when(ROW == 50).then(pl.lit("about 40")).otherwise((ROW % 9).cast(pl.String)),
        metres=pl.col("a") * 0.3048,
    ).write_csv(tmp_path / "messy.csv")
    document = automatic(tmp_path / "messy.csv", ignore="c")
    reasons = {
        "c": "You asked",
        "name": "names the rows",
        "customer_id": "identifier",
        "line": "numbers the rows",
        "country": "same in every row",
        "pool": "mostly empty: 80 of 90",
        "remark": "45 different values",
        "fee": "line 52",
        "metres": "follows exactly",
    }
    for name, reason in reasons.items():
        assert reason in document.row(name)[0]
    assert "y ~ a + b\n" in document.text
    assert "C(" not in document.text


def test_a_few_gaps_cost_their_rows(automatic):
    data = noisy_line(N).with_columns(b=pl.when(ROW >= 9).then("b"))
    document = automatic(data)
    assert "uses 81 of 90 rows" in document.text
    assert "Gaps in b cost 10% of the rows" in document.text


def test_many_gaps_are_filled_with_the_median_or_a_level_that_is_not_the_base(automatic):
    data = noisy_line(35, columns="a").with_columns(g=np.array(["oak", "ash"] * 18)[:35])
    row = pl.int_range(35)
    data = data.with_columns(a=pl.when(row >= 10).then("a"), g=pl.when(row < 29).then("g"))
    document = automatic(data)
    assert "uses all 35 rows" in document.text
    assert (document.row("a"), document.row("g")) == (["10"], ["6"])
    a, g = data["a"].fill_null(data["a"].median()), data["g"].fill_null("")
    expected = np.linalg.lstsq(np.c_[np.ones(35), a, g == "oak", g == ""], data["y"])[0]
    shown = [document.row(name)[0] for name in ("g: oak vs ash", "g: (missing) vs ash")]
    assert [float(s.replace("−", "-")) for s in shown] == [float(f"{b:.3g}") for b in expected[2:]]


@pytest.mark.parametrize("gaps", [0, 30])
def test_postcodes_are_levels(automatic, gaps):
    code = pl.when(gaps <= ROW).then(98_100.0 + ROW % 3)
    names = {row[0] for row in automatic(noisy_line(N).with_columns(Zip=code)).rows}
    assert "Zip: 98102 vs 98100" in names
    assert ("Zip: (missing) vs 98100" in names) == bool(gaps)


def test_the_four_models_are_scored_on_the_same_rows_and_folds(automatic):
    # The gaps are in a column that selection drops, and must still cost every model its rows.
    data = noisy_line(N).with_columns(c=pl.when(ROW >= 6).then("c"), y=pl.col("y") ** 3)
    document, formula = automatic(data, seed=5), "y ~ a + b + c"
    labels = np.full(N, -1)
    dealt = lw.cross_validate(formula, data, seed=5).predictions
    labels[dealt["row"]] = dealt["fold"]
    kept = data.with_columns(fold=labels).drop_nulls()

    def misses(fit):
        for fold in range(10):
            out = kept.filter(fold=fold)
            model = fit(kept.filter(pl.col("fold") != fold))
            yield from out["y"] - model.predict(out)["prediction"]

    expected = {
        "Full": misses(lambda rows: lw.fit(formula, rows)),
        "Selected": misses(lambda rows: lw.select(formula, rows).best),
        "Robust": misses(lambda rows: lw.fit(formula, rows, loss="huber")),
        "Shrunk": lw.cross_validate(formula, data, seed=5, penalty="lasso").predictions["residual"],
    }
    for name, residuals in expected.items():
        assert document.row(name)[1] == f"{np.abs(list(residuals)).mean():.1f}"


def test_names_that_polars_would_read_as_patterns_are_plain_names(tmp_path, read):
    data = noisy_line(N).with_columns(
        a=pl.when(ROW % 3 > 0).then("a"), b=pl.when(ROW % 4 > 0).then(pl.format("g{}", ROW % 2))
    )
    names = {"a": "*", "b": "^b.*$", "y": "^y$"}
    data = {names.get(column.name, column.name): column.to_list() for column in data}
    data["^name$"] = [f"house {row}" for row in range(N)]
    document = read(lw.report(data, target="^y$", output=tmp_path / "report.html"))
    assert (document.row("*"), document.row("^b.*$")) == (["30"], ["23"])
    assert "is left out:" not in document.text
    assert "Where * is 1 higher, ^y$ is" in document.text


def test_more_columns_than_rows_are_described_by_the_lasso(automatic):
    document = automatic(noisy_line(10, columns="abcdefghijkl"))
    assert "(the shrunk model)" in document.text
    assert "The full model is left out" in document.text


def test_a_column_that_leaks_the_target_is_called_out(automatic):
    data = noisy_line(N).with_columns(tax=(pl.col("y") * 0.2).round(2))
    assert "Nearly a copy of y: tax" in automatic(data).text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "block"}, "holds text"),
        ({"target": "BPP"}, "Did you mean .BP."),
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
