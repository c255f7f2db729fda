"""A frozen, saveable recipe for the columns of any batch."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, Mask
from leastwise.caching import cached_property
from leastwise.design.builder import Builder, GroupColumns
from leastwise.design.evaluate import Evaluator, is_rounded
from leastwise.design.lags import Lags
from leastwise.design.layout import Layout, TermLayout, columns_at, lay_out, subject
from leastwise.design.polynomials import Polynomials
from leastwise.design.repairs import UNSEEN, Repairs
from leastwise.design.rounding import builds_up, errors_of
from leastwise.design.smooths import Smooth
from leastwise.design.spellings import states_coding
from leastwise.design.splines import Spline
from leastwise.design.surfaces import Surface
from leastwise.errors import LeastwiseError, one_of
from leastwise.formula.functions import margins_of
from leastwise.formula.syntax import Chain, Name, Node, Random, names_in, spelled, unwrapped, walk
from leastwise.formula.terms import Formula, Term, margins
from leastwise.frame.level_index import LevelIndex
from leastwise.frame.levels import Levels
from leastwise.frame.rows import RowFilter, Rows
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns
from leastwise.moments.double_double import Real
from leastwise.moments.gram import Gram, Traits
from leastwise.moments.sums import Moments
from leastwise.tables.source import Conventions, Kind, Source, Table

State = Levels | Polynomials | Spline | Smooth | Surface
Drift = dict[Term, Floats]
"""For a term or the response, the weighted sums of its raw columns' squared errors."""

CONNECTED = 1e-6
"""Absorbed levels are connected if their `level_relations` sum to less than this."""

# How finely data are stored: a 15-digit export of float64, and float32.
_RESOLUTION, _SINGLE_RESOLUTION = 1e-14, 2e-7


