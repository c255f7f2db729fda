"""All that is known of a fitted model, without its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.design.rows import RowFilter
from leastwise.errors import LeastwiseError
from leastwise.estimators.options import Options
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Combinations
from leastwise.moments.double_double import Real
from leastwise.moments.gram import Gram
from leastwise.moments.sums import Moments
from leastwise.passes.scan import RowCounts
from leastwise.solvers.least_squares import Solution


@dataclass(frozen=True)
class Covariance:
    """The covariance of a solution's effects, from which every standard error follows."""

    name: str
    df: int
    matrix: Floats | float
    """A number stands for that multiple of the identity."""
    inestimable: Floats | None = None
    """Orthonormal columns: directions in which the data say nothing of the error."""
    extremes: Floats | None = None
    """Scores of nearly pinned rows. Their products belong in `matrix`, but would swamp it."""

    def among(self, directions: Floats) -> Floats:
        """Return the covariance matrix of some directions, given in rows."""
        covariance = np.dot(directions, self.matrix) @ directions.T
        if self.extremes is not None:
            covariance += (along := directions @ self.extremes) @ along.T
        return np.asarray(covariance)

    def variances(self, directions: Floats) -> Floats:
        """Return the variance along each row, or NaN where the data cannot estimate it."""
        variances = np.einsum("ij,ij->i", np.dot(directions, self.matrix), directions).clip(0)
        if self.extremes is not None:
            variances += ((directions @ self.extremes) ** 2).sum(axis=1)
        if self.inestimable is not None:
            unseen = np.linalg.norm(directions @ self.inestimable, axis=1)
            variances[unseen > 1e-7 * np.linalg.norm(directions, axis=1)] = np.nan
        return np.asarray(variances)


@dataclass(frozen=True)
class Curve:
    """The held-out mean squared error at each of some complexities, with its standard error."""

    complexity: Floats
    mse: Floats
    std_error: Floats


@dataclass(frozen=True)
class Model:
    text: str
    recipe: Recipe
    row_filter: RowFilter
    options: Options
    moments: Moments
    """Of the rows used, under the user's weights alone."""
    counts: RowCounts
    solution: Solution
    spread: Covariance | None
    """None where ordinary errors would be wrong, or there is nothing to estimate them from."""
    notes: tuple[str, ...]
    selected: bool = False
    details: Mapping[str, float] = field(default_factory=dict)
    """Figures of one estimator: `delta`, `scale`, `objective` or `strength`."""
    curve: Curve | None = None
    """Along the strengths, if a penalty was tuned."""

    @property
    def is_least_squares(self) -> bool:
        return self.options.is_least_squares

    @cached_property
    def gram(self) -> Gram:
        return self.recipe.gram(self.moments, weighted=self.options.weights is not None)

    def combinations(self, *matrices: Real) -> Combinations:
        """Make some of the solution's matrices ready to multiply rows."""
        coefficients = self.recipe.layout.coding.on_raw(dd.joined(*matrices))
        return Combinations(coefficients, self.moments.scale())

    def require_least_squares(self, what: str, instead: str = "") -> None:
        if not self.is_least_squares:
            other = self.options.penalty or self.options.loss
            raise LeastwiseError(
                f"{what} belongs to least squares, and has no meaning for this {other} fit. "
                + (instead or "Ask it of a fit without loss or penalty.")
            )

    def require_covariance(self, what: str) -> Covariance:
        if self.spread is not None:
            return self.spread
        if self.selected or self.options.penalty is not None:
            how = "selected" if self.selected else "penalised"
            raise LeastwiseError(
                f"{what} would be wrong for a {how} model. Fit the formula by least squares to "
                "rows that took no part in the choice (lw.split), and ask that fit."
            )
        raise LeastwiseError(
            f"{what} needs standard errors, and these rows are too few to give any."
        )
