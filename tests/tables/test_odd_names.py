"""Polars takes some names for patterns. To a user they are names like any other."""

import re
from datetime import date

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

from leastwise.errors import LeastwiseError
from leastwise.tables.writing import write_table

COLUMNS = {
    "*": [1.5, None, 3.0],
    "^a$": ["oak", "ash", None],
    "^.*$": [date(2024, 1, 31), None, date(2024, 2, 1)],
    "^b$": [True, False, None],
    "a": [1, 2, 3],
}
FRAME = pl.DataFrame(COLUMNS)


@pytest.mark.parametrize("make", [dict, pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.table])
def test_a_frame_may_have_names_that_look_like_patterns(read, make):
    columns = read(make(COLUMNS))
    assert columns.pop("*")[::2] == [1.5, 3]  # pandas has NaN for the gap
    assert columns == {name: values for name, values in COLUMNS.items() if name != "*"}


@pytest.mark.parametrize("copies", [1, 500])
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_file_with_such_names_is_written_and_read_back(streaming, read, tmp_path, name, copies):
    write_table([FRAME] * copies, tmp_path / name)
    assert read(tmp_path / name) == {name: values * copies for name, values in COLUMNS.items()}


def test_a_sheet_may_have_such_names(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate([FRAME.columns, *FRAME.rows()]):
            sheet.write_row(index, 0, row)
    assert read(tmp_path / "a.xlsx") == COLUMNS


def test_a_message_gives_such_a_name(read, save):
    with pytest.raises(LeastwiseError, match=re.escape("column '^a$', line 3 of data.csv: 'two'")):
        read(save("^a$,a\n1,1\ntwo,2\n3,3\n"))
