import gzip
import io
import re
import sys

import pytest

from leastwise.errors import LeastwiseError
from leastwise.tables.opening import open_source, table
from leastwise.tables.source import Kind

HEADER = "y,size,town\n"
ROWS = "1.5,10,Zürich\n-2.25,20,São Paulo\n3,30,Oslo\n"
TEXT = HEADER + ROWS
CLEAN = {"y": [1.5, -2.25, 3], "size": [10, 20, 30], "town": ["Zürich", "São Paulo", "Oslo"]}

TWINS = {
    "semicolons": TEXT.replace(",", ";"),
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", "|"),
    "decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "a byte-order mark": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "big-endian UTF-16": ("\ufeff" + TEXT).encode("utf-16-be"),
    "cp1252": TEXT.encode("cp1252"),
    "Windows line ends": TEXT.replace("\n", "\r\n"),
    "doubled returns": TEXT.replace("\n", "\r\r\n"),
    "old Mac line ends": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.rstrip(),
    "gzip": gzip.compress(TEXT.encode()),
    "a title": "Sales, by town\n\n" + TEXT,
    "a padded title": "Sales,,\n,,\n" + TEXT,
    "comments": "# made by a, b, c\n# on Monday\n" + TEXT,
    "a commented header": "# " + TEXT,
    "a row of group names": "Numbers,,Words\n" + TEXT,
    "Excel's hint": "sep=;\n" + TEXT.replace(",", ";"),
    "blank rows": HEADER + "\n" + ROWS.replace("h\n", "h\n  \n,,\n") + "\n\n",
    "rows of separators": TEXT + ",,\n,,\n",
    "empty last columns": TEXT.replace("\n", ",,\n"),
    "separators after the rows only": HEADER + ROWS.replace("\n", ",\n"),
    "a separator after the header only": HEADER.replace("\n", ",\n") + ROWS,
    "pandas' index": "," + HEADER + "".join(f"{i},{r}\n" for i, r in enumerate(ROWS.splitlines())),
    "R's row names": HEADER.replace("y", '"y"').replace(",", "\t")
    + "".join(f'"{i}",{r}\n' for i, r in enumerate(ROWS.splitlines())).replace(",", "\t"),
    "padding": TEXT.replace(",", " , ").replace("\n", " \n"),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', TEXT),
    "quotes after spaces": re.sub(r"[^,\n]+", r' "\g<0>"', TEXT),
    "separate accents": TEXT.replace("ü", "u\u0308"),
    "no-break spaces": TEXT.replace(" ", "\xa0"),
    "a true minus sign": TEXT.replace("-", "−"),
}


@pytest.mark.parametrize("way", TWINS)
def test_a_file_saved_another_way_reads_as_its_clean_twin(read, save, way):
    assert read(save(TWINS[way])) == CLEAN


@pytest.mark.parametrize("name", ["DATA.CSV", "d[1].csv", "my files (2)/données.txt"])
def test_a_path_is_taken_as_it_is(read, save, name):
    save("other\n1\n", "d1.csv")
    assert read(str(save(TEXT, name))) == CLEAN


