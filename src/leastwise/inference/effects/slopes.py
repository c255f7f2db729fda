"""The derivative of the prediction along one column, averaged over the training rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from leastwise.arrays import Floats
from leastwise.design.evaluate import kind_of
from leastwise.design.layout import subject
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError, fraction, listed
from leastwise.formula.functions import DATE_PARTS, SMOOTH
from leastwise.formula.syntax import Call, Name, Node, children, names_in, unwrapped, walk
from leastwise.frame.labels import first_words
from leastwise.frame.levels import Levels
from leastwise.frame.ranges import Range
from leastwise.frame.rows import Rows, as_numbers
from leastwise.inference.combinations import LinearEstimates
from leastwise.inference.effects.adjusted_means import By, by_columns, crossed, led_by
from leastwise.inference.effects.date_parts import date_parts
from leastwise.inference.effects.reference_grid import ReferenceGrid
from leastwise.inference.effects.steps import steps_along
from leastwise.model.model import Model
from leastwise.model.training_range import TrainingRange
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns, Group
from leastwise.moments.sums import FULL, PLAIN, totals_by
from leastwise.passes.levels import sparse_totals
from leastwise.passes.scan import Scan
from leastwise.tables.source import Batch, Kind, nameless

# Differences over one step and two cancel to the fourth order if central, and else to the second.
_STENCIL = {1: (4 / 3, 2.0), 2: (-1 / 3, -1.0)}
_CORNERED = (SMOOTH, "pmin", "pmax", "abs")
# A difference keeps fewer digits than a column does, in judging whether it is estimable.
_LEEWAY = 1e3


@dataclass(frozen=True)
class _Derivative:
    recipe: Recipe
    variable: str
    known: Range
    precise: bool
    held: Mapping[Node, str]
    """Steps and levels that the variable decides. They have no slope, so they stay as they are."""
    within: list[pl.Series]
    """Columns by whose values the rows are divided."""
    set_to: pl.DataFrame
    """Values that every row is given in turn."""
    sparsely: bool
    """Whether the totals are sparse, as those of many groups by their own columns must be."""

    def __call__(self, rows: Rows) -> tuple[Floats, tuple[Any, ...]] | None:
        values = as_numbers(rows.series(self.variable))
        cells, known = np.zeros(len(rows), np.intp), ~np.isnan(values)
        for column in self.within:
            levels = self.recipe.factor_columns.get(column.name)
            own = _places(
                first_words(rows.series(column.name), levels.words if levels else 0), column
            )
            cells, known = cells * len(column) + own, known & (own >= 0)
        if not known.any():
            return None
        rows, cells, values = rows.take(np.flatnonzero(known)), cells[known], values[known]
        count = int(np.prod([len(column) for column in self.within]))
        frame = pl.DataFrame({name: rows.series(name) for name in rows.batch.frame.columns})
        totals = []
        for setting in self.set_to.iter_slices(1) if self.set_to.width else [self.set_to]:
            given = {c.name: nameless(c).gather(cells * 0) for c in setting.get_columns()}
            at = partial(self._moved, self._with_held(rows, frame.to_dict() | given), rows)
            steps = steps_along(self.recipe, self.variable, self.known, values, at)
            up = down = np.ones(len(values), np.bool_)
            if self._has_corners:  # past which it may be flat, so a row at either end steps inwards
                down = values - 2 * steps >= self.known.low
                up = (values + 2 * steps <= self.known.high) | ~down
            parts = []
            for multiple, shares in _STENCIL.items():
                above, below = values + multiple * steps * up, values - multiple * steps * down
                share = np.where(up & down, *shares)
                by = Group(cells, count, share / (above - below), family=-1)
                upper = self.recipe.columns(at(above), self.precise, False)
                lower = self.recipe.columns(at(below), self.precise, False)
                parts.append(_change(upper, lower, by, self._totals))
            totals.append(parts[0] + parts[1])
        return np.bincount(cells, minlength=count).astype(np.float64), tuple(totals)

    def _totals(self, columns: Columns, by: Group) -> Any:
        if not self.sparsely:
            return totals_by(columns, by, FULL if self.precise else PLAIN)
        assert by.values is not None
        return sparse_totals(columns, by.codes, by.cells, dd.rounded(by.values))

    @property
    def _has_corners(self) -> bool:
        nodes = (node for root in self.recipe.formula.variables for node in walk(root))
        bent = (node for node in nodes if isinstance(node, Call) and node.function in _CORNERED)
        return self.variable in (*names_in(*bent), *self.recipe.repairs.limits)

    def _with_held(self, rows: Rows, columns: dict[str, pl.Series]) -> dict[str, pl.Series]:
        evaluator = self.recipe.evaluator(Rows(Batch(pl.DataFrame(columns), 0, rows.place)))
        return columns | {key: evaluator.labels(node) for node, key in self.held.items()}

    def _moved(self, columns: dict[str, pl.Series], rows: Rows, values: Floats) -> Rows:
        frame = pl.DataFrame(columns | {self.variable: pl.Series(values)})
        return Rows(Batch(frame, 0, rows.place, stated=self.held))


def slopes(
    model: Model, training_range: TrainingRange, scan: Scan, variable: str, by: By, level: float
) -> pl.DataFrame:
    """Rows are divided by a factor in `by`. A number there is set to its typical values."""
    fraction("level", level)
    grid = ReferenceGrid(model.estimate, training_range)
    recipe = grid.recipe
    names, held = by_columns(grid, variable, by), _held(recipe, variable)
    if variable not in training_range.ranges or not _has_slope(recipe, variable, held):
        parts = [name for name, node in date_parts(recipe).items() if variable in names_in(node)]
        how = "also" if variable in recipe.curved_factors else "only"
        raise LeastwiseError(
            f"{variable!r} enters {how} as levels, so it has no slope. Use contrasts()"
            f"{f' of {listed(parts)}' if parts else ''}."
        )
    within = [grid.typical(name) for name in names if not grid.is_continuous(name)]
    numbers = [grid.typical(name) for name in names if grid.is_continuous(name)]
    set_to = crossed(numbers) if numbers else pl.DataFrame()
    precise, mixed = model.estimate.coefficients.precise, model.estimate.random is not None
    task = _Derivative(
        recipe, variable, training_range.ranges[variable], precise, held, within, set_to, mixed
    )
    counts, totals = scan.total(task)
    counts = np.tile(counts, len(totals))
    present = np.flatnonzero(counts)
    raw: Any
    if mixed:
        counted = np.ones(recipe.layout.coding.raw_width)
        for term in grid.averaged_out(names):
            counted[term.raw.start : term.raw.stop] = 0.0
        raw = sparse.hstack(totals, "csc")[:, present] * counted[:, None] * (1 / counts[present])
        raw = raw.tocsr()
    else:
        raw = dd.joined(*totals)[:, present] / counts[present]
    found = LinearEstimates.of_raw(model.estimate, raw, abs(dd.rounded(raw)) * _LEEWAY)
    leading = crossed([*numbers, *within])[present][names] if names else pl.DataFrame()
    return led_by(leading, {"term": [variable] * len(present), **found.table(level)})


def _change(
    above: Columns, below: Columns, by: Group, totals: Callable[[Columns, Group], Any]
) -> Any:
    """Total the raw columns' changes. Subtracting row by row keeps digits that totals would not."""
    dense = [a - b for a, b in zip(above.dense, below.dense, strict=True)]
    changed = replace(above, dense=dense, shift=above.shift * 0)
    # A row may move from one cell to another, so a group's two sides are totalled apart.
    unmoved = replace(below, dense=[a - a for a in dense], shift=changed.shift)
    return totals(changed, by) - totals(unmoved, by)


