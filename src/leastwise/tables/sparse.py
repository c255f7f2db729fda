"""A SciPy sparse matrix as a table. Only one short batch of it is ever dense."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.frames import framed
from leastwise.tables.opening import open_source
from leastwise.tables.source import (
    Batch,
    Kind,
    Known,
    Place,
    Source,
    Table,
    even_cuts,
    row_place,
    shifted,
)

_BATCH_CELLS = 2**22


class SparseSource(Source):
    name = "the data"

    def __init__(self, matrix: Any, names: Sequence[str], others: Mapping[str, Any]) -> None:
        """`names` are those of the matrix's columns. `others` may hold the response and weights."""
        from scipy import sparse

        self._matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        self._matrix.sum_duplicates()
        if not np.isfinite(self._matrix.data).all():
            raise LeastwiseError("the sparse matrix has gaps or infinite values. Mend them.")
        self._places = {name: place for place, name in enumerate(names)}
        self._others = open_source(others)
        self.columns = [*names, *others]

    def read(self, wanted: Mapping[str, Kind], known: Known = None) -> Table:
        places = {name: self._places.get(self.find(name)) for name in wanted}
        own = {name: place for name, place in places.items() if place is not None}
        others = self._others.read({name: wanted[name] for name in wanted if name not in own})
        held = others.held if len(own) < len(wanted) else framed([], self._matrix.shape[0])
        assert held is not None
        kinds = dict.fromkeys(own, Kind.NUMBER) | dict(others.kinds)
        return SparseTable(self._matrix[:, list(own.values())], list(own), held, kinds)


@dataclass(eq=False)
class SparseTable(Table):
    matrix: Any
    names: list[str]
    others: pl.DataFrame
    kinds: Mapping[str, Kind]
    place: Place = row_place

    def batches(self) -> Iterator[Batch]:
        for start, length in even_cuts(self.count(), _BATCH_CELLS // (len(self.names) + 1) + 1):
            dense = self.matrix[start : start + length].toarray(order="F").T
            floats = dict(zip(self.names, dense, strict=True))
            columns = [*map(pl.Series, self.names, dense), *self.others.slice(start, length)]
            yield Batch(framed(columns, length), start, shifted(self.place, start), floats)

    def count(self) -> int:
        return int(self.matrix.shape[0])

    def verify(self) -> bool:
        return True
