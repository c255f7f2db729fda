"""Plots with a point for each row: predictions, residuals and added variables."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import special

from leastwise.arrays import Floats, Indices
from leastwise.display.wording import amount, response_name
from leastwise.errors import LeastwiseError
from leastwise.frame.level_index import coded
from leastwise.frame.rows import as_numbers
from leastwise.inference.diagnostics.autocorrelation import autocorrelations
from leastwise.inference.plot_sample import PlotSample
from leastwise.inference.row_names import RowNamer
from leastwise.model.absent import optional, require
from leastwise.plots.canvas import (
    BLUE,
    GREY,
    GUIDE,
    ORANGE,
    as_times,
    dots,
    dress,
    label_points,
    name_ticks,
    shortened,
)
from leastwise.plots.plot_data import PlotData
from leastwise.tables.source import nameless

_NAMED_ROWS, _MOST_LEVELS = 3, 40
_ROWS_TO_A_MEAN, _FEWEST_MEANS, _MOST_MEANS = 20, 5, 10


def predicted(ax: Axes, rows: PlotSample, namer: RowNamer, response: str, held_out: bool) -> None:
    title = "Predictions for held-out rows" if held_out else "Predictions for the fitted rows"
    dress(ax, title, f"Actual {response}", f"Predicted {response}")
    x, y = rows["actual"], rows["fitted"]
    dots(ax, rows, x, y)
    ends = [min(x.min(), y.min()), max(x.max(), y.max())]
    ax.plot(ends, ends, **GUIDE)
    _name_largest(ax, rows, namer, x, y, np.abs(rows["residual"]))


def residuals(ax: Axes, plot_data: PlotData, variable: str | None = None) -> None:
    """Under weights, only the weighted residuals should all scatter alike."""
    rows, is_weighted = plot_data.plot_sample, plot_data.model.options.weights is not None
    title = "Weighted residuals" if is_weighted else "Residuals"
    measure = "Actual less fitted, × √weight" if is_weighted else "Actual less fitted"
    column = None if variable is None else plot_data.sampled_column(variable)
    dress(ax, title, _fitted(plot_data) if column is None else column.name, measure)
    x, y = rows["fitted"] if column is None else _along(ax, column, rows), rows["weighted"]
    ax.axhline(0, **GUIDE)
    dots(ax, rows, x, y)
    if column is None or column.dtype.is_numeric() or column.dtype.is_temporal():
        _trend(ax, x[rows.random], y[rows.random])
    _name_largest(ax, rows, plot_data.namer, x, y, np.abs(y))


def _along(ax: Axes, column: pl.Series, rows: PlotSample) -> Floats:
    """Return where a column puts each row. A level's rows are spread a little, to be seen."""
    if column.dtype.is_temporal():
        as_times(ax.xaxis, column.dtype)
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return as_numbers(nameless(column))
    levels, codes = coded(nameless(column))
    if len(levels) > _MOST_LEVELS:
        raise LeastwiseError(
            f"{column.name!r} has over {_MOST_LEVELS} levels, too many for one axis. Plot the "
            "residuals against a number, a date or a coarser factor."
        )
    name_ticks(ax.xaxis, [str(level) for level in levels], rotation=0 if len(levels) < 6 else 90)
    return np.where(codes < 0, np.nan, codes + (rows.lots - 0.5) / 2)


def quantiles(ax: Axes, plot_data: PlotData) -> None:
    rows = _with_scatter(plot_data)
    dress(ax, "Normal Q-Q", "Expected of normal errors", _scaled(plot_data).capitalize())
    order, shares = rows.ranked("scaled")
    x, y = np.full(rows.frame.height, np.nan), rows["scaled"]
    x[order] = special.ndtri(shares)
    dots(ax, rows, x, y)
    low, high = np.nanquantile(y[rows.random], [0.25, 0.75])
    ends = x[order[[0, -1]]]
    line = (low + high) / 2 + ends * (high - low) / (2 * special.ndtri(0.75))
    ax.plot(ends, line, **GUIDE)
    _name_largest(ax, rows, plot_data.namer, x, y, np.abs(y))


def scale_location(ax: Axes, plot_data: PlotData) -> None:
    rows = _with_scatter(plot_data)
    dress(ax, "Scale and location", _fitted(plot_data), f"√|{_scaled(plot_data)}|")
    x, y = rows["fitted"], np.sqrt(np.abs(rows["scaled"]))
    dots(ax, rows, x, y)
    _trend(ax, x[rows.random], y[rows.random])
    _name_largest(ax, rows, plot_data.namer, x, y, y)


