import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from tables.writers import WORKBOOKS, WRITERS

import leastwise as lw
from leastwise.tables.source import Kind

FORMULA = "y ~ x + n + day + I(flag > 0) + town + C(version)"


def random_table(seed, rows=150):
    rng = np.random.default_rng(seed)
    first = dt.date(int(rng.integers(1950, 1995)), 1, 1)
    x = (rng.normal(size=rows) * 10.0 ** rng.integers(-2, 5)).round(int(rng.integers(4, 9)))
    return pl.DataFrame(
        {
            "y": rng.normal(size=rows).round(9),
            "x": pl.Series(x).scatter(rng.choice(rows, 5), None),
            "n": rng.integers(-50, 5_000, rows),
            "day": [first + dt.timedelta(int(days)) for days in rng.integers(0, 14_000, rows)],
            "flag": rng.random(rows) < 0.4,
            "town": rng.choice(["Ann Arbor", "Oslo", "None", "São Paulo"], rows),
            "version": rng.choice(["3.1", "3.10", "3.9"], rows),
        }
    )


def by_numpy(frame):
    """Return the fitted values, from indicator columns made here."""
    columns = frame.drop("y").to_dummies(["town", "version"], drop_first=True).cast(pl.Float64)
    X = columns.with_columns(one=1.0).to_numpy()
    X /= np.nanmax(np.abs(X), 0)
    complete = np.isfinite(X).all(1)
    return X @ np.linalg.lstsq(X[complete], frame["y"].to_numpy()[complete])[0]


@pytest.mark.parametrize(("seed", "streamed"), [(0, False), (1, True)])
def test_every_format_gives_the_same_fit_and_predictions(request, tmp_path, seed, streamed):
    if streamed:
        request.getfixturevalue("streaming")
    frame = random_table(seed)
    expected, reference = by_numpy(frame), lw.fit(FORMULA, frame)
    doors = {"lazy": frame.lazy(), "pandas": frame.to_pandas(), "Arrow": frame.to_arrow()}
    for suffix, write in WRITERS.items():
        write(frame, doors.setdefault(suffix, tmp_path / f"table.{suffix}"))
    for door, data in doors.items():
        fit = lw.fit(FORMULA, data)
        assert fit.coefficients["term"].equals(reference.coefficients["term"]), door
        estimates = fit.coefficients["estimate"], reference.coefficients["estimate"]
        np.testing.assert_allclose(*estimates, rtol=1e-9, err_msg=door)
        for model, new in [(fit, frame), (reference, data), (fit, data)]:
            np.testing.assert_allclose(
                model.predict(new)["prediction"], expected, atol=1e-9, err_msg=door
            )


@pytest.mark.parametrize("suffix", WORKBOOKS)
def test_a_merged_cell_holds_for_all_its_rows(read, tmp_path, suffix):
    frame = pl.DataFrame({"dose": [5, None, None, 7, None, None], "y": [3, 1, 4, 1, 5, 9]})
    WORKBOOKS[suffix](frame, path := tmp_path / f"a.{suffix}", merged=[(1, 3), (4, 5)])
    assert read(path)["dose"] == [5, 5, 5, 7, 7, None]
    assert read(path, last_row=3)["y"] == [3, 1]


def test_an_error_in_an_old_workbook_is_not_a_gap(read, tmp_path):
    import xlwt

    sheet = (book := xlwt.Workbook()).add_sheet("a")
    for row, cell in enumerate(["y", 1, 2], 2):
        sheet.write(row, 1, cell)
    sheet.row(5).set_cell_error(1, "#DIV/0!")
    book.save(path := tmp_path / "a.xls")
    with pytest.raises(lw.LeastwiseError, match=r"row 6 of a\.xls: '#DIV/0!' is not a number"):
        read(path)


