"""Searches that move a term at a time. Each yields its model after every step."""

from collections.abc import Callable, Iterator

import numpy as np

from leastwise.arrays import Floats, Indices
from leastwise.solvers.subsets.fit import SubsetFit
from leastwise.solvers.subsets.records import tied

Criterion = Callable[[float, int], float]


def forward(model: SubsetFit, max_size: int) -> Iterator[SubsetFit]:
    """Add the term that lowers the RSS most per column, until none is left."""
    while True:
        terms, rss, added = model.additions(max_size)
        if not len(terms):
            return
        yield model.add(terms[_first_least(rss + (model.rss - rss) * (1 - 1 / added))])


def backward(model: SubsetFit) -> Iterator[SubsetFit]:
    """Drop the term that raises the RSS least per column, until none is left."""
    while True:
        yield model.shed()
        terms, rss, lost = model.removals()
        if not len(terms):
            return
        per_column = model.rss + (rss - model.rss) / lost
        model.drop(terms[::-1][_first_least(per_column[::-1])])


def stepwise(model: SubsetFit, max_size: int, score: Criterion) -> Iterator[SubsetFit]:
    """Make the addition or removal that lowers the score most, until none does."""
    seen = set()
    while True:
        seen.add(model.members.tobytes())
        leaving, rss, lost = model.removals()
        moves = [
            *_leaders(leaving[::-1], rss[::-1], -lost[::-1]),
            *_leaders(*model.additions(max_size)),
        ]
        scores = [score(rss, model.size + change) for _, rss, change in moves]
        if not moves or not min(scores) < score(model.rss, model.size):
            return
        term, _, change = moves[scores.index(min(scores))]
        size = model.size
        yield model.add(term) if change > 0 else model.drop(term).shed()
        # Under a score that ignores size, rounding alone could lead round in a circle.
        if model.size != size and model.members.tobytes() in seen:
            return


def neighbours(
    model: SubsetFit, max_size: int, breadth: int, bars: Floats | None = None
) -> Iterator[SubsetFit]:
    """Yield the models one addition, removal or swap away, the weakest terms leaving first.

    Of the terms that could enter at one place, only the `breadth` best of each width are tried.
    Models may be passed over if their RSS is above the `bars` of their sizes.
    """
    yield from _extensions(model, max_size, breadth)
    terms, rss, _ = model.removals()
    swapped = None if bars is None else model.swaps()
    for place in np.argsort(rss, kind="stable"):
        term = terms[place]
        if bars is not None and swapped is not None:
            removal_bar, swap_bar = tied(bars[model.size - 1]), tied(bars[model.size])
            if rss[place] * (1 - 1e-7) > removal_bar and swapped[term] > swap_bar:
                continue
        smaller = model.copy().drop(term).shed()
        yield smaller
        yield from _extensions(smaller, max_size, breadth, barred=term)


def _extensions(
    model: SubsetFit, max_size: int, breadth: int, barred: int = -1
) -> Iterator[SubsetFit]:
    terms, rss, added = model.additions(max_size)
    untried = terms != barred
    for _ in range(breadth):
        for term, _, _ in _leaders(terms[untried], rss[untried], added[untried]):
            untried &= terms != term
            yield model.copy().add(term)


def _leaders(terms: Indices, rss: Floats, changes: Indices) -> Iterator[tuple[int, float, int]]:
    """Yield the best move for each change of size: its term, its RSS and that change."""
    for change in sorted(set(changes.tolist())):
        best = _first_least(np.where(changes == change, rss, np.inf))
        yield terms[best], rss[best], change


def _first_least(rss: Floats) -> int:
    return int((rss <= tied(rss[rss.argmin()])).argmax())
