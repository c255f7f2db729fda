"""Which columns the size of the residuals depends on, by an analysis of variance of those sizes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from leastwise.arrays import Floats, Indices
from leastwise.frame.rows import Rows
from leastwise.prediction.sample import FittedSample
from leastwise.prediction.scatter import level_names
from leastwise.tables.source import Kind

WILD = 6.0
"""A residual counts for no more than so many times its expected size."""
_BINS, _FEWEST_IN_BIN, _MOST_COLUMNS = 8, 10, 400


@dataclass(frozen=True)
class Candidate:
    """A column on which the scatter may depend: numbers, or else labels."""

    values: Floats | pl.Series
    bins: Indices
    """Each row's level, or its bin of the numbers."""

    @classmethod
    def of_numbers(cls, values: Floats) -> "Candidate":
        count, ordered = min(max(len(values) // (2 * _FEWEST_IN_BIN), 2), _BINS), np.sort(values)
        edges = ordered[np.arange(1, count) * len(values) // count]
        # The value at each edge has a bin of its own, since many rows may share it. So do gaps.
        bins = np.isnan(values) * (2 * count)
        for edge in edges:
            bins += (values > edge).view(np.int8) + (values >= edge).view(np.int8)
        return cls(values, bins)

    @classmethod
    def of(cls, rows: Rows, name: str, as_levels: bool) -> "Candidate":
        if not as_levels:
            return cls.of_numbers(rows.raw_numbers(name))
        labels = level_names(rows.series(name))
        return cls(labels, labels.rank("dense").to_numpy().astype(np.intp) - 1)

    def take(self, rows: Indices) -> "Candidate":
        return Candidate(self.values[rows], self.bins[rows])

    def tested(self, sizes: Floats, fewest: int = _FEWEST_IN_BIN) -> tuple[float, float]:
        """Return the p-value of one size for all bins, and how their sizes vary beside the mean.

        Bins with under the `fewest` rows are pooled, since one large residual would mislead F.
        """
        counts, totals = np.bincount(self.bins), np.bincount(self.bins, sizes - sizes.mean())
        small = counts < fewest
        counts = np.append(counts[~small], counts[small].sum())
        totals = np.append(totals[~small], totals[small].sum())[counts >= fewest]
        between, degrees = totals @ (totals / counts[counts >= fewest]), len(totals) - 1
        spare = len(sizes) - len(totals)
        within = (sizes.var() * len(sizes) - between) / max(spare, 1)
        if degrees < 1 or spare < 1 or between <= 1e-12 * (sizes @ sizes):
            return 1.0, 0.0
        p_value = special.fdtrc(degrees, spare, between / degrees / within) if within > 0 else 0.0
        spread = np.sqrt(max(between - degrees * within, 0.0) / len(sizes)) / sizes.mean()
        return float(p_value), float(spread)


def candidates_of(sample: FittedSample, rows: Rows) -> Mapping[str, Candidate]:
    """Take the columns on offer; or of a very wide table, those that the model uses, or none."""
    factors, kinds = sample.model.recipe.level_columns, sample.scan.table.kinds
    choices = sample.offered, sample.model.estimate.predictor.recipe.formula.predictors, ()
    names = next(names for names in choices if len(names) <= _MOST_COLUMNS)
    return {
        name: Candidate.of(rows, name, name in factors or kinds[name] is Kind.TEXT)
        for name in names
    }


def typical_size(sizes: Floats) -> float:
    """Return a mean that a few wild sizes do not move."""
    return float(np.minimum(sizes, WILD * np.quantile(sizes, 0.9)).mean() or sizes.mean())
