"""Plots along a choice: errors by complexity, a path of estimates, and the response's power."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from leastwise.display.wording import amount, column_names, response_name
from leastwise.errors import LeastwiseError
from leastwise.inference.diagnostics.boxcox import PowerProfile
from leastwise.inference.summary import Statistics, statistics
from leastwise.model.absent import Absent, require
from leastwise.model.model import Model
from leastwise.plots.canvas import (
    BLUE,
    GREY,
    GUIDE,
    LINE_COLOURS,
    ORANGE,
    PALE,
    SMALL,
    dress,
    label_ends,
)

_NAMED_LINES = 6


def by_size(ax: Axes, curve: pl.DataFrame, chosen: Model) -> None:
    size = int((~chosen.estimate.coefficients.aliased).sum()) - chosen.recipe.formula.intercept
    # A factor enters whole, so some sizes are reached only by models worse than smaller ones.
    error = pl.col("training_mse")
    curve = curve.filter((error <= error.cum_min()) | (pl.col("size") == size))
    _errors(ax, curve, "size", "Error against size", "Coefficients besides the intercept")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    _mark(ax, size)
    _legend(ax)


def by_rows(ax: Axes, curve: pl.DataFrame) -> None:
    _errors(ax, curve, "rows", "Learning curve", "Training rows")
    _legend(ax)


def by_complexity(ax: Axes, model: Model) -> None:
    if isinstance(model.estimate.path, Absent):
        raise LeastwiseError(
            'this fit has one complexity, so it has no curve. Fit with penalty="lasso", or plot '
            "the result of select or cross_validate."
        )
    curve = model.estimate.path.errors(model.estimate)
    title = "Error against penalty" if "strength" in curve else "Error against components"
    _errors(ax, curve, curve.columns[0], title, "")
    _along_path(ax, statistics(model))
    _legend(ax)


def path(ax: Axes, model: Model) -> None:
    table = require(model.estimate.path, "a path").coefficients(model.estimate)
    names = column_names(model.recipe, contrasts=False)[model.recipe.formula.intercept :]
    if not names:
        raise LeastwiseError("the model has no coefficient but the intercept. Add a term.")
    strengths, figures = table.to_series(0).to_numpy()[:: len(names)], statistics(model)
    paths = table["standardized"].to_numpy().reshape(-1, len(names))
    title = "Penalty path" if figures.components is None else "Path by components"
    dress(ax, title, y=f"{response_name(model.recipe)} per SD")
    order = np.argsort(-np.abs(paths).max(axis=0), kind="stable")
    named, others = np.split(order, [_NAMED_LINES])
    ax.plot(strengths, paths[:, others], color=PALE, linewidth=0.7, rasterized=len(others) > 50)
    for column, colour in zip(named, LINE_COLOURS, strict=False):
        ax.plot(strengths, paths[:, column], color=colour, linewidth=1.4)
    _along_path(ax, figures)
    share = label_ends(ax, strengths[-1], paths[-1, named], [names[column] for column in named])
    strong, weak = ax.get_xlim()[0], strengths[-1]
    if (chosen := figures.strength) is None:
        ax.set_xlim(strong, weak + (weak - strong) * share / (1 - share))
    else:
        ax.set_xlim(strong, min(weak * (weak / strong) ** (share / (1 - share)), chosen / 1.2))


def boxcox(ax: Axes, profile: PowerProfile, model: Model) -> None:
    start, stop = profile.rss.domain
    low, high = max(profile.low, start), min(profile.high, stop)
    powers = np.linspace(
        max(2 * low - profile.power, start), min(2 * high - profile.power, stop), 200
    )
    along = f"Power of {response_name(model.recipe)} (0 is its logarithm)"
    dress(ax, "Box-Cox profile, 95% interval", along, "Log likelihood, from its best")
    ax.axvspan(low, high, color=BLUE, alpha=0.12, linewidth=0)
    ax.axhline(-profile.drop, **GUIDE)
    ax.plot(powers, profile.log_likelihood(powers), color=BLUE)
    _mark(ax, profile.power)


def _errors(ax: Axes, curve: pl.DataFrame, along: str, title: str, label: str) -> None:
    dress(ax, title, label, "Root mean squared error")
    x, training, held_out, margin = (
        curve[name].cast(pl.Float64).to_numpy()
        for name in (along, "training_mse", "validation_mse", "std_error")
    )
    marker = "." if len(x) <= 30 else ""
    ax.plot(x, np.sqrt(training), color=GREY, linewidth=1.2, marker=marker, label="Training rows")
    if np.isfinite(held_out).any():
        low, high = np.sqrt((held_out - margin).clip(0)), np.sqrt(held_out + margin)
        ax.fill_between(x, low, high, color=BLUE, alpha=0.16, linewidth=0)
        ax.plot(x, np.sqrt(held_out), color=BLUE, marker=marker, label="Held-out rows ± 1 SE")


def _along_path(ax: Axes, figures: Statistics) -> None:
    if figures.components is not None:
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        ax.set_xlabel("Components")
        _mark(ax, figures.components)
        return
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(numticks=6))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: amount(value)))
    ax.set_xlabel("Strength of the penalty (simpler on the left)")
    _mark(ax, figures.strength or 0.0)
    ax.xaxis.set_inverted(True)


def _legend(ax: Axes) -> None:
    ax.legend(fontsize=SMALL, edgecolor="none", framealpha=0.9)


def _mark(ax: Axes, chosen: float) -> None:
    ax.axvline(chosen, color=ORANGE, linewidth=1, linestyle="--", label="Chosen")
