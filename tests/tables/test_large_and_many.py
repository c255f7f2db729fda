import gzip
import io
import pickle
import sys
from datetime import UTC, date, datetime, time

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.errors import LeastwiseError
from leastwise.tables.formats import columnar
from leastwise.tables.opening import open_source, table
from leastwise.tables.source import Kind
from leastwise.tables.spool import spool

ROWS = 2_000
FRAME = pl.select(y=pl.int_range(ROWS) + 0.5, g=pl.format('a "{}",\nb', pl.int_range(ROWS) % 3))
WANTED = {"y": Kind.ANY, "g": Kind.ANY}


def gathered(rows):
    return pl.concat(batch.frame for batch in rows.batches())


@pytest.fixture(params=["csv", "gz", "utf-16-le", "utf-16-be", "stdin", "parquet", "arrow", "lazy"])
def large(request, streaming, save, tmp_path, monkeypatch):
    text, path = FRAME.write_csv(), tmp_path / "data"
    if request.param == "lazy":
        return FRAME.lazy()
    if request.param == "stdin":
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return "-"
    if request.param in ("parquet", "arrow"):
        (FRAME.write_parquet if request.param == "parquet" else FRAME.write_ipc)(path)
        return path
    if request.param.startswith("utf-16"):
        return save(f"\ufeff{text}".encode(request.param))
    return save(text if request.param == "csv" else gzip.compress(text.encode()))


def test_large_data_stream_whole_and_cut_alike_for_any_columns(large):
    source = open_source(large)
    rows, copy = source.read({"y": Kind.ANY}), source.read(dict.fromkeys("gy", Kind.VERBATIM))
    assert rows.held is None
    assert rows.count() == ROWS
    for typed, verbatim in zip(rows.batches(), copy.batches(), strict=True):
        assert typed.start + 0.5 == typed.frame["y"][0]
        assert typed.frame["y"].equals(verbatim.frame["y"].cast(pl.Float64))
    assert gathered(source.read(WANTED)).equals(FRAME)
    assert sum(batch.frame.height for batch in source.read({}).batches()) == ROWS


def test_pieces_of_a_text_file_know_their_true_lines(streaming, save):
    pieces = open_source(save("Title\n" + FRAME.write_csv())).read(WANTED).pieces()
    pieces = pickle.loads(pickle.dumps(pieces))
    assert len(pieces) > 2
    assert pl.concat(map(gathered, pieces)).equals(FRAME)
    for piece in pieces:
        batch = next(piece.batches())
        assert batch.start == 0
        assert batch.place(1) == f"line {3 + 2 * int(batch.frame['y'][1])} of data.csv"


def test_pieces_of_a_parquet_file_know_their_true_rows(streaming, tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "batch_rows", lambda width: 100)
    FRAME.write_parquet(path := tmp_path / "data.parquet")
    pieces = pickle.loads(pickle.dumps(open_source(path).read(WANTED).pieces()))
    assert pl.concat(map(gathered, pieces)).equals(FRAME)
    assert next(pieces[1].batches()).place(5) == "row 805 of data.parquet"


@pytest.mark.parametrize(
    ("early", "late", "kind", "values"),
    [
        ("1", "2,5", Kind.ANY, [1, 2.5]),
        ("1.5", "n/a", Kind.ANY, [1.5, None]),
        ("", "oak", Kind.ANY, [None, "oak"]),
        ("1", "oak", Kind.LABEL, ["1", "oak"]),
        ("1", "007", Kind.LABEL, ["1", "007"]),
        ("1.200", "2,5", Kind.ANY, [1200, 2.5]),
        ("03/04/2024", "04/25/2024", Kind.ANY, [date(2024, 3, 4), date(2024, 4, 25)]),
    ],
)
def test_the_last_row_of_a_large_file_counts(streaming, read, save, early, late, kind, values):
    column = read(save("id;x\n" + f"1;{early}\n" * 3_000 + f"2;{late}\n"), {"x": kind})["x"]
    assert column == [values[0]] * 3_000 + [values[1]]


def test_a_long_series_that_starts_on_new_years_day_finds_its_order(streaming, read, save):
    days = "".join(f"{day:02}/01/2024\n" * 600 for day in (1, 2, 13))
    assert set(read(save("d\n" + days))["d"]) == {date(2024, 1, day) for day in (1, 2, 13)}


@pytest.mark.parametrize(
    ("late", "message"),
    [
        (b"a;oak", "line 3002 of data.csv: 'oak' is not a number"),
        (b"a;1.200", "line 3002 of data.csv: '1.200' could have decimals or thousands"),
        (b"a;1;2", "line 3002 of data.csv has 3 cells"),
        (b"a", "line 3002 of data.csv has 1 cell"),
        (b"\xe9;1", "line 3002 of data.csv is not UTF-8"),
        (b"Total;3000", "line 3002 of data.csv is labelled 'Total'"),
    ],
)
def test_a_fault_at_the_end_of_a_large_file_is_named(streaming, read, save, late, message):
    with pytest.raises(LeastwiseError, match=message):
        read(save(b"g;x\n" + b"a;1\n" * 3_000 + late), {"x": Kind.ANY})


