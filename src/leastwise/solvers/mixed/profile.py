"""The fit at one Ψ: its coefficients and effects, its deviance, and how that changes with Ψ."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.solvers.mixed.levels import LevelProducts, upper_cholesky


@dataclass(frozen=True)
class Problem:
    """X should be nearly orthonormal, and y what least squares leaves, as these sums are plain."""

    levels: LevelProducts
    across: Floats
    """Z'W[X y]."""
    products: Floats
    """[X y]'W[X y]."""
    rows: int
    df: int
    """What divides the residuals' squares: the rows, less the coefficients that REML frees."""
    precisions: Floats
    """The ridge on each column of X. It is 0 but for those of curves."""

    @property
    def restricted(self) -> bool:
        return self.df < self.rows


class Profile:
    """The fit at Ψ = root root'. It raises `LinAlgError` if rounding leaves the rows no scatter."""

    def __init__(self, problem: Problem, root: Floats) -> None:
        self.problem, self.root = problem, root
        self.system = problem.levels.factorised(root)
        self.column_effects = self.system.solve(problem.across)
        """The effects that each column of [X y] would get, were it the residual."""
        self.marginal = problem.products - problem.across.T @ self.column_effects
        """[X y]'V⁻¹[X y]."""
        system = self.marginal.copy()
        system.flat[: -1 : len(system) + 1] += problem.precisions
        factor = upper_cholesky(system)
        inverse, logs = lapack.dtrtri(factor)[0], 2 * np.log(factor.diagonal())
        self.whitener = inverse[:, :-1]
        """Combinations of [X y] whose estimates are independent, and have the variance σ²."""
        self.residual_weights = inverse[:, -1] / inverse[-1, -1]
        """(-β, 1)."""
        self.variance = float(factor[-1, -1] ** 2 / problem.df)
        self.deviance = self.system.log_determinant + float(problem.df * logs[-1])
        if problem.restricted:
            self.deviance += float(logs[:-1].sum())

    @property
    def rounding(self) -> float:
        """The relative error of sums from which the groups' part was subtracted."""
        problem = self.problem
        left = np.append(
            self.marginal.diagonal()[:-1] + problem.precisions, self.variance * problem.df
        )
        return 1e-15 * float((problem.products.diagonal() / left).max())

    @cached_property
    def remainders(self) -> tuple[Floats, Floats]:
        """Z'V⁻¹ times the whitened columns of X, and times the residuals over σ."""
        remainders = self.problem.across - self.problem.levels.matrix @ self.column_effects
        return remainders @ self.whitener, remainders @ self.residual_weights / self.variance**0.5

    @cached_property
    def traces(self) -> Floats:
        return self.system.traces()

    @cached_property
    def expected(self) -> Floats:
        """Z'PZ, summed over the levels: what `seen` would be on average, were this the true Ψ."""
        if not self.problem.restricted:
            return self.traces
        return self.traces - self.problem.levels.summed(self.remainders[0])

    @cached_property
    def seen(self) -> Floats:
        """uu' with u = Z'V⁻¹r/σ, summed over the levels."""
        return self.problem.levels.summed(self.remainders[1])

    @property
    def gradient(self) -> Floats:
        """Of the deviance, in Ψ."""
        return self.expected - self.seen

    def average_information(self, changes: Floats) -> Floats:
        """Approximate the deviance's Hessian along some changes in Ψ, with no new factorisation.

        It is the mean of that Hessian and its expectation (Gilmour, Thompson and Cullis, 1995).
        """
        levels, (of_columns, of_residuals) = self.problem.levels, self.remainders
        moved = np.array([levels.mixing(change, of_residuals) for change in changes]).T
        scores = levels.matrix @ moved
        information = scores.T @ (moved - self.system.solve(scores))
        by_columns, by_scatter = of_columns.T @ moved, of_residuals @ moved
        information -= by_columns.T @ by_columns
        return np.asarray(information - np.outer(by_scatter, by_scatter) / self.problem.df)
