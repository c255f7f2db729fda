"""Adjusted means as curves to draw: one for each level of a partner, among partial residuals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.inference.effects.effect_axes import EffectAxis
from leastwise.inference.effects.reference_grid import OverRows, ReferenceGrid
from leastwise.inference.plot_sample import PlotSample

MOST_CURVES, MOST_LEVELS = 12, 20
# Each level's mean takes a value for every level, so past this many not all are ranked.
_MOST_RANKED = 1000
_CURVE_POINTS, _SURFACE_POINTS = 60, 25

Rescale = Callable[[Floats], Floats]


@dataclass(frozen=True)
class EffectCurve:
    at: float
    """Where the partner stands."""
    x: Floats
    mean: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Effect:
    axis: EffectAxis
    partner: EffectAxis | None
    curves: Sequence[EffectCurve]
    rows: PlotSample | None = None
    partial_residuals: Floats | None = None
    members: Indices | None = None
    """The curve that each row belongs with, or -1."""
    anchored: bool = True
    """Whether the means themselves are determined, and not only their differences."""
    others: Sequence[str] = ()
    """Further columns that it interacts with."""
    predictions: tuple[Floats, Floats] | None = None
    """The ends of a new row's interval, along the only curve."""

    @property
    def is_determined(self) -> bool:
        return any(np.isfinite(curve.mean).sum() > 1 for curve in self.curves)

    @property
    def is_ranked(self) -> bool:
        """Whether its levels are the highest and lowest of many."""
        return MOST_LEVELS < len(self.axis.levels) <= _MOST_RANKED


@dataclass(frozen=True)
class PairGrid:
    axes: tuple[EffectAxis, EffectAxis]
    x: Floats
    y: Floats
    means: Floats
    """A row for each of `y`."""
    rows: PlotSample | None


def effect(
    grid: ReferenceGrid,
    axis: EffectAxis,
    partner: EffectAxis | None,
    rows: PlotSample | None,
    rescale: tuple[Rescale, Rescale],
    over: OverRows | None = None,
) -> Effect:
    """`rescale` holds the ways from the model's scale: for a mean, and for one row."""
    seen = np.empty(0) if rows is None else axis.values_in(rows)
    stands, members = np.zeros(1), np.zeros(len(seen), np.intp)
    if partner is not None:
        theirs = np.empty(0) if rows is None else partner.values_in(rows)
        stands = partner.typical(theirs, MOST_CURVES)
        members = partner.nearest(theirs, stands)
    if axis.levels:
        places = [_levels_shown(grid, axis, seen)] * len(stands)
    else:
        # A level's curve stops where its own rows do.
        own = partner is not None and bool(partner.levels)
        places = [
            axis.across(seen[members == index] if own else seen, _CURVE_POINTS, within=own)
            for index in range(len(stands))
        ]
    settings = [(axis, np.concatenate(places))]
    if partner is not None:
        settings.append((partner, np.repeat(stands, [len(x) for x in places])))
    found = np.split(
        means_at(grid, settings, over), np.cumsum([len(x) for x in places])[:-1], axis=1
    )
    curves, heights = [], np.full(len(seen), np.nan)
    for index, (at, x, values) in enumerate(zip(stands, places, found, strict=True)):
        mean, one_end, other_end = map(rescale[0], values)
        curves.append(
            EffectCurve(at, x, mean, np.fmin(one_end, other_end), np.fmax(one_end, other_end))
        )
        if axis.levels:
            among = axis.nearest(seen[members == index], x)
            heights[members == index] = np.where(among < 0, np.nan, values[0][among])
        else:
            heights[members == index] = np.interp(seen[members == index], x, values[0])
    if rows is None:
        return Effect(axis, partner, curves)
    return Effect(axis, partner, curves, rows, rescale[1](heights + rows["residual"]), members)


def surface(
    grid: ReferenceGrid,
    axes: tuple[EffectAxis, EffectAxis],
    rows: PlotSample | None,
    rescale: Rescale,
    over: OverRows | None = None,
) -> PairGrid:
    seen = [np.empty(0) if rows is None else axis.values_in(rows) for axis in axes]
    x, y = (axis.across(own, _SURFACE_POINTS) for axis, own in zip(axes, seen, strict=True))
    means = means_at(grid, [(axes[0], np.tile(x, len(y))), (axes[1], np.repeat(y, len(x)))], over)[
        0
    ]
    return PairGrid(axes, x, y, rescale(means).reshape(len(y), len(x)), rows)


def means_at(
    grid: ReferenceGrid, settings: Sequence[tuple[EffectAxis, Floats]], over: OverRows | None = None
) -> Floats:
    """Return rows of means and their 95% limits; NaN where a combination cannot occur."""
    focus = pl.DataFrame([axis.column(values) for axis, values in settings])
    kept, table = grid.means(focus, 0.95, over)
    found = np.full((3, len(focus)), np.nan)
    found[:, kept] = table["estimate"], table["low"], table["high"]
    return found


def _levels_shown(grid: ReferenceGrid, axis: EffectAxis, seen: Floats) -> Floats:
    everyone = np.arange(len(axis.levels), dtype=np.float64)
    if len(everyone) <= MOST_LEVELS:
        return everyone
    if len(everyone) > _MOST_RANKED:
        return axis.typical(seen, MOST_LEVELS)
    means = means_at(grid, [(axis, everyone)])[0]
    order = np.argsort(-means)[: np.isfinite(means).sum()] if np.isfinite(means).any() else ...
    return np.delete(everyone[order], slice(MOST_LEVELS // 2, -MOST_LEVELS // 2))
