import errno
import io
import os
from contextlib import redirect_stdout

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
        write_table([FRAME], tmp_path / "out.xlsx")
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
