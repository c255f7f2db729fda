"""What a file of any format gives: blocks of columns as they are stored."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple, TypeVar

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.tables.cells.numerals import Notation
from leastwise.tables.cells.readings import Reading
from leastwise.tables.files import File
from leastwise.tables.options import FileOptions
from leastwise.tables.source import Kind, Place

Item = TypeVar("Item")

HELD_BYTES = 2**25
"""Data up to this size are read once and kept."""
UNKNOWN_SIZE = 2**62


class RawBlock(NamedTuple):
    """Consecutive rows of a part."""

    columns: Sequence[pl.Series]
    height: int
    place: Place


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Make the next item on another thread while this one is used.

    Many callers want only the first, so nothing is made ahead of that one.
    """
    yield from islice(items, 1)
    with ThreadPoolExecutor(1) as worker:
        coming = worker.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = worker.submit(next, items, None)
            yield item


@contextmanager
def failing_as(name: str) -> Iterator[None]:
    """Pass on what Polars or pyarrow says about data that it cannot read."""
    try:
        yield
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        NotImplementedError,
        OSError,
        TypeError,
        ValueError,
    ) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise LeastwiseError(f"cannot read {name}: {reason}.") from error


class FilePart(ABC):
    """One of the files, or the query, that make up a source."""

    name: str
    columns: Sequence[str]
    size: int
    """Its bytes once unpacked. UNKNOWN_SIZE, if only reading them all would tell."""
    options: FileOptions
    ignored: Collection[str] = ()
    """The options that mean nothing to its format."""
    file: File | None = None
    notes: Sequence[str] = ()
    written: bool = False
    """Whether its text is cells that people write, and may stand for numbers or dates."""
    separator: str | None = None
    index_columns: Sequence[str] = ()
    """Those that it says only name the rows."""
    parsed: bool = False
    """Whether reading it again is slow."""
    case_weight: str | None = None
    """The column by which the program that saved it was weighting the rows."""

    @abstractmethod
    def blocks(self, columns: Sequence[str], numeric: Collection[str] = ()) -> Iterator[RawBlock]:
        """Yield the columns named, in at least one block, cut alike whichever they are.

        Those in `numeric` may come as numbers where all their cells are plain ones.
        """

    def exclude_summaries(self) -> None:  # noqa: B027
        """Leave out its summary rows from now on, or refuse them if `total` does not say to.

        A text file or a sheet sees to that as it splits its cells, before their kinds are known.
        """

    def reading(self, column: str, kind: Kind) -> Reading:
        """Return what is known about how to read a column, before any cell is seen."""
        options = self.options
        decimal = options.decimal or {",": ".", ".": ","}.get(options.thousands or "")
        notation = Notation(decimal, options.thousands)
        return Reading(
            column,
            kind,
            self.written,
            options.missing_of(column),
            notation,
            self.separator,
            order=options.dates,
        )

    def may_have_decimal_commas(self) -> bool:
        """Tell cheaply whether it is worth looking through all the cells for one."""
        return self.written

    def whole(self, columns: Sequence[str], numeric: Collection[str]) -> Iterator[RawBlock]:
        """Yield a small part's columns in as few blocks as it can.

        Those in `numeric` may come as numbers, if no other reading of their cells is possible.
        """
        return self.blocks(columns)

    def count(self) -> int:
        """Return the number of rows."""
        return sum(block.height for block in self.blocks([]))

    def pieces(self) -> Sequence["FilePart"]:
        """Cut the part into consecutive ones that can be read on their own."""
        return [self]
