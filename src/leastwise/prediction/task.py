"""Predictions for new rows, with their intervals."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.response import way_back
from leastwise.design.weighting import weighed
from leastwise.errors import LeastwiseError, counted, listed
from leastwise.frame.levels import UnseenLevel
from leastwise.frame.rows import RowFilter, Rows, as_numbers, count_gaps
from leastwise.inference.new_rows import read_predictors
from leastwise.model.absent import NOT_GIVEN, Absent, optional, require
from leastwise.model.covariance import Covariance
from leastwise.model.estimate import Estimate
from leastwise.model.model import Model
from leastwise.model.outlook import Outlook
from leastwise.model.predictor import Predictor
from leastwise.model.random_effects import RandomEffects, unknown_of
from leastwise.model.row_model import RowModel
from leastwise.model.training_range import TrainingRange
from leastwise.model.whitening import LevelLeverages
from leastwise.moments.columns import Columns, Combinations
from leastwise.passes.runner import Runner
from leastwise.prediction.blind_spots import (
    NO_BLIND_SPOTS,
    PROBITS,
    BlindSpots,
    Cause,
    Marks,
    Unknown,
    marks_of,
)
from leastwise.prediction.novelty import Novelty
from leastwise.prediction.recursion import GROWTHS, MEAN_GROWTH, SCATTER_GROWTH, looking_ahead
from leastwise.prediction.rescaling import Rescaling
from leastwise.prediction.scatter import Scatter
from leastwise.prediction.widening import widened
from leastwise.results import frame, ratio, t_quantile
from leastwise.tables.source import Batch, Kind, Source, Table

UNSEEN_ADVICE = ' To go on, give unseen="null" or unseen="average".'
_UNDETERMINED = "a level, or a combination of values, on which the training rows say nothing"


@dataclass
class Tally:
    """Counts the rows that get no prediction, and those that are novel, as they go by."""

    refuse_all: bool = False
    rows: int = 0
    unpredicted: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    novelty: Novelty = field(default_factory=Novelty)

    def add(self, other: "Tally") -> None:
        self.rows += other.rows
        self.unpredicted += other.unpredicted
        self.causes += other.causes
        self.novelty.add(other.novelty)

    def why(self) -> str:
        return f"{listed([f'{count:,} with {why}' for why, count in self.causes.most_common()])}."

    def notes(self) -> tuple[str, ...]:
        count = f"{self.unpredicted:,} of {counted(self.rows, 'row')}"
        return (f"{count} could not be predicted: {self.why()}",) if self.unpredicted else ()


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
    row_model: RowModel | None
    level_leverages: LevelLeverages | None
    """The variance that absorbed levels add to a mean, for a scatter of 1."""
    blind_spots: Callable[[], BlindSpots | Absent] = lambda: NOT_GIVEN
    """It is called only once a row has one."""
    rescaling: Rescaling = field(default_factory=Rescaling)
    counts_novelty: bool = False
    outlook: Outlook | None = None
    random: RandomEffects | None = None
    replicates: int = 1
    """A prediction interval is for the mean of so many new rows."""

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
            optional(estimate.row_model),
            None if covariance is None else _variances_of_levels(estimate, covariance),
            outlook=estimate.outlook,
            random=estimate.random,
        )

    def read(self, source: Source) -> Table:
        """A column that tells only of the scatter is read if it is there."""
        kinds, conventions = (
            (self.scatter.kinds, self.scatter.conventions) if self.scatter else ({}, {})
        )
        further = {name: kind for name, kind in kinds.items() if source.match(name) is not None}
        if self.weights is not None:
            source = weighed(source, self.weights)
            if source.match(self.weights) is None:
                raise LeastwiseError(
                    f"a weighted fit's prediction interval needs each new row's weight: add the "
                    f"column {self.weights!r} to {source.name}."
                )
            further[self.weights] = Kind.NUMBER
        if self.outlook is not None:
            further |= self.outlook.columns_in(source)
        if self.predictor.recipe.lags is not None:
            source = looking_ahead(self.predictor, self.outlook, source)
            further |= {name: Kind.NUMBER for name in GROWTHS if name in source.columns}
        return read_predictors(source, self.predictor.recipe, further, conventions)

    def stream(self, table: Table, runner: Runner, tally: Tally) -> Iterator[pl.DataFrame]:
        """Yield the predictions batch by batch, and at least one table."""
        for predictions, own in runner.stream(table, self, self.predictor.recipe.layout.response):
            tally.add(own)
            yield predictions
        if not tally.rows:
            yield pl.DataFrame(
                schema=dict.fromkeys(self._names, pl.Float64) | {"extrapolated": pl.Boolean}
            )
        elif tally.refuse_all and tally.unpredicted == tally.rows:
            raise LeastwiseError(f"no row can be predicted: {tally.why()}")

    def __call__(self, batch: Batch) -> tuple[pl.DataFrame, Tally]:
        recipe = self.predictor.recipe
        needed = recipe.row_filter(recipe.formula.predictors)
        rows = needed(batch)
        try:
            columns = self.predictor.columns(rows, response=False)
        except UnseenLevel as failure:
            raise UnseenLevel(f"{failure}{UNSEEN_ADVICE}") from None
        carried, explained = self.outlook.carried(rows) if self.outlook else (0.0, None)
        means = carried - self.predictor.residuals(columns)
        marks = marks_of(recipe, rows) if self.interval or self.counts_novelty else {}
        unknown = self._unknown(marks, rows)
        leverages, variances, degrees = self._uncertainty(
            rows, columns, explained, unknown is not None
        )
        growth = self.growth(rows)
        if MEAN_GROWTH in batch.frame.columns:
            variances = variances * rows.numbers(MEAN_GROWTH)
        values = {"prediction": self.rescaling.predictions(means, growth, rows)}
        if self.interval is not None:
            centres = means.clip(*self.rescaling.centre_limits)
            if self.scatter is not None:
                multipliers = self._variance_multipliers(self.scatter, rows, columns, leverages)
                ends = self.scatter.ends(rows, centres, multipliers * growth, unknown, self.level)
            else:
                own = self._scatter_variances(rows) * growth
                ends = self._t_ends(centres, variances + own, degrees, unknown)
            values["low"], values["high"] = self.rescaling.ends(means, *ends)
        if self.interval == "confidence":
            errors = np.sqrt(variances + (unknown.variances if unknown else 0.0))
            given = ~np.isnan(means) & (self.rescaling.of_predictions is np.positive)
            values["std_error"] = np.where(given, errors, np.nan)
        outside = self.training_range.excludes(rows, leverages) | recipe.has_new_level(rows)
        outside |= self.rescaling.holds_in(means)
        values["extrapolated"] = np.where(np.isnan(means), 1, outside)
        names = [*self._names, "extrapolated"]
        whole = rows.scattered([values[name] for name in names])
        whole[np.isinf(whole)] = np.nan
        table = frame(dict(zip(names, whole, strict=True)))
        tally = self._tally(needed, rows, marks, values["prediction"])
        return table.with_columns(table["extrapolated"].cast(pl.Boolean)), tally

    def growth(self, rows: Rows) -> Floats | float:
        """Return how many times the usual scatter's variance each row has, for its time."""
        growth = self.outlook.variance_factors(rows) if self.outlook else 1.0
        looks_ahead = SCATTER_GROWTH in rows.batch.frame.columns
        return growth * rows.numbers(SCATTER_GROWTH) if looks_ahead else growth

    @property
    def _names(self) -> list[str]:
        ends = [] if self.interval is None else ["low", "high"]
        return ["prediction", *ends, *(["std_error"] if self.interval == "confidence" else [])]

    def _tally(self, needed: RowFilter, rows: Rows, marks: Marks, predictions: Floats) -> Tally:
        undetermined = int(np.count_nonzero(~np.isfinite(predictions)))
        causes, count = Counter({_UNDETERMINED: undetermined}), rows.batch.frame.height
        gaps = count_gaps(needed.required, Rows(rows.batch)) if rows.incomplete else {}
        causes.update({f"a gap in {name!r}": count for name, count in gaps.items()})
        tally = Tally(rows=count, unpredicted=undetermined + rows.incomplete, causes=causes)
        if self.counts_novelty:
            outside = self.training_range.outside(rows).items()
            marks = {**marks, **{(name, Cause.OUTSIDE): marked for name, marked in outside}}
            tally.novelty = Novelty.of(marks, len(rows))
        return tally

    def _unknown(self, marks: Marks, rows: Rows) -> Unknown | None:
        """The mean of a new level is unknown too. That of the rows with a gap is not."""
        if self.interval != "prediction":
            marks = {key: marked for key, marked in marks.items() if key[1] is not Cause.GAP}
        blind_spots = optional(self.blind_spots()) if marks and self.interval else None
        found = None if blind_spots is None else blind_spots.unknown(marks, len(rows))
        if self.random is None or self.scatter is None:
            return found
        # A new group counts as the normal that has as wide an interval as its t.
        new = self.random.of_new_levels(self.predictor.recipe, rows)
        stretch = t_quantile(self.level, new.degrees) / t_quantile(self.level, np.inf)
        found = found or NO_BLIND_SPOTS.unknown({}, len(rows))
        return found._replace(variances=found.variances + new.values * np.nan_to_num(stretch) ** 2)

    def _uncertainty(
        self, rows: Rows, columns: Columns, explained: Floats | None, new_levels: bool
    ) -> Floats:
        """Return each row's leverage, and its mean's variance and degrees of freedom.

        `explained` are the coordinates whose error a residual that is carried forward undoes.
        """
        leverages, variances, degrees = found = np.zeros((3, len(columns)))
        lent = np.zeros(len(columns))
        for run, coordinates in columns.products(self.whitener) if self.whitener else ():
            leverages[run] = np.einsum("ij,ij->j", coordinates, coordinates)
            if explained is not None:
                coordinates -= explained[:, run]
            if self.covariance is not None and self.random is not None:
                some = rows.take(np.arange(run.start, run.stop))
                variances[run], degrees[run] = self._in_groups(self.random, some, coordinates.T)
            elif self.covariance is not None:
                variances[run] = self.covariance.variances(coordinates.T)
                degrees[run] = self.covariance.degrees(coordinates.T)
                if self.level_leverages is not None:
                    lent[run] = self.level_leverages(columns, run)
        if self.level_leverages is not None and self.covariance is not None:
            if new_levels and self.row_model is not None:
                lent = np.where(np.isnan(lent), self.row_model.lent_leverages(columns), lent)
            variances += self.covariance.variance * lent
        return found

    def _in_groups(
        self, random: RandomEffects, rows: Rows, directions: Floats
    ) -> tuple[Floats, Floats]:
        """Return the means' variances, and the degrees of freedom of their intervals."""
        spanned = random.of_directions(directions) + unknown_of(random, self.predictor.recipe, rows)
        variances = spanned.values
        if self.interval == "prediction":
            spanned += random.of_scatter(ratio(np.ones(len(rows)), self._weights(rows)))
        return variances, spanned.degrees

    def _scatter_variances(self, rows: Rows) -> Floats | float:
        if self.interval != "prediction" or self.covariance is None:
            return 0.0
        return np.asarray(ratio(self.covariance.scatter, self._weights(rows)))

    def _t_ends(
        self, means: Floats, variances: Floats, degrees: Floats, unknown: Unknown | None
    ) -> tuple[Floats, Floats]:
        above = t_quantile(self.level, degrees) * np.sqrt(variances)
        below = -above
        if unknown is not None:
            below, above = widened(below, above, PROBITS, self.level, unknown)
        return means + below, means + above

    def _variance_multipliers(
        self, scatter: Scatter, rows: Rows, columns: Columns, leverages: Floats
    ) -> Floats:
        if scatter.standardised:
            lent = self.row_model.lent_leverages(columns) if self.row_model else 0.0
            lent = self.random.leverages(self.predictor.recipe, rows) if self.random else lent
            return np.asarray(ratio(1.0, self._weights(rows)) + leverages + lent)
        # Its sizes hold the estimates' own error already, but only within the training range.
        beyond = np.maximum((1 + leverages) / (1 + self.training_range.leverage), 1.0)
        return np.asarray(ratio(beyond, self._weights(rows)))

    def _weights(self, rows: Rows) -> Floats | float:
        if self.weights is None:
            return float(self.replicates)
        RowFilter((self.weights,), self.weights)(rows.batch)  # refuses a negative weight
        return as_numbers(rows.series(self.weights)) * self.replicates


def _variances_of_levels(estimate: Estimate, covariance: Covariance) -> LevelLeverages | None:
    if estimate.recipe.absorbed and covariance.scatter is None:
        raise LeastwiseError(
            "an absorbed level's effect has an error only under least squares' classical errors, "
            'so a mean has no interval here. Use interval="prediction", or contrasts.'
        )
    return None if isinstance(estimate.row_model, Absent) else estimate.row_model.level_leverages()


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