def test_standard_input_can_be_read_twice(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    source = open_source("-")
    assert read(source) == read(source) == CLEAN


def test_a_header_may_differ_from_the_formula_in_case_or_form(read, save):
    wanted = {"GRÖSSE": Kind.ANY, "y": Kind.ANY}
    assert read(save("Y,gro\u0308sse\n1,2\n"), wanted) == {"GRÖSSE": [2], "y": [1]}


def test_a_guessed_encoding_is_noted(read, save):
    assert read(save("y,g\n1,é\n".encode("cp1252")))["g"] == ["é"]
    notes = open_source(save(TEXT.encode("cp1252"))).read({"town": Kind.ANY}).notes
    assert "Windows-1252" in notes[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
@pytest.mark.parametrize("name", ["€5", "ÉÈ", "é"])
def test_a_table_with_few_letters_is_decoded_as_it_was_written(read, save, name, encoding):
    assert list(read(save(f"y,{name}\n0.93,0\n0.30,1\n".encode(encoding)))) == ["y", name]


def test_a_last_row_that_only_sounds_like_a_total_is_an_observation(read, save):
    assert read(save("film,y\nUp,96\nJaws,124\nTotal Recall,113\n"))["y"] == [96, 124, 113]


def test_a_file_that_pandas_saved_twice_keeps_both_indexes(read, save):
    source = open_source(save(",Unnamed: 0,y\n0,5,1.5\n"))
    assert read(source) == {"y": [1.5]}
    both = dict.fromkeys(source.index_columns, Kind.ANY)
    assert read(source, both) == {"Unnamed: 0.1": [0], "Unnamed: 0": [5]}


def test_quoted_cells_keep_their_separators_and_inch_marks_are_text(read, save):
    assert read(save('y,g\n1,"a,b"\n2,"say ""c"""\n3,\n'))["g"] == ["a,b", 'say "c"', None]
    assert read(save('y,g\n1,pipe 5"\n2,pipe 6"\n3,rod\n'))["g"] == ['pipe 5"', 'pipe 6"', "rod"]


def test_in_a_file_of_one_column_a_blank_line_is_a_missing_value(read, save):
    assert read(save("x\n\n1\n\n3\n\n")) == {"x": [None, 1, None, 3]}


REFUSED = {
    "y,x\n1,2\n3,4,5\n6,7\n": "line 3 of data.csv has 3 cells, but the header has 2",
    "y,x,z\n1,2,3\n4,5\n6,7,8\n": "line 3 of data.csv has 2 cells, but the header has 3",
    "y,x,z\n1,2,3\n4,5\n6,7,8,9\n1,2,3\n": "line 3 of data.csv has 2 cells",
    'y,x,z\n1,"a,b",3\n4,c\n6,d,8\n': "line 3 of data.csv has 2 cells",
    "y,x\n1,5,2\n2,5,3\n": "line 2 of data.csv has 3 cells",
    'y,g\n1,a\n2,"b\n3,c\n': "line 3 of data.csv: a quote is not closed",
    'y,g\n1,a\n2,"b\n3,"c"\n4,d\n': "line 3 of data.csv: a quote is not closed",
    "y,x,y\n1,2,3\n": "data.csv has 2 columns named 'y'",
    "y,x\nkg,m\n1,2\n3,4\n": "column 'y', line 2 of data.csv: 'kg' looks like a unit",
    "g,y,x\n,-,-\na,1,2\nb,3,4\n": "line 2 of data.csv: '-' looks like a unit",
    "1,2,a\n3,4,b\n": "data.csv has no header",
    "y,x\n": "no rows",
    "": "data.csv is empty",
    "g,y\na,1\nb,2\nTotal,3\n": "line 4 of data.csv is labelled 'Total'",
    "g,y\na,1\nb,2\nGrand total:,3\n\nSource: us,\n": "line 4 of data.csv is labelled",
    'g,y\n"a\nb",1\n\nc,2\nd,two\n': "column 'y', line 6 of data.csv: 'two' is not a number",
    'g,y\n"a\nb",1\nc,2\nd,two\n': "column 'y', line 5 of data.csv: 'two' is not a number",
    "y,g\n1,Москва\n2,Киев\n".encode("cp1251") + b"3,\x81\x8d\n": "encoding",
    TEXT.encode("utf-16-le"): 'encoding="utf-16-le"',
    "g,y\na,1\nb,2\nTotal sales,3\n": "line 4 of data.csv is labelled 'Total sales'",
    "g;y\na;1,5 €\nb;2 €\nAll;3,5 €\n": "line 4 of data.csv is labelled 'All'",
    bytes(range(256)): "is not text",
    gzip.compress(TEXT.encode())[:-12]: "cannot read data.csv",
    b"\xd0\xcf\x11\xe0\xa1\xb1": "is not a workbook, or is damaged",
    b"PAR1\x15\x00 cut short": "cannot read data.csv",
}


@pytest.mark.parametrize(("content", "message"), REFUSED.items(), ids=range(len(REFUSED)))
def test_a_faulty_file_is_refused_with_the_place_and_the_cause(read, save, content, message):
    with pytest.raises(LeastwiseError, match=re.escape(message)):
        read(save(content))


def test_a_surplus_cell_is_noticed_beyond_the_columns_used(read, save):
    with pytest.raises(LeastwiseError, match="line 3"):
        read(save("y,x,z\n1,2,3\n4,5,5,6\n7,8,9\n"), {"y": Kind.ANY})


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("dat.csv", "Did you mean 'data.csv'"),
        ("https://example.org/a.csv", "URL"),
        ("*.tsv", "match"),
    ],
)
def test_a_path_that_leads_nowhere_is_refused(save, monkeypatch, path, message):
    monkeypatch.chdir(save(TEXT).parent)
    with pytest.raises(LeastwiseError, match=message):
        open_source(path)


