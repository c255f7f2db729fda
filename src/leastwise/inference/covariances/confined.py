"""Estimates that rest on one cluster alone, where absorbed factors cross the clusters.

Such factors spread a policy's column over the untreated clusters too, so no cluster's leverage
reaches 1. Yet without the treated cluster the estimate would not exist, and that is the test.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.frame.level_index import LevelIndex
from leastwise.frame.rows import RowFilter
from leastwise.inference.covariances import cluster_sums
from leastwise.inference.covariances.cluster_sums import ClusterScores
from leastwise.inference.leverage import OWN_SHARE
from leastwise.model.row_model import ClusteredLevels
from leastwise.model.whitening import Whitening
from leastwise.passes.scan import Scan
from leastwise.tables.filtered import Filtered
from leastwise.tables.source import Batch


def lost_without_a_cluster(
    whitening: Whitening, levels: ClusteredLevels, scan: Scan, scores: ClusterScores
) -> Floats | None:
    """Return orthonormal columns that span what some one cluster alone determines."""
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
