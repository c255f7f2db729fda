"""A recipe whose coded columns are what some absorbed factors leave of another's.

The factors' levels are further raw columns, and the coding takes each level's effect from each
column. So the model is one without an intercept, and its matrices have a row for each term's
columns alone, however many levels there are.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, Mask
from leastwise.caching import cached_property
from leastwise.design.layout import Layout
from leastwise.design.recipe import CONNECTED, Recipe
from leastwise.frame.level_index import LevelIndex
from leastwise.frame.levels import UnseenLevel
from leastwise.frame.rows import RowFilter, Rows
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns, Group
from leastwise.moments.double_double import DoubleDouble, Real
from leastwise.moments.gram import Coding, Traits
from leastwise.tables.source import Batch

Names = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Factor:
    """Its cells are its levels, then their average, then one whose effect is unknown."""

    index: LevelIndex
    weights: Floats
    """Of each level's rows; 0 if they were dropped."""
    effects: Real
    """The levels by the shifted coded columns."""
    relation: Floats | None = None
    """Where levels are not all connected: effects that sum to 0 in each row that is determined."""

    @property
    def name(self) -> str:
        return ":".join(self.index.names)

    @cached_property
    def shares(self) -> Floats:
        return np.asarray(self.weights / self.weights.sum())

    def codes(self, rows: Rows, unseen: str) -> Indices:
        codes, average, unknown = self.index.codes(rows), len(self.index), len(self.index) + 1
        if codes.min(initial=0) >= 0:
            return codes
        if unseen == "refuse":
            row = int(codes.argmin())
            raise UnseenLevel(
                f"{self.name!r}, {rows.place(row)}: the level {self.index.label_of(rows, row)!r} "
                "was not in the training data."
            )
        return np.where(codes >= 0, codes, average if unseen == "average" else unknown)

    def in_cells(self, values: Real, average: Floats | float = 0.0) -> Real:
        """Extend rows of values for the levels to all the cells."""
        others = np.full((len(values), 2), np.nan)
        others[:, 0] = average
        cells = dd.joined(values, others)
        cells[:, np.flatnonzero(self.weights == 0)] = np.nan
        return cells

    def effects_of(self, combinations: Real) -> Real:
        """Return a row of the levels' effects for each combination of the coded columns."""
        if not isinstance(combinations, DoubleDouble):
            # In one layout, so that a saved model predicts to the same last bit.
            return combinations.T.copy() @ np.ascontiguousarray(dd.rounded(self.effects).T)
        scaling = dd.power_of_two_above(np.abs(dd.rounded(self.effects)).max(axis=0))
        unit = dd.rescaled(self.effects, 1 / scaling)
        return dd.precise_matmul(unit, dd.rescaled(combinations, scaling[:, None])).T


