"""Errors that allow for serial correlation (HAC).

The scores of each time are summed first, so that the rows of a panel may also correlate with each
other (Driscoll and Kraay). With no column of times, each row is a time of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Indices, run_starts
from leastwise.errors import LeastwiseError, counted
from leastwise.frame.rows import Rows
from leastwise.inference.covariances.cosines import (
    FEWEST_TIMES,
    Cosines,
    SlowProducts,
    cosine_count,
    cosine_rows,
    unbiased,
)
from leastwise.inference.covariances.sandwiches import RowScores, root_of_sum, sandwich
from leastwise.model.covariance import Covariance
from leastwise.model.row_model import RowModel
from leastwise.model.whitening import Whitening
from leastwise.moments.blas import products_with_itself
from leastwise.passes.folds import require_times
from leastwise.passes.merging import in_tree
from leastwise.passes.scan import Scan
from leastwise.passes.time_order import gathered_columns, in_order, with_spans

# The times of a longer series are summed in so many blocks, which leaves 258 degrees of freedom.
_MOST_BLOCKS = 2**14


def hac(row_model: RowModel, scan: Scan, time: str | None, lags: int | None) -> Covariance:
    ranks, count = None, row_model.sums.n
    if time is not None:
        require_times(scan.table, time)
        times, ranks = np.unique(gathered_columns(scan, [time]).numbers(time), return_inverse=True)
        count = len(times)
    series = _ScoreSeries(row_model, scan, ranks, count)
    return series.by_cosines() if lags is None else series.by_newey_and_west(lags)


@dataclass(frozen=True)
class _ScoreSeries:
    row_model: RowModel
    scan: Scan
    ranks: Indices | None
    """Of each row's time."""
    times: int

    def by_newey_and_west(self, lags: int) -> Covariance:
        if lags >= self.times:
            raise LeastwiseError(f"lags must be fewer than the {self._span}.")
        job, sums = partial(self._products, lags), self.row_model.sums
        root, inestimable = sandwich(
            self.row_model, self.scan, partial(root_of_sum, self.row_model, job)
        )
        return Covariance(
            name="HAC",
            description=self._described(counted(lags, "lag")),
            df=min(sums.df_residual, self.times - 1) if self._is_panel else sums.df_residual,
            variance=sums.n / sums.df_residual,
            root=root,
            inestimable=self._with_lone_times(root, inestimable),
        )

    def by_cosines(self) -> Covariance:
        if self.times < FEWEST_TIMES:
            raise LeastwiseError(
                f"HAC errors need at least {FEWEST_TIMES} times, and there are only {self._span}. "
                "For a short panel, use cluster."
            )
        length = -(-self.times // _MOST_BLOCKS)
        count, sums = cosine_count(-(-self.times // length)), self.row_model.sums
        rows, inestimable = sandwich(self.row_model, self.scan, partial(self._cosines, length))
        return Cosines(
            name="HAC",
            description=self._described(counted(count, "cosine")),
            df=count,
            variance=sums.n / sums.df_residual / count,
            root=rows[:count],
            inestimable=self._with_lone_times(rows, inestimable),
            further=rows[count:],
        )

    @property
    def _is_panel(self) -> bool:
        return bool(self.times < self.row_model.sums.n)

    @property
    def _span(self) -> str:
        return counted(self.times, "time" if self._is_panel else "row")

    def _with_lone_times(self, root: Floats, inestimable: Floats | None) -> Floats | None:
        """A column that is 0 at all times but one has scores that sum to 0 at every time."""
        if not self._is_panel or not root.any():
            return inestimable
        _, sizes, axes = np.linalg.svd(root)
        rank = np.count_nonzero(sizes > 1e-7 * sizes[0])
        # With few times the rank is short anyway, and that tells nothing.
        return axes[rank:].T if rank < min(len(axes), self.times - 2) else inestimable

    def _described(self, how: str) -> str:
        return f"HAC errors ({how}, over {self._span})" if self._is_panel else f"HAC errors ({how})"

    def _in_order(
        self, scores: RowScores, axes: Floats | None, pinned: list[Floats]
    ) -> Iterator[Floats]:
        """Yield runs of each time's scores, and note the rows of leverage 1 on the way."""

        def of_rows(rows: Rows) -> Floats:
            own, theirs = zip(*scores.runs(axes, rows), strict=True)
            pinned.extend(theirs)
            return np.hstack(own)

        return in_order(self.scan, self.ranks, of_rows, max(scores.whitening.rank, 1))

    def _products(
        self, lags: int, scores: RowScores, axes: Floats | None
    ) -> tuple[Floats, list[Floats]]:
        pinned: list[Floats] = []
        windows = in_tree(
            _BartlettSum.of(run, lags) for run in self._in_order(scores, axes, pinned)
        )
        assert windows is not None
        return windows.products, pinned

    def _cosines(self, length: int, scores: RowScores) -> tuple[Floats, list[Floats]]:
        """`length` is the times in a block."""
        pinned: list[Floats] = []
        blocks = np.zeros((-(-self.times // length), scores.whitening.rank))
        for run, span in with_spans(self._in_order(scores, None, pinned)):
            own = np.arange(span.start, span.stop) // length
            starts = run_starts(own)
            blocks[own[starts]] += np.add.reduceat(run, starts, axis=1).T
        rows, products = cosine_rows(blocks), self._slow_products(scores.whitening)
        return unbiased(rows, products, len(blocks), self.row_model.sums.n), pinned

    def _slow_products(self, whitening: Whitening) -> Floats:
        products = SlowProducts(self.times, whitening.rank)
        for values, span in with_spans(self.scan.stream(whitening.values, whitening.rank)):
            ranks = np.arange(span.start, span.stop) if self.ranks is None else self.ranks[span]
            products.add(ranks, values[1:])
        return products.sums


@dataclass(frozen=True)
class _BartlettSum:
    """Newey and West's sum for consecutive rows, with the scores that their neighbours need.

    Bartlett's weights count the windows of `lags + 1` rows that hold both rows of a pair. So the
    sum is that of the windows' totals times themselves, and only those across a join are missing.
    """

    products: Floats
    first: Floats
    last: Floats
    lags: int

    @classmethod
    def of(cls, scores: Floats, lags: int) -> "_BartlettSum":
        totals = scores
        if lags:
            running = np.pad(scores, ((0, 0), (lags + 1, lags))).cumsum(axis=1)
            totals = running[:, lags + 1 :] - running[:, : -lags - 1]
        ends = scores[:, :lags].copy(), scores[:, ::-1][:, :lags].copy()
        return cls(products_with_itself(totals) / (lags + 1), *ends, lags)

    def __add__(self, later: "_BartlettSum") -> "_BartlettSum":
        lags = self.lags
        before, after = (
            np.pad(ends, ((0, 0), (0, lags - ends.shape[1]))).cumsum(axis=1)
            for ends in (self.last, later.first)
        )
        across = before[:, ::-1] @ after.T / (lags + 1)
        return _BartlettSum(
            self.products + later.products + across + across.T,
            np.hstack([self.first, later.first])[:, :lags],
            np.hstack([later.last, self.last])[:, :lags],
            lags,
        )
