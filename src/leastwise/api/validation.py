"""Scoring on held-out rows: `split` and `cross_validate`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from leastwise.api.arguments import request_for, with_values
from leastwise.api.result import Result, with_row_labels
from leastwise.caching import cached_property
from leastwise.display import validations
from leastwise.display.frames import readable
from leastwise.display.panels import Panel
from leastwise.errors import LeastwiseError, one_of
from leastwise.estimators.choice import estimator_for
from leastwise.model.absent import require
from leastwise.model.options import Options
from leastwise.passes import splits
from leastwise.passes.folds import USUAL_FOLDS
from leastwise.passes.progress import watching
from leastwise.passes.recipes import learn_recipe
from leastwise.passes.runner import Progress, Runner
from leastwise.passes.scan import Scan
from leastwise.passes.splits import Part
from leastwise.tables.opening import open_source
from leastwise.tables.source import Kind, Source
from leastwise.training_rows import TrainingRows
from leastwise.validation import cross_validation, outcomes
from leastwise.validation.cross_validation import CrossValidation
from leastwise.validation.horizons import Horizons
from leastwise.validation.scores import Scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.plots.sketches import Sketch


class Validation(Result):
    """The error of a way of fitting, on rows that it never saw."""

    formula: str
    _validation: CrossValidation
    _source: Source
    _PLOTS: tuple[str, ...] = ("predicted", "curve", "horizons")

    @property
    def scores(self) -> Scores:
        """`mse, rmse, mae, r_squared`, pooled over the held-out rows, each with a `_std_error`."""
        return self._validation.scores

    @cached_property
    def training(self) -> Scores:
        """The same scores for the fit to all the rows, on those rows."""
        return self._validation.training.scores()

    @property
    def by_fold(self) -> pl.DataFrame:
        """Each fold's scores, beside the error on its training rows."""
        return readable(outcomes.fold_table(self._validation))

    @property
    def by_horizon(self) -> pl.DataFrame:
        """With `time`: `horizon, n, mse, rmse, mae, naive_rmse, naive_mae` at each step ahead."""
        return readable(self._horizons.table())

    @property
    def naive(self) -> Scores:
        """With `time`: the scores of repeating the last season that each fold's fit had seen."""
        return self._horizons.naive

    @property
    def by_repeat(self) -> pl.DataFrame:
        """Each repeat's pooled scores: the spread that is due to the luck of the folds."""
        table = pl.DataFrame([vars(scores) for scores in self._repeats])
        return readable(table.select("mse", "rmse", "mae", "r_squared").with_row_index("repeat"))

    @property
    def predictions(self) -> pl.DataFrame:
        """`row, fold, actual, prediction, residual` for each held-out row; null if unknown."""
        return readable(with_row_labels(outcomes.predictions(self._validation), self._source))

    @property
    def worst(self) -> pl.DataFrame:
        """The ten held-out rows with the largest errors, in the first repeat."""
        return readable(with_row_labels(self._validation.worst, self._source))

    @property
    def notes(self) -> tuple[str, ...]:
        """What you must know about the folds and the scores."""
        return outcomes.notes_on(self._validation)

    def learning_curve(self) -> pl.DataFrame:
        """Return `rows, training_mse, validation_mse, std_error` for growing training sets."""
        return readable(outcomes.learning_curve(self._validation))

    def plot(
        self, kind: str = "predicted", ax: Any = None, *, label: str | None = None
    ) -> "Figure":
        """Return a Matplotlib figure: held-out rows "predicted", or the learning "curve".

        With `time` there is "horizons", and an assessment has "frequencies". `ax` and `label`
        are those of `Fit.plot`.
        """
        from leastwise.plots import sketches

        one_of("kind", kind, self._PLOTS)
        return sketches.drawn([self._sketch(kind, label)], ax)

    def _sketch(self, kind: str, label: str | None) -> "Sketch":
        from leastwise.inference.row_names import RowNamer
        from leastwise.plots import sketches

        if kind == "horizons":
            return sketches.by_horizon(self.by_horizon)
        if kind == "curve":
            return sketches.by_rows(self.learning_curve())
        return sketches.held_out(
            self._validation, RowNamer(self._validation.scan, self._source, label)
        )

    @cached_property
    def _repeats(self) -> list[Scores]:
        return [self._validation.pooled(repeat) for repeat in range(self._validation.repeats)]

    @cached_property
    def _horizons(self) -> Horizons:
        return Horizons.of(self._validation)

    def _panel(self) -> Panel:
        others, in_time = {"training": self.training}, self._validation.rule.time is not None
        shown: list[str | pl.DataFrame] = [
            validations.scheme(self._validation),
            validations.score_table(
                self.scores, others | {"naive": self.naive} if in_time else others
            ),
            *([validations.against_naive(self._horizons)] if in_time else []),
            *validations.spread_over(self._repeats),
            *validations.worst_rows(self.worst),
        ]
        return Panel(self.formula, shown, self.notes)


