"""Subset search: for each size, the set of terms with the least residual sum of squares."""

from leastwise.solvers.subsets.fit import path_coefficients
from leastwise.solvers.subsets.methods import (
    LARGE_BUDGET,
    MEDIUM_BUDGET,
    METHODS,
    SMALL_BUDGET,
    Budget,
    search,
)
from leastwise.solvers.subsets.problem import Problem, SearchResult, Subset

__all__ = [
    "LARGE_BUDGET",
    "MEDIUM_BUDGET",
    "METHODS",
    "SMALL_BUDGET",
    "Budget",
    "Problem",
    "SearchResult",
    "Subset",
    "path_coefficients",
    "search",
]
