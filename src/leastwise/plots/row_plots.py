"""Plots with a point for each row: predictions, residuals and effects."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DateFormatter
from scipy import special

from leastwise.arrays import Floats, Indices
from leastwise.design.levels import label
from leastwise.display.wording import amount, response_name
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import optional, require
from leastwise.inference.plot_data import PlotData
from leastwise.inference.plot_sample import PlotSample
from leastwise.inference.row_namer import RowNamer
from leastwise.plots.canvas import BLUE, GREY, ORANGE, PALE, dress, label_points, name_rows

MOST_LEVELS = 20
_NAMED_ROWS = 3
# Past this many points, a vector file is smaller and quicker with them as an image.
_MOST_SHAPES = 400


def predicted(ax: Axes, rows: PlotSample, namer: RowNamer, response: str, held_out: bool) -> None:
    title = "Predictions for held-out rows" if held_out else "Predictions for the fitted rows"
    dress(ax, title, f"Actual {response}", f"Predicted {response}")
    x, y = rows["actual"], rows["fitted"]
    _dots(ax, rows, x, y)
    ends = [min(x.min(), y.min()), max(x.max(), y.max())]
    ax.plot(ends, ends, color=GREY, linewidth=0.8, linestyle="--")
    _name_largest(ax, rows, namer, x, y, np.abs(rows["residual"]))


def residuals(ax: Axes, plot_data: PlotData) -> None:
    rows = plot_data.plot_sample
    dress(ax, "Residuals", _fitted(plot_data), "Actual less fitted")
    x, y = rows["fitted"], rows["residual"]
    ax.axhline(0, color=GREY, linewidth=0.8, linestyle="--")
    _dots(ax, rows, x, y)
    _trend(ax, x[rows.random], y[rows.random])
    _name_largest(ax, rows, plot_data.namer, x, y, np.abs(y))


def quantiles(ax: Axes, plot_data: PlotData) -> None:
    rows = _with_scatter(plot_data)
    dress(ax, "Normal Q-Q", "Expected of normal errors", _scaled(plot_data).capitalize())
    order, shares = rows.ranked("scaled")
    x, y = np.full(rows.rows.height, np.nan), rows["scaled"]
    x[order] = special.ndtri(shares)
    _dots(ax, rows, x, y)
    low, high = np.nanquantile(y[rows.random], [0.25, 0.75])
    ends = x[order[[0, -1]]]
    line = (low + high) / 2 + ends * (high - low) / (2 * special.ndtri(0.75))
    ax.plot(ends, line, color=GREY, linewidth=0.8, linestyle="--")
    _name_largest(ax, rows, plot_data.namer, x, y, np.abs(y))


def scale_location(ax: Axes, plot_data: PlotData) -> None:
    rows = _with_scatter(plot_data)
    dress(ax, "Scale and location", _fitted(plot_data), f"√|{_scaled(plot_data)}|")
    x, y = rows["fitted"], np.sqrt(np.abs(rows["scaled"]))
    _dots(ax, rows, x, y)
    _trend(ax, x[rows.random], y[rows.random])
    _name_largest(ax, rows, plot_data.namer, x, y, y)


def leverage(ax: Axes, plot_data: PlotData) -> None:
    likelihood = require(plot_data.model.estimate.likelihood, "leverage")
    rows = _with_scatter(plot_data)
    dress(ax, "Leverage and Cook's distance", "Leverage", "Standardised residual")
    x, y = rows["leverage"], rows["scaled"]
    ax.axhline(0, color=GREY, linewidth=0.8, linestyle="--")
    _dots(ax, rows, x, y)
    _name_largest(ax, rows, plot_data.namer, x, y, rows["cooks_distance"])
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    # The usual contour, at 0.5, is off the plot for all but small tables.
    largest = np.nanmax(rows["cooks_distance"])
    distance = 0.5 if largest > 0.25 else float(f"{largest / 2:.0e}")
    along = np.linspace(0, min(ax.get_xlim()[1], 1), 100)[1:]
    contour = np.sqrt(distance * likelihood.rank * (1 - along) / along)
    ax.plot(along, np.c_[contour, -contour], color=ORANGE, linewidth=0.8, linestyle=":")
    ax.set_xlabel(f"Leverage (dotted: Cook's distance {amount(distance)})")


def effect(ax: Axes, plot_data: PlotData, variable: str, rows: PlotSample | None) -> None:
    """Adjusted means with their band and, given `rows`, each row's residual added to them.

    A large table's extremes are left out: they would flatten the effect out of sight.
    """
    if variable in plot_data.region.ranges:
        _along_numbers(ax, plot_data, variable, rows)
    else:
        _across_levels(ax, plot_data, variable, rows)


def _along_numbers(ax: Axes, plot_data: PlotData, variable: str, rows: PlotSample | None) -> None:
    known = plot_data.region.ranges[variable]
    at = np.linspace(known.low, known.high, 50)
    if rows is not None:
        # A skewed variable's rows crowd between even steps, just where its logarithm bends.
        x = rows[f"column {variable}"]
        at = np.union1d(at, np.quantile(x, np.linspace(0, 1, 200), method="nearest"))
    means, low, high = _determined(plot_data, variable, at)[1:]
    dress(ax, variable, variable, _adjusted(plot_data, variable))
    ax.fill_between(at, low, high, color=BLUE, alpha=0.16, linewidth=0, zorder=2)
    ax.plot(at, means, color=BLUE, linewidth=1.8, zorder=3)
    if rows is not None:
        _dots(ax, rows, x, np.interp(x, at, means) + rows["residual"], GREY, extremes=False)
    if (time_type := plot_data.time_type(variable)) == pl.Duration:
        ax.xaxis.label.set_text(f"{ax.get_xlabel()} (days)")
    elif time_type is not None:
        locator = AutoDateLocator(minticks=3, maxticks=6)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        dates = ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
        clock = DateFormatter("%H:%M")  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(clock if time_type == pl.Time else dates)


def _across_levels(ax: Axes, plot_data: PlotData, variable: str, rows: PlotSample | None) -> None:
    names, means, low, high = _determined(plot_data, variable, None)
    shown, title = np.arange(len(means)), variable
    if len(means) > MOST_LEVELS:
        order = np.argsort(-means)[: np.isfinite(means).sum()]
        shown = np.delete(order, slice(MOST_LEVELS // 2, -MOST_LEVELS // 2))
        title = f"{variable}: highest and lowest of {len(means):,}"
    dress(ax, title, _adjusted(plot_data, variable))
    places = np.arange(len(shown))
    ax.hlines(places, low[shown], high[shown], color=BLUE, linewidth=2, zorder=3)
    ax.plot(means[shown], places, "o", color=BLUE, markersize=6, zorder=3)
    if rows is not None:
        levels = rows[f"column {variable}"].astype(np.intp)
        heights = np.full(len(means), np.nan)
        heights[shown] = places
        jitter = np.random.default_rng(0).uniform(-0.22, 0.22, len(levels))
        _dots(
            ax,
            rows,
            means[levels] + rows["residual"],
            heights[levels] + jitter,
            GREY,
            extremes=False,
        )
    name_rows(ax, [names[index] for index in shown])


def _adjusted(plot_data: PlotData, variable: str) -> str:
    how = "adjusted" if plot_data.is_anchored(variable) else "up to a constant"
    return f"{response_name(plot_data.model.recipe)}, {how}"


def _determined(
    plot_data: PlotData, variable: str, at: Floats | None
) -> tuple[list[str], Floats, Floats, Floats]:
    table = plot_data.means(variable, at)
    if not plot_data.determines(variable):
        raise LeastwiseError(
            f"the data do not determine an effect of {variable!r} on its own, because some terms "
            "are aliased. Leave those out of the formula."
        )
    means, low, high = (table[name].to_numpy() for name in ("estimate", "low", "high"))
    return [label(value) for value in table["value"]], means, low, high


def _with_scatter(plot_data: PlotData) -> PlotSample:
    if (
        plot_data.model.estimate.figures.get("rss") == 0
        or plot_data.plot_sample.rows["scaled"].count() < 2
    ):
        raise LeastwiseError(
            'the fit is exact, so its residuals have no spread to examine. Plot "predicted".'
        )
    return plot_data.plot_sample


def _fitted(plot_data: PlotData) -> str:
    return f"Fitted {response_name(plot_data.model.recipe)}"


def _scaled(plot_data: PlotData) -> str:
    if optional(plot_data.model.estimate.leverage):
        return "standardised residual"
    return "residual" if plot_data.model.options.weights is None else "weighted residual"


def _dots(
    ax: Axes, rows: PlotSample, x: Floats, y: Floats, colour: str = BLUE, extremes: bool = True
) -> None:
    many, random = len(x) > _MOST_SHAPES, rows.random
    size, alpha = (16, 0.6) if not many else (10, 0.5) if len(x) <= 1000 else (6, 0.35)
    ax.scatter(x[random], y[random], size, colour, alpha=alpha, linewidths=0, rasterized=many)
    if not rows.complete:
        note = f"{random.sum():,} random rows of {rows.total:,}"
        if extremes:
            # Drawn like the others, the extremes would pass for heavy tails.
            ax.scatter(x[~random], y[~random], 9, PALE, marker="x", linewidths=0.7, rasterized=True)
            note += "; × extremes"
        ax.text(1, 1, note, transform=ax.transAxes, ha="right", va="bottom", size=7, color=GREY)


def _trend(ax: Axes, x: Floats, y: Floats) -> None:
    """Join the means of equal shares of the rows, from left to right."""
    known = np.flatnonzero(np.isfinite(y))
    if (count := min(len(known) // 12, 8)) >= 3 and np.ptp(x[known]) > 0:
        shares = np.array_split(known[np.argsort(x[known])], count)
        ax.plot([x[s].mean() for s in shares], [y[s].mean() for s in shares], color=ORANGE, lw=1.2)


def _name_largest(
    ax: Axes, rows: PlotSample, namer: RowNamer, x: Floats, y: Floats, sizes: Floats
) -> None:
    largest: Indices = np.argsort(-sizes)[:_NAMED_ROWS]
    largest = largest[(sizes[largest] > 0) & np.isfinite(x[largest] + y[largest])]
    ax.scatter(x[largest], y[largest], 18, ORANGE, linewidths=0, zorder=3)
    ax.set_ymargin(0.1)  # room for the names
    label_points(ax, x[largest], y[largest], namer(rows["row"][largest].tolist()))
