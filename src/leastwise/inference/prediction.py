"""Predictions for new rows, with their intervals."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.recipe import Recipe
from leastwise.design.response import way_back
from leastwise.errors import LeastwiseError, counted, listed
from leastwise.frame.levels import UnseenLevel
from leastwise.frame.rows import RowFilter, Rows, as_numbers, count_gaps
from leastwise.inference.scatter import Scatter
from leastwise.model.absent import Absent, optional, require
from leastwise.model.covariance import Covariance
from leastwise.model.estimate import Estimate
from leastwise.model.model import Model
from leastwise.model.predictor import Predictor
from leastwise.model.training_range import TrainingRange
from leastwise.model.whitening import LevelLeverages
from leastwise.moments.columns import Columns, Combinations
from leastwise.passes.runner import Runner
from leastwise.results import frame, ratio, t_quantile
from leastwise.tables.source import Batch, Kind, Source, Table

_UNDETERMINED = "a level, or a combination of values, on which the training rows say nothing"


@dataclass
class Unpredicted:
    """Counts the rows that get no prediction, as they go by."""

    refuse_all: bool = False
    rows: int = 0
    count: int = 0
    causes: Counter[str] = field(default_factory=Counter)

    def add(self, predictions: pl.DataFrame, causes: Counter[str]) -> None:
        self.rows += predictions.height
        self.count += predictions["prediction"].null_count()
        self.causes += causes

    def why(self) -> str:
        return f"{listed([f'{count:,} with {why}' for why, count in self.causes.most_common()])}."

    def notes(self) -> tuple[str, ...]:
        told = f"{self.count:,} of {counted(self.rows, 'row')} could not be predicted: {self.why()}"
        return (told,) if self.count else ()


@dataclass(frozen=True)
class PredictionTask:
    """Gives the predictions for one batch: a row for each of its rows."""

    predictor: Predictor
    whitener: Combinations | None
    training_range: TrainingRange
    interval: str | None
    level: float
    covariance: Covariance | None
    scatter: Scatter | None
    """In place of the covariance, for a prediction interval that assumes no normal errors."""
    weights: str | None
    factors: LevelLeverages | None
    """The variance that absorbed levels add to a mean, for a scatter of 1."""
    back: Callable[[Floats], Floats] = np.positive
    ends_back: Callable[[Floats], Floats] = np.positive
    """For the ends of an interval."""
    ceiling: float = np.inf
    """On the model's scale. An interval follows its prediction down to it."""

    @classmethod
    def of(
        cls,
        model: Model,
        training_range: TrainingRange,
        interval: str | None,
        level: float,
        unseen: str,
        scatter: Scatter | None = None,
    ) -> "PredictionTask":
        """Return one for the model's own scale."""
        estimate, basis = model.estimate, optional(model.estimate.basis)
        covariance = (
            require(estimate.covariance, "an interval") if interval and not scatter else None
        )
        return cls(
            estimate.predictor.taking_unseen(unseen, training_range.require_counts),
            None if basis is None else estimate.coefficients.on_rows(basis.whitener),
            training_range,
            interval,
            level,
            covariance,
            scatter,
            model.options.weights if interval == "prediction" else None,
            None if covariance is None else _variances_of_levels(estimate, covariance),
        )

    def read(self, source: Source) -> Table:
        return read_predictors(source, self.predictor.recipe, self.weights)

    def stream(
        self, table: Table, runner: Runner, unpredicted: Unpredicted
    ) -> Iterator[pl.DataFrame]:
        """Yield the predictions batch by batch, and at least one table."""
        for predictions, causes in runner.stream(
            table, self, self.predictor.recipe.layout.response
        ):
            unpredicted.add(predictions, causes)
            yield predictions
        if not unpredicted.rows:
            yield pl.DataFrame(
                schema=dict.fromkeys(self._names, pl.Float64) | {"extrapolated": pl.Boolean}
            )
        elif unpredicted.refuse_all and unpredicted.count == unpredicted.rows:
            raise LeastwiseError(f"no row can be predicted: {unpredicted.why()}")

    def __call__(self, batch: Batch) -> tuple[pl.DataFrame, Counter[str]]:
        """Also count the causes of the rows that have no prediction."""
        recipe = self.predictor.recipe
        needed = recipe.row_filter(recipe.formula.predictors)
        rows = needed(batch)
        try:
            columns = self.predictor.columns(rows, response=False)
        except UnseenLevel as failure:
            advice = 'To go on, give unseen="null" or unseen="average".'
            raise UnseenLevel(f"{failure} {advice}") from None
        means = 0.0 - self.predictor.residuals(columns)
        leverages, variances, degrees = self._uncertainty(columns)
        means = np.minimum(means, self.ceiling)
        values = {"prediction": self.back(means)}
        if self.interval is not None:
            errors, below, above = self._reach(rows, means, leverages, variances, degrees)
            ends = self.ends_back(means + below * errors), self.ends_back(means + above * errors)
            values |= {"low": np.minimum(*ends), "high": np.maximum(*ends)}
            values["std_error"] = errors if self.back is np.positive else errors * np.nan
        outside = self.training_range.excludes(rows, leverages) | recipe.has_new_level(rows)
        values["extrapolated"] = np.where(np.isnan(means), 1, outside)
        names = [*self._names, "extrapolated"]
        whole = rows.scattered([values[name] for name in names])
        whole[np.isinf(whole)] = np.nan
        table = frame(dict(zip(names, whole, strict=True)))
        causes = Counter({_UNDETERMINED: int(np.count_nonzero(~np.isfinite(values["prediction"])))})
        gaps = count_gaps(needed.required, Rows(batch)) if rows.incomplete else {}
        causes.update({f"a gap in {name!r}": count for name, count in gaps.items()})
        return table.with_columns(table["extrapolated"].cast(pl.Boolean)), causes

    def _reach(
        self, rows: Rows, means: Floats, leverages: Floats, variances: Floats, degrees: Floats
    ) -> tuple[Floats, Any, Any]:
        """Return each row's scale, and how many of those the interval reaches down and up."""
        if self.scatter is not None:
            # Held-out rows show the estimates' own error only within the training range.
            beyond = np.maximum((1 + leverages) / (1 + self.training_range.leverage), 1.0)
            sizes = self.scatter.sizes(rows, means) * np.sqrt(ratio(beyond, self._weights(rows)))
            return sizes, *self.scatter.tails(self.level)
        if self.interval == "prediction" and self.covariance is not None:
            variances = variances + ratio(self.covariance.scatter, self._weights(rows))
        reach = t_quantile(self.level, degrees)
        return np.where(np.isnan(means), np.nan, np.sqrt(variances)), -reach, reach

    @property
    def _names(self) -> list[str]:
        ends = [] if self.interval is None else ["low", "high"]
        return ["prediction", *ends, *(["std_error"] if self.interval == "confidence" else [])]

    def _uncertainty(self, columns: Columns) -> Floats:
        """Return each row's leverage, and its mean's variance and degrees of freedom."""
        leverages, variances, degrees = found = np.zeros((3, len(columns)))
        for rows, coordinates in columns.products(self.whitener) if self.whitener else ():
            leverages[rows] = np.einsum("ij,ij->j", coordinates, coordinates)
            if self.covariance is not None:
                variances[rows] = self.covariance.variances(coordinates.T)
                if self.factors is not None:
                    variances[rows] += self.covariance.variance * self.factors(columns, rows)
                degrees[rows] = self.covariance.degrees(coordinates.T)
        return found

    def _weights(self, rows: Rows) -> Floats | float:
        if self.weights is None:
            return 1.0
        RowFilter((self.weights,), self.weights)(rows.batch)  # refuses a negative weight
        return as_numbers(rows.series(self.weights))


