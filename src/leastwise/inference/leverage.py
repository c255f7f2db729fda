"""Leverages so near to 1 that subtracting them from it would leave no digits."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from leastwise.arrays import Floats
from leastwise.frame.rows import Rows
from leastwise.model.row_model import RowModel
from leastwise.model.whitening import NEARLY_PINNED, MetNearlyPinned, NearlyPinned, Whitening
from leastwise.passes.scan import Scan

T = TypeVar("T")

OWN_SHARE = 0.2
"""A row or a cluster that alone determines an estimate has this much leverage among the terms,
unless it holds over four fifths of the weight of its absorbed levels."""


def with_exact_leverages(row_model: RowModel, scan: Scan, job: Callable[[Whitening], T]) -> T:
    """Run a job that divides by one less the leverage, taking two more passes if that is tiny.

    A row at 999999 among values near 1 has a leverage that rounds to 1, yet it is not pinned. With
    z its coordinates, and q = z'zⱼ for the other rows, Σq² = h(1 - h) and Σq rⱼ = -h r. Neither
    sum cancels.
    """
    whitening = row_model.whitening(with_levels=True)
    try:
        # The sums hold only for a projection, and would need any eliminated levels' part of q.
        return job(replace(whitening, wary=row_model.projects and whitening.levels is None))
    except MetNearlyPinned:
        coordinates = np.hstack(scan.reduce(partial(_nearly_pinned, whitening)))
    leverages = (coordinates**2).sum(axis=0)
    squares, pulls = scan.reduce(partial(_sums_of_others, whitening, coordinates)) / leverages
    free = squares > whitening.rounding**2
    return job(
        replace(whitening, nearly_pinned=NearlyPinned(coordinates, squares * free, -pulls * free))
    )


def _nearly_pinned(whitening: Whitening, rows: Rows) -> list[Floats]:
    runs = whitening.runs(whitening.columns(rows))
    return [run.coordinates[:, run.one_minus_leverage < 2 * NEARLY_PINNED] for run in runs]


def _sums_of_others(whitening: Whitening, extremes: Floats, rows: Rows) -> Floats:
    sums = np.zeros((2, extremes.shape[1]))
    for run in whitening.runs(whitening.columns(rows)):
        along = extremes.T @ run.coordinates
        along[along > 0.5] = 0.0  # only the row itself comes so near
        sums += np.einsum("ij,ij->i", along, along), along @ run.residuals
    return sums
