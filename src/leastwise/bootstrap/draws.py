"""The estimates from each draw, and the percentile intervals that they give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, Mask
from leastwise.bootstrap.least_squares import MOST_COLUMNS, solve_draws
from leastwise.bootstrap.refits import Refits
from leastwise.bootstrap.scheme import Scheme
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError, counted, fraction, listed, whole_number
from leastwise.estimators.least_squares import LeastSquares
from leastwise.formula.syntax import names_in
from leastwise.inference.functions import read_functions
from leastwise.inference.summary import shown_columns
from leastwise.model.absent import require
from leastwise.model.coefficients import Coefficients
from leastwise.model.estimate import Estimate
from leastwise.model.model import Model
from leastwise.model.notes import on_imputed
from leastwise.passes.runner import Progress
from leastwise.passes.scan import Scan
from leastwise.results import frame

MOST_DRAWS = 100_000
MOST_FAILED = 0.1
"""Those that fail are no random share of the draws, so many would bias the rest."""


@dataclass(frozen=True)
class Draws:
    model: Model
    scheme: Scheme
    recipe: Recipe | None
    """Whose columns the names are. A learnt model's names are its terms', and its values 1 or 0."""
    names: Sequence[str]
    estimates: Floats
    """Of the whole fit; NaN where aliased."""
    values: Floats
    """A row for each draw; NaN where it could not tell."""

    @classmethod
    def of(
        cls, model: Model, offered: Scan, count: int, seed: int, progress: Progress | None
    ) -> "Draws":
        whole_number("seed", seed, 0)
        whole_number("draws", count, 2)
        if count > MOST_DRAWS:
            raise LeastwiseError(f"draws can be at most {MOST_DRAWS:,}, not {count:,}.")
        estimator, estimate = require(model.estimator, "the bootstrap"), model.estimate
        if model.description.is_learnt and model.options.time is not None:
            raise LeastwiseError(
                "a forecaster needs its times in order, so it has no bootstrap. Its forecasts "
                "have intervals, and assess() gives their errors."
            )
        scheme = Scheme.of(model, offered, seed)
        if model.description.is_learnt:
            return cls._of_learning(Refits(model, estimator, scheme), count, progress)
        recipe = offered.recipe if model.description.selected else estimate.fixed.recipe
        whole, left = _estimates(estimate, recipe.names), np.arange(count)
        values = np.full((count, len(whole)), np.nan)
        if isinstance(estimator, LeastSquares) and len(whole) <= MOST_COLUMNS:
            values, doubtful = solve_draws(estimate.coefficients, scheme, count)
            values[:, np.isnan(whole)], left = np.nan, np.flatnonzero(doubtful)
        failures = np.zeros(len(whole), np.intp)
        for draw, found in _reported(Refits(model, estimator, scheme), left, count, progress):
            values[draw] = np.nan if found is None else _estimates(found, recipe.names, estimate)
            failures += np.isnan(values[draw]) & ~np.isnan(whole)
            _refuse_many_failures(recipe.names, failures, count)
        return cls(model, scheme, recipe, recipe.names, whole, values)

    @classmethod
    def _of_learning(cls, refits: Refits, count: int, progress: Progress | None) -> "Draws":
        """Each draw has its own scale and curves, so only its choice of columns can be compared."""
        fits = _reported(refits, np.arange(count), count, progress)
        used = [None if found is None else _terms(found) for _, found in fits]
        own = _terms(refits.model.estimate)
        names = list(dict.fromkeys([*own, *(name for one in used for name in one or ())]))
        values = [[np.nan if one is None else name in one for name in names] for one in used]
        whole = np.full(len(names), np.nan)
        return cls(refits.model, refits.scheme, None, names, whole, np.array(values, np.float64))

    @property
    def drops_terms(self) -> bool:
        description, penalty = self.model.description, self.model.options.penalty
        return description.selected or description.is_learnt or penalty not in (None, "ridge")

    @property
    def shown(self) -> Mask:
        if self.recipe is None or self.model.description.selected:
            return np.ones(len(self.names), np.bool_)
        return shown_columns(self.model.estimate.fixed)

    def coefficients(self, level: float) -> pl.DataFrame:
        values = self.values * np.nan if self.recipe is None else self.values
        table = {"term": self.names, **self._summary(self.estimates, values, level)}
        if self.drops_terms:
            known = (~np.isnan(self.values)).sum(axis=0)
            table["frequency"] = (np.abs(self.values) > 0).sum(axis=0) / np.maximum(known, 1)
        return frame(table).filter(self.shown)

    def functions(self, texts: Sequence[str], level: float) -> pl.DataFrame:
        if self.recipe is None:
            raise LeastwiseError("a learnt model's coefficients differ in meaning between draws.")
        aliased, found = np.isnan(self.estimates), []
        everyone = np.where(aliased, 0.0, np.vstack([self.estimates, self.values]))
        coefficients = self.model.estimate.fixed.coefficients
        for text, function in zip(texts, read_functions(self.recipe, texts), strict=True):
            weights, constants = function.weights[:, :-1], function.weights[:, -1:]
            used = weights.any(axis=0)  # a failure matters only in those
            parts = weights[:, used] @ everyone[:, used].T + constants
            values = function(parts)
            if (undefined := np.isnan(values) & ~np.isnan(parts).any(axis=0)).any():
                where = "at the estimates" if undefined[0] else f"in {undefined.sum():,} draws"
                raise LeastwiseError(
                    f"{text!r} has no finite value {where}, so it has no percentiles. Ask for what "
                    "is inside its logarithm, root or divisor."
                )
            known = self.model.description.selected or coefficients.estimable(weights).all()
            found.append(values if known else values * np.nan)
        whole, values = np.array(found).T[0], np.array(found).T[1:]
        failures = (np.isnan(values) & ~np.isnan(whole)).sum(axis=0)
        _refuse_many_failures(texts, failures, len(values))
        return frame({"term": list(texts), **self._summary(whole, values, level)})

    def notes(self) -> Iterator[str]:
        yield from self.scheme.notes()
        failed = np.isnan(self.values) & (~np.isnan(self.estimates) | (self.recipe is None))
        if failed.any():
            names = list(compress(self.names, np.count_nonzero(failed, axis=0)))
            yield (
                f"{counted(int(failed.any(axis=1).sum()), 'draw')} could not estimate "
                f"{listed(names)}, and are left out of those intervals."
            )
        if imputed := self.model.recipe.repairs.imputed:
            yield f"These intervals need not cover the truth: {on_imputed(imputed)}"
        if self.recipe is not None and self._is_chosen_or_shrunk:
            yield (
                "These intervals show how the estimates vary. The estimates are chosen or shrunk, "
                "so the intervals need not cover the truth, and there are no p-values."
            )
        if any(one.is_weak for one in self.model.estimate.first_stages):
            yield "With weak instruments the bootstrap fails too. Use the fit's own interval."

    @property
    def _is_chosen_or_shrunk(self) -> bool:
        return self.drops_terms or self.model.options.shrinks

    @property
    def _has_tests(self) -> bool:
        """A constraint could keep every draw from 0 by itself."""
        model = self.model
        return not (
            self._is_chosen_or_shrunk or model.recipe.repairs.imputed or model.options.constraints
        )

    def _summary(self, whole: Floats, values: Floats, level: float) -> dict[str, Floats]:
        """The p-value is twice the share of the draws on the rarer side of 0, counting the fit."""
        fraction("level", level)
        figures = np.full((4, len(whole)), np.nan)
        for column in np.flatnonzero(~np.isnan(whole)):
            own = values[~np.isnan(values[:, column]), column]
            rarer = min(np.count_nonzero(own <= 0), np.count_nonzero(own >= 0))
            p_value = min(1.0, 2 * (rarer + 1) / (len(own) + 1)) if self._has_tests else np.nan
            ends = np.quantile(own, [(1 - level) / 2, (1 + level) / 2])
            figures[:, column] = own.std(ddof=1), p_value, *ends
        names = ("std_error", "p_value", "low", "high")
        return {"estimate": whole, **dict(zip(names, figures, strict=True))}


def _reported(
    refits: Refits, draws: Indices, count: int, progress: Progress | None
) -> Iterator[tuple[int, Estimate | None]]:
    """Yield each draw's fit, or None if it failed; but refuse once too many have."""
    failed = 0
    for done, (draw, found) in enumerate(zip(draws.tolist(), refits.of(draws), strict=True)):
        if progress is not None:
            progress("Fitting draws", done, len(draws))
        if isinstance(found, LeastwiseError) and (failed := failed + 1) > MOST_FAILED * count:
            raise LeastwiseError(f"over {MOST_FAILED:.0%} of the draws fail. In the last, {found}")
        yield draw, None if isinstance(found, LeastwiseError) else found