@dataclass(frozen=True, kw_only=True)
class AbsorbedRecipe(Recipe):
    plain_layout: Layout
    factors: Sequence[Factor]
    """The widest first."""

    @classmethod
    def of(cls, plain: Recipe, factors: Sequence[Factor], absorbed: Names) -> "AbsorbedRecipe":
        """`plain` has an intercept, and `absorbed` names the factors in the formula's order."""
        layout, coding = plain.layout, plain.layout.coding
        within = _WithinCoding(coding.raw_width, coding.picks[1:], plain=coding, factors=factors)
        terms = [
            replace(term, columns=range(term.columns.start - 1, term.columns.stop - 1))
            for term in layout.terms
        ]
        own = _fields(
            plain,
            formula=replace(plain.formula, intercept=False, absorbed=absorbed),
            layout=replace(layout, terms=terms, names=layout.names[1:], coding=within),
        )
        return cls(**own, plain_layout=layout, factors=factors)

    @property
    def absorbed(self) -> Sequence[LevelIndex]:
        return [factor.index for factor in self.factors]

    @property
    def order(self) -> Names:
        """The factors as the formula lists them."""
        return self.formula.absorbed

    @cached_property
    def plain(self) -> Recipe:
        """Of the same terms with an intercept, and nothing absorbed."""
        formula = replace(self.formula, intercept=True, absorbed=())
        return Recipe(**_fields(self, formula=formula, layout=self.plain_layout))

    @property
    def offered(self) -> Recipe:
        formula = replace(self.plain.formula, absorbed=self.order)
        return self.with_instruments or replace(self.plain, formula=formula)

    def only(self, terms: Sequence[int]) -> "AbsorbedRecipe":
        own = self.coded_columns_of(terms)
        factors = [replace(one, effects=one.effects[:, own]) for one in self.factors]
        return self.of(self.plain.only(terms), factors, self.order)

    def has_new_level(self, rows: Rows) -> Mask:
        new = self.plain.has_new_level(rows)
        for index in self.absorbed if self.repairs.unseen == "average" else ():
            new |= index.codes(rows) < 0
        return new

    @cached_property
    def traits(self) -> Traits:
        traits = self.plain.traits.take(np.arange(1, len(self.names) + 2))
        return replace(traits, shift=np.zeros_like(traits.shift), whole=np.zeros_like(traits.whole))

    def with_intercept(self) -> Recipe:
        """The factors span one already."""
        return self

    def columns(self, rows: Rows, precise: bool, response: bool = True) -> Columns:
        columns, first = self.plain.columns(rows, precise, response), len(self.layout.terms)
        codes = [factor.codes(rows, self.repairs.unseen) for factor in self.factors]
        if self.level_relations:
            total = sum(one[own] for one, own in zip(self.level_relations, codes, strict=True))
            codes[0] = np.where(np.abs(total) < CONNECTED, codes[0], len(self.factors[0].index) + 1)
        families = enumerate(zip(self.factors, codes, strict=True), first)
        levels = [Group(own, len(f.index) + 2, None, family) for family, (f, own) in families]
        return replace(columns, groups=[*columns.groups, *levels])

    def level_effects(self, residual_weights: Real) -> pl.DataFrame:
        """Return `factor, level, estimate`. The first factor in the formula holds the constant."""
        by_names, tables = {factor.index.names: factor for factor in self.factors}, []
        constant = dd.dot(self.plain.traits.shift[1:], residual_weights[:, 0])
        for factor in map(by_names.__getitem__, self.formula.absorbed):
            estimates = dd.rounded(factor.effects_of(residual_weights) + constant)[0] + 0.0
            columns = {"factor": factor.name, "level": factor.index.labels(), "estimate": estimates}
            tables.append(pl.DataFrame(columns).filter(factor.weights > 0))
            constant = 0.0
        return pl.concat(tables)

    def own_filter(self, row_filter: RowFilter) -> RowFilter:
        return WithoutSingletons.of(row_filter, [(f.index, f.weights > 0) for f in self.factors])

    @cached_property
    def level_relations(self) -> list[Floats]:
        known = [(one, one.relation) for one in self.factors if one.relation is not None]
        return [dd.rounded(one.in_cells(own[None], own @ one.shares))[0] for one, own in known]


@dataclass(frozen=True, kw_only=True)
class _WithinCoding(Coding):
    """`raw_width` leaves out the levels, since sums of rows are only ever taken without them."""

    plain: Coding
    factors: Sequence[Factor]

    def on_raw(self, coefficients: Real) -> Real:
        """The constant takes each factor's average, so that a row with no level stands there."""
        constant = dd.zeros((coefficients.shape[1], 1), isinstance(coefficients, DoubleDouble))
        levels = []
        for factor in self.factors:
            effects = factor.effects_of(-coefficients)
            average = dd.rounded(effects) @ factor.shares[:, None]
            levels.append(factor.in_cells(effects - average))
            constant = constant + average
        terms = self.plain.on_raw(dd.joined(constant, coefficients.T).T)
        # Each combination's levels lie side by side, which is quickest to gather from.
        return dd.joined(terms.T, *levels).T


@dataclass(frozen=True, kw_only=True)
class WithoutSingletons(RowFilter):
    """Also leaves out the rows of levels that were dropped."""

    kept: Sequence[tuple[LevelIndex, Mask]]

    @classmethod
    def of(cls, row_filter: RowFilter, kept: Sequence[tuple[LevelIndex, Mask]]) -> RowFilter:
        # A new level, at -1, passes, so that the recipe can refuse it.
        partly = [(index, np.append(marks, True)) for index, marks in kept if not marks.all()]
        return cls(row_filter.required, row_filter.weights, kept=partly) if partly else row_filter

    def __call__(self, batch: Batch, unchecked: Collection[str] = ()) -> Rows:
        rows = RowFilter(self.required, self.weights)(batch, unchecked)
        marks = [kept[index.codes(rows)] for index, kept in self.kept]
        return rows.take(np.flatnonzero(np.logical_and.reduce(marks)))


def _fields(recipe: Recipe, **changes: Any) -> dict[str, Any]:
    return {field.name: getattr(recipe, field.name) for field in fields(Recipe)} | changes
