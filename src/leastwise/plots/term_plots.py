"""Plots with a mark for each term: coefficients, correlations and how often each was chosen."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import PercentFormatter

from leastwise.arrays import Floats, Indices
from leastwise.design.recipe import Recipe
from leastwise.display.wording import column_names, response_name, term_names
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Absent, optional
from leastwise.estimators.model import Model
from leastwise.inference.collinearity import ColumnCovariances, as_correlations
from leastwise.inference.plot_data import PlotData
from leastwise.plots.canvas import (
    BLUE,
    GREY,
    LONGEST_NAME,
    ORANGE,
    SMALL,
    dress,
    name_rows,
    name_ticks,
)

MOST_TERMS = 20
_MOST_PRINTED = 8
_DIVERGING = LinearSegmentedColormap.from_list("correlation", [ORANGE, "#f7f7f7", BLUE])


def coefficients(ax: Axes, plot_data: PlotData, standardize: bool) -> None:
    model, table = plot_data.model, plot_data.coefficients
    deviations = _deviations(model)
    sizes = np.abs(model.estimate.coefficients.estimates) * deviations
    slopes = np.flatnonzero(~model.estimate.coefficients.aliased)[model.recipe.formula.intercept :]
    if not len(slopes):
        raise LeastwiseError("the model has no coefficient but the intercept. Add a term.")
    shown = slopes[np.argsort(-sizes[slopes], kind="stable")][:MOST_TERMS]
    steps = _steps(model.recipe, deviations) if standardize else np.ones(len(sizes))
    shown = shown[
        np.argsort(-(model.estimate.coefficients.estimates * steps)[shown], kind="stable")
    ]
    estimates, low, high = (
        table[c].to_numpy()[shown] * steps[shown] for c in ("estimate", "low", "high")
    )
    title = "Coefficients" if len(shown) == len(slopes) else f"Top {len(shown)} of {len(slopes):,}"
    per = "per SD, or level" if standardize else "per unit"
    title += "" if isinstance(model.estimate.covariance, Absent) else ", 95% intervals"
    dress(ax, title, f"{response_name(model.recipe)} {per}")
    ax.axvline(0, color=GREY, linewidth=0.8, linestyle="--")
    places = np.arange(len(shown))
    if optional(model.estimate.covariance):
        ax.hlines(places, low, high, color=BLUE, linewidth=1.6)
    ax.plot(estimates, places, "o", color=BLUE, markersize=5)
    names, brief = column_names(model.recipe), column_names(model.recipe, contrasts=False)
    for term in model.recipe.layout.terms:
        if any(len(names[column]) > LONGEST_NAME for column in term.columns):
            for column in term.columns:
                names[column] = brief[column]
    name_rows(ax, [names[column] for column in shown])


def correlations(ax: Axes, model: Model) -> None:
    deviations = _deviations(model)
    varying = np.flatnonzero(deviations > 0)
    if len(varying) < 2:
        raise LeastwiseError("correlations need at least two columns that vary. Add a term.")
    matrix = as_correlations(ColumnCovariances(model.estimate).among(varying))
    kept = _most_correlated(matrix, _owners(model.recipe)[varying])
    matrix, names = matrix[np.ix_(kept, kept)], column_names(model.recipe, contrasts=False)
    among = "" if len(kept) == len(varying) else f": top {len(kept)} of {len(varying):,}"
    dress(ax, f"Correlations{among}")
    edges = np.arange(len(kept) + 1) - 0.5
    mesh = ax.pcolormesh(edges, edges, matrix, cmap=_DIVERGING, vmin=-1, vmax=1, ec="w", lw=0.5)
    name_rows(ax, labels := [names[column] for column in varying[kept]], 18)
    crowded = len(labels) * max(map(len, labels)) > 30
    name_ticks(ax.xaxis, labels, 18, rotation=90 * crowded)
    ax.tick_params(labelsize=SMALL if len(kept) <= 14 else SMALL - 1)
    ax.spines[:].set_visible(False)
    if len(kept) > _MOST_PRINTED:
        bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.02, 0.0, 0.03, 1.0)), ticks=[-1, 0, 1])
        bar.ax.tick_params(labelsize=SMALL, length=0)
        bar.ax.spines[:].set_visible(False)
        return
    for row, column in zip(*np.nonzero(~np.eye(len(kept), dtype=np.bool_)), strict=True):
        value = matrix[row, column]
        text = f"{value:z.2f}".replace("0.", ".").replace("-", "−")
        colour = "white" if abs(value) > 0.7 else "black"
        ax.text(column, row, text, ha="center", va="center", fontsize=SMALL - 0.5, color=colour)


def frequencies(ax: Axes, table: pl.DataFrame, recipe: Recipe) -> None:
    shown = table.sort("frequency", descending=True, maintain_order=True).head(MOST_TERMS)
    among = "" if len(shown) == len(table) else f": top {len(shown)}"
    dress(ax, f"How often chosen{among}", "Share of training sets")
    ax.barh(np.arange(len(shown)), shown["frequency"].to_numpy(), 0.6, color=BLUE)
    ax.set_xlim(0, 1)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    names = term_names(recipe)
    name_rows(ax, [names[term] for term in shown["term"]])


def _deviations(model: Model) -> Floats:
    return ColumnCovariances(model.estimate).deviations[:-1]


def _steps(recipe: Recipe, deviations: Floats) -> Floats:
    """A standard deviation of each number; but a level is either there or not."""
    return np.where(recipe.indicators[recipe.layout.coding.picks[:-1]], 1.0, deviations)


def _owners(recipe: Recipe) -> Indices:
    """Return the term of each column."""
    owners = np.full(len(recipe.names), -1, np.intp)
    for index, term in enumerate(recipe.layout.terms):
        owners[term.columns] = index
    return owners


def _most_correlated(matrix: Floats, owners: Indices) -> Indices:
    """A factor's levels always correlate with each other, and must not crowd out other terms."""
    strongest = np.abs(matrix).max(axis=1, where=owners != owners[:, None], initial=0)
    order = np.lexsort((-strongest, owners))
    turns = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    return np.sort(order[np.lexsort((-strongest[order], turns))][:MOST_TERMS])