def test_input_past_a_limit_is_refused(save):
    with pytest.raises(LeastwiseError, match="line longer than the limit of 8 MB"):
        open_source(save(gzip.compress(b"y," + b"1" * 2**24, 1)))
    with pytest.raises(LeastwiseError, match="limit of 250,000 columns"):
        open_source(save("x," * 250_001))


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("y x\n1 2\n", {"separator": " "}, {"y": [1], "x": [2]}),
        ("y\n1,5\n2\n", {"separator": "tab"}, {"y": [1.5, 2]}),
        ('y\n"1,200"\n', {"decimal": ","}, {"y": [1.2]}),
        ('y\n"1,200"\n', {"decimal": "."}, {"y": [1200]}),
        ("y\n1.200\n", {"thousands": "."}, {"y": [1200]}),
        ("g\nКиев\n".encode("cp1251"), {"encoding": "cp1251"}, {"g": ["Киев"]}),
        ("y\n1\n?\n-999.0\nNA\n", {"missing": ["?", -999]}, {"y": [1, None, None, None]}),
        ("g\nNA\nZA\n", {"missing": []}, {"g": ["NA", "ZA"]}),
        ("2023,2024\n1,2\n", {"header": 1}, {"2023": [1], "2024": [2]}),
        ("a,b\ny,x\n1,2\n", {"header": 2}, {"y": [1], "x": [2]}),
        ("y,x\nkg,m\n1,2\n", {"first_row": 3}, {"y": [1], "x": [2]}),
        ("1,2\n3,4\n", {"names": ["y", "x"]}, {"y": [1, 3], "x": [2, 4]}),
        ("a,a\n3,4\n", {"names": ["y", "x"], "header": 1}, {"y": [3], "x": [4]}),
        ("g,y\na,1\nTotal,1\n", {"total": "drop"}, {"g": ["a"], "y": [1]}),
        ("g,y\nShell,1\nTotal,2\n", {"total": "keep"}, {"g": ["Shell", "Total"], "y": [1, 2]}),
    ],
)
def test_every_guess_can_be_overridden(read, save, content, options, expected):
    assert read(save(content), **options) == expected


@pytest.mark.parametrize(
    "options",
    [{"separator": ";;"}, {"decimal": ";"}, {"encoding": "zip"}, {"header": -1}, {"total": True}],
)
def test_a_senseless_option_is_refused(save, options):
    with pytest.raises(LeastwiseError, match=next(iter(options))):
        table(save(TEXT), **options)


def test_a_file_that_has_changed_is_refused(save):
    path = save(TEXT)
    source = open_source(path)
    rows = source.read({"y": Kind.ANY})
    assert source.paths == [path]
    assert rows.verify()
    save(TEXT + ROWS)
    with pytest.raises(LeastwiseError, match="has changed"):
        rows.verify()
