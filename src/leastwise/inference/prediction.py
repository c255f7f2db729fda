"""Predictions for new rows, with their intervals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.design.rows import RowFilter, Rows, as_numbers
from leastwise.errors import LeastwiseError, fraction, one_of
from leastwise.estimators.model import Covariance, Model
from leastwise.inference.predictor import Predictor
from leastwise.inference.response import way_back
from leastwise.inference.results import frame, ratio, t_quantile
from leastwise.inference.training_range import TrainingRange
from leastwise.moments.columns import Columns, Combinations
from leastwise.passes.runner import Runner
from leastwise.tables.source import Batch, Kind, Source, Table


@dataclass(frozen=True)
class Means:
    """A model's mean on any columns, with its variance and leverage. NaN where undetermined."""

    predictor: Predictor
    whitener: Combinations
    spread: Covariance | None

    @classmethod
    def of(cls, model: Model, spread: Covariance | None) -> "Means":
        predictor = Predictor.of(model.recipe, model.moments, model.gram, model.solution)
        return cls(predictor, model.combinations(model.solution.whitener), spread)

    def __call__(self, columns: Columns) -> tuple[Floats, Floats, Floats]:
        """The columns' response must be zero, less any offset."""
        means = 0.0 - self.predictor.residuals(columns)
        variances, leverages = np.full((2, len(columns)), np.nan)
        for rows, coordinates in columns.products(self.whitener):
            leverages[rows] = np.einsum("ij,ij->j", coordinates, coordinates)
            if self.spread is not None:
                variances[rows] = self.spread.variances(coordinates.T)
        variances[np.isnan(means)] = np.nan
        return means, variances, leverages


@dataclass(frozen=True)
class Forecast:
    """Gives the predictions for one batch: a row for each of its rows."""

    recipe: Recipe
    means: Means
    region: TrainingRange
    back: Callable[[Floats], Floats]
    reach: float | None
    """Standard errors either side, if there is an interval."""
    scatter: float
    """The variance of a new row of weight 1 about its mean; 0 for an interval of the mean."""
    weights: str | None

    def stream(self, source: Source, runner: Runner) -> Iterator[pl.DataFrame]:
        """Yield the predictions batch by batch, and at least one table."""
        tables = runner.stream(self._read(source), self, self.recipe.layout.response)
        names = ["prediction", *(["low", "high"] if self.reach is not None else [])]
        empty = pl.DataFrame(schema=dict.fromkeys(names, pl.Float64) | {"extrapolated": pl.Boolean})
        yield next(tables, empty)
        yield from tables

    def _read(self, source: Source) -> Table:
        """Read new data's columns as the model knows them."""
        wanted = {name: self.recipe.kinds[name] for name in self.recipe.formula.predictors}
        if self.weights is not None:
            if source.match(self.weights) is None:
                raise LeastwiseError(
                    f"a weighted fit's prediction interval needs each new row's weight: add the "
                    f"column {self.weights!r} to {source.name}."
                )
            wanted[self.weights] = Kind.NUMBER
        return source.read_like(
            wanted or {source.columns[0]: Kind.VERBATIM}, self.recipe.conventions
        )

    def __call__(self, batch: Batch) -> pl.DataFrame:
        rows = RowFilter(tuple(self.recipe.formula.predictors))(batch)
        columns = self.recipe.columns(rows, self.means.whitener.precise, response=False)
        means, variances, leverages = self.means(columns)
        values = {"prediction": means}
        if self.reach is not None:
            margins = self.reach * np.sqrt(variances + ratio(self.scatter, self._weights(rows)))
            values |= {"low": means - margins, "high": means + margins}
        values = {name: self.back(column) for name, column in values.items()}
        values["extrapolated"] = np.where(
            np.isnan(means), 1.0, self.region.excludes(rows, leverages)
        )
        whole = np.full((len(values), batch.frame.height), np.nan)
        whole[:, rows.positions - batch.start] = list(values.values())
        whole[np.isinf(whole)] = np.nan
        table = frame(dict(zip(values, whole, strict=True)))
        return table.with_columns(table["extrapolated"].cast(pl.Boolean))

    def _weights(self, rows: Rows) -> Floats | float:
        if self.weights is None:
            return 1.0
        RowFilter((self.weights,), self.weights)(rows.batch)  # refuses a negative weight
        return as_numbers(rows.series(self.weights))


def forecast(
    model: Model,
    region: Callable[[], TrainingRange],
    interval: str | None,
    level: float,
    scale: str,
) -> Forecast:
    one_of("interval", interval, (None, "confidence", "prediction"))
    fraction("level", level)
    if interval is None and level != 0.95:
        raise LeastwiseError('level only applies with interval="confidence" or "prediction".')
    back = way_back(model.recipe.formula.response, scale)
    if interval == "prediction" and model.options.loss != "squared":
        raise LeastwiseError(
            f"a {model.options.loss} fit assumes no shape for the scatter, so it has no prediction "
            f"interval. Use two fits with loss='quantile', at {(1 - level) / 2:g} and "
            f"{(1 + level) / 2:g}."
        )
    spread = model.require_covariance("an interval") if interval else None
    new_rows = interval == "prediction"
    return Forecast(
        model.recipe,
        Means.of(model, spread),
        region(),
        back,
        reach=None if spread is None else t_quantile(level, spread.df),
        scatter=model.solution.variance if new_rows else 0.0,
        weights=model.options.weights if new_rows else None,
    )


def with_inputs(source: Source, predictions: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Put the source's own columns, as they were written, before each row's prediction."""
    inputs = source.read(dict.fromkeys(source.columns, Kind.VERBATIM)).batches()
    waiting = pl.DataFrame(schema=dict.fromkeys(source.columns, pl.String))
    for table in predictions:
        while waiting.height < table.height:
            more = next(inputs).frame
            waiting = pl.concat([waiting, more]) if waiting.height else more
        added = [column.alias(_unused(column.name, source.columns)) for column in table]
        yield waiting.head(table.height).hstack(added)
        waiting = waiting.slice(table.height)


def _unused(name: str, taken: Sequence[str]) -> str:
    return _unused(f"model_{name}", taken) if name in taken else name
