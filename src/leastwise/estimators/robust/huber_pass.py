"""One pass of a Huber fit: the loss, its derivatives and the exact median of |r|."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise import arrays
from leastwise.arrays import Floats
from leastwise.estimators.robust.row_blocks import RowBlock, step_solver
from leastwise.estimators.robust.whitened_rows import WhitenedRows
from leastwise.frame.quantiles import QuantileSearch, QuantileSketch
from leastwise.passes.merging import in_tree

_EASILY_SORTED = 2**15
# Four standard errors of a sample's median.
_SAMPLING_ERROR = 0.05

Window = tuple[float, float]


@dataclass(frozen=True)
class Point:
    """What one pass finds at some coordinates, with the rows sorted into inliers and outliers."""

    coordinates: Floats
    delta: float
    median: float
    """Of |r|."""
    inliers: int
    outliers: int
    squares: float
    """The inliers' sum of r²."""
    distances: float
    """The outliers' sum of |r|."""
    inner: Floats
    """The inliers' sum of r z."""
    outer: Floats
    """The outliers' sum of sign(r) z."""
    curvature: tuple[Floats, Floats]
    """The inliers' sum of zz', and the outliers' sum of zz' delta/|r|."""
    fresh: bool = False
    """Whether the curvature was summed here, and not guessed or handed down."""

    def loss(self, delta: float) -> float:
        """Exact if no row changes side between this point's delta and the other."""
        return self.squares + delta * (2 * self.distances - delta * self.outliers)

    def pull(self, delta: float) -> Floats:
        """Return half the loss's downhill gradient."""
        return self.inner + delta * self.outer

    def step(self, delta: float, damping: float) -> Floats:
        """Damping 0 gives Newton's step; 1 gives reweighted least squares', which cannot fail."""
        return step_solver(self.curvature[0] + damping * self.curvature[1])(self.pull(delta))


def first_point(whitened: WhitenedRows, delta: float) -> Point:
    """Evaluate the least-squares fit."""
    guess, nothing = whitened.typical_residual, np.zeros((whitened.rank, whitened.rank))
    window = _window(whitened, whitened.start, guess, _SAMPLING_ERROR * guess)
    point = _evaluate(whitened, whitened.start, delta, window, (nothing, nothing))
    # In whitened coordinates, a random share of the rows has about that share of the identity.
    return replace(point, curvature=(np.eye(whitened.rank) * point.inliers / whitened.n, nothing))


def next_point(
    whitened: WhitenedRows, last: Point, step: Floats, delta: float, curved: bool
) -> Point:
    """Evaluate the fit a step away. Unless it is `curved`, the last curvature is handed down."""
    coordinates, median = last.coordinates + step, last.median
    reach = 3 * float(np.linalg.norm(step)) / math.sqrt(whitened.n)
    if reach > _SAMPLING_ERROR * median and whitened.n > _EASILY_SORTED:
        median = whitened.sampled_median(coordinates)
        reach = _SAMPLING_ERROR * median
    window = _window(whitened, coordinates, median, reach)
    return _evaluate(whitened, coordinates, delta, window, None if curved else last.curvature)


def rounding(whitened: WhitenedRows, coordinates: Floats) -> float:
    """Return the size below which a weighted residual is only rounding."""
    return whitened.rounding(coordinates) * math.sqrt(whitened.total_weight / whitened.n)


def _window(
    whitened: WhitenedRows, coordinates: Floats, median: float, reach: float
) -> Window | None:
    """Return likely bounds on the median of |r|, with room for the rows on either side of it.

    A few rows need none, as all their sizes can be gathered.
    """
    if whitened.n <= _EASILY_SORTED:
        return None
    reach += 200 * median / whitened.n + rounding(whitened, coordinates)
    return median - reach, median + reach


def _evaluate(
    whitened: WhitenedRows,
    coordinates: Floats,
    delta: float,
    window: Window | None,
    known: tuple[Floats, Floats] | None,
) -> Point:
    sums, curvature, sizes = whitened.reduce(
        partial(_sum_block, coordinates, delta, window, not known)
    )
    if window is None:
        median = arrays.median(np.concatenate(sizes))
    else:
        median = _median(whitened, coordinates, window, sizes)
    return Point(coordinates, delta, median, **sums, curvature=known or curvature, fresh=not known)


def _sum_block(
    coordinates: Floats, delta: float, window: Window | None, curved: bool, block: RowBlock
) -> tuple[Any, ...]:
    sizes = np.empty(len(block))
    sums = in_tree(_sum_run(coordinates, delta, run, sizes[span]) for span, run in block.runs)
    curvature = None
    if curved:
        beyond = np.flatnonzero(sizes > delta)
        curvature = block.gram(sizes <= delta), block.take(beyond).gram(delta / sizes[beyond])
    return sums, curvature, [sizes] if window is None else QuantileSketch.of(sizes, window)


def _sum_run(coordinates: Floats, delta: float, run: RowBlock, sizes: Floats) -> dict[str, Any]:
    """Also fill `sizes` with each |r|."""
    residuals = run.residuals(coordinates)
    beyond = np.abs(residuals, out=sizes) > delta
    inner, signs = residuals * ~beyond, np.copysign(1.0 * beyond, residuals)
    outliers = int(np.count_nonzero(beyond))
    return {
        "inliers": len(run) - outliers,
        "outliers": outliers,
        "squares": float(inner @ inner),
        "distances": float(signs @ residuals),
        "inner": run.total(inner),
        "outer": run.total(signs),
    }


def _median(
    whitened: WhitenedRows, coordinates: Floats, window: Window, sketch: QuantileSketch
) -> float:
    """Return the exact median of |r|, from a sketch of the window if that is enough."""
    ranks, search = ((whitened.n - 1) // 2, whitened.n // 2), QuantileSearch((0.5,))
    if sketch.below <= ranks[0] and ranks[1] < sketch.below + sketch.counts.sum():
        search = replace(
            search, windows=(window,), waiting=dict.fromkeys(ranks, 0), count=whitened.n
        )
        search = search.narrow((sketch,))
    while not search.done:
        search = search.narrow(whitened.reduce(partial(_sketch_sizes, search, coordinates)))
    return search.quantiles()[0]


def _sketch_sizes(
    search: QuantileSearch, coordinates: Floats, block: RowBlock
) -> tuple[QuantileSketch, ...]:
    return search.summarise(np.abs(block.residuals(coordinates)))
