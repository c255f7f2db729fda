"""The call that finds a model by itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from leastwise.api.arguments import with_values
from leastwise.api.fit import Fit
from leastwise.api.fitting import fitted
from leastwise.design.request import bind
from leastwise.errors import LeastwiseError, check_time_limit, one_of
from leastwise.estimators.learning.bounds import stated_limits
from leastwise.estimators.learning.learner import Depth, Learner, LearningOptions
from leastwise.estimators.learning.usable_columns import Stated, UsableColumns, usable_columns
from leastwise.formula.syntax import quoted
from leastwise.model.estimate import Estimator
from leastwise.model.model import Model
from leastwise.model.options import Options
from leastwise.passes.progress import watching
from leastwise.passes.recipes import learn_recipe
from leastwise.passes.runner import Progress, Runner
from leastwise.passes.scan import Scan
from leastwise.passes.training import TrainingSet
from leastwise.tables.source import Source
from leastwise.training_rows import TrainingRows


def learn(
    data: Any,
    target: str,
    *,
    ignore: Sequence[str] | str = (),
    factors: Sequence[str] | str = (),
    numbers: Sequence[str] | str = (),
    increasing: Sequence[str] | str = (),
    decreasing: Sequence[str] | str = (),
    weights: Any = None,
    counts: Any = None,
    groups: Any = None,
    time: Any = None,
    series: Any = None,
    horizon: int | None = None,
    bounds: tuple[float | None, float | None] | None = None,
    pairs: bool = True,
    surface: bool = True,
    time_limit: float | None = None,
    seed: int = 0,
    executor: Any = None,
    progress: bool | Progress | None = None,
) -> Fit:
    """Find a model that predicts the column `target` from the others.

    It chooses a scale for the target, a curve for each column, and any interactions. The fit's
    `formula` can be read, edited and given to `fit`. The model predicts every row in the target's
    own units, and has no p-values. `assess()` gives the error to expect.

    Args:
        data: a file or a frame, as for `fit`.
        ignore: columns to leave out, such as those that will not be known when predicting.
        factors: columns to take as levels, whatever they look like.
        numbers: columns to take as quantities, whatever they look like.
        increasing: numeric columns. As one of them rises, no row's prediction falls.
        decreasing: numeric columns. As one of them rises, no row's prediction rises.
        weights: a column of precisions. This, `counts`, `groups` and `time` may also be given as a
            list of values.
        counts: a column that says how many rows each row stands for.
        groups: a column whose rows stay together in every fold. It is not a predictor.
        time: a column of dates or numbers, which makes the model a forecaster. Its trend goes on
            into the future, each series starts from its recent level, and it is scored on the last
            rows.
        series: the column or columns that tell one series from another. By default they are found.
        horizon: how many steps ahead it is scored. The default is a tenth of the rows' span.
        bounds: the least and the greatest that the target can be, with None for no limit. By
            default, predictions keep the target's sign if that never changes, and stay between 0
            and 1 if the target does.
        pairs: whether to look for interactions of two columns. If not, there is no surface either.
        surface: whether to look for what three or more columns do together.
        time_limit: the seconds allowed for each search. After that, the best model so far is used.
        seed: fixes the folds, the screening of pairs, and the sample of a long table.
        executor: a `dask.distributed.Client`, whose workers then read the rows.
        progress: True shows a bar for work over a second. A function is called with (what, done,
            total).
    """
    one_of("pairs", pairs, (True, False))
    one_of("surface", surface, (True, False))
    check_time_limit(time_limit)
    limits = stated_limits(bounds)
    roles = {"weights": weights, "counts": counts, "groups": groups, "time": time, "series": series}
    source, named = with_values(data, roles)
    if (
        named["series"] is not None
        and named["series"] is not series
        and not isinstance(series, list | tuple)
    ):
        raise LeastwiseError("series takes the name of a column, which new rows must have too.")
    if time is not None and not isinstance(time, str):
        # New rows will not have a column that was given apart.
        ignore = [*([ignore] if isinstance(ignore, str) else ignore), named["time"]]
    options = LearningOptions(**Options.given(**named, horizon=horizon), seed=seed)
    with watching(progress) as callback:
        stated = Stated(ignore, factors, numbers, (), increasing, decreasing)
        found, options, scan = offered(source, target, stated, options, Runner(executor, callback))
        ways = stated.signs(source).items()
        signs = tuple((found.terms[name], way) for name, way in ways if name in found.terms)
        if ways and time is not None:
            raise LeastwiseError(
                "a forecaster also follows each series' own past, so it takes no increasing or "
                'decreasing. Use fit, with time= and s(x, shape="increasing").'
            )
        columns = tuple(found.terms.values())
        depth = (Depth.SURFACE if surface else Depth.PAIRS) if pairs else Depth.CURVES
        learner = Learner(found.target, columns, found.stated, depth, time_limit, limits, signs)
        estimator, options, scan = with_time(learner, found, options, scan)
        rows = TrainingSet.of(scan, options.fold_rule)
        model = fitted(estimator, "", rows, source, options, progress)._model
    keywords: dict[str, object] = {**stated.as_keywords(), "ignore": found.ignored}
    keywords |= {"bounds": bounds, "time_limit": time_limit}
    keywords |= {name: on for name, on in (("pairs", pairs), ("surface", surface)) if not on}
    # Only now is there a formula, and a fit of it must also know the columns that were left out.
    return Fit(TrainingRows(with_formula(model, found), source, scan, progress, found, keywords))


def offered(
    source: Source,
    target: str,
    stated: Stated,
    options: LearningOptions,
    runner: Runner,
) -> tuple[UsableColumns, LearningOptions, Scan]:
    """Return the columns to learn from, the options that those imply, and their rows."""
    if options.time is not None:
        series = tuple(map(source.find, options.series_columns))
        options = replace(options, time=source.find(options.time), series=series or None)
        stated = replace(stated, series=series)
    roles = replace(options, series=None)  # the series are predictors too
    found = usable_columns(source, target, stated, roles, runner)
    # A stand-in formula, which reads every column and drops no row for a gap in a predictor.
    request = bind(f"{quoted(found.target)} ~ 1", source, options.weights, roles.labels())
    request = replace(request, wanted=dict(found.table.kinds))
    return found, replace(options, copies=found.copies), learn_recipe(request, found.table, runner)


def with_time(
    learner: Learner, found: UsableColumns, options: LearningOptions, scan: Scan
) -> tuple[Estimator, LearningOptions, Scan]:
    """Return a forecaster in the learner's place, if the rows have a time that it may use."""
    if options.time is None:
        return learner, options, scan
    from leastwise.estimators.forecasting.choice import forecaster_for

    return forecaster_for(learner, found, options, scan)


def with_formula(model: Model, found: UsableColumns) -> Model:
    told = (*model.data_notes, *found.notes(model.recipe.formula.predictors))
    return replace(model, text=str(model.recipe.formula), data_notes=told)
