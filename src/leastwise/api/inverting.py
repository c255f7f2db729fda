"""From the arguments of `Fit.invert` to a curve, and the measurements to read off it."""

from collections.abc import Mapping, Sized
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import polars as pl

from leastwise.arrays import Floats
from leastwise.design.response import Transform
from leastwise.design.weighting import columns_behind
from leastwise.errors import LeastwiseError, did_you_mean, listed, whole_number
from leastwise.formula.syntax import spelled
from leastwise.model.model import Model
from leastwise.prediction.inversion import crossings
from leastwise.prediction.inversion.curve import Curve
from leastwise.tables.attached import Attached
from leastwise.tables.frames import gathered
from leastwise.tables.opening import open_source
from leastwise.tables.source import Batch, Kind, Source, place_in
from leastwise.training_rows import TrainingRows


def invert(
    rows: TrainingRows, y: Any, variable: str | None, at: Any, replicates: int, level: float
) -> pl.DataFrame:
    whole_number("replicates", replicates, 1)
    model, recipe = rows.model, rows.model.recipe
    if recipe.lags is not None or model.estimate.outlook is not None:
        raise LeastwiseError("a model that looks back in time has no one curve to invert.")
    transform = Transform.of(recipe.formula.response)
    response = transform.column if transform else spelled(recipe.formula.response)
    source = _measurements(y, response, at)
    variable = _variable(model, source, variable)
    settings, measured = _read(model, source, response, variable, at or {})
    scale = "original" if transform and not model.description.is_learnt else None
    mean = rows.prediction_task(None, 0.95, scale)
    band = replace(rows.prediction_task("prediction", level, scale), replicates=replicates)
    if replicates > 1 and band.scatter is not None and not band.scatter.standardised:
        raise LeastwiseError(
            "this fit's intervals do not tell its own error from a row's scatter, so replicates "
            "does not apply. Fit the formula by least squares."
        )
    seen = rows.kept_range.ranges[variable]
    return crossings.invert(
        Curve(mean, variable, seen), Curve(band, variable, seen), settings, measured
    )


def _measurements(y: Any, response: str, at: Any) -> Source:
    """Return a table that has the response, and a column for each of the values in `at`."""
    if not isinstance(at, Mapping | None):
        raise LeastwiseError('at maps the other columns to their values, as at={"batch": "b"}.')
    is_table = isinstance(y, str | PathLike | Source | Mapping) or hasattr(y, "columns")
    source = open_source(y if is_table else {response: y if _are_many(y) else [y]})
    if not at:
        return source
    if twice := [name for name in at if source.match(name)]:
        raise LeastwiseError(f"{listed(twice)} is both in at and among the measurements.")
    count = source.read({source.find(response): Kind.VERBATIM}).count()
    return Attached(source, {name: v if _are_many(v) else [v] * count for name, v in at.items()})


def _are_many(values: Any) -> bool:
    return (
        isinstance(values, Sized) and not isinstance(values, str) and getattr(values, "ndim", 1) > 0
    )


def _variable(model: Model, source: Source, stated: str | None) -> str:
    recipe = model.recipe
    numbers = [name for name in recipe.ranged_columns if recipe.kinds[name] is Kind.NUMBER]
    numbers = [name for name in numbers if name not in recipe.level_columns]
    if not numbers:
        raise LeastwiseError("only a number can be read off a curve, and this model has none.")
    if stated is not None and stated not in numbers:
        hint = did_you_mean(str(stated), numbers) or f" It has {listed(numbers)}."
        raise LeastwiseError(f"{stated!r} is not one of the model's numeric predictors.{hint}")
    unknown = [name for name in numbers if source.match(name) is None] or numbers
    if stated is None and len(unknown) > 1:
        raise LeastwiseError(
            f"say which of {listed(unknown)} to find, as variable=, and give the others in at=."
        )
    return stated or unknown[0]


def _read(
    model: Model, source: Source, response: str, variable: str, at: Mapping[str, Any]
) -> tuple[pl.DataFrame, Floats]:
    """Return the other predictors with what gives the weights; and the response, NaN for a gap."""
    recipe, weights = model.recipe, model.options.weights
    wanted = dict.fromkeys(columns_behind(weights, source) if weights else (), Kind.NUMBER)
    wanted |= {name: recipe.kinds[name] for name in recipe.formula.predictors}
    del wanted[variable]
    if idle := [name for name in at if name not in wanted]:
        raise LeastwiseError(f"{listed(idle)} has no use in at, which takes the other predictors.")
    if lacking := [name for name in wanted if source.match(name) is None]:
        what = "curve" if lacking[0] in recipe.formula.predictors else "weight"
        raise LeastwiseError(
            f"the {what} of a measurement depends on {listed(lacking)}. Give that in at=, or as a "
            "column beside the measurements."
        )
    table = source.read(wanted | {response: Kind.NUMBER}, recipe.conventions)
    frame = gathered(table).frame
    complete = recipe.row_filter(table.kinds)(Batch(frame, 0, partial(place_in, table)))
    settings = frame[list(wanted)] if wanted else pl.DataFrame(height=frame.height)
    return settings, complete.scattered(complete.numbers(response))
