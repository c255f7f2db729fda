"""Penalised paths from all the columns' correlations."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import Floats, Indices
from leastwise.solvers.penalties import active_set
from leastwise.solvers.penalties.scaled import ScaledProblem


@dataclass(frozen=True)
class Square(ScaledProblem):
    gram: Floats

    def norm(self) -> float:
        return float(np.linalg.norm(self.gram / np.outer(self.weights, self.weights)))

    def factorise(self) -> tuple[Floats, Floats, Indices]:
        """Return R, z and an order of the columns in which R'R is `gram` and R'z `correlations`.

        R is upper trapezoidal, with a row for each dimension that stands out from rounding.
        """
        rounding = 1e-15 * (len(self.gram) + 10)
        packed, order, rank, _ = lapack.dpstrf(self.gram, tol=rounding)
        factor, order = np.triu(packed[:rank]), order - 1
        fit, _ = lapack.dtrtrs(factor[:, :rank], self.correlations[order[:rank]], trans=1)
        return factor, fit, order

    def ridge_path(self, strengths: Floats) -> Floats:
        factor, fit, order = self.factorise()
        return self._ridge_by_factor(factor[:, np.argsort(order)], fit, strengths, self.uneven)

    def sparse_path(self, strengths: Floats) -> Floats:
        l1, l2 = self.multiples(strengths, slice(None))
        return active_set.solve(self.gram, self.correlations, l1, l2, np.zeros(len(self.gram)))
