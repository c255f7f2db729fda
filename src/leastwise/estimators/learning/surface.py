"""The last stage: a surface for columns that act in threes or more, fitted jointly with the terms.

With H the terms' hat matrix and F the surface's features, the joint fit is Hy plus a ridge
regression of y on (I - H)F. One eigendecomposition gives that at every ridge, and for any response.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from leastwise.arrays import Floats, Indices, Mask
from leastwise.caching import cached_property
from leastwise.design.surfaces import Surface
from leastwise.estimators.learning import constants
from leastwise.estimators.learning.criterion import deviance
from leastwise.estimators.learning.fitted import AdditiveFit
from leastwise.estimators.learning.form import LearntSurface
from leastwise.estimators.learning.search import Stage
from leastwise.estimators.learning.variables import Variable
from leastwise.estimators.smooth.geometry import (
    CENTRES,
    FEW_LEVELS,
    PILOT_CENTRES,
    ROWS_FOR_METRIC,
    Geometry,
    whitener,
)
from leastwise.estimators.smooth.priors import from_raw, on_raw

_RIDGES = 10.0 ** np.arange(-4, 3.1, 0.5)
_MOST_LEVERAGE = 0.85  # on average. Nearer to 1, leaving a row out is no guide.
_STEPS_AT_LIMITS, _JUDGED_IN_FOLDS = 12, 4000
_ABOVE_ONE = 1 + 1e-5  # as single precision may take a leverage past 1


def with_surface(
    stage: Stage,
    offered: Sequence[Variable],
    weights: Floats,
    folds: Callable[[], Indices | None],
    seed: int,
) -> tuple[Stage, LearntSurface | None]:
    """Add one if it clearly lowers the held-out deviance.

    There are `folds` where rows come in groups or have copies, which a surface could recite.
    """
    fit, wild = stage
    if (placed := _placed(fit, offered, seed)) is None:
        return stage, None
    variables, geometry = placed
    if len(wild) >= ROWS_FOR_METRIC and not _Joint.of(fit, geometry, PILOT_CENTRES).is_promising():
        return stage, None
    joint, limits = _Joint.of(fit, geometry, CENTRES), _limits(fit.scale.original)
    response, trusted = fit.response, np.zeros(len(wild), np.bool_)
    if fit.doubted.any() and fit.is_bettered_by(joint.best(fit.trusting)[1]):
        response, trusted = fit.trusting, fit.doubted
    ridge, held_out = joint.best(response)
    low, high = fit.scale.ends_at(limits)
    if np.isfinite([low, high]).any():
        response = joint.beyond(low, high, response, ridge)
        ridge, held_out = joint.best(response)
    wild = wild & ~trusted
    rivals, judged = [fit.held_out, held_out], ~wild & geometry.untaught | trusted
    if (dealt := folds()) is not None:
        judged &= _first_folds(dealt)
        ridge, rivals = joint.best_by_folds(response, ridge, dealt, judged)
    before, after = (deviance(fit.scale, one.clip(low, high), weights * judged) for one in rivals)
    if before - after < max(constants.SURFACE_COST, constants.SURFACE_COST_A_ROW * judged.sum()):
        return stage, None
    mean, surface, effective_df = joint.solution(response, ridge)
    richer = replace(
        fit,
        response=response,
        posterior=replace(fit.posterior, mean=mean),
        held_out=held_out,
        deviations=np.where(trusted, 0.0, fit.deviations),
    )
    return Stage(richer, wild), LearntSurface(variables, surface, effective_df, limits)


def _placed(
    fit: AdditiveFit, offered: Sequence[Variable], seed: int
) -> tuple[tuple[Variable, ...], Geometry] | None:
    """A variable needs no term of its own, unless its many levels have no other order."""
    effects = {
        block.variables[0]: block.part(fit.posterior.mean[span])
        for block, span in zip(fit.model.blocks, fit.model.spans, strict=True)
        # A small level's effect holds much of each of its own rows, which would flatter a surface.
        if block.smooth.is_factor
        and len(fit.response) >= constants.ROWS_TO_ORDER_LEVELS * block.smooth.width
    }
    variables = [
        one
        for one in fit.one_way_each(offered)
        if len(one.axis) > 1 and (len(one.levels or ()) <= FEW_LEVELS or one in effects)
    ]
    if len({one.source for one in variables}) < 3:
        return None
    margins, values = [one.axis for one in variables], [one.values for one in variables]
    own = [effects.get(one, fit.response) for one in variables]
    geometry = Geometry.of(margins, values, own, seed).fitted_to(fit.trusting, fit.model.weights)
    stretches = geometry.stretches
    least = min(constants.LEAST_STRETCH * stretches.max(), np.sort(stretches)[-3])
    kept = np.flatnonzero(stretches >= least)
    return tuple(variables[place] for place in kept), geometry.only(kept)


def _first_folds(folds: Indices) -> Mask:
    """Mark enough rows to judge by."""
    return folds <= np.searchsorted(np.bincount(folds).cumsum(), _JUDGED_IN_FOLDS)


def _left_out(root: Floats, residuals: Floats) -> Floats:
    """Return (I - AA')⁻¹ r: some rows' misses when they are all left out, if AA' is their hat."""
    if len(root) <= root.shape[1]:
        return np.asarray(
            np.linalg.solve(_ABOVE_ONE * np.eye(len(root)) - root @ root.T, residuals)
        )
    system = _ABOVE_ONE * np.eye(root.shape[1]) - root.T @ root
    return np.asarray(residuals + root @ np.linalg.solve(system, residuals @ root))


def _limits(target: Floats) -> tuple[float, float]:
    """Many rows at one end of the range show that it cannot be passed, as with 0% and 100%."""
    many = max(constants.ROWS_AT_LIMIT, constants.SHARE_AT_LIMIT * len(target))
    low, high = float(target.min()), float(target.max())
    return (
        low if np.count_nonzero(target == low) >= many else -np.inf,
        high if np.count_nonzero(target == high) >= many else np.inf,
    )


@dataclass(frozen=True)
class _Joint:
    fit: AdditiveFit
    surface: Surface
    untaught: Mask
    columns: Floats
    """The rows by the eigenvectors: √w (I - H)F V, in single precision."""
    eigenvalues: Floats
    to_weights: Floats
    """From the eigenvectors' coefficients to the basis functions' weights."""
    displaced: Floats
    """From the same to what the terms' coefficients must give up."""

    @classmethod
    def of(cls, fit: AdditiveFit, geometry: Geometry, centres: int) -> "_Joint":
        model, found, surface = fit.model, fit.posterior, geometry.surface(centres)
        whitening, roots = whitener(surface.centres), np.sqrt(model.weights)
        features = geometry.features(surface.centres, whitening)
        features *= roots.astype(np.float32)[:, None]
        terms = model.columns.scaled(roots).as_sparse().astype(np.float32)
        taken = found.mean_at(from_raw(model.priors, terms.T @ features))
        features -= terms @ on_raw(model.priors, taken).astype(np.float32)
        shrunk = (taken / np.sqrt(np.maximum(found.prior, 1e-300))[:, None]).astype(np.float32)
        system = features.T @ features + shrunk.T @ shrunk
        eigenvalues, vectors = linalg.eigh(system, driver="evd", check_finite=False)
        return cls(
            fit,
            surface,
            geometry.untaught,
            features @ vectors,
            eigenvalues.clip(0),
            whitening @ vectors,
            taken @ vectors,
        )

    @cached_property
    def _roots(self) -> Floats:
        return np.sqrt(self.fit.model.weights)

    @cached_property
    def _own_leverages(self) -> Floats:
        return self.fit.model.leverages(self.fit.posterior, np.flatnonzero(self.fit.doubted))

    @cached_property
    def _leverages(self) -> Floats:
        """The rows by the `_RIDGES`."""
        inverses = (1 / (self.eigenvalues[:, None] + _RIDGES)).astype(np.float32)
        added = np.square(self.columns) @ inverses
        return np.asarray((added + self._own_leverages[:, None]).clip(max=0.999))

    def _mean(self, response: Floats) -> Floats:
        return self.fit.posterior.mean_at(self.fit.model.scores(response))

    def _left(self, response: Floats) -> tuple[Floats, Floats]:
        """Return the weighted residuals of the terms alone, and their scores with the surface."""
        mean, found = self._mean(response), self.fit.posterior
        residuals = self._roots * (response - self.fit.model.fitted(mean))
        # This is the columns' product with the response, but loses fewer digits.
        penalties = (mean / np.maximum(found.prior, 1e-300)) @ self.displaced
        return residuals, self._scores(residuals) + penalties

    def _scores(self, residuals: Floats) -> Floats:
        unit = np.abs(residuals).max() or 1.0  # which keeps single precision in range
        return np.asarray((residuals / unit).astype(np.float32) @ self.columns * unit)

    def _times(self, coefficients: Floats) -> Floats:
        unit = np.abs(coefficients).max() or 1.0
        return np.asarray(self.columns @ (coefficients / unit).astype(np.float32) * unit)

    def is_promising(self) -> bool:
        """Tell whether it lowers the leave-one-out error at all clearly."""
        response, rows = self.fit.trusting, self.untaught
        before = self._left(response)[0] / (1 - self._own_leverages)
        after = self._roots * (response - self.best(response)[1])
        gain = np.log((before[rows] @ before[rows] + 1e-300) / (after[rows] @ after[rows] + 1e-300))
        return bool(gain > constants.PILOT_GAIN)

    def best(self, response: Floats) -> tuple[float, Floats]:
        """Return the ridge with the least leave-one-out error, and those predictions."""
        residuals, scores = self._left(response)
        fitted = self._times(scores[:, None] / (self.eigenvalues[:, None] + _RIDGES))
        misses = (residuals[:, None] - fitted) / (1 - self._leverages)
        errors = np.square(misses[self.untaught]).sum(axis=0)
        errors[:-1][self._leverages.mean(axis=0)[:-1] > _MOST_LEVERAGE] = np.inf
        best = errors.argmin()
        return _RIDGES[best], response - misses[:, best] / self._roots

    def best_by_folds(
        self, response: Floats, least: float, folds: Indices, judged: Mask
    ) -> tuple[float, list[Floats]]:
        """Return the best ridge, and the held-out predictions without and with the surface."""
        residuals, scores = self._left(response)
        ridges = least * np.array([1, 10, 1000])
        inverses = 1 / (self.eigenvalues[:, None] + ridges)
        misses = np.vstack([residuals, residuals - self._times(scores[:, None] * inverses).T])
        for fold in np.unique(folds[judged]):
            rows = np.flatnonzero(folds == fold)
            terms = self.fit.model.hat_root(self.fit.posterior, rows)
            roots = (
                np.hstack([terms, self.columns[rows] * np.sqrt(one, dtype=np.float32)])
                for one in inverses.T
            )
            misses[:, rows] = list(map(_left_out, [terms, *roots], misses[:, rows]))
        best = np.square(misses[1:, judged]).sum(axis=1).argmin()
        return ridges[best], list(response - misses[[0, 1 + best]] / self._roots)

    def beyond(self, low: float, high: float, response: Floats, ridge: float) -> Floats:
        """A prediction past a limit is no error in a row that lies on it, so move those rows out.

        Each step is one of EM for censored rows, with Nesterov's momentum.
        """
        values = self.fit.scale.values
        least = np.where(values == low, -np.inf, response)
        most = np.where(values == high, np.inf, response)
        ahead = response
        for step in range(_STEPS_AT_LIMITS):
            residuals, scores = self._left(ahead)
            residuals -= self._times(scores / (self.eigenvalues + ridge))
            last, response = response, (ahead - residuals / self._roots).clip(least, most)
            ahead = response + step / (step + 3) * (response - last)
        return response

    def solution(self, response: Floats, ridge: float) -> tuple[Floats, Surface, float]:
        """Return the terms' coefficients, the surface, and its degrees of freedom."""
        coefficients = self._left(response)[1] / (self.eigenvalues + ridge)
        return (
            self._mean(response) - self.displaced @ coefficients,
            replace(self.surface, weights=self.to_weights @ coefficients),
            float(np.sum(self.eigenvalues / (self.eigenvalues + ridge))),
        )
