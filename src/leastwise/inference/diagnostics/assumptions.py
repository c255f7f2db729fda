"""The named tests of least squares' assumptions, as R's lmtest and car define them."""

import math
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy import special

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.frame.rows import Rows
from leastwise.inference.diagnostics.influence import DOMINANT, Standardizer, studentize_outlier
from leastwise.model.absent import require
from leastwise.model.covariance import root_of
from leastwise.model.estimate import Estimate
from leastwise.model.likelihood import Likelihood
from leastwise.model.model import Model
from leastwise.model.whitening import Whitening
from leastwise.moments.blas import products_of_rows
from leastwise.passes.scan import Scan
from leastwise.passes.time_order import in_order, ranks_in_time
from leastwise.results import f_tail, frame, t_tail

_WHAT = "a test of the assumptions"
# With fewer rows, Durbin and Watson's p-value is exact.
_MANY_ROWS = 100


@dataclass
class _TestSums:
    """Added to in the rows' order. z are the whitened columns, and e the residuals over sigma."""

    variance: Floats | float = 0.0
    """Products of the constant, the unweighted columns and e²."""
    powers: Floats | float = 0.0
    """Products of z, the fitted values' square and cube, and e."""
    moments: Floats | float = 0.0
    """Of e, from the first to the fourth."""
    steps: Floats | float = 0.0
    """Products of the differences of e and z between neighbours."""
    bends: float = 0.0
    """The squares of z's second differences."""
    worst: tuple[float, float, int] = (0.0, 0.0, 0)
    first_rows: list[Floats] = field(default_factory=list)
    last: Floats | None = None

    def add(self, values: Floats, roots: Floats, fitted: Floats, positions: Floats) -> None:
        e, z = values[0], values[1:]
        self.variance += _products(np.vstack([np.ones(len(e)), z / roots, e**2 - 1]))
        self.powers += _products(np.vstack([z, fitted**2 * roots, fitted**3 * roots, e]))
        self.moments += np.array([(e**power).sum() for power in (1, 2, 3, 4)])
        # The first row stands before itself, so that the first step is zero.
        run = np.hstack([values[:, [0, 0]] if self.last is None else self.last, values])
        steps = np.diff(run, axis=1)
        self.steps += _products(steps[:, 1:])
        self.bends += float((np.diff(steps[1:], axis=1) ** 2).sum())
        self.last = run[:, -2:]
        if sum(part.shape[1] for part in self.first_rows) < _MANY_ROWS:
            self.first_rows.append(z[:, :_MANY_ROWS].copy())
        free = 1 - np.einsum("ij,ij->j", z, z)
        standardized = e / np.sqrt(np.where(free > 1e-10, free, np.inf))
        row = int(np.abs(standardized).argmax())
        self.worst = max(
            self.worst, (abs(standardized[row]), standardized[row], int(positions[row]))
        )


def assumptions(model: Model, scan: Scan) -> pl.DataFrame:
    estimate, options = model.estimate, model.options
    likelihood = require(estimate.likelihood, _WHAT)
    basis = require(estimate.basis, _WHAT)
    if likelihood.rank != basis.rank:
        raise LeastwiseError(f"{_WHAT} needs every column, so write absorbed factors as C(g).")
    estimate.refuse_if_restricted(_WHAT)
    if likelihood.df_residual < 3 or not likelihood.rss:
        raise LeastwiseError(f"{_WHAT} needs residuals, and 3 more rows than coefficients.")
    # Powers of the fitted values span the same columns about any centre, given an intercept.
    coordinates = basis.coordinates * (np.arange(basis.rank) >= estimate.recipe.formula.intercept)
    coordinates = coordinates / (np.linalg.norm(coordinates) or 1.0)
    whitening, sums = Whitening.of(estimate.coefficients), _TestSums()

    def measured(rows: Rows) -> Floats:
        values = whitening.values(rows)
        values[0] /= math.sqrt(likelihood.variance)
        roots = rows.root_weights
        return np.vstack([values, roots, coordinates @ values[1:] / roots, rows.positions])

    ranks = ranks_in_time(scan, options.time, options.series_columns)
    for run in in_order(scan, ranks, measured, basis.rank + 4):
        sums.add(run[:-3], *run[-3:])
    tests = {
        "Breusch-Pagan": _breusch_pagan(np.asarray(sums.variance), likelihood.n),
        "Durbin-Watson": _durbin_watson(sums, likelihood),
        "RESET": _reset(np.asarray(sums.powers), likelihood),
        "Jarque-Bera": _jarque_bera(np.asarray(sums.moments) / likelihood.n, likelihood.n),
        "Outlier": _outlier(estimate, scan, likelihood, *sums.worst[1:]),
    }
    statistics, p_values = np.array(list(tests.values())).T
    return frame({"test": list(tests), "statistic": statistics, "p_value": p_values})


