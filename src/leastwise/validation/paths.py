"""A penalised fit along its path of strengths, as tables."""

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.estimators.model import Model
from leastwise.inference.results import frame
from leastwise.validation.tuning import slopes_along, strengths_for


def path_table(model: Model) -> pl.DataFrame:
    strengths, slopes = _path(model)
    names = model.recipe.names[model.gram.intercept :]
    deviations = np.sqrt(model.gram.centred().diagonal()[:-1] / model.moments.weight)
    return frame(
        {
            "strength": np.repeat(strengths, len(names)),
            "term": pl.Series(list(names) * len(strengths), dtype=pl.String),
            "estimate": slopes.ravel(),
            "standardized": (slopes * deviations).ravel(),
        }
    )


def curve_table(model: Model) -> pl.DataFrame:
    (strengths, slopes), gram, curve = _path(model), model.gram, model.curve
    untuned = np.full(len(strengths), np.nan)
    return frame(
        {
            "strength": strengths,
            "size": np.count_nonzero(slopes, axis=1),
            "training_mse": gram.squares(gram.with_best_intercept(slopes)) / model.moments.weight,
            "validation_mse": untuned if curve is None else curve.mse,
            "std_error": untuned if curve is None else curve.std_error,
        }
    )


def _path(model: Model) -> tuple[Floats, Floats]:
    if model.options.penalty is None:
        raise LeastwiseError(
            'only a penalised fit has a path of strengths; fit with penalty="lasso".'
        )
    strengths = model.curve.complexity if model.curve else strengths_for(model.options, model.gram)
    return strengths, slopes_along(model.options, strengths, model.gram)
