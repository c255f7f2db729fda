"""Newton's method for the Ψ that minimises the deviance.

Each point is written afresh as Λ = axes × sizes, with the largest size first, and a step adds a
lower triangle to the sizes. So no bound is needed, a variance of zero is an ordinary minimum, and
neither the slopes' units nor their order matters.

A size is measured against its `scale`, the spread of the levels' own estimates, which is never 0.
Steps are in `units` of scale/√levels, about a standard error, so that curvatures are near 1.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Indices, Mask
from leastwise.caching import cached_property
from leastwise.solvers.mixed.profile import Problem, Profile

_MOST_STEPS, _MOST_HALVINGS = 200, 20
# These are in units of each size's `scale`, and for one level.
_TOLERANCE = 1e-7  # of the last step
_FLAT = 1e-6  # a curvature that cannot be told from none
_ZERO = 1e-3  # a size whose variance is a millionth of that of a level's own error
_FAR = 0.3  # a step beyond which Newton's parabola is a poor guide
MOST_ROUNDING = 1e-4
# A size is doubtful within so many standard errors of zero, and zero plausible at such deviance.
_DOUBTFUL, _PLAUSIBLE = 3.0, 2.0


class NotConverged(Exception):
    def __init__(self, rounding: float) -> None:
        super().__init__(rounding)
        self.rounding = rounding


@dataclass(frozen=True)
class Point:
    problem: Problem
    blocks: Sequence[slice]
    """The effects that may correlate."""
    axes: Floats
    sizes: Floats

    @cached_property
    def profile(self) -> Profile:
        return Profile(self.problem, self.axes * self.sizes)

    @cached_property
    def entries(self) -> tuple[Indices, Indices]:
        """The row and the column of each parameter."""
        spans = (range(block.start, block.stop) for block in self.blocks)
        rows, columns = np.array([(i, j) for own in spans for i in own for j in own if j <= i]).T
        return rows, columns

    @cached_property
    def scales(self) -> Floats:
        """Along each axis, the spread of the levels' own estimates. It exceeds the size."""
        precisions = self._along_axes(self.profile.traces).diagonal()
        return np.asarray(np.sqrt(self.problem.levels.level_counts / precisions.clip(1e-300)))

    @cached_property
    def errors(self) -> Floats:
        """About one standard error of each size."""
        return np.asarray(self.scales / np.sqrt(self.problem.levels.level_counts))

    @cached_property
    def units(self) -> Floats:
        """For each parameter, a step of about one standard error."""
        return self.errors[self.entries[0]]

    def changes(self, sizes: Floats) -> Floats:
        """Return how Ψ changes with each parameter, were the sizes these."""
        rows, columns = self.entries
        half = self.axes.T[rows, :, None] * (self.axes * sizes).T[columns, None, :]
        return np.asarray((half + half.transpose(0, 2, 1)) * self.units[:, None, None])

    def gradient_at(self, profile: Profile) -> Floats:
        return np.asarray(
            2 * (self.axes.T @ profile.gradient @ profile.root)[self.entries] * self.units
        )

    @cached_property
    def gradient(self) -> Floats:
        return self.gradient_at(self.profile)

    @cached_property
    def rough_hessian(self) -> Floats:
        rows, columns = self.entries
        bending = 2 * self._along_axes(self.profile.gradient)[np.ix_(rows, rows)]
        bending *= (columns == columns[:, None]) * np.outer(self.units, self.units)
        return np.asarray(self.profile.average_information(self.changes(self.sizes)) + bending)

    @cached_property
    def hessian(self) -> Floats:
        """By differences of the gradient. Where a size is zero, the rough one is exact."""
        (rows, columns), hessian = self.entries, self.rough_hessian.copy()
        for place in np.flatnonzero(self.sizes[columns]):
            step = np.sqrt(self.profile.rounding) * self.scales[rows[place]]
            root = self.profile.root.copy()
            root[:, columns[place]] += step * self.axes[:, rows[place]]
            change = self.gradient_at(Profile(self.problem, root)) - self.gradient
            hessian[place] = change * self.units[place] / step
        return (hessian + hessian.T) / 2

    def moved(self, step: Floats) -> "Point":
        triangle, axes, sizes = np.diag(self.sizes), self.axes.copy(), self.sizes.copy()
        triangle[self.entries] += step * self.units
        for block in self.blocks:
            turn, sizes[block], _ = np.linalg.svd(triangle[block, block])
            axes[:, block] = axes[:, block] @ turn
        return replace(self, axes=axes, sizes=sizes)

    def matching_step(self) -> Floats:
        """Scale each size by what is seen over what is expected. That is right from far away."""
        least = _FLAT * self.problem.levels.level_counts / self.scales**2
        seen, expected = (
            self._along_axes(one).diagonal().clip(0) + least
            for one in (self.profile.seen, self.profile.expected)
        )
        return np.asarray(
            np.diag(self.sizes * (np.sqrt(seen / expected) - 1))[self.entries] / self.units
        )

    def newton_step(self, hessian: Floats) -> tuple[Floats, float]:
        """Also return the fall in deviance to expect. Where the curve is concave, go downhill."""
        reach = self.reach
        curvatures, directions = np.linalg.eigh(hessian)
        slopes = self.gradient @ directions
        lengths = np.abs(slopes) / np.abs(curvatures).clip(_FLAT**2)
        limits = 1 / np.abs(directions / reach[:, None]).max(axis=0)
        concave = curvatures < -self.flat
        lengths = lengths.clip(concave * _FAR * limits, limits)
        fall = np.abs(slopes) @ lengths - (curvatures * concave) @ lengths**2
        return directions @ np.copysign(lengths, -slopes), float(fall)

    @property
    def reach(self) -> Floats:
        """For each parameter, a step of one `scale`."""
        return np.sqrt(self.problem.levels.level_counts)[self.entries[0]]

    @property
    def flat(self) -> float:
        """The least curvature that stands well clear of the error in the Hessian's differences."""
        return max(_FLAT, 30 * float(np.sqrt(self.profile.rounding)))

    def independent_changes(self, roughly: bool) -> Floats:
        """Return changes in Ψ whose squares add up to the covariance of its estimate."""
        free = self.sizes[self.entries[1]] > 0
        hessian = self.rough_hessian if roughly else self.hessian
        curvatures, directions = np.linalg.eigh(hessian[np.ix_(free, free)])
        known = curvatures > self.flat
        steps = directions[:, known] * np.sqrt(2 / curvatures[known])
        return np.tensordot(steps.T, self.changes(self.sizes)[free], 1)

    def undetermined(self) -> Mask:
        """Mark the effects whose variances can move together, or alone, and change nothing."""
        marks = np.zeros(len(self.sizes), np.bool_)
        if np.linalg.eigvalsh(self.hessian)[0] <= self.flat:
            # A minimum at zero may be flat by chance, but then the information is not.
            information = self.profile.average_information(self.changes(self.scales))
            amounts, directions = np.linalg.eigh(information)
            lacking = directions[:, amounts < 10 * self.flat**2]
            marks[self.entries[0][np.square(lacking).sum(axis=1) > self.flat]] = True
        return marks

    def _along_axes(self, matrix: Floats) -> Floats:
        return np.asarray(self.axes.T @ matrix @ self.axes)


