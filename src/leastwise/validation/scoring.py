"""The pass that scores predictions: of held-out rows, or of new data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.recipe import Recipe
from leastwise.design.rows import RowFilter, Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.model import Model
from leastwise.formula.syntax import names_in
from leastwise.inference.leverage import Whitening
from leastwise.inference.predictor import Predictor
from leastwise.inference.response import way_back
from leastwise.inference.results import frame, ratio
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns
from leastwise.passes.folds import Folds
from leastwise.passes.runner import Runner
from leastwise.passes.scan import Scan
from leastwise.passes.training import by_cell
from leastwise.tables.source import Batch, Source
from leastwise.validation.scores import Errors, Scores

_WORST_ROWS = 10
_MOST_AT_ONCE = 32

HeldOut = Callable[[Rows], tuple[Floats, list[tuple[Indices, Floats]]]]
"""Gives the whole fit's residuals and, for each repeat, each row's fold and held-out residual."""


@dataclass(frozen=True)
class ByFold:
    recipe: Recipe
    whole: Predictor
    folds: Sequence[Folds] = ()
    predictors: Mapping[tuple[int, int], Predictor] = field(default_factory=dict)

    def __call__(self, rows: Rows) -> tuple[Floats, list[tuple[Indices, Floats]]]:
        columns = self.recipe.columns(rows, self.whole.residual.precise)
        folds = [rows.among(dealt(rows.batch)) for dealt in self.folds]
        everyone = [self.whole, *self.predictors.values()]
        if 1 < len(everyone) <= _MOST_AT_ONCE and all(one.relations is None for one in everyone):
            own, *held_out = self._at_once(columns, folds, everyone)
        else:
            own = self.whole.residuals(columns)
            held_out = [self._fold_by_fold(columns, *dealt) for dealt in enumerate(folds)]
        return own, list(zip(folds, held_out, strict=True))

    def _at_once(self, columns: Columns, folds: list[Indices], everyone: list[Predictor]) -> Floats:
        """Predict every row by every fit, and pick. For a few folds, that beats sorting rows."""
        places = np.zeros((len(folds), self.folds[0].count), np.intp)
        for place, key in enumerate(self.predictors, start=1):
            places[key] = place
        picks = np.array([np.zeros_like(folds[0]), *map(np.take, places, folds)])
        joined = dd.joined(*(one.residual.coefficients for one in everyone))
        residuals = np.empty(picks.shape)
        for rows, values in columns.products(replace(self.whole.residual, coefficients=joined)):
            residuals[:, rows] = np.take_along_axis(values, picks[:, rows], axis=0)
        return residuals

    def _fold_by_fold(self, columns: Columns, repeat: int, folds: Indices) -> Floats:
        order, spans = by_cell(folds)
        ordered, residuals = columns.take(order), np.empty(len(folds))
        for fold, span in spans.items():
            predictor = self.predictors.get((repeat, fold), self.whole)
            residuals[order[span]] = predictor.residuals(ordered.take(span))
        return residuals


@dataclass(frozen=True)
class ByLeverage:
    """Exact leave-one-out for least squares: the residual over one less the leverage."""

    whitening: Whitening

    def __call__(self, rows: Rows) -> tuple[Floats, list[tuple[Indices, Floats]]]:
        _, residuals, _, one_minus_leverage = self.whitening.measures(rows)
        return residuals, [(rows.positions, ratio(residuals, one_minus_leverage))]


@dataclass(frozen=True)
class Worst:
    rows: pl.DataFrame

    def __add__(self, other: "Worst") -> "Worst":
        both = pl.concat([self.rows, other.rows])
        return Worst(both.sort(both["residual"].abs(), descending=True).head(_WORST_ROWS))


@dataclass(frozen=True)
class Scorer:
    recipe: Recipe
    held_out: HeldOut
    scale: str
    per_fold: bool = True
    keep_rows: bool = False

    def __post_init__(self) -> None:
        way_back(self.recipe.formula.response, self.scale)

    def __call__(
        self, rows: Rows
    ) -> tuple[Errors, dict[tuple[int, int], Errors], Worst | None, list[pl.DataFrame]]:
        """Return the whole fit's errors, each fold's, the worst rows, and all rows if wanted."""
        own, repeats = self.held_out(rows)
        response = dd.rounded(self.recipe.evaluator(rows).numbers(self.recipe.formula.response))
        back = way_back(self.recipe.formula.response, self.scale)
        actual = back(response)
        # On the model's scale, R² is that of the response less its offset.
        baseline = dd.rounded(self.recipe.target(rows, False)) if self.scale == "model" else actual

        def rescaled(residuals: Floats) -> Floats:
            return residuals if self.scale == "model" else actual - back(response - residuals)

        errors, tables, worst = {}, [], None
        for repeat, (folds, residuals) in enumerate(repeats):
            residuals = rescaled(residuals)
            order, spans = by_cell(folds if self.per_fold else np.zeros_like(folds))
            for fold, members in ((fold, order[span]) for fold, span in spans.items()):
                weights = None if rows.weights is None else rows.weights[members]
                errors[repeat, fold] = Errors.of(baseline[members], residuals[members], weights)
            table = {"row": rows.positions, "fold": folds, "actual": actual}
            table |= {"prediction": actual - residuals, "residual": residuals}
            worst = worst or _worst(table)
            if self.keep_rows:
                tables.append(frame({"repeat": np.full(len(rows), repeat), **table}))
        return Errors.of(baseline, rescaled(own), rows.weights), errors, worst, tables


def score(model: Model, source: Source, scale: str) -> Scores:
    recipe = model.recipe
    scan = scan_of(source, recipe, model.options.weights)
    whole = Predictor.of(recipe, model.moments, model.gram, model.solution)
    scorer = Scorer(recipe, ByFold(recipe, whole), scale)
    task = partial(_own_errors, scan.row_filter, scorer)
    errors, dropped = scan.runner.reduce(scan.table, task, recipe.layout.response) or (None, 0)
    if errors is None:
        raise LeastwiseError(f"{source.name} has no row with all the values that a score needs.")
    return cast(Scores, replace(errors, unscored=errors.unscored + dropped).scores())


def scan_of(source: Source, recipe: Recipe, weights: str | None) -> Scan:
    """Read other rows than the training rows, with their response, as a recipe knows them."""
    formula = recipe.formula
    names = dict.fromkeys(
        [*names_in(formula.response), *formula.predictors, *filter(None, [weights])]
    )
    table = recipe.read(source, names)
    return Scan(table, recipe, RowFilter(tuple(names), weights), Runner())


def _own_errors(row_filter: RowFilter, scorer: Scorer, batch: Batch) -> tuple[Errors | None, int]:
    rows = row_filter(batch)
    return scorer(rows)[0] if len(rows) else None, rows.incomplete


def _worst(table: Mapping[str, Any]) -> Worst:
    sizes = np.nan_to_num(np.abs(table["residual"]), nan=-1.0)
    largest = np.argpartition(-sizes, min(_WORST_ROWS, len(sizes) - 1))[:_WORST_ROWS]
    largest = largest[np.argsort(-sizes[largest])]
    return Worst(frame({name: v[largest] for name, v in table.items()}).drop_nulls("residual"))
