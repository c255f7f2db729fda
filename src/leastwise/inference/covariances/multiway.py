"""Errors clustered in several ways at once, after Cameron, Gelbach and Miller."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import Floats
from leastwise.model.covariance import Covariance, FTest, wald


@dataclass(frozen=True, kw_only=True)
class Multiway(Covariance):
    """Adds each way's covariance, and takes away what their intersections counted twice."""

    parts: Sequence[Covariance]
    """The single ways first."""
    signs: Sequence[int]
    guarded: bool
    """Whether no error may fall below that of a single way (MacKinnon, Nielsen and Webb)."""

    @property
    def spherical(self) -> bool:
        return False

    def variances(self, directions: Floats) -> Floats:
        each = np.array([part.variances(directions) for part in self.parts])
        total = np.array(self.signs) @ each
        if self.guarded:
            return np.asarray(np.maximum(total, each[: len(self.clusters)].max(axis=0)))
        return np.where(total < 0, np.nan, total)

    def degrees(self, directions: Floats) -> Floats:
        return np.asarray(np.min([part.degrees(directions) for part in self._ways], axis=0))

    def among(self, directions: Floats) -> Floats:
        total = self._sum(directions)
        if self.guarded:
            np.fill_diagonal(total, self.variances(directions))
        return total

    def test(self, directions: Floats, values: Floats, given: int = 0) -> FTest:
        df, known = len(values) - given, not np.isnan(self.variances(directions)).any()
        root, failed = lapack.dpotrf(self._sum(directions))
        f = wald(root, values, given, self.floor) if known and not failed else math.nan
        if not self.guarded:
            return FTest.of(f, df, self.df)
        tests = [part.test(directions, values, given) for part in self._ways]
        if not math.isnan(f):
            tests.append(FTest.of(f, df, min(test.df_residual for test in tests)))
        return max(tests, key=lambda test: np.nan_to_num(test.p_value, nan=2.0))

    @property
    def _ways(self) -> Sequence[Covariance]:
        return self.parts[: len(self.clusters)]

    def _sum(self, directions: Floats) -> Floats:
        pairs = zip(self.signs, self.parts, strict=True)
        return np.asarray(sum(sign * part.among(directions) for sign, part in pairs))
