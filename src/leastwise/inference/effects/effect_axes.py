"""A column along which an effect is drawn. Its values are numbers, or the positions of levels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.design.dates import date_part, from_days
from leastwise.design.layout import TermLayout, subject
from leastwise.design.recipe import Recipe
from leastwise.formula.syntax import Call, Name, names_in
from leastwise.frame.labels import comparable, label
from leastwise.frame.levels import Levels
from leastwise.frame.ranges import Range
from leastwise.frame.rows import Rows, as_numbers
from leastwise.inference.effects.reference_grid import ReferenceGrid
from leastwise.inference.plot_sample import PlotSample
from leastwise.tables.source import PLAIN_COLUMN, Conventions, Kind, nameless


@dataclass(frozen=True)
class EffectAxis:
    grid: ReferenceGrid
    name: str
    date_part: Call | None = None
    """What it is computed by, if it is not a column of the table."""

    @cached_property
    def levels(self) -> list[str]:
        """Empty for a number, unless it takes only two values."""
        if self._range is not None and len(self._range.values) != 2:
            return []
        places = self.grid.recipe.conventions.get(self.name, PLAIN_COLUMN).places
        return [label(value, places) for value in comparable(self._along)]

    @property
    def is_dated(self) -> bool:
        return not self.levels and self.grid.recipe.kinds[self.name] is Kind.DATE

    @property
    def measure(self) -> Callable[[Rows], Floats]:
        """Finds some rows' values; NaN for a gap."""
        read = partial(_column, self.name, self.date_part, dict(self.grid.recipe.conventions))
        if self._range is not None:
            return partial(_numbers, read, self._range.values if self.levels else ())
        # Where a formula only compares a column with some levels, the last stands for all others.
        rest = self.name not in self.grid.recipe.factor_columns and self._along.dtype == pl.String
        return partial(_positions, read, Levels(tuple(self._along)), rest)

    def values_in(self, rows: PlotSample) -> Floats:
        return rows[self.key]

    @property
    def key(self) -> str:
        return f"column {self.name}"

    def column(self, values: Floats) -> pl.Series:
        """Return values as the table held them."""
        if self.levels:
            return self._along.gather(values.astype(np.intp)).alias(self.name)
        if self.is_dated:
            return from_days(values, self.grid.recipe.conventions.get(self.name)).alias(self.name)
        return pl.Series(self.name, values)

    def across(self, seen: Floats, count: int, within: bool = False) -> Floats:
        """Return places for a number's curve: over its range, or `within` that of some values."""
        assert self._range is not None
        seen = seen[np.isfinite(seen)]
        within = within and len(seen) > 0 and seen.min() < seen.max()
        low, high = (seen.min(), seen.max()) if within else (self._range.low, self._range.high)
        # A skewed variable's rows crowd between even steps, just where its logarithm bends.
        crowded = (
            np.quantile(seen, np.linspace(0, 1, count), method="nearest") if len(seen) else low
        )
        return np.unique(self._allowed(np.append(np.linspace(low, high, count), crowded), seen))

    def typical(self, seen: Floats, most: int) -> Floats:
        """Return the commonest levels, a number's few values, or its mean and either side."""
        seen = seen[np.isfinite(seen)]
        if not self.levels:
            return np.unique(
                self._allowed(as_numbers(nameless(self.grid.typical(self.name))), seen)
            )
        counts = np.bincount(seen.astype(np.intp), minlength=len(self.levels))
        return np.sort(np.argsort(-counts, kind="stable")[:most]).astype(np.float64)

    def nearest(self, values: Floats, among: Floats) -> Indices:
        """Return where each value belongs; -1 for a gap, or for a level that is not there."""
        distances = np.abs(values[:, None] - among)
        found = distances.min(axis=1) <= (0 if self.levels else np.inf)
        return np.where(found, distances.argmin(axis=1), -1)

    def _allowed(self, places: Floats, seen: Floats) -> Floats:
        """A factor made of the number, as `C(pmin(visits, 3))` is, has no level in between."""
        assert self._range is not None
        if not _makes_factor(self.grid.recipe, self.name):
            return places
        known = np.array(self._range.values) if self._range.values else seen
        return known[self.nearest(places, known)] if len(known) else places.round()

    @property
    def _range(self) -> Range | None:
        return self.grid.training_range.ranges.get(self.name)

    @cached_property
    def _along(self) -> pl.Series:
        return nameless(self.grid.along(self.name))


def partners_of(recipe: Recipe, terms: Sequence[TermLayout], variable: str) -> list[str]:
    """Return the columns that share one of some terms with it, unless they are nested in it."""
    uses = [names_in(*term.variables) for term in terms]
    found = dict.fromkeys(name for names in uses if variable in names for name in names)
    factors = recipe.factor_columns

    def is_nested(name: str) -> bool:
        both = name in factors and variable in factors
        return both and [variable] in uses and all(variable in s for s in uses if name in s)

    return [name for name in found if name != variable and not is_nested(name)]


def _makes_factor(recipe: Recipe, name: str) -> bool:
    return any(
        isinstance(state, Levels) and not isinstance(subject(node), Name) and name in names_in(node)
        for node, state in recipe.states.items()
    )


def _column(
    name: str, part: Call | None, conventions: Mapping[str, Conventions], rows: Rows
) -> pl.Series:
    if part is None:
        return nameless(rows.series(name))
    [name] = names_in(part)
    return pl.Series(date_part(part.function, name, rows.series(name), conventions.get(name)))


def _numbers(read: Callable[[Rows], pl.Series], levels: tuple[float, ...], rows: Rows) -> Floats:
    values = as_numbers(read(rows))
    return np.where(np.isnan(values), np.nan, values == levels[1]) if levels else values


def _positions(read: Callable[[Rows], pl.Series], levels: Levels, rest: bool, rows: Rows) -> Floats:
    codes = levels.codes_of(read(rows))
    return np.where(codes >= 0, codes, len(levels) - 1 if rest else np.nan)
