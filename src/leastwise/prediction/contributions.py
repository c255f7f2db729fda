"""Each term's part in a prediction, on the model's scale or in the response's own units."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.inference.new_rows import unused_name
from leastwise.model.outlook import LastResiduals
from leastwise.model.parts import term_parts
from leastwise.moments import double_double as dd
from leastwise.passes.runner import Runner
from leastwise.prediction.task import PredictionTask
from leastwise.results import frame
from leastwise.tables.source import Batch, Table

# Parts that cancel to this share of their size leave too few digits for a secant.
_CANCELLED = 1e-6


@dataclass(frozen=True)
class Contributions:
    """The baseline is the training rows' mean prediction, and each part is less its own mean."""

    task: PredictionTask
    means: Mapping[str, float]

    def frames(self, table: Table, runner: Runner) -> Iterator[pl.DataFrame]:
        """Yield them batch by batch, and at least one frame."""
        names = [unused_name("baseline", list(self.means)), *self.means]
        if self._carries(table.kinds):
            names.append(unused_name("last residual", names))
        batches = runner.stream(table, self, len(self.means))
        for values in chain([next(batches, np.empty((len(names), 0)))], batches):
            yield frame(dict(zip(names, values, strict=True)))

    def __call__(self, batch: Batch) -> Floats:
        task, predictor = self.task, self.task.predictor
        recipe = predictor.recipe
        rows = recipe.row_filter(recipe.formula.predictors)(batch)
        columns = predictor.columns(rows, response=False)
        constant = -dd.rounded(predictor.residual_weights.coefficients)[0, 0]
        if not recipe.formula.offsets:  # whose part holds the response's shift
            constant += recipe.shift[-1]
        baseline = np.full(len(rows), constant + sum(self.means.values()))
        parts = [x - self.means[label] for label, _, x in term_parts(predictor, columns)]
        if task.outlook is not None and self._carries(batch.frame.columns):
            parts.append(np.asarray(task.outlook.carried(rows)[0]))
        values = np.array([baseline, *parts])
        values[:, np.isnan(predictor.residuals(columns))] = np.nan
        if task.rescaling.of_predictions is not np.positive:
            back = partial(task.rescaling.predictions, growth=task.growth(rows), rows=rows)
            values = _in_own_units(back, values)
        return rows.scattered(values)

    def _carries(self, columns: Collection[str]) -> bool:
        outlook = self.task.outlook
        return isinstance(outlook, LastResiduals) and set(outlook.timeline.names) <= set(columns)


def _in_own_units(back: Callable[[Floats], Floats], values: Floats) -> Floats:
    """Share out the change from the baseline's prediction in proportion to the parts.

    Those are Aumann and Shapley's shares, which do not depend on the order of the terms.
    """
    baseline, parts = values[0], values[1:]
    change, least = parts.sum(axis=0), _CANCELLED * np.abs(parts).sum(axis=0)
    step = np.where(np.abs(change) > least, change, least)
    start, prediction = back(baseline), back(baseline + change)
    with np.errstate(invalid="ignore"):
        slopes = (back(baseline + step) - start) / np.where(step == 0, 1.0, step)
        start = np.where(step == change, start, prediction - slopes * change)
        return np.where(np.isfinite(prediction), np.vstack([start, slopes * parts]), np.nan)
