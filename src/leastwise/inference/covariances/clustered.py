"""Errors that allow for correlation within clusters: the jackknife, or CR1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from leastwise.arrays import Floats, Indices, Mask
from leastwise.errors import LeastwiseError, counted
from leastwise.frame.level_index import LevelIndex
from leastwise.frame.rows import RowFilter
from leastwise.inference.covariances import cluster_sums
from leastwise.inference.covariances.cluster_sums import ClusterScores
from leastwise.inference.covariances.jackknife import Jackknife, leave_out
from leastwise.inference.covariances.multiway import Multiway
from leastwise.inference.covariances.sandwiches import accurate_root
from leastwise.inference.leverage import OWN_SHARE
from leastwise.model.covariance import Covariance
from leastwise.model.row_model import ClusteredLevels, RowModel
from leastwise.model.whitening import Whitening
from leastwise.passes.scan import Scan
from leastwise.tables.filtered import Filtered
from leastwise.tables.source import Batch

# Leaving out a cluster of less leverage than this moves the fit by its score, to about 1%.
_LIGHT = 0.01
# Light clusters are still left out exactly if they are few; heavy ones, while their matrices fit.
_FEW_CLUSTERS, _MOST_ENTRIES = 2000, 2**23
# Unless it is asked for, a jackknife spends no more on the absorbed levels that cross clusters.
_MOST_PRODUCTS = 2e10


def clustered(
    row_model: RowModel, scan: Scan, columns: Sequence[str], name: str | None
) -> tuple[Covariance, list[str]]:
    """With no name it is the jackknife, or CR1 where every cluster is so light that they agree.

    Also return any notes.
    """
    levels = row_model.levels_among(scan, columns)
    subsets = [s for size in range(len(columns)) for s in combinations(columns, size + 1)]
    parts, notes = zip(*(_one_way(row_model, scan, s, name, levels) for s in subsets), strict=True)
    ways, told = parts[: len(columns)], list(dict.fromkeys(filter(None, notes)))
    used = "jackknife" if any(way.name == "jackknife" for way in ways) else "CR1"
    counts = [
        f"{column} ({counted(way.df + 1, 'cluster')})"
        for column, way in zip(columns, ways, strict=True)
    ]
    description = f"{used} errors clustered by {' and '.join(counts)}"
    if len(parts) == 1:
        return replace(parts[0], description=description), told
    return Multiway(
        name=used,
        description=description,
        df=min(way.df for way in ways),
        clusters=tuple(way.df + 1 for way in ways),
        parts=parts,
        signs=[(-1) ** (len(subset) + 1) for subset in subsets],
        guarded=name != "CR1",
    ), told


@dataclass(frozen=True)
class _Scored:
    """The clusters' scores, along the directions that no cluster has to itself."""

    whitening: Whitening
    scores: ClusterScores
    free: Floats | None
    inestimable: Floats | None
    unreduced: ClusterScores
    """Along all directions."""

    @classmethod
    def of(cls, whitening: Whitening, scan: Scan, columns: Sequence[str]) -> "_Scored":
        scores = cluster_sums.cluster_scores(whitening, scan, columns)
        if len(scores) < 2:
            raise LeastwiseError(
                f"column {columns[0]!r} has {counted(len(scores), 'cluster')}; clustered errors "
                "need at least 2."
            )
        if scores.leverages.max() > 1 - 1e-6:
            # Only such a cluster can have a direction to itself, as its own indicator is.
            across = cluster_sums.unconfined(whitening, scan, columns)
            if across.shape[1] < whitening.rank:
                free, rest = np.hsplit(np.linalg.qr(across, "complete")[0], [across.shape[1]])
                whitening = whitening.along(free)
                reduced = cluster_sums.cluster_scores(whitening, scan, columns)
                return cls(whitening, reduced, free, rest, scores)
        return cls(whitening, scores, None, None, scores)

    def in_full(self, root: Floats) -> Floats:
        return root if self.free is None else root @ self.free.T


