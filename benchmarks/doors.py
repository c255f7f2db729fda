"""Workloads for the other ways in: the scikit-learn estimator, and each kind of table."""

import tempfile
from functools import partial
from pathlib import Path

import polars as pl
from timing import best
from workloads import arrays, table

import leastwise as lw


def estimator():
    from sklearn.linear_model import Ridge

    from leastwise.sklearn import Regressor

    X, y = arrays(table(10**6, 20))
    ours, theirs = Regressor().fit(X, y), Ridge().fit(X, y)
    for label, method, arguments in [
        ("estimator fit: row-major 1,000,000 × 20", "fit", (X, y)),
        ("estimator predict: the same", "predict", (X,)),
        ("one row: the same", "predict", (X[:1],)),
    ]:
        mine, peer = (best(partial(getattr(one, method), *arguments)) for one in (ours, theirs))
        yield label, mine, {"scikit-learn's Ridge": peer}


def doors():
    """Each door beside the same fit from a Polars frame, plus Polars' own reading of a file."""
    for rows, columns in (100, 5), (10**6, 20):
        frame = table(rows, columns)
        plain = best(partial(lw.fit, "y ~ .", frame))
        with tempfile.TemporaryDirectory() as folder:
            frame.write_csv(csv := Path(folder, "data.csv"), float_precision=7)
            frame.write_parquet(parquet := Path(folder, "data.parquet"))
            for door, data, read in [
                ("pandas", frame.to_pandas(), None),
                ("NumPy", {column.name: column.to_numpy() for column in frame}, None),
                ("CSV", csv, pl.read_csv),
                ("Parquet", parquet, pl.read_parquet),
            ]:
                floor = plain + (best(partial(read, data)) if read else 0)
                seconds = best(partial(lw.fit, "y ~ .", data))
                yield f"from {door}: {rows:,} × {columns}", seconds, {"by way of Polars": floor}


WORKLOADS = {"estimator": estimator, "doors": doors}
