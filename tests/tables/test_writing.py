import datetime
import errno
import io
import os
from contextlib import redirect_stdout

import openpyxl
import polars as pl
import pytest

from leastwise.errors import LeastwiseError
from leastwise.tables.writing import atomic, write_table

FRAME = pl.DataFrame({"g": ["a,b", None], "prediction": [0.1 + 0.2, None]})


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.parquet"])
def test_frames_are_written_one_after_another_at_full_precision(read, tmp_path, name):
    frame = FRAME.with_columns(id=pl.int_range(2))
    write_table(iter([frame, frame]), tmp_path / name)
    assert read(tmp_path / name) == pl.concat([frame, frame]).to_dict(as_series=False)


def test_text_that_a_spreadsheet_would_run_stays_text(capsysbinary):
    cells = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "-3.5", "+1e-5", "-", "a=b"]
    write_table([pl.DataFrame({"=x": cells})], None)
    assert capsysbinary.readouterr().out.decode().splitlines() == [
        "'=x",
        *(f"'{cell}" for cell in cells[:4]),
        *cells[4:],
    ]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("failure", [KeyboardInterrupt, LeastwiseError])
def test_a_failure_midway_leaves_the_old_file_and_nothing_else(save, tmp_path, name, failure):
    def frames():
        yield FRAME
        raise failure

    path = save("old", name)
    with pytest.raises(failure):
        write_table(frames(), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_full_disk_or_a_bad_path_is_named(tmp_path):
    with pytest.raises(LeastwiseError, match="No space left"), atomic(tmp_path / "out.json"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with pytest.raises(LeastwiseError, match="folder does not exist"):
        write_table([FRAME], tmp_path / "nowhere" / "out.csv")
    with pytest.raises(LeastwiseError, match="not a file"):
        write_table([FRAME], tmp_path)
    with pytest.raises(LeastwiseError, match=r"\.parquet"):
        write_table([FRAME], tmp_path / "out.ods")
    assert not list(tmp_path.iterdir())


def test_an_output_has_ordinary_permissions_or_those_it_had(save, tmp_path):
    old = save("old")
    write_table([FRAME], new := tmp_path / "new.csv")
    assert new.stat().st_mode == old.stat().st_mode
    old.chmod(0o600)
    write_table([FRAME], old)
    assert old.stat().st_mode & 0o777 == 0o600


def test_a_table_can_be_written_to_an_output_that_takes_only_text():
    with redirect_stdout(io.StringIO()) as output:
        write_table([pl.DataFrame({"town": ["Zürich"]})], None)
    assert output.getvalue() == "town\nZürich\n"


def test_a_workbook_has_numbers_as_numbers_and_all_else_as_it_was(tmp_path):
    columns = {
        "amount": ["1.5", "NA", "-20"],
        "zip": ["007", "10", "11"],
        "serial": ["3.1", "3.10", "3.2"],
        "=name": ["=1+1", "<r>x</r>", "http://a.example"],
        "id": [2**60, 1, 2],
        "day": [datetime.date(2024, 1, 31), None, datetime.date(2024, 2, 1)],
        "share": [0.25, float("nan"), None],
        "flag": [True, False, None],
    }
    frame = pl.DataFrame(columns)
    write_table(iter([frame, frame]), tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert not any(cell.data_type == "f" for row in sheet.iter_rows() for cell in row)
    assert {name: values for name, *values in sheet.iter_cols(values_only=True)} == {
        name: 2 * values
        for name, values in {
            **columns,
            "amount": [1.5, None, -20],
            "id": [str(2**60), "1", "2"],
            "day": [datetime.datetime(2024, 1, 31), None, datetime.datetime(2024, 2, 1)],
            "share": [0.25, None, None],
        }.items()
    }


def test_more_rows_than_a_workbook_holds_are_refused(tmp_path):
    with pytest.raises(LeastwiseError, match="1,048,575 rows"):
        write_table(iter([pl.DataFrame({"x": range(2**20)})]), tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())