def likeliest(point: Point, tolerance: float = _TOLERANCE) -> Point:
    """The exact Hessian costs a step for each parameter, so it steers only if progress is slow."""
    levels, last_fall, exact = float(point.problem.levels.level_counts.max()), np.inf, False
    for taken in range(_MOST_STEPS):
        if (rounding := point.profile.rounding) > MOST_ROUNDING:
            break
        step = point.matching_step()
        if (np.abs(step) > _FAR * point.reach).any() and (lower := _lower(point, step, 1)):
            point = lower
            continue
        step, fall = point.newton_step(point.hessian if exact else point.rough_hessian)
        if fall < levels * max(tolerance, 10 * rounding) ** 2:
            zero = point.sizes < _ZERO * point.scales
            return replace(point, sizes=point.sizes * ~zero) if zero.any() else point
        lower = _lower(point, step, _MOST_HALVINGS)
        if lower is None and exact:
            break
        slow = last_fall / 10 < fall < 1  # within a standard error, yet not gaining a digit a step
        exact |= lower is None or (slow and taken >= len(step))
        point, last_fall = lower or point, fall
    raise NotConverged(point.profile.rounding)


def also_near_zero(found: Point) -> Point:
    """Few rows can give a second minimum, at or near zero. Search there too, if it is plausible."""
    doubtful = np.flatnonzero((found.sizes > 0) & (found.sizes < _DOUBTFUL * found.errors))
    best = found
    for some in [doubtful, *doubtful] if len(doubtful) > 1 else doubtful:
        sizes = found.sizes.copy()
        sizes[some] *= _ZERO
        start = replace(found, sizes=sizes)
        with suppress(NotConverged, np.linalg.LinAlgError):
            if start.profile.deviance < found.profile.deviance + _PLAUSIBLE:
                other = likeliest(start)
                best = other if other.profile.deviance < best.profile.deviance - _FLAT else best
    return best


def _lower(point: Point, step: Floats, tries: int) -> Point | None:
    """Halve a step until the deviance does not rise by more than its rounding."""
    profile = point.profile
    allowed = profile.deviance + 4 * (
        profile.rounding * point.problem.rows + 1e-15 * abs(profile.deviance)
    )
    for halvings in range(tries):
        with suppress(np.linalg.LinAlgError):
            if (moved := point.moved(step / 2**halvings)).profile.deviance <= allowed:
                return moved
    return None
