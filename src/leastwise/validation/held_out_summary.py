"""What a reader is shown of a validation: its usual folds, and a sample of its held-out rows."""

from dataclasses import replace
from functools import partial
from typing import cast

from leastwise.design.response import Transform
from leastwise.design.rows import Rows
from leastwise.estimators.model import Model
from leastwise.inference.plot_sample import PlotSample
from leastwise.passes.folds import FoldMaker
from leastwise.passes.scan import Scan
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.scoring import Scorer

# Past this many rows, more folds cost passes and change no digit that is shown.
_LARGE_TABLE, _LARGE_TABLE_FOLDS = 100_000, 5


def held_out_sample(validation: CrossValidation) -> PlotSample:
    """Return `row, actual, fitted, residual` for held-out rows of the first repeat."""
    task = partial(_plot_sample, replace(validation.scorer, keep_rows=True))
    return cast(PlotSample, validation.rows().reduce(task, placed=True))


def folds_for(model: Model, scan: Scan) -> int:
    usual = FoldMaker(scan.table, scan.runner, model.options.fold_rule).usual_count()
    return max(2, min(usual, _LARGE_TABLE_FOLDS if model.n > _LARGE_TABLE else model.n))


def own_scale(model: Model) -> str:
    """Return the scale on which errors are in the response's own units, if there is a way back."""
    transform, scale = Transform.of(model.recipe.formula.response), model.estimate.scale
    return scale if scale != "model" or transform is None or transform.is_linear else "original"


def _plot_sample(scorer: Scorer, rows: Rows) -> PlotSample:
    table = scorer(rows)[-1][0].rename({"prediction": "fitted"}).drop_nulls("residual")
    measures = ("actual", "fitted", "residual")
    return PlotSample.of(table.select("row", *measures), measures)
