"""From the arguments of `Fit.invert` to a curve, and the measurements to read off it."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.response import Transform
from leastwise.design.weighting import columns_behind
from leastwise.errors import LeastwiseError, did_you_mean, fraction, listed, whole_number
from leastwise.formula.syntax import names_in
from leastwise.frame.levels import UnseenLevel
from leastwise.model.absent import Absent
from leastwise.model.model import Model
from leastwise.prediction.inversion import crossings
from leastwise.prediction.inversion.curve import Curve
from leastwise.prediction.task import UNSEEN_ADVICE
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
    source = _measurements(y, names_in(recipe.formula.response), at)
    variable = _variable(model, source, variable)
    settings, measured = _read(model, source, variable, at or {})
    scale = None
    if Transform.of(recipe.formula.response) and not model.description.is_learnt:
        scale = "original"
    mean = Curve(
        rows.prediction_task(None, 0.95, scale), variable, rows.kept_range.ranges[variable]
    )
    try:
        return crossings.invert(
            mean, _band(rows, mean, replicates, level, scale), settings, measured
        )
    except UnseenLevel as failure:  # whose advice is for predict
        raise LeastwiseError(str(failure).removesuffix(UNSEEN_ADVICE)) from None


def _band(
    rows: TrainingRows, mean: Curve, replicates: int, level: float, scale: str | None
) -> Curve | str:
    """Text says why there is none."""
    fraction("level", level)
    description, basis = rows.model.description, rows.model.estimate.basis
    if replicates > 1 and (isinstance(basis, Absent) or not description.predicts_mean):
        raise LeastwiseError(
            f"this fit ({description.title}) has no band for a mean of several readings, so "
            "replicates does not apply. Fit the formula by least squares."
        )
    try:
        task = rows.prediction_task("prediction", level, scale)
    except LeastwiseError as failure:
        return f"There is no interval: {failure}"
    return replace(mean, task=replace(task, replicates=replicates))


def _measurements(y: Any, columns: Sequence[str], at: Any) -> Source:
    """Return a table that has the response's `columns`, and one for each of the values in `at`."""
    if not isinstance(at, Mapping | None):
        raise LeastwiseError('at maps the other columns to their values, as at={"batch": "b"}.')
    if not (isinstance(y, str | PathLike | Source | Mapping) or hasattr(y, "columns")):
        if len(columns) != 1:
            raise LeastwiseError(
                f"the response is made of {listed(columns)}, so give a table or a mapping of those."
            )
        y = {columns[0]: y if _are_many(y) else [np.asarray(y).item()]}
    source = open_source(y)
    if not at:
        return source
    if twice := [name for name in at if source.match(name)]:
        raise LeastwiseError(f"{listed(twice)} is both in at and among the measurements.")
    count = source.read({source.columns[0]: Kind.VERBATIM}).count()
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
    model: Model, source: Source, variable: str, at: Mapping[str, Any]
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
    response = recipe.formula.response
    own = {name: recipe.kinds[name] for name in names_in(response)}
    table = source.read(own | wanted, recipe.conventions)
    frame = gathered(table).frame
    complete = recipe.row_filter(table.kinds)(Batch(frame, 0, partial(place_in, table)))
    # The band is brought back to a column's own units where it can be. Else this goes to it.
    transform = Transform.of(response)
    measured = complete.numbers(transform.column) if transform else recipe.response(complete)
    settings = frame[list(wanted)] if wanted else pl.DataFrame(height=frame.height)
    return settings, complete.scattered(measured)
