"""The raw columns of some rows, term by term."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.evaluate import Evaluator
from leastwise.design.layout import Layout, TermLayout, subject
from leastwise.design.repairs import Repairs, gaps_in
from leastwise.design.smooths import (
    Margin,
    Smooth,
    joined,
    level_groups,
    margin_groups,
    margin_values,
)
from leastwise.design.surfaces import Surface
from leastwise.formula.functions import BASES, MISSING, margins_of
from leastwise.formula.syntax import Call, Name, Node, names_in, spelled
from leastwise.frame.labels import without_nan
from leastwise.frame.levels import Levels
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns, Combinations, Group
from leastwise.moments.double_double import Real


class GroupColumns(NamedTuple):
    """Some rows' part in a shrunk factor."""

    codes: Indices
    """Each row's level, or -1 for a new one."""
    values: Floats
    """A row for the intercept and for each slope."""


class Builder:
    """It evaluates once each variable that is not `stated`."""

    def __init__(
        self, raw: Evaluator, repairs: Repairs, stated: Mapping[Node, Sequence[Real]]
    ) -> None:
        self.raw, self.repairs = raw, repairs
        self.evaluator = replace(raw, rows=repairs(raw.rows)) if repairs.fills else raw
        self.dense: list[Real] = []
        self.groups: list[Group] = []
        self._numeric = dict(stated)
        self._codes: dict[Node, Indices] = {}
        self._margins: dict[tuple[Node, Margin], list[Group]] = {}

    def add(self, term: TermLayout, family: int) -> None:
        if term.bare is not None:
            self.dense.append(self.evaluator.column(term.bare))
            return
        if term.smooth is not None:
            groups = joined(self._sides(term.variables[0], term.smooth))
            if term.slopes is not None:
                slopes = self._slopes(term.slopes)
                slopes *= 1.0 if groups[0].values is None else dd.rounded(groups[0].values)
                groups = [replace(groups[0], values=values) for values in slopes]
            for group in groups:
                # No two share their codes, and terms' own families count from 0.
                self.groups.append(replace(group, family=-2 - len(self.groups)))
            return
        if term.surface is not None:
            self.dense += list(term.surface.columns(self._sides(term.variables[0], term.surface)))
            return
        numeric = [self.numeric(node) for node in term.variables if node not in term.factors]
        values = reduce(self.multiplied, numeric) if numeric else None
        if not term.factors:
            self.dense += values or ()
            return
        codes, blends = self.cells(term)
        if term.grouped:
            each: Sequence[Real | None] = [None] if values is None else values
            self.groups += [Group(codes, term.cells, value, family, blends) for value in each]
            return
        indicators = (codes == np.arange(term.cells)[:, None]).astype(np.float64)
        if blends is not None:
            indicators = np.vstack([np.eye(term.cells), blends]).T.take(codes, axis=1)
        if values is None:
            self.dense += list(indicators)
        else:
            self.dense += [dd.rescaled(value, cell) for value in values for cell in indicators]

    def group_columns(self, term: TermLayout) -> GroupColumns:
        assert term.smooth is not None
        [[levels]] = self._sides(term.variables[0], term.smooth)
        codes = levels.codes
        if levels.values is not None:
            codes = np.where(dd.rounded(levels.values), codes, -1)
        if term.slopes is None:
            return GroupColumns(codes, np.ones((1, len(codes))))
        return GroupColumns(codes, self._slopes(term.slopes))

    def multiplied(self, left: Sequence[Real], right: Sequence[Real]) -> Sequence[Real]:
        lift = dd.extended if self.evaluator.precise else dd.rounded
        with np.errstate(over="ignore", invalid="ignore"):
            return [lift(a) * b for b in right for a in left]

    def cells(self, term: TermLayout) -> tuple[Indices, Floats | None]:
        """Return each row's cell, and the blends of cells that are numbered after them."""
        each = [self.codes(factor) for factor in term.factors]
        sizes = [len(self.raw.states[factor]) for factor in term.factors]
        codes = each[-1]
        for own, size in zip(each[-2::-1], sizes[-2::-1], strict=True):
            codes = codes * size + own
        if not self.repairs.shares or all(own.min(initial=0) >= 0 for own in each):
            return codes, None
        new = np.flatnonzero(np.min(each, axis=0) < 0)
        kinds, which = np.unique(np.array(each)[:, new].T, axis=0, return_inverse=True)
        codes, blends = codes.copy(), np.ones((len(kinds), 1))
        codes[new] = term.cells + which
        for factor, own, size in zip(term.factors, kinds.T[:, :, None], sizes, strict=True):
            parts = np.where(own < 0, self.repairs.shares[factor], own == np.arange(size))
            blends = (parts[:, :, None] * blends[:, None, :]).reshape(len(kinds), -1)
        return codes, blends

    def labels(self, factor: Node) -> pl.Series:
        """A column's own gaps are kept, to be a level. An expression sees them filled."""
        source = subject(factor)
        return (self.raw if isinstance(source, Name) else self.evaluator).labels(source)

    def codes(self, factor: Node) -> Indices:
        """Return each row's level, or -1 where the repairs let an unseen one pass."""
        if factor not in self._codes:
            source, levels, rows = subject(factor), self.raw.states[factor], self.raw.rows
            if isinstance(source, Name) and not rows.batch.stated:
                codes = rows.codes(levels, source.name)
            else:
                codes = levels.codes_of(self.labels(factor))
            if self.repairs.unseen == "refuse" and codes.min(initial=0) < 0:
                labels = without_nan(self.labels(factor))
                if len(new := np.flatnonzero((codes < 0) & labels.is_not_null().to_numpy())):
                    name = source.name if isinstance(source, Name) else spelled(source)
                    raise levels.refusal(name, rows.place(new[0]), labels.gather(new[:1]))
            self._codes[factor] = codes
        return self._codes[factor]

    def numeric(self, node: Node) -> Sequence[Real]:
        if node not in self._numeric:
            if isinstance(node, Call) and node.function in BASES:
                self._numeric[node] = self.evaluator.basis(node)
            elif isinstance(node, Call) and node.function == MISSING:
                self._numeric[node] = [gaps_in(self.raw.rows, *names_in(node)).astype(np.float64)]
            else:
                self._numeric[node] = [self.evaluator.numbers(node)]
        return self._numeric[node]

    def squares(self, weights: Floats | None) -> Floats:
        """Return the weighted sum of squares of each raw column made."""
        each = 1.0 if weights is None else weights
        sums = [[np.sum(each * dd.rounded(x) ** 2)] for x in self.dense]
        for group in self.groups:
            assert group.values is not None
            sums.append(
                [*np.bincount(group.codes, each * dd.rounded(group.values) ** 2, group.cells)]
            )
        return np.concatenate(sums)

    def _slopes(self, layout: Layout) -> Floats:
        """Return a row of values for each coded column."""
        inner = Builder(replace(self.raw, precise=False), self.repairs, {})
        for family, term in enumerate(layout.terms):
            inner.add(term, family)
        dense = [*inner.dense, np.zeros(len(self.raw.rows))]
        coded = layout.coding.on_raw(np.eye(len(layout.names) + 1, len(layout.names)))
        columns = Columns(dense, np.zeros(len(dense)), inner.groups)
        return columns.times(Combinations(coded, np.ones(len(coded))))

    def _sides(self, node: Node, smooth: Smooth | Surface) -> list[list[Group]]:
        sides = list(zip(margins_of(node), smooth.margins, strict=True))
        for side in set(sides) - self._margins.keys():
            self._margins[side] = self._margin_groups(subject(side[0]), side[1])
        return [self._margins[side] for side in sides]

    def _margin_groups(self, source: Node, margin: Margin) -> list[Group]:
        if isinstance(margin, Levels) and isinstance(source, Name):
            return level_groups(margin, self.raw.rows.codes(margin, source.name))
        return margin_groups(margin, margin_values(self.raw, source, isinstance(margin, Levels)))
