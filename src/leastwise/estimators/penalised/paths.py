"""A fit at the strengths of its penalty, or the numbers of components, that were not chosen."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.errors import LeastwiseError
from leastwise.estimators.tuning import ValidationCurve
from leastwise.model.absent import require
from leastwise.model.estimate import Estimate
from leastwise.moments.gram import Gram
from leastwise.results import frame
from leastwise.solvers import penalties
from leastwise.solvers.components import component_path
from leastwise.solvers.penalties import Penalty
from leastwise.solvers.wide_table import WideTable

MAX_STORED_ESTIMATES = 1_000_000
MOST_TUNED = 40  # components


@dataclass(frozen=True)
class Components:
    """Partial least squares, as a path."""

    standardize: bool
    most: int
    axis: ClassVar[str] = "components"


Method = Penalty | Components


def complexities_for(method: Method, columns: Gram | WideTable) -> Floats:
    """Return the points of a path, the simplest first."""
    if isinstance(method, Penalty):
        return penalties.strengths(method, covariance_of(columns), columns.n)
    width = len(columns) - columns.intercept if isinstance(columns, Gram) else len(columns.means)
    return np.arange(1.0, min(method.most, width - 1, columns.n - columns.intercept) + 1)


def slopes_along(method: Method, complexities: Floats, columns: Gram | WideTable) -> Floats:
    if isinstance(method, Penalty):
        return penalties.path(method, covariance_of(columns), complexities)
    return component_path(covariance_of(columns), len(complexities), method.standardize).slopes


def covariance_of(columns: Gram | WideTable) -> Floats | WideTable:
    return columns.centred() / columns.weight if isinstance(columns, Gram) else columns


class _Tables(ABC):
    @abstractmethod
    def traced(self, estimate: Estimate) -> "TracedPath": ...

    def coefficients(self, estimate: Estimate) -> pl.DataFrame:
        trace = self.traced(estimate)
        if trace.places is None or trace.estimates is None:
            raise LeastwiseError(
                f"a path of more than {MAX_STORED_ESTIMATES:,} nonzero estimates is not saved with "
                "its model. Fit the model again to see it."
            )
        names = pl.Series(
            estimate.recipe.names[estimate.recipe.formula.intercept :], dtype=pl.String
        )
        slopes = np.zeros((len(trace.strengths), len(names)))
        slopes.put(trace.places, trace.estimates)
        return frame(
            {
                trace.axis: np.repeat(trace.points, len(names)),
                "term": pl.concat([names] * len(slopes), rechunk=True),
                "estimate": slopes.ravel(),
                "standardized": (slopes * trace.deviations).ravel(),
            }
        )

    def errors(self, estimate: Estimate) -> pl.DataFrame:
        trace = self.traced(estimate)
        untuned = np.full(len(trace.strengths), np.nan)
        return frame(
            {
                trace.axis: trace.points,
                "size": trace.sizes,
                "training_mse": trace.training_mse,
                "validation_mse": untuned if trace.curve is None else trace.curve.mse,
                "std_error": untuned if trace.curve is None else trace.curve.std_error,
            }
        )


@dataclass(frozen=True)
class TracedPath(_Tables):
    """A path that has been followed. A wide model is saved with one, as it has no moments."""

    strengths: Floats
    curve: ValidationCurve | None
    sizes: Indices
    training_mse: Floats
    deviations: Floats
    """Of the columns."""
    places: Indices | None
    """Of the nonzero estimates, in the table of strengths by columns."""
    estimates: Floats | None
    axis: str = Penalty.axis
    """What the `strengths` are."""

    @property
    def points(self) -> Floats | Indices:
        return self.strengths.astype(np.intp) if self.axis == Components.axis else self.strengths

    def traced(self, estimate: Estimate) -> "TracedPath":
        return self


@dataclass(frozen=True)
class PenaltyPath(_Tables):
    """It is followed when it is asked for."""

    method: Method
    curve: ValidationCurve | None
    """If the strength was tuned."""

    def traced(self, estimate: Estimate) -> TracedPath:
        return self._on(require(estimate.gram, "a path"))

    def _on(self, columns: Gram | WideTable) -> TracedPath:
        strengths = self.curve.complexity if self.curve else complexities_for(self.method, columns)
        slopes = slopes_along(self.method, strengths, columns)
        if isinstance(columns, Gram):
            squares = columns.squares(columns.with_best_intercept(slopes))
            variances = columns.centred().diagonal() / columns.weight
        else:
            squares, variances = columns.squared_errors(slopes, columns.weights), columns.variances
        sizes, places = np.count_nonzero(slopes, axis=1), np.flatnonzero(slopes)
        mse, deviations = squares / columns.weight, np.sqrt(variances[:-1])
        return TracedPath(
            strengths,
            self.curve,
            sizes,
            mse,
            deviations,
            places,
            slopes.take(places),
            self.method.axis,
        )


@dataclass(frozen=True)
class WidePath(PenaltyPath):
    table: WideTable

    def traced(self, estimate: Estimate) -> TracedPath:
        return self._on(self.table)

    def stored(self) -> TracedPath:
        """Return what may be saved, which the rows may not."""
        trace = self._on(self.table)
        if trace.sizes.sum() <= MAX_STORED_ESTIMATES:
            return trace
        return replace(trace, places=None, estimates=None)
