"""Each group's random effect, in order of size."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from scipy import special

from leastwise.inference.effects.background import evenly
from leastwise.plots.canvas import BLUE, GUIDE, dress, name_rows

MOST_NAMED, _MOST_DRAWN = 40, 400


def random_effects(ax: Axes, table: pl.DataFrame, response: str) -> None:
    """The table has one term's effects in one grouping. Of very many, some stand for the rest."""
    group, term, count = table["group"][0], table["term"][0], len(table)
    ranks = np.arange(count)
    if count > _MOST_DRAWN:
        ranks = np.union1d(evenly(ranks, _MOST_DRAWN), [0, count - 1])
    table = table.sort("estimate", descending=True, maintain_order=True)[ranks]
    estimates = table["estimate"].to_numpy()
    margins = special.ndtri(0.975) * table["std_error"].to_numpy()
    dress(ax, f"{term} by {group}, 95% intervals", f"Effect on {response}, against the average")
    ax.axvline(0, **GUIDE)
    few = count <= MOST_NAMED
    ranks = ranks if few else ranks + 1
    width, alpha, size = (1.6, 1.0, 4.5) if few else (0.8, 0.35, 1.5)
    ax.hlines(ranks, estimates - margins, estimates + margins, color=BLUE, lw=width, alpha=alpha)
    ax.plot(estimates, ranks, "o", color=BLUE, markersize=size)
    if few:
        name_rows(ax, table["level"].to_list())
    else:
        ax.invert_yaxis()
        ax.set_ylabel(f"Rank among {count:,} groups")
