"""Reading the rows that a model is to be tried on, and writing its answers beside them."""

from collections.abc import Collection, Iterator, Mapping

import polars as pl

from leastwise.design.recipe import Recipe
from leastwise.tables.source import Conventions, Kind, Source, Table


def read_predictors(
    source: Source,
    recipe: Recipe,
    further: Mapping[str, Kind] | None = None,
    conventions: Mapping[str, Conventions] | None = None,
) -> Table:
    """Read new data's columns as the model knows them, and any further ones."""
    wanted = {name: recipe.kinds[name] for name in recipe.formula.predictors} | dict(further or {})
    known = {**(conventions or {}), **recipe.conventions}
    return recipe.with_lags(source).read(wanted or {source.columns[0]: Kind.VERBATIM}, known)


def with_inputs(source: Source, predictions: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Put the source's own columns, as they were written, before each row's prediction."""
    inputs = source.read(dict.fromkeys(source.columns, Kind.VERBATIM)).batches()
    waiting = pl.DataFrame(schema=dict.fromkeys(source.columns, pl.String))
    for table in predictions:
        while waiting.height < table.height:
            more = next(inputs).frame
            waiting = pl.concat([waiting, more]) if waiting.height else more
        yield _joined(waiting.head(table.height), table)
        waiting = waiting.slice(table.height)


def beside(first: Iterator[pl.DataFrame], second: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Join two streams of the same batches."""
    return (_joined(*pair) for pair in zip(first, second, strict=True))


def _joined(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    own, taken = set(first.columns), {*first.columns, *second.columns}
    added = []
    for column in second:
        taken.add(name := unused_name(column.name, taken) if column.name in own else column.name)
        added.append(column.alias(name))
    return first.hstack(added)


def unused_name(name: str, taken: Collection[str]) -> str:
    return unused_name(f"model_{name}", taken) if name in taken else name
