"""What each column of a table holds, in one pass and bounded memory."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.frame.labels import without_nan
from leastwise.frame.names import sounds_like_code
from leastwise.frame.rows import RowFilter, as_numbers, count_gaps
from leastwise.passes.runner import Runner
from leastwise.passes.scan import Scan
from leastwise.tables.source import Batch, Kind, Table

_LABELS, _STANDARD_ERRORS = 200, 2.5


@dataclass(frozen=True)
class Profile:
    rows: int
    present: int = 0
    labels: tuple[str, ...] = ()
    """The first few different ones, if it is text."""
    low: float = np.inf
    high: float = -np.inf
    whole: bool = True
    counts: bool = True
    """Whether the values are the rows' own numbers, from 0 or from 1."""
    repeats: int = 0
    """How many labels or whole numbers had come before in their batch."""
    is_sorted: bool = True
    """Whether, in every batch, its numbers look like a sample that was put in order."""

    def __add__(self, other: "Profile") -> "Profile":
        return Profile(
            self.rows + other.rows,
            self.present + other.present,
            tuple(dict.fromkeys(self.labels + other.labels))[:_LABELS],
            min(self.low, other.low),
            max(self.high, other.high),
            self.whole and other.whole,
            self.counts and other.counts,
            self.repeats + other.repeats,
            self.is_sorted and other.is_sorted,
        )

    @property
    def missing(self) -> int:
        return self.rows - self.present

    @property
    def varies(self) -> bool:
        return self.low < self.high or len(self.labels) > 1

    @property
    def is_text(self) -> bool:
        return bool(self.labels)

    @property
    def names_rows(self) -> bool:
        return self.is_text and self.repeats <= 0.1 * self.present


def profiles(table: Table, required: Sequence[str], runner: Runner) -> dict[str, Profile]:
    """Describe every column, in the rows that have all the `required` ones."""
    found = runner.reduce(table, partial(_profiles, table.kinds, RowFilter(tuple(required))))
    return found or dict.fromkeys(table.kinds, Profile(0))


def gap_counts(scan: Scan) -> list[tuple[str, int]]:
    """Return the model's columns that have missing values, with how many, the worst first."""
    names = scan.row_filter.required
    counts = replace(scan, row_filter=RowFilter(())).reduce(partial(count_gaps, names))
    return (+Counter[str](counts)).most_common()


def _profiles(kinds: Mapping[str, Kind], row_filter: RowFilter, batch: Batch) -> dict[str, Profile]:
    rows = row_filter(batch)
    return {
        name: _profile(name, without_nan(rows.series(name)), kind, rows.positions)
        for name, kind in kinds.items()
    }


def _profile(name: str, column: pl.Series, kind: Kind, positions: Indices) -> Profile:
    rows, present = len(column), column.drop_nulls()
    if present.is_empty():
        return Profile(rows, counts=not rows)
    if kind is Kind.TEXT:
        found = present.unique(maintain_order=True)
        labels, repeats = tuple(found.head(_LABELS).to_list()), len(present) - len(found)
        return Profile(rows, len(present), labels, whole=False, counts=False, repeats=repeats)
    values = as_numbers(present)
    whole = kind is Kind.NUMBER and bool((values == values.round()).all())
    counts = whole and any(np.array_equal(values, positions + first) for first in (0, 1))
    low, high = float(values.min()), float(values.max())
    repeats = len(present) - present.n_unique() if whole and sounds_like_code(name) else 0
    return Profile(rows, len(present), (), low, high, whole, counts, repeats, _is_sorted(values))


def _is_sorted(values: Floats) -> bool:
    """A response to a dose may rise at every row too, but by like steps.

    The steps of a sorted sample are exponential, so |a - b|/(a + b) of two neighbours is uniform.
    """
    if len(values) < 3 or not np.isfinite(values).all():
        return len(values) < 3
    steps = np.diff(values)
    if steps.min() < 0 < steps.max():
        return False
    sums = np.abs(steps[1:] + steps[:-1])
    unlike = np.divide(np.abs(np.diff(steps)), sums, out=np.ones(len(sums)), where=sums > 0)
    return bool(unlike.mean() > 0.5 - _STANDARD_ERRORS * np.sqrt(1 / 12 / len(unlike)))
