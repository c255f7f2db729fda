"""The default HAC errors: prewhitened scores, projected on their slowest cosines.

The estimator is the equal-weighted cosine one of Lazarus, Lewis, Stock and Watson (2018), whose t
has as many degrees of freedom as there are cosines. Prewhitening is Andrews and Monahan's (1992).
The rest is our own, and so matches no other program: the components that are whitened, the
shrinking of their correlations, the correction in `unbiased`, and the further cosines of a test.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.errors import counted
from leastwise.model.covariance import Covariance, FTest
from leastwise.moments.blas import products_with_itself
from leastwise.passes.fold_moments import by_key

FEWEST_TIMES = 4
_MOST_PERSISTENCE, _MOST_LOST = 0.97, 0.8
_ENOUGH = 3  # cosines; with fewer, an interval is over twice as wide as with many
_CORRECTED = 16  # cosines; the faster ones lose little


@dataclass(frozen=True, kw_only=True)
class Cosines(Covariance):
    further: Floats
    """The root's rows for the next faster cosines."""

    def notes(self) -> tuple[str, ...]:
        if self.df >= _ENOUGH:
            return ()
        return (
            f"So few times leave HAC errors only {counted(int(self.df), 'cosine')}, and the "
            "intervals are wide. For many series over a short time, use cluster.",
        )

    def test(self, directions: Floats, values: Floats, given: int = 0) -> FTest:
        """As Hotelling's. Each further hypothesis takes one more cosine, so none costs a degree."""
        assert self.root is not None
        root = np.vstack([self.root, self.further[: len(values) - 1]])
        wider = replace(self, root=root, variance=self.variance * len(self.root) / len(root))
        found, left = Covariance.test(wider, directions, values, given), len(root) - len(values) + 1
        if left < 1:
            return FTest.of(math.nan, found.df, self.df)
        return FTest.of(found.f * left / len(root), found.df, left)


def cosine_count(times: int) -> int:
    return max(1, int(0.4 * times ** (2 / 3)))


def cosine_rows(scores: Floats) -> Floats:
    """Return a row for each cosine, from a row of scores for each time.

    The mean of the first rows' products with themselves estimates the variance of the scores' sum.
    """
    from scipy.fft import dct  # here, as loading any model imports this file

    times = len(scores)
    left, sizes, right = np.linalg.svd(scores, full_matrices=False)
    kept = sizes > 1e-14 * sizes.max(initial=0.0)
    left, right = left[:, kept], sizes[kept, None] * right[kept]
    # Turned so that they are uncorrelated also at lag 1, each can be whitened on its own.
    neighbours = left[1:].T @ left[:-1]
    correlations, axes = np.linalg.eigh((neighbours + neighbours.T) / 2)
    components, persistence = left @ axes, _persistence(correlations, times)
    whitened = (components[1:] - persistence * components[:-1]) / (1 - persistence)
    wanted = cosine_count(times) + scores.shape[1]
    waves = dct(whitened, norm="ortho", axis=0)[1:wanted]
    return np.asarray(math.sqrt(times) * waves @ axes.T @ right)


class SlowProducts:
    """G = Σ c zz' over the rows' coordinates z, for each slow cosine c of mean square 1.

    So slow a cosine is taken to be constant over each of a few stretches of time.
    """

    def __init__(self, times: int, size: int) -> None:
        self.times, self.stretches = times, min(times, 4 * _CORRECTED)
        self.sums = np.zeros((min(cosine_count(times), _CORRECTED), size, size))

    def add(self, ranks: Indices, coordinates: Floats) -> None:
        order, spans = by_key(ranks * self.stretches // self.times)
        for stretch, span in spans.items():
            products = products_with_itself(coordinates[:, order[span]])
            for wave, total in enumerate(self.sums, start=1):
                total += (
                    products
                    * math.sqrt(2)
                    * math.cos(math.pi * wave * (stretch + 0.5) / self.stretches)
                )


def unbiased(rows: Floats, products: Floats, times: int, n: int) -> Floats:
    """Make up for what slow columns, such as a trend or a step, take out of the slow cosines.

    For independent errors, a cosine's squares have expectation I - G², with G its `SlowProducts`.
    Any columns would take a share k/n, which the covariance's own factor makes up. So the rows
    are multiplied by (I - L)^(-1/2), where L is the cosines' mean of (G² - k/n) / (1 - k/n).
    """
    size = rows.shape[1]
    lost = np.einsum("cij,cjk->ik", products, products, optimize=True)
    lost -= len(products) * size / n * np.eye(size)
    shares, axes = np.linalg.eigh(lost / (1 - size / n) / cosine_count(times))
    return np.asarray(rows @ (axes / np.sqrt(1 - shares.clip(0, _MOST_LOST))) @ axes.T)


def _persistence(correlations: Floats, times: int) -> Floats:
    """Take out the spread that chance gives many correlations, and then Kendall's bias.

    If k components all had the correlation r, their estimates' squares about it would sum to
    (k - 1)(k + 2)(1 - r²)/2T. An estimate of r falls short by (1 + 3r)/T.
    """
    if (count := len(correlations)) > 1:
        mean = correlations.mean()
        by_chance = (count - 1) * (count + 2) / 2 * (1 - mean**2) / times
        spread = np.sum((correlations - mean) ** 2)
        correlations = mean + (correlations - mean) * (1 - by_chance / max(spread, by_chance))
    return np.minimum(correlations + (1 + 3 * correlations) / times, _MOST_PERSISTENCE)
