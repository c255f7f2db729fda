"""How the columns relate to each other: correlations and variance inflation."""

from dataclasses import replace

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.estimators.model import Model
from leastwise.inference.results import frame, ratio
from leastwise.moments.factorisation import factorise
from leastwise.moments.gram import Gram
from leastwise.moments.sums import FULL


def correlations(model: Model) -> pl.DataFrame:
    recipe, gram = _with_intercept(model)
    products = gram.centred()[:-1, :-1]
    lengths = np.sqrt(products.diagonal())
    matrix = ratio(ratio(products, lengths), lengths[:, None]).clip(-1, 1)
    np.fill_diagonal(matrix, ratio(lengths, lengths))
    names = recipe.names[1:]
    headers = ["`term`" if name == "term" else name for name in names]
    return frame(
        {"term": pl.Series(names, dtype=pl.String), **dict(zip(headers, matrix, strict=True))}
    )


def variance_inflation(model: Model) -> pl.DataFrame:
    """Fox and Monette's generalised VIF; null for a term in an exact collinearity."""
    recipe, gram = _with_intercept(model)
    factors = factorise(replace(gram, precision=FULL))
    combinations, aliased = factors.combinations.high[:-1, :-1], factors.aliased[:-1]
    whitener = combinations[:, ~aliased] / np.sqrt(factors.squares[:-1][~aliased])
    shares = np.abs(combinations[:, aliased]) * gram.norms()[:-1, None]
    entangled = (shares > 1e-7 * shares.max(axis=0, initial=0.0)).any(axis=1)
    terms = recipe.layout.terms
    estimated = [[column for column in term.columns if not aliased[column]] for term in terms]
    inflation = [
        _inflation(gram, whitener, columns)
        if columns and not entangled[term.columns].any()
        else np.nan
        for term, columns in zip(terms, estimated, strict=True)
    ]
    return frame(
        {
            "term": pl.Series([term.label for term in terms], dtype=pl.String),
            "vif": np.array(inflation),
            "df": np.array([len(columns) for columns in estimated], np.int64),
        }
    )


def _inflation(gram: Gram, whitener: Floats, columns: list[int]) -> float:
    """The volume of the term's confidence region, against that with no other terms."""
    alone = factorise(replace(gram.take(np.array([0, *columns, len(gram) - 1])), precision=FULL))
    among_others = np.diagonal(np.linalg.qr(whitener[columns].T, mode="r"))
    return float(np.exp(min(np.log(alone.squares[1:-1] * among_others**2).sum(), 700.0)))


def _with_intercept(model: Model) -> tuple[Recipe, Gram]:
    """Both measures are about deviations from the mean, whether or not the model fits one."""
    recipe = model.recipe.with_intercept()
    return recipe, recipe.gram(model.moments, weighted=model.options.weights is not None)
