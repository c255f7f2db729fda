"""Errors that allow for correlation within clusters: the jackknife, or CR1."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.errors import LeastwiseError, counted
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.estimate import Estimate, require
from leastwise.inference.covariances import cluster_sums
from leastwise.inference.covariances.cluster_sums import ClusterScores
from leastwise.inference.covariances.jackknife import Jackknife, leave_out
from leastwise.inference.covariances.multiway import Multiway
from leastwise.inference.covariances.sandwiches import accurate_root
from leastwise.inference.leverage import Whitening
from leastwise.passes.scan import Scan

# Leaving out a cluster of less leverage than this moves the fit by its score, to about 1%.
_LIGHT = 0.01
# Light clusters are still left out exactly if they are few; heavy ones, while their matrices fit.
_FEW_CLUSTERS, _MOST_CELLS = 2000, 2**23


def clustered(
    estimate: Estimate, scan: Scan, columns: Sequence[str], name: str | None
) -> Covariance:
    """With no name it is the jackknife, or CR1 where every cluster is so light that they agree."""
    subsets = [s for size in range(len(columns)) for s in combinations(columns, size + 1)]
    parts = [_one_way(estimate, scan, subset, name) for subset in subsets]
    ways = parts[: len(columns)]
    used = "jackknife" if any(way.name == "jackknife" for way in ways) else "CR1"
    counts = [
        f"{column} ({counted(way.df + 1, 'cluster')})"
        for column, way in zip(columns, ways, strict=True)
    ]
    description = f"{used} errors clustered by {' and '.join(counts)}"
    if len(parts) == 1:
        return replace(parts[0], description=description)
    return Multiway(
        name=used,
        description=description,
        df=min(way.df for way in ways),
        clusters=tuple(way.df + 1 for way in ways),
        parts=parts,
        signs=[(-1) ** (len(subset) + 1) for subset in subsets],
        guarded=name != "CR1",
    )


def _one_way(
    estimate: Estimate, scan: Scan, columns: Sequence[str], name: str | None
) -> Covariance:
    likelihood, whitening = require(estimate.likelihood, "clustering"), Whitening.of(estimate)
    scores = cluster_sums.cluster_scores(whitening, scan, columns)
    if (count := len(scores)) < 2:
        raise LeastwiseError(
            f"column {columns[0]!r} has {counted(count, 'cluster')}; clustered errors need at "
            "least 2."
        )
    free = inestimable = None
    if scores.leverages.max() > 1 - 1e-6:
        # Only such a cluster can have a direction to itself, as its own indicator is.
        across = cluster_sums.unconfined(estimate, whitening, scan, columns)
        if across.shape[1] < whitening.rank:
            free, inestimable = np.hsplit(np.linalg.qr(across, "complete")[0], [across.shape[1]])
            whitening = whitening.along(free)
            scores = cluster_sums.cluster_scores(whitening, scan, columns)

    def in_full(root: Floats) -> Floats:
        return (root if free is None else root @ free.T) * (likelihood.rss > 0)

    everyone = np.arange(count)
    if name == "CR1" or not whitening.rank or (name is None and scores.leverages.max() <= _LIGHT):
        return Covariance(
            name="CR1",
            df=count - 1,
            clusters=(count,),
            variance=count / (count - 1) * (likelihood.n - 1) / likelihood.df_residual,
            root=in_full(_root(scores, everyone, whitening.rank)),
            inestimable=inestimable,
        )
    exact = _left_out_exactly(scores.leverages, whitening.rank)
    products = cluster_sums.cluster_products(whitening, scan, scores.labels[exact])
    moves, bias, axes, odds = leave_out(products, scores.coordinates(exact))
    root = np.vstack([moves, _root(scores, np.setdiff1d(everyone, exact), whitening.rank)])
    if len(root) > whitening.rank:
        root = accurate_root(partial(_products_along, root))
    return Jackknife(
        name="jackknife",
        df=count - 1,
        clusters=(count,),
        root=in_full(root),
        inestimable=inestimable,
        free=free,
        bias=bias,
        axes=axes,
        odds=odds,
    )


def _left_out_exactly(leverages: Floats, rank: int) -> Indices:
    wanted = max(_FEW_CLUSTERS, int(np.count_nonzero(leverages > _LIGHT)))
    return np.sort(np.argsort(-leverages, kind="stable")[: min(wanted, _MOST_CELLS // rank**2 + 1)])


def _root(scores: ClusterScores, clusters: Indices, rank: int) -> Floats:
    if len(clusters) <= rank:
        return scores.coordinates(clusters)
    return accurate_root(partial(scores.products, clusters))


def _products_along(rows: Floats, axes: Floats | None) -> Floats:
    turned = rows if axes is None else rows @ axes
    return turned.T @ turned
