"""A model's way to the rows that it was fitted on, and what it learns of them when first asked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.caching import cached_property
from leastwise.design.response import Smearing, way_back, within
from leastwise.errors import LeastwiseError, fraction, one_of
from leastwise.frame.ranges import Range
from leastwise.inference.contributions import PartSummaries, learn_parts
from leastwise.inference.prediction import PredictionTask
from leastwise.inference.row_names import WithoutColumns
from leastwise.inference.smearing import learn_smearing
from leastwise.model.absent import Absent, require
from leastwise.model.model import Model
from leastwise.model.training_range import TrainingRange, learn_training_range
from leastwise.passes.progress import watching
from leastwise.passes.runner import Progress, Runner
from leastwise.passes.scan import Scan
from leastwise.tables.frames import FrameTable
from leastwise.tables.opening import open_source
from leastwise.tables.source import Source

if TYPE_CHECKING:
    from leastwise.estimators.learning.usable_columns import UsableColumns
    from leastwise.inference.scatter import Scatter

# Where the rows have gone, a leverage must be so many times a sample's largest to be marked.
_MARGIN = 2.0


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

    def knowing(self, **summaries: object) -> Self:
        vars(self).update(summaries)
        return self

    def checked(self, data: Any = None) -> tuple[Source, Scan]:
        """Return its own rows or those that the user gives, once they prove unchanged."""
        if data is not None:
            source = open_source(data)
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
        return learn_training_range(self.model.estimate, self.model.own_rows(self._again()))

    @cached_property
    def kept_range(self) -> TrainingRange:
        """As much of the training range as a prediction needs, from what the fit kept."""
        model, outline = self.model, self.model.counts.outline
        if outline is None or self.offered is None:
            return self.training_range
        sampled = 0.0
        if outline.samples:
            frames = map(pl.DataFrame, outline.samples)
            table = FrameTable(pl.concat(frames, how="vertical_relaxed", rechunk=True))
            scan = replace(model.own_rows(self.offered), table=table)
            found = learn_training_range(model.estimate, replace(scan, runner=Runner()))
            sampled = found.leverage if found else 0.0  # they may all be singletons
        ends = dict(zip(outline.names, zip(outline.low, outline.high, strict=True), strict=True))
        ranges = {name: Range(*ends[name], np.nan, np.nan) for name in model.recipe.ranged_columns}
        largest = cache(partial(self._largest_leverage, sampled, outline.level_counts))
        return TrainingRange(ranges, sampled, outline.level_counts, largest)

    @cached_property
    def smearing(self) -> Smearing | Absent:
        estimate = self.model.estimate
        if not estimate.needs_smearing:
            return Absent("needs a response that is transformed.")
        return estimate.description.smearing or learn_smearing(
            estimate.predictor, self.model.own_rows(self._again()).reduce
        )

    @cached_property
    def scatter(self) -> "Scatter | Absent":
        from leastwise.validation.held_out_scatter import learn_scatter

        with watching(self.progress) as callback:
            return learn_scatter(self.model, self._again().watched_by(callback))

    @cached_property
    def parts(self) -> PartSummaries | Absent:
        return learn_parts(self.model.estimate.predictor, self.model.own_rows(self._again()))

    def way_back(self, scale: str) -> Callable[[Floats], Floats]:
        return self.model.estimate.way_back(scale, lambda: self.smearing)

    def prediction_task(
        self, interval: str | None, level: float, scale: str | None, unseen: str = "refuse"
    ) -> PredictionTask:
        one_of("interval", interval, (None, "confidence", "prediction"))
        fraction("level", level)
        if interval is None and level != 0.95:
            raise LeastwiseError('level only applies with interval="confidence" or "prediction".')
        description, response = self.model.description, self.model.recipe.formula.response
        description.refuse_other_estimand(scale)
        scale, scatter = scale or description.scale, None
        back = self.way_back(scale)
        if interval == "prediction" and self.model.estimate.normal_errors is None:
            scatter = require(self.scatter, "a prediction interval")
            scatter.tails(level)  # refuses a level that is out of reach
        known = self.kept_range if scatter is None else self.training_range
        task = PredictionTask.of(self.model, known, interval, level, unseen, scatter)
        if scale == "mean" and description.smearing and description.smearing.ceiling is not None:
            task = replace(task, ceiling=description.smearing.ceiling)
        ends_back = way_back(response, scale) if interval == "prediction" else back
        if description.bounds and scale != "model":
            ends_back = partial(within, description.bounds.rows, ends_back)
        return replace(task, back=back, ends_back=ends_back)

    def _largest_leverage(self, sampled: float, level_counts: Mapping[str, Floats]) -> float:
        """Return the largest of all the rows' leverages, or a stand-in if they have gone."""
        try:
            return self.training_range.leverage
        except LeastwiseError:
            # A sample may lack a rare level, which lends its rows one over its count.
            lent = sum(1 / counts[counts > 0].min() for counts in level_counts.values())
            return _MARGIN * (sampled + lent) if sampled else np.inf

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
