"""Rows that are fewer than their columns, read once and held, in place of their moments."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Floats, Indices, Mask, as_dense
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError
from leastwise.frame.rows import RowFilter, Rows
from leastwise.moments import double_double as dd
from leastwise.moments.packed import Packed
from leastwise.moments.sums import FULL, PLAIN, Moments, sum_moments
from leastwise.passes.fingerprint import Fingerprint
from leastwise.passes.folds import Folds
from leastwise.passes.outline import Extremes
from leastwise.passes.scan import LARGEST, SMALLEST, RowCounts, Scan, out_of_range, unchecked_first
from leastwise.solvers.wide_table import WideTable
from leastwise.tables.source import Batch
from leastwise.tables.sparse import SparseTable

# Up to this many columns, moments cost little and can be summed to full precision.
_FEW_COLUMNS = 200
MAX_ROWS, MAX_ENTRIES = 12_000, 500_000_000


@dataclass(frozen=True)
class WideRows:
    recipe: Recipe
    table: WideTable
    """The coded columns, but for the intercept. Rows that are left out have no weight."""
    places: Sequence[tuple[Batch, Indices | None]]
    """Where the table's rows came from, which folds need."""
    marks: Mask
    """For each raw indicator, the rows that fill it."""
    weighted: bool
    counts: RowCounts
    fingerprint: Fingerprint
    """Of all the usable rows."""

    def only(self, rows: Mask) -> "WideRows":
        return replace(self, table=self.table.only(rows))

    def each_row(self, of_batch: Callable[[Batch], NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate([Rows(*place).among(of_batch(place[0])) for place in self.places])

    @property
    def unseen(self) -> Indices:
        """The raw indicators that none of these rows fills."""
        return np.flatnonzero(self.recipe.indicators)[self._unfilled(self.table)]

    def splits(self, inner: Folds) -> Iterator[tuple[WideTable, Floats]]:
        """Yield each inner fold's training table, and weights for the rows that it can predict."""
        folds = self.each_row(inner)
        for fold in np.intersect1d(folds[self.table.weights > 0], inner.held_out):
            training = self.table.only(folds < fold if inner.forward else folds != fold)
            known = ~self.marks[self._unfilled(training)].any(axis=0)
            held_out = self.table.weights * (known & (folds == fold))
            if training.n and held_out.any():
                yield training, held_out

    def with_best_intercept(self, slopes: Floats) -> Floats:
        """Turn rows of slopes into combinations of the recipe's columns that give residuals."""
        combinations = np.vstack([-slopes.T, np.ones(len(slopes))])
        if not self.table.intercept:
            return combinations
        shifts = self.recipe.traits.shift[1:]
        means = self.table.means + np.append(self.table.shift - shifts[:-1], 0.0)
        return np.vstack([-means @ combinations, combinations])

    def moments(self, recipe: Recipe, precision: int) -> Moments:
        """Sum the moments of a recipe that has some or all of the columns."""
        precision = FULL if len(recipe.names) <= _FEW_COLUMNS else precision
        parts, start = [], 0
        for place in self.places:
            rows = Rows(*place)
            weights, start = self.table.weights[start : start + len(rows)], start + len(rows)
            rows.weights = weights if self.weighted else None
            used = recipe.columns(rows.take(np.flatnonzero(weights)), precision > PLAIN)
            parts.append(sum_moments(used, precision))
        return reduce(add, parts)

    def _unfilled(self, table: WideTable) -> Mask:
        return np.asarray(~self.marks[:, table.weights > 0].any(axis=1))


@dataclass(frozen=True)
class _WideBatch:
    raw: Any
    """A row for each raw column, less its shift."""
    weights: Floats
    place: tuple[Batch, Indices | None]
    counts: RowCounts


def read_if_wide(scan: Scan) -> WideRows | None:
    """Return the rows, if there are many columns and they outnumber the rows."""
    recipe, columns = scan.recipe, len(scan.recipe.names)
    if columns <= _FEW_COLUMNS or (rows := rows_up_to(scan, columns)) >= columns:
        return None
    part = _sparse_part(scan)
    if rows > MAX_ROWS or (part is None and rows * recipe.layout.coding.raw_width > MAX_ENTRIES):
        raise LeastwiseError(
            f"the model has {columns:,} columns and {rows:,} rows. With more columns than rows, "
            f"the limits are {MAX_ROWS:,} rows and {MAX_ENTRIES:,} cells. Use fewer terms."
        )
    if part is not None:
        return _joined(scan, [part], np.append(np.zeros(len(recipe.shift) - 1), recipe.shift[-1]))
    task = partial(
        unchecked_first, recipe, scan.row_filter, partial(_dense_part, recipe, scan.outlined)
    )
    return _joined(scan, scan.runner.reduce(scan.table, task, columns, placed=True), recipe.shift)


def rows_up_to(scan: Scan, most: int) -> int:
    """Count the rows, but read no more of a long file than shows that there are so many."""
    if scan.table.held is not None or isinstance(scan.table, SparseTable):
        return scan.table.count()
    rows = 0
    for rows in accumulate(batch.frame.height for batch in scan.table.batches()):
        if rows >= most:
            break
    return rows


def _dense_part(recipe: Recipe, outlined: bool, rows: Rows) -> list[_WideBatch]:
    raw = Packed.of(recipe.columns(rows, precise=False)).as_dense()
    if not np.isfinite(raw.sum()):
        raise out_of_range(recipe, int(np.abs(raw).max(axis=1).argmax()), f"beyond {LARGEST:g}")
    extremes = Extremes()
    if outlined and len(rows):
        extremes.note(raw[: recipe.layout.response])
    return [_part(raw, rows, RowCounts.of(rows, recipe, PLAIN, outlined, extremes))]


def _sparse_part(scan: Scan) -> _WideBatch | None:
    """Take a sparse matrix as it is, if the terms are just its columns."""
    table, recipe = scan.table, scan.recipe
    if not isinstance(table, SparseTable) or recipe.formula.offsets:
        return None
    if [term.bare for term in recipe.layout.terms] != table.names:
        return None
    from scipy import sparse

    batch = Batch(table.others, 0, table.place)
    rows = RowFilter(tuple(table.others.columns), scan.row_filter.weights)(batch)
    response = dd.rounded(recipe.target(rows, precise=False)) - recipe.shift[-1]
    matrix = table.matrix if rows.kept is None else table.matrix[rows.kept]
    raw = sparse.vstack([np.ones((1, len(rows))), matrix.T, response[None]], format="csr")
    weightless = table.count() - rows.incomplete - len(rows)
    return _part(sparse.csr_array(raw), rows, RowCounts(rows.incomplete, weightless, {}, len(rows)))


def _part(raw: Any, rows: Rows, counts: RowCounts) -> _WideBatch:
    weights = rows.weights_or_ones
    return _WideBatch(raw, weights, (replace(rows.batch, floats={}), rows.kept), counts)


def _joined(scan: Scan, parts: Sequence[_WideBatch], shift: Floats) -> WideRows:
    """`shift` is what has been taken from the dense raw columns."""
    recipe = scan.recipe
    raw = parts[0].raw if len(parts) == 1 else np.hstack([part.raw for part in parts])
    weights = np.concatenate([part.weights for part in parts])
    coding, first = recipe.layout.coding, int(recipe.formula.intercept)
    shifts = np.zeros(coding.raw_width)
    shifts[1 : len(shift) + 1] = shift
    scaling = _scaling(recipe, raw, weights)
    plain = not coding.mixtures and (np.diff(coding.picks) == 1).all()
    coded = raw[coding.picks[0] : coding.picks[-1] + 1] if plain else coding.encode(raw)
    table = WideTable(
        coded[first:-1],
        as_dense(coded[-1:])[0],
        weights,
        bool(first),
        shifts[coding.picks][first:-1],
        recipe.traits.resolution[first:-1],
    )
    return WideRows(
        recipe,
        table,
        [part.place for part in parts],
        as_dense(raw[np.flatnonzero(recipe.indicators)]) != 0,
        scan.row_filter.weights is not None,
        reduce(add, (part.counts for part in parts)),
        Fingerprint.of_matrix(recipe, raw, recipe.shift - shift, weights, scaling),
    )


def _scaling(recipe: Recipe, raw: Any, weights: Floats) -> Floats:
    """Return powers of two near the raw columns' norms, if float64 can hold their squares."""
    with np.errstate(over="ignore"):
        squares = WideTable.weighted_squares(raw, weights)
    if not (fits := squares <= LARGEST**2 * len(weights)).all():
        raise out_of_range(recipe, int(fits.argmin()), f"beyond {LARGEST:g}")
    (faint,) = np.nonzero((squares < SMALLEST**2) & ~recipe.indicators)
    if len(varying := faint[abs(raw[faint]).sum(axis=1) > 0]):
        raise out_of_range(recipe, int(varying[0]), f"below {SMALLEST:g}")
    return dd.power_of_two_above(np.sqrt(squares))