def _one_way(
    row_model: RowModel,
    scan: Scan,
    columns: Sequence[str],
    name: str | None,
    levels: ClusteredLevels,
) -> tuple[Covariance, str]:
    sums, whitening = row_model.sums, row_model.whitening()
    scored, note = _Scored.of(whitening, scan, columns), ""
    count, light = len(scored.scores), scored.scores.leverages.max() <= _LIGHT
    affordable = math.sqrt(_MOST_PRODUCTS / sums.n)
    if name != "CR1" and scored.whitening.rank and (name is not None or not light):
        if (crossing := levels.crossing(columns, math.inf if name else affordable)) is not None:
            if not crossing.shape[1]:
                return _jackknife(scored, scan, sums.rss > 0), note
            scored = _Scored.of(whitening.beside(crossing), scan, columns)
            return _jackknife(scored, scan, sums.rss > 0).of_first(whitening.rank), note
        cause = "too many absorbed levels cross the clusters"
        if name:
            raise LeastwiseError(f'the jackknife is out of reach: {cause}. Use errors="CR1".')
        note = f"CR1 stands in for the jackknife, as {cause}. With few clusters it runs too small."
    root = _root(scored.scores, np.arange(count), scored.whitening.rank)
    inestimable = scored.inestimable
    if levels.any_cross(columns) and whitening.rank and scored.unreduced.heavy.any():
        # A cluster may have more directions to itself once the crossing levels count too.
        if (crossing := levels.crossing(columns, affordable)) is None:
            inestimable = lost_without_a_cluster(whitening, levels, scan, scored.unreduced)
        else:
            confined = _Scored.of(whitening.beside(crossing), scan, columns).inestimable
            inestimable = None if confined is None else confined[: whitening.rank]
    return Covariance(
        name="CR1",
        df=count - 1,
        clusters=(count,),
        variance=count / (count - 1) * (sums.n - 1) / (sums.df_residual + levels.uncounted),
        root=scored.in_full(root) if sums.rss else 0 * scored.in_full(root),
        inestimable=inestimable,
    ), note


def _jackknife(scored: _Scored, scan: Scan, scattered: bool) -> Jackknife:
    whitening, scores = scored.whitening, scored.scores
    exact = _left_out_exactly(scores.leverages, whitening.rank)
    products = cluster_sums.cluster_products(whitening, scan, scores.labels.take(exact))
    moves, bias, axes, odds = leave_out(products, scores.coordinates(exact))
    others = np.setdiff1d(np.arange(len(scores)), exact)
    root = np.vstack([moves, _root(scores, others, whitening.rank)])
    if len(root) > whitening.rank:
        root = accurate_root(partial(_products_along, root))
    return Jackknife(
        name="jackknife",
        df=len(scores) - 1,
        clusters=(len(scores),),
        root=scored.in_full(root) * scattered,
        inestimable=scored.inestimable,
        free=scored.free,
        bias=bias,
        axes=axes,
        odds=odds,
    )


def _left_out_exactly(leverages: Floats, rank: int) -> Indices:
    wanted = max(_FEW_CLUSTERS, int(np.count_nonzero(leverages > _LIGHT)))
    return np.sort(
        np.argsort(-leverages, kind="stable")[: min(wanted, _MOST_ENTRIES // rank**2 + 1)]
    )


def _root(scores: ClusterScores, clusters: Indices, rank: int) -> Floats:
    if len(clusters) <= rank:
        return scores.coordinates(clusters)
    return accurate_root(partial(scores.products, clusters))


def _products_along(rows: Floats, axes: Floats | None) -> Floats:
    turned = rows if axes is None else rows @ axes
    return turned.T @ turned


def lost_without_a_cluster(
    whitening: Whitening, levels: ClusteredLevels, scan: Scan, scores: ClusterScores
) -> Floats | None:
    """Return orthonormal columns that span what some one cluster alone determines.

    Levels that cross the clusters spread a policy's column over the untreated ones too, so no
    cluster's leverage reaches 1. Yet without the treated cluster the estimate would not exist.
    """
    heavy = np.flatnonzero(scores.heavy)
    products = cluster_sums.cluster_products(whitening, scan, scores.labels.take(heavy))
    suspects = heavy[(np.linalg.eigvalsh(products)[:, -1] > OWN_SHARE) | scores.dominant[heavy]]
    lost = []
    for suspect in suspects[:, None]:
        outside = partial(_outside, whitening, scan.row_filter, scores.labels.take(suspect))
        lost.append(levels.undetermined_by(replace(scan, table=Filtered(scan.table, outside))))
    axes, lengths, _ = np.linalg.svd(np.hstack([np.zeros((whitening.rank, 1)), *lost]), False)
    return axes[:, lengths > 1e-7] if lengths.max() > 1e-7 else None


def _outside(whitening: Whitening, row_filter: RowFilter, label: LevelIndex, batch: Batch) -> Mask:
    rows = row_filter(batch)
    return rows.scattered(cluster_sums.places_among(whitening, label, rows) < 0, False)
