"""A least-squares fit that terms can enter and leave, and the cost of each such move."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from leastwise.arrays import Floats, Indices, Mask, as_divisors
from leastwise.solvers.subsets import updates
from leastwise.solvers.subsets.problem import Problem, Subset

# What long chains of rotations may leave of a unit column that is aliased.
ROUNDING = 1e-13


class SubsetFit:
    """The fit of some of a problem's terms; at first, of none.

    The columns and the response are scaled to unit length, so that no choice depends on units
    and `rss` is a share of the response's sum of squares.
    """

    def __init__(self, problem: Problem) -> None:
        self.columns = [column for term in problem.terms for column in term]
        table = np.asarray(problem.factor, dtype=np.float64).T[[*self.columns, -1]]
        if len(table) < table.shape[1]:
            table = np.asarray(np.linalg.qr(table.T, mode="r")).T
        self.lengths = np.sqrt(np.einsum("ij,ij->i", table, table))
        self.units = as_divisors(self.lengths)
        self.terms = _terms(problem, problem.noise[self.columns] / self.units[:-1] + ROUNDING)
        self.table = np.ascontiguousarray(table)
        self.table /= self.units[:, None]
        self.duals = np.zeros((len(self.columns), table.shape[1]))
        self.pivots = np.zeros(len(self.columns), np.intp)
        self.members = np.zeros(len(problem.terms), np.bool_)
        self.size = 0
        self.rss = float(self.lengths[-1] > 0)

    def copy(self) -> SubsetFit:
        """Return a model that moves independently of this one."""
        twin = copy.copy(self)
        twin.table, twin.pivots = self.table.copy(), self.pivots.copy()
        # Rows that are never written take no memory, and in a wide table that is most of them.
        twin.duals, pivots = np.zeros(self.duals.shape), self.pivots[: self.size]
        twin.duals[pivots] = self.duals[pivots]
        return twin

    def move(self, members: Mask) -> SubsetFit:
        """Become the fit of the given terms. Of collinear newcomers, the later is aliased."""
        self.members = members
        self.size, self.rss = updates.move(
            self.table, self.terms, self.duals, self.pivots, self.size, members
        )
        return self

    def add(self, term: int) -> SubsetFit:
        """Take in a term and those that it needs, unless that adds no rank."""
        before, size, aliased = self.members, self.size, self.aliased_count()
        members, needs = before.copy(), self.terms.needs
        members[term] = True
        if len(needs):
            members[needs[needs[:, 0] == term, 1]] = True
        if self.move(members).size == size:
            return self.move(before)
        return self.shed() if self.aliased_count() > aliased else self

    def drop(self, term: int) -> SubsetFit:
        """Let a term go."""
        members = self.members.copy()
        members[term] = False
        return self.move(members)

    def shed(self) -> SubsetFit:
        """Drop the terms that add no rank and that nothing needs, the latest first."""
        while self.aliased_count():
            terms, _, lost = self.removals()
            if lost.all():
                break
            self.drop(terms[lost == 0][-1])
        return self

    def additions(self, max_size: int) -> tuple[Indices, Floats, Indices]:
        """Return the terms that may enter, the RSS with each, and the rank that each adds."""
        rss, added = updates.additions(self.table, self.terms, self.size, self.members)
        (terms,) = ((added > 0) & (added <= max_size - self.size)).nonzero()
        return terms, rss[terms], added[terms]

    def removals(self) -> tuple[Indices, Floats, Indices]:
        """Return the terms that may leave, the RSS without each, and the rank that each takes."""
        loss, lost = updates.removals(self.table, self.terms, self.duals, self.pivots, self.size)
        free, needs = self.members & ~self.terms.keep, self.terms.needs
        if len(needs):
            free[needs[self.members[needs[:, 0]], 1]] = False
        if self.aliased_count():
            for term in self._replaceable():
                if free[term]:
                    trial = self.copy().drop(term)
                    loss[term], lost[term] = trial.rss - self.rss, self.size - trial.size
        (terms,) = free.nonzero()
        return terms, self.rss + loss[terms], lost[terms]

    def swaps(self) -> Floats | None:
        """Return, by term, about the least RSS with any other in its place; if that is simple."""
        if (np.diff(self.terms.starts) != 1).any() or self.aliased_count() or self.members.all():
            return None
        pivots, outside = self.pivots[: self.size], self.table[:-1][~self.members]
        duals = self.duals[pivots, : self.size]
        duals /= np.linalg.norm(duals, axis=1)[:, None]
        # A pivot that leaves gives back its direction, to the response and to every other column.
        lost, freed = duals @ self.table[-1, : self.size], outside[:, : self.size] @ duals.T
        residuals = outside[:, self.size :]
        squares = np.square(freed)
        squares += np.einsum("ij,ij->i", residuals, residuals)[:, None] + ROUNDING**2
        gains = freed * lost
        gains += (residuals @ self.table[-1, self.size :])[:, None]
        gains *= gains
        gains /= squares
        rss = np.zeros(len(self.members))
        rss[pivots] = (self.rss + lost**2) * (1 - 1e-7) - gains.max(axis=0)
        return rss

    def coefficients(self) -> Floats:
        """Return the estimates in the original units, in the order of `columns`."""
        estimates = np.zeros(len(self.columns))
        pivots = self.pivots[: self.size]
        estimates[pivots] = updates.regress(self.table, self.pivots, self.size, -1)
        scaled: Floats = estimates * (self.units[-1] / self.units[:-1])
        return scaled

    def aliased_count(self) -> int:
        """Return how many of the model's columns are aliased."""
        return int(np.count_nonzero(self.members[self.terms.owners])) - self.size

    def dependences(self) -> tuple[Indices, Floats, Floats]:
        """Return the aliased columns, their |coefficients| on the pivots, and the pivots' parts.

        A pivot's part in an aliased column is the residual that the column has without it.
        """
        pivots, inside = self.pivots[: self.size], self.members[self.terms.owners]
        inside[pivots] = False
        (aliased,) = inside.nonzero()
        duals = self.duals[pivots, : self.size]
        coefficients = np.abs(self.table[aliased, : self.size] @ duals.T)
        return aliased, coefficients, coefficients / np.linalg.norm(duals, axis=1)

    def _replaceable(self) -> set[int]:
        """Return the terms on whose leaving an aliased column of another term may come alive."""
        aliased, _, parts = self.dependences()
        owners = self.terms.owners[self.pivots[: self.size]]
        foreign = self.terms.owners[aliased, None] != owners
        return set(owners[((parts > ROUNDING) & foreign).any(axis=0)].tolist())


