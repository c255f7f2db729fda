"""Subset search: for each size, the set of terms with the least residual sum of squares."""

from leastwise.solvers.subsets.fit import path_coefficients
from leastwise.solvers.subsets.methods import BRIEF, GLANCE, METHODS, THOROUGH, Budget, search
from leastwise.solvers.subsets.problem import Problem, Search, Subset

__all__ = [
    "BRIEF",
    "GLANCE",
    "METHODS",
    "THOROUGH",
    "Budget",
    "Problem",
    "Search",
    "Subset",
    "path_coefficients",
    "search",
]
