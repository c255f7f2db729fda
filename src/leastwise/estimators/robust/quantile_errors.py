"""A quantile fit's errors, which are only as good as the rows near and beyond the quantile."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.model.covariance import Covariance, FTest

# With fewer rows than this expected beyond the quantile, no interval holds.
# See docs/methods/accuracy.md.
FEWEST_BEYOND, _FEWEST_FOR_ONE = 6.0, 0.9


@dataclass(frozen=True, kw_only=True)
class QuantileErrors(Covariance):
    """An estimate rests on about one over the mean leverage of its rows. Those of them that lie
    between the two neighbouring fits tell its density, and so give its degrees of freedom.
    """

    leverages: Floats
    """A root of the sum of h zz'."""
    tail: float
    """The share of rows on the quantile's thinner side."""
    band: float
    """The share between the neighbouring fits."""

    def variances(self, directions: Floats) -> Floats:
        too_few = self._rows(directions) * self.tail < _FEWEST_FOR_ONE
        return np.where(too_few, np.nan, super().variances(directions))

    def degrees(self, directions: Floats) -> Floats:
        # Each fit passes through a row, so they may span one gap fewer than is expected of them.
        return np.clip(1.25 * (self.band * self._rows(directions) - 2), 1, self.df)

    def test(self, directions: Floats, values: Floats, given: int = 0) -> FTest:
        test = super().test(directions, values, given)
        return FTest.of(test.f, test.df, 1 / float(np.mean(1 / self.degrees(directions[given:]))))

    def _rows(self, directions: Floats) -> Floats:
        squares, weighted = (
            np.einsum("ij,ij->i", v, v) for v in (directions, directions @ self.leverages.T)
        )
        return np.asarray(
            np.divide(squares, weighted, np.full(len(squares), np.inf), where=weighted > 0)
        )
