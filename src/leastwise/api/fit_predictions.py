"""What a fit says of rows: predictions, their parts and their scores."""

import warnings
from os import PathLike
from typing import TYPE_CHECKING, Any

import polars as pl

from leastwise.api.fitted_model import FittedModel
from leastwise.api.outputs import output_path
from leastwise.display.frames import readable
from leastwise.display.progress import watching
from leastwise.estimators.estimate import require
from leastwise.inference.contributions import contributions
from leastwise.inference.prediction import (
    Unpredicted,
    taking_unseen,
    with_inputs,
)
from leastwise.passes.runner import Runner
from leastwise.tables.opening import open_source
from leastwise.tables.writing import write_table

if TYPE_CHECKING:
    from leastwise.validation.scores import Scores


class FitPredictions(FittedModel):
    def fitted(self, data: Any = None, scale: str | None = None) -> pl.Series:
        """Return a fitted value for each row of the data, in order; null where it was dropped."""
        return self._fitted_and_residuals(data, scale)["fitted"]

    def residuals(self, data: Any = None, scale: str | None = None) -> pl.Series:
        """Return the response less `fitted`, unweighted, for each row of the data."""
        return self._fitted_and_residuals(data, scale)["residual"]

    def predict(
        self,
        data: Any,
        interval: str | None = None,
        level: float = 0.95,
        scale: str | None = None,
        *,
        unseen: str = "refuse",
    ) -> pl.DataFrame:
        """Return a row for each row of `data`: `prediction`, `low`, `high`, `extrapolated`.

        Args:
            interval: "confidence" for the mean, which adds its `std_error`; or "prediction" for a
                new row, which for a weighted fit needs the weights column. Without it there is no
                `low` and `high`.
            scale: "model"; or for a response under a logarithm, root or power, its "mean" or its
                median ("original") in its own units. A learnt model gives the mean by default.
            unseen: for a level that a plain factor never saw: "refuse", "null", or "average" over
                the training rows.

        A row with a gap, or one that an aliased model cannot determine, is null. `extrapolated`
        marks a value outside the training range, or a leverage above any in training.
        """
        job = self._prediction_task(interval, level, scale, unseen)
        table = job.read(open_source(data))
        for note in table.notes:
            if note not in self._model.notes:
                warnings.warn(note, stacklevel=3)
        return readable(pl.concat(job.stream(table, Runner(), Unpredicted())))

    def write_predictions(
        self,
        data: Any,
        path: str | PathLike[str] | None,
        interval: str | None = None,
        level: float = 0.95,
        scale: str | None = None,
        progress: Any = None,
        *,
        unseen: str = "refuse",
        refuse_empty: bool = False,
    ) -> tuple[str, ...]:
        """Stream the columns of `data` and their predictions to a CSV, TSV or Parquet file.

        Memory does not grow with the rows. The file appears whole or not at all; None stands for
        standard output. Return notes on how the data were read, and on any rows left unpredicted;
        with `refuse_empty`, fail if that is all of them.
        """
        job = self._prediction_task(interval, level, scale, unseen)
        source = open_source(data)
        with watching(progress) as callback:
            table, unpredicted = job.read(source), Unpredicted(refuse_all=refuse_empty)
            frames = with_inputs(source, job.stream(table, Runner(progress=callback), unpredicted))
            write_table(frames, None if path is None else output_path(path, source, self._source))
        return (
            *(note for note in table.notes if note not in self._model.notes),
            *unpredicted.notes(),
        )

    def importance(self) -> pl.DataFrame:
        """Return `variable, importance`, largest first.

        It is how far the prediction moves, on the model's scale, when a row takes another row's
        value in that column. For a column that shares no term with another, that is the standard
        deviation of its terms over the training rows. A pair counts for both of its columns.
        """
        return readable(require(self._parts, "importance").importance())

    def contributions(self, data: Any, *, unseen: str = "refuse") -> pl.DataFrame:
        """Return for each row the `baseline` and each term's part, which sum to the prediction.

        All are on the model's scale. The baseline is the training rows' mean prediction.
        """
        parts = require(self._parts, "contributions")
        predictor = taking_unseen(self._estimate.predictor, lambda: self._training_range, unseen)
        return readable(contributions(predictor, parts, open_source(data)))

    def score(self, data: Any, scale: str | None = None) -> "Scores":
        """Return `mse, rmse, mae, r_squared` on other rows, each with a `_std_error`."""
        from leastwise.validation import scoring

        return scoring.score(
            self._model, open_source(data), scale or self._estimate.scale, self._mean_smearing
        )

    def _fitted_and_residuals(self, data: Any, scale: str | None) -> pl.DataFrame:
        from leastwise.validation.training_residuals import fitted_and_residuals

        scale = scale or self._estimate.scale
        return fitted_and_residuals(self._model, self._rows(data), scale, self._mean_smearing)
