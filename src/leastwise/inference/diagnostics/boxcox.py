"""Box and Cox's profile likelihood for a power of the response.

With g the response's geometric mean, let z = ((y/g)^λ - 1)/λ. The log likelihood of λ is then
-n/2 log RSS(λ), up to a constant, where RSS is that of z on the model's columns.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import special

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, fraction
from leastwise.formula.syntax import Name, spelled
from leastwise.frame.rows import Rows
from leastwise.model.absent import require
from leastwise.model.model import Model
from leastwise.model.whitening import Whitening
from leastwise.passes.scan import Scan

_WHAT = "a Box-Cox profile"
_LIMIT = 5.0
_NODES = np.cos(np.linspace(np.pi, 0, 25))
# A curve through the nodes keeps its digits at the minimum if RSS varies no more than this.
_MOST_RATIO = 10.0
_MOST_ZOOMS, _LEAST_WIDTH = 30, 1e-12


@dataclass(frozen=True)
class PowerProfile:
    rss: Chebyshev
    """Its domain holds the best power, and as much of the interval as lies within the limits."""
    n: int
    power: float
    low: float
    high: float
    """An end that lies past the limits is infinite."""
    drop: float
    """How far the log likelihood falls at those ends."""

    def log_likelihood(self, powers: Floats) -> Floats:
        """Less its maximum."""
        return np.asarray(-self.n / 2 * np.log(self.rss(powers) / self.rss(self.power)))


def profile(model: Model, scan: Scan, level: float) -> PowerProfile:
    fraction("level", level)
    response, n = _response(model), require(model.estimate.likelihood, _WHAT).n
    centre = scan.total(partial(_sum_of_logs, response)) / n
    whitening, drop = Whitening.of(model.estimate.coefficients), special.chdtri(1, 1 - level) / 2
    allowed, low, high = np.exp(2 * drop / n), -_LIMIT, _LIMIT
    for _ in range(_MOST_ZOOMS):
        powers = (low + high) / 2 + (high - low) / 2 * _NODES
        transformed = _Transformed(whitening, response, centre, powers)
        coordinates = scan.total(transformed.coordinates, len(powers))
        rss = scan.total(partial(transformed.squares, coordinates), len(powers))
        near = np.flatnonzero(rss <= rss.min() * allowed**2)
        low, high = powers[max(near[0] - 1, 0)], powers[min(near[-1] + 1, len(powers) - 1)]
        if rss.max() <= _MOST_RATIO * rss.min() or high - low > 0.9 * np.ptp(powers):
            break
    if np.ptp(powers) < _LEAST_WIDTH or not rss.min() > 0:
        raise LeastwiseError(
            "some power of the response is fitted exactly, so there is no profile."
        )
    return _summarised(Chebyshev.fit(powers, rss, len(powers) - 1), n, drop)


def _summarised(rss: Chebyshev, n: int, drop: float) -> PowerProfile:
    from scipy import optimize  # which is slow to load, and every plot imports this module

    start, stop = rss.domain
    grid = np.linspace(start, stop, 1001)
    best = int(rss(grid).argmin())
    if best in (0, len(grid) - 1):
        raise LeastwiseError(
            f"the likelihood still rises at a power of {grid[best]:g}, so no usual power suits. "
            "That happens where the response varies little, and then all powers do about as well."
        )
    power = optimize.brentq(rss.deriv(), grid[best - 1], grid[best + 1], xtol=1e-14)
    excess = rss - rss(power) * np.exp(2 * drop / n)
    low, high = (
        optimize.brentq(excess, end, power, xtol=1e-14) if excess(end) > 0 else none
        for end, none in ((start, -np.inf), (stop, np.inf))
    )
    return PowerProfile(rss, n, power, low, high, drop)


def _response(model: Model) -> str:
    formula, likelihood = model.recipe.formula, require(model.estimate.likelihood, _WHAT)
    if not isinstance(formula.response, Name):
        raise LeastwiseError(
            f"{_WHAT} tries the powers of a column, and the response is "
            f"{spelled(formula.response)}. Fit the column itself."
        )
    if formula.absorbed:
        raise LeastwiseError(f"{_WHAT} needs every column, so write absorbed factors as C(g).")
    if formula.offsets or model.options.constraints or not formula.has_constant:
        raise LeastwiseError(
            f"{_WHAT} needs an intercept, and no offset or constraint: those are in the response's "
            "units, which a power changes."
        )
    if likelihood.df_residual < 2:
        raise LeastwiseError(f"{_WHAT} needs 2 more rows than coefficients.")
    return formula.response.name


def _sum_of_logs(response: str, rows: Rows) -> float:
    if (values := rows.numbers(response)).min() <= 0:
        row = int(values.argmin())
        raise LeastwiseError(
            f"column {response!r}, {rows.place(row)}: {_WHAT} needs a positive response, and this "
            f"is {values[row]:g}. Add a constant to the column first."
        )
    return float(np.log(values).sum())


@dataclass(frozen=True)
class _Transformed:
    """Two passes, since subtracting what is explained would leave a close fit no digits."""

    whitening: Whitening
    response: str
    centre: float
    powers: Floats

    def coordinates(self, rows: Rows) -> Floats:
        return np.asarray(self._values(rows) @ self.whitening.values(rows)[1:].T)

    def squares(self, coordinates: Floats, rows: Rows) -> Floats:
        residuals = self._values(rows) - coordinates @ self.whitening.values(rows)[1:]
        return np.asarray(np.einsum("ij,ij->i", residuals, residuals))

    def _values(self, rows: Rows) -> Floats:
        logs = np.log(rows.numbers(self.response)) - self.centre
        return rows.weighted(logs * special.exprel(np.outer(self.powers, logs).clip(-300, 300)))
