import lzma
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastwise as lw
from leastwise.tables.opening import open_source
from leastwise.tables.source import Kind


@pytest.mark.parametrize("rows", [20, 3_000])
def test_a_query_that_shuffles_is_run_once(streaming, rows):
    runs = []

    def shuffled(frame):
        runs.append(len(frame))
        return frame.sample(fraction=1, shuffle=True, seed=len(runs))

    source = open_source(pl.LazyFrame({"a": range(rows), "b": range(rows)}).map_batches(shuffled))
    a, b = (source.read({name: Kind.ANY}) for name in "ab")
    pieces = pickle.loads(pickle.dumps(b.pieces()))
    first = [value for batch in a.batches() for value in batch.frame["a"]]
    assert [v for piece in pieces for batch in piece.batches() for v in batch.frame["b"]] == first
    assert runs == [rows]


def test_series_are_paired_by_their_indexes(read):
    a, b = pd.Series([1, 2, 3], [*"xyz"]), pd.Series([30, 10], [*"zx"], dtype="Int64")
    assert read({"a": a, "b": b}) == {"a": [1, 2, 3], "b": [10, None, 30]}
    for more in ([1, 2, 3], pd.Series([1, 2, 3], [*"xxz"])):
        with pytest.raises(lw.LeastwiseError, match="different indexes"):
            read({"a": a, "b": a[::-1], "c": more})


def test_masked_values_of_a_structured_array_are_gaps(read):
    rows = np.ma.array([(1, 2), (3, 4)], mask=[(0, 1), (0, 0)], dtype=[("a", float), ("b", int)])
    assert read(rows) == {"a": [1, 3], "b": [None, 4]}


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/a.commit", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
@pytest.mark.parametrize("path", ["", "t", "t/data", "t/data/*.csv", "**/*.csv"])
def test_a_table_with_a_log_is_refused_by_name_from_any_side(save, tmp_path, log, name, path):
    save("{}", f"t/{log}")
    save("y\n1\n", "t/data/a.csv")
    with pytest.raises(lw.LeastwiseError, match=name):
        open_source(tmp_path / path)


def test_each_file_of_a_folder_is_read_once_or_named(save, tmp_path):
    save("y\n1\n", "t/a.csv")
    save(lzma.compress(b"y\n2\n"), "t/b.csv.xz")
    save("y\n3\n", "t/c.dat")
    save("y\n4\n", "elsewhere/part")
    for name in ("README", "notes.txt", "_old.csv", "_SUCCESS", ".a.csv.crc"):
        save("some words\nand more\n", f"t/{name}")
    for link, target in {"d": "elsewhere", "latest": "elsewhere", "loop": "t"}.items():
        (tmp_path / "t" / link).symlink_to(tmp_path / target)
    table = open_source(tmp_path / "t").read({"y": Kind.ANY})
    assert table.held["y"].to_list() == [1, 2, 3, 4]
    assert table.notes[0].endswith(": README, _old.csv, notes.txt.")


def test_a_part_in_a_format_that_cannot_be_read_is_refused(save, tmp_path):
    save("y\n1\n", "a.csv")
    save(b"\x28\xb5\x2f\xfd", "b.csv.zst")
    with pytest.raises(lw.LeastwiseError, match=r"b\.csv\.zst is packed with zstd"):
        open_source(tmp_path)


@pytest.mark.parametrize("path", ["", "*/*.csv", "**/*.csv", "g=*"])
def test_only_folders_below_the_path_given_become_columns(read, save, tmp_path, path):
    for value in ("NA", "__HIVE_DEFAULT_PARTITION__", "a%2Fb"):
        save("y\n1\n", f"run=7/g={value}/0.csv")
    assert read(tmp_path / "run=7" / path) == {"y": [1, 1, 1], "g": ["NA", None, "a/b"]}


def test_a_folders_name_never_replaces_a_column(read, save, tmp_path):
    save("dose\n1.5\n", "dose=5/0.csv")
    assert read(tmp_path) == {"dose": [1.5]}
