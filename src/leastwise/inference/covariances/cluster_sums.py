"""Passes that sum by cluster: scores, leverages, and the cross-products of a few clusters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from leastwise.arrays import Floats, Indices, Mask, scrambled, summing_matrix
from leastwise.frame.labels import as_labels
from leastwise.frame.level_index import LevelIndex, coded_together
from leastwise.frame.rows import Rows
from leastwise.inference.leverage import OWN_SHARE
from leastwise.model.whitening import Whitening
from leastwise.moments import double_double as dd
from leastwise.moments.blas import products_of_rows
from leastwise.moments.packed import Packed
from leastwise.moments.sums import FULL, PLAIN, Moments, sum_moments
from leastwise.passes.fold_moments import by_key
from leastwise.passes.scan import Scan
from leastwise.tables.source import nameless

# Batches' sums are kept side by side up to this many, as merging them sorts their labels.
_UNMERGED = 2**19
_CHUNK_ENTRIES = 2**21


@dataclass(frozen=True)
class ClusterScores:
    """For each cluster, the sum of its rows' residuals times their columns."""

    labels: LevelIndex
    sums: Any
    """A row for each cluster: of coordinates, or if sparse, of raw columns."""
    leverages: Floats
    weights: Floats
    basis: Floats | None
    """From raw columns to coordinates."""

    def __len__(self) -> int:
        return len(self.leverages)

    @property
    def dominant(self) -> Mask:
        """Marks a cluster with most of the weight, which absorbed factors then mostly follow."""
        return np.asarray(self.weights > self.weights.sum() / 2)

    @property
    def heavy(self) -> Mask:
        """Marks the clusters that might alone determine an estimate."""
        return (self.leverages > OWN_SHARE) | self.dominant

    def coordinates(self, clusters: slice | Indices) -> Floats:
        sums = self.sums[clusters]
        return np.asarray(sums if self.basis is None else sums @ self.basis)

    def products(self, clusters: Indices, axes: Floats | None) -> Floats:
        """Return the sum of ss' over some clusters, along any axes."""
        sums = self.sums if len(clusters) == len(self) else self.sums[clusters]
        if axes is None and self.basis is None:
            return np.asarray(sums.T @ sums)
        if axes is None and self.basis is not None:
            return np.asarray(self.basis.T @ (sums.T @ sums).toarray() @ self.basis)
        assert axes is not None
        onto, total = axes if self.basis is None else self.basis @ axes, np.zeros(axes.shape)
        for start in range(0, len(clusters), step := _CHUNK_ENTRIES // len(axes) + 1):
            turned = sums[start : start + step] @ onto
            total += turned.T @ turned
        return total


def cluster_scores(whitening: Whitening, scan: Scan, columns: Sequence[str]) -> ClusterScores:
    """Where most columns are a factor's indicators, rows and scores stay raw, and so sparse."""
    layout, raw = whitening.recipe.layout, whitening.combinations.coefficients
    filled = layout.response + sum(term.products for term in layout.terms if term.grouped)
    basis = metric = None
    plain = not whitening.combinations.precise and not whitening.recipe.formula.absorbed
    if plain and 2 * raw.shape[1] > len(raw) > 4 * filled + 32:
        basis = np.ascontiguousarray(dd.rounded(raw)[:, 1:])
        metric = basis @ basis.T
    task = partial(_scores, whitening, basis, metric, columns)
    summed = scan.total(task, width=raw.shape[1] if basis is None else 0)
    labels, sums, totals = summed.merged().parts[0]
    return ClusterScores(labels, sums, totals[:, 0], totals[:, 1], basis)


def cluster_products(whitening: Whitening, scan: Scan, labels: LevelIndex) -> Floats:
    """Return the sum of zz' for each of some clusters."""
    products: Floats = scan.total(partial(_products, whitening, labels))
    return products


def unconfined(whitening: Whitening, scan: Scan, columns: Sequence[str]) -> Floats:
    """Return a basis of the directions across those that are zero outside one cluster.

    Give each cluster a random number t. Just such directions are eigenvectors of Σt zz' over whose
    rows t does not vary.
    """
    if whitening.recipe.absorbed:
        first, second = scan.total(partial(_marked_products, whitening, columns))
    else:
        whitener = whitening.combinations.coefficients[:, 1:]
        task = partial(_marked_moments, whitening, columns)
        first, second = (moments.inner(whitener, whitener) for moments in scan.total(task))
    means, axes = np.linalg.eigh(first)
    return np.asarray(axes[:, np.einsum("ij,ij->j", axes, second @ axes) - means**2 > 1e-10])


@dataclass(frozen=True)
class _ScoreSums:
    parts: list[tuple[LevelIndex, Any, Floats]]
    """Some clusters' labels, their scores, and two columns: their leverages and weights."""
    distinct: int
    """A number of clusters that there are at least."""

    def __add__(self, other: "_ScoreSums") -> "_ScoreSums":
        both = _ScoreSums(self.parts + other.parts, max(self.distinct, other.distinct))
        held = sum(len(labels) for labels, *_ in both.parts)
        return both.merged() if held > max(_UNMERGED, 2 * both.distinct) else both

    def merged(self) -> "_ScoreSums":
        if len(self.parts) == 1:
            return self
        labels, sums, totals = zip(*self.parts, strict=True)
        frames = (pl.DataFrame(dict(zip(one.names, one.columns, strict=True))) for one in labels)
        joined = pl.concat(frames, how="vertical_relaxed").get_columns()
        distinct, codes = coded_together(labels[0].names, list(map(nameless, joined)))
        stacked = sparse.vstack(sums, "csr") if sparse.issparse(sums[0]) else np.vstack(sums)
        adding = summing_matrix(codes, len(distinct), np.ones(len(codes)))
        return _ScoreSums([(distinct, adding @ stacked, adding @ np.vstack(totals))], len(distinct))


def _scores(
    whitening: Whitening,
    basis: Floats | None,
    metric: Floats | None,
    names: Sequence[str],
    rows: Rows,
) -> _ScoreSums:
    labels, codes = coded_together(names, _labels(whitening, rows, names))
    columns = whitening.columns(rows)
    if basis is None or metric is None:
        coordinates = np.empty((len(rows), whitening.rank))
        residuals, squares = np.empty((2, len(rows)))
        for run, products in columns.products(whitening.combinations):
            residuals[run], coordinates[run] = products[0], products[1:].T
            np.einsum("ij,ij->j", products[1:], products[1:], out=squares[run])
    else:
        packed = Packed.of(columns)
        coordinates, squares = packed.as_sparse(), packed.squares_under(metric)
        residuals = coordinates @ dd.rounded(whitening.combinations.coefficients)[:, 0]
    if rows.weights is not None:
        residuals, squares = residuals * rows.weights, squares * rows.weights
    sums = summing_matrix(codes, len(labels), residuals) @ coordinates
    leverages = np.bincount(codes, squares)
    totals = np.array([leverages, np.bincount(codes, rows.weights)], np.float64).T
    return _ScoreSums([(labels, sums, totals)], len(labels))


def _products(whitening: Whitening, wanted: LevelIndex, rows: Rows) -> Floats:
    order, spans = by_key(places_among(whitening, wanted, rows))
    products = np.zeros((len(wanted), whitening.rank, whitening.rank))
    if spans:
        first = next(iter(spans.values())).start
        values = whitening.values(rows.take(order[first:]))[1:]
        for place, span in spans.items():
            own = values[:, span.start - first : span.stop - first]
            products[place] = products_of_rows(own, own)
    return products


def _marked_products(whitening: Whitening, names: Sequence[str], rows: Rows) -> tuple[Floats, ...]:
    values = whitening.values(rows)[1:]
    marked = values * _marks(whitening, rows, names)
    return products_of_rows(marked, values), products_of_rows(marked, marked)


def _marked_moments(whitening: Whitening, names: Sequence[str], rows: Rows) -> tuple[Moments, ...]:
    marks, weights = _marks(whitening, rows, names), 1.0 if rows.weights is None else rows.weights
    columns, precision = whitening.columns(rows), FULL if whitening.combinations.precise else PLAIN
    return tuple(
        sum_moments(replace(columns, weights=weights * marks**k), precision) for k in (1, 2)
    )


def _marks(whitening: Whitening, rows: Rows, names: Sequence[str]) -> Floats:
    labels, codes = coded_together(names, _labels(whitening, rows, names))
    # By their text, as whole numbers may be stored as integers in one file and floats in the next.
    return np.asarray(scrambled(labels.labels().hash().to_numpy().view(np.intp)) / 2**64)[codes]


def _labels(whitening: Whitening, rows: Rows, names: Sequence[str]) -> list[pl.Series]:
    """An absorbed factor's levels have numbers already, which are quicker to sort than text."""
    known = {index.names: index for index in whitening.recipe.absorbed}
    return [
        pl.Series(known[name,].codes(rows)) if (name,) in known else as_labels(rows.series(name))
        for name in names
    ]


def places_among(whitening: Whitening, wanted: LevelIndex, rows: Rows) -> Indices:
    """Return the place of each row's cluster among some, or -1."""
    return wanted.codes_of(*_labels(whitening, rows, wanted.names))
