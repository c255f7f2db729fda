"""Plots with a mark for each term: coefficients, correlations and how often each was chosen."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import PercentFormatter

from leastwise.arrays import Floats, Indices
from leastwise.design.recipe import Recipe
from leastwise.display import paper_terms
from leastwise.display.variances import smooth_df
from leastwise.display.wording import column_names, response_name, term_names
from leastwise.errors import LeastwiseError
from leastwise.inference.diagnostics.collinearity import as_correlations, cross_products_of
from leastwise.inference.standardized import sample_deviations, steps
from leastwise.model.absent import Absent, optional, require
from leastwise.model.model import Model
from leastwise.plots.canvas import (
    BLUE,
    GUIDE,
    LONGEST_NAME,
    ORANGE,
    SMALL,
    colour_bar,
    dress,
    name_rows,
    name_ticks,
)
from leastwise.plots.plot_data import PlotData

MOST_TERMS, MOST_STATED = 20, 200
_MOST_PRINTED = 8
_DIVERGING = LinearSegmentedColormap.from_list("correlation", [ORANGE, "#f7f7f7", BLUE])


def chosen_columns(
    plot_data: PlotData, terms: Sequence[str] | None, most: int
) -> tuple[Indices, int]:
    """Return the columns of some terms, or else the largest; and how many were on offer."""
    estimate = plot_data.model.estimate
    offered = list(paper_terms.entries(estimate))
    paper_terms.refuse_unknown("terms", terms or (), {name for e in offered for name in e.names})
    if terms is None:
        # A factor with very many levels must not crowd out the other terms.
        slopes = [entry for entry in offered if entry.parts and entry.column is not None]
        entries = [entry for entry in slopes if not entry.crowded] or slopes
    else:
        entries = paper_terms.chosen(offered, terms, ())
    if any(entry.column is None for entry in entries) or (smooth_df(estimate) and not entries):
        raise LeastwiseError('a smooth is a curve, and has no one coefficient. Plot "effects".')
    columns = np.array([entry.column for entry in entries], np.intp)
    columns = columns[~estimate.coefficients.aliased[columns]]
    if not len(columns):
        way_out = "Add a term" if terms is None else "Name terms that are not aliased"
        raise LeastwiseError(f"there is no coefficient to draw but the intercept. {way_out}.")
    if terms is not None and len(columns) > most:
        raise LeastwiseError(f"terms names {len(columns):,} coefficients; this plot holds {most}.")
    if terms is not None:
        return columns, len(columns)
    sizes = np.abs(estimate.coefficients.estimates)[columns] * _deviations(plot_data, columns)
    if np.isnan(sizes).any():
        name = "estimate" if isinstance(estimate.covariance, Absent) else "statistic"
        sizes = np.abs(plot_data.coefficients[name].to_numpy()[columns])
    count = most if len(columns) <= most else min(most, np.count_nonzero(sizes) or most)
    return columns[np.argsort(-sizes, kind="stable")][:count], len(columns)


def with_intervals(plot_data: PlotData, columns: Indices, standardize: bool) -> Floats:
    """Return a row of some columns' estimates, and a row for each end of their intervals."""
    table, units = plot_data.coefficients, _steps(plot_data, columns) if standardize else 1.0
    return np.array([table[c].to_numpy()[columns] * units for c in ("estimate", "low", "high")])


def coefficients(
    ax: Axes, plot_data: PlotData, shown: Indices, offered: int, standardize: bool, stated: bool
) -> None:
    """They stand from the highest down, unless their order was `stated`."""
    model, values = plot_data.model, with_intervals(plot_data, shown, standardize)
    order = np.arange(len(shown)) if stated else np.argsort(-values[0], kind="stable")
    shown, (estimates, low, high) = shown[order], values[:, order]
    title = "Coefficients" if len(shown) == offered else f"Top {len(shown)} of {offered:,}"
    measure = f"{response_name(model.recipe)} per {'SD, or level' if standardize else 'unit'}"
    tested, places = optional(model.estimate.covariance), np.arange(len(shown))
    dress(ax, f"{title}, 95% intervals" if tested else title, measure)
    ax.axvline(0, **GUIDE)
    if tested:
        ax.hlines(places, low, high, color=BLUE, linewidth=1.6)
    ax.plot(estimates, places, "o", color=BLUE, markersize=5)
    names, brief = column_names(model.recipe), column_names(model.recipe, contrasts=False)
    for term in model.recipe.layout.terms:
        if any(len(str(names[column])) > LONGEST_NAME for column in term.columns):
            for column in term.columns:
                names[column] = brief[column]
    name_rows(ax, [names[column] for column in shown])


def correlations(ax: Axes, model: Model) -> None:
    products = cross_products_of(model.estimate)
    varying = np.flatnonzero(products.variances()[:-1] > 0)
    if len(varying) < 2:
        raise LeastwiseError("correlations need at least two columns that vary. Add a term.")
    matrix = as_correlations(products.covariances(varying))
    kept = _most_correlated(matrix, _owners(model.recipe)[varying])
    matrix, names = matrix[np.ix_(kept, kept)], column_names(model.recipe, contrasts=False)
    among = "" if len(kept) == len(varying) else f": top {len(kept)} of {len(varying):,}"
    dress(ax, f"Correlations{among}")
    edges = np.arange(len(kept) + 1) - 0.5
    mesh = ax.pcolormesh(edges, edges, matrix, cmap=_DIVERGING, vmin=-1, vmax=1, ec="w", lw=0.5)
    name_rows(ax, labels := [names[column] for column in varying[kept]], 18)
    crowded = len(labels) * max(len(str(label)) for label in labels) > 30
    name_ticks(ax.xaxis, labels, 18, rotation=90 * crowded)
    ax.tick_params(labelsize=SMALL if len(kept) <= 14 else SMALL - 1)
    ax.spines[:].set_visible(False)
    if len(kept) > _MOST_PRINTED:
        colour_bar(ax, mesh, ticks=[-1, 0, 1])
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


def _deviations(plot_data: PlotData, columns: Indices) -> Floats:
    """Without moments, only those of unweighted plain numbers are known; the others are NaN."""
    model, recipe = plot_data.model, plot_data.model.recipe
    if (products := optional(model.estimate.cross_products)) and not recipe.absorbed:
        return sample_deviations(products.variances(), model.n)[columns]
    variances = np.full(len(recipe.names), np.nan)
    for term in recipe.layout.terms:
        if model.options.weights is None and term.bare and term.bare in recipe.bare:
            known = plot_data.rows.training_range.ranges.get(term.bare)
            variances[term.columns] = known.deviation**2 if known else np.nan
    return sample_deviations(variances, model.n)[columns]


def _steps(plot_data: PlotData, columns: Indices) -> Floats:
    recipe = plot_data.model.recipe
    found = steps(recipe, _deviations(plot_data, np.arange(len(recipe.names))))[columns]
    if np.isnan(found).any():
        require(plot_data.model.estimate.moments, "standardize")
    return np.asarray(found)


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
