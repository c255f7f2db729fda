"""Ranks of a column's values, and how much of any values its levels explain."""

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices, run_starts


def ranks(values: Floats) -> Floats:
    """Return shares of the way up the sorted values. A gap stands in the middle."""
    found = pl.Series(values, nan_to_null=True).rank().to_numpy()
    shares: Floats = (found - 0.5) / max(np.isfinite(values).sum(), 1)
    return np.nan_to_num(shares, nan=0.5)


def explained_by(codes: Indices, values: Floats) -> Floats:
    """Return the share of each row of values' variance that lies between levels, less chance's."""
    order = np.argsort(codes, kind="stable")
    starts = run_starts(codes[order])
    centred = values - values.mean(axis=-1, keepdims=True)
    totals = np.add.reduceat(centred[..., order], starts, axis=-1)
    between = (totals**2 / np.diff(starts, append=len(codes))).sum(axis=-1)
    whole, spare = (centred**2).sum(axis=-1), len(codes) - len(starts)
    left = 1 - between / np.where(whole > 0, whole, np.inf)
    return np.asarray(1 - left * (len(codes) - 1) / spare if spare else 0.0 * left).clip(0, 1)


def rank_bins(values: Floats, count: int) -> Indices:
    """Cut numbers into about so many bins of equally many rows. Equal values share a bin."""
    return (ranks(values) * count).astype(np.intp)