def _products(rows: Floats) -> Floats:
    return products_of_rows(rows, rows)


def _explained(products: Floats, given: int) -> tuple[float, float, int]:
    """Regress the last row on those after the first `given`: the gain, total and rank."""
    units = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
    units[-1] = 1.0
    unit = products / np.outer(units, units)
    rest = unit[given:, given:] - unit[given:, :given] @ np.linalg.solve(
        unit[:given, :given], unit[:given, given:]
    )
    root = root_of(rest[:-1, :-1], 1e-10)
    coordinates = np.linalg.lstsq(root.T, rest[:-1, -1])[0]
    return float(coordinates @ coordinates), float(rest[-1, -1]), len(root)


def _breusch_pagan(products: Floats, n: int) -> tuple[float, float]:
    """Koenker's studentised form."""
    gain, total, df = _explained(products, 1)
    statistic = n * gain / total if df and total > 1e-12 * n else math.nan
    return statistic, special.chdtrc(df, statistic)


def _reset(products: Floats, likelihood: Likelihood) -> tuple[float, float]:
    gain, total, df = _explained(products, likelihood.rank)
    left = likelihood.df_residual - df
    f = gain / df / (max(total - gain, 1e-16 * total) / left) if df else math.nan
    return f, f_tail(f, df, left)


def _jarque_bera(powers: Floats, n: int) -> tuple[float, float]:
    mean, second, third, fourth = powers
    variance = second - mean**2
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    statistic = n * (skewness**2 / 6 + (kurtosis - 3) ** 2 / 24)
    return statistic, special.chdtrc(2, statistic)


def _outlier(
    estimate: Estimate, scan: Scan, likelihood: Likelihood, standardized: float, position: int
) -> tuple[float, float]:
    if standardized**2 > DOMINANT * likelihood.df_residual:
        t = studentize_outlier(require(estimate.row_model, _WHAT), scan, position)
    else:
        t = Standardizer.of(likelihood).studentized(np.array([standardized]))[0]
    return t, np.minimum(likelihood.n * t_tail(t, likelihood.df_residual - 1), 1.0)


def _durbin_watson(sums: _TestSums, likelihood: Likelihood) -> tuple[float, float]:
    """The p-value is against positive correlation."""
    steps, n, df = np.asarray(sums.steps), likelihood.n, likelihood.df_residual
    statistic = steps[0, 0] / df
    if n < _MANY_ROWS:
        residual_space = np.linalg.qr(np.hstack(sums.first_rows).T, "complete")[0][:, n - df :]
        roots = np.linalg.svdvals(np.diff(residual_space, axis=0))
        return statistic, _chance_negative(np.pad(roots**2, (0, df - len(roots))) - statistic)
    assert sums.last is not None
    among, bends = steps[1:, 1:], sums.bends + (np.diff(sums.last[1:]) ** 2).sum()
    first = 2 * (n - 1) - np.trace(among)
    second = 2 * (3 * n - 4) - 2 * bends + (among**2).sum()
    variance = 2 * (second - first**2 / df) / (df * (df + 2))
    return statistic, special.ndtr((statistic - first / df) / math.sqrt(variance))


def _chance_negative(weights: Floats) -> float:
    """Return the chance that Σ w χ² < 0: invert its generating function at the saddlepoint."""
    from scipy import integrate, optimize

    if weights.min() >= 0 or weights.max() <= 0:
        return float(weights.min() < 0)

    def log_integrand(point: complex) -> complex:
        return complex(-np.log(1 + 2 * point * weights).sum() / 2 - np.log(point))

    edge = -0.5 / weights.min()
    saddle = optimize.minimize_scalar(lambda c: log_integrand(c).real, bounds=(0, edge)).x
    height = log_integrand(saddle).real
    area = integrate.quad(
        lambda t: np.exp(log_integrand(saddle * (1 + 1j * t)) - height).real, 0, np.inf, limit=200
    )[0]
    return float(min(math.exp(height) * saddle * area / math.pi, 1.0))
