"""Plots along a model's complexity: its errors, and a penalty's path."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from leastwise.display.wording import amount, column_names, response_name
from leastwise.errors import LeastwiseError
from leastwise.inference.summary import statistics
from leastwise.model.absent import Absent, require
from leastwise.model.model import Model
from leastwise.plots.canvas import BLUE, GREY, LINE_COLOURS, ORANGE, PALE, SMALL, dress, label_ends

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


def by_strength(ax: Axes, model: Model) -> None:
    if isinstance(model.estimate.path, Absent):
        raise LeastwiseError(
            'this fit has one complexity, so it has no curve. Fit with penalty="lasso", or plot '
            "the result of select or cross_validate."
        )
    _errors(ax, model.estimate.path.errors(model.estimate), "strength", "Error against penalty", "")
    _along_strengths(ax, statistics(model).strength or 0.0)
    _legend(ax)


def path(ax: Axes, model: Model) -> None:
    table = require(model.estimate.path, "a path").coefficients(model.estimate)
    names = column_names(model.recipe, contrasts=False)[model.recipe.formula.intercept :]
    if not names:
        raise LeastwiseError("the model has no coefficient but the intercept. Add a term.")
    strengths = table["strength"].to_numpy()[:: len(names)]
    paths = table["standardized"].to_numpy().reshape(-1, len(names))
    dress(ax, "Penalty path", y=f"{response_name(model.recipe)} per SD")
    order = np.argsort(-np.abs(paths).max(axis=0), kind="stable")
    named, others = np.split(order, [_NAMED_LINES])
    ax.plot(strengths, paths[:, others], color=PALE, linewidth=0.7, rasterized=len(others) > 50)
    for column, colour in zip(named, LINE_COLOURS, strict=False):
        ax.plot(strengths, paths[:, column], color=colour, linewidth=1.4)
    _along_strengths(ax, chosen := statistics(model).strength or 0.0)
    share = label_ends(ax, strengths[-1], paths[-1, named], [names[column] for column in named])
    strong, weak = ax.get_xlim()[0], strengths[-1]
    ax.set_xlim(strong, min(weak * (weak / strong) ** (share / (1 - share)), chosen / 1.2))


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


def _along_strengths(ax: Axes, chosen: float) -> None:
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(numticks=6))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: amount(value)))
    ax.set_xlabel("Strength of the penalty (simpler on the left)")
    _mark(ax, chosen)
    ax.xaxis.set_inverted(True)


def _legend(ax: Axes) -> None:
    ax.legend(fontsize=SMALL, edgecolor="none", framealpha=0.9)


def _mark(ax: Axes, chosen: float) -> None:
    ax.axvline(chosen, color=ORANGE, linewidth=1, linestyle="--", label="Chosen")
