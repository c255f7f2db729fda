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
from leastwise.prediction.inversion.curve import Curve, rows_of
from leastwise.results import frame

_ROWS_AT_ONCE = 2048
_SCHEMA = {"estimate": pl.Float64, "low": pl.Float64, "high": pl.Float64, "note": pl.String}
_NO_WEIGHT = "The weights have no value there, so there is no interval."
_OPEN = "The band is too wide or too flat to bound the interval."
_BROKEN = "The band leaves the measurement and meets it again, and the interval spans both."


def invert(
    mean: Curve, band: Curve | str, settings: pl.DataFrame, measured: Floats
) -> pl.DataFrame:
    """Return `estimate, low, high, note` for each measurement. NaN is one that has a gap.

    Text in place of the band says why there is none.
    """
    tables, complete = [], np.flatnonzero(~np.isnan(measured))
    if len(complete):
        # A fault in a measurement's own row must be met there, and not in a row of the grid.
        mean.at(settings, np.full(len(measured), mean.seen.high))
        runs = np.array_split(complete, len(complete) // _ROWS_AT_ONCE + 1)
        tables = [_Search(settings, measured).only(run).table(mean, band) for run in runs]
    gap = pl.DataFrame([(None, None, None, "The row has a gap.")], _SCHEMA, orient="row")
    places = np.full(len(measured), len(complete))
    places[complete] = np.arange(len(complete))
    return pl.concat([*tables, gap])[places]


@dataclass(frozen=True)
class _Search:
    settings: pl.DataFrame
    measured: Floats

    def only(self, rows: Indices) -> "_Search":
        return _Search(rows_of(self.settings, rows), self.measured[rows])

    def table(self, mean: Curve, band: Curve | str) -> pl.DataFrame:
        estimates, notes = self._estimates(mean)
        low, high = np.full((2, len(estimates)), np.nan)
        rows, is_broken = np.flatnonzero(~np.isnan(estimates)), np.zeros(len(estimates), np.bool_)
        if isinstance(band, Curve):
            rows = rows[band.takes(rows_of(self.settings, rows), estimates[rows])]
            if len(rows):
                low[rows], high[rows], is_broken[rows] = self.only(rows)._ends(
                    band, estimates[rows]
                )
        remarks = {
            band if isinstance(band, str) else _NO_WEIGHT: ~np.isnan(estimates) & np.isnan(low),
            _OPEN: np.isinf(high - low),
            _BROKEN: is_broken & np.isfinite(high - low),
        }
        for remark, marks in remarks.items():
            for row in np.flatnonzero(marks).tolist():
                notes[row] = f"{notes.get(row, '')} {remark}".lstrip()
        told = pl.Series("note", list(map(notes.get, range(len(estimates)))), pl.String)
        return frame({"estimate": estimates, "low": low, "high": high}).with_columns(told)

    def _estimates(self, mean: Curve) -> tuple[Floats, dict[int, str]]:
        """Also return a note for each row that has not one crossing within the training range."""
        grid, name = mean.grid(self.settings), mean.variable
        misses = mean.on_grid(self.settings, grid)[0] - self.measured[:, None]
        before, after = misses[:, :-1], misses[:, 1:]
        is_crossed = (np.sign(before) * np.sign(after) <= 0) & (before != 0)
        rows, steps = np.nonzero(is_crossed & _on_the_curve(mean, grid, misses))

        def miss(values: Floats, some: Indices) -> Floats:
            predictions = mean.at(rows_of(self.settings, some), values)[0]
            return np.asarray(predictions - self.measured[some])

        values, left = _roots(miss, rows, grid[steps], grid[steps + 1])
        # Across a pole or a jump the sign changes too, but nothing is met.
        met = np.abs(left) <= 1e-6 * np.abs([before[rows, steps], after[rows, steps]]).max(axis=0)
        rows, values, rounding = rows[met], values[met], 1e-12 * (mean.seen.high - mean.seen.low)
        is_within = (values >= mean.seen.low - rounding) & (values <= mean.seen.high + rounding)
        estimates = np.full(len(self.measured), np.nan)
        estimates[rows] = values
        estimates[rows[is_within]] = values[is_within]
        counts, notes = np.bincount(rows[is_within], minlength=len(estimates)), {}
        for row in np.flatnonzero(counts != 1).tolist():
            if counts[row]:
                several = listed([f"{one:.6g}" for one in values[(rows == row) & is_within]])
                estimates[row] = np.nan
                notes[row] = f"Several values of {name} give this response: {several}."
            elif np.isnan(estimates[row]):
                notes[row] = f"No value of {name} gives this response."
            else:
                side = "below" if estimates[row] < mean.seen.low else "above"
                notes[row] = f"This is {side} the range of {name} in the training rows."
        return estimates, notes

    def _ends(self, band: Curve, estimates: Floats) -> tuple[Floats, Floats, Mask]:
        """Span the stretch around the estimate, and any other that reaches the training range.

        If the estimate's own stretch is open, all others count. Also tell where there are several.
        """
        grid = band.grid(self.settings)
        held = ~(_outside(band.on_grid(self.settings, grid), self.measured[:, None]) > 0)
        first, last = _bracket(grid, held, estimates, estimates)
        is_open = (first < 0) | (last == len(grid))
        counted = held & (((grid >= band.seen.low) & (grid <= band.seen.high)) | is_open[:, None])
        least = np.minimum(np.where(counted, grid, np.inf).min(axis=1), estimates)
        most = np.maximum(np.where(counted, grid, -np.inf).max(axis=1), estimates)
        own, (first, last) = last - first, _bracket(grid, held, least, most)

        def excess(values: Floats, some: Indices) -> Floats:
            return _outside(band.at(rows_of(self.settings, some), values), self.measured[some])

        low, high = np.full(len(estimates), -np.inf), np.full(len(estimates), np.inf)
        rows = np.flatnonzero(first >= 0)
        inner = np.minimum(grid.take(first[rows] + 1, mode="clip"), estimates[rows])
        low[rows] = _roots(excess, rows, grid[first[rows]], inner)[0]
        rows = np.flatnonzero(last < len(grid))
        inner = np.maximum(grid.take(last[rows] - 1, mode="clip"), estimates[rows])
        high[rows] = _roots(excess, rows, inner, grid[last[rows]])[0]
        return low, high, last - first > own


def _on_the_curve(mean: Curve, grid: Floats, predictions: Floats) -> Mask:
    """Mark the grid's steps within the training range, and beyond it until the curve turns.

    Where a parabola comes back, it says nothing of the instrument.
    """
    low, high = np.searchsorted(grid, [mean.seen.low, mean.seen.high])
    rises = np.diff(predictions) * np.sign(predictions[:, [high]] - predictions[:, [low]])
    marks = rises >= 0
    marks[:, low:high] = True
    marks[:, high:] = np.logical_and.accumulate(marks[:, high:], axis=1)
    marks[:, :low] = np.logical_and.accumulate(marks[:, :low][:, ::-1], axis=1)[:, ::-1]
    return np.asarray(marks)


def _bracket(grid: Floats, held: Mask, least: Floats, most: Floats) -> tuple[Indices, Indices]:
    """Return the nearest places below `least` and above `most` that the band does not hold.

    With none, they are -1 and the grid's length.
    """
    places = np.arange(len(grid))
    return (
        np.where(~held & (grid < least[:, None]), places, -1).max(axis=1),
        np.where(~held & (grid >= most[:, None]), places, len(grid)).min(axis=1),
    )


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
