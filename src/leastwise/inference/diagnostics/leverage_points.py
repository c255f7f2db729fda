"""Bad leverage points: rows that lie apart in the predictors, and off the other rows' fit.

Least squares leans towards them, so their residuals are small and they hide each other from Cook's
distance. What shows instead looks like curvature. A robust fit to a sample tells the two apart: a
real curve also bends among the rows that the robust fit trusts, or reaches the others gently.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.frame.rows import Rows
from leastwise.frame.sample import lots
from leastwise.model.absent import require
from leastwise.model.model import Model
from leastwise.model.whitening import Whitening
from leastwise.passes.scan import Scan
from leastwise.results import f_tail
from leastwise.solvers.bisquare import loss
from leastwise.solvers.bisquare.search import SAMPLED_ROWS, SampledRows, s_estimate, whitener_under

_MOST_COLUMNS, _ROWS_PER_COLUMN = 50, 5
_EFFORT = 0.2
_FAR = 4.0  # robust scales from the fit
_LEAST_PULL = 0.5  # robust scales, by which such rows move the others' fitted values
_LEAST_ERRORS = 2.5  # the same, in those values' standard errors
_LEAST_AGREEMENT = 0.7
_CHANCE_OF_CURVE = 0.01


@dataclass(frozen=True)
class LeveragePoints:
    places: list[str]
    """The farthest first."""
    among: int
    """How many rows were looked at."""
    pull: float
    """How far they move the other rows' fitted values, in units of those rows' scatter."""


def bad_leverage_points(model: Model, scan: Scan) -> LeveragePoints | None:
    estimate, coefficients = model.estimate, model.estimate.coefficients
    whitening = Whitening.of(coefficients)
    most = min(_MOST_COLUMNS, model.n / _ROWS_PER_COLUMN)
    if estimate.recipe.absorbed or not 0 < whitening.rank <= most:
        return None
    to_model, are_levels = coefficients.columns_in_basis()
    if are_levels.all():
        return None
    parts = scan.reduce(partial(_drawn, whitening, SAMPLED_ROWS / model.n), placed=True)
    values, places = np.hstack([one for one, _ in parts]), [p for _, own in parts for p in own]
    order = values[0].argsort()
    _, roots, residuals, *columns = values[:, order]
    sample = SampledRows(np.transpose(columns), residuals, roots, to_model, are_levels)
    if (found := _found_in(sample, require(estimate.basis, "a check").coordinates)) is None:
        return None
    return LeveragePoints([places[row] for row in order[found[0]]], len(places), found[1])


def _drawn(whitening: Whitening, chance: float, rows: Rows) -> list[tuple[Floats, list[str]]]:
    own = lots(rows.positions)
    if not len(drawn := np.flatnonzero(own < chance)):
        return []
    some = rows.take(drawn)
    values = np.vstack([own[drawn], some.root_weights, whitening.values(some)])
    return [(values, [some.place(row) for row in range(len(some))])]


def _found_in(sample: SampledRows, least_squares: Floats) -> tuple[Indices, float] | None:
    """The sample's response is the residuals of the fit whose coordinates are `least_squares`."""
    found = s_estimate(sample, 0, _EFFORT)
    if found.scale <= 1e-9 * np.median(np.abs(sample.response)) + found.rounding:
        return None  # most rows have one response, and all others would seem wrong
    residuals = sample.response - sample.columns @ found.efficient
    weights = loss.weights(loss.EFFICIENT * found.scale, residuals)
    columns = sample.columns @ whitener_under(sample.columns, weights)
    far = np.abs(residuals) > _FAR * found.scale
    leverages = np.einsum("ij,ij->i", columns, columns)
    remote = (sample.centrality() < 1) & (leverages > 3 * columns.shape[1] / weights.sum())
    # A parabola that misses a line by under half of the line's own rise has not yet turned back.
    rises = (sample.columns @ (least_squares + found.efficient)) / sample.roots
    bad = far & remote & (np.abs(residuals) / sample.roots > np.abs(rises - np.median(rises)) / 2)
    # Where scatter fans out, remote rows miss on both sides, and their pulls cancel.
    pulls = columns * residuals[:, None]
    together, apart = np.linalg.norm(pulls[bad].sum(axis=0)), np.linalg.norm(pulls[remote], axis=1)
    if together <= _LEAST_AGREEMENT * apart.sum():
        return None
    with_them, without = (_fitted(columns, residuals, ~far | more) for more in (bad, False))
    pull = float(np.sqrt(np.mean((with_them - without)[~far] ** 2)) / found.scale)
    least = max(_LEAST_PULL, _LEAST_ERRORS * np.sqrt(columns.shape[1] / np.count_nonzero(~far)))
    if pull < least or _bends(sample, columns, residuals - without, ~far):
        return None
    return np.flatnonzero(bad)[np.argsort(-np.abs(residuals[bad]))], pull


def _fitted(columns: Floats, response: Floats, rows: np.ndarray) -> Floats:
    return np.asarray(columns @ np.linalg.lstsq(columns[rows], response[rows])[0])


def _bends(sample: SampledRows, columns: Floats, residuals: Floats, trusted: np.ndarray) -> bool:
    """Test the squares of the numbers among the trusted rows."""
    roots = sample.roots[trusted, None]
    numbers = sample.columns[trusted] @ sample.to_model[:, ~sample.are_levels] / roots
    squares = (numbers - np.median(numbers, axis=0)) ** 2 * roots
    squares /= np.linalg.norm(squares, axis=0).clip(1e-300)
    richer = np.hstack([columns[trusted], squares])
    slopes, _, rank, _ = np.linalg.lstsq(richer, residuals[trusted], 1e-8)
    gain, total = np.sum((richer @ slopes) ** 2), np.sum(residuals[trusted] ** 2)
    df, left = rank - columns.shape[1], len(richer) - rank
    if df < 1 or left < 1:
        return False
    return f_tail(gain / df / max(total - gain, 1e-15 * total) * left, df, left) < _CHANCE_OF_CURVE