def test_a_stored_zero_is_a_result_only_if_the_formulas_were_computed(read, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "computed", "not"])
        for row in range(1, 4):
            sheet.write(row, 0, row)
            sheet.write_formula(row, 1, f"=A{row + 1}-1", None, row - 1)
            sheet.write_formula(row, 2, f'=IF(A{row + 1}>1,"a","b")')
    assert read(path, {"computed": Kind.ANY}) == {"computed": [0, 1, 2]}
    with pytest.raises(lw.LeastwiseError, match=r"row 2 .* never computed"):
        read(path, {"not": Kind.LABEL})


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_value_labels_name_levels_in_the_order_of_their_codes(tmp_path, write):
    frame = pl.DataFrame({"g": [10, 2, 1] * 2, "age": [30, 99, 45, 52, 61, 28]})
    frame = frame.with_columns(y=pl.Series([7.0, 4, 1, 9, 6, 3]))
    labels = {"g": {1: "none", 2: "some", 10: "all"}, "age": {99: "99 or more"}}
    write(frame, path := str(tmp_path / "a"), variable_value_labels=labels)
    fit = lw.fit("y ~ g", path)
    assert fit.coefficients["term"].to_list() == ["Intercept", "g[some]", "g[all]"]
    np.testing.assert_allclose(fit.coefficients["estimate"], [2, 3, 6])
    np.testing.assert_allclose(fit.predict({"g": [2, 10]})["prediction"], [5, 8])
    for formula in ("g ~ age", "y ~ log(g)"):
        assert lw.fit(formula, path).coefficients.equals(lw.fit(formula, frame).coefficients)


def test_declared_missing_codes_are_gaps_also_in_a_later_export(tmp_path):
    frame = pl.DataFrame({"x": [1.0, 2, 3, -9, 97], "y": [2.0, 4, 6, 0, 0]})
    missing = {"x": [-9, {"lo": 90, "hi": 99}]}
    pyreadstat.write_sav(frame, path := str(tmp_path / "a.sav"), missing_ranges=missing)
    predictions = lw.fit("y ~ x", path).predict(frame[2:4])["prediction"]
    assert predictions.to_list() == [pytest.approx(6), None]


def test_a_stata_float_is_compared_as_it_was_typed(tmp_path):
    frame = pd.DataFrame({"x": np.float32([0.1, 0.1, 0.2, 0.2]), "y": [1.0, 3, 6, 8]})
    for version in (114, 118):
        frame.to_stata(path := tmp_path / f"{version}.dta", write_index=False, version=version)
        np.testing.assert_allclose(lw.fit("y ~ I(x > 0.1)", path).coefficients["estimate"], [2, 5])


ALIGNED = {
    "R": 'x y town\n"1" 1.5 2 "Ann Arbor"\n"2" 20.25 41 "Ely"\n',
    "pandas": "       x   y       town\n0   1.50   2  Ann Arbor\n1  20.25  41        Ely\n",
    "NumPy": '# x y town\n1.5e+00 2 "Ann Arbor"\n2.025e+01 41 Ely\n',
    "a title": "Run 7, by hand\n\nx      y   town\r\n1,5    2   Ann Arbor\r\n20,25  41  Ely\r\n",
    "tabs too": 'x  y \ttown\n1.5\t2  "Ann Arbor"\n20.25  41  Ely\n',
}


@pytest.mark.parametrize("style", ALIGNED)
def test_columns_lined_up_with_spaces_need_no_option(read, save, style):
    assert read(save(ALIGNED[style])) == {
        "x": [1.5, 20.25],
        "y": [2, 41],
        "town": ["Ann Arbor", "Ely"],
    }


def test_spaces_within_cells_do_not_make_columns(read, save):
    assert read(save("home town\nAnn Arbor\nNew York\n")) == {
        "home town": ["Ann Arbor", "New York"]
    }
    assert read(save("term\n36 months\n60 months\n")) == {"term": ["36 months", "60 months"]}
    assert read(save("A title\na, b\n1, 2\n3, 4\n")) == {"a": [1, 3], "b": [2, 4]}
    assert read(save("a b c\n1  3\n4 5 6\n"), separator=" ")["b"] == [None, 5]