def _places(column: pl.Series, values: pl.Series) -> Any:
    if values.dtype.is_temporal():
        column, values = pl.Series(as_numbers(column)), pl.Series(as_numbers(values))
    found = Levels(tuple(values)).codes_of(column)
    # Where a formula only compares a column with some levels, the last stands for all others.
    others = (found < 0) & column.is_not_null().to_numpy() & (values[-1] == "(other)")
    return np.where(others, len(values) - 1, found)


def _held(recipe: Recipe, variable: str) -> dict[Node, str]:
    found = []
    for root in (*recipe.formula.variables, *recipe.formula.offsets):
        if isinstance(recipe.states.get(root), Levels):
            found.append(unwrapped(subject(root)))
        for node in map(unwrapped, walk(root)):
            dated = isinstance(node, Call) and node.function in DATE_PARTS
            if dated or kind_of(node, recipe.kinds) is Kind.BOOLEAN:
                found.append(node)
    moving = dict.fromkeys(node for node in found if variable in names_in(node))
    return {node: f"\0{place}" for place, node in enumerate(moving)}


def _has_slope(recipe: Recipe, variable: str, held: Mapping[Node, str]) -> bool:
    def moves(node: Node) -> bool:
        return node not in held and (node == Name(variable) or any(map(moves, children(node))))

    return any(map(moves, (*recipe.formula.variables, *recipe.formula.offsets)))
