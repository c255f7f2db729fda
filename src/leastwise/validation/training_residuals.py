"""A model's fitted values and residuals, with a place for every row that it was given."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.response import Smearing
from leastwise.frame.rows import Rows
from leastwise.model.model import Model
from leastwise.passes.scan import Scan
from leastwise.results import frame
from leastwise.validation.scoring import ByFold, ScaledPredictor, Scorer


def fitted_and_residuals(
    model: Model, scan: Scan, scale: str, smearing: Callable[[], Smearing]
) -> pl.DataFrame:
    scaled = ScaledPredictor.of(model.estimate.predictor, model.recipe, scale, smearing)
    table = np.full((2, scan.table.count()), np.nan)
    for positions, values in scan.stream(
        partial(_values, Scorer(model.recipe, ByFold(scaled), scale))
    ):
        table[:, positions] = values
    return frame({"fitted": table[0], "residual": table[1]})


def _values(scorer: Scorer, rows: Rows) -> tuple[Indices, tuple[Floats, Floats]]:
    actual = scorer.actual(rows)
    residuals = scorer.held_out(rows, actual)[0]
    return rows.positions, (actual - residuals, residuals)
