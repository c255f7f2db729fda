"""A number for every complete row, as scikit-learn expects: nothing is left undetermined."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.response import way_back
from leastwise.estimators.coefficients import Predictor
from leastwise.estimators.estimate import Estimate
from leastwise.frame.levels import UnseenLevel
from leastwise.inference.prediction import taking_unseen
from leastwise.inference.training_range import TrainingRange
from leastwise.passes.runner import Runner
from leastwise.tables.source import (
    Batch,
    Source,
)


def point_predictions(
    estimate: Estimate, training_range: Callable[[], TrainingRange], source: Source
) -> Floats:
    """Return a number in the response's units for each complete row.

    An aliased estimate counts as 0, and a level that the fit never saw as the average one.
    """
    predictor = replace(estimate.predictor, relations=None, unseen=None)
    recipe = predictor.recipe
    table = recipe.read(source, recipe.formula.predictors)

    def run(by: Predictor) -> list[Floats]:
        return list(Runner().stream(table, partial(_predicted, by), recipe.layout.response))

    try:
        values = run(predictor)
    except UnseenLevel:  # the average takes a pass over the training rows, so it waits for a need
        values = run(taking_unseen(predictor, training_range, "average"))
    return way_back(recipe.formula.response, "original")(np.concatenate([[], *values]))


def _predicted(predictor: Predictor, batch: Batch) -> Floats:
    recipe = predictor.recipe
    rows = recipe.row_filter(recipe.formula.predictors)(batch)
    values = np.full(batch.frame.height, np.nan)
    values[rows.positions - batch.start] = predictor.predictions(rows)
    return values