def path_coefficients(problem: Problem, subsets: Sequence[Subset]) -> Floats:
    """Return a row of estimates for each model, 0 where absent or aliased."""
    used = sorted({term for subset in subsets for term in subset.terms})
    terms, nothing = tuple(problem.terms[term] for term in used), frozenset[int]()
    empty = SubsetFit(replace(problem, terms=terms, needs=(), keep=nothing))
    model, columns = empty.copy(), np.array(empty.columns, np.intp)
    estimates = np.zeros((len(subsets), len(problem.noise)))
    for row, subset in zip(estimates, subsets, strict=True):
        members = np.zeros_like(empty.members)
        members[np.searchsorted(used, subset.terms)] = True
        if model.move(members).aliased_count():
            # Which column is aliased must not depend on the models that came before.
            model = empty.copy().move(members)
        row[columns] = model.coefficients()
    return estimates


def _terms(problem: Problem, tolerance: Floats) -> updates.Terms:
    widths = [len(term) for term in problem.terms]
    pairs = [(term, needed) for term, needs in enumerate(problem.needs) for needed in needs]
    return updates.Terms(
        starts=np.array([0, *accumulate(widths)], np.intp),
        owners=np.arange(len(widths)).repeat(np.array(widths, np.intp)),
        tolerance=tolerance,
        needs=np.array(pairs, np.intp).reshape(-1, 2),
        keep=np.array([term in problem.keep for term in range(len(widths))], np.bool_),
    )
