"""A recipe's terms as the arrays that a subset search works on."""

import math
from collections.abc import Sequence

import numpy as np

from leastwise.arrays import Floats, unit_diagonal
from leastwise.design.layout import find_term
from leastwise.design.recipe import Recipe
from leastwise.model.covariance import root_of
from leastwise.moments import double_double as dd
from leastwise.moments.factorisation import factorise
from leastwise.moments.gram import Gram
from leastwise.solvers.subsets import Problem
from leastwise.solvers.wide_table import WideTable


def problem_of(
    recipe: Recipe, columns: Gram | WideTable, kept_terms: Sequence[str], max_size: int | None
) -> Problem:
    """A kept term brings its margins. By default, columns are at most half the rows."""
    first, needs = int(columns.intercept), recipe.margins
    kept = {find_term(recipe.layout, name) for name in kept_terms}
    keep = frozenset(kept.union(*(needs[index] for index in kept)))
    if isinstance(columns, WideTable):
        factor, noise = columns.factor()
    else:
        factor, noise = (_rough_factor if len(columns) > columns.n else _exact_factor)(columns)
    spans = (term.columns for term in recipe.layout.terms)
    terms = tuple(range(span.start - first, span.stop - first) for span in spans)
    most = max_size
    if most is None:
        most = max((columns.n - first) // 2, sum(len(terms[index]) for index in keep))
    return Problem(factor, noise, terms, needs, keep, min(most, most_columns(columns)))


def most_columns(columns: Gram | WideTable) -> int:
    """Return the most columns that leave a residual."""
    return max(columns.n - columns.intercept - 1, 0)


def _exact_factor(gram: Gram) -> tuple[Floats, Floats]:
    """Return the triangular factor without the intercept, and each column's rounding."""
    factors, first = factorise(gram), int(gram.intercept)
    kept = np.flatnonzero(~factors.aliased[:-1])[first:]
    combinations = factors.combinations if gram.precision else factors.combinations.high
    rows = dd.rounded(gram.times(combinations[:, kept])) / np.sqrt(factors.squares[kept])
    last = np.append(np.zeros(len(gram) - 1), math.sqrt(factors.squares[-1]))
    own = gram.traits.resolution * gram.norms
    noise = np.where(factors.aliased, own @ np.abs(factors.combinations.high), own)
    return np.vstack([rows.T, last])[:, first:], noise[first:-1]


def _rough_factor(gram: Gram) -> tuple[Floats, Floats]:
    """With more columns than rows, most are aliased in any order, so pivot rather than prove."""
    centred = gram.centred()
    lengths = np.sqrt(centred.diagonal())
    root = root_of(unit_diagonal(centred, lengths), 1e-13)
    factor = root if len(root) else np.zeros((1, len(centred)))
    return factor * lengths, 1e-6 * lengths[:-1]