def read_predictors(source: Source, recipe: Recipe, weights: str | None = None) -> Table:
    """Read new data's columns as the model knows them."""
    wanted = {name: recipe.kinds[name] for name in recipe.formula.predictors}
    if weights is not None:
        if source.match(weights) is None:
            raise LeastwiseError(
                f"a weighted fit's prediction interval needs each new row's weight: add the "
                f"column {weights!r} to {source.name}."
            )
        wanted[weights] = Kind.NUMBER
    return source.read(wanted or {source.columns[0]: Kind.VERBATIM}, recipe.conventions)


def _variances_of_levels(estimate: Estimate, covariance: Covariance) -> LevelLeverages | None:
    if estimate.recipe.absorbed and not covariance.spherical:
        raise LeastwiseError(
            f"under {covariance.name} errors an absorbed level's effect has no error, so a mean "
            'has no interval. Use interval="prediction", or contrasts, or classical errors.'
        )
    return None if isinstance(estimate.row_model, Absent) else estimate.row_model.level_leverages()


def with_inputs(source: Source, predictions: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Put the source's own columns, as they were written, before each row's prediction."""
    inputs = source.read(dict.fromkeys(source.columns, Kind.VERBATIM)).batches()
    waiting = pl.DataFrame(schema=dict.fromkeys(source.columns, pl.String))
    for table in predictions:
        while waiting.height < table.height:
            more = next(inputs).frame
            waiting = pl.concat([waiting, more]) if waiting.height else more
        added = [column.alias(unused_name(column.name, source.columns)) for column in table]
        yield waiting.head(table.height).hstack(added)
        waiting = waiting.slice(table.height)


def unused_name(name: str, taken: Sequence[str]) -> str:
    return unused_name(f"model_{name}", taken) if name in taken else name


def point_predictions(
    estimate: Estimate, counts: Callable[[], Mapping[str, Floats]], source: Source
) -> Floats:
    """Return a number in the response's units for each complete row, as scikit-learn expects.

    An aliased estimate counts as 0, and a level that the fit never saw as the average one.
    """
    predictor = replace(estimate.predictor, relations=None, unseen=None)
    recipe, predictor = predictor.recipe, predictor.taking_unseen("average", counts)
    needed = recipe.row_filter(recipe.formula.predictors)

    def predicted(batch: Batch) -> Floats:
        rows = needed(batch)
        return rows.scattered(predictor.predictions(rows))

    table = recipe.read(source, recipe.formula.predictors)
    values = Runner().stream(table, predicted, recipe.layout.response)
    return way_back(recipe.formula.response, "original")(np.concatenate([[], *values]))
