"""Running a model's exports on some rows, each by the program that its users would run it in."""

import csv
import datetime as dt
import io
import os
import runpy
import shutil
import sqlite3
import subprocess
import warnings
from contextlib import closing

import duckdb
import numpy as np
import openpyxl
import polars as pl
import pytest

import leastwise as lw

POSTGRES = os.environ.get("LEASTWISE_TEST_POSTGRES")
needs_postgres = pytest.mark.skipif(not POSTGRES, reason="set LEASTWISE_TEST_POSTGRES for psql")
needs_libreoffice = pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")


def predicted(fit, rows, **options):
    """Return what `predict` gives each row by itself, and None where it refuses."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return fit.predict(rows, **options)["prediction"].to_list()
    except lw.LeastwiseError:
        if len(rows) == 1:
            return [None]
        halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        return [one for half in halves for one in predicted(fit, half, **options)]


def assert_agree(found, expected):
    """To 1e-10 of each prediction, or of the usual one where it is near zero."""
    found, expected = np.array(found, float), np.array(expected, float)
    usual = np.nanmedian(np.abs(expected))
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-10 * usual)


def in_python(fit, rows, folder, **options):
    predict = runpy.run_path(fit.export(folder / "model.py", **options))["predict"]
    return [predict(row) for row in rows.iter_rows(named=True)]


def query(fit, folder, dialect, **options):
    return fit.export(folder / "model.sql", dialect=dialect, **options).read_bytes().decode()


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _last_column(cursor, rows):
    assert [one[0] for one in cursor.description][:-1] == rows.columns
    return [row[-1] for row in cursor.fetchall()]


def in_sqlite(fit, rows, folder, **options):
    def stored(value):
        return str(value) if isinstance(value, dt.date | dt.time) else value

    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data ({', '.join(map(quoted, rows.columns))})")
        cells = [list(map(stored, row)) for row in rows.iter_rows()]
        database.executemany(f"INSERT INTO data VALUES ({', '.join('?' * rows.width)})", cells)
        return _last_column(database.execute(query(fit, folder, "sqlite", **options)), rows)


def in_duckdb(fit, rows, folder, **options):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("given", rows.to_arrow())
        database.execute("CREATE TABLE data AS SELECT * FROM given")
        made = f"CREATE TABLE found AS {query(fit, folder, 'duckdb', **options)}"
        found = database.execute(made).table("found").to_arrow_table()
    assert found.column_names[:-1] == rows.columns
    return found.columns[-1].to_pylist()


def in_postgres(fit, rows, folder, **options):
    def stored(dtype):
        if dtype == pl.Datetime:
            return "timestamptz" if dtype.time_zone else "timestamp"
        types = {pl.Float64: "float8", pl.Int64: "bigint", pl.Boolean: "boolean", pl.Date: "date"}
        return (types | {pl.Time: "time"}).get(dtype.base_type(), "text")

    rows = rows.with_row_index("position")  # a table keeps its rows in no order
    columns = ", ".join(f"{quoted(name)} {stored(dtype)}" for name, dtype in rows.schema.items())
    script = (
        f"CREATE TEMPORARY TABLE data ({columns});\nCOPY data FROM STDIN (FORMAT csv);\n"
        f"{rows.write_csv(include_header=False)}\\.\n{query(fit, folder, 'postgres', **options)};"
    )
    command = ["psql", POSTGRES, "--csv", "--quiet", "--set=ON_ERROR_STOP=1"]
    done = subprocess.run(command, input=script.encode(), capture_output=True)
    assert not done.returncode, done.stderr.decode()
    _, *found = csv.reader(io.StringIO(done.stdout.decode(), newline=""))
    return [float(row[-1]) if row[-1] else None for row in sorted(found, key=lambda r: int(r[0]))]


def pasted(fit, rows, path, **options):
    """Export a workbook, and put the rows under its headings."""
    book = openpyxl.load_workbook(fit.export(path, **options))
    sheet = book["Predict"]
    headings = [cell.value for cell in sheet[1]]
    assert len(rows) < sheet.max_row
    for column, name in enumerate(headings[: headings.index("prediction")], 1):
        for row, value in enumerate(rows[name], 2):
            cell = sheet.cell(row, column)
            cell.value = value
            cell.data_type = "s" if isinstance(value, str) else cell.data_type
    book.save(path)
    return path


def recalculated(paths, folder):
    """Return each workbook's column of predictions, once LibreOffice has computed it."""
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = [
        "soffice",
        profile,
        "--headless",
        "--convert-to",
        "xlsx",
        "--outdir",
        folder / "done",
    ]
    subprocess.run([*command, *paths], check=True, capture_output=True)
    for path in paths:
        sheet = openpyxl.load_workbook(folder / "done" / path.name, data_only=True)["Predict"]
        [values] = (one[1:] for one in sheet.iter_cols(values_only=True) if one[0] == "prediction")
        yield [None if value == "" else value for value in values]
