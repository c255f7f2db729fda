"""What a fit with instruments knows of them: the regressions that test them, and the results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from leastwise.arrays import Floats
from leastwise.model.absent import Absent, require
from leastwise.model.coefficients import Basis
from leastwise.model.covariance import Covariance
from leastwise.model.row_model import RowModel
from leastwise.results import f_tail

WEAK = 20.0
"""Under this first-stage F, the usual intervals are not to be trusted."""
NO_LEVERAGES = Absent("needs leverages, which a fit with instruments does not keep.")
_ANGLES = 720


@dataclass(frozen=True)
class Auxiliary:
    """A regression whose last coordinates are to be tested, under the fit's own kind of errors."""

    row_model: RowModel
    values: Floats

    @property
    def directions(self) -> Floats:
        """Those that are tested, in rows."""
        return np.eye(self._basis.rank)[self._basis.rank - len(self.values) :]

    def narrowed(self) -> "Auxiliary":
        """Keep only the tested coordinates. Errors that use no leverage need no more."""
        own, first = self.row_model.coefficients, self._basis.rank - len(self.values)
        basis = Basis.of(own.recipe, self._basis.whitener[:, first:], self.values)
        return replace(
            self, row_model=replace(self.row_model, coefficients=replace(own, basis=basis))
        )

    @property
    def _basis(self) -> Basis:
        return require(self.row_model.coefficients.basis, "a test")


Errors = Callable[[Auxiliary], tuple[Covariance, Floats]]
"""Gives a regression the fit's kind of errors, and the tested directions in their coordinates."""


class Stages(ABC):
    """As an estimator leaves them, before any errors are known."""

    @abstractmethod
    def first_stages(self) -> dict[str, Auxiliary]:
        """Regress each instrumented column on the instruments."""

    @abstractmethod
    def residuals_at(self, slope: float) -> Auxiliary:
        """Regress on them the residuals, were the one instrumented estimate so much higher."""

    @abstractmethod
    def endogeneity(self) -> Auxiliary: ...

    @abstractmethod
    def overidentification(self) -> Auxiliary: ...


@dataclass(frozen=True)
class FirstStage:
    term: str
    f: float | None
    df: int
    df_residual: float
    p_value: float | None
    partial_r_squared: float | None

    @property
    def is_weak(self) -> bool:
        return self.f is not None and self.f < WEAK


@dataclass(frozen=True)
class AndersonRubin:
    """A test that the instruments explain nothing of the residuals at a stated coefficient.

    With the coefficient t `unit`s above its estimate, those residuals have the coordinates a - tb
    along the instruments, with the covariance A - tC + t²B. The test holds however weak they are.
    """

    column: int
    unit: float
    coordinates: Floats
    """a and b."""
    covariances: Floats
    """A, C and B."""
    df_residual: float

    def p_value(self, change: float) -> float:
        """Test that the coefficient exceeds its estimate by so much."""
        statistic = self._statistics(np.arctan([change / self.unit]))[0]
        return float(f_tail(statistic, self.coordinates.shape[1], self.df_residual))

    def interval(self, level: float) -> tuple[float, float]:
        """Return the least and the greatest change that is not rejected; NaN if all are.

        As angles, with t = tan θ, the infinite changes are two more points to try.
        """
        from scipy import optimize

        limit = special.fdtri(self.coordinates.shape[1], self.df_residual, level)

        def excess(angle: float) -> float:
            return float(self._statistics(np.array([angle]))[0] - limit)

        angles, step = np.linspace(-np.pi / 2, np.pi / 2, _ANGLES + 1, retstep=True)
        if excess(angles[0]) <= 0:
            return -np.inf, np.inf
        best = angles[self._statistics(angles).argmin()]
        least = optimize.minimize_scalar(excess, bounds=(best - step, best + step)).x
        angles = np.union1d(angles, np.clip(least, angles[0], angles[-1]))
        if not len(inside := np.flatnonzero(self._statistics(angles) <= limit)):
            return np.nan, np.nan
        brackets = angles[inside[0] - 1 : inside[0] + 1], angles[inside[-1] : inside[-1] + 2]
        low, high = (
            self.unit * np.tan(optimize.brentq(excess, *one, xtol=1e-15)) for one in brackets
        )
        return float(low), float(high)

    def _statistics(self, angles: Floats) -> Floats:
        cos, sin = np.cos(angles), -np.sin(angles)
        values = np.column_stack([cos, sin]) @ self.coordinates
        covariances = np.tensordot(
            np.column_stack([cos**2, cos * sin, sin**2]), self.covariances, 1
        )
        weighted = np.linalg.pinv(covariances, hermitian=True) @ values[:, :, None]
        return np.asarray(np.einsum("ij,ij->i", values, weighted[:, :, 0]) / values.shape[1])


@dataclass(frozen=True)
class Relevance:
    """What is kept of the stages, once they have been tested."""

    first_stages: Sequence[FirstStage]
    anderson_rubin: AndersonRubin | None
    """For one instrumented column whose instruments are weak."""
