"""The normal equations of some factors' indicators, which are never held as one square matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import linalg, sparse

from leastwise.arrays import Floats, Indices, as_dense, scrambled
from leastwise.caching import cached_property
from leastwise.solvers.absorbed.graph import Link, Pairs, spanning_links
from leastwise.solvers.absorbed.reduced import MAX_DENSE, Reduced

_BLOCK_ENTRIES = 2**21


@dataclass(frozen=True)
class Projection:
    """Some columns, fitted by the factors."""

    effects: list[Floats]
    """For each factor, its levels by the columns."""
    products: Floats
    """The cross-products of the fitted values."""
    missed: Floats
    """For each column, about the sum of squares that the solver has left unfitted."""


class LevelEquations:
    def __init__(self, weights: Sequence[Floats], pairs: Mapping[tuple[int, int], Pairs]) -> None:
        """The factors come widest first, and `pairs` is keyed by an earlier and a later one."""
        self.weights = weights
        self.pairs = {key: _compact(table) for key, table in pairs.items()}
        self.links = [Link.of(key, table, weights) for key, table in self.pairs.items()]
        self._inverse = np.divide(
            1, weights[0], out=np.zeros(len(weights[0])), where=weights[0] > 0
        )

    def among(self, factors: Sequence[int]) -> "LevelEquations":
        pairs = zip(combinations(range(len(factors)), 2), combinations(factors, 2), strict=True)
        weights = [self.weights[factor] for factor in factors]
        return LevelEquations(weights, {new: self.pairs[old] for new, old in pairs})

    def block(self, i: int, j: int) -> Pairs:
        """Return the cross-products of two factors' indicators."""
        if i == j:
            return sparse.diags_array(self.weights[i])
        return self.pairs[i, j] if i < j else self.pairs[j, i].T

    def project(self, sums: Sequence[Floats], allowed: Floats) -> Projection:
        """Fit columns from their sums by level, with errors whose norms are about `allowed`."""
        means = sums[0] * self._inverse[:, None]
        products, effects, missed = sums[0].T @ means, [means], np.zeros(len(allowed))
        if len(sums) > 1:
            reduced = self._reduced
            right = np.vstack(sums[1:]) - reduced.gathered(means)
            others, residuals = reduced.solve(right, allowed)
            # With the residuals counted in, the error is only the square of the solver's.
            products += others.T @ (right + residuals)
            missed = 100 * reduced.sizes(residuals)
            means -= reduced.spread(others)
            effects += np.split(others, reduced.edges[1:-1])
        return Projection(effects, (products + products.T) / 2, missed)

    def sizes(self, effects: Sequence[Floats]) -> Floats:
        """For each column, add the norms of the factors' parts, which may cancel each other."""
        parts = zip(self.weights, effects, strict=True)
        return np.asarray(np.sum([np.sqrt(weights @ one**2) for weights, one in parts], axis=0))

    def is_nested(self, inner: int, outer: int) -> bool:
        """Tell whether each of one factor's levels meets only one of another's."""
        return bool(((self.block(inner, outer) != 0).sum(axis=1) <= 1).all())

    @property
    def rank(self) -> int:
        """The independent indicators; or if not `rank_is_exact`, a little more."""
        widest = int(np.count_nonzero(self.weights[0]))
        if len(self.weights) == 1:
            return widest
        if self._hidden_relation is not None and self.rank_is_exact:
            return widest + len(self._reduced.cholesky[0])
        return widest + int(self._reduced.free.sum())

    @property
    def rank_is_exact(self) -> bool:
        return self._hidden_relation is None or self.has_leverages

    def relation(self) -> list[Floats] | None:
        """Return arbitrary effects that sum to zero in just the rows that the data determine.

        None stands for all rows: the levels are connected.
        """
        tree, hidden = spanning_links(self.links, 0), self._hidden_relation
        if hidden is None and all(link.count == 1 for *_, link in tree):
            return None
        effects = [np.zeros(len(weights)) for weights in self.weights]
        if hidden is not None:
            parts = np.split(hidden, self._reduced.edges[1:-1])
            effects = [part[:, 0] for part in (-self._reduced.spread(hidden), *parts)]
        for parent, child, link in tree:
            # Even steps, so that no two groups come near each other.
            steps = np.arange(link.count + 1.0) * (child + 1) ** 0.5
            effects[parent] = effects[parent] + steps[link.groups[parent]]
            effects[child] = effects[child] - steps[link.groups[child]]
        return effects

    def referenced(self, effects: Sequence[Floats], root: int) -> list[Floats]:
        """Move constants to the root factor until each other's first level, in each group, is 0."""
        effects = list(effects)
        for parent, child, link in reversed(spanning_links(self.links, root)):
            constants = effects[child][link.best_levels(child, np.zeros(len(effects[child])))]
            for factor, move in ((child, np.subtract), (parent, np.add)):
                own = constants.take(link.groups[factor], 0, mode="clip")
                effects[factor] = move(effects[factor], own, out=own)
        return effects

    @property
    def narrow_levels(self) -> int:
        """Those outside the widest factor, which leverages need in a square matrix."""
        return sum(map(len, self.weights[1:]))

    @property
    def has_leverages(self) -> bool:
        return self.narrow_levels <= MAX_DENSE

    def leverages(self) -> "LeverageTables":
        if len(self.weights) == 1:
            return LeverageTables(self._inverse, None, np.zeros((0, 0)), np.zeros(0, np.intp))
        reduced = self._reduced
        (kept, factor), inverse = reduced.cholesky, np.zeros((len(reduced),) * 2)
        if len(kept):
            upper = linalg.lapack.dpotri(factor)[0]
            inverse[np.ix_(kept, kept)] = upper + np.triu(upper, 1).T
        borders = sparse.hstack(list(map(sparse.csr_array, reduced.borders)), format="csr")
        shares = sparse.diags_array(self._inverse) @ borders
        return LeverageTables(self._inverse, shares, inverse, reduced.edges[:-1])

    @cached_property
    def _reduced(self) -> Reduced:
        free = [weights > 0 for weights in self.weights]
        for _, child, link in spanning_links(self.links, 0):
            free[child][link.best_levels(child, self.weights[child])] = False
        others = range(1, len(self.weights))
        return Reduced(
            self._inverse,
            [self.pairs[0, j] for j in others],
            [[self.block(i, j) for j in others] for i in others],
            np.concatenate(free[1:]),
        )

    @cached_property
    def _hidden_relation(self) -> Floats | None:
        """A relation that no two factors show, as age = year - cohort: what a solve loses."""
        if len(self.weights) < 3:
            return None
        reduced = self._reduced
        arbitrary = (scrambled(np.arange(len(reduced))) / 2.0**64 * reduced.free)[:, None]
        allowed = 1e-12 * np.sqrt(reduced.weights @ arbitrary**2)
        lost = arbitrary - reduced.solve(reduced.times(arbitrary), allowed)[0]
        return lost / size if (size := np.abs(lost).max()) > 1e-5 else None


