"""The course of a subset search: which methods run, for how long, and what is kept of them."""

import math
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Mask
from leastwise.errors import LeastwiseError, counted, one_of
from leastwise.solvers.compiled import clock
from leastwise.solvers.subsets import greedy
from leastwise.solvers.subsets.exhaustive import exhaust, fits_in_memory
from leastwise.solvers.subsets.fit import SubsetFit
from leastwise.solvers.subsets.problem import Problem, SearchResult, Subset
from leastwise.solvers.subsets.records import PERFECT, Records, record, tied

METHODS = ("auto", "exhaustive", "forward", "backward", "stepwise")
_MOST_RIVALS = 20


class Budget(NamedTuple):
    """What "auto" may spend. It counts work, not seconds, so every run gives the same answer."""

    terms: int  # beyond these, only a tree of very small models is worth trying
    small_models: int
    slices: int  # of the tree
    swap_work: int  # entries of the factor, over all the models tried


LARGE_BUDGET = Budget(100, 10**7, 100, 150_000_000)
MEDIUM_BUDGET = Budget(100, 10**6, 10, 15_000_000)
SMALL_BUDGET = Budget(22, 10**5, 2, 6_000_000)

_RIVAL_WORK = 100_000_000
_WORK_PER_MODEL = 20_000  # what Python adds to each model tried
_MODELS_PER_HOLDER = 4  # what reaching a holder and weighing its swaps is worth

_FEW_TERMS = 30  # up to here, the tree is searched before a greedy seed would pay
_REACH = 58  # with more branches than this left after one slice, the budget will not do
_SHALLOW = 10
_MOST_BACKWARD_COLUMNS = 1000


def search(
    problem: Problem,
    method: str,
    criterion: greedy.Criterion,
    *,
    time_limit: float | None = None,
    progress: Callable[[float], None] | None = None,
    rivals: bool = False,
    budget: Budget = LARGE_BUDGET,
) -> SearchResult:
    """Minimise the RSS at each size, over the models that respect `needs` and `keep`.

    `criterion(rss, size)`, lower being better, steers the stepwise and swap searches and picks the
    model whose `rivals` are wanted. Ties go to earlier terms. After `time_limit` seconds the best
    so far is returned. `progress` is called with a fraction that rises to 1.
    """
    one_of("method", method, METHODS)
    methods = _Methods(SubsetFit(problem), problem.max_size, criterion, time_limit, progress)
    method, proven = methods.run(method, budget)
    best = methods.best()
    others = methods.rivals(best) if rivals else ()
    methods.report(1.0)
    return SearchResult(best, others, method, proven)


