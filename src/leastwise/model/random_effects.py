"""What a mixed model knows beyond its coefficients: how much groups differ, and how surely."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError
from leastwise.frame.rows import Rows
from leastwise.model.absent import Absent
from leastwise.model.coefficients import Coefficients
from leastwise.moments.sums import Moments
from leastwise.results import ratio

NO_RANDOM_TERMS = Absent("belongs to a mixed model. Add a random term, as in y ~ x + (1 | g).")


class NoVariances(LeastwiseError):
    """These rows of this response give no estimate of the variances."""


@dataclass(frozen=True)
class EstimatedVariance:
    """Some estimated variances, with their own errors."""

    values: Floats
    changes: Floats
    """A column for each independent error in the model's variances: how far it moves each."""

    def __add__(self, other: "EstimatedVariance") -> "EstimatedVariance":
        return EstimatedVariance(self.values + other.values, self.changes + other.changes)

    @property
    def degrees(self) -> Floats:
        """Satterthwaite's: those of the chi-squared distribution that is as uncertain."""
        return np.asarray(ratio(2.0, np.square(ratio(self.changes.T, self.values)).sum(axis=0)))


class RandomEffects(Protocol):
    """The levels' effects are among the coefficients, but their own errors are not in the basis.

    The basis holds only what they share with the fixed coefficients. So the variance of any
    prediction is that of its direction, plus what `leverages` and `of_new_levels` give.
    """

    @property
    def fixed_moments(self) -> Moments | Absent: ...

    def variances(self, recipe: Recipe) -> pl.DataFrame: ...

    def effects(self, coefficients: Coefficients) -> pl.DataFrame: ...

    def of_directions(self, directions: Floats) -> EstimatedVariance: ...

    def of_scatter(self, multiples: Floats) -> EstimatedVariance:
        """Return so many times the variance of a row of weight 1 about its group's mean."""
        ...

    def covariance_of(self, label: str) -> Floats:
        """Return the covariance between groups of one random term's effects."""
        ...

    def of_new_levels(self, recipe: Recipe, rows: Rows) -> EstimatedVariance: ...

    def leverages(self, recipe: Recipe, rows: Rows) -> Floats:
        """Return what the errors of known levels add to each row's mean, for a scatter of 1."""
        ...

    def whitened(self, recipe: Recipe, raw: Any) -> Iterable[Any]:
        """For sums of raw columns, yield pieces whose rows' squares add up to their `leverages`."""
        ...

    def of_terms(self, recipe: Recipe, rows: Rows, labels: Collection[str]) -> EstimatedVariance:
        """Return the variance that some random terms give to each row, whatever its groups."""
        ...


def unknown_of(random: RandomEffects, recipe: Recipe, rows: Rows) -> EstimatedVariance:
    """Return how far each row's own groups may lie from what is predicted of them."""
    known = random.of_scatter(random.leverages(recipe, rows))
    return known + random.of_new_levels(recipe, rows)


@cache
def normal_quadrature() -> tuple[Floats, Floats]:
    """Return the points and the shares that average over a standard normal (Gauss-Hermite)."""
    points, weights = np.polynomial.hermite_e.hermegauss(15)
    return points, weights / weights.sum()


def averaged(back: Callable[[Floats], Floats], variances: Any, means: Floats) -> Floats:
    """Average a way back from the model's scale over normal effects of some variances."""
    (points, shares), deviations = normal_quadrature(), np.sqrt(variances)
    return np.tensordot(shares, [back(means + point * deviations) for point in points], 1)
