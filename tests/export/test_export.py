"""What exports refuse, how they read cells as people store them, and that names stay text."""

import ast
import datetime as dt
import runpy
import shutil
import sqlite3
import sys
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from exported import (
    POSTGRES,
    assert_agree,
    in_duckdb,
    in_postgres,
    in_python,
    in_sqlite,
    needs_libreoffice,
    pasted,
    predicted,
    query,
    recalculated,
)

import leastwise as lw
from leastwise.cli.running import run
from leastwise.export import table_sheets

ROOT = Path(__file__).parents[2]
WITH_ZONES = [in_python, in_duckdb, *([in_postgres] if POSTGRES else [])]
EVERYWHERE = [*WITH_ZONES, in_sqlite]


def noisy(**columns):
    frame = pl.DataFrame(columns)
    return frame.with_columns(y=np.exp(np.random.default_rng(0).normal(size=len(frame))))


def agrees(fit, rows, folder, runners=EVERYWHERE, **options):
    expected = predicted(fit, rows, **options)
    for runner in runners:
        assert_agree(runner(fit, rows, folder, **options), expected)
    return expected


def test_a_line_known_by_construction(tmp_path):
    x, g = np.arange(12.0), ["a", "b", "c"] * 4
    fit = lw.fit("y ~ x + g", {"x": x, "g": g, "y": 1 + 2 * x + np.array([0, 10, 20] * 4)})
    rows = pl.DataFrame({"x": [100.0, 0.5, None, 1.0, 1.0], "g": ["c", "a", "a", "new", None]})
    for runner in EVERYWHERE:
        assert_agree(runner(fit, rows, tmp_path), [221, 2, None, None, None])
        assert_agree(runner(fit, rows, tmp_path, unseen="average"), [221, 2, None, 13, None])


def test_the_python_needs_only_the_standard_library_and_names_a_column_that_a_row_lacks(tmp_path):
    fit = lw.learn(ROOT / "examples/heating.csv", "energy", time="week")
    tree = ast.parse(fit.export(tmp_path / "m.py").read_text("utf-8"))
    modules = {one.module for one in ast.walk(tree) if isinstance(one, ast.ImportFrom)}
    modules |= {a.name for one in ast.walk(tree) if isinstance(one, ast.Import) for a in one.names}
    assert {name.partition(".")[0] for name in modules} <= sys.stdlib_module_names
    with pytest.raises(KeyError, match="temperature"):
        runpy.run_path(tmp_path / "m.py")["predict"]({"week": "2025-01-06"})


