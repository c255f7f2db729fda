"""Plots of a model's average predictions along a column, and of how much each column matters."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from leastwise.arrays import Floats
from leastwise.plots.canvas import BLUE, LINE_COLOURS, as_times, dress, legend_above, name_rows

MOST_LEVELS = 16


def along(
    ax: Axes,
    lines: Mapping[str, tuple[Floats, Floats]],
    column: str,
    partner: str,
    measure: str,
    dtype: pl.DataType,
) -> None:
    """Draw a line for each side of a partner, if there is one."""
    dress(ax, column, column, measure)
    for (x, y), colour in zip(lines.values(), LINE_COLOURS, strict=False):
        ax.plot(x, y, color=colour, linewidth=1.8, marker="o", markersize=2.5)
    if dtype.is_temporal():
        as_times(ax.xaxis, dtype)
    _legend(ax, list(lines), partner)


def across(
    ax: Axes, dots: Mapping[str, Mapping[str, float]], column: str, partner: str, measure: str
) -> None:
    """Draw a dot for each side of a partner at each level, from the highest level down."""
    heights = {level: value for one in dots.values() for level, value in one.items()}
    levels, title = sorted(heights, key=lambda level: -heights[level]), column
    if len(levels) > MOST_LEVELS:
        title = f"{column}: highest and lowest of {len(levels)}"
        del levels[MOST_LEVELS // 2 : -MOST_LEVELS // 2]
    dress(ax, title, measure)
    ax.grid(axis="y", linewidth=0.4, color="#e3e8ec")
    for one, colour in zip(dots.values(), LINE_COLOURS, strict=False):
        ax.plot([one.get(level, np.nan) for level in levels], range(len(levels)), "o", color=colour)
    name_rows(ax, levels)
    _legend(ax, list(dots), partner)


def sizes(ax: Axes, names: Sequence[str], values: Sequence[float], measure: str) -> None:
    dress(ax, "What matters most", measure)
    ax.barh(np.arange(len(names)), values, 0.6, color=BLUE)
    name_rows(ax, names)


def _legend(ax: Axes, names: Sequence[str], partner: str) -> None:
    if len(names) > 1:
        legend_above(ax, list(ax.lines), names, partner)
