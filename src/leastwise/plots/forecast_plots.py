"""A series' past, its forecast and the band; and the misses at each step ahead."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from leastwise.frame.rows import as_numbers
from leastwise.plots.canvas import (
    BLUE,
    GREY,
    as_times,
    dress,
    legend_above,
)
from leastwise.plots.forecast_data import SeriesForecast

_MOST_RUNS = 13


def forecast(ax: Axes, one: SeriesForecast, time: str, response: str) -> None:
    dress(ax, one.title, time, response)
    width = 1.1 if len(one.past) < 300 else 0.6
    ax.plot(as_numbers(one.past["time"]), one.past["actual"], color=GREY, linewidth=width)
    x, few = as_numbers(one.future["time"]), len(one.future) < 8
    if "low" in one.future.columns:
        low, high = one.future["low"].to_numpy(), one.future["high"].to_numpy()
        ax.fill_between(x, low, high, color=BLUE, alpha=0.18, linewidth=0)
        if few:
            ax.vlines(x, low, high, color=BLUE, alpha=0.4, linewidth=1)
    marks = "o-" if few else "-"
    ax.plot(x, one.future["prediction"], marks, color=BLUE, linewidth=1.4 * width, markersize=3)
    if (dtype := one.future["time"].dtype).is_temporal():
        as_times(ax.xaxis, dtype)


def by_horizon(ax: Axes, table: pl.DataFrame) -> None:
    """Many steps are pooled in a few runs, as each has only a row or two from each origin."""
    dress(ax, "Misses by steps ahead", "Steps ahead", "Root mean square error")
    runs = pl.Series(np.arange(len(table)) * min(_MOST_RUNS, len(table)) // len(table))
    pooled = table.group_by(runs, maintain_order=True).agg(
        pl.col("horizon").mean(), (pl.col("rmse", "naive_rmse") ** 2).mean().sqrt()
    )
    for name, colour in (("rmse", BLUE), ("naive_rmse", GREY)):
        ax.plot(pooled["horizon"], pooled[name], "o-", color=colour, linewidth=1.4, markersize=3)
    ax.set_ylim(bottom=0)
    legend_above(ax, list(ax.lines), ["Model", "Naive rule"])
