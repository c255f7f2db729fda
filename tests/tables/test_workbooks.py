import re
import zipfile
from datetime import date, datetime, timedelta

import polars as pl
import pytest
import xlsxwriter
import xlwt
from tables.writers import write_ods

from leastwise.errors import LeastwiseError
from leastwise.tables.opening import open_source
from leastwise.tables.source import Kind


@pytest.fixture
def book(tmp_path):
    """Write a workbook from each sheet's rows. A tuple is a formula and its result."""

    def book(corner=(0, 0), **sheets):
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as workbook:
            for name, rows in sheets.items():
                sheet = workbook.add_worksheet(name)
                for row, cells in enumerate(rows, corner[0]):
                    for column, cell in enumerate(cells, corner[1]):
                        content = (cell[0], None, cell[1]) if type(cell) is tuple else (cell,)
                        sheet.write(row, column, *content)
        return path

    return book


def test_a_sheet_keeps_every_digit_and_kind(read, book):
    columns = {
        "tiny": [1.2e-12, 0.1234567890123456],
        "code": ["007", "x"],
        "flag": [True, False],
        "day": [date(2024, 4, 3), date(2024, 4, 5)],
        "moment": [datetime(2024, 4, 3, 12), datetime(2024, 4, 5)],
    }
    path = book(data=[list(columns), *zip(*columns.values(), strict=True)])
    assert read(path, dict.fromkeys(columns, Kind.LABEL)) == columns


def test_numbers_among_text_cells_keep_their_digits(read, book):
    rows = [["y"], [1.2e-12], ["n/a"], ["2.5"], [("=1+2", 3)]]
    assert read(book(data=rows)) == {"y": [1.2e-12, None, 2.5, 3]}


def test_a_true_number_is_never_taken_for_thousands(read, book):
    assert read(book(data=[["y", "x"], [1.234, "2,5"], ["-", "3,5"]]))["y"] == [1.234, None]


@pytest.mark.parametrize(
    ("cell", "shown"), [("about 4", "about 4"), (("=1/0", "#DIV/0!"), "#DIV/0!")]
)
def test_a_word_or_an_error_far_down_is_named_by_its_row(read, book, cell, shown):
    rows = [["Report"], [], ["x", "y"], *[[1, 2]] * 1_200, [1, cell]]
    with pytest.raises(LeastwiseError, match=f"column 'y', row 1206 of book.xlsx: '{shown}'"):
        read(book(corner=(2, 1), data=rows))


def test_a_formula_that_was_never_computed_is_not_a_gap(read, book):
    with pytest.raises(LeastwiseError, match="'=A4' is not a number"):
        read(book(data=[["x", "y"], [1, 2], [3, 4], [5, ("=A4", "")]]))


def test_a_total_is_refused_or_dropped(read, book):
    path = book(data=[["id", "y"], [1, 2], [2, 3], [], ["Total", 5]])
    with pytest.raises(LeastwiseError, match=r"row 5 of book\.xlsx is labelled 'Total'"):
        read(path)
    assert read(path, total="drop") == {"id": [1, 2], "y": [2, 3]}


def test_the_first_sheet_with_a_table_is_read_unless_another_is_named(read, book):
    path = book(notes=[["Read me"], ["first"]], old=[["y", "x"], [1, 2]], new=[["y"], [3]])
    assert read(path) == {"y": [1], "x": [2]}
    assert "sheet 'old'" in open_source(path).read({}).notes[0]
    assert read(path, sheet="new") == read(path, sheet=3) == read(path, sheet="3") == {"y": [3]}
    with pytest.raises(LeastwiseError, match="Its sheets are 'notes', 'old', 'new'"):
        read(path, sheet="newest")


def test_an_empty_damaged_or_oversized_workbook_is_refused(book, save, monkeypatch):
    with pytest.raises(LeastwiseError, match="is empty"):
        open_source(book(data=[]))
    with pytest.raises(LeastwiseError, match="damaged"):
        open_source(save(book(data=[["y"], [1]]).read_bytes()[:900], "cut.xlsx"))
    with pytest.raises(LeastwiseError, match="spans more than 20,000,000 cells"):
        open_source(book(corner=(1_000_000, 16_000), data=[[1]]))
    monkeypatch.setattr("leastwise.tables.formats.workbooks.sheet.MAX_UNPACKED", 2**20)
    with zipfile.ZipFile(path := book(data=[["y"], [1]]), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2**20))
    with pytest.raises(LeastwiseError, match="unpacks to more than 1 MB"):
        open_source(path)


def test_an_option_that_no_file_can_use_is_refused(read, book, save, tmp_path):
    sheet, text, typed = book(data=[["y"], [1]]), save("y\n2\n"), tmp_path / "y.parquet"
    pl.DataFrame({"y": [3]}).write_parquet(typed)
    for path, option, value in [
        (sheet, "separator", ";"),
        (text, "sheet", 1),
        (typed, "names", ["x"]),
        (typed, "header", 3),
    ]:
        with pytest.raises(LeastwiseError, match=f"{option} does not apply .* {path.name}"):
            read(path, **{option: value})
    assert read([sheet, text, typed], sheet=1, separator=",", missing=3) == {"y": [1, 2, None]}


def rewritten(path, member, edit):
    """Return a workbook in which one member's XML is spelt in another way."""
    with (
        zipfile.ZipFile(path) as old,
        zipfile.ZipFile(new := path.with_stem("new"), "w") as archive,
    ):
        for name in old.namelist():
            archive.writestr(
                name, edit(old.read(name).decode()) if member in name else old.read(name)
            )
    return new


