"""Repeated passes over a model's rows, in the coordinates of its least-squares fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise.arrays import Floats, median
from leastwise.design.recipe import Recipe
from leastwise.estimators.robust.row_blocks import RowBlock
from leastwise.frame.rows import Rows
from leastwise.model.coefficients import Basis
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Combinations
from leastwise.moments.packed import Packed
from leastwise.moments.sums import Moments
from leastwise.passes.merging import in_tree
from leastwise.passes.scan import Scan
from leastwise.passes.threads import map_in_order

# Whitening a sum of raw cross-products loses the square of the condition number.
_MAX_CONDITION = 3e4
# A table keeps its blocks between passes up to this many cells: in memory, and streamed.
_KEPT_ENTRIES, _KEPT_STREAMED_ENTRIES = 2**26, 2**18
_SAMPLED_ROWS = 2**13
_RESOLUTION = 2.0**-48


@dataclass(frozen=True)
class _BlockMaker:
    """What a cluster's workers are sent."""

    recipe: Recipe
    basis: Floats
    whitening: Combinations | None
    """For columns so nearly collinear that each row must be whitened, precisely, before use."""
    power: float
    first_serial: int

    def __call__(self, rows: Rows) -> RowBlock:
        columns = self.recipe.columns(rows, self.whitening is not None and self.whitening.precise)
        if self.whitening is None:
            raw = Packed.of(columns)
        else:
            raw = Packed.of_groups((), columns.times(self.whitening))
        block = RowBlock(raw, np.ones(len(rows)), rows.positions + self.first_serial, self.basis)
        return block if rows.weights is None else block.scaled(rows.weights**self.power)

    def apply(self, function: Callable[[RowBlock], Any], rows: Rows) -> Any:
        return function(self(rows))


class WhitenedRows:
    """A table's rows, each times its weight to some `power`.

    A fit is a vector of coordinates: its coefficients are the least-squares whitener times those.
    """

    def __init__(
        self, scan: Scan, moments: Moments, start: Basis, power: float, seed: int | None
    ) -> None:
        """With a `seed`, each row has random draws of its own."""
        self.n, self.rank, self.start = moments.n, start.rank, start.coordinates
        self.total_weight = float(dd.rounded(moments.dense)[0, 0])
        self.weighted = scan.row_filter.weights is not None
        self._scan, self._placed = scan, seed is not None

        response = np.eye(len(start.whitener))[:, -1:]
        raw = scan.recipe.layout.coding.on_raw(dd.joined(start.whitener, response))
        basis, whitening = np.ascontiguousarray(dd.rounded(raw)[:, :-1]), None
        self._norms, self._width = np.sqrt(moments.squares), len(moments.dense)
        self.condition = max(1.0, float(np.linalg.norm(basis * self._norms[:, None])))
        if self.condition > _MAX_CONDITION:
            basis = np.eye(self.rank + 1, self.rank)
            whitening = Combinations(raw, moments.scaling)
            self._norms, self._width, self.condition = np.ones(len(basis)), len(basis), 1.0
        first_serial = int(np.random.default_rng(seed).integers(2**62)) if self._placed else 0
        self._maker = _BlockMaker(scan.recipe, basis, whitening, power, first_serial)

        cells = self.n * (self._width + 2 * len(moments.crossed))
        room = _KEPT_STREAMED_ENTRIES if scan.table.held is None else _KEPT_ENTRIES
        keep = scan.runner.executor is None and cells <= room
        self._kept = list(scan.stream(self._maker, self._width)) if keep else None

        self._stride = self.n // _SAMPLED_ROWS + 1
        task = partial(_first_sizes, self.start, scan.recipe.shift[-1], self._stride)
        residuals, *responses = map(np.concatenate, self.reduce(task))
        self.typical_residual = median(residuals)
        """Of least squares, times the rows' multipliers."""
        self.typical_response = min((median(y) for y in responses if len(y)), default=1.0)
        """Never zero, and moved neither by an offset nor by outliers."""

    def reduce(self, function: Callable[[RowBlock], Any]) -> Any:
        """Make one pass, merging a function's results. It must not hold on to these rows."""
        if self._kept is not None and len(self._kept) == 1:
            return function(self._kept[0])
        if self._kept is not None:
            return in_tree(map_in_order(function, self._kept))
        return self._scan.reduce(partial(self._maker.apply, function), self._width, self._placed)

    def sampled_median(self, coordinates: Floats) -> float:
        """Make a pass over a few thousand rows, for the median size of their residuals."""
        sizes = self.reduce(partial(_residual_sizes, coordinates, self._stride))
        return median(np.concatenate(sizes))

    def rounding(self, coordinates: Floats) -> float:
        """Return the size below which an unweighted residual of this fit is only rounding."""
        terms = np.abs(self._maker.basis @ coordinates) @ self._norms / math.sqrt(self.total_weight)
        return _RESOLUTION * (float(terms) + self.typical_response)


def _residual_sizes(coordinates: Floats, stride: int, block: RowBlock) -> list[Floats]:
    return [np.abs(block.take(np.arange(0, len(block), stride)).residuals(coordinates))]


def _first_sizes(
    coordinates: Floats, shift: float, stride: int, block: RowBlock
) -> tuple[list[Floats], ...]:
    """Return sizes of residuals, and of nonzero responses with and without their shift."""
    shifted = block.response / block.multipliers
    responses = ([np.abs(y[y != 0][::stride])] for y in (shifted, shifted + shift))
    return _residual_sizes(coordinates, stride, block), *responses
