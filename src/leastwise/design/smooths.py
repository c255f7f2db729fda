"""The raw columns of an `s()` term: a value at each knot or level, or at each pair of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.design.evaluate import Evaluator
from leastwise.design.knots import Knots
from leastwise.formula.syntax import Name, Node, names_in, unwrapped
from leastwise.frame.levels import MISSING_LEVEL, Levels
from leastwise.frame.rows import RowFilter, Rows
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Group

Margin = Knots | Levels
Values = Floats | pl.Series
"""A margin's variable in some rows: numbers with NaN for gaps, or labels with nulls."""


@dataclass(frozen=True)
class Smooth:
    """One margin for a curve or a shrunk factor, and two for a pair.

    Its cells are numbered with the last margin fastest. A row that a margin cannot place, for an
    unseen level or an unforeseen gap, fills no cell, and so gets the term's average.
    """

    margins: tuple[Margin, ...]

    @cached_property
    def width(self) -> int:
        return math.prod(map(len, self.margins))

    @property
    def is_factor(self) -> bool:
        return len(self.margins) == 1 and isinstance(self.margins[0], Levels)

    @cached_property
    def cells_by_group(self) -> list[Indices]:
        """The cells that make up each group of raw columns."""
        grid = np.arange(self.width).reshape([len(margin) for margin in self.margins])
        return [grid[halves].ravel() for halves in product(*map(_halves, self.margins))]

    @cached_property
    def raw_order(self) -> Indices:
        """Where each cell stands among the term's raw columns."""
        return np.concatenate(self.cells_by_group).argsort()

    def cell_names(self) -> list[str]:
        return list(map(", ".join, product(*map(_cell_names, self.margins))))


def margin_groups(margin: Margin, values: Values) -> list[Group]:
    if isinstance(margin, Levels):
        assert isinstance(values, pl.Series)
        return level_groups(margin, margin.codes_of(values))
    assert isinstance(values, np.ndarray)
    halves = zip(_halves(margin), margin.entries(values), strict=False)
    return [
        Group(codes, len(range(len(margin))[half]), shares, 0) for half, (codes, shares) in halves
    ]


def level_groups(levels: Levels, codes: Indices) -> list[Group]:
    known = None if codes.min(initial=0) >= 0 else (codes >= 0).astype(np.float64)
    return [Group(codes if known is None else codes.clip(0), len(levels), known, 0)]


def joined(margins: Sequence[Sequence[Group]]) -> list[Group]:
    """Return the groups of a smooth from those of its margins."""
    if len(margins) == 1:
        return list(margins[0])
    return [
        Group(
            a.codes * b.cells + b.codes,
            a.cells * b.cells,
            b.values if a.values is None else a.values if b.values is None else a.values * b.values,
            0,
        )
        for a, b in product(*margins)
    ]


def margin_values(evaluator: Evaluator, node: Node, as_levels: bool) -> Values:
    """Evaluate a margin's expression. A gap in any of its columns is a gap in the result."""
    rows, node = evaluator.rows, unwrapped(node)
    if as_levels and isinstance(node, Name):
        return rows.series(node.name)
    complete = RowFilter(tuple(names_in(node)))(rows.batch)
    if complete.kept is None:
        return evaluator.labels(node) if as_levels else dd.rounded(evaluator.numbers(node))
    places = rows.positions - rows.batch.start
    present = np.flatnonzero(np.isin(places, complete.kept, kind="table"))
    within = replace(evaluator, rows=Rows(rows.batch, places[present]), precise=False)
    if as_levels:
        labels = within.labels(node)
        return labels.clear(len(rows)).scatter(present, labels)
    values = np.full(len(rows), np.nan)
    if len(present):
        values[present] = dd.rounded(within.numbers(node))
    return values


def _halves(margin: Margin) -> list[slice]:
    whole = isinstance(margin, Levels) or len(margin) == 1
    return [slice(None)] if whole else [slice(0, None, 2), slice(1, None, 2)]


def _cell_names(margin: Margin) -> list[str]:
    if isinstance(margin, Levels):
        return margin.labels
    return [*map(str, range(1, len(margin.values) + 1)), *([MISSING_LEVEL] if margin.gap else [])]
