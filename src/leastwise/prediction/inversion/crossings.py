"""Where a curve, and the edges of its prediction band, meet some measured responses.

The interval holds the values of the variable whose band holds the measurement. So it covers the
true value as often as the band covers a new row, whatever the curve and the weights.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.optimize.elementwise import find_root

from leastwise.arrays import Floats, Indices, Mask
from leastwise.errors import listed
from leastwise.prediction.inversion.curve import Curve, taken
from leastwise.results import frame

_ROWS_AT_ONCE = 2048
_SCHEMA = {"estimate": pl.Float64, "low": pl.Float64, "high": pl.Float64, "note": pl.String}


def invert(mean: Curve, band: Curve, settings: pl.DataFrame, measured: Floats) -> pl.DataFrame:
    """Return `estimate, low, high, note` for each measurement. NaN is one that has a gap."""
    table, complete = pl.DataFrame(schema=_SCHEMA), np.flatnonzero(~np.isnan(measured))
    if len(complete):
        first = taken(settings, complete[:1])
        grids = mean.grid(first), band.grid(first)
        runs = np.array_split(complete, len(complete) // _ROWS_AT_ONCE + 1)
        parts = (_Search(taken(settings, run), measured[run]) for run in runs)
        table = pl.concat(part.table(mean, band, *grids) for part in parts)
    gap = pl.DataFrame([(None, None, None, "The row has a gap.")], _SCHEMA, orient="row")
    places = np.full(len(measured), len(complete))
    places[complete] = np.arange(len(complete))
    return pl.concat([table, gap])[places]


@dataclass(frozen=True)
class _Search:
    settings: pl.DataFrame
    measured: Floats

    def table(self, mean: Curve, band: Curve, grid: Floats, band_grid: Floats) -> pl.DataFrame:
        rows, values = self._crossings(mean, grid)
        beyond = np.maximum(mean.seen.low - values, values - mean.seen.high)
        beyond[beyond < 1e-12 * (mean.seen.high - mean.seen.low)] = 0.0
        estimates = np.full(len(self.measured), np.nan)
        order = np.argsort(-beyond)  # so that the nearest to the training range is written last
        estimates[rows[order]] = values[order]
        within = np.bincount(rows[beyond == 0], minlength=len(estimates))
        estimates[within > 1] = np.nan
        low, high = self._interval(band, band_grid, estimates)

        name = mean.variable
        notes: list[str | None] = [None] * len(estimates)
        for row in np.flatnonzero((within != 1) | ~np.isfinite(high - low)).tolist():
            if within[row] > 1:
                several = [f"{one:.6g}" for one in values[(rows == row) & (beyond == 0)]]
                notes[row] = f"Several values of {name} give this response: {listed(several)}."
            else:
                notes[row] = _note(name, estimates[row], high[row] - low[row], within[row] == 0)
        found = frame({"estimate": estimates, "low": low, "high": high})
        return found.with_columns(pl.Series("note", notes, pl.String))

    def _crossings(self, mean: Curve, grid: Floats) -> tuple[Indices, Floats]:
        """Return every value at which the prediction is a measurement, with that one's row."""
        misses = mean.on_grid(self.settings, grid)[0] - self.measured[:, None]
        before, after = misses[:, :-1], misses[:, 1:]
        rows, steps = np.nonzero((np.sign(before) * np.sign(after) <= 0) & (before != 0))

        def miss(values: Floats, some: Indices) -> Floats:
            return np.asarray(mean.at(taken(self.settings, some), values)[0] - self.measured[some])

        values, left = _roots(miss, rows, grid[steps], grid[steps + 1])
        # Across a pole or a jump the sign changes too, but nothing is met.
        met = np.abs(left) <= 1e-6 * np.abs([before[rows, steps], after[rows, steps]]).max(axis=0)
        return rows[met], values[met]

    def _interval(self, band: Curve, grid: Floats, estimates: Floats) -> tuple[Floats, Floats]:
        """Span the stretch around the estimate, and any other that lies in the training range."""
        excess = _outside(band.on_grid(self.settings, grid), self.measured[:, None])
        held, steps = ~(excess > 0), np.arange(len(grid))
        below = grid < estimates[:, None]
        first = np.where(below & ~held, steps, -1).max(axis=1)
        last = np.where(~below & ~held, steps, len(grid)).min(axis=1)
        is_open = (first < 0) | (last == len(grid))
        counted = ((grid >= band.seen.low) & (grid <= band.seen.high)) | is_open[:, None]
        first = np.minimum(first, np.where(held & counted, steps - 1, len(grid)).min(axis=1))
        last = np.maximum(last, np.where(held & counted, steps + 1, -1).max(axis=1))

        def excess_at(values: Floats, some: Indices) -> Floats:
            return _outside(band.at(taken(self.settings, some), values), self.measured[some])

        has_band: Mask = (estimates >= grid[0]) & (estimates <= grid[-1])
        low = np.where(has_band, 0.0 if grid[0] > 0 else -np.inf, np.nan)
        high = np.where(has_band, np.inf, np.nan)
        rows = np.flatnonzero(has_band & (first >= 0))
        inner = np.minimum(grid[first[rows] + 1], estimates[rows])
        low[rows] = _roots(excess_at, rows, grid[first[rows]], inner)[0]
        rows = np.flatnonzero(has_band & (last < len(grid)))
        inner = np.maximum(grid[last[rows] - 1], estimates[rows])
        high[rows] = _roots(excess_at, rows, inner, grid[last[rows]])[0]
        return low, high


def _outside(band: Floats, measured: Floats) -> Floats:
    """Return how far a measurement lies outside a band, whose null edge is no limit."""
    return np.asarray(np.fmax(band[1] - measured, measured - band[2]))


def _roots(
    function: Callable[[Floats, Indices], Floats], rows: Indices, left: Floats, right: Floats
) -> tuple[Floats, Floats]:
    """Return a root in each bracket, or else its nearer end; and the function there."""
    if not len(rows):
        return left, left
    found = find_root(
        lambda values, some: function(values, some.astype(np.intp)),
        (left, right),
        args=(rows,),
        tolerances={"xrtol": 1e-14, "xatol": 1e-14 * (right - left).min()},
    )
    nearer = np.nan_to_num(np.abs(found.f_bracket), nan=np.inf).argmin(axis=0)
    return np.choose(nearer, found.bracket), np.choose(nearer, found.f_bracket)


def _note(name: str, estimate: float, width: float, is_outside: bool) -> str:
    if np.isnan(estimate):
        return f"No value of {name} gives this response."
    told = [f"This is outside the range of {name} in the training rows."] if is_outside else []
    if np.isnan(width):
        told.append("The weights have no value there, so there is no interval.")
    if np.isinf(width):
        told.append("The band is too wide or too flat to bound the interval.")
    return " ".join(told)
