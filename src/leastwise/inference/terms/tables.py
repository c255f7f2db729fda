"""Each term's values on a small grid, and how many training rows lie nearest to each point."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, Mask
from leastwise.caching import cached_property
from leastwise.design.dates import from_days
from leastwise.design.evaluate import kind_of
from leastwise.design.layout import subject, variable_labels
from leastwise.design.recipe import Recipe
from leastwise.design.response import Transform
from leastwise.design.smooths import margin_values
from leastwise.design.splines import Spline
from leastwise.errors import LeastwiseError
from leastwise.formula.functions import DATE_PARTS, MISSING
from leastwise.formula.syntax import Call, Name, Node, names_in, unwrapped, walk
from leastwise.frame.level_index import LevelIndex
from leastwise.frame.levels import MISSING_LEVEL
from leastwise.frame.ranges import Range
from leastwise.frame.rows import Rows
from leastwise.inference.new_rows import unused_name
from leastwise.inference.terms.additive import AdditiveForm, BasisSide, KnotSide, LevelSide, Term
from leastwise.model.predictor import Predictor
from leastwise.passes.scan import Scan
from leastwise.results import frame
from leastwise.tables.source import Batch, Kind

OTHER_LEVEL = "(other)"
# About so many values of each number, in a term that has one, two or three. Of more, just two.
_POINTS = {1: 8, 2: 4, 3: 3}
_MOST_NUMBERS = 12
MOST_COUNTED = 1000  # terms

TermCounts = Mapping[str, Floats]
"""For each term, the rows at each point of its grid."""


@dataclass(frozen=True)
class TermTable:
    points: pl.DataFrame
    values: Floats
    rows: Floats | None
    """How many training rows lie nearest to each point, if they were counted."""

    def frame(self, recipe: Recipe) -> pl.DataFrame:
        figures = figures_of(recipe, self.values)
        figures["rows"] = np.full(len(self.values), np.nan) if self.rows is None else self.rows
        own = frame(figures).with_columns(pl.col("rows").cast(pl.Int64))
        named = (one.alias(unused_name(one.name, [*figures])) for one in self.points)
        return pl.DataFrame({one.name: one for one in [*named, *own]})

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.values)) if self.rows is None else self.rows

    @property
    def deviation(self) -> float:
        return Range.of(self.values, self.weights).deviation

    def take(self, kept: Mask) -> "TermTable":
        rows = None if self.rows is None else self.rows[kept]
        return TermTable(self.points[np.flatnonzero(kept)], self.values[kept], rows)

    def where_rows_are(self) -> "TermTable":
        return self.take(self.weights > 0)

    def commonest(self, count: int) -> "TermTable":
        return self.take(np.argsort(-self.weights, kind="stable").argsort() < count)


@dataclass(frozen=True)
class _Axis:
    name: str
    points: pl.Series
    nearest: Callable[[Rows], Indices]


@dataclass(frozen=True)
class TermGrid:
    """A term's levels and knots, and then values of its other numbers, the last varying fastest."""

    term: Term
    recipe: Recipe
    ranges: Mapping[str, Range]

    def table(self, counts: Floats | None) -> TermTable:
        """Points at which nothing is predicted are left out, as is a gap that no row had."""
        values = self._values()
        places = np.indices(values.shape).reshape(values.ndim, -1)
        kept = ~np.isnan(values.ravel())
        for side, own in zip(self._looked_up, places, strict=False):
            stands_in = own == _stand_in_for_gaps(side)
            kept &= ~stands_in | (counts is not None and counts[stands_in].any())
        points: dict[str, pl.Series] = {}
        for axis, own in zip(self._axes, places, strict=True):
            points[unused_name(axis.name, points)] = axis.points.gather(own)
        return TermTable(pl.DataFrame(points), values.ravel() + 0.0, counts).take(kept)

    @property
    def size(self) -> int:
        return math.prod(len(axis.points) for axis in self._axes)

    def counts(self, rows: Rows) -> Floats:
        places = np.zeros(len(rows), np.intp)
        for axis in self._axes:
            places = places * len(axis.points) + axis.nearest(rows)
        return np.bincount(places, minlength=self.size).astype(np.float64)

    @cached_property
    def _looked_up(self) -> list[LevelSide | KnotSide]:
        sides = (side for one in self.term.products for side in one.sides)
        return list(dict.fromkeys(side for side in sides if not isinstance(side, BasisSide)))

    @cached_property
    def _numbers(self) -> dict[Node, Floats]:
        """The columns along which it is shown; or else its expressions, by a step of 1."""
        sides = [s for one in self.term.products for s in one.sides if isinstance(s, BasisSide)]
        plain = [side for side in sides if self._follows_columns(side.node)]
        names = names_in(*(side.node for side in plain))
        if len(names) not in _POINTS:
            names, plain = [], []
        found: dict[Node, Floats] = {
            Name(name): _round_values(self.ranges[name], _POINTS[len(names)]) for name in names
        }
        for side in sides:
            inner, state = unwrapped(subject(side.node)), self.recipe.states.get(side.node)
            if isinstance(state, Spline) and (inner in found or side not in plain):
                ends = found.get(inner, np.array([state.low, state.high]))
                found[inner] = np.union1d(ends, state.knots)
            elif side not in plain:
                is_truth = _is_marker(inner) or kind_of(inner, self.recipe.kinds) is Kind.BOOLEAN
                start = 0.0 if is_truth or len(sides) > 1 else side.shift
                found.setdefault(
                    inner, start + np.arange(2.0 if len(sides) <= _MOST_NUMBERS else 1)
                )
        return found

    def _follows_columns(self, node: Node) -> bool:
        """A part of a date goes round too often for a few dates to show it."""
        calls = {one.function for one in walk(node) if isinstance(one, Call)}
        in_range = self.ranges.keys() >= set(names_in(node))
        is_truth = kind_of(node, self.recipe.kinds) is Kind.BOOLEAN
        return in_range and not is_truth and calls.isdisjoint([MISSING, *DATE_PARTS])

    @cached_property
    def _axes(self) -> list[_Axis]:
        axes = list(map(self._axis_of, self._looked_up))
        for node, points in self._numbers.items():
            nearest = partial(_nearest_number, self.recipe, node, points)
            axes.append(
                _Axis(
                    variable_labels([node])[node], as_values_of(self.recipe, node, points), nearest
                )
            )
        return axes

    def _axis_of(self, side: LevelSide | KnotSide) -> _Axis:
        if isinstance(side, LevelSide):
            labels = pl.Series([*side.labels, MISSING_LEVEL, OTHER_LEVEL])
            return _Axis(side.name, labels, partial(_own_level, self.recipe, side))
        points = as_values_of(self.recipe, side.node, np.append(side.knots.values, np.nan))
        return _Axis(side.name, points, partial(_nearest_knot, self.recipe, side))

    def _values(self) -> Floats:
        shape = [len(axis.points) for axis in self._axes]
        grid = np.array(list(product(*self._numbers.values())), ndmin=2)
        keys: Sequence[object] = self._looked_up
        total = np.full((*shape[: len(keys)], len(grid)), self.term.constant)
        for one in self.term.products:
            looked_up = [i for i, side in enumerate(one.sides) if not isinstance(side, BasisSide)]
            numbers = [side for side in one.sides if isinstance(side, BasisSide)]
            columns = np.ones((1, len(grid)))
            for side in numbers:
                columns = (columns[:, None] * self._basis(side.node, grid)).reshape(-1, len(grid))
            values = np.moveaxis(one.values, looked_up, range(len(looked_up)))
            values = values.reshape(*values.shape[: len(looked_up)], -1)
            values = values @ (columns - sum(side.shift for side in numbers))
            places = [keys.index(one.sides[i]) for i in looked_up]
            absent = [place for place in range(len(keys)) if place not in places]
            total += np.expand_dims(values.transpose([*np.argsort(places), len(places)]), absent)
        return total.reshape(shape)

    def _basis(self, node: Node, grid: Floats) -> Floats:
        """Return a variable's columns at some points: NaN outside its functions' domains."""
        numbers = dict(zip(self._numbers, grid.T, strict=True))
        if (inner := unwrapped(node)) in numbers and not isinstance(inner, Name):
            return np.asarray(numbers[inner][None])
        stated = {one: f"{place} (stated)" for place, one in enumerate(numbers)}
        names = {one: one.name if isinstance(one, Name) else stated[one] for one in numbers}
        columns = {
            names[one]: as_values_of(self.recipe, one, values) for one, values in numbers.items()
        }
        rows = Rows(Batch(pl.DataFrame(columns), 0, str, stated=names))
        try:
            return self.recipe.variable_columns(node, rows)
        except LeastwiseError:
            if len(grid) == 1:
                return np.full((1, 1), np.nan)
            return np.hstack(np.broadcast_arrays(*(self._basis(node, one[None]) for one in grid)))


