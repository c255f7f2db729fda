"""The next steps of each series."""

from collections.abc import Collection

import polars as pl

from leastwise.design.lags import inputs_of, own_lag
from leastwise.errors import LeastwiseError, counted, listed, whole_number
from leastwise.frame.time.timeline import Timeline
from leastwise.inference.new_rows import unused_name
from leastwise.model.model import Model
from leastwise.passes.runner import Runner
from leastwise.prediction.recursion import Feedback
from leastwise.prediction.task import PredictionTask, Tally
from leastwise.tables.frames import FrameSource

_MOST_ROWS = 10**7


def future_rows(
    model: Model,
    timeline: Timeline,
    steps: int,
    given: Collection[str | None] = (),
    series: int | None = None,
) -> pl.DataFrame:
    """Return the next steps' series and times, if a model needs only those and the `given`."""
    whole_number("steps", steps, 1)
    timeline = timeline if series is None else timeline.only(series)
    if steps * len(timeline) > _MOST_ROWS:
        raise LeastwiseError(
            f"{counted(steps, 'step')} of {len(timeline):,} series are past the limit of "
            f"{_MOST_ROWS:,} rows. Ask for fewer."
        )
    if others := [name for name in other_columns(model, timeline, steps) if name not in given]:
        advice = "Give predict the future rows, with those columns; or make a model without them."
        if others == [model.options.weights]:
            advice = "Only the interval needs it: give level=None, or give predict the future rows."
        elif model.options.ar and set(others) <= set(inputs_of(model.recipe.formula.response)):
            advice = "Under ar=1, a prediction cannot stand in for it. Leave out ar or the lag."
        elif not timeline.series:
            advice += " If one tells several series apart, name it as series."
        names = listed([repr(name) for name in others])
        raise LeastwiseError(f"this model also needs {names} at each step. {advice}")
    return timeline.future(steps)


def other_columns(model: Model, timeline: Timeline, steps: int) -> list[str]:
    """Return the columns whose future values a forecast of so many steps would need."""
    formula = model.estimate.predictor.recipe.formula
    absorbed = [name for factor in formula.absorbed for name in factor]
    known = set(timeline.names)
    if (feedback := Feedback.of(formula, model.estimate.outlook)) is not None:
        known.add(feedback.transform.column)
    names = [
        n for n in inputs_of(*formula.variables, *formula.offsets) if own_lag(formula, n) < steps
    ]
    names += [*absorbed, *filter(None, [model.options.weights])]
    return [name for name in dict.fromkeys(names) if name not in known]


def forecast(task: PredictionTask, future: pl.DataFrame, timeline: Timeline) -> pl.DataFrame:
    """Return the series, the time, `prediction`, and any `low` and `high`."""
    table = pl.concat(task.stream(task.read(FrameSource(future)), Runner(), Tally()))
    named = {unused_name(one.name, timeline.names): one for one in table.drop("extrapolated")}
    return pl.DataFrame({name: future[name] for name in timeline.names} | named)
