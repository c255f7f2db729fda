"""What is left, some steps on, of the last residual of a series with autoregressive errors."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.export import dates
from leastwise.export.expressions import Expression, Literal, Stage, Step, call, cases
from leastwise.export.terms import TermWriter
from leastwise.frame.level_index import LevelIndex
from leastwise.inference.terms.additive import Product, side_of_index
from leastwise.model.outlook import LastResiduals

_TOPIC = "last residual"
_NEGLIGIBLE = 1e-100


def carried(outlook: LastResiduals, writer: TermWriter) -> tuple[Step, Expression]:
    """Return the term, and the share of the usual variance that a row then has."""
    timeline, inputs = outlook.timeline, writer.variables.inputs
    index = LevelIndex(timeline.series, [timeline.last[name] for name in timeline.series])

    def of_series(title: str, values: Floats) -> Expression:
        if not timeline.series:
            return Literal(float(values[0]))
        product = Product((side_of_index(index),), np.append(values, [np.nan, np.nan]))
        return next(writer.summands(product, title))

    time = inputs.value(timeline.time)
    ticks = dates.ticks(timeline.clock, time, inputs.on_own_clocks(time, timeline.time))
    elapsed = (ticks - of_series("end of the series", timeline.ends)) / timeline.clock.step
    steps = Step("steps ahead", call("coalesce", call("floor", elapsed + 0.5), 0.0))
    memory = np.log(_NEGLIGIBLE) / np.log(np.clip(abs(outlook.autocorrelation), 1e-9, 1 - 1e-15))
    within = call("and", steps > 0.0, steps < memory)
    decayed = cases((within, call("power", outlook.autocorrelation, steps)), otherwise=0.0)
    share = Step("share carried", decayed)
    value = of_series(_TOPIC, outlook.last[0]) * share
    if outlook.last_weights is not None and outlook.weights is not None:
        weight = inputs.value(outlook.weights)
        ratio = of_series("last weight", outlook.last_weights) / weight
        value = value * call("sqrt", ratio)
    comment = "A series' last residual fades with each step after it."
    term = Step(_TOPIC, call("coalesce", value, 0.0), Stage.TERM, comment)
    return term, Literal(1.0) - share * share
