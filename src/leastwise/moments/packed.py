"""`Columns` laid out for solvers that go over the same rows many times, in plain float64."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.moments import double_double as dd
from leastwise.moments.blas import products_of_rows
from leastwise.moments.columns import Columns, Group

_RUN_SIZE = 2**17


@dataclass(frozen=True)
class Packed:
    """Row i has `dense[:, i]`, and for each group g, `values[g][i]` in `edges[g] + codes[g][i]`."""

    dense: Floats
    codes: Sequence[Indices]
    values: Sequence[Floats]
    edges: Sequence[int]

    @classmethod
    def of(cls, columns: Columns) -> "Packed":
        """The constant comes first, and the dense columns are shifted. Nothing is weighted."""
        dense = np.empty((len(columns.dense) + 1, len(columns)))
        dense[0] = 1.0
        return cls.of_groups(columns.groups, columns.fill(dense, slice(None)))

    @classmethod
    def of_groups(cls, groups: Sequence[Group], dense: Floats | None = None) -> "Packed":
        dense = np.empty((0, len(groups[0].codes))) if dense is None else dense
        ones = np.ones(dense.shape[1] if groups else 0)
        values = [ones if g.values is None else dd.rounded(g.values) for g in groups]
        edges = list(accumulate((group.cells for group in groups), initial=len(dense)))
        return cls(dense, [group.codes for group in groups], values, edges)

    def __len__(self) -> int:
        return int(self.dense.shape[1])

    @property
    def width(self) -> int:
        return self.edges[-1]

    def __add__(self, later: "Packed") -> "Packed":
        codes = list(map(np.append, self.codes, later.codes))
        values = list(map(np.append, self.values, later.values))
        return Packed(np.hstack([self.dense, later.dense]), codes, values, self.edges)

    def take(self, rows: Indices | slice) -> "Packed":
        dense = self.dense[:, rows] if isinstance(rows, slice) else self.dense.take(rows, axis=1)
        return Packed(
            dense, [c[rows] for c in self.codes], [v[rows] for v in self.values], self.edges
        )

    def runs(self) -> Iterator[slice]:
        """Yield so few rows at a time that they stay in the processor's cache between two uses."""
        step = max(2**11, _RUN_SIZE // len(self.dense))
        return (slice(start, start + step) for start in range(0, len(self), step))

    def scaled(self, by: Floats) -> "Packed":
        return Packed(self.dense * by, self.codes, [one * by for one in self.values], self.edges)

    def times(self, coefficients: Floats) -> Floats:
        total = coefficients[: len(self.dense)] @ self.dense
        for start, codes, values in self._groups():
            total += coefficients[start:].take(codes) * values
        return total

    def totals(self, weights: Floats) -> Floats:
        """Return each column's weighted sum."""
        if not self.codes:
            return self.dense @ weights
        each = zip(self.codes, self.values, pairwise(self.edges), strict=True)
        grouped = [np.bincount(c, v * weights, stop - start) for c, v, (start, stop) in each]
        return np.concatenate([self.dense @ weights, *grouped])

    def cross_products(self, weights: Floats) -> Floats:
        """Return the weighted sum of xx', for columns that are mostly dense."""
        size, dense, roots = self.width, len(self.dense), np.sqrt(weights)
        products = np.zeros((size, size))
        for rows in self.runs():
            half = self.dense[:, rows] * roots[rows]
            products[:dense, :dense] += products_of_rows(half, half)
        for start, codes, values in self._groups():
            places, weighted = start + codes, values * weights
            products[:dense] += [np.bincount(places, weighted * x, size) for x in self.dense]
            for first, others, its_values in self._groups():
                np.add.at(
                    products.reshape(-1)[first:], places * size + others, weighted * its_values
                )
        products[dense:, :dense] = products[:dense, dense:].T
        return products

    def squares_under(self, metric: Floats) -> Floats:
        """Return x'Mx for each row x."""
        dense, squares = len(self.dense), np.zeros(len(self))
        for rows in self.runs():
            run = self.take(rows)
            half = metric[:dense, :dense] @ run.dense
            for start, codes, values in run._groups():
                half += metric[:dense, start:].take(codes, axis=1) * (2 * values)
                for first, others, its_values in run._groups():
                    squares[rows] += values * its_values * metric[start:, first:][codes, others]
            squares[rows] += np.einsum("ij,ij->j", half, run.dense)
        return np.maximum(squares, 0.0)

    def as_dense(self) -> Floats:
        """Return a matrix with a row for each column."""
        if not self.codes:
            return self.dense
        matrix, rows = np.zeros((self.width, len(self))), np.arange(len(self))
        matrix[: len(self.dense)] = self.dense
        for start, codes, values in self._groups():
            matrix[start + codes, rows] = values
        return matrix

    def as_sparse(self) -> Any:
        """Return a sparse matrix with a row for each row."""
        from scipy import sparse

        firsts = np.broadcast_to(np.arange(len(self.dense))[:, None], self.dense.shape)
        places = np.vstack([firsts, *(start + codes for start, codes, _ in self._groups())])
        entries = np.vstack([self.dense, *self.values]).ravel("F"), places.ravel("F")
        starts = np.arange(len(self) + 1) * len(places)
        return sparse.csr_array((*entries, starts), (len(self), self.width))

    def _groups(self) -> Iterator[tuple[int, Indices, Floats]]:
        return zip(self.edges, self.codes, self.values, strict=False)
