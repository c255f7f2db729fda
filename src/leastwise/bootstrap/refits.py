"""A draw fitted as the model itself was, with any tuning, selection or learning done again.

Knots, centres and levels stay those of the whole fit, so that a coefficient keeps its meaning.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from leastwise import results
from leastwise.arrays import Indices
from leastwise.bootstrap.scheme import Scheme, grouping_terms, is_nested, labels_of
from leastwise.bootstrap.units import ROUND
from leastwise.caching import cached_property
from leastwise.design.layout import lay_out, subject
from leastwise.design.recipe import Recipe
from leastwise.design.request import Request
from leastwise.errors import LeastwiseError
from leastwise.estimators import driver
from leastwise.estimators.autoregressive import Autoregressive
from leastwise.formula.syntax import Name, names_in
from leastwise.frame.level_index import coded
from leastwise.frame.rows import Rows
from leastwise.model.estimate import Estimate, Estimator
from leastwise.model.model import Model
from leastwise.passes.recipes import learn_recipe
from leastwise.passes.runner import Runner
from leastwise.passes.training import TrainingSet
from leastwise.tables.frames import FrameTable, gathered
from leastwise.tables.repeated import RepeatedTable
from leastwise.tables.source import Kind, Table

_ROW, _COPY = "\0row", "\0copy"  # names that no table has


@dataclass(frozen=True)
class Refits:
    model: Model
    estimator: Estimator
    scheme: Scheme

    def of(self, draws: Indices) -> Iterator[Estimate | LeastwiseError]:
        """Fit some draws, given in order."""
        for turn in np.unique(draws // ROUND).tolist():
            ways = zip(self.scheme.drawing.ways, self._units, strict=True)
            times = [way.times_drawn(turn, units.clip(0)) for way, units in ways]
            for draw in draws[draws // ROUND == turn] % ROUND:
                try:
                    yield self._fitted([one[draw] for one in times])
                except LeastwiseError as failure:
                    yield failure

    def _fitted(self, times: Sequence[Indices]) -> Estimate:
        table, estimator = self._table(times), self.estimator
        recipe = self._with_new_groups(table) if self._renamed else self.scheme.scan.recipe
        if isinstance(estimator, Autoregressive):  # a time may come only once in a series
            estimator = Autoregressive(estimator.time or _ROW, (*estimator.series, _COPY))
        # A tuning fold must not be asked to predict a copy of a row that trained it.
        rule = self.model.options.fold_rule
        rule = rule if rule.groups or rule.time else replace(rule, copies=rule.copies or (_ROW,))
        scan = replace(self.scheme.scan, table=table, recipe=recipe, runner=Runner(), guessed=None)
        return driver.run(estimator, TrainingSet.of_draw(scan, rule))[0]

    def _table(self, times: Sequence[Indices]) -> Table:
        whole, drawing = self._whole, self.scheme.drawing
        counts = np.prod(times, axis=0) * np.all(np.array(self._units) >= 0, axis=0)
        counts = counts if drawing.counts is None else counts * drawing.counts
        if self.model.options.counts is not None and not self._renamed:
            return RepeatedTable(whole, counts)
        rows = np.repeat(np.arange(len(counts)), counts)
        # A row's copies form a grid, with an axis for each way in which it was drawn.
        rest, copies = np.arange(len(rows)) - (counts.cumsum() - counts)[rows], []
        for one in times:
            rest, copy = np.divmod(rest, one[rows])
            copies.append(copy)
        columns: dict[str, Any] = {_COPY: copies[0]}
        for name, (codes, way) in self._renamed.items():
            columns[name] = np.where(
                codes[rows] < 0, np.nan, codes[rows] + len(codes) * copies[way]
            )
        # Only as text do the new labels keep s(g) a factor.
        texts = [name for name in self._renamed if whole.kinds[name] is not Kind.NUMBER]
        added = results.frame(columns).cast(dict.fromkeys(texts, pl.String))
        frame = whole.frame[rows].with_columns(added)
        kinds = {**whole.kinds, **dict.fromkeys(columns, Kind.NUMBER)}
        kinds |= dict.fromkeys(texts, Kind.TEXT)
        conventions = {name: one for name, one in whole.conventions.items() if name not in columns}
        return FrameTable(frame, kinds, stamps=(), conventions=conventions)

    def _with_new_groups(self, table: Table) -> Recipe:
        recipe, row_filter = self.scheme.scan.recipe, self.scheme.scan.row_filter
        formula, kinds = recipe.formula, {name: table.kinds[name] for name in recipe.kinds}
        random = replace(
            formula, terms=tuple(term.variables for term in grouping_terms(self.model))
        )
        found = learn_recipe(Request(random, kinds, row_filter, frozenset()), table, Runner())
        states = dict(recipe.states)
        states.update((node, found.recipe.states[node]) for node in random.variables)
        layout, conventions = lay_out(formula, states), table.conventions
        return replace(recipe, kinds=kinds, states=states, layout=layout, conventions=conventions)

    @cached_property
    def _whole(self) -> FrameTable:
        table = self.scheme.scan.table
        frame = gathered(table).frame
        frame = frame.with_columns(pl.Series(_ROW, np.arange(frame.height)))
        kinds = {**table.kinds, _ROW: Kind.NUMBER}
        return FrameTable(frame, kinds, stamps=(), conventions=table.conventions)

    @cached_property
    def _units(self) -> list[Indices]:
        return [way.of(Rows.of_frame(self._whole.frame)) for way in self.scheme.drawing.ways]

    @cached_property
    def _renamed(self) -> dict[str, tuple[Indices, int]]:
        """A group that is drawn twice is two groups. These are the columns whose labels must say
        so, each with its rows' codes and the way in which it is drawn."""
        scan = self.scheme.scan
        fixed = names_in(*self.model.estimate.fixed.recipe.formula.variables)
        ways = [way.labels for way in self.scheme.drawing.ways]
        drawn = {name: at for at, way in enumerate(ways) if way for name in way.names}
        found: dict[str, int] = {}
        for term in grouping_terms(self.model):
            names = [one.name for one in map(subject, term.group) if isinstance(one, Name)]
            if shared := [name for name in names if name in drawn and name not in fixed]:
                found |= {name: drawn[name] for name in shared}
            elif free := [name for name in names if name not in fixed]:
                own = labels_of(scan, names)
                outer = (at for at, way in enumerate(ways) if way and is_nested(scan, own, way))
                found[free[0]] = next(outer, 0)
        return {name: (coded(self._whole.frame[name])[1], way) for name, way in found.items()}