def test_only_the_last_piece_drops_a_total(streaming, save):
    rows = table(save("g,x\n" + "a,1\n" * 9_000 + "Total,9000\n"), total="drop").read(
        {"x": Kind.ANY}
    )
    assert sum(gathered(piece)["x"].sum() for piece in rows.pieces()) == rows.count() == 9_000


def test_a_list_a_pattern_and_a_folder_give_the_parts_in_order(read, save, tmp_path):
    paths = [save("y,g\n1,\n", "part-2.csv"), save("G;Y\noak;2,5\n", "part-10.csv")]
    save("", "_SUCCESS")
    for data in (paths, str(tmp_path / "part-*.csv"), tmp_path):
        assert read(data) == {"y": [1, 2.5], "g": [None, "oak"]}
    assert next(open_source(paths).read(WANTED).batches()).place(1) == "line 2 of part-10.csv"


def test_parquet_parts_may_store_a_column_differently_or_in_their_folder_name(read, tmp_path):
    first = pl.DataFrame({"y": [1], "g": pl.Series(["a"], dtype=pl.Enum(["a"]))})
    for year, frame in {2023: first, 2024: pl.DataFrame({"g": ["b"], "y": [2.5]})}.items():
        frame.write_parquet(tmp_path / f"year={year}" / "0.parquet", mkdir=True)
    assert read(tmp_path) == {"y": [1, 2.5], "g": ["a", "b"], "year": [2023, 2024]}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("y,x\n1,oak\n", "column 'x' holds numbers in a.csv, but text in b.csv"),
        ("y,x\n1,$2\n", r"numbers in a.csv, but numbers with '\$' in b.csv"),
        ("y\n1\n", "no column 'x' in b.csv"),
    ],
)
def test_parts_that_disagree_are_refused_by_name(read, save, second, message):
    with pytest.raises(LeastwiseError, match=message):
        read([save("y,x\n1,2\n", "a.csv"), save(second, "b.csv")])


def test_parts_with_times_of_day_may_have_gaps_but_no_dates(read, save):
    times = save("y,t\n1,10:00\n", "a.csv")
    assert read([save("y,t\n2,\n", "b.csv"), times])["t"] == [None, time(10)]
    with pytest.raises(LeastwiseError, match=r"times of day in a\.csv, but dates in b\.csv"):
        read([times, save("y,t\n2,2024-01-31\n", "b.csv")])


def test_parts_may_store_moments_in_different_ways(read, save, tmp_path):
    moments = pl.Series([datetime(2024, 1, 31, 10)], dtype=pl.Datetime("ms"))
    in_oslo = pl.DataFrame({"d": moments.dt.replace_time_zone("Europe/Oslo")})
    in_oslo.write_parquet(path := tmp_path / "a.parquet")
    expected = [datetime(2024, 1, 31, 9, tzinfo=UTC), datetime(2024, 1, 31, 23, tzinfo=UTC)]
    assert read([path, save("d\n2024-02-01\n")])["d"] == expected


def test_a_label_that_is_text_in_one_part_is_text_in_all(read, save):
    paths = [save("g\n1\n", "a.csv"), save("g\n1b\n", "b.csv")]
    assert read(paths, {"g": Kind.LABEL}) == {"g": ["1", "1b"]}


def test_a_spooled_table_parses_its_file_once(streaming, save):
    path = save(FRAME.write_csv())
    rows = open_source(path).read(WANTED)
    places = [(batch.start, batch.place(0)) for batch in rows.batches()]
    spooled = spool(rows)
    next(spooled.batches())
    assert gathered(spooled).equals(FRAME)
    path.unlink()
    assert gathered(spooled).equals(FRAME)
    assert [(batch.start, batch.place(0)) for batch in spooled.batches()] == places
    assert spool(spooled) is spooled


def test_a_spooled_table_fails_as_often_as_it_is_read(streaming, save):
    spooled = spool(open_source(save(FRAME.write_csv() + "oops,a\n")).read(WANTED))
    for _ in range(2):
        with pytest.raises(LeastwiseError, match="'oops'"):
            gathered(spooled)


@pytest.mark.parametrize("stored_run", [700, 1_100, 5_000])
@pytest.mark.parametrize("kind", ["parquet", "parquet of Int128", "arrow"])
def test_blocks_that_follow_the_stored_runs_keep_every_row_in_order(
    tmp_path, monkeypatch, kind, stored_run
):
    monkeypatch.setattr("leastwise.tables.stored.HELD_BYTES", 0)
    monkeypatch.setattr(columnar, "HELD_BYTES", 0)
    monkeypatch.setattr(columnar, "batch_rows", lambda _: 1_000)
    x, y = np.arange(12_345), np.random.default_rng(0).normal(size=12_345)
    data = pl.DataFrame({"x": pl.Series(x, dtype=pl.Int128 if "128" in kind else pl.Int64), "y": y})
    if kind == "arrow":
        data.write_ipc(path := tmp_path / "a.arrow", record_batch_size=stored_run)
    else:
        data.write_parquet(path := tmp_path / "a.parquet", row_group_size=stored_run)
    expected = y - np.polyval(np.polyfit(x, y, 1), x)
    np.testing.assert_allclose(lw.fit("y ~ x", path).residuals(), expected, atol=1e-12)
