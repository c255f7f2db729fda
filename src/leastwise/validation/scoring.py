"""The pass that scores predictions: of held-out rows, of new data, or of the training rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.recipe import Recipe
from leastwise.design.response import Transform, way_back
from leastwise.errors import LeastwiseError
from leastwise.frame.rows import RowFilter, Rows
from leastwise.model.estimate import Estimate
from leastwise.model.model import Model
from leastwise.model.outlook import Outlook
from leastwise.model.predictor import Predictor
from leastwise.model.random_effects import EstimatedVariance, averaged
from leastwise.model.whitening import Whitening
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns
from leastwise.passes.fold_moments import by_key
from leastwise.passes.folds import Folds
from leastwise.passes.scan import Scan
from leastwise.results import frame, ratio
from leastwise.tables.source import Batch, Source
from leastwise.validation.scores import ErrorSums, Scores

_WORST_ROWS = 10
_MOST_AT_ONCE = 32

HeldOut = Callable[[Rows, Floats], tuple[Floats, list[tuple[Indices, Floats]]]]
"""Given rows and their actual values, gives the whole fit's residuals and, for each repeat, each
row's fold and held-out residual. A row that is never held out is in fold -1."""


@dataclass(frozen=True)
class ScaledPredictor:
    """A predictor on the scale of the scores."""

    predictor: Predictor
    back: Callable[[Floats], Floats] | None
    """None if that is its own."""
    outlook: Outlook | None = None
    unknown_effects: Callable[[Rows], EstimatedVariance] | None = None

    @classmethod
    def of(
        cls, estimate: Estimate, scale: str, back: Callable[[Floats], Floats]
    ) -> "ScaledPredictor":
        own = None if scale == "model" else back
        return cls(estimate.predictor, own, estimate.outlook, estimate.unknown_effects(scale))

    @classmethod
    def on_scale_of(
        cls, whole: Recipe, predictor: Predictor, outlook: Outlook | None = None
    ) -> "ScaledPredictor":
        """A fold may have chosen another transform of the response than the `whole` fit did."""
        own, wanted = predictor.recipe.formula.response, whole.formula.response
        if own == wanted or (transform := Transform.of(wanted)) is None:
            return cls(predictor, None, outlook)
        return cls(predictor, partial(_onto, transform, way_back(own, "original")), outlook)

    def residuals(self, rows: Rows, actual: Floats) -> Floats:
        found = self.predictor.residuals(self.predictor.columns(rows, self.back is None))
        if self.outlook is not None:
            found -= self.outlook.carried(rows)[0]
        if self.back is None:
            return found
        if self.unknown_effects is None:
            return actual - self.back(0.0 - found)
        return actual - averaged(self.back, self.unknown_effects(rows).values, 0.0 - found)


@dataclass(frozen=True)
class ByFold:
    whole: ScaledPredictor
    folds: Sequence[Folds] = ()
    fitted: Mapping[tuple[int, int], ScaledPredictor] = field(default_factory=dict)

    def __call__(self, rows: Rows, actual: Floats) -> tuple[Floats, list[tuple[Indices, Floats]]]:
        folds = [dealt.places_of(rows) for dealt in self.folds]
        everyone, recipe = [self.whole, *self.fitted.values()], self.whole.predictor.recipe
        columns = None
        plain = all(one.back is None and one.outlook is None for one in everyone)
        if plain and all(one.predictor.recipe is recipe for one in everyone):
            columns = recipe.columns(
                rows, any(one.predictor.residual_weights.precise for one in everyone)
            )
        predictors = [one.predictor for one in everyone]
        few = 1 < len(everyone) <= _MOST_AT_ONCE
        if columns is not None and few and all(one.always_determined for one in predictors):
            own, *held_out = self._at_once(columns, folds, predictors)
        else:
            own = self.whole.residuals(rows, actual)
            held_out = [self._by_fold(rows, actual, columns, *dealt) for dealt in enumerate(folds)]
        return own, list(zip(folds, held_out, strict=True))

    def _at_once(self, columns: Columns, folds: list[Indices], everyone: list[Predictor]) -> Floats:
        """Predict every row by every fit, and pick. For a few folds, that beats sorting rows."""
        places = np.zeros((len(folds), self.folds[0].count), np.intp)
        for place, key in enumerate(self.fitted, start=1):
            places[key] = place
        picks = np.array([np.zeros_like(folds[0]), *map(np.take, places, folds)])
        joined = dd.joined(*(one.residual_weights.coefficients for one in everyone))
        residuals = np.empty(picks.shape)
        for rows, values in columns.products(
            replace(everyone[0].residual_weights, coefficients=joined)
        ):
            residuals[:, rows] = np.take_along_axis(values, picks[:, rows], axis=0)
        return residuals

    def _by_fold(
        self, rows: Rows, actual: Floats, columns: Columns | None, repeat: int, folds: Indices
    ) -> Floats:
        order, spans = by_key(folds)
        ordered, residuals = columns and columns.take(order), np.full(len(folds), np.nan)
        for fold, span in spans.items():
            own, members = self.fitted[repeat, fold], order[span]
            if ordered is None:
                residuals[members] = own.residuals(rows.take(members), actual[members])
            else:
                residuals[members] = own.predictor.residuals(ordered.take(span))
        return residuals


