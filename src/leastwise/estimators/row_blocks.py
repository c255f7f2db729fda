"""Rows as vectors z in the coordinates where least squares' columns are orthonormal."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from leastwise.arrays import Floats, Indices, Mask, scrambled
from leastwise.caching import cached_property
from leastwise.moments import double_double as dd
from leastwise.moments.blas import products_of_rows
from leastwise.moments.columns import Columns

_RUN_CELLS = 2**17


@dataclass(frozen=True)
class RowBlock:
    """Some rows, each times its own multiplier.

    Whitening would make a factor's indicators dense, so the rows stay raw, and `basis` is applied
    to what goes in and what comes out.
    """

    dense: Floats
    """A row for each dense raw column, the response last."""
    cells: Indices
    """A row for each group of indicators: the raw column that each data row fills."""
    values: Floats
    """What it fills that column with."""
    multipliers: Floats
    serials: Indices
    """A number for each row, the same in every pass, from which its random draws follow."""
    basis: Floats
    """A row for each raw column and a column for each coordinate."""

    @classmethod
    def of(cls, columns: Columns, basis: Floats) -> "RowBlock":
        """Return unweighted rows, numbered from 0."""
        dense = np.empty((len(columns.dense) + 1, len(columns)))
        dense[0] = 1.0
        for column, shift, out in zip(columns.dense, columns.shift, dense[1:], strict=True):
            np.subtract(dd.rounded(column), shift, out=out)
        shape, start = (len(columns.groups), len(columns)), len(dense)
        cells, values = np.empty(shape, np.intp), np.empty(shape)
        for index, group in enumerate(columns.groups):
            cells[index] = group.codes + start
            values[index] = 1.0 if group.values is None else dd.rounded(group.values)
            start += group.cells
        return cls(dense, cells, values, np.ones(len(columns)), np.arange(len(columns)), basis)

    def __len__(self) -> int:
        return len(self.serials)

    def __add__(self, other: "RowBlock") -> "RowBlock":
        pairs = zip(self._by_row, other._by_row, strict=True)
        return self._of(np.concatenate(pair, axis=-1) for pair in pairs)

    def take(self, rows: Indices) -> "RowBlock":
        return self._of(part.take(rows, axis=-1) for part in self._by_row)

    def runs(self) -> Iterator[tuple[slice, "RowBlock"]]:
        """Yield views of so few rows that they stay in the processor's cache between two uses."""
        step = max(2**11, _RUN_CELLS // len(self.dense))
        for start in range(0, len(self), step):
            rows = slice(start, start + step)
            yield rows, self._of(part[..., rows] for part in self._by_row)

    def scaled(self, by: Floats) -> "RowBlock":
        dense, values, multipliers = self.dense * by, self.values * by, self.multipliers * by
        return replace(self, dense=dense, values=values, multipliers=multipliers)

    @property
    def response(self) -> Floats:
        return np.asarray(self.dense[-1])

    def times(self, effects: Floats) -> Floats:
        """Return z'effects for each row."""
        raw = self.basis @ effects
        fitted = raw[: len(self.dense)] @ self.dense
        for cells, values in zip(self.cells, self.values, strict=True):
            fitted += raw[cells] * values
        return fitted

    def residuals(self, effects: Floats) -> Floats:
        return self.response - self.times(effects)

    def total(self, weights: Floats | Mask) -> Floats:
        """Return the weighted sum of z."""
        raw = np.zeros(len(self.basis))
        raw[: len(self.dense)] = self.dense @ weights.astype(np.float64, copy=False)
        for cells, values in zip(self.cells, self.values, strict=True):
            raw += np.bincount(cells, values * weights, len(raw))
        return raw @ self.basis

    def gram(self, weights: Floats | Mask) -> Floats:
        """Return the weighted sum of zz'."""
        size, width = len(self.basis), len(self.dense)
        raw, roots = np.zeros((size, size)), np.sqrt(weights, dtype=np.float64)
        for rows, run in self.runs():
            half = run.dense * roots[rows]
            raw[:width, :width] += products_of_rows(half, half)
        for cells, values in zip(self.cells, self.values * weights, strict=True):
            raw[:width] += [np.bincount(cells, values * column, size) for column in self.dense]
            for others, other_values in zip(self.cells, self.values, strict=True):
                np.add.at(raw.reshape(-1), cells * size + others, values * other_values)
        raw[width:, :width] = raw[:width, width:].T
        return self.basis.T @ raw @ self.basis

    def coordinates(self) -> Floats:
        """Return a row of z for each row: for a few rows only, since it is dense."""
        rows = self.dense.T @ self.basis[: len(self.dense)]
        for cells, values in zip(self.cells, self.values, strict=True):
            rows += self.basis[cells] * values[:, None]
        return rows

    @cached_property
    def lengths(self) -> Floats:
        """The norm of each row's z."""
        return np.sqrt(self.squares_under(self.basis @ self.basis.T))

    def squares_under(self, metric: Floats) -> Floats:
        """Return x'Mx for each row's raw columns x."""
        width, squares = len(self.dense), np.empty(len(self))
        for rows, run in self.runs():
            half, among_groups = metric[:width, :width] @ run.dense, np.zeros(len(run))
            for cells, values in zip(run.cells, run.values, strict=True):
                half += metric[:width].take(cells, axis=1) * (2 * values)
                among_groups += values * (metric[cells, run.cells] * run.values).sum(axis=0)
            squares[rows] = np.einsum("ij,ij->j", half, run.dense) + among_groups
        return np.maximum(squares, 0.0)

    def as_sparse(self) -> Any:
        """Return the raw columns as a sparse matrix."""
        from scipy import sparse

        width = len(self.dense)
        places = np.vstack(
            [np.broadcast_to(np.arange(width)[:, None], self.dense.shape), self.cells]
        )
        entries = np.vstack([self.dense, self.values]).ravel("F"), places.ravel("F")
        starts = np.arange(len(self) + 1) * len(places)
        return sparse.csr_array((*entries, starts), (len(self), len(self.basis)))

    @cached_property
    def draws(self) -> Floats:
        """Two independent uniform numbers for each row: the halves of its hash."""
        bits = scrambled(self.serials)
        return (bits.view(np.uint32).reshape(-1, 2).T.astype(np.float64, order="C") + 0.5) / 2**32

    @property
    def _by_row(self) -> tuple[np.ndarray, ...]:
        return self.dense, self.cells, self.values, self.multipliers, self.serials

    def _of(self, by_row: Iterable[np.ndarray]) -> "RowBlock":
        dense, cells, values, multipliers, serials = by_row
        return RowBlock(dense, cells, values, multipliers, serials, self.basis)


def step_solver(matrix: Floats) -> Callable[[Floats], Floats]:
    """Factorise a sum of squares, adding as little to its diagonal as rounding makes necessary."""
    factor, failed = dpotrf(matrix)
    ridge = 1e-15 * (np.trace(matrix) or 1.0)
    while failed and np.isfinite(ridge):
        factor, failed = dpotrf(matrix + ridge * np.eye(len(matrix)))
        ridge *= 100
    return lambda right: dpotrs(factor, right)[0] if len(right) else right
