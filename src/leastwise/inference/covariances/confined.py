"""Estimates that rest on one cluster alone, where absorbed factors cross the clusters.

Such factors spread a policy's column over the untreated clusters too, so no cluster's leverage
reaches 1. Yet without the treated cluster the estimate would not exist, and that is the test.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Mask, as_divisors
from leastwise.errors import LeastwiseError
from leastwise.estimators import driver
from leastwise.estimators.absorbed.estimator import Absorbing
from leastwise.estimators.estimate import Estimate, require
from leastwise.frame.level_index import LevelIndex
from leastwise.frame.rows import RowFilter
from leastwise.inference.covariances import cluster_sums
from leastwise.inference.covariances.cluster_sums import ClusterScores
from leastwise.inference.leverage import OWN_SHARE, Whitening
from leastwise.moments import double_double as dd
from leastwise.passes.scan import Scan
from leastwise.passes.training import TrainingSet
from leastwise.tables.filtered import Filtered
from leastwise.tables.source import Batch


def lost_without_a_cluster(estimate: Estimate, scan: Scan, scores: ClusterScores) -> Floats | None:
    """Return orthonormal columns that span what some one cluster alone determines."""
    whitening, heavy = Whitening.of(estimate), np.flatnonzero(scores.heavy)
    products = cluster_sums.cluster_products(whitening, scan, scores.labels.take(heavy))
    suspects = heavy[(np.linalg.eigvalsh(products)[:, -1] > OWN_SHARE) | scores.dominant[heavy]]
    lost = [_lost(estimate, whitening, scan, scores.labels.take(at)) for at in suspects[:, None]]
    axes, lengths, _ = np.linalg.svd(np.hstack([np.zeros((whitening.rank, 1)), *lost]), False)
    return axes[:, lengths > 1e-7] if lengths.max() > 1e-7 else None


def _lost(estimate: Estimate, whitening: Whitening, scan: Scan, label: LevelIndex) -> Floats:
    basis = require(estimate.basis, "clustering")
    others = Filtered(scan.table, partial(_outside, whitening, scan.row_filter, label))
    try:
        without, _ = driver.run(Absorbing(), TrainingSet.of(replace(scan, table=others)))
    except LeastwiseError:  # the other clusters determine nothing
        return np.eye(basis.rank)
    gram, relations = require(estimate.gram, "clustering"), without.coefficients.null_space
    # Against the size of its parts, a relation that holds in all the rows comes to nothing.
    sizes = as_divisors(gram.lengths() @ np.abs(dd.rounded(relations)))
    return gram.inner(basis.whitener, relations) / sizes


def _outside(whitening: Whitening, row_filter: RowFilter, label: LevelIndex, batch: Batch) -> Mask:
    rows, marks = row_filter(batch), np.zeros(batch.frame.height, np.bool_)
    marks[rows.positions - batch.start] = cluster_sums.places_among(whitening, label, rows) < 0
    return marks
