"""How far new rows fall from their predictions, as in normalised conformal prediction.

The logarithm of a held-out residual's typical size is a sum of broken lines in the prediction and
in numeric columns, and of shifts for levels. Residuals over their size give the two tails.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy import special

from leastwise.arrays import Floats, Indices
from leastwise.errors import LeastwiseError, counted
from leastwise.frame.labels import without_nan
from leastwise.frame.levels import MISSING_LEVEL
from leastwise.frame.rows import Rows, as_numbers
from leastwise.model.outlook import GrowingMisses, Outlook
from leastwise.prediction.blind_spots import PROBITS, Unknown
from leastwise.prediction.widening import widened
from leastwise.tables.cells.stored_values import TEXT_TYPES
from leastwise.tables.source import Conventions, Kind

RANKS = 128


@dataclass(frozen=True)
class BrokenLine:
    """It is flat past its ends."""

    knots: Floats
    values: Floats

    def __call__(self, numbers: Floats, at_gaps: float = 0.0) -> Floats:
        return np.where(np.isnan(numbers), at_gaps, np.interp(numbers, self.knots, self.values))


UNSTRETCHED = BrokenLine(np.zeros(1), np.ones(1))


@dataclass(frozen=True)
class Atom:
    """The least or the greatest value of a response, which many rows share, as they may a zero."""

    value: float
    shares: BrokenLine
    """Of the rows at each prediction, the share that have it."""


@dataclass(frozen=True, kw_only=True)
class SizeModel:
    """Its parts are logarithms."""

    by_prediction: BrokenLine
    by_number: Mapping[str, BrokenLine] = field(default_factory=dict)
    by_level: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    otherwise: Mapping[str, float] = field(default_factory=dict)
    """For each column, the shift where it has a gap or a new level, or is not given at all."""
    limits: tuple[float, float] | None = None
    """The least and the greatest that the training rows show."""

    def sizes(self, rows: Rows, predictions: Floats) -> Floats:
        logs, given = self.by_prediction(predictions), rows.batch.frame.columns
        for name in (*self.by_number, *self.by_level):
            otherwise = self.otherwise.get(name, 0.0)
            if name not in given:
                logs += otherwise
            elif name in self.by_number:
                logs += self.by_number[name](as_numbers(rows.series(name)), otherwise)
            else:
                logs += (
                    level_names(rows.series(name))
                    .replace_strict(self.by_level[name], default=otherwise, return_dtype=pl.Float64)
                    .to_numpy()
                )
        return np.exp(logs if self.limits is None else logs.clip(*self.limits))


@dataclass(frozen=True, kw_only=True)
class Scatter(SizeModel):
    count: int
    lowest: Floats
    """Scaled residuals at `ranks_among(count)`, from the least upwards."""
    highest: Floats
    standardised: bool = False
    """Whether the estimates' own error, which a row's leverage tells, is left out of the sizes."""
    stretch_below: BrokenLine = UNSTRETCHED
    """A factor on the negative residuals, at each prediction."""
    stretch_above: BrokenLine = UNSTRETCHED
    atoms: Sequence[Atom] = ()
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    """How to read those of its columns that the prediction itself does not need."""
    conventions: Mapping[str, Conventions] = field(default_factory=dict)

    @classmethod
    def of_outlook(cls, outlook: Outlook | None) -> "Scatter | None":
        """Return one of size 1, if the outlook tells the shape of the misses."""
        if not isinstance(outlook, GrowingMisses) or (shape := outlook.shape) is None:
            return None
        ends = shape[-ranks_among(2 * len(shape))]
        flat = BrokenLine(np.zeros(1), np.zeros(1))
        return cls(by_prediction=flat, count=2 * len(shape), lowest=-ends, highest=ends)

    def require(self, level: float) -> None:
        """Refuse a level that so few residuals cannot show."""
        if (self.count + 1) * (1 - level) / 2 + 1e-9 < 1:
            most = math.floor(1e4 * (self.count - 1) / (self.count + 1)) / 1e4
            raise LeastwiseError(
                f"this fit's prediction intervals rest on {counted(self.count, 'held-out row')}, "
                f"too few for level {level:g}. Use a level of at most {most:g}, or get more rows."
            )

    def ends(
        self,
        rows: Rows,
        centres: Floats,
        multipliers: Floats,
        unknown: Unknown | None,
        level: float,
    ) -> tuple[Floats, Floats]:
        """Return each row's interval. Weights and leverages give its variance `multipliers`."""
        sizes, tail = self.sizes(rows, centres) * np.sqrt(multipliers), (1 - level) / 2
        below, above = (
            end * sizes * (self.stretch_below if end < 0 else self.stretch_above)(centres)
            for end in self._tails(np.array(tail))
        )
        if unknown is not None:
            shape = np.where(PROBITS < 0, *self._tails(special.ndtr(-abs(PROBITS))))
            below, above = widened(below, above, shape, level, unknown)
        low, high = centres + below, centres + above
        for atom in self.atoms:
            common = atom.shares(centres) > tail
            low = np.where(common, np.minimum(low, atom.value), low)
            high = np.where(common, np.maximum(high, atom.value), high)
        return low, high

    def _tails(self, chances: Floats) -> tuple[Floats, Floats]:
        """Return the scaled residuals that leave such chances below them, and above them."""
        ranks = np.floor((self.count + 1) * chances + 1e-9)
        # Past the most extreme residuals, the tails go on as a normal's would.
        outermost = min(1 / (self.count + 1), 0.25)
        beyond = np.maximum(special.ndtri(chances) / special.ndtri(outermost), 1.0)
        low, high = (
            np.interp(ranks, ranks_among(self.count), v) for v in (self.lowest, self.highest)
        )
        return np.minimum(low, low * beyond), np.maximum(high, high * beyond)


def ranks_among(count: int) -> Indices:
    return np.geomspace(1, (count + 1) // 2, RANKS).round().astype(np.intp)


def level_names(column: pl.Series) -> pl.Series:
    """Spell a column's values in one way, whatever type holds them."""
    if column.dtype not in TEXT_TYPES:
        column = without_nan(pl.Series(as_numbers(column) + 0.0))
    return column.cast(pl.String).fill_null(MISSING_LEVEL)