def count_rows(predictor: Predictor, ranges: Mapping[str, Range], scan: Scan) -> TermCounts:
    grids = _grids(AdditiveForm.of(predictor), ranges)
    counts: TermCounts = scan.total(partial(_counts, grids)) if grids else {}
    return counts


def term_tables(
    form: AdditiveForm, ranges: Mapping[str, Range], counts: TermCounts
) -> dict[str, TermTable]:
    """A surface has none."""
    return {one.term.label: one.table(counts.get(one.term.label)) for one in _grids(form, ranges)}


def as_frames(form: AdditiveForm, tables: Mapping[str, TermTable]) -> dict[str, pl.DataFrame]:
    """The baseline comes first. A surface is given by the centre and the weight of each bump."""
    baseline = frame(figures_of(form.recipe, np.array([form.baseline])))
    frames = {unused_name("baseline", tables): baseline}
    for term in form.terms:
        if term.surface is None:
            frames[term.label] = tables[term.label].frame(form.recipe)
        else:
            centres = enumerate(term.surface.surface.centres.T, 1)
            position = {f"position {axis}": one for axis, one in centres}
            frames[term.label] = frame(position | {"weight": term.surface.weights})
    return frames


def as_values_of(recipe: Recipe, node: Node, numbers: Floats) -> pl.Series:
    """Return numbers as the values that a variable has: dates, if it is a column of those."""
    series = pl.Series(numbers, nan_to_null=True)
    if not (isinstance(node := unwrapped(node), Name) and recipe.kinds[node.name] is Kind.DATE):
        return series
    times = from_days(np.nan_to_num(numbers), recipe.conventions.get(node.name))
    if times.dtype == pl.Datetime("ms") and not (np.nan_to_num(numbers) % 1).any():
        times = times.cast(pl.Date)
    return times.set(series.is_null(), None)


