"""The variance and the degrees of freedom of any combination of the coefficients.

A combination is given as a direction in the estimate's basis, where the columns are orthonormal.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from leastwise.arrays import Floats
from leastwise.results import f_tail


@dataclass(frozen=True)
class FTest:
    f: float
    df: int
    df_residual: float
    p_value: float

    @classmethod
    def of(cls, f: float, df: int, df_residual: float) -> "FTest":
        return cls(f, df, df_residual, f_tail(f, df, df_residual))

    @property
    def degrees(self) -> str:
        return f"{self.df}, {round(self.df_residual, 1):.12g}"

    def __str__(self) -> str:
        return f"F({self.degrees}) = {self.f:.5g}, p = {self.p_value:.3g}"


@dataclass(frozen=True, kw_only=True)
class Covariance:
    name: str
    description: str = ""
    """For a heading. Classical errors need none."""
    df: int
    variance: float = 1.0
    """Of every coordinate; or with a root, a factor on R'R."""
    root: Floats | None = None
    """R, with the covariance `variance` × R'R. A root keeps the digits of a small variance."""
    inestimable: Floats | None = None
    """Orthonormal columns: directions in which the data say nothing of the error."""
    clusters: tuple[int, ...] = ()
    """How many there are, in each way of clustering."""
    scatter: float | None = None
    """The variance of a new row of weight 1, if these errors assume normal rows of one variance."""

    def __post_init__(self) -> None:
        # BLAS rounds by the layout, and a loaded model must answer to the last bit as this does.
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                vars(self)[name] = np.ascontiguousarray(value)

    @property
    def spherical(self) -> bool:
        """Whether all directions are alike, so that a test needs only sums of squares."""
        return self.root is None

    @property
    def tests_as_stated(self) -> bool:
        """Whether `test` wants the hypotheses' own directions, and not orthonormal ones."""
        return False

    @property
    def floor(self) -> float:
        """The share of the largest error below which one is rounding. Few clusters leave many."""
        return 1e-6 if self.clusters else 1e-12

    def notes(self) -> tuple[str, ...]:
        """What a printed fit must say of these errors."""
        return ()

    def variances(self, directions: Floats) -> Floats:
        """Return the variance along each row, or NaN where the data cannot estimate it."""
        along = directions if self.root is None else directions @ self.root.T
        variances = self.variance * np.einsum("ij,ij->i", along, along)
        if self.inestimable is not None:
            unseen = np.linalg.norm(directions @ self.inestimable, axis=1)
            variances[unseen > 1e-7 * np.linalg.norm(directions, axis=1)] = np.nan
        return np.asarray(variances)

    def degrees(self, directions: Floats) -> Floats:
        """Return the degrees of freedom of t along each row."""
        return np.full(len(directions), float(self.df))

    def among(self, directions: Floats) -> Floats:
        """Return the covariance matrix of some directions, given in rows."""
        along = directions if self.root is None else directions @ self.root.T
        return np.asarray(self.variance * (along @ along.T))

    def test(self, directions: Floats, values: Floats, given: int = 0) -> FTest:
        """Test by Wald's F whether `values`, along orthonormal rows of `directions`, are all zero.

        The first `given` are adjusted for, not tested. F is NaN if their covariance is singular.
        """
        df = len(values) - given
        if self.root is None:
            f = math.fsum(values[given:] ** 2) / df / self.variance if self.variance else math.nan
        elif np.isnan(self.variances(directions)).any():
            f = math.nan
        else:
            f = wald(self.root @ directions.T, values, given, self.floor) / self.variance
        return FTest.of(f, df, self.df)


def wald(root: Floats, values: Floats, given: int, floor: float) -> float:
    """Return Wald's F for values whose covariance is R'R; NaN if that is singular."""
    if len(root) < len(values):
        return math.nan
    triangle = np.linalg.qr(root, mode="r")
    if not lapack.dtrcon(triangle)[0] > floor:
        return math.nan
    standardised = solve_triangular(triangle, values, trans=1)
    return math.fsum(standardised[given:] ** 2) / (len(values) - given)


def root_of(matrix: Floats, noise: float | None = None) -> Floats:
    """Return a root of a sum of squares, with no row for a direction that is only rounding."""
    largest = matrix.diagonal().max(initial=0.0)
    noise = 1e-13 * largest if noise is None else noise
    if largest <= noise:
        return matrix[:0]
    packed, order, rank, _ = lapack.dpstrf(matrix, tol=noise)
    root = np.empty((rank, len(matrix)))
    root[:, order - 1] = np.triu(packed[:rank])
    return root
