"""Some of a table's rows, chosen as it is read."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import polars as pl

from leastwise.arrays import Mask
from leastwise.tables.source import Batch, Table, place_among


class Filtered(Table):
    """The rows of a table that `choose` marks, numbered afresh."""

    def __init__(self, whole: Table, choose: Callable[[Batch], Mask], offset: int = 0) -> None:
        self.whole, self.choose, self.offset = whole, choose, offset
        self.kinds, self.notes, self.parsed = whole.kinds, whole.notes, whole.parsed
        self.conventions, self.private = whole.conventions, whole.private
        self._batches: list[Batch] | None = None
        if whole.held is not None:
            self._batches = list(self.batches())
            self.held = pl.concat([whole.held.clear(), *(batch.frame for batch in self._batches)])

    def batches(self) -> Iterator[Batch]:
        if self._batches is not None:
            yield from self._batches
            return
        start = 0
        for batch in self.whole.batches():
            marks = self.choose(Batch(batch.frame, self.offset + batch.start, batch.place))
            if len(kept := np.flatnonzero(marks)):
                place = partial(place_among, batch.place, kept)
                yield Batch(batch.frame.filter(marks), start, place)
                start += len(kept)

    def count(self) -> int:
        return sum(batch.frame.height for batch in self.batches())

    def pieces(self) -> Sequence[Table]:
        pieces = self.whole.pieces()
        offsets = accumulate((piece.count() for piece in pieces[:-1]), initial=self.offset)
        return [Filtered(piece, self.choose, at) for piece, at in zip(pieces, offsets, strict=True)]

    def verify(self) -> bool:
        return self.whole.verify()
