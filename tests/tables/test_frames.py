import pickle
import re
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from leastwise.errors import LeastwiseError
from leastwise.tables.opening import open_source
from leastwise.tables.source import Kind

COLUMNS = {"y": [1.5, 2.5], "n": [1, 2], "g": ["a", None], "b": [True, False]}


@pytest.mark.parametrize("make", [dict, pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.table])
def test_every_kind_of_frame_gives_the_same_columns(read, make):
    assert read(make(COLUMNS)) == COLUMNS
    kinds = open_source(make(COLUMNS)).read(dict.fromkeys(COLUMNS, Kind.ANY)).kinds
    assert list(kinds.values()) == [Kind.NUMBER, Kind.NUMBER, Kind.TEXT, Kind.BOOLEAN]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.ma.array([1, 2], mask=[False, True]), [1, None]),
        (np.array([1, 2], ">i4"), [1, 2]),
        (np.array([1, 2], np.float16), [1, 2]),
        (np.array(["a", "b"]), ["a", "b"]),
        (np.array(["2024-01-31", "NaT"], "M8[s]"), [datetime(2024, 1, 31), None]),
        ([1, 2.5, None, Decimal("0.5"), np.int8(3)], [1, 2.5, None, 0.5, 3]),
        ([10**30, 1], [1e30, 1]),
        (["a", float("nan")], ["a", None]),
        ([date(2024, 1, 31), None], [date(2024, 1, 31), None]),
        (range(2), [0, 1]),
        (pl.Series([Decimal("1.5")]), [1.5]),
        (pd.Series([1, None], dtype="Int64"), [1, None]),
        (pd.Series([True, None], dtype="boolean"), [True, None]),
        (pd.Series([1.5, None], dtype="double[pyarrow]"), [1.5, None]),
        (pd.Series(["a", None], dtype="string[python]"), ["a", None]),
        (pd.Series([2.0, None, 10.0], dtype="category"), ["2", None, "10"]),
        (pd.to_datetime(["2024-01-31 01:00+01:00"]), [datetime(2024, 1, 31, tzinfo=UTC)]),
    ],
)
def test_arrays_keep_their_values_and_their_gaps(read, values, expected):
    assert read({"x": values}) == {"x": expected}


def test_types_that_matter_to_a_fit_are_kept():
    levels = ["low", "high"]
    frame = pd.DataFrame({0: np.ones(2, np.float32), "g": pd.Categorical(levels[::-1], levels)})
    held = open_source(frame).read({"0": Kind.ANY, "g": Kind.ANY}).held
    assert held.dtypes == [pl.Float32, pl.Enum(levels)]
    assert held["g"].to_list() == levels[::-1]


def test_pandas_needs_no_pyarrow_and_other_data_need_no_pandas():
    script = """if True:
        import sys
        sys.modules["pyarrow"] = None
        from leastwise.tables.opening import open_source
        from leastwise.tables.source import Kind
        open_source({"x": [1, 2]}).read({"x": Kind.ANY})
        assert not {"pandas", "python_calamine"} & set(sys.modules)
        import pandas as pd
        held = open_source(pd.DataFrame({"g": ["a", None]})).read({"g": Kind.ANY}).held
        assert held["g"].to_list() == ["a", None]
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([[1], [2, 3], [4]], "row 0: '[1]' is not a single number"),
        (pl.Series([{"a": 1}] * 3), "holds Struct"),
        (pl.Series([b"a"] * 3), "holds Binary"),
        (np.ones(3, complex), "holds complex128"),
        (np.ones((3, 2)), "has shape (3, 2)"),
        ([1, 2], "has 2 values, but the first column has 3"),
        ({5}, "must be an array or a list"),
        ([1, "two", 3], "row 1: 'two' stands among numbers"),
        (["1.5", "-", "3"], "row 1: '-' is not a number"),
        (["1.5", "2", "3"], "holds numbers as text"),
    ],
)
def test_an_unusable_column_is_refused_only_when_asked_for(read, values, message):
    data = {"y": [1, 2, 3], "x": values}
    assert read(data, {"y": Kind.ANY}) == {"y": [1, 2, 3]}
    with pytest.raises(LeastwiseError, match=re.escape(message)):
        read(data)


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["1", "2"], Kind.LABEL, ["1", "2"]),
        ([7, 8], Kind.TEXT, ["7", "8"]),
        ([7.0, float("nan")], Kind.TEXT, ["7", None]),
        ([True, False], Kind.NUMBER, [1, 0]),
        (["1.5"], Kind.NUMBER, [1.5]),
        ([1, 0], Kind.BOOLEAN, [True, False]),
        (["2024-01-31"], Kind.DATE, [date(2024, 1, 31)]),
        ([float("nan")], Kind.DATE, [None]),
        *[([None], kind, [None]) for kind in Kind],
    ],
)
def test_a_frame_is_read_as_the_model_knows_it(read, values, kind, expected):
    assert read({"x": values}, {"x": kind}) == {"x": expected}


@pytest.mark.parametrize("make", [dict, pl.DataFrame])
def test_a_small_table_is_a_snapshot(make):
    array = np.zeros(5)
    rows = open_source(make({"x": array})).read({"x": Kind.ANY})
    array[:] = 1
    assert rows.held["x"].sum() == 0
    assert rows.verify()


def test_a_large_table_is_not_copied_and_knows_its_rows():
    array = np.arange(600_000.0)
    rows = open_source({"x": array}).read({"x": Kind.ANY})
    batches = list(rows.batches())
    assert all(np.shares_memory(batch.frame["x"].to_numpy(), array) for batch in batches)
    assert [batch.frame.height for batch in batches] == [120_000] * 5
    assert batches[1].place(7) == "row 120007"
    assert not rows.verify()
    last = next(pickle.loads(pickle.dumps(rows.pieces()[-1])).batches())
    assert (last.start, last.place(0)) == (0, f"row {last.frame['x'][0]:.0f}")


def test_a_reading_of_no_columns_still_has_its_rows(save):
    for data in (COLUMNS, save("x\n1\n2\n")):
        assert [batch.frame.height for batch in open_source(data).read({}).batches()] == [2]


@pytest.mark.parametrize("data", [None, np.ones((2, 2)), [], [{"x": 1}], pd.Series([1])])
def test_what_is_not_a_table_is_refused(data):
    with pytest.raises(LeastwiseError, match="mapping"):
        open_source(data)


def test_a_frame_of_more_columns_than_rows_keeps_each_ones_type(read):
    columns = {"g": ["a", None], **{f"x{i}": [i + 0.5, 1.0] for i in range(5)}, "n": [2**60, 1]}
    assert read(pd.DataFrame(columns)) == columns
