"""number(), date() and word() give the fit of the table as it should have been written."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastwise as lw

AMOUNTS = np.random.default_rng(0).integers(5, 250, 60) * 50.5
Y = 3 + 0.01 * AMOUNTS + np.random.default_rng(1).normal(size=60)
SLOPE, INTERCEPT = np.polyfit(AMOUNTS, Y, 1)


@pytest.fixture(params=["polars", "pandas", "file"])
def table(request, tmp_path):
    def made(**columns):
        frame = pl.DataFrame(columns)
        frame.write_csv(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.csv")
        return {"polars": frame, "pandas": pd.DataFrame(columns), "file": path}[request.param]

    return made


@pytest.mark.parametrize(
    "written",
    [
        "{} bhp".format,
        "{}bhp".format,
        "{:,} km".format,
        "${:,.2f}".format,
        "{} m²".format,
        lambda value: f"{value:,.1f} kg".translate({44: ".", 46: ","}),
    ],
)
def test_a_number_with_a_unit_is_that_number_also_in_a_saved_model(table, written, tmp_path):
    lw.fit("y ~ number(x)", table(x=list(map(written, AMOUNTS)), y=Y)).save(tmp_path / "fit.json")
    fit = lw.load(tmp_path / "fit.json")
    assert fit.coefficients["estimate"].to_list() == pytest.approx([INTERCEPT, SLOPE])
    for new in ([written(1200.5)], [1200.5]):
        assert fit.predict(table(x=new))[0, 0] == pytest.approx(INTERCEPT + 1200.5 * SLOPE)


def test_a_doubtful_comma_is_read_as_the_training_rows_had_it(table):
    point = lw.fit(
        "y ~ number(x)", table(x=["1,200 km", "900 km", "2,000 km"], y=[1200, 900, 2000])
    )
    comma = lw.fit("y ~ number(x)", table(x=["1,5 kg", "0,25 kg", "3 kg"], y=[1.5, 0.25, 3.0]))
    assert point.predict(table(x=["1,250 km"]))[0, 0] == pytest.approx(1250)
    assert comma.predict(table(x=["1,250 kg"]))[0, 0] == pytest.approx(1.25)


def test_a_cell_in_another_unit_is_a_gap_and_never_a_number(table):
    cells = ["55 kW", "unknown", *(f"{value} bhp" for value in AMOUNTS[2:])]
    fit = lw.fit("y ~ number(x)", table(x=cells, y=Y))
    assert fit.coefficients["estimate"][1] == pytest.approx(np.polyfit(AMOUNTS[2:], Y[2:], 1)[0])
    assert any("not numbers of bhp" in note for note in fit.notes)
    with pytest.warns(UserWarning, match="not numbers of bhp"):
        assert fit.predict(table(x=["55 kW", "55 bhp"]))["prediction"].is_null().to_list() == [1, 0]


def test_a_column_in_two_units_is_refused_with_the_cell(table):
    cells = [f"{value} {'g' if row % 3 == 1 else 'kg'}" for row, value in enumerate(AMOUNTS)]
    with pytest.raises(lw.LeastwiseError, match=f"'{cells[1]}' is not a number of kg"):
        lw.fit("y ~ number(x)", table(x=cells, y=Y))


def test_one_year_and_two_years_share_a_unit(table):
    fit = lw.fit("y ~ number(x)", table(x=["1 year", "2 years", "5 years"], y=[1, 2, 5]))
    assert fit.predict(table(x=["1 year"]))[0, 0] == pytest.approx(1)


@pytest.mark.parametrize("style", ["%Y-%m-%d", "%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y"])
def test_a_date_or_a_month_in_text_is_that_day(table, style):
    days = [date(2019 + row // 12, row % 12 + 1, 1) for row in range(60)]
    fit = lw.fit(
        "y ~ date(d) + month(date(d))", table(d=[day.strftime(style) for day in days], y=Y)
    )
    plain = lw.fit("y ~ d + month(d)", {"d": days, "y": Y})
    found = fit.predict(table(d=[date(2025, 3, 1).strftime(style)]))[0, 0]
    assert found == pytest.approx(plain.predict({"d": [date(2025, 3, 1)]})[0, 0])


def test_text_that_is_no_date_is_refused_with_the_cell(table):
    with pytest.raises(lw.LeastwiseError, match="'soon' is not a date"):
        lw.fit("y ~ date(d)", table(d=["2024-01", "2024-02", "soon"], y=[1, 2, 3]))


def test_first_words_are_levels_with_their_rows_means(table, tmp_path):
    names = [f"{['Audi A4', 'Audi  A6', 'Fiat Uno'][row % 3]} no. {row}" for row in range(60)]
    data, new = table(name=names, y=Y), table(name=["Audi A6 estate", "Fiat Uno"])
    lw.fit("y ~ word(name, 2)", data).save(tmp_path / "fit.json")
    by_make = lw.fit("y ~ word(name, 1)", data)
    means = [Y[1::3].mean(), Y[2::3].mean()]
    assert lw.load(tmp_path / "fit.json").predict(new)["prediction"].to_list() == pytest.approx(
        means
    )
    assert by_make.predict(new)[0, 0] == pytest.approx(np.delete(Y, np.s_[2::3]).mean())
    with pytest.raises(lw.LeastwiseError, match="'Tesla' was not in the training data"):
        by_make.predict(table(name=["Tesla 3"]))


def test_a_new_make_has_a_wider_interval_than_a_new_model_of_a_known_make():
    rng = np.random.default_rng(0)
    make, model = rng.integers(0, 20, 1500), rng.integers(0, 4, 1500)
    y = rng.normal(0, 10, 20)[make] + rng.normal(0, 2, (20, 4))[make, model] + rng.normal(size=1500)
    names = [f"m{a} v{b}" for a, b in zip(make, model, strict=True)]
    fit = lw.fit("y ~ s(word(name, 1)) + s(name)", {"name": names, "y": y})
    found = fit.predict({"name": ["m1 v1", "m1 v9", "m99 v9"]}, "prediction")
    spreads = ((found["high"] - found["low"]) / 3.92).to_list()
    assert spreads == pytest.approx([1, np.hypot(1, 2), np.sqrt(105)], rel=0.35)


def test_a_few_suffixes_among_bare_numbers_set_no_unit(table):
    cells = ["1.2k", "412 Jane Doe", *map(str, AMOUNTS[2:])]
    fit = lw.fit("y ~ number(x)", table(x=cells, y=Y))
    assert fit.coefficients["estimate"][1] == pytest.approx(np.polyfit(AMOUNTS[2:], Y[2:], 1)[0])


def test_a_bare_number_among_thousands_is_not_taken_for_thousands(table):
    cells = ["850", *(f"{value}k" for value in AMOUNTS[1:])]
    fit = lw.fit("y ~ number(x)", table(x=cells, y=Y))
    assert fit.coefficients["estimate"][1] == pytest.approx(np.polyfit(AMOUNTS[1:], Y[1:], 1)[0])


@pytest.mark.filterwarnings("ignore:Some new cells")
@pytest.mark.parametrize(("unit", "other", "same"), [("km", "KM", True), ("MW", "mW", False)])
def test_a_units_case_counts_only_where_it_may_be_a_prefix(unit, other, same):
    fit = lw.fit("y ~ number(x)", {"x": [f"{value} {unit}" for value in AMOUNTS], "y": Y})
    assert (fit.predict({"x": [f"900 {other}"]})[0, 0] is not None) == same


@pytest.mark.parametrize("mark", [",", "."])
def test_marks_that_always_have_three_digits_after_them_are_thousands(table, mark):
    whole = AMOUNTS.round()
    cells = [f"{value:,.0f} km".replace(",", mark) for value in whole]
    fit = lw.fit("y ~ number(x)", table(x=cells, y=Y))
    assert fit.coefficients["estimate"][1] == pytest.approx(np.polyfit(whole, Y, 1)[0])


def test_one_typo_does_not_turn_thousands_into_decimals(table):
    cells = [f"{value:,.0f} km" for value in AMOUNTS]
    fit = lw.fit("y ~ number(x)", table(x=cells, y=Y))
    with pytest.raises(lw.LeastwiseError, match="'1,20' is not a number like the others"):
        fit.predict(table(x=["5,200 km", "1,20 km"]))
    with pytest.raises(lw.LeastwiseError, match="'1,20' is not a number like the others"):
        lw.fit("y ~ number(x)", table(x=["1,20 km", *cells[1:]], y=Y))


def test_a_doubtful_date_is_read_as_the_training_rows_had_it(table):
    fit = lw.fit("y ~ date(d)", table(d=["13/01/2024", "14/01/2024", "17/01/2024"], y=[13, 14, 17]))
    assert fit.predict(table(d=["01/02/2024"]))[0, 0] == pytest.approx(32)


def test_slopes_are_given_for_each_first_word():
    x, names = np.arange(60.0), [f"{'AB'[row % 2]} no. {row}" for row in range(60)]
    fit = lw.fit("y ~ word(name, 1) * x", {"name": names, "x": x, "y": x * (1 + x % 2)})
    assert fit.slopes("x", by="name")["estimate"].to_list() == pytest.approx([1, 2])
