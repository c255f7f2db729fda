"""Plots of adjusted means: along a number, across levels, or over two numbers."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from leastwise.arrays import Floats, Mask
from leastwise.display.wording import joined
from leastwise.frame.labels import comparable
from leastwise.inference.effects.effect_axes import EffectAxis
from leastwise.inference.effects.effect_curves import Effect, PairGrid
from leastwise.plots.canvas import (
    BLUE,
    GREY,
    LINE_COLOURS,
    Amounts,
    as_times,
    colour_bar,
    dots,
    dress,
    legend_above,
    name_rows,
)

# More bands than this would hide each other.
_MOST_BANDS = 6
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^Dv<>P"
# As a share of each axis: farther than this from every row, a surface is not drawn.
_FAR = 0.12


def effect(ax: Axes, effect: Effect, response: str) -> None:
    """A large table's extremes are left out: they would flatten the effect out of sight."""
    title, levels = effect.axis.name, len(effect.axis.levels)
    if effect.predictions:
        title = f"{response} against {title}"
    if effect.partner is not None:
        title += f" by {effect.partner.name}"
    if levels > len(effect.curves[0].x):
        title += f": {'highest and lowest' if effect.is_ranked else 'commonest'} of {levels:,}"
    elif effect.others:
        title += f", averaged over {joined(effect.others, 2)}"
    if levels:
        dress(ax, title, response)
        handles = _across_levels(ax, effect)
    else:
        dress(ax, title, effect.axis.name, response)
        handles = _along_numbers(ax, effect)
    if (partner := effect.partner) is not None:
        heading, count = partner.name, len(partner.levels)
        if count > len(handles):
            heading += f" ({len(handles)} commonest of {count:,})"
        legend_above(ax, handles, _names(partner, [curve.at for curve in effect.curves]), heading)
    elif effect.predictions is not None:
        _with_predictions(ax, effect.curves[0].x, *effect.predictions, *handles)


def surface(ax: Axes, surface: PairGrid, response: str) -> None:
    across, up = surface.axes
    dress(ax, response, across.name, up.name)
    means = np.ma.masked_invalid(surface.means)
    if (rows := surface.rows) is not None:
        x, y = across.values_in(rows), up.values_in(rows)
        means[~_supported(surface, x, y)] = np.ma.masked
    filled = ax.contourf(surface.x, surface.y, means, 10, cmap="YlGnBu", alpha=0.8)
    if rows is not None:
        dots(ax, rows, x, y, "black", extremes=False, size=0.35)
    colour_bar(ax, filled, format=Amounts())
    _as_times(ax.xaxis, across)
    _as_times(ax.yaxis, up)


def _supported(surface: PairGrid, x: Floats, y: Floats) -> Mask:
    """Mark the grid's points that lie among the rows, or near one."""
    from scipy.spatial import ConvexHull, KDTree, QhullError

    lows, spans = np.array([[axis[0], np.ptp(axis)] for axis in (surface.x, surface.y)]).T
    points = (np.stack(np.meshgrid(surface.x, surface.y), axis=-1) - lows) / spans
    seen = (np.column_stack([x, y])[~np.isnan(x + y)] - lows) / spans
    supported = KDTree(seen).query(points)[0] <= _FAR
    with suppress(QhullError, ValueError):  # rows along one line enclose nothing
        faces = ConvexHull(seen).equations
        # A cell is drawn only if all its corners are, so the hull is widened by a cell.
        cell = math.hypot(1 / (len(surface.x) - 1), 1 / (len(surface.y) - 1))
        supported |= (points @ faces[:, :2].T + faces[:, 2]).max(axis=-1) <= cell
    return np.asarray(supported)


def _along_numbers(ax: Axes, effect: Effect) -> list[Any]:
    handles = []
    for index, (curve, colour) in enumerate(zip(effect.curves, LINE_COLOURS, strict=False)):
        if len(effect.curves) <= _MOST_BANDS:
            ax.fill_between(
                curve.x, curve.low, curve.high, color=colour, alpha=0.16, lw=0, zorder=2
            )
        dashes = _DASHES[index % len(_DASHES)]
        handles += ax.plot(curve.x, curve.mean, color=colour, ls=dashes, lw=1.8, zorder=3)
    if effect.rows is not None and effect.partial_residuals is not None:
        x = effect.axis.values_in(effect.rows)
        dots(ax, effect.rows, x, effect.partial_residuals, _colours(effect), extremes=False)
    _as_times(ax.xaxis, effect.axis)
    return handles


def _across_levels(ax: Axes, effect: Effect) -> list[Any]:
    shown, count, handles = effect.curves[0].x, len(effect.curves), []
    step = 0.7 / count
    shifts = step * (np.arange(count) - (count - 1) / 2)
    for index, (curve, colour) in enumerate(zip(effect.curves, LINE_COLOURS, strict=False)):
        places, marker = np.arange(len(shown)) + shifts[index], _MARKERS[index % len(_MARKERS)]
        ax.hlines(places, curve.low, curve.high, color=colour, linewidth=2 / count**0.3, zorder=3)
        handles += ax.plot(curve.mean, places, marker, color=colour, ms=6 / count**0.2, zorder=3)
    rows, members = effect.rows, effect.members
    if rows is not None and effect.partial_residuals is not None and members is not None:
        jitter = step * np.random.default_rng(0).uniform(-0.31, 0.31, len(members))
        heights = jitter + shifts[members] + effect.axis.nearest(effect.axis.values_in(rows), shown)
        size = 1 if count == 1 else 0.5
        dots(ax, rows, effect.partial_residuals, heights, _colours(effect), False, size)
    name_rows(ax, [effect.axis.levels[int(index)] for index in shown])
    return handles


def _with_predictions(ax: Axes, x: Floats, low: Floats, high: Floats, line: Any) -> None:
    band = ax.collections[0]
    ax.fill_between(x, low, high, color=BLUE, alpha=0.05, linewidth=0, zorder=0)
    limits = ax.plot(x, np.c_[low, high], color=BLUE, linewidth=0.9, linestyle="--")[0]
    named = {"Fit": line, "95% confidence": band, "95% prediction": limits}
    if not band.get_paths():
        del named["95% confidence"]
    legend_above(ax, list(named.values()), list(named))


def _colours(effect: Effect) -> Any:
    return GREY if effect.partner is None else np.array(LINE_COLOURS)[effect.members]


def _names(axis: EffectAxis, values: Sequence[float]) -> list[str]:
    if axis.levels:
        return [axis.levels[int(value)] for value in values]
    if not axis.is_dated:
        return Amounts().format_ticks(values)
    times = axis.column(np.array(values)).alias("")
    if times.dtype == pl.Datetime and np.ptp(values) > 10:
        times = times.dt.date()
    return [str(text) for text in comparable(times)]


def _as_times(side: Axis, axis: EffectAxis) -> None:
    if axis.is_dated:
        as_times(side, axis.column(np.zeros(1)).dtype)