def _estimates(estimate: Estimate, names: Sequence[str], whole: Estimate | None = None) -> Floats:
    """A term that was not chosen is 0. With a level gone, the others may mean something else."""
    coefficients = estimate.fixed.coefficients
    unknown = coefficients.aliased
    if whole is not None:
        if unknown.sum() > whole.fixed.coefficients.aliased.sum():
            unknown = unknown | ~coefficients.estimable(np.eye(len(unknown)))
        unknown = unknown | _without_base(coefficients, whole.fixed.coefficients)
    values = np.where(unknown, np.nan, coefficients.estimates)
    by_name = dict(zip(coefficients.recipe.names, values, strict=True))
    return np.array([by_name.get(name, 0.0) for name in names])


def _without_base(draw: Coefficients, whole: Coefficients) -> Mask:
    """A penalty aliases nothing. Mark what is measured from a base level that a draw lacks."""
    layout, marks = draw.recipe.layout, np.zeros(len(draw.aliased), np.bool_)
    if draw.unseen is not None and whole.unseen is not None:
        lost = set(draw.unseen) - {*whole.unseen, *layout.coding.picks}
        for term in (term for term in layout.terms if not lost.isdisjoint(term.raw)):
            marks[term.columns] = True
            marks[0] |= draw.recipe.formula.intercept
    return marks


def _terms(estimate: Estimate) -> list[str]:
    """Name each term by its columns, however it transforms them."""
    return [":".join(sorted(names_in(*term))) for term in estimate.recipe.formula.terms]


def _refuse_many_failures(names: Sequence[str], failures: Indices, count: int) -> None:
    if (many := failures > MOST_FAILED * count).any():
        raise LeastwiseError(
            f"over {MOST_FAILED:.0%} of the draws cannot estimate "
            f"{listed(list(compress(names, many)))}. That happens where few rows "
            "or clusters determine a term, as for a rare level: pool it, absorb it or leave it out."
        )
