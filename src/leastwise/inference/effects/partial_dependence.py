"""The one way to average a model: set some columns, and let the others run over a background.

Over a grid of reference values, that gives adjusted means. Over training rows, it gives Friedman's
partial dependence, which a report describes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.formula.syntax import Node
from leastwise.frame.rows import Rows
from leastwise.model.predictor import Predictor
from leastwise.moments.columns import Group
from leastwise.moments.sums import FULL, totals_by
from leastwise.passes.levels import sparse_totals
from leastwise.tables.source import Batch, nameless


@dataclass(frozen=True)
class PartialDependence:
    """The background's rows, once for each point."""

    rows: Rows
    points: int

    @classmethod
    def of(
        cls,
        background: pl.DataFrame,
        settings: pl.DataFrame,
        stated: Mapping[Node, str] | None = None,
    ) -> "PartialDependence":
        """`settings` has a run of rows for each point, one for each row of the background.

        `stated` names the columns that hold expressions, which are then not computed.
        """
        points = len(settings) // len(background)
        others, again = background.to_dict(), np.tile(np.arange(len(background)), points)
        kept = {
            name: nameless(others[name]).gather(again) for name in others if name not in settings
        }
        frame = pl.DataFrame(kept | settings.to_dict())
        batch = Batch(frame, 0, lambda _: "among the rows of an average", stated=stated or {})
        return cls(Rows(batch), points)

    def predictions(self, predictor: Predictor) -> Floats:
        """Return the points by the background's rows, on the model's scale; NaN if undetermined."""
        return predictor.predictions(self.rows).reshape(self.points, -1)

    def mean_columns(self, recipe: Recipe, weights: Floats, precise: bool) -> Any:
        """Return the raw columns by the points, from which means get their errors.

        `weights` is points by rows. Unless it is `precise`, the result is a sparse matrix.
        """
        columns = recipe.columns(self.rows, precise, response=False)
        points, totals = np.arange(self.points).repeat(weights.shape[1]), weights.sum(axis=1)
        if precise:
            by = Group(points, self.points, weights.ravel(), family=-1)
            return totals_by(columns, by, FULL) / totals
        shares = (weights / totals[:, None]).ravel()
        return sparse_totals(columns, points, self.points, shares).tocsr()
