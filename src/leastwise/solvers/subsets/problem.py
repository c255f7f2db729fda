"""What a subset search is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.arrays import Floats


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
    terms: Sequence[Sequence[int]]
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
class SearchResult:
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