class _Methods:
    """One search. Its methods fill `records` and stop early at the time limit."""

    def __init__(
        self,
        empty: SubsetFit,
        max_size: int,
        criterion: greedy.Criterion,
        time_limit: float | None,
        progress: Callable[[float], None] | None,
    ) -> None:
        self.empty, self.criterion, self.progress = empty, criterion, progress
        self.base = empty.copy().move(empty.terms.keep) if empty.terms.keep.any() else empty
        if self.base.size > max_size:
            raise LeastwiseError(
                f"the kept terms have {counted(self.base.size, 'column')}, but these rows allow "
                f"at most {max(max_size, 0)}. Keep fewer terms."
            )
        self.max_size = min(max_size, *empty.duals.shape)
        self.deadline = math.inf if time_limit is None else clock() + time_limit
        shape = self.max_size + 1, len(empty.members)
        self.records = Records(np.full(shape[0], np.inf), np.zeros(shape, np.bool_))
        self._offer(self.base)

    def run(self, method: str, budget: Budget) -> tuple[str, bool]:
        """Search; return the method that gave the answer, and whether the answer is proven."""
        if method == "forward":
            self._follow(greedy.forward(self.base.copy(), self.max_size), report=True)
        elif method == "stepwise":
            self._follow(greedy.stepwise(self.base.copy(), self.max_size, self.score), report=True)
        elif method == "backward":
            self._backward()
        elif method == "exhaustive":
            return self._exhaustive()
        else:
            return self._auto(budget)
        return method, False

    def rss(self, share: float) -> float:
        """Return an RSS in the response's units. All perfect fits get the same one."""
        return float(max(share, PERFECT) * self.empty.lengths[-1] ** 2)

    def score(self, share: float, size: int) -> float:
        """Return the criterion of a model."""
        return self.criterion(self.rss(share), int(size))

    def best(self) -> tuple[Subset, ...]:
        """Return the best model of each size reached."""
        shares, members = self.records
        sizes = np.flatnonzero(shares < math.inf).tolist()
        return tuple(self._subset(members[size], size, shares[size]) for size in sizes)

    def rivals(self, best: tuple[Subset, ...]) -> tuple[Subset, ...]:
        """Return the best neighbours of the criterion's winner, apart from those in `best`."""

        def judged(subset: Subset) -> float:
            return self.criterion(subset.rss, subset.size)

        winner = self.empty.copy().move(self.records.members[min(best, key=judged).size])
        nearby = greedy.neighbours(winner, self.max_size, breadth=5)
        found = {
            (rival := self._subset(model.members, model.size, model.rss)).terms: rival
            for model in islice(nearby, self._affordable(_RIVAL_WORK))
            if model.size <= self.max_size
        }
        for subset in best:
            found.pop(subset.terms, None)
        return tuple(sorted(found.values(), key=judged)[:_MOST_RIVALS])

    def _subset(self, members: Mask, size: int, share: float) -> Subset:
        return Subset(tuple(members.nonzero()[0].tolist()), size, self.rss(share))

    def _backward(self) -> None:
        full = self._full()
        columns, rows = full.duals.shape
        saturated = full.size == rows or (full.size > self.max_size and full.rss <= PERFECT)
        if saturated and columns > full.size:
            raise LeastwiseError(
                f"backward search starts from all {counted(columns, 'column')}, which is more "
                "than these rows can fit. Use method='forward'."
            )
        self._follow(greedy.backward(full), report=True)

    def _exhaustive(self) -> tuple[str, bool]:
        full = self._full()
        if not fits_in_memory(full):
            if self.deadline == math.inf:
                raise LeastwiseError(
                    f"an exhaustive search of {counted(len(full.members), 'term')} would never "
                    "end. Use method='auto' or method='forward'."
                )
            self._seed(full)
            self._swap(range(self.max_size + 1))
            return "swap", False
        if len(full.members) > _FEW_TERMS:
            self._seed(full)
        return "exhaustive", self._exhaust(full)

    def _auto(self, budget: Budget) -> tuple[str, bool]:
        terms = len(self.base.members) - int(self.base.members.sum())
        depth = min(self.max_size - self.base.size, terms // 2)
        hopeful = terms <= budget.terms or math.comb(terms, depth) <= budget.small_models
        reversible = len(self.base.columns) <= min(self.max_size, _MOST_BACKWARD_COLUMNS)
        full = self._full() if hopeful or reversible else None
        if terms > _FEW_TERMS:
            self._seed(full, report=not hopeful)
        # What a deep tree costs about doubles with every few of the root's branches that are left.
        reach = _REACH if depth > _SHALLOW else math.inf
        if full and hopeful and fits_in_memory(full) and self._exhaust(full, budget.slices, reach):
            return "exhaustive", True
        if terms <= _FEW_TERMS:
            self._seed(full)
        self._swap(range(self.max_size + 1), budget)
        return "swap", False

    def _seed(self, full: SubsetFit | None, *, report: bool = False) -> None:
        self._follow(greedy.forward(self.base.copy(), self.max_size), report=report)
        if full and full.rss > PERFECT:
            self._follow(greedy.backward(full.copy()))

    def _exhaust(
        self, full: SubsetFit, most_slices: float = math.inf, reach: float = math.inf
    ) -> bool:
        """Search the tree, and say whether to its end."""
        for slices, share in enumerate(exhaust(full, self.records), start=1):
            self.report(max(share, slices / most_slices))
            hopeless = (1 - share) * len(full.members) > reach - 5 * math.log2(slices)
            if slices >= most_slices or hopeless or self._late():
                return False
        # The tree leaves the ties among models that fit as well as all terms do to be broken here.
        self._swap(np.flatnonzero(self.records.rss[: full.size] <= tied(full.rss)).tolist())
        return True

    def _swap(self, sizes: Iterable[int], budget: Budget = LARGE_BUDGET) -> None:
        """Try the neighbours of these sizes' holders until none wins, best criterion first."""
        wanted, shares = set(sizes), self.records.rss
        pending = {
            size: self.score(shares[size], size) for size in wanted if shares[size] < math.inf
        }
        allowance = self._affordable(budget.swap_work)
        holder = self.base.copy() if pending else self.base
        while pending:
            size = min(pending, key=pending.__getitem__)
            del pending[size]
            holder.move(self.records.members[size].copy())
            allowance -= _MODELS_PER_HOLDER
            for model in greedy.neighbours(holder, self.max_size, breadth=1, bars=shares):
                if self._offer(model) and model.size in wanted:
                    pending[model.size] = self.score(model.rss, model.size)
                allowance -= 1
                if allowance <= 0 or self._late():
                    return

    def _follow(self, steps: Iterable[SubsetFit], *, report: bool = False) -> None:
        for count, model in enumerate(steps):
            self._offer(model)
            if report:
                self.report(count / (len(model.members) + 1))
            if self._late():
                return

    def _full(self) -> SubsetFit:
        return self.empty.copy().move(np.ones_like(self.empty.members))

    def _offer(self, model: SubsetFit) -> bool:
        return record(self.records, model.members, model.size, model.rss)

    def _affordable(self, work: int) -> int:
        return work // (self.empty.table.size + _WORK_PER_MODEL)

    def _late(self) -> bool:
        return clock() >= self.deadline

    def report(self, share: float) -> None:
        if self.progress:
            self.progress(min(share, 1.0))
