"""The saved form of absorbed factors: their levels and effects, and what leverages need."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, cast

import numpy as np
import polars as pl
from scipy import sparse

from leastwise.arrays import Floats, Indices
from leastwise.design.recipe import Recipe
from leastwise.estimators.absorbed.estimator import Absorbing
from leastwise.estimators.absorbed.recipe import AbsorbedRecipe, Factor, Names
from leastwise.estimators.absorbed.row_model import AbsorbedRows
from leastwise.estimators.absorbed.within import WithinGram, WithinProducts
from leastwise.frame.labels import as_labels, comparable
from leastwise.frame.level_index import LevelIndex
from leastwise.model.absent import Absent, require
from leastwise.model.codecs import (
    COUNT,
    FLAG,
    INDICES,
    MASK,
    NUMBER,
    SIZE,
    TEXT,
    VECTOR,
    Codec,
    array,
    demand,
    nullable,
    real,
    record,
    scalar,
    sequence,
    tagged,
)
from leastwise.model.estimate import Estimate
from leastwise.model.row_model import RowModel
from leastwise.moments.gram import Traits
from leastwise.moments.sums import FULL
from leastwise.solvers.absorbed.equations import LevelEquations
from leastwise.tables.source import Kind

# Pairs of levels may be as many as the rows, and only serve leverages.
_MOST_PAIRS = 2**20
_LABELS = {
    "integers": INDICES,
    "unsigned": array("<u8", 1),
    "numbers": VECTOR,
    "truths": MASK,
    "texts": sequence(TEXT),
}


def _write_labels(column: pl.Series) -> Any:
    column = comparable(column) if column.dtype == pl.Boolean else as_labels(column)
    if column.dtype == pl.String:
        return {"texts": column.to_list()}
    kind = {"i": "integers", "u": "unsigned", "f": "numbers", "b": "truths"}
    values = column.to_numpy()
    return {kind[values.dtype.kind]: _LABELS[kind[values.dtype.kind]].write(values)}


def _index(names: tuple[str, ...], columns: tuple[pl.Series, ...]) -> LevelIndex:
    demand(len(names) == len(columns) and len({len(column) for column in columns}) == 1)
    table = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
    demand(table.height and table.n_unique() == table.height)
    return LevelIndex(names, columns)


def _factor(**fields: Any) -> Factor:
    factor = Factor(**fields)
    demand(len(factor.index) == len(factor.weights) == len(factor.effects))
    demand(factor.weights.min() >= 0 and factor.weights.any())
    demand(factor.relation is None or len(factor.relation) == len(factor.index))
    return factor


def _recipe(plain: Recipe, factors: tuple[Factor, ...], order: Names) -> AbsorbedRecipe:
    demand(plain.formula.intercept and not plain.formula.absorbed and factors)
    demand(sorted(order) == sorted(factor.index.names for factor in factors))
    demand(len({factor.relation is None for factor in factors}) == 1)
    for factor in factors:
        demand(factor.effects.shape[1] == len(plain.names))
        for name, column in zip(factor.index.names, factor.index.columns, strict=True):
            demand((plain.kinds[name] is Kind.NUMBER) == column.dtype.is_numeric())
    return AbsorbedRecipe.of(plain, factors, order)


def absorbed_recipe(plain: Codec) -> Codec:
    read = tagged({kind: (object, codec) for kind, codec in _LABELS.items()}).read
    labels = Codec(_write_labels, lambda saved: pl.Series(read(saved)))
    factor = record(
        _factor,
        levels=record(
            _index, columns=sequence(TEXT).named("names"), values=sequence(labels).named("columns")
        ).named("index"),
        weights=VECTOR,
        effects=real(2),
        relation=nullable(VECTOR),
    )
    return record(_recipe, plain=plain, factors=sequence(factor), order=sequence(sequence(TEXT)))


@dataclass(frozen=True)
class _Pairs:
    """The weight in each pair of two factors' levels that occurs."""

    wide: Indices
    narrow: Indices
    weights: Floats


@dataclass(frozen=True)
class Within:
    """The saved form of `AbsorbedRows` and `WithinProducts`."""

    gram: WithinGram
    pairs: tuple[_Pairs, ...] | None

    @classmethod
    def of(cls, rows: RowModel | Absent) -> "Within | None":
        if not isinstance(rows, AbsorbedRows):
            return None
        equations = rows.equations
        if equations is None or not equations.has_leverages:
            return cls(rows.gram, None)
        if sum(table.size for table in equations.pairs.values()) > _MOST_PAIRS:
            return cls(rows.gram, None)
        tables = (sparse.coo_array(table) for _, table in sorted(equations.pairs.items()))
        return cls(rows.gram, tuple(_Pairs(one.row, one.col, one.data) for one in tables))

    def restore(self, estimate: Estimate) -> Estimate:
        recipe, gram = cast(AbsorbedRecipe, estimate.recipe), self.gram
        size = len(recipe.names) + 1
        demand(gram.values.shape == (size, size) and len(gram.stored_norms) == size)
        demand(all(len(values) == size for values in vars(gram.traits).values()))
        row_model = AbsorbedRows(
            estimate.coefficients,
            require(estimate.likelihood, "absorbing"),
            gram=gram,
            equations=self._equations([factor.weights for factor in recipe.factors]),
            estimator=Absorbing(),
        )
        return replace(estimate, cross_products=WithinProducts(recipe, gram), row_model=row_model)

    def _equations(self, weights: list[Floats]) -> LevelEquations | None:
        if self.pairs is None:
            return None
        pairs = {}
        for (i, j), one in zip(combinations(range(len(weights)), 2), self.pairs, strict=True):
            shape = len(weights[i]), len(weights[j])
            pairs[i, j] = sparse.csr_array((one.weights, (one.wide, one.narrow)), shape)
            demand(np.allclose(pairs[i, j].sum(axis=1), weights[i], 1e-9, 0))
            demand(np.allclose(pairs[i, j].sum(axis=0), weights[j], 1e-9, 0))
        return LevelEquations(weights, pairs)


_TRAITS = record(
    Traits, shift=VECTOR, resolution=VECTOR, whole=MASK, computed=MASK, rounded=MASK, drift=VECTOR
)
_GRAM = record(
    lambda **fields: WithinGram(intercept=False, **fields),
    values=real(2),
    traits=_TRAITS,
    n=COUNT,
    weight=SIZE,
    log_weights=NUMBER,
    precision=scalar(int, holds=range(FULL + 1).__contains__),
    rounding=SIZE,
    weighted=FLAG,
    stored_norms=VECTOR,
)
_CODES = array("<i4", 1)
_PAIRS = record(_Pairs, wide=_CODES, narrow=_CODES, weights=VECTOR)
WITHIN = record(Within, gram=_GRAM, pairs=nullable(sequence(_PAIRS)))
