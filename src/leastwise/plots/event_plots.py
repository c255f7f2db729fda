"""An event study: a treatment's effect in each period."""

import numpy as np
from matplotlib.axes import Axes

from leastwise.errors import LeastwiseError
from leastwise.inference.effects.event_study import EventStudy
from leastwise.plots.canvas import (
    GUIDE,
    LINE_COLOURS,
    dress,
    legend_above,
    name_ticks,
)

_MOST_NAMED_PERIODS = 12


def event_study(ax: Axes, study: EventStudy, response: str) -> None:
    """The periods stand at their own values if they are numbers, so that a missing one shows."""
    dress(ax, study.title, study.period, f"{response}, against {study.levels.labels[study.base]}")
    if len(study.lines) > len(LINE_COLOURS):
        raise LeastwiseError(f"an event study shows at most {len(LINE_COLOURS)} treatments.")
    values = study.levels.values
    numeric = not any(isinstance(value, str | bool) for value in values)
    x = np.array(values, np.float64) if numeric else np.arange(len(values), dtype=np.float64)
    ax.axhline(0, **GUIDE)
    ax.axvline(x[study.base], **GUIDE)
    apart = 0.15 * np.abs(np.diff(np.sort(x))).min()
    for place, (table, colour) in enumerate(zip(study.lines.values(), LINE_COLOURS, strict=False)):
        own = x + apart * (place - (len(study.lines) - 1) / 2)
        ax.vlines(own, table["low"], table["high"], color=colour, linewidth=1.4)
        ax.plot(own, table["estimate"], "o", color=colour, markersize=4.5)
    if not numeric:
        every = -(-len(values) // _MOST_NAMED_PERIODS)
        names = [name if at % every == 0 else "" for at, name in enumerate(study.levels.labels)]
        name_ticks(ax.xaxis, names, 12, rotation=45, ha="right")
    elif len(values) <= _MOST_NAMED_PERIODS:
        ax.set_xticks(x)
    if len(study.lines) > 1:
        legend_above(ax, list(ax.lines)[2:], list(study.lines))
