"""How far new rows fall from their predictions, as in normalised conformal prediction.

The logarithm of a held-out residual's typical size is a sum of broken lines in the prediction and
the numeric columns, and of shifts for levels. Residuals over their size give the two tails.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.errors import LeastwiseError, counted
from leastwise.frame.rows import Rows, as_numbers

_PREDICTION_KNOTS, _COLUMN_KNOTS, _MOST_LEVELS, _FEWEST_IN_LEVEL = 8, 4, 30, 10
RANKS = 128
_RIDGES = 4.0 ** np.arange(1, 7)
_FOLDS, _STEPS = 5, 8
# A residual counts for no more than so many times its expected size.
_WILD = 6.0


@dataclass(frozen=True)
class BrokenLine:
    """Flat past its ends, and zero at a gap."""

    knots: Floats
    values: Floats

    def __call__(self, numbers: Floats) -> Floats:
        return np.nan_to_num(np.interp(numbers, self.knots, self.values))


@dataclass(frozen=True)
class Scatter:
    by_prediction: BrokenLine
    by_number: Mapping[str, BrokenLine]
    by_level: Mapping[str, Mapping[str, float]]
    count: int
    lowest: Floats
    """Scaled residuals at `_ranks(count)`, from the least upwards."""
    highest: Floats

    def tails(self, level: float) -> tuple[float, float]:
        rank = math.floor((self.count + 1) * (1 - level) / 2 + 1e-9)
        if rank < 1:
            most = math.floor(1e4 * (self.count - 1) / (self.count + 1)) / 1e4
            raise LeastwiseError(
                f"this fit's prediction intervals rest on {counted(self.count, 'held-out row')}, "
                f"too few for level {level:g}. Use a level of at most {most:g}, or get more rows."
            )
        low, high = (np.interp(rank, _ranks(self.count), v) for v in (self.lowest, self.highest))
        return float(low), float(high)

    def sizes(self, rows: Rows, predictions: Floats) -> Floats:
        logs = self.by_prediction(predictions)
        for name, line in self.by_number.items():
            logs += line(as_numbers(rows.series(name)))
        for name, shifts in self.by_level.items():
            levels = rows.series(name).cast(pl.String)
            logs += levels.replace_strict(shifts, default=0.0, return_dtype=pl.Float64).to_numpy()
        return np.exp(logs)


def fit_scatter(
    residuals: Floats, predictions: Floats, folds: Indices, columns: Mapping[str, pl.Series]
) -> Scatter:
    """The tails come from sizes that were fitted without each row's own fold."""
    knots = {"": _knots(predictions, _PREDICTION_KNOTS)}
    blocks, levels = {"": _hats(predictions, knots[""])}, {}
    for name, column in columns.items():
        if column.dtype != pl.String:
            if len(own := _knots(column.to_numpy(), _COLUMN_KNOTS)) > 1:
                knots[name], blocks[name] = own, _hats(column.to_numpy(), own)
        elif common := _common_levels(column):
            levels[name] = common
            blocks[name] = np.array([column.eq_missing(level) for level in common], np.float64).T
    constant, slopes, held_out = _log_sizes(
        np.abs(residuals), list(blocks.values()), folds % _FOLDS
    )
    edges = np.cumsum([block.shape[1] for block in blocks.values()])
    parts = dict(zip(blocks, np.split(slopes, edges[:-1]), strict=True))
    scaled, ranks = np.sort(residuals / np.exp(held_out)), _ranks(len(residuals))
    return Scatter(
        BrokenLine(knots.pop(""), parts[""] + constant),
        {name: BrokenLine(own, parts[name]) for name, own in knots.items() if parts[name].any()},
        {
            name: dict(zip(own, parts[name].tolist(), strict=True))
            for name, own in levels.items()
            if parts[name].any()
        },
        len(residuals),
        scaled[ranks - 1],
        scaled[-ranks],
    )


def _ranks(count: int) -> Indices:
    return np.geomspace(1, (count + 1) // 2, RANKS).round().astype(np.intp)


def _knots(numbers: Floats, count: int) -> Floats:
    known = numbers[np.isfinite(numbers)]
    return np.unique(np.quantile(known, np.linspace(0.005, 0.995, count))) if len(known) else known


def _hats(numbers: Floats, knots: Floats) -> Floats:
    return np.array([BrokenLine(knots, unit)(numbers) for unit in np.eye(len(knots))]).T


def _common_levels(column: pl.Series) -> list[str]:
    counts = column.drop_nulls().alias("level").value_counts()
    counts = counts.filter(pl.col("count") >= _FEWEST_IN_LEVEL)
    return (
        counts.sort("count", "level", descending=[True, False])["level"]
        .head(_MOST_LEVELS)
        .to_list()
    )


def _log_sizes(sizes: Floats, blocks: list[Floats], folds: Indices) -> tuple[float, Floats, Floats]:
    """Return the constant, the slopes and the cross-fitted values of the model that validates best.

    On offer are a constant, the prediction's line alone, and all the blocks, at several ridges.
    """
    unit, width = float(sizes.mean()), sum(block.shape[1] for block in blocks)
    best = math.log(unit or 1.0), np.zeros(width), np.full(len(sizes), math.log(unit or 1.0))
    if not unit or len(np.unique(folds)) < 2:
        return best
    sizes = np.maximum(sizes / unit, 1e-3)
    least = _loss(sizes, _gamma(np.empty((len(sizes), 0)), sizes)[0][:1]).sum()
    for features in (blocks[0], np.hstack(blocks))[: len(blocks)]:
        held_out = np.empty((len(sizes), len(_RIDGES)))
        for fold in np.unique(folds):
            constants, slopes = _gamma(features[folds != fold], sizes[folds != fold])
            held_out[folds == fold] = constants + features[folds == fold] @ slopes
        losses = _loss(sizes, held_out).sum(axis=0)
        # A gain that chance often gives is not worth the noise that it adds.
        if losses[pick := int(losses.argmin())] < least - 2:
            constants, slopes = _gamma(features, sizes)
            padded = np.pad(slopes[:, pick], (0, width - len(slopes)))
            least, shift = losses[pick], math.log(unit)
            best = float(constants[pick]) + shift, padded, held_out[:, pick] + shift
    return best


def _gamma(features: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Fit log E(size) at every ridge. With this link, all of Fisher's steps share one matrix."""
    means = features.mean(axis=0)
    centred = features - means
    values, axes = np.linalg.eigh(centred.T @ centred)
    constants, slopes = np.zeros(len(_RIDGES)), np.zeros((len(means), len(_RIDGES)))
    for _ in range(_STEPS):
        excess = np.minimum(sizes[:, None] / np.exp(constants + centred @ slopes), _WILD) - 1
        constants += excess.mean(axis=0)
        pull = axes.T @ (centred.T @ excess - _RIDGES * slopes)
        slopes += axes @ (pull / (values[:, None] + _RIDGES))
    return constants - means @ slopes, slopes


def _loss(sizes: Floats, logs: Floats) -> Floats:
    ratios = sizes[:, None] / np.exp(logs)
    tamed = np.minimum(ratios, _WILD)
    return np.asarray(logs + tamed + _WILD * np.log(ratios / tamed))
