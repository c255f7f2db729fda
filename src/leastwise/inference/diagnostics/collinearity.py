"""How the columns relate to each other: correlations and variance inflation.

With absorbed factors, the columns are what those leave.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Indices
from leastwise.design.layout import TermLayout
from leastwise.design.recipe import Recipe
from leastwise.formula.syntax import names_in
from leastwise.model.absent import Absent, optional, require
from leastwise.model.coefficients import entangled
from leastwise.model.cross_products import CrossProducts
from leastwise.model.estimate import Estimate
from leastwise.moments.factorisation import factorise
from leastwise.moments.gram import Gram
from leastwise.moments.sums import FULL
from leastwise.results import frame, ratio

_WHAT = "comparing the columns with each other"


def cross_products_of(estimate: Estimate) -> CrossProducts:
    return require(estimate.fixed.cross_products, _WHAT)


def as_correlations(covariances: Floats) -> Floats:
    """NaN for a column that does not vary."""
    lengths = np.sqrt(covariances.diagonal().clip(0))
    matrix: Floats = ratio(ratio(covariances, lengths), lengths[:, None]).clip(-1, 1)
    np.fill_diagonal(matrix, ratio(lengths, lengths))
    return matrix


def correlations(estimate: Estimate) -> pl.DataFrame:
    products = cross_products_of(estimate)
    if (square := optional(products.with_intercept())) is not None:
        names, covariances = square[0].names[1:], square[1].centred()[:-1, :-1]
    else:
        columns = np.arange(estimate.recipe.formula.intercept, len(estimate.recipe.names))
        names, covariances = estimate.recipe.names[columns[0] :], products.covariances(columns)
    matrix = as_correlations(covariances)
    headers = ["`term`" if name == "term" else name for name in names]
    return frame(
        {"term": pl.Series(names, dtype=pl.String), **dict(zip(headers, matrix, strict=True))}
    )


def variance_inflation(estimate: Estimate) -> pl.DataFrame:
    """Fox and Monette's generalised VIF; null for a term in an exact collinearity."""
    recipe, gram = _with_intercept(estimate)
    terms = recipe.layout.terms
    inflation, df = _inflations(gram, [term.columns for term in terms])
    labels = pl.Series([term.label for term in terms], dtype=pl.String)
    return frame({"term": labels, "vif": inflation, "df": df})


def overlap_of_variables(estimate: Estimate) -> dict[str, float]:
    """Return each variable's VIF for a degree of freedom, among the others.

    A power always overlaps its base, and an interaction its margins, to no harm. So a variable's
    own terms count as one, and interactions are left out.
    """
    if isinstance(estimate.gram, Absent):
        return {}
    recipe, gram = _with_intercept(estimate)
    owned: dict[tuple[str, ...], list[TermLayout]] = {}
    for term in recipe.layout.terms:
        owned.setdefault(tuple(sorted(names_in(*term.variables))), []).append(term)
    alone = {names[0] for names in owned if len(names) == 1}
    sets = [own for names, own in owned.items() if len(names) == 1 or alone.isdisjoint(names)]
    columns = [[column for term in own for column in term.columns] for own in sets]
    edges = np.cumsum([1, *map(len, columns)]).tolist()
    kept = gram.take(np.array([0, *chain(*columns), len(gram) - 1]))
    inflation, df = _inflations(kept, list(map(range, edges, edges[1:])))
    names = (", ".join(term.label for term in own) for own in sets)
    return dict(zip(names, (inflation ** (1 / np.maximum(df, 1))).tolist(), strict=True))


def _inflations(gram: Gram, sets: Sequence[range]) -> tuple[Floats, Indices]:
    """Return the VIF of each set of columns, and how many of them are estimated."""
    factors = factorise(replace(gram, precision=FULL))
    combinations, aliased = factors.combinations.high[:-1, :-1], factors.aliased[:-1]
    whitener = combinations[:, ~aliased] / np.sqrt(factors.squares[:-1][~aliased])
    related = entangled(combinations[:, aliased], gram.norms[:-1])
    estimated = [[column for column in own if not aliased[column]] for own in sets]
    inflation = [
        _inflation(gram, whitener, columns) if columns and not related[own].any() else np.nan
        for own, columns in zip(sets, estimated, strict=True)
    ]
    return np.array(inflation), np.array([len(columns) for columns in estimated], np.intp)


def _inflation(gram: Gram, whitener: Floats, columns: list[int]) -> float:
    """The volume of the term's confidence region, against that with no other terms."""
    alone = factorise(replace(gram.take(np.array([0, *columns, len(gram) - 1])), precision=FULL))
    among_others = np.diagonal(np.linalg.qr(whitener[columns].T, mode="r"))
    return float(np.exp(min(np.log(alone.squares[1:-1] * among_others**2).sum(), 700.0)))


def _with_intercept(estimate: Estimate) -> tuple[Recipe, Gram]:
    """Both measures are about deviations from the mean, whether or not the model fits one."""
    return require(cross_products_of(estimate).with_intercept(), _WHAT)