@dataclass(frozen=True)
class LeverageTables:
    """Gives the leverage that the factors alone lend to a row of weight 1."""

    inverse_weights: Floats
    shares: Any
    """For each level of the widest factor, its rows' shares in the other factors' levels."""
    inverse: Floats
    starts: Indices

    def __call__(self, codes: Sequence[Indices]) -> Floats:
        leverages: Floats = self.inverse_weights[codes[0]]
        if self.shares is None:
            return leverages
        places = [own + start for own, start in zip(codes[1:], self.starts, strict=True)]
        leverages += sum(self.inverse[a, b] for a in places for b in places)
        order = np.argsort(codes[0], kind="stable")
        levels, firsts = np.unique(codes[0][order], return_index=True)
        firsts, step = np.append(firsts, len(order)), max(1, _BLOCK_ENTRIES // len(self.inverse))
        for start in range(0, len(levels), step):
            some = levels[start : start + step]
            rows = order[firsts[start] : firsts[start + len(some)]]
            shares, own = self.shares[some], np.searchsorted(some, codes[0][rows])
            pulls = shares @ self.inverse
            squares = shares.multiply(pulls).sum(axis=1)
            leverages[rows] += squares[own] - 2 * sum(pulls[own, a[rows]] for a in places)
        return leverages


def _compact(pairs: Pairs) -> Pairs:
    """Hold pairs densely where BLAS then beats a sparse product, in at most twice the memory."""
    filled = pairs.nnz if sparse.issparse(pairs) else np.count_nonzero(pairs)
    if 3 * filled < pairs.shape[0] * pairs.shape[1]:
        return sparse.csr_array(pairs)
    return as_dense(pairs)
