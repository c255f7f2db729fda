"""What whole terms add to a model: the analysis of variance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.errors import LeastwiseError, listed, one_of
from leastwise.estimators.model import Covariance, Model
from leastwise.inference.results import f_tail, frame
from leastwise.inference.wald import wald
from leastwise.moments import double_double as dd
from leastwise.moments.factorisation import factorise
from leastwise.moments.gram import Gram
from leastwise.moments.sums import FULL


@dataclass(frozen=True)
class Contribution:
    df: int
    sum_sq: float
    f: float


def anova(model: Model, kind: int) -> pl.DataFrame:
    one_of("type", kind, (1, 2, 3))
    instead = "" if model.spread is None else "Use test(terms=[...])."
    model.require_least_squares("an analysis of variance", instead)
    spread = model.require_covariance("an analysis of variance")
    classical = spread.name == "classical"
    if kind == 1 and not classical:
        raise LeastwiseError(f"type 1 has no form under {spread.name} errors; use type=2.")
    if kind == 3 and model.solution.aliased.any():
        names = model.recipe.names_of(model.solution.aliased)
        raise LeastwiseError(
            f"type 3 is undefined with an empty cell or an aliased column ({listed(names)}). "
            "Use type 2."
        )
    rows = _sequential(model, spread) if kind == 1 else _marginal(model, spread, kind)
    solution = model.solution
    squares = np.array([*(row.sum_sq for row in rows), solution.rss])
    return frame(
        {
            "term": [*(term.label for term in model.recipe.layout.terms), "Residuals"],
            "df": [*(row.df for row in rows), spread.df],
            "sum_sq": squares if classical else squares * np.nan,
            "f": np.array([*(row.f for row in rows), np.nan]),
            "p_value": np.array([*(f_tail(row.f, row.df, spread.df) for row in rows), np.nan]),
        }
    )


def contribution(
    model: Model, recipe: Recipe, gram: Gram, tested: Sequence[int], later: Sequence[int] = ()
) -> Contribution:
    """Measure what some columns add to all others but the `later` ones.

    `recipe` may code the model's raw columns in another way, and `gram` is then in that coding.
    """
    spread = model.require_covariance("a test")
    response = len(gram) - 1
    earlier = np.setdiff1d(np.arange(response), [*tested, *later])
    order = np.array([*earlier, *tested, *later, response], np.intp)
    # The fit has already settled that these moments are precise enough.
    factors = factorise(replace(gram.take(order), precision=FULL))
    found = np.flatnonzero(~factors.aliased[:-1])[::-1]
    found = found[found >= len(earlier)]
    given = int(np.count_nonzero(found >= len(earlier) + len(tested)))
    if given == len(found):
        return Contribution(0, math.nan, math.nan)
    lengths = np.sqrt(factors.squares[found])
    effects = factors.products[found] / lengths
    directions: Floats = np.empty((len(found), 0))
    if not isinstance(spread.matrix, float) or not model.is_least_squares:
        vectors = (factors.combinations[:, found] * (1 / lengths))[np.argsort(order)]
        whitener = model.combinations(model.solution.whitener).coefficients
        directions = model.moments.inner(
            recipe.layout.coding.on_raw(dd.extended(vectors)), whitener
        )
        effects = effects if model.is_least_squares else directions @ model.solution.effects
    f = wald(spread, directions, effects, given)
    return Contribution(len(found) - given, math.fsum(effects[given:] ** 2), f)


def _sequential(model: Model, spread: Covariance) -> list[Contribution]:
    solution = model.solution
    rows = []
    for term in model.recipe.layout.terms:
        effects = solution.effects[np.isin(solution.kept, term.columns)]
        if len(effects):
            f = wald(spread, np.empty((len(effects), 0)), effects)
            rows.append(Contribution(len(effects), math.fsum(effects**2), f))
        else:
            rows.append(Contribution(0, math.nan, math.nan))
    return rows


def _marginal(model: Model, spread: Covariance, kind: int) -> list[Contribution]:
    recipe = model.recipe.recoded("sum") if kind == 3 else model.recipe
    with_factors = [term for term in recipe.layout.terms if term.factors]
    # If a factor stands in for the intercept, dropping it must not leave the others' base levels
    # at zero, which would make the answer depend on their coding.
    if len(with_factors) > 1 and len(with_factors[0].variables) == 1:
        recipe = recipe.with_intercept()
    gram = recipe.gram(model.moments, weighted=model.options.weights is not None)
    terms = recipe.layout.terms
    rows = []
    for term in terms:
        containing = [other for other in terms if set(other.variables) > set(term.variables)]
        later = [column for other in containing for column in other.columns] if kind == 2 else []
        rows.append(contribution(model, recipe, gram, term.columns, later))
    return rows
