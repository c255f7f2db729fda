"""What a file of any format gives: blocks of columns as they are stored."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from leastwise.tables.files import File
from leastwise.tables.options import Options
from leastwise.tables.source import Place

HELD_BYTES = 2**25
"""Data up to this size are read once and kept."""


class Block(NamedTuple):
    """Consecutive rows of a part."""

    columns: Sequence[pl.Series]
    height: int
    place: Place


class Part(ABC):
    """One of the files, or the query, that make up a source."""

    name: str
    columns: Sequence[str]
    size: int
    """Its bytes once unpacked. Past HELD_BYTES, any number past that will do."""
    options: Options
    file: File | None = None
    notes: Sequence[str] = ()
    written: bool = False
    """Whether its text is cells that people write, and may stand for numbers or dates."""
    doubts_point: bool = False
    """Whether it is of a form in which 1.200 often means 1200."""
    parsed: bool = False
    """Whether reading it again is slow."""

    @abstractmethod
    def blocks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[Block]:
        """Yield the columns named, in at least one block, cut alike whichever they are.

        Those in `numeric` may come as numbers where all their cells are plain ones.
        """

    def count(self) -> int:
        """Return the number of rows."""
        return sum(block.height for block in self.blocks([]))

    def pieces(self) -> Sequence["Part"]:
        """Cut the part into consecutive ones that can be read on their own."""
        return [self]
