"""Least squares under linear equations and inequalities in the coefficients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from leastwise.arrays import Floats, Mask, as_divisors
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError, counted, listed
from leastwise.estimators import least_squares
from leastwise.estimators.least_squares import LeastSquares
from leastwise.model.absent import require
from leastwise.model.coefficients import Basis, Coefficients
from leastwise.model.equations import read_constraint
from leastwise.model.estimate import Description, Estimate
from leastwise.model.options import POSITIVE
from leastwise.model.row_model import RowModel
from leastwise.moments import double_double as dd
from leastwise.passes.training import TrainingSet
from leastwise.solvers.constraints import free_directions, onto, shortest_step
from leastwise.solvers.error_bounds import PROMISED_DIGITS

_WHAT = "a constraint"
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Constrained:
    texts: tuple[str, ...]

    def fit(self, rows: TrainingSet) -> Estimate:
        free = LeastSquares().fit(rows)
        system = _System.of(self.texts, free.recipe).determined_by(free.coefficients, rows.is_refit)
        system.refuse_if_impossible()
        step, binding = system.solved(free.coefficients)
        active = system.only(system.equal | binding)
        estimate = _estimate(free, active.met_by(free.coefficients, step), float(step @ step))
        estimate = estimate.with_notes(*active.notes(free.coefficients))
        # Without one of the rows, another inequality might bind.
        row_model = replace(require(estimate.row_model, _WHAT), projects=bool(system.equal.all()))
        estimate = replace(estimate, row_model=row_model)
        if not binding.any():
            return estimate
        return estimate.without_errors(
            f"the fit is held back by {listed(system.only(binding).names)}, and so its estimates "
            "are not normal. For intervals, use bootstrap()."
        )


@dataclass(frozen=True)
class _System:
    """Each row has weights on the estimates and then a constant. They give 0, or at least 0."""

    rows: Floats
    equal: Mask
    texts: Sequence[str]

    @classmethod
    def of(cls, texts: Sequence[str], recipe: Recipe) -> "_System":
        found: list[tuple[Floats, bool, str]] = []
        for text in texts:
            if text != POSITIVE:
                found += [(*one, text) for one in read_constraint(recipe, text)]
                continue
            for column in range(recipe.formula.intercept, len(recipe.names)):
                unit = np.eye(1, len(recipe.names) + 1, column)[0]
                found.append((unit, False, f"{recipe.names[column]} >= 0"))
        if not found:
            raise LeastwiseError("the model has no coefficient but the intercept to keep positive.")
        rows, equal, names = zip(*found, strict=True)
        return cls(np.array(rows), np.array(equal), names)

    def determined_by(self, free: Coefficients, is_refit: bool) -> "_System":
        """A fold or a draw may lack a level, and then goes without the constraints on it."""
        if (known := free.estimable(self.weights)).all() or is_refit:
            return self.only(known)
        raise LeastwiseError(
            f"{listed(self.only(~known).names)} involves aliased columns, whose separate effects "
            f"the data cannot tell. Leave out {listed(free.recipe.names_of(free.aliased))}; or if "
            "the columns add up to a constant, the intercept."
        )

    @property
    def weights(self) -> Floats:
        return self.rows[:, :-1]

    @property
    def names(self) -> list[str]:
        return list(map(repr, dict.fromkeys(self.texts)))

    def only(self, marks: Mask) -> "_System":
        return _System(self.rows[marks], self.equal[marks], list(compress(self.texts, marks)))

    def slack(self, coefficients: Coefficients) -> Floats:
        return (
            self.rows[:, -1]
            - coefficients.combined(self.weights, coefficients.residual_weights)[:, 0]
        )

    def directions(self, coefficients: Coefficients) -> Floats:
        return coefficients.combined(self.weights, require(coefficients.basis, _WHAT).whitener)

    def refuse_if_impossible(self) -> None:
        """That is a matter of the constraints alone, so the data's conditioning has no say."""
        owners = np.append(np.arange(len(self.rows)), np.flatnonzero(self.equal))
        rows = np.vstack([self.rows, -self.rows[self.equal]])
        weights = rows[:, :-1] / as_divisors(np.abs(rows[:, :-1]).max(axis=0, initial=0.0))
        point = np.zeros(weights.shape[1])
        for _ in range(2):  # a large shortfall can hide a small contradiction
            sizes = np.abs(weights) @ np.abs(point) + np.abs(rows[:, -1])
            found = shortest_step(weights, weights @ point + rows[:, -1] + _ROUNDING * sizes)
            if not found.possible:
                guilty = np.isin(np.arange(len(self.rows)), owners[found.binding])
                raise self.only(guilty)._impossible()
            point += found.step

    def solved(self, free: Coefficients) -> tuple[Floats, Mask]:
        """Return the step from the free fit, in its basis, and the inequalities that bind."""
        directions, slack, equal = self.directions(free), self.slack(free), self.equal
        step, left = onto(directions[equal], slack[equal]), free_directions(directions[equal])
        along, lengths = directions @ left, np.linalg.norm(directions, axis=1)
        movable = ~equal & (np.linalg.norm(along, axis=1) > _ROUNDING * lengths)
        found = shortest_step(along[movable], (slack + directions @ step)[movable])
        step, binding = step + left @ found.step, np.zeros_like(equal)
        binding[movable] = found.binding
        missed = slack + directions @ step
        missed = np.where(equal, np.abs(missed), -missed)
        allowed = 1e-7 * (np.abs(slack) + np.abs(self.rows[:, -1]) + lengths * np.linalg.norm(step))
        if (missed > allowed).any():
            raise self.only(equal | binding | (missed > allowed))._impossible()
        return step, binding

    def met_by(self, free: Coefficients, step: Floats) -> Coefficients:
        """Take these as equations. Return the coefficients, with a basis of what is still free."""
        basis, directions = require(free.basis, _WHAT), self.directions(free)
        moved = _moved(free, step)
        moved = _moved(moved, onto(directions, self.slack(moved)))  # for the step's own rounding
        left = free_directions(directions)
        residual_weights, whitener = moved.residual_weights, dd.scaled_matmul(basis.whitener, left)
        loadings = basis.loadings @ left
        lengths = np.linalg.norm(basis.loadings, axis=1)
        fixed = np.flatnonzero(
            (np.linalg.norm(loadings, axis=1) < _ROUNDING * lengths) & (lengths > 0)
        )
        loadings[fixed] = 0.0
        # A slope that is held at 0 is then 0, and not a trace of rounding.
        slopes = fixed[fixed >= free.recipe.formula.intercept]
        residual_weights[slopes], whitener[slopes] = -self._a_solution()[slopes, None], 0.0
        coordinates = left.T @ (basis.coordinates + step)
        return replace(
            free, residual_weights=residual_weights, basis=Basis(whitener, coordinates, loadings)
        )

    def _a_solution(self) -> Floats:
        """Solve these equations without the data, and exactly where one names a single estimate."""
        values = onto(self.weights, self.rows[:, -1])
        for row in self.rows[np.count_nonzero(self.weights, axis=1) == 1]:
            values[row[:-1] != 0] = -row[-1] / row[:-1].sum()
        return values

    def notes(self, free: Coefficients) -> list[str]:
        """Equations that the data can hardly tell apart cost digits."""
        directions = self.directions(free)
        sizes = np.linalg.svdvals(directions / np.linalg.norm(directions, axis=1)[:, None])
        digits = int(15 + math.log10(sizes[sizes > _ROUNDING].min(initial=1.0)))
        if digits >= PROMISED_DIGITS:
            return []
        return [
            f"Only about {counted(digits, 'digit')} of the estimates are right: the constrained "
            "columns are very nearly collinear."
        ]

    def _impossible(self) -> LeastwiseError:
        return LeastwiseError(
            f"no coefficients can meet {listed(self.names, 12)} at once. Change or leave out one."
        )


def _moved(coefficients: Coefficients, step: Floats) -> Coefficients:
    change = dd.scaled_matmul(require(coefficients.basis, _WHAT).whitener, step[:, None])
    return replace(coefficients, residual_weights=coefficients.residual_weights - change)


def _estimate(free: Estimate, coefficients: Coefficients, cost: float) -> Estimate:
    """`cost` is what the constraints add to the residuals' sum of squares."""
    before, intercept = require(free.likelihood, _WHAT), free.recipe.formula.intercept
    rank = require(coefficients.basis, _WHAT).rank
    likelihood = replace(before, rss=before.rss + cost, rank=rank)
    explained = math.fsum(require(free.basis, _WHAT).coordinates[intercept:] ** 2) - cost
    # What the free fit says of being exact holds no longer.
    notes = free.description.notes if before.rss or not cost else ()
    figures = least_squares.figures(likelihood, explained, intercept, None)
    return Estimate(
        coefficients,
        Description("Constrained least squares", figures, notes),
        least_squares.classical(likelihood),
        likelihood,
        free.cross_products,
        RowModel(coefficients, likelihood),
    )