SPELLINGS = {
    "prefixed": lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1s:", xml).replace("xmlns=", "xmlns:s="),
    "on many lines": lambda xml: re.sub(r"(<(?:row|c|f)\b)", r"\n  \1", xml),
    "single quotes": lambda xml: xml.replace('"', "'"),
    "no addresses": lambda xml: re.sub(r' r="\w+"', "", xml),
    "no empty result": lambda xml: re.sub("(><f>[^<]*</f>)<v></v>", r' t="str"\1', xml),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_formulas_are_seen_however_the_xml_is_spelt(read, book, spelling):
    for last, message in [
        ([5, ("=A4*2", "")], "row 4 .* never computed"),
        ([5, ("=NA()", "#N/A")], "row 4 .* '#N/A' is not a number"),
        ([("=MAX(A2:A3)", 3), ("=MIN(B2:B3)", 2)], "row 4 .* sums up"),
    ]:
        path = book(data=[["x", "y"], [1, 2], [3, 4], last])
        with pytest.raises(LeastwiseError, match=message):
            read(rewritten(path, "sheet1", SPELLINGS[spelling]))


def test_a_summary_that_was_dragged_across_is_one_in_every_column(read, book):
    medians = [(f"=MEDIAN({letter}2:{letter}3)", 7) for letter in "ABC"]
    path = book(data=[[*"abc"], [1, 2, 3], [4, 5, 6], medians])

    def shared(xml):
        xml = re.sub(r"<f>MEDIAN\([BC].*?</f>", '<f t="shared" si="0"/>', xml)
        return xml.replace("<f>", '<f t="shared" ref="A4:C4" si="0">')

    assert read(rewritten(path, "sheet1", shared), total="drop")["c"] == [3, 6]


def test_a_formula_that_gives_empty_text_is_a_gap(read, book):
    path = book(data=[["x", "y"], [1, 2], [3, ('=IF(A3>1,"",1)', "")]])
    as_excel = rewritten(path, "sheet1", lambda xml: xml.replace('B3"', 'B3" t="str"'))
    assert read(as_excel)["y"] == [2, None]


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize("code", ["h:mm", "[h]:mm:ss", 20])
def test_times_of_any_length_or_sign_keep_it_under_any_format(read, tmp_path, code, date_1904):
    hours = [6, -6, 24, 36.5, 1_452, 2_000]
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx", {"date_1904": date_1904}) as workbook:
        sheet, shown = workbook.add_worksheet(), workbook.add_format({"num_format": code})
        sheet.write_column(0, 0, ["t", *(h / 24 for h in hours)], shown)
    assert read(path) == {"t": [timedelta(hours=h) for h in hours]}


def test_an_ods_sheets_times_formulas_and_line_breaks_are_understood(read, tmp_path):
    write_ods(pl.DataFrame({"t": [11, 12, 13], "y": [2.5, 4.5, 9.5]}), path := tmp_path / "a.ods")

    def edit(xml):
        for number, length in {11: "PT00H30M00S", 12: "PT49H00M00S", 13: "PT01H00M00S"}.items():
            time = f'office:value-type="time" office:time-value="{length}"'
            xml = xml.replace(f'office:value-type="float" office:value="{number}"', time)
        summary = 'table:formula="of:=STDEV([.$B$2:.$B$3])" office:value="9.5"'
        return xml.replace('office:value="9.5"', summary).replace("<table:", "\n <table:")

    found = read(rewritten(path, "content", edit), total="drop")
    assert found == {"t": [timedelta(hours=0.5), timedelta(hours=49)], "y": [2.5, 4.5]}


def test_early_dates_stay_dates_and_an_impossible_one_matters_only_if_used(read, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as workbook:
        sheet, shown = workbook.add_worksheet(), workbook.add_format({"num_format": 14})
        sheet.write_column(0, 0, ["born", -3_652, 100], shown)
        sheet.write_column(0, 1, ["left", 45_000, -999_999], shown)
    assert read(path, {"born": Kind.ANY}) == {"born": [date(1889, 12, 30), date(1900, 4, 9)]}
    with pytest.raises(LeastwiseError, match="'-999999' is not a date"):
        read(path)


def test_long_times_in_an_old_workbook_keep_their_length(read, tmp_path):
    sheet = (book := xlwt.Workbook()).add_sheet("a")
    for row, cell in enumerate(["t", 0.25, 1, 70.5]):
        sheet.write(row, 0, cell, xlwt.easyxf(num_format_str="h:mm"))
    book.save(path := tmp_path / "a.xls")
    assert read(path) == {"t": [timedelta(days) for days in (0.25, 1, 70.5)]}


@pytest.mark.parametrize("from_1904", [False, True])
def test_negative_times_and_early_dates_in_an_old_workbook(read, tmp_path, from_1904):
    sheet = (book := xlwt.Workbook()).add_sheet("a")
    book.dates_1904, lengths, days = from_1904, [-0.25, 0.25, -1.5], [-3_652, 100, 40_000]
    columns = {"h:mm": ["t", *lengths], '"day "h:mm': ["u", 1, 2, 3], "d-mmm-yy": ["on", *days]}
    for column, (code, cells) in enumerate(columns.items()):
        for row, cell in enumerate(cells):
            sheet.write(row, column, cell, xlwt.easyxf(num_format_str=code))
    book.save(path := tmp_path / "a.xls")
    day_0 = date(1904, 1, 1) if from_1904 else date(1899, 12, 30)
    assert read(path) == {
        "t": [timedelta(length) for length in lengths],
        "u": [timedelta(length) for length in (1, 2, 3)],
        "on": [day_0 + timedelta(day) for day in days],
    }
