import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leastwise.tables.formats import columnar
from leastwise.tables.opening import open_source
from leastwise.tables.source import Kind

ORDER = ["low", "mid", "high"]
VALUES = ["high", None, "low", "mid"] * 500


def column(data):
    rows = open_source(data).read({"g": Kind.ANY})
    return pl.concat(batch.frame["g"] for batch in rows.batches())


def dictionary(codes, levels, *, ordered):
    return pa.DictionaryArray.from_arrays(codes, levels, ordered=ordered)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("rows", [4, len(VALUES)])
def test_pandas_categories_keep_their_order_wherever_they_are_put(
    streaming, monkeypatch, tmp_path, rows, ordered
):
    monkeypatch.setattr(columnar, "batch_rows", lambda width: 701)
    monkeypatch.setattr(columnar, "_WINDOW_CELLS", 1)
    frame = pd.DataFrame({"y": 1.0, "g": pd.Categorical(VALUES[:rows], ORDER, ordered=ordered)})
    frame.to_parquet(parquet := tmp_path / "a.parquet", row_group_size=300)
    frame.to_feather(arrow := tmp_path / "a.arrow", chunksize=300)
    for data in (pa.table(frame), parquet, arrow, [parquet, arrow]):
        assert column(data).dtype == pl.Enum(ORDER)
        assert column(data).to_list()[:rows] == VALUES[:rows]


def test_an_arrow_dictionary_keeps_its_order_only_if_it_is_ordered(tmp_path):
    for ordered, dtype in [(True, pl.Enum(ORDER)), (False, pl.Categorical())]:
        values = dictionary([2, 0], ORDER, ordered=ordered)
        pq.write_table(pa.table({"g": values}), path := tmp_path / f"{ordered}.parquet")
        for data in ({"g": values}, {"g": pd.arrays.ArrowExtensionArray(values)}, path):
            assert column(data).dtype == dtype
            assert column(data).to_list() == ["high", "low"]


def test_a_later_row_group_may_bring_new_categories(tmp_path):
    tables = [pa.table({"g": dictionary([0], [level], ordered=True)}) for level in ORDER]
    with pq.ParquetWriter(path := tmp_path / "a.parquet", tables[0].schema) as writer:
        for table in tables:
            writer.write_table(table)
    assert column(path).dtype == pl.Enum(ORDER)
    assert column(path).to_list() == ORDER
