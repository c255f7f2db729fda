"""Averages over the training rows: from the rows, or from what a saved model holds of them.

Each is given on the model's scale, as the value whose way back is the mean of the rows' own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.knots import Knots
from leastwise.design.recipe import Recipe
from leastwise.design.response import SCALES
from leastwise.formula.functions import margins_of
from leastwise.formula.syntax import Name, names_in, unwrapped
from leastwise.frame.coder import Coder
from leastwise.frame.rows import as_numbers
from leastwise.inference.combinations import LinearEstimates
from leastwise.inference.effects.background import Background, evenly
from leastwise.inference.effects.date_parts import date_parts, grid_of_parts
from leastwise.inference.effects.effect_curves import Rescale
from leastwise.inference.effects.reference_grid import ReferenceGrid
from leastwise.model.absent import Absent
from leastwise.model.estimate import Estimate
from leastwise.model.training_range import TrainingRange
from leastwise.results import t_table
from leastwise.tables.source import nameless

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
        rows, settings = self._settings(focus)
        values = on_model_scale(self.background.predictions(rows, settings), self.back)
        if isinstance(self.estimate.covariance, Absent):
            return t_table(values, values * np.nan, values * np.nan, level)
        return t_table(values, *self._errors(rows, settings), level)

    def on_each_scale(self, focus: pl.DataFrame) -> Floats:
        predictions = self.background.predictions(*self._settings(focus))
        return np.array(
            [on_model_scale(predictions, self.estimate.way_back(one)) for one in SCALES]
        )

    def _settings(self, focus: pl.DataFrame) -> tuple[Indices, pl.DataFrame]:
        """Return the rows, and a run of settings for each point."""
        background, everyone = self.background, np.arange(len(self.background.rows))
        rows = background.standing_for(everyone, focus.columns, len(focus))
        again = np.arange(len(focus)).repeat(len(rows))
        settings = {one.name: nameless(one).gather(again) for one in focus.get_columns()}
        for name, part in background.parts.items():
            others = set(background.in_cycle(names_in(part)[0], part.function)) - {*focus.columns}
            if name in focus.columns and others:
                donors = self._donors(name, focus[name].cast(pl.Float64, strict=False), len(rows))
                settings |= {other: background.series(other).gather(donors) for other in others}
        return rows, pl.DataFrame(settings)

    def _donors(self, part: str, values: pl.Series, count: int) -> Indices:
        """Return, for each value of a part of a date, so many rows that come nearest to it."""
        distances = np.abs(values.to_numpy()[:, None] - self.background.series(part).to_numpy())
        distances, generator = np.nan_to_num(distances, nan=np.inf), np.random.default_rng(0)
        nearest = (np.flatnonzero(own == own.min()) for own in distances)
        return np.concatenate([generator.permutation(evenly(rows, count)) for rows in nearest])

    def _errors(self, rows: Indices, settings: pl.DataFrame) -> tuple[Floats, Floats]:
        """They are those of the average on the model's scale."""
        recipe, points = self.estimate.recipe.plain, len(settings) // len(rows)
        most = max(_MOST_ENTRIES // (points * recipe.layout.work_for_row), 1)
        some = evenly(np.arange(len(rows)), min(most, len(rows)))
        runs = (np.arange(points)[:, None] * len(rows) + some).ravel()
        made_up = self.background.made_up(
            rows[some], settings[runs], self.estimate.coefficients.predictor
        )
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
        return not others and name in self.curves and not np.isnan(self._values(focus)).any()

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


def on_model_scale(predictions: Floats, back: Rescale, shares: Floats | None = None) -> Floats:
    """For each run, find by halving the value whose way back is the mean of the run's own."""
    if back is np.positive:
        return np.asarray(np.average(predictions, 1, shares))
    wanted, low, high = (
        np.average(back(predictions), 1, shares),
        predictions.min(axis=1),
        predictions.max(axis=1),
    )
    rising = back(high) >= back(low)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        short = (back(middle) < wanted) == rising
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.asarray((low + high) / 2)