SPELLINGS = {
    "unit": (
        "number(v)",
        [f"{v:,} km" for v in range(500, 4500, 100)],
        ["1,200.5 km", "900KM", "75", "3 miles", "?"],
    ),
    "money": ("number(v)", [f"${v:,}" for v in range(500, 4500, 100)], ["$1,234,567.5", "$12"]),
    "comma": ("number(v)", [f"{v},25 kg" for v in range(40)], ["1.200,5 kg", "7,5 kg", "8 kg"]),
    "month": (
        "date(v)",
        [f"{2000 + v // 12}-{v % 12 + 1:02}" for v in range(40)],
        ["2031-07", "2001-02-14"],
    ),
    "digits": ("date(v)", [20200101 + v for v in range(28)], [20200215, 202003]),
    "day first": (
        "date(v)",
        [f"{v:02}/03/2021" for v in range(1, 31)],
        ["04/03/2021", "5/3/2021", "2021-03-09"],
    ),
    "metres": ("number(v)", [f"{v} m" for v in range(40)], ["5 m", "7m", "5 mm", "5 M", "1 2 m"]),
    "spaces": (
        "number(v)",
        [f"{v}\xa0500 km" for v in range(1, 40)],
        ["58\xa0741 km", "−1 200 km"],
    ),
    "named": (
        "date(v)",
        [f"{v}-Mar-21" for v in range(1, 31)],
        ["4-Jul-22", "15-dec-21", "4-Foo-22"],
    ),
    "american": (
        "date(v)",
        [f"3/{v}/2021 9:05" for v in range(1, 31)],
        ["7/24/2022 14:30", "7/24/2022", "2/30/2022"],
    ),
    "slashes": ("date(v)", [f"2021/03/{v:02}" for v in range(1, 31)], ["2022/07/24", "2022-07-24"]),
    "months": ("date(v)", [f"July {v}" for v in range(1990, 2020)], ["Jul 2022", "December 1999"]),
    "quarters": ("date(v)", [f"{v}Q2" for v in range(1990, 2020)], ["2022Q3", "2001Q1"]),
    "iso": (
        "date(v)",
        [f"2021-03-{v:02} 10:00" for v in range(1, 31)],
        ["2022-07-24T14:30:15", "2022-07-24", "2023-02-30", "2022-07-24 14:30:00+02:00"],
    ),
    "nearly whole": ("C(v)", [float(v % 4) for v in range(40)], [(0.1 + 0.2) * 10, 1.0]),
    "tiny": ("log1p(v)", [v * 1e-11 for v in range(40)], [3e-10, 1e-12, 0.5, -1.0]),
    "identifier": (
        "C(v)",
        [-5, -5, *(2**60 + v % 4 for v in range(40))],
        [2**60 + 1, 2**60 + 3, 2**60 + 9],
    ),
    "tenths": ("C(v)", [v % 4 / 10 for v in range(40)], [0.1 + 0.2, 0.1, 0.35]),
    "clock": ("v", [dt.time(v // 2, v) for v in range(40)], [dt.time(3, 30, 15), dt.time(23)]),
    "moments": (
        "interaction(v, u)",
        [dt.datetime(2020, 1, 1, v % 3, 5 * (v % 3)) for v in range(40)],
        [dt.datetime(2020, 1, 1, 2, 10), dt.datetime(2020, 1, 1)],
    ),
}


def spelt(name):
    term, values, new = SPELLINGS[name]
    fit = lw.fit(f"y ~ {term}", noisy(v=values, u=["k"] * len(values)))
    return fit, pl.DataFrame({"v": [*new, None], "u": "k"})


@pytest.mark.parametrize("name", SPELLINGS)
def test_cells_are_read_as_the_model_reads_them(name, tmp_path):
    fit, rows = spelt(name)
    expected = [predicted(fit, rows[row : row + 1])[0] for row in range(len(rows))]
    assert None not in expected[:2]
    impossible = rows["v"].cast(pl.String).str.contains("2.30").any()  # which PostgreSQL refuses
    for runner in (one for one in EVERYWHERE if one is not in_postgres or not impossible):
        assert_agree(runner(fit, rows, tmp_path), expected)


@needs_libreoffice
@pytest.mark.filterwarnings("ignore:Cell .* is marked as a date")
def test_a_workbook_reads_cells_as_the_model_reads_them(tmp_path):
    cases = {tmp_path / f"{name}.xlsx": spelt(name) for name in SPELLINGS if name != "identifier"}
    paths = [pasted(fit, rows, path) for path, (fit, rows) in cases.items()]
    for (fit, rows), found in zip(cases.values(), recalculated(paths, tmp_path), strict=True):
        expected = [predicted(fit, rows[row : row + 1])[0] for row in range(len(rows))]
        assert_agree(found[: len(rows)], expected)


def test_a_file_loaded_as_text_gives_the_predictions_of_the_file(tmp_path):
    lines = ["x,share,g,y", *(f"{v % 9 or 'NA'},{v}%,{'ab'[v % 2]},{v**0.5}" for v in range(1, 60))]
    (tmp_path / "a.csv").write_text("\n".join([*lines, ",5%,,2", "-999,5%,NA,3"]))
    data = lw.table(tmp_path / "a.csv", missing=[-999, "NA"])
    fit = lw.fit("y ~ s(x) + s(g) + share", data)
    expected = predicted(fit, data)
    rows = pl.read_csv(tmp_path / "a.csv", infer_schema=False).fill_null("")
    for runner in EVERYWHERE:
        assert_agree(runner(fit, rows, tmp_path), expected)


def test_a_raw_file_gives_the_same_however_a_program_loads_it(tmp_path):
    smoker, wood = ["yes", "no"], [" ash", "elm  wood ", "NA"]
    lines = [
        f'{smoker[v % 2]},"${1000 * v:,}",{wood[v % 3]},{v**0.5 + v % 6}' for v in range(1, 61)
    ]
    (path := tmp_path / "a.csv").write_text("\n".join(["smoker,pay,g,y", *lines]))
    fit = lw.fit("y ~ s(smoker) + s(g) + pay", path)
    expected = predicted(fit, path)
    as_text = pl.read_csv(path, infer_schema=False)
    for rows in (as_text, as_text.with_columns(pl.col("smoker") == "yes")):
        for runner in EVERYWHERE:
            assert_agree(runner(fit, rows, tmp_path), expected)
    assert_agree(predicted(fit, as_text.with_columns(pay=1000 * np.arange(1, 61))), expected)
    if shutil.which("soffice"):
        [found] = recalculated([pasted(fit, as_text, tmp_path / "m.xlsx")], tmp_path)
        assert_agree(found[:60], expected)


def test_dates_that_an_export_cannot_read_are_told(tmp_path):
    fit = lw.fit("y ~ date(v)", noisy(v=[f"3/{v}/2021 9:05 PM" for v in range(1, 31)]))
    rows = pl.DataFrame({"v": ["3/15/2021 9:05 PM", "2021-03-15 09:05 PM"]})
    for runner in EVERYWHERE:
        with pytest.warns(UserWarning, match="cannot read dates .* 'v'"):
            assert runner(fit, rows, tmp_path) == [None, None]


def test_float32_values_keep_their_levels_and_their_side_of_a_threshold(tmp_path):
    data = noisy(v=pl.Series([0.1, 0.2, 0.3, 0.7] * 10, dtype=pl.Float32))
    for formula in ("y ~ C(v)", "y ~ I(v > 0.2)"):
        fit = lw.fit(formula, data)
        expected = agrees(fit, data[:4], tmp_path, [in_python, in_sqlite, in_duckdb])
        assert fit.predict({"v": np.float32(0.2)})["prediction"][0] == pytest.approx(expected[1])


@pytest.mark.parametrize("label", [int, "level {}é".format])
def test_sql_finds_each_of_many_levels(label, tmp_path):
    levels = [label(v * 7) for v in range(1500)]
    fit = lw.fit("y ~ 1 | g", noisy(g=2 * levels))
    rows = pl.DataFrame({"g": [*levels, label(3), label(10**6), label(-1), None]})
    agrees(fit, rows, tmp_path, unseen="average")


def test_labelled_codes_are_read_as_their_levels(tmp_path):
    frame = pd.DataFrame(noisy(g=[1.0, 2.0, 3.0] * 10).to_dict(as_series=False))
    labels = {"g": {1: "north", 2: "south", 3: "east"}}
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels)
    for formula in ("y ~ g", "y ~ I(g == 'south') + log(g)"):
        fit = lw.fit(formula, tmp_path / "a.sav")
        for values in ([1, 3, 2], ["north", "east", "south"]):
            assert None not in agrees(fit, pl.DataFrame({"g": values}), tmp_path)


def test_what_is_no_number_does_not_pass_for_a_gap(tmp_path):
    fit = lw.fit("y ~ s(x) + s(log(z))", noisy(x=np.arange(50.0), z=np.arange(50.0) % 7 + 1))
    rows = pl.DataFrame({"x": ["abc", "inf", "3", "NA", "3"], "z": [1.0, 1.0, 0.0, 2.0, None]})
    assert [one is None for one in agrees(fit, rows, tmp_path)] == [True] * 3 + [False] * 2


def test_times_keep_their_zone_or_are_refused(tmp_path):
    start = dt.datetime(2021, 3, 26)
    times = pl.Series([start + dt.timedelta(hours=v) for v in range(120)])
    data = noisy(t=times.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Paris"))
    fit = lw.fit("y ~ t + C(hour(t)) + weekday(t)", data)
    agrees(fit, data[40:60], tmp_path, WITH_ZONES)
    for name, options in {"m.sql": {"dialect": "sqlite"}, "m.xlsx": {}}.items():
        with pytest.raises(lw.LeastwiseError, match="'t' is in the time zone Europe/Paris"):
            fit.export(tmp_path / name, **options)


@pytest.mark.parametrize(
    "times",
    [
        pl.date_range(dt.date(2015, 1, 1), dt.date(2020, 12, 1), "1mo", eager=True),
        pl.Series(np.busday_offset("2021-01-04", np.arange(72)).astype("datetime64[D]")),
        pl.datetime_range(dt.datetime(2021, 1, 1), dt.datetime(2021, 1, 3, 23), "1h", eager=True),
        pl.Series([100 * (2015 + v // 12) + v % 12 + 1 for v in range(72)]),
        pl.Series([10 * (2000 + v // 4) + v % 4 + 1 for v in range(72)]),
    ],
    ids=["months", "working days", "hours", "months in digits", "quarters in digits"],
)
def test_the_last_residual_fades_by_the_steps_of_any_clock(times, tmp_path):
    walk = np.random.default_rng(1).normal(size=72).cumsum()
    data = pl.DataFrame({"t": times, "x": np.arange(72.0) % 5, "y": np.exp(walk / 5)})
    fit = lw.fit("log(y) ~ x", data[:60], ar=1, time="t")
    expected = agrees(fit, data[55:], tmp_path, scale="mean")
    assert expected[5] != pytest.approx(expected[0])  # which has the same x


def test_rows_that_the_data_do_not_determine_are_null(tmp_path):
    x = np.arange(40.0)
    fit = lw.fit("y ~ x + z + u", noisy(x=x, z=1e6 * x, u=np.zeros(40)))
    rows = pl.DataFrame({"x": [2.0, 2.0, 2.0], "z": [2e6, 3e6, 2e6], "u": [0.0, 0.0, 0.01]})
    assert [one is None for one in agrees(fit, rows, tmp_path)] == [False, True, True]
    apart = noisy(x=x % 7, a=np.arange(40) // 10, b=np.arange(40) % 2 + 2 * (x >= 20))
    rows = pl.DataFrame({"x": 1.0, "a": [0, 0, 3], "b": [1, 3, 3]})
    found = agrees(lw.fit("y ~ x | a + b", apart), rows, tmp_path)
    assert [one is None for one in found] == [False, True, False]


def test_a_wide_model_runs_in_each_language(tmp_path):
    columns = np.random.default_rng(0).normal(size=(1200, 30))
    data = noisy(**{f"x{j}": one for j, one in enumerate(columns)})
    agrees(
        lw.fit("y ~ .", data, penalty="ridge", strength=1.0),
        data[:3],
        tmp_path,
        [in_python, in_sqlite, in_duckdb],
    )


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/saved").rglob("*.json")), ids=lambda p: p.stem
)
def test_a_model_of_an_earlier_format_has_tables_and_exports(path, tmp_path):
    fit = lw.load(path)
    assert len(fit.tables()) > 1
    assert "def predict" in fit.export(tmp_path / "m.py").read_text("utf-8")


def test_lost_digits_are_told(tmp_path):
    fit = lw.fit("y ~ poly(x, 5, raw=TRUE)", noisy(x=np.arange(1990.0, 2025)))
    with pytest.warns(UserWarning, match=r"only about \d digits"):
        assert "poly()" in fit.export(tmp_path / "m.py").read_text("utf-8")


@pytest.mark.parametrize(
    ("formula", "name", "options", "words"),
    [
        ("y ~ lag(x, 2)", "m.py", {}, r"lag\(x, 2\) needs earlier rows"),
        ("y ~ x", "m.csv", {}, r"\.py, \.sql or \.xlsx"),
        ("y ~ x", "m.sql", {"dialect": "oracle"}, "dialect"),
        ("y ~ x", "m.py", {"table": "sales"}, r"only apply to a \.sql"),
        ("y ~ x", "m.sql", {"table": ""}, "no name"),
        ("y ~ x", "m.py", {"scale": "log"}, "scale"),
        ("y ~ x", "m.py", {"unseen": "zero"}, "unseen"),
        ("tanh(y) ~ x", "m.py", {"scale": "mean"}, "undoes a logarithm"),
        ("y ~ x + X", "m.sql", {"dialect": "sqlite"}, "'x' and 'X' apart"),
        ("y ~ x | g", "m.xlsx", {}, "table of 'g' has 12 rows"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_the_old_file(
    formula, name, options, words, tmp_path, monkeypatch
):
    monkeypatch.setattr(table_sheets, "MOST_ENTRIES", 10)
    t = np.arange(40)
    fit = lw.fit(formula, noisy(t=t, x=t % 7.0, X=t % 3.0, g=t % 10), time="t")
    (tmp_path / name).write_text("old")
    with pytest.raises(lw.LeastwiseError, match=words):
        fit.export(tmp_path / name, **options)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["old"]


def test_the_table_may_have_a_schema_and_any_name(tmp_path):
    fit = lw.fit("y ~ prediction", {"prediction": [0, 1, 2], "y": [1, 3, 5]})
    database = sqlite3.connect(":memory:")
    database.execute('CREATE TABLE "stage_1""; --" AS SELECT 10 AS prediction')
    found = database.execute(query(fit, tmp_path, "sqlite", table='main.stage_1"; --'))
    assert [one[0] for one in found.description] == ["prediction", "model_prediction"]
    assert found.fetchall() == [(10, pytest.approx(21))]
    database.close()


def test_names_and_labels_are_text_in_a_workbook(tmp_path):
    labels = ["=1+1", "{=SUM(A1)}", "http://a.example", "<r><t>x</t></r>", "007"]
    fit = lw.fit("y ~ `=A1` + I(`=A1` == 'a\x01b')", noisy(**{"=A1": labels * 4}))
    book = openpyxl.load_workbook(fit.export(tmp_path / "m.xlsx"))
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    found = [cell for cell in cells if cell.value in [*labels, "=A1"]]
    assert {cell.value for cell in found} == {*labels, "=A1"}
    assert all(cell.data_type == "s" and not cell.hyperlink for cell in found)


def test_from_a_raw_file_to_sql_in_two_commands(tmp_path, capsys):
    data, model = str(ROOT / "examples/elements.csv"), str(tmp_path / "m.json")
    assert run(["learn", data, "--target", "K", "--no-assess", "--save", model]) == 0
    sql = tmp_path / "m.sql"
    assert run(["export", model, "--output", str(sql), "--dialect", "duckdb", "--table", "e"]) == 0
    with duckdb.connect() as database:
        database.execute("CREATE TABLE e AS SELECT * FROM read_csv(?)", [data])
        found = [row[-1] for row in database.execute(sql.read_text("utf-8")).fetchall()]
    assert_agree(found, lw.load(model).predict(data)["prediction"])
    assert run(["export", model, "--output", model]) == 2
    assert "would be lost" in capsys.readouterr().err