def cross_validate(
    formula: str,
    data: Any,
    *,
    folds: int | str | None = None,
    repeats: int = 1,
    scale: str = "model",
    executor: Any = None,
    progress: bool | Progress | None = None,
    **options: Any,
) -> Validation:
    """Score a formula on held-out rows. Any tuning is done again inside each fold.

    Args:
        folds: a number of folds; "loo", to leave out each row or group in turn; or a column of fold
            labels. The default is 10, or with `horizon`, usually 3 to 5.
        repeats: how many times to shuffle the rows into folds, up to 1,000.
        scale: "original" or "mean" scores a transformed response in its own units.
        options: those of `fit`, such as `weights`, `groups`, `time`, `loss`, `penalty` and `seed`.
    """
    source, options = with_values(data, options)
    settled = Options.of(**options)
    if settled.errors is not None:
        raise LeastwiseError("errors changes no prediction, so it does not apply; leave it out.")
    folds = USUAL_FOLDS if folds is None and settled.horizon is None else folds
    request = request_for(settled, formula, source, settled.labels(folds))
    estimator = estimator_for(settled, request.formula)
    with watching(progress) as callback:
        scan = learn_recipe(request, request.read(source), Runner(executor, callback))
        found = cross_validation.cross_validate(
            formula, settled, estimator, scan, folds, repeats, scale
        )
    return Validation(formula=formula, _validation=found, _source=source)


def assessed(
    rows: TrainingRows,
    source: Source,
    scan: Scan,
    folds: int | str | None,
    repeats: int | None,
    seed: int | None,
    scale: str | None,
    **rule: Any,
) -> CrossValidation:
    """Validate the way in which a model was made, on its rows as they were on offer."""
    model = rows.model
    estimator, options = require(model.estimator, "an assessment"), model.options
    options = replace(options, **Options.given(seed=seed, **rule))
    if repeats is None:
        repeats = cross_validation.usual_repeats(model, scan, options, folds)
    with watching(rows.progress) as callback:
        scan = _with_labels(source, scan, options, folds).watched_by(callback)
        return cross_validation.cross_validate(
            model.text, options, estimator, scan, folds, repeats, scale
        )


def _with_labels(source: Source, scan: Scan, options: Options, folds: object) -> Scan:
    """Return the scan with any further columns that some folds need."""
    names = options.labels(folds)
    if isinstance(folds, str) and folds in names and folds in scan.recipe.formula.predictors:
        raise LeastwiseError(
            f"the folds column {folds!r} is among the terms. Leave it out: . - {folds}"
        )
    if not (new := [name for name in names if name not in scan.table.kinds]):
        return scan
    kinds = {**scan.table.kinds, **dict.fromkeys(new, Kind.LABEL)}
    row_filter = replace(scan.row_filter, required=(*scan.row_filter.required, *new))
    table = scan.recipe.with_lags(source).read(kinds, scan.recipe.conventions)
    return replace(scan, table=table, row_filter=row_filter)


def split(
    data: Any,
    shares: Sequence[float] = (0.8, 0.2),
    *,
    seed: int = 0,
    groups: str | None = None,
    time: str | None = None,
) -> tuple[Part, ...]:
    """Divide rows at random into two or three parts, each usable as `data`. No file is copied.

    With `groups`, whole groups are dealt in those shares. With `time`, the parts follow each other
    in time, and rows of one time stay together. `part.collect()` gives a part's rows.
    """
    rule = Options(seed=seed, groups=groups, time=time).fold_rule
    return splits.split(open_source(data), shares, rule)
