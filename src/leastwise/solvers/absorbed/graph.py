"""Levels as a graph, in which a row links its levels: singletons, and connected groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from leastwise.arrays import Floats, Indices

Pairs = Any
"""The weight of the rows in each pair of two factors' levels: an array, or a sparse one."""


def without_singletons(counts: Sequence[Indices], partners: Sequence[Floats]) -> list[Indices]:
    """Remove rows that are alone in a level until none is, and return the counts that are left.

    `partners` holds, for each level, the sums of its rows' codes in every factor. When one row is
    left, those are its codes, so the rows themselves are not needed.
    """
    counts = [count.copy() for count in counts]
    sums = [np.rint(one).astype(np.intp) for one in partners]
    alone = [np.flatnonzero(count == 1) for count in counts]
    while any(map(len, alone)):
        rows = np.unique(
            np.vstack([one[lone] for one, lone in zip(sums, alone, strict=True)]), axis=0
        )
        for count, one, codes in zip(counts, sums, rows.T, strict=True):
            np.subtract.at(count, codes, 1)
            np.subtract.at(one, codes, rows)
        alone = [codes[count[codes] == 1] for count, codes in zip(counts, rows.T, strict=True)]
    return counts


@dataclass(frozen=True)
class Link:
    """The groups of two factors' levels that no row joins.

    Within each, a constant can move from one factor's effects to the other's.
    """

    count: int
    groups: Mapping[int, Indices]
    """For each of the two factors, each level's group. An empty level has the number `count`."""

    @classmethod
    def of(cls, factors: tuple[int, int], pairs: Pairs, weights: Sequence[Floats]) -> "Link":
        """The first factor, in the rows of `pairs`, is the wider."""
        filled = [weights[factor] > 0 for factor in factors]
        # A few of the wide factor's levels usually join all of the narrow one's.
        step = pairs.shape[0] // (4 * pairs.shape[1] + 64)
        if step > 1 and np.ptp(_components(pairs[::step])[1][filled[1]]) == 0:
            return cls(
                1, {f: 1 - used.astype(np.intp) for f, used in zip(factors, filled, strict=True)}
            )
        labels = _components(pairs)
        found = np.unique(labels[1][filled[1]])
        numbers = np.full(sum(pairs.shape), len(found))
        numbers[found] = np.arange(len(found))
        return cls(len(found), {f: numbers[own] for f, own in zip(factors, labels, strict=True)})

    def best_levels(self, factor: int, merit: Floats) -> Indices:
        """Return the level of the factor with most merit in each group; the first, of equals."""
        order = np.lexsort((-merit, self.groups[factor]))
        return order[np.searchsorted(self.groups[factor][order], np.arange(self.count))]


def spanning_links(links: Sequence[Link], root: int) -> list[tuple[int, int, Link]]:
    """Tie each factor to one that is nearer the root, so as to find the most redundant levels."""
    reached, tree = {root}, []
    while leaving := [link for link in links if len(reached & link.groups.keys()) == 1]:
        link = max(leaving, key=lambda link: link.count)
        parent, child = sorted(link.groups, key=lambda factor: factor not in reached)
        tree.append((parent, child, link))
        reached.add(child)
    return tree


def _components(pairs: Pairs) -> list[Indices]:
    edges, (wide, narrow) = sparse.csr_array(pairs), pairs.shape
    starts = np.append(edges.indptr, np.full(narrow, edges.nnz, edges.indptr.dtype))
    graph = sparse.csr_array((edges.data, edges.indices + wide, starts), (wide + narrow,) * 2)
    return np.split(csgraph.connected_components(graph, directed=False)[1], [wide])
