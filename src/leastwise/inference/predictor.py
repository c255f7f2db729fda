"""A solution's value on any rows, and whether the training data determine it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.design.recipe import Recipe
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns, Combinations
from leastwise.moments.gram import Gram
from leastwise.moments.sums import Moments
from leastwise.solvers.least_squares import Solution


@dataclass(frozen=True)
class Predictor:
    residual: Combinations
    relations: Combinations | None
    """Combinations that were zero in every training row. A row that breaks one is undetermined."""
    leeway: Floats
    """How far each relation may be broken by the rounding of the data alone."""
    resolution: float

    @classmethod
    def of(cls, recipe: Recipe, moments: Moments, gram: Gram, solution: Solution) -> "Predictor":
        coding, scale = recipe.layout.coding, moments.scale()
        residual = Combinations(coding.on_raw(solution.residual), scale)
        sizes = np.abs(dd.rounded(solution.null_space))
        typical = gram.norms() / np.sqrt(moments.weight)
        leeway = 100 * (gram.traits.resolution * typical) @ sizes
        relations = coding.on_raw(solution.null_space)
        # A penalty gives no null space, yet knows nothing of a cell it never saw.
        unseen = recipe.indicators & (moments.squares() == 0)
        if unseen.any() and not solution.whitener.shape[1]:
            relations = dd.joined(relations, unseen[:, None].astype(np.float64))
            leeway = np.append(leeway, 0.0)
        resolution = max(1e-10, 10 * float(gram.traits.resolution.max()))
        return cls(
            residual, Combinations(relations, scale) if len(leeway) else None, leeway, resolution
        )

    def residuals(self, columns: Columns) -> Floats:
        """Return the response less its prediction; NaN where that is not determined."""
        residuals: Floats = columns.times(self.residual)[0]
        residuals[self.undetermined(columns)] = np.nan
        return residuals

    def undetermined(self, columns: Columns) -> Mask:
        broken: Any = np.zeros(len(columns), np.bool_)
        if self.relations is not None:
            sizes = Combinations(
                np.abs(dd.rounded(self.relations.coefficients)), self.relations.scale
            )
            allowed = self.leeway[:, None] + self.resolution * columns.magnitudes().times(sizes)
            broken = (np.abs(columns.times(self.relations)) > allowed).any(axis=0)
        return np.asarray(broken)
