import re
from datetime import UTC, date, datetime, time

import pytest

from leastwise.errors import LeastwiseError
from leastwise.tables.opening import open_source
from leastwise.tables.source import Kind

JANUARY = [date(2024, 1, 31), date(2024, 1, 2)]


@pytest.fixture
def column(read, save):
    """Read cells as one column of a file."""

    def column(cells, kind=Kind.ANY, between="\t", **options):
        lines = [f"id{between}x", *(f"{row}{between}{cell}" for row, cell in enumerate(cells))]
        return read(save("\n".join(lines)), {"x": kind}, **options)["x"]

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "1,200", "-3"], [1.5, 1.2, -3]),
        (["1,234.5", "1,200", "12,34,567"], [1234.5, 1200, 1234567]),
        (["1.234,5", "1.200", "7"], [1234.5, 1200, 7]),
        (["1\u202f234,5", "1 200"], [1234.5, 1200]),
        (["1'234.5", "1’200"], [1234.5, 1200]),
        (["1.200", "3.450"], [1.2, 3.45]),
        (["1,2e-12", "3E2"], [1.2e-12, 300]),
        (["$1,200.50", "-$3", "$-4"], [1200.5, -3, -4]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["CHF 1'200.50", "CHF -3"], [1200.5, -3]),
        (["12,5 kr", "3 kr"], [12.5, 3]),
        (["CAD1", "CAD2"], ["CAD1", "CAD2"]),
        (["12%", "0.5 %"], [0.12, 0.005]),
        (["1", "NA", "n/a", "NULL", "-", ".", "", "2"], [1, *[None] * 6, 2]),
        (["TRUE", "false", "True", "NA"], [True, False, True, None]),
        (["None", "Na", "-", "null", "NA", ""], ["None", "Na", "-", "null", None, None]),
        (["18-25", "26-40", "<18"], ["18-25", "26-40", "<18"]),
        (["36 months", "60 months"], ["36 months", "60 months"]),
        (["2024-01-31", "2024-01-02"], JANUARY),
        (["2024/1/31", "2024/01/02"], JANUARY),
        (["31/01/2024", "02/01/2024"], JANUARY),
        (["1/31/24", "1/2/24"], JANUARY),
        (["31.01.2024", "2.1.2024"], JANUARY),
        (["31-01-24", "02-01-24"], JANUARY),
        (["Wednesday, January 31, 2024", "Tue 2nd Jan 2024"], JANUARY),
        (["Wed 1/31/24", "Tue 1/2/24"], JANUARY),
        (["31-Jan-24", "January 2, 2024"], JANUARY),
        (
            ["2024-01-31T10:30:00+01:00", "2024-01-31"],
            [datetime(2024, 1, 31, 9, 30, tzinfo=UTC), datetime(2024, 1, 30, 23, tzinfo=UTC)],
        ),
        (["1/31/2024 1:05 PM"], [datetime(2024, 1, 31, 13, 5)]),
        (["9:30", "23:00:01.5"], [time(9, 30), time(23, 0, 1, 500_000)]),
    ],
)
def test_cells_are_read_as_they_were_meant(column, cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "about 40", "3"], "column 'x', line 3 of data.csv: 'about 40' is not a number"),
        (["1", "2", "#DIV/0!"], "line 4 of data.csv: '#DIV/0!' is not a number"),
        (["#N/A", "#N/A", "5"], "line 2 of data.csv: '#N/A' is not a number"),
        (["<LOD"] * 5 + ["1.5", "2.5"], "line 2 of data.csv: '<LOD' is not a number"),
        (["1,200", "3,450"], "line 2 of data.csv: '1,200' could have decimals or thousands"),
        (["1.5", "2.5", "3,5"], "line 4 of data.csv: '3,5' is not a number"),
        (["$1", "$2", "€3"], "'€3' is not a number"),
        (["5%", "6%", "0.07"], "'0.07' is not a number"),
        (["(1.5)", "(2.5)", "3"], "'(1.5)' may be negative"),
        ([f"{n} kg" for n in range(20)], "'0 kg' has a unit"),
        (["03/04/2024", "05/04/2024"], "'03/04/2024' could have the day or the month first"),
        (["31/01/2024", "30/01/2024", "01/31/2024"], "'01/31/2024' is not a day-first date"),
        (["2024-01-31", "2024-02-30"], "line 3 of data.csv: '2024-02-30' is not a date"),
        (["2024-01-31", "2024-02-01", "soon"], "'soon' is not a date"),
        (["9:30", "10:30", "2024-01-31"], "'2024-01-31' is not a time of day"),
    ],
)
def test_a_cell_that_does_not_fit_is_named(column, cells, message):
    with pytest.raises(LeastwiseError, match=re.escape(message)):
        column(cells)


def test_among_semicolons_a_point_before_three_digits_needs_proof(column):
    with pytest.raises(LeastwiseError, match="--decimal"):
        column(["1.200", "3.450"], between=";")


def test_other_columns_settle_what_a_column_leaves_open(read, save):
    assert read(save('y,x\n"1,200",2.5\n'), {"y": Kind.ANY}) == {"y": [1200]}
    assert read(save("y\tx\n1.200\t2,5\n"), {"y": Kind.ANY}) == {"y": [1200]}
    assert read(save("a,b\n03/04/2024,25/04/2024\n"), {"a": Kind.ANY}) == {"a": [date(2024, 4, 3)]}


def test_the_order_of_day_and_month_can_be_stated(column):
    assert column(["03/04/2024"], dates="month-first") == [date(2024, 3, 4)]


def test_an_ignored_sign_is_noted(save):
    notes = open_source(save("a,b\n$1,2%\n")).read({"a": Kind.ANY, "b": Kind.ANY}).notes
    assert "'$'" in notes[0]
    assert "percent" in notes[1]


def test_a_first_decimal_or_gap_far_down_is_read(read, save):
    values = read(save("a;b\n" + "1;2\n" * 200_000 + "1,5;n/a\n"))
    assert (values["a"][-2:], values["b"][-2:]) == ([1, 1.5], [2, None])


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["10", "9"], Kind.LABEL, [10, 9]),
        (["007", "7"], Kind.LABEL, ["007", "7"]),
        (["1", "2", "3+"], Kind.LABEL, ["1", "2", "3+"]),
        (["1.2.3", "1.2.4"], Kind.LABEL, ["1.2.3", "1.2.4"]),
        (["9007199254740993"], Kind.LABEL, ["9007199254740993"]),
        (["007"], Kind.TEXT, ["007"]),
        (["true", "false"], Kind.NUMBER, [1, 0]),
        (["1", "False"], Kind.BOOLEAN, [True, False]),
        ([" 1.50", "NA"], Kind.VERBATIM, [" 1.50", "NA"]),
        *[([""], kind, [None]) for kind in Kind],
    ],
)
def test_a_column_is_read_as_the_kind_asked_for(column, cells, kind, values):
    assert column(cells, kind) == values


@pytest.mark.parametrize("kind", [Kind.NUMBER, Kind.BOOLEAN, Kind.DATE])
def test_a_word_is_refused_where_the_model_knows_another_kind(column, kind):
    with pytest.raises(LeastwiseError, match="'oak' is not"):
        column(["oak"], kind)
