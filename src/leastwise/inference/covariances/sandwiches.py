"""The scores from which every sandwich is made, and errors for non-constant variance (HC0-HC3)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import Floats, unit_diagonal
from leastwise.frame.rows import Rows
from leastwise.inference.leverage import OWN_SHARE, with_exact_leverages
from leastwise.model.covariance import Covariance, root_of
from leastwise.model.row_model import RowModel
from leastwise.model.whitening import Whitening
from leastwise.moments.blas import products_with_itself
from leastwise.passes.merging import in_tree
from leastwise.passes.scan import Scan

_LEVERAGE_POWER = {"HC2": 0.5, "HC3": 1.0}
# A smaller pivot, against its diagonal entry, has under 11 digits left.
_LEAST_PIVOT = 1e-5
_MOST_TURNS = 3
_NO_RESIDUAL = 1e-7  # of the residuals' standard deviation


@dataclass(frozen=True)
class RowScores:
    whitening: Whitening
    power: float
    """Of 1 - h, by which each residual is divided."""
    zero_residual: float
    """Without absorbed levels' leverage, a pinned row shows by a residual that is only rounding."""

    def runs(self, axes: Floats | None, rows: Rows) -> Iterator[tuple[Floats, Floats]]:
        """Yield some rows' scores along the axes, and the coordinates of any rows of leverage 1."""
        for run in self.whitening.runs(self.whitening.columns(rows)):
            scores, pinned = run.coordinates, run.pinned
            if self.zero_residual:
                pinned |= (run.leverages > OWN_SHARE) & (np.abs(run.residuals) < self.zero_residual)
            inestimable = scores[:, np.flatnonzero(pinned)]
            scores *= run.residuals / np.where(pinned, np.inf, run.one_minus_leverage**self.power)
            yield scores if axes is None else axes.T @ scores, inestimable


def heteroskedastic(row_model: RowModel, scan: Scan, name: str) -> Covariance:
    def products(scores: RowScores, axes: Floats | None) -> tuple[Floats, list[Floats]]:
        summed, pinned = scan.total(partial(_products, scores, axes))
        return summed, pinned or [summed[:, :0]]

    job, sums = partial(root_of_sum, row_model, products), row_model.sums
    root, inestimable = sandwich(row_model, scan, job, _LEVERAGE_POWER.get(name, 0.0))
    return Covariance(
        name=name,
        description=f"{name} errors",
        df=sums.df_residual,
        variance=sums.n / sums.df_residual if name == "HC1" else 1.0,
        root=root,
        inestimable=inestimable,
    )


def sandwich(
    row_model: RowModel,
    scan: Scan,
    job: Callable[[RowScores], tuple[Floats, list[Floats]]],
    power: float = 0.0,
) -> tuple[Floats, Floats | None]:
    """Return a covariance's root, and the directions in which it says nothing.

    The job gives the root, and the coordinates of the rows of leverage 1.
    """
    if power or row_model.has_cheap_leverages:
        root, pinned = with_exact_leverages(
            row_model, scan, lambda whitening: job(RowScores(whitening, power, 0.0))
        )
    else:
        zero_residual = _NO_RESIDUAL * math.sqrt(row_model.sums.variance)
        root, pinned = job(RowScores(row_model.whitening(), power, zero_residual))
    inestimable = None
    if (coordinates := np.hstack(pinned)).size:
        # Absorbed factors may hold part of a pinned row's leverage, or all of it.
        axes, lengths, _ = np.linalg.svd(coordinates, full_matrices=False)
        inestimable = axes[:, lengths > 1e-7]
        root -= root @ inestimable @ inestimable.T
    return root * (row_model.sums.rss > 0), inestimable


def root_of_sum(
    row_model: RowModel,
    products: Callable[[RowScores, Floats | None], tuple[Floats, list[Floats]]],
    scores: RowScores,
) -> tuple[Floats, list[Floats]]:
    """The job of a `sandwich` whose meat is a sum of the scores' products."""
    pinned: list[Floats] = []

    def meat(axes: Floats | None) -> Floats:
        summed, pinned[:] = products(scores, axes)
        # No error is given along a pinned row, and a gap there would look like lost digits.
        unused = np.hstack(pinned) if axes is None else axes.T @ np.hstack(pinned)
        return np.asarray(summed + row_model.sums.variance * unused @ unused.T)

    return accurate_root(meat), pinned


def accurate_root(products: Callable[[Floats | None], Floats]) -> Floats:
    """Return R, with R'R the sum of ss', given a way to sum those along any orthonormal axes.

    Where scatter differs by many orders, the large products swamp the small. Along the first sum's
    eigenvectors they fall in separate entries, so a second sum keeps both.
    """
    axes = None
    for turns in range(_MOST_TURNS + 1):
        summed = products(axes)
        lengths = np.sqrt(summed.diagonal())
        unit = unit_diagonal(summed, lengths) + np.diag(lengths == 0)
        root, failed = lapack.dpotrf(unit) if len(unit) else (unit, 0)
        if not failed and root.diagonal().min(initial=1.0) ** 2 > _LEAST_PIVOT:
            break
        if turns == _MOST_TURNS:
            root = root_of(unit)
            break
        turn = np.linalg.eigh(summed)[1][:, ::-1]
        axes = turn if axes is None else axes @ turn
    return np.asarray(root * lengths if axes is None else root * lengths @ axes.T)


def _products(
    scores: RowScores, axes: Floats | None, rows: Rows
) -> tuple[Floats, list[Floats]] | None:
    runs = scores.runs(axes, rows)
    return in_tree((products_with_itself(own), [one] if one.size else []) for own, one in runs)
