"""What a file of any format gives: blocks of columns as they are stored."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import polars as pl

from leastwise.tables.files import File
from leastwise.tables.options import Options
from leastwise.tables.source import Place

Item = TypeVar("Item")

HELD_BYTES = 2**25
"""Data up to this size are read once and kept."""


class Block(NamedTuple):
    """Consecutive rows of a part."""

    columns: Sequence[pl.Series]
    height: int
    place: Place


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Make the next item on another thread while this one is used."""
    with ThreadPoolExecutor(1) as worker:
        coming = worker.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = worker.submit(next, items, None)
            yield item


class Part(ABC):
    """One of the files, or the query, that make up a source."""

    name: str
    columns: Sequence[str]
    size: int
    """Its bytes once unpacked. Past HELD_BYTES, any number past that will do."""
    options: Options
    ignored: Collection[str] = ()
    """The options that mean nothing to its format."""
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

    def whole(self, columns: Sequence[str]) -> Iterator[Block]:
        """Yield a small part's columns in as few blocks as it can."""
        return self.blocks(columns)

    def notes_on(self, columns: Collection[str]) -> Sequence[str]:
        """Return what the user must know about how the file and these columns were read."""
        return self.notes

    def count(self) -> int:
        """Return the number of rows."""
        return sum(block.height for block in self.blocks([]))

    def pieces(self) -> Sequence["Part"]:
        """Cut the part into consecutive ones that can be read on their own."""
        return [self]