def leverage(ax: Axes, plot_data: PlotData) -> None:
    likelihood = require(plot_data.model.estimate.likelihood, "leverage")
    rows = _with_scatter(plot_data)
    dress(ax, "Leverage and Cook's distance", "Leverage", "Standardised residual")
    x, y = rows["leverage"], rows["scaled"]
    ax.axhline(0, **GUIDE)
    dots(ax, rows, x, y)
    _name_largest(ax, rows, plot_data.namer, x, y, rows["cooks_distance"])
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    # The usual contour, at 0.5, is off the plot for all but small tables.
    largest = np.nanmax(rows["cooks_distance"])
    distance = 0.5 if largest > 0.25 else float(f"{largest / 2:.0e}")
    along = np.linspace(0, min(ax.get_xlim()[1], 1), 100)[1:]
    contour = np.sqrt(distance * likelihood.rank * (1 - along) / along)
    ax.plot(along, np.c_[contour, -contour], color=ORANGE, linewidth=0.8, linestyle=":")
    ax.set_xlabel(f"Leverage (dotted: Cook's distance {amount(distance)})")


def autocorrelation(ax: Axes, plot_data: PlotData) -> None:
    _with_scatter(plot_data)
    values = autocorrelations(plot_data.model, plot_data.scan)
    bound = special.ndtri(0.975) / plot_data.model.n**0.5
    dress(
        ax, "Autocorrelation of residuals", "Lag, in rows (band: 95% if independent)", "Correlation"
    )
    lags = np.arange(1, len(values) + 1)
    ax.axhspan(-bound, bound, color=BLUE, alpha=0.13, linewidth=0)
    ax.vlines(lags, 0, values, color=BLUE, linewidth=1.4)
    ax.plot(lags, values, "o", color=BLUE, markersize=3.5)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set_xlim(0, len(values) + 1)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))


def added_variable(
    ax: Axes, plot_data: PlotData, rows: PlotSample, key: str, name: str, slope: float
) -> None:
    response = response_name(plot_data.model.recipe)
    title = f"{shortened(name, 28)}: slope {amount(slope)}"
    dress(ax, title, f"{name}, given the others", f"{shortened(response, 17)}, given the others")
    x = rows[key]
    y = slope * x + rows["residual"]
    dots(ax, rows, x, y)
    ends = np.array([x.min(), x.max()])
    ax.plot(ends, slope * ends, color=BLUE, linewidth=1.8)
    # These rows pull hardest on the slope.
    _name_largest(ax, rows, plot_data.namer, x, y, np.abs(x * rows["residual"]))


def _with_scatter(plot_data: PlotData) -> PlotSample:
    if plot_data.statistics.rss == 0 or plot_data.plot_sample.frame["scaled"].count() < 2:
        raise LeastwiseError(
            'the fit is exact, so its residuals have no spread to examine. Plot "predicted".'
        )
    return plot_data.plot_sample


def _fitted(plot_data: PlotData) -> str:
    return f"Fitted {response_name(plot_data.model.recipe)}"


def _scaled(plot_data: PlotData) -> str:
    if optional(plot_data.model.estimate.row_model):
        return "standardised residual"
    return "residual" if plot_data.model.options.weights is None else "weighted residual"


def _trend(ax: Axes, x: Floats, y: Floats) -> None:
    """Join the means of equal shares of the rows, if they are enough to show more than noise."""
    x, y = x[np.isfinite(x + y)], y[np.isfinite(x + y)]
    if (count := min(len(x) // _ROWS_TO_A_MEAN, _MOST_MEANS)) < _FEWEST_MEANS:
        return
    # Rows with one fitted value, but for rounding, stay in one share.
    places = np.round((x - x.min()) / (np.ptp(x) or 1.0), 9)
    shares = np.searchsorted(np.quantile(places, np.arange(1, count) / count), places)
    sizes = np.bincount(shares)
    if (full := sizes >= _ROWS_TO_A_MEAN // 2).sum() >= _FEWEST_MEANS:
        means = [np.bincount(shares, values)[full] / sizes[full] for values in (x, y)]
        ax.plot(*means, color=ORANGE, linewidth=1.2)


def _name_largest(
    ax: Axes, rows: PlotSample, namer: RowNamer, x: Floats, y: Floats, sizes: Floats
) -> None:
    largest: Indices = np.argsort(-sizes)[:_NAMED_ROWS]
    largest = largest[(sizes[largest] > 0) & np.isfinite(x[largest] + y[largest])]
    ax.scatter(x[largest], y[largest], 18, ORANGE, linewidths=0, zorder=3)
    ax.set_ymargin(0.1)  # room for the names
    label_points(ax, x[largest], y[largest], namer(rows["row"][largest].tolist()))
