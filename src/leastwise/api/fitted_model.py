"""What a fit holds: its model, its rows, and what it learns of those when first asked."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from leastwise.api.result import Result
from leastwise.api.training_data import TrainingData
from leastwise.caching import cached_property
from leastwise.design.response import Smearing, Transform
from leastwise.display.progress import watching
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Absent, Estimate, require
from leastwise.estimators.model import Model
from leastwise.inference.contributions import Parts, learn_parts
from leastwise.inference.prediction import (
    PredictionTask,
    learn_smearing,
    prediction_task,
)
from leastwise.inference.training_range import TrainingRange, learn_training_range
from leastwise.passes.runner import Runner
from leastwise.passes.scan import Scan
from leastwise.tables.opening import open_source
from leastwise.tables.source import Source

if TYPE_CHECKING:
    from leastwise.inference.plot_data import PlotData
    from leastwise.inference.scatter import Scatter
    from leastwise.storage.schema import SavedModel


class FittedModel(Result):
    """A loaded one has no rows, and is given as `known` what it would have learnt of them."""

    _model: Model
    _data: TrainingData | None

    def __init__(self, model: Model, data: TrainingData | None, **known: Any):
        super().__init__(_model=model, _data=data, **known)

    @property
    def _estimate(self) -> Estimate:
        return self._model.estimate

    @property
    def _source(self) -> Source | None:
        return None if self._data is None else self._data.source

    @property
    def _saved(self) -> "SavedModel":
        from leastwise.storage.schema import SavedModel

        return SavedModel(
            self._model, self._training_range, self._smearing, self._scatter, self._parts
        )

    @cached_property
    def _training_range(self) -> TrainingRange:
        return learn_training_range(self._estimate, self._model.own_rows(self._rows_once_more()))

    @cached_property
    def _smearing(self) -> Smearing | Absent:
        transform = Transform.of(self._model.recipe.formula.response)
        if transform is None or transform.is_linear:
            return Absent("needs a response that is transformed.")
        return self._estimate.smearing or learn_smearing(
            self._estimate.predictor, self._model.own_rows(self._rows_once_more()).reduce
        )

    @cached_property
    def _scatter(self) -> "Scatter | Absent":
        from leastwise.validation.held_out_scatter import learn_scatter

        with watching(None if self._data is None else self._data.progress) as callback:
            scan = self._rows_once_more()
            return learn_scatter(self._model, scan.watched_by(callback))

    @cached_property
    def _parts(self) -> Parts | Absent:
        return learn_parts(self._estimate.predictor, self._model.own_rows(self._rows_once_more()))

    def _rows_once_more(self) -> Scan:
        """Return the training rows as the estimator was offered them."""
        data = self._data
        if data is not None and data.scan.table.held is not None and data.source.paths:
            # A small file was read whole at the fit, so its rows outlive the file.
            return replace(data.scan, runner=Runner())
        try:
            return self._training(None).scan
        except LeastwiseError as failure:
            raise LeastwiseError(
                "the first prediction, or saving, reads the training rows once more to learn "
                f"their range, but {failure} To move or change them, save the model first."
            ) from None

    def _mean_smearing(self) -> Smearing:
        return require(self._smearing, "scale='mean'")

    def _prediction_task(
        self, interval: str | None, level: float, scale: str | None, unseen: str
    ) -> PredictionTask:
        return prediction_task(
            self._model,
            lambda: self._training_range,
            self._mean_smearing,
            lambda: self._scatter,
            interval,
            level,
            scale,
            unseen,
        )

    def _plot_data(self, data: Any = None, label: str | None = None) -> "PlotData":
        from leastwise.inference.plot_data import PlotData

        given = None if data is None else open_source(data)
        source = self._source if given is None else given
        return PlotData(
            self._model,
            source,
            lambda: self._rows(given),
            lambda: self._training_range,
            lambda: self._parts,
            self._mean_smearing,
            lambda scale: self._prediction_task("prediction", 0.95, scale, "refuse"),
            label,
        )

    def _training(self, data: Any) -> TrainingData:
        return TrainingData.of(self._model, self._data, data)

    def _offered(self, data: Any) -> TrainingData:
        """Return the training rows with the columns that were not chosen too, if it has those."""
        given = self._training(data)
        return given if data is None or self._data is None else self._training(None)

    def _rows(self, data: Any) -> Scan:
        return self._model.own_rows(self._training(data).scan)
