"""The call that finds a model by itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from leastwise.api.fit import Fit
from leastwise.api.fitting import fitted
from leastwise.design.request import bind
from leastwise.display.progress import watching
from leastwise.errors import LeastwiseError, is_number, one_of
from leastwise.estimators.learning.learner import Learner, LearningOptions
from leastwise.formula.syntax import quoted
from leastwise.inference.preparation import Candidates, candidates_in
from leastwise.passes.recipes import learn_recipe
from leastwise.passes.runner import Progress, Runner
from leastwise.passes.training import TrainingSet
from leastwise.tables.opening import open_source
from leastwise.tables.source import Source


def learn(
    data: Any,
    target: str,
    *,
    ignore: Sequence[str] | str = (),
    weights: str | None = None,
    groups: str | None = None,
    time: str | None = None,
    pairs: bool = True,
    time_limit: float | None = None,
    seed: int = 0,
    executor: Any = None,
    progress: bool | Progress | None = None,
) -> Fit:
    """Find a model of one column from the others: its scale, its curves and its pairs.

    The fit's `formula` can be read, edited and given to `fit`. It predicts every row, in the
    target's own units, and has no p-values. `assess()` gives the error to expect.

    Args:
        data: as for `fit`.
        ignore: columns to leave out, such as those that will not be known when predicting.
        weights: a column of precisions.
        groups: a column whose rows stay together in every fold. It is not a predictor.
        time: a column of dates or numbers: in every fold, rows are predicted from earlier ones.
        pairs: whether to look for what two variables do together.
        time_limit: seconds for each search, after which the best found so far stands.
        seed: fixes the folds, and the sample from which a long table's terms are chosen.
        executor: a `dask.distributed.Client`, whose workers then read the rows.
        progress: True shows a bar for work over a second; or a function of (what, done, total).
    """
    options = LearningOptions(weights=weights, groups=groups, time=time, seed=seed)
    return learn_from(
        open_source(data), target, ignore, options, pairs, time_limit, executor, progress
    )[0]


def learn_from(
    source: Source,
    target: str,
    ignore: Sequence[str] | str,
    options: LearningOptions,
    pairs: bool = True,
    time_limit: float | None = None,
    executor: Any = None,
    progress: bool | Progress | None = None,
) -> tuple[Fit, Candidates]:
    """Also return the columns that were on offer, and why each other was not."""
    one_of("pairs", pairs, (True, False))
    if time_limit is not None and not (is_number(time_limit) and time_limit > 0):
        raise LeastwiseError(
            f"time_limit must be a positive number of seconds, not {time_limit!r}."
        )
    with watching(progress) as callback:
        runner = Runner(executor, callback)
        found = candidates_in(source, target, ignore, options, runner)
        request = bind(f"{quoted(found.target)} ~ 1", source, options.weights, options.labels())
        request = replace(request, wanted=dict(found.table.kinds))
        options = replace(options, copies=found.copies)
        rows = TrainingSet.of(learn_recipe(request, found.table, runner), options.fold_rule)
        learner = Learner(found.target, found.predictors, found.codes, pairs, time_limit)
        fit = fitted(learner, "", rows, source, options, progress)
    model = fit._model
    told = (*model.data_notes, *found.notes())
    return Fit(replace(model, text=str(model.recipe.formula), data_notes=told), fit._data), found
