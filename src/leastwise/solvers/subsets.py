"""Subset search: for each size, the set of terms with the least residual sum of squares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.errors import one_of

METHODS = ("auto", "exhaustive", "forward", "backward", "stepwise")
_MOST_RIVALS = 20


@dataclass(frozen=True)
class Problem:
    """The terms to choose among.

    Attributes:
        factor: any F with F'F the cross-products of [X y], the intercept projected out.
        noise: for each column, the residual norm on a model's other columns up to which it is
            aliased there.
        terms: the columns of each term. A term enters whole.
        needs: for each term, all the terms that must be in a model with it, directly or not.
        keep: the terms in every model, with all that they need.
        max_size: the most estimated columns that a model may have.
    """

    factor: Floats
    noise: Floats
    terms: tuple[tuple[int, ...], ...]
    needs: tuple[frozenset[int], ...]
    keep: frozenset[int]
    max_size: int


@dataclass(frozen=True)
class Subset:
    """A model: its terms in ascending order, the rank of their columns, and its RSS.

    An RSS within rounding of zero is given as 1e-26 of the response's sum of squares, so that a
    criterion prefers the smallest of the perfect fits.
    """

    terms: tuple[int, ...]
    size: int
    rss: float


@dataclass(frozen=True)
class Search:
    """What a search found.

    Attributes:
        best: the best model found of each size reached, from the kept terms alone upwards.
        others: neighbours of the criterion's winner that are not in `best`, best first.
        method: what ran; "swap" stands for greedy searches improved by exchanging terms.
        proven: whether each model of `best` is certain to be the best of its size.
    """

    best: tuple[Subset, ...]
    others: tuple[Subset, ...]
    method: str
    proven: bool


def search(
    problem: Problem,
    method: str,
    criterion: Callable[[float, int], float],
    *,
    time_limit: float | None = None,
    progress: Callable[[float], None] | None = None,
    rivals: bool = False,
) -> Search:
    """Minimise the RSS at each size, over the models that respect `needs` and `keep`.

    `criterion(rss, size)`, lower being better, steers the stepwise and swap searches and picks the
    model whose `rivals` are wanted. Ties go to earlier terms. After `time_limit` seconds the best
    so far is returned. `progress` is called with a fraction that rises to 1.
    """
    one_of("method", method, METHODS)
    from leastwise.solvers.subset_model import Model
    from leastwise.solvers.subset_search import Searcher

    searcher = Searcher(Model(problem), problem.max_size, criterion, time_limit, progress)
    method, proven = searcher.run(method)
    best = tuple(_subset(*holder) for holder in searcher.holders())
    others: list[Subset] = []
    if rivals:
        nearby = {rival.terms: rival for rival in (_subset(*found) for found in searcher.rivals())}
        for subset in best:
            nearby.pop(subset.terms, None)
        others = sorted(nearby.values(), key=lambda rival: criterion(rival.rss, rival.size))
    if progress:
        progress(1.0)
    return Search(best, tuple(others[:_MOST_RIVALS]), method, proven)


def path_coefficients(problem: Problem, subsets: Sequence[Subset]) -> Floats:
    """Return a row of estimates for each model, 0 where absent or aliased."""
    from leastwise.solvers.subset_model import Model

    empty = Model(problem)
    model, columns = empty.copy(), np.array(empty.columns, np.intp)
    estimates = np.zeros((len(subsets), len(problem.noise)))
    for row, subset in zip(estimates, subsets, strict=True):
        if model.fit(subset.terms).aliased_count():
            # Which column is aliased must not depend on the models that came before.
            model = empty.copy().fit(subset.terms)
        row[columns] = model.coefficients()
    return estimates


def _subset(members: Mask, size: int, rss: float) -> Subset:
    return Subset(tuple(members.nonzero()[0].tolist()), size, rss)
