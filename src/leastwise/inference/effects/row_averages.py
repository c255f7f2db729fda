"""Averages over the training rows: from the rows, or from what a saved model holds of them.

Each is given on the model's scale, as the value whose way back is the mean of the rows' own.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, Mask
from leastwise.design.knots import Knots
from leastwise.design.recipe import Recipe
from leastwise.design.response import SCALES
from leastwise.design.smooths import margin_values
from leastwise.formula.functions import margins_of
from leastwise.formula.syntax import Name, names_in, unwrapped
from leastwise.frame.coder import Coder
from leastwise.frame.rows import as_numbers
from leastwise.inference.combinations import LinearEstimates
from leastwise.inference.effects.background import Background, evenly
from leastwise.inference.effects.date_parts import date_parts, grid_of_parts
from leastwise.inference.effects.partial_dependence import PartialDependence
from leastwise.inference.effects.reference_grid import ReferenceGrid
from leastwise.model.absent import Absent
from leastwise.model.estimate import Estimate
from leastwise.model.training_range import TrainingRange
from leastwise.results import t_table
from leastwise.tables.source import nameless

Rescale = Callable[[Floats], Floats]
Curves = Mapping[str, Floats]
"""For each column and each part of a date: a row of places along it, then one for each of `SCALES`.

A level's place is its position."""

_HALVINGS = 52
_MOST_ENTRIES = 2**22


@dataclass(frozen=True)
class RowAverages:
    estimate: Estimate
    background: Background
    back: Rescale

    def covers(self, _: pl.DataFrame) -> bool:
        return True

    def __call__(self, focus: pl.DataFrame, level: float) -> dict[str, Floats]:
        rows, settings, known = self._made_up(focus)
        predictions = self.background.predictions(rows, settings)
        values = np.where(known, equivalents(predictions, self.back), np.nan)
        if isinstance(self.estimate.covariance, Absent):
            return t_table(values, values * np.nan, values * np.nan, level)
        return t_table(values, *self._errors(rows, settings), level)

    def on_each_scale(self, focus: pl.DataFrame) -> Floats:
        rows, settings, known = self._made_up(focus)
        predictions = self.background.predictions(rows, settings)
        each = [equivalents(predictions, self.estimate.way_back(scale)) for scale in SCALES]
        return np.where(known, each, np.nan)

    def _made_up(self, focus: pl.DataFrame) -> tuple[Indices, pl.DataFrame, Mask]:
        """Return the rows, a run of settings for each point, and which points can be set.

        A part of a date is set by giving the rows whole dates that have it.
        """
        parts, table = date_parts(self.estimate.recipe), self.background.rows
        by_date: dict[str, list[str]] = {}
        for name in filter(parts.__contains__, focus.columns):
            by_date.setdefault(names_in(parts[name])[0], []).append(name)
        plain = focus.drop(name for names in by_date.values() for name in names)
        everyone, known = np.arange(len(table)), np.ones(len(focus), np.bool_)
        rows = self.background.standing_for(everyone, [*plain.columns, *by_date], len(focus))
        again = np.arange(len(focus)).repeat(len(rows))
        settings = {one.name: nameless(one).gather(again) for one in plain.get_columns()}
        evaluator, generator = (
            replace(self.estimate.recipe.evaluator(table), rows=table),
            np.random.default_rng(0),
        )
        for date, names in by_date.items():
            alike = np.ones((len(focus), len(table)), np.bool_)
            for name in names:
                own = np.asarray(margin_values(evaluator, parts[name], as_levels=False))
                distances = np.abs(
                    as_numbers(focus[name].cast(pl.Float64, strict=False))[:, None] - own
                )
                alike &= distances == np.fmin.reduce(distances, axis=1, keepdims=True)
            known &= alike.any(axis=1)
            donors = [everyone[marks] if marks.any() else everyone for marks in alike]
            taken = [generator.permutation(evenly(some, len(rows))) for some in donors]
            settings[date] = nameless(table.series(date)).gather(np.concatenate(taken))
        return rows, pl.DataFrame(settings), known

    def _errors(self, rows: Indices, settings: pl.DataFrame) -> tuple[Floats, Floats]:
        """They are those of the average on the model's scale."""
        recipe, points = self.estimate.recipe.plain, len(settings) // len(rows)
        most = max(_MOST_ENTRIES // (points * recipe.layout.work_for_row), 1)
        some = evenly(np.arange(len(rows)), min(most, len(rows)))
        runs = (np.arange(points)[:, None] * len(rows) + some).ravel()
        made_up = PartialDependence.of(self.background.rows.frame()[rows[some]], settings[runs])
        raw = made_up.mean_columns(
            recipe, np.ones((points, len(some))), self.estimate.coefficients.precise
        )
        return LinearEstimates.of_raw(self.estimate, raw).errors()


@dataclass(frozen=True)
class SavedAverages:
    """Between a number's saved values, they are joined by straight lines."""

    curves: Curves
    grid: ReferenceGrid
    scale: str

    def covers(self, focus: pl.DataFrame) -> bool:
        name, *others = focus.columns
        return not others and name in self.curves and not np.isnan(self._values(focus)).all()

    def __call__(self, focus: pl.DataFrame, level: float) -> dict[str, Floats]:
        values = self._values(focus)
        return t_table(values, values * np.nan, values * np.nan, level)

    def _values(self, focus: pl.DataFrame) -> Floats:
        [name] = focus.columns
        places, saved = self.curves[name][[0, 1 + SCALES.index(self.scale)]]
        if name in self.grid.training_range.ranges:
            return np.asarray(np.interp(as_numbers(nameless(focus[name])), places, saved))
        codes = Coder(nameless(self.grid.along(name)))(nameless(focus[name]))
        return np.asarray(np.append(saved, np.nan)[codes])


def curves_to_save(estimate: Estimate, background: Background, known: TrainingRange) -> Curves:
    """A number's curve is also saved at its knots, where it bends."""
    averages, curves = RowAverages(estimate, background, np.positive), {}
    plain, parts = ReferenceGrid(estimate, known), date_parts(estimate.recipe)
    grids = dict.fromkeys(plain.usual, plain)
    grids |= dict.fromkeys(parts, grid_of_parts(estimate, known)) if parts else {}
    for name, grid in grids.items():
        along = grid.along(name)
        places = np.arange(len(along), dtype=np.float64)
        if name in grid.training_range.ranges:
            places = np.union1d(as_numbers(nameless(along)), _knots(grid.recipe, name))
            along = grid.along(name, places)
        curves[name] = np.vstack([places, averages.on_each_scale(along.to_frame())])
    return curves


def _knots(recipe: Recipe, name: str) -> Sequence[float]:
    """Past its outermost ones, or its limits if it is a straight line, a column has no effect."""
    for term in recipe.layout.terms:
        if term.smooth and list(map(unwrapped, margins_of(term.variables[0]))) == [Name(name)]:
            margin = term.smooth.margins[0]
            if isinstance(margin, Knots):
                return margin.values
    return recipe.repairs.limits.get(name, ())


def equivalents(predictions: Floats, back: Rescale) -> Floats:
    """For each run, find by halving the value whose way back is the mean of the run's own."""
    if back is np.positive:
        return np.asarray(predictions.mean(axis=1))
    wanted, low, high = (
        back(predictions).mean(axis=1),
        predictions.min(axis=1),
        predictions.max(axis=1),
    )
    rising = back(high) >= back(low)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        short = (back(middle) < wanted) == rising
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.asarray((low + high) / 2)
