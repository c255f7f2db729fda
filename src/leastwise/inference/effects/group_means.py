"""A mixed model's adjusted means in the response's own units, where that is transformed.

Such a mean is not the way back from the average group, but the average of the groups' ways back.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.formula.syntax import names_in
from leastwise.inference.effects.effect_curves import Rescale
from leastwise.inference.effects.reference_grid import ReferenceGrid
from leastwise.inference.effects.row_averages import on_model_scale
from leastwise.model.random_effects import RandomEffects, normal_quadrature
from leastwise.results import t_table


@dataclass(frozen=True)
class OverGroups:
    """An `OverRows`, which gives the value on the model's scale whose way back is that average."""

    grid: ReferenceGrid
    random: RandomEffects
    back: Rescale

    @classmethod
    def of(cls, grid: ReferenceGrid, scale: str, back: Rescale) -> "OverGroups | None":
        random = grid.estimate.effects_to_average(scale)
        return None if random is None else cls(grid, random, back)

    def covers(self, _: pl.DataFrame) -> bool:
        return True

    def __call__(self, focus: pl.DataFrame, level: float) -> dict[str, Floats]:
        points, (kept, table) = len(focus), self.grid.means(focus, level)
        focus = self.grid.with_shared_values(focus[kept])
        terms = self.grid.averaged_out(focus.columns)
        slopes = names_in(*self.grid.recipe.formula.slope_variables)
        rows, weights = self.grid.rows_over(focus, slopes)
        spread = self.random.of_terms(self.grid.recipe, rows, [term.label for term in terms])
        variances, degrees = (
            np.average(one.reshape(weights.shape), axis=1, weights=weights)
            for one in (spread.values, spread.degrees)
        )
        normal, shares = normal_quadrature()
        groups = table["estimate"][:, None] + np.sqrt(variances)[:, None] * normal
        means = on_model_scale(groups, self.back, shares)
        # What the groups add is in proportion to their variance, and as uncertain.
        added = np.nan_to_num((means - table["estimate"]) * np.sqrt(2 / degrees))
        found = t_table(means, np.hypot(table["std_error"], added), table["df"], level)
        whole = np.full((len(found), points), np.nan)
        whole[:, kept] = list(found.values())
        return dict(zip(found, whole, strict=True))
