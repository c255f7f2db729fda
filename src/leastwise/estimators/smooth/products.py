"""One pass: the cross-products of a model's smooths with all of its raw columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.caching import cached_property
from leastwise.design.layout import TermLayout
from leastwise.design.recipe import Recipe
from leastwise.frame.rows import Rows
from leastwise.moments import double_double as dd
from leastwise.moments.columns import Columns, Group
from leastwise.moments.packed import Packed
from leastwise.moments.sums import PLAIN, Moments, sum_moments
from leastwise.passes.fingerprint import Fingerprint
from leastwise.passes.merging import merge
from leastwise.passes.scan import in_range
from leastwise.solvers.sparse_products import cross_products

_ROWS_OF_SURFACE = 4096  # at once, as its columns are dense


class SmoothSums(NamedTuple):
    ordinary: Moments
    across: Floats
    """The smooths' raw columns by the ordinary ones, with the constant and the response."""
    among: Floats
    """The smooths' raw columns by each other."""


@dataclass(frozen=True)
class Division:
    """A recipe's terms as ordinary ones and smooths."""

    recipe: Recipe

    @cached_property
    def ordinary_terms(self) -> list[int]:
        terms = enumerate(self.recipe.layout.terms)
        return [index for index, term in terms if not (term.smooth or term.surface)]

    @cached_property
    def ordinary(self) -> Recipe:
        return self.recipe.only(self.ordinary_terms) if self.smooths else self.recipe

    @cached_property
    def smooths(self) -> list[TermLayout]:
        """With a surface first."""
        terms = (term for term in self.recipe.layout.terms if term.smooth or term.surface)
        return sorted(terms, key=lambda term: not term.surface)

    @property
    def has_surface(self) -> bool:
        return bool(self.smooths and self.smooths[0].surface)

    @cached_property
    def coded_order(self) -> Indices:
        """Where each coded column stands among the ordinary ones and then the smooths' raw ones."""
        order = np.full(len(self.recipe.names) + 1, -1)
        start = count = len(self.ordinary.names) + 1
        for term in self.smooths:
            own = term.smooth.raw_order if term.smooth else np.arange(len(term.raw))
            order[term.columns.start : term.columns.stop] = start + own
            start += len(term.raw)
        order[order < 0] = np.arange(count)
        return order

    def raw_products(self, sums: SmoothSums) -> Floats | None:
        """Return those of all the recipe's raw columns, unless there is a surface."""
        if self.has_surface:
            return None
        own = dd.rounded(sums.ordinary.matrix())
        if not self.smooths:
            return own
        whole = np.block([[own, sums.across.T], [sums.across, sums.among]])
        ordinary = self.recipe.raw_columns_of(self.ordinary_terms)
        order = np.concatenate([ordinary, *(term.raw for term in self.smooths)]).argsort()
        return whole[np.ix_(order, order)]

    def fingerprint(self, sums: SmoothSums) -> Fingerprint | None:
        if (whole := self.raw_products(sums)) is None:
            return None
        moments = replace(sums.ordinary, dense=whole, crossed=(), paired=())
        return Fingerprint.of_moments(self.recipe, moments)

    def in_runs(self, job: Callable[[Rows], Any], rows: Rows) -> Any:
        """Merge a job's results over so few rows at a time that a surface's columns can be held."""
        if not self.has_surface:
            return job(rows)
        runs = np.array_split(np.arange(len(rows)), len(rows) // _ROWS_OF_SURFACE + 1)
        return reduce(merge, (job(rows.take(run)) for run in runs))

    def sums(self, precision: int, rows: Rows) -> SmoothSums:
        return self.sums_of(self.recipe.columns(rows, precision > PLAIN), precision, rows)

    def sums_of(self, columns: Columns, precision: int, rows: Rows) -> SmoothSums:
        if not self.smooths:
            nothing = np.empty((0, 0))
            return SmoothSums(
                in_range(self.recipe, sum_moments(columns, precision)), nothing, nothing
            )
        groups, dense, shift = iter(columns.groups), list(columns.dense), columns.shift
        owned = {t.label: [next(groups) for _ in t.group_cells] for t in self.recipe.layout.terms}
        factors = [group for term in self.ordinary.layout.terms for group in owned[term.label]]
        basis = None
        if (surface := self.smooths[0]).surface:
            own = slice(surface.raw.start - 1, surface.raw.stop - 1)
            basis, shift = np.array(dense[own]), self.ordinary.shift
            del dense[own]
        moments = sum_moments(Columns(dense, shift, factors, rows.weights), precision)
        in_range(self.ordinary, moments)

        first = np.zeros(len(rows), np.intp)
        shifted = (dd.rounded(x - by) for x, by in zip(dense, shift, strict=True))
        ordinary = Packed.of_groups([*(Group(first, 1, x, 0) for x in (None, *shifted)), *factors])
        smooth = [group for term in self.smooths for group in owned[term.label]]
        left = Packed.of_groups(smooth, np.empty((0, len(rows))))
        left = left if rows.weights is None else left.scaled(rows.weights)
        across = cross_products(left, ordinary)
        among = cross_products(left, Packed.of_groups(smooth), True) if smooth else across[:, :0]
        sums = SmoothSums(moments, across, among)
        return (
            sums
            if basis is None
            else _with_surface(sums, basis, rows.weights_or_ones, ordinary, left)
        )


def _with_surface(
    sums: SmoothSums, basis: Floats, weights: Floats, ordinary: Packed, weighted_smooths: Packed
) -> SmoothSums:
    """Put a surface's products before those of the other smooths."""
    weighted, beside = basis * weights, np.empty((0, len(basis)))
    if weighted_smooths.width:
        beside = weighted_smooths.as_sparse().T @ basis.T
    among = np.block([[weighted @ basis.T, beside.T], [beside, sums.among]])
    return SmoothSums(
        sums.ordinary, np.vstack([weighted @ ordinary.as_sparse(), sums.across]), among
    )
