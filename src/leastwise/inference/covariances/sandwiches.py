"""Errors that allow for non-constant variance (HC0 to HC3), and serial correlation too (HAC)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import Floats, unit_diagonal
from leastwise.errors import LeastwiseError, counted
from leastwise.frame.rows import Rows
from leastwise.inference.leverage import OWN_SHARE, with_exact_leverages
from leastwise.model.covariance import Covariance, root_of
from leastwise.model.row_model import RowModel
from leastwise.model.whitening import Whitening
from leastwise.moments.blas import products_with_itself
from leastwise.passes.folds import require_times
from leastwise.passes.merging import in_tree
from leastwise.passes.scan import Scan

_LEVERAGE_POWER = {"HC2": 0.5, "HC3": 1.0}
# A smaller pivot, against its diagonal entry, has under 11 digits left.
_LEAST_PIVOT = 1e-5
_MOST_TURNS = 3
_NO_RESIDUAL = 1e-7  # of the residuals' standard deviation


def sandwich(row_model: RowModel, scan: Scan, name: str, lags: int | None) -> Covariance:
    sums, description = row_model.sums, f"{name} errors"
    n, df = sums.n, sums.df_residual
    if name == "HAC":
        lags = math.floor(4 * (n / 100) ** (2 / 9)) if lags is None else lags
        description += f" ({counted(lags, 'lag')})"
        if lags >= n:
            raise LeastwiseError(f"lags must be fewer than the {counted(n, 'row')}.")
    pinned: list[Floats] = []  # each pass refills it with the coordinates of rows of leverage 1
    exact = name in _LEVERAGE_POWER or row_model.has_cheap_leverages
    # Without the absorbed levels' leverage, a pinned row shows by a residual that is only rounding.
    zero_residual = 0.0 if exact else _NO_RESIDUAL * math.sqrt(sums.variance)

    def job(whitening: Whitening) -> Floats:
        def meat(axes: Floats | None) -> Floats:
            power = _LEVERAGE_POWER.get(name, 0.0)
            task = partial(_meat, whitening, power, lags or 0, axes, zero_residual)
            windows, pinned[:] = scan.reduce(task)
            # No error is given along a pinned row, and a gap there would look like lost digits.
            unused = np.hstack(pinned) if axes is None else axes.T @ np.hstack(pinned)
            return np.asarray(windows.products + sums.variance * unused @ unused.T)

        return accurate_root(meat)

    root = with_exact_leverages(row_model, scan, job) if exact else job(row_model.whitening())
    inestimable = None
    if (coordinates := np.hstack(pinned)).size:
        # Absorbed factors may hold part of a pinned row's leverage, or all of it.
        axes, lengths, _ = np.linalg.svd(coordinates, full_matrices=False)
        inestimable = axes[:, lengths > 1e-7]
        root -= root @ inestimable @ inestimable.T
    return Covariance(
        name=name,
        description=description,
        df=df,
        variance=n / df if name in ("HC1", "HAC") else 1.0,
        root=root * (sums.rss > 0),
        inestimable=inestimable,
    )


def require_in_order(scan: Scan, time: str) -> None:
    """HAC errors take neighbouring rows to be neighbours in time. Either direction will do."""
    require_times(scan.table, time)
    outline = np.concatenate(scan.reduce(partial(_outline, time)))
    steps = np.diff(outline)
    if (steps > 0).any() and (steps < 0).any():
        raise LeastwiseError(
            f"HAC errors take the rows in their order, which is not that of {time!r}. Sort them "
            "by it; or for a panel, use cluster."
        )


def _outline(time: str, rows: Rows) -> list[Floats]:
    """Return the first and last times, and between them the greatest rise and fall."""
    times = rows.numbers(time)
    steps = np.diff(times, append=times[-1])
    turns = np.array([steps.argmin(), steps.argmax()])
    return [times[np.sort([0, *turns, *(turns + 1), len(times)]).clip(max=len(times) - 1)]]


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


@dataclass(frozen=True)
class _Windows:
    """Newey and West's sum for consecutive rows, with the scores that their neighbours need.

    Bartlett's weights count the windows of `lags + 1` rows that hold both rows of a pair. So the
    sum is that of the windows' totals times themselves, and only those across a join are missing.
    """

    products: Floats
    first: Floats
    last: Floats
    lags: int

    @classmethod
    def of(cls, scores: Floats, lags: int) -> "_Windows":
        totals = scores
        if lags:
            running = np.pad(scores, ((0, 0), (lags + 1, lags))).cumsum(axis=1)
            totals = running[:, lags + 1 :] - running[:, : -lags - 1]
        ends = scores[:, :lags].copy(), scores[:, ::-1][:, :lags].copy()
        return cls(products_with_itself(totals) / (lags + 1), *ends, lags)

    def __add__(self, later: "_Windows") -> "_Windows":
        lags = self.lags
        before, after = (
            np.pad(ends, ((0, 0), (0, lags - ends.shape[1]))).cumsum(axis=1)
            for ends in (self.last, later.first)
        )
        across = before[:, ::-1] @ after.T / (lags + 1)
        return _Windows(
            self.products + later.products + across + across.T,
            np.hstack([self.first, later.first])[:, :lags],
            np.hstack([later.last, self.last])[:, :lags],
            lags,
        )


def _meat(
    whitening: Whitening,
    power: float,
    lags: int,
    axes: Floats | None,
    zero_residual: float,
    rows: Rows,
) -> tuple[_Windows, list[Floats]] | None:
    """Return the scores' products, and the coordinates of the rows of leverage 1."""

    def parts() -> Iterator[tuple[_Windows, list[Floats]]]:
        for run in whitening.runs(whitening.columns(rows)):
            scores, pinned = run.coordinates, run.pinned
            if zero_residual:
                pinned |= (run.leverages > OWN_SHARE) & (np.abs(run.residuals) < zero_residual)
            inestimable = scores[:, np.flatnonzero(pinned)]
            scores *= run.residuals / np.where(pinned, np.inf, run.one_minus_leverage**power)
            yield _Windows.of(scores if axes is None else axes.T @ scores, lags), [inestimable]

    return in_tree(parts())