@dataclass(frozen=True)
class Recipe:
    formula: Formula
    kinds: Mapping[str, Kind]
    states: Mapping[Node, State]
    """What was learnt from the rows: for each factor, basis, smooth, `center` and `scale`."""
    single: frozenset[str]
    """The columns that were stored as float32."""
    layout: Layout
    shift: Floats
    """For each dense raw column after the constant."""
    conventions: Mapping[str, Conventions] = field(default_factory=dict)
    repairs: Repairs = field(default_factory=Repairs)
    lags: Lags | None = None
    with_instruments: "Recipe | None" = None
    """If it was fitted by instruments: the recipe that has their columns too."""

    @classmethod
    def unshifted(
        cls,
        formula: Formula,
        kinds: Mapping[str, Kind],
        states: Mapping[Node, State],
        single: frozenset[str],
    ) -> "Recipe":
        layout = lay_out(formula, states)
        return cls(formula, kinds, states, single, layout, np.zeros(layout.response))

    @property
    def names(self) -> Sequence[str]:
        return self.layout.names

    @cached_property
    def bare(self) -> frozenset[str]:
        """The columns that enter as they are, so that a NaN in one shows in the moments."""
        names = {term.bare for term in self.layout.terms if term.bare is not None}
        response = self.formula.response
        names -= self.repairs.fills.keys()
        return frozenset(names | {response.name} if isinstance(response, Name) else names)

    @property
    def absorbed(self) -> Sequence[LevelIndex]:
        """The factors whose levels follow the terms' raw columns, but have no coded ones."""
        return ()

    @property
    def plain(self) -> "Recipe":
        """For made-up rows: it asks for no absorbed level, and so stands at their average."""
        return self

    @property
    def offered(self) -> "Recipe":
        """What its estimator needs in order to fit it again."""
        return self.with_instruments or self

    @property
    def level_relations(self) -> Sequence[Floats]:
        """For each absorbed factor, values of its cells that sum to 0 in a determined row."""
        return ()

    def own_filter(self, row_filter: RowFilter) -> RowFilter:
        """Narrow the filter of the rows on offer to those that were fitted."""
        return row_filter

    def level_effects(self, residual_weights: Real) -> pl.DataFrame:
        raise LeastwiseError("this fit absorbs no factor. Name some after '|': y ~ x | firm.")

    @cached_property
    def column_factors(self) -> dict[str, tuple[str, Levels]]:
        """Each factor that is a column or its first words, in a smooth or not, with that column.

        The finest come last.
        """
        states: list[tuple[Node, object]] = []
        for node, state in self.states.items():
            if isinstance(state, Smooth | Surface):
                states += zip(margins_of(node), state.margins, strict=True)
        found = {
            spelled(node) if state.words else source.name: (source.name, state)
            for node, state in (*states, *self.states.items())
            if isinstance(state, Levels) and isinstance(source := subject(node), Name)
        }
        return dict(sorted(found.items(), key=lambda item: item[1][1].words or math.inf))

    @cached_property
    def factor_columns(self) -> dict[str, Levels]:
        """The columns that the formula takes as levels, each with its finest ones."""
        return dict(self.column_factors.values())

    @cached_property
    def curved_factors(self) -> frozenset[str]:
        """The `factor_columns` that some `s()` takes as numbers too."""
        sides = (unwrapped(side) for node in self.formula.smooths for side in margins_of(node))
        names = {side.name for side in sides if isinstance(side, Name)} & self.factor_columns.keys()
        return frozenset(name for name in names if self.kinds[name] is Kind.NUMBER)

    @cached_property
    def ranged_columns(self) -> list[str]:
        """The predictors of numbers or dates that are not taken as levels."""
        formula, factors = self.formula, self.factor_columns
        variables = [node for node in formula.variables if not isinstance(node, Random)]
        if len(variables) < len(formula.variables):
            # A column that tells the groups apart may be a number elsewhere: year + (1 | year).
            variables += formula.slope_variables
            others = {n: state for n, state in self.states.items() if not isinstance(n, Random)}
            factors = replace(self, states=others).factor_columns
        names = (name for name in names_in(*variables, *formula.offsets) if name not in factors)
        return [name for name in names if self.kinds[name] in (Kind.NUMBER, Kind.DATE)]

    @property
    def takes_new_levels(self) -> bool:
        return bool(self.repairs.shares or self.formula.smooths)

    def new_levels(self, rows: Rows) -> dict[str, Mask]:
        """For each of the `column_factors` that takes new levels, mark the rows with one."""
        factors = self.column_factors if self.takes_new_levels else {}
        return {key: rows.codes(levels, name) < 0 for key, (name, levels) in factors.items()}

    def has_new_level(self, rows: Rows) -> Mask:
        """Mark the rows that it takes although it never saw one of their levels."""
        new = np.zeros(len(rows), np.bool_)
        for marked in self.new_levels(rows).values():
            new |= marked
        for columns in self.group_columns(rows).values() if self.formula.random else ():
            new |= columns.codes < 0
        return new

    @cached_property
    def level_columns(self) -> frozenset[str]:
        """The `factor_columns`, and those of absorbed factors."""
        absorbed = (name for index in self.absorbed for name in index.names)
        return frozenset([*self.factor_columns, *absorbed])

    @cached_property
    def optional(self) -> frozenset[str]:
        """The predictors in which a row may have a gap."""
        return frozenset(self.formula.only_smoothed | self.repairs.fills.keys())

    @cached_property
    def indicators(self) -> Mask:
        """Which raw columns only mark a level, or a combination of levels."""
        marks = np.zeros(self.layout.coding.raw_width, np.bool_)
        for term in self.layout.terms:
            marks[term.raw.start : term.raw.stop] = term.has_only_factors
        return marks

    @cached_property
    def stated_bases(self) -> Mask:
        """Which coded columns are at a base level, in a term that states one and yet keeps it."""
        bases = np.zeros(len(self.names), np.bool_)
        for term in self.layout.terms:
            whole = {f: self.states[f] for f in term.factors if f not in term.contrasted}
            for factor, levels in whole.items() if any(map(states_coding, whole)) else ():
                if isinstance(levels, Levels) and levels.coding == "treatment":
                    marks = np.arange(len(levels)) == levels.base
                    bases[term.columns] |= columns_at(term, factor, marks, self.states)
        return bases

    def read(self, source: Source, names: Iterable[str]) -> Table:
        """Read some of the model's columns from any data, as it knows them."""
        wanted = {name: self.kinds[name] for name in names}
        return self.with_lags(source).read(wanted, self.conventions)

    def with_lags(self, source: Source) -> Source:
        return source if self.lags is None else self.lags.added_to(source)

    def row_filter(self, names: Iterable[str], weights: str | None = None) -> RowFilter:
        """Return the filter for rows that have as many of some columns as this recipe needs."""
        needed = (name for name in names if name not in self.optional or name == weights)
        return RowFilter(tuple(needed), weights)

    def level_counts(self, rows: Rows) -> dict[str, Floats]:
        """Count the rows, by their weights, at each level of each plain factor."""
        builder = self._builder(rows, precise=False)
        return {
            spelled(node): np.bincount(builder.codes(node), rows.weights, len(state)).astype(
                np.float64
            )
            for node, state in self.states.items()
            if isinstance(state, Levels)
        }

    def taking_unseen(
        self, how: str, counts: Callable[[], Mapping[str, Floats]] = dict
    ) -> "Recipe":
        """Return a recipe for predictions. `counts` gives the training rows' `level_counts`."""
        one_of("unseen", how, UNSEEN)
        if how == self.repairs.unseen:
            return self
        factors = {node: state for node, state in self.states.items() if isinstance(state, Levels)}
        shares = self.repairs.shares
        if how == "null":
            shares = {node: np.full(len(levels), np.nan) for node, levels in factors.items()}
        elif how == "average" and factors and not shares:
            seen = {node: counts()[spelled(node)] for node in factors}
            shares = {node: each / each.sum() for node, each in seen.items()}
        return replace(self, repairs=replace(self.repairs, shares=shares, unseen=how))

    def names_of(self, columns: Mask) -> list[str]:
        return list(compress(self.names, columns))

    def shifted_by(self, sample: Rows) -> "Recipe":
        """Shift each numeric column by a middle value of a sample: whole numbers stay whole."""
        builder, places = self._builder(sample, precise=False), list[int]()
        for term in self.layout.terms:
            if not (term.factors or term.smooth or term.surface):
                builder.add(term, 0)
                places += term.raw
        values = np.sort([*builder.dense, self.target(sample, precise=False)])
        shift = np.zeros(self.layout.response + 1)
        shift[[*places, -1]] = values[:, len(sample) // 2]
        return replace(self, shift=shift[1:])

    def only(self, terms: Sequence[int]) -> "Recipe":
        """Return the recipe of some terms, with the same levels, knots and shifts."""
        formula = self.formula.only(terms)
        roots = [formula.response, *formula.variables, *formula.offsets]
        nodes = {node for root in roots for node in walk(root)}
        states = {node: state for node, state in self.states.items() if node in nodes}
        layout = lay_out(formula, states)
        shift = self.shift[self.raw_columns_of(terms)[1 : layout.response + 1] - 1]
        return replace(self, formula=formula, states=states, layout=layout, shift=shift)

    @property
    def shrunk_factors(self) -> list[TermLayout]:
        return [term for term in self.layout.terms if term.is_shrunk_factor]

    @cached_property
    def fixed_terms(self) -> list[int]:
        """All but the shrunk factors."""
        return [place for place, term in enumerate(self.layout.terms) if not term.is_shrunk_factor]

    @cached_property
    def fixed(self) -> "Recipe":
        return self.only(self.fixed_terms)

    def coded_columns_of(self, terms: Sequence[int]) -> Indices:
        """Return where the coded columns of `only(terms)`, with the response, stand among these."""
        own = [column for index in terms for column in self.layout.terms[index].columns]
        return np.array([*range(self.formula.intercept), *own, len(self.names)], np.intp)

    def with_surface(self, node: Node, surface: Surface) -> "Recipe":
        """Return this with another state for a surface, whose columns are never shifted."""
        states = {**self.states, node: surface}
        layout, place = lay_out(self.formula, states), self.formula.terms.index((node,))
        old = self.layout.terms[place].raw
        before, after = self.shift[: old.start - 1], self.shift[old.stop - 1 :]
        shift = np.concatenate([before, np.zeros(surface.width), after])
        return replace(self, states=states, layout=layout, shift=shift)

    def raw_columns_of(self, terms: Sequence[int]) -> Indices:
        """Return where the raw columns of `only(terms)` stand among these."""
        own = (raw for index in terms for raw in self.layout.terms[index].raw)
        return np.sort(np.array([0, self.layout.response, *own], np.intp))

    def moments_of(self, terms: Sequence[int], moments: Moments) -> Moments:
        """Return the moments of `only(terms)`."""
        raw = self.raw_columns_of(terms)
        owners = [index for index, term in enumerate(self.layout.terms) for _ in term.group_cells]
        groups = [group for group, owner in enumerate(owners) if owner in terms]
        return moments.take(raw[raw <= self.layout.response].tolist(), groups)

    @cached_property
    def margins(self) -> tuple[frozenset[int], ...]:
        """For each term, those that must be in a model with it."""
        return tuple(margins(self.formula.terms))

    def recoded(self, coding: str) -> "Recipe":
        """Return a recipe with the same raw columns, and every factor coded in one way."""
        states = {
            node: replace(state, coding=coding) if isinstance(state, Levels) else state
            for node, state in self.states.items()
        }
        return replace(self, states=states, layout=lay_out(self.formula, states))

    def with_intercept(self) -> "Recipe":
        """Return a recipe with the same raw columns, coded as if there were an intercept."""
        if self.formula.intercept:
            return self
        formula = replace(self.formula, intercept=True)
        return replace(self, formula=formula, layout=lay_out(formula, self.states))

    def evaluator(self, rows: Rows, precise: bool = False) -> Evaluator:
        return self.unrepaired(self.repairs(rows), precise)

    def unrepaired(self, rows: Rows, precise: bool = False) -> Evaluator:
        return Evaluator(rows, self.kinds, self.conventions, self.states, precise)

    def _builder(
        self, rows: Rows, precise: bool, stated: Mapping[Node, Any] | None = None
    ) -> Builder:
        return Builder(self.unrepaired(rows, precise), self.repairs, stated or {})

    def response(self, rows: Rows) -> Floats:
        """Return the response on the model's scale, with no offset taken from it."""
        return dd.rounded(self.evaluator(rows).numbers(self.formula.response))

    def target(self, rows: Rows, precise: bool, response: bool = True) -> Real:
        """Return the response, or else zero, less the offsets."""
        evaluator = self.unrepaired(rows, precise)
        target = evaluator.numbers(self.formula.response) if response else np.zeros(len(rows))
        for offset in self.formula.offsets:
            target = target - evaluator.operand(offset)
        return target

    def columns(self, rows: Rows, precise: bool, response: bool = True) -> Columns:
        """Return the raw columns. Without `response`, a zero stands in for it."""
        builder = self._builder(rows, precise)
        for family, term in enumerate(self.layout.terms):
            builder.add(term, family)
        target = self.target(rows, precise, response)
        return Columns([*builder.dense, target], self.shift, builder.groups, rows.weights)

    def variable_columns(self, variable: Node, rows: Rows) -> Floats:
        """Return a row for a number, or for each column of a polynomial or a spline."""
        return np.array([dd.rounded(x) for x in self._builder(rows, False).numeric(variable)])

    def group_columns(self, rows: Rows) -> dict[str, GroupColumns]:
        """Return the rows' levels and slopes in each shrunk factor, by its label."""
        builder = self._builder(rows, precise=False)
        return {term.label: builder.group_columns(term) for term in self.shrunk_factors}

    def drift(self, rows: Rows, precise: bool) -> Drift:
        """Bound the rounding that builds up in expressions of several steps."""
        evaluator, drift = self.evaluator(rows, precise), Drift()
        uses: dict[Node, list[TermLayout]] = {}
        for term in (*self.layout.terms, self._target_term):
            for node in () if term.bare or term.smooth or term.surface else term.variables:
                if node not in term.factors:
                    uses.setdefault(node, []).append(term)
        for node, terms in uses.items():
            if not builds_up(node, evaluator):
                continue
            # A term is linear in each variable, so it carries that one's errors alike.
            errors = {node: errors_of(node, evaluator)}
            for term in terms:
                builder = self._builder(rows, precise, errors)
                with np.errstate(over="ignore", invalid="ignore"):
                    builder.add(term, 0)
                    squares = builder.squares(rows.weights)
                    drift[term.variables] = drift.get(term.variables, 0.0) + squares
        return drift

    def coded_drift(self, drift: Drift) -> Floats:
        """Return bounds on the norms of the coded columns' errors."""
        raw = np.zeros(self.layout.coding.raw_width)
        for term in (*self.layout.terms, self._target_term) if drift else ():
            raw[term.raw] = drift.get(term.variables, 0.0)
        return np.sqrt(self.layout.coding.encode_squares(raw))

    @cached_property
    def _target_term(self) -> TermLayout:
        node, place = self.formula.response, self.layout.response
        if self.formula.offsets:
            node = Chain(node, tuple(("-", offset) for offset in self.formula.offsets))
        return TermLayout((node,), "", (), 1, 1, range(place, place + 1), range(0))

    def gram(self, moments: Moments, weighted: bool) -> Gram:
        """Return the cross-products of the coded columns."""
        coding = self.layout.coding
        values = coding.encode(coding.encode(moments.matrix()).T)
        traits = self.traits
        if weighted:
            traits = replace(traits, whole=np.zeros_like(traits.whole))
        return Gram(
            values,
            traits,
            self.formula.intercept,
            moments.n,
            moments.weight,
            moments.log_weights,
            moments.precision,
            moments.rounding,
            weighted,
        )

    @cached_property
    def traits(self) -> Traits:
        size = len(self.names) + 1
        shift = np.zeros(self.layout.coding.raw_width)
        shift[1 : len(self.shift) + 1] = self.shift
        resolution = np.full(size, _RESOLUTION)
        whole, computed, rounded = np.zeros((3, size), np.bool_)
        whole[0] = self.formula.intercept
        parts = [
            (t.columns, [v for v in t.variables if v not in t.factors]) for t in self.layout.terms
        ]
        parts.append((range(size - 1, size), [self.formula.response, *self.formula.offsets]))
        for columns, numeric in parts:
            span = slice(columns.start, columns.stop)
            if not numeric:
                whole[span] = True
            elif len(numeric) > 1 or not isinstance(numeric[0], Name):
                computed[span], rounded[span] = True, any(map(is_rounded, numeric))
            elif self.kinds[numeric[0].name] is Kind.DATE:
                computed[span] = True
            if self.single and self.single.intersection(names_in(*numeric)):
                resolution[span] = _SINGLE_RESOLUTION
        resolution[-1] = 0.0
        shift = shift[self.layout.coding.picks]
        computed |= np.abs(shift) >= 2**52  # as integers may be, too long for float64
        return Traits(shift, resolution, whole, computed, rounded, np.zeros(size))