@dataclass(frozen=True)
class ByLeverage:
    """Exact leave-one-out for a projection: the residual over one less the leverage."""

    whitening: Whitening
    back: Callable[[Floats], Floats] | None

    def __call__(self, rows: Rows, actual: Floats) -> tuple[Floats, list[tuple[Indices, Floats]]]:
        fitted, own, _, one_minus_leverage = self.whitening.measures(rows)
        held_out = ratio(own, one_minus_leverage)
        if self.back is not None:
            own, held_out = (actual - self.back(fitted + (own - one)) for one in (own, held_out))
        return own, [(rows.positions, held_out)]


@dataclass(frozen=True)
class WorstRows:
    rows: pl.DataFrame

    def __add__(self, other: "WorstRows") -> "WorstRows":
        both = pl.concat([self.rows, other.rows])
        return WorstRows(both.sort(both["residual"].abs(), descending=True).head(_WORST_ROWS))


@dataclass(frozen=True)
class Scorer:
    recipe: Recipe
    held_out: HeldOut
    scale: str
    per_fold: bool = True
    keep_rows: bool = False

    def __call__(
        self, rows: Rows
    ) -> tuple[ErrorSums, dict[tuple[int, int], ErrorSums], WorstRows | None, list[pl.DataFrame]]:
        """Return the whole fit's errors, each fold's, the worst rows, and all rows if wanted."""
        actual = baseline = self.actual(rows)
        own, repeats = self.held_out(rows, actual)
        if self.scale == "model" and self.recipe.formula.offsets:
            baseline = dd.rounded(self.recipe.target(rows, False))  # for R²
        errors, tables, worst = {}, [], None
        for repeat, (folds, residuals) in enumerate(repeats):
            order, spans = by_key(folds if self.per_fold else np.zeros_like(folds))
            for fold, members in ((fold, order[span]) for fold, span in spans.items()):
                weights = None if rows.weights is None else rows.weights[members]
                errors[repeat, fold] = ErrorSums.of(baseline[members], residuals[members], weights)
            table = {"row": rows.positions, "fold": folds, "actual": actual}
            table |= {"prediction": actual - residuals, "residual": residuals}
            if folds.min() < 0:
                table = {name: values[folds >= 0] for name, values in table.items()}
            worst = worst or _worst(table)
            if self.keep_rows:
                tables.append(frame({"repeat": np.full(len(table["row"]), repeat), **table}))
        return ErrorSums.of(baseline, own, rows.weights), errors, worst, tables

    def actual(self, rows: Rows) -> Floats:
        response = self.recipe.formula.response
        if self.scale != "model" and (transform := Transform.of(response)) is not None:
            return rows.numbers(transform.column)
        return self.recipe.response(rows)


def score(model: Model, source: Source, scale: str, back: Callable[[Floats], Floats]) -> Scores:
    predictor, outlook = model.estimate.predictor, model.estimate.outlook
    scaled, source = ScaledPredictor.of(model.estimate, scale, back), model.options.weighing(source)
    if (weights := model.options.weights) is not None and source.match(weights) is None:
        raise LeastwiseError(
            f"a weighted fit's score is weighted too: add the column {weights!r} to {source.name}."
        )
    further = outlook.columns_in(source) if outlook else {}
    scan = Scan.of_other_rows(source, predictor.recipe, weights, further)
    task = partial(_own_errors, scan.row_filter, Scorer(scan.recipe, ByFold(scaled), scale))
    errors, dropped = scan.runner.total(scan.table, task, scan.recipe.layout.response) or (None, 0)
    if errors is None:
        raise LeastwiseError(f"{source.name} has no row with all the values that a score needs.")
    return cast(Scores, replace(errors, unscored=errors.unscored + dropped).scores())


def _onto(transform: Transform, back: Callable[[Floats], Floats], values: Floats) -> Floats:
    return transform.apply(back(values))


def _own_errors(
    row_filter: RowFilter, scorer: Scorer, batch: Batch
) -> tuple[ErrorSums | None, int]:
    rows = row_filter(batch)
    return scorer(rows)[0] if len(rows) else None, rows.incomplete


def _worst(table: Mapping[str, Any]) -> WorstRows:
    sizes = np.nan_to_num(np.abs(table["residual"]), nan=-1.0)
    largest = np.arange(len(sizes))
    if len(sizes) > _WORST_ROWS:
        largest = np.argpartition(-sizes, _WORST_ROWS)[:_WORST_ROWS]
    largest = largest[np.argsort(-sizes[largest])]
    return WorstRows(frame({name: v[largest] for name, v in table.items()}).drop_nulls("residual"))


def fitted_and_residuals(
    model: Model, scan: Scan, scale: str, back: Callable[[Floats], Floats]
) -> pl.DataFrame:
    scaled = replace(ScaledPredictor.of(model.estimate, scale, back), outlook=None)
    scorer, repeated = Scorer(model.recipe, ByFold(scaled), scale), scan.repeated
    scan = scan.once()
    table = np.full((2, scan.table.count()), np.nan)
    for positions, values in scan.stream(partial(_values, scorer)):
        table[:, positions] = values
    if repeated is not None:
        table, counted = np.full((2, len(repeated.counts)), np.nan), table
        table[:, repeated.counts > 0] = counted
    return frame({"fitted": table[0], "residual": table[1]})


def _values(scorer: Scorer, rows: Rows) -> tuple[Indices, tuple[Floats, Floats]]:
    actual = scorer.actual(rows)
    residuals = scorer.held_out(rows, actual)[0]
    return rows.positions, (actual - residuals, residuals)
