"""Parts of a table, chosen as it is read, so that no file is copied."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, Mask
from leastwise.design.levels import as_labels
from leastwise.design.rows import as_numbers
from leastwise.errors import LeastwiseError, counted, is_number
from leastwise.passes.folds import PAGE_ROWS, FoldRule, Shuffle, Stream, period_ends, require_times
from leastwise.passes.runner import Runner
from leastwise.tables.filtered import Filtered
from leastwise.tables.source import Batch, Conventions, Kind, Source, Table, nameless, row_place


class Part(Source):
    """Some rows of a table, usable wherever `data` is."""

    def __init__(self, whole: Source, choose: Callable[[Batch], Mask], rows: int) -> None:
        self._whole, self._choose, self._rows = whole, choose, rows
        self.name, self.paths = f"a part of {whole.name}", whole.paths
        self.columns, self.index_columns = whole.columns, whole.index_columns

    def __len__(self) -> int:
        return self._rows

    def __repr__(self) -> str:
        return f"<{counted(self._rows, 'row')} of {self._whole.name}>"

    @cached_property
    def row_labels(self) -> pl.Series | None:
        if (labels := self._whole.row_labels) is None:
            return None
        return labels.filter(self._choose(Batch(labels.to_frame(), 0, row_place)))

    def read(self, wanted: Mapping[str, Kind]) -> Table:
        return Filtered(self._whole.read(wanted), self._choose)

    def read_like(self, kinds: Mapping[str, Kind], conventions: Mapping[str, Conventions]) -> Table:
        return Filtered(self._whole.read_like(kinds, conventions), self._choose)

    def collect(self) -> pl.DataFrame:
        """Return the rows as a frame."""
        kinds = dict.fromkeys(self.columns, Kind.LABEL)
        table = self._whole.read(kinds)
        if measured := [name for name in kinds if _only_padded(self._whole, table, name)]:
            table = self._whole.read(kinds | dict.fromkeys(measured, Kind.NUMBER))
        batches = Filtered(table, self._choose).batches()
        return pl.concat([batch.frame for batch in batches], how="vertical_relaxed")


def _only_padded(source: Source, table: Table, name: str) -> bool:
    """Tell measurements such as 2.50 and 3.1 from codes, which would merge as numbers."""
    if table.kinds[name] is not Kind.TEXT or not source.paths:
        return False
    seen = []
    for batch in table.batches():
        cells = nameless(batch.frame[name]).drop_nulls().unique()
        if (
            cells.dtype != pl.String
            or not cells.str.contains(r"^-?(0|[1-9]\d{0,14})(\.\d+)?$").all()
        ):
            return False
        seen.append(cells)
    cells = pl.concat(seen).unique()
    return cells.str.contains(r"\.\d+0$").any() and cells.cast(pl.Float64).n_unique() == len(cells)


@dataclass(frozen=True)
class _Lottery:
    """Deals each page of items to the parts in their exact proportions, in a random order."""

    edges: tuple[float, ...]
    items: int
    seed: int

    def draw(self, start: int, stop: int) -> Indices:
        ranks = Shuffle(self.items, (self.seed, Stream.SPLIT)).ranks(start, stop)
        first = ranks - ranks % PAGE_ROWS
        shares = (ranks - first + 0.5) / np.minimum(PAGE_ROWS, self.items - first)
        return np.searchsorted(self.edges, shares)


def split(source: Source, shares: Any, rule: FoldRule) -> tuple[Part, ...]:
    seed, groups, time = rule.seed, rule.groups, rule.time
    if time is not None and seed:
        raise LeastwiseError("the order of time is not random, so it takes no seed.")
    valid = isinstance(shares, Sequence | np.ndarray) and len(shares) in (2, 3)
    if not (valid and all(is_number(s) and s > 0 for s in shares) and abs(sum(shares) - 1) < 1e-9):
        raise LeastwiseError(
            f"give two or three positive shares that add up to 1, as (0.8, 0.2); got {shares!r}."
        )
    edges = tuple(accumulate(shares[:-1]))
    if groups is None and time is None:
        rows = source.read({source.columns[0]: Kind.VERBATIM}).count()
        draw: Callable[[int, int], Any] = _Lottery(edges, rows, seed).draw
    else:
        table = source.read({str(groups or time): Kind.LABEL})
        by_row = _by_group(table, edges, seed) if time is None else _by_time(table, time, edges)
        rows, draw = len(by_row), lambda start, stop: by_row[start:stop]
    sizes = np.zeros(len(shares), np.intp)
    for start in range(0, rows, PAGE_ROWS):
        sizes += np.bincount(draw(start, min(start + PAGE_ROWS, rows)), minlength=len(shares))
    if not sizes.all():
        units = "groups" if groups else "times" if time else "rows"
        raise LeastwiseError(
            f"there are too few {units} for the share "
            f"{shares[int(sizes.argmin())]:g} to get one. Give it more."
        )
    return tuple(Part(source, partial(_in_part, draw, i), int(n)) for i, n in enumerate(sizes))


def _by_group(table: Table, edges: tuple[float, ...], seed: int) -> Any:
    """Return each row's part, in a byte. Rows with no label count as one group."""
    seen = [as_labels(batch.frame.to_series()).unique() for batch in table.batches()]
    labels = pl.concat(seen).unique().sort() if seen else pl.Series()
    parts = _Lottery(edges, len(labels), seed).draw(0, len(labels)).astype(np.int8)
    found = (labels.search_sorted(as_labels(b.frame.to_series()), "left") for b in table.batches())
    return np.concatenate([parts[:0], *(parts[index.to_numpy()] for index in found)])


def _by_time(table: Table, column: str, edges: tuple[float, ...]) -> Any:
    """Return each row's part, in a byte: the earliest rows are in the first."""
    require_times(table, column)

    def times() -> Iterator[Floats]:
        return (as_numbers(nameless(batch.frame[column])) for batch in table.batches())

    if not table.count() or any(np.isnan(some).any() for some in times()):
        raise LeastwiseError(
            f"column {column!r} has gaps, and such rows are neither earlier nor later. "
            "Leave them out first."
        )
    ends = period_ends(table, Runner(), column, edges)
    return np.concatenate([np.searchsorted(ends, some).astype(np.int8) for some in times()])


def _in_part(draw: Callable[[int, int], Any], part: int, batch: Batch) -> Mask:
    return np.asarray(np.equal(draw(batch.start, batch.start + batch.frame.height), part))