def figures_of(recipe: Recipe, values: Floats) -> dict[str, Floats]:
    transform = Transform.of(recipe.formula.response)
    if transform is None or transform.power:
        return {"value": values + 0.0}
    with np.errstate(over="ignore"):
        multipliers = transform.base**values
    return {
        "value": values + 0.0,
        "multiplier": np.where(np.isinf(multipliers), np.nan, multipliers),
    }


def _grids(form: AdditiveForm, ranges: Mapping[str, Range]) -> list[TermGrid]:
    return [TermGrid(term, form.recipe, ranges) for term in form.terms if term.surface is None]


def _counts(grids: Sequence[TermGrid], rows: Rows) -> dict[str, Floats]:
    return {grid.term.label: grid.counts(rows) for grid in grids}


def _stand_in_for_gaps(side: LevelSide | KnotSide) -> int:
    """Return the entry for gaps if it has no coefficient of its own, and otherwise -1."""
    if isinstance(side, LevelSide):
        return len(side.labels)
    return -1 if side.knots.gap else len(side.knots.values)


def _is_marker(node: Node) -> bool:
    return isinstance(node, Call) and node.function == MISSING


def _round_values(known: Range, count: int) -> Floats:
    """Return a column's few values, or its ends and about so many round numbers between them."""
    if known.values and len(known.values) <= count + 2:
        return np.array(known.values)
    usual = (known.high - known.low) / count
    power = 10.0 ** math.floor(math.log10(usual))
    step = power * next(multiple for multiple in (1, 2, 5, 10) if multiple * power >= usual)
    steps = np.arange(math.ceil(known.low / step), math.floor(known.high / step) + 1)
    inner = np.array([float(f"{one * step:.15g}") for one in steps])
    return np.union1d(inner.clip(known.low, known.high), [known.low, known.high])


def _nearest(points: Floats, values: Floats) -> Indices:
    return np.searchsorted((points[1:] + points[:-1]) / 2, values)


def _nearest_number(recipe: Recipe, node: Node, points: Floats, rows: Rows) -> Indices:
    return _nearest(points, recipe.variable_columns(node, rows)[0])


def _nearest_knot(recipe: Recipe, side: KnotSide, rows: Rows) -> Indices:
    values = np.asarray(margin_values(recipe.unrepaired(rows), side.node, as_levels=False))
    knots, period = np.array(side.knots.values), side.knots.period
    if period is None:
        return np.where(np.isnan(values), len(knots), _nearest(knots, values))
    around = _nearest(np.append(knots, period), values % period) % len(knots)
    return np.where(np.isnan(values), len(knots), around)


def _own_level(recipe: Recipe, side: LevelSide, rows: Rows) -> Indices:
    if isinstance(side.known, LevelIndex):
        codes = side.known.codes(rows)
    elif isinstance(side.node, Name):
        codes = rows.codes(side.known, side.node.name)
    elif side.filled:
        codes = side.known.codes_of(recipe.evaluator(rows).labels(side.node))
    else:
        labels = margin_values(recipe.unrepaired(rows), side.node, as_levels=True)
        codes = side.known.codes_of(pl.Series(labels))
    return np.where(codes < 0, len(side.known) + 1, codes)
