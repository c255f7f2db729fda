"""A model's way to the rows that it was fitted on, and what it learns of them when first asked."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.design.response import Smearing
from leastwise.errors import LeastwiseError, fraction, one_of
from leastwise.estimators import driver
from leastwise.frame.ranges import Range
from leastwise.frame.time.timeline import Timeline
from leastwise.inference.row_names import WithoutColumns
from leastwise.inference.smearing import learn_smearing
from leastwise.inference.terms.summaries import PartSummaries, learn_parts
from leastwise.model.absent import Absent, optional, require
from leastwise.model.model import Model
from leastwise.model.predictor import Predictor
from leastwise.model.training_range import TrainingRange, learn_training_range
from leastwise.passes.progress import watching
from leastwise.passes.runner import Progress, Runner
from leastwise.passes.scan import Scan
from leastwise.passes.time_order import DatedRows
from leastwise.passes.training import TrainingSet
from leastwise.prediction import unevenness
from leastwise.prediction.blind_spots import NO_BLIND_SPOTS, BlindSpots, Cause
from leastwise.prediction.contributions import Contributions
from leastwise.prediction.novelty import Novelty
from leastwise.prediction.rescaling import Rescaling
from leastwise.prediction.sample import FittedSample
from leastwise.prediction.scatter import Scatter
from leastwise.prediction.task import PredictionTask
from leastwise.tables.frames import FrameTable
from leastwise.tables.opening import open_source
from leastwise.tables.source import Source

if TYPE_CHECKING:
    from leastwise.estimators.learning.usable_columns import UsableColumns
    from leastwise.inference.effects.background import Background
    from leastwise.inference.effects.reference_grid import OverRows, ReferenceGrid
    from leastwise.inference.effects.row_averages import Curves
    from leastwise.inference.terms.additive import AdditiveForm
    from leastwise.inference.terms.tables import TermCounts, TermTable

# Where the rows have gone, a leverage must be so many times a sample's largest to be marked.
_MARGIN = 2.0
_ENOUGH_KEPT = 2000
NO_TIME = Absent("needs a model that was given time=, the column of times.")


@dataclass(frozen=True)
class TrainingRows:
    """A loaded model has neither source nor scan, and is `knowing` what it had learnt."""

    model: Model
    source: Source | None = None
    offered: Scan | None = None
    """Through the recipe that the estimator was given."""
    progress: bool | Progress | None = None
    columns: "UsableColumns | None" = None
    """If no formula said which to use."""
    keywords: Mapping[str, object] = field(default_factory=dict)
    """Those that `learn` was given besides the model's options, for a report to repeat."""

    def knowing(self, **summaries: object) -> Self:
        vars(self).update(summaries)
        return self

    def checked(self, data: Any = None) -> tuple[Source, Scan]:
        """Return its own rows or those that the user gives, once they prove unchanged."""
        if data is not None:
            source = self.model.options.weighing(open_source(data))
            return source, self.model.training_rows(source)
        if self.source is None or self.offered is None:
            raise LeastwiseError(
                "a loaded model holds no rows. Pass the data that it was fitted on, as data=."
            )
        return self.source, self.model.unchanged(self.offered).watched_by(None)

    def used(self, data: Any = None) -> Scan:
        """Return just the rows and columns that the model used."""
        return self.model.own_rows(self.checked(data)[1])

    def on_offer(self, data: Any = None) -> tuple[Source, Scan]:
        """Return them with the columns that were not chosen too, if it has those."""
        given = self.checked(data)
        return given if data is None or self.offered is None else self.checked()

    def shown(self, source: Source) -> Source:
        """Plots name no point by a column that the user said to ignore."""
        return WithoutColumns(source, self.columns.ignored) if self.columns else source

    @cached_property
    def training_range(self) -> TrainingRange:
        return learn_training_range(self.model.estimate, self._own_again())

    @cached_property
    def kept_range(self) -> TrainingRange:
        """As much of the training range as a prediction needs, from what the fit kept."""
        model, outline = self.model, self.model.counts.outline
        if outline is None or self.offered is None:
            return self.training_range
        sampled = 0.0
        if (scan := self._kept_rows) is not None:
            found = learn_training_range(model.estimate, model.own_rows(scan))
            sampled = found.leverage if found else 0.0  # they may all be singletons
        ends = dict(zip(outline.names, zip(outline.low, outline.high, strict=True), strict=True))
        ranges = {name: Range(*ends[name], np.nan, np.nan) for name in model.recipe.ranged_columns}
        largest = cache(partial(self._largest_leverage, sampled, outline.level_counts))
        return TrainingRange(ranges, sampled, outline.level_counts, largest)

    @cached_property
    def timeline(self) -> Timeline | Absent:
        options, estimate = self.model.options, self.model.estimate
        if options.time is None:
            return NO_TIME
        if estimate.timeline is not None:
            return estimate.timeline
        scan = self._own_again()
        try:
            return DatedRows.of_scan(scan, options.time, options.series_columns).timeline
        except LeastwiseError as failure:
            return Absent(f"is not possible: {failure}")

    @cached_property
    def smearing(self) -> Smearing | Absent:
        estimate = self.model.estimate
        if not estimate.needs_smearing:
            return Absent("needs a response that is transformed.")
        return estimate.description.smearing or learn_smearing(
            estimate.predictor, self._own_again().total
        )

    @cached_property
    def sample(self) -> FittedSample:
        """The rows that the fit kept will do if they are many, or if the others have gone."""
        kept = self._kept_rows
        if kept is None or kept.table.count() < min(_ENOUGH_KEPT, self.model.n / 3):
            try:
                return FittedSample.of(self.model, self._again())
            except LeastwiseError:
                if kept is None:
                    raise
        return FittedSample.of(self.model, kept)

    @cached_property
    def uneven_with(self) -> str | None:
        """What the scatter varies with, if the rows refute the default of one scatter."""
        if not unevenness.assumes_one_scatter(self.model):
            return None
        with suppress(LeastwiseError):  # a very wide table keeps no rows
            return unevenness.uneven_with(self.sample)
        return None

    @cached_property
    def error_notes(self) -> tuple[str, ...]:
        """For a printed fit: whether its errors are far too small, or needlessly wide."""
        from leastwise.inference.diagnostics.hc3_note import on_hc3

        if unevenness.assumes_one_scatter(self.model) and self.model.estimate.random is None:
            with suppress(LeastwiseError):
                return on_hc3(self.model, self.sample.as_scan(), self._own_again)
        covariance = optional(self.model.estimate.covariance)
        return () if covariance is None else covariance.notes()

    @property
    def interval_notes(self) -> tuple[str, ...]:
        return () if self.uneven_with is None else (unevenness.on_intervals(self.uneven_with),)

    @cached_property
    def scatter(self) -> Scatter | Absent:
        if self.model.estimate.normal_errors is not None and self.uneven_with is None:
            return Absent("follows from the classical errors.")
        if (own := Scatter.of_outlook(self.model.estimate.outlook)) is not None:
            return own
        from leastwise.prediction.held_out import learn_scatter

        with watching(self.progress) as callback:
            return learn_scatter(
                self.model,
                lambda: self.sample,
                lambda: self._again().watched_by(callback),
                self.known_blind_spots,
            )

    @property
    def is_classical(self) -> bool:
        """Whether its prediction intervals are the textbook's."""
        return self.model.estimate.normal_errors is not None and isinstance(self.scatter, Absent)

    @cached_property
    def blind_spots(self) -> BlindSpots | Absent:
        from leastwise.prediction.blinding import learn_blind_spots

        predictor = self.model.estimate.fixed.predictor
        if not predictor.recipe.optional and not predictor.recipe.level_columns:
            return NO_BLIND_SPOTS
        counts = self.kept_range.require_counts
        return learn_blind_spots(self.sample, predictor.taking_unseen("average", counts))

    def known_blind_spots(self) -> BlindSpots:
        return optional(self.blind_spots) or NO_BLIND_SPOTS

    @cached_property
    def parts(self) -> PartSummaries | Absent:
        return learn_parts(self.model.estimate.predictor, self._own_again())

    def additive_form(self, predictor: Predictor) -> "AdditiveForm":
        """A learnt model has no base levels, so its terms are measured from their means."""
        from leastwise.inference.terms.additive import AdditiveForm

        form = AdditiveForm.of(predictor)
        parts = optional(self.parts) if self.model.description.is_learnt else None
        return form if parts is None else form.centred(parts.means)

    @cached_property
    def term_counts(self) -> "TermCounts":
        """A model of thousands of terms is not worth the wait."""
        from leastwise.inference.terms.tables import MOST_COUNTED, count_rows

        predictor = self.model.estimate.predictor
        if len(predictor.recipe.layout.terms) > MOST_COUNTED:
            return {}
        return count_rows(predictor, self.training_range.ranges, self._own_again())

    @cached_property
    def term_tables(self) -> "tuple[AdditiveForm, dict[str, TermTable]]":
        from leastwise.inference.terms.tables import term_tables

        form = self.additive_form(self.model.estimate.predictor)
        return form, term_tables(form, self.training_range.ranges, self.term_counts)

    @cached_property
    def background(self) -> "Background":
        from leastwise.inference.effects.background import Background

        return Background.of(self.model.estimate.predictor, self._own_again())

    @cached_property
    def averages(self) -> "Curves":
        """What a learnt model saves of its averages over the rows."""
        from leastwise.inference.effects.row_averages import curves_to_save

        if not self.model.description.is_learnt:
            return {}
        return curves_to_save(self.model.estimate, self.background, self.training_range)

    def over_rows(self, grid: "ReferenceGrid", scale: str, data: Any = None) -> "OverRows":
        from leastwise.inference.effects.background import Background
        from leastwise.inference.effects.row_averages import RowAverages, SavedAverages

        estimate = self.model.estimate
        if data is None and self.offered is None:
            return SavedAverages(self.averages, grid, scale)
        rows = (
            self.background if data is None else Background.of(estimate.predictor, self.used(data))
        )
        return RowAverages(estimate, rows, self.way_back(scale))

    def way_back(self, scale: str) -> Callable[[Floats], Floats]:
        return self.model.estimate.way_back(scale, lambda: self.smearing)

    def prediction_task(
        self, interval: str | None, level: float, scale: str | None, unseen: str = "refuse"
    ) -> PredictionTask:
        one_of("interval", interval, (None, "confidence", "prediction"))
        fraction("level", level)
        if interval is None and level != 0.95:
            raise LeastwiseError('level only applies with interval="confidence" or "prediction".')
        self.model.description.refuse_other_estimand(scale)
        scale, scatter = self.model.description.scale_for(scale), None
        rescaling = Rescaling.of(self.model.estimate, scale, self.way_back(scale), interval)
        if interval == "prediction" and not self.is_classical:
            scatter = require(self.scatter, "a prediction interval")
            if self.model.estimate.normal_errors is None:
                scatter.require(level)
        known = self.kept_range if not scatter or scatter.standardised else self.training_range
        task = PredictionTask.of(self.model, known, interval, level, unseen, scatter)
        return replace(task, blind_spots=lambda: self.blind_spots, rescaling=rescaling)

    def contributions(self, scale: str | None, unseen: str = "refuse") -> Contributions:
        means = require(self.parts, "contributions").means
        return Contributions(self.prediction_task(None, 0.95, scale, unseen), means)

    def instrument_tests(self, data: Any = None) -> pl.DataFrame:
        """The regressions that they need are not kept, so the model is fitted again."""
        from leastwise.inference.covariances.choice import errors_of
        from leastwise.inference.instruments import instrument_tests

        require(self.model.estimate.covariance, "a test of the instruments")
        estimator, offered = require(self.model.estimator, "a test"), self.checked(data)[1]
        again = driver.run(estimator, TrainingSet.of(offered))[0]
        assert again.stages is not None
        errors = errors_of(self.model, offered)
        return instrument_tests(again.stages, errors, self.model.options.has_robust_errors)

    def notes_on(self, novelty: Novelty) -> Iterator[str]:
        """Say how some new rows differ from the training rows."""
        blind = any(cause is not Cause.OUTSIDE for _, cause in novelty.counts)
        expected = self.known_blind_spots().shares if blind else {}
        for difference in novelty.differences(expected, self.model.n):
            yield f"Unlike the training rows, many {difference}. Their predictions are less sure."

    @cached_property
    def _kept_rows(self) -> Scan | None:
        outline = self.model.counts.outline
        if outline is None or self.offered is None or not outline.samples:
            return None
        frame = pl.concat(map(pl.DataFrame, outline.samples), how="vertical_relaxed", rechunk=True)
        table = FrameTable(frame, conventions=self.offered.table.conventions)
        return replace(self.offered, table=table, runner=Runner())

    def _largest_leverage(self, sampled: float, level_counts: Mapping[str, Floats]) -> float:
        """Return the largest of all the rows' leverages, or a stand-in if they have gone."""
        try:
            return self.training_range.leverage
        except LeastwiseError:
            # A sample may lack a rare level, which lends its rows one over its count.
            lent = sum(1 / counts[counts > 0].min() for counts in level_counts.values())
            return _MARGIN * (sampled + lent) if sampled else np.inf

    def _own_again(self) -> Scan:
        return self.model.own_rows(self._again())

    def _again(self) -> Scan:
        if self.offered is not None and self.offered.table.private:
            # A small file was read whole at the fit, so its rows outlive the file.
            return replace(self.offered, runner=Runner())
        try:
            return self.checked()[1]
        except LeastwiseError as failure:
            raise LeastwiseError(
                f"this reads the training rows once more, but {failure} To move or change them, "
                "save the model first."
            ) from None
